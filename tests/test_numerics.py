"""The compiled special functions and the moments, against NumPy and SciPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special

from bayeslin.numerics import simd
from bayeslin.numerics.kernel import weighted_gram
from bayeslin.numerics.moments import Moments
from bayeslin.numerics.parallel import thread_map

POSITIVE = np.geomspace(1e-200, 1e200, 4001)
ORDINARY = np.linspace(0.001, 40, 4001)
SIGNED = np.r_[np.linspace(-700, 700, 4001), 10.0 ** -np.arange(1, 30), -ORDINARY]


@pytest.mark.parametrize(
    ("ours", "theirs", "x"),
    [
        (simd.exp, np.exp, SIGNED),
        (simd.expm1, np.expm1, SIGNED),
        (simd.log, np.log, np.r_[POSITIVE, ORDINARY]),
        (simd.log1p_near, np.log1p, np.r_[np.linspace(-0.5, 1, 4001), 1e-30]),
        (simd.log1p, np.log1p, np.r_[POSITIVE, ORDINARY - 1]),
        (
            simd.mills_ratio,
            lambda x: special.erfcx(x / 2**0.5) * (np.pi / 2) ** 0.5,
            np.r_[POSITIVE, ORDINARY],
        ),
    ],
)
def test_special_functions(ours, theirs, x):
    each = numba.njit(lambda values: [ours(value) for value in values])
    assert_allclose(each(x), theirs(x), rtol=3e-14)
    assert np.isnan(each(np.array([np.nan]))).all()


@pytest.mark.parametrize(
    ("ours", "theirs", "x"),
    [
        (simd.exp, np.exp, np.linspace(-80, 80, 4001)),
        (simd.expm1, np.expm1, np.r_[np.linspace(-80, 80, 4001), 1e-20]),
        (simd.log, np.log, np.r_[np.geomspace(1e-30, 1e30, 4001), ORDINARY]),
        (simd.log1p_near, np.log1p, np.linspace(-0.5, 1, 4001)),
        (simd.log1p, np.log1p, np.r_[np.geomspace(1e-30, 1e30, 4001), ORDINARY - 1]),
        (simd.mills_ratio, lambda x: special.erfcx(x / 2**0.5) * (np.pi / 2) ** 0.5, ORDINARY),
    ],
)
def test_special_functions_in_single_precision(ours, theirs, x):
    x = x.astype(np.float32)
    found = numba.njit(lambda values: np.array([ours(value) for value in values]))(x)
    assert found.dtype == np.float32
    assert_allclose(found, theirs(x.astype(float)), rtol=8 * np.finfo(np.float32).eps)


@pytest.mark.parametrize(("p", "rows"), [(1, 1), (4, 512), (7, 1300), (101, 50)])
@pytest.mark.parametrize("least", [0, -1])
def test_weighted_gram(p, rows, least):
    rng = np.random.default_rng(0)
    Xt, bend = rng.normal(size=(p, rows + 3))[:, 3:], rng.uniform(least, 1, rows)
    expected = np.einsum("i,ji,ki->jk", bend, Xt, Xt)
    assert_allclose(weighted_gram(Xt, bend, tiled=True), expected, atol=1e-12 * rows)


def test_log_gamma():
    x = np.r_[np.geomspace(1e-12, 1e12, 2001), ORDINARY]
    rest, slope = np.array(numba.njit(lambda values: [simd.stirling(v) for v in values])(x)).T
    assert_allclose((x - 0.5) * np.log(x) - x + rest, special.gammaln(x), rtol=1e-14, atol=1e-13)
    assert_allclose(np.log(x) - 0.5 / x + slope, special.digamma(x), rtol=1e-14, atol=1e-13)


def test_a_rising_factorial_at_any_size():
    x = np.geomspace(1e-9, 1e30, 500)
    value, slope = np.array(
        numba.njit(lambda values: [simd.log_rising(v, 3.0) for v in values])(x)
    ).T
    assert_allclose(value, np.log(x * (x + 1) * (x + 2)), rtol=1e-14, atol=1e-13)
    assert_allclose(slope, 1 / x + 1 / (x + 1) + 1 / (x + 2), rtol=1e-12)


@pytest.mark.parametrize("closeness", [1.0, 1e-9])
def test_moments_merge_by_gram_matrix_and_by_qr(closeness):
    rng = np.random.default_rng(0)
    X, f = rng.normal(size=(300_000, 3)), rng.integers(1, 4, 300_000) + 0.0
    X[:, 1] = X[:, 0] + closeness * X[:, 1]
    parts = [
        Moments.of(X[s, :2], X[s, 2:], f[s]) for s in (slice(0, 2), slice(2, 2), slice(2, None))
    ]
    merged, centred = Moments.merge(parts), np.sqrt(f)[:, None] * (X - f @ X / f.sum())
    assert_allclose(merged.mean, f @ X / f.sum())
    assert_allclose(
        *(np.linalg.svd(a, compute_uv=False) for a in (merged.root, centred)), rtol=1e-6
    )


def test_a_failing_task_stops_the_rest():
    started = []

    def task(number):
        started.append(number)
        return 1 / (number - 3)

    with pytest.raises(ZeroDivisionError):
        thread_map(task, range(10**6))
    assert len(started) < 10**6
