"""Ordered cutpoints as their mean and the gaps between them, and a Normal prior on each.

For n sorted Normal(mu, sd) values, the mean is Normal(mu, sd / √n). Independently of it, the gaps g
have a density proportional to exp(-gᵀ A g / 2sd²), where gᵀ A g sums the squares about the mean.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayeslin.numerics.jit import loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import HALF_LOG_2PI
from bayeslin.priors.values import PRIORS, LogDensity, PositivePrior


def centred_cutpoints(gaps: Array) -> Array:
    """Return the cutpoints less their mean, from gaps along the last axis."""
    sums = np.concatenate([np.zeros((*gaps.shape[:-1], 1)), np.cumsum(gaps, axis=-1)], axis=-1)
    return sums - sums.mean(axis=-1, keepdims=True)


@dataclass(frozen=True, repr=False)
class Gaps(PositivePrior):
    """The prior of each of the gaps between ``n`` sorted Normal values, which is joint."""

    n: float
    sigma: float
    typical = property(lambda self: 3 * self.sigma / self.n)

    @property
    def log_density(self) -> LogDensity:
        shared = (math.lgamma(self.n + 1) - 0.5 * math.log(self.n)) / (self.n - 1)
        return LogDensity(shared - HALF_LOG_2PI - math.log(self.sigma), joint=self.sigma**-2)

    def draw_all(self, rng: np.random.Generator, size: int) -> Array:
        """Draw (gaps, size)."""
        return np.diff(np.sort(rng.normal(0, self.sigma, (int(self.n), size)), axis=0), axis=0)


del PRIORS["Gaps"]  # which users neither write nor save


def joint_terms(t: Array, precision: float) -> Array:
    """Return the matrix ``precision · gᵢ Aᵢⱼ gⱼ`` for log gaps ``t`` along the last axis."""
    centred, gaps = centred_cutpoints(np.eye(t.shape[-1])), np.exp(t)
    return precision * gaps[..., None] * (centred @ centred.T) * gaps[..., None, :]


@loop
def add_joint(t: Array, precision: float, slopes: Array) -> float:
    """Return minus half the sum of `joint_terms`, and add its slopes."""
    n, total = len(t) + 1.0, 0.0
    for i in range(len(t)):
        for j in range(len(t)):
            term = precision * math.exp(t[i] + t[j]) * (min(i, j) + 1) * (n - 1 - max(i, j)) / n
            total, slopes[i] = total - 0.5 * term, slopes[i] - term
    return total
