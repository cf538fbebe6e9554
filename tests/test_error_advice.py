"""Errors for other packages' syntax and for unusable columns, and that their advice works."""

import datetime
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import table

DATA = table(40).assign(event=np.arange(40) % 4 > 0)


def get_message(formula, data=DATA, **options):
    with pytest.raises(bl.BayeslinError) as caught:
        bl.GLM(formula, data, **options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("formula", "advice", "corrected", "options"),
    [
        (
            "Surv(amount, event) ~ x",
            "censored='event == 0'",
            "amount ~ x",
            {"family": "weibull", "censored": "event == 0"},
        ),
        ("real ~ mi(x)", "missing='drop'", "real ~ x", {"missing": "drop"}),
        ("real ~ lag(x)", "shift(1)", None, {}),
        ("real ~ l(x, 1)", "shift(1)", None, {}),
        ("amount ~ strata(g)", "; shape ~ C(g)", "amount ~ x; shape ~ C(g)", {"family": "weibull"}),
        ("real ~ cluster(g)", "no cluster-robust", "real ~ (1 | g)", {}),
        ("real ~ (1 | gr(g))", "(1 | g)", "real ~ (1 | g)", {}),
        ("real ~ i(g, x)", "C(g):x", "real ~ C(g):x", {}),
        ("real ~ mo(f)", "C(x, contr.poly)", "real ~ C(f, contr.poly)", {}),
        ("real ~ as.factor(f)", "C(x)", "real ~ C(f)", {}),
        ("real ~ rcs(x, 4)", "ns(x, df=4)", "real ~ ns(x, df=4)", {}),
        ("real ~ ifelse(x > 0, x, 0)", "where(", "real ~ where(x > 0, x, 0)", {}),
        ("real ~ pmax(x, 0)", "maximum(a, b)", "real ~ maximum(x, 0)", {}),
        ("real ~ x | g", "y ~ x + C(g)", "real ~ x + C(g)", {}),
        ("real | se(z) ~ x", "sigma=", "real ~ x", {"family_priors": {"sigma": "z"}}),
        ("z ~ x; real ~ x + z", "one response", "real ~ x + z", {}),
    ],
)
def test_foreign_syntax_names_our_equivalent(formula, advice, corrected, options):
    message = get_message(formula)
    assert advice in message and "Did you mean" not in message and "Remove it" not in message
    if corrected:
        assert bl.GLM(corrected, DATA, **options).n_rows == 40


def test_only_a_typo_gets_a_suggestion():
    assert "Did you mean 'sqrt'" in get_message("real ~ sqr(z)")
    assert "Did you mean" not in get_message("real ~ lowess(z)")


@pytest.mark.parametrize("response", ["C(o)", "o", "C(`my o`)", "`my o`"])
def test_the_advice_on_ordinal_levels_works(response):
    data = DATA.assign(**{"o": DATA["g"], "my o": DATA["g"]})
    advice = re.search(r"'(C\(.*) ~ ...'", get_message(f"{response} ~ x", data, family="ordinal"))
    corrected = advice[1].replace("...", "'c', 'a', 'b'")
    assert bl.GLM(f"{corrected} ~ x", data, "ordinal").labels == ["c", "a", "b"]


STEPS = np.arange(6)
DURATIONS = pd.Series(pd.to_timedelta(36 * STEPS, "h"))
DATES = pd.Series(pd.date_range("2020-01-01", periods=6))


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        (DURATIONS, 1.5 * STEPS),
        (DURATIONS.astype(object), 1.5 * STEPS),
        (DURATIONS.astype("duration[s][pyarrow]"), 1.5 * STEPS),
        (DATES, STEPS),
        (DATES.dt.tz_localize("UTC"), STEPS),
        (DATES.dt.date, STEPS),
        (DATES.astype(str), STEPS),
        (DATES.dt.to_period("D"), STEPS),
        ([datetime.time(hour, 30) for hour in STEPS], STEPS + 0.5),
    ],
)
def test_the_advice_on_temporal_columns_works(column, expected):
    data = pd.DataFrame({"t": column, "x": STEPS})
    code = get_message("t ~ x", data).rpartition(": ")[2].removesuffix(".")
    assert_allclose(eval(code, {"pd": pd, "df": data}).astype(float), expected)


@pytest.mark.parametrize("as_array", [False, True])
@pytest.mark.parametrize(
    ("labels", "counts"),
    [
        (["right", "none"], "20 rows on the right, 0 on the left"),
        (["left", "none"], "0 rows on the right, 20 on the left"),
        (["right", "right", "left", "none"], "20 rows on the right, 10 on the left"),
        (["alive", "dead", "dead", "dead"], "10 rows on the right, 0 on the left"),
    ],
)
def test_the_advice_on_censoring_labels_works(labels, counts, as_array):
    data = DATA.assign(c=(values := np.resize(labels, 40)))
    message = get_message("real ~ x", data, censored=values if as_array else "c")
    assert "classifier" not in message
    censored = eval(message.rpartition("censored=")[2].removesuffix("."), {"values": values})
    assert f"({counts}" in bl.GLM("real ~ x", data, censored=censored).facts["censored"]
