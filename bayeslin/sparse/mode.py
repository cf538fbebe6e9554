"""The mode of the weights given the scales, by Newton's method with Laplace's kinks kept."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular

from bayeslin.core.answers import NoModeError, Step
from bayeslin.groups.search import climb
from bayeslin.numerics.moments import ridge_factor
from bayeslin.numerics.rows import Array
from bayeslin.sparse.lasso import partial_lasso
from bayeslin.sparse.mixture import Mixture


def _ridge_step(A: Array, precision: Array, gradient: Array) -> Array:
    """Solve ``(A Aᵀ + precision) step = gradient``; for wide data by Woodbury's identity."""
    precision = precision + 1e-10 * np.sum(A**2, axis=1)  # which only shortens a step
    if len(A) <= A.shape[1]:
        return cho_solve(cho_factor(A @ A.T + np.diag(precision)), gradient)
    B = A / precision[:, None]
    inner = cho_factor(A.T @ B + np.eye(A.shape[1]))
    return gradient / precision - B @ cho_solve(inner, gradient @ B)


@dataclass
class Climb:
    """A search from ``u`` and ``t``, which it moves.

    The weights have the prior's ``precision``, or if ``kinked`` Laplace's density. Only those
    in ``moving`` move.
    """

    mixture: Mixture
    precision: Array
    kinked: Array
    u: Array
    t: Array
    moving: slice = field(default_factory=lambda: slice(None))
    path: list[Step] = field(default_factory=list)

    def _damped(self) -> Array:
        """Return the precision of the Normal that has each Student-t prior's slope."""
        inverse_nu = 1 / self.mixture.prior.nu
        return self.precision * (1 + inverse_nu) / (1 + inverse_nu * self.precision * self.u**2)

    def _penalty(self, u: Array) -> float:
        nu, each = self.mixture.prior.nu, self.precision * u**2
        heavy = self.mixture.prior.heavy
        each[heavy] = (nu[heavy] + 1) * np.log1p(each[heavy] / nu[heavy])
        return float(np.where(self.kinked, np.abs(u), each / 2).sum())

    @np.errstate(all="ignore")
    def step_weights(self) -> float:
        """Take one step, and return its full length in posterior standard deviations."""
        mixture, u, precision = self.mixture, self.u, self._damped()
        value, slope, bend = mixture.expand(u, self.t)
        if not np.isfinite(value + bend.sum()):
            raise NoModeError("The log posterior is not finite at the start. Check the priors.")
        A, value = mixture.Z * np.sqrt(bend), value - self._penalty(u)
        step, moving = np.zeros(len(u)), self.moving
        if self.kinked.any():
            z = u[moving] @ A[moving] + slope / np.sqrt(bend)
            solution = partial_lasso(
                A[moving].T, z, precision[moving], self.kinked[moving], u[moving]
            )
            step[moving] = solution - u[moving]
        else:
            gradient = mixture.Z @ slope - precision * u
            step[moving] = _ridge_step(A[moving], precision[moving], gradient[moving])
        distance = float(np.sqrt(np.sum((step @ A) ** 2) + precision @ step**2))
        unitless = mixture.prior.flat.any() and not mixture.target.link.has_units
        if unitless and distance < 1e-4 and np.abs(step @ mixture.Z).max() > 0.1:
            raise NoModeError(  # long steps gain nothing, so the density is levelling off
                "The weights that have flat priors grow without bound, as when they separate the "
                "outcomes. Give them proper priors, such as the defaults."
            )
        self.path.append(Step(self.x, value + mixture.log_prior_of_scales(self.t), distance))
        for length in 0.5 ** np.arange(60):
            there = u + length * step
            gain = mixture.expand(there, self.t)[0] - self._penalty(there) - value
            if gain > -1e-12 * (1 + abs(value)):
                self.u = there
                break
        return distance

    def of_family(self) -> Callable[[Array], Array]:
        """Return the log posterior as a function of points in the family's log scales."""
        mixture, rest = self.mixture, self.t[self.mixture.layout.of_blocks]

        def value(own: Array) -> float:
            t = np.append(own, rest)
            return mixture.expand(self.u, t)[0] + mixture.log_prior_of_scales(t)

        return lambda points: np.array(list(map(value, points)))

    def run(self, tol: float, max_iter: int, with_scales: bool) -> bool:
        """Alternate between the weights and the family's scales. Say whether they settled."""
        count, before = len(self.mixture.layout.places) * with_scales, np.inf
        for _ in range(max_iter):
            distance = self.step_weights()
            if count:
                peak = climb(self.of_family(), self.t[:count].copy(), 1e-6)
                distance = max(distance, peak.path[0][2] * (len(peak.path) > 1))
                self.t[:count] = peak.point
            if distance < tol or before <= distance < 1e-5:  # at the rounding level
                return True
            before = distance
        return False

    @property
    def x(self) -> Array:
        """The parameter vector."""
        layout = self.mixture.layout
        return layout.join(layout.by_predictor(self.mixture.prior.to_w(self.u)[None]), self.t)

    def weights_root(self) -> Array:
        """Return a root of the weights' covariance given all scales, local ones too.

        Under Laplace's prior, a local variance is the prior's 2, plus the |u| that it grows by.
        """
        mixture = self.mixture
        A = mixture.Z * np.sqrt(mixture.expand(self.u, self.t)[2])
        precision = np.where(self.kinked, 1 / (2 + np.abs(self.u)), self._damped())
        R = ridge_factor(A.T, np.zeros(A.shape[1]), precision)[0]
        steps = mixture.prior.step(solve_triangular(R, np.eye(len(R))).T)
        return mixture.layout.by_predictor(steps[:, None]).reshape(len(R), -1)
