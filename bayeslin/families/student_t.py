"""Student-t noise: log p = c(ν) - log σ - (ν + 1)/2 · log(1 + (y - η)² / νσ²)."""

import math

import numpy as np
from scipy.special import stdtrit

from bayeslin.design.response import REAL
from bayeslin.families.censoring import integrated_tail
from bayeslin.families.family import NOISE, Family, Parameter
from bayeslin.families.links import IDENTITY
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import log, log1p, log_rising
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import Gamma


@inline
def _density(eta: float, y: float, _trials: float, sigma: float, nu: float) -> Terms:
    normaliser, normaliser_slope = log_rising(0.5 * nu, 0.5)
    residual, inverse_width = y - eta, 1.0 / (nu * sigma * sigma)
    spread = residual * residual * inverse_width
    damping, log_tail = 1.0 / (1.0 + spread), log1p(spread)
    precision = (nu + 1.0) * inverse_width * damping  # outliers get little
    fit = precision * residual * residual - 1.0
    return (
        normaliser + 0.5 * log(inverse_width / math.pi) - 0.5 * (nu + 1.0) * log_tail,
        precision * residual,
        precision * damping * (1.0 - spread),
        fit,
        0.5 * (nu * (normaliser_slope - log_tail) + fit),
    )


def _variance(mu: Array, _trials: Array, sigma: Array, nu: Array) -> Array:
    return np.where(nu > 2, sigma**2 * nu / np.maximum(nu - 2, 1e-9), np.inf) + 0 * mu


STUDENT_T = Family(
    name="student_t",
    story="StudentT(nu, mu, sigma)",
    support=REAL,
    kernels={IDENTITY: Kernel(_density)},
    parameters=(NOISE, Parameter("nu", lambda own: Gamma(own.nu_shape, 0.1), ceiling=1e5)),
    quantile=lambda u, mu, _trials, sigma, nu: mu + sigma * stdtrit(nu, u),
    variance=_variance,
    pymc=lambda mu, _trials, sigma, nu: ("StudentT", {"nu": nu, "mu": mu, "sigma": sigma}),
    log_concave=False,
    far_modes=True,
    tail=integrated_tail(_density),
)
