"""The recipe that turns any rows, old or new, into a design matrix."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.design.coding import Coefficient, coefficients
from bayeslin.design.comparisons import Comparison, find_comparisons, refuse_near_matches
from bayeslin.design.groups import Key, coded, label, with_group_labels
from bayeslin.design.matrix import columns_of, matrix, require_finite
from bayeslin.design.response import (
    COUNT,
    NON_NEGATIVE,
    POSITIVE,
    REAL,
    SIDE,
    Support,
    build_text_advice,
)
from bayeslin.design.smooths import Smooth, smooths_of
from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.formulas.bases import BASES, State
from bayeslin.formulas.evaluate import Evaluator, Functions, as_numbers
from bayeslin.formulas.expression import Expression
from bayeslin.formulas.formula import Formula
from bayeslin.numerics.rows import POPULATION, Array, Dummies, Indexed, Rows
from bayeslin.tables.levels import positions, refuse_units_row
from bayeslin.tables.table import (
    Level,
    Table,
    as_coded,
    column_names,
    is_missing,
    matrix_columns,
    read_table,
)

# The vectors that may go with the rows: the value when absent, and the values allowed.
VECTORS = {
    "weights": (1.0, NON_NEGATIVE),
    "offset": (0.0, REAL),
    "trials": (1.0, COUNT),
    "sigma": (np.nan, POSITIVE),
    "censored": (0.0, SIDE),
}
# Columns of one factor, between which it is indexed. Its moments still take their square in memory.
_MANY_LEVELS, _MOST_LEVELS = 100, 10_000


def vector_column(role: str) -> str:
    """Name the column that holds weights, an offset or trials given as an array."""
    return f"{role}="


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with all that was learned from the training rows.

    ``levels`` holds the categorical factors, ``keys`` those with several columns, and ``flags``
    those that are true or false. ``labels`` are the response's classes, if it has any.
    ``groups`` holds each grouping's levels, and ``mode`` is how rows use them: a fit's ``groups=``.
    Under ``"population"``, the groupings in ``conditioned`` still use their levels' weights.
    """

    formula: Formula
    vectors: dict[str, Expression]
    support: Support
    missing: str
    positional: bool
    functions: Functions
    states: dict[str, State] = field(default_factory=dict)
    levels: dict[str, list[Level]] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    labels: list[Level] | None = None
    groups: dict[str, list[Key]] = field(default_factory=dict)
    mode: str = "fitted"
    conditioned: frozenset[str] = frozenset()

    @cached_property
    def coefficients(self) -> list[Coefficient]:
        """The columns of the design matrix: the first predictor's, and then any other's."""
        return self.main + [
            own._replace(parameter=name)
            for name, terms in self.formula.others
            for own in coefficients(terms, self.levels, self.keys)
        ]

    @cached_property
    def main(self) -> list[Coefficient]:
        """The columns of the first linear predictor."""
        return coefficients(self.formula.terms, self.levels, self.keys)

    @cached_property
    def spans(self) -> list[slice]:
        """Where each linear predictor's columns lie."""
        counts = Counter(coefficient.parameter for coefficient in self.coefficients)
        starts = accumulate((counts[name] for name in self.formula.parameters), initial=0)
        return [slice(*ends) for ends in pairwise(starts)]

    @cached_property
    def smooths(self) -> list[Smooth]:
        """The penalised curves."""
        return smooths_of(self)

    @cached_property
    def plain_spans(self) -> list[slice]:
        """Where each predictor's columns lie, but for the penalised ones, which are its last."""
        ends = [span.stop for span in self.spans]
        for smooth in self.smooths:
            ends[smooth.predictor] -= len(smooth.columns)
        return [slice(span.start, end) for span, end in zip(self.spans, ends, strict=True)]

    @cached_property
    def indexed(self) -> slice | None:
        """The columns of a factor that has many levels, and twice as many as all other terms."""
        [(term, size)] = Counter(c.term for c in self.main).most_common(1) or [("", 0)]
        least = max(_MANY_LEVELS, 2 * (len(self.names) - size))
        if term not in self.levels or not least < size <= _MOST_LEVELS:
            return None
        start = next(j for j, c in enumerate(self.main) if c.term == term)
        return slice(start, start + size) if isinstance(self.main[start].parts[0][1], int) else None

    def with_main(self, main: list[Coefficient]) -> Design:
        """Return a design that names these columns as the first predictor's."""
        vars(design := replace(self)).update(main=main, indexed=None)
        return design

    @cached_property
    def dense(self) -> list[Coefficient]:
        """The columns that are not `indexed`."""
        span = self.indexed or slice(0, 0)
        return self.coefficients[: span.start] + self.coefficients[span.stop :]

    @cached_property
    def names(self) -> list[str]:
        """The names of the design matrix's columns."""
        return [f"{c.name} ({c.parameter})" if c.parameter else c.name for c in self.coefficients]

    @cached_property
    def varying(self) -> dict[str, list[list[Coefficient]]]:
        """For each grouping, the coefficients that vary by level, in correlated sets."""
        found = {}
        for grouping in self.formula.groups:
            sets: list[list[Coefficient]] = []
            for terms, correlated in grouping.bars:
                own = coefficients(terms, self.levels, self.keys)
                sets += [own] if correlated else [[coefficient] for coefficient in own]
            names = [coefficient.name for own in sets for coefficient in own]
            limits.VARYING.check(len(names), f"The group {grouping.name!r}")
            for name in (name for name in names if names.count(name) > 1):
                raise BayeslinError(
                    f"{name!r} varies by {grouping.name!r} in two terms. A term has an intercept "
                    "unless it starts with 0, as in (1 + a | g) + (0 + b | g)."
                )
            found[grouping.name] = sets
        return found

    def group_names(self, name: str) -> list[str]:
        """Name the coefficients that vary by a grouping."""
        return [coefficient.name for own in self.varying[name] for coefficient in own]

    @cached_property
    def group_labels(self) -> dict[str, list[Level]]:
        """Each grouping's levels, as results name them."""
        return {name: [label(key) for key in keys] for name, keys in self.groups.items()}

    @cached_property
    def _group_places(self) -> dict[str, dict[Key, int]]:
        return {n: {key: i for i, key in enumerate(keys)} for n, keys in self.groups.items()}

    @cached_property
    def group_columns(self) -> list[str]:
        """The table's columns that only tell groups apart."""
        used = columns_of(source for grouping in self.formula.groups for source in grouping.by)
        return [name for name in used if name not in self.predictors]

    @cached_property
    def group_modes(self) -> dict[str, str]:
        """How rows use each grouping: one of the values of ``groups=``."""
        names = (grouping.name for grouping in self.formula.groups)
        return {name: "fitted" if name in self.conditioned else self.mode for name in names}

    @cached_property
    def required_group_columns(self) -> list[str]:
        """The `group_columns` that rows need under this ``mode``."""
        modes, groupings = self.group_modes, self.formula.groups
        used = {c for g in groupings if modes[g.name] in ("fitted", "new") for c in g.columns}
        return [name for name in self.group_columns if name in used]

    @cached_property
    def predictors(self) -> list[str]:
        """The table's columns that the right of the formula reads."""
        return columns_of(self.formula.factors.values())

    @cached_property
    def comparisons(self) -> list[Comparison]:
        """The comparisons with a constant, in any expression, to check against the rows."""
        groups = [source for grouping in self.formula.groups for source in grouping.by]
        sources = [self.formula.response, *self.formula.factors.values(), *groups]
        return find_comparisons(sources, self.vectors)

    @property
    def placed(self) -> list[str]:
        """The bases that were placed on the training rows' range."""
        return [text for text in self.states if BASES[text.partition("(")[0]].placed]

    def lower_terms(self) -> dict[int, list[int]]:
        """For each power or product, list the earlier columns that are made of its ingredients."""
        factors, earlier, found = self.formula.factors, dict[frozenset, list[int]](), {}
        for j, coefficient in enumerate(self.coefficients):
            own: set[Any] = set()
            for name, pick in coefficient.parts:
                is_power = pick is None or name.startswith("poly(")
                own.update(factors[name].columns if is_power else [(name, pick)])
            subsets = (
                part for size in range(min(len(own), 4)) for part in combinations(own, size + 1)
            )
            if lower := [i for part in subsets for i in earlier.get(frozenset(part), ())]:
                found[j] = sorted(lower)
            earlier.setdefault(frozenset(own), []).append(j)
        return found

    def columns(self, roles: Collection[str] = ("response", *VECTORS)) -> list[str]:
        """List the predictors, and the table's columns that fill these roles."""
        sources = {"response": self.formula.response} | self.vectors
        chosen = columns_of(source for role, source in sources.items() if role in roles)
        return list(dict.fromkeys(self.predictors + self.required_group_columns + chosen))

    def given(self, y: Any = None, training: bool = False, **vectors: Any) -> dict[str, Any]:
        """Key the arrays that come with new rows by the columns that they fill.

        Except in ``training`` rows, an offset may replace an expression: see `override_offset`.
        """
        found = {}
        for role, values in {"y": y, **vectors}.items():
            if values is None:
                continue
            source = self.formula.response if role == "y" else self.vectors.get(role)
            if source is None:
                raise BayeslinError(f"{role}= was given, but the model was built without it.")
            if role == "offset" and not (source.is_column or training):
                source = Expression.column(vector_column(role))
            if not source.columns:
                raise BayeslinError(
                    f"The model has {role}={source.text} for all rows, old and new. To vary it, "
                    "build the model with a column or an array."
                )
            if not source.is_column:
                raise BayeslinError(
                    f"The model computes {role} as {source.text!r}. Put {listed(source.columns)} "
                    f"in the table instead of passing {role}=."
                )
            found[source.text] = values
        return found

    def override_offset(self, given: Mapping[str, Any]) -> Design:
        """Return the design that reads the offset from ``given``, in place of any expression."""
        if (name := vector_column("offset")) not in given or self.vectors["offset"].is_column:
            return self
        return replace(self, vectors=self.vectors | {"offset": Expression.column(name)})

    def read(self, data: Any, columns: list[str], given: Mapping[str, Any]) -> Table:
        """Read new rows. ``given`` has vectors by the name of the column that they fill."""
        for role in self.vectors:
            name = vector_column(role)
            if name in columns and name not in given and not _has_column(data, name):
                raise BayeslinError(
                    f"The model was built with an array as {name}, so these rows need {name} too. "
                    "A model that is built with a column's name finds it in any table."
                )
        if self.positional:
            data, name = matrix_columns(data, self.predictors), self.formula.response.text
            if name in columns and name not in given and name not in column_names(data):
                raise BayeslinError("The model was built from arrays, so pass y as well as X.")
        present = {*column_names(data), *given} if self.formula.groups else set()
        absent = [name for name in self.group_columns if name in columns and name not in present]
        if absent and self.mode != "new" and self.groups:
            raise BayeslinError(
                f"The table has no column {absent[0]!r}, which holds the groups. Add it; or to "
                'predict, pass groups="new" for groups not yet seen, groups="population" for '
                'the mean over all groups, or groups="none".' + suggestion(absent[0], present)
            )
        absent *= self.mode == "new"  # then every row is its own group
        wanted = [name for name in columns if name not in absent]
        table = read_table(data, wanted, given, self.group_columns)
        refuse_near_matches(self.comparisons, self.evaluator(table))
        own = dict.fromkeys(absent, np.arange(len(table), dtype=float))
        return Table(table.columns | own, table.index)

    def complete_rows(self, table: Table) -> tuple[Table, tuple[int, int]]:
        """Keep the rows that count. Say how many had missing values, and how many no weight."""
        suspects = table.suspects()
        incomplete = table.missing(suspects)
        if incomplete.any():
            if self.missing == "raise":
                refuse_units_row(table, incomplete)
                counts = {name: int(is_missing(table.columns[name]).sum()) for name in suspects}
                where = ", ".join([f"{n:,} in {name!r}" for name, n in counts.items() if n][:10])
                raise BayeslinError(
                    f"Values are missing in {table.rows_named(incomplete)}: {where}. Fill them "
                    'in, or pass missing="drop" to leave those rows out.'
                )
            table = table.completed(~incomplete)
        complete = len(table)
        if "weights" in self.vectors:
            weights = self.vector("weights", self.evaluator(table))
            table = table if weights.all() else table[weights > 0]
        return table, (int(incomplete.sum()), complete - len(table))

    def evaluator(self, table: Table, training: bool = False) -> Evaluator:
        """Bind the learned states to a table."""
        return Evaluator(table, self.states, self.functions, training)

    def vector(self, role: str, evaluate: Evaluator) -> Array:
        """Compute one of the `VECTORS`."""
        default, support = VECTORS[role]
        # A role that the work at hand does not need has not been read.
        if (
            role not in self.vectors
            or set(self.vectors[role].columns) - evaluate.table.columns.keys()
        ):
            return np.full(len(evaluate.table), default)
        return self._numbers(self.vectors[role], role, support, evaluate, np.empty(0))

    def encode(self, table: Table, response: bool = True, only: Array | None = None) -> Rows:
        """Build the arrays, with all columns or ``only`` some.

        A missing value gives NaN in the columns that depend on it.
        """
        chosen = self.dense if only is None else [self.coefficients[j] for j in only]
        limits.DESIGN_CELLS.check(len(table) * len(chosen), "The design matrix")
        evaluate = self.evaluator(table)
        X = self._matrix(evaluate, chosen)
        dummies = self._dummies(self.indexed, evaluate) if self.indexed and only is None else None
        offset, trials = self.vector("offset", evaluate), self.vector("trials", evaluate)
        groups = self._indexed(evaluate)
        noise = self.vector("sigma", evaluate) if "sigma" in self.vectors else None
        if not response:
            y, weights = np.full(len(table), np.nan), np.ones(len(table))
            return Rows(X, y, weights, offset, trials, groups, noise, dummies=dummies)
        outcome = self.formula.response
        if self.labels is None:
            y = self._numbers(outcome, "response", self.support, evaluate, trials)
        else:
            y = self._categories(outcome, self.labels, evaluate)
        censored = self.vector("censored", evaluate) if "censored" in self.vectors else None
        weights = self.vector("weights", evaluate)
        return Rows(X, y, weights, offset, trials, groups, noise, censored, dummies)

    def _dummies(self, span: slice, evaluate: Evaluator) -> Dummies:
        [(factor, first)] = self.main[span.start].parts
        codes = self.factor(self.formula.factors[factor], evaluate) - first
        return Dummies(span, np.fmax(codes, 0).astype(int), (codes >= 0) + 0.0 * codes)

    def _indexed(self, evaluate: Evaluator) -> tuple[Indexed, ...]:
        found = []
        for grouping in self.formula.groups if self.mode != "none" else ():
            values = self._matrix(evaluate, [c for own in self.varying[grouping.name] for c in own])
            if (mode := self.group_modes[grouping.name]) == "population":
                codes = np.full(len(values), POPULATION)
            else:
                labels = self.evaluator(with_group_labels(evaluate.table), evaluate.training)
                values[labels.table.missing(grouping.columns)] = np.nan
                codes = coded(grouping, self._group_places[grouping.name], labels, mode)
            found.append(Indexed(codes, values))
        return tuple(found)

    def _numbers(
        self, source: Expression, role: str, support: Support, evaluate: Evaluator, trials: Array
    ) -> Array:
        table = evaluate.table
        column = evaluate(source)
        values = np.array(as_numbers(source.text, column, build_text_advice(role, source, column)))
        if not source.is_column:
            values[table.missing(source.columns)] = np.nan
        require_finite(source.text, values, source.columns, table)
        if (outside := support.excludes(values, trials)).any():
            raise BayeslinError(
                f"Each value of the {role} {source.text!r} must be {support.description}, but "
                f"there is {listed(values[outside][:3].tolist())} in {table.rows_named(outside)}."
                + support.advice
            )
        return values

    def _categories(self, factor: Expression, levels: list[Level], evaluate: Evaluator) -> Array:
        value, table = evaluate(factor), evaluate.table
        if isinstance(value, dict):
            raise BayeslinError(f"{factor.text!r} gives several columns where one is needed.")
        found = positions(factor.text, as_coded(value), levels, table)
        if not factor.is_column:
            found[table.missing(factor.columns)] = np.nan
            require_finite(factor.text, found, factor.columns, table)
        return found

    def factor(self, factor: Expression, evaluate: Evaluator) -> Any:
        """Compute a factor: as numbers, as its levels' positions, or as a dict of columns."""
        if factor.text in self.levels:
            return self._categories(factor, self.levels[factor.text], evaluate)
        value = evaluate(factor)
        if factor.is_column:
            return as_numbers(factor.text, value)
        gaps = np.where(evaluate.table.missing(factor.columns), np.nan, 0.0)
        if isinstance(value, dict) and list(value) == self.keys.get(factor.text):
            return {key: column + gaps for key, column in value.items()}
        return as_numbers(factor.text, value) + gaps

    def _matrix(self, evaluate: Evaluator, chosen: list[Coefficient]) -> Array:
        factors = self.formula.factors
        values = {text: self.factor(factor, evaluate) for text, factor in factors.items()}
        return matrix(evaluate.table, factors, values, chosen)


def _has_column(data: Any, name: str) -> bool:
    return isinstance(data, Table) or name in getattr(data, "columns", ())
