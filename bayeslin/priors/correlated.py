"""A Normal prior whose covariance is diagonal plus low rank, as a block."""

import numpy as np

from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import Block


def build_correlated_block(
    columns: Array, location: Array, widths: Array, loadings: Array, predictor: int
) -> Block:
    """Return the block of ``w = location + widths * b + loadings @ g``, for standard b and g.

    A width may be zero if the loadings determine that weight. The covariance is never formed.
    """
    loadings, determined = loadings[:, loadings.any(axis=0)], np.flatnonzero(widths == 0)
    width = np.where(widths > 0, widths, np.linalg.norm(loadings, axis=1))
    loadings = loadings / width[:, None]
    if len(determined):  # the covariance is I - E Eᵀ + loadings loadingsᵀ, for unit vectors E
        E = 1.0 * (np.arange(len(columns))[:, None] == determined)
        Q = np.linalg.qr(np.hstack([E, loadings]))[0]
        projector = np.diag(1.0 * (np.arange(Q.shape[1]) >= len(determined)))
        axes, stretch, _ = np.linalg.svd(np.hstack([projector, Q.T @ loadings]), False)
        axes = Q @ axes
    else:
        axes, lengths, _ = np.linalg.svd(loadings, full_matrices=False)
        stretch = np.hypot(1, lengths)
    return Block(columns, None, location, width, axes=axes, stretch=stretch, predictor=predictor)
