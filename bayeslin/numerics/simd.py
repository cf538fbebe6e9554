"""Special functions without branches or library calls, so that loops over them vectorise.

For compiled code only. A call into the C library would cost ten times as much per element. Given
single precision they return it, from shorter series, on twice as many elements at a time.
"""

import math
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic
from numpy.polynomial import Chebyshev, Polynomial
from scipy.special import erfcx

from bayeslin.numerics.jit import inline

type _Series = tuple[float, ...]

HALF_LOG_2PI = 0.5 * math.log(2 * math.pi)
_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_DIGAMMA = tuple((2 * k + 1) * c for k, c in enumerate(_STIRLING))
_TRIGAMMA = tuple((2 * k + 2) * c for k, c in enumerate(_DIGAMMA))


def _economised(taylor: list[float], low: float, high: float, terms: int) -> _Series:
    """Shorten a power series by dropping its highest Chebyshev terms on an interval."""
    short = Polynomial(taylor).convert(domain=[low, high], kind=Chebyshev).truncate(terms)
    return tuple(map(float, short.convert(kind=Polynomial).coef))


def _mills_series(terms: int) -> _Series:
    """Expand (x + 4) Φ(-x) / φ(x), which is smooth in t = (x - 4) / (x + 4) on [-1, 1]."""

    def scaled_ratio(t: np.ndarray) -> np.ndarray:
        x = 4 * (1 + t) / (1 - t)
        return (x + 4) * math.sqrt(math.pi / 2) * erfcx(x / math.sqrt(2))

    series = Chebyshev.interpolate(scaled_ratio, terms - 1)
    return tuple(map(float, series.convert(kind=Polynomial).coef))


class _Format(NamedTuple):
    """The constants of a floating-point format."""

    limit: float  # of the argument of exp
    shifter: float  # adding it rounds to an integer, left in the low bits as a biased exponent
    ln2_high: float
    ln2_low: float  # the rest of log 2, where its products with those integers need it
    expm1: _Series
    atanh: _Series
    atanh_wide: _Series
    mills: _Series


def _series(expm1: int, atanh: int, atanh_wide: int, mills: int) -> tuple[_Series, ...]:
    """Return the four series, with so many terms."""
    odd = [2 / (2 * k + 1) for k in range(1, 20)]
    inverse_factorials = [1 / math.factorial(k) for k in range(2, 16)]
    return (
        (1.0, *_economised(inverse_factorials, -0.347, 0.347, expm1 - 1)),
        (2.0, *_economised(odd, 0.0, 0.0295, atanh - 1)),
        (2.0, *_economised(odd, 0.0, 1 / 9, atanh_wide - 1)),
        _mills_series(mills),
    )


_SINGLE = _Format(87.0, 1.5 * 2**23 + 127, math.log(2), 0.0, *_series(6, 4, 5, 11))
_DOUBLE = _Format(
    708.0, 1.5 * 2**52 + 1023, 0.6931471803691238, 1.9082149292705877e-10, *_series(11, 8, 11, 22)
)


@intrinsic
def _choose(_context: Any, x: Any, single: Any, double: Any) -> Any:
    place, chosen = (1, single) if x == types.float32 else (2, double)
    return chosen(x, single, double), lambda _context, _builder, _signature, given: given[place]


@inline
def _constants(x: float) -> _Format:
    return _choose(x, _SINGLE, _DOUBLE)


@intrinsic
def like(_context: Any, x: Any, value: Any) -> Any:
    """Give a value the precision of ``x``. A bare literal would make the result double."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return context.cast(builder, arguments[1], value, x)

    return x(x, value), generate


def _layout(context: Any, kind: Any) -> tuple[Any, Any, int]:
    """Return the format's limits, the integer type of its width, and the bits of √½."""
    dtype = np.dtype(kind.name)
    bits = dtype.type(math.sqrt(0.5)).view(f"i{dtype.itemsize}")
    return (
        np.finfo(dtype),
        context.get_value_type(types.Integer.from_bitwidth(kind.bitwidth)),
        int(bits),
    )


@intrinsic
def _power_of_two(_context: Any, shifted: Any) -> Any:
    """Return 2ᵏ, for the biased k in the low bits."""

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        info, integer, _ = _layout(context, shifted)
        biased = builder.bitcast(arguments[0], integer)
        return builder.bitcast(builder.shl(biased, integer(info.nmant)), arguments[0].type)

    return shifted(shifted), generate


@intrinsic
def _split_power(_context: Any, x: Any) -> Any:
    """Return k and m, where x = 2ᵏ m and √½ ≤ m < √2."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (info, integer, least), real = _layout(context, x), arguments[0].type
        bits, places = builder.bitcast(arguments[0], integer), integer(info.nmant)
        k = builder.ashr(builder.sub(bits, integer(least)), places)
        m = builder.bitcast(builder.sub(bits, builder.shl(k, places)), real)
        short = builder.trunc(k, context.get_value_type(types.int32))  # which AVX2 can convert
        exponent = builder.sitofp(short, real)
        return context.make_tuple(builder, signature.return_type, (exponent, m))

    return types.UniTuple(x, 2)(x), generate


@intrinsic
def _polynomial(_context: Any, x: Any, series: Any) -> Any:
    """Evaluate Σ series[k] xᵏ.

    Double precision takes Estrin's scheme, whose products do not wait for each other. Single
    precision takes Horner's, since high powers would underflow, which is slow.
    """

    def generate(context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        power, fused = arguments[0], ("contract",)
        terms = [
            context.cast(builder, builder.extract_value(arguments[1], k), series[k], x)
            for k in range(len(series))
        ]

        def step(low: Any, high: Any) -> Any:
            return builder.fadd(low, builder.fmul(high, power, flags=fused), flags=fused)

        while len(terms) > 1:
            if x == types.float32:
                terms[-2:] = [step(*terms[-2:])]
            else:
                terms = [
                    step(*pair) if pair[1:] else pair[0] for pair in batched(terms, 2, strict=False)
                ]
                power = builder.fmul(power, power)
        return terms[0]

    return x(x, series), generate


@inline
def _split_exp(x: float) -> tuple[float, float]:
    """Return 2ᵏ and eʳ - 1, where x = k log 2 + r."""
    c = _constants(x)
    limit, shifter = like(x, c.limit), like(x, c.shifter)
    x = -limit if x < -limit else x
    x = limit if x > limit else x
    shifted = x * like(x, 1 / math.log(2)) + shifter
    k = shifted - shifter
    r = x - k * like(x, c.ln2_high)
    r = r - k * like(x, c.ln2_low) if c.ln2_low else r
    return _power_of_two(shifted), r * _polynomial(r, c.expm1)


@inline
def exp(x: float) -> float:
    """eˣ, saturating at the ends of the floating-point range."""
    power, fraction = _split_exp(x)
    return power * fraction + power


@inline
def expm1(x: float) -> float:
    """eˣ - 1."""
    power, fraction = _split_exp(x)
    return power * fraction + (power - like(x, 1))


@inline
def _log(k: float, f: float, x: float) -> float:
    """Return log x, where x = 2ᵏ (1 + f)."""
    s = f / (like(x, 2) + f)
    value = k * like(x, math.log(2)) + s * _polynomial(s * s, _constants(x).atanh)
    return value + like(x, 0) * x  # passes NaN on


@inline
def log(x: float) -> float:
    """log x, for x > 0."""
    k, m = _split_power(x)
    return _log(k, m - like(x, 1), x)


@inline
def log1p(x: float) -> float:
    """log(1 + x), for x > -1."""
    k, m = _split_power(like(x, 1) + x)
    return _log(k, x if k == like(x, 0) else m - like(x, 1), x)


@inline
def log1p_near(x: float) -> float:
    """log(1 + x) = 2 atanh(x / (2 + x)), for -½ ≤ x ≤ 1, where no exponent need be split off."""
    s = x / (like(x, 2) + x)
    return s * _polynomial(s * s, _constants(x).atanh_wide)


@inline
def stirling(x: float) -> tuple[float, float]:
    """log Γ(x) - (x - ½) log x + x and its derivative, for double x > 0.

    It stays small as x grows, so the large terms can be cancelled on paper. Stirling's series
    gives it, eight steps up for a small x.
    """
    small = x < 8.0
    q = x * (x + 7.0) if small else 1.0
    left, right = q * (q + 6.0), (q + 10.0) * (q + 12.0)
    rising = left * right  # x (x + 1) … (x + 7)
    slope = (2 * x + 7.0) * ((2 * q + 6.0) * right + left * (2 * q + 22.0)) / rising
    z = x + 8.0 if small else x
    r, step = 1.0 / z, log(z / x)
    value = (x - 0.5) * step - 8.0 - log(rising / ((z * z) * (z * z)) ** 2) if small else 0.0
    slope = step - slope + 0.5 / x - 0.5 * r if small else 0.0
    value += HALF_LOG_2PI + r * _polynomial(r * r, _STIRLING)
    return value, slope - r * r * _polynomial(r * r, _DIGAMMA)


@inline
def trigamma(x: float) -> float:
    """The second derivative of log Γ(x), for double x > 0, by its series six steps up."""
    total, r = 0.0, 1.0 / (x + 6.0)
    for k in range(0, 6, 2):  # two terms for each division
        low, high = (x + k) * (x + k), (x + k + 1.0) * (x + k + 1.0)
        total += (low + high) / (low * high)
    return total + r + r * r * (0.5 + r * _polynomial(r * r, _TRIGAMMA))


@inline
def log_rising(x: float, n: float) -> tuple[float, float]:
    """log Γ(x + n) - log Γ(x) and its derivative in x, which keep their digits at a huge x."""
    (upper, upper_slope), (lower, lower_slope) = stirling(x + n), stirling(x)
    growth = log1p(n / x)
    value = (x - 0.5) * growth + n * (log(x + n) - 1.0) + upper - lower
    return value, growth + 0.5 * n / (x * (x + n)) + upper_slope - lower_slope


@inline
def log_normal(x: float) -> float:
    """log φ(x), the standard Normal's log density."""
    return like(x, -0.5) * x * x - like(x, HALF_LOG_2PI)


@inline
def mills_ratio(x: float) -> float:
    """Φ(-x) / φ(x), for x ≥ 0."""
    r = like(x, 1) / (x + like(x, 4))
    return r * _polynomial((x - like(x, 4)) * r, _constants(x).mills)
