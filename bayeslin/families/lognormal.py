"""Positive amounts whose log is Normal(η, σ). Here μ = exp(η) is their median."""

import numpy as np
from scipy.special import ndtri

from bayeslin.design.response import POSITIVE
from bayeslin.families.family import NOISE, Family
from bayeslin.families.gaussian import GAUSSIAN
from bayeslin.families.links import IDENTITY, LOG_MEDIAN

LOGNORMAL = Family(
    name="lognormal",
    story="LogNormal(log(mu), sigma)",
    support=POSITIVE,
    kernels={LOG_MEDIAN: GAUSSIAN.kernels[IDENTITY]._replace(reads=np.log)},
    constant=lambda y, _trials: -np.log(y),
    parameters=(NOISE,),
    quantile=lambda u, mu, _trials, sigma: mu * np.exp(np.minimum(sigma * ndtri(u), 300)),
    mean=lambda mu, sigma: mu * np.exp(np.minimum(sigma**2 / 2, 50)),
    variance=lambda mu, _trials, sigma: mu**2 * np.exp(s := np.minimum(sigma**2, 50)) * np.expm1(s),
    pymc=lambda mu, _trials, sigma: ("LogNormal", {"mu": np.log(mu), "sigma": sigma}),
    conjugate=True,
    tail=GAUSSIAN.tail,
    summarised=np.log,
)
