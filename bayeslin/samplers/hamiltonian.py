"""Sampling by gradients: what HMC and NUTS share, and their use on a dense posterior."""

from typing import Any

import numpy as np

from bayeslin.core.answers import Chains
from bayeslin.core.geometry import Geometry
from bayeslin.numerics.rows import Array, Rows
from bayeslin.samplers import gradient, hmc, nuts
from bayeslin.samplers.diagnostics import check_chains

_ENGINES: dict[str, Any] = {"hmc": hmc.run, "nuts": nuts.run}

# Each one's steps of tuning and target_accept, tried in turn while the diagnostics fail.
STAGES = {"hmc": ((100, 0.85), (200, 0.97)), "nuts": ((150, 0.8), (400, 0.95), (800, 0.995))}


def run(
    method: str,
    callback: Any,
    arrays: list[Array],
    d: int,
    constant: float,
    rng: np.random.Generator,
    thin: int = 1,
    **settings: Any,
) -> dict[str, Array]:
    """Sample a compiled density, less its ``constant``. Return ``z`` and the statistics."""
    found = _ENGINES[method](callback, arrays, d, seed=int(rng.integers(2**63)), **settings)
    found["lp"] += constant
    found["energy"] -= constant
    kept = {name: own[:, ::thin] for name, own in found.items()}
    diverged = found["diverging"].reshape(len(found["lp"]), -1, thin).any(axis=2)
    return kept | {"diverging": diverged, "z": kept["z"].reshape(-1, d)}


def checked(method: str, x: Array, stats: dict[str, Array]) -> Chains:
    """Check the chains of a Hamiltonian sampler."""
    diagnostics, problems = check_chains(x)
    diagnostics["divergences"] = divergences = int(stats["diverging"].sum())
    if divergences:
        problems.append(
            f"{divergences} of the draws diverged, so part of the posterior may be missed. Raise "
            "target_accept, or use more informative priors."
        )
    return Chains(method, x, stats, diagnostics, problems)


def _run(
    method: str, geometry: Geometry, rows: Rows, rng: np.random.Generator, **settings: Any
) -> dict[str, Array]:
    callback = gradient.log_density_callback()
    arrays, d = gradient.arrays_for(geometry, rows), len(geometry.theta)
    found = run(method, callback, arrays, d, geometry.log_constant, rng, **settings)
    x = geometry.target.parameters(geometry.to_theta(found.pop("z"))[0])
    return found | {"x": x.reshape(*found["lp"].shape, -1)}


def hamiltonian(
    method: str,
    geometries: list[Geometry],
    rows: Rows,
    chains: int,
    draws: int,
    rng: np.random.Generator,
    tune: int | None,
    target_accept: float | None,
) -> Chains:
    """Sample from dispersed starts, sharing the chains among the modes in ``geometries``.

    If the diagnostics fail and the user left ``target_accept`` open, try again with shorter steps.
    """
    patient = target_accept is None and len(geometries) == 1 and draws >= 20
    shares = np.bincount(np.arange(chains) % len(geometries)).tolist()
    for usual_tune, accept in STAGES[method][: None if patient else 1]:
        settings = {"tune": tune or usual_tune, "target_accept": target_accept or accept}
        runs = [
            _run(method, geometry, rows, rng, chains=share, draws=draws, **settings)
            for geometry, share in zip(geometries, shares, strict=False)
        ]
        stats = {name: np.concatenate([run[name] for run in runs]) for name in runs[0]}
        result = checked(method, stats.pop("x"), stats)
        if not result.problems:
            break
    if len(geometries) > chains:
        result.problems.append(
            "The posterior has more modes than there are chains. Run more chains."
        )
    return result
