"""Separation, extreme units, dependent columns and perfect fits, and the warnings about them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import bayeslin as bl
from tests.helpers import (
    MODELS,
    PROBABILISTIC,
    allowing,
    assert_same_posterior,
    best,
    build,
    glm,
    point,
    table,
    w,
)

SEPARATED = {"x": np.arange(1, 7), "y": [0, 0, 0, 1, 1, 1]}


def warned(pattern):
    return pytest.warns(bl.BayeslinWarning, match=pattern)


@pytest.mark.parametrize(
    "make",
    [
        lambda **o: bl.LogisticRegression("y ~ x", SEPARATED, **o),
        lambda **o: bl.GLM("y ~ x", SEPARATED, "bernoulli", "probit", **o),
        lambda **o: bl.GLM("y ~ x", SEPARATED, "bernoulli", "cloglog", **o),
        lambda **o: bl.LogisticRegression("y ~ x", SEPARATED | {"y": [0] * 6}, **o),
        lambda **o: bl.GLM("y ~ x", SEPARATED | {"y": [0] * 6}, "poisson", **o),
        lambda **o: bl.SoftmaxRegression.from_arrays(*load_iris(return_X_y=True), **o),
        lambda **o: bl.GLM(
            "y ~ g",
            table().assign(y=lambda d: d["spread"] * (d["g"] != "c")),
            "negative_binomial",
            **o,
        ),
        lambda **o: bl.LogisticRegression(
            "y ~ x", table(20_000).assign(y=lambda d: d["x"] > 0), **o
        ),
    ],
)
def test_separation(make):
    for fit in (make().find_MAP, lambda: make().sample(random_seed=0)):
        with warned("prior sets the size"):
            assert np.isfinite(fit().flat()).all(axis=None)
    flat = make(prior=bl.Flat(), intercept_prior=bl.Flat())
    for fit in (make().find_MLE, flat.find_MAP, flat.sample):
        with pytest.raises(bl.BayeslinError, match="separated along '"):
            fit()


def test_curvature_in_calendar_years():
    year = np.arange(1990, 2021)
    y = 0.05 * (year - 2005) ** 2 + np.random.default_rng(0).normal(0, 0.4, 31)
    model = bl.LinearRegression("y ~ year + I(year**2)", {"year": year, "y": y})
    for method in ("exact", "nuts"):
        curvature = w(model.sample(method=method, random_seed=0))[..., 2]
        assert abs(curvature.mean() - 0.05) < 3 * curvature.std() < 0.004


@pytest.mark.parametrize("name", ["gaussian", "student_t", "gamma"])
@pytest.mark.parametrize("factor", [1e-6, 1e6])
def test_units_of_the_response(name, factor):
    data, plain = table(), glm(name)
    scaled = glm(name, data.assign(**{c: data[c] * factor for c in ("real", "heavy", "amount")}))
    assert_allclose(
        scaled.find_MAP().predict()["estimate"] / factor,
        plain.find_MAP().predict()["estimate"],
        rtol=1e-6,
    )
    spread = [
        m.sample(random_seed=0).predict_draws(data[:3]).std(("chain", "draw"))
        for m in (scaled, plain)
    ]
    assert_allclose(spread[0] / factor, spread[1], rtol=0.1)


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("extra", ["0 * x", "0 * x + 0.1", "x", "3 * x + 1000"])
def test_constant_and_duplicated_columns(name, extra):
    data = table().eval(f"extra = {extra}")
    if name == "naive_bayes" and "0 *" not in extra:
        pytest.skip("naive Bayes models each feature alone, so a copy is no obstacle")
    model = build(name, data, "x + extra")
    with allowing("perceptron"), warned("'extra'"):
        fit = model.sample(random_seed=0) if model.probabilistic else model.fit()
    assert np.isfinite(fit.predict()["estimate"]).all()
    if model.probabilistic:
        with pytest.raises(bl.BayeslinError, match="'extra'"):
            model.find_MLE()


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("cls", [bl.LinearRegression, bl.LogisticRegression])
def test_more_columns_than_rows(cls, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(10, 20))
    model = cls.from_arrays(
        X, X[:, 0] + rng.normal(size=10) if cls is bl.LinearRegression else X[:, 0] > 0
    )
    with warned("more columns"):
        post = model.sample(method=method, random_seed=0)
    assert not post.problems and np.isfinite(bl.compare_map(post)).all(axis=None)
    with pytest.raises(bl.BayeslinError, match="more columns"):
        model.find_MLE()
    with allowing("more columns"):
        assert_same_posterior(post, model.sample(random_seed=1))


def test_constant_response_and_perfect_fit():
    x = np.arange(10.0)
    with pytest.raises(bl.BayeslinError, match="constant"):
        bl.LinearRegression("y ~ x", {"x": x, "y": 0 * x + 0.1})
    model = bl.LinearRegression("y ~ x", {"x": x, "y": 2 * x + 1})
    with warned("perfect"):
        fits = model.find_MAP(), model.sample(random_seed=0)
    for fit in (*fits, model.find_MLE()):
        assert_allclose(fit.flat("w").mean(), [1, 2])
        assert np.isfinite(fit.flat()).all(axis=None)
    for family, y in (("student_t", 2 * x + 1), ("gamma", 0 * x + 3)):
        with pytest.raises(bl.BayeslinError, match="perfect"):
            bl.GLM("y ~ x", {"x": x, "y": y}, family).sample()


def test_strong_ridge_leaves_the_intercept_alone():
    data = table().assign(real=lambda d: d["real"] + 1e4)
    found = w(bl.LinearRegression("real ~ x + z", data, alpha=1e12).find_MAP())
    assert_allclose(found, [data["real"].mean(), 0, 0], atol=1e-6)


def test_qda_with_degenerate_classes():
    data = table()
    data.loc[data["kind"] == "u", "z"] = 2 * data["x"]
    data.loc[0, "kind"] = "single"
    with warned("too few rows in 'single'"):
        post = bl.GaussianClassifier("kind ~ x + z", data, "full").sample(random_seed=0)
    for fit in (post, post.map):
        assert_allclose(fit.predict()["estimate"].sum("label", skipna=False), 1)
    with pytest.raises(bl.BayeslinError, match="does not exist"):
        post.model.find_MLE()


def test_poisson_prior_predictive_with_a_rare_dummy():
    data = table(2000).assign(rare=lambda d: d.index == 0)
    prior = bl.GLM("count ~ x + rare", data, "poisson").sample_prior(random_seed=0)
    assert prior.predict_draws(data[:2], "observation", random_seed=0).max() < 2**63


def test_student_t_on_two_clusters():
    y = np.r_[np.zeros(20), np.full(20, 30)] + np.random.default_rng(0).normal(0, 0.5, 40)
    model = bl.GLM("y ~ 1", {"y": y}, "student_t", family_priors={"nu": 1, "sigma": 1})
    with pytest.warns(bl.BayeslinWarning) as caught:
        post = model.sample(random_seed=0)
    assert any("chains disagree" in str(warning.message) for warning in caught)
    assert w(post).min() < 1 and w(post).max() > 29 and "FAILED" in repr(post)


def test_underdispersed_counts_have_no_dispersion_mle():
    model = bl.GLM(
        "successes ~ x", table().assign(successes=lambda d: 5 + d["f"]), "negative_binomial"
    )
    with pytest.raises(bl.BayeslinError, match="dispersion runs to infinity"):
        model.find_MLE()
    assert not model.sample(random_seed=0).problems


@pytest.mark.parametrize("name", ["gaussian", "logit", "poisson"])
def test_prior_warnings(name):
    for fit in ("find_MAP", "sample"):
        with warned("conflict over 'x'"):
            getattr(glm(name, table(400), prior={"x": bl.Normal(-2, 0.05)}), fit)()
        with warned("prior rather than the data sets 'z'"):
            getattr(glm(name, table().eval("z = m / 1e4"), prior=bl.Normal(0, 2)), fit)()


@pytest.mark.parametrize("name", PROBABILISTIC)
def test_an_ordinary_fit_is_silent(name, capsys, recwarn):
    for _ in range(2):  # since the first may say that it is compiling
        capsys.readouterr()
        model = build(name)
        point(model), best(model, 1000).loo()
    assert not recwarn.list and capsys.readouterr() == ("", "")


def test_the_skew_of_many_weights_is_no_conflict_with_a_weak_prior():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 120))
    y = X[:, :30].sum(axis=1) / 4 > rng.logistic(size=600)
    post = bl.LogisticRegression.from_arrays(X, y, prior=bl.Normal(0, 2.5)).sample(random_seed=0)
    assert not post.problems  # and any warning is an error


def test_hmc_leaves_a_start_far_up_an_exponential():
    g = np.arange(90) % 30
    data = {"g": g, "y": (1 + np.random.default_rng(0).poisson(3, 90)) * (g >= 10)}
    model = bl.GLM("y ~ 0 + C(g)", data, "poisson", prior=bl.Normal(0, 30))
    with allowing():
        post = model.sample(200, method="hmc", random_seed=0)
    assert (post.params["w"].std("draw") > 0).all()


def test_a_hopeless_proposal_is_reported_or_replaced():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 150)))
    model = bl.LogisticRegression.from_arrays(
        X, X[0] + X[1] > rng.normal(size=300), prior=bl.Normal(0, 1)
    )
    with allowing("separated"):
        assert model.sample(random_seed=0).method == "hmc"
    with pytest.warns(bl.BayeslinWarning):
        assert model.sample(method="metropolis", random_seed=0).problems


def test_a_conflict_that_adds_up_over_levels():
    g = np.repeat(np.arange(31), 1250)
    data = {"g": g, "y": 10.0 * (g > 0) + np.random.default_rng(0).normal(size=len(g))}
    with warned("conflict"):
        bl.LinearRegression("y ~ C(g)", data, prior=bl.Normal(0, 1)).find_MAP()


def test_weights_that_sum_to_one():
    with warned("frequency weights"):
        build("linear", weights=np.full(120, 1 / 120)).sample(random_seed=0)
