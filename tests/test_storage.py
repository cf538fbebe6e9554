"""Saving and loading."""

import json
import os
import pickle
import subprocess
import sys

import arviz as az
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import MODELS, ROOT, allowing, best, build, point, table

TERMS = "poly(`a/b`, 2) + bs(z, df=4) + twice(m) + `<g>`"
FUNCTIONS = {"twice": lambda m: 2 * m}
DATA = table().rename(columns={"x": "a/b", "g": "<g>"})
READER = """
import pathlib, pickle, sys
import bayeslin as bl
folder = pathlib.Path(sys.argv[1])
data = pickle.loads((folder / "data").read_bytes())
fits = {p.name: bl.load(p, functions={"twice": lambda m: 2 * m}) for p in folder.glob("*.nc")}
found = {name: (fit.predict(data), fit.summary(), repr(fit.model)) for name, fit in fits.items()}
(folder / "found").write_bytes(pickle.dumps(found))
"""


def test_every_fit_predicts_the_same_in_a_new_process(tmp_path):
    expected = {}
    for name in MODELS:
        model = build(name, DATA, TERMS, functions=FUNCTIONS, weights=DATA["f"].to_numpy())
        for kind, fit in (("point", point(model)), ("best", best(model))):
            for rows in (True, False):
                fit.save(tmp_path / (file := f"{name}-{kind}-{rows}.nc"), data=rows)
                expected[file] = fit
    (tmp_path / "data").write_bytes(pickle.dumps(DATA))
    subprocess.run([sys.executable, "-c", READER, tmp_path], check=True, cwd=ROOT)
    found = pickle.loads((tmp_path / "found").read_bytes())
    for file, fit in expected.items():
        xr.testing.assert_allclose(found[file][0], fit.predict(DATA), rtol=1e-12)
        pd.testing.assert_frame_equal(found[file][1], fit.summary())
        assert found[file][2] == repr(fit.model)


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020", periods=120, tz="Europe/Paris", name="when"),
        pd.period_range("2020", periods=120, freq="M"),
        pd.Index([f"row {i % 7}" for i in range(120)]),
        pd.MultiIndex.from_product([list("ab"), range(60)], names=["s", "t"]),
    ],
)
def test_a_loaded_fit_is_whole(index, tmp_path):
    post = build(
        "negative_binomial", table().set_axis(index), prior={"x": bl.Cauchy(0, 2)}, offset="z / 9"
    ).sample(random_seed=0)
    post.save(tmp_path / "fit.nc")
    loaded = bl.load(tmp_path / "fit.nc")
    assert loaded.predict().indexes["obs"].equals(post.predict().indexes["obs"])
    assert loaded.loo().elpd == pytest.approx(post.loo().elpd) and repr(loaded) == repr(post)
    assert bl.compare_map(loaded).equals(bl.compare_map(post))
    assert_allclose(loaded.model.sample(random_seed=0).flat(), post.flat())
    assert_allclose(az.summary(xr.load_datatree(tmp_path / "fit.nc"))["mean"], post.flat().mean())
    loaded.save(tmp_path / "fit.nc")


def test_without_data_no_row_is_in_the_file(tmp_path):
    data = table()
    build("linear", data).sample(50).save(tmp_path / "fit.nc", data=False)
    assert data["x"].to_numpy()[5].tobytes() not in (tmp_path / "fit.nc").read_bytes()
    loaded = bl.load(tmp_path / "fit.nc")
    for needs_rows in (
        loaded.predict,
        loaded.loo,
        loaded.model.sample,
        lambda: loaded.model.update(data),
    ):
        with pytest.raises(bl.BayeslinError, match="saved without"):
            needs_rows()
    assert len(bl.compare_map(loaded)) == 7


@pytest.mark.parametrize("name", MODELS)
def test_fits_pickle(name):
    fit = best(build(name, terms="bs(x, df=4) + where(z > 2, 1, 0)"))
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.predict().equals(fit.predict()) and copy.summary().equals(fit.summary())


def test_format_1_opens():
    """tests/data/README.md says how the files were made."""
    post = bl.load(ROOT / "tests/data/format_1_regression.nc")
    a, b, c = post.values["w"].T
    x = np.array([0.5, 1.0, 2.0, 3.5, 4.0, 6.0])
    assert_allclose(
        post.predict({"x": [2.5], "g": ["b"]})["estimate"],
        np.mean(a + b * (2.5 - x.mean()) / x.std(ddof=1) + c),
    )
    assert list(post.predict()["obs"].values) == list("uvwxyz") and post.map.estimator == "MAP"
    assert post.model.options["sigma"] == bl.HalfNormal(2)
    mode = bl.load(ROOT / "tests/data/format_1_classifier.nc")
    assert_allclose(mode.params["mu"][:, 0], [x[::2].mean(), x[1::2].mean()])
    assert list(mode.predict_label({"x": [0, 9]}).values) == ["a", "b"]


@pytest.fixture
def saved(tmp_path):
    build("logistic", table(40), "scale(x) + g").sample(30, 2, "laplace", random_seed=0).save(
        tmp_path / "fit.nc"
    )
    return tmp_path / "fit.nc"


def test_truncated_foreign_and_newer_files(saved, tmp_path):
    other = tmp_path / "other.nc"
    for content in (b"", b"x,y\n1,2\n", pickle.dumps(1), saved.read_bytes()[:-2000]):
        other.write_bytes(content)
        with pytest.raises(bl.BayeslinError, match="truncated, damaged or not a bayeslin file"):
            bl.load(other)
    bl.load(saved).idata.to_netcdf(other)
    with pytest.raises(bl.BayeslinError, match="not saved by bayeslin"):
        bl.load(other)
    with h5py.File(saved, "r+") as file:
        file.attrs["bayeslin_format"] += 1
    with pytest.raises(bl.BayeslinError, match="newer"):
        bl.load(saved)


def test_damaged_draws_are_noticed(saved):
    draws = bl.load(saved).values["w"][3].tobytes()
    saved.write_bytes(saved.read_bytes().replace(draws, draws[::-1]))
    with pytest.raises(bl.BayeslinError, match="damaged"):
        bl.load(saved)


def test_a_needed_function_is_named(tmp_path):
    point(build("linear", DATA, TERMS, functions=FUNCTIONS)).save(tmp_path / "fit.nc")
    with pytest.raises(bl.BayeslinError, match=r"functions=\{'twice'"):
        bl.load(tmp_path / "fit.nc")


def places(node):
    items = (
        node.items()
        if isinstance(node, dict)
        else enumerate(node)
        if isinstance(node, list)
        else ()
    )
    for key, child in items:
        yield node, key
        yield from places(child)


def test_edited_records_load_or_are_refused_and_run_nothing(saved, tmp_path):
    marker, rng = tmp_path / "ran", np.random.default_rng(0)
    code = f"open({str(marker)!r}, 'w')"
    values = [
        None,
        -1,
        10**12,
        "",
        code,
        [code, False],
        [[[code, False]]],
        [],
        {},
        {"prior": ["eval", code]},
        True,
    ]
    with h5py.File(saved) as file:
        original = file.attrs["bayeslin"]
    outcomes = set()
    for which in range(len(list(places(json.loads(original))))):
        record = json.loads(original)
        node, key = list(places(record))[which]
        node[key] = values[rng.integers(len(values))]
        with h5py.File(saved, "r+") as file:
            file.attrs["bayeslin"] = json.dumps(record)
        try:
            with allowing():
                outcomes.add(bl.load(saved).predict(table(5)).sizes["obs"])
        except bl.BayeslinError:
            outcomes.add("refused")
    assert outcomes == {5, "refused"} and not marker.exists()


def test_an_interrupted_save_leaves_the_old_file(saved, monkeypatch):
    before, fit = saved.read_bytes(), build("linear").find_MAP()

    def interrupt(_descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        fit.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
