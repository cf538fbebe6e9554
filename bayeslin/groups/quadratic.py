"""A log likelihood that is quadratic in the weights, so that given ``t`` they are Gaussian.

With the constant -1 as the last entry of ``x``, the log posterior given ``t`` is -½ xᵀ A x for

    A = beta · H + the precisions of the levels and of the common weights.

One Cholesky factor of A then gives the weights' mean, their draws, and their integral. For Gaussian
noise that is exact, with beta = 1 / sigma². For other families it is Newton's approximation.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bayeslin.groups.cholesky import WIDE_TAIL, factorise, fill, substitute
from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.pattern import Pattern
from bayeslin.groups.sums import least_squares
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import HALF_LOG_2PI

_FIRMEST = 1e12  # a precision that holds weights at zero. A greater one would only add rounding.
_SINGLE_FROM = 50_000_000  # values of draws, which are then kept in single precision


def room_for(unknowns: int, draws: int) -> Array:
    """Return an empty array for draws of ``x``."""
    return np.empty((unknowns, draws), np.float32 if unknowns * draws > _SINGLE_FROM else float)


def common_prior(model: Multilevel, near: Array | None = None) -> Array:
    """Return the common weights' prior as matrices: of known precision, then for each free scale.

    A Student-t counts as the Normal with the same slope at the weights ``near``.
    """
    target, prior = model.target, model.target.prior
    to_u = np.kron(np.eye(model.copies), target.frame.to_u)
    rows, shares = np.column_stack([to_u, -to_u @ model.guess]), target.kinds[0]
    if near is not None:
        shares = shares * (1 + target.kinds[2]) / (1 + target.kinds[2] * (rows @ [*near, -1]) ** 2)
    owners = np.tile(prior.owner, model.copies) == np.arange(-1, len(prior.free))[:, None]
    return (rows.T * (owners * shares)[:, None]) @ rows


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The sums ``H`` on a pattern, with the matrices ``M`` of `common_prior`.

    ``exact`` says that the sums are for Gaussian noise of sd 1.
    """

    model: Multilevel
    pattern: Pattern
    H: Array
    M: Array
    exact: bool = False

    @classmethod
    def gaussian(cls, model: Multilevel, pattern: Pattern) -> Quadratic:
        """Reduce the rows of a conjugate model, in one scan."""
        first, *rest = model.source.scan(partial(least_squares, model, pattern))
        return cls(model, pattern, sum(rest, first), common_prior(model), exact=True)

    @cached_property
    def _spans(self) -> Array:
        model, start = self.model, self.pattern.start
        places, sizes = np.cumsum(model.widths**2) - model.widths**2, model.copies * model.widths
        return np.array(
            [
                (at, at + model.counts[k] * sizes[k], model.widths[k], places[k])
                for k, at in start.items()
            ],
            int,
        ).reshape(-1, 4)

    def matrix(self, t: Array, shift: Array | None = None) -> tuple[Array, Array]:
        """Return A (entries, points), and the log of the other factors that depend on ``t``.

        ``shift`` (unknowns + 1, points) is added to the last row of the sums.
        """
        precisions, constant = self._precisions(t)
        V = self._filled(precisions, slice(None))
        if shift is not None:
            V[self.pattern.stop - 1] += precisions[0] * shift
        return V, constant

    def _filled(self, precisions: tuple[Array, Array, Array], some: slice) -> Array:
        beta, Q, alpha = (np.ascontiguousarray(own[..., some]) for own in precisions)
        V = np.empty((len(self.H), len(beta)))
        fill(self.pattern.first, self.H, beta, self._spans, Q, self.M, alpha, V)
        return V

    def _precisions(self, t: Array) -> tuple[tuple[Array, Array, Array], Array]:
        """Return those of the noise, the levels and the blocks; and `matrix`'s other factors."""
        model, target = self.model, self.model.target
        _, Q, log_det = model.covariances(t)
        order = self.pattern.order
        constant = -model.copies * (log_det[:, order] @ [model.counts[k] for k in order])
        alpha, beta = np.ones((len(self.M), len(t))), np.ones(len(t))
        for j, scale in enumerate(target.prior.free):
            log_alpha = scale.exponent * t[:, len(target.layout.places) + j]
            log_alpha = np.minimum(log_alpha, np.log(_FIRMEST / self.M[1 + j].max()))
            alpha[1 + j] = np.exp(log_alpha)
            constant += 0.5 * model.copies * np.sum(target.prior.owner == j) * log_alpha
        if self.exact:
            sigma = target.layout.family_scales(t)[:, 0]
            beta, constant = sigma**-2, constant - target.cases * (np.log(sigma) + HALF_LOG_2PI)
        return (beta, Q, alpha), constant

    def _in_lanes[T](self, function: Callable[[slice], T], points: int, what: str) -> list[T]:
        """Take as many points at a time as stay in the cache."""
        pattern = self.pattern
        lanes = 8 * int(np.clip(40_000 // len(self.H), 2, 256))
        lanes = 1 if pattern.size - pattern.tail > WIDE_TAIL or len(self.H) > 2e7 else lanes

        def task(some: slice) -> T:
            with np.errstate(all="ignore"):
                return function(some)

        return thread_map(task, slices(points, lanes), what)

    @np.errstate(all="ignore")
    def log_marginal(self, t: Array) -> Array:
        """Return log p(y | t). For a likelihood alone, the common weights are at their best."""
        target, (precisions, found) = self.model.target, self._precisions(t)
        terms = np.empty((3, len(t)))

        def task(some: slice) -> None:
            terms[:2, some] = factorise(self.pattern, V := self._filled(precisions, some))
            terms[2, some] = V[-1]

        self._in_lanes(task, len(t), "Scoring proposals")
        found -= terms[0] + terms[1] * (not target.likelihood_only) + terms[2] / 2
        found += target.statistics.constant if target.likelihood_only else self._constant
        return np.where(np.isfinite(found), found, -math.inf)

    @property
    def _constant(self) -> float:
        return self.model.target.log_constant + self.model.target.size * HALF_LOG_2PI

    def solved(self, t: Array, common: Array | None = None) -> tuple[Array, Array, Array]:
        """Return the mean of ``x`` at one ``t``, perhaps given the last ``common`` weights.

        Also return the factor, and the terms of the log marginal: that of `matrix`, then log det
        of the factor for the levels and for the common weights.
        """
        (V, constant), pattern = self.matrix(t[None]), self.pattern
        terms, x = np.append(constant, factorise(pattern, V)), np.zeros((pattern.size + 1, 1))
        given = np.append(() if common is None else common, -1.0)
        x[-len(given) :, 0] = given
        substitute(pattern, V, x, len(x) - len(given))
        return x[:-1, 0], V, terms

    def common_root(self, t: Array) -> Array:
        """Return a root of the common weights' covariance given ``t``."""
        factor = self.pattern.square(self.solved(t)[1][:, 0], self.pattern.common)
        return np.linalg.inv(np.tril(factor[:-1, :-1]))

    def draw(
        self, t: Array, rng: np.random.Generator, given: Array | None = None
    ) -> tuple[Array, Array]:
        """Draw the levels' weights (unknowns, points) and the common ones (points, unknowns).

        The common ones may be ``given``.
        """
        pattern, seed = self.pattern, int(rng.integers(2**63))
        levels, precisions = room_for(pattern.common, len(t)), self._precisions(t)[0]
        common = np.empty((len(t), pattern.size - pattern.common))

        def task(some: slice) -> None:
            factorise(pattern, V := self._filled(precisions, some))
            own = np.random.Generator(np.random.SFC64([seed, some.start]))
            x = own.standard_normal((pattern.size + 1, V.shape[1]))
            x[-1] = -1.0
            if given is not None:
                x[pattern.common : -1] = given[some].T
            substitute(pattern, V, x, pattern.size if given is None else pattern.common)
            levels[:, some], common[some] = x[: pattern.common], x[pattern.common : -1].T

        self._in_lanes(task, len(t), "Drawing")
        return levels, common
