"""Any family: HMC or NUTS in whitened coordinates, and the evidence by bridge sampling."""

import ctypes
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayeslin.core.answers import Chains, Evidence
from bayeslin.groups import gradient
from bayeslin.groups.laplace import Marginal
from bayeslin.groups.quadratic import room_for
from bayeslin.groups.whitening import Whitening
from bayeslin.numerics.foreign import address_table
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import HALF_LOG_2PI
from bayeslin.samplers.diagnostics import mean_ess
from bayeslin.samplers.hamiltonian import STAGES, checked, run

# In these coordinates long steps mostly do for NUTS.
_STAGES = STAGES | {"nuts": ((100, 0.7), (200, 0.9), (400, 0.97), (800, 0.995))}
_MOST_THINNING = 9


def first_whitening(marginal: Marginal) -> Whitening:
    """Whiten about Laplace's approximation."""
    model, t = marginal.model, marginal.centre.point
    mode = marginal.at(t, marginal.warm_start)
    quadratic = mode.quadratic
    if not model.target.family.log_concave:  # a level's information must not be negative
        quadratic = marginal.averaged(mode.x[None], t[None])
    return Whitening(quadratic, t, marginal.scale_root, marginal.slopes(t))


def _log_constant(whitening: Whitening) -> float:
    model = whitening.quadratic.model
    constant = model.target.log_constant + model.pairs_constant - model.n_levels * HALF_LOG_2PI
    return constant + whitening.log_volume


def _run(
    method: str, marginal: Marginal, whitening: Whitening, rng: np.random.Generator, **settings: Any
) -> dict[str, Array]:
    model = marginal.model
    return run(
        method,
        gradient.log_density_callback(),
        gradient.arrays_for(whitening, marginal.sums),
        model.pattern.size + model.size,
        _log_constant(whitening),
        rng,
        **settings,
    )


def _chains(method: str, whitening: Whitening, stats: dict[str, Array]) -> Chains:
    model, z, shape = whitening.quadratic.model, stats.pop("z"), stats["lp"].shape
    levels = room_for(model.n_levels, len(z))

    def task(some: slice) -> Array:
        x, t = whitening.to_x(z[some])
        levels[:, some] = x[:, : model.n_levels].T
        return model.parameters(x[:, model.n_levels :], t)

    x = np.vstack(thread_map(task, slices(len(z), 256))).reshape(*shape, -1)
    return replace(checked(method, model.watched(x, levels), stats), x=x, levels=levels)


def refitted(marginal: Marginal, whitening: Whitening, z: Array) -> Whitening:
    """Whiten about some draws. With few rows a level, they lie far from the weights' mode."""
    (x, t), model = whitening.to_x(z), marginal.model
    centre, common = t.mean(axis=0), x[:, model.n_levels :]
    prior = 10 * whitening.root @ whitening.root.T  # worth ten draws
    scatter = (t - centre).T @ (t - centre) + prior
    slopes = (
        (common - common.mean(axis=0)).T @ (t - centre) + whitening.slopes @ prior
    ) @ np.linalg.inv(scatter)
    some = slice(None, None, len(z) // 50 or 1)
    quadratic = marginal.exact if model.conjugate else marginal.averaged(x[some], t[some])
    return Whitening(quadratic, centre, np.linalg.cholesky(scatter / (len(z) + 10)), slopes)


def _tuned(method: str, marginal: Marginal, rng: np.random.Generator) -> tuple[Whitening, bool]:
    """Whiten about a short run. Also say whether that diverged."""
    whitening, accept = first_whitening(marginal), _STAGES[method][0][1]
    pilot = _run(
        method, marginal, whitening, rng, chains=2, draws=100, tune=50, target_accept=accept
    )
    return refitted(marginal, whitening, pilot["z"]), bool(pilot["diverging"].any())


def hamiltonian(
    method: str,
    marginal: Marginal,
    chains: int,
    draws: int,
    rng: np.random.Generator,
    tune: int | None,
    target_accept: float | None,
) -> Chains:
    """Sample. After divergences, take shorter steps; after slow mixing, thin a longer run."""
    whitening, diverged = _tuned(method, marginal, rng)
    stages, stage, thin = _STAGES[method], int(diverged), 1
    while True:
        usual_tune, accept = stages[stage]
        settings = {"tune": tune or usual_tune, "target_accept": target_accept or accept}
        stats = _run(
            method,
            marginal,
            whitening,
            rng,
            chains=chains,
            draws=thin * draws,
            thin=thin,
            **settings,
        )
        some = stats["z"][:: chains * draws // 400 or 1].copy()
        result = _chains(method, whitening, stats)
        if result.diagnostics["divergences"]:
            stage += 1 if target_accept is None else len(stages)
        else:
            thin *= 3
        if not result.problems or draws < 20 or stage >= len(stages) or thin > _MOST_THINNING:
            return result
        whitening = refitted(marginal, whitening, some)


def log_density(marginal: Marginal, whitening: Whitening, z: Array) -> tuple[Array, Array]:
    """Return the joint log density of the data and points ``z``, and its gradients."""
    arrays = gradient.arrays_for(whitening, marginal.sums)
    table, call = (
        address_table(arrays),
        gradient.log_density_callback().ctypes,
    )
    values, gradients, doubles = (
        np.empty((len(z), 1)),
        np.empty(z.shape),
        ctypes.POINTER(ctypes.c_double),
    )
    for point in zip(np.ascontiguousarray(z), gradients, values, strict=True):
        call(z.shape[1], *(array.ctypes.data_as(doubles) for array in point), table.ctypes.data)
    return np.fmax(values[:, 0], -np.inf) + _log_constant(whitening), gradients


def bridge_evidence(marginal: Marginal, draws: int, rng: np.random.Generator) -> Evidence:
    """Bridge the posterior and a Normal that is fitted to other draws (Meng and Wong 1996).

    Plain importance sampling fails here, since the small misfits of all levels multiply.
    """
    whitening = _tuned("nuts", marginal, rng)[0]
    found = _run(
        "nuts", marginal, whitening, rng, chains=4, draws=draws // 4, tune=200, target_accept=0.9
    )
    z, lp = found["z"].reshape(4, -1, found["z"].shape[1]), found["lp"]
    mean, sd = z[:2].mean(axis=(0, 1)), z[:2].std(axis=(0, 1))

    def log_proposal(points: Array) -> Array:
        return (
            -0.5 * np.sum(((points - mean) / sd) ** 2, axis=-1)
            - np.log(sd).sum()
            - len(sd) * HALF_LOG_2PI
        )

    proposed = mean + sd * rng.standard_normal((lp[2:].size, len(sd)))
    own = lp[2:] - log_proposal(z[2:])
    other = log_density(marginal, whitening, proposed)[0] - log_proposal(proposed)
    ends = np.median(other) - 50, own.max() + 50
    value = brentq(lambda at: expit(other - at).mean() - expit(at - own).mean(), *ends)
    a, b = expit(other - value), expit(value - own)
    variance = (
        a.var() / a.mean() ** 2 / len(a) + b.var() / b.mean() ** 2 / mean_ess(b[..., None])[0]
    )
    return Evidence(float(value), float(np.sqrt(variance)), "bridge sampling")
