"""Design matrices against formulaic's, and the bases against their formulas."""

import formulaic
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit

import bayeslin as bl
from tests.helpers import table


def matrix(terms, data=None, **options):
    return bl.LinearRegression(
        f"real ~ {terms}", table() if data is None else data, **options
    ).design_matrix


@pytest.mark.parametrize(
    "terms",
    [
        "x * g",
        "0 + g + binary",
        "g:binary",
        "0 + g:binary:kind",
        "x:g + x:binary + g:binary",
        "g * binary * kind",
        "g:binary:kind + g",
        "kind + g:binary:kind:x + x",
        "(x + z + g)**2 - x:z",
        "g / x",
        "C(f) + np.log(z) + I(x ** 2) + {x * z} + I(x > 0)",
        "C(g, contr.treatment('b')) + C(kind, levels=['w', 'u', 'v'])",
        "poly(x, 3) * g + poly(z, 2, raw=True)",
        "bs(x, df=6) + bs(z, knots=[2], degree=2)",
        "scale(x):center(z) + scale(log(z))",
    ],
)
def test_names_and_values_are_formulaics(terms):
    expected, found = formulaic.model_matrix(terms, table()), matrix(terms)
    assert list(found["coef"].values) == list(expected.columns)
    assert_allclose(found, expected.to_numpy(float), atol=1e-11)


def test_bases_follow_their_formulas():
    data = table()
    x = data["x"].to_numpy()[:, None]
    centres, spacing = np.linspace(x.min(), x.max(), 4, retstep=True)
    assert_allclose(matrix("0 + rbf(x, 4)"), np.exp(-((x - centres) ** 2) / (2 * spacing**2)))
    assert_allclose(matrix("0 + sigmoid(x, n=4)"), expit((x - centres) / spacing))
    waves = [wave(2 * np.pi * k * x / 7) for k in (1, 2) for wave in (np.sin, np.cos)]
    assert_allclose(matrix("0 + fourier(x, 2, period=7)"), np.hstack(waves))
    expected = np.exp(-((data["x"] - 1) ** 2 + (data["z"] + 2) ** 2) / 18)
    assert_allclose(matrix("0 + rbf(x, z, centers=[[1, -2]], width=3)")[:, 0], expected)


def test_dot_leaves_out_the_response_weights_and_offset():
    found = matrix(".", table()[["real", "x", "g", "f", "z"]], weights="f", offset="log(z)")
    assert list(found["coef"].values) == ["Intercept", "x", "g[T.b]", "g[T.c]"]


def test_comparisons_and_where():
    data = table()
    found = matrix("0 + I((g == 'a') & (x > 0)) + np.where(z > 2, x, -1)")
    assert_allclose(
        found, np.column_stack([(data.g == "a") & (data.x > 0), np.where(data.z > 2, data.x, -1)])
    )


def test_a_function_that_looks_at_other_rows_is_refused():
    with pytest.raises(bl.BayeslinError, match="not row-wise"):
        matrix("demean(x)", functions={"demean": lambda x: x - x.mean()})
