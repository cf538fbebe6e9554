"""From the factors' values to the columns of a design matrix."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from bayeslin.design.coding import Coefficient, Pick
from bayeslin.errors import BayeslinError
from bayeslin.formulas.contrasts import Contrast
from bayeslin.formulas.expression import Expression
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, matrices, squares
from bayeslin.tables.table import Table

_BLOCK_ROWS = 6250  # so that the columns of a row-major array are read from the cache
_LARGEST = 1e150  # beyond it, squares overflow


def columns_of(expressions: Iterable[Expression]) -> list[str]:
    """List the table's columns that some expressions read."""
    return list(dict.fromkeys(name for expression in expressions for name in expression.columns))


def require_finite(name: str, values: Array, sources: Iterable[str], table: Table) -> None:
    """Refuse values that are infinite or undefined although their sources are not missing."""
    bad = ~(np.abs(values) < _LARGEST)
    if bad.any() and (bad := bad & ~table.missing(sources)).any():
        raise BayeslinError(
            f"{name!r} is infinite, undefined or beyond ±1e150 in {table.rows_named(bad)}, as with "
            "inf, a division by zero or the log of zero. Correct or remove those rows, or change "
            "the term (log1p(x) takes zeros)."
        )


def matrix(
    table: Table,
    factors: Mapping[str, Expression],
    values: Mapping[str, Any],
    chosen: list[Coefficient],
) -> Array:
    """Multiply out the ``chosen`` columns, given the ``values`` of the factors on a table."""
    X = np.empty((len(table), len(chosen)), order="F")

    def part(factor: str, pick: Pick, rows: slice) -> Array:
        if isinstance(pick, Contrast):
            codes = values[factor][rows]
            return pick.values[np.nan_to_num(codes).astype(int)] + 0.0 * codes
        if isinstance(pick, int):
            codes = values[factor][rows]
            return (codes == pick) + 0.0 * codes  # 0·NaN keeps a missing level missing
        return (values[factor] if pick is None else values[factor][pick])[rows]

    plain = {j: values[c.name] for j, c in enumerate(chosen) if c.is_plain}
    runs = list(matrices(plain))
    others = [(j, c) for j, c in enumerate(chosen) if j not in plain]

    def fill(rows: slice) -> bool:
        for places, matrix in runs:
            together = places[-1] - places[0] < len(places)
            X[rows, slice(places[0], places[-1] + 1) if together else places] = matrix[rows]
        with np.errstate(all="ignore"):
            for j, coefficient in others:
                parts = [part(*p, rows) for p in coefficient.parts]
                X[rows, j] = parts[0] if parts else 1.0
                for other in parts[1:]:
                    X[rows, j] *= other
        return squares(X[rows]) < _LARGEST**2

    if not all(thread_map(fill, slices(len(table), _BLOCK_ROWS))):
        for column, coefficient in zip(X.T, chosen, strict=True):
            sources = columns_of(factors[factor] for factor, _ in coefficient.parts)
            require_finite(coefficient.name, column, sources, table)
    return X
