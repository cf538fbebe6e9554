"""What the chains share: the arrays that their moves read, and a start."""

from functools import cached_property

import numpy as np

from bayeslin.numerics.moments import triangular
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array
from bayeslin.sparse import state
from bayeslin.sparse.canonical import canonicalise_root
from bayeslin.sparse.mixture import Mixture
from bayeslin.sparse.mode import Climb
from bayeslin.sparse.state import Metric, Model

_ALIKE = 0.7  # the correlation from which two columns may stand in for each other


class Sampler:
    """The compiled moves' `Model`, and a ``start`` near the posterior.

    A flat prior counts as a Normal about that start, at least 10⁵ times as wide as the data allow.
    """

    def __init__(self, mixture: Mixture) -> None:
        self.mixture, target, prior, layout = mixture, mixture.target, mixture.prior, mixture.layout
        first, t = len(layout.places), mixture.start
        self.start, self.local = self._near()
        self.shift, self.order = self.start * prior.flat, np.argsort(prior.owner, kind="stable")
        laws = [state.STUDENT_T, state.LAPLACE, state.HORSESHOE]
        law = np.select([prior.heavy, prior.kinked, prior.slab > 0], laws, state.NORMAL)
        owner = np.where(prior.owner < 0, -1, first + prior.owner)
        self.model = Model(
            mixture.Z[self.order],
            mixture.offset + self.shift @ mixture.Z,
            mixture.vectors,
            law[self.order],
            owner[self.order],
            prior.nu[self.order],
            prior.slab[self.order],
            layout.scale_table,
            target.table(np.ones(len(t), bool)),
            np.array([len(layout.reads), mixture.vectors.shape[1]]),
            state.functions_for(target.kernel),
            first,
            len(t) - 2 if prior.slab.any() else -1,
            0 if target.family.conjugate and first else -1,
            target.family.conjugate,
        )

    @cached_property
    def twins(self) -> Array:
        """Pair each of the horseshoe's columns with the few that are most like it, if any are."""
        own = np.flatnonzero(self.model.law == state.HORSESHOE)
        Z = self.model.Z[own]
        Z = (Z / np.maximum(np.linalg.norm(Z, axis=1, keepdims=True), 1e-300)).astype(np.float32)

        def of(some: slice) -> Array:
            alike = Z[some] @ Z.T
            size = np.abs(alike) * (np.arange(len(own)) > np.arange(len(own))[some, None])
            rows = np.flatnonzero(size.max(axis=1) > _ALIKE)
            nearest = np.argsort(-size[rows], axis=1)[:, :3]
            j, k = np.repeat(rows, nearest.shape[1]), nearest.ravel()
            pairs = np.column_stack([own[some][j], own[k], np.where(alike[j, k] < 0, -1, 1)])
            return pairs[size[j, k] > _ALIKE]

        return np.vstack([np.zeros((0, 3), int), *thread_map(of, slices(len(own), 256))])

    def _near(self) -> tuple[Array, Array]:
        """Fit with the horseshoe as a ridge. A weight that stands out starts in the slab."""
        mixture, prior, t = self.mixture, self.mixture.prior, self.mixture.start
        loose, none = prior.slab > 0, np.zeros(prior.size, bool)
        ridge = prior.slab * np.exp(-2 * t[-1:].sum()) * (1 + loose.sum() / 5)
        precision = np.where(loose, ridge, mixture.precision(t))
        climb = Climb(mixture, precision, none, np.zeros(prior.size), t)
        for span in mixture.spans:  # in turn, since at their joint mode the noise can collapse
            climb.moving = span
            climb.run(1e-6 if prior.flat.any() else 0.05, 100, False)
        u, information = climb.u, mixture.Z**2 @ mixture.expand(climb.u, t)[2]
        local = np.where(loose & (u**2 * information > 9), 1 + u**2 * mixture.precision(t), 1.0)
        local[prior.flat] = (1e10 if mixture.wide else 1e20) / information[prior.flat]
        return u, local

    def metric(self, rows: Array) -> Metric:
        """Measure the curvature over some rows of a chain's output."""
        mixture, model, (u, local, t) = self.mixture, self.model, self.split(rows)
        noise, horseshoe = np.arange(t.shape[1]) == model.noise, mixture.prior.slab > 0
        prior = np.array([mixture.precision(own) * np.exp(2 * own @ noise) for own in t]) / local
        t = t * ~noise
        bend = np.mean([mixture.expand(*point)[2] for point in zip(u, t, strict=True)], axis=0)
        root, aim = model.Z * np.sqrt(bend), 0 * bend
        if model.exact:
            aim = np.sqrt(bend) * (model.vectors[0] - model.offset)
        elif not mixture.wide:
            square, aim = triangular(root.T), np.zeros(len(root))
            square = canonicalise_root(square) if mixture.canonical else square
            root = np.ascontiguousarray(square.T)
        gram = np.zeros((0, 0)) if mixture.wide else root @ root.T
        told = mixture.Z[horseshoe] ** 2 @ bend
        seen = np.median(np.sum(told / (told + prior[:, horseshoe]), axis=1))
        share = min((seen + 5) / max(horseshoe.sum(), 1), 1.0)
        share, sweeps = 1.0 if share > 0.3 else share, 2 - model.exact
        if horseshoe.any():  # about as long as a joint move
            sweeps = 5 if share == 1 else 30 if model.exact else 75
        return Metric(bend, np.sum(root**2, axis=1), root, gram, aim, self.twins, share, sweeps)

    def split(self, rows: Array) -> tuple[Array, Array, Array]:
        """Return u, the local variances and t, in the target's order."""
        p, back = len(self.order), np.argsort(self.order)
        return rows[..., back] + self.shift, rows[..., p + back], rows[..., 2 * p :]
