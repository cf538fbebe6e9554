"""Intervals on one axis: of the parameters of some fits, or of a table of effects or means."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FormatStrFormatter, LogLocator, MaxNLocator

from bayeslin.errors import BayeslinError, unused
from bayeslin.plots import style
from bayeslin.plots.parameters import chosen_names
from bayeslin.plots.shown import mode_of
from bayeslin.results.columns import names_in
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.labels import Label, Labeller
from bayeslin.results.paper import as_text, estimates, estimator, named_fits, rows_of, selected

type Names = str | Sequence[str] | None


class _Forest(NamedTuple):
    """Rows, and for each series a table of ``estimate``, ``lower`` and ``upper`` by row."""

    rows: list[Label]
    series: dict[str, pd.DataFrame]
    axis: str
    null: float | None
    remark: str
    side: str = ""


def plot_forest(
    fit: Fit | Mapping[str, Fit] | pd.DataFrame,
    var_names: Names = None,
    *,
    coefs: Names = None,
    exp: bool = False,
    labels: Mapping[str, str] | None = None,
    reference: Any = None,
    baselines: bool = True,
    values: bool = True,
    ci_prob: float | None = None,
    ci_kind: str | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw an interval for each parameter on one axis; by default for the slopes.

    It marks the estimates that `table` gives and, for a single posterior, the MAP too.

    Parameters
    ----------
    fit : fit, dict of fits, or DataFrame
        A table is one from `effects`, `means` or `describe`.
    exp, labels, reference
        As in `table`.
    baselines : bool
        Give each factor's baseline a row.
    values : bool
        Print the numbers beside the intervals.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ species", penguins).sample()
    >>> [label.get_text() for label in bl.plot_forest(post).axes[0].get_yticklabels()]
    ['species: Adelie', 'species: Chinstrap', 'species: Gentoo']
    """
    if isinstance(fit, pd.DataFrame):
        options = {
            "var_names": var_names,
            "coefs": coefs,
            "exp": exp or None,
            "reference": reference,
        }
        unused("a table is drawn as it is.", **options, ci_prob=ci_prob, ci_kind=ci_kind)
        forest = _of_table(fit, Labeller(labels))
    else:
        fits = named_fits(fit, reference)
        if not any(own.model.probabilistic for own in fits.values()):
            unused("a discriminant has no intervals.", ci_prob=ci_prob, ci_kind=ci_kind)
        chosen = _chosen(fits, var_names, coefs, exp)
        forest = _of_fits(fits, chosen, exp, Labeller(labels), Interval.of(ci_prob, ci_kind))
    return _draw(forest, baselines, values, ax)


def _chosen(
    fits: Mapping[str, Fit], var_names: Names, coefs: Names, exp: bool
) -> dict[str, list[str]]:
    wanted = [*names_in(coefs), *names_in(var_names)]
    if len(fits) > 1 and wanted:
        found = selected(fits, wanted, "coefs or var_names")
    else:
        found = {}
        for name, fit in fits.items():
            bends = {smooth.term for smooth in fit.model.data.design.smooths}
            columns = fit.model.weights.get("w", [])
            slopes = [c.name for c in columns if c.name != "Intercept" and c.term not in bends]
            found[name] = chosen_names(fit, var_names, coefs if wanted else slopes or None)
    for name, fit in fits.items() if exp else ():
        if fit.ratio and len(fits) == 1:
            fit.ratios(var_names)  # refuses a scale that was named
        weights = set(fit.ratios(None))
        found[name] = [n for n in found[name] if n in weights]
    return found


def _of_fits(
    fits: Mapping[str, Fit],
    chosen: Mapping[str, list[str]],
    exp: bool,
    labeller: Labeller,
    interval: Interval,
) -> _Forest:
    series = {name: estimates(fit, chosen[name], exp, interval) for name, fit in fits.items()}
    rows, places = rows_of(fits, chosen, labeller)
    kinds = {name: estimator(fit, exp) for name, fit in fits.items()}
    series = {name: own.set_axis(places[name]) for name, own in series.items()}
    (first, fit), *others = fits.items()
    if others:
        same = len({*kinds.values()}) == 1
        series = {f"{name}" + f" ({kinds[name]})" * (not same): own for name, own in series.items()}
        intervals = dict.fromkeys(str(own.adapt_interval(interval)) for own in fits.values())
        remark = f"{kinds[first]} and " * same + " or ".join(intervals)
    else:
        interval = interval if fit.shape else interval._replace(name="Laplace interval")
        bounds = f", {fit.adapt_interval(interval)}"
        table, remark = series[first], ""
        if fit.shape and (mode := mode_of(fit)):
            at_mode = mode.flat(chosen[first]).to_numpy()[0]
            table["MAP"] = mode.exponentiate(at_mode) if exp else at_mode
        series = {kinds[first] + bounds * fit.model.probabilistic: table}
    axis = " or ".join(dict.fromkeys(own.ratio for own in fits.values())) if exp else "value"
    axis += f" against {fit.reference}" * (fit.reference is not None and not exp)
    return _Forest(rows, series, axis, float(exp), remark, "parameter")


def _of_table(table: pd.DataFrame, labeller: Labeller) -> _Forest:
    if not {"estimate", "lower", "upper"} <= {*table.columns} or table.empty:
        raise BayeslinError(
            "A table needs rows with estimate, lower and upper, as from bl.effects."
        )
    rows, names = [], list(table.index.names)
    for key in table.index:
        pairs = list(zip(names, key if len(names) > 1 else [key], strict=True))
        pairs[:2] = [(key[0], key[1])] if names[:2] == ["term", "contrast"] else pairs[:2]
        parts = [f"{labeller.renamed(n)}: {v}" if n else labeller.renamed(str(v)) for n, v in pairs]
        rows.append(Label(labeller.renamed(", ".join(parts), key)))
    labeller.require_used()
    found = table[["estimate", "lower", "upper"]].reset_index(drop=True)
    null = table.attrs.get("ref_val", float(table.attrs.get("ratio", False)))
    null = null if "p_positive" in table else None
    if "what" not in table.attrs and (found["lower"] > 0).all():  # which may be ratios
        null = table.attrs.get("ref_val")
    kind = table.attrs.get("estimator", "estimate")
    name = ", ".join(filter(None, [kind, table.attrs.get("interval")]))
    return _Forest(rows, {name: found}, table.attrs.get("what", "value"), null, "")


def _draw(forest: _Forest, baselines: bool, values: bool, ax: Axes | None) -> Figure:
    names, place, references = list[str](), {}, dict[str, int]()
    for key, label in enumerate(forest.rows):
        if baselines and label.baseline and label.baseline not in references:
            references[label.baseline] = len(names)
            names.append(label.baseline)
        place[key] = len(names)
        names.append(label.text)
    if not names:
        raise BayeslinError("There is nothing to draw.")
    (width, height), count = style.rows_size(names), len(forest.series)
    panel = style.panel(ax, (width + 1.2 * values, 1.5 + (height - 1.5) * max(0.9 * count, 1)))
    entries, texts = list[tuple[Any, str]](), dict.fromkeys(references.values(), "reference")
    for k, (name, table) in enumerate(forest.series.items()):
        y = np.array([place[key] for key in table.index]) + 0.8 * (k + 0.5 - count / 2) / count
        look: dict[str, Any] = {"color": style.colour(k), "marker": style.marker(k), "ms": 5}
        panel.hlines(y, table["lower"], table["upper"], color=look["color"], lw=1.5)
        panel.plot(table["estimate"], y, ls="", zorder=3, **look)
        entries.append((Line2D([], [], **look), name))
        if "MAP" in table:
            entries.append(
                (panel.plot(table["MAP"], y, "|", color=style.MODE, ms=10, zorder=4)[0], "MAP")
            )
        texts |= dict(zip(y, (as_text(*row[:3]) for row in table.to_numpy()), strict=True))
    if forest.null is not None:
        panel.axvline(forest.null, color=style.FAINT, lw=0.8, zorder=1)
        y = np.array(list(references.values()))
        panel.plot(forest.null + 0 * y, y, "o", color=style.FAINT, mfc="white", ms=5)
    for at, text in texts.items() if values else ():
        panel.annotate(
            text,
            (1, at),
            (6, 0),
            panel.get_yaxis_transform(),
            "offset points",
            va="center",
            fontsize=8,
        )
    style.name_rows(panel, names)
    panel.set(xlabel=style.wrapped(forest.axis, 50), ylabel=forest.side)
    if forest.null == 1 and all(
        (own["lower"].dropna() > 0).all() for own in forest.series.values()
    ):
        _log_ticks(panel)
    style.note(panel, forest.remark[:1].upper() + forest.remark[1:])
    return style.finish(panel, entries, ax is None)


def _log_ticks(ax: Axes) -> None:
    """Mark round ratios, a few of them whatever the range."""
    ax.set_xscale("log")
    decades = np.ptp(np.log10(ax.get_xlim()))
    steps = (1, 1.5, 2, 3, 5, 7) if decades < 1.1 else (1, 2, 5) if decades < 2.5 else (1,)
    round_values = MaxNLocator(5, steps=[1, 2, 2.5, 5, 10])
    ax.xaxis.set_major_locator(
        round_values if decades < 0.6 else LogLocator(subs=steps, numticks=7)
    )
    ax.xaxis.set_major_formatter(FormatStrFormatter("%g"))
    ax.minorticks_off()
