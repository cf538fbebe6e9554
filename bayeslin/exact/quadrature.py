"""Densities over one or two log scales: their modes, their integrals and independent draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.numerics.rows import Array

type LogDensity = Callable[..., Array]

_TOLERANCE = 0.004  # the error of a straight line between knots, in log density at the peak
_NEGLIGIBLE = 28.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


def _evaluate(log_density: LogDensity, axes: Sequence[Array]) -> Array:
    with np.errstate(all="ignore"):
        values = log_density(*np.ix_(*axes))
    return np.where(values > -1e100, values, -1e100)


def log_sum_exp(values: Array, axis: int | None = None) -> Array:
    """Return log Σ exp(values), without the overhead of SciPy's."""
    top = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - top).sum(axis=axis)) + np.squeeze(top, axis)


def maximise(f: Callable[[Array], Array], low: float, high: float) -> tuple[float, float] | None:
    """Return the highest interior mode and the curvature there, or None if an end is as high."""
    knots = np.arange(low, high, 0.25)
    values = _evaluate(f, [knots])
    middle, best = values[1:-1], None
    peaks = np.flatnonzero((middle > values[:-2]) & (middle >= values[2:])) + 1
    for i in peaks[np.argsort(-values[peaks])][:3]:
        t, bounds = knots[i], [knots[i - 1], knots[i + 1]]
        for _ in range(50):  # Newton on five-point differences, kept inside the bracket
            a, b, value, c, d = f(t + 1e-3 * np.arange(-2, 3))
            slope, bend = (8 * (c - b) - (d - a)) / 12e-3, (2 * value - b - c) / 1e-6
            bounds[int(slope < 0)] = t
            step = slope / bend if bend > 0 else np.inf
            if abs(step) < 1e-6:
                t += step
                break
            t = t + step if bounds[0] < t + step < bounds[1] else sum(bounds) / 2
        if best is None or value > best[0]:
            best = (value, float(t), float(bend))
    return None if best is None or best[0] < max(values[0], values[-1]) + 1e-6 else best[1:]


def _refined(knots: Array, values: Array, top: float) -> Array:
    """Split the intervals of the first axis that are too coarse, and drop negligible ends."""
    width = np.diff(knots)[:, None]
    slope = np.diff(values, axis=0) / width
    bend = np.zeros(values.shape)
    bend[1:-1] = np.abs(np.diff(slope, axis=0)) / (width[1:] + width[:-1]) * 2
    error = np.maximum(bend[1:], bend[:-1]) * width**2 / 8
    peak = np.zeros(values.shape, bool)
    peak[1:-1] = (slope[:-1] > 0) & (slope[1:] <= 0)
    # Beside a peak of the knots, the true peak may be higher by as much as the error.
    height = np.maximum(values[1:], values[:-1]) + error * (peak[1:] | peak[:-1]) - top
    matters = np.flatnonzero((height > -_NEGLIGIBLE).any(axis=1))
    first, last = max(matters[0] - 1, 0), matters[-1] + 2
    need = np.max(error * np.exp(np.minimum(height, 0) / 2) * (height > -_NEGLIGIBLE), axis=1)
    tolerance = max(_TOLERANCE, 1e-14 * abs(top))  # never chase the rounding errors
    pieces = np.clip(np.ceil(np.sqrt(need / tolerance)), 1, 6)[first:last]
    places = np.append(0, np.cumsum(pieces))
    return np.interp(np.arange(places[-1] + 1), places, knots[first : last + 1])


@dataclass(frozen=True, eq=False)
class Grid:
    """A density tabulated finely enough that its log is linear between the knots."""

    log_density: LogDensity
    axes: list[Array]
    values: Array

    @classmethod
    def fit(cls, log_density: LogDensity, bounds: Sequence[tuple[float, float]]) -> Grid:
        """Tabulate adaptively. ``log_density`` broadcasts over one array for each axis."""
        axes = [np.linspace(low, high, int(high - low) + 2) for low, high in bounds]
        for _ in range(30):
            values = _evaluate(log_density, axes)
            finer = [
                _refined(knots, np.moveaxis(values, j, 0).reshape(len(knots), -1), values.max())
                for j, knots in enumerate(axes)
            ]
            if all(np.isin(new, old).all() for new, old in zip(finer, axes, strict=True)):
                break
            axes = finer
        else:
            values = _evaluate(log_density, axes)
        return cls(log_density, axes, values)

    @property
    def open_axes(self) -> list[int]:
        """The axes along which the density has not died away at the bounds."""
        ends = [np.take(self.values, [0, -1], axis=j).max() for j in range(len(self.axes))]
        return [j for j, end in enumerate(ends) if end > self.values.max() - 10]

    def rule(self, axis: int) -> tuple[Array, Array]:
        """Return Gauss-Legendre nodes and log weights along an axis."""
        knots = self.axes[axis]
        half = np.diff(knots)[:, None] / 2
        return (knots[:-1, None] + half * (_NODES + 1)).ravel(), np.log(half * _WEIGHTS).ravel()

    def log_integral(self) -> float:
        """Integrate the density."""
        nodes, weights = zip(*map(self.rule, range(len(self.axes))), strict=True)
        return float(log_sum_exp(_evaluate(self.log_density, nodes) + sum(np.ix_(*weights))))

    def draw(self, rng: np.random.Generator, size: int) -> Array:
        """Draw points (axes, size): a cell by its mass, then a place by the cell's slopes."""

        def averaged(values: Array, skip: int = -1) -> Array:
            for j in range(values.ndim):
                if j != skip:
                    values = (np.delete(values, 0, j) + np.delete(values, -1, j)) / 2
            return values

        values = np.maximum(self.values - self.values.max(), -200)
        rises = [np.diff(averaged(values, j), axis=j) + 1e-12 for j in range(values.ndim)]
        mass = np.exp(averaged(values))
        for rise, width in zip(rises, np.ix_(*map(np.diff, self.axes)), strict=True):
            mass *= width * np.sinh(rise / 2) / (rise / 2)
        total = np.cumsum(mass)
        cells = np.unravel_index(np.searchsorted(total, rng.random(size) * total[-1]), mass.shape)
        points = []
        for knots, cell, rise in zip(self.axes, cells, rises, strict=True):
            share = np.log1p(rng.random(size) * np.expm1(rise[cells])) / rise[cells]
            points.append(knots[cell] + share * np.diff(knots)[cell])
        return np.array(points)
