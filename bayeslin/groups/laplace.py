"""The density of the scales with the weights integrated out, and its peaks.

For Gaussian noise it is exact. Otherwise it is Laplace's: the joint density at the weights' mode,
over the root of the determinant of their curvature there.
"""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from bayeslin.core.answers import NoModeError
from bayeslin.core.target import Target, kept
from bayeslin.errors import BayeslinError
from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.quadratic import Quadratic, common_prior
from bayeslin.groups.search import Peak, climb, covariance_root, differences
from bayeslin.groups.sums import Sums, sums_of, uncoupled
from bayeslin.modes.newton import centres
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.blocks import student_t_terms

_LEAST_NOISE = 12.5  # how far log sigma may fall below its guess, before the sums lose it


class Conditional(NamedTuple):
    """The weights' mode given the scales, the approximation there, and log p(y | t) by it."""

    x: Array
    quadratic: Quadratic
    value: float


@dataclass(frozen=True, eq=False)
class Marginal:
    """Integrates the weights out. All of a model's fits and threads share it, so it is immutable.

    Newton's method takes its warm start as the argument ``start``: a mode at a nearby ``t``.
    ``expected_curvature`` takes the determinant from an estimate of Fisher's information.
    """

    model: Multilevel
    expected_curvature: bool = False

    @cached_property
    def fallback(self) -> Marginal | None:
        """The approximation to search if a search of this one fails, if there is any.

        Unless the family is log-concave, the observed curvature is singular where a level's mode
        splits in two. Laplace's approximation is infinite there, which attracts the optimizer.
        """
        if self.expected_curvature or self.model.target.family.log_concave:
            return None
        return Marginal(self.model, expected_curvature=True)

    @cached_property
    def exact(self) -> Quadratic:
        """The sums of a conjugate model."""
        return Quadratic.gaussian(self.model, self.model.pattern)

    @cached_property
    def sums(self) -> Sums:
        """All rows, which must be in memory."""
        return sums_of(self.model, Rows.stack(self.model.source.scan(lambda rows: rows)))

    @cached_property
    def _normal_prior(self) -> Array | None:
        return None if self.model.target.prior.heavy.any() else common_prior(self.model)

    def quadratic(self, x: Array, curvature: Array, pull: Array) -> Quadratic:
        """Return the approximation about ``x`` that has these terms for each row."""
        model, M = self.model, self._normal_prior
        M = common_prior(model, x[model.n_levels :]) if M is None else M
        return Quadratic(model, model.pattern, self.sums.products(curvature, pull), M)

    def averaged(self, x: Array, t: Array) -> Quadratic:
        """Return the approximation whose slope and curvature are the means over some points."""
        sums, layout, found = self.sums, self.model.target.layout, []
        for weights, scales in zip(x, layout.family_scales(t), strict=True):
            found.append((eta := sums.linear(weights), *sums.derivatives(eta, scales)[1:]))
        eta, slope, bend = (np.mean(own, axis=0) for own in zip(*found, strict=True))
        bend = bend if self.model.target.family.log_concave else np.maximum(uncoupled(bend), 0)
        return self.quadratic(x.mean(axis=0), bend, slope + np.einsum("rsi,si->ri", bend, eta))

    def _log_prior(self, x: Array, t: Array, Q: list[Array]) -> float:
        """Return the weights' log prior, but for the factors that depend on ``t`` alone."""
        model, target, total = self.model, self.model.target, 0.0
        for rows, precision in zip(model.rows_of, Q, strict=True):
            b = x[rows].reshape(-1, len(precision))
            total -= 0.5 * np.vdot(b @ precision, b)
        if target.likelihood_only:
            return total
        u = (x[model.n_levels :] + model.guess).reshape(model.copies, -1) @ target.frame.to_u.T
        precision, heavy = (
            target.prior.precision(t[len(target.layout.places) :]),
            target.prior.heavy,
        )
        total += sum(
            student_t_terms(u[0, j], precision[j], 1 / target.prior.nu[j])[0]
            for j in np.flatnonzero(heavy)
        )
        return total - 0.5 * np.sum(u**2 * precision * ~heavy)

    @np.errstate(all="ignore")
    def given(
        self, t: Array, start: Conditional | None, common: Array | None = None, tol: float = 1e-7
    ) -> Conditional:
        """Find the weights' mode by Newton's method, with the last ones fixed at ``common``."""
        model, sums, target = self.model, self.sums, self.model.target
        Q, scales = (
            model.by_block(model.covariances(t[None])[1][:, 0]),
            target.layout.family_scales(t),
        )
        x, best, stretch = np.zeros(model.pattern.size), -np.inf, 1.0
        if common is not None:
            x[len(x) - len(common) :] = common
        units = np.ones(len(target.layout.reads))
        units[0] = scales[0] if target.noise else target.guess[2][0]
        trial = x if start is None else start.quadratic.solved(t, common)[0]
        for _ in range(300):
            eta = sums.linear(trial)
            value, slope, curvature = sums.derivatives(eta, scales)
            value += self._log_prior(trial, t, Q)
            if not value > best - 1e-9 * (1 + abs(best)):
                trial, stretch = x + np.nan_to_num(trial - x) / 3, 1.0
                continue
            x, best = trial, value
            for peaked in (True, False):
                bend = curvature if peaked else np.abs(uncoupled(curvature))
                quadratic = self.quadratic(x, bend, slope + np.einsum("rsi,si->ri", bend, eta))
                trial, _, terms = quadratic.solved(t, common)
                if np.isfinite(terms).all():
                    break
            else:
                if start is None:
                    break
                return self.given(t, None, common, tol)
            if (np.abs(sums.linear(trial - x)).max(axis=1) < tol * units).all():
                if self.expected_curvature:  # which is the mean of both the curvature and slope²
                    scores = np.eye(len(slope))[..., None] * slope**2 / sums.frequency
                    information = np.maximum(uncoupled(curvature) + scores, 0) / 2
                    terms = self.quadratic(x, information, slope).solved(t)[2]
                value += terms[0] - terms[1] - terms[2] * (not target.likelihood_only)
                return Conditional(trial, quadratic, value + target.statistics.constant)
            if not peaked:  # near a saddle point, steps under |curvature| are far too short
                trial, stretch = x + stretch * (trial - x), 2 * stretch
        raise NoModeError("Newton's method found no mode of the weights. Check the priors.")

    def log_likelihood(self, points: Array, tol: float = 1e-7) -> Array:
        """Score points ``t`` from a cold start. An optimiser's `Scorer` keeps a warm one."""
        return Scorer(self).log_likelihood(points, tol=tol)

    def _climb(self, start: Array, scorer: Scorer) -> tuple[Peak, Conditional | None]:
        def density(t: Array) -> Array:
            prior = 0.0 if self.model.target.likelihood_only else self.model.log_prior(t)
            return scorer.log_likelihood(t, tol=1e-6) + prior

        is_noise = np.arange(len(start)) < sum(scale.is_noise for scale in self.model.scales)
        peak = climb(density, start, 0.2, np.where(is_noise, _LEAST_NOISE, 25))
        if (peak.point < start - _LEAST_NOISE + 0.01)[is_noise].any():
            raise BayeslinError(
                "Within the groups the fit is perfect, to five digits or more, which leaves no "
                "noise to model. Check that the response varies within them and that no predictor "
                "was computed from it, or fix sigma at a number."
            )
        return peak, scorer.start

    @cached_property
    def unpooled(self) -> Array:
        """A value of ``t`` at which the common weights learn only from within the groups."""
        model, t = self.model, self.model.start.copy()
        t[len(model.target.free) : len(model.scales)] += 7 if model.target.link.has_units else 2.5
        return t

    @property
    def scale_weights(self) -> slice:
        """The common weights of formulas for the family's scales, which come last."""
        target = self.model.target
        return slice(target.size - np.count_nonzero(target.prior.predictor), None)

    def to_common(self, parameters: Array) -> Array:
        """Invert `Multilevel.parameters` for the common weights, in a family without contrasts."""
        target = self.model.target
        w = target.layout.split(parameters)[0].sum(axis=-2) - target.prior.origin
        return np.linalg.solve(target.frame.to_w, w.T).T - self.model.guess

    def common(self, t: Array, start: Conditional | None = None) -> tuple[Array, Array]:
        """Return the common weights' mode given ``t``, and a root of their covariance."""
        x, quadratic, _ = self.at(t, start)
        return x[self.model.n_levels :], quadratic.common_root(t)

    @property
    def peaks(self) -> list[Peak]:
        """The modes of the density of ``t`` that have some of its mass, the heaviest first."""
        return [peak for peak, _ in self._searches]

    @property
    def warm_start(self) -> Conditional | None:
        """The weights' mode at the `centre`, if the search for that computed it."""
        return self._searches[0][1]

    @cached_property
    def _searches(self) -> list[tuple[Peak, Conditional | None]]:
        """The `peaks`, each with the warm start that its search ended on.

        Where a slope within groups differs from that across them, there can be two: one pools the
        groups, and one explains the difference by a large sd.
        """
        if not (self.model.blocks or self.model.conjugate):  # where Newton's method has them
            modes, n = centres(self.model.target), self.model.target.size
            return [(Peak(m.theta[n:], m.at.value, m.in_scales[1], []), None) for m in modes]
        try:
            first, start = self._climb(self.model.start, Scorer(self))
        except NoModeError:
            if self.fallback is None:
                raise
            return self.fallback._searches
        found = [(first, start)]
        if not self.model.blocks:
            return found
        with suppress(NoModeError):
            pooled, (within, root) = (
                self.common(first.point, start)[0],
                self.common(self.unpooled, start),
            )
            gap = np.linalg.solve(root.T, pooled - within)
            if gap @ gap > len(gap) + 3 * np.sqrt(2 * len(gap)):
                other, start = self._climb(self.unpooled, Scorer(self, start))
                apart = np.linalg.solve(covariance_root(other.curvature), other.point - first.point)
                found += [(other, start)] * bool(np.linalg.norm(apart) > 3)
        found.sort(key=lambda search: -self._height(search[0]))
        threshold = self._height(found[0][0]) - np.log(100)
        return [search for search in found if self._height(search[0]) > threshold]

    def _height(self, peak: Peak) -> float:
        volume = np.log(covariance_root(peak.curvature).diagonal()).sum()
        return peak.value + volume * (not self.model.target.likelihood_only)

    @property
    def centre(self) -> Peak:
        """The heaviest mode, as closely as a sampler needs it."""
        return self.peaks[0]

    @property
    def scale_root(self) -> Array:
        """L with L Lᵀ the covariance of ``t`` about that mode."""
        return covariance_root(self.centre.curvature)

    def at(self, t: Array, start: Conditional | None = None) -> Conditional:
        """Return the weights' mode given ``t``."""
        if not self.model.conjugate:
            return self.given(t, start)
        return Conditional(self.exact.solved(t)[0], self.exact, np.nan)

    def slopes(self, t: Array) -> Array:
        """Return how the common weights' mode moves with each entry of ``t``."""
        points = t + 0.02 * np.eye(len(t) + 1, len(t))
        moved = [self.at(point, self.warm_start).x[self.model.n_levels :] for point in points]
        return (np.array(moved)[:-1] - moved[-1]).T / 0.02


@dataclass(eq=False)
class Scorer:
    """One optimiser's view of a `Marginal`. Each call warm-starts from the previous one's mode."""

    marginal: Marginal
    start: Conditional | None = None

    def log_likelihood(self, points: Array, with_common: bool = False, tol: float = 1e-7) -> Array:
        """Score points ``t``, or ``(common weights, t)``, each from the mode at the first."""
        marginal = self.marginal
        if marginal.model.conjugate:
            return marginal.exact.log_marginal(points)
        values, split = np.full(len(points), -np.inf), marginal.model.target.size * with_common
        for index, point in enumerate(points):
            try:
                mode = marginal.given(point[split:], self.start, point[:split], tol)
            except NoModeError:
                break
            values[index], self.start = mode.value, self.start if index else mode
        return values


@kept
def marginal_of(target: Target[Any]) -> Marginal:
    """Return the one `Marginal` of a target with groups."""
    return Marginal(Multilevel(target))


class Profile:
    """What a point estimate maximises: a function of ``t``, and outside the Gaussian of ``v`` too.

    The determinant in Laplace's approximation depends on the common weights. To take them at the
    joint mode would understate the sds of groups with few rows, so they are searched with ``t``.
    """

    def __init__(self, marginal: Marginal) -> None:
        self.marginal, model, t = marginal, marginal.model, marginal.centre.point
        self.jacobian: Array | None = None
        self.scorer = Scorer(marginal, marginal.warm_start)
        self.split = 0 if model.conjugate else model.target.size
        self.start, self.curvature = np.append(np.zeros(self.split), t), None
        if not model.conjugate:  # whiten the weights, so that one step size suits all
            self.common, root = marginal.common(t, marginal.warm_start)
            self.to_common = 3 * root
            values, axes = np.linalg.eigh(marginal.centre.curvature)
            self.curvature = 9 * np.eye(len(self.start))
            self.curvature[self.split :, self.split :] = (axes * np.maximum(values, 0.1)) @ axes.T

    def weights(self, points: Array) -> Array:
        """Return the common weights' share of ``x``."""
        return self.common + points[..., : self.split] @ self.to_common

    def __call__(self, points: Array, tol: float = 1e-7) -> Array:
        t, model = points[:, self.split :], self.marginal.model
        points = np.hstack([self.weights(points), t]) if self.split else t
        values = self.scorer.log_likelihood(points, bool(self.split), tol)
        return (
            values if model.target.likelihood_only else values + model.log_prior(t, self.jacobian)
        )

    def peak(self, start: Array, tol: float, reach: Array, max_iter: int) -> Peak:
        """Climb, with each entry of ``t`` within its ``reach`` of the start."""
        reach = np.append(np.full(self.split, 1e3), reach)
        return climb(self, start, tol, reach, self.curvature, max_iter)

    def bend(self, peak: Peak) -> Array:
        """Return the curvature at a peak. Differences magnify the error of each level's mode."""
        if not self.split:
            return peak.curvature
        profile = copy(self)  # a finished fit calls this lazily, from any thread
        profile.scorer = copy(self.scorer)
        return differences(partial(profile, tol=1e-9), peak.point, h=3e-3)[2]
