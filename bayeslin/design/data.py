"""A model's own rows, as the user passes them: copied into memory, or left with Dask."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, TypedDict

import numpy as np
import pandas as pd

from bayeslin.design import survey
from bayeslin.design.comparisons import require_constants, sample_operand_values
from bayeslin.design.design import VECTORS, Design, vector_column
from bayeslin.design.groups import MODES
from bayeslin.design.response import Support
from bayeslin.errors import BayeslinError, one_of
from bayeslin.formulas.evaluate import Functions
from bayeslin.formulas.expression import Expression
from bayeslin.formulas.formula import Formula
from bayeslin.numerics.rows import Array, Rows
from bayeslin.tables import partitions
from bayeslin.tables.table import (
    Coded,
    Column,
    Level,
    Table,
    as_coded,
    column_names,
    is_lazy,
    matrix_columns,
    plain_level,
)

MISSING = ("raise", "drop")

type DesignCheck = Callable[[Design], None]


class Part(NamedTuple):
    """Some rows as the user gave them and as arrays, and the counts of those left out.

    ``dropped`` counts the incomplete rows, then those of weight 0.
    """

    table: Table
    rows: Rows
    dropped: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, design: Design, table: Table, dropped: tuple[int, int] = (0, 0)) -> Part:
        """Encode complete rows. The result shares no memory with the caller."""
        rows = design.encode(table)
        # A column that is in the design matrix as it stands is held once.
        held = {
            c.name: rows.dense[:, j]
            for j, c in enumerate(design.dense)
            if c.is_plain and getattr(table.columns.get(c.name), "dtype", None) == np.float64
        }
        columns = {
            name: held[name] if name in held else column.copy()
            for name, column in table.columns.items()
        }
        return cls(Table(columns, table.index), rows, dropped)

    @classmethod
    def stack(cls, parts: Sequence[Part]) -> Part:
        """Join parts."""
        if len(parts) == 1:
            return parts[0]
        parts = [part for part in parts if len(part.rows)] or parts[:1]
        tables = [part.table for part in parts]
        columns = {name: _joined([t.columns[name] for t in tables]) for name in tables[0].columns}
        table = Table(columns, tables[0].index.append([t.index for t in tables[1:]]))
        return cls(table, Rows.stack([p.rows for p in parts]))

    def take(self, which: slice | Array) -> Part:
        """Select rows."""
        return Part(self.table[which], self.rows[which])


def _joined(columns: list[Any]) -> Column:
    if not any(isinstance(column, Coded) for column in columns):
        return np.concatenate(columns)
    coded = [as_coded(column) for column in columns]
    levels = list(dict.fromkeys(level for column in coded for level in column.levels))
    position = {level: i for i, level in enumerate(levels)}
    codes = [np.array([*(position[v] for v in c.levels), -1])[c.codes] for c in coded]
    return Coded(np.concatenate(codes), levels, coded[0].declared, coded[0].ordered)


def _read(design: Design, data: Any, given: Mapping[str, Any]) -> tuple[Table, tuple[int, int]]:
    return design.complete_rows(design.read(data, design.columns(), given))


def _sample_operands(design: Design, data: Any, given: Mapping[str, Any]) -> dict[int, set[Level]]:
    """Read the compared values, also from the rows that are then dropped."""
    table = design.read(data, design.columns(), given)
    return sample_operand_values(design.comparisons, design.evaluator(table))


def _on_table(function: Callable[[Table], Any], design: Design, *piece: Any) -> Any:
    return function(_read(design, *piece)[0])


def _on_part(function: Callable[[Part], Any], design: Design, *piece: Any) -> Any:
    return function(Part.of(design, *_read(design, *piece)))


def _on_rows(function: Callable[[Rows], Any], part: Part) -> Any:
    return function(part.rows)


def _thinned(share: float, part: Part) -> Part:
    rng = np.random.default_rng(len(part.rows))
    return part.take(np.flatnonzero(rng.random(len(part.rows)) < share))


@dataclass(frozen=True, eq=False)
class Data:
    """A design and its rows: ``parts`` in memory, and ``pieces`` that Dask reads at each scan."""

    design: Design
    parts: tuple[Part, ...] = ()
    pieces: tuple[tuple[Any, Any], ...] = ()

    @classmethod
    def learn(
        cls, design: Design, data: Any, given: Mapping[str, Any], event: Any, check: DesignCheck
    ) -> Data:
        """Learn the design from the training rows, ``check`` it, and only then encode the rows."""
        if is_lazy(data):
            pieces = partitions.split(data, design.columns(), given)
            if design.comparisons:
                samples = partitions.compute(partial(_sample_operands, design), pieces)
                require_constants(design.comparisons, samples)

            def scan(function: Callable[[Table], Any]) -> list[Any]:
                return partitions.compute(partial(_on_table, function, design), pieces)

            check(learned := survey.learn(design, scan, True, event))
            return cls(learned, pieces=tuple(pieces))
        if design.comparisons:
            require_constants(design.comparisons, [_sample_operands(design, data, given)])
        table, dropped = _read(design, data, given)
        check(learned := survey.learn(design, lambda function: [function(table)], False, event))
        return cls(learned, (Part.of(learned, table, dropped),))

    @classmethod
    def read(cls, design: Design, data: Any, given: Mapping[str, Any]) -> Data:
        """Hold further rows under a design that is already learned."""
        design = design.override_offset(given)
        if is_lazy(data):
            return cls(design, pieces=tuple(partitions.split(data, design.columns(), given)))
        return cls(design, (Part.of(design, *_read(design, data, given)),))

    def placed_anew(self) -> Data:
        """Return these rows under bases and groups that span them all; itself, if they do."""
        if not (self.design.placed or self.design.groups):
            return self

        def scan(function: Callable[[Table], Any]) -> list[Any]:
            return self.scan_parts(lambda part: function(part.table))

        tables = [part.table for part in self.parts]
        design = survey.placed_anew(self.design, scan, self.lazy)
        if (design.states, design.groups) == (self.design.states, self.design.groups):
            return self
        return Data(design, tuple(Part.of(design, table) for table in tables), self.pieces)

    def under(self, groups: str) -> Data:
        """Return these rows as a fit's ``groups=`` reads them."""
        design = replace(self.design, mode=one_of("groups", groups, MODES))
        return Data(design, tuple(Part.of(design, part.table) for part in self.parts), self.pieces)

    def __add__(self, other: Data) -> Data:
        if not (self.parts or self.pieces):
            return self  # without the earlier rows, the later ones would pass for all of them
        return replace(self, parts=self.parts + other.parts, pieces=self.pieces + other.pieces)

    @property
    def lazy(self) -> bool:
        """Whether a scan reads from Dask."""
        return bool(self.pieces)

    def require_rows(self) -> None:
        """Refuse if the fit was saved without its rows."""
        if not (self.parts or self.pieces):
            raise BayeslinError(
                "This needs the training rows, and the fit was saved without them. Pass rows as "
                "data= where that is an option, or build the model again from its table."
            )

    def scan_parts[T](self, function: Callable[[Part], T]) -> list[T]:
        """Apply a function to each partition."""
        self.require_rows()
        results = [function(part) for part in self.parts]
        if self.pieces:
            results += partitions.compute(partial(_on_part, function, self.design), self.pieces)
        return results

    def scan[T](self, function: Callable[[Rows], T]) -> list[T]:
        """Apply a function to the arrays of each partition."""
        return self.scan_parts(partial(_on_rows, function))

    def whole(self) -> Part:
        """Return all rows, which must be in memory."""
        if self.lazy:
            raise BayeslinError(
                "This needs all rows in memory, and the model's rows are a Dask table. Pass rows "
                "as data= where that is an option, or build the model on a sample that fits."
            )
        return Part.stack(self.scan_parts(lambda part: part))

    def at_most(self, most: int, total: int) -> Part:
        """Return all rows; but of a Dask table about so many, the same at every call."""
        whole = not self.lazy or total <= most
        return Part.stack(
            self.scan_parts((lambda part: part) if whole else partial(_thinned, most / total))
        )


class RowOptions(TypedDict, total=False):
    """The options that every model takes about its rows. See `Model`."""

    weights: Any
    offset: Any
    trials: Any
    censored: Any
    missing: str
    functions: Functions


class Arrays(NamedTuple):
    """Stands in for the formula when a model is built from arrays."""

    y: Any
    intercept: bool


def take_in(
    formula: str | Arrays | Design,
    data: Any,
    rows: Mapping[str, Any],
    support: Support,
    event: Any,
    check: DesignCheck,
) -> Data:
    """Learn the design from the data. A `Design` stands for its own formula."""
    functions = dict(rows.get("functions") or {})
    if not all(isinstance(name, str) and callable(f) for name, f in functions.items()):
        raise BayeslinError("functions must be a dict from names to functions.")
    if isinstance(data, str):
        raise BayeslinError("The formula comes first, and then a table, not a file's name.")
    positional = isinstance(formula, Arrays)
    data = partitions.as_table(data) if positional else data
    if positional and is_lazy(data) and not hasattr(data, "columns"):
        present = [f"x{j}" for j in range(data.shape[1] if data.ndim > 1 else 1)]
    else:
        data = matrix_columns(data) if positional else data
        present = column_names(data)
    vectors, given = _vectors(rows, data, present, functions)
    others = {name for source in vectors.values() for name in source.columns}
    if isinstance(formula, Arrays):
        name = formula.y.name if isinstance(formula.y, pd.Series) else None
        response = name if isinstance(name, str) else "y"
        while response in present:
            response += "_"
        given[response] = formula.y
        predictors = [name for name in present if name not in others]
        parsed = Formula.of_columns(response, predictors, formula.intercept)
    elif isinstance(formula, Design):
        parsed, positional = formula.formula, formula.positional
    else:
        parsed = Formula.parse(formula, present, functions, others)
    missing = one_of("missing", rows.get("missing", "raise"), MISSING)
    design = Design(parsed, vectors, support, missing, positional, functions)
    return Data.learn(design, data, given, event, check)


def _vectors(
    rows: Mapping[str, Any], data: Any, present: Sequence[str], functions: Functions
) -> tuple[dict[str, Expression], dict[str, Any]]:
    """Return an expression for the weights, offset and trials, and the arrays that they read."""
    vectors, given = {}, {}
    for role in VECTORS:
        value, own = rows.get(role), vector_column(role)
        if isinstance(value, Expression):  # kept from the model that is being replaced
            vectors[role] = value
            if own in value.columns:
                given[own] = data.columns[own]
        elif isinstance(value, str) and value in present:
            vectors[role] = Expression.column(value)
        elif np.isscalar(value):
            vectors[role] = Expression.parse(str(plain_level(value)), functions)
        elif value is not None:
            vectors[role], given[own] = Expression.column(own), value
    return vectors, given
