"""Gaussian regression against dense and exact rational algebra."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from sklearn.linear_model import Ridge
from statsmodels.datasets import longley

import bayeslin as bl
from tests.helpers import allowing, assert_same_posterior, table, w

METHODS = ["auto", "closed_form", "newton", "gradient_descent", "pymc"]


def exact_ridge(Phi, z, penalty):
    """(λI + ΦᵀΦ)⁻¹Φᵀz by Gauss-Jordan elimination in rational numbers."""
    exact = np.vectorize(Fraction, otypes=[object])
    Phi, p = exact(Phi), Phi.shape[1]
    A = np.column_stack([Phi.T @ Phi + exact(penalty * np.eye(p)), Phi.T @ exact(z)])
    for j in range(p):
        A[j] = A[j] / A[j, j]
        for i in set(range(p)) - {j}:
            A[i] = A[i] - A[i, j] * A[j]
    return A[:, -1].astype(float)


def designs(name):
    if name == "longley":
        data = longley.load_pandas()
        return data.exog.to_numpy(), data.endog.to_numpy(), 1e-8
    if name == "degree 9":
        x = np.linspace(0, 1, 10)
        noise = np.random.default_rng(0).normal(0, 0.3, 10)
        return x[:, None] ** np.arange(1, 10), np.sin(2 * np.pi * x) + noise, np.exp(-18)
    data = table()
    return data[["x", "z"]].to_numpy(), data["real"].to_numpy(), 3.0


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("design", ["ordinary", "longley", "degree 9"])
def test_every_method_gives_the_textbook_solution(design, method):
    X, z, penalty = designs(design)
    model = bl.LinearRegression.from_arrays(
        X, z, alpha=4 * penalty, beta=4, intercept_prior="shared"
    )
    Phi = np.column_stack([np.ones(len(z)), X])
    for find, expected in ((model.find_MAP, penalty), (model.find_MLE, 0.0)):
        try:
            found = w(find(method))
        except bl.BayeslinError as error:
            assert method == "gradient_descent" and design != "ordinary", error
        else:
            assert_allclose(found, exact_ridge(Phi, z, expected), rtol=1e-6)


def test_columns_of_wildly_different_size():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(30, 4)) * [1e-9, 1, 1e12, 1e18]
    z = X @ [1e9, 1, 1e-12, 1e-18] + rng.normal(size=30)
    model = bl.LinearRegression.from_arrays(X, z, intercept=False, alpha=2, sigma=1)
    assert_allclose(w(model.find_MAP()), exact_ridge(X, z, 2), rtol=1e-8)
    sd = np.sqrt(1 / (2 + np.sum(X**2, axis=0)))
    assert_allclose(w(model.sample(random_seed=0)).std(axis=(0, 1)), sd, rtol=0.2)


def test_ridge_is_scikit_learns():
    X, z, _ = designs("ordinary")
    fit = bl.LinearRegression.from_arrays(X, z, alpha=30, sigma=0.5).find_MAP()
    ridge = Ridge(alpha=30 * 0.25).fit(X, z)
    assert_allclose(w(fit), [ridge.intercept_, *ridge.coef_], rtol=1e-9)
    assert "lambda = alpha / beta = 7.5" in repr(fit)


def test_default_prior_is_as_documented():
    data = table()
    data["z"] += data["x"]
    X, sd_y = data[["x", "z"]].to_numpy(), data["real"].std(ddof=0)
    cov = sd_y**2 * 4 / 1.5 * np.linalg.inv(np.cov(X.T, ddof=0))
    centred = X - X.mean(0)
    slopes = np.linalg.solve(
        centred.T @ centred / 4 + np.linalg.inv(cov), centred.T @ data["real"] / 4
    )
    model = bl.LinearRegression("real ~ x + z", data, sigma=2)
    assert_allclose(w(model.find_MAP()), [data["real"].mean() - X.mean(0) @ slopes, *slopes])
    partly = w(model.replace(prior={"x": bl.Normal(3, 0.1)}).sample_prior(10_000, random_seed=0))
    assert_allclose(partly.std(axis=(0, 1))[1:], [0.1, np.sqrt(cov[1, 1])], rtol=0.02)


def dense_evidence(Phi, z, variances, sigma):
    return stats.multivariate_normal.logpdf(
        z, cov=(Phi * variances) @ Phi.T + sigma**2 * np.eye(len(z))
    )


@pytest.mark.parametrize("columns", [2, 30])
def test_known_scales_match_dense_formulas(columns):
    rng = np.random.default_rng(1)
    Phi, z = rng.normal(size=(12, columns)), rng.normal(size=12)
    model = bl.LinearRegression.from_arrays(Phi, z, intercept=False, alpha=2, sigma=0.7)
    cov = np.linalg.inv(2 * np.eye(columns) + Phi.T @ Phi / 0.49)
    assert_allclose(model.log_evidence().value, dense_evidence(Phi, z, 0.5, 0.7))
    assert_allclose(model.find_MAP().summary()["sd"], np.sqrt(cov.diagonal()))
    draws = w(model.sample(20_000, random_seed=0)).reshape(-1, columns)
    assert_allclose(draws.mean(0), cov @ Phi.T @ z / 0.49, atol=5 * np.sqrt(cov.max() / len(draws)))
    assert_allclose(np.cov(draws.T), cov, atol=7 * cov.max() / np.sqrt(len(draws)))


def test_two_learned_scales_match_brute_force():
    data = table(12)
    model = bl.LinearRegression(
        "real ~ x + z",
        data,
        alpha=bl.Gamma(2, 1),
        beta=bl.Gamma(3, 2),
        intercept_prior=bl.Normal(0, 2),
    )
    Phi, z = model.design_matrix.values, data["real"].values
    grid = np.exp(np.linspace(-7, 3.5, 110))
    joint = np.exp(
        [[dense_evidence(Phi, z, [4, 1 / a, 1 / a], b**-0.5) for b in grid] for a in grid]
    )
    joint *= np.outer(stats.gamma.pdf(grid, 2) * grid, stats.gamma.pdf(grid, 3, scale=0.5) * grid)
    assert_allclose(model.log_evidence().value, np.log(joint.sum() * (10.5 / 109) ** 2), atol=1e-5)
    post = model.sample(50_000, random_seed=0)
    for name, axis in (("alpha", 1), ("beta", 0)):
        draws, expected = post.values[name], joint.sum(axis) @ grid / joint.sum()
        assert abs(draws.mean() - expected) < 5 * draws.std() / np.sqrt(len(draws))

    def marginal(a):
        evidence = np.exp([dense_evidence(Phi, z, [4, 1 / a, 1 / a], b**-0.5) for b in grid])
        return -np.log(
            evidence @ (stats.gamma.pdf(grid, 3, scale=0.5) * grid) * stats.gamma.pdf(a, 2)
        )

    expected = optimize.minimize_scalar(marginal, bounds=(0.1, 10)).x
    assert_allclose(post.map.params["alpha"], expected, rtol=1e-4)
    assert "marginal" in repr(post.map)


def test_flat_priors_give_the_classical_t_and_chi_square():
    data, flat = (
        table(9),
        {"prior": bl.Flat(), "intercept_prior": bl.Flat(), "sigma": bl.HalfFlat()},
    )
    model = bl.LinearRegression("real ~ x", data, **flat)
    post, line = model.sample(25_000, random_seed=0), stats.linregress(data["x"], data["real"])
    rss = np.sum((data["real"] - line.intercept - line.slope * data["x"]) ** 2)
    assert stats.kstest(rss * post.values["beta"], stats.chi2(6).cdf).pvalue > 1e-3
    slope = stats.t(6, line.slope, line.stderr * np.sqrt(7 / 6))
    assert stats.kstest(post.values["w"][:, 1], slope.cdf).pvalue > 1e-3
    with pytest.raises(bl.BayeslinError, match="flat prior"):
        model.log_evidence()
    for method in ("exact", "nuts", "metropolis"):
        with pytest.raises(bl.BayeslinError, match="improper"):
            bl.LinearRegression("real ~ x", data[:3], **flat).sample(method=method)


def test_a_student_t_intercept_is_exact():
    y, prior = np.array([7.0, 9.0, 8.5]), bl.StudentT(3, 0, 1)
    model = bl.LinearRegression("y ~ 1", {"y": y}, intercept_prior=prior, sigma=2)

    def density(mu):
        return stats.t.pdf(mu, 3) * stats.norm.pdf(y, mu, 2).prod()

    total = integrate.quad(density, -20, 30, epsabs=0)[0]
    assert_allclose(model.log_evidence().value, np.log(total), atol=1e-6)
    draws = w(post := model.sample(10_000, random_seed=0))
    expected = integrate.quad(lambda mu: mu * density(mu), -20, 30, epsabs=0)[0] / total
    assert post.method == "exact"
    assert abs(draws.mean() - expected) < 5 * draws.std() / 200


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("width", [0.55, 0.9])
def test_the_higher_of_two_modes(method, width):
    y = 10 + np.random.default_rng(0).normal(0, 0.01, 12)
    model = bl.LinearRegression(
        "y ~ 1", {"y": y}, intercept_prior=bl.Normal(0, width), sigma=bl.HalfFlat()
    )
    mu = np.linspace(-1, 11, 240_001)
    profile = -6 * np.log((mu - y.mean()) ** 2 + y.var()) - mu**2 / (2 * width**2)
    with allowing():
        assert_allclose(w(model.find_MAP(method)), mu[profile.argmax()], atol=1e-4)


@pytest.mark.parametrize("method", ["nuts", "metropolis"])
@pytest.mark.parametrize("options", [{}, {"alpha": bl.Gamma(2, 1)}])
def test_samplers_agree_with_exact_draws(method, options):
    model = bl.LinearRegression("real ~ x + z + g", table(30), **options)
    assert_same_posterior(model.sample(random_seed=0), model.sample(method=method, random_seed=1))


def test_geometry_is_the_hat_matrix():
    data = table(25)
    model = bl.LinearRegression(
        "real ~ x + g", data, alpha=3, sigma=1, intercept_prior=bl.Normal(0, 2)
    )
    Phi = model.design_matrix.values
    for fit, penalty in ((model.find_MLE(), [0] * 4), (model.find_MAP(), [0.25, 3, 3, 3])):
        hat, found = Phi @ np.linalg.solve(Phi.T @ Phi + np.diag(penalty), Phi.T), fit.geometry()
        assert_allclose(found["fitted"], hat @ data["real"])
        assert_allclose(found["leverage"], hat.diagonal())
        assert_allclose(found["effective_dof"], np.trace(hat))
        assert_allclose(found["rss"], np.sum((data["real"] - hat @ data["real"]) ** 2))


def test_ridge_path_matches_refits():
    data, alphas = table(15), [0.1, 2, 50]
    model = bl.LinearRegression("real ~ x + z", data, intercept_prior=bl.Normal(1, 3), sigma=0.8)
    for own in (model, model.replace(sigma=bl.HalfNormal(1))):
        path = bl.ridge_path(own, alphas)
        for alpha in alphas:
            at, refit = path.sel(alpha=alpha), own.replace(alpha=alpha)
            assert_allclose(at["w"], w(refit.find_MAP()))
            assert_allclose(at["log_evidence"], refit.log_evidence().value)
            options = {
                "alpha": alpha,
                "sigma": at["sigma"].item(),
                "intercept_prior": bl.Normal(1, 3),
            }
            errors = [
                bl.LinearRegression("real ~ x + z", data.drop(i), **options)
                .find_MAP()
                .score(data.loc[[i]])["rmse"]
                for i in data.index
            ]
            assert_allclose(at["loo_mse"], np.mean(np.square(errors)))


def test_maximum_likelihood_overfits_and_the_posterior_does_not():
    """The classic lesson, in the median over twenty noisy data sets."""
    x, grid = np.linspace(-1, 1, 10), np.linspace(-1, 1, 200)
    truth, errors = pd.DataFrame({"x": grid, "y": np.sin(np.pi * grid)}), []
    for noise in np.random.default_rng(0).normal(0, 0.25, (20, 10)):
        data = {"x": x, "y": np.sin(np.pi * x) + noise}
        models = [
            bl.LinearRegression(f"y ~ poly(x, {d})", data, alpha=bl.Gamma(1, 1)) for d in (2, 6, 8)
        ]
        fits = [model.find_MLE() for model in models]
        training = [fit.score()["rmse"] for fit in fits]
        assert training[0] > training[1] > training[2]
        fits.append(models[2].sample(250, random_seed=0))
        fresh = truth.assign(y=truth["y"] + np.random.default_rng(1).normal(0, 0.25, 200))
        errors.append([[fit.score(fresh)[key] for fit in fits] for key in ("rmse", "log_score")])
    (_, six, eight, bayes), (*_, plug_in_score, bayes_score) = np.median(errors, axis=0)
    assert eight > six and eight > bayes
    assert bayes_score > plug_in_score + 5
