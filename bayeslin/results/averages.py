"""The mean outcome over some rows, and shortcuts for where that is needed at many settings."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.polynomial import chebyshev

from bayeslin.numerics.parallel import thread_map
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.groups import GroupedOutcomes
from bayeslin.results.interface import Outcomes
from bayeslin.results.passes import map_rows, sum_rows

_STAND_INS = (32, 128, 256, 512, 1024)  # numbers of rows to try
_TOLERANCE = 1e-4  # of their means, relative to the true ones


def _narrowed(outcomes: Outcomes, rows: Rows) -> tuple[Outcomes, Rows]:
    """Leave out the columns that are zero in all of these rows, if they are many."""
    if (
        rows.width > 20
        and not rows.dummies
        and 2 * len(used := np.flatnonzero(rows.X.any(axis=0))) < rows.X.shape[1]
    ):
        fewer = outcomes.on_columns(used if len(used) else np.arange(1))
        if fewer is not outcomes:
            return fewer, rows.with_columns(rows.X[:, used if len(used) else np.arange(1)])
    return outcomes, rows


def width_of(outcomes: Outcomes, rows: Rows) -> int:
    """Count the values of one row's linear predictor."""
    return outcomes.linear(rows[:1]).size


def _merge_duplicates(rows: Rows) -> Rows:
    """Merge rows with equal predictors, which are common once groups no longer tell them apart."""
    columns = [rows.dense, rows.offset, *(array for own in rows.groups for array in own)]
    columns += rows.dummies[1:] if rows.dummies else ()
    keys = np.hstack([np.ascontiguousarray(c).reshape(len(rows), -1).view("u1") for c in columns])
    _, first, inverse = np.unique(keys.view(f"V{keys.shape[1]}").ravel(), True, True)
    return replace(rows[first], frequency=np.bincount(inverse, rows.frequency))


def has_constant_variance(rows: Rows) -> bool:
    """Whether the integrated groupings add the same variance to every row's linear predictor."""
    return all((own.values == own.values[0]).all() for own in rows.groups if own.is_integrated)


def _bind_mean_at(outcomes: Outcomes, rows: Rows) -> Callable[[Array], Array]:
    """Return ``mean_at``, integrated over the groupings that these rows integrate over."""
    if isinstance(outcomes, GroupedOutcomes):
        variance = outcomes.compute_group_variance(rows)
        if variance is not None:
            return partial(outcomes.integrate_mean_at, variance=variance)
    return outcomes.mean_at


def average(outcomes: Outcomes, rows: Rows) -> Array:
    """Return the mean ([labels,] draws) over rows whose frequencies sum to one."""
    (outcomes, rows), f = _narrowed(outcomes, rows), rows.frequency
    if not outcomes.is_linear:
        return sum_rows(
            lambda some: np.tensordot(some.frequency, outcomes.mean(some), 1),
            _merge_duplicates(rows) if rows.has_integrated_groups else rows,
            width_of(outcomes, rows),
        )
    middle = replace(rows[:1], offset=f[None] @ rows.offset, groups=()).with_columns(
        rows.sums(f)[None]
    )
    groups = outcomes.groups if isinstance(outcomes, GroupedOutcomes) else ()
    pairs = zip(groups, rows.groups, strict=False)
    shares = (draws.average(own, f) for draws, own in pairs if not draws.predictor)
    return sum(shares, outcomes.mean(middle)[0])


def shifted_averages(outcomes: Outcomes, rows: Rows, shifts: Array) -> Array:
    """Return the `average` with each of the ``shifts`` added to the linear predictor.

    The mean is smooth in one predictor. So in each draw, a few Chebyshev points with suitable
    weights can stand for all rows, to about nine digits.
    """
    if outcomes.is_linear:
        return average(outcomes, rows) + shifts
    outcomes, rows = _narrowed(outcomes, rows)
    rows = _merge_duplicates(rows) if rows.has_integrated_groups else rows
    width = width_of(outcomes, rows)

    def over(mean_at: Callable[[Array], Array], eta: Array, weights: Array, shift: Array) -> Array:
        return np.einsum("id,i...d->...d", weights, mean_at(eta + shift))

    def exactly(some: Rows) -> Array:
        eta, weights = outcomes.linear(some), some.frequency[:, None]
        mean_at = _bind_mean_at(outcomes, some)
        return np.array([over(mean_at, eta, weights, shift) for shift in shifts])

    if shifts.ndim > 2 or not has_constant_variance(rows):
        return sum_rows(exactly, rows, width)
    low, high = _extremes(outcomes, rows, width)
    middle, half = (high + low) / 2, (high - low) / 2 + 1e-9
    count = int(12 + 12 * half.max())
    if not count < min(len(rows), 5 * len(shifts)) / 2:
        return sum_rows(exactly, rows, width)

    def moments(some: Rows) -> Array:
        twice = 2 * (outcomes.linear(some) - middle) / half
        found, before, now = np.empty((count, width)), twice / 2, np.ones(twice.shape)
        for row in found:  # Chebyshev's recurrence, which stays in the cache
            row[:] = some.frequency @ now
            before, now = now, np.subtract(twice * now, before, out=before)
        return found

    points = chebyshev.chebpts1(count)
    weights = np.linalg.solve(
        chebyshev.chebvander(points, count - 1).T, sum_rows(moments, rows, 4 * width)
    )
    mean_at, eta = _bind_mean_at(outcomes, rows[:1]), middle + np.outer(points, half)
    return np.array(thread_map(partial(over, mean_at, eta, weights), list(shifts)))


def _extremes(outcomes: Outcomes, rows: Rows, width: int) -> tuple[Array, Array]:
    def block(some: Rows) -> Array:
        eta = outcomes.linear(some)
        return np.array([[eta.min(axis=0), eta.max(axis=0)]])

    found = map_rows(block, rows, width)
    return found[:, 0].min(axis=0), found[:, 1].max(axis=0)


def stand_ins(settings: Iterable[tuple[Outcomes, Rows]]) -> tuple[Array, Array] | None:
    """Find a few rows, with weights, whose mean is that of all rows in every setting.

    The outcomes hold a few draws. The weights are fitted to half, and checked on the others.
    """
    each, totals, chosen = [], [], None
    for outcomes, rows in settings:
        if chosen is None:
            chosen = np.random.default_rng(0).permutation(len(rows))[: _STAND_INS[-1]]
        means = outcomes.mean(rows)
        totals.append(total := np.tensordot(rows.frequency, means, 1))
        each.append(means[chosen] / np.where(total, total, 1))
    ratios = np.stack(each, axis=1).reshape(len(each[0]), -1, totals[0].shape[-1])
    fitted, held = (half.reshape(len(ratios), -1) for half in np.array_split(ratios, 2, axis=2))
    fitted = np.column_stack([np.ones(len(ratios)), fitted])
    for size in _STAND_INS:  # a closer fit needs large weights, which fail in outlying draws
        weights = np.linalg.lstsq(fitted[:size].T, np.ones(fitted.shape[1]), 1e-6)[0]
        if chosen is not None and np.abs(weights @ held[:size] - 1).max() < _TOLERANCE:
            return chosen[:size], weights
    return None
