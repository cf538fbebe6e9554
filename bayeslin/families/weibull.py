"""Times with mean μ and shape k. P(Y > y) = exp(-eᶻ), for z = k (log y - η + log Γ(1 + 1/k))."""

import numpy as np
from scipy.special import gammaln

from bayeslin.design.response import POSITIVE
from bayeslin.families.binomial import cloglog
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import LOG
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, like, log, stirling
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import LogNormal


@inline
def _standard(eta: float, log_y: float, k: float) -> tuple[float, float]:
    """z, and its slope in log k."""
    x = 1.0 + 1.0 / k
    rest, rest_slope = stirling(x)
    log_gamma, digamma = (x - 0.5) * log(x) - x + rest, log(x) - 0.5 / x + rest_slope
    z = like(eta, k) * (log_y - eta + like(eta, log_gamma))
    return z, z - digamma


@inline
def _density(eta: float, log_y: float, _trials: float, k: float) -> Terms:
    z, in_k = _standard(eta, log_y, k)
    hazard = exp(z)
    value = like(eta, log(k)) + z - hazard
    return value, k * (hazard - 1.0), k * k * hazard, 1.0 + (1.0 - hazard) * in_k


@inline
def _tail(eta: float, log_y: float, side: float, k: float) -> Terms:
    z, in_k = _standard(eta, log_y, k)
    value, slope, curvature = cloglog(z, like(z, side < 0.0), like(z, 1))
    return value, -k * slope, k * k * curvature, slope * in_k


def _quantile(u: Array, mu: Array, _trials: Array, k: Array) -> Array:
    return mu * np.exp(np.minimum(np.log(-np.log1p(-u)) / k - gammaln(1 + 1 / k), 300))


def _pymc(mu: Array, _trials: Array, k: Array) -> tuple[str, dict[str, Array]]:
    from pytensor.tensor import gamma  # slow to import

    return "Weibull", {"alpha": k, "beta": mu / gamma(1 + 1 / k)}


WEIBULL = Family(
    name="weibull",
    story="Weibull(shape, scale = mu / gamma(1 + 1 / shape))",
    support=POSITIVE,
    kernels={LOG: Kernel(_density, reads=np.log)},
    constant=lambda y, _trials: -np.log(y),
    parameters=(Parameter("shape", lambda _: LogNormal(0.5, 1.25), 2.0, 1e8, start=1.0),),
    quantile=_quantile,
    variance=lambda mu, _trials, k: mu**2 * np.expm1(gammaln(1 + 2 / k) - 2 * gammaln(1 + 1 / k)),
    log_variance=lambda k: np.pi**2 / (6 * k**2),
    pymc=_pymc,
    tail=_tail,
    ratio="time ratio",
)
