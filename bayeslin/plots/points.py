"""The data under a fitted curve: single rows, or for yes-or-no outcomes the shares in bins."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from scipy.special import betaincinv

from bayeslin.errors import BayeslinError, one_of
from bayeslin.numerics.rows import Array, Rows
from bayeslin.plots import style
from bayeslin.plots.axis import Axis
from bayeslin.plots.shown import Shown
from bayeslin.results.fit import Fit
from bayeslin.results.intervals import Interval
from bayeslin.tables.table import Level

_FEW_TRIALS = 5  # under which one row's share says little


@dataclass(frozen=True, eq=False)
class Marks:
    """Draws the data as ``"rows"``, as ``"shares"`` or not at all, scaled to any ``offset``."""

    fit: Fit
    shown: Shown
    axis: Axis
    interval: Interval
    kind: str | None
    offset: float | None

    @classmethod
    def of(
        cls,
        fit: Fit,
        shown: Shown,
        axis: Axis,
        interval: Interval,
        points: bool | str,
        held: Mapping[str, Level],
    ) -> Marks:
        """Choose what suits the data."""
        model, offset = fit.model, None
        can_bin = model.probabilistic and model.is_probability
        if isinstance(points, bool):
            few = can_bin and np.median(shown.part.rows.trials) < _FEW_TRIALS
            kind = ("shares" if few else "rows") if points else None
        else:
            kind = one_of("points, unless True or False,", points, ["rows", "shares"])
        if kind == "shares" and not can_bin:
            raise BayeslinError('points="shares" is for a model of probabilities.')
        if kind and model.has_exposure and {*shown.design.vectors["offset"].columns} <= {*held}:
            offset = shown.take(np.arange(1)).population(held).rows().offset[0]
        return cls(fit, shown, axis, interval, kind, offset)

    @property
    def name(self) -> str:
        """What the legend calls them."""
        return "data" if self.kind == "rows" else f"observed shares, {self.interval.prob:.0%}"

    @property
    def remark(self) -> str:
        """What the plot says of them."""
        scaled = "The data are scaled to that exposure. " * (self.offset is not None)
        scaled += "Three-pointed marks are censored. " * (
            self.kind == "rows" and "censored" in self.shown.design.vectors
        )
        return scaled + (self.shown.points_remark if self.kind == "rows" else self.shown.remark)

    def draw(
        self, ax: Axes, chosen: Array, series: int, slot: float = 0.0, dodge: float = 0.0
    ) -> None:
        """Draw the chosen rows; of several classes, the one whose position is ``series``."""
        shown, axis, by_label = self.shown, self.axis, self.fit.model.by_label
        if self.kind == "shares" and (chosen := chosen & axis.inside).any():
            rows = shown.part.rows[chosen]
            shares = 1.0 * (rows.y == series) if by_label else rows.share
            x, events, sizes = _binned(
                axis.positions[chosen], shares, rows.cases, bool(axis.levels)
            )
            _draw_shares(ax, x + dodge - 0.22 * slot, events, sizes, self.interval, series)
        elif self.kind == "rows":
            drawn = shown.points[(chosen & axis.inside)[shown.points]]
            drawn = drawn[shown.part.rows.y[drawn] == series] if by_label else drawn
            y = None if by_label else _observed(self.fit, shown.part.rows[drawn], self.offset)
            x, sides = axis.positions[drawn] + dodge, shown.part.rows[drawn].censored
            if y is None or sides is None:
                _draw_rows(ax, x, y, series, slot)
                return
            for side, marker in ((1, "2"), (-1, "1"), (0, None)):  # which point up and down
                _draw_rows(ax, x[sides == side], y[sides == side], series, slot, marker)


def _binned(x: Array, shares: Array, cases: Array, is_level: bool) -> tuple[Array, Array, Array]:
    """Return each bin's mean x, its events and its cases. A rare event gets fewer bins."""
    values, which = np.unique(x, return_inverse=True)
    events = cases @ shares
    count = int(
        np.clip(min(cases.sum() / 15, max(min(events, cases.sum() - events) / 4, 3)), 1, 12)
    )
    if len(values) > count and not is_level:
        edges = np.quantile(x, np.arange(1, count) / count, weights=cases, method="inverted_cdf")
        which = np.unique(np.searchsorted(edges, x), return_inverse=True)[1]
    sizes = np.bincount(which, cases)
    return np.bincount(which, cases * x) / sizes, np.bincount(which, cases * shares), sizes


def _draw_shares(
    ax: Axes, x: Array, events: Array, sizes: Array, interval: Interval, series: int
) -> None:
    """Draw shares with Jeffreys' intervals, which reach a share of 0 or 1."""
    shares = events / sizes
    lower, upper = betaincinv(events + 0.5, sizes - events + 0.5, interval.tails[:, None])
    colour = style.colour(series)
    ax.vlines(
        x, np.minimum(lower, shares), np.maximum(upper, shares), color=colour, lw=0.7, alpha=0.7
    )
    ax.scatter(
        x,
        shares,
        26,
        "white",
        marker=style.marker(series),
        edgecolors=colour,
        zorder=4,
        clip_on=False,
    )


def _observed(fit: Fit, rows: Rows, offset: float | None) -> Array:
    """Put the response on the curve's scale, at this ``offset`` if one is given."""
    model = fit.model
    if model.labels and not model.by_label:
        inwards = (1 - 2 * rows.y) * np.random.default_rng(0).uniform(0, 0.03, len(rows))
        return (rows.y if model.probabilistic else 2 * rows.y - 1) + inwards
    with np.errstate(invalid="ignore"):  # no trials, no share
        return rows.y / rows.trials * (1.0 if offset is None else np.exp(offset - rows.offset))


def _draw_rows(
    ax: Axes, x: Array, y: Array | None, series: int, slot: float, marker: str | None = None
) -> None:
    """Draw rows; with a ``slot`` for each level, beside its bars. No ``y`` makes a rug."""
    x = x + slot * np.random.default_rng(1).uniform(-0.34, -0.14, len(x))
    look: dict[str, Any] = {
        "marker": style.marker(series),
        "alpha": 0.6 if len(x) < 500 else 0.25,
        "lw": 0,
    }
    look |= {"marker": marker, "lw": 0.8} if marker else {}
    if y is None:
        y, look["transform"] = np.full(len(x), 0.015 + 0.025 * series), ax.get_xaxis_transform()
    ax.scatter(x, y, 36 if marker else 14, color=style.colour(series), **look)
