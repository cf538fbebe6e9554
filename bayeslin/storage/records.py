"""A design, a table and options as JSON and arrays. Reading vets every expression again."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.design.design import Design
from bayeslin.design.response import Support
from bayeslin.errors import BayeslinError, listed
from bayeslin.formulas.evaluate import Functions
from bayeslin.formulas.expression import Expression
from bayeslin.formulas.formula import Formula, Grouping, Term
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import Prior, prior_from_list
from bayeslin.storage.schema import DESIGN, pack, unpack
from bayeslin.tables.table import Coded, Column, Table, plain_level


def design_record(design: Design) -> dict[str, Any]:
    """Describe a design."""

    def entry(expression: Expression) -> list[Any]:
        return [expression.text, expression.is_column]

    def entries(terms: tuple[Term, ...]) -> list[Any]:
        return [[entry(factor) for factor in term] for term in terms]

    return pack(DESIGN, design) | {
        "formula": design.formula.text,
        "response": entry(design.formula.response),
        "terms": entries(design.formula.terms),
        "others": [[name, entries(terms)] for name, terms in design.formula.others],
        "groups": [
            {
                "by": [entry(source) for source in grouping.by],
                "bars": [[entries(terms), correlated] for terms, correlated in grouping.bars],
                "parameter": grouping.parameter,
                "levels": design.groups[grouping.name],
            }
            for grouping in design.formula.groups
        ],
        "vectors": {role: entry(source) for role, source in design.vectors.items()},
        "functions": [name for name in design.functions if _uses(design, name)],
    }


def _uses(design: Design, function: str) -> bool:
    sources = [design.formula.response, *design.formula.factors.values(), *design.vectors.values()]
    sources += [source for grouping in design.formula.groups for source in grouping.by]
    return any(f"{function}(" in source.text for source in sources if not source.is_column)


def design_from_record(record: Mapping[str, Any], support: Support, functions: Functions) -> Design:
    """Undo `design_record`."""
    if absent := [name for name in record["functions"] if name not in functions]:
        raise BayeslinError(
            f"The formula uses the function {listed(absent)}, and a file holds no code. Pass it: "
            f"bl.load(path, functions={{{absent[0]!r}: ...}})."
        )
    functions = {name: functions[name] for name in record["functions"]}

    def expression(text: str, is_column: bool) -> Expression:
        return Expression.column(str(text)) if is_column else Expression.parse(text, functions)

    def terms(entries: list[Any]) -> tuple[Term, ...]:
        return tuple(tuple(expression(*factor) for factor in term) for term in entries)

    groupings, levels = [], {}
    for group in record.get("groups", ()):  # which format 1 lacks
        bars = tuple((terms(own), bool(correlated)) for own, correlated in group["bars"])
        groupings.append(Grouping(terms([group["by"]])[0], bars, group["parameter"]))
        levels[groupings[-1].name] = list(map(tuple, group["levels"]))
    others = tuple((str(name), terms(own)) for name, own in record.get("others", ()))
    response = expression(*record["response"])
    return Design(
        Formula(str(record["formula"]), response, terms(record["terms"]), tuple(groupings), others),
        {role: expression(*entry) for role, entry in record["vectors"].items()},
        support,
        functions=functions,
        groups=levels,
        **unpack(DESIGN, record),
    )


def table_record(table: Table) -> tuple[dict[str, Any], dict[str, Array]]:
    """Describe a table. Arrays are named by position, so that any column name survives."""
    columns, index, arrays = [], [], {}
    for j, (name, column) in enumerate(table.columns.items()):
        columns.append(
            [
                name,
                [column.levels, column.declared, column.ordered]
                if isinstance(column, Coded)
                else None,
            ]
        )
        arrays[f"column_{j}"] = column.codes if isinstance(column, Coded) else column
    for j in range(table.index.nlevels):
        level = table.index.get_level_values(j)
        entry: dict[str, Any] = {"name": None if level.name is None else plain_level(level.name)}
        if isinstance(level, pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex):
            arrays[f"index_{j}"] = level.asi8
            entry["dtype"] = str(level.dtype)
        elif (values := np.asarray(level)).dtype.kind in "fiub":
            arrays[f"index_{j}"] = values
        else:
            entry["values"] = [None if pd.isna(v) is True else plain_level(v) for v in level]
        index.append(entry)
    return {"columns": columns, "index": index}, arrays


def table_from_record(record: Mapping[str, Any], arrays: Mapping[str, Array]) -> Table:
    """Undo `table_record`."""
    columns: dict[str, Column] = {
        name: Coded(arrays[f"column_{j}"], *coding) if coding else arrays[f"column_{j}"]
        for j, (name, coding) in enumerate(record["columns"])
    }
    levels = []
    for j, entry in enumerate(record["index"]):
        values = entry["values"] if "values" in entry else arrays[f"index_{j}"]
        dtype = pd.api.types.pandas_dtype(entry["dtype"]) if "dtype" in entry else None
        if isinstance(dtype, pd.PeriodDtype):
            values = pd.PeriodIndex.from_ordinals(values, freq=dtype.freq)
        levels.append(pd.Index(values, dtype=dtype, name=entry["name"]))
    return Table(columns, levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels))


def to_json(value: Any) -> Any:
    """Describe a number, a label, a prior, or a list or dict of these."""
    if isinstance(value, Prior):
        return {"prior": value.to_list()}
    if isinstance(value, Mapping | pd.Series):
        return {"items": [[plain_level(key), to_json(item)] for key, item in value.items()]}
    if isinstance(value, list | tuple | np.ndarray):
        return [to_json(item) for item in value]
    return None if value is None else plain_level(value)


def from_json(value: Any) -> Any:
    """Undo `to_json`."""
    if isinstance(value, dict):
        if "prior" in value:
            return prior_from_list(value["prior"])
        return {key: from_json(item) for key, item in value["items"]}
    return value
