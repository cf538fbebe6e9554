"""Where the weights' curvature is not zero, and an order of elimination that keeps it so.

The unknowns ``x`` are each level's weights, then the common weights, and last a constant -1, which
makes the matrix's last row the gradient. Groupings that nest, finest first, form the *head*: to
eliminate one of their levels touches only the levels that share its rows. All else is the dense
*tail*. A level's columns lie one after another, each with an entry for the same rows.
"""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np

from bayeslin import limits
from bayeslin.numerics.rows import Array, Rows

type Meetings = Mapping[tuple[int, int], Array]
"""For groupings k < l, the pairs of levels (2, pairs) that share a row."""


def meetings(counts: Sequence[int], rows: Rows) -> dict[tuple[int, int], Array]:
    """Find the pairs of levels in some rows, each as one number."""
    codes = [own.codes for own in rows.groups]
    return {
        (j, k): np.unique(codes[j] * counts[k] + codes[k])
        for j, k in combinations(range(len(codes)), 2)
    }


def _met(found: Meetings, j: int, k: int) -> Array:
    return found[j, k] if j < k else found[k, j][::-1]


def nests(counts: Sequence[int], widths: Sequence[int], found: Meetings) -> list[list[int]]:
    """Sort the groupings into chains in which each nests in the next, the largest chain first."""
    chains: list[list[int]] = []
    for k in sorted(range(len(counts)), key=lambda k: -counts[k]):
        for chain in chains:
            if np.bincount(_met(found, chain[-1], k)[0]).max() == 1:
                chain.append(k)
                break
        else:
            chains.append([k])
    return sorted(chains, key=lambda chain: -sum(counts[k] * widths[k] for k in chain)) or [[]]


class Pattern:
    """The lower triangle, by columns.

    Attributes
    ----------
    order, start
        The groupings as they are eliminated, and the place in ``x`` of each one's first weight.
    tail, common, size
        The places of the tail, of the common weights and of the constant.
    first, stop, index
        Column j is the entries from ``first[j]``, its diagonal, to ``stop[j]``, in the rows
        ``index``.
    """

    def __init__(
        self,
        counts: Sequence[int],
        widths: Sequence[int],
        common: int,
        chains: Sequence[Sequence[int]],
        found: Meetings,
    ) -> None:
        self.order, self.widths = [k for chain in chains for k in chain], widths
        ends = np.cumsum([0, *(counts[k] * widths[k] for k in self.order)]).tolist()
        self.start = dict(zip(self.order, ends, strict=False))
        self.tail, self.common, self.size = ends[len(chains[0])], ends[-1], ends[-1] + common
        limits.CROSSED.check(self.size - self.tail, "The model")
        limits.ARRAY_CELLS.check(self.tail * common, "The levels' products with the columns")
        self._keys, first, stop, index, used = dict[int, Array](), [], [], [], 0
        for place, k in enumerate(chains[0]):
            self._keys[k] = keys = self._rows_of(k, counts[k], self.order[place + 1 :], found)
            level, row = np.divmod(keys, self.size + 1)
            height, columns = np.bincount(level), np.arange(widths[k])
            above = np.cumsum(height) - height
            tops = (widths[k] * above + np.outer(columns, height)).T
            first.append((used + tops + columns).ravel())
            stop.append((used + tops + height[:, None]).ravel())
            index.append(np.empty(len(keys) * widths[k], np.uint32))
            index[-1][tops[level].T + (np.arange(len(keys)) - above[level])] = row
            used += len(index[-1])
        side = np.arange(self.size + 1 - self.tail)
        self.first = np.concatenate([*first, used + side * (len(side) + 1)])
        self.stop = np.concatenate([*stop, used + (side + 1) * len(side)])
        self.index = np.concatenate([*index, np.tile(self.tail + side, len(side))], dtype=np.int64)

    def _rows_of(self, k: int, count: int, later: Sequence[int], found: Meetings) -> Array:
        """Return ``level · (size + 1) + row`` for the entries of one grouping, in order."""
        levels, stride = np.arange(count), self.size + 1
        parts = [levels[:, None] * stride + np.arange(self.common, stride)]
        for other in (k, *later):
            own, theirs = (levels, levels) if other == k else _met(found, k, other)
            top = own * stride + self.start[other] + theirs * self.widths[other]
            parts.append(top[:, None] + np.arange(self.widths[other]))
        return np.sort(np.concatenate([part.ravel() for part in parts]))

    @property
    def work(self) -> float:
        """The multiplications in one factorisation."""
        return float(np.sum((self.stop - self.first) ** 2.0) / 2)

    def square(self, values: Array, start: int) -> Array:
        """View the tail's entries from a column on, as a matrix whose lower triangle counts."""
        side, skip = self.size + 1 - self.tail, start - self.tail
        return values[-side * side :].reshape(side, side).T[skip:, skip:]

    def places(self, k: int, codes: Array, rows: Array | None) -> tuple[Array, Array]:
        """Return where these levels' first columns have these rows, and the step to the next.

        No ``rows`` stands for the first of the common weights.
        """
        column = self.start[k] + codes * self.widths[k]
        first, stop = self.first[column], self.stop[column]
        if k not in self._keys:
            step = np.full(len(codes), self.size + 1 - self.tail)
            return first + (self.common if rows is None else rows) - column, step
        if rows is None:
            return stop - (self.size + 1 - self.common), stop - first
        if (rows == column).all():
            return first, stop - first
        row, own = (
            np.searchsorted(self._keys[k], codes * (self.size + 1) + r) for r in (rows, column)
        )
        return first + row - own, stop - first
