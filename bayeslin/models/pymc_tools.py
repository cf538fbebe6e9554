"""Running PyMC's own optimiser and sampler on a model's graph."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import xarray as xr
from pytensor.graph.replace import graph_replace

from bayeslin.errors import muted
from bayeslin.models.settings import Sampling
from bayeslin.numerics import parallel
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import Prior


def variable(name: str, prior: Prior) -> Any:
    """Add a prior to the model on the stack. Its name and parameters are PyMC's own."""
    return getattr(pm, type(prior).__name__)(name, **prior.parameters)


def log_prior(model: pm.Model, draws: xr.Dataset) -> xr.Dataset:
    """Return each free variable's log prior density, summed over its entries."""
    found = pm.stats.compute_log_prior(
        xr.DataTree.from_dict({"posterior": draws}),
        model=model,
        extend_inferencedata=False,
        progressbar=False,
    )
    return found.sum([dim for dim in found.dims if dim not in ("chain", "draw")])


def whitened(model: pm.Model, size: int, values: Callable[[Any], Mapping[str, Any]]) -> pm.Model:
    """Return a model with the same density over ``z``, where ``values(z)`` sets each variable."""
    density = model.logp(jacobian=False)
    with pm.Model(model=None) as outer:
        given, replacements = values(pm.Flat("z", shape=size)), {}
        for rv in model.free_RVs:
            transform, old = model.rvs_to_transforms[rv], model.rvs_to_values[rv]
            new = given[rv.name]
            if transform is not None:  # which may read other variables
                others = {own: pt.as_tensor(given[own.name]) for own in model.free_RVs}
                new = graph_replace(transform.forward(new, *rv.owner.inputs), others, strict=False)
            replacements[old] = old.type.filter_variable(new)
        pm.Potential("density", graph_replace(density, replacements))
    return outer


def find_map(
    model: pm.Model, start: Any, tol: float, max_iter: int
) -> tuple[dict[str, Array], list[tuple[Array, float]]]:
    """Run ``pm.find_MAP`` from a point. Return where it ends, and the path with its values."""
    path: list[tuple[Array, float]] = []

    def note(intermediate_result: Any) -> None:
        path.append((intermediate_result.x.copy(), -float(intermediate_result.fun)))

    # SciPy's verdict does not track accuracy, so callers check the point itself.
    with muted(UserWarning, "(?s).*(optimiz|converge|precision loss)"):
        result = pm.find_MAP(
            "BFGS",
            model=model,
            initvals=start,
            jitter=False,
            progressbar=False,
            return_inferencedata=True,
            compile_kwargs={"mode": "FAST_COMPILE"},  # a few dozen gradients do not repay compiling
            gtol=tol,
            maxiter=max_iter,
            callback=note,
        )
    return {str(name): array.values for name, array in result["posterior"].items()}, path


def sample(
    model: pm.Model, how: Sampling, **options: Any
) -> tuple[dict[str, Array], dict[str, Array]]:
    """Run ``pm.sample``. Return each variable's draws (chains, draws, ...) and the statistics."""
    trace = pm.sample(
        how.draws,
        tune=how.tune or 600,
        chains=how.chains,
        cores=min(parallel.cores(), how.chains),
        random_seed=int(how.rng.integers(2**31)),
        progressbar=how.progressbar,
        quiet=not how.progressbar,
        compute_convergence_checks=False,
        target_accept=how.target_accept or 0.85,
        nuts={"adaptation": "low_rank"},
        model=model,
        **options,
    )
    draws = {str(name): array.values for name, array in trace["posterior"].data_vars.items()}
    first = next(iter(draws.values()))
    if first.shape[:2] != how.shape or np.isnan(first).any():
        raise KeyboardInterrupt  # nutpie swallows Ctrl-C, and returns what it has
    stats = trace["sample_stats"]
    names = {"diverging": "diverging", "energy": "energy", "lp": "logp", "n_steps": "n_steps"}
    return draws, {ours: stats[theirs].values for ours, theirs in names.items()}
