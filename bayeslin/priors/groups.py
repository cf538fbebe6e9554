"""The prior of a grouping's weights: each level's are Normal(0, Σ), with Σ = diag(sd) R diag(sd).

Σ is held as a square matrix ``theta``. Its diagonal has the log sds, and below that is atanh of
each partial correlation, given the earlier coefficients. Any real values make a valid Σ, and
under LKJ the partial correlations are independent Betas (Lewandowski, Kurowicka and Joe 2009).
"""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from bayeslin.numerics.jit import inline, loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, log
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import LKJ

# A slash would start a netCDF group, and nutpie splits a variable's name at commas.
SAFE_IN_NAMES = str.maketrans("/,", "÷;")


class Correlated(NamedTuple):
    """Some neighbouring coefficients, and the prior or the known value of their correlation."""

    members: range
    given: LKJ | float


class Pair(NamedTuple):
    """A free partial correlation, whose prior is Beta(shape, shape) stretched over (-1, 1)."""

    row: int
    column: int
    shape: float
    eta: float


@dataclass(frozen=True, eq=False)
class GroupBlock:
    """The weights of one grouping.

    Attributes
    ----------
    sds, sets
        Each coefficient's standard deviation, and the sets of correlated coefficients.
    basis
        The prior is on ``b``, and the weights are ``basis @ b``. It is the identity for a prior
        that is written, and standardises the columns for a default one.
    sizes
        The sds that the data's own scale suggests, at which searches start.
    default
        Marks the sds whose prior the user left open.
    predictor
        The place, among the family's predictors, of the one that these weights enter.
    """

    name: str
    coefs: list[str]
    levels: int
    sds: list[Scale]
    sets: list[Correlated]
    basis: Array
    sizes: Array
    default: list[bool]
    predictor: int = 0

    @property
    def variable(self) -> str:
        """The name of its weights in a fit."""
        return f"w|{self.name}".translate(SAFE_IN_NAMES)

    @property
    def dims(self) -> tuple[str, str]:
        """The names of the dimensions of its weights."""
        return f"level{self.variable[1:]}", f"coef{self.variable[1:]}"

    def is_plain(self, members: range) -> bool:
        """Whether the prior of these coefficients is on their weights as they are."""
        return bool((self.basis[members] == np.eye(len(self.basis))[members]).all())

    @cached_property
    def couples(self) -> list[tuple[int, int]]:
        """The coefficients whose correlations are reported."""
        return [couple for own in self.sets for couple in combinations(own.members, 2)]

    @cached_property
    def pairs(self) -> list[Pair]:
        """The free partial correlations."""
        return [
            Pair(b, a, given.eta + (members[-1] - 1 - a) / 2, given.eta)
            for members, given in self.sets
            if isinstance(given, LKJ)
            for a, b in combinations(members, 2)
        ]

    @property
    def known(self) -> Array:
        """``theta``, with zeros where it is free."""
        theta = np.diag([0.0 if sd.free else math.log(sd.typical) for sd in self.sds])
        for members, given in self.sets:
            if not isinstance(given, LKJ):
                theta[members[1], members[0]] = math.atanh(given)
        return theta

    def reported(self, factor: Array) -> tuple[Array, Array]:
        """Return the weights' sds and correlations, from factors (draws, q, q) of Σ."""
        rows = self.basis @ factor
        sd = np.sqrt(np.einsum("dab,dab->da", rows, rows))
        a, b = np.array(self.couples, int).reshape(-1, 2).T
        products = np.einsum("dab,dab->da", rows[:, a], rows[:, b])
        return sd, np.clip(products / sd[:, a] / sd[:, b], -1, 1)

    def root(self, sd: Array, cor: Array) -> Array:
        """Undo `reported`: return matrices M with M Mᵀ the weights' covariance."""
        R = np.tile(np.eye(len(self.sds)), (len(sd), 1, 1))
        for (a, b), values in zip(self.couples, cor.T, strict=True):
            R[:, a, b] = R[:, b, a] = values
        return sd[:, :, None] * np.linalg.cholesky(R + 1e-14 * np.eye(len(self.sds)))


@inline
def pair_log_prior(y: Any, shape: Any) -> tuple[Any, Any]:
    """Return ``shape · log(1 - tanh² y)`` and its slope."""
    log_cosh = np.abs(y) + np.log1p(np.exp(-2.0 * np.abs(y))) - math.log(2.0)
    return -2.0 * shape * log_cosh, -2.0 * shape * np.tanh(y)


@loop
def factor_and_precision(theta: Array, L: Array, W: Array, Q: Array) -> float:
    """Write Σ's Cholesky factor L, its inverse W, and Q = Σ⁻¹. Return log det L."""
    q, log_det = len(theta), 0.0
    for a in range(q):
        rest = exp(theta[a, a])
        for b in range(a):
            small = exp(-abs(theta[a, b]))
            half_sech = small / (1.0 + small * small)
            L[a, b] = rest * math.copysign(1.0 - 2.0 * small * half_sech, theta[a, b])  # tanh
            L[b, a], rest = 0.0, 2.0 * half_sech * rest
        L[a, a], W[a, a] = rest, 1.0 / rest
        log_det += log(rest)
        for b in range(a):
            total = 0.0
            for c in range(b, a):
                total += L[a, c] * W[c, b]
            W[a, b] = -total / rest
    for a in range(q):
        for b in range(a + 1):
            total = 0.0
            for c in range(a, q):
                total += W[c, a] * W[c, b]
            Q[a, b] = Q[b, a] = total
    return log_det


@loop
def pull_factor(theta: Array, L: Array, in_L: Array, out: Array) -> None:
    """Turn a gradient in the lower triangle of L into one in ``theta``."""
    for a in range(len(theta)):
        later = in_L[a, a] * L[a, a]  # through the entries to the right, which share a factor
        for b in range(a - 1, -1, -1):
            rest = math.exp(theta[a, a])
            for c in range(b):
                rest /= math.cosh(theta[a, c])
            z = math.tanh(theta[a, b])
            out[a, b] = in_L[a, b] * rest * (1.0 - z * z) - z * later
            later += in_L[a, b] * L[a, b]
        out[a, a] = later
