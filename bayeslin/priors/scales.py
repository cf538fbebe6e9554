"""Positive parameters such as ``sigma`` and ``alpha``. Inference moves in their logarithms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit, logit

from bayeslin.errors import BayeslinError, number
from bayeslin.numerics.jit import inline
from bayeslin.numerics.rows import Array
from bayeslin.priors.gaps import Gaps
from bayeslin.priors.values import Beta, PositivePrior

type Line = tuple[str, str, str, str]
"""A name, a relation, an expression and a note."""

JOINT, TERMS = 7, 9  # the place of `LogDensity.joint` in a scale's row of terms, and their number


@inline
def scale_log_prior(t: Any, terms: Array) -> tuple[Any, Any, Any]:
    """Return the log prior at t = log x, its slope and minus its second derivative."""
    k, s = terms[8], terms[8] * t
    x = np.exp(s)
    linear, square, spread = terms[2] * x, terms[3] * x * x, terms[5] * x * x
    share = spread / (1.0 + spread)
    return (
        terms[0] + (terms[1] - terms[6] * s) * s - linear - square - terms[4] * np.log1p(spread),
        k * (terms[1] - 2.0 * terms[6] * s - linear - 2.0 * square - 2.0 * terms[4] * share),
        k * k * (2.0 * terms[6] + linear + 4.0 * square + 4.0 * terms[4] * share * (1.0 - share)),
    )


@dataclass(frozen=True)
class Scale:
    """A positive parameter, known or with a prior.

    Attributes
    ----------
    name, given
        The parameter that the density takes, and the number or prior for ``declared``.
    declared, power
        What the user gave it for: ``declared = name ** power``, as in ``beta = sigma ** -2``.
    exponent
        The curvature in the weights that it controls grows as ``name ** exponent``.
    ceiling
        A search that passes this value is running off to infinity.
    is_noise
        Whether it is the scale of the residuals.
    precision
        The name under which ``name ** -2`` is reported too.
    start
        Where a search starts, unless it is the noise.
    collapses
        Whether its joint mode can lie at zero.
    is_share
        Whether it is the odds of a probability, which is what the user gives and gets.
    variable
        The vector that it is an entry of, if it is not reported alone.
    in_log
        Whether a point estimate is always the mode of its log, where its prior is flat.
    """

    name: str
    given: float | PositivePrior
    declared: str
    power: float = 1.0
    exponent: float = 0.0
    ceiling: float = math.inf
    is_noise: bool = False
    precision: str | None = None
    start: float = 3.0
    collapses: bool = False
    is_share: bool = False
    variable: str | None = None
    in_log: bool = False

    def __post_init__(self) -> None:
        if self.is_share and not isinstance(self.given, Beta):
            number(f"{self.name}, unless it is bl.Beta(a, b),", self.given, 0, 1)
        if isinstance(self.given, Beta) and not self.is_share:
            raise BayeslinError(f"bl.Beta is for a probability, which {self.declared} is not.")
        if not isinstance(self.given, PositivePrior):
            if not isinstance(self.given, int | float | np.number):
                raise BayeslinError(
                    f"{self.declared} must be a positive number or a prior on the positive "
                    f"numbers, such as bl.HalfNormal or bl.Gamma; got {self.given!r}."
                )
            object.__setattr__(self, "given", number(self.declared, self.given, 0, 1e200))

    @property
    def free(self) -> bool:
        """Whether it is estimated."""
        return isinstance(self.given, PositivePrior)

    @property
    def prior(self) -> PositivePrior:
        """The prior of a free scale."""
        assert isinstance(self.given, PositivePrior)
        return self.given

    @property
    def typical(self) -> float:
        """Its known value, or a value of the prior's own size."""
        if self.is_share and not isinstance(self.given, PositivePrior):
            return self.given / (1 - self.given)
        declared = self.given.typical if isinstance(self.given, PositivePrior) else self.given
        return declared ** (1 / self.power)

    def reported(self, t: Array) -> Array:
        """Turn its log into the value that a fit holds."""
        return expit(t) if self.is_share else np.exp(t)

    def log_of(self, reported: Array) -> Array:
        """Undo `reported`."""
        return logit(reported) if self.is_share else np.log(reported)

    def line(self, default: bool = False) -> Line:
        """Return its line in a model's story."""
        note = "default" if default else f"1 / {self.name}²" * (self.power < 0)
        if self.free:
            return self.declared, "~", repr(self.prior), note
        return self.declared, "=", f"{self.given:.6g}", note

    def outweighs(self, repeats: float) -> bool:
        """Whether the prior, times ``x ** -repeats``, still has a finite integral near zero."""
        density = self.prior.log_density
        if not repeats or density.bell:
            return True
        if self.power < 0:  # where the declared variable is huge
            return bool(density.linear or density.square)
        return density.power + 1 > repeats

    def terms(self, jacobian: bool) -> Array:
        """Return the argument of `scale_log_prior`. The Jacobian makes it a density in t."""
        terms = np.array([*self.prior.log_density, self.power])
        if jacobian and self.is_share:
            terms[[1, 4]] += 2.0
        elif jacobian:
            terms[:2] += math.log(abs(self.power)), 1.0
        return terms


def draw_logs(scales: Sequence[Scale], rng: np.random.Generator, size: int) -> Array:
    """Draw the logs (scales, size) of free scales from their priors. Any gaps come first."""
    joint = [scale.prior for scale in scales if isinstance(scale.prior, Gaps)]
    first = list(np.log(joint[0].draw_all(rng, size))) if joint else []
    rest = [np.log(scale.prior.draw(rng, size)) / scale.power for scale in scales[len(joint) :]]
    return np.reshape(first + rest, (-1, size))
