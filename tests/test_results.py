"""Predictions, LOO, comparisons and effects, against ArviZ and sums written out by hand."""

import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin.samplers.diagnostics import ess_and_rhat, mean_ess
from tests.helpers import PROBABILISTIC, allowing, build, table, w


@pytest.mark.parametrize("kind", ["eti", "hdi"])
@pytest.mark.parametrize("name", ["logistic", "softmax"])
def test_summaries_are_arvizs(name, kind):
    post, options = build(name).sample(random_seed=0), {"ci_prob": 0.8, "ci_kind": kind}
    expected = az.summary(post.idata, round_to="none", **options)
    pd.testing.assert_frame_equal(
        post.summary(**options), expected, check_names=False, check_index_type=False
    )
    found, draws = post.predict(**options), post.predict_draws()
    bounds = getattr(az, kind)(draws, prob=0.8)
    assert_allclose(found["estimate"], draws.mean(("chain", "draw")))
    assert_allclose(found["lower"], bounds.sel(ci_bound="lower"))
    assert_allclose(found["upper"], bounds.sel(ci_bound="upper"))
    assert found.attrs["interval"] == f"80% {kind.upper()}"
    assert_allclose(post.summary(exp=True)["mean"], np.exp(post.flat()).mean())


def test_interval_defaults_follow_arviz():
    post = build("linear").sample(100, random_seed=0)
    with az.rc_context({"stats.ci_prob": 0.5, "stats.ci_kind": "hdi"}):
        assert bl.compare_map(post).columns.name == post.predict().attrs["interval"] == "50% HDI"


@pytest.mark.parametrize("size", [20, 33, 50, 501])
def test_diagnostics_are_arvizs(size):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(4, size, 8))
    for i in range(1, size):
        x[:, i] += [0, 0.9, -0.6, 0.5, 1, 0, 0, 0] * x[:, i - 1]
    x[0, :, 3] *= 3
    x[..., 5] = x[..., 5].round(1)  # ties
    x[..., 6] *= 1e-13  # near ties, beside the outlier
    x[0, 0, 6] = -1.0
    x[..., 7] += np.arange(4)[:, None]
    draws, (ess, rhat) = az.from_dict({"posterior": {"x": x}}), ess_and_rhat(x)
    assert_allclose(ess, az.ess(draws)["x"], rtol=1e-9)
    assert_allclose(mean_ess(x), az.ess(draws, method="mean")["x"], rtol=1e-9)
    assert_allclose(rhat, az.rhat(draws)["x"], rtol=1e-6)


def test_observation_intervals_are_the_student_t():
    data, flat = (
        table(15),
        {"prior": bl.Flat(), "intercept_prior": bl.Flat(), "sigma": bl.HalfFlat()},
    )
    post = bl.LinearRegression("real ~ x", data, **flat).sample(10_000, random_seed=0)
    mode = post.map.geometry()
    scale = np.sqrt(mode["rss"] / 12 * (1 + mode["leverage"]))
    found = post.predict(kind="observation", ci_prob=0.9)
    assert_allclose(found["upper"], stats.t.ppf(0.95, 12, mode["fitted"], scale), atol=0.02)
    plug_in = post.map.predict(kind="observation", ci_prob=0.9)
    assert_allclose(
        plug_in["lower"], stats.norm.ppf(0.05, mode["fitted"], post.map.params["sigma"])
    )
    assert list(post.map.predict()) == ["estimate"]


@pytest.mark.parametrize("name", PROBABILISTIC)
def test_loo_is_arvizs(name):
    post = build(name).sample(random_seed=0)
    ours, theirs = post.loo(), az.loo(post.to_idata(log_likelihood=True), pointwise=True)
    assert_allclose([ours.elpd, ours.se, ours.p], [theirs.elpd, theirs.se, theirs.p], rtol=1e-8)
    assert_allclose(ours.pareto_k, theirs.pareto_k, atol=1e-6)


@pytest.mark.parametrize("name", ["linear", "logistic", "qda"])
def test_loo_equals_refits_with_weights(name):
    data = table(45)
    prior = {"prior": bl.Normal(0, 2), "intercept_prior": bl.Normal(0, 3)}
    options = {
        "linear": prior | {"sigma": bl.HalfNormal(2)},
        "logistic": prior,
        "qda": {"prior": bl.NormalWishart(1, 0.1, 4, 1)},
    }[name]

    def fit(rows):
        return build(name, rows, "x + z", weights="f", **options).sample(random_seed=0)

    refits = [
        fit(data.assign(f=data["f"] - (data.index == i))).score(data.loc[[i]])["log_score"]
        for i in data.index
    ]
    found = fit(data).loo()
    assert_allclose(found.elpd_i, np.repeat(refits, data["f"]), atol=0.08)
    assert found.elpd == pytest.approx(data["f"] @ refits, abs=0.5)


def test_compare_is_arvizs_and_refuses_unlike_fits():
    data = table()
    fits = {
        terms: build("linear", data, terms).sample(random_seed=0)
        for terms in ("z", "x + z", "x + g")
    }
    ours = bl.compare(fits)
    theirs = az.compare(
        {k: fit.to_idata(log_likelihood=True) for k, fit in fits.items()}, round_to="none"
    )
    assert list(ours.index) == list(theirs.index)
    assert_allclose(
        *(t[["elpd", "se", "elpd_diff", "dse"]].astype(float) for t in (ours, theirs)), rtol=1e-6
    )
    assert_allclose(ours["weight"], theirs["weight"].astype(float), atol=0.005)
    plain = bl.LinearRegression("amount ~ x", data).sample(100)
    for formula, rows, pattern in (
        ("log(amount) ~ x", data, "transformed"),
        ("amount ~ x", data[1:], "different rows"),
    ):
        with pytest.raises(bl.BayeslinError, match=pattern):
            bl.compare({"a": plain, "b": bl.LinearRegression(formula, rows).sample(100)})
    both = {name: build(name).sample(random_seed=0) for name in ("logistic", "lda")}
    assert abs(bl.compare(both)["elpd_diff"]).max() < 3


def test_effects_equal_an_average_by_hand():
    data = table()
    post = bl.LogisticRegression("binary ~ x + I(x**2) + g", data, weights="f").sample(
        random_seed=0
    )

    def mean(x, g, rows=slice(None)):
        Phi = np.column_stack(np.broadcast_arrays(1, x, x**2, g == "b", g == "c"))
        return np.average(special.expit(Phi @ post.values["w"].T)[rows], 0, data["f"][rows])

    change = mean(data.x + 0.5, data.g) - mean(data.x, data.g)
    found = bl.effects(post, "x", step=0.5, ci_prob=0.9).iloc[0]
    assert_allclose(
        found[["estimate", "lower", "upper"]], [change.mean(), *np.quantile(change, [0.05, 0.95])]
    )
    assert_allclose(
        bl.effects(post, "g").loc["c - a", "estimate"],
        np.mean(mean(data.x, "c") - mean(data.x, "a")),
    )
    own = (data.g == "b").to_numpy()
    within = mean(data.x + 1, data.g, own) - mean(data.x, data.g, own)
    assert_allclose(bl.effects(post, "x", by="g").loc[("+1", "b"), "estimate"], within.mean())
    assert bl.effects(build("softmax").find_MAP(), "x")["estimate"].sum() == pytest.approx(
        0, abs=1e-12
    )


def test_score_residuals_and_r2():
    data, new = table(), table(40, seed=1)
    post = bl.LinearRegression("real ~ x", data).sample(random_seed=0)
    (a, b), sigma = post.values["w"].T, post.values["sigma"]
    mu, y = a + b * new[["x"]].to_numpy(), new[["real"]].to_numpy()
    expected = [
        np.log(stats.norm.pdf(y, mu, sigma).mean(1)).mean(),
        np.sqrt(np.mean((y.T - mu.mean(1)) ** 2)),
    ]
    assert_allclose(post.score(new), expected)
    assert_allclose(post.residuals(), data["real"] - a.mean() - b.mean() * data["x"])
    explained = b**2 * data["x"].var()
    assert_allclose(post.r2()["estimate"], np.mean(explained / (explained + sigma**2)))


def test_the_plug_in_is_overconfident_far_from_the_data():
    post = bl.LogisticRegression("binary ~ x", table(30)).sample(random_seed=0)
    row = bl.compare_map(post, {"x": [8.0]}).iloc[0]
    assert (
        row["map"] == pytest.approx(special.expit(w(post.map) @ [1, 8]))
        and row["map"] > row["mean"]
    )
    many = bl.compare_map(build("softmax", table(3000)).sample(random_seed=0), table(3))
    assert_allclose(many["laplace_sd"], many["sd"], rtol=0.08)


def test_labels_and_thresholds():
    data, fit = table(), build("logistic").find_MAP()
    chance = fit.predict()["estimate"].values
    assert list(fit.predict_label(threshold=0.7).values) == list(
        np.where(chance > 0.7, "yes", "no")
    )
    assert pd.isna(fit.predict_label(data.assign(x=np.nan)).values).all()
    assert fit.score()["accuracy"] == pytest.approx(
        np.mean((chance > 0.5) == (data["binary"] == "yes"))
    )


@pytest.mark.parametrize("name", ["linear", "logistic", "softmax", "lda", "negative_binomial"])
def test_arviz_works_on_the_groups(name):
    with allowing():
        post = build(name, terms="x").sample(100, random_seed=0)
    tree = post.to_idata(log_likelihood=True, posterior_predictive=True, prior=True, random_seed=0)
    assert (
        tree["posterior_predictive"]["y"].shape
        == tree["log_likelihood"]["y"].shape
        == (4, 100, 120)
    )
    assert tree["prior"]["w"].shape == tree["posterior"]["w"].shape
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "At least one parameter has an ESS below 400")
        trace = az.plot_trace(post.idata, var_names="w", backend="matplotlib")
    assert trace.viz["figure"].item().axes
    draws = [post.predict_draws(table(3), "observation", random_seed=5) for _ in range(2)]
    assert draws[0].equals(draws[1])


def test_the_effect_of_a_two_valued_number_is_between_its_values():
    data = table().assign(treated=lambda d: 1 * (d["x"] > 0))
    fit, means = (
        bl.GLM("count ~ treated", data, "poisson").find_MLE(),
        data.groupby("treated")["count"].mean(),
    )
    assert bl.effects(fit, "treated").loc["1 - 0", "estimate"] == pytest.approx(means[1] - means[0])


@pytest.mark.parametrize("rows", [64, 120])
def test_compare_has_arvizs_caveats(rows):
    fits = {
        t: build("linear", table(rows), t).sample(random_seed=0)
        for t in ("z", "x + z + g", "x + z + g + f")
    }
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    for column in ("diag_diff", "diag_elpd"):
        assert list(bl.compare(fits)[column]) == list(theirs[column])
    assert theirs["diag_diff"].iloc[1]


@pytest.mark.parametrize("shape", [(1, 50), (2, 5), (3, 3), (4, 201)])
def test_summaries_of_short_runs_are_arvizs(shape):
    post = build("linear").sample(*shape[::-1], random_seed=0)
    expected = az.summary(post.idata, round_to="none")
    assert_allclose(post.summary(), expected, rtol=1e-6)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=120, tz="Europe/Paris"),
        pd.period_range("2020", periods=120, freq="M"),
        pd.interval_range(0, 120),
        pd.Index(pd.date_range("2020", periods=120).date),
        pd.CategoricalIndex([f"r{i}" for i in range(120)]),
        pd.Index([*range(119), "total"]),
        pd.Index(range(120), dtype="Int64"),
    ],
    ids=lambda index: str(index.dtype),
)
def test_idata_goes_to_netcdf(index, tmp_path):
    tree = build("softmax", table().set_axis(index)).sample(20, random_seed=0).to_idata(True, True)
    tree.to_netcdf(tmp_path / "idata.nc")
    assert xr.load_datatree(tmp_path / "idata.nc")["observed_data"].equals(tree["observed_data"])


@pytest.mark.parametrize(
    ("name", "terms"),
    [
        (name, "x + C(many)")
        for name in ("linear", "logistic", "softmax", "negative_binomial", "lda")
    ]
    + [("linear", "x * C(many)"), ("logistic", "z + x:C(many)")],
)
def test_effects_of_many_levels_take_no_full_pass_for_each(name, terms, monkeypatch):
    data = table(1200).assign(many=np.arange(1200) % 40)
    with allowing():
        post = build(name, data, terms, weights="f").sample(30, 2, random_seed=0)
    means = [post.predict_draws(data.assign(many=level)) for level in (0, 1, 39)]
    means = np.array(
        [
            m.weighted(xr.DataArray(data["f"].values, dims="obs")).mean(("chain", "draw", "obs"))
            for m in means
        ]
    )
    design, sizes = type(post.model.data.design), []
    encode = design.encode
    monkeypatch.setattr(
        design, "encode", lambda *a, **k: sizes.append((r := encode(*a, **k)).X.size) or r
    )
    found = bl.effects(post, "many")["estimate"].loc[["1 - 0", "39 - 0"]]
    assert_allclose(found, (means[1:] - means[0]).ravel(), rtol=1e-7)
    assert sum(sizes) < 5 * post.model.design_matrix.size
