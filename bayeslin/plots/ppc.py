"""The data against data sets that the fit simulates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import gaussian_filter1d

from bayeslin.errors import BayeslinError, choose, generator, unused
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows
from bayeslin.plots import style
from bayeslin.plots.shown import Shown, simulating
from bayeslin.plots.survival import draw_observed, grid_of
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval

_MOST_COPIES = 200_000  # of weighted rows that are simulated one by one
_STATISTICS: dict[str, Callable[[Array], Any]] = {
    "mean": np.mean,
    "median": np.median,
    "sd": np.std,
    "min": np.min,
    "max": np.max,
    "zeros": lambda y: np.mean(y == 0),
}


def sum_over_replicates(
    function: Callable[[Rows, Array, np.random.Generator], Array], fit: Fit, rows: Rows, seed: Any
) -> Array:
    """Add up a function of some rows and their simulated responses (rows, replicates).

    Each copy of a weighted row has outcomes of its own, as far as there is room.
    """
    copies = np.ceil(rows.frequency * min(1, _MOST_COPIES / rows.frequency.sum())).astype(int)
    which = np.repeat(np.arange(len(rows)), copies)
    (outcomes, count), master = (
        simulating(fit, 400 if len(which) <= 20_000 else 100),
        generator(seed),
    )
    outcomes, weights = outcomes.apart(master), rows.frequency / copies
    parts = slices(len(which), 1000)

    def task(item: tuple[slice, np.random.Generator]) -> Array:
        own, rng = which[item[0]], item[1]
        u = rng.random((len(own), count))
        with np.errstate(all="ignore"):
            block = replace(rows[own], frequency=weights[own])
            return function(block, outcomes.quantile(block, u), rng)

    tasks = list(zip(parts, master.spawn(len(parts)), strict=True))
    return np.sum([np.sum(thread_map(task, tasks[s]), 0) for s in slices(len(tasks), 64)], 0)


def _histograms(fit: Fit, rows: Rows, edges: Array, seed: Any) -> Array:
    """Count the data and then each replicate: below the edges, between them, and above."""

    def counts(block: Rows, simulated: Array, _rng: Any) -> Array:
        bins = np.searchsorted(edges, np.column_stack([block.y, simulated]), "right")
        size, sets = len(edges) + 1, bins.shape[1]
        weights = np.repeat(block.frequency, sets)
        return np.bincount((bins + size * np.arange(sets)).ravel(), weights, size * sets).reshape(
            sets, size
        )

    return sum_over_replicates(counts, fit, rows, seed)


def _simulated_range(fit: Fit, shown: Shown, tail: float) -> Array:
    """Return quantiles of the simulated outcomes, roughly."""
    (outcomes, count), rows = simulating(fit, 50), shown.part.rows[shown.points]
    u = np.random.default_rng(0).random((len(rows), count))
    with np.errstate(all="ignore"):
        return np.quantile(outcomes.quantile(rows, u), [tail, 1 - tail])


def plot_ppc(
    fit: Fit,
    data: Any = None,
    *,
    stat: str | Callable[[Array], float] | None = None,
    by: str | None = None,
    groups: str = "fitted",
    ci_prob: float | None = None,
    random_seed: Any = 0,
    ax: Axes | None = None,
) -> Figure:
    """Compare the response's distribution with data sets simulated from the fit.

    Amounts are shown as densities, with a band; counts and classes as frequencies with intervals;
    censored outcomes as survival curves.

    Parameters
    ----------
    stat : {"mean", "median", "sd", "min", "max", "zeros"} or function, optional
        Compare this statistic of the response instead. A class counts as its position.
    by : str, optional
        Compare within each level of this column of the model.
    groups : {"fitted", "new", "none"}
        ``"new"`` draws every group anew, which also checks their distribution.
    """
    shown, interval = Shown.of(fit, data, groups), Interval.of(ci_prob, "eti")
    response, remark = shown.design.formula.response.text, shown.groups_remark + shown.remark
    subsets = shown.subsets(by, 16 if stat is None else 400)
    titles = [f"{by} = {level}" if by else "" for level in subsets]
    if (censored := shown.part.rows.censored) is not None and censored.any():
        unused("a censored row has no value to take it of.", stat=stat)
        axes = style.facets(len(subsets), ax, sharey=True)
        for panel, chosen in zip(axes, subsets.values(), strict=True):
            entries = _survival(panel, fit, shown.part.rows[chosen], interval, random_seed)
        style.name_facets(axes, titles, response, "share above", remark)
        return style.finish(axes[0], entries, ax is None)
    if stat is None:
        axes = style.facets(len(subsets), ax)
        for panel, chosen in zip(axes, subsets.values(), strict=True):
            entries = _distribution(panel, fit, shown.take(chosen), interval, random_seed)
        remark = (
            "The last bar takes all larger counts. " * (_is_discrete(fit) and not fit.model.labels)
            + remark
        )
        style.name_facets(
            axes, titles, response, "rows" if _is_discrete(fit) else "density", remark
        )
        return style.finish(axes[0], entries, ax is None)
    function = stat if callable(stat) else choose("stat, unless a function,", stat, _STATISTICS)
    if len(fit.model.labels or ()) > 2 and not callable(stat):
        raise BayeslinError(f"Several classes have no {stat}. Leave out stat=, or give a function.")
    name = getattr(stat, "__name__", "statistic").strip("<>") if callable(stat) else stat
    name = {"zeros": "share of zeros", "lambda": "statistic"}.get(name, name) + f" of {response}"
    rng = generator(random_seed)
    found = np.array(
        [_statistic(function, fit, shown.part.rows[own], rng) for own in subsets.values()]
    )
    if shown.part.rows.frequency.sum() > _MOST_COPIES:
        remark += f"Each rests on at most {_MOST_COPIES:,} rows, taken at random. "
    panel = style.panel(ax, style.rows_size(titles) if by else (7.2, 4.6))
    entries = (
        _by_level(panel, found, titles, interval) if by else _histogram(panel, found[0], interval)
    )
    panel.set_xlabel(style.wrapped(name, 60))
    style.note(panel, remark)
    return style.finish(panel, entries, ax is None)


def _survival(
    panel: Axes, fit: Fit, rows: Rows, interval: Interval, seed: Any
) -> list[tuple[Any, str]]:
    """Set Kaplan-Meier's curve against those of simulated outcomes, which are not censored."""
    counts = _histograms(fit, rows, times := grid_of(rows), seed)[1:]
    above = 1 - np.cumsum(counts, axis=1)[:, :-1] / rows.frequency.sum()
    lines = panel.plot(times, above[:30].T, color=style.POSTERIOR, alpha=0.2, lw=0.6)
    band = panel.fill_between(
        times, *interval.bounds(above.T), color=style.POSTERIOR, alpha=0.25, lw=0
    )
    return [
        (draw_observed(panel, rows, style.INK), "observed, by Kaplan-Meier"),
        (lines[0], f"{len(lines)} simulated data sets"),
        (band, f"simulated, {interval}"),
    ]


def _is_discrete(fit: Fit) -> bool:
    return bool(fit.model.labels or fit.model.data.design.support.whole)


def _statistic(
    function: Callable[[Array], Any], fit: Fit, rows: Rows, rng: np.random.Generator
) -> Array:
    """Return a statistic of the data, and then of each simulated data set."""
    weights, total = rows.frequency, rows.frequency.sum()
    if (weights % 1).any() or total > _MOST_COPIES:
        which = rng.choice(len(rows), int(np.clip(total, 1, _MOST_COPIES)), p=weights / total)
    else:
        which = np.repeat(np.arange(len(rows)), weights.astype(int))
    outcomes, count = simulating(fit, 400 if fit.model.n_copies <= 20_000 else 100)
    outcomes, drawn = outcomes.apart(rng), []
    for some in slices(len(which), 1000):
        with np.errstate(all="ignore"):
            drawn.append(
                outcomes.quantile(rows[which[some]], rng.random((len(which[some]), count)))
            )
    found = np.array([function(y) for y in (rows.y[which], *np.vstack(drawn).T)], float)
    if found.ndim > 1 or not np.isfinite(found).all():
        raise BayeslinError("stat must give one finite number for each data set.")
    return found


def _histogram(panel: Axes, values: Array, interval: Interval) -> list[tuple[Any, str]]:
    simulated, distinct = values[1:], np.unique(values[1:])
    low, high = np.quantile(simulated, [0.005, 0.995])
    step = np.diff(distinct).min(initial=np.inf) if len(distinct) > 1 else 1.0
    width = step * np.ceil(
        (high - low) / 30 / step or 1
    )  # a whole number of a discrete one's steps
    start = distinct[distinct >= low][0] - step / 2
    edges = np.arange(start, high + 1.5 * width, width).tolist()
    bars: Any = panel.hist(simulated, edges, color=style.POSTERIOR, alpha=0.5)[2]
    span = panel.axvspan(*interval.bounds(simulated), color=style.POSTERIOR, alpha=0.1, lw=0)
    line = panel.axvline(values[0], color=style.INK, lw=2)
    panel.set_ylabel("simulated data sets")
    share = np.mean(simulated >= values[0])
    return [
        (bars[0], "simulated"),
        (span, str(interval)),
        (line, f"observed; {share:.0%} are as large"),
    ]


def _by_level(
    panel: Axes, values: Array, names: list[str], interval: Interval
) -> list[tuple[Any, str]]:
    y = np.arange(len(values))
    spans = panel.hlines(y, *interval.bounds(values[:, 1:]), color=style.POSTERIOR, lw=4, alpha=0.5)
    marks = panel.plot(values[:, 0], y, "o", color=style.INK, ms=4)[0]
    style.name_rows(panel, names)
    return [(spans, f"simulated, {interval}"), (marks, "observed")]


def _distribution(
    panel: Axes, fit: Fit, shown: Shown, interval: Interval, random_seed: Any
) -> list[tuple[Any, str]]:
    rows, discrete = shown.part.rows, _is_discrete(fit)
    (low, high), labels = _simulated_range(fit, shown, 0.003), fit.model.labels
    low, entries = min(low, rows.y.min()), list[tuple[Any, str]]()
    quantiles = np.quantile(
        rows.y, [0.25, 0.75, 0.98], weights=rows.frequency, method="inverted_cdf"
    )
    if discrete:
        low, top = (0, len(labels) - 1) if labels else (low // 1, quantiles[2] + 1)
        edges = np.arange(low, top + 1, width := np.ceil((top - low + 1) / 40))
        counts, middles = _histograms(fit, rows, edges, random_seed)[:, 1:], edges + (width - 1) / 2
        bars = panel.bar(middles, counts[0], 0.85 * width, color="#CCCCCC")
        spans = panel.vlines(middles, *interval.bounds(counts[1:].T), color=style.POSTERIOR, lw=2)
        means = panel.plot(middles, counts[1:].mean(axis=0), "o", color=style.POSTERIOR, ms=4)[0]
        entries += [(bars, "observed"), ((spans, means), f"simulated, {interval}")]
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        if labels:
            room = int(np.clip(80 * panel.get_position().width / len(edges) + 3, 7, 14))
            panel.set_xticks(middles, [style.wrapped(labels[int(k)], room) for k in edges])
    else:
        edges, step = np.linspace(low, max(high, rows.y.max()), 1025, retstep=True)
        edges[-1] += 1e-9 * step
        x, counts = edges[:-1] + step / 2, _histograms(fit, rows, edges, random_seed)[:, 1:-1]
        total = max(rows.frequency.sum(), 2)
        # Silverman's rule, and the same for every curve.
        bandwidth = (quantiles[1] - quantiles[0] or 100 * step) / 1.34 * total**-0.2
        heights = gaussian_filter1d(counts / (total * step), max(bandwidth / step, 1), axis=1)
        lines = panel.plot(x, heights[1:31].T, color=style.POSTERIOR, alpha=0.2, lw=0.6)
        band = panel.fill_between(
            x, *interval.bounds(heights[1:].T), color=style.POSTERIOR, alpha=0.25, lw=0
        )
        entries += [(panel.plot(x, heights[0], color=style.INK, lw=2)[0], "observed")]
        entries += [
            (lines[0], f"{len(lines)} simulated data sets"),
            (band, f"simulated, {interval}"),
        ]
        panel.set(xlim=edges[[0, -1]], ylim=(0, None))
    return entries
