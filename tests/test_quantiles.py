"""Quantiles by counting equal those by sorting."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayeslin.numerics.quantiles import quantiles

SHARES = np.array([0, 0.025, 0.055, 0.5, 0.945, 1])


@pytest.mark.parametrize("n", [1, 2, 3, 41, 4000])
def test_quantiles_equal_numpys(n):
    rng = np.random.default_rng(n)
    rows = [rng.normal(size=n), rng.poisson(1, n), np.arange(n), np.ones(n), rng.lognormal(0, 9, n)]
    values = np.array([rows, np.negative(rows)], float)
    assert_allclose(quantiles(values, SHARES), np.quantile(values, SHARES, axis=-1), rtol=1e-9)


def test_infinities_keep_their_rank_and_nan_is_the_greatest():
    values = np.array([[np.inf, 2, -np.inf, np.nan, 1], [np.nan] * 5])
    assert_array_equal(quantiles(values, np.linspace(0, 1, 5)).T, np.sort(values))
