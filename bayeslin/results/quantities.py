"""Other quantities of a row, made to look like a mean, so that predictions summarise them alike."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.interface import Outcomes
from bayeslin.results.intervals import PROBABILITY, Range


@dataclass(frozen=True, eq=False)
class _View(Outcomes):
    outcomes: Outcomes

    def linear(self, rows: Rows) -> Array:
        return self.mean(rows)

    def apart(self, rng: np.random.Generator) -> Outcomes:
        return replace(self, outcomes=self.outcomes.apart(rng))


@dataclass(frozen=True, eq=False)
class Parameter(_View):
    """One of the family's parameters."""

    name: str
    range: Range

    def mean(self, rows: Rows) -> Array:
        return self.outcomes.parameter(self.name, rows)


@dataclass(frozen=True, eq=False)
class Survival(_View):
    """P(y > t), with the times in the place of labels."""

    times: Sequence[float]
    range = PROBABILITY

    def mean(self, rows: Rows) -> Array:
        return np.stack([self.outcomes.survival(time, rows) for time in self.times], axis=1)


def checked_times(model: Any, times: Any) -> list[float]:
    """Refuse a model without tails, or times that are not numbers."""
    if not model.has_survival:
        raise BayeslinError("Survival curves are for the families that take censored=.")
    found = np.atleast_1d(np.asarray(times))
    if (
        found.dtype.kind not in "fiu"
        or found.ndim > 1
        or not (len(found) and np.isfinite(found).all())
    ):
        raise BayeslinError(f"times must be finite numbers; got {times!r}.")
    return found.astype(float).tolist()
