"""Derived quantities: as labelled draws, and those as a table."""

import math
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin import limits
from bayeslin.errors import BayeslinError, number
from bayeslin.numerics.rows import Array
from bayeslin.results.intervals import Interval
from bayeslin.results.passes import label_array

_DRAWS = ("chain", "draw")


def describe(
    draws: xr.DataArray,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    *,
    ref_val: float | None = None,
) -> pd.DataFrame:
    """Summarise any draws, so that arithmetic in xarray can state a hypothesis.

    Parameters
    ----------
    ref_val : float, optional
        The value of no effect, such as 1 for a ratio. ``p_positive`` is then the probability of
        lying above it, and the estimate is the median.

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``sd``, ``lower``, ``upper`` and ``p_positive``, with a row for each entry of
        the dims other than ``chain`` and ``draw``. By default the estimate is the mean, so for a
        comparison such as ``a > b`` it is the probability. For ratios from `effects` it is the
        median. Draws that are all positive may be ratios, so without ``ref_val`` their table also
        has ``median`` and ``p_above_1``.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ species", penguins).sample()
    >>> gap = post["species[T.Gentoo]"] - post["species[T.Chinstrap]"]
    >>> bl.describe(gap)["p_positive"].item()
    1.0
    >>> ratio = (post["Intercept"] + post["species[T.Gentoo]"]) / post["Intercept"]
    >>> bl.describe(ratio, ref_val=1.5)["p_positive"].item()
    0.0
    """
    if not (
        isinstance(draws, xr.DataArray) and "draw" in draws.dims and draws.dtype.kind in "fiub"
    ):
        raise BayeslinError(
            'describe needs a DataArray of numbers over "draw", such as post["x"] or what '
            "draws=True gives. A point fit has no draws: use its summary(), or sample()."
        )
    others = [dim for dim in draws.dims if dim not in _DRAWS]
    ordered = draws.transpose(*others, ...)
    index = pd.Index([str(draws.name or "value")])
    if others:
        index = ordered.isel(dict.fromkeys(_DRAWS, 0), missing_dims="ignore").to_series().index
    values = ordered.values.reshape(len(index), -1).astype(float, copy=False)
    threshold = 0.0 if ref_val is None else number("ref_val", ref_val, -np.inf)
    is_indicator = np.isin(values, [0, 1]).all()
    use_median = (
        ref_val is not None or draws.attrs.get("estimate") == "median"
    ) and not is_indicator
    table = Interval.of(ci_prob, ci_kind).table(values, index, use_median)
    table["p_positive"] = _compute_probability_above(values, threshold)
    if ref_val is not None:
        table.attrs |= {"ref_val": threshold, "estimator": "median" if use_median else "mean"}
        table.columns.name += f", p_positive = P(> {threshold:g})"
    elif not (is_indicator or (values <= 0).any()):
        table["median"] = np.median(values, axis=1)
        table["p_above_1"] = _compute_probability_above(values, 1.0)
    return table


def _compute_probability_above(values: Array, threshold: float) -> Array:
    """Return P(value > threshold) for each row of (rows, draws); NaN if the row has a NaN."""
    return np.where(np.isnan(values).any(axis=1), np.nan, np.mean(values > threshold, axis=1))


def as_draws(values: Array, index: pd.Index, shape: tuple[int, ...], **attrs: Any) -> xr.DataArray:
    """Give each level of the index of (rows, draws) a dim. A combination that is absent is NaN."""
    coords: dict[str, Any] = dict(zip(_DRAWS, map(np.arange, shape), strict=True))
    codes = []
    for j, name in enumerate(index.names):
        own, levels = pd.factorize(index.get_level_values(j))
        while name in coords:
            name += "_"
        coords[name] = label_array(levels.tolist())
        codes.append(own)
    sizes = [values.shape[1], *(int(own.max()) + 1 for own in codes)]
    limits.ARRAY_CELLS.check(math.prod(sizes), f"The array of draws over {list(index.names)}")
    found = np.full(sizes, np.nan)
    found[:, *codes] = values.T
    return xr.DataArray(found.reshape(*shape, *found.shape[1:]), coords, list(coords), attrs=attrs)
