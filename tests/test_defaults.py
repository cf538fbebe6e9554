"""The default priors yield to informative data, and are kept when saved."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats

import bayeslin as bl
from benchmarks.coverage.trials import get_least_coverage, measure_coverage
from benchmarks.simulations import DOSES, Setting
from tests.helpers import allowing, table, w

DOSE_TABLE = pd.DataFrame({"x": DOSES, "k": [1, 1, 2, 10, 20, 20, 20, 20]})


def doses(data=DOSE_TABLE, **options):
    return bl.GLM("k ~ x", data, "binomial", trials=20, **options)


@pytest.mark.parametrize("options", [{}, {"prior": bl.Flat()}, {"intercept_prior": bl.Flat()}])
@pytest.mark.parametrize(
    "data", [DOSE_TABLE, dd.from_pandas(DOSE_TABLE, 2)], ids=["memory", "dask"]
)
def test_a_dose_response_table(data, options):
    k = DOSE_TABLE["k"]
    peer = sm.GLM(np.c_[k, 20 - k], sm.add_constant(DOSES), sm.families.Binomial()).fit()
    post = doses(data, **options).sample(random_seed=0)
    assert_allclose(post.flat().mean(), peer.params, atol=0, rtol=0.1)
    assert_allclose(post.flat().std(), peer.bse, rtol=0.15)
    assert post.predict({"x": [30]})["estimate"] > 0.98


@pytest.mark.parametrize(
    "setting",
    [
        Setting("logit", 1000, 1, 20),
        Setting("logit", 300, 5, 1, "lognormal(1.5)"),
        Setting("logit", 300, 21, 1, "lognormal(2)"),
        Setting("poisson", 200, 5, -1, "lognormal(1.5)"),
        Setting("categorical", 300, 2, 12),
        Setting("gaussian", 500, 100, 0.15, real=3),
        Setting("gaussian", 40, 11, 0.8, "arm and covariates"),
        Setting("gaussian", 500, 99, 1.5, "levels"),
        Setting("logit", 200, 20, 2),
    ],
    ids=str,
)
def test_intervals_cover_the_slope(setting):
    covered = measure_coverage(setting, 80, with_mle=False)["slopes"][:, 0]
    assert len(covered) == 80 and covered.mean() >= get_least_coverage(80, 1)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_one_event_in_a_million(link):
    post = bl.GLM("k ~ 1", {"k": [1]}, "binomial", link, trials=10**6).sample(random_seed=0)
    assert 0.8e-6 < post.predict()["estimate"].item() < 1.6e-6


@pytest.mark.parametrize("coding", [(0, 1), (1, 0), (1, 2), ("a", "b"), ("b", "a")])
def test_a_rare_level_without_events_in_an_interaction(coding):
    rng, rare = np.random.default_rng(0), np.arange(2000) < 3
    x = rng.normal(size=2000)
    data = {"x": x, "g": np.array(coding)[1 * rare], "y": rng.poisson(np.exp(x / 2)) * ~rare}
    with pytest.warns(bl.BayeslinWarning, match="separated"):
        post = bl.GLM("y ~ x * g", data, "poisson").sample(random_seed=0)
    # The rare level's rate is next to nothing at its three rows, and unknown elsewhere.
    effect = bl.effects(post, "g", data={name: own[rare] for name, own in data.items()})
    assert abs(effect["estimate"].item()) == pytest.approx(np.exp(x[rare] / 2).mean(), rel=0.4)


def test_a_rare_level_keeps_its_own_trend_in_calendar_years():
    rng, rare = np.random.default_rng(0), np.arange(3000) < 60
    year = rng.integers(1990, 2021, 3000)
    y = rng.poisson(np.exp(1 + 0.08 * (year - 2005) * rare))
    model = bl.GLM("y ~ year * g", {"year": year, "g": rare, "y": y}, "poisson")
    peer = sm.GLM(y, model.design_matrix.values, sm.families.Poisson()).fit()
    assert np.abs((w(model.find_MAP()) - peer.params) / peer.bse).max() < 0.2


def test_the_printed_prior_is_the_one_in_force():
    model = doses()
    line = next(line for line in repr(model).splitlines() if "w[x] ~" in line)
    printed = float(line.split("sigma=")[1].split(")")[0])
    drawn = model.sample_prior(5000, random_seed=0).flat()["w[x]"]
    assert printed > 0.1 and stats.kstest(drawn / printed, "norm").pvalue > 0.001
    assert_allclose(w(model.find_MAP("pymc")), w(model.find_MAP()), rtol=1e-6)


@pytest.mark.parametrize("rows", [True, False])
def test_a_saved_fit_keeps_its_prior(rows, tmp_path, monkeypatch):
    fit = doses().find_MAP()
    fit.save(tmp_path / "fit.nc", data=rows)
    monkeypatch.setattr(
        "bayeslin.models.glm.statement.fit_defaults", None
    )  # as if the rule had changed
    loaded = bl.load(tmp_path / "fit.nc").model
    assert repr(loaded) == repr(fit.model)
    assert w(loaded.sample_prior(random_seed=0)).std(axis=(0, 1))[1] > 0.1


@pytest.mark.parametrize("fit", ["find_MAP", "sample"])
@pytest.mark.parametrize("family", ["bernoulli", "categorical"])
@pytest.mark.parametrize("lazy", [False, True])
def test_a_written_prior_that_holds_a_steep_slope_down(fit, family, lazy):
    x = np.random.default_rng(0).normal(size=400)
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(1).logistic(20 * x) > 0})
    model = bl.GLM(
        "y ~ x", dd.from_pandas(data, 2) if lazy else data, family, prior=bl.Normal(0, 1)
    )
    with pytest.warns(bl.BayeslinWarning, match="conflict over 'x'"):
        getattr(model, fit)()


def test_a_true_prior_seldom_conflicts(recwarn):
    rng = np.random.default_rng(0)
    for _ in range(200):
        X = rng.normal(size=(100, 6))
        y = rng.logistic(X @ rng.normal(0, 0.3, 6)) > 0
        bl.LogisticRegression.from_arrays(X, y, prior=bl.Normal(0, 0.3)).find_MAP()
    assert sum("conflict" in str(warning.message) for warning in recwarn) <= 1


@pytest.mark.parametrize("cls", [bl.LinearRegression, bl.GaussianClassifier])
def test_an_update_sets_the_defaults_anew(cls):
    data = table(300).assign(d=lambda t: 1 * (t.index % 2 * t.index > 20))
    data["real"] += 20 * data["d"]
    formula = "real ~ x + d" if cls is bl.LinearRegression else "binary ~ x + real"
    updated, whole = cls(formula, data[:20]).update(data[20:]), cls(formula, data)
    assert_allclose(updated.find_MAP().flat(), whole.find_MAP().flat(), rtol=1e-8)


@pytest.mark.parametrize("basis", ["bs(x, df=8)", "rbf(x, 9)", "fourier(x, 4)", "poly(x, 7)"])
def test_an_update_places_the_bases_anew(basis):
    x = np.linspace(0, 10, 300)
    data = pd.DataFrame({"x": x, "y": np.random.default_rng(0).normal(np.sin(x), 0.1)})
    first, whole = (bl.LinearRegression(f"y ~ {basis}", rows) for rows in (data[:50], data))
    assert_allclose(first.update(data[50:]).find_MAP().flat(), whole.find_MAP().flat(), atol=1e-8)
    if "bs" not in basis:
        lazily = first.update(dd.from_pandas(data[50:], 2)).find_MAP()
        assert_allclose(lazily.flat(), whole.find_MAP().flat(), atol=1e-8)


def test_a_basis_cannot_be_placed_anew_without_the_rows(tmp_path):
    bl.GaussianClassifier("binary ~ rbf(x, 2)", table()).find_MAP().save(tmp_path / "f.nc", False)
    with pytest.raises(bl.BayeslinError, match=r"range.*rbf\(x, 2\)"):
        bl.load(tmp_path / "f.nc").model.update(table())


@pytest.mark.parametrize("how", ["rows", "weights"])
def test_repeated_rows_among_more_columns_than_rows(how):
    setting, rng = Setting("gaussian", 56, 100, 1, "spectra", real=None), np.random.default_rng(0)
    truth = setting.weights(rng)
    (X, y), new, again = setting.draw(rng, truth, 56), setting.draw(rng, truth, 500), np.r_[:56, :4]
    with allowing("more columns"):
        distinct = bl.LinearRegression.from_arrays(X, y).sample(random_seed=0)
    model = bl.LinearRegression.from_arrays(X[again], y[again])
    if how == "weights":
        model = bl.LinearRegression.from_arrays(X, y, weights=np.bincount(again))
    with pytest.warns(bl.BayeslinWarning, match="repeated.* 4 rows"):
        post = model.sample(random_seed=0)
    assert post.score(*new)["log_score"] > distinct.score(*new)["log_score"] - 0.1
    with pytest.warns(bl.BayeslinWarning, match="repeated"):
        learned = model.replace(alpha=bl.Gamma(1, 1)).sample(random_seed=0)
    assert learned.score(*new)["log_score"] > distinct.score(*new)["log_score"] - 0.2
    with pytest.raises(bl.BayeslinError, match=r"repeated.* 4 rows.*improper"):
        model.replace(alpha=bl.Gamma(1, 1), sigma=bl.HalfNormal(1)).sample()


def gap_from_statsmodels(model, y, family, coefs):
    """The largest distance of the posterior means from the MLE, in its standard errors."""
    X = model.design_matrix.values
    sizes, at = np.linalg.norm(X, axis=0), [model.coords["coef"].index(name) for name in coefs]
    peer = sm.GLM(y, X / sizes, family).fit()
    found = model.sample(random_seed=0).flat("w").mean().to_numpy() * sizes
    return np.abs((found - peer.params) / peer.bse)[at].max()


@pytest.mark.parametrize("odd", [0, 5])
@pytest.mark.parametrize(("levels", "size"), [(100, 10), (40, 5)])
@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_one_unusual_level_among_many_even_if_it_is_the_baseline(family, levels, size, odd):
    g, rng = np.repeat(np.arange(levels), size), np.random.default_rng(0)
    y = rng.normal(3 * (g == odd)) if family == "gaussian" else rng.poisson(3 + 14 * (g == odd))
    fit = bl.GLM("y ~ C(g)", {"g": g, "y": y}, family).sample(random_seed=0)
    error = (1 if family == "gaussian" else 17**0.5) / size**0.5
    assert abs(fit.predict({"g": [odd]})["estimate"].item() - y[g == odd].mean()) < error / 2


@pytest.mark.parametrize("term", ["I(t ** 2)", "t:b", "square"])
@pytest.mark.parametrize("family", ["gaussian", "gamma"])
def test_calendar_years_beside_many_weak_controls(term, family):
    rng = np.random.default_rng(0)
    t, b = rng.integers(-15, 16, 150), rng.integers(0, 2, 150)
    eta = 0.15 * t * b if term == "t:b" else 0.012 * t**2
    y = rng.normal(eta) if family == "gaussian" else rng.gamma(2, np.exp(eta))
    data = {"t": t + 2005, "square": (t + 2005) ** 2, "b": b, "g": np.arange(150) % 40, "y": y}
    peer = (
        sm.families.Gaussian()
        if family == "gaussian"
        else sm.families.Gamma(sm.families.links.Log())
    )
    model = bl.GLM(f"y ~ C(g) + t + b + {term}", data, family)
    assert gap_from_statsmodels(model, y, peer, [term]) < 1.5


@pytest.mark.parametrize("far", [9999, 1e6])
@pytest.mark.parametrize("family", ["poisson", "bernoulli", "student_t"])
def test_one_far_value_does_not_hide_a_slope(family, far):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 4))
    y = {
        "poisson": rng.poisson(np.exp(1 - X[:, 0])),
        "bernoulli": 1 * (rng.logistic(-1.5 * X[:, 0]) > 0),
        "student_t": rng.normal(-X[:, 0], 0.5),
    }[family]
    without = bl.GLM.from_arrays(X[1:], y[1:], family=family, prior=bl.Normal(0, 10)).find_MAP()
    X[0, 0], y[0] = far, 0
    slope = w(bl.GLM.from_arrays(X, y, family=family).find_MAP())[1]
    estimate, se = without.summary("x0").iloc[0]
    assert abs(slope - estimate) < se


@pytest.mark.parametrize("top", [4, 5, 6, 7])
def test_doses_over_many_decades(top):
    x, k = 10.0 ** np.r_[:3, top - 1, top], np.array([2, 10, 19, 20, 20])
    peer = sm.GLM(np.c_[k, 20 - k][:3], sm.add_constant(x[:3]), sm.families.Binomial()).fit()
    model = bl.GLM("k ~ x", {"x": x, "k": k}, "binomial", trials=20)
    assert_allclose(w(model.find_MLE()), peer.params, rtol=1e-5)
    assert_allclose(w(model.sample(random_seed=0)).mean(axis=(0, 1)), peer.params, rtol=0.2)


def test_a_rare_level_without_events_in_a_nested_slope():
    rng, g = np.random.default_rng(0), np.repeat(list("bcz"), [1000, 997, 3])
    data = {"x": rng.normal(size=2000), "g": g, "y": rng.poisson(2 * (g != "z"))}
    with pytest.warns(bl.BayeslinWarning, match="separated"):
        post = bl.GLM("y ~ g + g:x", data, "poisson").sample(random_seed=0)
    effects = bl.effects(post, "g", data=pd.DataFrame(data)[g == "z"])
    assert effects.loc["z - b", "estimate"] == pytest.approx(-2, rel=0.4)


def test_a_treatment_is_not_credited_with_the_effect_of_many_controls():
    rng, covered = np.random.default_rng(0), []
    for _ in range(60):
        X = rng.normal(size=(200, 40))
        X[:, 0] = 0.3 * X[:, 0] + X[:, 1:].sum(axis=1) / 39**0.5
        model = bl.LinearRegression.from_arrays(X, 0.1 * X.sum(axis=1) + rng.normal(size=200))
        estimate, sd = model.find_MAP().summary().loc["w[x0]"]
        covered.append(abs(estimate - 0.1) < 1.96 * sd)
    assert np.mean(covered) > 0.85
