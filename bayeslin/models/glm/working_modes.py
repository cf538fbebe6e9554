"""A rough mode of any model, with the information that each row has there."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from bayeslin.core.likelihood import compute_row_curvature
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.groups.laplace import Scorer, marginal_of
from bayeslin.groups.search import climb
from bayeslin.models.glm.refusals import require_fittable, require_group_room
from bayeslin.models.glm.twin import twin_of
from bayeslin.modes.newton import centres_of_mass, rough_modes
from bayeslin.numerics.rows import Array, Rows, Source


def _select_information(curvature: Callable[[Rows], Array], k: int | None, rows: Rows) -> Array:
    diagonal = np.einsum("rri->ri", curvature(rows))
    return np.maximum(diagonal.sum(axis=0) if k is None else diagonal[k], 0)


@dataclass(frozen=True, eq=False)
class WorkingMode:
    """The weights ``w`` (contrasts, columns) at the mode, given the scales.

    Attributes
    ----------
    noise
        The estimate of ``sigma``, or 0 if the model has none.
    starts
        The parameter vectors of all modes found, for a model that Newton's method fits densely.
    curvature
        From rows to minus their log likelihood's Hessian, (predictors, predictors, rows).
    covariance_root
        Returns a root (any, contrasts, columns) of the covariance of ``w``, for such a model.
    """

    target: Target[Data]
    w: Array
    noise: float
    starts: Array
    curvature: Callable[[Rows], Array]
    covariance_root: Callable[[], Array]

    @property
    def source(self) -> Source:
        """The rows that ``curvature`` takes: as one block, if the fit needed them in memory."""
        return self.target.source if len(self.starts) else self.target.data.whole().rows

    def weigh_by_information(self, k: int) -> Callable[[Rows], Array]:
        """Return the function that gives rows their curvature in predictor k, or in all classes."""
        index = None if self.target.family.contrasts else k
        return partial(_select_information, self.curvature, index)


def _get_noise(target: Target[Data], t: Array) -> float:
    return float(np.exp(t[0])) if target.noise and target.noise.free else 0.0


def find_working_mode(target: Target[Data], tol: float | None = None) -> WorkingMode:
    """Find the mode within ``tol`` sds, or by default as closely as the samplers need it.

    Group effects have a large fixed sd, so that the slopes are those within the groups.
    """
    if target.groups or twin_of(target):
        return _find_latent_mode(target)
    require_fittable(target, dense=True)
    modes = (rough_modes(target) if tol is None else centres_of_mass(target, tol))[0]
    starts, layout = target.parameters(np.array([mode.theta for mode in modes])), target.layout
    w, t = layout.split(starts[0])
    scales = layout.family_scales(t)
    curvature = partial(compute_row_curvature, target.kernel, w, scales, layout.contrasts)
    root = modes[0].w
    return WorkingMode(
        target, layout.contrasts.T @ w, _get_noise(target, t), starts, curvature, lambda: root()[1]
    )


def _find_latent_mode(target: Target[Data]) -> WorkingMode:
    inner = twin.target if (twin := twin_of(target)) else target
    require_fittable(inner, dense=True)
    require_group_room(inner)
    marginal, count = marginal_of(inner), len(inner.free)
    model, t, scorer = marginal.model, marginal.unpooled.copy(), Scorer(marginal)

    def compute_density(points: Array) -> Array:
        points = np.hstack([points, np.tile(t[count:], (len(points), 1))])
        return scorer.log_likelihood(points, tol=1e-6) + model.log_prior(points)

    if count and not target.family.conjugate:
        t[:count] = climb(compute_density, t[:count], 0.5).point
    x = marginal.at(t, scorer.start).x
    vector = model.parameters(x[None, model.n_levels :], t[None])
    vector = twin.vectors(vector, x[model.rows_of[-1], None]) if twin else vector
    w = target.layout.contrasts.T @ target.layout.split(vector[0])[0]

    def compute_curvature() -> Array:
        sums = marginal.sums
        return sums.derivatives(sums.linear(x), inner.layout.family_scales(t))[2]

    curvature = cache(compute_curvature)
    return WorkingMode(
        target,
        w,
        _get_noise(target, t),
        np.zeros((0, 0)),
        lambda _: curvature(),
        lambda: w[:0, None],
    )
