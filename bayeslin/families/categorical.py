"""One of K classes: log p = η[y] - log Σₖ exp(ηₖ).

The rows' loops are its own, since a row has K predictors. As curvature it reports the weighted
probabilities f·p, from which the Hessian in η is f (diag(p) - p pᵀ).
"""

from itertools import accumulate
from typing import Any

import numpy as np
from scipy.linalg import helmert

from bayeslin.design.response import CLASSES
from bayeslin.families.family import Family
from bayeslin.families.links import SOFTMAX
from bayeslin.numerics.jit import loop
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, like, log
from bayeslin.numerics.terms import Terms


@loop
def _density(eta: Array, y: Array, f: Array, *room: Array) -> float:
    """Write log p to ``out`` and sum it. Leave the class probabilities as ``eta / total``."""
    out, total = room
    n, top = len(y), total
    for i in range(n):
        top[i], out[i] = eta[0, i], 0.0
    for k in range(1, len(eta)):
        for i in range(n):
            top[i] = eta[k, i] if eta[k, i] > top[i] else top[i]
    for k in range(len(eta)):
        for i in range(n):
            shifted, so_far = eta[k, i] - top[i], out[i]
            out[i] = shifted if y[i] == like(shifted, k) else so_far
            eta[k, i] = exp(shifted)
    for i in range(n):
        total[i] = eta[0, i]
    for k in range(1, len(eta)):
        for i in range(n):
            total[i] += eta[k, i]
    result = like(f[0], 0)
    for i in range(n):
        out[i] -= log(total[i])
        result += f[i] * out[i]
    return result


@loop
def _values(
    density: Any, eta: Array, y: Array, _m: Array, f: Array, _scales: Terms, *room: Array
) -> float:
    return density(eta, y, f, *room)


@loop
def _derivatives(
    density: Any, eta: Array, y: Array, _m: Array, f: Array, _scales: Terms, sums: Terms, out: Array
) -> tuple[float, Terms]:
    classes, total = len(eta), np.empty(len(y))
    value = density(eta, y, f, out[0], total)
    for i in range(len(y)):
        total[i] = f[i] / total[i]
    for k in range(classes):
        odds, slope, expected = eta[k], out[k], out[classes + k]
        for i in range(len(y)):
            expected[i] = odds[i] * total[i]
            slope[i] = (f[i] if y[i] == k else 0.0) - expected[i]
    return value, sums


def _gram(Xt: Array, bends: Array, f: Array, _many: bool) -> Array:
    """Return Σ f (diag(p) - p pᵀ) ⊗ x xᵀ."""
    classes, p = len(bends) // 2, len(Xt)
    half = ((bends[:classes] / np.sqrt(f))[:, None] * Xt).reshape(classes * p, -1)
    gram, own = -(half @ half.T).reshape(classes, p, classes, p), np.arange(classes)
    # Each row of blocks sums to zero, which gives the diagonal without cancelling p against p².
    gram[own, :, own] = 0
    gram[own, :, own] = -gram.sum(axis=2)
    return gram.reshape(classes * p, classes * p)


def _bend(bends: Array, f: Array, contrasts: Array) -> Array:
    expected = bends[: len(contrasts)]
    apart = contrasts[:, :, None] - contrasts.T @ expected / f
    return np.einsum("ki,kri,ksi->rsi", expected, apart, apart)


def class_quantile(u: Array, mu: Array, _trials: Array) -> Array:
    """Return the position of the class, for probabilities of shape (rows, classes, draws)."""
    below = accumulate(mu.swapaxes(0, 1)[:-1])  # np.cumsum is slow along a middle axis
    return sum((share < u for share in below), 0.0 * mu[:, 0])


CATEGORICAL = Family(
    name="categorical",
    story="Categorical(mu)",
    support=CLASSES,
    kernels={SOFTMAX: Kernel(_density, _values, _derivatives, _gram, _bend)},
    quantile=class_quantile,
    variance=lambda mu, _trials: mu * (1 - mu),
    pymc=lambda mu, _trials: ("Categorical", {"p": mu}),
    contrasts=lambda classes: helmert(classes).T,
)
