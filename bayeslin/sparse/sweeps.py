"""The moves of one or two weights with their local scales, given all the others."""

import math
from typing import Any

from bayeslin.numerics.jit import inline, lean_loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, log
from bayeslin.sparse.state import (
    HORSESHOE,
    LAPLACE,
    STUDENT_T,
    Metric,
    Model,
    Point,
    copy_likelihood,
    copy_to,
    noise_precision,
    score,
)

_NEAR, _FAR = 1.5, 6.0  # steps in a local log scale. The second spans from the spike to the slab.


@inline
def _laplace_variance(size: float, rng: Any) -> float:
    """Draw the local variance given |u|. Its reciprocal is inverse Gaussian."""
    half = 0.5 * rng.standard_normal() ** 2
    larger = size + half + math.sqrt(half * (2.0 * size + half))
    return larger if rng.random() * (larger + size) < larger else size * size / larger


@lean_loop
def _dot(Z: Array, j: int, slope: Array) -> float:
    total = 0.0
    for i in range(Z.shape[1]):
        total += Z[j, i] * slope[i]
    return total


@inline
def large_from(share: float) -> float:
    """Return the local variance that so great a share of the horseshoe's lie above, a priori."""
    return math.tan(0.5 * math.pi * (1.0 - share)) ** 2


@inline
def offer_local(local: float, share: float, rng: Any) -> tuple[float, float]:
    """Propose a horseshoe's local variance. Also return the prior's and the proposal's log ratio.

    With no ``share``, it is a random walk. Otherwise it is drawn from the prior, tilted as the
    visits are, so that the ratio is 1.
    """
    if share:
        above = rng.random() * share * (2.0 - share)
        return large_from(above if above < share else share + (above - share) / share), 0.0
    step = (_NEAR if rng.random() < 0.5 else _FAR) * (
        rng.standard_exponential() - rng.standard_exponential()
    )
    offered = local * exp(2.0 * step)
    return offered, step + log((1.0 + local) / (1.0 + offered))


@lean_loop
def sweep(
    model: Model, metric: Metric, local: Array, at: Point, trial: Point, share: float, rng: Any
) -> None:
    """Move each weight in turn, given the others.

    Along one weight the log likelihood is about ``pull · u - ½ s u²``. So a horseshoe's local scale
    can jump with the weight integrated out, and the weight is then drawn anew. Where that quadratic
    is not exact, a second accept step corrects both (Christen and Fox 2005).

    With a ``share``, it visits the horseshoe's weights whose local scales are large, and that
    share of the others. Those are all that the data can see, however many columns there are.
    """
    Z, law, bend, eta, slope = model.Z, model.law, metric.bend, at.eta, at.slope
    factors, beta = at.factors, noise_precision(model, at)
    copy_to(at.scales, trial.scales)
    large, rate, due = large_from(share or 1.0), -math.log1p(-(share or 1.0)), -1
    for j in range(len(local)):
        if j > due:
            due = j + int(rng.standard_exponential() / rate)
        if local[j] < large and j < due and law[j] == HORSESHOE:
            continue
        u, s = at.u[j], beta * metric.information[j]
        factor, slab = factors[model.owner[j]], factors[len(at.t) - 1] * model.slab[j]
        if law[j] == LAPLACE:
            local[j] = _laplace_variance(abs(u), rng)
        elif law[j] == STUDENT_T:
            local[j] = (model.nu[j] + u * u) / (2.0 * rng.standard_gamma(0.5 * model.nu[j] + 0.5))
        offered, gain = (
            offer_local(local[j], share, rng) if law[j] == HORSESHOE else (local[j], 0.0)
        )
        old, new = factor / local[j] + slab, factor / offered + slab
        at.precision[j] = old
        gain += 0.5 * log(new * (old + s) / (old * (new + s)))
        pull, change = _dot(Z, j, slope) + s * u, 0.5 * (old - new) / ((old + s) * (new + s))
        forth = gain + pull * pull * change
        if not forth > -rng.standard_exponential():
            continue
        noise = rng.standard_normal()
        drawn = pull / (new + s) + noise / math.sqrt(new + s)
        if model.exact:
            for i in range(len(eta)):
                eta[i] += (drawn - u) * Z[j, i]
                slope[i] -= beta * (drawn - u) * bend[i] * Z[j, i]
        else:
            for i in range(len(eta)):
                trial.eta[i] = eta[i] + (drawn - u) * Z[j, i]
            score(model, trial)
            pull = _dot(Z, j, trial.slope) + s * drawn
            total = trial.value[0] - at.value[0] + gain + 0.5 * (old * u * u - new * drawn * drawn)
            total += 0.5 * (noise * noise - (old + s) * (u - pull / (old + s)) ** 2)
            total += min(-gain - pull * pull * change, 0.0) - min(forth, 0.0)
            if not total > -rng.standard_exponential():
                continue
            copy_likelihood(trial, at)
        at.u[j], at.precision[j], local[j] = drawn, new, offered
    score(model, at)


@lean_loop
def swap_twins(
    model: Model, metric: Metric, local: Array, at: Point, trial: Point, rng: Any
) -> None:
    """Let correlated columns trade their weights, where one of them has a large one.

    To pass through a state in which both or neither are large would take far longer.
    """
    beta, u, information = noise_precision(model, at), at.u, metric.information
    copy_to(at.scales, trial.scales)
    for pair in range(len(metric.twins)):
        j, k, sign = metric.twins[pair, 0], metric.twins[pair, 1], metric.twins[pair, 2]
        if beta * max(u[j] ** 2 * information[j], u[k] ** 2 * information[k]) < 4.0:
            continue
        ratio = sign * math.sqrt(information[j] / information[k])
        to_j, to_k = u[k] / ratio, u[j] * ratio
        of_j = at.factors[model.tau] / local[k] + at.factors[model.tau + 1] * model.slab[j]
        of_k = at.factors[model.tau] / local[j] + at.factors[model.tau + 1] * model.slab[k]
        for i in range(len(at.eta)):
            trial.eta[i] = at.eta[i] + (to_j - u[j]) * model.Z[j, i] + (to_k - u[k]) * model.Z[k, i]
        score(model, trial)
        twice = log(of_j * of_k / (at.precision[j] * at.precision[k]))
        twice += at.precision[j] * u[j] ** 2 + at.precision[k] * u[k] ** 2
        twice -= of_j * to_j**2 + of_k * to_k**2
        if trial.value[0] - at.value[0] + twice / 2 > -rng.standard_exponential():
            u[j], u[k], local[j], local[k] = to_j, to_k, local[k], local[j]
            at.precision[j], at.precision[k] = of_j, of_k
            copy_likelihood(trial, at)
