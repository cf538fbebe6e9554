"""Compute a vetted expression on a table."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.errors import BayeslinError, listed
from bayeslin.formulas.bases import BASES, State
from bayeslin.formulas.expression import Call, Constant, Expression, Name, Node
from bayeslin.numerics.rows import Array
from bayeslin.tables.levels import refuse_disguised_values
from bayeslin.tables.table import Coded, Column, Table, as_coded, read_column

type Functions = Mapping[str, Callable[..., Any]]
type Value = Column | dict[str, Array]

_LOGICAL = {np.bitwise_and: np.logical_and, np.bitwise_or: np.logical_or, np.invert: np.logical_not}


class Unlearned(Exception):
    """A transform has no state yet. This carries its inputs."""

    def __init__(self, call: Call, inputs: Array) -> None:
        self.call, self.inputs = call, inputs


@contextmanager
def blaming(text: str) -> Iterator[None]:
    """Report a failure as a fault of this part of the formula."""
    try:
        with np.errstate(all="ignore"):
            yield
    except (TypeError, ValueError, LookupError, ArithmeticError) as error:
        if isinstance(error, BayeslinError) and str(error).startswith(("In ", "Column ")):
            raise
        raise BayeslinError(f"In {text!r}: {error}") from error


def run_basis_step(step: str, call: Call, x: Array, weights: Array) -> Any:
    """Run ``learn`` or ``condense`` with the options that the formula gives."""
    basis = BASES[call.function]
    positional = [node.value for node in call.arguments if isinstance(node, Constant)]
    signature = inspect.signature(basis.learn)
    with blaming(call.text):
        try:
            signature.bind(x, weights, *positional, **call.options)
        except TypeError:
            options = listed(list(signature.parameters)[2:])
            raise BayeslinError(f"the options of {call.function} are {options}.") from None
        return getattr(basis, step)(x, weights, *positional, **call.options)


def as_numbers(name: str, value: Any, advice: str = "Convert it with pd.to_numeric.") -> Array:
    """Return one column as floats, or say why it is not a number. ``advice`` is for text."""
    if isinstance(value, dict):
        raise BayeslinError(f"{name!r} gives several columns where one is needed.")
    if not isinstance(value, Coded):
        return np.asarray(value, float)
    if words := [level for level in value.levels if isinstance(level, str)]:
        refuse_disguised_values(name, value.levels)
        raise BayeslinError(
            f"Column {name!r} must be numeric, but it holds text such as {listed(words[:3])}. "
            + advice
        )
    return np.array([*value.levels, np.nan], float)[value.codes]


@dataclass
class Evaluator:
    """Evaluates expressions on one table. In ``training``, users' functions are checked."""

    table: Table
    states: Mapping[str, State]
    functions: Functions
    training: bool = False

    def __call__(self, expression: Expression) -> Value:
        if isinstance(expression.node, Name):
            return self.table.columns[expression.node.column]
        if isinstance(expression.node, Constant):
            with blaming(expression.text):
                if isinstance(expression.node.value, str):
                    raise BayeslinError("a formula names a column without quotes, or in backticks.")
                return np.full(len(self.table), float(expression.node.value))
        with blaming(expression.text):
            return self._value(expression.node)

    def _value(self, node: Node) -> Any:
        if isinstance(node, Constant):
            return node.value
        if isinstance(node, Name):
            return self.table.columns[node.column]
        if node.kind == "C":
            if not isinstance(column := self._value(node.arguments[0]), Coded | np.ndarray):
                raise BayeslinError("C takes one column.")
            return as_coded(column)
        return {"numpy": self._numpy, "basis": self._basis, "user": self._user}[node.kind](node)

    def _numbers(self, node: Node, value: Any) -> Array:
        return as_numbers(node.column if isinstance(node, Name) else "an argument", value)

    def _numpy(self, call: Call) -> Array:
        values = [self._value(node) for node in call.arguments]
        if call.function in (np.equal, np.not_equal) and any(map(_is_level, values)):
            level, column = sorted(values, key=lambda value: not _is_level(value))
            coded = as_coded(column)
            matches = np.array([*(item == level for item in coded.levels), False])[coded.codes]
            return matches if call.function is np.equal else ~matches
        numbers = list(map(self._numbers, call.arguments, values, strict=True))
        if call.function not in _LOGICAL:
            return call.function(*numbers)
        # On 0 and 1, & and | mean the same for bits and for truth values. ~ does not.
        truths = [getattr(value, "dtype", None) == np.bool_ for value in values]
        binary = len(values) == 2 and all(np.isin(x, [0, 1]).all() for x in numbers)
        if self.training and not (all(truths) or binary):
            raise BayeslinError("&, | and ~ take truth values. Compare first, as in (k % 2 == 1).")
        return _LOGICAL[call.function](*numbers)

    def _basis(self, call: Call) -> Value:
        basis = BASES[call.function]
        nodes = [node for node in call.arguments if not isinstance(node, Constant)]
        if not nodes or (len(nodes) > 1 and not basis.several_inputs):
            raise BayeslinError(f"{call.function} takes one column, then its options.")
        x = np.column_stack([self._numbers(node, self._value(node)) for node in nodes])
        if call.text not in self.states:
            raise Unlearned(call, x)
        return basis.apply(x, **self.states[call.text])

    def _user(self, call: Call) -> Value:
        values = [self._value(node) for node in call.arguments]
        result = self._run(call, values, slice(None))
        if self.training and len(self.table) > 2:
            for part in (slice(0, 2), slice(len(self.table) // 2, len(self.table) // 2 + 2)):
                if not _agree(result, self._run(call, values, part), part):
                    raise BayeslinError(
                        f"{call.function} is not row-wise: a row's value changes with the other "
                        "rows. Use center(x) or scale(x), or compute it as a column."
                    )
        return result

    def _run(self, call: Call, values: list[Any], rows: slice) -> Value:
        """Call the user's function on copies, and read what it returns as columns."""
        arguments = [_for_user(value, rows) for value in values]
        result = self.functions[call.function](*arguments, **call.options)
        if isinstance(result, list | tuple) and result and np.ndim(result[0]):
            result = dict(enumerate(result))
        elif np.ndim(result) == 2 and not isinstance(result, pd.DataFrame):
            result = dict(enumerate(np.asarray(result).T))
        if isinstance(result, Mapping | pd.DataFrame):
            limits.COLUMNS.check(len(result.keys()), "it")
            result = {str(key): np.asarray(result[key], float) for key in result}
            shapes = {column.shape for column in result.values()}
        else:
            shapes = {np.shape(result)}
        if shapes != {(len(self.table.index[rows]),)}:
            raise BayeslinError(f"{call.function} must return a value for each row.")
        return result if isinstance(result, dict) else read_column(call.text, pd.Series(result))


def _is_level(value: Any) -> bool:
    """Whether a constant can be matched only as it is, and not as a float."""
    return isinstance(value, str) or (isinstance(value, int) and abs(value) >= 2**53)


def _for_user(value: Any, rows: slice) -> Any:
    if isinstance(value, Coded):
        if value.is_number:
            return as_numbers("", value[rows])
        return np.array([*value.levels, None], object)[value.codes[rows]]
    if isinstance(value, dict):
        return np.column_stack(list(value.values()))[rows]
    return value[rows].copy() if isinstance(value, np.ndarray) else value


def _agree(whole: Value, piece: Value, rows: slice) -> bool:
    expected, found = _for_user(whole, rows), _for_user(piece, slice(None))
    if expected.shape != found.shape or object in (expected.dtype, found.dtype):
        return np.array_equal(expected, found)
    return np.allclose(expected, found, rtol=1e-6, atol=0, equal_nan=True)
