"""Sum and polynomial contrasts, which give every level of a factor a value in every column."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bayeslin import limits
from bayeslin.numerics.rows import Array
from bayeslin.tables.table import Level

SCHEMES = {"contr.sum": "sum", "Sum": "sum", "contr.poly": "poly", "Poly": "poly"}
_MARKS, _TRENDS = (".L", ".Q", ".C"), ("linear", "quadratic", "cubic")


class Contrast(NamedTuple):
    """One of the columns that a scheme gives a factor with so many levels."""

    scheme: str
    position: int
    levels: int

    @property
    def values(self) -> Array:
        """Each level's entry, as in R."""
        if self.scheme == "poly":
            return _polynomials(self.levels)[:, self.position + 1]
        places = np.arange(self.levels)
        return 1.0 * (places == self.position) - (places == self.levels - 1)

    def mark(self, levels: Sequence[Level]) -> str:
        """Name it as formulaic does."""
        if self.scheme == "sum":
            return f"S.{levels[self.position]}"
        return _MARKS[self.position] if self.position < 3 else f"^{self.position + 1}"

    def in_words(self, levels: Sequence[Level]) -> str:
        """Name it for a reader."""
        if self.scheme == "sum":
            return f"{levels[self.position]} vs mean"
        return _TRENDS[self.position] if self.position < 3 else f"degree {self.position + 1}"


@cache
def _polynomials(size: int) -> Array:
    """Return orthonormal polynomials at evenly spaced points, each rising at the end."""
    limits.DEGREE.check(size - 1, "contr.poly")
    Q, R = np.linalg.qr(np.polynomial.legendre.legvander(np.linspace(-1, 1, size), size - 1))
    return Q * np.sign(R.diagonal())
