"""What effects and means share: the rows and values that are asked about, and the answer's form."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed, unused, warn
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.columns import (
    NEW_GROUP,
    crossed,
    levels_of,
    require_groups,
    require_predictor,
    sorted_levels,
    values_in,
)
from bayeslin.results.counterfactual import Population
from bayeslin.results.draws import as_draws
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope, add_constants, resolve_mode
from bayeslin.results.interface import Outcomes
from bayeslin.results.intervals import Interval, Range
from bayeslin.results.nesting import IndexedTable, Nesting
from bayeslin.results.paper import estimator
from bayeslin.results.posterior import PosteriorFit
from bayeslin.results.prediction import check_tail, has_heavy_tail
from bayeslin.tables.table import Level, Table


@dataclass(frozen=True, eq=False)
class _Along(Outcomes):
    """How far a mean moves along a direction of the weights that the data cannot see."""

    direction: Array
    is_linear = True

    def only_shifts(self, _numbers: bool) -> bool:
        return True

    def linear(self, rows: Rows) -> Array:
        return replace(rows, offset=0 * rows.offset).linear(self.direction[None]).T

    def mean_at(self, eta: Array) -> Array:
        return eta

    def on_columns(self, columns: Array) -> Outcomes:
        return _Along(self.direction[columns])


@dataclass(frozen=True, eq=False)
class Question:
    """A fit, the rows to average over, the values that ``at=`` gives, and the form of answer."""

    fit: Fit
    everyone: Population
    nesting: Nesting
    at: dict[str, list[Level]]
    varied: list[str]
    draws: bool
    asked: dict[str, Any]

    @classmethod
    def of(
        cls,
        fit: Fit,
        named: Sequence[str],
        at: Mapping[str, Any] | None,
        draws: bool,
        groups: str,
        ci_prob: float | None,
        ci_kind: str | None,
        data: Any,
        **vectors: Any,
    ) -> Question:
        """Check the options, and read the rows. The call has the columns ``named`` and ``at``."""
        if not isinstance(fit, Fit):
            raise BayeslinError(f"This needs a fit, as from sample(); got {type(fit).__name__}.")
        if not isinstance(at := {} if at is None else at, Mapping):
            raise BayeslinError("at must be a dict, as in {'age': 40} or {'age': [30, 50]}.")
        if draws:
            unused("draws=True gives no intervals.", ci_prob=ci_prob, ci_kind=ci_kind)
            if not fit.shape:
                raise BayeslinError("A point fit has no draws. Use sample().")
        design, mode = fit.model.data.design, resolve_mode(fit, groups)
        design = design if design.mode == mode else replace(design, mode=mode)
        roles = ["offset"] * (vectors["offset"] is None)
        values = {name: cls.values(design, name, given, roles) for name, given in at.items()}
        everyone = Population.of(fit, design, data, [*named, *at], **vectors)
        nesting = Nesting(design, [IndexedTable(everyone.table, everyone.cases)])
        if design.groups and not (data is None and len(everyone.table) == fit.model.n_rows):
            nesting = Nesting.from_rows(design, everyone.table, everyone.cases, fit.model.data)
        varied = [name for name, given in at.items() if pd.api.types.is_list_like(given)]
        asked = {"ci_prob": ci_prob, "ci_kind": ci_kind}
        return cls(fit, everyone, nesting, values, varied, draws, asked)

    @staticmethod
    def values(design: Design, name: str, given: Any, roles: Sequence[str] = ()) -> list[Level]:
        """Read the values to give a column."""
        found = values_in(design, require_predictor(design, name, roles), given)
        require_groups(design, name, found)
        return found

    @property
    def design(self) -> Design:
        """The fit's design."""
        return self.everyone.design

    def levels(self, name: str) -> list[Level] | None:
        """Return a factor's levels, or a number's two values, as the training rows have them."""
        data, table = self.fit.model.data, self.everyone.table
        if data.parts and not data.lazy:
            return levels_of(self.design, data.whole().table, name, pairs=True)
        found = levels_of(self.design, table, name)
        if found is None or {*found} <= {False, True}:  # these rows may show only one of the two
            own = sorted_levels(table.columns[name])
            return [type(own[0])(0), type(own[0])(1)] if {*own} <= {0, 1} else None
        return found

    @property
    def held(self) -> dict[str, Level]:
        """The columns that ``at=`` gives a single value."""
        return {name: own[0] for name, own in self.at.items() if name not in self.varied}

    @property
    def labels(self) -> list[tuple[Level, ...]]:
        """The last part of each key: a class, where each has a mean."""
        return [(label,) for label in self.fit.model.labels] if self.fit.model.by_label else [()]

    @cached_property
    def _outcomes(self) -> tuple[Outcomes, Outcomes | None, Array | None]:
        fit, rng = self.fit, np.random.default_rng(0)
        few = fit.thinned(10).outcomes if isinstance(fit, PosteriorFit) and fit.size > 50 else None
        outcomes = fit.spread_out(**self.asked).apart(rng)
        return outcomes, few and few.apart(rng), fit.model.empty_cells()

    def build_scope(self, named: Collection[str], numeric: Collection[str] = ()) -> GroupScope:
        """Return the scope of a call that names these columns' levels, and those of ``at=``."""
        scope = GroupScope(self.nesting, self.design.mode, frozenset(named).difference(self.at))
        return scope.with_columns(dict.fromkeys(numeric) | self.at)

    def build_settings(self, values: Mapping[str, Sequence[Level]]) -> Table:
        """Cross these values, and add the columns that ``at=`` gives a single value."""
        held = {name: value for name, value in self.held.items() if name not in values}
        return add_constants(crossed(values), held)

    def means(
        self,
        scope: GroupScope,
        rows: Population,
        settings: Table,
        by: Collection[str] = (),
        steps: Mapping[str, float] | None = None,
    ) -> tuple[Array, Array]:
        """Return the means (settings, runs × labels, draws), and mark those of an empty cell."""
        outcomes, few, direction = self._outcomes
        if not self.fit.shape and self._has_new_groups(scope):
            raise BayeslinError(
                'A point fit cannot average over new groups. Use sample(), or groups="population".'
            )
        compute_means = partial(scope.compute_means, rows, settings=settings, fixed=by, steps=steps)
        with working():
            found = compute_means(outcomes, few=few)
            moved = 0.0 if direction is None else compute_means(_Along(direction))
        found = found.reshape(len(settings), -1, len(self.labels), found.shape[-1])
        empty = np.broadcast_to(np.abs(moved) > 1e-7, found.shape[:3])
        return found.reshape(len(found), -1, found.shape[-1]), empty.reshape(len(found), -1)

    def _has_new_groups(self, scope: GroupScope) -> bool:
        """Whether ``at=``, ``groups=`` or the rows bring a group that was not fitted."""
        if scope.mode == "new" or any(NEW_GROUP in own for own in self.at.values()):
            return True
        design = scope.design
        if "fitted" not in design.group_modes.values():
            return False
        has_columns = {*design.columns(())} <= self.everyone.table.columns.keys()
        return has_columns and bool(scope.bind(self.everyone).rows(np.arange(0)).unseen.any())

    def answer(
        self,
        scopes: Mapping[str, GroupScope],
        values: Array,
        empty: Array,
        index: pd.Index,
        within: Range,
        what: str,
    ) -> Any:
        """Return quantities (rows, draws) as a table, or as draws. ``scopes`` are by term."""
        if self.design.mode == "new" or any(NEW_GROUP in own for own in self.at.values()):
            check_tail(values)
        if empty.any():
            warn(
                f"No row has one of the combinations of levels that {listed(index[empty])} needs, "
                "so the prior sets that part of the answer. Ask within the cells that have rows, "
                "or leave out the interaction or the nested factor."
            )
        attrs = _describe_groups(scopes) if self.design.groups else {}
        is_integrated = any(scope.is_integrated for scope in scopes.values())
        is_heavy = is_integrated and not within.is_ratio and is_mean_unstable(self.fit, values)
        if self.draws:
            attrs |= {"estimate": "median"} if within.is_ratio or is_heavy else {}
            return as_draws(values, index, self.fit.shape, **attrs)
        table = self.fit.tabulate(values, index, Interval.of(**self.asked), within)
        if is_heavy:
            table["estimate"] = median = np.median(values, axis=1)
            table["sd"] = np.median(np.abs(values - median[:, None]), axis=1) / ndtri(0.75)
            table.columns.name = f"median, MAD sd, {table.columns.name}"
        table.attrs |= attrs | {
            "what": what,
            "ratio": within.is_ratio,
            "estimator": estimator(self.fit, within.is_ratio or is_heavy),
        }
        return table.assign(empty_cell=empty) if empty.any() else table


def is_mean_unstable(fit: Fit, values: Array) -> bool:
    """Whether draws of a population mean need the median as their estimate.

    Under a log link they grow as exp(group_sd² / 2), and few levels give ``group_sd`` a long tail.
    """
    return bool(fit.shape) and fit.model.is_positive and has_heavy_tail(values)


def _describe_groups(scopes: Mapping[str, GroupScope]) -> dict[str, str]:
    """Return the attributes that say which groups a result is about."""
    terms: dict[str, list[str]] = {}
    for term, scope in scopes.items():
        terms.setdefault(scope.describe(), []).append(term)
    each = (f"for {', '.join(names)}: {text}" for text, names in terms.items())
    modes = {mode for scope in scopes.values() for mode in scope.design.group_modes.values()}
    return {
        "groups": "population" if "population" in modes else modes.pop(),
        "groups_description": " | ".join(each) if len(terms) > 1 else next(iter(terms)),
    }


def index_of(keys: list[tuple[Any, ...]], names: list[str]) -> pd.Index:
    """Index rows by these keys, in their order."""
    names = [name + "_" * names[:j].count(name) for j, name in enumerate(names)]
    columns = (
        pd.factorize(pd.Index(list(own), tupleize_cols=False)) for own in zip(*keys, strict=True)
    )
    codes, levels = zip(*columns, strict=True)
    index = pd.MultiIndex(levels, codes, names=names)
    return index if len(names) > 1 else index.get_level_values(0)
