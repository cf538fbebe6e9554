"""A fit's smooths: each one's own curve, and its effective degrees of freedom."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from bayeslin.design.smooths import Smooth
from bayeslin.errors import BayeslinError
from bayeslin.formulas.smooths import smooth_columns
from bayeslin.numerics.rows import Array
from bayeslin.results.interface import Predictive, Values

if TYPE_CHECKING:
    from bayeslin.results.fit import Fit


def smooths_in(model: Predictive) -> list[Smooth]:
    """Return the model's smooths, and refuse if it has none."""
    if not (found := model.data.design.smooths):
        raise BayeslinError("The model has no smooths, such as s(x).")
    return found


def _weights(model: Predictive, values: Values, columns: Array | list[int], like: Smooth) -> Array:
    """Return the weights (draws, columns[, labels]) of some columns in a smooth's predictor."""
    every = model.data.design.coefficients
    variable = every[like.columns[0]].variable
    return values[variable][:, np.array(columns, int) - every.index(model.weights[variable][0])]


def curve(model: Predictive, values: Values, smooth: Smooth, x: Array) -> Array:
    """Return its share of the linear predictor at inputs ``x``, as (points[, labels], draws).

    It has mean zero over the training rows, unless it is the slope of a number in ``by``.
    """
    found = np.tensordot(
        smooth_columns(x, **smooth.state),
        _weights(model, values, smooth.columns, smooth).T,
        (1, -2),
    )
    lines = x - (0 if smooth.base else np.array(smooth.state["origin"]))
    for own, columns in zip(
        [*lines.T[: len(smooth.lines)], np.ones(len(x))], [*smooth.lines, smooth.base], strict=True
    ):
        found += np.multiply.outer(own, _weights(model, values, columns, smooth).sum(axis=1).T)
    return found


def degrees_of_freedom(fit: Fit) -> Array:
    """Return each smooth's: its line's, and the share of each weight's prior variance that is gone.

    That is the trace of its hat matrix. The variances are those given the smooths' sds, whose own
    part in the weights' spread is regressed out.
    """
    sd, found = fit.values["smooth_sd"], []
    if fit.shape:
        log_sd = np.log(sd) - np.log(np.median(sd, axis=0))
        moves, given = (
            fit.values,
            np.column_stack([np.ones(len(sd)), log_sd, np.exp(-np.maximum(log_sd, -1))]),
        )
    elif moves := fit.axes:
        given = moves["smooth_sd"] / sd
    else:
        return np.full(sd.shape[1], np.nan)
    spanned, sizes, _ = np.linalg.svd(given, full_matrices=False)
    spanned = spanned[:, sizes > 1e-9]
    count = max(fit.size - spanned.shape[1], 1) if fit.shape else 1
    for smooth, own in zip(fit.model.data.design.smooths, sd.T, strict=True):
        w = _weights(fit.model, moves, smooth.columns, smooth)
        z, contrasts = w.reshape(len(w), -1) / own[:, None], max(np.prod(w.shape[2:]) - 1, 1)
        left = (np.sum(z**2) - np.sum((spanned.T @ z) ** 2)) / count / contrasts
        found.append(smooth.most - min(left, len(smooth.columns)))
    return np.array(found)


def table(fit: Fit) -> pd.DataFrame:
    """Tabulate the smooths."""
    smooths = smooths_in(fit.model)
    if fit.method == "prior":
        raise BayeslinError("Degrees of freedom need a fit, and these are prior draws.")
    columns = {
        "edf": degrees_of_freedom(fit),
        "max_edf": [smooth.most for smooth in smooths],
        "smooth_sd": fit.values["smooth_sd"].mean(axis=0),
    }
    return pd.DataFrame(columns, pd.Index([smooth.label for smooth in smooths], name="smooth"))
