"""Group terms that name one grouping in two ways, and models with only group terms."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from pytensor.graph import ancestors
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

import bayeslin as bl
from tests.helpers import allowing, grouped

DATA = grouped()


@pytest.mark.parametrize(
    ("terms", "plain_terms"),
    [
        ("(1 | a) + (0 + x | C(a))", "(1 | a) + (0 + x | a)"),
        ("(1 | C(a):b) + (0 + x | C(b):a)", "(1 | a:b) + (0 + x | a:b)"),
    ],
)
def test_a_column_and_its_factor_are_one_grouping(terms, plain_terms):
    actual, expected = (bl.GLM(f"real ~ {t}", DATA).find_MLE() for t in (terms, plain_terms))
    assert actual.params.equals(expected.params)


def test_two_groupings_of_one_name_are_refused():
    with pytest.raises(bl.BayeslinError, match="would share the name 'b'"):
        bl.GLM("real ~ (1 | b) + (1 | C(b // 20))", DATA)


def compute_log_marginal(data, sigma, group_sd):
    """The log density of y ~ Normal(0, sigma² I + group_sd² Z Zᵀ), by dense algebra."""
    same_group = np.equal.outer(*2 * [data["a"].to_numpy()])
    covariance = np.diag(np.broadcast_to(sigma**2, len(data))) + group_sd**2 * same_group
    return multivariate_normal(cov=covariance).logpdf(data["real"])


def test_the_mle_with_only_a_group_term():
    data = DATA[:60]
    optimum = minimize(lambda t: -compute_log_marginal(data, *np.exp(t)), [0.0, 0.0])
    fit = bl.GLM("real ~ 0 + (1 | a)", data).find_MLE()
    assert "w" not in fit.params
    assert_allclose([fit["sigma"], fit["group_sd"].item()], np.exp(optimum.x), rtol=1e-3)
    assert fit.log_likelihood == pytest.approx(-optimum.fun)


@pytest.mark.parametrize("method", ["auto", "hmc"])
def test_the_posterior_with_only_a_group_term_and_known_sds(method):
    model = bl.LinearRegression("real ~ 0 + (1 | a)", DATA, sigma=1, group_sd=0.2)
    totals = DATA.groupby("a")["real"].agg(["sum", "count"])
    precision = totals["count"] + 0.2**-2
    draws = model.sample(method=method, random_seed=0).group_weights("a").squeeze("coef")
    tolerance = 0.1 * precision.min() ** -0.5  # five standard errors at an ESS of 2,500
    assert_allclose(draws.mean(["chain", "draw"]), totals["sum"] / precision, atol=tolerance)
    assert_allclose(draws.std(["chain", "draw"]), precision**-0.5, atol=tolerance)
    assert model.log_evidence().value == pytest.approx(compute_log_marginal(DATA, 1, 0.2))


@pytest.mark.parametrize(
    ("formula", "family"),
    [
        ("real ~ 0 + (1 | a) + (0 + x | b)", "gaussian"),
        ("binary ~ 0 + (1 | a)", "bernoulli"),
        ("kind ~ 0 + (1 | a)", "categorical"),
    ],
)
def test_every_tool_takes_a_model_with_no_fixed_columns(formula, family, tmp_path):
    model = bl.GLM(formula, DATA, family)
    assert "phi(x)" not in repr(model)
    model.sample_prior(20).predict()
    at_zero = {"gaussian": 0, "bernoulli": 1 / 2, "categorical": 1 / 3}[family]
    with allowing():
        posterior = model.sample(100, random_seed=0)
        for fit in (model.find_MAP(), posterior):
            fit.save(tmp_path / "fit.nc")
            predicted = bl.load(tmp_path / "fit.nc").predict(DATA[:3], groups="none")
            assert_allclose(predicted["estimate"], at_zero)
            assert np.isfinite(fit.summary().iloc[:, :2]).all(axis=None)
            bl.table(fit), bl.means(fit, "a"), fit.score()
        assert np.isfinite(posterior.loo().elpd)


def test_pymc_gives_the_fixed_columns_to_their_own_predictor():
    model = bl.GLM("real ~ 0 + (1 | a); sigma ~ x", DATA).to_pymc()
    mean, sigma = model["y"].owner.inputs[-2:]
    assert model["w_sigma"] in set(ancestors([sigma])) - set(ancestors([mean]))


@pytest.mark.parametrize("formula", ["real ~ 0", "real ~ (1 | a); sigma ~ 0"])
def test_a_predictor_with_no_terms_is_refused(formula):
    with pytest.raises(bl.BayeslinError, match="leaves no columns"):
        bl.GLM(formula, DATA)


def test_a_gaussian_model_with_groups_can_be_updated_twice():
    model = bl.GLM("real ~ (1 | a)", DATA[:80]).update(DATA[80:160]).update(DATA[160:])
    expected = bl.GLM("real ~ (1 | a)", DATA).find_MLE().log_likelihood
    assert model.find_MLE().log_likelihood == pytest.approx(expected)
