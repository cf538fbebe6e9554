"""The log posterior in a `Whitening`'s coordinates and its gradient, as one C function.

As in `bayeslin.samplers.gradient`, the function finds its arrays through a table of addresses.
"""

from functools import cache
from typing import Any

import numpy as np
from numba import carray

from bayeslin.groups.maps import callbacks
from bayeslin.groups.multilevel import Multilevel
from bayeslin.groups.sums import Sums
from bayeslin.groups.whitening import Whitening
from bayeslin.groups.work import CODES, START, VALUES, WIDTH, Work, fixed_in, room, work_in
from bayeslin.numerics.foreign import array_at, call, integers_at, view
from bayeslin.numerics.jit import c_callback, loop
from bayeslin.numerics.kernel import derivatives_callback
from bayeslin.numerics.products import add_dots, add_product
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import log_prior
from bayeslin.priors.groups import pair_log_prior
from bayeslin.priors.scales import TERMS
from bayeslin.samplers.gradient import LOG_DENSITY, add_scale_slopes, family_scales

_CACHED_LEVELS = 20_000
_BLOCK = 512  # rows that stay in the cache between the two products
_X, _Z, _CODES, _VECTORS, _CONTRASTS, _TO_U, _KINDS, _TABLE, _KNOWN, _SHAPES = range(11, 21)
_PLAN, _FUNCTIONS = 21, 22


def _plan(model: Multilevel) -> Array:
    """Return a row for each contrast or named predictor.

    It has the place of its common weights, its first column, their number and its row of the
    offsets; then for each grouping, the place of its weights within a level's, or -1.
    """
    reads, p = model.target.layout.reads, model.target.prior.size
    if len(reads) == 1:
        return np.array([[r * p, 0, p, 0, *(r * model.widths)] for r in range(model.copies)])
    return np.array(
        [
            [own.argmax(), own.argmax(), own.sum(), r, *(-(b.predictor != r) for b in model.blocks)]
            for r, own in enumerate(reads)
        ],
        np.int64,
    )


def arrays_for(whitening: Whitening, sums: Sums) -> list[Array]:
    """Return the arrays that the function reads, in the order of the table."""
    model, target, layout = sums.model, sums.model.target, sums.model.target.layout
    to_u = np.kron(np.eye(model.copies), target.frame.to_u)
    order = np.arange(len(sums.y))
    if model.n_levels < _CACHED_LEVELS:  # so that no row's sum waits for that of the row before
        np.random.default_rng(0).shuffle(order)
    numbers = [
        np.array([sums.y, sums.beside, sums.frequency, *sums.offset])[:, order],
        layout.contrasts,
        np.vstack([to_u.T, -to_u @ model.guess]),
        target.kinds,
        np.reshape(
            [[*scale.terms(True), scale.exponent] for scale in model.scales], (-1, TERMS + 1)
        ),
        layout.scale_table,
        model.shapes[None],
    ]
    codes = np.array([own.codes for own in sums.rows.groups], np.int64).reshape(-1, len(order))
    codes *= model.copies * model.widths[:, None]
    arrays = [
        *whitening.fixed,
        *(own[:, order] for own in (sums.X, np.vstack([sums.X[:0], *sums.Z]), codes)),
        *(a.astype(float) for a in numbers),
        _plan(model),
        np.array([own.address for own in (derivatives_callback(target.kernel), *callbacks())]),
    ]
    return [np.ascontiguousarray(np.atleast_2d(array)) for array in arrays]


@loop
def _mix(matrix: Array, rows: Array, out: Array) -> None:
    for k in range(len(matrix)):
        out[k] = 0.0
        for r in range(matrix.shape[1]):
            for i in range(out.shape[1]):
                out[k, i] += matrix[k, r] * rows[r, i]


@loop
def _add_likelihood(kernel: int, table: Array, spans: Array, work: Work, family: Array) -> None:
    """``family`` has a row for its scales, and one for the kernel's sums."""
    X, Z, codes = array_at(table, _X), array_at(table, _Z), integers_at(table, _CODES)
    vectors, contrasts = array_at(table, _VECTORS), array_at(table, _CONTRASTS)
    x, in_x = work.x[0], work.x[1]  # unpacked, they would lose their layout and not vectorise
    plan, classes = integers_at(table, _PLAN), len(contrasts)
    m, top, mixing = len(plan), len(x) - 1 - contrasts.shape[1] * len(X), len(plan) < classes
    buffer = np.empty((m + 4 * classes) * _BLOCK)
    for start in range(0, X.shape[1], _BLOCK):
        n = min(_BLOCK, X.shape[1] - start)
        both, some = view(buffer, 0, m + 4 * classes, n), slice(start, start + n)
        own, out = both[:m], both[m + classes :]
        for r in range(m):
            eta, offset, at, first, p = (
                own[r],
                vectors[3 + plan[r, 3], some],
                top + plan[r, 0],
                plan[r, 1],
                plan[r, 2],
            )
            for i in range(n):
                eta[i] = offset[i]
            add_product(x[at : at + p], X[first : first + p], start, eta)
            for span in spans:
                level, within = codes[span[CODES], some], plan[r, 4 + span[CODES]]
                for a in range(span[WIDTH] if within >= 0 else 0):
                    b, values = x[span[START] + within + a :], Z[span[VALUES] + a, some]
                    for i in range(n):
                        eta[i] += values[i] * b[np.uint64(level[i])]
        if mixing:
            _mix(contrasts, own, both[m : m + classes])
        linear = both[m : m + classes] if mixing else own
        y, beside, f = vectors[0, some], vectors[1, some], vectors[2, some]
        call(kernel, (classes, n, linear, y, beside, f, family[0], out, family[1]))
        if mixing:
            _mix(contrasts.T, out, own)
        for r in range(m):
            slope, at, first, p = (
                own[r] if mixing else out[r],
                top + plan[r, 0],
                plan[r, 1],
                plan[r, 2],
            )
            add_dots(X[first : first + p], start, slope, in_x[at : at + p])
            for span in spans:
                level, within = codes[span[CODES], some], plan[r, 4 + span[CODES]]
                for a in range(span[WIDTH] if within >= 0 else 0):
                    b, values = in_x[span[START] + within + a :], Z[span[VALUES] + a, some]
                    for i in range(n):
                        b[np.uint64(level[i])] += values[i] * slope[i]
    buffer[0] = 0.0  # a last use, which keeps the buffer alive for its views


@loop
def _log_prior(table: Array, work: Work) -> float:
    """Add the gradients of the priors of the common weights and of t, and return their value."""
    to_u, terms, shapes = (
        array_at(table, _TO_U),
        array_at(table, _TABLE),
        array_at(table, _SHAPES)[0],
    )
    x, in_x, t, in_t, n = work.x[0], work.x[1], work.t[0], work.t[1], to_u.shape[1]
    u, out = np.zeros(n), np.empty((3, n + len(terms)))
    add_product(x[len(x) - 1 - n :], to_u, 0, u)
    total = log_prior(u, t[: len(terms)], array_at(table, _KINDS), terms, out)
    add_dots(to_u, 0, out[0, :n], in_x[len(x) - 1 - n :])
    for j in range(len(terms)):
        in_t[j] = out[0, n + j]
    for j in range(len(shapes)):
        value, in_t[len(terms) + j] = pair_log_prior(t[len(terms) + j], shapes[j])
        total += value
    return total


@cache
def log_density_callback() -> Any:
    """Compile nutpie's ``logp(dimension, z, gradient, value, table) -> status``."""

    def logp(dimension: Any, z_: Any, gradient_: Any, value_: Any, table_: Any) -> int:
        table, d = carray(table_, (_FUNCTIONS + 1, 3), np.int64), int(np.int64(dimension))
        z, gradient, fixed = carray(z_, (d,)), carray(gradient_, (d,)), fixed_in(table)
        kernel, place, pull_back = integers_at(table, _FUNCTIONS)[0]
        known, copies, size = array_at(table, _KNOWN), table[_CONTRASTS, 2], room(fixed)
        buffer = np.zeros(size + 2 * (known.shape[1] + 1))
        work, own = work_in(buffer, fixed), view(buffer, size, 2, known.shape[1] + 1)

        call(place, (d, copies, z, table, buffer, gradient))
        total = buffer[0] + _log_prior(table, work)
        family_scales(known, work.t[0], own[0])
        _add_likelihood(kernel, table, fixed.spans, work, own)
        add_scale_slopes(known, own[1], work.t[1])
        value_[0] = total = total + own[1, 0]
        call(pull_back, (d, copies, z, table, buffer, gradient))
        for i in range(d):
            total += gradient[i]
        # This last use keeps the buffer alive for its views. nutpie takes 4 as a divergence.
        return 0 if np.isfinite(total + buffer[0]) else 4

    return c_callback(LOG_DENSITY, logp)
