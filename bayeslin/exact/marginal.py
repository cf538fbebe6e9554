"""Gaussian noise with at most two unknown scales: the mode, independent draws and the evidence."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslin.core.answers import Chains, Evidence, Optimum, Step
from bayeslin.core.target import Target, kept
from bayeslin.errors import BayeslinError
from bayeslin.exact.factorised import Factorised
from bayeslin.exact.quadrature import Grid, log_sum_exp, maximise
from bayeslin.numerics.moments import EPS
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array
from bayeslin.priors.scales import Scale, scale_log_prior
from bayeslin.priors.values import Gamma


def improper(scale: Scale) -> BayeslinError:
    """Say that a scale's posterior does not integrate."""
    return BayeslinError(
        f"The posterior of {scale.declared} is improper: its prior is too vague for so few rows. "
        f"Give {scale.declared} a proper prior, such as bl.HalfNormal, or add rows."
    )


def is_typical(own: float, of_log: float, sd: float) -> bool:
    """Whether a scale's marginal mode lies among its mass, given its log's mode and sd.

    Under a vague prior the density can peak at or next to zero, where there is no mass at all.
    """
    return abs(own - of_log) < 3 * min(sd, 1.5)


@dataclass(frozen=True, eq=False)
class Exact:
    """The posterior over ``t``: log ``sigma`` if it is free, then the log of the block's scale."""

    solver: Factorised
    sigma: Scale
    of_block: Scale | None
    constant: float = 0.0  # in the log likelihood, where the rows' noises are known

    @cached_property
    def _second(self) -> Scale | None:
        """The prior's own scale: a block's, or the latent precision of a Student-t weight."""
        prior = self.solver.prior
        if prior.heavy.any():
            half = float(prior.nu[prior.heavy][0]) / 2
            return Scale("precision", Gamma(half, half), "precision", exponent=1.0)
        return self.of_block

    @cached_property
    def free(self) -> list[Scale]:
        """The scales in ``t``."""
        return [scale for scale in (self.sigma, self._second) if scale is not None and scale.free]

    def scales(self, *t: Array) -> tuple[Array, Array, Array]:
        """Return ``sigma``, ``tau`` and ``lone_tau``."""
        one = np.ones(1)
        sigma = np.exp(t[0]) if self.sigma.free else self.sigma.typical * one
        second = one
        if self._second:
            second = np.exp(t[-1]) if self._second.free else self._second.typical * one
            second = second**self._second.exponent
        return (sigma, one, second) if self.solver.prior.heavy.any() else (sigma, second, one)

    def log_density(self, *t: Array, jacobian: tuple[bool, ...] = (True, True)) -> Array:
        """Return the joint log density of the data and the scales."""
        total = self.solver.log_marginal(*self.scales(*t))
        for value, scale, flag in zip(t, self.free, jacobian, strict=False):
            total = total + scale_log_prior(value, scale.terms(flag))[0]
        return total

    def _bounds(self, scale: Scale) -> tuple[float, float]:
        """Span every value that the data or the prior make plausible."""
        solver, own = self.solver, np.log(scale.typical)
        if scale is self.sigma:
            size = np.log(solver.size / np.sqrt(solver.count))
            low, high = size + np.log(EPS) - 4, size + 25
        elif scale is self.of_block:
            size = np.log((solver.squares.max() or 1.0) / solver.size**2)
            low, high = sorted(np.array([size - 70, size + 50]) / scale.exponent)
        else:
            low, high = -90, 6
        return (min(low, own - 6), max(high, own + 14)) if scale.prior.proper else (low, high)

    @cached_property
    def grid(self) -> Grid:
        """The marginal posterior of ``t``."""
        grid = Grid.fit(self.log_density, [self._bounds(scale) for scale in self.free])
        for axis in grid.open_axes:
            raise improper(self.free[axis])
        if self.sigma.free:
            # A perfect fit has all of its mass at the rounding error, and other fits have none.
            # Mass both there and far above is a long tail towards zero that rounding cuts off.
            height = grid.values.reshape(len(grid.axes[0]), -1).max(axis=1) - grid.values.max()
            above_floor = grid.axes[0][height > -6] - self._bounds(self.sigma)[0]
            if above_floor.min() < 12 and above_floor.max() > 25:
                raise BayeslinError(
                    "The posterior of sigma piles up at zero: the columns fit every row perfectly, "
                    "and the prior does not rule that out. Use fewer columns, fix sigma at a "
                    "number, or give it a prior that avoids zero, such as bl.Gamma(3, rate)."
                )
        return grid

    def sample(self, chains: int, draws: int, rng: np.random.Generator) -> Chains:
        """Draw the scales from their marginal, then the weights given the scales."""
        size, p = chains * draws, self.solver.prior.size
        t = self.grid.draw(rng, size) if self.free else np.zeros((0, size))
        sigma, tau, lone_tau = (np.broadcast_to(scale, size) for scale in self.scales(*t))
        reported = len(t) - int(self.solver.prior.heavy.any())
        x = np.empty((size, p + reported))
        x[:, p:] = t[:reported].T

        def fill(task: tuple[slice, np.random.Generator]) -> None:
            some, own = task
            noise = own.standard_normal((some.stop - some.start, p))
            x[some, :p] = self.solver.weights(sigma[some], tau[some], lone_tau[some], noise)

        parts = slices(size, max(400_000 // p, 64))
        thread_map(fill, list(zip(parts, rng.spawn(len(parts)), strict=True)), "Drawing")
        return Chains("exact", x.reshape(chains, draws, -1))

    def evidence(self) -> Evidence:
        """Integrate out the weights in closed form, and the scales by quadrature."""
        value = self.grid.log_integral() if self.free else self.log_density().item()
        return Evidence(value + self.constant, 0.0, "exact")

    def _marginal_mode(self, axis: int) -> tuple[float, float]:
        """Return a scale's marginal mode, or that of its log if its own is not typical."""
        grid, knots = self.grid, self.grid.axes[axis]

        def marginal(t: Array, flag: bool) -> Array:
            if len(self.free) == 1:
                return self.log_density(t, jacobian=(flag,))
            nodes, weights = grid.rule(1 - axis)
            pair, flags = (t[:, None], nodes), (flag, True)
            order = -1 if axis else 1
            return log_sum_exp(
                self.log_density(*pair[::order], jacobian=flags[::order]) + weights, 1
            )

        low, high = knots[0] - 1, knots[-1] + 1
        of_log = maximise(partial(marginal, flag=True), low, high)
        assert of_log is not None  # the grid has shown that the density dies away
        own = maximise(partial(marginal, flag=False), low, high)
        return own if own and is_typical(own[0], of_log[0], of_log[1] ** -0.5) else of_log

    def log_profile(self, t: Array, *rest: Array) -> Array:
        """Return the log posterior at the best weights, for log ``sigma`` given the rest."""
        prior = scale_log_prior(t, self.sigma.terms(False))[0]
        return self.solver.log_profile(*self.scales(t, *rest)) + prior

    def mode(self, likelihood_only: bool) -> Optimum:
        """Find the joint mode, except in a scale for which that collapses."""
        found: list[tuple[float, float]] = []
        held = []
        if self._second and self._second.free:
            found, held = [self._marginal_mode(len(self.free) - 1)], [True]
        if self.sigma.free and likelihood_only:
            count, rss = self.solver.count, self.solver.given(*np.ones((3, 1))).misfit.item()
            found, held = [(np.log(rss / count) / 2, 2 * count)], [False]
        elif self.sigma.free:
            rest = [np.array([t]) for t, _ in found]
            best = maximise(lambda t: self.log_profile(t, *rest), *self._bounds(self.sigma))
            rounding = np.log(1e3 * EPS * self.solver.size / np.sqrt(self.solver.count))
            if best is None:
                raise BayeslinError(
                    f"The posterior has no mode in {self.sigma.declared}. Give it another prior."
                )
            perfect = best[0] < rounding
            if perfect:
                best = self._marginal_mode(0)
            found, held = [best, *found], [perfect, *held]
        t, bend = np.reshape(found, (-1, 2)).T
        x = self._point(t)
        scales = self.scales(*t[:, None])
        value = (
            self.log_profile(*t[:, None]) if self.sigma.free else self.solver.log_profile(*scales)
        )
        return Optimum(x, partial(self._root, t, bend), held, [Step(x, value.item(), 0.0)])

    def _point(self, t: Array) -> Array:
        return np.append(self.solver.weights(*self.scales(*t[:, None]))[0], t)

    def _root(self, t: Array, bend: Array) -> Array:
        """Return a root of the Laplace covariance: given the scales, and then through each."""
        p, scales = self.solver.prior.size, self.scales(*t[:, None])
        root = np.zeros((p + len(t), p + len(t)))
        # The weights are linear in the noise. A huge unit keeps the mean from costing digits.
        mean, unit = self.solver.weights(*scales), 2.0**60
        for some in slices(p, 256):
            noise = unit * np.eye(some.stop - some.start, p, some.start)
            sigma, tau, lone_tau = (np.broadcast_to(scale, len(noise)) for scale in scales)
            root[some, :p] = (self.solver.weights(sigma, tau, lone_tau, noise) - mean) / unit
        for j, step in enumerate(1e-4 * np.eye(len(t))):
            slope = (self._point(t + step) - self._point(t - step)) / 2e-4
            root[p + j] = slope / np.sqrt(max(bend[j], 1e-12))
        return root


@kept
def exact_form(target: Target[Any]) -> Exact:
    """Factorise a target that is `conjugate`."""
    root, prior = target.statistics.root, target.prior
    assert target.noise
    solver = Factorised(root[:, :-1], root[:, -1], target.cases, prior)
    return Exact(solver, target.noise, next(iter(prior.free), None), target.statistics.constant)
