"""Stated limits. Each is checked before the work or the allocation that it guards."""

from typing import NamedTuple

from bayeslin.errors import BayeslinError


class Limit(NamedTuple):
    """The largest accepted size of something, and what to do past it."""

    most: int
    unit: str
    fix: str

    def check(self, size: float, what: str) -> None:
        """Refuse a size past the limit."""
        if size > self.most:
            shown = f"{int(size):,}" if size < 1e18 else "over 10^18"
            raise BayeslinError(
                f"{what} has {shown} {self.unit}; the limit is {self.most:,}. {self.fix}"
            )


FORMULA_LENGTH = Limit(20_000, "characters", "Write 'y ~ .' or use from_arrays.")
NESTING = Limit(50, "levels of nesting", "Compute the inner part as a column of the table.")
TERMS = Limit(20_000, "terms to expand", "Use fewer interactions.")
COLUMNS = Limit(20_000, "columns", "Use fewer levels, interactions or basis functions.")
DEGREE = Limit(30, "degrees", "Use a smooth, s(x), for a flexible curve.")
KNOTS = Limit(500, "knots", "Lower k, or add a term with period= for what repeats.")
SMOOTHS = Limit(40, "smooths, with one for each level in by=", "Let a line vary: (1 + x | g).")
DENSE_WEIGHTS = Limit(
    5_000, "weights", "Only Gaussian regression by its default methods goes wider."
)
ORDERED_CLASSES = Limit(30, "ordered classes", "Merge neighbours, or model it as a number.")
VARYING = Limit(20, "coefficients that vary", "For a factor's levels, write (1 | g:factor).")
CROSSED = Limit(
    5_000,
    "weights outside its largest nest of groups",
    "Leave out a crossed term. Only sample() with Gaussian noise goes further.",
)
DESIGN_CELLS = Limit(1_000_000_000, "cells", "Pass a Dask table, which is read in partitions.")
ARRAY_CELLS = Limit(
    500_000_000,
    "values",
    "Ask for fewer draws or rows; predict() and loo() summarise any number of rows in blocks.",
)
RESULT_CELLS = Limit(
    500_000_000, "values", "Ask for fewer rows, times or labels in each call, or pass a Dask table."
)
COMBINATIONS = Limit(1_000_000, "combinations", "Vary fewer columns, or hold some with at=.")
LEVEL_DRAWS = Limit(1_000_000_000, "values", "Ask for fewer draws.")
FILE_CELLS = Limit(3_000_000_000, "values", "bayeslin writes no file that large.")
