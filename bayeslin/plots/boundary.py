"""A classifier's decision boundary in the plane of two predictors."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy.special import softmax

from bayeslin.errors import BayeslinError, listed, unused
from bayeslin.numerics.rows import Array, Rows
from bayeslin.plots import style
from bayeslin.plots.curves import plot_fit
from bayeslin.plots.shown import Shown, mode_of, some_draws
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Outcomes
from bayeslin.results.intervals import Interval
from bayeslin.results.passes import map_rows

_SIDE = 160


def _by_class(outcomes: Outcomes, probabilistic: bool, rows: Rows) -> Array:
    """Return each class's probability or score, (rows, classes, draws)."""
    values = outcomes.mean(rows) if probabilistic else outcomes.linear(rows)
    return values if values.ndim == 3 else np.stack([probabilistic - values, values], axis=1)


def _leads(values: Array) -> Array:
    """Return how far each class (axis 1) is ahead of its best rival."""
    second, first = np.moveaxis(np.sort(values, axis=1)[:, -2:], 1, 0)
    return values - np.where(values == first[:, None], second[:, None], first[:, None])


def _surface(outcomes: Outcomes, probabilistic: bool, tail: float, rows: Rows) -> Array:
    """Return each class's mean value, and last the lower bound of the winner's lead."""
    values = _by_class(outcomes, probabilistic, rows)
    mean = values.mean(axis=2)
    winner = np.arange(len(rows)), mean.argmax(axis=1)
    own = values[winner]
    values[winner] = -np.inf
    return np.column_stack([mean, np.quantile(own - values.max(axis=1), tail, axis=1)])


def _ranges(shown: Shown, names: list[str]) -> list[Array]:
    """Span the data, with a margin where the formula is defined there."""
    ends = [(values.min(), values.max()) for values in map(shown.numbers, names)]
    margins = [0.05 * (high - low) or 0.5 for low, high in ends]
    return [
        np.linspace(low - margin if not 0 <= low <= margin else low, high + margin, _SIDE)
        for (low, high), margin in zip(ends, margins, strict=True)
    ]


def _outline(ax: Axes, axes: list[Array], values: Array, **options: Any) -> None:
    leads = _leads(values)
    for lead in leads.T[1:] if leads.shape[1] == 2 else leads.T:
        if lead.min() < 0 < lead.max():
            ax.contour(*axes, lead.reshape(_SIDE, _SIDE), [0], **options)


def _class_ellipses(ax: Axes, fit: Fit, names: list[str], prob: float) -> bool:
    features = fit.model.coords.get("feature", [])
    if not set(names) <= set(features):
        return False
    at, cov = [features.index(name) for name in names], fit.values["cov"].mean(axis=0)
    for k, mu in enumerate(fit.values["mu"].mean(axis=0)):
        own = cov[k] if "label" in fit.model.dims["cov"] else cov
        own = np.diag(own) if own.ndim == 1 else own
        style.ellipse(
            ax, mu[at], own[np.ix_(at, at)], prob, color=style.colour(k), lw=1.3, zorder=3
        )
    return True


def _tinted(shares: Array) -> Array:
    """Return an image that mixes the classes' pale colours by their shares."""
    tints = 1 - 0.3 * (1 - np.array([to_rgb(style.colour(k)) for k in range(shares.shape[1])]))
    return np.clip(shares @ tints, 0, 1).reshape(_SIDE, _SIDE, 3)


def _dots(panel: Axes, shown: Shown, names: list[str], count: int) -> list[Any]:
    """Draw the rows of each class."""
    points = np.array([shown.numbers(name)[shown.points] for name in names])
    classes = shown.part.rows.y[shown.points]
    scatter = partial(panel.scatter, s=20, edgecolors="white", lw=0.4, zorder=2)
    return [
        scatter(*points[:, classes == k], color=style.colour(k), marker=style.marker(k))
        for k in range(count)
    ]


def plot_decision_boundary(
    fit: Fit,
    x: str | None = None,
    y: str | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    groups: str = "fitted",
    ci_prob: float | None = None,
    ax: Axes | None = None,
) -> Figure:
    """Draw the probability surface, the boundary with its credible band, and the data.

    The band is where the equal-tailed interval of the leading class's lead includes zero. A
    generative model also shows each class's ellipse. ``x`` and ``y`` default to the first two
    numeric predictors; the rest are held as in `plot_fit`, which also serves if there is only one.
    """
    shown, scope = Shown.with_scope(fit, groups, at)
    interval, labels = Interval.of(ci_prob, "eti"), fit.model.labels
    if not labels:
        raise BayeslinError("plot_decision_boundary is for classifiers. Use bl.plot_fit.")
    if len(shown.numeric) < 2 and y is None:
        return plot_fit(fit, x, at=at, groups=groups, ci_prob=ci_prob, ax=ax)
    if not (fit.shape or "mu" in fit.values):
        unused("a point fit's boundary has no band. Use sample().", ci_prob=ci_prob)
    spare = iter(name for name in shown.numeric if name not in (x, y))
    names = [shown.predictor(name) if name else next(spare, "") for name in (x, y)]
    if len(set(names) & set(shown.numeric)) < 2:
        raise BayeslinError(
            f"x and y must be two of the numeric predictors {listed(shown.numeric)}."
        )
    scope = scope.with_columns(dict.fromkeys(names))
    held, remark = shown.held(names, at, scope)
    axes = _ranges(shown, names)
    panel = style.panel(ax, (7.2, 5.8))
    rows = shown.grid(
        {n: g.ravel() for n, g in zip(names, np.meshgrid(*axes), strict=True)}, held, scope
    )
    some, probabilistic = some_draws(fit, 500), fit.model.probabilistic
    surface = map_rows(
        partial(_surface, some.outcomes, probabilistic, interval.tails[0]), rows, some.width
    )
    values, lead = surface[:, :-1], surface[:, -1].reshape(_SIDE, _SIDE)
    shares = values if probabilistic else softmax(200 * values / (np.ptp(values) or 1), axis=1)
    extent = (axes[0][0], axes[0][-1], axes[1][0], axes[1][-1])
    panel.imshow(
        _tinted(shares), extent=extent, origin="lower", aspect="auto", interpolation="bilinear"
    )
    entries: list[tuple[Any, Any]] = list(
        zip(_dots(panel, shown, names, len(labels)), labels, strict=True)
    )
    _outline(panel, axes, values, colors=style.INK, linewidths=1.3)
    entries.append((Line2D([], [], color=style.INK), "boundary"))
    if fit.shape:
        if lead.min() < 0:
            panel.contourf(*axes, lead, [-2, 0], colors=style.INK, alpha=0.16)
        entries.append((Patch(color=style.INK, alpha=0.16, lw=0), f"its {interval}"))
    if (mode := mode_of(fit)) and fit.shape:
        at_mode = _by_class(mode.outcomes, True, rows)[..., 0]
        _outline(panel, axes, at_mode, colors=style.MODE, linewidths=1.3, linestyles="--")
        entries.append((Line2D([], [], color=style.MODE, ls="--"), "MAP boundary"))
    if mode and hasattr(mode, "margin") and len(labels) == 2 and np.abs(values).max() > 1:
        scores = values[:, 1].reshape(_SIDE, _SIDE)
        panel.contour(*axes, scores, [-1, 1], colors=style.INK, linewidths=0.8, linestyles=":")
        entries.append((Line2D([], [], color=style.INK, ls=":"), "margin"))
    if _class_ellipses(panel, fit, names, interval.prob):
        entries.append((Line2D([], [], color=style.FAINT), f"{interval.prob:.0%} of each class"))
    panel.set(
        xlim=extent[:2],
        ylim=extent[2:],
        xlabel=style.wrapped(names[0], 60),
        ylabel=style.wrapped(names[1], 50),
    )
    style.note(
        panel, "Tints mix by class probability. " * probabilistic + remark + shown.points_remark
    )
    return style.finish(panel, entries, ax is None)
