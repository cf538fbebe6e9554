"""The default prior of one linear predictor's weights: Normal(0, P⁻¹) for the slopes, with

    P = Σᵢ aᵢ (xᵢ - x̄)(xᵢ - x̄)ᵀ,    aᵢ = 1.5 (1 - ½ / m) φᵢ hᵢ tanh(dᵢ / 2) / (2 dᵢ s²).

hᵢ is row i's leverage at the mode, m = Σ hᵢ the rank, and dᵢ the distance of its linear predictor
from the mean, in units s. At φᵢ = 1 it offsets the bias of a balanced logit's MLE, as Firth's prior
does. Rare events, counts and least squares have no such bias, and take the `compute_least_share`.
"""  # noqa: D400

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from bayeslin.numerics.level_moments import LevelMoments, RowWeights, sum_by_level
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.defaults import WIDTH, Defaults

if TYPE_CHECKING:
    from bayeslin.families.links import Link

_STRENGTH = 1.5 / 4  # Firth's is 1 / 4, and a posterior mean lies further out than the mode
_MAX_RANK = 100  # past which an indexed factor's levels and the slopes beside it widen no further
_GROUP_SD = 10.0  # in units, of the group effects that the pseudo-observations share


def compute_least_share(link: Link, parameter_count: int, is_indexed: bool) -> float:
    """Return the φ that holds a level with no events, and biases no slope by a standard error."""
    count = max(parameter_count - 0.5, 1)
    return (1 if link.has_units else min(count, _MAX_RANK if is_indexed else count) ** 0.5) / count


class RowShares(NamedTuple):
    """φ: ``usual``, but ``constant`` where the weights ``indicator`` give ``eta ≥ 1``."""

    usual: float
    constant: float
    indicator: Array


def weigh_pseudo_observations(
    information: LevelMoments,
    weigh: RowWeights,
    w: Array,
    unit: float,
    shares: RowShares,
    rows: Rows,
) -> Array:
    """Return φᵢ hᵢ tanh(dᵢ / 2) / (dᵢ / 2), given the moments of rows weighted by ``weigh``."""
    squares = (
        information.compute_linear(w, rows) - information.describe_linear(w)[0][:, None]
    ) ** 2
    half, share = np.sqrt(squares.mean(axis=0)) / (2 * unit) + 1e-100, np.array(shares.usual)
    if shares.indicator.any():
        is_constant = information.compute_linear(shares.indicator, rows)[0] > 0.5
        share = np.where(is_constant, shares.constant, share)
    return share * weigh(rows) * information.compute_variance(rows) * np.tanh(half) / half


def limit_level_sd(pseudo: LevelMoments, information: LevelMoments) -> LevelMoments:
    """Hold each indexed level as firmly as one with no events at `_MAX_RANK`, for HMC's sake.

    That prior applies at the mean of the level's information, where it exerts no pull on a slope.
    """
    least = 0.55 * _MAX_RANK**-0.5 * bool(pseudo.columns.level_count)  # at d = 3.3
    is_held = (pseudo.totals > 0) & (pseudo.totals < least)
    means = np.where(is_held[:, None], information.means, pseudo.means)
    return replace(pseudo, totals=np.where(is_held, least, pseudo.totals), means=means)


def _compute_group_root(
    pseudo: LevelMoments, precision: float, rows: Rows, a: Array, groupings: list[int]
) -> Array:
    """Return a root of the covariance that shared group effects of this precision add to P⁻¹."""
    Z, roots = pseudo.whiten(rows), []
    for codes, values in (rows.groups[j] for j in groupings):
        constant = np.ptp(values, axis=0) == 0
        for z in (values - a @ values / a.sum() * constant.any() * ~constant).T:
            z = z / (np.sqrt(a @ z**2 / a.sum()) or 1.0)
            sums = sum_by_level(codes, (a * z)[:, None] * np.column_stack([z, Z]), codes.max() + 1)
            between = sums[:, 1:] / np.sqrt(sums[:, :1] + precision)
            share, axes = np.linalg.eigh(between.T @ between)
            roots.append(pseudo.inverse_root[0] @ axes * np.sqrt(np.abs(share / (1 - share))))
    return np.hstack(roots)


def set_weights_prior(
    defaults: Defaults,
    pseudo: LevelMoments,
    total: float,
    unit: float,
    groups: tuple[Rows, Array, list[int]] | None = None,
) -> Defaults:
    """Set the prior of the columns of ``pseudo``, whose weights would add up to ``total`` at φ = 1.

    A direction that no row determines gets the smallest variance of those that the rows do.
    """
    scale = unit * np.sqrt(total / (_STRENGTH * max(pseudo.rank - 0.5, 1)))
    columns, (root, singular), sd = pseudo.columns, pseudo.inverse_root, pseudo.sd
    slopes, levels, shares = columns.slopes, columns.levels, pseudo.shares[:-1]
    largest = np.max(singular, initial=np.sqrt(pseudo.total))
    dense_sd = np.where(sd > 0, sd, np.where(pseudo.center, np.abs(pseudo.center), 1.0))
    dense_widths = np.where(sd > 0, scale / largest, WIDTH * unit) / dense_sd
    root = scale * root * np.sqrt(1 - (singular / largest) ** 2)
    if groups:
        precision = (scale / (_GROUP_SD * unit)) ** 2
        root = np.hstack([root, scale * _compute_group_root(pseudo, precision, *groups)])
    level_sd = scale * np.sqrt(pseudo.inverse_totals)
    level_sd[level_sd == 0] = WIDTH * unit
    widths, center, effective_sd = (
        part.copy() for part in (defaults.widths, defaults.center, defaults.effective_sd)
    )
    if columns.level_count:  # weight j is bⱼ - b₀ - (x̄ⱼ - x̄₀)·slopes, for the baseline 0
        root, dense_widths = np.column_stack([root, np.diag(dense_widths), 0 * sd]), 0 * sd
    loadings = np.zeros((len(widths), root.shape[1]))
    loadings[slopes], loadings[levels] = root, (pseudo.means[-1] - pseudo.means[:-1]) @ root
    loadings[levels, -1:] -= level_sd[-1] * columns.intercept
    loadings[levels] *= shares[:, None] > 0
    widths[slopes], widths[levels] = dense_widths, level_sd[:-1]
    center[slopes], center[levels] = pseudo.center, shares * columns.intercept
    level_variance = shares * (1 - shares * columns.intercept)
    effective_sd[slopes], effective_sd[levels] = dense_sd, np.sqrt(level_variance + (shares == 0))
    if columns.intercept:  # wider than what the pseudo-observations imply for their mean
        widths[columns.span.start] = max(WIDTH * unit, scale * np.sqrt(2 / pseudo.total))
    others = defaults.loadings.copy()
    others[columns.span] = 0
    loadings = np.hstack([others[:, others.any(axis=0)], loadings])
    return replace(
        defaults, widths=widths, loadings=loadings, center=center, effective_sd=effective_sd
    )
