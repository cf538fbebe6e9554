"""Shares of the variance, in each draw: R² and the intraclass correlation."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import logsumexp

from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.fit import Fit
from bayeslin.results.groups import GroupedOutcomes
from bayeslin.results.interface import Outcomes
from bayeslin.results.passes import sum_rows


def _sums(outcomes: Outcomes, origin: float, offset: float | None, rows: Rows) -> Array:
    if offset is not None:
        rows = replace(rows, offset=np.full(len(rows), offset))
    mean = outcomes.mean(rows)
    if mean.ndim == 3:  # the moments of the class index, from (rows, classes, draws)
        index = np.arange(mean.shape[1], dtype=float)
        mean, variance = index @ mean, index**2 @ mean - (index @ mean) ** 2
    else:
        variance = outcomes.variance(replace(rows, trials=np.ones(len(rows))))
    terms = [np.ones(mean.shape), mean - origin, (mean - origin) ** 2, variance]
    return np.array([rows.cases @ term for term in terms])


def _moments(fit: Fit, offset: float | None = None) -> tuple[Array, Array, Array]:
    """Return the mean of the fitted means, their variance, and the mean variance of the noise.

    ``offset`` replaces that of every row.
    """
    data = fit.model.data
    origin = max(data.scan(lambda rows: rows.share.max(initial=-np.inf)))
    sums = partial(sum_rows, partial(_sums, fit.outcomes, origin, offset), width=fit.width)
    count, first, second, noise = np.sum(data.scan(sums), axis=0)
    explained = np.maximum(second - first**2 / count, 0) / (count - 1)
    return origin + first / count, explained, noise / count


def _sum_offsets(rows: Rows) -> Array:
    cases, offset = rows.cases, rows.offset
    return np.array([cases.sum(), cases @ offset, logsumexp(offset, b=cases)])


def _compute_mean_offset(fit: Fit) -> float | None:
    """Return the log of the mean exposure, or under other links the mean offset; if any."""
    if "offset" not in fit.model.data.design.vectors:
        return None
    counts, sums, log_exposures = np.transpose(fit.model.data.scan(_sum_offsets))
    if fit.model.has_exposure:
        return float(logsumexp(log_exposures) - np.log(counts.sum()))
    return float(sums.sum() / counts.sum())


def r2(fit: Fit, groups: str) -> Array:
    """Return the variance of the means under ``groups``, as a share of that of the outcomes."""
    if groups in ("new", "population"):
        raise BayeslinError(
            f'r2() does not take groups="{groups}", under which the groups explain nothing. Use '
            'groups="fitted" or groups="none".'
        )
    if len(fit.model.labels or ()) > 2 and "cutpoints" not in fit.values:
        raise BayeslinError(
            "r2() needs a numeric, binary or ordered response. Use score() or loo()."
        )
    own, offset = fit.under(groups), _compute_mean_offset(fit)
    _, explained, noise = _moments(fit, offset)
    part = explained if own is fit else _moments(own, offset)[1]
    return np.minimum(part / np.maximum(explained + noise, 1e-300), 1)


def _products(rows: Rows) -> list[Array]:
    return [rows.cases.sum(), *((own.values.T * rows.cases) @ own.values for own in rows.groups)]


def icc(fit: Fit) -> Array:
    """Return each grouping's share (groupings, draws) of the variance that ``w`` leaves."""
    outcomes = fit.outcomes
    if not (isinstance(outcomes, GroupedOutcomes) and outcomes.groups):
        raise BayeslinError("The intraclass correlation needs group effects, as in (1 | g).")
    cases, *products = map(sum, zip(*fit.model.data.scan(_products), strict=True))
    between = np.array(
        [
            np.einsum("dac,ab,dbc->d", own.root, ZZ / cases, own.root)
            for own, ZZ in zip(outcomes.groups, products, strict=True)
        ]
    )
    return between / (between.sum(axis=0) + outcomes.latent_variance(partial(_moments, fit)))
