"""Products of a vector with a matrix, for compiled loops."""

from bayeslin.numerics.jit import loop
from bayeslin.numerics.rows import Array


@loop
def add_product(a: Array, B: Array, start: int, out: Array) -> None:
    """``out += a @ B[:, start : start + len(out)]``, four rows of B at a time."""
    n, whole = len(out), len(a) - len(a) % 4
    for j in range(0, whole, 4):
        b0, b1 = B[j, start : start + n], B[j + 1, start : start + n]
        b2, b3 = B[j + 2, start : start + n], B[j + 3, start : start + n]
        a0, a1, a2, a3 = a[j], a[j + 1], a[j + 2], a[j + 3]
        for i in range(n):
            out[i] += a0 * b0[i] + a1 * b1[i] + a2 * b2[i] + a3 * b3[i]
    for j in range(whole, len(a)):
        b0, a0 = B[j, start : start + n], a[j]
        for i in range(n):
            out[i] += a0 * b0[i]


@loop
def add_dots(B: Array, start: int, g: Array, out: Array) -> None:
    """``out += B[:, start : start + len(g)] @ g``, four rows of B at a time."""
    n, whole = len(g), len(out) - len(out) % 4
    for j in range(0, whole, 4):
        b0, b1 = B[j, start : start + n], B[j + 1, start : start + n]
        b2, b3 = B[j + 2, start : start + n], B[j + 3, start : start + n]
        s0 = s1 = s2 = s3 = 0.0
        for i in range(n):
            s0 += b0[i] * g[i]
            s1 += b1[i] * g[i]
            s2 += b2[i] * g[i]
            s3 += b3[i] * g[i]
        out[j] += s0
        out[j + 1] += s1
        out[j + 2] += s2
        out[j + 3] += s3
    for j in range(whole, len(out)):
        b0, s0 = B[j, start : start + n], 0.0
        for i in range(n):
            s0 += b0[i] * g[i]
        out[j] += s0
