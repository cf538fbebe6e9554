"""Blocks of weights, and the joint prior that they make: a linear map of independent variables."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.numerics.jit import inline, loop
from bayeslin.numerics.rows import Array
from bayeslin.priors.gaps import add_joint
from bayeslin.priors.scales import JOINT, TERMS, Scale, scale_log_prior
from bayeslin.priors.values import student_t_log_constant


@dataclass(frozen=True, eq=False)
class Block:
    """Some weights, ``w[columns] = location + width · u``, for independent Student-t ``u``.

    Attributes
    ----------
    shown
        The prior as a model prints it. None marks a default.
    width, nu
        An infinite width is flat, and an infinite ``nu`` is Normal.
    kinked
        Whether ``u`` has Laplace's density instead.
    scale
        If free, it gives each ``u`` the precision ``scale ** exponent``: the exponent is 1 for a
        precision such as ``alpha``, and -2 for a standard deviation.
    slab, slab_width
        Make it a horseshoe: each ``u``'s sd is multiplied by a half-Cauchy local scale, and each
        weight is held by a further Normal, of sd ``slab · slab_width``.
    axes, stretch
        Correlate the weights: ``u`` is first stretched along orthonormal axes (columns, axes).
    center
        For an intercept whose prior applies at this row of the design matrix, and not at zero.
    predictor
        The place, among the family's predictors, of the one that these weights enter.
    penalised
        Whether the columns are a smooth's, whose prior is part of what the term means.
    """

    columns: Array
    shown: str | None
    location: Array | float = 0.0
    width: Array | float = 1.0
    nu: float = math.inf
    kinked: bool = False
    scale: Scale | None = None
    slab: Scale | None = None
    slab_width: Array | float = 1.0
    axes: Array | None = None
    stretch: Array | None = None
    center: Array | None = None
    predictor: int = 0
    penalised: bool = False


class JointPrior:
    """The prior ``w = origin + T u`` of all blocks. ``T`` is never formed, so wide data stay cheap.

    Its arrays have an entry for each column. ``owner`` is the place in ``free`` of the scale that
    sets a column's precision, or -1. A horseshoe's two scales come last, and ``slab`` is the
    precision that the second adds when it is 1.
    """

    def __init__(self, blocks: Sequence[Block]) -> None:
        self.blocks, self.size = tuple(blocks), sum(len(block.columns) for block in blocks)
        in_order = sorted(blocks, key=lambda block: bool(block.slab))
        self.scales = [scale for b in in_order for scale in (b.scale, b.slab) if scale]
        self.free = [scale for scale in self.scales if scale.free]
        self.location, self.width, self.nu = np.empty((3, self.size))
        self.owner, self.predictor = np.full((2, self.size), -1)
        self.default, self.penalised, self.kinked = np.zeros((3, self.size), bool)
        self.slab = np.zeros(self.size)
        self.axes, self.stretch = np.zeros((self.size, 0)), np.zeros(0)
        self.centers = [(b.columns[0], b.center) for b in blocks if b.center is not None]
        for block in blocks:
            own = block.columns
            self.location[own], self.width[own], self.nu[own] = (
                block.location,
                block.width,
                block.nu,
            )
            self.default[own], self.predictor[own] = block.shown is None, block.predictor
            self.penalised[own], self.kinked[own] = block.penalised, block.kinked
            if block.slab:
                self.slab[own] = np.square(block.width / block.slab_width)
            if block.scale and block.scale.free:
                self.owner[own] = self.free.index(block.scale)
            if block.axes is not None and block.stretch is not None:
                axes = np.zeros((self.size, len(block.stretch)))
                axes[own] = block.axes
                self.axes = np.concatenate([self.axes, axes], axis=1)
                self.stretch = np.concatenate([self.stretch, block.stretch])
        self.flat, self.heavy = np.isinf(self.width), np.isfinite(self.nu)
        self.width[self.flat] = 1.0
        self.origin = self.centred(self.location.copy(), -1)

    def flattened(self) -> JointPrior:
        """Return no prior at all on the same weights, but for the smooths' penalties."""
        return JointPrior(
            [
                b if b.penalised else Block(b.columns, "Flat()", 0.0, np.inf, predictor=b.predictor)
                for b in self.blocks
            ]
        )

    @property
    def sparse(self) -> bool:
        """Whether some weights have a spike at zero, which only `bayeslin.sparse` takes."""
        return bool(self.kinked.any() or self.slab.any())

    def part(self, span: slice) -> JointPrior:
        """Return the prior of some neighbouring weights, which share axes with no others."""
        blocks = []
        for block in self.blocks:
            own = block.columns[(span.start <= block.columns) & (block.columns < span.stop)]
            if len(own):
                center = None if block.center is None else block.center[span]
                blocks.append(replace(block, columns=own - span.start, center=center, predictor=0))
        return JointPrior(blocks)

    @property
    def log_constant(self) -> float:
        """The sum of the proper coordinates' normalising constants."""
        return sum(map(student_t_log_constant, self.nu[~self.flat].tolist()))

    @property
    def marginal_width(self) -> Array:
        """Each weight's prior scale; for a centred intercept, that of the centred value."""
        return self.width * np.sqrt(1 + self.axes**2 @ (self.stretch**2 - 1))

    @property
    def main(self) -> Array:
        """Marks the weights that have a free scale or, if none has, those that are Normal."""
        return self.owner >= 0 if self.free else ~self.flat & ~self.heavy

    def precision(self, t: Sequence[Any] | Array, exp: Any = np.exp, local: Any = None) -> Any:
        """Return each ``u``'s precision, given the logs of the free scales. Flat ones have 0.

        A horseshoe needs its ``local`` scales, along the last axis.
        """
        terms = (s.exponent * t[j] * (self.owner == j) for j, s in enumerate(self.free))
        found = exp(sum(terms, np.zeros(self.size))) * ~self.flat
        if local is None or not (own := self.slab > 0).any():
            return found
        each = local[..., np.cumsum(own) - 1] ** (-2.0 * own)
        return found * each + exp(-2 * t[-1]) * self.slab

    def _stretched(self, u: Array, stretch: Array) -> Array:
        return u + ((u @ self.axes) * (stretch - 1)) @ self.axes.T if len(stretch) else u

    def centred(self, w: Array, sign: float = 1.0) -> Array:
        """Move each intercept from the origin to its center or, with a sign of -1, back."""
        for column, center in self.centers:
            w[..., column] += sign * (w @ center)
        return w

    def step(self, u: Array) -> Array:
        """Apply ``T`` along the last axis."""
        return self.centred(self._stretched(u, self.stretch) * self.width, -1)

    def to_w(self, u: Array) -> Array:
        """Map ``u`` to ``w``."""
        w = self.step(u)
        w += self.origin
        return w

    def to_u(self, w: Array) -> Array:
        """Map ``w`` to ``u``."""
        return self.standard_step(w - self.origin)

    def standard_step(self, w: Array) -> Array:
        """Undo `step`."""
        return self._stretched(self.centred(w.copy()) / self.width, 1 / self.stretch)

    def pull(self, X: Array) -> Array:
        """Return ``X T``, the design matrix that ``u`` sees."""
        for column, center in self.centers:
            X = X - X[..., column, None] * center
        return self._stretched(X * self.width, self.stretch)

    def draw(
        self,
        rng: np.random.Generator,
        shape: tuple[int, int],
        t: Sequence[Array],
        local: Any = None,
    ) -> Array:
        """Draw weights (draws, contrasts, columns), given draws of each free scale's log."""
        u = rng.standard_normal((*shape, self.size))
        u[..., self.heavy] = rng.standard_t(self.nu[self.heavy], (*shape, int(self.heavy.sum())))
        u[..., self.kinked] = rng.laplace(size=(*shape, int(self.kinked.sum())))
        t = [own[:, None, None] for own in t]
        return self.to_w(u / np.sqrt(self.precision(t, local=local)))


@inline
def student_t_terms(u: float, precision: float, inverse_nu: float) -> tuple[float, float, float]:
    """Return a Student-t's log kernel, its slope and minus its second derivative."""
    if inverse_nu == 0.0:
        return -0.5 * precision * u * u, -precision * u, precision
    excess = inverse_nu * precision * u * u
    damped = precision * (1.0 + inverse_nu) / (1.0 + excess)
    value = -0.5 * (1.0 + inverse_nu) / inverse_nu * math.log1p(excess)
    return value, -damped * u, damped * (1.0 - excess) / (1.0 + excess)


@loop
def log_prior(u: Array, t: Array, kinds: Array, table: Array, out: Array) -> float:
    """Return the log prior of ``u`` and of the log scales ``t``, less its constant.

    ``kinds`` has a row each for whether ``u`` is proper, its owner in ``t``, and 1 / nu. ``table``
    has a row for each scale: its terms, then its exponent. Over ``(u, t)``, the rows of ``out``
    get the slope, the curvature, and the curvature between each ``u`` and its owner.
    """
    n, total, gaps = len(u), 0.0, 0
    slopes, bends, mixed = out[0], out[1], out[2]
    for j in range(len(t)):
        value, slopes[n + j], bends[n + j] = scale_log_prior(t[j], table[j])
        mixed[n + j] = math.exp(table[j, TERMS] * t[j])  # the precision that it sets
        total += value
        gaps += table[j, JOINT] > 0.0
    if gaps:
        total += add_joint(t[:gaps], table[0, JOINT], slopes[n:])
    for i in range(n):
        j = int(kinds[1, i])
        precision = kinds[0, i] if j < 0 else mixed[n + j]
        value, slopes[i], bends[i] = student_t_terms(u[i], precision, kinds[2, i])
        total += value
        if j >= 0:
            half = 0.5 * table[j, TERMS]
            total += half * t[j]
            mixed[i] = half * (bends[i] * u[i] - slopes[i])
            slopes[n + j] += half * (1.0 + slopes[i] * u[i])
            bends[n + j] += half * u[i] * mixed[i]
    return total
