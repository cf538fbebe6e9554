"""Rows with some columns set to other values: what effects, means and plots all average over."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.design.design import VECTORS, Design, vector_column
from bayeslin.design.groups import name_label_column
from bayeslin.design.matrix import columns_of
from bayeslin.errors import BayeslinError
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.formulas.expression import Expression
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.averages import (
    average,
    has_constant_variance,
    shifted_averages,
    stand_ins,
    width_of,
)
from bayeslin.results.columns import crossed, factor_of, levels_of, places, sorted_levels
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Outcomes
from bayeslin.tables.table import (
    Column,
    Level,
    Table,
    as_coded,
    column_names,
    is_lazy,
    matrix_columns,
)

_FEW_SETTINGS = 6  # up to which each gets a plain pass
_LONG = 2e9  # values of the mean, past which a few rows may stand in for all


@dataclass(frozen=True, eq=False)
class Population:
    """Rows to average over, with each one's ``cases`` and, if it is overridden, its ``offset``.

    ``ends`` divides the rows into runs, each of which gets its own average.
    """

    design: Design
    table: Table
    cases: Array
    offset: Array | None = None
    ends: Sequence[int] = ()

    @classmethod
    def of(
        cls, fit: Fit, design: Design, data: Any, named: Collection[str], **given: Any
    ) -> Population:
        """Read the user's rows or the model's. ``given`` has vectors that override their own.

        If a group column is ``named``, the table's other group columns are read too.
        """
        given = {role: values for role, values in given.items() if values is not None}
        if is_lazy(data):
            raise BayeslinError("This needs rows in memory. Pass a sample of the Dask table.")
        for role in given.keys() - {"weights", *design.vectors}:
            raise BayeslinError(f"{role}= was given, but the model was built without it.")
        data = fit.model.data.whole().table if data is None else data
        data = matrix_columns(data, design.predictors) if design.positional else data
        columns = {role: values for role, values in given.items() if isinstance(values, str)}
        vectors = {
            role: Expression.column(columns.get(role, vector_column(role))) for role in given
        }
        for role, source in design.vectors.items():
            needed = role == "offset" or source.text == vector_column(role) or not source.columns
            at_hand = needed or {*source.columns} <= {*column_names(data)}
            if role not in (*given, "sigma", "censored") and at_hand:
                vectors[role] = source
        own = replace(design, vectors=vectors)
        arrays = {
            vector_column(role): values for role, values in given.items() if role not in columns
        }
        names = own.columns(VECTORS)
        if not {*named}.isdisjoint(design.group_columns):
            available = {*named, *column_names(data)} - {*names}
            names += [name for name in design.group_columns if name in available]
        table = own.read(data, names, arrays)
        if design.missing == "raise" and (gaps := table.missing(table.columns)).any():
            raise BayeslinError(f"Values are missing in {table.rows_named(gaps)}. Leave them out.")
        table = own.complete_rows(table)[0]
        weights, offset, trials = (
            own.vector(role, own.evaluator(table)) for role in ("weights", "offset", "trials")
        )
        if not (weights * trials).any():
            raise BayeslinError("There are no complete rows to average over.")
        return cls(design, table, weights * trials, offset if "offset" in given else None)[
            trials > 0
        ]

    def __getitem__(self, which: slice | Array) -> Population:
        offset = None if self.offset is None else self.offset[which]
        return Population(self.design, self.table[which], self.cases[which], offset)

    def with_columns(self, columns: Mapping[str, Column]) -> Population:
        """Put these columns in the place of the rows' own."""
        return replace(self, table=Table(self.table.columns | dict(columns), self.table.index))

    def at(self, settings: Table, row: int = 0) -> Population:
        """Give all rows the values of one setting."""
        which = np.full(len(self.table), row)
        return self.with_columns({name: own[which] for name, own in settings.columns.items()})

    def holding(self, values: Mapping[str, Level]) -> Population:
        """Give all rows these values."""
        return self.at(crossed({name: [value] for name, value in values.items()}))

    def split(self, by: Sequence[str]) -> tuple[Population, list[tuple[Level, ...]]]:
        """Sort the rows into a run for each combination of these columns, and list those."""
        if not by:
            return self, [()]
        levels = [sorted_levels(self.table.columns[name]) for name in by]
        codes = [
            places(self.table.columns[name], own) for name, own in zip(by, levels, strict=True)
        ]
        keys, which, sizes = np.unique(codes, axis=1, return_inverse=True, return_counts=True)
        ordered = replace(self[np.argsort(which, kind="stable")], ends=np.cumsum(sizes).tolist())
        return ordered, [
            tuple(own[j] for own, j in zip(levels, key, strict=True)) for key in keys.T
        ]

    def balanced(self, leaving: Sequence[str], by: Sequence[str] = ()) -> Population:
        """Return one row for each combination of the other factors, with numbers at their mean.

        Each combination of groups and of ``by`` that occurs counts equally too. The columns in
        ``leaving`` are left out, to be set later.
        """
        design, table, shares = self.design, self.table, self.cases / self.cases.sum()
        for text in (text for text in design.levels if not design.formula.factors[text].bare):
            raise BayeslinError(f"To balance its levels, compute {text} as a column of the table.")
        groups = [name for name in design.required_group_columns if name in table.columns]
        groups += [
            name for name in map(name_label_column, design.predictors) if name in table.columns
        ]
        groups = [
            name
            for name in dict.fromkeys([*groups, *by])
            if name in table.columns and name not in leaving
        ]
        values = {
            name: levels_of(design, table, name, pairs=name in design.predictors)
            or [float(shares @ as_numbers(name, table.columns[name]))]
            for name in design.columns(["offset"])
            if name in table.columns and name not in (*leaving, *groups)
        }
        runs = self.split(groups)[0]
        firsts, cells = np.array([0, *runs.ends[:-1]]), crossed(values)
        limits.COMBINATIONS.check(size := len(firsts) * len(cells), "The balanced grid")
        columns = runs.table[np.repeat(firsts, len(cells))].columns
        columns |= cells[np.tile(np.arange(len(cells)), len(firsts))].columns
        offset = None if self.offset is None else np.full(size, shares @ self.offset)
        return Population(design, Table(columns, pd.RangeIndex(size)), np.ones(size), offset)

    def rows(self, only: Array | None = None) -> Rows:
        """Encode the rows, with all columns or ``only`` some."""
        rows = self.design.encode(self.table, response=False, only=only)
        offset = rows.offset if self.offset is None else self.offset
        return replace(rows, frequency=self.cases / self.cases.sum(), offset=offset)

    def _runs(self, rows: Rows) -> Iterator[Rows]:
        for start, stop in zip([0, *self.ends], self.ends or [len(rows)], strict=False):
            run = rows[start:stop]
            yield replace(run, frequency=run.frequency / run.frequency.sum())

    def means(self, outcomes: Outcomes, settings: Table, few: Outcomes | None = None) -> Array:
        """Return the mean (settings, runs, [labels,] draws), with no full pass for each setting.

        ``few`` holds a few of the draws, with which to look for rows that stand in for the rest.
        """
        constant = [
            name for name, own in settings.columns.items() if np.ptp(as_coded(own).codes) == 0
        ]
        if constant:  # as columns of the rows, they do not rule out `shifted_averages`
            held = Table({name: settings.columns[name] for name in constant}, settings.index)
            varied = {name: own for name, own in settings.columns.items() if name not in constant}
            return self.at(held).means(outcomes, Table(varied, settings.index), few)
        one = self[np.full(len(settings), self.cases.argmax())].with_columns(settings.columns)
        sample = one[:1].rows()
        width, many = width_of(outcomes, sample), len(settings) > _FEW_SETTINGS
        limits.ARRAY_CELLS.check(len(settings) * max(len(self.ends), 1) * width, "The answer")
        shifts = many and self._only_shifts(outcomes, list(settings.columns))
        long = len(settings) > 100 and len(settings) * len(self.table) * width > _LONG
        if few and long and not (self.ends or outcomes.is_linear):
            is_scalar = shifts and outcomes.linear(sample).ndim == 2
            is_fast = is_scalar and has_constant_variance(self.at(settings).rows(np.arange(0)))
            if not is_fast and (found := stand_ins(self._each(few, settings))):
                return replace(self[found[0]], cases=found[1]).means(outcomes, settings)
        if shifts:
            eta, runs = outcomes.linear(one.rows()), self._runs(self.at(settings).rows())
            return np.stack([shifted_averages(outcomes, run, eta - eta[0]) for run in runs], 1)
        each = self._each(outcomes, settings)
        return np.array([[average(own, run) for run in self._runs(rows)] for own, rows in each])

    def _each(self, outcomes: Outcomes, settings: Table) -> Iterator[tuple[Outcomes, Rows]]:
        """Encode the rows at each setting, without the other levels' columns."""
        design, wanted = self.design, []
        for name, column in settings.columns.items():
            if factor := factor_of(design, name):
                picks = (dict(c.parts).get(factor) for c in design.coefficients)
                needs = np.array([pick if isinstance(pick, int) else -1 for pick in picks])
                wanted.append((needs, places(column, design.levels[factor])))
        for k in range(len(settings)):
            used = np.ones(len(design.names), bool)
            for needs, positions in wanted:
                used &= (needs < 0) | (needs == positions[k])
            only = np.flatnonzero(used) if used.any() else np.arange(1)
            fewer = outcomes if used.all() else outcomes.on_columns(only)
            yield fewer, self.at(settings, k).rows(None if fewer is outcomes else only)

    def _only_shifts(self, outcomes: Outcomes, names: list[str]) -> bool:
        """Whether setting these columns moves every row's linear predictor by the same amount."""
        formula, offset = self.design.formula, self.design.vectors.get("offset")
        if not outcomes.only_shifts(not all(factor_of(self.design, name) for name in names)):
            return False
        terms = [*formula.terms, (offset,) if offset and self.offset is None else ()]
        read = [{name for factor in term for name in factor.columns} for term in terms]
        present = {*names, *self.table.columns}
        for grouping in formula.groups:
            mode = self.design.group_modes[grouping.name]
            slopes = [{*columns_of(term)} for own, _ in grouping.bars for term in own]
            if mode in ("fitted", "new"):
                by = {
                    n if (c := name_label_column(n)) not in present else c for n in grouping.columns
                }
                read += [by | columns for columns in slopes]
            elif mode == "population" and not (
                outcomes.is_linear or {*names}.isdisjoint(set().union(*slopes))
            ):
                return False  # the variance of the group effects changes too
        return all(own <= {*names} or own.isdisjoint(names) for own in read)
