"""A search for second modes of single levels' weights, under heavy-tailed noise.

A level whose rows form two clusters can fit either and treat the other as outliers. All chains
start in one mode, so R-hat cannot detect the other. Given all other parameters a grouping's levels
are independent, so one vectorised EM run searches them all.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from bayeslin.core.likelihood import densities
from bayeslin.core.target import Target
from bayeslin.groups.laplace import Marginal
from bayeslin.numerics.rows import Array

_START_QUANTILES = (0.125, 0.375, 0.625, 0.875)  # of each level's residuals
_EM_STEPS = 6
_MIN_LOG_ODDS = -3.0  # of a second mode, below which it lies outside a 90% interval
_MIN_BARRIER = 3.0  # in log density. HMC crosses a lower one dozens of times in a chain.


class SecondMode(NamedTuple):
    """A level with two modes, between which the first predictor of ``row`` passes ``boundary``."""

    grouping: int
    level: int
    row: int
    boundary: float


class _LevelDensity:
    """The density of one grouping's weights ``b`` (levels, coefficients), given everything else."""

    def __init__(self, marginal: Marginal, x: Array, t: Array, grouping: int) -> None:
        model, self.sums = marginal.model, marginal.sums
        self.Z, self.codes = self.sums.Z[grouping], self.sums.rows.groups[grouping].codes
        self.precision = model.by_block(model.covariances(t[None])[1][:, 0])[grouping]
        self.scales, self.eta = model.target.layout.family_scales(t), self.sums.linear(x)
        self.b = x[model.rows_of[grouping]].reshape(-1, len(self.Z))
        self.sum_by_level = partial(np.bincount, self.codes, minlength=len(self.b))

    def compute_eta(self, b: Array) -> Array:
        """Return the linear predictors (predictors, rows), offset included."""
        eta = self.eta + self.sums.offset
        eta[0] += np.einsum("ai,ia->i", self.Z, (b - self.b)[self.codes])
        return eta

    def compute_log_density(self, b: Array) -> Array:
        """Return each level's log density, up to a constant."""
        sums, eta = self.sums, self.compute_eta(b)[None]
        by_row = densities(sums.model.target.kernel, eta, self.scales[None], sums.rows)[0]
        return self.sum_by_level(sums.frequency * by_row) - np.vecdot(b @ self.precision, b) / 2

    def make_starts(self) -> list[Array]:
        """Return the prior mean, and weights that exactly fit a row at each start quantile."""
        residuals, frequency = self.sums.y - self.compute_eta(self.b)[0], self.sums.frequency
        order, totals = np.lexsort((residuals, self.codes)), self.sum_by_level(frequency)
        ends = np.cumsum(totals) - np.outer(_START_QUANTILES, totals)
        rows = order[np.searchsorted(np.cumsum(frequency[order]), ends)]
        Z = self.Z.T[rows]
        directions = Z @ np.linalg.inv(self.precision)
        lengths = residuals[rows] / np.maximum(np.vecdot(directions, Z), 1e-300)
        return [0 * self.b, *(self.b + lengths[..., None] * directions)]

    def maximise(self, b: Array) -> Array:
        """Run iteratively reweighted least squares, with the weights slope / residual."""
        sums, Z = self.sums, self.Z
        for _ in range(_EM_STEPS):
            eta = self.compute_eta(b)
            _, slope, curvature = sums.derivatives(eta - sums.offset, self.scales)
            residuals = sums.y - eta[0]
            weights = np.fmax(
                slope[0] * residuals / (residuals**2 + 1e-300), np.abs(curvature[0, 0])
            )
            gradient = np.array([self.sum_by_level(slope[0] * z) for z in Z]).T - b @ self.precision
            gram = np.array([[self.sum_by_level(weights * u * v) for u in Z] for v in Z]).T
            b = b + np.linalg.solve(gram + self.precision, gradient[..., None])[..., 0]
        return b


def has_level_modes(target: Target[Any]) -> bool:
    """Whether the family can treat rows as outliers, which gives a level several modes."""
    return target.family.far_modes and target.link.has_units


@np.errstate(all="ignore")
def find_second_modes(marginal: Marginal, x: Array, t: Array) -> list[SecondMode]:
    """Return the levels that have a separate mode of comparable density, given ``x`` and ``t``."""
    target, modes = marginal.model.target, {}
    if not has_level_modes(target):
        return []
    for grouping in (k for k, block in enumerate(target.groups) if block.predictor == 0):
        density = _LevelDensity(marginal, x, t, grouping)
        first = density.maximise(density.b)
        first_value, first_eta = density.compute_log_density(first), density.compute_eta(first)[0]
        for second in map(density.maximise, density.make_starts()):
            value = density.compute_log_density(second)
            barrier = np.minimum(value, first_value) - density.compute_log_density(
                (first + second) / 2
            )
            shift = density.compute_eta(second)[0] - first_eta
            for level in np.flatnonzero(
                (value - first_value > _MIN_LOG_ODDS) & (barrier > _MIN_BARRIER)
            ).tolist():
                row = int(np.argmax(np.abs(shift) * (density.codes == level)))
                modes[grouping, level] = SecondMode(
                    grouping, level, row, first_eta[row] + shift[row] / 2
                )
    return list(modes.values())
