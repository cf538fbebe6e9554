"""Rows known only to lie above or below their y, which get the log of that tail's probability.

A family gives ``tail(eta, y, side, *scales)``, with the terms of a density, for the side 1 (above)
or -1. The side reaches the kernel in the place of the trials, which such families do not have.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.families.family import Family
from bayeslin.numerics.jit import inline, loop
from bayeslin.numerics.simd import exp, expm1, log
from bayeslin.numerics.terms import Terms, mixed_slopes, named

# The exp-sinh rule on (0, ∞), which suits tails from Cauchy's to a double exponential.
_STEP = 1 / 14
_PLACES = _STEP * np.arange(-48, 58)
_NODES = np.exp(math.pi / 2 * np.sinh(_PLACES))
_WEIGHTS = _STEP * _NODES * math.pi / 2 * np.cosh(_PLACES)


def integrated_tail(density: Callable[..., Any]) -> Callable[..., Any]:
    """Return the tail of a density of ``y - eta`` that has no closed form in its scales.

    It integrates away from the mode. The slopes of the integral's log are the means of the
    density's, and its curvature is the mean curvature less the slope's variance.
    """

    def tail(eta: float, y: float, side: float, *scales: float) -> Terms:
        here = density(1.0 * eta, 1.0 * y, 1.0, *scales)
        away, width = 1.0 if here[1] > 0.0 else -1.0, 1.0 / (abs(here[1]) + math.sqrt(abs(here[2])))
        total, sums = 0.0, (0.0, 0.0, 0.0) + mixed_slopes(0.0, here, 0.0, here)  # noqa: RUF005
        for k in range(len(_NODES)):
            there = density(1.0 * eta, y + away * width * _NODES[k], 1.0, *scales)
            if there[0] > here[0] - 100.0:
                share, change = _WEIGHTS[k] * exp(there[0] - here[0]), there[1] - here[1]
                first = 0.0, sums[1] + share * change, sums[2] + share * (there[2] - change**2)
                total, sums = total + share, first + mixed_slopes(1.0, sums, share, there)
        value, change = here[0] + log(total * width), sums[1] / total
        slope, curvature = here[1] + change, sums[2] / total + change**2
        factor = 1.0
        if away * side < 0.0:  # the other side: log(1 - p)
            factor = exp(value) / expm1(value)
            value, curvature = log(-expm1(value)), factor * (curvature - (1.0 - factor) * slope**2)
        head = value, factor * slope, curvature
        return head + mixed_slopes(factor / total, sums, 0.0, sums)

    return loop(named(tail, density))


def _either(density: Callable[..., Any], tail: Callable[..., Any]) -> Callable[..., Any]:
    def censored(eta: float, y: float, side: float, *scales: float) -> Terms:
        return tail(eta, y, side, *scales) if side else density(eta, y, side, *scales)

    return inline(named(censored, density))


def censored(family: Family) -> Family:
    """Return the family for rows of which some are censored."""
    if (tail := family.tail) is None:
        raise BayeslinError(
            'censored= is for the families "gaussian", "student_t", "lognormal", "weibull" and '
            '"gamma", without zeros=.'
        )
    return replace(
        family,
        kernels={
            link: own._replace(density=_either(own.density, tail), n_scales=own.scales)
            for link, own in family.kernels.items()
        },
        constant=lambda y, side: np.where(side, 0.0, family.constant(y, side)),
        conjugate=False,
    )
