"""The moves of all weights at once, which correlated columns need.

With the prior's precision P and the metric's root R, they solve in A = beta R Rᵀ + P. For wide data
they factorise the smaller I + beta Rᵀ P⁻¹ R instead (Bhattacharya, Chakraborty and Mallick 2016).
"""

import math
from typing import Any

import numpy as np

from bayeslin.numerics.foreign import call
from bayeslin.numerics.jit import lean_loop, loop
from bayeslin.numerics.products import add_dots, add_product
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, log
from bayeslin.priors.scales import TERMS
from bayeslin.sparse.state import (
    HORSESHOE,
    POTRF,
    POTRI,
    POTRS,
    SYRK,
    Metric,
    Model,
    Point,
    copy_to,
    derive,
    log_prior_of_scales,
    move_to,
    noise_precision,
    predict,
)
from bayeslin.sparse.sweeps import large_from, offer_local

_LEAST_GROWTH = 1e-6  # past which a change of the inverse would lose its digits
_LOWER, _PLAIN = ord("L"), ord("N")


@loop
def _integers(side: int, other: int) -> tuple[Array, Array, Array, Array, Array]:
    """Return LAPACK's arguments: the two flags, which it reads as bytes, two sizes and a status."""
    found = np.empty(5, np.int32)
    found[0], found[1], found[2], found[3] = _LOWER * 0x01010101, _PLAIN * 0x01010101, side, other
    return found[0:], found[1:], found[2:], found[3:], found[4:]


@loop
def add_up(model: Model, metric: Metric, at: Point, spare: Array, grams: Array) -> None:
    """For wide data, write Rᵀ P⁻¹ R over each owner's weights. The last is for those with none."""
    (p, side), start, unit = metric.root.shape, 0, np.arange(2.0)
    for j in range(p * (p > side)):
        sd = 1.0 / math.sqrt(at.precision[j])
        for i in range(side):
            spare[j, i] = sd * metric.root[j, i]
        if j + 1 == p or model.owner[j + 1] != model.owner[j]:
            lower, plain, n, k, _ = _integers(side, j + 1 - start)
            own, out, start = spare[start:], grams[model.owner[j]], j + 1
            call(model.functions[SYRK], (lower, plain, n, k, unit[1:], own, n, unit, out, n))


@loop
def factorise(model: Model, metric: Metric, at: Point, t: Array, grams: Array, L: Array) -> float:
    """Write Cholesky's factor, for ``grams`` that were found at ``t``. Return ½ log det (A / P)."""
    side, beta, total, wide = len(L), noise_precision(model, at), 0.0, len(L) < len(at.u)
    for a in range(side):
        for b in range(a, side):
            L[a, b] = beta * (grams[-1, a, b] if wide else metric.gram[a, b])
        L[a, a] += 1.0 if wide else at.precision[a]
        total -= 0.0 if wide else 0.5 * log(at.precision[a])
    for j in range(model.first_of_blocks, (len(t) - (model.tau >= 0)) * wide):
        factor = beta * exp(model.table[j, TERMS] * (t[j] - at.t[j]))
        for a in range(side):
            for b in range(a, side):
                L[a, b] += factor * grams[j, a, b]
    lower, _, n, _, failed = _integers(side, 1)
    call(model.functions[POTRF], (lower, n, L, n, failed))
    for a in range(side):
        total += log(L[a, a])
    return np.nan if failed[0] else total


@loop
def _substitute(model: Model, L: Array, b: Array) -> None:
    lower, _, n, one, failed = _integers(len(L), 1)
    call(model.functions[POTRS], (lower, n, one, L, n, b, n, failed))


@loop
def _solve(model: Model, metric: Metric, at: Point, L: Array, rows: Array, rest: Array) -> Array:
    """Return A⁻¹ (beta R rows + rest)."""
    R, beta, out = metric.root, noise_precision(model, at), np.empty(len(rest))
    small = np.empty(len(rows))
    if len(L) == len(rest):
        for i in range(len(rows)):
            small[i] = beta * rows[i]
        copy_to(rest, out)
        add_dots(R, 0, small, out)
        _substitute(model, L, out)
        return out
    for j in range(len(rest)):
        out[j] = -rest[j] / at.precision[j]
    copy_to(rows, small)
    add_product(out, R, 0, small)
    _substitute(model, L, small)
    for j in range(len(rest)):
        out[j] = rest[j] / beta
    add_dots(R, 0, small, out)
    for j in range(len(rest)):
        out[j] *= beta / at.precision[j]
    return out


@loop
def draw(model: Model, metric: Metric, at: Point, L: Array, rng: Any) -> Array:
    """Draw from Normal(A⁻¹ beta R aim, A⁻¹), by perturbing both the data and the prior."""
    rows, rest = np.empty(len(metric.aim)), np.empty(len(at.u))
    sd = 1.0 / math.sqrt(noise_precision(model, at))
    for i in range(len(rows)):
        rows[i] = metric.aim[i] + sd * rng.standard_normal()
    for j in range(len(rest)):
        rest[j] = math.sqrt(at.precision[j]) * rng.standard_normal()
    return _solve(model, metric, at, L, rows, rest)


@loop
def log_marginal(
    model: Model, metric: Metric, at: Point, t: Array, grams: Array, L: Array
) -> float:
    """Return the density of the scales under Gaussian noise, with the weights integrated out."""
    beta, left, misfit = noise_precision(model, at), np.empty(len(metric.aim)), 0.0
    total = log_prior_of_scales(model, at) - factorise(model, metric, at, t, grams, L)
    wide = len(L) < len(at.u)
    for i in range(len(left)):
        left[i] = metric.aim[i] if wide else -metric.aim[i]
        total += 0.5 * model.vectors[2, i] * log(beta)
    if wide:
        _substitute(model, L, left)
    else:
        mean = _solve(model, metric, at, L, metric.aim, np.zeros(len(at.u)))
        add_product(mean, metric.root, 0, left)
        for j in range(len(mean)):
            misfit += at.precision[j] * mean[j] ** 2
    for i in range(len(left)):
        misfit += beta * left[i] * (metric.aim[i] if wide else left[i])
    return total - 0.5 * misfit


@lean_loop
def _add_outer(factor: float, b: Array, out: Array) -> None:
    for row in range(len(b)):
        for i in range(len(b)):
            out[row, i] += factor * b[row] * b[i]


@loop
def sweep_collapsed(
    model: Model, metric: Metric, local: Array, at: Point, grams: Array, L: Array, rng: Any
) -> None:
    """Move the horseshoe's local scales with all weights integrated out, on wide Gaussian data.

    Near a perfect fit, or among correlated columns, no weight can move while the others stand.
    It visits as `sweep` does, keeps ``grams`` up to date, and overwrites the factor by the inverse.
    """
    lower, _, n, _, failed = _integers(len(L), 1)
    call(model.functions[POTRI], (lower, n, L, n, failed))
    for a in range(len(L)):
        for i in range(a):
            L[a, i] = L[i, a]
    beta, large, b = noise_precision(model, at), large_from(metric.share), np.empty(len(L))
    for j in range(len(local)):
        if model.law[j] != HORSESHOE or (local[j] < large and rng.random() > metric.share):
            continue
        b[:], s, pull, x = 0.0, 0.0, 0.0, metric.root[j]
        add_dots(L, 0, x, b)
        for i in range(len(b)):
            s, pull = s + beta * b[i] * x[i], pull + beta * b[i] * metric.aim[i]
        offered = offer_local(local[j], metric.share, rng)[0]
        new = at.factors[model.tau] / offered + at.factors[model.tau + 1] * model.slab[j]
        change = 1.0 / new - 1.0 / at.precision[j]  # of the variance
        growth = 1.0 + change * s  # of the determinant
        gain = 0.5 * (pull * pull * change / growth - log(growth))
        if _LEAST_GROWTH < growth < 1 / _LEAST_GROWTH and gain > -rng.standard_exponential():
            _add_outer(-beta * change / growth, b, L)
            _add_outer(change, x, grams[model.tau])
            local[j], at.precision[j] = offered, new


@loop
def offer_scale(model: Model, local: Array, at: Point, trial: Point, j: int, step: float) -> float:
    """Step in one scale, and return the log Jacobian.

    The slab goes with ``tau``, so that all its weights scale alike. The noise steps on its own
    scale, since on wide data its log has a long tail towards a perfect fit.
    """
    move_to(at, trial)
    step = math.log(abs(1.0 + step / at.scales[0])) if j == model.noise else step
    trial.t[j] += step
    trial.t[-1] += step * (j == model.tau)
    derive(model, local, trial)
    return -step * (j == model.noise)


@loop
def newton_step(model: Model, metric: Metric, at: Point, L: Array) -> tuple[Array, Array]:
    """Return the gradient of the log posterior in the weights, and A⁻¹ times that."""
    gradient = np.empty(len(at.u))
    for j in range(len(gradient)):
        gradient[j] = -at.precision[j] * at.u[j]
    add_dots(model.Z, 0, at.slope[: len(at.eta)], gradient)
    return gradient, _solve(model, metric, at, L, metric.aim, gradient)


@loop
def langevin(
    model: Model, metric: Metric, at: Point, trial: Point, L: Array, share: float, rng: Any
) -> float:
    """Propose a ``share`` of a Newton step, with the noise that would keep a Gaussian as it is.

    Return the log acceptance ratio of that ``trial``.
    """
    (gradient, step), noise = newton_step(model, metric, at, L), draw(model, metric, at, L, rng)
    variance = share * (2.0 - share)
    move_to(at, trial)
    for j in range(len(step)):
        trial.u[j] += share * step[j] + math.sqrt(variance) * noise[j]
    predict(model, trial)
    there, back = newton_step(model, metric, trial, L)
    total = trial.value[0] - at.value[0]
    for j in range(len(step)):
        moved = trial.u[j] - at.u[j]
        total -= 0.5 * at.precision[j] * moved * (trial.u[j] + at.u[j])
        total -= share / variance * moved * (there[j] + gradient[j])
        total -= 0.5 * share * share / variance * (back[j] * there[j] - step[j] * gradient[j])
    return total
