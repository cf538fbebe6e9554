"""A target whose prior is a scale mixture, in the prior's own coordinates ``u``.

Given the scales, ``u`` has the precision ``owner / local + slab``, where ``local`` is each weight's
own variance: 1 for a Normal prior, exponential for Laplace's, inverse-gamma for a Student-t, and a
squared half-Cauchy for the horseshoe. No matrix over pairs of weights is formed for wide data.
"""

from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.core.target import Target, kept
from bayeslin.numerics.kernel import compiled_derivatives
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.blocks import log_prior
from bayeslin.sparse.canonical import rotate_rows, sort_rows


class Mixture:
    """The rows in memory, or the few that stand for them under Gaussian noise.

    ``eta = offset + u @ Z``, with the rows of each linear predictor one after another. With
    ``canonical``, it is the same for any order of the model's rows.
    """

    def __init__(self, target: Target[Any], canonical: bool = False) -> None:
        self.canonical = canonical
        self.target, self.prior, self.layout = target, target.prior, target.layout
        rows, reads = Rows.stack(target.source.scan(lambda rows: rows)), target.layout.reads
        if canonical:
            rows = rotate_rows(rows) if target.family.conjugate else sort_rows(rows)
        Z = self.prior.pull(rows.X).T
        self.Z = np.ascontiguousarray(np.hstack([Z * own[:, None] for own in reads]))
        self.offset = rows.linear(reads * self.prior.origin, slice(1)).ravel()
        self.vectors = np.array([*target.kernel.inputs(rows), rows.frequency])

    @property
    def wide(self) -> bool:
        """Whether there are more weights than values of ``eta``."""
        return len(self.Z) > len(self.offset)

    @property
    def spans(self) -> list[slice]:
        """The weights of each linear predictor."""
        return [slice(own[0], own[-1] + 1) for own in map(np.flatnonzero, self.layout.reads)]

    @cached_property
    def start(self) -> Array:
        """A first guess at ``t``."""
        target = self.target
        own = [target.guess[2][0] if s.is_noise else s.start for s in target.scales if s.free]
        return np.log(own + [scale.typical for scale in self.prior.free])

    def expand(self, u: Array, t: Array) -> tuple[float, Array, Array]:
        """Return the log likelihood, and its slope and a positive curvature in each ``eta``."""
        kernel, (y, m, f), size = self.target.kernel, self.vectors, len(self.layout.reads)
        eta, out = (self.offset + u @ self.Z).reshape(size, -1), np.empty((3 * size, len(y)))
        value, _ = compiled_derivatives(kernel)(eta, y, m, f, self.layout.family_scales(t), out)
        bend = np.abs(np.einsum("kki->ki", kernel.bend(out[size:], f, eta)))
        if not self.target.family.log_concave:  # a floor in each row's own units of noise
            bend = np.maximum(bend, 0.2 * out[:size] ** 2 / f)
        bend = np.maximum(bend, 1e-12 * bend.mean(axis=1, keepdims=True) + 1e-300)
        return value, out[:size].ravel(), bend.ravel()

    def log_prior_of_scales(self, t: Array) -> float:
        """Return the density of the scales as they are declared."""
        table = self.target.table(np.zeros(len(t), bool))
        return log_prior(np.zeros(0), t, np.zeros((3, 0)), table, np.zeros((3, len(t))))

    def precision(self, t: Array) -> Array:
        """Return each ``u``'s precision at a local variance of 1, with no slab."""
        return self.prior.precision(t[self.layout.of_blocks])


@kept
def mixture_of(target: Target[Any]) -> Mixture:
    """Return the one `Mixture` of a target."""
    return Mixture(target)
