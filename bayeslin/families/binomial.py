"""y successes in m trials: log p = y log μ + (m - y) log(1 - μ) + log C(m, y).

Each link has its own arrangement, because μ and 1 - μ must both stay accurate in the tails.
"""

import numpy as np
from scipy.special import gammaln

from bayeslin.design.response import SUCCESSES, TWO_CLASSES
from bayeslin.families.counts import cornish_fisher, count_quantile
from bayeslin.families.family import Family
from bayeslin.families.links import CLOGLOG, LOGIT, PROBIT
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, expm1, like, log, log1p_near, log_normal, mills_ratio
from bayeslin.numerics.terms import Terms


@inline
def _logit(eta: float, y: float, m: float) -> Terms:
    odds = exp(-abs(eta))  # of the less likely outcome
    surprises = m - y if eta > 0.0 else y
    likely = 1.0 / (1.0 + odds)
    slope = m * odds * likely - surprises
    value = -surprises * abs(eta) - m * log1p_near(odds)
    return value, slope if eta > 0.0 else -slope, m * odds * likely * likely


@inline
def probit(eta: float, y: float, m: float) -> Terms:
    """With μ = Φ(η)."""
    x = abs(eta)
    surprises = m - y if eta > 0.0 else y
    log_phi, mills = log_normal(x), mills_ratio(x)
    phi = exp(log_phi)
    tail = phi * mills
    near, far = phi / (1.0 - tail), 1.0 / mills  # the two outcomes' hazards
    value = (m - surprises) * log1p_near(-tail) + surprises * (log_phi + log(mills))
    slope = (m - surprises) * near - surprises * far
    curvature = (m - surprises) * near * (near + x) + surprises * far * (far - x)
    return value, slope if eta > 0.0 else -slope, curvature


@inline
def cloglog(eta: float, y: float, m: float) -> Terms:
    """With μ = 1 - exp(-exp(η))."""
    hazard = exp(eta if eta < 300.0 else like(eta, 300))
    mu = -expm1(-hazard)
    slope = hazard * exp(-hazard) / mu  # of log μ
    value = y * (log(mu) if eta > -40.0 else eta) - (m - y) * hazard
    curvature = y * slope * (hazard / mu - 1.0) + (m - y) * hazard
    return value, y * slope - (m - y) * hazard, curvature


def _quantile(u: Array, mu: Array, m: Array) -> Array:
    flip = mu > 0.5  # count the rarer outcome
    p, u = np.where(flip, 1 - mu, mu), np.where(flip, 1 - u, u)
    odds, smooth = p / (1 - p), cornish_fisher(u, m * p, m * p * (1 - p), 1 - 2 * p)
    rarer = np.minimum(count_quantile(u, m * np.log1p(-p), -odds, (m + 1) * odds, smooth), m)
    return np.where(flip, m - rarer, rarer)


def _variance(mu: Array, m: Array) -> Array:
    return m * mu * (1 - mu)


_KERNELS = {LOGIT: Kernel(_logit), PROBIT: Kernel(probit), CLOGLOG: Kernel(cloglog)}

BERNOULLI = Family(
    name="bernoulli",
    story="Bernoulli(mu)",
    support=TWO_CLASSES,
    kernels=_KERNELS,
    quantile=lambda u, mu, _m: np.ceil(u + mu - 1) + 0.0,
    variance=_variance,
    pymc=lambda mu, _m: ("Bernoulli", {"p": mu}),
)
BINOMIAL = Family(
    name="binomial",
    story="Binomial(trials, mu)",
    support=SUCCESSES,
    kernels=_KERNELS,
    constant=lambda y, m: gammaln(m + 1) - gammaln(y + 1) - gammaln(m - y + 1),
    quantile=_quantile,
    variance=_variance,
    pymc=lambda mu, m: ("Binomial", {"n": m, "p": mu}),
)
