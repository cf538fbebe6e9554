"""Credible intervals, with ArviZ's defaults and definitions, and confidence intervals."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit, stdtrit

from bayeslin.errors import number, one_of
from bayeslin.numerics.parallel import wake_jax
from bayeslin.numerics.quantiles import quantiles
from bayeslin.numerics.rows import Array
from bayeslin.results.containers import ResultTable


class Range(NamedTuple):
    """Where a quantity lies, by the scale on which a point fit takes it to be Normal."""

    forward: Callable[[Array], Array]
    back: Callable[[Array], Array]
    is_ratio: bool = False


REAL, PROBABILITY = Range(np.asarray, np.asarray), Range(logit, expit)
POSITIVE, RATIO = Range(np.log, np.exp), Range(np.log, np.exp, is_ratio=True)


class Interval(NamedTuple):
    """An equal-tailed (``eti``) or highest-density (``hdi``) interval of some probability.

    ``name`` labels an interval that is not a credible one. ``dof`` is the degrees of freedom of
    the Student-t distribution of a point estimate's error over its standard error.
    """

    prob: float
    kind: str
    name: str | None = None
    dof: float = np.inf

    @classmethod
    def of(cls, ci_prob: float | None, ci_kind: str | None) -> Interval:
        """Fill in the defaults from ArviZ's ``rcParams``."""
        wake_jax(arviz=True)
        from arviz_base import rcParams

        prob = rcParams["stats.ci_prob"] if ci_prob is None else ci_prob
        kind = rcParams["stats.ci_kind"] if ci_kind is None else ci_kind
        return cls(number("ci_prob", prob, 0, 1), one_of("ci_kind", kind, ["eti", "hdi"]))

    def __str__(self) -> str:
        return f"{100 * self.prob:.4g}% {self.name or self.kind.upper()}"

    @property
    def attrs(self) -> dict[str, str | float]:
        """The attributes that state it."""
        return {"ci_prob": self.prob, "ci_kind": self.kind, "interval": str(self)}

    @property
    def tails(self) -> Array:
        """The quantiles of the equal-tailed interval."""
        return np.array([1 - self.prob, 1 + self.prob]) / 2

    @property
    def critical_values(self) -> Array:
        """The bounds about a point estimate, in standard errors."""
        return stdtrit(self.dof, self.tails)

    def bounds(self, draws: Array) -> Array:
        """Return (2, ...) from draws along the last axis."""
        if self.kind == "eti":
            return quantiles(draws, self.tails)
        draws, n = np.sort(draws), draws.shape[-1]
        span = int(self.prob * n)
        first = np.argmin(draws[..., span:] - draws[..., : n - span], axis=-1)[..., None]
        return np.moveaxis(np.take_along_axis(draws, first + np.array([0, span]), -1), -1, 0)

    def table(self, draws: Array, index: pd.Index, median: bool = False) -> pd.DataFrame:
        """Summarise (rows, draws). The corner of the table states the interval."""
        lower, upper = self.bounds(draws) if draws.shape[1] > 1 else (np.nan, np.nan)
        sd = draws.std(axis=1, ddof=1) if draws.shape[1] > 1 else np.nan
        estimate = np.median(draws, axis=1) if median else draws.mean(axis=1)
        columns = {"estimate": estimate, "sd": sd, "lower": lower, "upper": upper}
        table = self.stated(pd.DataFrame(columns, index))
        return table.rename_axis(columns=f"median, {self}") if median else table

    def stated(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the table with this interval in its corner and its ``attrs``."""
        result = ResultTable(table).rename_axis(columns=str(self))
        result.attrs = table.attrs | self.attrs
        return result
