"""Shares, with shapes a = μκ and b = (1 - μ)κ for the concentration κ.

log p = log Γ(κ) - log Γ(a) - log Γ(b) + (a - 1) log y + (b - 1) log(1 - y).
"""

import numpy as np
from scipy.special import betaincinv

from bayeslin.design.response import SHARE
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import LOGIT
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, log, log1p_near, stirling, trigamma
from bayeslin.numerics.terms import Terms
from bayeslin.priors.values import HalfCauchy


@inline
def shares(eta: float) -> tuple[float, float, float, float]:
    """μ, 1 - μ and their logs, each accurate in its tail."""
    size = 1.0 * abs(eta) if abs(eta) < 300.0 else 300.0
    odds = exp(-size)
    large, log_large = 1.0 / (1.0 + odds), -log1p_near(odds)
    if eta > 0.0:
        return large, odds * large, log_large, log_large - size
    return odds * large, large, log_large - size, log_large


@inline
def _density(eta: float, log_y: float, log_rest: float, kappa: float) -> Terms:
    """Stirling's large terms cancel on paper, which spares a huge κ."""
    mu, rest, log_mu, log_mu_rest = shares(eta)
    a, b, v = kappa * mu, kappa * rest, kappa * mu * rest
    (of_a, in_a), (of_b, in_b), (of_kappa, in_kappa) = stirling(a), stirling(b), stirling(kappa)
    value = a * (log_y - log_mu) + b * (log_rest - log_mu_rest) + of_kappa - of_a - of_b
    A, B = log_y - log_mu + 0.5 / a - in_a, log_rest - log_mu_rest + 0.5 / b - in_b
    return (
        value + 0.5 * (log(kappa) + log_mu + log_mu_rest),
        v * (A - B),
        v * v * (trigamma(a) + trigamma(b)) - (rest - mu) * v * (A - B),
        a * A + b * B - 0.5 + kappa * in_kappa,
    )


def _quantile(u: Array, mu: Array, _trials: Array, kappa: Array) -> Array:
    mu = np.clip(mu, 1e-300, 1 - 2**-53)
    return betaincinv(mu * kappa, (1 - mu) * kappa, u)


BETA = Family(
    name="beta",
    story="Beta(mu · concentration, (1 - mu) · concentration)",
    support=SHARE,
    kernels={LOGIT: Kernel(_density, reads=np.log, also_reads=lambda y: np.log1p(-y))},
    constant=lambda y, _trials: -np.log(y) - np.log1p(-y),
    parameters=(Parameter("concentration", lambda _: HalfCauchy(20), 1.0, 1e10, start=8.0),),
    quantile=_quantile,
    variance=lambda mu, _trials, kappa: mu * (1 - mu) / (1 + kappa),
    pymc=lambda mu, _trials, kappa: ("Beta", {"alpha": mu * kappa, "beta": (1 - mu) * kappa}),
    log_concave=False,
    ratio="odds ratio of the mean",
)
