"""Ordinary but awkward inputs: the right value, or a message that names the cause."""

import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import bayeslin as bl
from tests.helpers import MODELS, PROBABILISTIC, best, build, point, table, w

each_model = pytest.mark.parametrize("name", MODELS)


def refused(pattern):
    return pytest.raises(bl.BayeslinError, match=pattern)


@each_model
def test_new_rows(name):
    data = table()
    fit = best(build(name, terms="poly(x, 2) + bs(z, df=4) + scale(f) + g"))
    before, new = (
        fit.flat(),
        data[["x", "z", "g", "f", "m"]].iloc[[7, 3, 5]].set_axis(["p", "a", "k"]),
    )
    for kind in ("mean", "observation", "linear") if fit.model.probabilistic else ("linear",):
        whole, some = fit.predict(data, kind), fit.predict(new, kind)
        assert list(some["obs"].values) == ["p", "a", "k"]
        assert_allclose(some.to_dataarray(), whole.isel(obs=[7, 3, 5]).to_dataarray(), rtol=1e-9)
        assert_allclose(
            fit.predict(new[:1], kind).to_dataarray(), some.isel(obs=[0]).to_dataarray(), rtol=1e-9
        )
        assert fit.predict(new[:0], kind).sizes["obs"] == 0
        if not isinstance(fit.model, bl.GaussianClassifier):
            for column in ("x", "z", "g"):
                gap = fit.predict(new.assign(**{column: new[column].mask(new.index == "a")}), kind)
                assert gap.sel(obs="a").to_dataarray().isnull().all()
                assert_allclose(
                    gap.isel(obs=[0, 2]).to_dataarray(), some.isel(obs=[0, 2]).to_dataarray()
                )
    assert fit.flat().equals(before)
    with refused("'g' has the level 'zz'"):
        fit.predict(new.assign(g="zz"))
    with refused("no column 'z'"):
        fit.predict(new.drop(columns="z"))


@pytest.mark.parametrize("as_array", [False, True])
def test_offset_is_needed_and_scales_the_mean(as_array):
    data = table()
    fit = bl.GLM(
        "count ~ x", data, "poisson", offset=np.log(data["z"]) if as_array else "log(z)"
    ).find_MAP()
    with refused("offset=" if as_array else "no column 'z'"):
        fit.predict(data[["x"]])
    options = {"offset": np.log(2 * data["z"])} if as_array else {}
    assert_allclose(
        fit.predict(data.assign(z=2 * data["z"]), **options)["estimate"],
        2 * fit.predict()["estimate"],
    )


def test_splines_extend_along_their_tangent():
    data = table()
    fit = bl.LinearRegression("real ~ bs(x, df=5)", data).find_MAP()
    for end, sign in ((data["x"].max(), 1), (data["x"].min(), -1)):
        steps = np.array([-1e-6, 0, 1, 5])
        slopes = np.diff(fit.predict({"x": end + sign * steps})["estimate"]) / np.diff(steps)
        assert_allclose(slopes, slopes[0], rtol=1e-4)


@pytest.mark.parametrize("name", ["logistic", "lda", "svm"])
@pytest.mark.parametrize("labels", [(0, 1), (False, True), (-1, 1), (0.0, 1.0), ("a", "b")])
def test_any_coding_of_a_binary_outcome(name, labels):
    data = table()
    model = build(name, data.assign(binary=np.array(labels)[1 * (data["binary"] == "yes")]))
    assert_allclose(w(fit := point(model)), w(point(build(name))))
    assert model.event == labels[1] and "event" in repr(fit)
    assert set(fit.predict_label().values) == set(labels)


def test_event_and_declared_order():
    data, plain = table(), w(point(build("logistic")))
    assert_allclose(w(point(build("logistic", event="no"))), -plain)
    declared = data.assign(binary=pd.Categorical(data["binary"], ["yes", "maybe", "no"]))
    assert_allclose(w(point(build("logistic", declared))), -plain)
    with refused("'u', 'v', 'w'.*SoftmaxRegression"):
        bl.LogisticRegression("kind ~ x", data)


@pytest.mark.parametrize(
    ("terms", "pattern"),
    [
        ("x + x**2", r"I\(x\*\*2\)"),
        ("x^2", r"I\(x\*\*2\)"),
        ("x*x", r"I\(x\*\*2\)"),
        ("I(x^2)", r"I\(x\*\*2\)"),
        ("I(x - np.mean(x))", r"center\(x\)"),
        ("I(x - x.mean())", r"center\(x\)"),
        ("x * (1 | g)", "added to the rest"),
        ("x | g", "its own brackets"),
        ("x + offset(z)", "offset="),
        ("x - nope", "no column 'nope'"),
        ("log(f - 1)", r"'log\(f - 1\)' is infinite.*index"),
        ("scale(log(x))", "undefined"),
        ("log(g)", "'g' must be numeric"),
        ("poly(f, 3)", "distinct values"),
        ("poly(x, degre=3)", "options of poly"),
    ],
)
@pytest.mark.parametrize("name", ["linear", "qda", "perceptron"])
def test_formula_errors_name_the_fix(name, terms, pattern):
    with refused(pattern):
        build(name, terms=terms)


def test_integer_powers_do_not_overflow():
    years = np.arange(1990, 2021)
    model = bl.LinearRegression("y ~ 0 + I(year**6)", {"year": years, "y": years % 3})
    assert_allclose(model.design_matrix[:, 0], [float(int(year) ** 6) for year in years])


@each_model
@pytest.mark.parametrize(
    "names",
    [
        ("mass (g)", "a/b [é]", "<b>$x$"),
        ("sigma", "w", "draw"),
        ("chain", "obs", "log"),
        ("class", "µg", "label"),
        ("scale", "C", "np"),
    ],
)
def test_awkward_names(name, names, tmp_path):
    data = table().rename(columns=dict(zip("xzg", names, strict=True)))
    plain = point(build(name, terms="x + log(z) + g"))
    fit = point(build(name, data, "`{}` + log(`{}`) + `{}`".format(*names)))
    assert names[0] in fit.model.coords["coef"]
    fit.save(tmp_path / "fit.nc")
    assert_allclose(
        bl.load(tmp_path / "fit.nc").predict(data)["estimate"], plain.predict()["estimate"]
    )
    dotted = build(name, data[[MODELS[name][1], *names, *["m"] * (name == "binomial")]], ".")
    assert dotted.coords["coef"] == [
        "Intercept",
        *names[:2],
        f"{names[2]}[T.b]",
        f"{names[2]}[T.c]",
    ]


TWINS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow-backed": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "object": lambda d: d.astype(object),
    "unused levels": lambda d: d.assign(g=pd.Categorical(d["g"], ["0", "a", "b", "c", "d"])),
    "arrow dictionary": lambda d: pa.table(d.astype({"g": "category"})).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "float32": lambda d: d.astype({"x": "float32"}),
    "decimal": lambda d: d.assign(x=d["x"].map(Decimal)),
    "polars": pl.from_pandas,
    "polars categorical": lambda d: pl.from_pandas(d).cast(
        {"g": pl.Categorical, "binary": pl.Categorical}
    ),
    "polars enum, lazy": lambda d: pl.from_pandas(d).cast({"g": pl.Enum(list("abc"))}).lazy(),
    "pyarrow": pa.table,
    "dict": lambda d: d.to_dict("list"),
    "xarray": lambda d: d.to_xarray(),
    "multi-index": lambda d: d.set_index(["kind", "count"]),
}


@pytest.mark.parametrize("twin", TWINS)
@pytest.mark.parametrize("name", ["linear", "logistic", "lda"])
def test_tables_and_dtypes_match_their_plain_twins(name, twin):
    data = table().assign(
        x=lambda d: d["x"].astype("float32").astype(float), flag=lambda d: d["z"] > 2
    )
    data.loc[3, ["x", "g"]] = np.nan
    options = {"terms": "x + g + flag + C(f)", "missing": "drop"}
    plain, other = (
        point(build(name, data, **options)),
        point(build(name, TWINS[twin](data), **options)),
    )
    pd.testing.assert_frame_equal(plain.flat(), other.flat())
    assert_allclose(plain.predict(TWINS[twin](data))["estimate"], plain.predict(data)["estimate"])


@each_model
@pytest.mark.parametrize(
    ("spoil", "pattern"),
    [
        (lambda x: " " + x.astype(str), r"'x' holds numbers as text.*Convert.*C\(x\)"),
        (
            lambda x: x.round(1).astype(str).str.replace(".", ","),
            r"'x' holds numbers as text, such as '.*,",
        ),
        (lambda x: x.round().astype(str) + "%", "%"),
        (lambda x: x.astype(object).mask(x.index == 4, "n/a"), "'n/a'"),
        (lambda x: np.where(x > 0, "Red", np.where(x > -1, "red ", "blue")), "case or spaces"),
        (lambda x: np.where(x > 0, "café", "cafe\u0301"), "Unicode form"),
        (lambda x: np.where(x > 0, "red", "red."), "stray mark"),
        (lambda x: x.round(1).astype(str) + " kg", "numbers as text.*kg"),
        (lambda x: "id" + x.index.astype(str), "a level for each row"),
        (lambda x: pd.date_range("2020", periods=len(x)), "dates.*days"),
        (lambda x: pd.date_range("2020", periods=len(x)).astype(str), "dates.*days"),
        (lambda x: x.mask(x.index < 2), "2 in 'x'.*missing=\"drop\""),
        (lambda x: x.mask(x.index == 4, np.inf), r"'x' is infinite.*index 4"),
    ],
)
def test_bad_columns(name, spoil, pattern):
    data = table()
    with refused(pattern):
        build(name, data.assign(x=spoil(data["x"])))


def test_dropping_keeps_everything_aligned():
    data = table().set_axis(np.arange(120)[::-1]).assign(unused=np.nan)
    data.loc[[5, 50], "x"] = np.nan
    arrays = {"weights": data["f"].to_numpy(), "offset": data["z"].to_numpy()}
    model = bl.GLM("count ~ center(x)", data, "poisson", missing="drop", **arrays)
    clean = bl.GLM("count ~ center(x)", data.drop([5, 50]), "poisson", weights="f", offset="z")
    assert model.find_MAP().predict().equals(clean.find_MAP().predict())
    assert "2 dropped" in repr(model)


@each_model
def test_bad_rows(name):
    cls, response, options = MODELS[name]
    data = table()
    options = options | ({"trials": 9} if "trials" in options else {})
    with refused("lengths must match"):
        cls.from_arrays(data[["x"]].to_numpy(), data[response][1:], **options)
    with refused("index"):
        cls.from_arrays(data[["x"]], data[response][::-1], **options)
    with refused("weights.*zero or more.*-"):
        build(name, weights="-f")
    with refused("no rows"):
        build(name, data[:0])


@pytest.mark.parametrize(
    ("make", "pattern"),
    [
        (lambda d: bl.LinearRegression("real ~ x + g", d, prior={"xx": bl.Normal()}), "'x', 'g'"),
        (lambda d: bl.GLM("I(count - 1) ~ x", d, "poisson"), "negative.*-1"),
        (lambda d: bl.GLM("amount ~ x", d, "poisson"), "fractional"),
        (lambda d: bl.GLM("count ~ x", d, "gamma"), "positive"),
        (lambda d: bl.GLM("successes ~ x", d, "binomial", trials=2), "0 to trials"),
        (lambda d: bl.GLM("successes ~ x", d, "binomial"), "trials="),
        (lambda d: bl.GLM("count ~ x", d, "poison"), "'poisson'"),
        (lambda d: bl.GLM("count ~ x", d, "poisson", family_priors={"nu": 3}), "'nu'"),
        (lambda d: bl.LinearRegression("g ~ x", d), "must be numeric"),
        (lambda d: bl.LinearRegression("real ~ x", d, sigma=bl.Normal()), "HalfNormal"),
        (lambda d: bl.LinearRegression("real ~ x", d, sigma=1, beta=1), "not both"),
        (lambda d: bl.LinearRegression("real ~ x", d, alpha=-1), "alpha"),
        (lambda d: bl.LinearRegression("real ~ x", d, wieghts="f"), "'weights'"),
        (lambda d: bl.LinearRegression("real ~ x", d).sample(0), "draws"),
        (
            lambda d: bl.SoftmaxRegression("kind ~ x", d, prior=bl.Normal(1, 1)),
            "order of the labels",
        ),
        (lambda d: bl.SoftmaxRegression("real ~ x", d), "continuous"),
        (lambda d: bl.LogisticRegression("binary ~ x", d).find_MAP("closed_form"), "newton"),
        (lambda d: bl.Normal(0, -1), "sigma"),
    ],
)
def test_bad_options(make, pattern):
    with refused(pattern):
        make(table())


@pytest.mark.parametrize("name", PROBABILISTIC)
def test_replace(name):
    assert (
        point(build(name).replace(weights=table()["f"]))
        .flat()
        .equals(point(build(name, weights="f")).flat())
    )


def test_replace_swaps_priors_and_families():
    model = bl.GLM("spread ~ x", table(), "poisson", prior=bl.Normal(0, 1), offset=table()["z"])
    expected = bl.GLM("spread ~ x", table(), "negative_binomial", alpha=5, offset="z").find_MAP()
    assert_allclose(w(model.replace(alpha=5, family="negative_binomial").find_MAP()), w(expected))
    assert_allclose(
        w(model.replace(family="gaussian").replace(family="poisson").find_MAP()),
        w(model.find_MAP()),
    )
    with pytest.raises(AttributeError, match="immutable"):
        model.alpha = 3


@each_model
def test_the_callers_data_stay_separate(name):
    cls, response, options = MODELS[name]
    X, y, f = (
        table()[["x", "z"]].to_numpy(copy=True),
        table()[response].to_numpy(copy=True),
        np.ones(120),
    )
    options = options | ({"trials": 9} if "trials" in options else {})
    model, copies = cls.from_arrays(X, y, weights=f, **options), (X.copy(), y.copy())
    expected = point(model.replace(missing="raise")).predict()
    assert_array_equal(X, copies[0]), assert_array_equal(y, copies[1])
    X[:], y[:], f[:] = 0, y[0], 7
    assert point(model.replace(missing="raise")).predict().equals(expected)


CLEAN = table(30)[["real", "x", "g"]].round(3)
CSV = CLEAN.to_csv(index=False)


@pytest.mark.parametrize(
    ("text", "pattern"),
    [
        (CSV.replace("\n", "\r\n\r\n"), None),
        ("\ufeff" + CSV, None),
        (CSV.replace(",a", ", a").replace(",b", ", b").replace(",c", ", c"), None),
        (CSV + ",,\n", "missing"),
        (CLEAN.to_csv(index=False, sep=";", decimal=","), "separator"),
        (CLEAN.to_csv(index=False, sep="\t"), "separator"),
        (CLEAN.to_csv(index=False, decimal=","), "numbers as text"),
        ("Results,,\n" + CSV, "title rows"),
        (CSV.replace("x,", " x,"), "Did you mean ' x'"),
        (CSV.replace(",a\n", ",A\n", 1), "case or spaces"),
        (CSV + CSV, "numbers as text"),
        (CSV.replace("\n", ",\n").replace(",\n", "\n", 1), "shifted"),
    ],
)
def test_csv_files_as_people_save_them(text, pattern):
    def fit():
        return w(bl.LinearRegression("real ~ x + g", pd.read_csv(io.StringIO(text))).find_MAP())

    if pattern is None:
        assert_allclose(fit(), w(bl.LinearRegression("real ~ x + g", CLEAN).find_MAP()))
    else:
        with refused(pattern):
            fit()


def test_replace_never_passes_fewer_rows_off_as_all():
    model = build("linear", weights=np.arange(120) % 3)
    assert "40 of weight 0" in repr(model)
    with refused("40 rows of weight 0"):
        model.replace(weights=None)
    updated = build("linear", table()[:20], "center(x)").update(table()[20:])
    assert repr(updated.replace(missing="drop")) == repr(updated)


def test_bands_of_numbers_are_levels():
    data = table().assign(g=["<25", "25-29", "30-35", ">35"] * 30)
    assert len(build("linear", data, "g").coords["coef"]) == 4


@pytest.mark.parametrize(
    "cut",
    [
        lambda A: A,
        np.asfortranarray,
        lambda A: A[::-2, ::-1],
        lambda A: A[:, ::2],
        lambda A: np.broadcast_to(A[:, :1], A.shape),
        lambda A: {f"x{j}": A[:, k] for j, k in enumerate([0, 1, 3, 2, 2, 5])},
        lambda A: {"x0": A[:, 0], "x1": A[:, 1] > 0, "x2": A[:, 2], "x3": A[::-1, 3]},
    ],
)
def test_any_layout_of_an_array_gives_its_values(cut):
    A = np.random.default_rng(0).normal(size=(14_000, 6))
    A[-1, 0] = np.nan
    X = cut(A)
    expected = pd.DataFrame(X).to_numpy(float)
    model = bl.LinearRegression.from_arrays(X, np.arange(len(expected)), missing="drop")
    whole = expected[~np.isnan(expected).any(axis=1)]
    assert len(whole) < len(expected)
    assert np.array_equal(model.design_matrix.values[:, 1:], whole)
