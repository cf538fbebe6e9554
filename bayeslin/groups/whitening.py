"""A sampler's coordinates ``z`` for group effects, in which no weight sits in a funnel.

Fix a `Quadratic` at typical scales, and eliminate the levels from finest to coarsest. Level j is
then left with the information hⱼ, and with a pull mⱼ that is linear in the coarser weights. At any
scales its weights are close to Normal(A⁻¹ β mⱼ, A⁻¹), for A = β hⱼ + Q, which ``z`` undoes.
That is the centred form for a level with many rows, and the non-centred one for a level with few.

The common weights come last. Along each of their axes the variance that the likelihood leaves is
linear in Σ and in 1 / β, as that of a fixed estimator is, and the prior's precision adds to that.
A block with a scale has axes of its own, so that its weights shrink to zero with that scale.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.groups.cholesky import substitute
from bayeslin.groups.maps import callbacks, place_each
from bayeslin.groups.quadratic import Quadratic
from bayeslin.groups.work import (
    AS_CORRELATION,
    AS_SD,
    CENTRE,
    FOLLOWED,
    IN_ALPHA,
    IN_BETA,
    ROOT,
    Fixed,
    room,
)
from bayeslin.numerics.foreign import address_table
from bayeslin.numerics.rows import Array


@dataclass(frozen=True, eq=False)
class Whitening:
    """The coordinates about a quadratic, for ``t`` near ``centre`` with the covariance root rootᵀ.

    ``slopes`` (common weights, t) is how the common weights' mean moves with ``t``.
    """

    quadratic: Quadratic
    centre: Array
    root: Array
    slopes: Array

    @cached_property
    def _solved(self) -> tuple[Array, Array, Array]:
        return self.quadratic.solved(self.centre)

    @cached_property
    def _precisions(self) -> tuple[list[Array], list[Array]]:
        """Each Q and Σ at the centre."""
        model = self.quadratic.model
        L, Q, _ = model.covariances(self.centre[None])
        return model.by_block(Q[:, 0]), [own @ own.T for own in model.by_block(L[0])]

    @cached_property
    def spans(self) -> Array:
        """A row for each grouping, in the order of elimination."""
        model, pattern = self.quadratic.model, self.quadratic.pattern
        q, levels = model.widths, np.array(model.counts)
        starts = [np.cumsum(sizes) - sizes for sizes in (q**2, levels * (model.copies * q) ** 2, q)]
        columns: Any = [[rows.start for rows in model.rows_of], levels, q, *starts, range(len(q))]
        return np.column_stack(columns).astype(int)[pattern.order]

    def _by_level(self) -> tuple[Array, ...]:
        """Return ``columns``, ``index``, ``pulls``, ``dense`` and ``information``."""
        model, pattern, V = self.quadratic.model, self.quadratic.pattern, self._solved[1][:, 0]
        columns, pulls, information = np.array([pattern.first, pattern.stop]), 0 * V, []
        for rows, q, Q in zip(model.rows_of, model.widths, self._precisions[0], strict=True):
            s = model.copies * q
            first, stop = columns[:, rows].reshape(2, -1, s)
            L, later = np.zeros((len(first), s, s)), first + s - np.arange(s)
            for a, b in zip(*np.tril_indices(s), strict=True):
                L[:, a, b] = V[first[:, b] + a - b]
            h = L @ L.swapaxes(1, 2) - np.kron(np.eye(model.copies), Q)
            information.append(np.moveaxis(h, 0, -1).ravel())
            lengths = stop[:, 0] - later[:, 0]
            level = np.repeat(np.arange(len(first)), lengths)
            places = later[level].T + np.arange(len(level)) - (np.cumsum(lengths) - lengths)[level]
            pulls[places] = np.einsum("eab,be->ae", L[level], V[places])
            columns[0, rows] = later.ravel()
        columns[1] -= (count := model.target.size + 1)
        dense = -pulls[columns[1, : pattern.common] + np.arange(count)[:, None]]
        return columns, pattern.index, pulls, dense, np.concatenate([[], *information])

    def _turn(self, axes: Array, ruling: Array) -> tuple[Array, Array]:
        """Return coordinates as rows over the ``axes``, and the block that owns each, or -1.

        Each block's are its principal components. The rest diagonalise the groups' ``ruling``.
        """
        target = self.quadratic.model.target
        u, owner = target.standard(axes).T, np.tile(target.prior.owner, self.quadratic.model.copies)
        each = [u[owner == j] for j in range(len(target.prior.free))]
        own = np.vstack([u[:0], *(np.linalg.svd(B, full_matrices=False)[2] for B in each)])
        rest = np.linalg.qr(own.T, mode="complete")[0][:, len(own) :]
        rest = rest @ np.linalg.eigh(rest.T @ ruling @ rest)[1]
        return np.vstack([rest.T, own]), np.sort(owner)

    def _common(self) -> tuple[Array, Array, Array]:
        """Return the common weights' axes, their shares of precision and variance, and means."""
        model, pattern, (_, V, _) = self.quadratic.model, self.quadratic.pattern, self._solved
        target, count = model.target, model.target.size
        axes = self.quadratic.common_root(self.centre)
        moves = np.zeros((count, pattern.size + 1, 1))
        moves[:, pattern.common : -1, 0] = axes
        for x in moves:  # how the levels follow each axis, which is their covariance with it
            substitute(pattern, V, x, pattern.common)
        Q, Sigma = self._precisions
        gains = [
            moves[:, rows, 0].reshape(count, (rows.stop - rows.start) // len(P), len(P)) @ P
            for rows, P in zip(model.rows_of, Q, strict=True)
        ]
        priors = axes @ self.quadratic.M[:, :-1, :-1] @ axes.T
        learned = len(target.layout.places) + np.arange(len(target.prior.free))
        exponents = np.array([scale.exponent for scale in target.prior.free])
        priors[1:] *= np.exp(exponents * self.centre[learned])[:, None, None]
        each = (np.tensordot(G @ S, G, ([1, 2], [1, 2])) for G, S in zip(gains, Sigma, strict=True))
        turn, owner = self._turn(axes, sum(each, 0 * priors[0]))
        gains = [np.tensordot(turn, G, 1) for G in gains]
        products = ((G.swapaxes(1, 2) @ G).reshape(count, G.shape[2] ** 2) for G in gains)
        of_groups = np.hstack([np.zeros((count, 0)), *products])
        of_prior = np.sum(turn @ priors * turn, axis=2).T
        of_prior *= owner[:, None] == np.arange(-1, len(learned))
        told = np.maximum(1 - of_prior.sum(axis=1), 1e-9)
        noise = told - of_groups @ np.concatenate([[], *(S.ravel() for S in Sigma)])
        shares = np.zeros((2, count, 2 + of_groups.shape[1] + model.size))
        shares[0, :, 0] = of_prior[:, 0]
        shares[0][:, 2 + of_groups.shape[1] + learned] = of_prior[:, 1:]
        shares[1, :, 1 : 2 + of_groups.shape[1]] = np.column_stack(
            [np.maximum(noise, 1e-6 * told), of_groups]
        )
        shares[1] /= told[:, None] ** 2
        axes = np.linalg.solve(turn.T, axes)
        return axes, np.concatenate(shares), self._follows(axes, told, owner >= 0)

    def _follows(self, axes: Array, told: Array, owned: Array) -> Array:
        """Return each axis's mean: linear in t, or shrunk as the data's share of it falls."""
        model, slopes = self.quadratic.model, self.slopes.copy()
        slopes[:, len(model.scales) :] *= np.cosh(self.centre[len(model.scales) :]) ** 2
        mean = self._solved[0][self.quadratic.pattern.common :]
        follows = np.linalg.solve(axes.T, np.column_stack([mean, -model.guess, slopes]))
        mean, zero = follows[:, :2].T.copy()
        follows[:, 0], follows[:, 1] = np.where(owned, zero, mean), owned * (mean - zero) / told
        follows[owned, 2:] = 0
        return follows

    @cached_property
    def fixed(self) -> Fixed:
        """The arrays that the compiled maps read."""
        model = self.quadratic.model
        target, scales = model.target, np.zeros((model.size, ROOT + model.size))
        scales[:, CENTRE], scales[:, ROOT:] = self.centre, self.root
        for j, (scale, of_block) in enumerate(
            zip(target.free, target.layout.of_blocks, strict=True)
        ):
            scales[j, IN_ALPHA if of_block else IN_BETA] = scale.exponent
        scales[len(target.free) :, FOLLOWED], scales[len(model.scales) :, FOLLOWED] = (
            AS_SD,
            AS_CORRELATION,
        )
        arrays = (np.array(model.entries), *self._by_level(), *self._common())
        return Fixed(*map(np.ascontiguousarray, (self.spans, scales, *arrays)))

    @property
    def log_volume(self) -> float:
        """The part of the log Jacobian that `place` leaves out."""
        return float(np.linalg.slogdet(self.fixed.axes)[1] + np.linalg.slogdet(self.root)[1])

    def to_x(self, z: Array) -> tuple[Array, Array]:
        """Map points (points, z) to ``x`` and ``t``."""
        model = self.quadratic.model
        table, out = address_table([*map(np.atleast_2d, self.fixed)]), np.empty(z.shape)
        z, buffer = np.ascontiguousarray(z), np.zeros(room(self.fixed))
        place_each(callbacks()[0].address, model.copies, z, table, buffer, out)
        return out[:, : model.pattern.size], out[:, model.pattern.size :]
