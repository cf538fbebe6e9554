"""A share p of extra zeros. Its scale is the odds p / (1 - p), so that its log is the logit.

With the family's density f, and f₀ = f(0) for a count and else 0:

    inflated:  P(0) = p + (1 - p) f₀,  and otherwise (1 - p) f(y)
    hurdle:    P(0) = p,               and otherwise (1 - p) f(y) / (1 - f₀)
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.families.family import Family, Parameter
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, expm1, like, log, log1p, log1p_near
from bayeslin.numerics.terms import Terms, mixed_slopes, named
from bayeslin.priors.values import Beta

type _Density = Callable[..., Any]

_ZERO_PROB = Parameter("zero_prob", lambda _: Beta(1, 1), start=0.4, collapses=True, is_share=True)
_LOG_OF_ZERO = -1000.0  # what a positive family reads for it, below the log of any float


def _inflated(density: _Density) -> _Density:
    def inflated(eta: float, y: float, m: float, *scales: float) -> Terms:
        own, odds = density(eta, y, m, *scales[:-1]), scales[-1]
        lead = like(eta, own[0]) - like(eta, log(odds))  # of the family's zeros over the extra ones
        less = exp(-abs(lead))
        gain = log1p_near(less) - (lead if lead < 0.0 else like(eta, 0))
        r = 1.0 if y else (1.0 if lead > 0.0 else less) / (1.0 + less)
        value = like(eta, own[0]) + (like(eta, 0) if y else gain) - like(eta, log1p(odds))
        head = value, r * own[1], r * (own[2] - (1.0 - r) * own[1] * own[1])
        return head + mixed_slopes(r, own, 0.0, own) + (1.0 - r - odds / (1.0 + odds),)

    return inline(named(inflated, density))


def _truncated(density: _Density) -> _Density:
    def truncated(eta: float, y: float, m: float, *scales: float) -> Terms:
        own, none = density(eta, y, m, *scales[:-1]), density(eta, like(y, 0), m, *scales[:-1])
        odds, rest, used = scales[-1], -expm1(none[0]), 1.0 if y else 0.0
        q = used * (1.0 - rest) / rest
        value = like(eta, own[0] - log(rest)) if y else like(eta, log(odds))
        bend = used * own[2] + q * none[2] - q * none[1] * (1.0 + q) * none[1]
        head = value - like(eta, log1p(odds)), used * own[1] + q * none[1], bend
        return head + mixed_slopes(used, own, q, none) + (1.0 - used - odds / (1.0 + odds),)

    return inline(named(truncated, density))


def _positive(density: _Density) -> _Density:
    def positive(eta: float, y: float, m: float, *scales: float) -> Terms:
        odds, used = scales[-1], 1.0 if y > _LOG_OF_ZERO else 0.0
        own = density(eta, y if used else eta, m, *scales[:-1])
        value = (like(eta, own[0]) if used else like(eta, log(odds))) - like(eta, log1p(odds))
        head = value, used * own[1], used * own[2]
        return head + mixed_slopes(used, own, 0.0, own) + (1.0 - used - odds / (1.0 + odds),)

    return inline(named(positive, density))


def _unchanged(density: _Density) -> _Density:
    def unchanged(eta: float, y: float, m: float, *scales: float) -> Terms:
        return density(eta, y, m, *scales[:-1]) + (0.0,)  # noqa: RUF005

    return inline(named(unchanged, density))


def _log_or_mark(y: Array) -> Array:
    return np.log(y, out=np.full(len(y), _LOG_OF_ZERO), where=y != 0)


def _wrapped(kernel: Kernel, wrap: Callable[[_Density], _Density]) -> Kernel:
    count, parts = kernel.scales + 1, None
    if kernel.parts:  # the second is zero at y = 0, so it only adds
        parts = _wrapped(kernel.parts[0], wrap), _wrapped(kernel.parts[1], _unchanged)
    reads = _log_or_mark if wrap is _positive else kernel.reads
    return kernel._replace(density=wrap(kernel.density), reads=reads, parts=parts, n_scales=count)


def with_zeros(family: Family, kind: str) -> Family:
    """Return the family with ``"inflated"`` zeros, or with a ``"hurdle"``."""
    support, hurdle = family.support, kind == "hurdle"
    if not ((support.lowest > 0 or family.log_zero) if hurdle else support.whole):
        raise BayeslinError(
            f'zeros="{kind}" does not suit the family {family.name!r}. A count can be "inflated"; '
            'a "hurdle" takes a positive family, or a count without trials.'
        )

    def kept(mu: Array, scales: tuple[Array, ...]) -> Array | float:
        """The share of the family's own outcomes that pass a hurdle."""
        return -np.expm1(family.log_zero(mu, *scales)) if hurdle and family.log_zero else 1.0

    def own_mean(mu: Array, scales: tuple[Array, ...]) -> Array:
        return family.mean(mu, *scales) if family.mean else mu

    def mean(mu: Array, *scales: Array) -> Array:
        return own_mean(mu, scales[:-1]) / kept(mu, scales[:-1]) / (1 + scales[-1])

    def variance(mu: Array, m: Array, *scales: Array) -> Array:
        square = family.variance(mu, m, *scales[:-1]) + (m * own_mean(mu, scales[:-1])) ** 2
        return square / kept(mu, scales[:-1]) / (1 + scales[-1]) - (m * mean(mu, *scales)) ** 2

    def quantile(u: Array, mu: Array, m: Array, *scales: Array) -> Array:
        above = (1 - u) * (1 + scales[-1])
        own = np.clip(1 - above * kept(mu, scales[:-1]), 2**-54, 1 - 2**-53)
        found = np.maximum(family.quantile(own, mu, m, *scales[:-1]), hurdle and support.whole)
        return np.where(above < 1, found, 0.0 * mu)

    def constant(y: Array, m: Array) -> Array:
        return np.where(y, family.constant(np.where(y, y, 0.5), m), 0.0)

    wrap = (_truncated if support.whole else _positive) if hurdle else _inflated
    return replace(
        family,
        story=f"0 with probability zero_prob, else {family.story}"
        + " above 0" * (wrap is _truncated),
        support=support.with_zero(),
        kernels={link: _wrapped(own, wrap) for link, own in family.kernels.items()},
        constant=family.constant if support.whole else constant,
        parameters=(*family.parameters, _ZERO_PROB),
        mean=mean,
        variance=variance,
        quantile=quantile,
        conjugate=False,
        log_concave=family.log_concave and wrap is _positive,
        far_modes=not hurdle,
        tail=None,
        zeros=kind,
    )
