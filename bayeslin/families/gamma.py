"""Positive amounts with shape k: log p = k log(k y/μ) - k y/μ - log Γ(k) - log y."""

import numpy as np
from scipy.special import gammaincinv, polygamma

from bayeslin.design.response import POSITIVE
from bayeslin.families.censoring import integrated_tail
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import LOG
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.simd import exp, like, log, stirling
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import HalfCauchy


@inline
def _density(eta: float, log_y: float, _trials: float, k: float) -> Terms:
    rest, rest_slope = stirling(k)
    log_ratio = log_y - eta
    ratio = exp(log_ratio)
    misfit = like(eta, k) * (ratio - like(eta, 1) - log_ratio)
    return (
        like(eta, 0.5 * log(k) - rest) - misfit,
        k * (ratio - 1.0),
        k * ratio,
        0.5 - k * rest_slope - misfit,
    )


GAMMA = Family(
    name="gamma",
    story="Gamma(shape, rate = shape / mu)",
    support=POSITIVE,
    kernels={LOG: Kernel(_density, reads=np.log)},
    constant=lambda y, _trials: -np.log(y),
    parameters=(Parameter("shape", lambda _: HalfCauchy(10), exponent=1.0, ceiling=1e10),),
    quantile=lambda u, mu, _trials, k: mu * (gammaincinv(k, u) / k),
    variance=lambda mu, _trials, k: mu**2 / k,
    log_variance=lambda k: polygamma(1, k),
    pymc=lambda mu, _trials, k: ("Gamma", {"alpha": k, "beta": k / mu}),
    tail=integrated_tail(_density),
    ratio="ratio of means",
)
