"""What the compiled moves of one chain read and write, and the functions that they call."""

import math
from typing import Any, NamedTuple

import numpy as np
from numba.extending import get_cython_function_address

from bayeslin.numerics.foreign import call
from bayeslin.numerics.jit import lean_loop
from bayeslin.numerics.kernel import Kernel, derivatives_callback
from bayeslin.numerics.products import add_product
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import log_prior
from bayeslin.priors.scales import TERMS

NORMAL, STUDENT_T, LAPLACE, HORSESHOE = range(4)
LIKELIHOOD, SYRK, POTRF, POTRS, POTRI = range(5)


class Model(NamedTuple):
    """A `Mixture`, with the weights in the order of their ``owner``, a place in ``t`` or -1.

    Each weight has a ``law`` for its local variance, a Student-t's ``nu``, and the horseshoe's
    ``slab``: its precision when the last of ``t`` is 0. ``known`` holds the family's scales, and
    below them their places in ``t``. ``table`` is for `log_prior`, and ``sizes`` counts the
    predictors and the rows. ``functions`` has addresses, so that the moves are compiled once for
    all families. The three integers are places in ``t``, or -1. ``exact`` says that the log
    likelihood is quadratic in the weights.
    """

    Z: Any
    offset: Any
    vectors: Any
    law: Any
    owner: Any
    nu: Any
    slab: Any
    known: Any
    table: Any
    sizes: Any
    functions: Any
    first_of_blocks: int
    tau: int
    noise: int
    exact: bool


class Metric(NamedTuple):
    """The likelihood's typical curvature, at a ``noise`` of 1.

    ``bend`` is in each ``eta``, and ``information`` in each weight alone. In all weights it is
    ``root rootᵀ``, which is ``gram`` if the data are not wide. Under Gaussian noise the likelihood
    is that of the least squares of ``aim - u @ root``. ``twins`` lists pairs of the horseshoe's
    columns that correlate, each with the sign. ``share`` is about that of its weights that the data
    see at any time, and a round has so many ``sweeps``.
    """

    bend: Any
    information: Any
    root: Any
    gram: Any
    aim: Any
    twins: Any
    share: float
    sweeps: int


class Point(NamedTuple):
    """Where a chain stands. ``value`` is the log likelihood and ``slope`` its slope in ``eta``.

    Both end in spare room. ``scales`` are all of the family's, and ``factors`` is the precision
    that each of ``t`` sets, and last a 1. `derive` finds those two. ``work`` is for `log_prior`.
    """

    u: Any
    t: Any
    precision: Any
    eta: Any
    slope: Any
    value: Any
    scales: Any
    factors: Any
    work: Any


def functions_for(kernel: Kernel) -> Array:
    """Return the addresses of the log likelihood, and of SciPy's BLAS and LAPACK."""
    names = [("blas", "dsyrk"), ("lapack", "dpotrf"), ("lapack", "dpotrs"), ("lapack", "dpotri")]
    found = (get_cython_function_address(f"scipy.linalg.cython_{m}", name) for m, name in names)
    return np.array([derivatives_callback(kernel).address, *found], np.int64)


@lean_loop
def copy_to(source: Array, out: Array) -> None:
    """``out[:] = source``, which Numba would take long to compile and to run."""
    for i in range(len(out)):
        out[i] = source[i]


@lean_loop
def copy_likelihood(source: Point, out: Point) -> None:
    """Copy ``eta``, and what `score` found there."""
    copy_to(source.eta, out.eta)
    copy_to(source.slope, out.slope[: len(out.eta)])
    out.value[0] = source.value[0]


@lean_loop
def move_to(source: Point, out: Point) -> None:
    """Copy one point to another."""
    copy_to(source.u, out.u)
    copy_to(source.t, out.t)
    copy_to(source.precision, out.precision)
    copy_likelihood(source, out)
    copy_to(source.scales, out.scales)
    copy_to(source.factors, out.factors)


@lean_loop
def derive(model: Model, local: Array, at: Point) -> None:
    """Find all that the scales set: the family's own, and the weights' prior precision."""
    known, t, factors = model.known, at.t, at.factors
    for j in range(len(at.scales)):
        at.scales[j] = known[0, j] if known[1, j] < 0 else math.exp(t[int(known[1, j])])
    for j in range(len(factors)):
        factors[j] = math.exp(model.table[j, TERMS] * t[j]) if j < len(t) else 1.0
    slab = factors[len(t) - 1]
    for j in range(len(local)):
        at.precision[j] = factors[model.owner[j]]
    for j in range(len(local)):
        at.precision[j] = at.precision[j] / local[j] + slab * model.slab[j]


@lean_loop
def score(model: Model, at: Point) -> None:
    """Find the log likelihood at ``eta``, and its slope."""
    k, n, y, m, f = (
        model.sizes[0],
        model.sizes[1],
        model.vectors[0],
        model.vectors[1],
        model.vectors[2],
    )
    at.value[:] = 0.0
    call(model.functions[LIKELIHOOD], (k, n, at.eta, y, m, f, at.scales, at.slope, at.value))


@lean_loop
def predict(model: Model, at: Point) -> None:
    """Find ``eta`` from the weights, and `score` it."""
    copy_to(model.offset, at.eta)
    add_product(at.u, model.Z, 0, at.eta)
    score(model, at)


@lean_loop
def noise_precision(model: Model, at: Point) -> float:
    """Return the factor on the `Metric`."""
    return at.factors[model.noise]


@lean_loop
def log_prior_of_scales(model: Model, at: Point) -> float:
    """Return the log density of ``t``."""
    return log_prior(at.t[:0], at.t, at.work, model.table, at.work)
