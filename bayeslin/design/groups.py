"""A grouping's levels: learning them, and coding rows by them. No level gets a column."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

from bayeslin.errors import BayeslinError
from bayeslin.formulas.evaluate import Evaluator
from bayeslin.formulas.expression import Expression
from bayeslin.formulas.formula import Grouping
from bayeslin.numerics.rows import Array
from bayeslin.tables.levels import as_read, refuse_spreadsheet_errors, sort_key
from bayeslin.tables.table import Level, Table, as_coded

MODES = ("fitted", "population", "new", "none")
_LABEL_PREFIX = "group label="

type Key = tuple[Level, ...]
"""A level of a grouping: one value of each of its columns."""


def label(key: Sequence[Level]) -> Level:
    """Name a level as results do."""
    return key[0] if len(key) == 1 else ":".join(map(str, key))


def name_label_column(name: str) -> str:
    """Name the column that, if a table has it, groupings read instead of the predictor ``name``.

    With it, a counterfactual row can change the predictor and stay in its own group.
    """
    return _LABEL_PREFIX + name


def with_group_labels(table: Table) -> Table:
    """Return the table with each column of `name_label_column` substituted for its predictor."""
    labels = {
        name.removeprefix(_LABEL_PREFIX): column
        for name, column in table.columns.items()
        if name.startswith(_LABEL_PREFIX)
    }
    return Table(table.columns | labels, table.index)


def distinct(grouping: Grouping, evaluate: Evaluator) -> tuple[Array, list[Key]]:
    """Return each row's place among the levels that occur, or -1 if it is missing, and those."""
    missing = evaluate.table.missing(grouping.columns)
    codes, keys = np.zeros(len(missing), np.intp)[~missing], list[Key]([()])
    for source in grouping.by:
        if isinstance(value := evaluate(source), dict):
            raise BayeslinError(f"The group {source.text!r} must be one column.")
        column = as_coded(value)[~missing]
        if (column.codes < 0).any():
            raise BayeslinError(f"The group {source.text!r} is undefined in some rows.")
        if evaluate.training:
            refuse_spreadsheet_errors(source.text, column, evaluate.table[~missing])
        size = len(column.levels)
        codes, pairs = pd.factorize(codes * size + column.codes)
        keys = [(*keys[pair // size], column.levels[pair % size]) for pair in pairs.tolist()]
    found = np.full(len(missing), -1)
    found[~missing] = codes
    return found, keys


def learned(
    grouping: Grouping, seen: Iterable[Key], orders: Sequence[Sequence[Level]]
) -> list[Key]:
    """Check the levels that occur, and sort them: by a column's declared order if it has one."""
    keys = set(seen)
    if len(keys) < 2:
        raise BayeslinError(
            f"The group {grouping.name!r} has the one level {label(keys.pop())!r}, so nothing "
            "varies between its levels. Leave its term out, or add rows from other groups."
        )
    if len(grouping.by) > 1 and len({*map(label, keys)}) < len(keys):
        raise BayeslinError(
            f"Two levels of {grouping.name!r} would share a name, since its values hold colons. "
            "Replace those with another mark."
        )
    ranks = []
    for j, (source, order) in enumerate(zip(grouping.by, orders, strict=True)):
        values = {key[j] for key in keys}
        _refuse_twins(source, [], values)
        ranks.append({v: i for i, v in enumerate(order or sorted(values, key=sort_key))})
    return sorted(keys, key=lambda key: [*map(dict.get, ranks, key, strict=True)])


def _refuse_twins(source: Expression, known: Iterable[Level], new: Iterable[Level]) -> None:
    """Refuse a value that a reader would take for another, which must not pass for a new group."""
    if not any(isinstance(value, str | float) for value in (*known, *new)):
        return
    first, name = {_as_read(value): value for value in known}, source.columns[0]
    for value in sorted(new, key=sort_key):
        if (twin := first.setdefault(_as_read(value), value)) == value:
            continue
        if isinstance(twin, str) != isinstance(value, str):
            raise BayeslinError(
                f"Of the groups {twin!r} and {value!r} in {name!r}, one is text and one a number. "
                "Give the column one type in all rows, old and new, as with read_csv's dtype=."
            )
        if source.is_column:
            raise BayeslinError(
                f"The groups {twin!r} and {value!r} of {name!r} differ only by case or spaces, or "
                "by leading zeros or rounding. If they are one group, write it one way. If they "
                f"are distinct, write the term as (… | C({source.argument_text}))."
            )


def _as_read(value: Level) -> str:
    if isinstance(value, float):  # which may have passed through single precision
        return str(np.float32(value))
    text = as_read(value)
    whole = text.removesuffix(".0")  # as when a column of codes with a gap was saved as floats
    return whole.lstrip("0") if whole.isdecimal() else text


def coded(grouping: Grouping, known: dict[Key, int], evaluate: Evaluator, mode: str) -> Array:
    """Return each row's position among the ``known`` levels.

    A level that is not known gets a negative code that depends on its name alone, so that its
    rows share one new effect in whichever block or partition they lie.
    """
    codes, keys = distinct(grouping, evaluate)
    places = np.array([*(known.get(key, -1) if mode == "fitted" else -1 for key in keys), 0])
    if new := [key for key, place in zip(keys, places[:-1].tolist(), strict=True) if place < 0]:
        for j, source in enumerate(grouping.by):
            if mode == "fitted":
                values = {key[j] for key in known}
                _refuse_twins(source, values, {key[j] for key in new} - values)
        hashes = pd.util.hash_array(np.array([repr(key) for key in new], object))
        places[places < 0] = -1 - (hashes >> np.uint64(2)).astype(np.int64)
    return places[codes]
