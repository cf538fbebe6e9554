"""Data as people type, save and convert it: the same result, or a message that names the cause."""

import io
from decimal import Decimal

import formulaic
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import build, table, w


def refused(pattern):
    return pytest.raises(bl.BayeslinError, match=pattern)


@pytest.mark.parametrize("cell", ["#REF!", "#DIV/0!", "#NAME?", "#N/A", "#WERT!", "Err:502"])
@pytest.mark.parametrize("formula", ["real ~ g", "real ~ C(g)", "g ~ x"])
@pytest.mark.parametrize("dtype", [object, "category"])
def test_a_spreadsheet_error_is_named(cell, formula, dtype):
    data = table().astype({"g": object})
    data.loc[17, "g"] = cell
    with pytest.raises(bl.BayeslinError) as caught:
        bl.GLM(
            formula, data.astype({"g": dtype}), "categorical" if formula[0] == "g" else "gaussian"
        )
    assert f"{cell!r} in 1 row (index 17)" in str(caught.value)


def test_levels_may_start_with_a_hash():
    data = table().replace({"a": "#1", "b": "#ff0000", "c": "#tag"})
    assert_allclose(w(build("linear", data).find_MLE()), w(build("linear").find_MLE()))


@pytest.mark.parametrize("fit", ["find_MAP", "find_MLE", "sample"])
def test_a_baseline_of_one_row(fit):
    data = table()
    data.loc[5, "g"] = "?"
    with pytest.warns(bl.BayeslinWarning, match=r"baseline of 'g', '\?', has one row"):
        getattr(build("linear", data), fit)()


IDS = 10**17 + table()["f"].to_numpy()


@pytest.mark.parametrize(
    "make",
    [
        lambda d: d.assign(id=IDS),
        lambda d: d.assign(id=pd.array([None, *IDS[1:]], "Int64")),
        lambda d: d.assign(id=[Decimal(int(v)) for v in IDS]),
        lambda d: {"real": d["real"].to_numpy(), "id": [None, *IDS[1:].tolist()]},
        lambda d: pa.table({"real": d["real"].to_numpy(), "id": [None, *IDS[1:].tolist()]}),
        lambda d: pl.DataFrame(
            {"real": d["real"].to_numpy(), "id": pl.Series(IDS).cast(pl.Int128)}
        ),
    ],
)
def test_large_integers_keep_their_digits(make, tmp_path):
    data = table()
    model = bl.LinearRegression("real ~ C(id)", make(data), missing="drop")
    means = data[120 - model.n_rows :].groupby("f")["real"].mean().to_numpy()
    model.find_MLE().save(tmp_path / "fit.nc")
    fit = bl.load(tmp_path / "fit.nc")
    assert_allclose(fit.predict({"id": 10**17 + np.arange(1, 4)})["estimate"], means)
    assert_allclose(bl.effects(fit, "id")["estimate"], means[1:] - means[0])


def test_large_integers_are_still_numbers():
    data = table().assign(t=lambda d: (1e18 + 1e16 * d["x"]).astype(int))
    assert_allclose(
        w(build("linear", data, "t").find_MLE())[1] * 1e16,
        w(build("linear", data, "x").find_MLE())[1],
    )


@pytest.mark.parametrize("order", [["c", "a", "b"], [3, 1, 2]])
def test_an_arrow_table_keeps_its_categories_and_index(order):
    data = table().set_axis([f"row {i}" for i in range(120)])
    data["g"] = pd.Categorical(data["g" if "a" in order else "f"], order)
    data = data[["real", "x", "g"]]
    expected, found = (
        bl.LinearRegression("real ~ .", t).find_MLE() for t in (data, pa.table(data))
    )
    assert found.summary().equals(expected.summary())
    assert found.predict(data).equals(expected.predict(pa.table(data)))


def test_arrow_dictionaries_of_integers_without_pandas():
    data = table()
    arrow = pa.table(
        {"real": data["real"].to_numpy(), "f": pa.array(data["f"]).dictionary_encode()}
    )
    fit = bl.LinearRegression("real ~ f", arrow).find_MLE()
    assert_allclose(fit.predict({"f": [1, 2, 3]})["estimate"], data.groupby("f")["real"].mean())


@pytest.mark.parametrize(
    "term",
    [
        "scale(z, False)",
        "scale(z, True, False)",
        "scale(z, 1.5, 2)",
        "scale(z, ddof=0)",
        "I(b & (z > 2))",
        "I(~b)",
    ],
)
def test_terms_mean_what_they_do_in_formulaic(term):
    data = table().assign(b=lambda d: d["x"] > 0)
    expected = formulaic.model_matrix(term, data).to_numpy(float)
    assert_allclose(bl.LinearRegression(f"real ~ {term}", data).design_matrix, expected)


@pytest.mark.parametrize("term", ["I(m & 1)", "I(m | 2)", "I(~m)"])
def test_bit_operations_are_refused(term):
    with refused("truth values"):
        bl.LinearRegression(f"real ~ {term}", table())


def test_a_flag_with_gaps_is_still_a_flag():
    data = table().assign(b=lambda d: pd.array([None, *(d["z"][1:] > 2)], "boolean"))
    fit = bl.GaussianClassifier("kind ~ x + b", data, missing="drop").find_MAP()
    assert list(fit.params["level"].values) == ["b[False]", "b[True]"]


@pytest.mark.parametrize("offset", ["holders", "0 * z + 1000"])
def test_an_exposure_without_its_log(offset):
    model = bl.GLM("count ~ x", table().eval("holders = 300 * m"), "poisson", offset=offset)
    for fit in (model.find_MAP, model.find_MLE, model.sample):
        with refused(r"offset='log\("):
            fit()


def test_genotypes_are_first_advised_to_be_listed():
    data = table().replace({"a": "AA", "b": "Aa", "c": "aa"})
    with refused(r"mark\. If they are distinct, list them: C\(g, levels=\['AA', 'Aa', 'aa'\]\)"):
        build("linear", data)


def test_a_response_read_as_text_is_not_advised_to_be_a_category():
    with refused("to_numeric") as caught:
        build("linear", table().astype({"real": str}))
    assert "C(" not in str(caught.value)


def test_a_row_of_units():
    text = "y,x,g\nkg,cm,\n" + "".join(f"{i}.5,{i * i},{'ab'[i % 2]}\n" for i in range(12))
    for missing in ("raise", "drop"):
        with refused(r"skiprows=\[1\]"):
            bl.LinearRegression("y ~ x + g", pd.read_csv(io.StringIO(text)), missing=missing)


@pytest.mark.parametrize(
    "cls", [bl.GaussianClassifier, bl.SoftmaxRegression, bl.LeastSquaresClassifier]
)
def test_a_class_without_rows_is_named(cls):
    model = cls("C(kind, levels=['u', 'v', 'w', 'none']) ~ x", table())
    with pytest.warns(bl.BayeslinWarning, match="no rows in the class 'none'"):
        model.find_MAP() if model.probabilistic else model.fit()
    if cls is bl.GaussianClassifier:
        with refused("no rows in the class 'none'"):
            model.find_MLE()
