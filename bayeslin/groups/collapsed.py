"""Gaussian noise: sample the few scales with all weights integrated out, then draw those exactly.

The scales come from the independence sampler. The density of a log sd is far from Normal, with a
long tail towards zero, so the proposal bends each axis of a Normal to the pilot's own quantiles.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, ndtr

from bayeslin.core.answers import Chains, Evidence
from bayeslin.groups.laplace import Marginal
from bayeslin.groups.search import Objective, Peak, covariance_root
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import student_t_log_constant
from bayeslin.samplers.diagnostics import check_chains, pareto_k
from bayeslin.samplers.metropolis import MAX_PARETO_K, independence_chains

_SCORES = np.array([-2.0, -1.0, 0.0, 1.0, 2.0])
_WIDE_NU, _WIDE_SCALE = 4.0, 1.6
_MOST_PILOTS, _WATCHED = 6, 2
_MOST_SURPLUS = 12.0  # proposals for each draw
_HARMLESS = 25.0  # times the mean: no ratio below this marks a missed tail


@dataclass(frozen=True, eq=False)
class Copula:
    """Correlated Normal scores, each mapped through the ``knots`` that stand at `_SCORES`.

    The share ``wide`` has Student-t scores instead, which bounds the importance ratios.
    """

    knots: Array
    root: Array
    wide: float

    @classmethod
    def about(cls, peak: Peak) -> Copula:
        """Start from Laplace's approximation."""
        sd = np.linalg.norm(root := covariance_root(peak.curvature), axis=1)
        knots = peak.point[:, None] + 1.15 * np.outer(sd, _SCORES)
        return cls(knots, root / sd[:, None], 0.4)

    @classmethod
    def fitted(cls, t: Array, weights: Array) -> Copula:
        """Match the quantiles and the correlations of weighted points."""
        knots, scores = np.empty((t.shape[1], len(_SCORES))), np.empty(t.shape[::-1])
        for j, own in enumerate(t.T):
            order = np.argsort(own)
            below = np.cumsum(weights[order]) - weights[order] / 2
            knots[j] = np.interp(ndtr(_SCORES), below, own[order]) + 1e-9 * _SCORES
            scores[j] = np.interp(own, knots[j], _SCORES)
        scores -= (scores @ weights)[:, None]
        covariance = (scores * weights) @ scores.T + 1e-3 * np.eye(len(knots))
        root = np.linalg.cholesky(covariance) / np.sqrt(covariance.diagonal())[:, None]
        return cls(knots, 1.04 * root, 0.1)

    def widened(self) -> Copula:
        """Return a safer proposal."""
        return Copula(self.knots, 1.1 * self.root, 0.25)

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Return points (size, axes) and their log densities."""
        d, is_wide = len(self.knots), rng.random(size) < self.wide
        x = rng.standard_normal((d, size))
        x[:, is_wide] *= _WIDE_SCALE * np.sqrt(_WIDE_NU / rng.chisquare(_WIDE_NU, is_wide.sum()))
        scores = self.root @ x
        piece = np.clip(scores - _SCORES[0], 0, len(_SCORES) - 2).astype(int)
        places = piece + len(_SCORES) * np.arange(d)[:, None]
        slopes = self.knots.take(places + 1) - (left := self.knots.take(places))
        return (left + slopes * (scores - _SCORES[0] - piece)).T, self._density(x, slopes)

    def log_density(self, t: Array) -> Array:
        """Return the log density of any points."""
        piece = np.sum(t.T[:, :, None] > self.knots[:, None, 1:-1], axis=2)
        left, right = (np.take_along_axis(self.knots, piece + j, 1) for j in (0, 1))
        scores = _SCORES[0] + piece + (t.T - left) / (right - left)
        return self._density(np.linalg.solve(self.root, scores), right - left)

    def _density(self, x: Array, slopes: Array) -> Array:
        d, squares = len(x), np.einsum("js,js->s", x, x)
        main = np.log1p(-self.wide) + student_t_log_constant(np.inf, d) - squares / 2
        wide = np.log(self.wide / _WIDE_SCALE**d) + student_t_log_constant(_WIDE_NU, d)
        wide -= (_WIDE_NU + d) / 2 * np.log1p(squares / (_WIDE_NU * _WIDE_SCALE**2))
        mixed = wide + np.log1p(np.exp(main - wide))
        return mixed - np.log(slopes.prod(axis=0) * self.root.diagonal().prod())


class _Scored(NamedTuple):
    t: Array
    log_density: Array
    log_ratio: Array

    @classmethod
    def of(
        cls, density: Objective, proposal: Copula, rng: np.random.Generator, size: int
    ) -> _Scored:
        t, log_proposal = proposal.draw(rng, size)
        with np.errstate(all="ignore"):
            values = np.fmax(density(t), -np.inf)
        return cls(t, values, values - log_proposal)

    def weights(self, least: float = 0.0) -> Array:
        """Return the ratios, normalised, and flattened until they are worth so many draws."""
        weights = np.exp(self.log_ratio - self.log_ratio.max())
        for _ in range(30):
            if weights.sum() ** 2 >= least * (weights @ weights):
                break
            weights **= 0.7
        return weights / weights.sum()

    @property
    def efficiency(self) -> float:
        return float(1 / (len(self.t) * np.sum(self.weights() ** 2)))

    @property
    def misses_tail(self) -> bool:
        rare = self.weights().max() * len(self.t) > _HARMLESS
        return bool(rare and not pareto_k(self.log_ratio) < MAX_PARETO_K)


def adapted(density: Objective, peak: Peak, rng: np.random.Generator) -> tuple[Copula, float]:
    """Fit a proposal to pilots, while they improve. Also return its expected efficiency."""
    proposal, d, best = Copula.about(peak), len(peak.point), 0.0
    for _ in range(_MOST_PILOTS):
        pilot = _Scored.of(density, proposal, rng, 600 + 150 * d + 10 * d * d)
        proposal, efficiency = Copula.fitted(pilot.t, pilot.weights(60 + 15 * d)), pilot.efficiency
        if efficiency > 0.5 or 0.1 < efficiency < 1.15 * best:
            break
        best = max(best, efficiency)
    return proposal, max(min(1.3 * efficiency, 0.9), best)


def _density(marginal: Marginal) -> Objective:
    return lambda t: marginal.exact.log_marginal(t) + marginal.model.log_prior(t)


def collapsed(marginal: Marginal, chains: int, draws: int, rng: np.random.Generator) -> Chains:
    """Sample. The result's ``levels`` are independent given its other parameters."""
    model, density = marginal.model, _density(marginal)
    if not model.size:
        levels, common = marginal.exact.draw(t := np.zeros((chains * draws, 0)), rng)
        return Chains(
            "exact", model.parameters(common, t).reshape(chains, draws, -1), levels=levels
        )
    proposal, efficiency = adapted(density, marginal.centre, rng)
    for _ in range(3):
        surplus = min(1.1 / efficiency**1.5, _MOST_SURPLUS)
        scored = _Scored.of(density, proposal, rng, int(max(chains * (draws + 20), 500) * surplus))
        if not (missed := scored.misses_tail) and surplus * scored.efficiency > 1:
            break
        proposal = Copula.fitted(scored.t, scored.weights(200)).widened()
        efficiency = 0.7 * scored.efficiency
    kept, moved = independence_chains(scored.log_ratio, chains, draws, rng)
    levels, common = marginal.exact.draw(t := scored.t[kept.ravel()], rng)
    x = model.parameters(common, t).reshape(chains, draws, -1)
    # Given the scales, all weights are independent draws, so only the first few are watched.
    weights = model.target.layout.n_weights
    diagnostics, problems = check_chains(np.delete(x, np.s_[_WATCHED:weights], axis=2))
    diagnostics["acceptance_rate"] = float(moved.mean())
    if missed:
        problems.append('The proposal misses part of the posterior. Use method="nuts".')
    stats = {"lp": scored.log_density[kept], "accepted": moved}
    return Chains("metropolis", x, stats, diagnostics, problems, levels)


def collapsed_evidence(marginal: Marginal, draws: int, rng: np.random.Generator) -> Evidence:
    """Integrate the scales out too, by importance sampling."""
    density = _density(marginal)
    if not marginal.model.size:
        return Evidence(float(density(np.zeros((1, 0)))[0]), 0.0, "exact")
    scored = _Scored.of(density, adapted(density, marginal.centre, rng)[0], rng, draws)
    se = float(np.sqrt(max(1 / scored.efficiency - 1, 0) / draws))
    return Evidence(float(logsumexp(scored.log_ratio) - np.log(draws)), se, "importance sampling")
