"""A fit's columns as questions see them: their levels, their typical values, and values to set."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.design.data import Part
from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.numerics.rows import Array
from bayeslin.tables.levels import Seen
from bayeslin.tables.table import Coded, Column, Level, Table, as_coded, plain_level, read_table

NEW_GROUP = "(new)"


def require_predictor(design: Design, name: str, roles: Sequence[str] = ()) -> str:
    """Refuse a name that is neither among the formula's columns nor those of these roles."""
    if not isinstance(name, str):
        raise BayeslinError(f"This takes the name of one column; got {name!r}.")
    if design.mode in ("new", "none") and name in design.group_columns:
        raise BayeslinError(
            f'Under groups="{design.mode}" the levels of {name!r} have no weights of their own, so '
            "it cannot be named. Leave it out, or leave out groups=."
        )
    if name not in (valid := list(dict.fromkeys(design.columns(roles) + design.group_columns))):
        raise BayeslinError(
            f"{name!r} is not a predictor; the model has {listed(valid, 20)}."
            + suggestion(name, valid)
        )
    return name


def names_in(given: str | Sequence[str] | None) -> list[str]:
    """Read an option that is one name, several or none."""
    names = [] if given is None else list(given) if pd.api.types.is_list_like(given) else [given]
    if len(set(names)) < len(names):
        raise BayeslinError(f"A name is repeated in {listed(names)}.")
    return names  # type: ignore[return-value]


def factor_of(design: Design, name: str) -> str | None:
    """Return the categorical factor that is this column as it stands, or under ``C``."""
    factors = design.formula.factors
    return next((text for text in design.levels if factors[text].bare == name), None)


def levels_of(design: Design, table: Table, name: str, pairs: bool = False) -> list[Level] | None:
    """Return a column's levels if the model treats it as categorical.

    With ``pairs``, so is a number that has just two values.
    """
    if factor := factor_of(design, name):
        return design.levels[factor]
    column = table.columns[name]
    kinds = map(type, column.levels) if isinstance(column, Coded) else [column.dtype.type]
    if name in design.group_columns or {*kinds} & {str, bool, np.bool_}:
        return sorted_levels(column)
    if pairs:
        values = as_numbers(name, column)
        ends = values.min(), values.max()
        if ends[0] < ends[1] and np.isin(values, ends).all():
            return sorted_levels(column)
    return None


def sorted_levels(column: Column) -> list[Level]:
    """Return the distinct values of a complete column, in order."""
    return Seen.merge([Seen.of(as_coded(column))]).present


def places(column: Column, levels: Sequence[Level]) -> Array:
    """Return each row's position among these levels, or -1."""
    coded, position = as_coded(column), {level: i for i, level in enumerate(levels)}
    return np.array([*(position.get(level, -1) for level in coded.levels), -1])[coded.codes]


def typical(design: Design, part: Part, name: str) -> Level:
    """Return a column's median or commonest level. A typical group is a new one."""
    column, cases = part.table.columns[name], part.rows.cases
    if name in design.group_columns:
        return NEW_GROUP
    if levels := levels_of(design, part.table, name):
        return levels[int(np.bincount(places(column, levels), cases).argmax())]
    return float(np.quantile(as_numbers(name, column), 0.5, weights=cases, method="inverted_cdf"))


def values_in(design: Design, name: str, given: Any) -> list[Level]:
    """Read one value or several for a column."""
    values = list(given) if pd.api.types.is_list_like(given) else [given]
    column = as_coded(read_table({name: values}, [name], {}, design.group_columns).columns[name])
    if not values or (column.codes < 0).any() or len(column.levels) < len(values):
        raise BayeslinError(f"{name!r} needs distinct values, none missing; got {listed(values)}.")
    found = [plain_level(column.levels[code]) for code in column.codes]
    if factor := factor_of(design, name):
        known = dict.fromkeys(design.levels[factor])
        for value in (value for value in found if value not in known):
            raise BayeslinError(
                f"{name!r} has no level {value!r}; it has {listed(known)}."
                + suggestion(value, known)
            )
    return found


def require_groups(design: Design, name: str, values: Sequence[Level]) -> None:
    """Refuse a group that was not fitted, which a result would not show to be new."""
    for grouping in design.formula.groups if name in design.group_columns else ():
        for j in (j for j, source in enumerate(grouping.by) if source.bare == name):
            known = dict.fromkeys(key[j] for key in design.groups[grouping.name])
            for value in (value for value in values if value not in known and value != NEW_GROUP):
                raise BayeslinError(
                    f"{name!r} has no group {value!r}.{suggestion(value, known)} For a new one, "
                    f"write {NEW_GROUP!r}."
                )


def crossed(values: Mapping[str, Sequence[Level]]) -> Table:
    """Return a row for each combination, indexed by its values. The last column varies fastest."""
    if not values:
        return Table({}, pd.RangeIndex(1))
    sizes = [len(own) for own in values.values()]
    limits.COMBINATIONS.check(math.prod(sizes), f"The grid of {listed(values)}")
    every = np.arange(math.prod(sizes))
    codes = [every // math.prod(sizes[j + 1 :]) % size for j, size in enumerate(sizes)]
    columns = {
        name: read_table({name: list(own)}, [name], {}).columns[name][which]
        for (name, own), which in zip(values.items(), codes, strict=True)
    }
    return Table(columns, pd.MultiIndex(list(values.values()), codes, names=list(values)))
