"""Comparisons such as status == 'alive', with values that the column does not hold as written."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import bayeslin as bl
from tests.helpers import table

DATA = table(40).assign(
    status=["alive"] * 10 + ["dead"] * 30, c=[1] * 10 + [0] * 30, flag=[True] * 10 + [False] * 30
)
PADDED = DATA.assign(status=["alive "] * 3 + ["alive"] * 7 + ["dead"] * 30)
USES = {
    "censored": ("real ~ x", {"censored": "{}"}),
    "weights": ("real ~ x", {"weights": "{}"}),
    "offset": ("real ~ x", {"offset": "2 * ({})"}),
    "predictor": ("real ~ I({})", {}),
    "transform": ("real ~ center(where({}, x, z))", {}),
    "response": ("I({}) ~ x", {}),
    "sigma": ("real ~ x; sigma ~ I({})", {}),
    "group": ("real ~ (1 | g:I({}))", {}),
}


def build_model(use, comparison, data=DATA):
    formula, options = USES[use]
    options = {name: text.format(comparison) for name, text in options.items()}
    functions = {"upper": lambda values: [value.upper() for value in values]}
    return bl.GLM(formula.format(comparison), data, functions=functions, **options)


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize(
    ("comparison", "data", "values"),
    [
        ("status == 'Alive'", DATA, "'alive', 'dead'"),
        ("'censored' != status", DATA, "'alive', 'dead'"),
        ("status == 'alive'", PADDED, "'alive', 'alive ', 'dead'"),
        ("upper(status) == 'living'", DATA, "'ALIVE', 'DEAD'"),
        ("c == '1'", DATA, "0, 1"),
        ("flag == 'yes'", DATA, "False, True"),
    ],
)
def test_a_mismatch_is_refused_with_the_values(use, comparison, data, values):
    with pytest.raises(bl.BayeslinError, match=f"Its values are {values}"):
        build_model(use, comparison, data)


def test_a_censoring_code_that_no_row_has_warns():
    with pytest.warns(bl.BayeslinWarning, match="never equals 2. Its values are 0, 1"):
        build_model("censored", "c == 2")
    build_model("predictor", "where(z == 0, 1, z)")


def test_new_rows_may_lack_the_value_but_not_misspell_it():
    fit = build_model("predictor", "status == 'alive'").find_MLE()
    predicted = fit.predict({"status": ["dead"]})["estimate"].item()
    assert predicted == pytest.approx(DATA["real"][10:].mean())
    assert fit.model.update(DATA[10:]).n_rows == 70
    for use_rows in (fit.predict, fit.score, fit.model.update):
        with pytest.raises(bl.BayeslinError, match="'alive ' in 3 rows"):
            use_rows(PADDED)


def test_one_partition_with_the_value_is_enough():
    partitioned = dd.from_pandas(DATA, 4)
    assert build_model("predictor", "status == 'alive'", partitioned).n_rows == 40
    with pytest.raises(bl.BayeslinError, match="Its values are 'alive', 'dead'"):
        build_model("predictor", "status == 'gone'", partitioned)


def test_valid_comparisons_are_accepted():
    excluding = build_model("weights", "status != 'alive'")
    assert excluding.n_rows == excluding.replace(offset="x").n_rows == 30
    both = build_model("predictor", "(status == 'alive') | (status == 'alive ')", PADDED)
    assert_array_equal(both.design_matrix[:, 1], DATA["c"])
    declared = DATA.assign(status=pd.Categorical(["dead"] * 40, ["alive", "dead"]))
    assert "40 observed" in build_model("censored", "status == 'alive'", declared).facts["censored"]
    gaps = DATA.assign(status=DATA["status"].where(np.arange(40) > 0))
    assert bl.GLM("real ~ I(status == 'alive')", gaps, missing="drop").n_rows == 39
