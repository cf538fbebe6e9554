"""Links between the linear predictor ``eta`` and the mean ``mu``."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from bayeslin.numerics.normal_integrals import (
    integrate_cloglog,
    integrate_logistic,
    integrate_softmax,
)
from bayeslin.numerics.rows import Array

_LARGEST_ETA = 300.0  # e³⁰⁰ can still be squared and summed


class Link(NamedTuple):
    """A link function.

    Attributes
    ----------
    mean, symbolic, text
        The inverse link in NumPy, in ``pymc.math``, and as printed.
    integrated_mean
        ``(eta, variance)``: the expectation of ``mean`` when Normal noise is added to ``eta``.
    level
        A typical ``eta`` for a response with this mean, on which the default intercept is centred.
    has_units
        Whether ``eta`` is in the units of the response, as its family summarises that.
    unbounded
        Whether ``mu`` grows exponentially in ``eta``.
    ratio
        What ``exp(w)`` is, if it means anything.
    cumulative_sign
        Under P(y ≤ k) = F(c - eta), that ratio is ``exp(cumulative_sign * w)``.
    latent
        For a binary outcome, the variance of the noise that a threshold on ``eta`` implies.
    logit_size
        The change in ``eta`` that moves a probability about as far as one logit does.
    """

    name: str
    mean: Callable[[Array], Array]
    symbolic: Callable[[Any, Any], Any]
    text: str
    integrated_mean: Callable[[Array, Array], Array]
    level: Callable[[float], float] = lambda _mean: 0.0
    has_units: bool = False
    unbounded: bool = False
    ratio: str | None = None
    cumulative_sign: int = 1
    latent: float | None = None
    logit_size: float = 1.0

    @property
    def multiplies(self) -> bool:
        """Whether ``mu`` is the exponential of ``eta``."""
        return self.mean is _exp

    @property
    def noise(self) -> float:
        """Roughly how far one case leaves ``eta`` uncertain, in its units. A coin's logit has 2."""
        return 1.0 if self.has_units or self.unbounded else 2.0

    def __reduce__(self) -> str:
        return next(name for name, link in globals().items() if link is self)


def _exp(eta: Array) -> Array:
    return np.exp(np.minimum(eta, _LARGEST_ETA))


def _logistic(eta: Array) -> Array:
    odds_against = _exp(-eta)
    odds_against += 1
    return np.reciprocal(odds_against, out=odds_against)


def _integrate_exp(eta: Array, variance: Array) -> Array:
    return _exp(eta + variance / 2)


IDENTITY = Link(
    "identity", np.asarray, lambda _, eta: eta, "eta", lambda eta, _: eta, float, has_units=True
)
LOG = Link(
    "log",
    _exp,
    lambda math, eta: math.exp(eta),
    "exp(eta)",
    _integrate_exp,
    lambda mean: float(np.log(mean)),
    unbounded=True,
    ratio="rate ratio",
)
LOG_MEDIAN = Link(
    "log",
    _exp,
    LOG.symbolic,
    "exp(eta)",
    _integrate_exp,
    float,
    has_units=True,
    ratio="ratio of geometric means",
)
LOGIT = Link(
    "logit",
    _logistic,
    lambda math, eta: math.sigmoid(eta),
    "sigmoid(eta)",
    integrate_logistic,
    special.logit,
    ratio="odds ratio",
    latent=np.pi**2 / 3,
)
PROBIT = Link(
    "probit",
    special.ndtr,
    lambda math, eta: math.invprobit(eta),
    "invprobit(eta)",
    lambda eta, variance: special.ndtr(eta / np.sqrt(1 + variance)),
    special.ndtri,
    latent=1.0,
    logit_size=1 / 1.6,
)
CLOGLOG = Link(
    "cloglog",
    lambda eta: -np.expm1(-_exp(eta)),
    lambda math, eta: -math.expm1(-math.exp(eta)),
    "1 - exp(-exp(eta))",
    integrate_cloglog,
    lambda mean: float(np.log(-np.log1p(-mean))),
    ratio="hazard ratio",
    cumulative_sign=-1,  # the cumulative hazard -log P(y > k) is exp(c - eta)
    latent=np.pi**2 / 6,
    logit_size=1 / 1.6,
)
SOFTMAX = Link(
    "softmax",
    lambda eta: special.softmax(eta, axis=1),  # (rows, classes, draws)
    lambda math, eta: math.softmax(eta, axis=-1),
    "softmax(eta)",
    integrate_softmax,
    ratio="odds ratio against the classes' geometric mean",
    logit_size=0.5**0.5,  # of an orthonormal contrast of two classes
)
