"""The routes to a mode and to draws, for a model with a Laplace or a horseshoe prior."""

from contextlib import suppress
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from bayeslin.core.answers import Chains, Evidence, NoModeError, Optimum
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError, choose
from bayeslin.groups.search import covariance_root, differences
from bayeslin.models.glm import sampling
from bayeslin.models.glm.refusals import require_fittable
from bayeslin.models.settings import Sampling, Settings
from bayeslin.numerics.rows import Array
from bayeslin.priors.scales import draw_logs
from bayeslin.results.interface import Values
from bayeslin.sparse.gibbs import gibbs
from bayeslin.sparse.mixture import Mixture, mixture_of
from bayeslin.sparse.mode import Climb

_METHOD = "Under a Laplace or horseshoe prior, method"
_FOR_SCALES = 2, 500  # the chains and draws that find the scales at which a mode is taken
_JOINT_MAX_ITER = 200  # for a joint mode that may not exist, as in Newton's method


def _mixture(target: Target[Data]) -> Mixture:
    require_fittable(target, dense=False)
    if target.source.lazy:
        raise BayeslinError(
            "Under a Laplace or horseshoe prior, this family would scan the Dask table thousands "
            "of times. Only Gaussian noise takes one scan. Fit a sample that fits in memory."
        )
    return mixture_of(target)


def _named(target: Target[Data], chains: Chains) -> tuple[Chains, Values]:
    values = target.layout.values(chains.x.reshape(-1, chains.x.shape[2]))
    assert chains.levels is not None
    return chains, values | ({"local_scale": chains.levels.T} if len(chains.levels) else {})


def sample(target: Target[Data], method: str, how: Sampling) -> tuple[Chains, Values]:
    """Draw from the posterior. Also return the draws by name."""
    ran = choose(_METHOD, method, {"auto": "gibbs", "gibbs": "gibbs", "pymc": "pymc"})
    how.require_room(2 * target.layout.size)
    how.check_used(method, ran)
    mixture = _mixture(target)
    if ran == "pymc":
        from bayeslin.models.glm import graph  # imports PyMC

        return graph.sample(target, how)
    return _named(target, gibbs(mixture, *how.shape, how.rng))


def sample_prior(target: Target[Data], how: Sampling) -> tuple[Chains, Values]:
    """Draw from the prior."""
    sampling.require_proper(target, "A draw from the prior")
    size, layout, prior = how.chains * how.draws, target.layout, target.prior
    how.require_room(2 * layout.size)
    t = draw_logs(layout.free, how.rng, size)
    local = np.abs(how.rng.standard_cauchy((size, np.count_nonzero(prior.slab))))
    w = prior.draw(how.rng, (size, 1), list(t[layout.of_blocks]), local[:, None])
    x = layout.join(layout.by_predictor(w), t.T).reshape(*how.shape, -1)
    return _named(target, Chains("prior", x, levels=local.T))


def evidence(_target: Target[Data], _draws: int, _rng: np.random.Generator) -> Evidence:
    """Refuse: importance sampling cannot cover a spike for every weight."""
    raise BayeslinError(
        "log_evidence is not available under a Laplace or horseshoe prior. Compare models with "
        "bl.compare."
    )


def find_mode(target: Target[Data], method: str, settings: Settings) -> tuple[str, Optimum]:
    """Return the method that ran, and the mode given the scales that have no joint mode."""
    prior, layout = target.prior, target.layout
    ran = "coordinate_descent" if prior.kinked.any() else "newton"
    choose(_METHOD, method, dict.fromkeys(["auto", ran]))
    settings.check_used(method, ran)
    mixture, tol = _mixture(target), settings.tol or 1e-8
    summarise = cache(partial(_summarise_chain, target))

    def search(hold_family: bool, max_iter: int) -> Optimum:
        held = layout.of_blocks | hold_family
        hold_weights = hold_family and bool(prior.predictor.any())
        u, t, sd, precision = np.zeros(prior.size), mixture.start, 0.0 * held, 1.0 * ~prior.flat
        if held.any() or hold_weights:
            u, t, sd, precision = summarise()
        moving = mixture.spans[0] if hold_weights else slice(None)
        climb = Climb(mixture, precision, prior.kinked, u, t.copy(), moving)
        if not climb.run(tol, max_iter, with_scales=not held.all()):
            raise NoModeError(
                f"The search did not reach the mode in {max_iter} iterations. Raise max_iter, or "
                "give the parameters more informative priors."
            )
        root = partial(_root, climb, held, sd)
        return Optimum(climb.x, root, held.tolist(), climb.path, hold_weights)

    exactly_fitted = target.cases - target.defaults.repeats <= prior.size + 1
    hold_family = bool(exactly_fitted or prior.slab.any())
    # Noise with heavy tails or a formula can collapse on any rows that the weights fit exactly.
    may_collapse = target.link.has_units and not target.family.log_concave
    if may_collapse and not (hold_family or settings.max_iter):
        with suppress(NoModeError):
            return ran, search(False, _JOINT_MAX_ITER)
        hold_family = True
    return ran, search(hold_family, settings.max_iter or 1000)


def _summarise_chain(target: Target[Data]) -> tuple[Array, Array, Array, Array]:
    """Return the posterior mean of ``u``, the median and sd of ``t``, and ``u``'s precision."""
    prior, layout, mixture = target.prior, target.layout, Mixture(target, canonical=True)
    rng = np.random.default_rng(0)  # fixed, so that a mode needs no seed
    run, values = _named(target, gibbs(mixture, *_FOR_SCALES, rng, patient=False))
    w, draws = layout.split(run.x.reshape(-1, run.x.shape[2]))
    precision = mixture.precision(t := np.median(draws, axis=0))
    if prior.slab.any():
        each = prior.precision(draws.T[layout.of_blocks, :, None], local=values["local_scale"])
        precision[prior.slab > 0] = np.mean(each[:, prior.slab > 0] ** -0.5, axis=0) ** -2
    return prior.to_u(layout.as_prior_sees(w.mean(axis=0))[0]), t, draws.std(axis=0), precision


def _root(climb: Climb, held: Array, sd: Array) -> Array:
    scales, moving = np.diag(sd), np.count_nonzero(~held)
    if moving:
        curvature = differences(climb.of_family(), climb.t[:moving])[2]
        scales[:moving, :moving] = covariance_root(curvature).T
    return block_diag(climb.weights_root(), scales)


def notes(target: Target[Data], optimum: Optimum) -> list[Any]:
    """Say what the point is."""
    names = target.family.predictors[1:] if optimum.holds_scale_weights else ()
    means = [f"w_{name} is at its posterior mean, as scales are held." for name in names]
    if target.prior.slab.any():
        return [
            "The horseshoe has no finite joint mode. These weights are the mode given each one's "
            "prior sd, held at its posterior mean. None is exactly zero.",
            *means,
        ]
    zeros = np.count_nonzero(
        target.prior.kinked
        & (target.layout.split(optimum.x)[0].sum(axis=0) == target.prior.location)
    )
    found = [f"The lasso holds {zeros:,} of {target.prior.kinked.sum():,} weights at its centre."]
    return (
        found
        + means
        + [
            f"{scale.name} is at its posterior median, since the joint mode collapses."
            for scale, held in zip(target.free, optimum.held, strict=True)
            if held
        ]
    )
