"""The rows that a plot shows, and the grids on which it predicts."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.design.data import Data, Part
from bayeslin.design.design import Design
from bayeslin.design.groups import name_label_column
from bayeslin.errors import BayeslinError, listed
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.columns import (
    NEW_GROUP,
    levels_of,
    places,
    require_groups,
    require_predictor,
    sorted_levels,
    typical,
    values_in,
)
from bayeslin.results.counterfactual import Population
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope, add_constants, resolve_mode
from bayeslin.results.interface import Outcomes
from bayeslin.results.nesting import IndexedTable, Nesting
from bayeslin.results.point import PointFit
from bayeslin.results.posterior import PosteriorFit
from bayeslin.tables.table import Column, Level, Table, plain_level

MOST_POINTS = 5000
_MOST_LAZY_ROWS = 500_000


def require_fit(fit: Any) -> Fit:
    """Refuse anything but a fit."""
    if not isinstance(fit, Fit):
        raise BayeslinError(
            f"A plot needs a fit, from sample(), find_MAP() or fit(); got {type(fit).__name__}."
        )
    return fit


def mode_of(fit: Fit) -> PointFit | None:
    """Return the point estimate that goes with a fit, if there is one."""
    if isinstance(fit, PosteriorFit):
        return None if fit.is_prior else fit.map.against(fit.reference)
    return fit if isinstance(fit, PointFit) else None


def simulating(fit: Fit, count: int) -> tuple[Outcomes, int]:
    """Return outcomes for about so many simulated data sets, and how many those are."""
    some = some_draws(fit, count)
    grouped = isinstance(some, PointFit) and some.model.group_variables
    outcomes = some.repeated(count) if grouped else some.outcomes  # type: ignore[attr-defined]
    return outcomes, some.size if some.shape else count


def some_draws(fit: Fit, count: int) -> Fit:
    """Thin a posterior to at most so many draws. A point fit passes through."""
    return fit.thinned(count) if isinstance(fit, PosteriorFit) else fit


def build_settings(scope: GroupScope, varied: Table, held: Mapping[str, Level]) -> Table:
    """Add to ``varied`` the ``held`` columns that the call sets, as opposed to typical values."""
    explicit = {n: v for n, v in held.items() if n in scope.named or n in scope.numeric}
    scope.nesting.find_existing(settings := add_constants(varied, explicit))
    return settings


@dataclass(frozen=True, eq=False)
class Shown:
    """The rows that a plot rests on: all, but of a large Dask table the sample that it states."""

    design: Design
    part: Part
    remark: str

    @classmethod
    def of(cls, fit: Any, data: Any = None, groups: str = "fitted") -> Shown:
        """Take the training rows, or the user's."""
        held: Data = require_fit(fit).under(groups).model.data
        total = fit.model.n_rows
        if data is not None:
            held = Data.read(held.design, data, {})
            total = sum(held.scan(len))
        part = held.at_most(_MOST_LAZY_ROWS, total)
        sampled = held.lazy and total > _MOST_LAZY_ROWS
        remark = f"From a random {len(part.rows):,} of {total:,} rows. " * sampled
        if not (counted := part.rows.cases > 0).any():
            raise BayeslinError("There are no complete rows to plot.")
        return cls(held.design, part if counted.all() else part.take(counted), remark)

    @classmethod
    def with_scope(
        cls, fit: Any, groups: str, at: Mapping[str, Any] | None
    ) -> tuple[Shown, GroupScope]:
        """Take the training rows `within` the groups that ``at`` names, and those groups' scope."""
        mode = resolve_mode(require_fit(fit), groups)
        shown = cls.of(fit, None, "fitted" if mode == "population" else mode)
        nesting = Nesting(shown.design, [IndexedTable(shown.part.table, shown.part.rows.cases)])
        levels = {name: [value] for name, value in shown._given(at).items()}
        return shown.within(at), GroupScope(nesting, mode).with_columns(levels)

    @cached_property
    def points(self) -> Array:
        """The rows to draw, each as often as its weight says; of too many, a random choice."""
        weights = self.part.rows.frequency
        ends = np.cumsum(weights / min(weights.mean(), 1))
        if (total := round(ends[-1])) <= MOST_POINTS:
            places = np.arange(total) + 0.5
        else:
            places = (
                np.sort(np.random.default_rng(0).choice(total, MOST_POINTS, replace=False)) + 0.5
            )
        return np.minimum(np.searchsorted(ends, places), len(ends) - 1)

    @property
    def points_remark(self) -> str:
        """What to say in a plot that draws `points`."""
        rows = self.part.rows
        total = len(rows) if len(rows) > MOST_POINTS else rows.frequency.sum()
        thinned = f"A random {MOST_POINTS:,} of {total:,.0f} rows are drawn. "
        return self.remark + thinned * (round(total) > MOST_POINTS)

    @property
    def groups_remark(self) -> str:
        """What to say of ``groups=``."""
        remarks = {
            "population": "Averaged over the population of groups. ",
            "new": "With every group drawn anew. ",
            "none": "With the group effects at zero. ",
        }
        return remarks.get(self.design.mode, "")

    def quantiles(self, values: Array, shares: Any) -> Array:
        """Return quantiles of a value of each row, over all cases."""
        return np.quantile(values, shares, weights=self.part.rows.cases, method="inverted_cdf")

    def levels(self, name: str, pairs: bool = False) -> list[Level] | None:
        """Return a column's levels, or None for a number; with ``pairs``, of over two values."""
        return levels_of(self.design, self.part.table, name, pairs)

    def numbers(self, name: str) -> Array:
        """Return a numeric column."""
        return as_numbers(name, self.part.table.columns[name])

    def matching(self, name: str, level: Level) -> Array:
        """Mark the rows at one level."""
        return places(self.part.table.columns[name], [level]) == 0

    def subsets(self, name: str | None, most: int) -> dict[Level | None, Array]:
        """Return the rows of each level or, for a number, those nearest each of three quantiles."""
        if name is None:
            return {None: np.ones(len(self.part.rows), bool)}
        levels = self.levels(self.predictor(name))
        present = sorted_levels(self.part.table.columns[name])
        if levels is None and len(present) > 8:
            values = self.numbers(name)
            thirds = self.quantiles(values, [1 / 6, 1 / 2, 5 / 6])
            digits = 2 - int(np.floor(np.log10(np.ptp(thirds) or np.ptp(values))))
            marks = np.unique(thirds.round(digits))
            nearest = np.abs(values[:, None] - marks).argmin(axis=1)
            return {plain_level(marks[j]): nearest == j for j in np.unique(nearest)}
        if len(present) > most:
            raise BayeslinError(
                f"{name!r} has {len(present):,} levels; at most {most} can be told apart."
            )
        return {
            level: self.matching(name, level) for level in levels or present if level in present
        }

    def take(self, which: Array) -> Shown:
        """Select rows."""
        return Shown(self.design, self.part.take(which), self.remark)

    @property
    def numeric(self) -> list[str]:
        """The numeric predictors."""
        return [name for name in self.design.predictors if self.levels(name) is None]

    def _given(self, at: Mapping[str, Any] | None) -> dict[str, Level]:
        found = {}
        for name, value in (at or {}).items():
            if pd.api.types.is_list_like(value):
                raise BayeslinError(
                    f"at= takes one value of {name!r}. For several, use by= or facet=."
                )
            found[name] = values_in(self.design, name, value)[0]
            require_groups(self.design, name, [found[name]])
        return found

    def held(
        self, varied: Collection[str], at: Mapping[str, Any] | None, scope: GroupScope | None = None
    ) -> tuple[dict[str, Level], str]:
        """Hold the other columns at ``at``, or else at their median or commonest level.

        A group that is not named is a new one, unless the ``scope`` integrates over it or a named
        group determines it. Also return a remark that says all this.
        """
        design = self.design
        others = [name for name in design.columns(["offset", "sigma"]) if name not in varied]
        if unknown := set(at or {}) - set(others):
            raise BayeslinError(
                f"at= has {listed(unknown)}; the other columns are {listed(others)}."
            )
        given = self._given(at)
        values = {n: given[n] if n in given else typical(design, self.part, n) for n in others}
        implied = [name for name in others if scope and name in scope.implied]
        new = [
            n for n in design.group_columns if values.get(n) == NEW_GROUP or (design.mode == "new")
        ]
        shown = [
            f"{name.rstrip('=')} = {f'{float(f"{v:.5g}"):.10g}' if isinstance(v, float) else v}"
            for name, v in values.items()
            if name not in (*new, *implied)
        ]
        more = f", and {len(shown) - 6} more at their median or commonest level" * (len(shown) > 6)
        remark = f"Held at {', '.join(shown[:6])}{more}. " * bool(shown)
        remark += f"With each group's own {', '.join(implied[:6])}. " * bool(implied)
        if scope and scope.is_integrated:
            modes = scope.design.group_modes
            integrated = [name for name in modes if modes[name] == "population"]
            remark += f"The mean is over the population of {' and '.join(integrated)}. "
            new = [name for name in new if name in given]
        new = [name for name in new if name not in implied]
        remark += f"For a new {' and '.join(new)}. " if new else self.groups_remark
        if scope and {*design.group_columns}.intersection(varied) <= scope.named:
            # No group is averaged over, so a predictor that the call sets leaves the group new.
            pinned = (scope.named | scope.numeric).intersection(scope.pinned)
            values |= dict.fromkeys(map(name_label_column, pinned), NEW_GROUP)
        return values, remark

    def within(self, at: Mapping[str, Any] | None) -> Shown:
        """Keep only the rows of the groups that ``at`` names, if they have any."""
        groups = {n: v for n, v in (at or {}).items() if n in self.design.group_columns}
        named = [self.matching(self.predictor(n), v) for n, v in self._given(groups).items()]
        if not named or not (own := np.all(named, axis=0)).any():
            return self
        return replace(self.take(own), remark=self.remark + "Only that group's rows are drawn. ")

    def population(self, held: Mapping[str, Level]) -> Population:
        """Return the rows with these columns set."""
        return Population(self.design, self.part.table, self.part.rows.cases).holding(held)

    def grid(
        self,
        varied: Mapping[str, Column],
        held: Mapping[str, Level],
        scope: GroupScope | None = None,
        design: Design | None = None,
    ) -> Rows:
        """Encode new rows, in which ``held`` has all the columns that no named group determines."""
        table = Table(dict(varied), pd.RangeIndex(len(next(iter(varied.values())))))
        blocks = (
            scope.complete(build_settings(scope, table, held))
            if scope
            else [(np.arange(len(table)), table)]
        )
        design, parts = design or (scope or self).design, []
        for _, block in blocks:
            rows = Population(design, block, np.ones(len(block)))
            parts.append(rows.holding(held).with_columns(block.columns).rows())
        order = np.argsort(np.concatenate([indices for indices, _ in blocks]))
        return parts[0] if len(parts) == 1 else Rows.stack(parts)[order]

    def predictor(self, name: str) -> str:
        """Check a name."""
        return require_predictor(self.design, name)
