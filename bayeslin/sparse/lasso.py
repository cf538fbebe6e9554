"""Least squares with a lasso penalty on some weights, and a ridge penalty on the others."""

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.errors import muted
from bayeslin.numerics.moments import triangular
from bayeslin.numerics.rows import Array


def partial_lasso(A: Array, z: Array, precision: Array, kinked: Array, near: Array) -> Array:
    """Minimise ½ ‖z - A u‖² + Σ |u| over the ``kinked`` + ½ Σ precision u² over the rest.

    The rest are linear in the kinked ones, so they are projected out.
    """
    rest = ~kinked
    Q, R = np.linalg.qr(np.vstack([A[:, rest], np.diag(np.sqrt(precision[rest]))]))
    left = np.pad(np.column_stack([A[:, kinked], z]), ((0, rest.sum()), (0, 0)))
    inside = Q.T @ left
    left -= Q @ inside
    left = triangular(left) if len(left) > left.shape[1] else left
    u = np.empty(len(near))
    u[kinked] = _lasso(left[:, :-1], left[:, -1], near[kinked])
    u[rest] = solve_triangular(R, inside[:, -1] - inside[:, :-1] @ u[kinked])
    return u


def _lasso(X: Array, y: Array, near: Array) -> Array:
    """Find the zeros by scikit-learn's coordinate descent, and then the rest exactly."""
    from sklearn.exceptions import ConvergenceWarning  # slow to import
    from sklearn.linear_model import lasso_path

    first = 1.0 if near.any() else max(np.abs(y @ X).max(), 1.0)
    penalties = np.geomspace(first, 1, 2 + int(2 * np.log(first))) / len(y)
    with muted(ConvergenceWarning, ".*"):  # the caller repeats until nothing moves
        path = lasso_path(
            X, y, alphas=penalties, coef_init=near.copy(), tol=1e-12, precompute=False
        )
    return _polished(X, y, path[1][:, -1])


def _polished(X: Array, y: Array, u: Array) -> Array:
    """Solve for the weights that are not zero, dropping each one that would change its sign.

    Coordinate descent alone crawls along correlated columns.
    """
    while len(own := np.flatnonzero(u)):
        sizes = np.linalg.norm(X[:, own], axis=0)
        _, singular, axes = np.linalg.svd(X[:, own] / sizes, full_matrices=False)
        axes = axes[(real := singular > 1e-10 * singular[0])]
        pull = ((y - X @ u) @ X[:, own] - np.sign(u[own])) / sizes
        inside, reach = axes @ pull, 1.0
        step = (inside / singular[real] ** 2) @ axes
        if np.linalg.norm(unseen := pull - inside @ axes) > 1e-7 * np.linalg.norm(1 / sizes):
            step, reach = unseen, np.inf  # which lowers the penalty, and leaves the fit as it is
        step /= sizes
        room = np.divide(-u[own], step, out=np.full(len(own), np.inf), where=u[own] * step < 0)
        if room.min() >= reach:
            u[own] += step if reach == 1 else 0.0
            break
        u[own] += room.min() * step
        u[own[room.argmin()]] = 0.0
    return u
