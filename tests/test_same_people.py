"""The same people as rows, as ``weights=`` and as binomial ``trials=`` give the same results."""

import arviz as az
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import build, table


def forms(cells, terms, **options):
    """Build the three models from a table of k events in n trials."""
    both = pd.concat(
        [cells.assign(y=1, f=cells["k"]), cells.assign(y=0, f=cells["n"] - cells["k"])]
    )
    both = both.reset_index(drop=True)
    people = both.loc[both.index.repeat(both["f"])].reset_index(drop=True)
    return [
        (bl.GLM(f"y ~ {terms}", people, "bernoulli", **options), people),
        (bl.GLM(f"y ~ {terms}", both, "bernoulli", weights="f", **options), both),
        (bl.GLM(f"k ~ {terms}", cells, "binomial", trials="n", **options), cells),
    ]


def uneven_cells():
    rng = np.random.default_rng(0)
    x, g = rng.normal(size=40), rng.choice(list("abc"), 40)
    n = np.where(x > 0, 200, 3) * (np.arange(40) > 0)
    chance = 1 / (1 + np.exp(-3 * x + 1 - (g == "b")))
    return pd.DataFrame(
        {"x": x, "z": rng.normal(size=40), "g": g, "n": n, "k": rng.binomial(n, chance)}
    )


def all_same(values, **tolerance):
    for value in values[1:]:
        assert_allclose(value, values[0], **{"rtol": 1e-6, "atol": 1e-9} | tolerance)


@pytest.mark.parametrize("link", ["logit", "cloglog"])
@pytest.mark.parametrize("terms", ["x * g + z", "scale(x) + bs(z, df=4) + g", "poly(x, 2) + g + z"])
def test_point_fits(terms, link):
    fits = [(model.find_MAP(), data) for model, data in forms(uneven_cells(), terms, link=link)]
    all_same([fit.summary(ci_prob=0.9) for fit, _ in fits])
    all_same([fit.predict(uneven_cells(), ci_prob=0.9).to_dataarray() for fit, _ in fits])
    for options in ({"term": "g"}, {"term": "x", "by": "g"}):
        found = [bl.effects(fit, **options) for fit, _ in fits]
        all_same(found + [bl.effects(fit, data=data, **options) for fit, data in fits], rtol=1e-4)
    assert len({repr(fit.model).split("mu =")[1] for fit, _ in fits}) == 1


def test_posteriors():
    posts = [model.sample(random_seed=0) for model, _ in forms(uneven_cells(), "x + g")]
    all_same([post.r2() for post in posts], atol=0.002)
    effects = [bl.effects(post, "g") for post in posts]
    # The fits' draws are independent, so shares of 4,000 differ with an sd of up to 0.011.
    all_same([table.pop("p_positive") for table in effects], atol=4 * 0.011)
    all_same(effects, atol=0.003)
    all_same([post.loo().elpd for post in posts[:2]], atol=0.3)


@pytest.mark.parametrize("plot", [bl.plot_calibration, bl.plot_residuals, bl.plot_fit])
def test_plots(plot):
    axes = [plot(model.find_MAP()).axes[0] for model, _ in forms(uneven_cells(), "x + z + g")]
    all_same([np.concatenate([line.get_xydata() for line in ax.lines]) for ax in axes])
    assert len({ax.get_title("left").split("A random")[0] for ax in axes}) == 1


def test_a_small_segment_does_not_outvote_a_large_one():
    cells = {
        "arm": list("ABAB"),
        "seg": list("uuvv"),
        "k": [1000, 1200, 8, 2],
        "n": [10**4, 10**4, 20, 20],
    }
    expected = (20_000 * 0.02 + 40 * -0.3) / 20_040
    for model, data in forms(pd.DataFrame(cells), "arm * seg"):
        for rows in (None, data):
            found = bl.effects(model.find_MLE(), "arm", data=rows)["estimate"].item()
            assert found == pytest.approx(expected)


def test_weights_given_as_an_array_are_asked_for():
    data = table()
    fit = build("logistic", data, weights=data["f"].to_numpy()).find_MAP()
    with pytest.raises(bl.BayeslinError, match="weights="):
        bl.effects(fit, "x", data=data)
    assert_allclose(bl.effects(fit, "x", data=data, weights=data["f"]), bl.effects(fit, "x"))


def test_r2_of_a_constant_probability_is_zero():
    cells = {"k": [3, 30, 150, 300], "n": [10, 100, 500, 1000]}
    r2 = bl.GLM("k ~ 1", cells, "binomial", trials="n").sample(random_seed=0).r2()
    assert r2["upper"].item() == pytest.approx(0, abs=1e-12)


def test_five_arms_are_no_identifier():
    cells = {"arm": list("ABCDE"), "k": [240, 250, 300, 220, 260]}
    fit = bl.GLM("k ~ arm", cells, "binomial", trials=2400).find_MLE()
    assert_allclose(fit.predict()["estimate"], np.divide(cells["k"], 2400))


@pytest.mark.parametrize("scale", [1, 10**6])
def test_arviz_compares_weighted_records(scale):
    data = table().assign(f=lambda d: scale * np.where(d["g"] == "b", 9, 1))
    posts = {t: build("linear", data, t, weights="f").sample(random_seed=0) for t in ("x", "x + g")}
    records = {terms: post.loo() for terms, post in posts.items()}
    theirs = az.compare(records, round_to="none", method="pseudo-BMA")
    assert theirs["elpd_diff"].min() == pytest.approx(records["x"].elpd - records["x + g"].elpd)
    if scale == 1:
        assert_allclose(theirs["dse"].astype(float), bl.compare(posts)["dse"])


def test_compare_weights_rows_that_are_too_many_to_repeat():
    data = table().assign(f=lambda d: 10**6 * np.where(d["g"] == "b", 9, 1))
    posts = {t: build("linear", data, t, weights="f").sample(random_seed=0) for t in ("x", "z")}
    x, z = (post.loo().elpd_i.values / data["f"].values for post in posts.values())
    ranking = bl.compare(posts)
    expected_dse = np.sqrt(data["f"].sum() * np.cov(x - z, fweights=data["f"]))
    assert ranking.loc["z", "dse"] == pytest.approx(expected_dse)
    shares = np.linspace(0, 1, 2001)[:, None]
    scores = np.log(shares * np.exp(x) + (1 - shares) * np.exp(z)) @ data["f"].values
    assert ranking.loc["x", "weight"] == pytest.approx(shares[scores.argmax(), 0], abs=1e-3)


@pytest.mark.parametrize("name", ["linear", "logistic", "lda"])
def test_fractional_weights_are_not_survey_weights(name):
    with pytest.warns(bl.BayeslinWarning, match="copies.*not design-based"):
        build(name, weights="1 / z")
