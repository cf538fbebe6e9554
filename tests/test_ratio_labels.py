"""What exp=True gives in each family and link."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import build, table


def test_an_ordinal_cloglog_fit_gives_the_hazard_ratio():
    """The counts are those expected of exponential times with the hazards 1 and 2, in four bins."""
    survival = np.exp(-np.outer([1, 2], [0, 0.3, 0.7, 1.2, np.inf]))
    counts = np.round(-20_000 * np.diff(survival)).ravel()
    data = pd.DataFrame({"x": np.repeat([0, 1], 4), "y": np.tile(range(4), 2), "n": counts})
    model = bl.GLM("y ~ x", data, "ordinal", link="cloglog", weights="n")
    post = model.sample(method="laplace", random_seed=0)
    for fit, columns in (
        (post, ["eti90_lb", "median", "eti90_ub"]),
        (model.find_MLE(), ["lower", "estimate", "upper"]),
    ):
        summary = fit.summary(exp=True, ci_prob=0.9)
        lower, estimate, upper = summary.loc["w[x]", columns]
        assert lower < 2 < upper and estimate == pytest.approx(2, abs=0.01)
        assert summary.loc["w[x]", "sd"] == pytest.approx((upper - lower) / 3.29, rel=0.05)
        assert "hazard ratio" in summary.columns.name
        cell = bl.table(fit, exp=True, ci_prob=0.9, digits=2).loc["x", "estimate"]
        assert cell == f"{estimate:.2f} [{lower:.2f}, {upper:.2f}]"
    axes = bl.plot_forest(post, exp=True).axes[0]
    assert axes.get_xlabel() == "hazard ratio"
    assert_allclose([line.get_xdata()[0] for line in axes.lines[:2]], 2, atol=0.01)


@pytest.mark.parametrize(
    ("response", "family", "options", "expected"),
    [
        ("amount", "gamma", {}, "ratio of means"),
        ("amount", "lognormal", {}, "ratio of geometric means"),
        ("amount", "weibull", {}, "time ratio"),
        ("count", "poisson", {}, "rate ratio"),
        ("count", "negative_binomial", {}, "rate ratio"),
        ("count", "poisson", {"zeros": "inflated"}, "rate ratio without the extra zeros"),
        ("count", "poisson", {"zeros": "hurdle"}, "rate ratio before truncation at zero"),
        ("count", "gamma", {"zeros": "hurdle"}, "ratio of means without the extra zeros"),
        ("binary", "bernoulli", {}, "odds ratio"),
        ("binary", "bernoulli", {"link": "cloglog"}, "hazard ratio"),
        ("binary", "bernoulli", {"link": "probit"}, None),
        ("f", "ordinal", {}, "odds ratio"),
        ("f", "ordinal", {"link": "probit"}, None),
        ("real", "student_t", {}, None),
    ],
)
def test_the_name_of_each_ratio(response, family, options, expected):
    assert bl.GLM(f"{response} ~ x", table(), family, **options).ratio == expected


def test_a_gamma_fit_gives_the_ratio_of_means():
    data = table()
    fit, means = bl.GLM("amount ~ g", data, "gamma").find_MLE(), data.groupby("g")["amount"].mean()
    summary = fit.summary(exp=True)
    assert summary.loc["w[g[T.b]]", "estimate"] == pytest.approx(means["b"] / means["a"])
    assert summary.columns.name == bl.table(fit, exp=True).loc["Weights as"].item()
    assert summary.columns.name == "ratio of means"


def test_a_generative_classifier_names_the_baseline_of_several_classes():
    fit = bl.GaussianClassifier("kind ~ x", table()).find_MAP()
    assert fit.summary(exp=True).columns.name == build("softmax").ratio
