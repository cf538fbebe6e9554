"""One chain's compiled loop.

A round has a few `sweeps`, in which weights pass between the spike and the slab, and then one
`joint` move. Under Gaussian noise that first moves the scales with all weights integrated out
(Johndrow, Orenstein and Bhattacharya 2020), and is an exact draw.
"""

import math
from typing import Any

import numpy as np

from bayeslin.numerics.jit import compiled, inline, loop
from bayeslin.numerics.rows import Array
from bayeslin.sparse import joint
from bayeslin.sparse.scales import move_family, move_outward, move_scale, move_tau
from bayeslin.sparse.state import Metric, Model, Point, copy_to, derive, move_to, predict
from bayeslin.sparse.sweeps import swap_twins, sweep


@inline
def _accepts(log_ratio: float, steps: Array, place: int, rate: float, rng: Any) -> bool:
    """Decide, and tune that move's step towards an acceptance rate of 0.45."""
    accepted = log_ratio > -rng.standard_exponential()
    steps[place] *= math.exp(rate * (accepted - 0.45))
    return accepted


@loop
def _sweeps(
    model: Model, metric: Metric, chain: tuple[Point, Point, Array, Array], rate: float, rng: Any
) -> None:
    """Sweep over all weights, and then over those that matter, with the scales in between."""
    (at, trial, local, steps), k = chain, len(chain[0].t)
    for turn in range(metric.sweeps):
        sweep(model, metric, local, at, trial, metric.share * (turn % 15 > 0), rng)
        if turn % 4 == 0:
            swap_twins(model, metric, local, at, trial, rng)
        for j in range(model.first_of_blocks):
            taken = move_family(model, at, trial, j, steps[j] * rng.standard_normal(), rng)
            _accepts(0.0 if taken else -np.inf, steps, j, rate, rng)
        for j in range(model.first_of_blocks, k - (model.tau >= 0 and turn % 4 > 0)):
            step = steps[j] * rng.standard_normal()
            if _accepts(move_scale(model, metric, local, at, trial, j, step), steps, j, rate, rng):
                move_to(trial, at)
        if model.tau >= 0 and (metric.share == 1 or not turn):
            move_tau(model, local, at, rng)
        if not (model.exact or turn % 4):
            log_ratio = move_outward(model, local, at, trial, steps[k] * rng.standard_normal())
            if _accepts(log_ratio, steps, k, rate, rng):
                move_to(trial, at)


@loop
def _collapsed(
    model: Model,
    metric: Metric,
    chain: tuple[Point, Point, Array, Array],
    grams: Array,
    L: Array,
    rate: float,
    rng: Any,
) -> None:
    """Move the scales with the weights integrated out, and draw those."""
    (at, trial, local, steps), k, own = chain, len(chain[0].t), 0
    before, value = at.t.copy(), joint.log_marginal(model, metric, at, at.t, grams, L[0])
    if math.isfinite(value) and model.tau >= 0 and len(L[0]) < len(local):
        joint.sweep_collapsed(model, metric, local, at, grams, L[0], rng)
        value = joint.log_marginal(model, metric, at, before, grams, L[0])
    moving = k - (model.tau >= 0)
    for turn in range(2 * moving * math.isfinite(value)):
        j = turn % moving
        step = steps[k + 1 + j] * rng.standard_normal()
        log_jacobian = joint.offer_scale(model, local, at, trial, j, step)
        there = joint.log_marginal(model, metric, trial, before, grams, L[1 - own])
        if _accepts(there - value + log_jacobian, steps, k + 1 + j, rate, rng):
            move_to(trial, at)
            value, own = there, 1 - own
    if math.isfinite(value):
        copy_to(joint.draw(model, metric, at, L[own], rng), at.u)


@compiled
def rounds(
    model: Model,
    metric: Metric,
    chain: tuple[Point, Point, Array, Array],
    thin: int,
    rate: float,
    rng: Any,
    out: Array,
) -> None:
    """Fill the rows of ``out`` with u, the local variances and t.

    A chain is where it stands, room for a proposal, the local variances and the moves' steps: each
    scale's in a sweep, the outward one, each scale's in a joint move, and Langevin's share.
    """
    (at, trial, local, steps), (p, side) = chain, (len(metric.root), min(metric.root.shape))
    grams, L = np.zeros((len(at.t) + 1, side, side)), np.empty((2, side, side))
    spare = np.empty(metric.root.shape)
    derive(model, local, at)
    for done in range(len(out) * thin):
        predict(model, at)
        _sweeps(model, metric, chain, rate, rng)
        joint.add_up(model, metric, at, spare, grams)
        if model.exact:
            _collapsed(model, metric, chain, grams, L, rate, rng)
        elif math.isfinite(joint.factorise(model, metric, at, at.t, grams, L[0])):
            for _ in range(2):
                steps[-1] = min(steps[-1], 1.0)
                log_ratio = joint.langevin(model, metric, at, trial, L[0], steps[-1], rng)
                if _accepts(log_ratio, steps, -1, rate, rng):
                    move_to(trial, at)
        copy_to(at.u, out[done // thin, :p])
        copy_to(local, out[done // thin, p : 2 * p])
        copy_to(at.t, out[done // thin, 2 * p :])
