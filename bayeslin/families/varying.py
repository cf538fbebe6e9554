"""Parameters that have formulas: the log of each is one more linear predictor.

Such a parameter keeps its place among the scales, as a known one that each row overwrites.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.families.family import Family
from bayeslin.numerics.jit import inline, loop
from bayeslin.numerics.kernel import Kernel, add_slopes, weighted_gram
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import exp, like
from bayeslin.numerics.terms import Terms, named


def _loops(places: tuple[int, ...]) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Return a kernel's ``values`` and ``derivatives``. The latter is `Kernel.differenced`."""

    @inline
    def own_scales(scales: Terms, eta: Array, i: int) -> Terms:
        for k in range(len(places)):
            scales = tuple_setitem(scales, places[k], exp(np.float64(eta[1 + k, i])))
        return scales

    def values(
        density: Any, eta: Array, y: Array, m: Array, f: Array, scales: Terms, out: Array, _: Array
    ) -> float:
        total = like(f[0], 0)
        for i in range(len(y)):
            out[i] = value = like(
                total, density(eta[0, i], y[i], m[i], *own_scales(scales, eta, i))[0]
            )
            total += f[i] * value
        return total

    def derivatives(
        density: Any,
        eta: Array,
        y: Array,
        m: Array,
        f: Array,
        scales: Terms,
        sums: Terms,
        out: Array,
    ) -> tuple[float, Terms]:
        total = 0.0
        for i in range(len(y)):
            terms = density(eta[0, i], y[i], m[i], *own_scales(scales, eta, i))
            out[0, i], out[1 + len(places), i] = f[i] * terms[1], f[i] * terms[2]
            for k in range(len(places)):
                out[1 + k, i] = f[i] * terms[3 + places[k]]
            total += f[i] * terms[0]
            sums = add_slopes(sums, f[i], terms)
        return total, sums

    return loop(named(values, *places)), loop(named(derivatives, *places))


def _bend(size: int, bends: Array, _f: Array, _contrasts: Any) -> Array:
    """Unpack the upper triangles, which come a column at a time."""
    low, high = np.minimum.outer(*2 * [np.arange(size)]), np.maximum.outer(*2 * [np.arange(size)])
    return bends[high * (high + 1) // 2 + low]


def _gram(size: int, Xt: Array, bends: Array, f: Array, many: bool) -> Array:
    blocks = [weighted_gram(Xt, bend, many) for bend in bends[: size * (size + 1) // 2]]
    return np.block([list(row) for row in _bend(size, np.array(blocks), f, None)])


def with_formulas(family: Family, names: tuple[str, ...]) -> Family:
    """Return the family in which these parameters vary by row."""
    valid = [parameter.name for parameter in family.parameters if not family.for_classes]
    for name in (name for name in names if name not in valid):
        raise BayeslinError(
            f"There is a formula for {name!r}, but the parameters that the family {family.name!r} "
            f"lets vary are {listed(valid)}.{suggestion(name, valid)}"
            + ' Add zeros="inflated" or zeros="hurdle".'
            * (name == "zero_prob")
        )
    size, loops = 1 + len(names), _loops(tuple(map(valid.index, names)))

    def wrapped(own: Kernel) -> Kernel:
        own = own._replace(gram=partial(_gram, size), bend=partial(_bend, size), parts=None)
        return own._replace(values=loops[0], derivatives=loops[1], differenced=True)

    return replace(
        family,
        kernels={link: wrapped(own) for link, own in family.kernels.items()},
        predictors=("mu", *names),
        conjugate=False,
        log_concave=False,
    )
