"""The arrays that the compiled maps of a `Whitening` read and write."""

from typing import Any, NamedTuple

from bayeslin.numerics.foreign import array_at, integers_at, view
from bayeslin.numerics.jit import loop
from bayeslin.numerics.rows import Array

# The columns of a grouping's row in ``spans``: where it starts in x, its levels, its coefficients,
# and where it starts among the entries of theta, of the levels' matrices and of the rows' values.
START, LEVELS, WIDTH, THETA, MATRICES, VALUES, CODES = range(7)
# The columns of a row of ``scales``, for one entry of t: its centre, its power in beta, its power
# in a block's precision, how the common weights follow it, and its row of the root of t.
CENTRE, IN_BETA, IN_ALPHA, FOLLOWED, ROOT = range(5)
AS_IS, AS_SD, AS_CORRELATION = range(3)


class Fixed(NamedTuple):
    """What the compiled maps read.

    A level's pull is ``dense`` times the common weights and the constant, plus its ``pulls`` times
    the weights at ``index``, over the range in ``columns``. ``information`` holds each h. The
    common weights have ``axes``, each with the features' ``shares`` of its precision and then of
    its variance. Their mean ``follows`` a constant, the data's share of that precision, and t.
    """

    spans: Any
    scales: Any
    entries: Any
    columns: Any
    index: Any
    pulls: Any
    dense: Any
    information: Any
    axes: Any
    shares: Any
    follows: Any


FIXED = len(Fixed._fields)


class Work(NamedTuple):
    """What a point leaves for its gradient. Each has a second row, for that gradient.

    ``features`` is 1, 1 / beta, the entries of each Σ, and a precision for each entry of t.
    ``covariance`` has pairs of rows for theta, L, its inverse and Q. ``level`` holds the inverse
    root of each A, and ``pull`` each standardised mean.
    """

    t: Any
    x: Any
    features: Any
    covariance: Any
    level: Any
    pull: Any
    common: Any


@loop
def fixed_in(table: Array) -> Fixed:
    """View the first arrays of a table of addresses."""
    return Fixed(
        integers_at(table, 0),
        array_at(table, 1),
        array_at(table, 2),
        integers_at(table, 3),
        integers_at(table, 4)[0],
        array_at(table, 5)[0],
        array_at(table, 6),
        array_at(table, 7)[0],
        array_at(table, 8),
        array_at(table, 9),
        array_at(table, 10),
    )


@loop
def _work_sizes(fixed: Fixed) -> tuple[int, int, int, int, int, int]:
    k, n, f = len(fixed.scales), fixed.columns.shape[1], fixed.shares.shape[1]
    return k, n, f, fixed.entries.shape[1], len(fixed.information), len(fixed.axes)


@loop
def room(fixed: Fixed) -> int:
    """Return the length of the buffer, of zeros, that one point's `Work` takes."""
    k, n, f, e, h, p = _work_sizes(fixed)
    return 1 + 3 * k + 4 * n + 2 * f + 8 * e + 2 * h + 3 * p


@loop
def work_in(buffer: Array, fixed: Fixed) -> Work:
    """View that buffer. Its first entry is for the result of `place`."""
    k, n, f, e, h, p = _work_sizes(fixed)
    middle = 1 + 3 * k + 2 * n + 2 * f
    return Work(
        view(buffer, 1, 3, k),
        view(buffer, 1 + 3 * k, 2, n),
        view(buffer, 1 + 3 * k + 2 * n, 2, f),
        view(buffer, middle, 8, e),
        view(buffer, middle + 8 * e, 2, h),
        view(buffer, middle + 8 * e + 2 * h, 2, n),
        view(buffer, middle + 8 * e + 2 * h + 2 * n, 3, p),
    )
