"""The posterior with group effects, against dense algebra, quadrature and PyMC's own density."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

import bayeslin as bl
from bayeslin.groups.hamiltonian import first_whitening, log_density
from bayeslin.groups.laplace import marginal_of
from tests.helpers import FAMILIES, allowing, assert_same_posterior, glm, grouped, w

DATA = grouped()
PRIORS = {"prior": bl.Normal(0.2, 2), "intercept_prior": bl.Normal(1, 3)}


def dummies(*columns, data=DATA):
    return pd.get_dummies(data.groupby(list(columns)).ngroup()).to_numpy(float)


def same(*columns, data=DATA):
    return (Z := dummies(*columns, data=data)) @ Z.T


X = np.column_stack([np.ones(len(DATA)), DATA["x"]])
SLOPES = X @ np.array([[0.49, 0.14], [0.14, 0.16]]) @ X.T * same("a")  # sds 0.7, 0.4; cor 0.5
KNOWN = {
    "(1 | a)": ({"group_sd": 0.7}, 0.49 * same("a")),
    "(x | a)": ({"group_sd": {"a": 0.7, "x|a": 0.4}, "group_cor": 0.5}, SLOPES),
    "(x || a)": ({"group_sd": 0.7}, 0.49 * X @ X.T * same("a")),
    "(1 | a/c)": ({"group_sd": {"a": 0.7, "a:c": 0.3}}, 0.49 * same("a") + 0.09 * same("a", "c")),
    "(1 | b) + (1 | a:c) + (x | a) + (0 + z | g)": (
        {"group_sd": {"b": 0.2, "a:c": 0.3, "a": 0.7, "x|a": 0.4, "g": 0.1}, "group_cor": 0.5},
        SLOPES
        + 0.04 * same("b")
        + 0.09 * same("a", "c")
        + 0.01 * np.outer(DATA.z, DATA.z) * same("g"),
    ),
}


@pytest.mark.parametrize("noise", [0.6, "se"])
@pytest.mark.parametrize("terms", KNOWN)
def test_known_scales_give_generalised_least_squares(terms, noise):
    (known, between), y = KNOWN[terms], (DATA["real"] - DATA["z"]).to_numpy()
    model = bl.LinearRegression(
        f"real ~ x + {terms}", DATA, offset="z", sigma=noise, **PRIORS, **known
    )
    cov = between + np.diag(DATA["se"] ** 2 if noise == "se" else np.full(len(y), 0.36))
    mean, prior = np.array([1, 0.2]), np.diag([9.0, 4.0])
    evidence = stats.multivariate_normal(X @ mean, cov + X @ prior @ X.T).logpdf(y)
    assert model.log_evidence().value == pytest.approx(evidence, abs=1e-7)

    spread = np.linalg.inv(X.T @ np.linalg.solve(cov, X) + np.linalg.inv(prior))
    best = mean + spread @ X.T @ np.linalg.solve(cov, y - X @ mean)
    fitted = X @ best + between @ np.linalg.solve(cov, y - X @ best) + DATA["z"]
    mode, post = model.find_MAP(), model.sample(random_seed=0)
    assert_allclose(w(mode), best, rtol=1e-8)
    assert_allclose(mode.summary("w")["sd"], np.sqrt(spread.diagonal()), rtol=1e-6)
    assert_allclose(mode.predict()["estimate"], fitted, atol=1e-8)
    signal = between + X @ prior @ X.T
    sd = np.sqrt(np.diag(signal - signal @ np.linalg.solve(cov + X @ prior @ X.T, signal)))
    draws = post.predict_draws().stack(sample=("chain", "draw"))
    assert post.method == "exact"
    assert_allclose((draws.mean("sample") - fitted) / sd, 0, atol=0.08)
    assert_allclose(draws.std("sample"), sd, rtol=0.06)
    bounds = mode.predict(ci_prob=special.erf(2**-0.5))
    assert_allclose((bounds["upper"] - bounds["lower"]) / 2, sd, rtol=0.1)


@pytest.mark.parametrize("method", ["metropolis", "gibbs", "nuts"])
def test_crossed_sds_against_a_grid(method):
    axis, y = (np.arange(60) + 0.5) / 20, DATA["real"].to_numpy()
    fixed, grid = (
        0.49 * np.eye(len(y)) + X @ np.diag([9, 4]) @ X.T,
        np.stack(np.meshgrid(axis, axis), -1).reshape(-1, 2),
    )
    Z, residual = np.hstack([dummies("a"), dummies("b")]), y - X @ [1, 0.2]
    inner, pull = Z.T @ np.linalg.solve(fixed, Z), Z.T @ np.linalg.solve(fixed, residual)
    values = []
    for sds in np.repeat(grid, [8, 5], axis=1):  # by Woodbury's identity
        A = np.eye(13) + sds[:, None] * inner * sds
        values.append(
            (sds * pull) @ np.linalg.solve(A, sds * pull) / 2 - np.linalg.slogdet(A)[1] / 2
        )
    values = (
        values
        + stats.halfnorm.logpdf(grid, scale=0.7).sum(axis=1)
        + stats.multivariate_normal(cov=fixed).logpdf(residual)
    )
    model = bl.LinearRegression(
        "real ~ x + (1 | a) + (1 | b)", DATA, sigma=0.7, group_sd=bl.HalfNormal(0.7), **PRIORS
    )
    draws, shares = (
        model.sample(4000, method=method, random_seed=0).flat("group_sd"),
        special.softmax(values),
    )
    assert_allclose(draws.mean(), shares @ grid, atol=0.01)
    assert_allclose(draws.std(), np.sqrt(shares @ grid**2 - (shares @ grid) ** 2), rtol=0.05)
    evidence = model.log_evidence(random_seed=0)
    expected = special.logsumexp(values) + 2 * np.log(axis[1] - axis[0])
    assert evidence.value == pytest.approx(expected, abs=0.002 + 4 * evidence.se)
    assert_allclose(model.find_MAP().flat("group_sd").iloc[0], grid[np.argmax(values)], atol=0.03)


def test_few_binary_rows_a_level_against_quadrature():
    rng = np.random.default_rng(0)
    events = rng.binomial(3, special.expit(-1 + 2 * rng.normal(size=80)))
    data = pd.DataFrame({"y": (np.arange(3) < events[:, None]).ravel(), "g": np.arange(240) // 3})
    nodes, weights = np.polynomial.hermite_e.hermegauss(150)
    mu, sd = np.meshgrid(np.linspace(-5, 2, 141), np.linspace(0.025, 7.025, 141))
    p = special.expit(mu[..., None] + sd[..., None] * nodes)
    values = stats.norm.logpdf(mu, 0, 2) + stats.expon.logpdf(sd)
    for k in range(4):
        values += np.sum(events == k) * np.log(p**k * (1 - p) ** (3 - k) @ weights / weights.sum())
    model = bl.LogisticRegression(
        "y ~ (1 | g)", data, intercept_prior=bl.Normal(0, 2), group_sd=bl.Exponential(1)
    )
    draws, shares = model.sample(4000, random_seed=0).flat(), special.softmax(values)
    for found, grid in zip(draws.T.to_numpy(), (mu, sd), strict=True):
        mean = np.sum(shares * grid)
        spread = np.sqrt(np.sum(shares * (grid - mean) ** 2))
        assert found.mean() == pytest.approx(mean, abs=0.06 * spread)
        assert found.std() == pytest.approx(spread, rel=0.05)
    evidence = model.log_evidence(random_seed=0)
    assert evidence.se < 0.1
    assert evidence.value == pytest.approx(
        special.logsumexp(values) + 2 * np.log(0.05), abs=4 * evidence.se
    )


TERMS = "x + z + (x + z | a) + (1 | a:c) + (x || b)"
OPTIONS = {
    "default": {},
    "written": {
        "alpha": bl.Gamma(2, 1),
        "group_sd": {"a": bl.Gamma(2, 3), "a:c": bl.LogNormal(-1, 0.7), "x|b": 0.2},
        "group_cor": bl.LKJ(2.5),
    },
    "heavy": {"prior": {"x": bl.StudentT(3, 0.2, 0.5)}},
}


def whitened(name, prior):
    if name == "categorical" and prior == "heavy":
        pytest.skip("softmax takes no Student-t priors")
    offset = {} if name == "categorical" else {"offset": "0.1 * z"}
    model = glm(name, DATA, TERMS, weights="f", **offset, **OPTIONS[prior])
    marginal = marginal_of(model.target)
    z = np.random.default_rng(0).normal(size=marginal.model.pattern.size + marginal.model.size)
    return model, marginal, first_whitening(marginal), 0.7 * z


@pytest.mark.parametrize("prior", OPTIONS)
@pytest.mark.parametrize("name", FAMILIES)
def test_the_gradient_is_that_of_the_density(name, prior):
    _, marginal, whitening, z = whitened(name, prior)
    steps = 1e-4 * np.eye(len(z))
    values, gradients = log_density(marginal, whitening, np.vstack([z, z + steps, z - steps]))
    assert_allclose(
        gradients[0], np.subtract(*values[1:].reshape(2, -1)) / 2e-4, rtol=1e-5, atol=1e-5
    )


@pytest.mark.parametrize(
    ("name", "prior"),
    [
        ("gaussian", "default"),
        ("negative_binomial", "written"),
        ("student_t", "heavy"),
        ("categorical", "default"),
    ],
)
def test_the_density_is_that_of_the_pymc_model(name, prior):
    model, marginal, whitening, z = whitened(name, prior)
    graph, levels = model.to_pymc(), marginal.model

    def unconstrained(z):
        x, t = whitening.to_x(z[None])
        values = levels.values(levels.parameters(x[:, levels.n_levels :], t))
        values = {key: own[0] for key, own in (values | levels.level_values(x.T)).items()}
        for block, L in zip(
            levels.blocks, levels.by_block(levels.covariances(t)[0][0]), strict=True
        ):
            sd, kind = (
                np.linalg.norm(L, axis=1),
                "" if block.is_plain(range(len(L))) else "_standardised",
            )
            values |= {
                f"sd{kind}[{c}|{block.name}]": own for c, own in zip(block.coefs, sd, strict=True)
            }
            for row, column, *_ in block.pairs:
                name = f"partial_cor{kind}[{block.coefs[column]} & {block.coefs[row]}|{block.name}]"
                values[name] = L[row, column] / np.linalg.norm(L[row, column:])
        return [values[rv.name] for rv in graph.free_RVs]

    from pytensor import function
    from pytensor.graph.replace import graph_replace

    inputs = [rv.type() for rv in graph.free_RVs]
    moved = [
        (graph.rvs_to_transforms[rv], rv, own)
        for rv, own in zip(graph.free_RVs, inputs, strict=True)
    ]
    moved = [own if to is None else to.forward(own, *rv.owner.inputs) for to, rv, own in moved]
    forward = function(
        inputs,
        graph_replace(moved, dict(zip(graph.free_RVs, inputs, strict=True)), strict=False),
        mode="FAST_COMPILE",
    )

    def flat(z):
        return np.concatenate([np.ravel(own) for own in forward(*unconstrained(z))])

    jacobian = [(flat(z + step) - flat(z - step)) / 2e-5 for step in 1e-5 * np.eye(len(z))]
    point = dict(
        zip(
            (graph.rvs_to_values[rv].name for rv in graph.free_RVs),
            forward(*unconstrained(z)),
            strict=True,
        )
    )
    expected = graph.compile_logp(mode="FAST_COMPILE")(point) + np.linalg.slogdet(jacobian)[1]
    assert log_density(marginal, whitening, z[None])[0][0] == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_family_samples_and_has_point_estimates(name):
    model = glm(name, DATA, "x + (x | a) + (1 | b)")
    post = model.sample(random_seed=0)
    table = bl.compare_map(post)
    assert table["shift"].abs().max() < 1.3
    assert_allclose(table["laplace_sd"].iloc[:2], table["sd"].iloc[:2], rtol=0.45)
    gaps = (model.find_MLE().flat("w").iloc[0] - table["mean"]) / table["sd"]
    assert gaps.abs().max() < 0.5
    rough = model.sample(method="laplace", random_seed=0).flat("w")
    assert ((rough.mean() - table["mean"]) / table["sd"]).abs().max() < 0.5


def test_the_likelihood_of_a_poisson_mle_is_laplaces():
    fit = glm("poisson", DATA, "x + (x | a) + (1 | b)", offset="0.1 * z").find_MLE()
    (sd0, sd1, sd2), cor = fit.params["group_sd"].values, fit.params["group_cor"].item()
    Z = np.hstack([dummies("a"), dummies("a") * X[:, 1:], dummies("b")])
    cov = np.diag(np.repeat([sd0, sd1, sd2], [8, 8, 5]) ** 2)
    cov[range(8), range(8, 16)] = cov[range(8, 16), range(8)] = cor * sd0 * sd1
    Z, eta = Z @ np.linalg.cholesky(cov), X @ w(fit) + 0.1 * DATA["z"].to_numpy()

    def loss(u):
        return u @ u / 2 - stats.poisson.logpmf(DATA["count"], np.exp(eta + Z @ u)).sum()

    best = optimize.minimize(loss, np.zeros(21), jac="3-point")
    curvature = np.eye(21) + (Z.T * np.exp(eta + Z @ best.x)) @ Z
    assert fit.log_likelihood == pytest.approx(
        -best.fun - np.linalg.slogdet(curvature)[1] / 2, abs=1e-4
    )
    assert_allclose(fit.predict(kind="linear")["estimate"], eta + Z @ best.x, atol=1e-4)


def test_a_learned_alpha_agrees_between_methods():
    model = glm("gaussian", DATA, "x + z + g + (x | a) + (1 | b)", alpha=bl.Gamma(2, 1))
    one, *others = (model.sample(2000, method=m, random_seed=0) for m in ("auto", "gibbs", "nuts"))
    for other in others:
        assert_same_posterior(one, other)


def test_wide_crossed_groups():
    rng = np.random.default_rng(0)
    a, b = rng.integers(400, size=3000), rng.integers(320, size=3000)
    data = pd.DataFrame(
        {
            "a": a,
            "b": b,
            "y": rng.normal(size=400)[a] + rng.normal(size=320)[b] / 2 + rng.normal(size=3000),
        }
    )
    model = bl.LinearRegression("y ~ (1 | a) + (1 | b)", data)
    post, fit = model.sample(random_seed=0), model.find_MLE()
    assert post.method == "gibbs"
    assert_same_posterior(post, model.sample(method="nuts", random_seed=0))
    (sd_a, sd_b), sigma = fit.params["group_sd"].values, fit.params["sigma"].item()
    cov = sd_a**2 * (a == a[:, None]) + sd_b**2 * (b == b[:, None]) + sigma**2 * np.eye(3000)
    root = np.linalg.cholesky(cov)
    expected = (
        stats.norm.logpdf(np.linalg.solve(root, data["y"] - w(fit)[0])).sum()
        - np.log(root.diagonal()).sum()
    )
    assert fit.log_likelihood == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("name", ["gaussian", "logit", "categorical"])
def test_weights_are_copies_of_rows(name):
    terms, copies = "x + (x | a)", DATA.loc[DATA.index.repeat(DATA["f"])]
    weighted, repeated = glm(name, DATA, terms, weights="f"), glm(name, copies, terms)
    assert_allclose(weighted.find_MAP().flat(), repeated.find_MAP().flat(), atol=2e-4)
    assert_same_posterior(weighted.sample(random_seed=0), repeated.sample(random_seed=1))


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
def test_defaults_ignore_units_and_a_slopes_origin(name):
    unit, response = 1e6 if name == "gaussian" else 1, FAMILIES[name][0]
    other = DATA.assign(x=2000 + 10 * DATA["x"], **{response: unit * DATA[response]})
    models = [glm(name, data, "x + (x | a)") for data in (DATA, other)]
    (plain, moved), posts = (
        (m.find_MAP() for m in models),
        [m.sample(random_seed=0) for m in models],
    )
    assert_allclose(moved.predict()["estimate"], unit * plain.predict()["estimate"], rtol=1e-3)
    one, two = (post.flat()["group_sd[x|a]"].median() for post in posts)
    assert 10 * two / unit == pytest.approx(one, rel=0.03)
    assert posts[1].diagnostics["ess_bulk"] > 0.6 * posts[0].diagnostics["ess_bulk"]


def test_a_steep_slope_within_groups_is_not_shrunk():
    rng = np.random.default_rng(0)
    g, within = np.arange(120) // 3, 0.02 * rng.normal(size=120)
    data = {
        "g": g,
        "x": rng.normal(size=40)[g] + within,
        "y": 50 * within + 0.05 * rng.normal(size=120),
    }
    post = bl.LinearRegression("y ~ x + (1 | g)", data).sample(random_seed=0)
    assert post.flat("x").mean().item() == pytest.approx(50, abs=1)


def test_the_prior():
    options = {"group_sd": {"a": bl.Gamma(3, 2)}, "group_cor": bl.LKJ(2)}
    prior = glm("poisson", DATA, "x + (x + z | a)", **options).sample_prior(5000, random_seed=0)
    for draws in prior.flat("group_cor").T.to_numpy():  # each is Beta(eta - 1 + q / 2) over (-1, 1)
        assert stats.kstest(draws, stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3
    sd, cor = prior.values["group_sd"], prior.values["group_cor"]
    assert stats.kstest(sd.ravel(), stats.gamma(3, scale=0.5).cdf).pvalue > 1e-3
    z = prior.values["w|a"] / sd[:, None]
    assert_allclose(z.std(axis=(0, 1)), 1, atol=0.01)
    assert np.polyfit(cor[:, 2], np.mean(z[..., 1] * z[..., 2], axis=1), 1)[0] == pytest.approx(
        1, abs=0.03
    )


@pytest.mark.parametrize(
    ("name", "method"), [("gaussian", "auto"), ("gaussian", "gibbs"), ("logit", "auto")]
)
def test_a_seed_gives_the_same_draws_on_any_cores(name, method):
    with allowing():
        one, two = (
            glm(name, DATA, "x + (1 | a) + (1 | b)").sample(
                300, method=method, random_seed=3, cores=n
            )
            for n in (1, 2)
        )
    assert_array_equal(one.flat(["w", "group_weights"]), two.flat(["w", "group_weights"]))


def test_a_known_noise_without_groups_is_weighted_least_squares():
    model = bl.LinearRegression("real ~ x", DATA[:100], sigma="2 * se", **PRIORS).update(DATA[100:])
    cov, y = np.diag(4 * DATA["se"] ** 2), DATA["real"].to_numpy()
    expected = stats.multivariate_normal(X @ [1, 0.2], cov + X @ np.diag([9, 4]) @ X.T).logpdf(y)
    assert model.log_evidence().value == pytest.approx(expected)
    spread, fit = np.linalg.inv(X.T @ np.linalg.solve(cov, X)), model.find_MLE()
    assert_allclose(w(fit), spread @ X.T @ np.linalg.solve(cov, y))
    assert_allclose(fit.summary()["sd"], np.sqrt(spread.diagonal()))
    assert fit.log_likelihood == pytest.approx(stats.multivariate_normal(X @ w(fit), cov).logpdf(y))
    bounds = fit.predict({"x": [0, 0], "se": [1, 3]}, "observation", special.erf(2**-0.5))
    assert_allclose(bounds["upper"] - bounds["estimate"], [2, 6])
    assert_same_posterior(model.sample(random_seed=0), model.sample(method="nuts", random_seed=0))


def test_gibbs_mixes_where_pupils_nearly_nest_in_schools():
    rng, pupil = np.random.default_rng(0), np.arange(1800) // 3
    school = np.where(rng.random(1800) < 0.01, rng.integers(12, size=1800), pupil // 50)
    teacher = 15 * school + rng.integers(15, size=1800)
    effects = (
        3 * rng.normal(size=600)[pupil]
        + rng.normal(size=180)[teacher]
        + rng.normal(size=12)[school]
    )
    data = {
        "y": effects + rng.normal(size=1800),
        "pupil": pupil,
        "school": school,
        "teacher": teacher,
    }
    model = bl.LinearRegression("y ~ (1 | pupil) + (1 | teacher) + (1 | school)", data)
    post = model.sample(random_seed=0)
    assert post.method == "gibbs"
    assert_same_posterior(post, model.sample(method="nuts", random_seed=0))
