"""The MAP against the posterior, and one model against another."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import ndtr, softmax

from bayeslin import limits
from bayeslin.errors import BayeslinError, unused
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results import loo
from bayeslin.results.containers import ResultTable
from bayeslin.results.intervals import Interval
from bayeslin.results.passes import map_rows, new_rows
from bayeslin.results.posterior import PosteriorFit
from bayeslin.results.prediction import STEP, roles_for


def require_posterior(fit: Any, caller: str) -> PosteriorFit:
    """Refuse anything but draws."""
    if not isinstance(fit, PosteriorFit):
        raise BayeslinError(
            f"{caller} needs the result of model.sample(); got {type(fit).__name__}."
        )
    return fit


def compare_map(
    post: PosteriorFit,
    data: Any = None,
    *,
    var_names: str | Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    offset: Any = None,
    groups: str = "fitted",
) -> pd.DataFrame:
    """Set the MAP and its Laplace approximation beside the full posterior.

    Parameters
    ----------
    post : PosteriorFit
    data : table, optional
        Compare the predicted means of these rows instead of the parameters. A plug-in
        probability that is more extreme than ``mean`` is overconfident.
    offset, groups
        As in ``predict``.

    Returns
    -------
    pandas.DataFrame
        ``map``, ``laplace_sd``, the posterior's ``mean``, ``sd``, ``lower`` and ``upper``, and
        ``shift = (map - mean) / sd``. For predictions, ``laplace_sd`` is by the delta method.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ species", penguins).sample()
    >>> list(bl.compare_map(post).columns)
    ['map', 'laplace_sd', 'mean', 'sd', 'lower', 'upper', 'shift']
    """
    post, interval = require_posterior(post, "compare_map"), Interval.of(ci_prob, ci_kind)
    if data is None:
        unused("it goes with data=.", offset=offset, groups=None if groups == "fitted" else groups)
        flat = post.shown(var_names)
        table = post.map.summary(var_names).set_axis(["map", "laplace_sd"], axis=1)
        full = interval.table(flat.to_numpy().T, flat.columns)
        table = table.join(full.rename(columns={"estimate": "mean"}))
    else:
        unused("data= compares predictions, not parameters.", var_names=var_names)
        table = _compare_predictions(post, data, offset, groups, interval)
    table["shift"] = ((table["map"] - table["mean"]) / table["sd"]).mask(table["sd"] == 0, 0.0)
    return interval.stated(table)


def _compare_predictions(
    post: PosteriorFit, data: Any, offset: Any, groups: str, interval: Interval
) -> pd.DataFrame:
    model, mode = post.under(groups).model, post.map
    index, stretches = new_rows(
        model.data, data, roles_for("mean"), model.data.design.given(offset=offset)
    )
    columns = ["map", "laplace_sd", "mean", "sd", "lower", "upper"]
    label_count = len(model.labels) if model.by_label else 1
    limits.RESULT_CELLS.check(len(index) * label_count * len(columns), "The comparison")
    draws, point, summariser = post.outcomes, mode.outcomes, post.summariser("mean", interval)
    nudged, plug_in = mode.nudged(), mode.summariser("mean", None)

    def block(rows: Rows) -> Array:
        at_mode = point.mean(rows)
        slopes = (nudged.mean(rows) - at_mode) / STEP if nudged else np.full(at_mode.shape, np.nan)
        mean, lower, upper = np.moveaxis(summariser(rows), -1, 0)
        sd = draws.mean(rows).std(axis=-1, ddof=1)
        return np.stack(
            [plug_in(rows)[..., 0], np.linalg.norm(slopes, axis=-1), mean, sd, lower, upper], -1
        )

    values = np.concatenate([map_rows(block, rows, 2 * post.width) for rows in stretches])
    if values.ndim == 3:
        index = pd.MultiIndex.from_product(
            [index.to_flat_index(), model.labels], names=["obs", "label"]
        )
    return pd.DataFrame(values.reshape(-1, len(columns)), index, columns)


def _observed(fit: PosteriorFit) -> tuple[pd.Index, Array, Array, Array]:
    """Return the rows' index, responses and weights, and a mask of the rows with point mass."""
    model = fit.model
    table, rows, _ = model.data.whole()
    y = np.array(model.labels, object)[rows.y.astype(int)] if model.labels else rows.y
    is_discrete = bool(model.labels) or model.data.design.support.whole
    return table.index, y, rows.frequency, is_discrete | (model.has_mass_at_zero & (rows.y == 0))


def _require_comparable(fits: Mapping[str, PosteriorFit]) -> Array:
    (first, reference), *others = fits.items()
    index, y, weights, has_mass = _observed(reference)
    for name, fit in others:
        other_index, other_y, other_weights, other_has_mass = _observed(fit)
        start = f"{first!r} and {name!r} cannot be compared:"
        responses = [f.model.data.design.formula.response.text for f in (reference, fit)]
        same_y = np.array_equal(y, other_y)
        positional = any(f.model.data.design.positional for f in (reference, fit))
        same_rows = len(y) == len(other_y) and (
            index.equals(other_index) or (positional and same_y)
        )
        if same_rows and not same_y and responses[0] != responses[1]:
            raise BayeslinError(
                f"{start} their responses are {responses[0]!r} and {responses[1]!r}, and densities "
                "of a differently transformed response are on different scales. Model the same "
                "response, for example with family='gamma' in place of log(y)."
            )
        if not (same_rows and same_y and np.array_equal(weights, other_weights)):
            raise BayeslinError(
                f"{start} they were fitted to different rows ({len(y):,} and {len(other_y):,}), "
                "responses or weights. Drop incomplete rows first, and fit both to the same table."
            )
        sides = (own.model.data.whole().rows.censored for own in (reference, fit))
        if np.ptp([np.zeros(len(y)) if own is None else own for own in sides], axis=0).any():
            raise BayeslinError(f"{start} they take different rows to be censored.")
        if mismatch_count := np.count_nonzero(has_mass != other_has_mass):
            raise BayeslinError(
                f"{start} for {mismatch_count:,} of the {len(y):,} rows, one gives probabilities "
                "(of a discrete response, or of a hurdle's zeros) and the other densities, which "
                "depend on the response's units. Compare their score() on held-out rows by RMSE "
                "instead."
            )
    return weights


def _stacking(pointwise: Array, weights: Array) -> Array:
    """Return the mixture of the models with the best LOO score (Yao et al. 2018).

    ArviZ's stacking takes no row weights, and on a million rows it returns its initial value.
    """
    density = np.exp(pointwise - pointwise.max(axis=0))

    def loss(logits: Array) -> tuple[float, Array]:
        shares = softmax(logits)
        mixed = shares @ density
        slope = density @ (weights / mixed)
        return -weights @ np.log(mixed), -shares * (slope - weights.sum())

    return softmax(minimize(loss, np.zeros(len(density)), jac=True, method="BFGS").x)


def compare(
    fits: Mapping[str, PosteriorFit], *, refit: bool = True, budget: float | None = None
) -> pd.DataFrame:
    """Rank models of the same rows by leave-one-out accuracy, the best first.

    ``refit`` and ``budget`` are those of ``loo``, for each model.

    Returns
    -------
    pandas.DataFrame
        ArviZ's table: ``rank``, ``elpd`` with its ``se``, the effective number of parameters
        ``p``, the gap to the best ``elpd_diff`` with its ``dse``, the chance ``p_worse`` that the
        gap is real, the stacking ``weight``, and whether LOO gave a ``warning``. ``diag_diff``
        marks where ``p_worse`` is not to be trusted: with under 100 rows, or a gap under 4.
        ``diag_elpd`` counts the rows where LOO is unreliable.

    Examples
    --------
    >>> terms = ["flipper_length_mm", "bill_depth_mm"]
    >>> fits = {x: bl.LinearRegression(f"body_mass_g ~ {x}", penguins).sample() for x in terms}
    >>> bl.compare(fits).index[0]
    'flipper_length_mm'
    """
    if not isinstance(fits, Mapping) or len(fits) < 2:
        raise BayeslinError("compare needs a dict of two or more fits: {'name': post, ...}.")
    weights = _require_comparable({k: require_posterior(v, "compare") for k, v in fits.items()})
    for fit in fits.values():
        fit.require_posterior("compare")
    records = [fit.loo(refit, budget=budget) for fit in fits.values()]
    import arviz_stats  # slow to import, and loo() has imported it safely

    table = arviz_stats.compare(dict(enumerate(records)), method="pseudo-BMA", round_to="none")
    records, entry_weights = [records[i] for i in table.index], loo.copies(weights)[1]
    pointwise = np.array([record.elpd_i.values / entry_weights for record in records])
    if (entry_weights != 1).any():  # ArviZ counts each entry of elpd_i as one observation
        table["dse"] = [loo.total_and_se(row - pointwise[0], entry_weights)[1] for row in pointwise]
        table["p_worse"] = ndtr(-table["elpd_diff"] / table["dse"])
    table["weight"] = _stacking(pointwise, entry_weights)
    table["warning"] = [record.warning for record in records]
    table["diag_elpd"] = table["diag_elpd"].str.encode("ascii", "ignore").str.decode("ascii")
    return ResultTable(table).set_axis(pd.Index(list(fits))[table.index])
