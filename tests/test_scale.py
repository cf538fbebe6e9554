"""Updating in chunks, and Dask: both must equal one fit in memory."""

import os
import signal
from functools import partial
from itertools import pairwise

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import (
    MODELS,
    PROBABILISTIC,
    allowing,
    assert_same_posterior,
    build,
    point,
    table,
    w,
)


def explicit(name):
    if MODELS[name][0] is bl.GaussianClassifier:
        return {"prior": bl.NormalWishart(0, 0.1, 4, 1)}
    noise = {
        "linear": {"sigma": bl.HalfNormal(2)},
        "student_t": {"family_priors": {"sigma": bl.HalfNormal(2)}},
    }
    return {"prior": bl.Normal(0, 2), "intercept_prior": bl.Normal(0, 5)} | noise.get(name, {})


@pytest.mark.parametrize("name", PROBABILISTIC)
def test_updates_from_one_row_equal_one_fit(name):
    data, (cls, response, options) = table(), MODELS[name]
    data.loc[[9, 70], "x"], data.loc[0, "f"] = np.nan, 1
    if isinstance(data[response][0], str):
        response = f"C({response}, levels={sorted(set(data[response]))})"
    formula = f"{response} ~ x + z + C(g, levels=['a', 'b', 'c'])"
    make = partial(cls, formula, weights="f", missing="drop", **options, **explicit(name))
    first, whole = make(data[:1]), make(data)
    with allowing():
        assert np.isfinite(first.sample(100, random_seed=0).flat()).all(axis=None)
    updated = first.update(data[1:50]).update(data[50:50]).update(data[50:])
    assert_allclose(updated.find_MAP().flat(), whole.find_MAP().flat(), rtol=1e-8, atol=1e-12)
    assert_same_posterior(updated.sample(random_seed=0), whole.sample(random_seed=1))
    assert_allclose(updated.find_MAP().residuals(), whole.find_MAP().residuals(), atol=1e-8)
    assert first.n_rows == 1 and repr(updated) == repr(whole)


def test_an_update_is_bayes_rule_under_written_priors(tmp_path):
    data = table().sort_values("x")
    first = bl.LinearRegression("real ~ scale(x)", data[:40], **explicit("linear") | {"sigma": 0.6})
    updated = first.update(data[40:41])
    assert_allclose(updated.design_matrix[:40], first.design_matrix)
    sd = np.hypot(0.6, bl.compare_map(first.sample(10), data[40:41])["laplace_sd"].item())
    gap = data["real"].iloc[40] - first.find_MAP().predict(data[40:41])["estimate"].item()
    predictive = -0.5 * (gap / sd) ** 2 - np.log(sd * np.sqrt(2 * np.pi))
    assert updated.log_evidence().value - first.log_evidence().value == pytest.approx(predictive)
    updated.find_MAP().save(tmp_path / "fit.nc")
    assert_allclose(w(bl.load(tmp_path / "fit.nc").model.find_MAP()), w(updated.find_MAP()))
    with pytest.raises(bl.BayeslinError, match="level 'c'"):
        bl.LinearRegression("real ~ g", data[data.g != "c"]).update(data)


def awkward(n=900):
    """Sorted, so that a level is only in the last partition; with gaps and an empty partition."""
    data = table(n).sort_values("g", ignore_index=True)
    data.loc[[4, n // 2], ["x", "g"]] = np.nan
    cuts = [0, n // 5, n // 5, n // 2, n]
    pieces = [dask.delayed(data[a:b]) for a, b in pairwise(cuts)]
    return data, dd.from_delayed(pieces, meta=data[:0])


@pytest.mark.parametrize("name", [*PROBABILISTIC, "least_squares"])
def test_dask_equals_memory(name):
    data, lazy = awkward()
    options = {
        "terms": "poly(scale(x), 3) + bs(z, knots=[2]) + g",
        "weights": "f",
        "missing": "drop",
    }
    ours, expected = build(name, lazy, **options), build(name, data, **options)
    assert repr(ours) == repr(expected)
    fit = point(ours)
    assert_allclose(fit.flat(), point(expected).flat(), rtol=1e-8, atol=1e-9)
    predicted = fit.predict(lazy)
    assert isinstance(predicted["estimate"].data, da.Array)
    assert_allclose(predicted["estimate"], point(expected).predict(data)["estimate"], atol=1e-8)
    assert_allclose(fit.score(), point(expected).score())
    if name == "student_t":
        with pytest.raises(bl.BayeslinError, match=r"NUTS.*scan.*\d+ times"):
            ours.sample()
    elif ours.probabilistic:
        assert_allclose(ours.find_MLE().flat(), expected.find_MLE().flat(), rtol=1e-8, atol=1e-9)
        post = ours.sample(random_seed=0)
        assert_same_posterior(post, expected.sample(random_seed=1))
        assert bl.compare_map(post)["shift"].abs().max() < 1
        one, other = ours.log_evidence(), expected.log_evidence()
        assert one.value == pytest.approx(other.value, abs=1e-6 + 6 * np.hypot(one.se, other.se))


def test_dask_arrays_labels_plots_and_files(tmp_path):
    data = table(12_000)
    X, y = data[["x", "z"]].to_numpy(), (data["binary"] == "yes").to_numpy()
    lazy = da.from_array(X, chunks=(5000, 1))
    post = bl.LogisticRegression.from_arrays(
        lazy, da.from_array(y, chunks=700), weights=data["f"].to_numpy()
    ).sample(random_seed=0)
    expected = bl.LogisticRegression.from_arrays(X, y, weights=data["f"].to_numpy()).find_MAP()
    assert_allclose(w(post.map), w(expected), rtol=1e-8)
    assert (post.map.predict_label(lazy).compute() == expected.predict_label().values).all()
    assert_allclose(post.map.predict()["estimate"], expected.predict()["estimate"])
    assert "of 12,000 rows" in bl.plot_fit(post, points="rows").axes[0].get_title("left")
    post.save(tmp_path / "fit.nc")
    assert not bl.load(tmp_path / "fit.nc").model.data.parts
    assert bl.load(tmp_path / "fit.nc").predict(X[:3]).equals(post.predict(X[:3]))


def test_dask_refusals():
    data, lazy = awkward()
    with pytest.raises(bl.BayeslinError, match=r"partition 0.*missing.*index 4"):
        bl.LinearRegression("real ~ x", lazy)
    with pytest.raises(bl.BayeslinError, match=r"bs\(z, df=5\).*knots="):
        bl.LinearRegression("real ~ bs(z, df=5)", lazy)
    with pytest.raises(bl.BayeslinError, match=r"partition 3.*count"):
        bl.GLM("I(count - (g == 'c')) ~ z", dd.from_pandas(data.dropna()[:700], 4), "poisson")


def test_the_number_of_scans():
    data, reads = table(200_000), []

    def read(k):
        reads.append(k)
        return data[k::4]

    lazy = dd.from_map(read, range(4), meta=data[:0])
    for name, most in (("linear", 2), ("logistic", 8)):
        reads.clear()
        bl.compare_map(build(name, lazy).sample(250, random_seed=0))
        assert 0 < len(reads) <= 4 * most


def _read_or_die(counter, k):
    """Kill this worker at the eleventh read of all, which is in the search for the mode."""
    with open(counter, "a") as file:
        file.write("x")
        position = file.tell()
    if position >= 11:
        try:
            os.mkdir(f"{counter}.killed")
            os.kill(os.getpid(), signal.SIGKILL)
        except FileExistsError:
            pass
    return table(500, seed=k)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.long
def test_losing_a_worker_changes_no_result(tmp_path):
    steady = dd.from_map(partial(table, 500), range(4), meta=table()[:0])
    expected = build("logistic", steady).sample(random_seed=0).flat()
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**options) as cluster, Client(cluster):
        risky = dd.from_map(partial(_read_or_die, tmp_path / "reads"), range(4), meta=table()[:0])
        found = build("logistic", risky).sample(random_seed=0).flat()
    assert (tmp_path / "reads.killed").exists()
    pd.testing.assert_frame_equal(found, expected)


def rearranged(how, folder):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"key": rng.permutation(3000), "x": rng.normal(size=3000)})
    data = data.assign(y=rng.normal(2 * data["x"], 0.01), tie=data["key"] % 7, a=1.0, b=2.0, c=3.0)
    lazy = dd.from_pandas(data, 8)
    if how == "merge":
        other = dd.from_pandas(
            data[["key", "y"]].sample(frac=1, random_state=0, ignore_index=True), 5
        )
        return data, lazy.drop(columns="y").merge(other, on="key")
    if how == "parquet":
        lazy.to_parquet(folder)
        return data, dd.read_parquet(folder)
    return (
        (data.set_index("key"), lazy.set_index("key"))
        if how == "index"
        else (data, lazy.sort_values("tie"))
    )


@pytest.mark.parametrize("how", ["merge", "index", "sort", "parquet"])
def test_x_and_y_from_one_rearranged_table(how, tmp_path):
    data, lazy = rearranged(how, tmp_path)
    for X in (lazy[["x"]], lazy[["x", "tie", "key"][: 3 - (how == "index")]], lazy["x"]):
        fit = bl.LinearRegression.from_arrays(X, lazy["y"], weights=lazy["b"]).find_MLE()
        assert w(fit)[1] == pytest.approx(2, abs=0.001)
    if how != "merge":  # after which Dask numbers the rows anew
        found = fit.predict(lazy["x"])
        assert_allclose(found["estimate"].values, data.loc[found["index"].values, "y"], atol=0.06)
    if how != "parquet":
        with pytest.raises(bl.BayeslinError, match="separate shuffles"):
            bl.LinearRegression.from_arrays(lazy[["x"]].values, lazy["y"].values)
