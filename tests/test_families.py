"""One suite over the table of families."""

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats
from sklearn.linear_model import LogisticRegression

import bayeslin as bl
from bayeslin.families import FAMILIES as TABLE
from benchmarks.families.cases import CASES
from tests.helpers import FAMILIES, assert_same_posterior, glm, table, w

each_family = pytest.mark.parametrize("name", FAMILIES)


def test_the_suite_covers_every_family_and_link():
    models = [*map(glm, FAMILIES), *(case.model(case.table()) for case in CASES.values())]
    covered = {(model.family, model.link) for model in models}
    assert covered == {
        (name, link.name) for name, family in TABLE.items() for link in family.kernels
    }


@each_family
def test_mle_equals_statsmodels_or_scipy(name):
    data, model = table(), glm(name)
    X, fit, y = model.design_matrix.values, model.find_MLE(), data[FAMILIES[name][0]]
    links = sm.families.links
    link = {"logit": links.Logit, "probit": links.Probit, "cloglog": links.CLogLog}.get(
        model.link, links.Log
    )()
    if name == "student_t":

        def loss(v):
            return -stats.t.logpdf(y, np.exp(v[4]), X @ v[:3], np.exp(v[3])).sum()

        v = optimize.minimize(loss, np.zeros(5), jac="3-point", options={"gtol": 1e-8}).x
        assert_allclose(fit.flat(["w", "sigma", "nu"]).iloc[0], [*v[:3], *np.exp(v[3:])], rtol=1e-5)
    elif name == "negative_binomial":
        v = sm.NegativeBinomial(y, X).fit(method="newton", tol=1e-12, disp=0).params.to_numpy()
        assert_allclose(fit.flat().iloc[0], [*v[:3], 1 / v[3]], rtol=1e-6)
    elif name == "categorical":
        v = sm.MNLogit(y.factorize(sort=True)[0], X).fit(tol=1e-12, disp=0).params
        assert_allclose(w(fit)[:, 1:] - w(fit)[:, :1], v, rtol=1e-6)
        assert_allclose(w(fit).sum(axis=1), 0, atol=1e-12)
    else:
        family, endog = {
            "gaussian": lambda: (sm.families.Gaussian(), y),
            "bernoulli": lambda: (sm.families.Binomial(link), 1.0 * (y == "yes")),
            "binomial": lambda: (sm.families.Binomial(link), np.column_stack([y, data["m"] - y])),
            "poisson": lambda: (sm.families.Poisson(), y),
            "gamma": lambda: (sm.families.Gamma(link), y),
        }[model.family]()
        expected = sm.GLM(endog, X, family).fit(tol=1e-13, tol_criterion="params")
        assert_allclose(w(fit), expected.params, rtol=1e-6)
        if name == "gamma":
            assert_allclose(
                fit.params["shape"], stats.gamma.fit(y / expected.mu, floc=0)[0], rtol=1e-6
            )


@pytest.mark.parametrize(
    ("cls", "response"), [(bl.LogisticRegression, "binary"), (bl.SoftmaxRegression, "kind")]
)
def test_map_equals_scikit_learn(cls, response):
    data = table()
    fit = cls(f"{response} ~ x + z", data, alpha=4, intercept_prior=bl.Flat()).find_MAP()
    peer = LogisticRegression(solver="newton-cg", tol=1e-12)
    peer.set_params(**{"alpha": 4} if "alpha" in peer.get_params() else {"C": 1 / 4})
    peer.fit(data[["x", "z"]], data[response])
    assert_allclose(w(fit), np.vstack([peer.intercept_, peer.coef_.T]).squeeze(), rtol=1e-6)


@each_family
@pytest.mark.parametrize("method", ["gradient_descent", "pymc"])
def test_optimisers_agree(name, method):
    options = {} if name == "categorical" else {"offset": "0.1 * z"}
    model = glm(name, terms="x + g", weights="f", **options)
    fit = model.find_MAP(method)
    assert_allclose(fit.flat(), model.find_MAP("newton").flat(), rtol=1e-6, atol=1e-8)
    assert len(fit.history) > 1 and fit.method == method


@each_family
def test_kernel_equals_pymc_logp(name):
    import pymc as pm

    model = glm(name, table(30))
    post, graph = model.sample(3, 1, "laplace", random_seed=0), model.to_pymc()
    ours = post.to_idata(log_likelihood=True)["log_likelihood"]["y"].values[0]
    names = [key for key in post.values if key != "beta"]
    logp = pm.logp(graph["y"], graph.rvs_to_values[graph["y"]])
    for s in range(3):
        theirs = logp.eval({graph[key]: post.values[key][s] for key in names}, mode="FAST_COMPILE")
        assert_allclose(ours[s], theirs, rtol=1e-8, atol=1e-12)


@pytest.mark.parametrize(
    ("link", "log_event", "log_other"),
    [
        ("logit", special.log_expit, lambda eta: special.log_expit(-eta)),
        ("probit", special.log_ndtr, lambda eta: special.log_ndtr(-eta)),
        ("cloglog", lambda eta: np.log(-np.expm1(-np.exp(eta))), lambda eta: -np.exp(eta)),
    ],
)
def test_binary_links_in_the_tails(link, log_event, log_other):
    eta = np.linspace(-200, 200, 801)
    data = {"x": np.tile(eta, 2), "y": np.repeat([1, 0], len(eta))}
    model = bl.GLM("y ~ 0 + x", data, "bernoulli", link)
    found = model.outcomes({"w": np.ones((1, 1))}).log_likelihood(model.data.whole().rows)[:, 0]
    assert_allclose(found, np.concatenate([log_event(eta), log_other(eta)]), rtol=1e-11, atol=1e-16)


@each_family
def test_the_samplers_agree(name):
    model = glm(name, weights="f")
    draws = [model.sample(method=method, random_seed=0) for method in ("nuts", "metropolis")]
    assert_same_posterior(*draws)
    assert_same_posterior(draws[0], model.sample(2000, method="hmc", random_seed=0))
    usual = {"gaussian": ["exact"], "student_t": ["hmc", "nuts"]}.get(name, ["metropolis"])
    assert model.sample(100).method in usual


@each_family
def test_laplace_sd_is_near_the_posterior_sd_with_many_rows(name):
    comparison = bl.compare_map(glm(name, table(4000)).sample(random_seed=0))
    assert_allclose(comparison["laplace_sd"], comparison["sd"], rtol=0.1)
    assert comparison["shift"].abs().max() < 0.3


@each_family
def test_simulated_outcomes_have_the_stated_mean_and_variance(name):
    data, model = table(), glm(name)
    if name == "student_t":
        model = model.replace(family_priors={"nu": 12})
    fit, rows = model.find_MAP(), model.data.whole().rows[:5]
    drawn = fit.outcomes.quantile(rows, (np.arange(20_000)[None] + 0.5) / 20_000)
    mean = fit.predict(data[:5], "observation")["estimate"].values
    if name == "categorical":
        assert_allclose([np.mean(drawn == k, axis=1) for k in range(3)], mean.T, atol=1e-4)
    else:
        assert_allclose(drawn.mean(axis=1), mean, rtol=1e-3, atol=1e-4)
        assert_allclose(drawn.var(axis=1), fit.outcomes.variance(rows)[:, 0], rtol=5e-3)


@pytest.mark.parametrize("mean", [0.01, 3.0, 150.0, 900.0, 1e6])
def test_count_quantiles_equal_scipy(mean):
    u, mu, slack = np.linspace(0.003, 0.997, 49), np.array([mean]), 0 if mean < 10 else 1
    assert_allclose(TABLE["poisson"].quantile(u, mu, 1), stats.poisson.ppf(u, mean), atol=slack)
    for r in (0.4, 5.0, 300.0):
        expected = stats.nbinom.ppf(u, r, r / (r + mean))
        assert_allclose(TABLE["negative_binomial"].quantile(u, mu, 1, r), expected, atol=slack)
    for p in (0.02, 0.9):
        m = np.ceil(mean)
        assert_allclose(
            TABLE["binomial"].quantile(u, np.array([p]), m), stats.binom.ppf(u, m, p), atol=slack
        )


@pytest.mark.parametrize("name", ["logit", "gamma", "categorical"])
def test_a_learned_alpha(name):
    model = glm(name, terms="x + z + g", alpha=bl.Gamma(2, 0.5))
    post, mode = model.sample(method="nuts", random_seed=0), model.find_MAP()
    assert_same_posterior(post, model.sample(random_seed=1))
    assert_allclose(
        w(mode), w(model.replace(alpha=mode.params["alpha"].item()).find_MAP()), rtol=1e-6
    )
    low, high = np.quantile(post.values["alpha"], [0.1, 0.6])
    assert low < mode.params["alpha"] < high
    assert_allclose(w(model.find_MAP("pymc")), w(mode), rtol=1e-6)


def test_logistic_evidence_and_moments_equal_quadrature():
    x, y = np.arange(8.0) - 3, np.array([0, 0, 1, 0, 1, 1, 1, 1])
    model = bl.LogisticRegression(
        "y ~ x", {"x": x, "y": y}, prior=bl.Normal(0, 3), intercept_prior=bl.Normal(1, 2)
    )
    a, b = np.meshgrid(np.linspace(-12, 14, 600), np.linspace(-8, 18, 600))
    joint = np.exp(special.log_expit((2 * y - 1) * (a[..., None] + b[..., None] * x)).sum(-1))
    joint *= stats.norm.pdf(a, 1, 2) * stats.norm.pdf(b, 0, 3) * (26 / 599) ** 2
    evidence = model.log_evidence(random_seed=0)
    assert abs(evidence.value - np.log(joint.sum())) < 4 * evidence.se < 0.03
    for method in ("metropolis", "nuts"):
        slope = model.sample(5000, method=method, random_seed=0).summary().loc["w[x]"]
        assert abs(slope["mean"] - np.sum(b * joint) / joint.sum()) < 4 * slope["mcse_mean"]


def test_importance_sampling_equals_the_exact_evidence_with_learned_scales():
    options = {"alpha": bl.Gamma(2, 1), "family_priors": {"sigma": bl.HalfNormal(2)}}
    exact = glm("gaussian", table(25), **options).log_evidence()
    options["family_priors"]["nu"] = 1e7
    sampled = bl.GLM("real ~ x + z", table(25), "student_t", **options).log_evidence(random_seed=0)
    assert abs(sampled.value - exact.value) < 4 * sampled.se < 0.03


@pytest.mark.parametrize("method", ["exact", "metropolis", "nuts", "laplace"])
def test_seeds_reproduce_on_any_number_of_cores(method):
    model = glm("gaussian" if method == "exact" else "logit", table(3000))
    draws = [
        w(model.sample(300, method=method, random_seed=s, cores=c))
        for s, c in ((1, 1), (1, 2), (2, 2))
    ]
    assert_array_equal(draws[0], draws[1])
    assert not np.array_equal(draws[0], draws[2])


@pytest.mark.parametrize("r", [1e-3, 2.0, 1e9, 1e18])
def test_the_negative_binomial_at_any_dispersion(r):
    y, mu = np.arange(60.0), 7.0
    model = bl.GLM("y ~ 1", {"y": y}, "negative_binomial", family_priors={"dispersion": r})
    found = model.outcomes({"w": np.log([[mu]])}).log_likelihood(model.data.whole().rows)[:, 0]
    # From P(0) and the ratios P(k + 1) / P(k), where nothing cancels.
    ratios = np.log((y + r) / (mu + r) * mu / (y + 1))
    assert_allclose(found, -r * np.log1p(mu / r) + np.cumsum([0, *ratios[:-1]]), rtol=1e-11)


def test_the_evidence_of_poisson_counts_under_a_negative_binomial():
    y = np.random.default_rng(0).poisson(3, 200)
    eta, t = np.meshgrid(np.linspace(0.8, 1.5, 100), np.linspace(0, 16, 300))
    r, counts = np.exp(t), np.bincount(y)
    joint = sum(n * stats.nbinom.logpmf(k, r, r / (r + np.exp(eta))) for k, n in enumerate(counts))
    joint += stats.norm.logpdf(eta, np.log(y.mean()), 2.5) + stats.halfcauchy.logpdf(r, 0, 5) + t
    expected = special.logsumexp(joint) + np.log(0.7 / 99 * 16 / 299)
    model = bl.GLM("y ~ 1", {"y": y}, "negative_binomial")
    for seed in range(60, 75):
        assert model.log_evidence(random_seed=seed).value == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("shape", [5, 1e13])
def test_counts_near_a_trillion(shape):
    rng = np.random.default_rng(0)
    y = rng.poisson(1e12 * rng.gamma(shape, 1 / shape, 200))
    slope = w(bl.GLM("y ~ 1", {"y": y}, "negative_binomial").sample(random_seed=0))
    assert abs(slope.mean() - np.log(y.mean())) < 0.2 * slope.std()
    assert slope.std() == pytest.approx(y.std() / y.mean() / 200**0.5, rel=0.2)


@pytest.mark.parametrize("name", ["poisson", "bernoulli"])
def test_a_rare_column_stays_put_while_a_sample_of_rows_is_fitted(name):
    rng = np.random.default_rng(0)
    family = {"poisson": sm.families.Poisson, "bernoulli": sm.families.Binomial}[name]()
    for rows in range(30_000, 39_000, 900):  # of which the search starts on every thirtieth
        X = np.column_stack([rng.normal(size=rows), (np.arange(rows) - 5) // 20 == 0])
        y = np.minimum(rng.poisson(np.exp(0.3 * X[:, 0] - 0.4)), 1 if name == "bernoulli" else 99)
        fit = bl.GLM.from_arrays(X, y, family=name).find_MLE()
        expected = sm.GLM(y, sm.add_constant(X), family).fit(tol=1e-12).params
        assert_allclose(fit.params["w"], expected, atol=1e-6)
        assert len(fit.history) <= 6
