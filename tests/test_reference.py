"""Published values, to the tolerances in the reference folder's README."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import REFERENCE, allowing, needs_reference, w

pytestmark = needs_reference


def published(path):
    return json.loads((REFERENCE / path).read_text()) if REFERENCE.is_dir() else {}


def read(path):
    return pd.read_csv(REFERENCE / path)


@pytest.mark.parametrize("name", published("nist/certified.json"))
def test_nist(name):
    case, data = published("nist/certified.json")[name], read(f"nist/{name}.csv")
    terms = f"poly(x, {case['degree']}, raw=True)" if case["degree"] else "."
    fit = bl.LinearRegression(f"y ~ {int(case['intercept'])} + {terms}", data).find_MLE()
    assert_allclose(w(fit), np.array(case["coef"], float), rtol=1e-7 if name == "Filip" else 1e-10)
    if float(case["residual_sd"]):
        assert_allclose(fit.summary("w")["sd"], np.array(case["coef_sd"], float), rtol=1e-5)


def assert_printed(values, printed, digits):
    assert_allclose(values, printed, atol=0.5 * 10**-digits, rtol=0)


def test_esl_prostate():
    book, data = published("esl/published.json")["prostate_table_3_2"], read("esl/prostate.csv")
    terms = book["terms"][1:]
    data[terms] = (data[terms] - data[terms].mean()) / data[terms].std()
    fit = bl.LinearRegression("lpsa ~ " + " + ".join(terms), data[data.train == 1]).find_MLE()
    assert_printed(w(fit), book["coef"], 2)
    assert_printed(fit.summary("w")["sd"], book["se"], 2)
    assert_printed(fit.score(data[data.train == 0])["rmse"] ** 2, book["test_error"], 3)


def test_esl_heart_disease():
    book = published("esl/published.json")["saheart_table_4_2"]
    formula = "chd ~ " + " + ".join(book["terms"][1:])
    summary = bl.LogisticRegression(formula, read("esl/SAheart.csv")).find_MLE().summary()
    assert_printed(summary["estimate"], book["coef"], 3)
    assert_printed(summary["sd"], book["se"], 3)


@pytest.mark.parametrize(
    ("name", "fit"),
    [
        ("linear_regression", lambda data: bl.LeastSquaresClassifier("y ~ .", data).fit()),
        ("lda", lambda data: bl.GaussianClassifier("y ~ .", data).find_MLE()),
        ("qda", lambda data: bl.GaussianClassifier("y ~ .", data, "full").find_MLE()),
        ("logistic", lambda data: bl.SoftmaxRegression("y ~ .", data).find_MLE()),
    ],
)
def test_esl_vowel(name, fit):
    fitted = fit(read("esl/vowel_train.csv"))
    for part, error in published("esl/published.json")["vowel_table_4_1"][name].items():
        assert_printed(1 - fitted.score(read(f"esl/vowel_{part}.csv"))["accuracy"], error, 2)


@pytest.mark.parametrize("degree", [0, 1, 3, 9])
def test_prml(degree):
    terms = f"poly(x, {degree}, raw=True)" if degree else "1"
    fit = bl.LinearRegression(f"t ~ {terms}", read("prml/curvefitting.csv")).find_MLE()
    expected = published("prml/published.json")["table_1_1"][f"M={degree}"]
    assert_allclose(w(fit), expected, atol=0.005, rtol=2e-5 if degree == 9 else 0)


@pytest.mark.parametrize("method", ["auto", "hmc", "nuts"])
@pytest.mark.parametrize("case", published("posteriors/cases.json"), ids=lambda case: case["name"])
def test_stan_posteriors(case, method):
    priors = {key: getattr(bl, name)(*values) for key, (name, *values) in case["priors"].items()}
    own = {key: priors.pop(key) for key in list(priors) if not key.endswith("prior")}
    options = {key: case.get(key) for key in ("family", "link", "offset")}
    data = read(f"posteriors/{case['data']}")
    model = bl.GLM(case["formula"], data, family_priors=own, **options, **priors)
    with allowing("(separated|conflict)"):
        post = model.sample(2500, method=method, random_seed=0)
    stan = pd.DataFrame(case["reference"]).T
    draws = post.flat()[stan.index]
    assert ((draws.mean() - stan["mean"]).abs() / stan["sd"]).max() < 0.08
    assert (draws.std() / stan["sd"] - 1).abs().max() < 0.08
    for share, key in ((0.05, "q05"), (0.95, "q95")):
        assert ((draws.quantile(share) - stan[key]).abs() / stan["sd"]).max() < 0.2


BRMS = {case["name"]: case for case in published("brms/cases.json")}
GROUPS, MORE, SPARSE = (
    [n for n, c in BRMS.items() if c["topic"] == t] for t in ("groups", "families", "sparse")
)


def as_in_brms(name):
    def priors(key):
        given = BRMS[name][key].items()
        return {k: v if isinstance(v, str) else getattr(bl, v[0])(*v[1:]) for k, v in given}

    case = BRMS[name]
    options = case["options"] | priors("priors") | {"family_priors": priors("family_priors")}
    return bl.GLM(case["formula"], read(f"brms/{case['data']}"), case["family"], **options)


@pytest.mark.parametrize(
    ("name", "method"),
    [(name, "auto") for name in GROUPS + MORE + SPARSE]
    + [
        (name, "nuts") for name in MORE if name not in ("wine_ordinal", "articles_inflated")
    ]  # as "auto"
    + [(name, "nuts") for name in ("sleepstudy", "dyestuff2", "penicillin", "eight_schools")]
    + [(name, "hmc") for name in ("contraception", "sleepstudy")]
    + [("penicillin", "gibbs"), ("sleepstudy", "gibbs")]
    + [pytest.param(name, "pymc", marks=pytest.mark.long) for name in ("cbpp", "sleepstudy")],
)
@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")
def test_brms(name, method):
    post = as_in_brms(name).sample(4000, method=method, random_seed=0, progressbar=False)
    for key, stan in BRMS[name]["reference"].items():
        if key.startswith("group_weights"):
            group, level, coef = key[len("group_weights[") : -1].split(",")
            key = f"w|{group}[{level}, {coef}]"
        draws = post.flat(key)[key]
        assert abs(draws.mean() - stan["mean"]) < 0.12 * stan["sd"], key
        assert abs(draws.std() / stan["sd"] - 1) < 0.12, key
        ends = draws.quantile([0.05, 0.95]) - [stan["q05"], stan["q95"]]
        assert ends.abs().max() < 0.25 * stan["sd"], key


@pytest.mark.parametrize("name", [name for name in GROUPS if name in published("brms/mle.json")])
def test_lme4(name):
    fit, lme4 = as_in_brms(name).find_MLE(), published("brms/mle.json")[name]
    assert fit.log_likelihood == pytest.approx(lme4.pop("log_likelihood"), abs=0.01)
    assert_allclose(fit.flat().iloc[0][list(lme4)], list(lme4.values()), rtol=1e-3, atol=1e-4)


def test_the_standard_errors_of_lme4():
    # As summary() prints them in R, for REML=FALSE and for glmer.
    assert_allclose(as_in_brms("sleepstudy").find_MLE().summary("w")["sd"], [6.632, 1.502], 1e-3)
    assert_allclose(
        as_in_brms("cbpp").find_MLE().summary("w")["sd"], [0.2312, 0.3032, 0.3228, 0.4220], 2e-2
    )
    ohio = as_in_brms("ohio")
    assert_allclose(ohio.find_MLE().summary("w")["sd"], [0.27496, 0.06797, 0.28704], 1e-2)
    drawn = ohio.sample(method="laplace", random_seed=0).summary()["sd"]
    assert_allclose(drawn, ohio.find_MAP().summary()["sd"], 0.05)


def test_a_singular_mle_has_no_standard_error_for_its_sd():
    sd = as_in_brms("dyestuff2").find_MLE().summary()["sd"]
    assert sd.isna().to_dict() == {name: name.startswith("group_sd") for name in sd.index}
