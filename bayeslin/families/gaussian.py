"""Gaussian noise: log p = -log σ - (y - η)² / 2σ² - log √(2π)."""

from scipy.special import ndtri

from bayeslin.design.response import REAL
from bayeslin.families.binomial import probit
from bayeslin.families.family import NOISE, Family
from bayeslin.families.links import IDENTITY
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.simd import HALF_LOG_2PI, log
from bayeslin.numerics.terms import Terms


@inline
def _density(eta: float, y: float, _trials: float, sigma: float) -> Terms:
    inverse = 1.0 / sigma
    z = (y - eta) * inverse
    return -0.5 * z * z - log(sigma) - HALF_LOG_2PI, z * inverse, inverse**2, z * z - 1.0


@inline
def _tail(eta: float, y: float, side: float, sigma: float) -> Terms:
    inverse = side / sigma
    z = (eta - y) * inverse
    value, slope, curvature = probit(z, 1.0, 1.0)
    return value, slope * inverse, curvature * inverse**2, -slope * z


GAUSSIAN = Family(
    name="gaussian",
    story="Normal(mu, sigma)",
    support=REAL,
    kernels={IDENTITY: Kernel(_density)},
    parameters=(NOISE,),
    quantile=lambda u, mu, _trials, sigma: mu + sigma * ndtri(u),
    variance=lambda mu, _trials, sigma: sigma**2 + 0 * mu,
    pymc=lambda mu, _trials, sigma: ("Normal", {"mu": mu, "sigma": sigma}),
    conjugate=True,
    tail=_tail,
)
