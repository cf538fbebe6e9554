"""Rows as plain arrays: how they are read from columns, and the one way to pass over them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import DTypeLike, NDArray

from bayeslin import limits
from bayeslin.numerics.parallel import slices, thread_map

type Array = NDArray[Any]

POPULATION = np.iinfo(np.int64).min
"""The code of a row whose group effect is integrated out."""


def aligned(size: int, dtype: DTypeLike) -> Array:
    """Return an empty vector that starts on a cache line, so that no SIMD load straddles two."""
    buffer = np.empty(size + 16, dtype)
    skip = -buffer.ctypes.data % 64 // buffer.itemsize
    return buffer[skip : skip + size]


class Indexed(NamedTuple):
    """A grouping's share of ``eta``, which in row i is ``values[i] @ weights[codes[i]]``.

    A negative code stands for a level that the model has not seen; or, if it is `POPULATION` (in
    all rows or in none), for the distribution of the levels.
    """

    codes: Array
    values: Array

    @property
    def is_integrated(self) -> bool:
        """Whether the rows' group effects are integrated out."""
        return bool(len(self.codes) and self.codes[0] == POPULATION)


class Dummies(NamedTuple):
    """The columns ``span`` of a design matrix, of which row i has ``values[i]`` in ``codes[i]``.

    That value is 1; or 0 for the baseline, and NaN for a missing level.
    """

    span: slice
    codes: Array
    values: Array

    @property
    def size(self) -> int:
        """The number of columns."""
        return self.span.stop - self.span.start

    def others(self, total: int) -> Array:
        """Return the positions of the other columns, of so many in all."""
        return np.r_[: self.span.start, self.span.stop : total]


@dataclass(frozen=True, eq=False)
class Rows:
    """A design matrix `X` (rows × columns, column-major) and the vectors that go with it.

    It is held as its ``dense`` columns, and any ``dummies`` of a factor with many levels.
    ``noise`` is each row's known standard deviation, where the model has one. ``censored`` is 1 or
    -1 where the outcome lies above or below ``y``, and 0 where it is ``y``.
    """

    dense: Array
    y: Array
    frequency: Array
    offset: Array
    trials: Array
    groups: tuple[Indexed, ...] = ()
    noise: Array | None = None
    censored: Array | None = None
    dummies: Dummies | None = None

    @classmethod
    def plain(cls, X: Array, y: Array, weight: float = 1.0) -> Rows:
        """Make rows of equal weight, with no offset."""
        ones = np.ones(len(y))
        return cls(np.asfortranarray(X), np.ascontiguousarray(y), weight * ones, 0 * ones, ones)

    @classmethod
    def stack(cls, parts: Sequence[Rows]) -> Rows:
        """Join blocks of rows."""
        if len(parts) == 1:
            return parts[0]
        X, y, frequency, offset, trials = (
            np.concatenate(a) for a in zip(*(p.arrays for p in parts), strict=True)
        )
        groups = tuple(
            Indexed(*map(np.concatenate, zip(*own, strict=True)))
            for own in zip(*(p.groups for p in parts), strict=True)
        )
        noise, censored = (
            None if own[0] is None else np.concatenate(own)
            for own in zip(*((p.noise, p.censored) for p in parts), strict=True)
        )
        if dummies := parts[0].dummies:
            each = (p.dummies[1:] for p in parts if p.dummies)
            dummies = Dummies(dummies.span, *map(np.concatenate, zip(*each, strict=True)))
        X = np.asfortranarray(X)
        return cls(X, y, frequency, offset, trials, groups, noise, censored, dummies)

    @property
    def width(self) -> int:
        """The number of columns."""
        return self.dense.shape[1] + (self.dummies.size if self.dummies else 0)

    @cached_property
    def X(self) -> Array:
        """All columns. Only work that cannot take the ``dummies`` as they are asks for it."""
        if not (dummies := self.dummies):
            return self.dense
        limits.DESIGN_CELLS.check(len(self) * self.width, "The design matrix")
        X = np.zeros((len(self), self.width), order="F")
        X[:, dummies.others(self.width)] = self.dense
        X[np.arange(len(self)), dummies.span.start + dummies.codes] = dummies.values
        X[np.isnan(dummies.values), dummies.span] = np.nan
        return X

    def with_columns(self, X: Array) -> Rows:
        """Return these rows with another design matrix."""
        return replace(self, dense=X, dummies=None)

    @property
    def arrays(self) -> tuple[Array, Array, Array, Array, Array]:
        """The fields that all rows have, in order."""
        return self.dense, self.y, self.frequency, self.offset, self.trials

    @property
    def beside(self) -> Array:
        """What a density takes beside ``y``: the trials, or the side of any censoring."""
        return self.trials if self.censored is None else self.censored

    @property
    def cases(self) -> Array:
        """How many single outcomes each row stands for: its weight times its trials."""
        return self.frequency * self.trials

    @property
    def weight(self) -> Array:
        """Each row's weight in the likelihood: its frequency, over any known variance."""
        return self.frequency if self.noise is None else self.frequency / self.noise**2

    @property
    def unseen(self) -> Array:
        """Marks the rows of a level that the model has not seen."""
        masks = (own.codes < 0 for own in self.groups if not own.is_integrated)
        return np.any([np.zeros(len(self), bool), *masks], axis=0)

    @property
    def has_integrated_groups(self) -> bool:
        """Whether any grouping's effects are integrated out."""
        return any(own.is_integrated for own in self.groups)

    @property
    def share(self) -> Array:
        """The mean outcome of each row's cases."""
        return self.y / np.maximum(self.trials, 1)

    def linear(self, w: Array, first: slice = slice(None), by_row: bool = False) -> Array:
        """Return ``w Xᵀ`` for ``w`` (any, columns), plus the offset in its ``first`` predictors.

        ``by_row`` keeps each row's values together in memory.
        """
        dummies, X = self.dummies, self.dense
        own = w[..., dummies.others(self.width)] if dummies else w
        eta = (X @ own.T).T if by_row else own @ X.T
        if dummies:
            eta += w.T[dummies.span.start + dummies.codes].T * dummies.values
        if self.offset.any():
            eta[first] += self.offset
        return eta

    def sums(self, f: Array) -> Array:
        """Return ``f X``."""
        if not (dummies := self.dummies):
            return f @ self.dense
        counts = np.bincount(dummies.codes, f * dummies.values, dummies.size)
        return np.insert(f @ self.dense, dummies.span.start, counts)

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, which: slice | Array) -> Rows:
        X, y, frequency, offset, trials = (array[which] for array in self.arrays)
        groups = tuple(Indexed(codes[which], values[which]) for codes, values in self.groups)
        noise, censored = (None if a is None else a[which] for a in (self.noise, self.censored))
        if dummies := self.dummies:
            dummies = Dummies(dummies.span, dummies.codes[which], dummies.values[which])
        return Rows(X, y, frequency, offset, trials, groups, noise, censored, dummies)

    lazy = False

    def scan[T](self, function: Callable[[Rows], T]) -> list[T]:
        """Act as a source of one partition."""
        return [function(self)]


class Source(Protocol):
    """Rows in partitions: in memory, or ``lazy``, where every scan reads the data again."""

    @property
    def lazy(self) -> bool:
        """Whether a scan is costly."""

    def scan[T](self, function: Callable[[Rows], T]) -> list[T]:
        """Apply a function to each partition."""


def matrices[K](columns: Mapping[K, Array]) -> Iterator[tuple[list[K], Array]]:
    """Group neighbours that lie evenly spaced in one array. Give their keys and a view of them."""
    keys, arrays = list(columns), list(columns.values())
    places = [array.__array_interface__["data"][0] for array in arrays]
    kinds = [
        (id(array if array.base is None else array.base), array.dtype, array.strides)
        for array in arrays
    ]
    start = 0
    while start < len(arrays):
        first, stop, step = arrays[start], start + 1, 0
        while stop < len(arrays) and kinds[stop] == kinds[start]:
            if stop > start + 1 and places[stop] - places[stop - 1] != step:
                break
            stop, step = stop + 1, places[stop] - places[stop - 1]
        shape, strides = (len(first), stop - start), (first.strides[0], step)
        yield keys[start:stop], as_strided(first, shape, strides, writeable=False)
        start = stop


def squares(matrix: Array) -> float:
    """Return the sum of squares: the fastest way to see that no value is NaN, infinite or huge."""
    lines = matrix.reshape(1, -1) if matrix.flags.c_contiguous else matrix.T
    with np.errstate(all="ignore"):
        return float(np.vecdot(lines, lines).sum())


def has_nan(matrix: Array) -> bool:
    """Whether any value is NaN."""
    height = 250_000 // matrix.shape[1]
    parts = [matrix[rows] for rows in slices(len(matrix), height)]
    return bool(np.isnan(sum(thread_map(squares, parts))))
