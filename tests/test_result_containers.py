"""Results passed on to pandas and to spreadsheets, and the limits on their size."""

import csv
import io
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from bayeslin import limits
from tests.helpers import build, table


@pytest.fixture(scope="module")
def lognormal_fit():
    return bl.GLM("amount ~ x", table(), "lognormal").sample(500, random_seed=0)


def test_assigning_a_prediction_to_a_column_raises(lognormal_fit):
    data, point = table(), lognormal_fit.map
    for result in (
        lognormal_fit.predict(data),
        point.predict(data),
        point.predict(data, "sigma"),
        point.predict_survival(data, [1.0]).isel(time=0),
        build("linear").find_MLE().geometry(),
    ):
        with pytest.raises(bl.BayeslinError, match=r"result\['(estimate|fitted)'\]"):
            data["p"] = result
        with pytest.raises(bl.BayeslinError, match="Dataset"):
            data.assign(p=result)
    data["p"] = point.predict(data, "linear")["estimate"]
    assert_allclose(data["p"], point["Intercept"].item() + point["x"].item() * data["x"])


def test_predictions_remain_ordinary_datasets(lognormal_fit, tmp_path):
    result = lognormal_fit.predict(table(5))
    result.to_netcdf(tmp_path / "prediction.nc")
    assert xr.load_dataset(tmp_path / "prediction.nc").equals(result)
    assert xr.concat([result, 2 * result], "obs").to_dataframe().shape == (10, 3)
    assert xr.merge([result, result.rename(estimate="copy")]).to_dataarray().shape == (4, 5)
    assert xr.DataTree(result).dataset.equals(np.exp(np.log(result)).copy(data=dict(result)))


@pytest.fixture(scope="module")
def tables_with_formula_text():
    data = table().rename(columns={"x": "=1+1"})
    data["=g"] = data["g"].map({"a": "=2+2", "b": "@SUM(A1)", "c": "-3+A1"})
    fits = {
        name: bl.LinearRegression(f"real ~ {terms}", data).sample(500, random_seed=0)
        for name, terms in {"=A1": "`=1+1` + z + `=g`", "+A2": "`=1+1`"}.items()
    }
    return [
        bl.table(fits),
        bl.table(fits, labels={"z": "=HYPERLINK(A1)"}).T,
        bl.means(fits["=A1"], "=g"),
        bl.means(fits["=A1"], "=g").reset_index(),
        bl.effects(fits["=A1"]).round(2),
        bl.compare(fits),
    ]


def test_user_text_is_no_formula_in_a_workbook(tables_with_formula_text, tmp_path):
    texts = set()
    for result in tables_with_formula_text:
        result.to_excel(tmp_path / "table.xlsx")
        cells = [c for row in openpyxl.load_workbook(tmp_path / "table.xlsx").active for c in row]
        assert not [cell.value for cell in cells if cell.data_type == "f"]
        texts |= {str(cell.value).strip() for cell in cells}
    assert {"=1+1", "=A1", "=2+2", "=g", "=HYPERLINK(A1)"} <= texts
    assert "=1+1" in tables_with_formula_text[0].index


def test_user_text_is_no_formula_in_a_csv_file(tables_with_formula_text):
    user_text = ("=", "@", "-3+A1", "+A2")
    for result in tables_with_formula_text:
        cells = [cell for row in csv.reader(io.StringIO(result.to_csv())) for cell in row]
        assert not [cell for cell in cells if cell.startswith(user_text)]
    regression_table = tables_with_formula_text[0]
    exported = pd.read_csv(io.StringIO(regression_table.to_csv()), index_col=0)
    assert exported.loc["z", "'=A1"] == regression_table.loc["z", "=A1"]
    assert exported.loc["z", "'=A1"].startswith("-0.")


def test_too_many_survival_probabilities_are_refused(lognormal_fit, monkeypatch):
    monkeypatch.delattr(type(lognormal_fit.outcomes), "survival")  # fail fast without the limit
    with pytest.raises(bl.BayeslinError, match="100,000 rows has 3,000,000,000 values"):
        lognormal_fit.predict_survival({"x": np.zeros(100_000)}, np.arange(1, 10_001))


def test_survival_at_many_times_holds_no_array_of_times_by_draws(lognormal_fit):
    x, times = np.linspace(-1, 1, 4), np.linspace(0.1, 5, 400)
    lognormal_fit.predict_survival({"x": x}, 1.0)  # compiles
    tracemalloc.start()
    result = lognormal_fit.predict_survival({"x": x}, times)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8 * len(x) * len(times) * lognormal_fit.size / 2
    (intercept, slope), sigma = lognormal_fit.values["w"].T, lognormal_fit.values["sigma"]
    expected = stats.norm.sf(np.log(times)[:, None], intercept + slope * x[-1], sigma).mean(axis=1)
    assert_allclose(result["estimate"].isel(obs=-1), expected, atol=1e-7)
    assert_allclose(result["time"], times)


def test_results_with_a_value_for_each_class_are_limited(monkeypatch):
    post = build("softmax").sample(100, method="laplace", random_seed=0)
    monkeypatch.setattr(limits, "RESULT_CELLS", limits.ARRAY_CELLS._replace(most=1000), False)
    monkeypatch.setattr(limits, "ARRAY_CELLS", limits.RESULT_CELLS)
    for call in (post.predict, post.boundaries, lambda: bl.compare_map(post, table())):
        with pytest.raises(bl.BayeslinError, match="the limit is 1,000"):
            call()
