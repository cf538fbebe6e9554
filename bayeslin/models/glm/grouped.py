"""The routes to draws and to the evidence, for a model with group effects."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from bayeslin import limits
from bayeslin.core.answers import Chains, Evidence
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError, choose
from bayeslin.groups.collapsed import collapsed, collapsed_evidence
from bayeslin.groups.gibbs import gibbs, suits_gibbs
from bayeslin.groups.hamiltonian import bridge_evidence, hamiltonian
from bayeslin.groups.laplace import marginal_of
from bayeslin.groups.point import estimate
from bayeslin.models.glm import sampling
from bayeslin.models.glm.level_checks import check_level_modes
from bayeslin.models.glm.refusals import explaining_groups
from bayeslin.models.settings import Sampling
from bayeslin.results.interface import Values

_VAGUEST_EVIDENCE = 0.5  # its standard error


def _require_conjugate(target: Target[Data], method: str) -> None:
    if not marginal_of(target).model.conjugate:
        raise BayeslinError(
            f'With group effects, method="{method}" needs Gaussian noise and Normal or flat priors '
            'on the weights. Use method="auto".'
        )


def _exact(target: Target[Data], how: Sampling) -> Chains:
    if marginal_of(target).model.size:
        raise BayeslinError(
            'With group effects, method="exact" needs sigma, group_sd and group_cor to be known. '
            'Use method="auto", which samples them and draws the weights exactly.'
        )
    return _metropolis(target, how)


def _metropolis(target: Target[Data], how: Sampling) -> Chains:
    _require_conjugate(target, "metropolis")
    return collapsed(marginal_of(target), how.chains, how.draws, how.rng)


def _gibbs(target: Target[Data], how: Sampling) -> Chains:
    _require_conjugate(target, "gibbs")
    _require_memory(target, "Gibbs sampling")
    return gibbs(marginal_of(target).model, how.chains, how.draws, how.rng)


def _require_memory(target: Target[Data], what: str) -> None:
    if target.data.lazy:
        raise BayeslinError(
            f"{what} would scan the Dask table thousands of times. Fit a sample of it in memory."
        )


def _hamiltonian(method: str, target: Target[Data], how: Sampling) -> Chains:
    _require_memory(target, "NUTS or HMC")
    return hamiltonian(
        method, marginal_of(target), *how.shape, how.rng, how.tune, how.target_accept
    )


def _laplace(target: Target[Data], how: Sampling) -> Chains:
    marginal = marginal_of(target)
    point, model = estimate(marginal), marginal.model
    steps, centre = point.steps(), np.append(point.x[model.n_levels :], point.t)
    drawn = centre + how.rng.standard_normal((how.chains * how.draws, len(steps))) @ steps
    common, t = np.hsplit(drawn, [target.size])
    levels = point.mode.quadratic.draw(t, how.rng, common)[0]
    return Chains("laplace", model.parameters(common, t).reshape(*how.shape, -1), levels=levels)


def _auto(target: Target[Data], how: Sampling) -> Chains:
    model = marginal_of(target).model
    if model.conjugate:
        result = (_gibbs if suits_gibbs(model) else _metropolis)(target, how)
        if not result.problems or how.draws < 20 or target.data.lazy:
            return result
        with suppress(BayeslinError):  # these draws, with their warning, are better than none
            return _hamiltonian("nuts", target, how)
        return result
    return sampling.hmc_or_nuts(_hamiltonian, target, how, marginal_of(target).scale_root)


METHODS: dict[str, Callable[[Target[Data], Sampling], Chains]] = {
    "auto": _auto,
    "exact": _exact,
    "metropolis": _metropolis,
    "gibbs": _gibbs,
    "hmc": partial(_hamiltonian, "hmc"),
    "nuts": partial(_hamiltonian, "nuts"),
    "laplace": _laplace,
}


def _named(target: Target[Data], chains: Chains) -> tuple[Chains, Values]:
    model = marginal_of(target).model
    assert chains.levels is not None
    values = model.values(chains.pooled)
    return chains, values | model.level_values(chains.levels)


def _require_room(target: Target[Data], how: Sampling) -> None:
    size, levels = how.chains * how.draws, marginal_of(target).model.n_levels
    limits.LEVEL_DRAWS.check(size * levels, f"{size:,} draws of {levels:,} weights of levels")


def sample(target: Target[Data], method: str, how: Sampling) -> tuple[Chains, Values]:
    """Draw from the posterior. Also return the draws by name."""
    run = choose("method", method, METHODS | {"pymc": _auto})
    _require_room(target, how)
    if method != "auto":
        how.check_used(method, method)
    with explaining_groups(target):
        if method == "pymc":
            from bayeslin.models.glm.graph import sample  # imports PyMC

            return sample(target, how)
        result = run(target, how)
        if result.method != "gibbs" and len(marginal_of(target).peaks) > 1:
            result.problems.append(
                "The posterior has two modes, and the draws may cover only one: a slope within the "
                "groups differs from that across them. Add that predictor's group means as a term."
            )
        result.problems.extend(check_level_modes(target, result))
    how.check_used(method, result.method)
    return _named(target, result)


def sample_prior(target: Target[Data], how: Sampling) -> tuple[Chains, Values]:
    """Draw from the prior."""
    _require_room(target, how)
    model, size = marginal_of(target).model, how.chains * how.draws
    x = np.hstack(
        [sampling.sample_prior(target, how)[0].x.reshape(size, -1), model.draw_prior(how.rng, size)]
    )
    factors = model.by_block(model.covariances(x[:, target.layout.n_weights :])[0])
    levels = []
    for block, L in zip(model.blocks, factors, strict=True):
        noise = how.rng.standard_normal((block.levels * model.copies, len(block.sds), size))
        levels.append(np.einsum("dab,jbd->jad", L, noise).reshape(-1, size))
    values = model.values(x) | model.named_levels(levels)
    return Chains("prior", x.reshape(*how.shape, -1)), values


def evidence(target: Target[Data], draws: int, rng: np.random.Generator) -> Evidence:
    """Return the log evidence: with the weights integrated out if possible, else by a bridge."""
    sampling.require_proper(target, "The evidence")
    marginal = marginal_of(target)
    with explaining_groups(target):
        if marginal.model.conjugate:
            result = collapsed_evidence(marginal, draws, rng)
        else:
            _require_room(target, Sampling(draws, 2, rng))
            result = bridge_evidence(marginal, draws, rng)
    if not result.se < _VAGUEST_EVIDENCE:
        raise BayeslinError(
            f"The evidence cannot be estimated from {draws:,} draws, as when many levels have few "
            "rows. Raise draws=, or compare models with bl.compare."
        )
    return result
