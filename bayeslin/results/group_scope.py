"""Which groups a question is about, and the columns that its named groups set."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bayeslin.design.design import Design
from bayeslin.design.groups import MODES, name_label_column
from bayeslin.errors import BayeslinError, listed, one_of
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.numerics.rows import Array
from bayeslin.results.columns import NEW_GROUP, crossed, factor_of
from bayeslin.results.counterfactual import Population
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Outcomes
from bayeslin.results.nesting import Columns, Nesting, list_keys
from bayeslin.tables.table import Column, Level, Table

_DESCRIPTIONS = {
    "population": "population of {}",
    "fitted": "fitted {}",
    "new": "new {}",
    "none": "{} effects at zero",
}


def resolve_mode(fit: Fit, groups: str) -> str:
    """Check the ``groups=`` of a function whose default is ``"population"``."""
    if fit.model.group_variables:
        return one_of("groups", groups, MODES)
    return fit.under("fitted" if groups == "population" else groups).model.data.design.mode


def _is_group_label(design: Design, name: str, values: Collection[Level]) -> bool:
    """Whether these values of a column can name groups; a number can only by its fitted levels."""
    if name in design.group_columns or factor_of(design, name):
        return True
    return all(
        {key[j] for key in design.groups[grouping.name]} >= {*values}
        for grouping in design.formula.groups
        for j, source in enumerate(grouping.by)
        if source.bare == name
    )


def _add_columns(table: Table, columns: Mapping[str, Column]) -> Table:
    return Table(table.columns | dict(columns), table.index)


def add_constants(table: Table, values: Mapping[str, Level]) -> Table:
    """Return the table with a constant column for each of the ``values``."""
    constants = crossed({name: [value] for name, value in values.items()})
    return _add_columns(table, constants[np.zeros(len(table), int)].columns)


@dataclass(frozen=True, eq=False)
class GroupScope:
    """The groups that one question is about.

    Attributes
    ----------
    mode
        The call's ``groups=``.
    named
        The columns whose levels the call names, by setting them or by splitting the rows.
    numeric
        The columns that it sets as numbers, which never moves a row to another group.
    """

    nesting: Nesting
    mode: str
    named: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()

    @cached_property
    def dependents(self) -> dict[Columns, list[str]]:
        """For each set of named columns that identifies a group, the columns constant within it."""
        design = self.nesting.design
        keys: list[Columns] = [(name,) for name in design.group_columns if name in self.named]
        keys += [
            tuple(grouping.columns)
            for grouping in design.formula.groups
            if self.mode in ("fitted", "population")
            and {*grouping.columns} <= self.named
            and all(source.bare for source in grouping.by)
        ]
        names = [*design.predictors, *design.group_columns]
        return {
            key: [n for n in names if n not in key and self.nesting.is_determined(n, key)]
            for key in dict.fromkeys(keys)
        }

    @cached_property
    def implied(self) -> set[str]:
        """The columns that the named groups determine, and that the call does not set itself."""
        return {n for names in self.dependents.values() for n in names} - self.named - self.numeric

    @cached_property
    def design(self) -> Design:
        """The design that encodes rows for this question."""
        design, known = self.nesting.design, self.named.union(*self.dependents.values())
        if self.mode != "population":
            return design if design.mode == self.mode else replace(design, mode=self.mode)
        conditioned = [g for g in design.formula.groups if {*g.columns} <= known]
        used = {name for grouping in conditioned for name in grouping.columns}
        for name in (n for n in design.group_columns if n in self.named - used):
            grouping = next(g for g in design.formula.groups if name in g.columns)
            raise BayeslinError(
                f"{name!r} alone does not identify a group of {grouping.name!r}, so its levels "
                f"would all get the population mean. Name all of {listed(grouping.columns)}, or "
                'pass groups="fitted" to average over the fitted groups.'
            )
        return replace(design, mode=self.mode, conditioned=frozenset(g.name for g in conditioned))

    @cached_property
    def pinned(self) -> list[str]:
        """The predictors in groupings that may change while each row stays in its own group.

        Those are numbers, and factors that a group's other columns determine: the ``arm`` of
        ``(1 | arm:subject)`` if each subject has its own label.
        """
        design, is_determined = self.design, self.nesting.is_determined
        pinned = (
            name
            for grouping in design.formula.groups
            if design.group_modes[grouping.name] in ("fitted", "new")
            for name in grouping.columns
            if name in design.predictors
            and (
                name in self.numeric
                or not (name in self.named or factor_of(design, name))
                or is_determined(name, tuple(n for n in grouping.columns if n != name))
            )
        )
        return list(dict.fromkeys(pinned))

    def with_columns(self, levels: Mapping[str, Collection[Level] | None]) -> GroupScope:
        """Return the scope in which the call also sets these columns; None means as a number."""
        design = self.nesting.design
        named = {n for n, own in levels.items() if own and _is_group_label(design, n, own)}
        named |= self.named
        numeric = (self.numeric | levels.keys()) - named
        return replace(self, named=frozenset(named), numeric=frozenset(numeric))

    @property
    def is_integrated(self) -> bool:
        """Whether any grouping's effects are integrated out."""
        return "population" in self.design.group_modes.values()

    def describe(self) -> str:
        """Say how each grouping is used, as in "population of room; fitted school"."""
        modes = self.design.group_modes
        return "; ".join(
            template.format(", ".join(names))
            for mode, template in _DESCRIPTIONS.items()
            if (names := [name for name in modes if modes[name] == mode])
        )

    def bind(self, rows: Population) -> Population:
        """Give rows, none of whose columns are set yet, this design and their own group labels."""
        labels = {name_label_column(name): rows.table.columns[name] for name in self.pinned}
        return replace(rows, design=self.design).with_columns(labels)

    def complete(self, settings: Table, fixed: Collection[str] = ()) -> list[tuple[Array, Table]]:
        """Add the columns that each setting's groups determine, except those in ``fixed``.

        Return blocks of settings with their indices. They differ in their columns, because a new
        group determines no predictor. Its parent groups are new too.
        """
        blocks = [(np.arange(len(settings)), settings)]
        for key, names in self.dependents.items():
            targets = {n: n for n in names if n not in (*settings.columns, *fixed)}
            targets |= {name_label_column(n): n for n in names if n in self.pinned}
            if targets and {*key} <= settings.columns.keys():
                blocks = [
                    (indices[subset], block)
                    for indices, table in blocks
                    for subset, block in self._fill(table, key, targets)
                ]
        return blocks

    def _fill(
        self, settings: Table, key: Columns, targets: Mapping[str, str]
    ) -> list[tuple[Array, Table]]:
        blocks = []
        for subset, values in self.nesting.look_up(settings, key, {*targets.values()}):
            block = settings[subset]
            if values is not None:
                block = _add_columns(block, {t: values.columns[n] for t, n in targets.items()})
            elif all(NEW_GROUP in levels for levels in list_keys(block, key)):
                labels = (t for t in targets if t not in self.design.predictors)
                block = add_constants(block, dict.fromkeys(labels, NEW_GROUP))
            blocks.append((subset, block))
        return blocks

    def _add_steps(self, table: Table, steps: Mapping[str, float]) -> Table:
        groupings, columns = self.design.formula.groups, table.columns
        for name in (name for name in steps if name in columns):
            if name not in self.pinned and any(name in g.columns for g in groupings):
                columns = {name_label_column(name): columns[name]} | columns
            columns = columns | {name: as_numbers(name, columns[name]) + steps[name]}
        return Table(columns, table.index)

    def compute_means(
        self,
        rows: Population,
        outcomes: Outcomes,
        settings: Table,
        fixed: Collection[str] = (),
        few: Outcomes | None = None,
        steps: Mapping[str, float] | None = None,
    ) -> Array:
        """Return `Population.means` of bound rows, with each setting's groups completed.

        ``steps`` are then added to their columns, and leave each row in its group.
        """
        blocks, parts = self.complete(settings, fixed), []
        for _, block in blocks:
            expansion = (
                self.nesting.expand_children(block, fixed) if self.mode == "fitted" else None
            )
            table, origins, shares = expansion or (block, None, None)
            if absent := {*self.design.columns(())} - {*rows.table.columns, *table.columns}:
                raise BayeslinError(
                    f"The groups that the call names need {listed(absent)} in data=."
                )
            moved = replace(rows, table=self._add_steps(rows.table, steps or {}))
            means = moved.means(outcomes, self._add_steps(table, steps or {}), few)
            if origins is not None:
                means = np.add.reduceat((means.T * shares).T, np.unique(origins, True)[1])
            parts.append(means)
        if len(parts) == 1:
            return parts[0]
        return np.concatenate(parts)[np.argsort(np.concatenate([index for index, _ in blocks]))]
