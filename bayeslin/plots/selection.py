"""Choosing between models, and choosing how much to shrink."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayeslin.errors import BayeslinError, unused
from bayeslin.models.glm.ridge import ridge_path
from bayeslin.plots import style
from bayeslin.results.compare import compare
from bayeslin.results.posterior import PosteriorFit


def plot_compare(
    fits: Mapping[str, PosteriorFit] | pd.DataFrame, *, ax: Axes | None = None
) -> Figure:
    """Draw each model's gap in LOO score to the best, given the fits or `compare`'s table."""
    table = fits if isinstance(fits, pd.DataFrame) else compare(fits)
    panel, y = style.panel(ax, style.rows_size(table.index)), np.arange(len(table))
    panel.axvline(0, color=style.FAINT, lw=0.8)
    wide, narrow = (
        panel.hlines(
            y,
            table["elpd_diff"] - reach,
            table["elpd_diff"] + reach,
            color=style.POSTERIOR,
            lw=width,
        )
        for reach, width in ((2 * table["dse"], 1.2), (table["dse"], 3.5))
    )
    panel.plot(table["elpd_diff"], y, "o", color=style.POSTERIOR, mec="white", ms=8)
    style.name_rows(panel, table.index)
    panel.set(xlabel="LOO log score, less the best model's (higher is better)", ylabel="model")
    return style.finish(panel, [(narrow, "± 1 standard error"), (wide, "± 2")], ax is None)


def plot_ridge_path(path: xr.Dataset | Any, alphas: Any = None) -> Figure:
    """Draw the weights, the evidence and the leave-one-out error along ``alpha``.

    Give the result of `ridge_path`, or a model and ``alphas``.
    """
    if isinstance(path, xr.Dataset):
        unused("the path has its own.", alphas=alphas)
    else:
        if alphas is None:
            raise BayeslinError("Give the result of bl.ridge_path, or a model and alphas.")
        path = ridge_path(path, alphas)
    path = path.sortby("alpha")
    alpha, evidence = path["alpha"].values, path["log_evidence"].values
    proper = bool(np.isfinite(evidence).all())
    axes = style.panels(
        2 + proper, 1, (7.2, 5.6 + 1.8 * proper), sharex=True, height_ratios=[2, 1, 1][: 2 + proper]
    )[:, 0]
    w = path["w"].drop_sel(coef="Intercept", errors="ignore")
    order, entries = np.argsort(-np.abs(w.values).max(axis=0)), list[tuple[Any, str]]()
    for rank, j in enumerate(order):  # the largest weights are named
        named = rank < len(style.PALETTE)
        line = axes[0].plot(
            alpha,
            w.values[:, j],
            color=style.colour(rank) if named else "#CCCCCC",
            zorder=1 + named,
        )[0]
        entries += [(line, w["coef"].values[j])] * named
    axes[0].set(xscale="log", ylabel="MAP weight")
    for name, label, dashes in (("loo_mse", "leave-one-out", "-"), ("mse", "training", "--")):
        entries.append(
            (axes[-1].plot(alpha, path[name], dashes, color=style.INK)[0], f"{label} error")
        )
    axes[-1].set(xlabel="alpha, the precision of the slopes' prior", ylabel="mean squared error")
    best = [(axes[-1], np.nanargmin(path["loo_mse"].values), path["loo_mse"].values)]
    if proper:
        axes[1].plot(alpha, evidence, color=style.INK)
        axes[1].set_ylabel("log evidence")
        best.append((axes[1], evidence.argmax(), evidence))
    marks = [panel.plot(alpha[i], values[i], "D", color=style.MODE)[0] for panel, i, values in best]
    return style.finish(axes[0], [*entries, (marks[0], "best alpha")])
