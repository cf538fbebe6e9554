"""Forms of the data that do not depend on the order of the rows.

A chain pairs its random numbers with rows, or with the rows of a matrix root. The MAP rests on a
chain with a fixed seed, so it is a function of the data only if those rows are unique.
"""

from dataclasses import replace

import numpy as np

from bayeslin.numerics.rows import Array, Rows


def _project_columns(matrix: Array, count: int) -> Array:
    """Return ``count`` fixed, generic combinations of the columns, each scaled to unit length."""
    norms = np.linalg.norm(matrix, axis=0)
    directions = np.random.default_rng(0).standard_normal((len(norms), count))
    return matrix @ (directions / np.where(norms > 0, norms, 1.0)[:, None])


def canonicalise_root(root: Array) -> Array:
    """Return ``Qᵀ root`` for an orthogonal Q, such that the result depends only on ``rootᵀ root``.

    A triangular root is not unique: its signs are arbitrary, and so are all rows below a dependent
    column. Generic combinations of the columns are independent up to the rank.
    """
    Q, R = np.linalg.qr(_project_columns(root, len(root)))
    return (Q * np.copysign(1.0, R.diagonal())).T @ root


def sort_rows(rows: Rows) -> Rows:
    """Sort by a generic combination of all fields, which rounding error cannot reorder."""
    fields = np.column_stack([rows.X, rows.y, rows.frequency, rows.offset, rows.beside])
    return rows[np.argsort(_project_columns(fields - fields.mean(axis=0), 1)[:, 0])]


def rotate_rows(rows: Rows) -> Rows:
    """Canonicalise `Statistics.few_rows`. The first row holds the means, and is unique already."""
    root = np.column_stack([rows.X, rows.y])
    root[1:] = canonicalise_root(root[1:])
    return replace(rows, dense=np.asfortranarray(root[:, :-1]), y=root[:, -1].copy())
