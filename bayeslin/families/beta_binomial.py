"""y successes in m trials, whose probability is Beta(a, b) with a = μκ and b = (1 - μ)κ.

log p = R(a, y) + R(b, m - y) - R(κ, m) + log C(m, y), where R(x, n) = log Γ(x + n) - log Γ(x).
"""

import math

import numpy as np
from scipy.special import betaincinv

from bayeslin.design.response import SUCCESSES
from bayeslin.families.beta import shares
from bayeslin.families.binomial import BINOMIAL
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import LOGIT
from bayeslin.numerics.jit import compiled, inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import log_rising, trigamma
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import HalfCauchy

_SEARCH_UP_TO = 500.0  # counts


@inline
def _density(eta: float, y: float, m: float, kappa: float) -> Terms:
    mu, rest, _, _ = shares(eta)
    a, b, v, failures = kappa * mu, kappa * rest, kappa * mu * rest, 1.0 * m - y
    (of_a, in_a), (of_b, in_b) = log_rising(a, 1.0 * y), log_rising(b, failures)
    of_kappa, in_kappa = log_rising(kappa, 1.0 * m)
    bend = (trigamma(a) - trigamma(a + y)) + (trigamma(b) - trigamma(b + failures))
    slope = v * (in_a - in_b)
    return (
        of_a + of_b - of_kappa,
        slope,
        v * v * bend - (rest - mu) * slope,
        a * in_a + b * in_b - kappa * in_kappa,
    )


@compiled
def _search(u: Array, a: Array, b: Array, m: Array, found: Array) -> None:
    for i in range(len(u)):
        if found[i] <= _SEARCH_UP_TO:
            k, size = 0.0, log_rising(b[i], m[i])[0] - log_rising(a[i] + b[i], m[i])[0]
            mass = total = 1.0  # in units of exp(size), which may itself underflow
            wanted = u[i] * math.exp(-size)
            while total < wanted and k < m[i]:
                mass *= (m[i] - k) * (a[i] + k) / ((k + 1.0) * (b[i] + m[i] - k - 1.0))
                k, total = k + 1.0, total + mass
                if total > 1e200:
                    mass, total, size = mass / total, 1.0, size + math.log(total)
                    wanted = u[i] * math.exp(-size)
            found[i] = k


def _quantile(u: Array, mu: Array, m: Array, kappa: Array) -> Array:
    """Sum the probabilities. Past many counts, round the Beta of the same mean and variance."""
    u, mu, m, kappa = np.broadcast_arrays(u, mu, m, kappa)
    flip = mu > 0.5  # count the rarer outcome
    u, mu = np.where(flip, 1 - u, u), np.maximum(np.where(flip, 1 - mu, mu), 1e-300)
    found, many = np.array(0 * mu * m, order="C"), m > _SEARCH_UP_TO
    size = m[many] * (kappa[many] + 1) / (m[many] + kappa[many]) - 1
    found[many] = np.rint(m[many] * betaincinv(mu[many] * size, (1 - mu[many]) * size, u[many]))
    shapes = mu * kappa, (1 - mu) * kappa
    _search(*(np.array(x, float).ravel() for x in (u, *shapes, m)), found.ravel())
    return np.where(flip, m - found, found)


BETA_BINOMIAL = Family(
    name="beta_binomial",
    story="BetaBinomial(trials, mu · concentration, (1 - mu) · concentration)",
    support=SUCCESSES,
    kernels={LOGIT: Kernel(_density)},
    constant=BINOMIAL.constant,
    parameters=(Parameter("concentration", lambda _: HalfCauchy(20), ceiling=1e7, start=8.0),),
    quantile=_quantile,
    variance=lambda mu, m, kappa: m * mu * (1 - mu) * (m + kappa) / (1 + kappa),
    pymc=lambda mu, m, kappa: (
        "BetaBinomial",
        {"n": m, "alpha": mu * kappa, "beta": (1 - mu) * kappa},
    ),
    log_concave=False,
    ratio="odds ratio of the mean",
)
