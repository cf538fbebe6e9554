"""The intervals of a maximum-likelihood fit, against statsmodels and the χ² distribution."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from tests.helpers import table

LABEL = "95% confidence interval"
BOD = {"Time": [1, 2, 3, 4, 5, 7], "demand": [8.3, 10.3, 19.0, 16.0, 15.6, 19.8]}
DATA = table(14)


def get_bounds(result):
    return np.column_stack([result["lower"], result["upper"]])


def get_texts(figure):
    return " ".join(text.get_text() for text in figure.findobj(lambda a: hasattr(a, "get_text")))


def test_the_slope_of_bod_has_students_interval():
    fit = bl.LinearRegression("demand ~ Time", BOD).find_MLE()
    summary = fit.summary(ci_prob=0.95)
    assert_allclose(summary.loc["w[Time]", ["lower", "upper"]], [-0.05, 3.49], atol=0.005)
    regression_table = bl.table(fit, ci_prob=0.95, digits=2)
    assert regression_table.loc["Time", "estimate"] == "1.72 [-0.05, 3.49]"
    assert summary.columns.name == regression_table.columns.name == LABEL
    assert LABEL in get_texts(bl.plot_forest(fit, ci_prob=0.95))


@pytest.mark.parametrize("family", ["gaussian", "lognormal"])
def test_least_squares_intervals_are_exact(family, tmp_path):
    response, inverse_link = {
        "gaussian": ("amount", np.asarray),
        "lognormal": ("np.log(amount)", np.exp),
    }[family]
    ols = smf.ols(f"{response} ~ g + x", DATA.loc[DATA.index.repeat(DATA["f"])]).fit()
    bl.GLM("amount ~ g + x", DATA, family, weights="f").find_MLE().save(tmp_path / "fit.nc", False)
    fit, new_rows = bl.load(tmp_path / "fit.nc"), table(5, seed=1)
    summary = fit.summary(ci_prob=0.95)
    assert_allclose(get_bounds(summary)[:4], ols.conf_int())
    sigma_bounds = np.sqrt(ols.ssr / stats.chi2.ppf([0.975, 0.025], ols.df_resid))
    assert_allclose(summary.loc["sigma", ["lower", "upper"]], sigma_bounds)
    assert_allclose(summary.loc["beta", ["upper", "lower"]], sigma_bounds**-2)
    assert_allclose(get_bounds(fit.predict(new_rows, "sigma", 0.95))[0], sigma_bounds)
    expected = ols.get_prediction(new_rows)
    linear, observation = (fit.predict(new_rows, kind, 0.95) for kind in ("linear", "observation"))
    assert_allclose(get_bounds(linear), expected.conf_int())
    assert_allclose(get_bounds(observation), inverse_link(expected.conf_int(obs=True)))
    assert linear.attrs["interval"] == LABEL
    assert observation.attrs["interval"] == "95% prediction interval"


def test_effects_means_and_bands_have_students_interval():
    ols, fit = smf.ols("real ~ x", DATA).fit(), bl.LinearRegression("real ~ x", DATA).find_MLE()
    effect = bl.effects(fit, "x", ci_prob=0.95)
    assert_allclose(get_bounds(effect)[0], ols.conf_int().loc["x"], rtol=1e-6)
    assert effect["p_positive"].item() == pytest.approx(1 - ols.pvalues["x"] / 2)
    assert effect.columns.name == LABEL
    expected = ols.get_prediction(DATA.nlargest(1, "x"))
    mean = bl.means(fit, at={"x": DATA["x"].max()}, ci_prob=0.95)
    assert_allclose(get_bounds(mean), expected.conf_int(), rtol=1e-6)
    figure = bl.plot_fit(fit, "x", points=False, bands=["mean", "observation"], ci_prob=0.95)
    tops = sorted(band.get_paths()[0].vertices[:, 1].max() for band in figure.axes[0].collections)
    assert_allclose(tops, [expected.conf_int(obs=obs)[0, 1] for obs in (False, True)], rtol=1e-6)
    assert LABEL in get_texts(figure) and "ETI" not in get_texts(figure)


def test_without_an_estimated_sigma_the_interval_is_normal():
    data = table()
    poisson = bl.GLM("count ~ x", data, "poisson").find_MLE().summary(ci_prob=0.95)
    expected = smf.poisson("count ~ x", data).fit(disp=False).conf_int()
    assert_allclose(get_bounds(poisson), expected, rtol=1e-6)
    assert poisson.columns.name == LABEL
    known = bl.LinearRegression("real ~ 1", DATA, sigma=2).find_MLE().summary("w", ci_prob=0.95)
    expected = stats.norm.interval(0.95, DATA["real"].mean(), 2 / np.sqrt(len(DATA)))
    assert_allclose(get_bounds(known)[0], expected)


def test_a_table_names_each_kind_of_interval():
    model = bl.LinearRegression("real ~ x", DATA)
    fits = {"MLE": model.find_MLE(), "posterior": model.sample(random_seed=0)}
    assert bl.table(fits, ci_prob=0.95).loc["Interval"].tolist() == [LABEL, "95% ETI"]
