"""The evidence, by importance sampling from the Metropolis proposal."""

import numpy as np
from scipy.special import logsumexp

from bayeslin.core.answers import Evidence
from bayeslin.core.geometry import Geometry
from bayeslin.samplers.proposal import Proposal, adapt, match_moments
from bayeslin.samplers.scoring import Scorer


def importance_evidence(
    geometry: Geometry, rng: np.random.Generator, draws: int
) -> tuple[Evidence, float]:
    """Estimate the evidence as the mean importance ratio. Also return the largest one's share."""
    score, proposal = Scorer(geometry, draws), Proposal.standard(geometry)
    if not (lazy := score.target.source.lazy):  # scans are costly, so try without a pilot
        proposal = adapt(score, rng)
    scored = proposal.scored(score, rng, draws)
    if scored.efficiency < 0.5:
        proposal = adapt(score, rng) if lazy else match_moments(proposal, scored).widened()
        scored = proposal.scored(score, rng, draws)
    size = len(scored.log_ratio)
    value = float(logsumexp(scored.log_ratio) - np.log(size))
    se = float(np.sqrt(max(1 / scored.efficiency - 1, 0) / size))
    return Evidence(value, se, "importance sampling"), float(scored.shares.max())
