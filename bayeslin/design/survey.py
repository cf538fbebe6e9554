"""Learn a design from all of the training rows: levels, labels and the transforms' states."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from bayeslin.design.design import Design
from bayeslin.design.groups import Key, distinct, learned
from bayeslin.design.matrix import require_finite
from bayeslin.design.response import class_labels
from bayeslin.errors import BayeslinError, listed
from bayeslin.formulas.bases import BASES
from bayeslin.formulas.evaluate import Evaluator, Unlearned, run_basis_step
from bayeslin.formulas.expression import Call, Expression
from bayeslin.numerics.rows import Array
from bayeslin.tables import levels as checks
from bayeslin.tables.levels import Seen
from bayeslin.tables.table import Coded, Level, Table, as_coded, is_missing, plain_level

type TableScan = Callable[[Callable[[Table], Any]], list[Any]]


@dataclass
class _Findings:
    """What one partition shows."""

    rows: float
    cases: float
    seen: dict[str, Seen] = field(default_factory=dict)
    keys: dict[str, list[str]] = field(default_factory=dict)
    flags: set[str] = field(default_factory=set)
    unlearned: dict[str, tuple[Call, Array, Array]] = field(default_factory=dict)
    unfinished: bool = False
    groups: dict[str, list[Key]] = field(default_factory=dict)
    orders: dict[str, list[Level]] = field(default_factory=dict)


def _inspect(design: Design, condense: bool, table: Table) -> _Findings | None:
    if not len(table):
        return None
    evaluate, response = design.evaluator(table, training=True), design.formula.response
    copies = design.vector("weights", evaluate)
    weights = copies * design.vector("trials", evaluate)
    found, counted = _Findings(float(copies.sum()), float(weights.sum())), weights > 0
    _note_groups(design, evaluate, found)
    if not (found.cases or found.groups):
        return None
    for factor in [*design.formula.factors.values(), response, *design.vectors.values()]:
        try:
            value = evaluate(factor)
        except Unlearned as signal:
            call, x = signal.call, signal.inputs
            require_finite(call.text, x.sum(axis=1), [], table)
            x, f = (x, weights) if counted.all() else (x[counted], weights[counted])
            x, f = run_basis_step("condense", call, x, f) if condense else (x, f)
            found.unlearned[call.text] = (call, x, f)
            # A transform inside something else takes another scan, to see what that gives.
            found.unfinished |= call is not factor.node or bool(
                factor is response and design.support.classes
            )
            continue
        is_label = factor is response and design.support.classes
        if isinstance(value, dict):
            found.keys[factor.text] = list(value)
        elif isinstance(value, Coded) and value.is_number and not (factor.is_declared or is_label):
            continue
        elif isinstance(value, Coded) or is_label:
            coded = as_coded(value)
            require_finite(factor.text, np.where(is_missing(coded), np.nan, 0), [], table)
            if "levels" not in factor.coding:
                checks.refuse_spreadsheet_errors(factor.text, coded, table)
            found.seen[factor.text] = Seen.of(coded)
        elif value.dtype == bool:
            found.flags.add(factor.text)
    return found


def _note_groups(design: Design, evaluate: Evaluator, found: _Findings) -> None:
    for grouping in design.formula.groups:
        try:
            found.groups[grouping.name] = distinct(grouping, evaluate)[1]
        except Unlearned as signal:
            raise BayeslinError(f"{signal.call.text} cannot tell groups apart.") from None
        for source in grouping.by:
            if source.coding:
                raise BayeslinError(f"A group has no baseline or contrasts, as in {source.text}.")
            if isinstance(column := evaluate(source), Coded) and column.declared:
                found.orders[source.text] = column.levels


def _group_levels(design: Design, parts: list[_Findings]) -> dict[str, list[Key]]:
    orders = {k: v for k, v in parts[0].orders.items() if all(p.orders.get(k) == v for p in parts)}
    return {
        grouping.name: learned(
            grouping,
            (key for part in parts for key in part.groups[grouping.name]),
            [orders.get(source.text, []) for source in grouping.by],
        )
        for grouping in design.formula.groups
    }


def learn(design: Design, scan: TableScan, partitioned: bool, event: Any) -> Design:
    """Scan the rows once, and once more for each level of nested transforms."""
    return _with_levels(*_with_states(design, scan, partitioned), event)


def placed_anew(design: Design, scan: TableScan, partitioned: bool) -> Design:
    """Learn again the bases that are placed on the rows' range, and the groups. All else stays."""
    kept = {text: state for text, state in design.states.items() if text not in design.placed}
    return _with_states(replace(design, states=kept), scan, partitioned)[0]


def _with_states(
    design: Design, scan: TableScan, partitioned: bool
) -> tuple[Design, list[_Findings]]:
    while True:
        parts = [part for part in scan(partial(_inspect, design, partitioned)) if part]
        if not any(part.cases for part in parts):
            raise BayeslinError(
                "There are no rows to fit: the table is empty, or every row has a missing value "
                "or a weight of zero, or no trials."
            )
        states, keys = dict(design.states), dict(parts[0].keys)
        for text, (call, sample, _) in parts[0].unlearned.items():
            x, f = (np.concatenate([part.unlearned[text][i] for part in parts]) for i in (1, 2))
            states[text] = run_basis_step("learn", call, x, f)
            if isinstance(columns := BASES[call.function].apply(sample[:1], **states[text]), dict):
                for name, factor in design.formula.factors.items():
                    if isinstance(factor.node, Call) and factor.node.text == text:
                        keys[name] = list(columns)
        design = replace(design, states=states, keys=keys, groups=_group_levels(design, parts))
        if not parts[0].unfinished:
            return design, parts


def _with_levels(design: Design, parts: list[_Findings], event: Any) -> Design:
    names = dict.fromkeys(name for part in parts for name in part.seen)
    seen = {name: Seen.merge([p.seen[name] for p in parts if name in p.seen]) for name in names}
    rows, cases = sum(part.rows for part in parts), sum(part.cases for part in parts)
    levels, response, labels = {}, design.formula.response, None
    for name, factor in design.formula.factors.items():
        if name in seen:
            if not factor.is_declared and seen[name].declared is None:
                checks.refuse_disguised_values(name, seen[name].present, factor.argument_text)
                checks.refuse_identifier(
                    name, seen[name].present, factor.argument_text, rows, cases
                )
            levels[name] = _ordered(factor, seen[name]).present
    if design.support.classes and response.text in seen:
        labels = class_labels(
            response, _ordered(response, seen[response.text]), design.support, event
        )
    flags = [name for name in design.formula.factors if name in parts[0].flags]
    return replace(design, levels=levels, labels=labels, flags=flags)


def _ordered(factor: Expression, seen: Seen) -> Seen:
    """Apply the levels and the baseline that ``C(...)`` gives."""
    options = factor.coding
    levels: list[Level] = seen.present
    if "levels" in options:
        levels = list(dict.fromkeys(map(plain_level, options["levels"])))
    else:
        checks.refuse_near_twins(factor.text, factor.argument_text, levels)
        if options.get("scheme") == "poly" and not seen.has_order:
            raise BayeslinError(
                f"{factor.text} needs the order of {listed(levels)}. List them from low to high "
                "with levels=[...], or make the column an ordered category."
            )
    if "base" in options:
        if options["base"] not in levels:
            raise BayeslinError(f"The baseline in {factor.text!r} is not among {listed(levels)}.")
        levels = sorted(levels, key=lambda level: level != options["base"])
    return Seen(levels, levels, True) if "levels" in options else seen._replace(present=levels)
