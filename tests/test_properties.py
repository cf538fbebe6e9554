"""What must not matter: row order, units, the names of classes, and how the data are given."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import MODELS, PROBABILISTIC, allowing, build, point, table

each_model = pytest.mark.parametrize("name", MODELS)
quick = settings(max_examples=6, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10_000)


def predictions(name, data, new=None, terms="poly(x, 2) + bs(z, df=4) + g", **options):
    with allowing():
        fit = point(build(name, data, terms, **options))
    return fit.predict(data if new is None else new)["estimate"]


def same(name, one, other):
    assert_allclose(one, other, atol=2e-3 if name == "svm" else 1e-6)  # LIBSVM's own tolerance


@each_model
@quick
@given(seeds)
def test_row_order(name, seed):
    data = table(150, seed)
    same(
        name,
        predictions(name, data.sample(frac=1, random_state=seed), data),
        predictions(name, data),
    )


@each_model
@quick
@given(seeds, st.floats(-6, 6), st.floats(-100, 100))
def test_units(name, seed, digits, shift):
    data, terms = table(150, seed), "scale(x) + g" if name == "svm" else "x + z + g"
    moved = data.assign(x=(data["x"] + shift) * 10**digits)
    same(name, predictions(name, moved, terms=terms), predictions(name, data, terms=terms))


@pytest.mark.parametrize(
    "name", [name for name, entry in MODELS.items() if entry[1] in ("binary", "kind")]
)
@quick
@given(seeds, st.permutations(["α", "<b>", "z z"]))
def test_names_of_the_classes(name, seed, names):
    data, response = table(150, seed), MODELS[name][1]
    rename = dict(zip(sorted(set(data[response])), names, strict=False))
    with allowing():
        plain, other = (point(build(name, d)) for d in (data, data.replace({response: rename})))
    assert [rename[label] for label in plain.predict_label().values] == list(
        other.predict_label().values
    )
    assert_allclose(plain.score(), other.score())


@each_model
@quick
@given(seeds)
def test_weights_equal_repeated_rows(name, seed):
    data = table(150, seed).assign(f=lambda d: d["f"] - (d.index < 20))
    repeated = data.loc[data.index.repeat(data["f"])]
    same(name, predictions(name, data, weights="f"), predictions(name, repeated, data))


@pytest.mark.parametrize("name", PROBABILISTIC)
def test_weights_equal_repeated_rows_in_the_posterior(name):
    data = table()
    models = build(name, data, weights="f"), build(name, data.loc[data.index.repeat(data["f"])])
    evidence = [
        model.log_evidence() if hasattr(model, "features") else model.log_evidence(random_seed=0)
        for model in models
    ]
    assert evidence[0].value == pytest.approx(evidence[1].value, abs=1e-6 + 5 * evidence[0].se)
    weighted, repeated = (model.sample(random_seed=0).loo() for model in models)
    assert_allclose([weighted.elpd, weighted.se], [repeated.elpd, repeated.se], atol=0.8)


@each_model
@quick
@given(seeds)
def test_formula_arrays_and_polars_agree(name, seed):
    data, (cls, response, options) = table(150, seed), MODELS[name]
    X, expected = data[["x", "z"]].to_numpy(), predictions(name, data, terms="x + z")
    with allowing():
        options = options | ({"trials": data["m"].to_numpy()} if "trials" in options else {})
        fit = point(cls.from_arrays(X, data[response].to_numpy(), **options))
    assert_allclose(fit.predict(X)["estimate"], expected)
    assert_allclose(predictions(name, pl.from_pandas(data)), predictions(name, data))


@quick
@given(
    st.lists(st.integers(0, 119), min_size=1, max_size=9), st.sampled_from(["mean", "observation"])
)
def test_a_subset_predicts_as_within_the_whole(rows, kind):
    data = table()
    with allowing():
        post = bl.GLM(
            "spread ~ rbf(x, 4) + fourier(z, 1) + center(f)", data, "negative_binomial"
        ).sample(100, random_seed=0)
    whole = post.predict(kind=kind).to_dataarray()
    assert_allclose(post.predict(data.iloc[rows], kind).to_dataarray(), whole[:, np.array(rows)])
