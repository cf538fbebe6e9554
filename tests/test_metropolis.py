"""The independence sampler's parts, each against a distribution that is known exactly."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin.modes.newton import centres
from bayeslin.samplers.metropolis import independence_chains
from bayeslin.samplers.proposal import Proposal
from bayeslin.samplers.scoring import Scorer
from tests.helpers import FAMILIES, allowing, glm, table

LEVELS = np.array([0.01, 0.1, 0.5, 0.9, 0.99])
FLAT = {"prior": bl.Flat(), "intercept_prior": bl.Flat()}


def assert_follows(draws, distribution):
    """The share of the draws (chains, draws) below each quantile is right, within its error."""
    below = 1.0 * (draws < distribution.ppf(LEVELS)[:, None, None])
    error = np.sqrt(LEVELS * (1 - LEVELS) / array_stats.ess(below, method="mean"))
    assert np.abs((below.mean(axis=(1, 2)) - LEVELS) / error).max() < 4.5


@pytest.mark.parametrize("surplus", [1.001, 1.5, 5])
def test_thinning_and_the_accept_step_leave_the_target(surplus):
    rng, target, proposal = np.random.default_rng(0), stats.gamma(3), stats.t(3, 1, 2)
    x = proposal.rvs(int(surplus * 4 * 50_010), random_state=rng)
    kept, moved = independence_chains(target.logpdf(x) - proposal.logpdf(x), 4, 50_000, rng)
    assert_follows(x[kept], target)
    assert moved.all() == (surplus == 5)  # with enough to spare, the bound is above every ratio


@pytest.mark.parametrize("widened", [False, True])
def test_a_skewed_proposal_has_the_density_that_it_states(widened):
    root = np.array([[1.0, 0.5, 0], [0, 2, 0], [-1, 0, 1]])
    proposal = Proposal(
        np.array([0.3, 0, -0.2]),
        root,
        np.array([0.25, -0.1, 0]),
        np.array([0.6, 0, 0.8]),
        0.2,
        2,
        20.0,
    )
    z, log_density = (proposal.widened() if widened else proposal).draw(
        np.random.default_rng(0), 200_000
    )
    ratios = np.exp(stats.multivariate_normal(cov=0.3 * root @ root.T).logpdf(z) - log_density)
    assert abs(ratios.mean() - 1) < 4 * stats.sem(ratios) < 0.02


@pytest.mark.parametrize("name", FAMILIES)
def test_single_precision_equals_the_pointwise_likelihood(name):
    options = {} if name == "categorical" else {"offset": "0.1 * z"}
    model = glm(name, table(700), "x + I(z + 2000) + g", weights="f", **options)
    target, rng = centres(model.target)[0], np.random.default_rng(0)
    z, score = rng.normal(size=(203, len(target.theta))), Scorer(target, 4000)
    found = score(lambda: (z, -0.5 * np.sum(z**2, axis=1))).log_density - target.locate(z)[1]
    rows, values = (
        model.data.whole().rows,
        model.target.layout.values(model.target.parameters(target.to_theta(z)[0])),
    )
    expected = rows.frequency @ model.outcomes(values).log_likelihood(rows)
    assert score.shortcuts
    assert_allclose(found + model.statistics.constant, expected, rtol=0, atol=0.1 / 4000**0.5)


def test_huge_counts_fall_back_to_double_precision():
    """Under a flat prior on its logarithm, a Poisson rate is Gamma(Σ y, n)."""
    y = np.random.default_rng(0).poisson(3e6, 300)
    post = bl.GLM("y ~ 1", {"y": y}, "poisson", intercept_prior=bl.Flat()).sample(random_seed=0)
    assert post.method == "metropolis" and post.diagnostics["ess_bulk"] > 3000
    assert_follows(np.exp(post.params["w"].values[..., 0]), stats.gamma(y.sum(), scale=1 / 300))


def test_rare_levels_keep_their_skewed_tails():
    """Under flat priors, each level's probability is Beta(events, others)."""
    events, rows = np.array([4, 300, 44, 150, 6]), np.array([60, 900, 48, 400, 200])
    data = pd.DataFrame({"g": list("abcde"), "y": events, "m": rows})
    model = bl.GLM("y ~ C(g)", data, "binomial", trials="m", **FLAT)
    post = model.sample(10_000, random_seed=0)
    assert post.method == "metropolis" and post.diagnostics["ess_bulk"] > 20_000
    shares = post.predict_draws(data).transpose("obs", "chain", "draw").values
    for draws, a, b in zip(shares, events, rows - events, strict=True):
        assert_follows(draws, stats.beta(a, b))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_level_without_events_has_its_long_tail(lazy):
    """Its weight is cut off by the data on one side, and has the prior's tail on the other."""
    data = pd.DataFrame({"a": [1.0] * 8 + [0.0] * 200, "y": [0] * 8 + [0, 0, 0, 1] * 50})
    data["b"] = 1 - data["a"]
    rows = dd.from_pandas(data, npartitions=2) if lazy else data
    model = bl.LogisticRegression("y ~ 0 + a + b", rows, prior=bl.Normal(0, 30))
    with allowing("separated"):
        post = model.sample(random_seed=0)
    edges = np.linspace(-200, 20, 22_001)
    w = edges[1:] - 0.005
    density = stats.norm.pdf(w, 0, 30) * special.expit(-w) ** 8
    assert post.method == "metropolis"
    assert_follows(post.params["w"].values[..., 0], stats.rv_histogram((density, edges)))
    other = stats.norm.pdf(w, 0, 30) * special.expit(w) ** 50 * special.expit(-w) ** 150
    evidence = model.log_evidence(random_seed=0)
    assert abs(evidence.value - np.log(density.sum() * other.sum() * 1e-4)) < 4 * evidence.se < 0.05


def test_evidence_from_an_odd_number_of_draws_is_unbiased():
    y, w = np.random.default_rng(0).poisson(3, 200), np.linspace(0.5, 1.7, 1201)
    model = bl.GLM("y ~ 1", {"y": y}, "poisson", intercept_prior=bl.Normal(0, 2))
    joint = stats.poisson.logpmf(y[:, None], np.exp(w)).sum(axis=0) + stats.norm.logpdf(w, 0, 2)
    found = [model.log_evidence(101, seed).value for seed in range(100)]
    assert abs(np.mean(found) - special.logsumexp(joint, b=1e-3)) < 4 * stats.sem(found)


def test_counts_beyond_double_precision_are_refused():
    with pytest.raises(bl.BayeslinError, match=r"rounding.*gamma"):
        bl.GLM("y ~ 1", {"y": [1e15, 2e15, 3e15]}, "poisson").sample()


def test_the_dispersion_of_nearly_poisson_counts_keeps_its_priors_tail():
    rng = np.random.default_rng(0)
    y = rng.poisson(3 * rng.gamma(25, 1 / 25, 600))
    model = bl.GLM("y ~ 1", {"y": y}, "negative_binomial", intercept_prior=bl.Flat())
    fits = [model.sample(random_seed=seed) for seed in range(20)]
    assert sum(post.method == "metropolis" for post in fits) >= 18
    edges, (counts, times) = np.linspace(0, 14, 1401), np.unique(y, return_counts=True)
    r, mu = np.exp(edges[1:, None] - 0.005), y.mean() * np.exp(np.linspace(-0.2, 0.2, 81))
    log_likelihood = stats.nbinom.logpmf(counts, r[..., None], (r / (r + mu))[..., None]) @ times
    density = (special.softmax(log_likelihood) * r * stats.halfcauchy.pdf(r, 0, 5)).sum(axis=1)
    draws = np.log(np.vstack([post.params["dispersion"].values for post in fits]))
    assert_follows(draws, stats.rv_histogram((density, edges)))


@pytest.mark.parametrize(("name", "rows"), [("logit", 60_000), ("poisson", 600_000)])
def test_many_rows_are_scored_from_an_expansion(name, rows):
    """The first takes the cubic terms from all rows, and the second from a sample."""
    model = glm(name, data := table(rows), weights="f", offset="0.1 * z")
    score = Scorer(centres(model.target)[0], 4000)
    z = np.random.default_rng(0).normal(size=(40, 3))
    w = model.target.parameters(theta := score.geometry.to_theta(z)[0])
    eta = w @ model.design_matrix.values.T + 0.1 * data["z"].to_numpy()
    each = data["count"].to_numpy() * eta - np.exp(eta)
    if name == "logit":
        each = -np.logaddexp(0, np.where(data["binary"] == "yes", -eta, eta))
    assert len(score.shortcuts) == 2
    assert np.ptp(score.shortcuts[0](theta) - each @ data["f"].to_numpy()) < score.tolerance / 2


def test_a_rare_column_that_the_expansion_misses_is_scored_in_full():
    data = table(60_000).assign(rare=np.arange(60_000) // 10 == 7)
    model = glm("poisson", data, "x + rare", prior=bl.Flat(), intercept_prior=bl.Flat())
    post, own = model.sample(5000, random_seed=0), data[data["rare"]]
    # The others are all but known, so the rare rows' rate is Gamma.
    rest = np.exp(post["Intercept"].mean().item() + post["x"].mean().item() * own["x"]).sum()
    law = stats.gamma(own["count"].sum(), scale=1 / rest)
    assert post.method == "metropolis"
    assert stats.kstest(np.exp(post["rare"].values.ravel()[::4]), law.cdf).pvalue > 1e-3
