"""The routes to a mode, to draws and to the evidence, for a model with a `Twin`."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayeslin.core.answers import Chains, Evidence, Optimum, Step
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.exact.marginal import is_typical
from bayeslin.groups.cholesky import substitute
from bayeslin.groups.laplace import Conditional, Marginal, Scorer, marginal_of
from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.point import Point
from bayeslin.groups.search import Peak, climb, covariance_root
from bayeslin.models.glm import grouped, optimising, sampling, smoothed, sparse
from bayeslin.models.glm.refusals import explaining_groups
from bayeslin.models.glm.twin import Twin, twin_of
from bayeslin.models.settings import Sampling, Settings
from bayeslin.numerics.rows import Array
from bayeslin.results.interface import Values
from bayeslin.results.point import Spread

_NUDGE = 1e-3  # in sds
_REACH = 3.0  # of a log scale's joint mode from its marginal one, past which it has collapsed

notes = optimising.notes


def dense_routes(target: Target[Data]) -> Any:
    """Return the module with ``sample``, ``sample_prior`` and ``evidence`` that needs no twin."""
    if target.groups:
        return grouped
    if target.prior.sparse:
        return sparse
    return smoothed if target.prior.penalised.any() else sampling


def _twin(target: Target[Data]) -> Twin:
    twin = twin_of(target)
    assert twin
    return twin


def _named(target: Target[Data], x: Array, of_twin: Values) -> Values:
    """Name outer vectors, and add the weights of the model's own groupings."""
    return Multilevel(target).values(x) | {b.variable: of_twin[b.variable] for b in target.groups}


def sample(target: Target[Data], method: str, how: Sampling) -> tuple[Chains, Values]:
    """Draw from the posterior. Also return the draws by name."""
    if method not in ("auto", "hmc", "nuts"):
        return dense_routes(target).sample(target, method, how)
    how.require_room(target.layout.size)
    chains, values = grouped.sample((twin := _twin(target)).target, method, how)
    assert chains.levels is not None
    b = chains.levels[marginal_of(twin.target).model.rows_of[-1]]
    x = twin.vectors(chains.x.reshape(-1, chains.x.shape[2]), b)
    return replace(chains, x=x.reshape(*how.shape, -1)), _named(target, x, values)


def sample_prior(target: Target[Data], how: Sampling) -> tuple[Chains, Values]:
    """Draw from the prior."""
    return dense_routes(target).sample_prior(target, how)


def evidence(target: Target[Data], draws: int, rng: np.random.Generator) -> Evidence:
    """Return the log evidence, which is the twin's; or in closed form, if there is one."""
    if target.conjugate and not target.groups:
        return sampling.evidence(target, draws, rng)
    return grouped.evidence(_twin(target).target, draws, rng)


def _marginal_peak(marginal: Marginal) -> Peak:
    """Find the marginal mode of the blocks' scales; or of their logs, if that is untypical."""
    model, of_log = marginal.model, marginal.centre
    in_log = ~model.target.layout.of_blocks | np.array([s.in_log for s in model.scales], bool)
    if in_log.all():
        return of_log

    scorer = Scorer(marginal, marginal.warm_start)

    def density(t: Array) -> Array:
        return scorer.log_likelihood(t) + model.log_prior(t, in_log)

    sd = np.linalg.norm(marginal.scale_root, axis=1)
    own = climb(density, of_log.point, 1e-4, 3.1 * np.minimum(sd, 1.5))
    return own if all(map(is_typical, own.point, of_log.point, sd, strict=True)) else of_log


def _joint(scorer: Scorer, held: Array, points: Array) -> Array:
    """Score the family's log scales at the weights' mode, by undoing the integral over those."""
    marginal, t, found = scorer.marginal, np.tile(held, (len(points), 1)), []
    t[:, : points.shape[1]] = points
    for own in t:
        scorer.start = mode = marginal.at(own, scorer.start)
        value = marginal.log_likelihood(own[None])[0] if mode.quadratic.exact else mode.value
        found.append(value + mode.quadratic.solved(own)[2][1:].sum())
    return found + marginal.model.log_prior(t, np.zeros(len(held), bool))


def _vectors(twin: Twin, x: Array, t: Array) -> Array:
    """Turn the weights (unknowns, points), given ``t``, into the outer parameter vectors."""
    model = marginal_of(twin.target).model
    common = model.parameters(x[model.n_levels :].T, np.tile(t, (x.shape[1], 1)))
    return twin.vectors(common, x[model.rows_of[-1]])


def _root(twin: Twin, t: Array, mode: Conditional, curvature: Array) -> Array:
    """Return a root of Laplace's covariance: given the scales, and then through each."""
    marginal = marginal_of(twin.target)
    (x, quadratic, _), pattern = mode, marginal.model.pattern
    factor, steps = quadratic.solved(t)[1], np.eye(pattern.size, pattern.size + 1)[..., None]
    for step in steps:
        substitute(pattern, factor, step, pattern.size)
    moved = t + _NUDGE * covariance_root(curvature).T
    given = _vectors(twin, x[:, None] + steps[:, :-1, 0].T, t)
    centre, *others = (_vectors(twin, marginal.at(s, mode).x[:, None], s) for s in (t, *moved))
    given -= _vectors(twin, x[:, None], t)
    return np.vstack([given, *((other - centre) / _NUDGE for other in others)])


def of_point(twin: Twin, point: Point) -> tuple[Values, Callable[[], Spread]]:
    """Name the twin's MAP beside group effects, and give its Laplace approximation."""
    target, x, split = twin.outer, point.x[:, None], point.profile.split
    centre, levels = _vectors(twin, x, point.t), marginal_of(twin.target).model

    def spread() -> Spread:
        covariance = np.linalg.inv(point.profile.bend(point.peak))[split:, split:]
        steps = _NUDGE * _root(twin, point.t, point.mode, np.linalg.inv(covariance))
        values = Multilevel(target).values(np.vstack([centre, centre + steps])).values()
        flat = np.hstack([own.reshape(len(own), -1) for own in values])
        return Spread.of((flat[1:] - flat[0]) / _NUDGE)

    return _named(target, centre, levels.level_values(x.copy())), spread


def find_mode(target: Target[Data], method: str, settings: Settings) -> tuple[str, Optimum]:
    """Return the method that ran, and the mode. What may have several is fitted densely."""
    twin, own = _twin(target), len(target.layout.places)
    if method != "auto" or not target.unimodal:
        return optimising.find_mode(target, method, settings)
    settings.check_used(method, "newton")
    with explaining_groups(twin.target):
        held = _marginal_peak(marginal := marginal_of(twin.target))
        limit = settings.tol or 1e-5, _REACH, None, settings.max_iter or 200
        scorer = Scorer(marginal, marginal.warm_start)
        peak = climb(partial(_joint, scorer, held.point), held.point[:own], *limit)
    if (np.abs(peak.point - held.point[:own]) > 0.99 * _REACH).any():
        return optimising.find_mode(target, method, settings)
    t = np.append(peak.point, held.point[own:])
    curvature = block_diag(peak.curvature, np.linalg.inv(np.linalg.inv(held.curvature)[own:, own:]))
    settings.check_converged(peak.path[-1][2])
    mode = marginal.at(t, scorer.start)
    x = _vectors(twin, mode.x[:, None], t)[0]
    root, path = partial(_root, twin, t, mode, curvature), [Step(x, peak.value, peak.path[-1][2])]
    return "newton", Optimum(x, root, target.layout.of_blocks.tolist(), path)
