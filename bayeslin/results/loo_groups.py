"""Leave-one-out for rows that all but set their level's weights, where importance sampling fails.

Such a row's ratio 1 / p(y | weights) is replaced by its mean over the level's weights given all
else. That mean is itself importance-sampled, from fresh points and the draw's own, which keeps the
ratio's expectation exact however few the points are, and takes away most of its variance.
"""

import numpy as np

from bayeslin.exact.quadrature import log_sum_exp
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.groups import GroupedOutcomes

_WIDTHS = (1.3, 4.0)  # of two proposals about the posterior; the third is the prior


def _log_normal(root: Array, b: Array) -> Array:
    """Return log Normal(b | 0, root rootᵀ) for b (points, coef, contrasts, draws), less 2π's."""
    z = np.einsum(
        "dab,kbrd->kard", np.broadcast_to(np.linalg.inv(root), (b.shape[-1], *root.shape[1:])), b
    )
    return -0.5 * np.einsum("kard,kard->kd", z, z) - b.shape[2] * np.linalg.slogdet(root)[1]


def integrated(
    outcomes: GroupedOutcomes, k: int, rows: Rows, each: int, rng: np.random.Generator
) -> Array:
    """Return log p(y | all but these weights) for the rows of one level of grouping k."""
    draws, (codes, Z) = outcomes.groups[k], rows.groups[k]
    own = draws.weights[codes[0]].astype(float)
    own = own[:, None] if draws.contrasts is None else draws.contrasts.T @ own
    # Sharp rows tie the level's weights to the rest of the predictor, so the proposals follow it.
    linear = outcomes.linear(rows)
    rest = (linear - np.einsum("ia,a...->i...", Z, draws.by_label(own))).reshape(-1, own.shape[-1])
    rest = np.column_stack([np.ones(own.shape[-1]), (rest - rest.mean(axis=1, keepdims=True)).T])
    centre = (rest @ np.linalg.lstsq(rest, own.reshape(-1, len(rest)).T, 1e-9)[0]).T.reshape(
        own.shape
    )
    flat = (own - centre).reshape(len(own), -1)
    covariance = flat @ flat.T / flat.shape[1]
    spread = np.linalg.cholesky(covariance + 1e-12 * np.diag(covariance.diagonal()))[None]
    parts = [(0.0, draws.root), *((centre, width * spread) for width in _WIDTHS)]
    # Each point's proposal is drawn, since the draw's own point must pass for one of them.
    noise = rng.standard_normal((each, *draws.shape))
    options = [
        at + np.einsum("dab,kbrd->kard", np.broadcast_to(root, draws.root.shape), noise)
        for at, root in parts
    ]
    b = np.choose(rng.integers(len(parts), size=(each, 1, 1, draws.shape[2])), options)
    b[0] = own
    log_proposals = np.array([_log_normal(root, b - at) for at, root in parts])
    eta = linear + np.einsum("ia,ka...->ki...", Z, draws.by_label(b - own))
    repeated = rows[np.tile(np.arange(len(rows)), each)]
    values = outcomes.log_likelihood_at(eta.reshape(-1, *eta.shape[2:]), repeated)
    values = np.fmax(values, -1e100).reshape(each, len(rows), -1)
    weights = log_proposals[0] - log_sum_exp(log_proposals, 0)
    others = np.einsum(
        "ij,kjd->kid", rows.frequency - np.diag(np.minimum(rows.frequency, 1)), values
    )
    without = weights[:, None] + others
    return log_sum_exp(without + values, 0) - log_sum_exp(without, 0)
