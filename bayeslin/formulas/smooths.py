"""The basis of a penalised smooth, ``s(x)``: what a thin-plate spline adds to a line.

Along one input it is a natural cubic spline. Otherwise it is ``f(x) = Σ δⱼ R(x - κⱼ) + a line``,
for k knots κ, with the roughness δᵀ R δ. R(r) is r² log r over two inputs, and a Bernoulli
polynomial around a circle.

The columns are combinations of those functions whose roughness is the sum of their weights'
squares, so one Normal prior is the penalty. Over the training rows they are orthogonal to the line
and to each other, and their variances add up to 1. So the prior's sd, ``smooth_sd``, is how far a
curve typically strays from its line.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, number, whole_number
from bayeslin.formulas.cubic_spline import build_spline_components, evaluate_spline_basis
from bayeslin.numerics.rows import Array

_KNOTS = {1: 20, 2: 50}  # by the number of inputs
_MOST_POINTS = 2000  # that stand for the rows


def condensed(x: Array, f: Array, *_args: Any, **_options: Any) -> tuple[Array, Array]:
    """Return the distinct points in order; of many, evenly ranked ones that weigh for the rest."""
    order = np.lexsort(x.T[::-1])
    x, f = x[order], f[order]
    first = np.flatnonzero(np.append(True, np.diff(x, axis=0).any(axis=1)))
    kept = _evenly(len(first), _MOST_POINTS)
    starts = np.append(0, (kept[:-1] + kept[1:]) // 2 + 1)
    return x[first[kept]], np.add.reduceat(f, first[starts])


def _evenly(size: int, most: int) -> Array:
    return np.linspace(0, size - 1, min(size, most)).round().astype(int)


def _knots(x: Array, k: int) -> Array:
    """Take evenly ranked points or, over two inputs, each time the farthest from those taken."""
    if x.shape[1] == 1 or len(x) <= k:
        return x[_evenly(len(x), k)]
    taken, nearest = [0], np.full(len(x), np.inf)
    while len(taken) < k:
        nearest = np.minimum(nearest, np.sum((x - x[taken[-1]]) ** 2, axis=1))
        taken.append(int(np.argmax(nearest.round(9))))  # so that rounding breaks no tie
    return x[taken]


def _functions(x: Array, knots: Array, periodic: bool) -> Array:
    """Return the spline basis; or R at each knot, and then the functions with no roughness."""
    ones = np.ones((len(x), 1))
    if periodic:
        r = (x - knots.T) % 1
        return np.hstack([-((r * (1 - r)) ** 2), ones])
    if x.shape[1] == 2:
        squares = (x[:, :1] - knots[:, 0]) ** 2 + (x[:, 1:] - knots[:, 1]) ** 2
        return np.hstack([squares * np.log(squares + 1e-300), ones, x])
    return evaluate_spline_basis(x[:, 0], knots[:, 0])


def _build_components(knots: Array, periodic: bool) -> tuple[Array, Array]:
    """Return combinations of the `_functions`: those of roughness 1, and those that have none."""
    if knots.shape[1] == 1 and not periodic:
        return build_spline_components(knots[:, 0])
    at_knots, k = _functions(knots, knots, periodic), len(knots)
    free = at_knots.shape[1] - k
    if np.linalg.matrix_rank(at_knots[:, k:], 1e-7) < free:
        raise BayeslinError(
            "its points lie on a line, which leaves no surface. Use one of the columns."
        )
    allowed = np.linalg.qr(at_knots[:, k:], mode="complete")[0][:, free:]
    roughness, axes = np.linalg.eigh(allowed.T @ at_knots[:, :k] @ allowed)
    real = roughness > 1e-13 * roughness[-1]  # knots may all but coincide
    delta = allowed @ axes[:, real] / np.sqrt(roughness[real])
    return np.pad(delta, ((0, free), (0, 0))), np.eye(k + free, free, -k)


def learn_smooth(x: Array, f: Array, k: int | None = None, *, period: Any = None) -> Any:
    """Place at most k knots, and find the columns."""
    inputs, periodic = x.shape[1], period is not None
    if inputs > 2 - periodic:
        raise BayeslinError("s takes one or two columns, and with period= only one.")
    free = 1 if periodic else 1 + inputs
    k = _KNOTS[inputs] if k is None else whole_number("k", k, least=max(free + 1, 3))
    limits.KNOTS.check(k, "it")
    if periodic:  # rounded, so that x and x + period are one point
        origin, unit = np.zeros(1), np.array([number("period", period)])
        x, f = condensed((x / unit % 1).round(9) % 1, f)
    else:
        x, f = condensed(x, f)
        origin = f @ x / f.sum()
        unit = np.sqrt(f @ (x - origin) ** 2 / f.sum())
        x = (x - origin) / np.where(unit > 0, unit, 1)
    knots = _knots(x, k)
    if len(knots) <= free:
        raise BayeslinError(
            f"it needs {free + 1} distinct points, and has {len(knots)}. Write it as a plain term."
        )
    rough, line = _build_components(knots, periodic)
    rows = _functions(x, knots, periodic) * np.sqrt(f / f.sum())[:, None]
    matrix = rough - line @ np.linalg.lstsq(rows @ line, rows @ rough)[0]
    _, sizes, turn = np.linalg.svd(rows @ matrix, full_matrices=False)
    matrix = matrix @ turn.T / np.linalg.norm(sizes)
    state = {"origin": origin, "unit": unit, "knots": knots}
    state["matrix"] = matrix * np.where(_functions(knots[:1], knots, periodic) @ matrix < 0, -1, 1)
    return {name: own.tolist() for name, own in state.items()} | {
        "periodic": periodic,
        "points": len(x),
    }


def smooth_columns(
    x: Array,
    origin: Sequence[float],
    unit: Sequence[float],
    knots: Any,
    matrix: Any,
    periodic: bool,
    **_rest: Any,
) -> Array:
    """Return the columns, (rows, k less the line's)."""
    functions = _functions((x - origin) / np.array(unit), np.array(knots), periodic)
    return (np.array(matrix).T @ functions.T).T
