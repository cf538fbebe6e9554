"""A natural cubic spline, held as its values and its second derivatives at the knots.

That form keeps its digits when the knots' spacing varies by orders of magnitude (Green and
Silverman 1994, chapter 2).
"""

import numpy as np

from bayeslin.numerics.rows import Array

_DENSE_SPACING = 1 / 3  # of the mean spacing; that of the knots of a Normal column stays above it


def evaluate_spline_basis(x: Array, knots: Array) -> Array:
    """Return (rows, 2 · knots) that take values and second derivatives to f(x), linear outside."""
    left = np.clip(np.searchsorted(knots, x) - 1, 0, len(knots) - 2)
    spacing, row = np.diff(knots)[left], np.arange(len(x))
    share = (x - knots[left]) / spacing
    basis = np.zeros((len(x), 2 * len(knots)))
    for index, weight in ((left, 1 - share), (left + 1, share)):
        basis[row, index] = weight
        basis[row, len(knots) + index] = (np.clip(weight, 0, 1) ** 3 - weight) * spacing**2 / 6
    return basis


def build_spline_components(knots: Array) -> tuple[Array, Array]:
    """Return splines whose roughness is the sum of their weights' squares, and a constant and x.

    The roughness is ∫ ρ f″², with ρ = 1. Where the knots are dense, as near the low end of a skewed
    column, ρ falls as the cube of their spacing, so that the curve can change on that scale.
    """
    spacing, count = np.diff(knots), len(knots)
    local = np.convolve(np.pad(spacing, 1, mode="edge"), np.ones(3) / 3, mode="valid")
    rho = np.minimum(local / (_DENSE_SPACING * spacing.mean()), 1) ** 3

    def integrate_products(lengths: Array) -> Array:
        off_diagonal = np.diag(lengths[1:-1] / 6, 1)
        return np.diag((lengths[:-1] + lengths[1:]) / 3) + off_diagonal + off_diagonal.T

    second = np.linalg.inv(np.linalg.cholesky(integrate_products(rho * spacing))).T
    slopes = np.cumsum(np.pad(integrate_products(spacing) @ second, ((1, 0), (0, 0))), axis=0)
    values = np.cumsum(spacing[:, None] * (slopes - slopes[spacing.argmax()]), axis=0)
    line = np.pad(np.column_stack([np.ones(count), knots]), ((0, count), (0, 0)))
    return np.vstack([np.pad(values, ((1, 0), (0, 0))), np.pad(second, ((1, 1), (0, 0)))]), line
