"""`bl.Ridge` learns one scale for the standardised slopes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from bayeslin.sklearn import BayesianClassifier, BayesianRegressor
from benchmarks.ridge import score_trial
from benchmarks.simulations import Setting
from tests.helpers import allowing, assert_same_posterior, glm, grouped, table
from tests.test_many_levels import panel


@pytest.mark.parametrize(
    "setting",
    [
        pytest.param(Setting("logit", 500, 100, 1, real=3), marks=pytest.mark.long),
        Setting("gaussian", 200, 100, 0.1, real=None),
        Setting("gaussian", 60, 100, 1, "spectra", real=None),
        pytest.param(Setting("poisson", 100, 30, 0.1, real=None), marks=pytest.mark.long),
    ],
    ids=str,
)
def test_few_rows_predict_as_well_as_cross_validated_ridge(setting):
    with allowing():
        peer, ours = np.mean([score_trial(setting, repeat, ()) for repeat in range(40)], axis=0)
    assert ours > peer - 0.02


def test_the_map_is_ridge_regression_on_standardised_columns_in_any_units():
    rng, units = np.random.default_rng(0), 10.0 ** np.arange(-4, 4)
    X = rng.normal(size=(30, 8))
    y = rng.normal(X @ rng.normal(0, 0.4, 8))
    fit = bl.GLM.from_arrays(X * units, 1e5 * y, prior=bl.Ridge()).find_MAP()
    penalty = (fit["sigma"] / fit["ridge_sd"] / np.std(1e5 * y)).item() ** 2
    Z = (X - X.mean(axis=0)) / X.std(axis=0)
    expected = np.linalg.solve(Z.T @ Z + penalty * np.eye(8), Z.T @ y)
    assert_allclose(fit["w"][1:] * units * X.std(axis=0) / 1e5, expected, rtol=1e-6)
    plain = bl.GLM.from_arrays(X, y, prior=bl.Ridge()).find_MAP()
    assert fit["ridge_sd"].item() == pytest.approx(plain["ridge_sd"].item(), rel=1e-5)


@pytest.mark.parametrize("family", ["gaussian", "logit", "categorical"])
@pytest.mark.parametrize("terms", ["x + z + g", "x + g + (1 | a)", "g + x + s(z, k=5)"])
def test_it_combines_with_other_terms_and_tools(family, terms, tmp_path):
    with allowing():
        post = glm(family, grouped(), terms, prior=bl.Ridge(), weights="f").sample(
            300, random_seed=0
        )
        post.save(tmp_path / "fit.nc")
        assert np.isfinite([*bl.effects(post, "x")["estimate"], post.loo(refit=False).elpd]).all()
    assert "ridge_sd" in post.model.to_pymc().named_vars
    assert repr(bl.load(tmp_path / "fit.nc").model) == repr(post.model)
    assert "Ridge()" in repr(post.model) and (post["ridge_sd"] > 0).all()


def test_an_indexed_factor_gives_the_posterior_of_its_dummies():
    model = bl.GLM("real ~ x + C(g)", panel().query("g > 5 or z > -0.5"), prior=bl.Ridge())
    assert_same_posterior(model.sample(random_seed=0), model.sample(method="exact", random_seed=1))


def test_it_cannot_be_shared_with_the_intercept():
    with pytest.raises(bl.BayeslinError, match=r"not bl\.Ridge"):
        glm("gaussian", table(), prior=bl.Ridge(), intercept_prior="shared")


def test_a_default_fit_with_few_rows_points_to_it():
    few, many = (glm("gaussian", table(rows), "x + z + g") for rows in (30, 300))
    assert "bl.Ridge()" in repr(few.sample()) and "bl.Ridge()" in few.find_MAP()._repr_html_()
    for fit in (many.sample(), few.find_MLE(), few.replace(prior=bl.Ridge()).sample()):
        assert "bl.Ridge()" not in repr(fit)


@pytest.mark.parametrize("estimator", [BayesianRegressor, BayesianClassifier])
def test_the_estimators_default_to_it(estimator):
    data = table()
    X, y = data[["x", "z"]], 1 * (data["binary"] == "yes")
    assert "ridge_sd" in estimator().fit(X, y).fit_.params
    assert "ridge_sd" not in estimator(prior={}).fit(X, y).fit_.params
