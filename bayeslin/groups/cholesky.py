"""Cholesky's method on a `Pattern`, for many matrices at once.

``V`` is (entries, lanes), with one lane for each value of the scales. All lanes take the same
steps, so the loops over them vectorise however sparse the matrix is.
"""

import math

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.groups.pattern import Pattern
from bayeslin.numerics.jit import compiled_lean, inline, lean_loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import log
from bayeslin.numerics.tiles import LANES, TILE, subtract_tile

type _Columns = tuple[Array, Array, Array]

# The widths from which LAPACK is faster on the tail: for one matrix, and for each of many.
_WIDE_ALONE, WIDE_TAIL = 80, 300


@inline
def _subtract(A: Array, i: int, B: Array, j: int, C: Array, k: int, lanes: int) -> None:
    """``A[i] -= B[j] * C[k]``. Unsigned places spare the test for a negative index."""
    a, b, c = np.uint64(i), np.uint64(j), np.uint64(k)
    for lane in range(lanes):
        A[a, lane] -= B[b, lane] * C[c, lane]


@compiled_lean
def fill(
    first: Array, H: Array, beta: Array, spans: Array, Q: Array, M: Array, alpha: Array, V: Array
) -> None:
    """Write ``beta · H`` plus the prior's precision.

    ``spans`` has (start, stop, q, place in Q) for each grouping, whose diagonal gets copies of its
    q × q matrix. The last rows and columns get Σ alpha[k] · M[k].
    """
    for e in range(len(H)):
        value = H[e]
        for lane in range(V.shape[1]):
            V[e, lane] = value * beta[lane]
    for k in range(len(spans)):
        q = spans[k, 2]
        for top in range(spans[k, 0], spans[k, 1], q):
            for b in range(q):
                for a in range(b, q):
                    e, own = first[top + b] + a - b, spans[k, 3] + a * q + b
                    for lane in range(V.shape[1]):
                        V[e, lane] += Q[own, lane]
    for b in range(M.shape[1]):
        for a in range(b, M.shape[1]):
            for k in range(len(M)):
                e, value = first[len(first) - M.shape[1] + b] + a - b, M[k, a, b]
                for lane in range(V.shape[1] if value else 0):
                    V[e, lane] += value * alpha[k, lane]


@lean_loop
def _catch_up(V: Array, start: int, side: int, done: int, whole: bool) -> None:
    """Subtract the tail's first columns from the next ``whole`` panel, or else from the rest."""
    lanes, row = V.shape[1], done
    while whole and row + TILE <= side:
        for lane in range(0, lanes, LANES):
            at = (start + row) * lanes + lane
            out, left = at + done * side * lanes, at + (done - row) * lanes
            subtract_tile(V, out, left, at, done, (side * lanes, lanes))
        row += TILE
    for column in range(done, done + TILE if whole else side):
        for i in range(max(row, column), side):
            for k in range(start, start + done * side, side):
                _subtract(V, start + column * side + i, V, k + column, V, k + i, lanes)


@inline
def _eliminate_in(
    lanes: int, columns: _Columns, ends: tuple[int, int, int], V: Array, sums: Array
) -> None:
    (first, stop, index), (tail, common, last) = columns, ends
    tiled = tail + (last - tail) // TILE * TILE * (lanes % LANES == 0)
    for j in range(last):
        top, end, part, reach = first[j], stop[j], int(j >= common), stop[j]
        if tail <= j < tiled:  # a panel takes in the earlier panels at once, and feeds only itself
            reach = top + TILE - (j - tail) % TILE
        if tail < j <= tiled and (j - tail) % TILE == 0:
            _catch_up(V, first[tail], len(first) - tail, j - tail, j < tiled)
        for lane in range(lanes):
            V[top, lane] = root = math.sqrt(V[top, lane])
            sums[part, lane] += log(root)
            sums[2, lane] = 1.0 / root
        for e in range(top + 1, end):
            for lane in range(lanes):
                V[e, lane] *= sums[2, lane]
        for e in range(top + 1, reach):
            column = index[e]
            place = first[column]
            if column >= tail:
                for below in range(e, end):
                    _subtract(V, place + index[np.uint64(below)] - column, V, below, V, e, lanes)
                continue
            for below in range(e, end):
                while index[place] < index[below]:
                    place += 1
                _subtract(V, place, V, below, V, e, lanes)
    if tail < tiled == last:
        _catch_up(V, first[tail], len(first) - tail, last - tail, False)


@compiled_lean
def _eliminate(columns: _Columns, ends: tuple[int, int, int], V: Array, sums: Array) -> None:
    if V.shape[1] == 1:  # as a constant, so that the loops over lanes vanish
        _eliminate_in(1, columns, ends, V, sums)
    else:
        _eliminate_in(V.shape[1], columns, ends, V, sums)


def factorise(pattern: Pattern, V: Array) -> Array:
    """Overwrite ``V`` with its factor, but for the last entry, which is left as the misfit.

    Return log det of the factor, for the levels and for the common weights. NaN marks a matrix
    that is not positive definite.
    """
    sums, tail, common = np.zeros((3, V.shape[1])), pattern.tail, pattern.common
    wide = pattern.size - tail > (WIDE_TAIL if V.shape[1] > 1 else _WIDE_ALONE)
    ends = tail, common, tail if wide else pattern.size
    _eliminate((pattern.first, pattern.stop, pattern.index), ends, V, sums)
    for lane in range(V.shape[1] * wide):
        A = pattern.square(V[:, lane], tail)
        try:
            A[:-1, :-1] = L = np.linalg.cholesky(A[:-1, :-1])
        except np.linalg.LinAlgError:
            A[:] = sums[:, lane] = np.nan
            continue
        A[-1, :-1] = solve_triangular(L, A[-1, :-1], lower=True, check_finite=False)
        A[-1, -1] -= A[-1, :-1] @ A[-1, :-1]
        sums[:2, lane] += [own.sum() for own in np.split(np.log(L.diagonal()), [common - tail])]
    return sums[:2]


@inline
def _substitute_in(lanes: int, columns: _Columns, last: int, V: Array, x: Array) -> None:
    first, stop, index = columns
    for j in range(last - 1, -1, -1):
        for e in range(first[j] + 1, stop[j]):
            _subtract(x, j, V, e, x, index[e], lanes)
        for lane in range(lanes):
            x[j, lane] /= V[first[j], lane]


@compiled_lean
def _substitute(columns: _Columns, last: int, V: Array, x: Array) -> None:
    if V.shape[1] == 1:
        _substitute_in(1, columns, last, V, x)
    else:
        _substitute_in(V.shape[1], columns, last, V, x)


def substitute(pattern: Pattern, V: Array, x: Array, last: int) -> Array:
    """Solve ``Lᵀ x = noise`` for the entries before ``last``, given the rest, in place.

    With no noise and the constant at -1, that is their mean. With standard noise it is a draw.
    """
    _substitute((pattern.first, pattern.stop, pattern.index), last, V, x)
    return x
