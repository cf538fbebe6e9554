"""Quantiles by counting, which vectorises, where a partition would move the values about."""

import numpy as np

from bayeslin.numerics.jit import compiled_lean
from bayeslin.numerics.rows import Array

_TRIES, _SCATTER = 24, 2654435761  # values tried in a round, and a prime that spreads them out


@compiled_lean
def _select(rows: Array, count: int, inside: Array, out: Array) -> None:
    """Write the greatest of each row's lowest ``count`` values, and the least of the others.

    A round narrows a bracket around that cut by a few values, and keeps those still ``inside``.
    """
    for r in range(len(rows)):
        x, low, high, below = rows[r], np.nan, np.nan, 0
        while len(x):
            before, kept = below, 0
            for k in range(_TRIES):
                value, less, through = x[k * _SCATTER % len(x)], before, before
                if value <= low or value >= high or value != value:
                    continue
                for i in range(len(x)):
                    less, through = less + (x[i] < value), through + (x[i] <= value)
                if less < count:
                    low, below = value, through
                if through > count:
                    high = value
            for i in range(len(x)):
                inside[np.uint64(kept)] = value = x[i]
                kept += (value == value) & (not value <= low) & (not value >= high)
            x = inside[:kept]
        out[0, r], out[1, r] = low if below >= count else np.nan, high


def quantiles(values: Array, shares: Array) -> Array:
    """Return (shares, ...) along the last axis, interpolated as by NumPy. NaN is the greatest."""
    n, found = values.shape[-1], []
    rows = np.require(values, float, ["C", "W"]).reshape(-1, n)
    for place in shares * (n - 1):
        _select(rows, int(place) + 1, np.empty(n), out := np.empty((2, len(rows))))
        found.append(out[0] + (place % 1) * (out[1] - out[0]) if place % 1 else out[0])
    return np.reshape(found, (len(shares), *values.shape[:-1]))
