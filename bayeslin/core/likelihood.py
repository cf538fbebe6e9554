"""The passes over the rows. Each is a sum over blocks, so it runs unchanged on any partition."""

from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import add

import numpy as np

from bayeslin.numerics.kernel import (
    LANES,
    Kernel,
    compiled_derivatives,
    compiled_totals,
    compiled_values,
)
from bayeslin.numerics.parallel import Progress, slices, thread_map
from bayeslin.numerics.rows import Array, Rows

_MANY_ROWS = 20_000  # enough to repay compiling a loop
_STEP = 1e-5  # in a log scale, for differencing its analytic gradient


def pointwise(kernel: Kernel, w: Array, scales: Array, rows: Rows) -> Array:
    """Return log densities (draws, rows) for ``w`` (draws, predictors, p), less the constant."""
    eta = rows.linear(w.reshape(-1, w.shape[2]), slice(None, None, w.shape[1]))
    return densities(kernel, eta.reshape(*w.shape[:2], len(rows)), scales, rows)


def densities(kernel: Kernel, eta: Array, scales: Array, rows: Rows) -> Array:
    """Do the same for ``eta`` (draws, predictors, rows), which may be overwritten."""
    out = np.empty((len(eta), len(rows)))
    compiled_values(kernel)(eta, *kernel.inputs(rows), scales, out, np.empty(len(rows)))
    return out


@np.errstate(all="ignore")
def compute_row_curvature(
    kernel: Kernel, w: Array, scales: Array, contrasts: Array, rows: Rows
) -> Array:
    """Return minus each row's Hessian in the linear predictors, (contrasts, contrasts, rows)."""
    out, inputs = np.empty((3 * len(w), len(rows))), kernel.inputs(rows)
    compiled_derivatives(kernel)(rows.linear(w, slice(1)), *inputs, rows.frequency, scales, out)
    return kernel.bend(out[len(w) :], rows.frequency, contrasts)


def accurate(kernel: Kernel, rows: Rows) -> Kernel:
    """Return the kernel, unsplit if the sums of its parts would be too large to cancel cleanly."""
    return (
        kernel._replace(parts=None) if kernel.parts and rows.frequency @ rows.y > 1e10 else kernel
    )


def distinct_outcomes(rows: Rows) -> Rows:
    """Return a row for each distinct ``y``, with no predictor, for the second of `Kernel.parts`."""
    y, places = np.unique(rows.y, return_inverse=True)
    plain = Rows.plain(np.zeros((len(y), 1)), y)
    return replace(plain, frequency=np.bincount(places, rows.frequency))


def plain_totals(kernel: Kernel, w: Array, scales: Array, rows: Rows) -> Array:
    """Return the log likelihood of a few draws, as the sum of `pointwise`."""

    def task(some: slice) -> Array:
        with np.errstate(all="ignore"):
            return pointwise(kernel, w, scales, rows[some]) @ rows.frequency[some]

    return sum(thread_map(task, slices(len(rows), 4096)), np.zeros(len(w)))


def totals(
    kernel: Kernel, v: Array, scales: Array, frame: tuple[Array, Array], dtype: type, rows: Rows
) -> Array:
    """Return the log likelihood of many draws in one pass, with products in this precision.

    The weights are ``origin + v @ basisᵀ``, for the ``frame`` (origin, basis). The columns are
    turned to that basis first, so that the products do not cancel.
    """
    scales = scales.astype(dtype).astype(float)  # so that every term sees the same values
    if (kernel := accurate(kernel, rows)).parts:
        none, v_none = (np.zeros((1, 1)), np.zeros((1, 1))), np.zeros((len(v), 1, 1))
        of_y = totals(kernel.parts[1], v_none, scales, none, float, distinct_outcomes(rows))
        return totals(kernel.parts[0], v, scales, frame, dtype, rows) + of_y
    (draws, predictors, p), run = v.shape, compiled_totals(kernel)
    padded = np.zeros((draws + -draws % 4, predictors, p + -p % 4), dtype)
    both, result = np.ones((len(padded), kernel.scales)), np.zeros(len(padded))
    padded[:draws, :, :p], both[:draws] = v, scales

    def task(table: Array, some: slice) -> None:
        run(padded[some], both[some], table, result[some])

    # Each draw's sum runs over the rows in order, whatever the number of threads.
    spans = slices(len(rows), 2**15)
    cells = draws * predictors * min(len(rows), 2**15)
    tasks = 1 if cells < 300_000 else 2 * min(1 + cells // 2_000_000, 1 + draws // 256)
    size = 4 * -(-len(padded) // (4 * tasks))
    with Progress(len(spans), "Scoring proposals") as bar:
        for done, span in enumerate(spans, 1):
            table = _table(kernel, rows[span], *frame, dtype)
            thread_map(partial(task, table), slices(len(padded), size), "Scoring proposals")
            bar.show(done)
    return result[:draws]


def _table(kernel: Kernel, rows: Rows, origin: Array, basis: Array, dtype: type) -> Array:
    """Lay rows out for `compiled_totals`, padded with weightless copies of the first."""
    n = len(rows)
    head = 3 + len(origin)
    table: Array = np.empty((head + len(basis), n + -n % LANES), dtype)
    with np.errstate(over="ignore"):
        table[:3, :n] = *kernel.inputs(rows), rows.frequency
        table[3:head, :n] = rows.linear(origin, slice(1))
        table[head:, :n] = basis.T @ rows.X.T
    table[:, n:] = table[:, :1]
    table[2, n:] = 0
    return table


@dataclass(frozen=True)
class Expansion:
    """A value with its gradient and, if asked for, its curvature (minus the Hessian)."""

    value: float
    gradient: Array
    curvature: Array

    def __add__(self, other: Expansion) -> Expansion:
        return Expansion(
            self.value + other.value,
            self.gradient + other.gradient,
            self.curvature + other.curvature,
        )


def expand(
    kernel: Kernel,
    w: Array,
    scales: Array,
    free: list[int],
    basis: Array | None,
    second: bool,
    rows: Rows,
) -> Expansion:
    """Expand the log likelihood about ``w`` (predictors, p), in the weights and free log scales.

    With a ``basis``, derivatives are in the coefficients of ``X @ basis``: for ill-conditioned
    columns, changing basis after the products were summed would be too late.
    """
    size, height = w.size + len(free), max(240_000 // w.size, 256)
    derivatives, many = compiled_derivatives(kernel), len(rows) > _MANY_ROWS
    if not len(rows):
        return Expansion(0.0, np.zeros(size), np.zeros((size, size) if second else 0))

    def over(some: Rows) -> Expansion:
        eta, (y, m) = some.linear(w, slice(1)), kernel.inputs(some)
        Xt = some.X.T if basis is None else basis.T @ some.X.T

        def at(scales: Array) -> tuple[float, Array, Array]:
            out, own = np.empty((3 * len(w), len(y))), eta.copy() if free and len(w) > 1 else eta
            value, in_scales = derivatives(own, y, m, some.frequency, scales, out)
            gradient = np.append(out[: len(w)] @ Xt.T, [in_scales[j] for j in free])
            return value, gradient, out[len(w) :]

        value, gradient, bends = at(scales)
        if not second:
            return Expansion(value, gradient, np.zeros(0))
        curvature = np.empty((size, size))
        curvature[: w.size, : w.size] = kernel.gram(Xt, bends, some.frequency, many)
        for place, j in enumerate(free, w.size):
            moved = scales * np.exp(_STEP * (np.arange(len(scales)) == j))
            curvature[place] = curvature[:, place] = (gradient - at(moved)[1]) / _STEP
        return Expansion(value, gradient, curvature)

    def task(span: slice) -> Expansion:
        with np.errstate(all="ignore"):
            return reduce(add, (over(rows[part]) for part in slices(span.stop, height, span.start)))

    span = height * min(max(len(rows) // (8 * height), 1), 32)
    return reduce(add, thread_map(task, slices(len(rows), span), "Finding the mode"))
