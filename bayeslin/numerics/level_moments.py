"""Weighted moments of a linear predictor's columns, within the levels of any indexed factor."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from bayeslin.numerics.moments import EPS, Moments, triangular
from bayeslin.numerics.rows import Array, Rows, Source

type RowWeights = Callable[[Rows], Array]


class Columns(NamedTuple):
    """The unpenalised columns ``span`` of one linear predictor, of which ``levels`` are indexed.

    ``dense`` selects the others, without the intercept, from `Rows.dense`.
    """

    span: slice
    intercept: bool
    levels: slice
    dense: slice

    @classmethod
    def from_span(cls, span: slice, intercept: bool, indexed: slice | None) -> Columns:
        """Locate them, given the design's indexed columns, which lie in the first predictor."""
        shift, start = indexed.stop - indexed.start if indexed else 0, span.start + intercept
        if indexed and not span.start:
            return cls(span, intercept, indexed, slice(start, span.stop - shift))
        return cls(span, intercept, slice(start, start), slice(start - shift, span.stop - shift))

    @property
    def level_count(self) -> int:
        """The number of indexed columns."""
        return self.levels.stop - self.levels.start

    @property
    def slopes(self) -> Array:
        """The indexes of the ``dense`` columns in the design matrix."""
        start, stop = self.span.start + self.intercept, self.span.stop
        return np.append(np.arange(start, self.levels.start), np.arange(self.levels.stop, stop))

    def get_level_weights(self, w: Array) -> Array:
        """Return the levels' weights (contrasts, levels), of which the baseline's is zero."""
        return np.concatenate([w[:, self.levels], np.zeros((len(w), 1))], axis=1)

    def get_codes(self, rows: Rows) -> Array | int:
        """Return each row's level. The last is the baseline, or all rows if none are indexed."""
        if not (self.level_count and rows.dummies):
            return 0
        return np.where(rows.dummies.values, rows.dummies.codes, self.level_count)


def sum_by_level(codes: Array, values: Array, level_count: int) -> Array:
    """Sum ``values`` (rows, columns) over each level's rows."""
    sums = [np.bincount(codes, column, level_count) for column in values.T]
    return np.reshape(sums, (-1, level_count)).T


def _divide_rows(sums: Array, totals: Array) -> Array:
    return sums / np.where(totals > 0, totals, np.inf)[:, None]


def _as_one_level(moments: Moments) -> tuple[Array, Array, Array]:
    return np.array([moments.count]), moments.mean[None], moments.root


def _reduce_rows(columns: Columns, weigh: RowWeights, rows: Rows) -> tuple[Array, Array, Array]:
    X, weights, size = rows.dense[:, columns.dense], weigh(rows), columns.level_count + 1
    if isinstance(codes := columns.get_codes(rows), int):
        return _as_one_level(Moments.of(X, np.zeros((len(X), 1)), weights)[:-1])
    totals = np.bincount(codes, weights, size)
    means = _divide_rows(sum_by_level(codes, X * weights[:, None], size), totals)
    return totals, means, Moments.of(X - means[codes], np.zeros((len(X), 1)), weights)[:-1].root


@dataclass(frozen=True, eq=False)
class LevelMoments:
    """Each level's total weight and mean columns, and a ``root`` of the scatter about the means.

    With no intercept the baseline has no parameter, so its columns are measured from zero.
    """

    columns: Columns
    totals: Array
    means: Array
    root: Array

    @classmethod
    def from_parts(cls, columns: Columns, parts: list[tuple[Array, Array, Array]]) -> LevelMoments:
        """Merge the totals, means and roots of disjoint sets of rows."""
        totals, means, root = parts[0]
        if len(parts) > 1:
            totals = np.sum([part[0] for part in parts], axis=0)
            means = _divide_rows(np.sum([t[:, None] * m for t, m, _ in parts], axis=0), totals)
            between = [np.sqrt(t)[:, None] * (m - means) for t, m, _ in parts]
            root = triangular(np.vstack([*(part[2] for part in parts), *between]))
        if not columns.intercept:
            root = np.vstack([np.sqrt(totals[-1]) * means[-1], root])
            means = np.vstack([means[:-1], 0 * means[-1]])
        return cls(columns, totals, means, root)

    @classmethod
    def from_moments(cls, columns: Columns, moments: Moments) -> LevelMoments:
        """Take the moments of the dense columns, where none are indexed."""
        return cls.from_parts(columns, [_as_one_level(moments)])

    @classmethod
    def from_source(cls, columns: Columns, source: Source, weigh: RowWeights) -> LevelMoments:
        """Reduce weighted rows in one scan."""
        return cls.from_parts(columns, source.scan(partial(_reduce_rows, columns, weigh)))

    @cached_property
    def total(self) -> float:
        """The sum of the weights."""
        return float(self.totals.sum())

    @cached_property
    def shares(self) -> Array:
        """Each level's share of the total weight."""
        return self.totals / self.total

    @cached_property
    def center(self) -> Array:
        """The mean of the dense columns, or zero with no intercept."""
        return self.shares @ self.means * self.columns.intercept

    @cached_property
    def inverse_totals(self) -> Array:
        """1 / ``totals``, and 0 for a level that has no weight or no parameter."""
        inverse = 1 / np.where(self.totals > 1e-300, self.totals, np.inf)
        inverse[-1] *= self.columns.intercept
        return inverse

    @cached_property
    def sd(self) -> Array:
        """Each dense column's root mean square about the `center`; 0 if that is rounding error."""
        between = self.shares @ (self.means - self.center) ** 2
        sd = np.sqrt(np.sum(self.root**2, axis=0) / self.total + between)
        return sd * (sd > 8 * EPS * np.abs(self.center))

    @cached_property
    def inverse_root(self) -> tuple[Array, Array]:
        """L (columns, rank) with L Lᵀ the scatter's pseudo-inverse, and its singular values.

        The singular values, in descending order, are those of the columns divided by their `sd`.
        """
        sd = np.where(self.sd > 0, self.sd, np.inf)
        _, singular, Vt = np.linalg.svd(self.root / sd, full_matrices=False)
        size = np.sqrt(self.total) * np.max(np.abs(self.center) / sd, initial=1)
        real = singular > 200 * EPS * np.max(singular, initial=size)
        return Vt[real].T / singular[real] / sd[:, None], singular[real]

    @cached_property
    def rank(self) -> int:
        """The number of linearly independent columns, with the intercept and the levels."""
        return len(self.inverse_root[1]) + int(np.count_nonzero(self.inverse_totals))

    def whiten(self, rows: Rows) -> Array:
        """Return the dense columns less their level's means, with the identity as their scatter."""
        X = rows.dense[:, self.columns.dense] - self.means[self.columns.get_codes(rows)]
        return (self.inverse_root[0].T @ X.T).T  # column-major, as X is

    def compute_variance(self, rows: Rows) -> Array:
        """Return xᵀ (Σ weight · x xᵀ)⁺ x for each row x: its leverage for each unit of weight."""
        Z = self.whiten(rows)
        return np.einsum("ij,ij->i", Z, Z) + self.inverse_totals[self.columns.get_codes(rows)]

    def compute_linear(self, w: Array, rows: Rows) -> Array:
        """Return Xw (contrasts, rows) over these columns alone, with no offset."""
        columns = self.columns
        by_level = columns.get_level_weights(w)
        by_level += columns.intercept * w[:, columns.span.start, None]
        levels = by_level[:, np.atleast_1d(columns.get_codes(rows))]
        return w[:, columns.slopes] @ rows.dense[:, columns.dense].T + levels

    def describe_linear(self, w: Array) -> tuple[Array, float]:
        """Return the mean of Xw at the `center`, and its root mean square about that.

        ``w`` is (contrasts, columns of the design matrix); the squares are averaged over contrasts.
        """
        columns, slopes = self.columns, w[:, self.columns.slopes]
        by_level = columns.get_level_weights(w) + slopes @ self.means.T
        mean = by_level @ self.shares * columns.intercept
        squares = np.sum((slopes @ self.root.T) ** 2, axis=1) / self.total
        squares += (by_level - mean[:, None]) ** 2 @ self.shares
        return mean + columns.intercept * w[:, columns.span.start], float(np.sqrt(squares.mean()))
