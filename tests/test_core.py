"""Blocks that the package lacks, built from the core's interfaces alone.

They are dense columns with learned sds. The expected values come from densities written out here
with SciPy.
"""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import bayeslin as bl
from bayeslin.models.glm import sampling
from bayeslin.models.glm.graph import to_pymc
from bayeslin.models.glm.story import story
from bayeslin.models.settings import Sampling
from bayeslin.priors.blocks import Block, JointPrior
from bayeslin.priors.scales import Scale

RNG = np.random.default_rng(0)
X, G, H = RNG.normal(size=240), np.arange(240) % 12, np.arange(240) // 24
EFFECTS = 0.8 * RNG.normal(size=12)[G] + 0.5 * RNG.normal(size=10)[H]
Y = 1 + 0.5 * X + EFFECTS + RNG.normal(size=240)


def draws(target, method):
    chains = sampling.sample(target, method, Sampling(4000, 4, np.random.default_rng(1)))[0]
    assert not chains.problems
    return target.layout.values(chains.x.reshape(16_000, -1))


def grouped(*factors):
    """Return ``y ~ x`` with sigma 1 and an intercept for each level, and each factor's columns."""
    dummies = [np.eye(codes.max() + 1)[codes] for codes in factors]
    columns = np.column_stack([np.ones(240), X, *dummies])
    model = bl.LinearRegression.from_arrays(columns, Y, False, prior=bl.Normal(0, 3), sigma=1)
    blocks, start = [Block(np.arange(1), "", width=3.0), Block(np.arange(1, 2), "", width=3.0)], 2
    for j, own in enumerate(dummies):
        sd = Scale(f"sd{j}", bl.HalfNormal(1), f"sd{j}", exponent=-2.0)
        blocks.append(Block(start + np.arange(own.shape[1]), "Normal(0, sd)", scale=sd))
        start += own.shape[1]
    return replace(model.target, prior=JointPrior(blocks)), dummies


@pytest.mark.parametrize("method", ["auto", "nuts"])
@pytest.mark.parametrize("factors", [(G,), (G, H)], ids=["one", "crossed"])
def test_columns_with_a_learned_sd_are_blocks(factors, method):
    target, dummies = grouped(*factors)
    fixed, axis = np.eye(240) + 9 * (1 + np.outer(X, X)), np.linspace(0.05, 2.5, 25)
    grid = np.stack(np.meshgrid(*[axis] * len(factors)), -1).reshape(-1, len(factors))
    log_density = []
    for sds in grid:
        cov = fixed + sum(sd**2 * Z @ Z.T for sd, Z in zip(sds, dummies, strict=True))
        misfit = Y @ np.linalg.solve(cov, Y) + np.linalg.slogdet(2 * np.pi * cov)[1]
        log_density.append(stats.halfnorm.logpdf(sds).sum() - misfit / 2)
    found = draws(target, method)
    means = [found[f"sd{j}"].mean() for j in range(len(factors))]
    assert_allclose(means, special.softmax(log_density) @ grid, atol=0.01)
    evidence = sampling.evidence(target, 20_000, np.random.default_rng(2))
    expected = special.logsumexp(log_density) + len(factors) * np.log(axis[1] - axis[0])
    assert evidence.value == pytest.approx(expected, abs=0.002 + 4 * evidence.se)


def test_blocks_bring_their_prior_draws_printed_lines_and_pymc_form():
    target, dummies = grouped(G, H)
    assert {"sd0", "sd1"} < {line[0] for line in story(target, set())}
    x = sampling.sample_prior(target, Sampling(20_000, 1, np.random.default_rng(0)))[0].x[0]
    found = target.layout.values(x)
    widths = np.repeat([np.full(len(x), 3), found["sd0"], found["sd1"]], [2, 12, 10], axis=0).T
    assert_allclose(np.std(found["w"] / widths, axis=0), 1, atol=0.03)

    w, sds = found["w"][0], [found["sd0"][0], found["sd1"][0]]
    point = {"w": w, "sd0_log__": np.log(sds[0]), "sd1_log__": np.log(sds[1])}
    expected = stats.norm.logpdf(Y, np.column_stack([np.ones(240), X, *dummies]) @ w).sum()
    expected += stats.norm.logpdf(w, 0, widths[0]).sum() + stats.halfnorm.logpdf(sds).sum()
    assert to_pymc(target).compile_logp(jacobian=False)(point) == pytest.approx(expected)
