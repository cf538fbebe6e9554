"""Expectations E f(eta + sd·Z) over a standard Normal Z, by deterministic quadrature.

Every array has the draws along its last axis, and ``variance`` broadcasts against ``eta``. The
node count grows with ``sd``, so draws are processed in blocks, each with its own rule. Draws whose
``sd`` is close to that of the first draw share one rule, which keeps finite differences smooth.
"""

import math
from collections.abc import Callable
from functools import cache
from itertools import product

import numpy as np
from numpy.polynomial.hermite_e import hermegauss
from scipy.linalg import helmert
from scipy.special import ndtri

from bayeslin.numerics.jit import compiled, compiled_lean, inline, loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, expm1

_MAX_NODE_PAIRS = 1024
_MAX_CUBATURE_POINTS = 1024
_BLOCK_DRAWS = 128
_MAX_LINK_SD = 30.0  # beyond it the link is a step, and only eta / sd matters
_SD_MARGIN = 1.05  # of the first draw's sd, within which draws share its rule


@loop
def _choose_midpoint_rule(sd: float, strip: float) -> tuple[int, float]:
    """Return the number of node pairs ±h/2, ±3h/2, …, and the spacing h.

    For an f that is analytic within ``strip`` of the real axis, the error falls as
    exp(-2π·strip / (sd·h)), and is about 10⁻⁶. Where f grows as exp(eta), the mass moves by ``sd``.
    """
    limit = 4.4 + min(sd, 6.0)
    count = min(math.ceil(limit * max(0.9, sd / (0.45 * strip))), _MAX_NODE_PAIRS)
    return count, limit / count


def _split_draws(sd: Array, compute: Callable[..., Array], *arrays: Array) -> Array:
    """Call ``compute(sd_bound, sd, *arrays)`` on each set of draws that has a similar ``sd``."""
    largest = np.nan_to_num(sd).max(axis=tuple(range(sd.ndim - 1)), initial=0.3)
    reference = _SD_MARGIN * largest[0]
    bounds = reference * 1.3 ** np.ceil(np.log(largest / reference) / np.log(1.3))
    if len(distinct := np.unique(bounds)) == 1:
        return compute(distinct[0], sd, *arrays)
    indices = [np.flatnonzero(bounds == bound) for bound in distinct]
    parts = [
        compute(bound, *(a if a.shape[-1] == 1 else a.take(index, -1) for a in (sd, *arrays)))
        for bound, index in zip(distinct, indices, strict=True)
    ]
    return np.concatenate(parts, axis=-1).take(np.argsort(np.concatenate(indices)), -1)


def integrate_shift(function: Callable[[Array], Array], variance: Array, strip: float) -> Array:
    """Return E function(sd·Z), by one rule that serves all draws.

    ``strip`` is the distance from the real axis to the function's nearest singularity: π for the
    logistic function, and π/2 for a function of exp(-exp(eta)).
    """
    sd = np.sqrt(variance)
    count, spacing = _choose_midpoint_rule(np.nan_to_num(sd).max(initial=0.0), np.fmax(strip, 1e-9))
    nodes = spacing * (np.arange(-count, count) + 0.5)
    weights = np.exp(-(nodes**2) / 2)
    terms = (weight * function(node * sd) for node, weight in zip(nodes, weights, strict=True))
    return sum(terms, next(terms)) / weights.sum()


def integrate_normal(
    function: Callable[..., Array], eta: Array, variance: Array, *arguments: Array
) -> Array:
    """Return E function(eta + sd·Z, *arguments), for a function as smooth as exp(-exp(eta))."""

    def compute(_sd_bound: float, sd: Array, eta: Array, *arguments: Array) -> Array:
        return integrate_shift(lambda shift: function(eta + shift, *arguments), sd**2, np.pi / 2)

    return _split_draws(np.sqrt(variance), compute, eta, *arguments)


@inline
def _sum_logistic(upper: float, lower: float) -> float:
    """Return upper / (1 + upper) + lower / (1 + lower), with one division."""
    cross = upper * lower
    return (upper + lower + 2.0 * cross) / (1.0 + upper + lower + cross)


@inline
def _sum_cloglog(upper: float, lower: float) -> float:
    return -expm1(-upper) - expm1(-lower)


@loop
def _integrate_link(
    sum_pair: Callable[[float, float], float], strip: float, eta: Array, variance: Array
) -> Array:
    """Integrate a function of exp(eta + sd·Z), whose values at the nodes are a geometric series."""
    result = np.empty(eta.shape)
    scale, total = np.empty(_BLOCK_DRAWS), np.empty(_BLOCK_DRAWS)
    ratio, upper = np.empty(_BLOCK_DRAWS), np.empty(_BLOCK_DRAWS)
    inverse, lower = np.empty(_BLOCK_DRAWS), np.empty(_BLOCK_DRAWS)
    for start in range(0, eta.shape[1], _BLOCK_DRAWS):
        size, count, spacing = min(_BLOCK_DRAWS, eta.shape[1] - start), 0, 0.0
        for row in range(len(eta)):
            if row < len(variance):
                block, largest = variance[row, start:], _SD_MARGIN**2 * variance[row, 0]
                for d in range(size):
                    largest = block[d] if block[d] > largest else largest
                bound = min(math.sqrt(largest), _MAX_LINK_SD) if largest > 0 else 0.0
                count, spacing = _choose_midpoint_rule(bound, strip)
                for d in range(size):
                    sd = math.sqrt(block[d])
                    scale[d] = _MAX_LINK_SD / sd if sd > _MAX_LINK_SD else 1.0
                    ratio[d] = exp(0.5 * spacing * sd * scale[d])
                    inverse[d] = 1.0 / ratio[d]
            values, out = eta[row, start:], result[row, start:]
            for d in range(size):
                value = values[d] * scale[d]
                center = exp(150.0 if value > 150.0 else -200.0 if value < -200.0 else value)
                upper[d], lower[d], total[d] = center * ratio[d], center * inverse[d], 0.0
            weight, weight_sum, step = 1.0, 0.0, exp(-spacing * spacing)
            factor = step
            for _ in range(count):
                for d in range(size):
                    total[d] += weight * sum_pair(upper[d], lower[d])
                    upper[d] *= ratio[d] * ratio[d]
                    lower[d] *= inverse[d] * inverse[d]
                weight_sum, weight, factor = weight_sum + weight, weight * factor, factor * step
            normalizer = (0.5 - 1e-15) / weight_sum  # so that rounding cannot exceed 1
            for d in range(size):  # 0·eta keeps a missing value missing
                out[d] = total[d] * normalizer + 0.0 * values[d]
    return result


@compiled
def _integrate_logistic(eta: Array, variance: Array) -> Array:
    return _integrate_link(_sum_logistic, np.pi, eta, variance)


@compiled
def _integrate_cloglog(eta: Array, variance: Array) -> Array:
    return _integrate_link(_sum_cloglog, np.pi / 2, eta, variance)


def _call_on_matrices(kernel: Callable[..., Array], eta: Array, variance: Array) -> Array:
    shape = (1, eta.shape[-1]) if variance.size <= eta.shape[-1] == variance.shape[-1] else None
    variance = variance.reshape(shape) if shape else np.broadcast_to(variance, eta.shape)
    matrices = (np.require(a, float, ["C", "W"]).reshape(-1, a.shape[-1]) for a in (eta, variance))
    return kernel(*matrices).reshape(eta.shape)


def integrate_logistic(eta: Array, variance: Array) -> Array:
    """Return E expit(eta + sd·Z)."""
    return _call_on_matrices(_integrate_logistic, eta, variance)


def integrate_cloglog(eta: Array, variance: Array) -> Array:
    """Return E[1 - exp(-exp(eta + sd·Z))]."""
    return _call_on_matrices(_integrate_cloglog, eta, variance)


@cache
def _build_cubature(dimension: int, node_count: int) -> tuple[Array, Array]:
    """Return points (points, dimension) and weights for a standard Normal vector.

    The rule is a Gauss-Hermite product where that is small enough, and else antithetic Sobol
    points, rescaled to unit covariance so that all moments up to the third are exact.
    """
    if node_count**dimension <= _MAX_CUBATURE_POINTS and node_count <= 200:
        nodes, weights = hermegauss(node_count)
        index = np.array(list(product(range(node_count), repeat=dimension)))
        weights = (weights / weights.sum())[index].prod(axis=1)
        kept = weights > 1e-6
        return nodes[index[kept]], weights[kept] / weights[kept].sum()
    from scipy.stats import qmc  # slow to import

    count = max(_MAX_CUBATURE_POINTS // 4, 1 << (2 * dimension).bit_length())
    points = ndtri(qmc.Sobol(dimension, rng=0).random(count))
    left, _, right = np.linalg.svd(points, full_matrices=False)
    points = np.sqrt(count) * left @ right
    return np.vstack([points, -points]), np.full(2 * count, 0.5 / count)


@compiled_lean
def _sum_softmax(
    odds: Array, sd: Array, shifts: Array, weights: Array, buffer: Array, result: Array
) -> None:
    """Add Σₘ weights[m] · softmax(log(odds) + sd · shifts[m]) / odds to ``result``."""
    class_count, factors, total = odds.shape[1], buffer[1:], buffer[0]
    for start in range(0, odds.shape[2], _BLOCK_DRAWS):
        size = min(_BLOCK_DRAWS, odds.shape[2] - start)
        for m in range(len(weights)):
            for row in range(len(odds)):
                for k in range(class_count if row < len(sd) else 0):
                    scale, shift = sd[row, start:], shifts[m, k]
                    for d in range(size):
                        factors[k, d] = exp(
                            -300.0 if scale[d] * shift < -300.0 else scale[d] * shift
                        )
                total[:] = 0.0
                for k in range(class_count):
                    values = odds[row, k, start:]
                    for d in range(size):
                        total[d] += values[d] * factors[k, d]
                for d in range(size):
                    total[d] = weights[m] / total[d]
                for k in range(class_count):
                    sums = result[row, k, start:]
                    for d in range(size):
                        sums[d] += factors[k, d] * total[d]


def integrate_softmax(eta: Array, variance: Array) -> Array:
    """Return E softmax(eta + sd·Z) for ``eta`` (rows, classes, draws) and one Z for each class.

    ``variance`` has the shape (rows or 1, draws). Only the contrasts of Z matter.
    """

    def compute(sd_bound: float, sd: Array, odds: Array) -> Array:
        points, weights = _build_cubature(odds.shape[1] - 1, int(3 + 3 * sd_bound**1.5))
        shifts = points @ helmert(odds.shape[1])
        sd, odds = (np.require(a, float, ["C", "W"]) for a in (sd, odds))
        shifts -= shifts.max(axis=1, keepdims=True)  # so that no factor overflows
        buffer, result = np.empty((odds.shape[1] + 1, _BLOCK_DRAWS)), np.zeros(odds.shape)
        _sum_softmax(odds, sd, shifts, weights, buffer, result)
        return np.multiply(result, odds, out=result)

    odds = np.exp(np.maximum(eta - eta.max(axis=1, keepdims=True), -300))
    return _split_draws(np.sqrt(variance), compute, odds)
