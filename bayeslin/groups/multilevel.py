"""A target with group blocks: where its scales lie, their prior, and the names of its values."""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import betaln

from bayeslin.core.target import Target
from bayeslin.groups.pattern import Meetings, Pattern, meetings, nests
from bayeslin.numerics.jit import compiled
from bayeslin.numerics.parallel import slices
from bayeslin.numerics.rows import Array, Source
from bayeslin.priors.gaps import joint_terms
from bayeslin.priors.groups import GroupBlock, Pair, factor_and_precision, pair_log_prior
from bayeslin.priors.scales import JOINT, TERMS, Scale, scale_log_prior

_WATCHED = 20  # weights of each grouping that a sampler's own checks look at


@compiled
def _factors(theta: Array, widths: Array, L: Array, Q: Array, log_det: Array) -> None:
    start = 0
    for k, q in enumerate(widths):
        own, W = np.zeros((3, q, q)), np.zeros((q, q))
        for s in range(len(theta)):
            for e in range(q * q):
                own[0, e // q, e % q] = theta[s, start + e]
            log_det[s, k] = factor_and_precision(own[0], own[1], W, own[2])
            for e in range(q * q):
                L[s, start + e], Q[start + e, s] = own[1, e // q, e % q], own[2, e // q, e % q]
        start += q * q


@dataclass(frozen=True, eq=False)
class Multilevel:
    """A `Target` with its groups, of which one that only has smooths has none.

    Here ``t`` is the target's log scales, then the free log sds, then the free entries below the
    diagonals of the blocks' ``theta``. ``x`` is in the order of the `Pattern`, and holds the common
    weights as ``v`` less its first guess. A level has one row of ``b`` for each contrast.
    """

    target: Target[Any]

    @property
    def blocks(self) -> tuple[GroupBlock, ...]:
        """The groupings' priors."""
        return self.target.groups

    @property
    def source(self) -> Source:
        """The rows. With no groups, a few can stand for all that have Gaussian noise."""
        return self.target.data if self.blocks else self.target.source

    @cached_property
    def scales(self) -> list[Scale]:
        """The positive parameters in ``t``."""
        own = (sd for block in self.blocks for sd in block.sds if sd.free)
        return self.target.free + [sd for sd in own if sd not in self.target.free]

    @cached_property
    def pairs(self) -> list[Pair]:
        """The partial correlations in ``t``."""
        return [pair for block in self.blocks for pair in block.pairs]

    @property
    def size(self) -> int:
        """The length of ``t``."""
        return len(self.scales) + len(self.pairs)

    @property
    def copies(self) -> int:
        """The number of contrasts."""
        return self.target.layout.contrasts.shape[1]

    @property
    def conjugate(self) -> bool:
        """Whether all weights are Gaussian given ``t``."""
        return self.target.family.conjugate and not self.target.prior.heavy.any()

    @cached_property
    def widths(self) -> Array:
        """How many coefficients vary by each grouping."""
        return np.array([len(block.sds) for block in self.blocks], int)

    @cached_property
    def counts(self) -> list[int]:
        """Each grouping's number of levels."""
        return [block.levels for block in self.blocks]

    @cached_property
    def entries(self) -> tuple[Array, Array]:
        """For each entry of ``theta``: its place in ``t`` and a multiplier, or -1 and its value.

        A grouping may share a block's scale, and so have the log sd -t / 2 under an ``alpha``.
        """
        pair, places, values = len(self.scales), [], []
        for block in self.blocks:
            places.append(own := np.full((len(block.sds),) * 2, -1))
            values.append(value := block.known)
            for a, sd in ((a, sd) for a, sd in enumerate(block.sds) if sd.free):
                own[a, a] = next(j for j, scale in enumerate(self.scales) if scale is sd)
                value[a, a] = -sd.exponent / 2 if sd in self.target.free else 1.0
            for row, column, *_ in block.pairs:
                own[row, column], value[row, column], pair = pair, 1.0, pair + 1
        flat = [np.zeros(0, int), *(own.ravel() for own in places)]
        return np.concatenate(flat), np.concatenate([[], *(own.ravel() for own in values)])

    def by_block(self, flat: Array) -> list[Array]:
        """Split (..., entries) into a square matrix for each grouping."""
        ends = np.cumsum(self.widths**2).tolist()
        return [
            flat[..., end - q * q : end].reshape(*flat.shape[:-1], q, q)
            for end, q in zip(ends, self.widths.tolist(), strict=True)
        ]

    def covariances(self, t: Array) -> tuple[Array, Array, Array]:
        """Return the factors L (points, entries), Q (entries, points), and each log det L."""
        places, known = self.entries
        theta = np.tile(known, (len(t), 1))
        theta[:, places >= 0] *= t[:, places[places >= 0]]
        L, Q = np.empty(theta.shape), np.empty(theta.shape[::-1])
        log_det = np.empty((len(t), len(self.blocks)))
        if self.blocks:  # a model of smooths alone need not compile it
            _factors(theta, self.widths, L, Q, log_det)
        return L, Q, log_det

    @cached_property
    def start(self) -> Array:
        """A first guess at ``t``."""
        target = self.target
        own = [target.guess[2][0] / 1.3 if s.is_noise else s.start for s in target.scales if s.free]
        each = (pair for b in self.blocks for pair in zip(b.sizes, b.sds, strict=True))
        sds = [size for size, sd in each if sd.free and sd not in target.free]
        return np.concatenate([np.log(own), target.frame.t, np.log(sds), np.zeros(len(self.pairs))])

    @cached_property
    def _terms(self) -> tuple[Array, Array]:
        """The scales' ``terms`` for `scale_log_prior`, without a Jacobian and with one."""
        plain, with_jacobian = (
            np.reshape([scale.terms(flag) for scale in self.scales], (-1, TERMS)).T
            for flag in (False, True)
        )
        return plain, with_jacobian

    @cached_property
    def shapes(self) -> Array:
        """The Beta shape of each pair."""
        return np.array([pair.shape for pair in self.pairs])

    @cached_property
    def pairs_constant(self) -> float:
        """The pairs' normalising constant."""
        return -float(
            np.sum((2 * self.shapes - 1) * math.log(2) + betaln(self.shapes, self.shapes))
        )

    def log_prior(self, t: Array, jacobian: Array | None = None) -> Array:
        """Return the log prior of points ``t``. ``jacobian`` may leave out that of some entries."""
        count, terms, shapes = len(self.scales), self._terms[1], self.shapes
        if jacobian is not None:
            terms = np.where(jacobian[:count], terms, self._terms[0])
            shapes = np.where(jacobian[count:], shapes, [pair.eta - 1 for pair in self.pairs])
        total = scale_log_prior(t[:, :count], terms)[0].sum(axis=1) + self.pairs_constant
        if gaps := self.target.layout.gaps:
            total -= joint_terms(t[:, :gaps], terms[JOINT, 0]).sum(axis=(1, 2)) / 2
        return total + pair_log_prior(t[:, count:], shapes)[0].sum(axis=1) if self.pairs else total

    def draw_prior(self, rng: np.random.Generator, size: int) -> Array:
        """Draw the blocks' share of ``t``."""
        sds = [np.log(s.prior.draw(rng, size)) for s in self.scales[len(self.target.free) :]]
        odds = [rng.gamma(shape, size=(2, size)) + 1e-150 for shape in self.shapes]
        return np.reshape(sds + [np.log(a / b) / 2 for a, b in odds], (-1, size)).T

    @cached_property
    def meetings(self) -> Meetings:
        """The pairs of levels that share a row."""
        parts = self.target.data.scan(partial(meetings, self.counts)) if self.blocks[1:] else [{}]
        return {
            (j, k): np.array(
                np.divmod(np.unique(np.hstack([p[j, k] for p in parts])), self.counts[k])
            )
            for j, k in parts[0]
        }

    @cached_property
    def nests(self) -> list[list[int]]:
        """The chains of nested groupings. Different chains are crossed."""
        return nests(self.counts, self.widths.tolist(), self.meetings)

    def pattern_of(self, chains: list[list[int]]) -> Pattern:
        """Lay out some groupings with the common weights."""
        widths = (self.copies * self.widths).tolist()
        return Pattern(self.counts, widths, self.target.size, chains, self.meetings)

    @cached_property
    def pattern(self) -> Pattern:
        """The curvature in all weights."""
        return self.pattern_of(self.nests)

    @cached_property
    def rows_of(self) -> list[slice]:
        """Where each grouping's weights lie in ``x``."""
        found, used = {}, 0
        for k in (k for chain in self.nests for k in chain):
            found[k] = slice(used, used := used + self.counts[k] * self.copies * self.widths[k])
        return [found[k] for k in range(len(found))]

    @property
    def n_levels(self) -> int:
        """How many weights the levels have in ``x``."""
        return int(self.copies * self.widths @ self.counts)

    @cached_property
    def guess(self) -> Array:
        """The first guess at ``v``, from which ``x`` measures the common weights."""
        return np.tile(self.target.frame.v, self.copies)

    def parameters(self, common: Array, t: Array) -> Array:
        """Return the target's parameter vectors, followed by the rest of ``t``."""
        count = len(self.target.free)
        own = self.target.parameters(np.concatenate([common + self.guess, t[..., :count]], axis=-1))
        return np.concatenate([own, t[..., count:]], axis=-1)

    def watched(self, parameters: Array, levels: Array) -> Array:
        """Add evenly spaced weights of each grouping to draws (chains, draws, `parameters`)."""
        some = [levels[rows][:: -(-len(levels[rows]) // _WATCHED)] for rows in self.rows_of]
        return np.dstack(
            [parameters, np.vstack([levels[:0], *some]).T.reshape(*parameters.shape[:2], -1)]
        )

    def values(self, parameters: Array) -> dict[str, Array]:
        """Name vectors (draws, `parameters`)."""
        layout = self.target.layout
        if not self.blocks:
            return layout.values(parameters)
        factors = self.by_block(self.covariances(parameters[:, layout.n_weights :])[0])
        both = (block.reported(L) for block, L in zip(self.blocks, factors, strict=True))
        sd, cor = map(np.hstack, zip(*both, strict=True))
        values = layout.values(parameters[:, : layout.size]) | {"group_sd": sd}
        return values | ({"group_cor": cor} if cor.size else {})

    def level_values(self, x: Array) -> dict[str, Array]:
        """Name the levels' weights, as views of ``x`` (unknowns, draws), which is overwritten."""
        return self.named_levels([x[rows] for rows in self.rows_of])

    def named_levels(self, each: list[Array]) -> dict[str, Array]:
        """Do the same, given each grouping's share of ``x``."""
        values, contrasts = {}, self.target.layout.contrasts
        for block, own in zip(self.blocks, each, strict=True):
            b = own.reshape(block.levels, self.copies, len(block.sds), -1)
            if not block.is_plain(range(len(block.sds))):
                for some in slices(len(b), 256):
                    b[some] = block.basis @ b[some]
            b = (
                contrasts.astype(b.dtype) @ b.swapaxes(1, 2)
                if self.target.family.contrasts
                else b[:, 0]
            )
            values[block.variable] = np.moveaxis(b, -1, 0)
        return values
