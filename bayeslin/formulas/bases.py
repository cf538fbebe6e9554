"""Transforms and basis functions φ(x) that remember their training state.

Each has three parts, over inputs ``x`` of shape (rows, inputs) with frequency weights ``f``:
``learn`` takes the user's options and returns the state as plain lists, ``apply`` turns inputs
and state into columns, and ``condense`` replaces a partition by a few weighted points from which
``learn`` finds the same state.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.special import expit

from bayeslin import limits
from bayeslin.errors import BayeslinError, number, unused, whole_number
from bayeslin.formulas.fourier import compute_fourier_columns, condense_fourier, learn_fourier
from bayeslin.formulas.smooths import condensed, learn_smooth, smooth_columns
from bayeslin.numerics.rows import Array

type State = dict[str, Any]
type Numbers = Sequence[float]


class Basis(NamedTuple):
    """A transform; see the module's description.

    One that is ``placed`` on the training rows' range does not serve for rows far beyond it. The
    weights of one that is ``penalised`` share a Normal prior whose sd is learned.
    """

    learn: Callable[..., State]
    apply: Callable[..., Array | dict[str, Array]]
    condense: Callable[..., tuple[Array, Array]]
    several_inputs: bool = False
    placed: bool = True
    penalised: bool = False


def _numbered(columns: Array, first: int = 1) -> dict[str, Array]:
    return {str(j): column for j, column in enumerate(columns.T, first)}


def _extremes(x: Array, f: Array, *_args: Any, **_options: Any) -> tuple[Array, Array]:
    return np.array([x.min(axis=0), x.max(axis=0)]), np.ones(2)


def _range(x: Array) -> tuple[Array, Array]:
    low, high = x.min(axis=0), x.max(axis=0)
    if (low == high).any():
        raise BayeslinError("its input is constant. Leave the term out.")
    return low, high


def _degree(degree: Any) -> int:
    limits.DEGREE.check(whole_number("degree", degree), "it")
    return int(degree)


def _recurrence(x: Array, f: Array, terms: int) -> tuple[list[float], list[float]]:
    """Run Stieltjes' procedure: bₖ₊₁ pₖ₊₁ = (x - aₖ) pₖ - bₖ pₖ₋₁, with Σ f pₖ² = 1.

    It stops early when there are too few distinct points.
    """
    origin = x[0]
    x = x - origin
    a, b = [], [float(np.sqrt(f.sum()))]
    previous, current = np.zeros_like(x), np.full_like(x, 1 / b[0])
    while True:
        a.append(float(f @ (x * current**2)))
        following = (x - a[-1]) * current - b[-1] * previous
        norm = float(np.sqrt(f @ following**2))
        if len(a) == terms or norm <= 1e-9 * np.abs(x).max():
            return [value + float(origin) for value in a], b
        b.append(norm)
        previous, current = current, following / norm


def _gauss_points(x: Array, f: Array, degree: int = 1, raw: bool = False) -> tuple[Array, Array]:
    """Return the Gauss rule of these rows, which has their moments up to 2 degree + 1."""
    a, b = _recurrence(x[:, 0], f, _degree(degree) + 1)
    nodes, vectors = eigh_tridiagonal(np.array(a), np.array(b[1:]))
    return nodes[:, None], f.sum() * vectors[0] ** 2


def _mean_and_spread(x: Array, f: Array, *_args: Any, **_options: Any) -> tuple[Array, Array]:
    return _gauss_points(x, f)


def _learn_center(x: Array, f: Array) -> State:
    return {"mean": float(np.average(x[:, 0], weights=f)), "sd": 1.0}


def _learn_scale(
    x: Array, f: Array, center: float = True, scale: float = True, ddof: float = 1
) -> State:
    """Take formulaic's options: each of the first two is learned, left out or a given number."""
    mean = _learn_center(x, f)["mean"] if center is True else number("center", center + 0, -np.inf)
    if scale is not True:
        return {"mean": mean, "sd": number("scale", 1 if scale is False else scale)}
    _range(x)
    variance = f @ (x[:, 0] - mean) ** 2 / number("the row count less ddof", f.sum() - ddof)
    return {"mean": mean, "sd": float(np.sqrt(variance))}


def _standardise(x: Array, mean: float, sd: float) -> Array:
    """(x - mean) / sd."""
    return (x[:, 0] - mean) / sd


def _learn_poly(x: Array, f: Array, degree: int = 1, raw: bool = False) -> State:
    degree = _degree(degree)
    if raw:
        return {"a": [0.0] * degree, "b": None}
    a, b = _recurrence(x[:, 0], f, degree + 1)
    if len(a) <= degree:
        raise BayeslinError(
            f"degree {degree} needs {degree + 1} distinct values, and there are {len(a)}. "
            "Lower the degree, or pass raw=True."
        )
    return {"a": a[:degree], "b": b}


def _poly(x: Array, a: Numbers, b: Numbers | None) -> dict[str, Array]:
    """Powers x, x², …, or the polynomials that are orthonormal over the training rows."""
    if b is None:
        return _numbered(x ** np.arange(1, len(a) + 1), first=0)  # numbered as formulaic does
    p = [np.zeros(len(x)), np.full(len(x), 1 / b[0])]
    for k in range(len(a)):
        p.append(((x[:, 0] - a[k]) * p[-1] - b[k] * p[-2]) / b[k + 1])
    return _numbered(np.array(p[2:]).T)


def _learn_grid(x: Array, f: Array, n: Any = None, width: Any = None, centers: Any = None) -> State:
    """Place n centres along each input's range, as wide as they are far apart."""
    inputs = x.shape[1]
    if centers is not None:
        unused("centers= gives their number.", n=n)
    else:
        n = 5 if n is None else n
        limits.COLUMNS.check(whole_number("n", n, least=2) ** inputs, "it")
        axes = np.linspace(*_range(x), n).T
        centers = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    centers = np.array(centers, float).reshape(-1, inputs)
    if width is None:
        spread = np.ptp(centers if np.ptp(centers, axis=0).all() else np.array(_range(x)), axis=0)
        width = spread / max(len(centers) ** (1 / inputs) - 1, 1)
    widths = [number("width", value) for value in np.broadcast_to(width, inputs).tolist()]
    return {"centers": centers.tolist(), "width": widths}


def _rbf(x: Array, centers: Sequence[Numbers], width: Numbers) -> dict[str, Array]:
    """exp(-‖(x - cⱼ) / s‖² / 2)."""
    distances = [np.sum(((x - centre) / width) ** 2, axis=1) for centre in centers]
    return _numbered(np.exp(-0.5 * np.array(distances)).T)


def _sigmoid(x: Array, centers: Sequence[Numbers], width: Numbers) -> dict[str, Array]:
    """1 / (1 + exp(-(x - cⱼ) / s))."""
    return _numbered(expit((x - np.ravel(centers)) / width))


def weighted_quantiles(x: Array, f: Array, shares: Array) -> Array:
    """Return what ``np.quantile`` would if each x were repeated f times."""
    order = np.argsort(x)
    ends = np.cumsum(f[order] / min(f.mean(), 1.0))
    place = shares * (ends[-1] - 1)
    below, above = (
        x[order][np.minimum(np.searchsorted(ends, np.floor(place) + step, "right"), len(x) - 1)]
        for step in (0, 1)
    )
    return below + (place % 1) * (above - below)


def _learn_bs(
    x: Array,
    f: Array,
    df: int | None = None,
    knots: Numbers | None = None,
    degree: int = 3,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    degree = _degree(degree)
    low = float(x.min() if lower_bound is None else lower_bound)
    high = float(x.max() if upper_bound is None else upper_bound)
    inner = np.sort(np.array([] if knots is None else knots, float).ravel())
    if df is not None:
        if knots is not None:
            raise BayeslinError("give df or knots, not both.")
        limits.COLUMNS.check(whole_number("df", df, least=degree), "it")
        inside = (low <= x[:, 0]) & (x[:, 0] <= high)
        shares = np.linspace(0, 1, df - degree + 2)[1:-1]
        inner = weighted_quantiles(x[inside, 0], f[inside], shares)
    if not (low < high and np.all((low < inner) & (inner < high))):
        raise BayeslinError(
            f"its knots must lie strictly inside the range, {low:g} to {high:g}. With many tied "
            "values, lower df or pass knots=[...]."
        )
    return {
        "knots": [low] * (degree + 1) + inner.tolist() + [high] * (degree + 1),
        "degree": degree,
    }


def _bs(x: Array, knots: Numbers, degree: int) -> dict[str, Array]:
    """B-splines without the first, each continued along its tangent past the range."""
    from scipy.interpolate import BSpline  # slow to import

    inside = np.clip(np.nan_to_num(x[:, 0]), knots[0], knots[-1])
    values = BSpline.design_matrix(np.append(inside, knots[0]), knots, _degree(degree))
    values = values.toarray()[:-1]  # SciPy needs at least one row
    # At an end only two splines have a slope, and the slopes cancel.
    below = np.minimum(x[:, 0] - knots[0], 0) * degree / (knots[degree + 1] - knots[0])
    above = np.maximum(x[:, 0] - knots[-1], 0) * degree / (knots[-1] - knots[-degree - 2])
    values[:, 1] += below
    values[:, -2] -= above
    values[:, -1] += above
    return _numbered(values[:, 1:])


def _learn_ns(
    x: Array,
    f: Array,
    df: int | None = None,
    knots: Numbers | None = None,
    *,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
) -> State:
    """Find the combinations of cubic B-splines that are straight at both ends, as R does."""
    from scipy.interpolate import BSpline  # slow to import

    if df is None and knots is None:
        raise BayeslinError("give df or knots. For a curve that chooses its own, use s(x).")
    df = None if df is None else whole_number("df", df) + 2
    t = _learn_bs(x, f, df, knots, lower_bound=lower_bound, upper_bound=upper_bound)["knots"]
    bends = BSpline(t, np.eye(len(t) - 4), 3)([t[0], t[-1]], nu=2)[:, 1:]
    return {"knots": t, "matrix": np.linalg.qr(bends.T, mode="complete")[0][:, 2:].tolist()}


def _ns(x: Array, knots: Numbers, matrix: Sequence[Numbers]) -> dict[str, Array]:
    """The natural cubic spline."""
    return _numbered(np.column_stack(list(_bs(x, knots, 3).values())) @ np.array(matrix))


def _smooth(x: Array, **state: Any) -> dict[str, Array]:
    return _numbered(smooth_columns(x, **state))


def _condense_bs(x: Array, f: Array, df: Any = None, *_: Any, **__: Any) -> tuple[Array, Array]:
    if df is not None:
        raise BayeslinError(
            "df= puts knots at quantiles, which one scan of a partitioned table cannot find. "
            "Pass knots=[...]."
        )
    return _extremes(x, f)


BASES = {
    "center": Basis(_learn_center, _standardise, _mean_and_spread, placed=False),
    "scale": Basis(_learn_scale, _standardise, _mean_and_spread, placed=False),
    "poly": Basis(_learn_poly, _poly, _gauss_points),
    "bs": Basis(_learn_bs, _bs, _condense_bs),
    "ns": Basis(_learn_ns, _ns, _condense_bs),
    "s": Basis(learn_smooth, _smooth, condensed, several_inputs=True, penalised=True),
    "rbf": Basis(_learn_grid, _rbf, _extremes, several_inputs=True),
    "sigmoid": Basis(_learn_grid, _sigmoid, _extremes),
    "fourier": Basis(learn_fourier, compute_fourier_columns, condense_fourier),
}
