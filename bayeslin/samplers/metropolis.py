"""The independence sampler: proposals that ignore the chain, made exact by an accept step.

No proposal depends on another, so all are scored in one blocked matrix product over the data.

More are scored than the chains need, and rejection sampling thins them. Its survivors have the
density min(q, π / c) for a bound c, which is the posterior's own wherever the ratio π / q is below
c. The accept step corrects the rest, so few draws repeat.
"""

import numpy as np

from bayeslin.core.answers import Chains
from bayeslin.core.geometry import Geometry
from bayeslin.numerics.jit import compiled_lean
from bayeslin.numerics.rows import Array
from bayeslin.samplers.diagnostics import check_chains, pareto_k
from bayeslin.samplers.proposal import Proposal, adapt, match_moments
from bayeslin.samplers.scoring import Scored, Scorer

MAX_PARETO_K = 0.5
_HOPELESS = 0.55  # with a greater misfit, NUTS is as fast, and the diagnostics often fail
_MOST_SURPLUS = 12.0  # proposals for each draw
_BURN = 10  # steps before the first draw


@compiled_lean
def _walk(log_ratio: Array, log_uniform: Array, state: Array) -> None:
    for chain in range(len(state)):
        current = 0
        for i in range(state.shape[1]):
            if not log_uniform[chain, i] > log_ratio[chain, i] - log_ratio[chain, current]:
                current = i
            state[chain, i] = chain * state.shape[1] + current


def _thin(log_ratio: Array, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the places of so many survivors, in their order, and their new log ratios.

    A proposal survives if its ratio over a uniform number exceeds c. Here c is the highest such
    value that does not survive: given it, the others are independent draws from min(q, π / c).
    """
    priority = log_ratio + rng.standard_exponential(len(log_ratio))
    order = np.argpartition(priority, -size - 1)
    survivors = np.sort(order[-size:])
    return survivors, np.maximum(log_ratio[survivors], priority[order[-size - 1]])


def independence_chains(
    log_ratio: Array, chains: int, draws: int, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Return the proposal at which each chain stands after each step, and whether it moved."""
    state = np.empty((chains, draws + _BURN), np.int64)
    survivors, log_ratio = _thin(log_ratio, state.size, rng)
    _walk(log_ratio.reshape(state.shape), -rng.standard_exponential(state.shape), state)
    return survivors[state[:, _BURN:]], np.diff(state[:, _BURN - 1 :]) != 0


def _checked(geometry: Geometry, scored: Scored, kept: Array, moved: Array) -> Chains:
    x = geometry.target.parameters(np.take(scored.theta, kept, axis=0))
    diagnostics, problems = check_chains(x)
    diagnostics["acceptance_rate"] = float(moved.mean())
    diagnostics["pareto_k"] = k = pareto_k(scored.log_ratio)
    if not k < MAX_PARETO_K:
        problems.append(
            f"The proposal misses part of the posterior (Pareto k {k:.2f}; it should be below "
            f'{MAX_PARETO_K}). Use method="nuts".'
        )
    stats = {"lp": scored.log_density[kept], "accepted": moved}
    return Chains("metropolis", x, stats, diagnostics, problems)


def metropolis(
    geometry: Geometry, chains: int, draws: int, rng: np.random.Generator, insist: bool
) -> Chains | None:
    """Sample, or return None if the pilot shows that it cannot work and ``insist`` is false."""
    score = Scorer(geometry, chains * draws)

    def run(proposal: Proposal) -> tuple[Chains, Scored]:
        # The surplus puts the bound two or three sds above the mean log ratio.
        surplus = np.exp(min(2.5 * proposal.misfit, np.log(_MOST_SURPLUS)))
        size = int(chains * (draws + _BURN) * surplus / (1 - proposal.wide)) + 1
        scored = proposal.scored(score, rng, max(size, 1000))
        kept, moved = independence_chains(scored.log_ratio, chains, draws, rng)
        return _checked(geometry, scored, kept, moved), scored

    if lazy := score.target.source.lazy:  # scans are costly, so try without a pilot
        result, _ = run(Proposal.standard(geometry))
        if not result.problems:
            return result
    proposal = adapt(score, rng)
    if proposal.misfit > _HOPELESS and not (insist or lazy):
        return None
    result, scored = run(proposal)
    if result.problems and draws >= 20:
        result, _ = run(match_moments(proposal, scored).widened())
    return result
