"""Overdispersed counts, with variance μ + μ²/r for the dispersion r.

log p = log Γ(y + r) - log Γ(r) - log y! + y log q + r log(1 - q), where q = μ / (μ + r).
"""

import numpy as np
from scipy.special import gammaincinv, gammaln

from bayeslin.design.response import COUNT
from bayeslin.families.counts import count_quantile
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import LOG
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import HALF_LOG_2PI, exp, like, log, log1p, log1p_near, stirling
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import HalfCauchy


@inline
def _of_count(_eta: float, y: float, _trials: float, r: float) -> Terms:
    """The Gamma functions. Cancelled on paper, their large terms spare a huge y or r."""
    size, n = y + r, y + 1.0
    (both, both_slope), (own, own_slope) = stirling(size), stirling(r)
    growth = log1p(y / r)
    value = (r - 0.5) * growth + y * log1p((r - 1.0) / n) + both - own
    return value, 0.0, 0.0, r * (growth + both_slope - own_slope) + 0.5 * y / size


@inline
def _of_mean(eta: float, y: float, _trials: float, r: float) -> Terms:
    log_odds, own = eta - like(eta, log(r)), like(eta, r)
    odds, large = exp(-abs(log_odds)), log_odds > 0.0  # of the smaller of q and 1 - q
    log_total, likely = log1p_near(odds), 1.0 / (1.0 + odds)
    value = -(own if large else y) * abs(log_odds) - (y + own) * log_total
    slope = (y * odds - r if large else y - r * odds) * likely
    slope_r = -r * (log_total + (log_odds if large else 0.0)) - slope
    return value, slope, (y + r) * (odds * likely) * likely, slope_r


@inline
def _density(eta: float, y: float, m: float, r: float) -> Terms:
    value, slope, curvature, slope_r = _of_mean(eta, y, m, r)
    rest = _of_count(eta, y, m, r)
    return value + rest[0], slope, curvature, slope_r + rest[3]


def _constant(y: Array, _trials: Array) -> Array:
    """The small terms of -log y! that `_of_count` leaves; by Stirling's series for a large y."""
    n = y + 1
    series = -HALF_LOG_2PI - 0.5 * np.log(n) - 1 / (12 * n) + 1
    return np.where(n < 3000, y * (np.log(n) - 1) - gammaln(n), series)


def _quantile(u: Array, mu: Array, _trials: Array, r: Array) -> Array:
    odds = mu / r
    a = odds / (1 + odds)
    # A gamma of shape r, shifted and stretched to the same mean and variance.
    stretch = np.sqrt(odds * (1 + odds))
    smooth = stretch * gammaincinv(r, u) - r * odds / (stretch + odds + 1e-300)
    return count_quantile(u, -r * np.log1p(odds), a, (r - 1) * a, smooth)


NEGATIVE_BINOMIAL = Family(
    name="negative_binomial",
    story="NegativeBinomial(mu, dispersion)",
    support=COUNT,
    kernels={LOG: Kernel(_density, parts=(Kernel(_of_mean), Kernel(_of_count)))},
    constant=_constant,
    parameters=(Parameter("dispersion", lambda _: HalfCauchy(5), ceiling=1e6),),
    quantile=_quantile,
    variance=lambda mu, _trials, r: mu + mu**2 / r,
    pymc=lambda mu, _trials, r: ("NegativeBinomial", {"mu": mu, "alpha": r}),
    log_zero=lambda mu, r: -r * np.log1p(mu / r),
)
