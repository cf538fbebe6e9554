"""The compiled map of a `Whitening` from ``z`` to the weights and scales, and its gradient."""

import math
from functools import cache
from typing import Any

import numpy as np
from numba import carray, types

from bayeslin.groups.work import (
    AS_CORRELATION,
    AS_SD,
    CENTRE,
    FIXED,
    FOLLOWED,
    IN_ALPHA,
    IN_BETA,
    LEVELS,
    MATRICES,
    ROOT,
    START,
    THETA,
    WIDTH,
    Fixed,
    Work,
    fixed_in,
    work_in,
)
from bayeslin.numerics.foreign import DOUBLES, call, view
from bayeslin.numerics.jit import c_callback, compiled, inline, loop
from bayeslin.numerics.products import add_dots, add_product
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import log
from bayeslin.priors.groups import factor_and_precision, pull_factor


@inline
def square(flat: Array, span: Array) -> Array:
    """View one grouping's entries as a matrix."""
    return view(flat, span[THETA], span[WIDTH], span[WIDTH])


@inline
def _per_level(flat: Array, span: Array, s: int) -> Array:
    return flat[span[MATRICES] : span[MATRICES] + s * s * span[LEVELS]].reshape(s, s, span[LEVELS])


@loop
def _inverse_roots(h: Array, beta: float, Q: Array, W: Array) -> float:
    """Write W, the inverse of Cholesky's factor of each level's A. Return the sum of log det W."""
    (s, _, levels), q, total = h.shape, len(Q), 0.0
    for a in range(s):
        for b in range(a + 1):  # the factor's row goes above the diagonal for now
            prior = Q[a % q, b % q] if a // q == b // q else 0.0
            for j in range(levels):
                W[b, a, j] = beta * h[a, b, j] + prior
            for c in range(b):
                for j in range(levels):
                    W[b, a, j] -= W[c, a, j] * W[c, b, j]
            for j in range(levels * (b < a)):
                W[b, a, j] *= W[b, b, j]
        for j in range(levels):
            W[a, a, j] = 1.0 / math.sqrt(W[a, a, j])
        for b in range(a):
            for j in range(levels):
                W[a, b, j] = 0.0
            for c in range(b, a):
                for j in range(levels):
                    W[a, b, j] -= W[c, a, j] * W[c, b, j] * W[a, a, j]
        for j in range(levels):
            total += log(W[a, a, j])
    return total


@loop
def _place_scales(z: Array, fixed: Fixed, work: Work, copies: int) -> float:
    """Find t and all that depends on it alone. Return the log of the levels' prior's constant."""
    scales, t, features, log_beta, total = fixed.scales, work.t[0], work.features[0], 0.0, 0.0
    entries = fixed.entries.shape[1]
    for j in range(len(t)):
        moved = 0.0
        for other in range(len(t)):
            moved += scales[j, ROOT + other] * z[len(z) - len(t) + other]
        t[j] = scales[j, CENTRE] + moved
        log_beta += scales[j, IN_BETA] * moved
        features[2 + entries + j] = math.exp(scales[j, IN_ALPHA] * moved)
        work.t[2, j] = moved
        if scales[j, FOLLOWED] == AS_SD:
            work.t[2, j] = math.expm1(moved)
        elif scales[j, FOLLOWED] == AS_CORRELATION:
            work.t[2, j] = math.tanh(t[j]) - math.tanh(scales[j, CENTRE])
    features[0], features[1], own = 1.0, math.exp(-log_beta), work.covariance
    for e in range(entries):
        own[0, e] = fixed.entries[1, e]
        if fixed.entries[0, e] >= 0:
            own[0, e] *= t[int(fixed.entries[0, e])]
    for span in fixed.spans:
        L, Sigma = square(own[2], span), square(features[2:], span)
        log_det = factor_and_precision(
            square(own[0], span), L, square(own[4], span), square(own[6], span)
        )
        total -= copies * span[LEVELS] * log_det
        for a in range(len(L)):
            for b in range(len(L)):
                Sigma[a, b] = 0.0
                for c in range(len(L)):
                    Sigma[a, b] += L[a, c] * L[b, c]
    return total


def place(d: int, copies: int, z_: Any, table: Any, buffer: Any, _out: Any) -> None:
    """Map ``z`` to t and x. The result is the log Jacobian, plus the levels' log prior."""
    z, fixed = carray(z_, d), fixed_in(carray(table, (FIXED, 3), np.int64))
    work = work_in(carray(buffer, 1), fixed)
    total, x, features = _place_scales(z, fixed, work, copies), work.x[0], work.features[0]
    count = len(fixed.axes)
    top = len(x) - 1 - count
    x[top:], x[-1] = 0.0, -1.0
    for i in range(count):
        precision = variance = mean = 0.0
        for f in range(len(features)):
            precision += fixed.shares[i, f] * features[f]
            variance += fixed.shares[count + i, f] * features[f]
        for j in range(len(fixed.scales)):
            mean += fixed.follows[i, 2 + j] * work.t[2, j]
        sd = 1.0 / math.sqrt(precision + 1.0 / variance)
        mean += fixed.follows[i, 0] + fixed.follows[i, 1] * sd * sd / variance
        work.common[0, i], work.common[1, i] = sd, variance
        total += math.log(sd)
        work.common[2, i] = mean + sd * z[top + i]
    add_product(work.common[2], fixed.axes, 0, x[top:-1])
    x[:top] = 0.0
    add_product(x[top:], fixed.dense, 0, x[:top])
    for k in range(len(fixed.spans) - 1, -1, -1):
        span = fixed.spans[k]
        s, q = copies * span[WIDTH], span[WIDTH]
        if s == 1:  # constants let the compiler unroll the usual cases
            total += _place_levels(z, fixed, work, span, 1, 1)
        elif s == q == 2:
            total += _place_levels(z, fixed, work, span, 2, 2)
        else:
            total += _place_levels(z, fixed, work, span, s, q)
    buffer[0] = total


@inline
def _place_levels(z: Array, fixed: Fixed, work: Work, span: Array, s: int, q: int) -> float:
    """Turn one grouping's entries of x from the common weights' pull into its own weights."""
    first, stop, x, r = fixed.columns[0], fixed.columns[1], work.x[0], work.pull[0]
    Q, W, beta = (
        square(work.covariance[6], span),
        _per_level(work.level[0], span, s),
        1.0 / work.features[0, 1],
    )
    total = _inverse_roots(_per_level(fixed.information, span, s), beta, Q, W)
    for j in range(span[LEVELS] - 1, -1, -1):
        at = span[START] + j * s
        for a in range(s):
            pull, own, standard = x[_u(at + a)], _u(at + a), 0.0
            for e in range(first[own], stop[own]):
                pull -= fixed.pulls[_u(e)] * x[_u(fixed.index[_u(e)])]
            x[own] = beta * pull
            for c in range(a + 1):
                standard += W[a, c, _u(j)] * x[_u(at + c)]
            r[own] = standard
        for c in range(s):
            weight = 0.0
            for a in range(c, s):
                weight += W[a, c, _u(j)] * (r[_u(at + a)] + z[_u(at + a)])
            x[_u(at + c)] = weight
    b, in_Q = view(x, span[START], s // q * span[LEVELS], q), square(work.covariance[7], span)
    for a in range(q):
        for c in range(q):
            in_Q[a, c] = -0.5 * _dot(b, a, c)
            total += in_Q[a, c] * Q[a, c]
    return total


@inline
def _u(place: int) -> Any:
    """Spare an index the test for being negative."""
    return np.uint64(place)


@loop
def _dot(b: Array, a: int, c: int) -> float:
    total = 0.0
    for j in range(len(b)):
        total += b[j, a] * b[j, c]
    return total


@inline
def _pull_levels(fixed: Fixed, work: Work, span: Array, s: int, q: int, out: Array) -> None:
    """Turn one grouping's gradient in its weights into those in z and in its pulls."""
    first, stop, x, in_x = fixed.columns[0], fixed.columns[1], work.x[0], work.x[1]
    Q, W, beta = (
        square(work.covariance[6], span),
        _per_level(work.level[0], span, s),
        1.0 / work.features[0, 1],
    )
    for j in range(span[LEVELS]):
        at = span[START] + j * s
        for a in range(s):
            slope, standard = in_x[_u(at + a)], 0.0
            for c in range(q):
                slope -= Q[a % q, c] * x[_u(at + a - a % q + c)]
            in_x[_u(at + a)] = slope
            for c in range(a + 1):
                standard += W[a, c, _u(j)] * in_x[_u(at + c)]
            out[_u(at + a)] = standard
        for c in range(s):
            in_pull, own = 0.0, _u(at + c)
            for a in range(c, s):
                in_pull += beta * W[a, c, _u(j)] * out[_u(at + a)]
            in_x[own] = in_pull
            for e in range(first[own], stop[own]):
                in_x[_u(fixed.index[_u(e)])] -= fixed.pulls[_u(e)] * in_pull


@loop
def _pull_precision(z: Array, fixed: Fixed, work: Work, span: Array, s: int, out: Array) -> float:
    """Pass one grouping's gradient on to Q. Return that in log beta."""
    q, levels, beta, in_beta = span[WIDTH], span[LEVELS], 1.0 / work.features[0, 1], 0.0
    W, B = _per_level(work.level[0], span, s), _per_level(work.level[1], span, s)
    h, in_Q = _per_level(fixed.information, span, s), square(work.covariance[7], span)
    z, out = view(z, span[START], levels, s), view(out, span[START], levels, s)
    r = view(work.pull[0], span[START], levels, s)
    # The gradient in A is -Wᵀ (Φ(z outᵀ + I) + out rᵀ) W, where Φ halves the diagonal and drops
    # what is above it.
    for a in range(s):
        for j in range(levels):
            in_beta += out[j, a] * r[j, a]
        for c in range(s):
            share, unit = (0.5, 0.5) if a == c else (1.0 * (a > c), 0.0)
            for b in range(c + 1):
                for j in range(levels):
                    inner = share * z[j, a] * out[j, c] + unit + out[j, a] * r[j, c]
                    B[a, b, j] += inner * W[c, b, j]
    for c in range(s):
        for b in range(s):
            total = 0.0
            for a in range(c, s):
                for j in range(levels):
                    total -= W[a, c, j] * B[a, b, j]
                    in_beta -= beta * W[a, c, j] * B[a, b, j] * h[c, b, j]
            if c // q == b // q:
                in_Q[c % q, b % q] += total
    return in_beta


@loop
def _pull_covariance(work: Work, span: Array, copies: int) -> None:
    """Turn the gradients in one Q and Σ into one in its theta."""
    own, q = work.covariance, span[WIDTH]
    L, in_L, Q, in_Q = (
        square(own[2], span),
        square(own[3], span),
        square(own[6], span),
        square(own[7], span),
    )
    in_Sigma, half = square(work.features[1, 2:], span), square(own[5], span)
    for a in range(q):
        for b in range(q):
            half[a, b] = 0.0
            for c in range(q):
                half[a, b] += Q[a, c] * in_Q[c, b]
    for a in range(q):
        for b in range(q):
            for c in range(q):
                in_Sigma[a, b] -= half[a, c] * Q[c, b]
    for a in range(q):
        for b in range(a + 1):
            in_L[a, b] = -copies * span[LEVELS] / L[a, a] if a == b else 0.0
            for c in range(q):
                in_L[a, b] += (in_Sigma[a, c] + in_Sigma[c, a]) * L[c, b]
    pull_factor(square(own[0], span), L, in_L, square(own[1], span))


def pull_back(d: int, copies: int, z_: Any, table: Any, buffer: Any, out_: Any) -> None:
    """Turn gradients in x and t into one in ``z``, with that of the result of `place`."""
    z, fixed = carray(z_, d), fixed_in(carray(table, (FIXED, 3), np.int64))
    work, out = work_in(carray(buffer, 1), fixed), carray(out_, d)
    features, in_features, in_x = work.features[0], work.features[1], work.x[1]
    t, in_t, moved = work.t[0], work.t[1], work.t[2]
    scales, count, entries, in_beta = fixed.scales, len(fixed.axes), fixed.entries.shape[1], 0.0
    for span in fixed.spans:
        s, q = copies * span[WIDTH], span[WIDTH]
        if s == 1:
            _pull_levels(fixed, work, span, 1, 1, out)
        elif s == q == 2:
            _pull_levels(fixed, work, span, 2, 2, out)
        else:
            _pull_levels(fixed, work, span, s, q, out)
        in_beta += _pull_precision(z, fixed, work, span, s, out)
    top = len(in_x) - 1 - count
    add_dots(fixed.dense, 0, in_x[:top], in_x[top:])
    in_features[:] = 0.0
    work.common[2] = 0.0
    add_dots(fixed.axes, 0, in_x[top:-1], work.common[2])
    for i in range(count):
        sd, variance, in_c = work.common[0, i], work.common[1, i], work.common[2, i]
        out[top + i], in_mean = in_c * sd, in_c * fixed.follows[i, 1] * sd * sd / variance
        in_precision = -sd * sd * (0.5 + 0.5 * in_c * sd * z[top + i] + in_mean)
        in_variance = -(in_precision / variance + in_mean) / variance
        for f in range(len(features)):
            in_features[f] += in_precision * fixed.shares[i, f]
            in_features[f] += in_variance * fixed.shares[count + i, f]
    in_beta -= in_features[1] * features[1]
    for span in fixed.spans:
        _pull_covariance(work, span, copies)
    for e in range(entries):
        if fixed.entries[0, e] >= 0:
            in_t[int(fixed.entries[0, e])] += fixed.entries[1, e] * work.covariance[1, e]
    for j in range(len(t)):
        slope = 1.0 + moved[j] if scales[j, FOLLOWED] == AS_SD else 1.0
        if scales[j, FOLLOWED] == AS_CORRELATION:
            slope = 1.0 - math.tanh(t[j]) ** 2
        for i in range(count):
            in_t[j] += work.common[2, i] * fixed.follows[i, 2 + j] * slope
        in_t[j] += scales[j, IN_BETA] * in_beta
        in_t[j] += scales[j, IN_ALPHA] * features[2 + entries + j] * in_features[2 + entries + j]
    for other in range(len(t)):
        out[top + count + other] = 0.0
        for j in range(len(t)):
            out[top + count + other] += scales[j, ROOT + other] * in_t[j]


@cache
def callbacks() -> tuple[Any, Any]:
    """Compile `place` and `pull_back` as C functions."""
    signature = types.void(types.int64, types.int64, DOUBLES, types.voidptr, DOUBLES, DOUBLES)
    return c_callback(signature, place), c_callback(signature, pull_back)


@compiled
def place_each(
    address: int, copies: int, z: Array, table: Array, buffer: Array, out: Array
) -> None:
    """Map points (points, z) to x followed by t, with the address of `place`."""
    work = work_in(buffer, fixed_in(table))
    x, t = work.x[0, :-1], work.t[0]
    for s in range(len(z)):
        call(address, (z.shape[1], copies, z[s], table, buffer, buffer))
        for i in range(z.shape[1]):
            out[s, i] = x[i] if i < len(x) else t[i - len(x)]
