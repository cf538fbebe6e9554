"""The whitened log posterior and its gradient as one C function, which a sampler calls directly.

A Python callback would hold the GIL and cost more than most gradients. The function finds its
arrays through a table of their addresses.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from bayeslin.core.geometry import Geometry, pull_back, unwarp
from bayeslin.core.likelihood import accurate, distinct_outcomes
from bayeslin.numerics.foreign import DOUBLES, array_at, call, integers_at, view
from bayeslin.numerics.jit import c_callback, loop
from bayeslin.numerics.kernel import derivatives_callback
from bayeslin.numerics.products import add_dots, add_product
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.blocks import log_prior

LOG_DENSITY = types.int64(types.uint64, DOUBLES, DOUBLES, DOUBLES, types.voidptr)
_BLOCK = 256  # rows whose columns stay in the cache between the two products
_X, _VECTORS, _DISTINCT, _MAP, _ORIGIN, _KINDS, _TABLE, _SHARES, _CROSS, _SCALES = range(10)
_KERNELS = 10  # the addresses of the density's two parts


def arrays_for(geometry: Geometry, rows: Rows) -> list[Array]:
    """Return the arrays that the function reads, in the order of the table."""
    target, layout = geometry.target, geometry.target.layout
    kernel = accurate(target.kernel, rows)
    steps = geometry.whitening[: target.size]
    w = np.vstack([target.parameters(geometry.theta), target.steps(steps)])[:, : layout.n_weights]
    linear = np.hstack([w, target.standard(np.vstack([geometry.theta, steps]))])  # c ↦ (w, u)
    vectors = [
        np.array([*kernel.inputs(own), own.frequency, own.offset])
        for own in (rows, distinct_outcomes(rows) if kernel.parts else rows[:0])
    ]
    scales = layout.scale_table
    arrays = [rows.X.T, *vectors, linear[1:], linear[:1], target.kinds, *geometry.warp, scales]
    kernels = [derivatives_callback(part).address for part in kernel.parts or (kernel, kernel)]
    return [*(np.ascontiguousarray(array, float) for array in arrays), np.array([kernels])]


@loop
def family_scales(known: Array, t: Array, out: Array) -> None:
    """Write the family's scales, given `Layout.scale_table`."""
    for j in range(known.shape[1]):
        out[j] = known[0, j] if known[1, j] < 0 else np.exp(t[int(known[1, j])])


@loop
def add_scale_slopes(known: Array, sums: Array, in_t: Array) -> None:
    """Pass on the slopes that a kernel has left in its ``sums``."""
    for j in range(known.shape[1]):
        if known[1, j] >= 0:
            in_t[int(known[1, j])] += sums[1 + j]


@loop
def _add_likelihood(
    kernel: int, Xt: Array, vectors: Array, w: Array, own: Array, room: Array, in_w: Array
) -> None:
    """``own`` has a row for the family's scales, and one for the kernel's sums."""
    predictors = len(w)
    for start in range(0, vectors.shape[1], _BLOCK):
        n = min(_BLOCK, vectors.shape[1] - start)
        eta = view(room, 0, predictors, n)
        out = view(room, predictors * _BLOCK, 3 * predictors, n)
        y, m = vectors[0, start:], vectors[1, start:]
        f, offset = vectors[2, start:], vectors[3, start:]
        for k in range(predictors):
            for i in range(n):
                eta[k, i] = 0.0 if k else offset[i]
            add_product(w[k], Xt, start, eta[k])
        call(kernel, (predictors, n, eta, y, m, f, own[0], out, own[1]))
        for k in range(predictors):
            add_dots(Xt, start, out[k], in_w[k])


@cache
def log_density_callback() -> Any:
    """Compile nutpie's ``logp(dimension, z, gradient, value, table) -> status``."""

    def logp(dimension: Any, z_: Any, gradient_: Any, value_: Any, table_: Any) -> int:
        table, d = carray(table_, (11, 3), np.int64), int(np.int64(dimension))
        z, gradient, kernels = (
            carray(z_, (d,)),
            carray(gradient_, (d,)),
            integers_at(table, _KERNELS),
        )
        linear, origin = array_at(table, _MAP), array_at(table, _ORIGIN)
        terms, known = array_at(table, _TABLE), array_at(table, _SCALES)
        shares, cross = array_at(table, _SHARES), array_at(table, _CROSS)
        (n, both), Xt, count = linear.shape, array_at(table, _X), known.shape[1] + 1
        buffer = np.zeros(8 * d + 2 * both + 2 * count)
        work, small = view(buffer, 0, 3, d), view(buffer, 3 * d, 2, d)
        prior, own = view(buffer, 5 * d, 3, d), view(buffer, 8 * d + 2 * both, 2, count)
        t, in_t, in_c = small[0, : d - n], prior[0, n:], small[1, :n]
        image = view(buffer, 8 * d, 2, both)  # (w, u), and the gradient in them
        w = view(buffer, 8 * d, (both - n) // len(Xt), len(Xt))
        in_w, room = view(buffer, 8 * d + both, len(w), len(Xt)), np.empty(4 * len(w) * _BLOCK)

        total = unwarp(z, terms, shares, cross, work, t)
        for i in range(both):
            image[0, i] = origin[0, i]
        add_product(work[0, :n], linear, 0, image[0])
        total += log_prior(image[0, both - n :], t, array_at(table, _KINDS), terms, prior)
        family_scales(known, t, own[0])
        none = view(buffer, 0, 1, 0)
        _add_likelihood(kernels[0, 0], Xt, array_at(table, _VECTORS), w, own, room, in_w)
        _add_likelihood(kernels[0, 1], Xt, array_at(table, _DISTINCT), none, own, room, none)
        total += own[1, 0]
        add_scale_slopes(known, own[1], in_t)
        for i in range(n):
            image[1, both - n + i] = prior[0, i]
        add_dots(linear, 0, image[1], in_c)
        pull_back(z, terms, shares, cross, work, in_c, in_t, gradient)

        buffer[0] = value_[0] = total  # a last use, which keeps the buffer alive for its views
        for i in range(d):
            total += gradient[i]
        return 0 if np.isfinite(total + buffer[0]) else 4  # nutpie takes 4 as a divergence

    return c_callback(LOG_DENSITY, logp)


@cache
def copy_callback() -> Any:
    """Compile nutpie's ``expand``, which here stores ``z`` as it is."""

    def expand(dimension: Any, _size: Any, z: Any, out: Any, _table: Any) -> int:
        for i in range(dimension):
            out[i] = z[i]
        return 0

    signature = types.int64(types.uint64, types.uint64, DOUBLES, DOUBLES, types.voidptr)
    return c_callback(signature, expand)
