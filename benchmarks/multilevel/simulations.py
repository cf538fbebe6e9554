"""Multilevel data simulated with NumPy and SciPy, not by bayeslin."""

import numpy as np
from scipy import special

FAMILIES = {"Gaussian": "gaussian", "Logit": "bernoulli", "Poisson": "poisson"}


def memberships(rng, levels, rows):
    """Each row's level. Every level has a row, and some have many more than others."""
    rest = rng.choice(levels, rows - levels, p=rng.dirichlet(np.full(levels, 2)))
    return rng.permutation(np.append(np.arange(levels), rest))


def level_weights(rng, levels, sd, cor):
    return rng.normal(size=(levels, len(sd))) @ np.linalg.cholesky(cor).T * sd


def outcomes(rng, family, eta, sigma=1):
    if family == "gaussian":
        return rng.normal(eta, sigma)
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, special.expit(eta))


def term(group, coefs):
    return f"({' + '.join(['1', *coefs[1:]])} | {group})"


def flat(array):
    """Merge the chains of a DataArray."""
    return array.values.reshape(-1, *array.shape[2:])


def fitted_weights(post, group):
    """Return (draws, levels, coefs) in the order of the codes, whether labels are text or not."""
    weights = post.group_weights(group)
    return flat(weights)[:, np.argsort(weights["level"].values.astype(int))]
