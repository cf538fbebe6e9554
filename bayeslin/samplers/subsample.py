"""The log likelihood of very many rows, from its expansion at the mode and a sample of the rows.

Proposals lie within O(1 / √N) of the mode, so the quadratic that Newton's method found is nearly
all of it. The rest is a sum over rows, which n of them estimate to about p ** 1.5 / (2 √(N n)).
Where that is too rough, one scan sums the cubic terms in the weights exactly, which leaves about
p² / (N √n). All this fails where a few rows carry a weight, so `Scorer` checks it.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from bayeslin.core.geometry import Geometry
from bayeslin.core.statistics import spaced
from bayeslin.numerics.kernel import Kernel, compiled_derivatives, weighted_gram
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows

_ERROR = 2.5e-4  # that is aimed at
_FEWEST_ROWS = 3000
_WIDEST = 100  # columns, past which the cubic terms cost as much as scoring every proposal
_STEP = 1e-3  # in eta


def from_subsample(geometry: Geometry) -> Callable[[Array], Array] | None:
    """Return the estimate as a function of points ``theta``, if the rows are many enough."""
    target, mode, count = geometry.target, geometry.theta, geometry.target.statistics.rows
    if (pilot := target.pilot) is None:
        return None
    size = len(mode) ** 3 / (4 * count * _ERROR**2)
    if with_cubic := size > (len(pilot) if target.source.lazy else _FEWEST_ROWS):
        size = (len(mode) ** 2 / (count * _ERROR)) ** 2
        if size > len(pilot) or len(target.layout.contrasts) > 1 or target.size > _WIDEST:
            return None
    size = len(pilot) if with_cubic and target.layout.places else size  # for the scales' terms
    rows = spaced(pilot, max(int(size), _FEWEST_ROWS))
    few, factor = target.on(rows), target.statistics.of_all_rows.count / rows.cases.sum()
    prior, own = (of(mode, geometry.marginal) for of in (target.expand_prior, few.expand))
    # The whole likelihood's expansion, less that of the few rows as if they were all.
    value, gradient, curvature = (
        getattr(geometry.at, part)
        - factor * getattr(own, part)
        + (factor - 1) * getattr(prior, part)
        for part in ("value", "gradient", "curvature")
    )
    cubic: Array = np.zeros(0)
    if with_cubic:
        w, t = target.layout.split(target.parameters(mode))
        of = partial(_cubic, target.kernel, w, target.layout.family_scales(t), target.frame.to_w)
        cubic = sum(target.source.scan(of)) - factor * of(rows)

    def estimate(theta: Array) -> Array:
        step = theta - mode
        total = value + np.vecdot(step, gradient - step @ curvature / 2)
        for j, terms in enumerate(cubic):
            later = step[:, j : len(cubic)]
            total += step[:, j] * np.vecdot(later, later @ terms[j:, j:])
        return total + factor * few.log_likelihood(theta, np.float64)

    return estimate


def _cubic(kernel: Kernel, w: Array, scales: Array, basis: Array, rows: Rows) -> Array:
    """Return T such that the cubic terms in ``v`` are Σ T[j, k, l] vⱼ vₖ vₗ, for k, l ≥ j.

    They are so small that single precision will do.
    """

    def task(some: slice) -> Array:
        own, p = rows[some], len(basis)
        eta, out = own.linear(w), np.empty((2, 3, len(own)))
        for step, room in zip((-_STEP, _STEP), out, strict=True):
            compiled_derivatives(kernel)(
                eta + step, *kernel.inputs(own), own.frequency, scales, room
            )
        third = ((out[0, 1] - out[1, 1]) / (2 * _STEP)).astype(np.float32)
        Z, found = (basis.T @ own.X.T).astype(np.float32), np.zeros((p, p, p))
        plain = weighted_gram(Z, np.ones_like(third), tiled=True)
        for j in range(p):
            lift = -(weights := third * Z[j]).min()  # since the tiles take no negative weights
            found[j, j:, j:] = (
                weighted_gram(Z[j:], weights + lift, tiled=True) - lift * plain[j:, j:]
            )
            found[j, j] /= 2  # which counts each order of the three indices once
            found[j, :, j] /= 2
            found[j, j, j] *= 4 / 3
        return found / 2

    size = max(min(len(rows) // 2 + 1, 16_384), 1)
    return sum(thread_map(task, slices(len(rows), size)), np.zeros((len(basis),) * 3))
