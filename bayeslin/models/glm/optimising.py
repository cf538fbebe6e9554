"""The routes to a mode. All reach the same point, or raise."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.core.answers import NoModeError, Optimum, Step, UnboundedError
from bayeslin.core.geometry import Geometry
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError, choose
from bayeslin.exact.marginal import exact_form, is_typical
from bayeslin.models.glm.refusals import explaining
from bayeslin.models.settings import Settings
from bayeslin.modes.gradient_descent import descend
from bayeslin.modes.newton import Search, centres, climb, find_modes, first_guess, rough_modes
from bayeslin.numerics.moments import inverse_root, reciprocal_condition, triangular
from bayeslin.numerics.rows import Array
from bayeslin.results.point import MOST_AXES, Spread


def has_closed_form(target: Target[Data]) -> bool:
    """Whether the weights' mode is a least-squares solution."""
    return target.conjugate and not target.prior.heavy.any()


def _closed_form(target: Target[Data], _settings: Settings) -> Optimum:
    if not has_closed_form(target):
        raise BayeslinError(
            "There is a closed form only for Gaussian noise with Normal or flat priors on the "
            'weights. Use method="newton".'
        )
    exact, root, prior = exact_form(target), target.statistics.root, target.prior
    optimum, p = exact.mode(target.likelihood_only), prior.size
    plain = not (target.data.lazy or "sigma" in target.data.design.vectors or target.family.mean)
    if len(root) >= p and plain and reciprocal_condition(triangular(root)) < 1e-3:
        from bayeslin.exact.refinement import refine  # compiles, so only when needed

        t, sigma = optimum.x[p:], exact.scales(*optimum.x[p:, None])[0]
        penalty = sigma**2 * prior.precision(t[target.layout.of_blocks])
        if not target.statistics.dependent.any():
            optimum.x[:p] = refine(optimum.x[:p], target.data, root[:, :-1], prior, penalty)
    return optimum


def _search(target: Target[Data], settings: Settings) -> tuple[Geometry, Optimum]:
    """Run Newton's method, with each scale that collapses held at its marginal mode."""
    path = list[Step]()
    limit: dict[str, Any] = {"tol": settings.tol or 1e-8, "max_iter": settings.max_iter or 200}
    joint = replace(Search.uniform(target, integrate=False, **limit), path=path)
    held, t = ~joint.moving, np.full(len(target.free), np.nan)
    if has_closed_form(target) and target.free:  # where the scales are searched globally
        exact = exact_form(target).mode(target.likelihood_only)
        held, t = np.array(exact.held), exact.x[target.size :]
    elif target.prior.free:
        held = target.layout.of_blocks
        t[held] = _marginal_scales(target, limit)[held]
    near: list[Geometry] = []
    if target.prior.default.any() and not target.family.conjugate:  # found in fitting the defaults
        near, path[:] = rough_modes(target)[0], [] if target.free else rough_modes(target)[1]
    try:
        mode = find_modes(target, replace(joint, moving=~held), t, near)[0]
    except NoModeError as error:
        noise = np.array([scale.is_noise for scale in target.free], bool) & ~held
        if isinstance(error, UnboundedError) and not target.likelihood_only:
            falling = target.layout.split(error.direction)[1] < 0
            noise |= _collapsing(target, falling)
        if target.likelihood_only or settings.max_iter or not noise.any():
            raise
        # The joint mode can collapse to sigma = 0, or to no gap around an empty class.
        held, t = held | noise, np.where(noise, centres(target)[0].theta[target.size :], t)
        mode = find_modes(target, replace(joint, moving=~held), t)[0]
    mode = replace(mode, marginal=held)
    x = target.parameters(mode.theta)
    if not path or path[-1].gradient_norm > limit["tol"]:
        path.append(
            Step(x, mode.at.value, float(np.linalg.norm(_remaining(mode, held) @ mode.at.gradient)))
        )
    return mode, Optimum(x, mode.covariance_root, held.tolist(), path)


def _collapsing(target: Target[Data], falling: Array) -> Array:
    """Mark the scales that can collapse, and that fall or are loose enough to be next."""
    may = np.array([scale.collapses for scale in target.free], bool)
    if not (may & falling).any():
        return may & falling
    return may & (falling | (np.linalg.norm(centres(target)[0].scale_root, axis=1) > 0.8))


def _marginal_scales(target: Target[Data], limit: dict[str, Any]) -> Array:
    """Return ``t`` with the blocks' scales at the mode of their marginal, by Laplace's method."""
    search = Search.uniform(target, integrate=True, **limit)
    of_log = find_modes(target, search)[0]
    t, sd = of_log.theta[target.size :], np.linalg.norm(of_log.scale_root, axis=1)
    in_log = ~target.layout.of_blocks | [scale.in_log for scale in target.free]
    with suppress(NoModeError):
        own = climb(target, of_log.theta, replace(search, jacobian=in_log))
        peak = own.theta[target.size :]
        return np.where(list(map(is_typical, peak, t, sd, strict=True)), peak, t)
    return t


def notes(target: Target[Data], optimum: Optimum) -> list[str]:
    """Say which scales were held, and why."""
    in_log = dict.fromkeys(scale.variable or scale.name for scale in target.free if scale.in_log)
    return [f"{name} is at the mode of its log's marginal posterior." for name in in_log] + [
        f"{scale.name} is at the mode of its marginal posterior, since the joint mode collapses to "
        + (
            "w = 0."
            if scale in target.prior.free
            else "zero."
            if scale.collapses
            else "a perfect fit."
        )
        for scale, held in zip(target.free, optimum.held, strict=True)
        if held and not scale.in_log
    ]


def _remaining(mode: Geometry, held: Array) -> Array:
    """Return rows that whiten the parameters that are not held."""
    moving = np.append(np.ones(mode.target.size, bool), ~held)
    frame = np.zeros((moving.sum(), len(moving)))
    frame[:, moving] = inverse_root(mode.at.curvature[moving][:, moving])[0].T
    return frame


def _newton(target: Target[Data], settings: Settings) -> Optimum:
    return _search(target, settings)[1]


def _same_mode(mode: Geometry, frame: Array, theta: Array, tol: float, method: str) -> None:
    gap = np.linalg.norm(np.linalg.lstsq(frame.T, theta - mode.theta)[0])
    if not gap < max(10 * tol, 1e-6):
        raise NoModeError(
            f"{method} stopped {gap:.2g} posterior standard deviations from the highest mode. "
            'Raise max_iter, or use method="newton".'
        )


def _gradient_descent(target: Target[Data], settings: Settings) -> Optimum:
    mode, optimum = _search(target, Settings())
    held, tol = np.array(optimum.held, bool), settings.tol or 1e-8
    frame, start = _remaining(mode, held), mode.theta.copy()
    if target.unimodal:
        start[: target.size] = (
            0.0 if target.link.has_units else first_guess(target, 1.0)[: target.size]
        )
    else:  # stay in the basin of the highest mode
        start += frame.sum(axis=0) / np.sqrt(len(frame))
    theta, path = descend(
        target, start, ~held, frame, tol, settings.max_iter or 10_000, settings.learning_rate
    )
    _same_mode(mode, frame, theta, tol, "Gradient descent")
    return replace(optimum, x=target.parameters(theta), path=path)


def _pymc(target: Target[Data], settings: Settings) -> Optimum:
    from bayeslin.models.glm.graph import whitened_map  # imports PyMC

    mode, optimum = _search(target, Settings())
    frame = _remaining(mode, np.array(optimum.held, bool))
    tol = settings.tol or 1e-9
    z, path = whitened_map(target, optimum.x, target.steps(frame), tol, settings.max_iter or 500)
    _same_mode(mode, frame, mode.theta + z @ frame, tol, "pm.find_MAP")
    return replace(optimum, x=path[-1].x, path=path)


METHODS: dict[str, Callable[[Target[Data], Settings], Optimum]] = {
    "closed_form": _closed_form,
    "newton": _newton,
    "gradient_descent": _gradient_descent,
    "pymc": _pymc,
}


def find_mode(target: Target[Data], method: str, settings: Settings) -> tuple[str, Optimum]:
    """Return the method that ran, and the mode."""
    choose("method", method, {"auto": _newton} | METHODS)
    if (asked := method) == "auto":
        method = "closed_form" if has_closed_form(target) else "newton"
    settings.check_used(asked, method)
    with explaining(target, dense=method != "closed_form"):
        return method, METHODS[method](target, settings)


def spread(target: Target[Data], optimum: Optimum) -> Spread:
    """Return the Laplace approximation, in the parameters as reported."""
    if target.prior.sparse and len(optimum.x) > MOST_AXES:
        return Spread(np.nan * target.layout.flattened(optimum.x[None])[0])
    root, x, weights = optimum.covariance_root(), optimum.x, target.layout.n_weights
    if target.likelihood_only and target.family.conjugate and target.free:
        count = target.cases  # the classical standard errors divide by N - p
        root[:, :weights] *= np.sqrt(count / (count - weights)) if count > weights else np.nan
    return Spread.of(target.layout.flattened_steps(x, root))
