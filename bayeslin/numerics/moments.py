"""The sufficient statistics of Gaussian models: count, means and a root of the scatter matrix."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.linalg import lapack

from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array

EPS = float(np.finfo(float).eps)
_SAFE_RCOND = 2e-4  # forming a Gram matrix squares the condition number


def triangular(matrix: Array) -> Array:
    """Return R of the QR factorisation."""
    height, width = matrix.shape
    if height <= 4 * width or width == 0:
        return np.linalg.qr(matrix, mode="r")
    return np.triu(lapack.dgeqrt(min(width, 16), matrix)[0][:width])


def reciprocal_condition(root: Array) -> float:
    """Estimate 1 / cond of a triangular matrix whose columns are scaled to unit length."""
    norms = np.linalg.norm(root, axis=0)
    if root.shape[0] != root.shape[1] or not norms.all():
        return 0.0
    return float(lapack.dtrcon(root / norms)[0])


@dataclass(frozen=True, eq=False)
class Moments:
    """Weighted moments of some columns, with ``rootᵀ root = Σ fᵢ (xᵢ - mean)(xᵢ - mean)ᵀ``."""

    count: float
    mean: Array
    root: Array

    @classmethod
    def of(cls, X: Array, z: Array, weights: Array) -> Moments:
        """Reduce the rows of ``[X z]``, through the Gram matrix where that is safe, else by QR."""
        height, width = len(X), X.shape[1] + z.shape[1]
        if not weights.any():
            return cls(0.0, np.zeros(width), np.zeros((0, width)))
        # Measuring from the first row makes constant columns exactly zero and spares the means.
        origin = np.concatenate([X[0], z[0]])
        reduce, size = partial(_reduce, X, z, weights, origin), _block_rows(width, True)
        tasks = slices(height, size * int(np.clip(height // (16 * size), 1, 8)))
        R = None
        if height > width:
            R = _safe_cholesky(np.sum(thread_map(partial(reduce, True), tasks), axis=0))
        if R is None:
            R = triangular(np.vstack(thread_map(partial(reduce, False), tasks)))
        return cls(float(weights.sum()), origin + R[0, 1:] / R[0, 0], R[1:, 1:])

    @classmethod
    def merge(cls, parts: Sequence[Moments]) -> Moments:
        """Combine the moments of disjoint sets of rows."""
        parts = [part for part in parts if part.count] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        counts = np.array([part.count for part in parts])
        shifts = np.array([part.mean for part in parts]) - parts[0].mean
        shift = counts @ shifts / counts.sum()
        between = np.sqrt(counts)[:, None] * (shifts - shift)
        root = triangular(np.vstack([*(part.root for part in parts), between]))
        return cls(float(counts.sum()), parts[0].mean + shift, root)

    @property
    def raw_root(self) -> Array:
        """A root of the uncentred matrix ``Σ fᵢ xᵢ xᵢᵀ``."""
        return np.vstack([np.sqrt(self.count) * self.mean, self.root])

    @cached_property
    def is_dummy(self) -> Array:
        """Marks the columns whose mean square is their mean, as that of zeros and ones is."""
        variance = np.einsum("ij,ij->j", self.root, self.root) / self.count
        return np.isclose(variance + self.mean**2, self.mean, 1e-9, 0)

    @property
    def scatter(self) -> Array:
        """The centred sums of squares and products."""
        return self.root.T @ self.root

    def __getitem__(self, columns: slice | Array) -> Moments:
        return Moments(self.count, self.mean[columns], self.root[:, columns])


def _block_rows(width: int, gram: bool) -> int:
    """QR needs its block in the cache. For the Gram matrix, long columns matter more."""
    return max(min(300_000 // width, 6250) if gram else 60_000 // width, 4 * width)


def _reduce(X: Array, z: Array, weights: Array, origin: Array, gram: bool, task: slice) -> Array:
    """Return the Gram matrix or the triangular factor of ``√f [1, X - origin, z - origin]``."""
    p, width, results = X.shape[1], len(origin) + 1, []
    size, padding = _block_rows(len(origin), gram), -width % 4 if gram else 0  # BLAS works in fours
    buffer = np.empty((min(size, task.stop - task.start), width + padding), order="F")
    buffer[:, width:] = 0.0
    for rows in slices(task.stop, size, task.start):
        block = buffer[: rows.stop - rows.start]
        block[:, 0] = 1.0
        np.subtract(X[rows], origin[:p], out=block[:, 1 : p + 1])
        np.subtract(z[rows], origin[p:], out=block[:, p + 1 : width])
        if (weights[rows] != 1).any():
            block *= np.sqrt(weights[rows, None])
        results.append(np.dot(block.T, block)[:width, :width] if gram else triangular(block))
    return np.sum(results, axis=0) if gram else triangular(np.vstack(results))


def _safe_cholesky(gram: Array) -> Array | None:
    varies = gram.diagonal() > 0
    factor, failed = lapack.dpotrf(gram[varies][:, varies])
    if failed or not reciprocal_condition(factor) > _SAFE_RCOND:
        return None
    R = np.zeros((len(factor), len(gram)))
    R[:, varies] = factor
    return R


def dependent_columns(root: Array) -> Array:
    """Mark the columns that take part in a linear dependence, to within rounding."""
    norms = np.linalg.norm(root, axis=0)
    if not len(norms) or (
        len(root) >= len(norms) and reciprocal_condition(triangular(root)) > 1e-9
    ):
        return np.zeros(len(norms), bool)
    _, singular, Vt = np.linalg.svd(root / np.where(norms > 0, norms, 1), full_matrices=False)
    spanned = Vt[singular > 200 * EPS * singular.max(initial=0)]
    return 1 - np.sum(spanned**2, axis=0) > 1e-9


def ridge_factor(Z: Array, z: Array, precision: Array) -> tuple[Array, Array]:
    """Return R and q such that ‖Z u - z‖² + Σ precision u² = ‖R u - q‖² + constant."""
    p = Z.shape[1]
    stacked = np.zeros((len(Z) + p, p + 1), order="F")
    stacked[: len(Z), :p], stacked[: len(Z), p] = Z, z
    stacked[len(Z) + np.arange(p), np.arange(p)] = np.sqrt(precision)
    factor = triangular(stacked)
    return factor[:p, :p], factor[:p, p]


def inverse_root(curvature: Array) -> tuple[Array, bool]:
    """Return L with L Lᵀ = curvature⁻¹, and whether the curvature was positive definite.

    If not, its eigenvalues count by their size, so that a Newton step still goes uphill.
    """
    if not len(curvature):
        return curvature, True
    factor, failed = lapack.dpotrf(curvature)
    if not failed:
        return lapack.dtrtri(factor)[0], True
    values, vectors = np.linalg.eigh(curvature)
    return vectors / np.sqrt(
        np.maximum(np.abs(values), 1e-12 * np.abs(values).max() + 1e-300)
    ), False
