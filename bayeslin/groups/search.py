"""Newton's method by finite differences, for a smooth function of few variables."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from bayeslin.core.answers import NoModeError
from bayeslin.numerics.moments import inverse_root
from bayeslin.numerics.rows import Array

type Objective = Callable[[Array], Array]
"""From points (points, variables) to their values. The first point is the centre of the others."""

_STEP, _ROUGHEST = 1e-3, 0.05  # for differences: at first, and where rounding swamps those
_LONGEST = 1.5  # step along any axis


class Peak(NamedTuple):
    """A maximum, the curvature there, and the steps to it as (point, value, distance left)."""

    point: Array
    value: float
    curvature: Array
    path: list[tuple[Array, float, float]]


def covariance_root(curvature: Array) -> Array:
    """Return L with L Lᵀ Laplace's covariance, mended so that no sd on the log scale is above 3."""
    values, axes = np.linalg.eigh(curvature)
    return np.linalg.cholesky((axes / np.maximum(np.abs(values), 1 / 9)) @ axes.T)


@cache
def _stencil(size: int) -> Array:
    axes, (a, b) = np.eye(size), np.triu_indices(size, 1)
    return np.vstack([np.zeros(size), axes, -axes, axes[a] + axes[b]])


def differences(
    f: Objective, point: Array, second: bool = True, h: float = _STEP
) -> tuple[float, Array, Array]:
    """Return the value, the gradient and the curvature; unless ``second``, only its diagonal."""
    size = len(point)
    values = f(point + h * _stencil(size)[: None if second else 2 * size + 1])
    up, down, both = np.split(values[1:] - values[0], [size, 2 * size])
    curvature = np.diag(-(up + down))
    if second:
        a, b = np.triu_indices(size, 1)
        curvature[a, b] = curvature[b, a] = up[a] + up[b] - both
    return float(values[0]), (up - down) / (2 * h), curvature / h**2


@np.errstate(all="ignore")
def climb(
    f: Objective,
    point: Array,
    tol: float,
    reach: Array | float = 25.0,
    curvature: Array | None = None,
    max_iter: int = 200,
) -> Peak:
    """Go uphill until the peak is within ``tol`` sds, staying within ``reach`` of the start.

    Given a ``curvature``, it is updated by BFGS, which takes far fewer values.
    """
    low, high, path, updating = point - reach, point + reach, [], curvature is not None
    h, step, before = _STEP, np.zeros(len(point)), np.zeros(len(point))
    for _ in range(max_iter):
        value, gradient, found = differences(f, point, not updating, h)
        if not np.isfinite(found).all():
            raise NoModeError("The log posterior is not finite near its mode. Check the priors.")
        if curvature is None or not updating:
            curvature = found
        elif (change := before - gradient) @ step > 0:
            expected = curvature @ step
            curvature = curvature + np.outer(change, change / (change @ step))
            curvature -= np.outer(expected, expected / (expected @ step))
        free = np.where(gradient > 0, point < high, point > low)
        root = inverse_root(curvature[free][:, free] + 1e-7 * np.eye(free.sum()))[0]
        distance, step = float(np.linalg.norm(gradient[free] @ root)), np.zeros(len(point))
        path.append((point, value, distance))
        step[free] = root @ (gradient[free] @ root)
        step *= min(1.0, _LONGEST / max(np.abs(step).max(initial=0), 1e-300))
        if distance < tol:
            return Peak(point, value, curvature, path)
        for _ in range(12):
            there = np.clip(point + step, low, high)
            if f(there[None])[0] > value:
                break
            step /= 3
        else:  # rounding hides any further gain
            if distance < 0.03 or (h > _ROUGHEST and distance < 1):
                return Peak(point, value, curvature, path)
            if h > _ROUGHEST:
                break
            h, there = 4 * h, point
        point, step, before = there, there - point, gradient
    raise NoModeError(
        "The search for the groups' scales did not settle. Raise max_iter, simplify the group "
        "terms, or use sample(), which needs no mode."
    )
