"""The horizontal axis of ``plot_fit``: a number's range, or a place for each level."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from bayeslin.errors import BayeslinError, number, unused
from bayeslin.numerics.rows import Array
from bayeslin.plots import style
from bayeslin.plots.shown import Shown
from bayeslin.results.columns import crossed, places
from bayeslin.tables.table import Column, Level

_MOST_LEVELS = 80


@dataclass(frozen=True, eq=False)
class Axis:
    """The column along the horizontal axis, and each row's position there."""

    name: str
    levels: list[Level] | None
    positions: Array
    ends: Sequence[float] | None

    @classmethod
    def of(cls, shown: Shown, name: str, x_range: Any) -> Axis:
        """Lay out a column. A number with two values gets two places, unless a range is given."""
        if levels := shown.levels(name, pairs=x_range is None):
            unused(f"{name!r} is categorical.", x_range=x_range)
            if len(levels) > _MOST_LEVELS:
                raise BayeslinError(f"{name!r} has {len(levels):,} levels, too many for an axis.")
            return cls(name, levels, places(shown.part.table.columns[name], levels), None)
        if x_range is not None:
            if np.shape(x_range) != (2,):
                raise BayeslinError(f"x_range must be (low, high); got {x_range!r}.")
            number("The end of x_range", x_range[1], number("x_range", x_range[0], -np.inf))
        return cls(name, None, shown.numbers(name), x_range)

    @property
    def inside(self) -> Array:
        """Marks the rows within the range."""
        low, high = (-np.inf, np.inf) if self.ends is None else self.ends
        return (low <= self.positions) & (self.positions <= high)

    def grid(self, chosen: Array, size: int) -> tuple[Column, Array]:
        """Return values over these rows' own range, and their positions."""
        own = self.positions[chosen]
        if self.levels:
            own = np.unique(own)
            return crossed({self.name: self.levels}).columns[self.name][own], own
        low, high = (own.min(), own.max()) if self.ends is None else self.ends
        grid = np.linspace(low, high, size)
        return grid, grid

    def label(self, ax: Axes) -> None:
        """Name the levels, if there are any."""
        if self.levels:
            names = [
                style.wrapped(level, 16, 2 if len(self.levels) <= 12 else 1)
                for level in self.levels
            ]
            crowded = (
                sum(len(name.split("\n")[0]) + 2 for name in names) > 90 * ax.get_position().width
            )
            turn = (
                {"rotation": 90, "fontsize": 8}
                if len(names) > 20
                else {"rotation": 40, "ha": "right"}
            )
            ax.set_xticks(range(len(names)), names, **(turn if crowded else {}))
            ax.set_xlim(-0.6, len(names) - 0.4)
