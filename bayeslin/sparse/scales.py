"""The moves of one scale, with the weights that it holds."""

import math
from typing import Any

from bayeslin.numerics.jit import lean_loop
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, log
from bayeslin.priors.scales import TERMS
from bayeslin.sparse.state import (
    HORSESHOE,
    Metric,
    Model,
    Point,
    copy_likelihood,
    copy_to,
    derive,
    log_prior_of_scales,
    move_to,
    noise_precision,
    score,
)
from bayeslin.sparse.sweeps import large_from


@lean_loop
def move_family(model: Model, at: Point, trial: Point, j: int, step: float, rng: Any) -> bool:
    """Try a step in one of the family's log scales. Say whether it was taken."""
    copy_to(at.t, trial.t)
    copy_to(at.eta, trial.eta)
    trial.t[j] += step
    derive(model, at.u[:0], trial)
    score(model, trial)
    total = log_prior_of_scales(model, trial) - log_prior_of_scales(model, at)
    if not total + trial.value[0] - at.value[0] > -rng.standard_exponential():
        return False
    at.t[j] += step
    derive(model, at.u[:0], at)
    copy_likelihood(trial, at)
    return True


@lean_loop
def move_scale(
    model: Model, metric: Metric, local: Array, at: Point, trial: Point, j: int, step: float
) -> float:
    """Propose a step in a block's log scale, as the ``trial``. Return the log acceptance ratio.

    Each weight is rescaled as its sd given the others is: in full where the prior holds it, and
    not at all where the data do. The horseshoe's small ones all go with ``tau``, so that their
    share of ``eta`` is what the others leave.
    """
    move_to(at, trial)
    trial.t[j] += step
    total = log_prior_of_scales(model, trial) - log_prior_of_scales(model, at)
    derive(model, local, trial)
    Z, law, eta, u = model.Z, model.law, trial.eta, trial.u
    before, after = at.precision, trial.precision
    beta, large = noise_precision(model, at), large_from(metric.share)
    common, information = exp(step * (j == model.tau)), metric.information
    for i in range(len(u)):
        own = math.sqrt((before[i] + beta * information[i]) / (after[i] + beta * information[i]))
        ratio = common if (law[i] == HORSESHOE) & (local[i] < large) else own
        total += 0.5 * log(ratio * ratio * after[i] / before[i])
        total += 0.5 * u[i] * u[i] * (before[i] - ratio * ratio * after[i])
        u[i] *= ratio
    for n in range(len(eta)):
        eta[n] += (common - 1.0) * (eta[n] - model.offset[n])
    for i in range(len(u)):
        if u[i] != common * at.u[i]:
            rest = u[i] - common * at.u[i]
            for n in range(len(eta)):
                eta[n] += rest * Z[i, n]
    score(model, trial)
    return total + trial.value[0] - at.value[0]


@lean_loop
def move_outward(model: Model, local: Array, at: Point, trial: Point, step: float) -> float:
    """Propose to rescale all weights, with the blocks' scales. Return the log acceptance ratio.

    Where outcomes are nearly separated, the data fix only the weights' direction.
    """
    move_to(at, trial)
    for j in range(model.first_of_blocks, len(at.t)):
        trial.t[j] -= 2.0 * step / model.table[j, TERMS]
    derive(model, local, trial)
    total, ratio = log_prior_of_scales(model, trial) - log_prior_of_scales(model, at), exp(step)
    for j in range(len(local)):
        trial.u[j] *= ratio
        fixed = model.owner[j] < 0
        total += fixed * (step + 0.5 * at.precision[j] * (at.u[j] ** 2 - trial.u[j] ** 2))
    for n in range(len(at.eta)):
        trial.eta[n] += (ratio - 1.0) * (at.eta[n] - model.offset[n])
    score(model, trial)
    return total + trial.value[0] - at.value[0]


@lean_loop
def move_tau(model: Model, local: Array, at: Point, rng: Any) -> None:
    """Trade the horseshoe's global scale against all local ones, which leaves each weight's sd."""
    law, count = model.law, 0
    for j in range(len(local)):
        count += law[j] == HORSESHOE
    step = 3.5 / math.sqrt(count) * rng.standard_normal()
    shrink, total = exp(-2.0 * step), -count * step - log_prior_of_scales(model, at)
    for j in range(len(local)):
        total += (law[j] == HORSESHOE) * log((1.0 + local[j]) / (1.0 + shrink * local[j]))
    at.t[model.tau] += step
    if total + log_prior_of_scales(model, at) > -rng.standard_exponential():
        for j in range(len(local)):
            local[j] *= shrink if law[j] == HORSESHOE else 1.0
    else:
        at.t[model.tau] -= step
    derive(model, local, at)
