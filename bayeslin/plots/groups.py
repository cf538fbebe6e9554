"""Partial pooling: each level's weights beside what its own rows alone would say."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin.errors import BayeslinError, listed
from bayeslin.numerics.rows import Array
from bayeslin.plots import style
from bayeslin.plots.shown import require_fit
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.point import PointFit
from bayeslin.results.posterior import PosteriorFit

_MOST_NAMED, _MOST_DRAWN, _MOST_PANELS = 60, 400, 8


def _estimates(fit: Fit, variable: str, interval: Interval) -> tuple[Array, Array, Array]:
    """Return the levels to draw, and their estimates and bounds (2, levels, ...)."""
    values = fit.values[variable]
    mean = values.mean(axis=0)
    order = np.argsort(mean.reshape(len(mean), -1)[:, 0])
    drawn = order[np.linspace(0, len(order) - 1, min(len(order), _MOST_DRAWN)).round().astype(int)]
    if isinstance(fit, PointFit):
        values = values + fit.deviations[variable]
    return drawn, mean[drawn], interval.bounds(np.moveaxis(values[:, drawn], 0, -1))


def _unpooled(fit: Fit, group: str) -> Array | None:
    data = fit.model.data
    if data.lazy or not data.parts or (isinstance(fit, PosteriorFit) and fit.is_prior):
        return None
    return fit.model.unpooled(
        {k: v.mean(axis=0, keepdims=True) for k, v in fit.values.items()}, group
    )


def plot_groups(
    fit: Fit,
    group: str | None = None,
    *,
    coefs: str | Sequence[str] | None = None,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw each level's interval, sorted, beside its unpooled estimate.

    Both are differences from ``w``. The unpooled one maximises the likelihood of that level's rows,
    with everything else at its estimate. A level has none if it has too few rows, or one outcome.
    ``group`` may be left out if there is only one, and ``coefs`` picks the panels.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ sex + (1 | island)", penguins).sample()
    >>> bl.plot_groups(post, "island").axes[0].get_ylabel()
    'island'
    """
    variables, interval = require_fit(fit).model.group_variables, Interval.of(ci_prob, ci_kind)
    group = next(iter(variables)) if group is None and len(variables) == 1 else str(group)
    weights = fit.group_weights(group)
    names = weights["coef"].values.tolist()
    chosen = names if coefs is None else [coefs] if isinstance(coefs, str) else list(coefs)
    if not chosen or set(chosen) - set(names):
        raise BayeslinError(
            f"coefs has {listed(chosen)}; what varies by {group!r} is {listed(names)}."
        )
    labels = [(k,) for k in range(weights.sizes["label"])] if "label" in weights.dims else [()]
    shown = [(names.index(coef), *label) for coef, label in product(chosen, labels)]
    if len(shown) > _MOST_PANELS:
        raise BayeslinError(f"{len(shown)} panels are too many. Choose some with coefs=.")
    (drawn, mean, bounds), alone = (
        _estimates(fit, variables[group], interval),
        _unpooled(fit, group),
    )
    order, y, named = (
        np.argsort(-mean[:, *shown[0]]),
        np.arange(len(drawn)),
        len(drawn) <= _MOST_NAMED,
    )
    levels = weights["level"].values[drawn][order].tolist()
    width, height = style.rows_size(levels) if named else (6.2, 6.5)
    axes = style.panels(
        1, len(shown), (width + 2.6 * (len(shown) - 1), height + 0.5), ax, sharey=True
    )[0]
    entries: dict[str, Any] = {}
    lacking = np.zeros(len(drawn), bool)
    for panel, at in zip(axes, shown, strict=True):
        panel.axvline(0, color=style.FAINT, lw=0.8)
        lines = panel.hlines(
            y, *bounds[:, order][:, :, *at], color=style.POSTERIOR, lw=1.5 if named else 0.5
        )
        dots = panel.plot(
            mean[order][:, *at], y, "o", color=style.POSTERIOR, ms=4.5 if named else 1.5
        )[0]
        entries[f"partly pooled, {interval}"] = lines, dots
        if alone is not None:
            own = alone[drawn][order][:, *at]
            lacking |= np.isnan(own)
            entries["unpooled"] = panel.plot(own, y, "x", color=style.MODE, ms=5 if named else 2.5)[
                0
            ]
        title = ", ".join([names[at[0]], *(str(weights["label"].values[k]) for k in at[1:])])
        panel.set_xlabel(style.wrapped(title, 30) + "\ndifference from w")
    if named:
        style.name_rows(axes[0], levels)
    else:
        axes[0].set(yticks=[], ylim=(len(y), -1))
    total = weights.sizes["level"]
    axes[0].set_ylabel(style.wrapped(group, 40) + f" ({total:,} levels, sorted)" * (not named))
    remark = f"{len(drawn)} evenly ranked levels are drawn. " * (len(drawn) < total)
    style.note(
        axes[0], remark + f"No unpooled estimate for {lacking.sum()} of them. " * int(lacking.any())
    )
    return style.finish(axes[0], [(handle, label) for label, handle in entries.items()], ax is None)
