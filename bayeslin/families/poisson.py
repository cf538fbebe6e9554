"""Poisson counts: log p = y η - exp(η) - log y!."""

import numpy as np
from scipy.special import gammaln

from bayeslin.design.response import COUNT
from bayeslin.families.counts import cornish_fisher, count_quantile
from bayeslin.families.family import Family
from bayeslin.families.links import LOG
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp
from bayeslin.numerics.terms import Terms


@inline
def _density(eta: float, y: float, _trials: float) -> Terms:
    mu = exp(eta)
    return y * eta - mu, y - mu, mu


def _quantile(u: Array, mu: Array, _trials: Array) -> Array:
    return count_quantile(u, -mu, np.zeros(()), mu, cornish_fisher(u, mu, mu, 1.0))


POISSON = Family(
    name="poisson",
    story="Poisson(mu)",
    support=COUNT,
    kernels={LOG: Kernel(_density)},
    constant=lambda y, _trials: -gammaln(y + 1),
    quantile=_quantile,
    variance=lambda mu, _trials: mu,
    pymc=lambda mu, _trials: ("Poisson", {"mu": mu}),
    log_zero=lambda mu: -mu,
)
