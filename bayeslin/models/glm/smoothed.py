"""The routes to draws and to the evidence, for a model with smooths and no group effects.

A smooth's weights shrink with its sd as a grouping's do, so it takes the samplers of
`bayeslin.groups`.
"""

from functools import partial

import numpy as np

from bayeslin.core.answers import Chains, Evidence
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError
from bayeslin.groups.collapsed import collapsed
from bayeslin.groups.hamiltonian import hamiltonian
from bayeslin.groups.laplace import marginal_of
from bayeslin.models.glm import grouped, sampling
from bayeslin.models.settings import Sampling

_MOST_WORK = 1e6  # multiplications in a factorisation, past which NUTS is faster


def _exact(target: Target[Data], how: Sampling) -> Chains:
    if target.free or not marginal_of(target).model.conjugate:
        raise BayeslinError(
            'With smooths, method="exact" needs Gaussian noise, with sigma and smooth_sd known. '
            'Use method="auto".'
        )
    return _metropolis(target, how)


def _metropolis(target: Target[Data], how: Sampling) -> Chains:
    if not marginal_of(target).model.conjugate:
        return sampling.METHODS["metropolis"](target, how)
    return collapsed(marginal_of(target), *how.shape, how.rng)


def _hamiltonian(method: str, target: Target[Data], how: Sampling) -> Chains:
    sampling.refuse_nuts_on_dask(target, how)
    result = hamiltonian(
        method, marginal := marginal_of(target), *how.shape, how.rng, how.tune, how.target_accept
    )
    if len(marginal.peaks) > 1:
        result.problems.append(
            "The posterior has several modes, and the draws may cover only one. Look for outliers, "
            "or give smooth_sd or the family's parameters more informative priors."
        )
    return result


def _auto(target: Target[Data], how: Sampling) -> Chains:
    model = marginal_of(target).model
    if model.conjugate and model.pattern.work < _MOST_WORK:
        result = _metropolis(target, how)
        if not result.problems or how.draws < 20:
            return result
    elif len(target.prior.free) <= 1 and (found := sampling.sound_metropolis(target, how)):
        return found
    return sampling.hmc_or_nuts(_hamiltonian, target, how, marginal_of(target).scale_root)


_OWN: sampling.Methods = {
    "auto": _auto,
    "exact": _exact,
    "metropolis": _metropolis,
    "hmc": partial(_hamiltonian, "hmc"),
    "nuts": partial(_hamiltonian, "nuts"),
}

sample = partial(sampling.sample, methods=sampling.METHODS | _OWN)
sample_prior = sampling.sample_prior


def evidence(target: Target[Data], draws: int, rng: np.random.Generator) -> Evidence:
    """Return the log evidence, as with groups."""
    sampling.refuse_nuts_on_dask(target, Sampling(draws, 1, rng))
    return grouped.evidence(target, draws, rng)
