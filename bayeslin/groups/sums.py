"""The passes over the rows: each level's sums of products, laid out on a `Pattern`."""

from functools import cached_property
from itertools import product

import numpy as np

from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.pattern import Pattern
from bayeslin.numerics.jit import compiled_lean
from bayeslin.numerics.kernel import compiled_derivatives
from bayeslin.numerics.rows import Array, Rows


@compiled_lean
def _scatter(
    places: Array, steps: Array, skip: tuple[int, int], c: Array, A: Array, B: Array, H: Array
) -> None:
    """Add each row's ``c · A Bᵀ`` at its place, so many columns and rows further on."""
    for a in range(len(A)):
        for b in range(len(B)):
            for i in range(len(places)):
                place = places[i] + (skip[0] + a) * steps[i] + skip[1] + b
                H[np.uint64(place)] += c[i] * A[a, i] * B[b, i]


class Sums:
    """Some rows in the coordinates of ``x``, each array with the rows along its last axis.

    ``offset`` holds the first guess at the common weights too, so that little is left to cancel.
    """

    def __init__(self, model: Multilevel, rows: Rows, pattern: Pattern | None = None) -> None:
        target, frame = model.target, model.target.frame
        self.model, self.rows, self._pattern = model, rows, pattern
        self.X = frame.to_w.T @ rows.X.T
        self.Z = [
            b.basis.T @ own.values.T for b, own in zip(model.blocks, rows.groups, strict=True)
        ]
        guess = target.layout.reads * (target.prior.origin + frame.to_w @ frame.v)
        self.offset = rows.linear(guess, slice(1))
        self.frequency = rows.weight / (1 if rows.noise is None else target.statistics.precision)
        kernel = target.family.kernels[target.link] if model.blocks else target.kernel
        self.y, self.beside = kernel.inputs(rows)

    @property
    def pattern(self) -> Pattern:
        """The layout of the sums; by default the whole model's."""
        return self._pattern or self.model.pattern

    @cached_property
    def _places(self) -> dict[tuple[int, int | None], tuple[Array, Array]]:
        pattern, codes, found = self.pattern, [own.codes for own in self.rows.groups], {}
        for place, j in enumerate(pattern.order):
            for k in (*pattern.order[place:], None):
                rows = None if k is None else pattern.start[k] + codes[k] * pattern.widths[k]
                found[j, k] = pattern.places(j, codes[j], rows)
        return found

    def linear(self, x: Array) -> Array:
        """Return what ``x`` adds to the offset, (contrasts, rows)."""
        model = self.model
        eta = x[model.n_levels :].reshape(model.copies, -1) @ self.X
        for Z, own, rows in zip(self.Z, self.rows.groups, model.rows_of, strict=True):
            b = x[rows].reshape(-1, model.copies, len(Z))
            for r, a in product(range(model.copies), range(len(Z))):
                eta[r] += Z[a] * b[:, r, a].take(own.codes)
        return eta

    def derivatives(self, eta: Array, scales: Array) -> tuple[float, Array, Array]:
        """Return the log likelihood, and each row's slope and curvature in the contrasts."""
        target, f = self.model.target, self.frequency
        contrasts = target.layout.contrasts
        eta, out = contrasts @ (eta + self.offset), np.empty((3 * len(contrasts), len(f)))
        value, _ = compiled_derivatives(target.kernel)(eta, self.y, self.beside, f, scales, out)
        slopes, bends = out[: len(contrasts)], out[len(contrasts) :]
        return value, contrasts.T @ slopes, target.kernel.bend(bends, f, contrasts)

    def products(self, curvature: Array, pull: Array) -> Array:
        """Return Aᵀ C A and Aᵀ pull, for the whole design matrix A and each row's curvature C."""
        pattern, m, p = self.pattern, self.model.copies, len(self.X)
        H = np.zeros(len(pattern.index))
        corner, one = pattern.square(H, pattern.common), np.ones((1, len(self.y)))
        corner[-1, :-1] = (pull @ self.X.T).ravel()
        for r, s in product(range(m), repeat=2):
            c = curvature[r, s]
            corner[s * p : (s + 1) * p, r * p : (r + 1) * p] = (self.X * c) @ self.X.T
            for (j, k), places in self._places.items():
                A, B = self.Z[j], self.X if k is None else self.Z[k]
                _scatter(*places, (r * len(A), s * len(B)), c, A, B, H)
                if k is None and not s:
                    _scatter(*places, (r * len(A), m * p), pull[r], A, one, H)
        return H


class SumsByPredictor(Sums):
    """The same for named predictors, where each column and each grouping enters just one."""

    def linear(self, x: Array) -> Array:
        model = self.model
        eta = (model.target.layout.reads * x[model.n_levels :]) @ self.X
        for block, Z, own, rows in zip(
            model.blocks, self.Z, self.rows.groups, model.rows_of, strict=True
        ):
            eta[block.predictor] += np.einsum("ai,ia->i", Z, x[rows].reshape(-1, len(Z))[own.codes])
        return eta

    def derivatives(self, eta: Array, scales: Array) -> tuple[float, Array, Array]:
        kernel, f, out = (
            self.model.target.kernel,
            self.frequency,
            np.empty((3 * len(eta), len(self.y))),
        )
        value, _ = compiled_derivatives(kernel)(
            eta + self.offset, self.y, self.beside, f, scales, out
        )
        return value, out[: len(eta)], kernel.bend(out[len(eta) :], f, eta)

    def products(self, curvature: Array, pull: Array) -> Array:
        pattern, owner, blocks = self.pattern, self.model.target.prior.predictor, self.model.blocks
        H, one = np.zeros(len(pattern.index)), np.ones((1, len(self.y)))
        corner, bent = pattern.square(H, pattern.common), curvature[:, owner] * self.X
        corner[-1, :-1] = np.einsum("ji,ji->j", pull[owner], self.X)
        for r, own in enumerate(self.model.target.layout.reads):
            corner[np.flatnonzero(own), :-1] = self.X[own] @ bent[r].T
        for (j, k), places in self._places.items():
            r = blocks[j].predictor
            if k is None:
                _scatter(*places, (0, 0), one[0], self.Z[j], np.vstack([bent[r], pull[r]]), H)
            else:
                c = np.ascontiguousarray(curvature[r, blocks[k].predictor])
                _scatter(*places, (0, 0), c, self.Z[j], self.Z[k], H)
        return H


def sums_of(model: Multilevel, rows: Rows) -> Sums:
    """Lay out all of a model's rows."""
    return (Sums if len(model.target.layout.reads) == 1 else SumsByPredictor)(model, rows)


def uncoupled(curvature: Array) -> Array:
    """Keep only each predictor's own curvature, as rows (predictors, predictors, rows) have it."""
    return curvature * np.eye(len(curvature))[..., None]


def least_squares(model: Multilevel, pattern: Pattern, rows: Rows) -> Array:
    """Return the sums for Gaussian noise of sd 1, the last of which is that of squares."""
    sums = Sums(model, rows, pattern)
    residual = sums.y - sums.offset[0]
    H = sums.products(sums.frequency[None, None], (sums.frequency * residual)[None])
    H[-1] = sums.frequency @ residual**2
    return H
