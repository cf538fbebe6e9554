"""Iterative refinement of least squares, with residuals in twice the working precision."""

import math
from functools import partial
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic
from scipy.linalg import cho_solve

from bayeslin.numerics.jit import compiled_exactly, inline
from bayeslin.numerics.moments import ridge_factor
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows, Source
from bayeslin.priors.blocks import JointPrior


@intrinsic
def _fma(_context: Any, _a: Any, _b: Any, _c: Any) -> Any:
    signature = types.float64(types.float64, types.float64, types.float64)
    return signature, lambda _context, builder, _signature, arguments: builder.fma(*arguments)


@inline
def _add_product(high: float, low: float, a: float, b: float) -> tuple[float, float]:
    """Add a·b to high + low, collecting both rounding errors in low."""
    product = _fma(a, b, 0.0)  # rounded once, and never fused into the sum below
    total = high + product
    taken = total - high
    return total, low + ((high - (total - taken)) + (product - taken) + _fma(a, b, -product))


@compiled_exactly
def _score(Xt: Array, z: Array, f: Array, w: Array, start: int, out: Array) -> None:
    """Write Xᵀ f (z - X w), for the rows from ``start``, as high and low parts."""
    high, low = z.copy(), np.zeros(len(z))
    for j in range(len(w)):
        column = Xt[j, start : start + len(z)]
        for i in range(len(z)):
            high[i], low[i] = _add_product(high[i], low[i], column[i], -w[j])
    for i in range(len(z)):
        high[i], low[i] = _add_product(0.0, low[i] * f[i], high[i], f[i])
    for j in range(len(w)):
        column, total, error = Xt[j, start : start + len(z)], 0.0, 0.0
        for i in range(len(z)):
            total, error = _add_product(total, error + column[i] * low[i], column[i], high[i])
        out[0, j], out[1, j] = total, error


def _scores(w: Array, rows: Rows) -> list[Array]:
    def block(some: slice) -> Array:
        out, z = np.empty((2, len(w))), rows.y[some] - rows.offset[some]
        _score(rows.X.T, z, rows.frequency[some], w, some.start, out)
        return out

    return thread_map(block, slices(len(rows), 16_384))


def refine(
    w: Array, source: Source, root: Array, prior: JointPrior, penalty: Array, steps: int = 3
) -> Array:
    """Polish the minimiser of ‖z - Φw‖² + Σ penalty u², given a ``root`` of ΦᵀΦ."""
    R, previous = ridge_factor(prior.pull(root), np.zeros(len(root)), penalty)[0], np.inf
    for _ in range(steps):
        parts = np.vstack([out for outs in source.scan(partial(_scores, w)) for out in outs])
        score = np.array([math.fsum(column) for column in parts.T])
        change = cho_solve((R, False), prior.pull(score) - penalty * prior.to_u(w))
        step = prior.step(change)
        size = np.linalg.norm(step * np.linalg.norm(root, axis=0))
        if not size < previous:
            break
        w, previous = w + step, size
        if np.all(np.abs(step) <= 1e-7 * np.abs(w)):  # the next would be below rounding
            break
    return w
