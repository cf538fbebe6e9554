"""Model checks: residuals and calibration. Each rests on all rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import betaincinv, ndtri

from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array, Rows
from bayeslin.plots import style
from bayeslin.plots.ppc import sum_over_replicates
from bayeslin.plots.shown import Shown, some_draws
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.results.metrics import outcome_sd, require_observed
from bayeslin.results.passes import map_rows


def _probability_bins(fitted: Array, cases: Array) -> Array:
    """Number the rows by tenths of probability, joining neighbours until each holds 15 cases."""
    tenth = np.minimum(10 * fitted, 9).astype(int)
    groups, held, sizes = np.zeros(10, int), 0.0, np.bincount(tenth, cases, 10)
    for j, size in enumerate(sizes):
        if held >= 15 and sizes[j:].sum() >= 15:
            groups[j:], held = groups[j] + 1, 0.0
        held += size
    return groups[tenth]


def _series(fit: Fit, rows: Rows) -> Iterator[tuple[int, str, Array, Array]]:
    """Give (position, name, fitted, observed) for the response, or for each of its classes."""
    fitted = fit.summariser("mean", None)(rows)[..., 0]
    if fitted.ndim == 1:
        yield 0, "", fitted, rows.share
    else:
        for k, label in enumerate(fit.model.labels):
            yield k, str(label), fitted[:, k], 1.0 * (rows.y == k)


def plot_residuals(
    fit: Fit,
    x: str | None = None,
    *,
    groups: str = "fitted",
    ci_prob: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw residuals against the fitted mean or a numeric predictor ``x``, with binned averages.

    They are Pearson residuals, so a right model shows an even spread. For classes and binomial
    trials, whose single residuals say little, only the averages are drawn.
    """
    shown, prob, binary = (
        Shown.of(fit, None, groups),
        Interval.of(ci_prob, None).prob,
        fit.model.is_probability,
    )
    require_observed(shown.part.rows, "plot_residuals")
    rows, some, cases = shown.part.rows, some_draws(fit, 100), shown.part.rows.cases
    spread = map_rows(partial(outcome_sd, some.summariser("mean", None)), rows, some.width)
    scaled = not binary and bool(np.all(np.isfinite(spread) & (spread > 0)))
    panel, entries = style.panel(ax), list[tuple[Any, str]]()
    panel.axhline(0, color=style.FAINT, lw=0.8)
    for k, name, fitted, observed in _series(fit, rows):
        along = fitted if x is None else shown.numbers(shown.predictor(x))
        residual = (observed - fitted) / (spread if scaled else 1)
        if not binary:
            points = along[shown.points], residual[shown.points]
            entries.append(
                (panel.scatter(*points, s=12, color=style.POSTERIOR, alpha=0.4, lw=0), "rows")
            )
        count = int(np.clip(np.sqrt(cases.sum()) / 1.5, 1, 20))  # bins of equal size, but for ties
        edges = shown.quantiles(along, (np.arange(1, count) - 1e-9) / count)
        edges += 1e-10 * np.ptp(along)  # equal rows' fitted values can differ by rounding
        which = np.unique(np.searchsorted(edges, along), return_inverse=True)[1]
        variance = fitted * (1 - fitted) if binary else 1 + 0 * fitted if scaled else residual**2
        sizes = np.bincount(which, cases)
        middle, mean, variance = (
            np.bincount(which, cases * v) / sizes for v in (along, residual, variance)
        )
        error = ndtri((1 + prob) / 2) * np.sqrt(variance / sizes)
        colour = style.colour(k) if binary else style.MODE
        marks = panel.errorbar(middle, mean, error, fmt=style.marker(k), ms=4, color=colour)
        entries.append((marks, name or "binned mean"))
    panel.set_xlabel(style.wrapped(x or ("fitted probability" if binary else "fitted mean"), 60))
    panel.set_ylabel("Pearson residual" if scaled else "observed - fitted")
    remark = shown.remark if binary else shown.points_remark
    style.note(
        panel, f"Bars are {prob:.0%} intervals of the bins' means. {shown.groups_remark}{remark}"
    )
    return style.finish(panel, entries, ax is None)


def plot_calibration(
    fit: Fit,
    data: Any = None,
    *,
    groups: str = "fitted",
    ci_prob: float | None = None,
    random_seed: Any = 0,
    ax: Axes | None = None,
) -> Figure:
    """Set stated probabilities against how often they come true, best on held-out ``data``.

    For classes and binomial trials these are their probabilities; otherwise, predictive quantiles.
    """
    shown, interval = Shown.of(fit, data, groups), Interval.of(ci_prob, "eti")
    require_observed(shown.part.rows, "plot_calibration")
    if not fit.model.probabilistic:
        raise BayeslinError("A discriminant has no probabilities to calibrate.")
    rows, cases, panel = shown.part.rows, shown.part.rows.cases, style.panel(ax, (5.6, 5.6))
    entries = [(panel.plot([0, 1], [0, 1], color=style.FAINT, lw=0.8)[0], "calibrated")]
    if fit.model.is_probability:
        for k, name, fitted, observed in _series(fit, rows):
            which = _probability_bins(fitted, cases)
            sizes, hits, stated = (np.bincount(which, cases * v) for v in (1, observed, fitted))
            bounds = betaincinv(hits + 0.5, sizes - hits + 0.5, interval.tails[:, None])
            panel.vlines(stated / sizes, *bounds, color=style.colour(k), lw=1.2)
            look: Any = {"marker": style.marker(k), "color": style.colour(k), "lw": 0.8, "ms": 5}
            event = name or ("success" if fit.model.event is None else fit.model.event)
            entries.append(
                (panel.plot(stated / sizes, hits / sizes, **look)[0], f"{event}, {interval}")
            )
        panel.set(xlabel="predicted probability", ylabel="observed frequency")
    else:
        grid = np.linspace(0, 1, 101)

        def below(block: Rows, simulated: Array, rng: np.random.Generator) -> Array:
            y = block.y[:, None]
            ties = rng.random(len(y)) * (np.sum(simulated == y, axis=1) + 1)  # broken at random
            ranks = (np.sum(simulated < y, axis=1) + ties) / (simulated.shape[1] + 1)
            return block.frequency @ (ranks[:, None] <= grid)

        reach = ndtri(interval.tails[1]) * np.sqrt(grid * (1 - grid) / cases.sum())
        band: Any = panel.fill_between(
            grid, grid - reach, grid + reach, color=style.FAINT, alpha=0.3, lw=0
        )
        shares = sum_over_replicates(below, fit, rows, random_seed) / cases.sum()
        line = panel.plot(grid, shares, color=style.POSTERIOR)[0]
        entries += [(band, f"by chance, {interval.prob:.0%}"), (line, "observed")]
        panel.set(xlabel="predictive quantile", ylabel="share of rows below it")
    style.note(
        panel,
        ("On the training rows. " if data is None else "") + shown.groups_remark + shown.remark,
    )
    return style.finish(panel, entries, ax is None)
