"""The fitted curve through the data, with bands for the mean and for a new observation."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import logit

from bayeslin.errors import BayeslinError, one_of, unused, whole_number
from bayeslin.numerics.rows import Array
from bayeslin.plots import style
from bayeslin.plots.axis import Axis
from bayeslin.plots.layers import Layers
from bayeslin.plots.points import Marks
from bayeslin.plots.shown import Shown, some_draws
from bayeslin.results.columns import crossed, names_in, sorted_levels
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope
from bayeslin.results.intervals import Interval
from bayeslin.tables.table import Level

type Entries = list[tuple[Any, str]]

_POINTS, _AVERAGED_POINTS = 201, 61
_MOST_SERIES, _MOST_FACETS, _MOST_CURVES = 12, 36, 200
_MANY_LEVELS = 6  # past which no one level of a factor can stand for the rows
_UNTYPICAL = 0.7  # a gap in log odds, past which a typical row cannot stand for them either
_OPACITY = {"observation": 0.14, "mean": 0.35}


def plot_fit(
    fit: Fit,
    x: str | None = None,
    by: str | None = None,
    *,
    facet: str | None = None,
    at: Mapping[str, Any] | None = None,
    average: bool | None = None,
    points: bool | str = True,
    bands: str | Sequence[str] | bool = True,
    curves: int = 0,
    x_range: tuple[float, float] | None = None,
    groups: str = "population",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the data, the MAP curve, and nested bands for the mean and for a new observation.

    Parameters
    ----------
    x : str, optional
        The column along the horizontal axis. By default the first numeric predictor, grouped by
        the first categorical one.
    by, facet : str, optional
        A curve, or a panel, for each level, over that level's own range.
    at : dict, optional
        Values for the other predictors. The rest are held at their median or commonest level.
    average : bool, optional
        Average over the rest instead, as `means` does but at one exposure, and draw the posterior
        mean. By default
        that is done over factors with more than six levels, and over all columns where a typical
        row's odds are under half, or over twice, those of the average probability.
    points : bool or {"rows", "shares"}
        Whether to draw the data, and how. Classes are by default drawn as shares in bins.
    bands : bool, str or list
        Whether to draw the bands, or which: ``"mean"`` and ``"observation"``.
    curves : int
        Draw the curves of so many draws, from a posterior or from a prior.
    x_range : (float, float), optional
        Where to draw, in the place of the data's range.
    groups : {"population", "fitted", "new", "none"}
        For a grouping that nothing names, the curve and the mean's band are over its population,
        and a new observation is from a new group. With ``"fitted"`` all three are for a new group,
        unless ``average=True``. The others are as in ``predict``.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ flipper_length_mm + species", penguins).sample()
    >>> bl.plot_fit(post, "flipper_length_mm", by="species").axes[0].get_ylabel()
    'body_mass_g'
    """
    (shown, scope), interval = Shown.with_scope(fit, groups, at), Interval.of(ci_prob, ci_kind)
    model, named = fit.model, [*(shown.predictor(n) for n in (by, facet) if n), *(at or {})]
    x, by = _default_axes(shown, x, by, named, not (model.by_label and (ax or facet)))
    if model.by_label:  # the classes take the colours
        unused("each class has a curve, and by= already gives the panels.", facet=by and facet)
        by, facet = None, by or facet
    axis, varied = Axis.of(shown, x, x_range), names_in([n for n in (x, by, facet) if n])
    series = {name: shown.levels(name) or shown.subsets(name, _MOST_SERIES) for name in varied[1:]}
    scope = scope.with_columns({x: axis.levels, **series})  # type: ignore[dict-item]
    averaged = _averaged(fit, shown, scope, average, varied, at)
    held, remark = shown.held(varied + averaged, at, scope)
    columns = [name for name in averaged if name in scope.design.columns(())]
    more = " and the rest" * (len(columns) > 4)
    remark += f"Averaged over {', '.join(columns[:4])}{more}. " * bool(columns)
    marks = Marks.of(fit, shown, axis, interval, points, held)
    if whole_number("curves", curves, least=0) > (fit.size if fit.shape else 0):
        raise BayeslinError(f"curves={curves} needs as many draws of a posterior or a prior.")
    layers = Layers(
        fit,
        shown,
        scope,
        interval,
        _bands(fit, bands, bool(ci_prob or ci_kind)),
        curves,
        bool(averaged),
    )
    if by and len(shown.levels(shown.predictor(by)) or ()) > _MOST_SERIES:
        if axis.levels or facet or curves or not isinstance(bands, bool) or ci_prob or ci_kind:
            raise BayeslinError(
                f"by={by!r} has so many levels that each gets a plain curve along a number, with "
                "no bands, sampled curves or panels. Use facet= for it, or name one with at=."
            )
        axes, titles = [style.panel(ax)], [""]
        entries, count = _many_curves(axes[0], layers, marks, by, held)
        remark += count
    else:
        if not layers.bands and marks.kind != "shares":
            unused("no interval is drawn.", ci_prob=ci_prob, ci_kind=ci_kind)
        panels = shown.subsets(facet, _MOST_FACETS)
        axes = style.facets(len(panels), ax, len(axis.levels or ()) / 30, sharex=True, sharey=True)
        titles = [f"{facet} = {place}" if facet else "" for place in panels]
        for panel, (place, chosen) in zip(axes, panels.items(), strict=True):
            own = held | ({facet: place} if facet and place is not None else {})
            entries = _curves(panel, layers, marks, by, own, chosen)
    if model.probabilistic and model.is_probability:
        axes[0].set_ylim(*np.clip(axes[0].get_ylim(), 0, 1), auto=None)
    y = model.mean_name if model.probabilistic else f"score of {shown.design.formula.response.text}"
    style.name_facets(axes, titles, x, y, remark + marks.remark)
    return style.finish(axes[0], entries, ax is None)


def _bands(fit: Fit, bands: Any, asked: bool) -> list[str]:
    """Choose the bands. A point fit has its Laplace band where it has no other."""
    model = fit.model
    valid = ["mean", "observation"][: model.probabilistic * (2 - model.is_probability)]
    if not isinstance(bands, bool):
        return [one_of("For this model, a band", band, valid) for band in names_in(bands)]
    return (valid if fit.shape else valid[1:] or valid * asked) * bands


def _averaged(
    fit: Fit,
    shown: Shown,
    scope: GroupScope,
    average: bool | None,
    varied: list[str],
    at: Mapping[str, Any] | None,
) -> list[str]:
    """List the columns to average over: by default, where no one value stands for the rows."""
    design, model = shown.design, fit.model
    others = [
        name for name in design.columns(()) if name not in (*varied, *(at or {}), *scope.implied)
    ]
    if isinstance(average, bool):
        return others * average
    if average is not None:
        raise BayeslinError(f"average must be True, False or None; got {average!r}.")
    others = [name for name in others if name in design.predictors]
    many = [name for name in others if len(shown.levels(name) or ()) > _MANY_LEVELS]
    if others and model.probabilistic and model.is_probability and not (at or model.by_label):
        rows, outcomes = shown.take(shown.points), some_draws(fit, 20).outcomes
        held = shown.held(
            [n for n in design.columns(["offset"]) if n not in {*others} - {*many}], None
        )[0]
        typical, overall = (
            rows.population(own).means(outcomes, crossed({})).mean() for own in (held, {})
        )
        if abs(logit(typical) - logit(overall)) > _UNTYPICAL:
            return others
    return many


def _default_axes(
    shown: Shown, x: str | None, by: str | None, taken: list[Any], may_split: bool
) -> tuple[str, str | None]:
    names = [name for name in shown.design.predictors if name not in (by, *taken)]
    if x is None:
        if not names:
            raise BayeslinError("The model has no predictor to plot along. Use bl.plot_posterior.")
        x = min(names, key=lambda name: bool(shown.levels(name, True)) + bool(shown.levels(name)))
        few = [name for name in names if name != x and 0 < len(shown.levels(name) or ()) <= 6]
        by = by or (few[0] if few and may_split else None)
    if by == shown.predictor(x):
        raise BayeslinError("x and by must be different columns.")
    return x, by


def _draw(ax: Axes, x: Array, layers: Mapping[str, Array], colour: str, levels: bool) -> None:
    for name in (name for name in _OPACITY if name in layers):
        band, opacity = layers[name].T, _OPACITY[name]
        if levels:
            width = (3 if name == "observation" else 8) * min(1, 20 / len(x))
            ax.vlines(x, *band, color=colour, alpha=2 * opacity, lw=width)
        else:
            ax.fill_between(x, *band, color=colour, alpha=opacity, lw=0)
    if "curves" in layers:
        ax.plot(x, layers["curves"], color=colour, lw=0.7, alpha=0.5)
    size = 6 if len(x) <= 20 else 4
    ax.plot(
        x,
        layers["curve"][:, 0],
        "D" if levels else "-",
        color=colour,
        lw=1.8,
        ms=size,
        mec="white",
        zorder=3,
    )


def _curves(
    panel: Axes, layers: Layers, marks: Marks, by: str | None, held: dict[str, Level], rows: Array
) -> Entries:
    """Draw a curve with its bands and its data for each level of ``by``, or for each class."""
    model, axis, subsets = layers.fit.model, marks.axis, layers.shown.subsets(by, _MOST_SERIES)
    series = model.labels if model.by_label else list(subsets)
    slot = 1 / len(series) if axis.levels else 0.0  # levels stand side by side
    for g, (level, chosen) in enumerate(subsets.items()):
        if not (chosen := chosen & rows).any():
            continue
        grid, positions = axis.grid(chosen, _AVERAGED_POINTS if layers.averaged else _POINTS)
        found = layers(axis.name, grid, held | ({by: level} if by and level is not None else {}))
        for k in range(len(series)) if model.by_label else [g]:
            dodge = 0.7 * slot * (k + 0.5 - len(series) / 2)
            own = (
                {name: values[:, k] for name, values in found.items()} if model.by_label else found
            )
            _draw(panel, positions + dodge, own, style.colour(k), bool(axis.levels))
            marks.draw(panel, chosen, k, slot, dodge)
    axis.label(panel)
    return _legend(layers, marks, series, "" if model.by_label else f"{by} = ")


def _many_curves(
    panel: Axes, layers: Layers, marks: Marks, by: str, held: dict[str, Level]
) -> tuple[Entries, str]:
    """Draw a thin curve for each of many levels, over its own range. Also return a remark."""
    shown, axis = layers.shown, marks.axis
    levels = sorted_levels(shown.part.table.columns[by])
    some, rows = (
        levels[:: -(-len(levels) // _MOST_CURVES)],
        shown if layers.averaged else shown.take(np.arange(1)),
    )
    layers = replace(layers, fit=some_draws(layers.fit, 200), shown=rows, bands=[], averaged=True)
    for level in some:
        grid = axis.grid(shown.matching(by, level), 25)[1]
        curve = layers(axis.name, grid, held | {by: level})["curve"]
        (line,) = panel.plot(grid, curve, color=style.POSTERIOR, lw=0.9, alpha=0.6)
    marks.draw(panel, axis.inside, -1)
    entries: Entries = [(panel.collections[-1], marks.name)] if panel.collections else []
    remark = f"{len(some)} of {len(levels):,} levels are drawn. " * (len(some) < len(levels))
    return [*entries, (line, f"{layers.estimator} for each {by}")], remark


def _legend(layers: Layers, marks: Marks, series: list[Any], prefix: str) -> Entries:
    how, levels = marks.kind, bool(marks.axis.levels)
    neutral, entries = style.INK if len(series) > 1 else style.colour(0), list[tuple[Any, str]]()
    look: dict[str, Any] = {"ls": "" if how else "-", "mfc": "white" if how == "shares" else None}
    for k, name in enumerate(series):
        if name is not None:
            marker = style.marker(k) if how else ""
            entries.append(
                (Line2D([], [], color=style.colour(k), marker=marker, **look), f"{prefix}{name}")
            )
    if how == "shares" or (how and not entries):
        entries.append((Line2D([], [], color=neutral, marker="o", **look), marks.name))
    curve = Line2D([], [], color=neutral, marker="D" * levels, ls="" if levels else "-")
    entries.append((curve, layers.estimator))
    if layers.curves:
        entries.append((Line2D([], [], color=neutral, lw=0.7, alpha=0.5), f"{layers.curves} draws"))
    intervals = {name: layers.fit.adapt_interval(layers.interval, name) for name in layers.bands}
    is_plug_in = not layers.fit.shape and intervals.get("observation") == layers.interval
    words = {"mean": "mean", "observation": "plug-in noise" if is_plug_in else "new observation"}
    for name in (name for name in words if name in layers.bands):
        patch = Patch(color=neutral, alpha=_OPACITY[name], lw=0)
        entries.append((patch, f"{words[name]}, {intervals[name]}"))
    return entries
