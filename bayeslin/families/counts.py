"""Quantiles of the count distributions, a hundred times faster than SciPy's."""

import math

import numpy as np
from scipy.special import ndtri

from bayeslin.numerics.jit import compiled
from bayeslin.numerics.rows import Array

_SEARCH_BELOW = 200.0


@compiled
def _search(u: Array, log_first: Array, a: Array, b: Array, found: Array) -> None:
    for i in range(len(u)):
        if found[i] < _SEARCH_BELOW and log_first[i] > -700.0:
            k, mass = 0.0, math.exp(log_first[i])
            total = mass
            while total < u[i] and mass > 0.0:
                k += 1.0
                mass *= a[i] + b[i] / k
                total += mass
            found[i] = k


def count_quantile(u: Array, log_first: Array, a: Array, b: Array, smooth: Array) -> Array:
    """Invert a distribution with P(k) = (a + b/k) P(k - 1), given log P(0).

    Small counts are found exactly, by summing. Past 200, the continuous approximation ``smooth``
    is rounded, which is right to within one count.
    """
    arrays = np.broadcast_arrays(u, log_first, a, b, np.maximum(np.rint(smooth), 0.0))
    flat = [np.array(array, float).ravel() for array in arrays]
    _search(*flat)
    return flat[-1].reshape(arrays[0].shape)


def cornish_fisher(u: Array, mean: Array, variance: Array, lean: Array | float) -> Array:
    """Approximate a quantile from three cumulants. ``lean`` is the third over the second."""
    z = ndtri(u)
    return mean + np.sqrt(variance) * z + lean * (z * z - 1) / 6
