"""Predictions set against outcomes: labels, scores and residuals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError
from bayeslin.exact.quadrature import log_sum_exp
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.groups import GroupedOutcomes
from bayeslin.results.new_groups import log_densities
from bayeslin.results.passes import decode, sum_rows
from bayeslin.results.prediction import Summariser


def _positions(threshold: float | None, by_label: bool, scores: Array) -> Array:
    """Return each row's class. Adding 0·score keeps an incomplete row NaN."""
    if by_label and threshold is None:
        return np.argmax(scores, axis=-1) + 0.0 * scores[..., 0]
    event = scores[..., 1] if by_label else scores
    return (event > (threshold or 0.0)) + 0.0 * event


def labels_of(labels: list[Any], threshold: float | None, by_label: bool, scores: Array) -> Array:
    """Turn probabilities or scores into the user's labels."""
    return decode(_positions(threshold, by_label, scores), labels)


def _log_mean_exp(values: Array) -> Array:
    return log_sum_exp(np.fmax(values, -1e300), axis=1) - np.log(values.shape[1])


def log_score(summariser: Summariser, rows: Rows) -> Array:
    """Return each row's log predictive density."""
    outcomes, new = summariser.exact or summariser.outcomes, rows.unseen
    found = _log_mean_exp(outcomes.log_likelihood(rows))
    if new.any() and isinstance(outcomes, GroupedOutcomes) and outcomes.groups[0].contrasts is None:
        found[new] = _log_mean_exp(log_densities(outcomes, rows[new]))
    return found


def outcome_sd(summariser: Summariser, rows: Rows) -> Array:
    """Return each outcome's standard deviation, with that of its group if it is new."""

    def variance(own: Summariser, rows: Rows) -> Array:
        # The median over draws stays finite where a few draws of nu allow no variance.
        found, new = np.median(own.outcomes.variance(rows), axis=-1), rows.unseen
        if new.any():
            found[new] += (own.outcomes.mean(rows[new]).var(axis=-1).T * rows.trials[new] ** 2).T
        return found

    return np.sqrt(summariser.by_kind_of_row(variance, rows))


def _sums(summariser: Summariser, threshold: float | None, rows: Rows) -> Array:
    """Return the weighted sums of 1, the log predictive density, and the hit or squared error."""
    estimate, scores = summariser(rows)[..., 0], np.zeros(len(rows))
    if summariser.kind == "mean" and len(rows):
        scores = summariser.by_kind_of_row(log_score, rows)
    if summariser.labels:
        fit = _positions(threshold, estimate.ndim == 2, estimate) == rows.y
    else:
        fit = (rows.y - estimate * rows.trials) ** 2
    return np.array([np.ones(len(rows)), scores, fit]) @ rows.frequency


def score(summariser: Summariser, threshold: float | None, data: Data) -> pd.Series:
    """Average over the rows. A summariser of linear scores gives no log score."""
    width = summariser.draws * len(summariser.labels or "1")
    parts = data.scan(partial(sum_rows, partial(_sums, summariser, threshold), width=width))
    count, scores, fit = np.sum(parts, axis=0)
    if not count:
        raise BayeslinError("There are no complete rows to score.")
    result = {"log_score": scores / count} if summariser.kind == "mean" else {}
    if "censored" in data.design.vectors:  # whose errors are not known
        return pd.Series(result)
    if summariser.labels:
        return pd.Series(result | {"accuracy": fit / count})
    return pd.Series(result | {"rmse": np.sqrt(fit / count)})


def require_observed(rows: Rows, what: str) -> None:
    """Refuse to take censored rows for observed ones."""
    if rows.censored is not None and rows.censored.any():
        raise BayeslinError(
            f"{what} needs each row's outcome, and some are censored. Check the fit with "
            "bl.plot_survival or bl.plot_ppc."
        )


def residuals(summariser: Summariser, pearson: bool, rows: Rows) -> Array:
    """Subtract the estimates. One linear score is set against the targets -1 and +1."""
    require_observed(rows, "residuals()")
    fitted = summariser(rows)[..., 0]
    if fitted.ndim == 2:
        observed = 1.0 * (rows.y[:, None] == np.arange(fitted.shape[1]))
    else:
        observed = 2 * rows.y - 1 if summariser.kind == "linear" else rows.y
    return (observed - fitted) / (outcome_sd(summariser, rows) if pearson else 1.0)
