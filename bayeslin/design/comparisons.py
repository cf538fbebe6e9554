"""Check comparisons such as ``status == 'alive'`` against the values that the column holds."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from bayeslin.errors import BayeslinError, listed, suggestion, warn
from bayeslin.formulas.evaluate import Evaluator, Unlearned
from bayeslin.formulas.expression import Constant, Expression, Name, walk_calls
from bayeslin.tables.levels import as_read, sort_key
from bayeslin.tables.table import Coded, Level, Table, as_coded

_SAMPLE_SIZE = 1000  # of the values that a partition reports for an error message


class Comparison(NamedTuple):
    """An ``==`` or ``!=`` between ``operand`` and ``constant``, within the expression ``text``."""

    text: str
    operand: Expression
    constant: Level


def find_comparisons(
    sources: Sequence[Expression], vectors: Mapping[str, Expression]
) -> list[Comparison]:
    """List the comparisons with text; and in ``censored=``, those with numbers too.

    Elsewhere a number that no row has is ordinary, as in ``where(x == 0, 1, x)``.
    """
    comparisons = []
    for source in (*sources, *vectors.values()):
        for call in walk_calls(source.node):
            if call.function not in (np.equal, np.not_equal):
                continue
            node, constant = sorted(call.arguments, key=lambda node: isinstance(node, Constant))
            if isinstance(constant, Constant) and (
                isinstance(constant.value, str) or source is vectors.get("censored")
            ):
                operand = (
                    Expression.column(node.column)
                    if isinstance(node, Name)
                    else Expression(getattr(node, "text", ""), node, source.columns)
                )
                comparisons.append(Comparison(source.text, operand, constant.value))
    return comparisons


def _evaluate_operands(
    comparisons: Sequence[Comparison], evaluate: Evaluator
) -> Iterator[tuple[int, Coded, Table]]:
    """Yield each comparison's index, its operand's values, and the rows that these are from."""
    for index, (_, operand, _) in enumerate(comparisons):
        if not set(operand.columns) <= evaluate.table.columns.keys():
            continue  # the role is not needed, as censored= is not in prediction
        table = evaluate.table
        if not operand.is_column:  # a user's function need not accept missing values
            table = table[~table.missing(operand.columns)]
        with suppress(Unlearned):
            values = Evaluator(table, evaluate.states, evaluate.functions)(operand)
            if len(table) and not isinstance(values, dict):
                yield index, as_coded(values), table


def refuse_near_matches(comparisons: Sequence[Comparison], evaluate: Evaluator) -> None:
    """Refuse a value that differs from the compared text only by case, spaces or type.

    It holds for training rows and new rows. A spelling that is itself compared with is distinct.
    """
    comparisons = [item for item in comparisons if isinstance(item.constant, str)]
    for index, column, table in _evaluate_operands(comparisons, evaluate):
        text, operand, constant = comparisons[index]
        spellings = {item.constant for item in comparisons if item.operand.text == operand.text}
        normalized = as_read(constant)
        for code, level in enumerate(column.levels):
            is_near_match = level not in spellings and as_read(level) == normalized
            if is_near_match and (rows := column.codes == code).any():
                fix = (
                    "Spell it one way; if they are distinct, compute the comparison as a column."
                    if isinstance(level, str)
                    else "The column is not text: compare without quotes, or convert it."
                )
                raise BayeslinError(
                    f"In {text!r}: {operand.text!r} has {level!r} in {table.rows_named(rows)}, "
                    f"which does not equal {constant!r}. Its values are "
                    f"{listed(sorted(column.levels, key=sort_key))}. {fix}"
                )


def sample_operand_values(
    comparisons: Sequence[Comparison], evaluate: Evaluator
) -> dict[int, set[Level]]:
    """Return some values of each operand, among them the constant if it is a value or category."""
    return {
        index: {*column.levels[:_SAMPLE_SIZE], *({comparisons[index].constant} & {*column.levels})}
        for index, column, _ in _evaluate_operands(comparisons, evaluate)
    }


def require_constants(
    comparisons: Sequence[Comparison], samples: Sequence[Mapping[int, set[Level]]]
) -> None:
    """Refuse text that no partition of the training rows holds. For a number, warn."""
    for index, (text, operand, constant) in enumerate(comparisons):
        values = set[Level]().union(*(sample.get(index, ()) for sample in samples))
        if not values or constant in values:
            continue
        message = (
            f"In {text!r}: {operand.text!r} never equals {constant!r}. Its values are "
            f"{listed(sorted(values, key=sort_key))}."
        )
        if isinstance(constant, str):
            raise BayeslinError(
                f"{message}{suggestion(constant, values)} If only these rows lack it, make the "
                "column a pd.Categorical with that category."
            )
        warn(f"{message} Check the value; if no row is censored, leave out censored=.")
