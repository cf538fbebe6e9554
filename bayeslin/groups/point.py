"""Point estimates: the scales at the peak of their marginal, and the weights given those."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayeslin.core.answers import NoModeError, UnboundedError
from bayeslin.exact.marginal import is_typical
from bayeslin.groups.laplace import Conditional, Marginal, Profile
from bayeslin.groups.search import Peak, covariance_root
from bayeslin.numerics.rows import Array

_NUDGE = 1e-4
_EDGE = 8.0  # of a partial correlation's atanh, at which it is 1 to seven digits


@dataclass(frozen=True, eq=False)
class Point:
    """An estimate, with the entries of ``t`` that lie on the ``boundary`` of their range."""

    profile: Profile
    peak: Peak
    t: Array
    boundary: Array

    @cached_property
    def mode(self) -> Conditional:
        """The weights' mode, given ``t`` and the common weights that stay at the peak.

        Those are all of them for the MLE, and else the weights of formulas for scales, as in
        ``sigma ~ z``: jointly with the levels, their mode is biased towards zero noise.
        """
        profile, marginal, target = (
            self.profile,
            self.profile.marginal,
            self.profile.marginal.model.target,
        )
        if not profile.split:
            return marginal.at(self.t)
        common = profile.weights(self.peak.point)
        fixed = common if target.likelihood_only else common[marginal.scale_weights]
        return marginal.given(self.t, profile.scorer.start, fixed)

    @property
    def x(self) -> Array:
        """The weights."""
        return self.mode.x

    @property
    def parameters(self) -> Array:
        """The common weights and ``t``, as `Multilevel.values` takes them."""
        model = self.profile.marginal.model
        return model.parameters(self.x[model.n_levels :], self.t)

    @property
    def path(self) -> tuple[Array, Array, Array]:
        """At each step: the parameters, the value and the distance that remained."""
        profile, model = self.profile, self.profile.marginal.model
        points, values, distances = (np.array(own) for own in zip(*self.peak.path, strict=True))
        t = points[:-1, profile.split :]
        common = np.tile(self.x[model.n_levels :], (len(t), 1))
        earlier = (
            model.parameters(profile.weights(points[:-1]) if profile.split else common, t)
            if len(t)
            else np.zeros((0, len(self.parameters)))
        )
        return np.vstack([earlier, self.parameters]), values, distances

    def steps(self) -> Array:
        """Return a root of Laplace's covariance of the common weights and ``t``."""
        profile, marginal, model = self.profile, self.profile.marginal, self.profile.marginal.model
        root, size = covariance_root(profile.bend(self.peak)).T, model.target.size
        if not model.conjugate:
            return np.hstack([root[:, :size] @ profile.to_common, root[:, size:]])
        given = marginal.exact.common_root(self.t)
        # As in lme4, the standard errors of the MLE take the scales as known.
        moved = (
            np.zeros((len(root), size))
            if model.target.likelihood_only
            else root @ marginal.slopes(self.t).T
        )
        return np.block([[given, np.zeros((size, len(root)))], [moved, root]])

    def covariance_root(self) -> Array:
        """Return that root for the values as reported, flattened."""
        model = self.profile.marginal.model
        steps = _NUDGE * np.vstack([np.zeros(model.target.size + model.size), self.steps()])
        common, t = np.split(steps, [model.target.size], axis=1)
        values = model.values(model.parameters(self.x[model.n_levels :] + common, self.t + t))
        flat = np.hstack([own.reshape(len(own), -1) for own in values.values()])
        return (flat[1:] - flat[0]) / _NUDGE


def _maximum_likelihood(profile: Profile, tol: float, max_iter: int) -> Point:
    """Climb, and then move to its boundary each entry for which that is as good."""
    model, split = profile.marginal.model, profile.split
    own, count, t = len(model.target.free), len(model.scales), profile.start[split:]
    reach = np.append(np.full(count, 20.0), np.maximum(_EDGE - np.abs(t[count:]), 0))
    peak = profile.peak(profile.start, tol, reach, max_iter)
    point, boundary = peak.point.copy(), np.zeros(model.size, bool)
    loose = np.linalg.norm(covariance_root(peak.curvature), axis=1)[split:] > 0.7
    for j in np.flatnonzero(loose | bool(split)):  # BFGS's curvature cannot tell
        there = point.copy()
        if j < count:
            there[split + j] += 12 if j < own else -12
        else:
            there[split + j] = np.copysign(_EDGE, point[split + j])
        with np.errstate(all="ignore"):
            level = profile(np.array([peak.point, there]))[1] > peak.value - 1e-6
        if level and j < own:
            raise UnboundedError(
                np.eye(model.target.layout.size)[model.target.layout.n_weights + j]
            )
        point, boundary[j] = there if level else point, level
    return Point(profile, peak, point[split:], boundary)


def estimate(marginal: Marginal, tol: float | None = None, max_iter: int | None = None) -> Point:
    """Find the MAP, or the MLE if the target is a likelihood alone."""
    search = _maximum_likelihood if marginal.model.target.likelihood_only else _maximise_posterior
    try:
        return search(Profile(marginal), tol or 1e-4, max_iter or 200)
    except NoModeError as error:
        if marginal.fallback is None or isinstance(error, UnboundedError):
            raise
        return estimate(marginal.fallback, tol, max_iter)


def _maximise_posterior(profile: Profile, tol: float, max_iter: int) -> Point:
    """Find the MAP.

    The density of an sd can peak at zero, and that of a correlation at ±1, where there is no
    mass. Such an entry stays at the mode of its log or its atanh, as a learned ``alpha`` does.
    """
    marginal, size = profile.marginal, profile.marginal.model.size
    split, profile.jacobian = profile.split, np.ones(size, bool)
    first = profile.peak(profile.start, 0.03, np.full(size, 20.0), max_iter)
    sd = np.linalg.norm(covariance_root(first.curvature), axis=1)[split:]
    in_log = np.array(
        [s.in_log for s in marginal.model.scales] + [False] * len(marginal.model.pairs), bool
    )
    profile.jacobian[:] = in_log
    while True:
        peak = profile.peak(first.point, tol, 3.1 * np.minimum(sd, 1.5), max_iter)
        strays = ~np.array(
            list(map(is_typical, peak.point[split:], first.point[split:], sd, strict=True)), bool
        )
        if not (strays & ~profile.jacobian).any():
            return Point(profile, peak, peak.point[split:], profile.jacobian & ~in_log)
        profile.jacobian |= strays
