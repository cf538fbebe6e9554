"""Compiled loops over a family's log density.

A family states its density once, for one row::

    density(eta, y, trials, *scales) -> (log p, slope, curvature, *slopes in the log scales)

The slope is in ``eta``, and the curvature is minus the second derivative. Each loop is compiled for
one density and its number of scales, and the compiler drops whatever that loop does not use.
``eta``, ``y`` and ``trials`` may come in single precision; the scales are always double.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba import carray, types
from numba.extending import intrinsic
from numba.np.unsafe.ndarray import to_fixed_tuple

from bayeslin.numerics.foreign import DOUBLES
from bayeslin.numerics.jit import c_callback, compiled, compiled_lean, inline, loop
from bayeslin.numerics.rows import Array, Rows, aligned
from bayeslin.numerics.simd import like
from bayeslin.numerics.terms import Terms

type _Four = tuple[float, float, float, float]

_BLOCK, _GRAM_BLOCK = 256, 512
# Not powers of two, at which the rows would share cache sets.
_STRIDE, _GRAM_STRIDE = _BLOCK + 16, _GRAM_BLOCK + 8
_NARROW = 100  # columns, up to which BLAS spends as much on packing as on products
_STEP = 1e-6  # in a linear predictor on the log scale, for differencing its slopes
LANES = 64  # rows are padded to a multiple, so that no loop has a scalar remainder


@intrinsic
def add_slopes(_context: Any, sums: Any, weight: Any, terms: Any) -> Any:
    """``sums + weight * terms[3:]``, for tuples, which stay in registers."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        (own, f, new), item = arguments, builder.extract_value
        added = [builder.fadd(item(own, j), builder.fmul(f, item(new, 3 + j))) for j in places]
        return context.make_tuple(builder, sums, added)

    places = range(len(sums))
    return sums(sums, weight, terms), generate


@loop
def _each_value(
    density: Any, eta: Array, y: Array, m: Array, f: Array, scales: Terms, out: Array, _: Array
) -> float:
    total = like(f[0], 0)
    for i in range(len(y)):
        out[i] = value = like(total, density(eta[0, i], y[i], m[i], *scales)[0])
        total += f[i] * value
    return total


@loop
def _each_derivative(
    density: Any, eta: Array, y: Array, m: Array, f: Array, scales: Terms, sums: Terms, out: Array
) -> tuple[float, Terms]:
    total = 0.0
    for i in range(len(y)):
        terms = density(eta[0, i], y[i], m[i], *scales)
        out[0, i], out[1, i] = f[i] * terms[1], f[i] * terms[2]
        total += f[i] * terms[0]
        sums = add_slopes(sums, f[i], terms)
    return total, sums


def weighted_gram(Xt: Array, bend: Array, tiled: bool) -> Array:
    """Return ``Σ bᵢ xᵢ xᵢᵀ`` for ``Xt`` (columns, rows): most of a Newton step on many rows.

    ``tiled`` is faster, once compiled.
    """
    p = len(Xt)
    if bend.min() < 0:
        return (Xt * bend) @ Xt.T
    if p > _NARROW or not tiled:
        half = Xt * np.sqrt(bend)
        return np.dot(half, half.T)  # half the work; and @ would keep the GIL for a small result
    size = p + -p % 4
    half, gram = (
        aligned(size * _GRAM_STRIDE, Xt.dtype).reshape(size, _GRAM_STRIDE),
        np.zeros((size, size)),
    )
    half[p:] = 0
    _add_gram(Xt, np.sqrt(bend), half, gram)
    return gram[:p, :p]


@loop
def _four_rows(half: Array, j: int, i: int) -> _Four:
    return half[j, i], half[j + 1, i], half[j + 2, i], half[j + 3, i]


@loop
def _add(sums: _Four, a: float, b: _Four) -> _Four:
    return sums[0] + a * b[0], sums[1] + a * b[1], sums[2] + a * b[2], sums[3] + a * b[3]


@compiled_lean
def _add_gram(Xt: Array, root: Array, half: Array, gram: Array) -> None:
    """Add up tiles of 4 × 4 sums, which stay in registers."""
    zero = like(half[0, 0], 0)
    for start in range(0, len(root), _GRAM_BLOCK):
        own = root[start : start + _GRAM_BLOCK]
        for j in range(len(Xt)):
            x = Xt[j, start:]
            for i in range(len(own)):
                half[j, i] = x[i] * own[i]
        for j in range(0, len(half), 4):
            for k in range(0, j + 1, 4):
                s0 = s1 = s2 = s3 = (zero, zero, zero, zero)
                for i in range(len(own)):
                    a, b = _four_rows(half, j, i), _four_rows(half, k, i)
                    s0, s1 = _add(s0, a[0], b), _add(s1, a[1], b)
                    s2, s3 = _add(s2, a[2], b), _add(s3, a[3], b)
                for r, sums in enumerate((s0, s1, s2, s3)):
                    for c in range(4):
                        gram[j + r, k + c] += sums[c]
    for j in range(len(gram)):
        for k in range(j):
            gram[k, j] = gram[j, k]


def _one_gram(Xt: Array, bends: Array, _f: Array, many: bool) -> Array:
    return weighted_gram(Xt, bends[0], many)


def _one_bend(bends: Array, _f: Array, _contrasts: Array) -> Array:
    return bends[None, :1]


class Kernel(NamedTuple):
    """A log density with its loops over rows. ``eta`` has shape (predictors, rows).

    A density of one predictor needs only the first field. One of several brings its own loops.

    Attributes
    ----------
    values
        Writes each row's log density and returns their weighted sum. Its last argument is spare
        room. Like ``derivatives``, it may overwrite ``eta``.
    derivatives
        Writes a row of weighted slopes for each predictor, then up to twice as many rows of
        ``bends``. Returns the weighted sum, and ``sums`` plus the slopes in the log scales.
    gram
        ``(Xt, bends, f, many)``: the curvature in the weights, one predictor after another.
        ``many`` says that the rows would repay compiling a loop.
    bend
        ``(bends, f, contrasts)``: each row's own curvature, (contrasts, contrasts, rows).
    reads, also_reads
        Turn the response into the ``y`` that the density takes, once for all draws; and into a
        second value, which it gets in the place of the trials.
    n_scales
        The number of scales, for a density that takes any number.
    differenced
        Whether ``derivatives`` writes only the first predictor's curvature. The rest of each
        row's upper triangle is then found from the slopes, a column at a time.
    parts
        The density split in two, where the second sees only ``y`` and the scales, and so is taken
        once for each distinct ``y``.
    """

    density: Callable[..., Any]
    values: Callable[..., float] = _each_value
    derivatives: Callable[..., tuple[float, Terms]] = _each_derivative
    gram: Callable[[Array, Array, Array, bool], Array] = _one_gram
    bend: Callable[[Array, Array, Array], Array] = _one_bend
    reads: Callable[[Array], Array] = np.asarray
    parts: tuple[Kernel, Kernel] | None = None
    also_reads: Callable[[Array], Array] | None = None
    n_scales: int | None = None
    differenced: bool = False

    @property
    def scales(self) -> int:
        """How many scales the density takes."""
        return self.density.__code__.co_argcount - 3 if self.n_scales is None else self.n_scales

    @property
    def name(self) -> str:
        """What tells its compiled loops from other kernels'."""
        module = self.density.__module__.rpartition(".")[2]
        return f"{module}{self.density.__name__}{self.values.__name__}{self.scales}"

    def inputs(self, rows: Rows) -> tuple[Array, Array]:
        """Return the density's second and third arguments."""
        return self.reads(rows.y), self.also_reads(rows.y) if self.also_reads else rows.beside


@cache
def compiled_values(kernel: Kernel) -> Callable[..., None]:
    """Compile ``values`` for ``eta`` (draws, predictors, rows) and ``scales`` (draws, scales)."""
    density, values, count = kernel.density, kernel.values, kernel.scales

    def over_draws(eta: Array, y: Array, m: Array, scales: Array, out: Array, spare: Array) -> None:
        for s in range(len(eta)):
            values(density, eta[s], y, m, m, to_fixed_tuple(scales[s], count), out[s], spare)

    return compiled_lean(over_draws, kernel.name)


@loop
def _products(w: Array, X: Array, offsets: Array, n: int, eta: Array) -> None:
    """``eta = offsets + w @ X`` over n rows, in tiles of 4 × 4, which stay in registers.

    ``X`` and ``eta`` are flat, with rows ``_STRIDE`` apart, so that the compiler can see that the
    rows do not overlap.
    """
    for k in range(0, len(w), 4):
        out = eta[k * _STRIDE :]
        for r in range(4):
            offset = offsets[(k + r) % len(offsets)]
            for i in range(n):
                out[r * _STRIDE + i] = offset[i]
        for j in range(0, w.shape[1], 4):
            x = X[j * _STRIDE :]
            tile = (_four(w[k], j), _four(w[k + 1], j), _four(w[k + 2], j), _four(w[k + 3], j))
            for i in range(n):
                a, b, c, d = x[i], x[_STRIDE + i], x[2 * _STRIDE + i], x[3 * _STRIDE + i]
                for r in range(4):
                    t, place = tile[r], r * _STRIDE + i
                    out[place] = out[place] + t[0] * a + t[1] * b + t[2] * c + t[3] * d


@inline
def _four(row: Array, j: int) -> _Four:
    return row[j], row[j + 1], row[j + 2], row[j + 3]


@cache
def compiled_totals(kernel: Kernel) -> Callable[[Array, Array, Array, Array], None]:
    """Compile the log likelihood of many draws, fused with the products so that eta stays in L1.

    ``w`` is (draws, predictors, p), with draws and p padded to multiples of four. ``table`` has
    the same precision, and rows for y, trials and frequency, each predictor's offset, and
    the p columns.
    """
    density, values, count = kernel.density, kernel.values, kernel.scales

    def over_rows(
        w: Array, scales: Array, table: Array, block: Array, eta: Array, flat: Any, out: Array
    ) -> None:
        predictors = eta.shape[1]
        for start in range(0, table.shape[1], _BLOCK):
            n = min(_BLOCK, table.shape[1] - start)
            for j in range(len(table)):
                own = table[j, start:]
                for i in range(n):
                    block[2 + j, i] = own[i]
            y, m, f, offsets = block[2, :n], block[3, :n], block[4, :n], block[5 : 5 + predictors]
            for s in range(len(out)):
                if s % 4 == 0:
                    four = w[s * predictors : (s + 4) * predictors]
                    _products(four, flat[0], offsets, n, flat[1])
                fixed = to_fixed_tuple(scales[s], count)
                out[s] += values(density, eta[s % 4], y, m, f, fixed, block[0], block[1])

    run = compiled_lean(over_rows, kernel.name)

    def with_room(w: Array, scales: Array, table: Array, out: Array) -> None:
        _, predictors, p = w.shape
        head = 5 + predictors
        room = aligned((head + p + 4 * predictors) * _STRIDE, w.dtype).reshape(-1, _STRIDE)
        room[:] = 0
        block, eta = room[: head + p], room[head + p :].reshape(4, predictors, _STRIDE)
        run(w.reshape(-1, p), scales, table, block, eta, (block[head:].ravel(), eta.ravel()), out)

    return with_room


@cache
def compiled_derivatives(kernel: Kernel) -> Callable[..., tuple[float, Terms]]:
    """Compile ``derivatives``."""
    density, derivatives, count = kernel.density, kernel.derivatives, kernel.scales

    def at_point(eta: Array, y: Array, m: Array, f: Array, scales: Array, out: Array) -> Any:
        zeros = to_fixed_tuple(np.zeros(count), count)
        return derivatives(density, eta, y, m, f, to_fixed_tuple(scales, count), zeros, out)

    run = compiled(at_point, kernel.name)

    def with_differences(
        eta: Array, y: Array, m: Array, f: Array, scales: Array, out: Array
    ) -> Any:
        found, size, moved = run(eta, y, m, f, scales, out), len(eta), np.empty(out.shape)
        for k in range(1, size):
            run(eta + _STEP * (np.arange(size) == k)[:, None], y, m, f, scales, moved)
            first = size + k * (k + 1) // 2
            out[first : first + k + 1] = (out[: k + 1] - moved[: k + 1]) / _STEP
        return found

    return with_differences if kernel.differenced else run


@cache
def derivatives_callback(kernel: Kernel) -> Any:
    """Compile ``derivatives`` as a C function, so that the samplers' loops serve every family.

    It takes the numbers of predictors and rows, then ``eta, y, m, f, scales, out``. To the entries
    of a last array it adds the value and the slopes in the log scales.
    """
    density, derivatives, count = kernel.density, kernel.derivatives, kernel.scales

    def over_rows(
        k: int, n: int, eta: Any, y: Any, m: Any, f: Any, scales: Any, out: Any, sums: Any
    ) -> None:
        sums, scales = carray(sums, (1 + count,)), to_fixed_tuple(carray(scales, (count,)), count)
        y, m, f, before = carray(y, n), carray(m, n), carray(f, n), to_fixed_tuple(sums[1:], count)
        value, slopes = derivatives(
            density, carray(eta, (k, n)), y, m, f, scales, before, carray(out, (3 * k, n))
        )
        for j, own in enumerate((sums[0] + value,) + slopes):  # noqa: RUF005 - for Numba
            sums[j] = own

    signature = types.void(types.int64, types.int64, *[DOUBLES] * 7)
    return c_callback(signature, over_rows, kernel.name)
