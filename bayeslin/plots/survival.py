"""Survival curves: the model's, against Kaplan-Meier's of the same rows."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from bayeslin.numerics.rows import Array, Rows
from bayeslin.plots import style
from bayeslin.plots.shown import Shown, some_draws
from bayeslin.results.columns import crossed
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import PROBABILITY, Interval
from bayeslin.results.paper import estimator
from bayeslin.results.quantities import Survival, checked_times

_POINTS, _MOST_ROWS = 60, 1000


def kaplan_meier(rows: Rows) -> tuple[Array, Array]:
    """Return the distinct times, and the estimate of P(y > t) at each.

    A row censored on the left is spread over earlier times until that settles (Turnbull 1974).
    """
    times, which = np.unique(rows.y, return_inverse=True)
    side = 0 * rows.y if rows.censored is None else rows.censored
    below, seen, above = (
        np.bincount(which, rows.frequency * (side == s), len(times)) for s in (-1, 0, 1)
    )
    above_each = np.linspace(1, 0, len(times) + 2)[1:-1]
    for _ in range(1000 if below.any() else 1):
        shares = np.cumsum((below / np.maximum(1 - above_each, 1e-300))[::-1])[::-1]
        events, before = seen - np.diff(above_each, prepend=1.0) * shares, above_each
        at_risk = np.cumsum((events + above)[::-1])[::-1]
        above_each = np.cumprod(1 - events / np.maximum(at_risk, 1e-300))
        if np.abs(above_each - before).max() < 1e-7:
            break
    return times, above_each


def draw_observed(ax: Axes, rows: Rows, colour: str) -> Line2D:
    """Draw the Kaplan-Meier curve, with a tick at each censored time."""
    times, shares = kaplan_meier(rows)
    known = not (rows.beside < 0).any()  # to start at 1
    line = ax.step(
        [grid_of(rows)[0]] * known + [*times],
        [1] * known + [*shares],
        where="post",
        color=colour,
        lw=1.3,
    )[0]
    if (
        rows.censored is not None
        and (ticks := np.isin(times, rows.y[rows.censored != 0])).sum() < 300
    ):
        ax.plot(times[ticks], shares[ticks], "|", color=colour, ms=6)
    return line


def grid_of(rows: Rows) -> Array:
    """Return times that span the rows, from 0 unless some are censored on the left."""
    return np.linspace(
        rows.y.min() if (rows.beside < 0).any() else min(rows.y.min(), 0), rows.y.max(), _POINTS
    )


def plot_survival(
    fit: Fit,
    by: str | None = None,
    *,
    data: Any = None,
    groups: str = "fitted",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw P(y > t), averaged over the rows, with its band, over their Kaplan-Meier curve.

    ``by`` gives a pair of curves for each level's own rows. The model's rests on at most 1,000
    rows, taken evenly, and 500 draws.

    Examples
    --------
    >>> birds = penguins.assign(mass=penguins["body_mass_g"].clip(upper=5000))
    >>> post = bl.GLM("mass ~ sex", birds, "weibull", censored="mass == 5000").sample()
    >>> bl.plot_survival(post, "sex").axes[0].get_ylabel()
    'P(mass > t)'
    """
    shown, interval = Shown.of(fit, data, groups), Interval.of(ci_prob, ci_kind)
    checked_times(fit.model, 1.0)
    subsets, some, panel = shown.subsets(by, 8), some_draws(fit, 500), style.panel(ax)
    outcomes, entries = some.spread_out().apart(np.random.default_rng(0)), list[tuple[Any, str]]()
    for k, (level, chosen) in enumerate(subsets.items()):
        own, colour = shown.take(chosen), style.colour(k)
        times, weights = grid_of(own.part.rows), own.part.rows.cases
        if len(weights) > _MOST_ROWS:
            ranks = (np.arange(_MOST_ROWS) + 0.5) / _MOST_ROWS * weights.sum()
            picks, counts = np.unique(
                np.searchsorted(np.cumsum(weights), ranks), return_counts=True
            )
            rows = replace(own.take(picks).population({}), cases=1.0 * counts)
        else:
            rows = own.population({})
        curves = rows.means(Survival(outcomes, times.tolist()), crossed({}))[0, 0]
        found = some.tabulate(curves, pd.Index(times), interval, PROBABILITY)
        panel.fill_between(times, found["lower"], found["upper"], color=colour, alpha=0.25, lw=0)
        panel.plot(times, found["estimate"], color=colour, ls="--", lw=1.5)
        line = draw_observed(panel, own.part.rows, colour)
        entries += [(line, f"{by} = {level}")] if by else []
    ink, response = style.INK if by else style.colour(0), shown.design.formula.response.text
    entries += [
        (Line2D([], [], color=ink, marker="|"), "Kaplan-Meier"),
        (Line2D([], [], color=ink, ls="--"), estimator(fit, False)),
        (Patch(color=ink, alpha=0.25, lw=0), str(fit.adapt_interval(interval))),
    ]
    panel.set(xlabel=style.wrapped(f"t ({response})", 60), ylim=(0, 1.02))
    panel.set_ylabel(style.wrapped(f"P({response} > t)", 45))
    style.note(panel, shown.groups_remark + shown.remark)
    return style.finish(panel, entries, ax is None)
