"""The density of a row whose group is new, with that group's weights integrated out.

Drawing those weights is not enough: few draws land where a sharp likelihood or a far outcome
lies. So each draw gives two values of the linear predictor, one from its own distribution and one
from around the row's peak, and both are weighted by the mixture of the two (Owen and Zhou 2000).
"""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri, stdtrit

from bayeslin.numerics.rows import Array, Indexed, Rows
from bayeslin.results.groups import GroupedOutcomes

_ZOOMS, _GRID = 7, np.linspace(-1, 1, 33)


def _parts(outcomes: GroupedOutcomes, rows: Rows) -> tuple[Array, Array]:
    """Return the linear predictor without the new groups' weights, and the sd that they add."""
    seen, variance = [], 0.0
    for draws, (codes, Z) in zip(outcomes.groups, rows.groups, strict=True):
        new = (codes < 0)[:, None] & (draws.predictor == 0)
        seen.append(Indexed(np.maximum(codes, 0), Z * ~new))
        variance += np.sum(np.tensordot(Z * new, draws.root, (1, 1)) ** 2, axis=-1)
    return outcomes.linear(replace(rows, groups=tuple(seen))), np.sqrt(variance + 1e-30)


def _peak(one: GroupedOutcomes, rows: Rows, mean: Array, sd: Array) -> tuple[Array, Array]:
    """Find the peak and the width of each row's likelihood times Normal(mean, sd), by zooming."""
    every, repeated = np.arange(len(rows)), rows[np.repeat(np.arange(len(rows)), len(_GRID))]

    def height(eta: Array) -> Array:
        values = one.log_likelihood_at(eta.reshape(-1, 1).copy(), repeated).reshape(eta.shape)
        return np.fmax(values, -1e300) - ((eta - mean) / sd) ** 2 / 2

    centre, reach = mean, 64 * sd
    for _ in range(_ZOOMS):
        grid = centre + reach * _GRID
        centre, reach = grid[every, height(grid).argmax(axis=1)][:, None], reach / 16
    steps = sd * 0.6 ** np.arange(len(_GRID))
    near = (
        np.maximum(height(centre + steps), height(centre - steps)) > height(centre + 0 * steps) - 1
    )
    return centre, np.where(near, steps, steps[:, -1:]).max(axis=1, keepdims=True)


def log_densities(outcomes: GroupedOutcomes, rows: Rows) -> Array:
    """Return values (rows, 2 × draws) whose exponentials average to each row's density."""
    eta, sd = _parts(outcomes, rows)
    total = np.sqrt(eta.var(axis=1) + np.mean(sd**2, axis=1))[:, None]
    centre, width = _peak(outcomes.typical(), rows, eta.mean(axis=1, keepdims=True), total)
    u, found = (np.random.default_rng(2).permutation(eta.shape[1]) + 0.5) / eta.shape[1], []
    for there in (eta + sd * ndtri(u), centre + width * stdtrit(4, u)):
        own = -(((there - eta) / sd) ** 2) / 2 - np.log(sd * np.sqrt(2 * np.pi))
        around = np.log(3 / 8 / width) - 2.5 * np.log1p(((there - centre) / width) ** 2 / 4)  # t₄
        mixed = np.logaddexp(own, around)
        found.append(outcomes.log_likelihood_at(there, rows) + own - mixed + np.log(2))
    return np.hstack(found)
