"""What a fit with group effects can do, and the awkward groups that users bring."""

import pickle

import arviz as az
import dask.dataframe as dd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats

import bayeslin as bl
from tests.helpers import allowing, assert_same_posterior, build, glm, grouped, w

DATA = grouped()


def refused(pattern):
    return pytest.raises(bl.BayeslinError, match=pattern)


@pytest.fixture(scope="module")
def post():
    return glm("gaussian", DATA, "x + g + (x | a) + (1 | a:c) + (1 | b)").sample(random_seed=0)


@pytest.fixture(scope="module", params=["gaussian", "binomial", "poisson", "logit", "categorical"])
def model(request):
    return glm(request.param, DATA, "x + z + (x | a) + (1 | b)")


def draws_of(array):
    return array.values.reshape(-1, *array.shape[2:])


@pytest.mark.parametrize(
    ("terms", "sds", "cors"),
    [
        ("(x | a)", ["Intercept|a", "x|a"], ["Intercept,x|a"]),
        ("(0 + x | a)", ["x|a"], []),
        ("(x || a)", ["Intercept|a", "x|a"], []),
        ("(1 | a) + (0 + x + z | a) - 1 + x", ["Intercept|a", "x|a", "z|a"], ["x,z|a"]),
        ("(1 | b/a/c)", ["Intercept|b", "Intercept|b:a", "Intercept|b:a:c"], []),
        ("I((x > 0) | (z > 2)) + (log(z) || C(b))", ["Intercept|b", "log(z)|b"], []),
        ("(g || a)", ["Intercept|a", "g[T.b]|a", "g[T.c]|a"], []),
    ],
)
def test_the_grammar_of_lme4(terms, sds, cors):
    coords = glm("gaussian", DATA, terms).coords
    assert (coords["group_coef"], coords["group_pair"]) == (sds, cors)


def test_names_and_what_is_shown(post):
    assert "a (8 levels), a:c (24 levels), b (5 levels)" in repr(post.model)
    assert list(post.group_weights("a:c")["level"].values[:2]) == ["A:0", "A:1"]
    assert list(post.group_weights("b")["level"].values) == [0, 10, 20, 30, 40]
    assert not any(name.startswith("w|") for name in post.summary().index) and "w|" not in repr(
        post
    )
    assert list(post.summary("w|b").index[:1]) == ["w|b[0, Intercept]"]
    assert len(post.summary("group_weights")) == 16 + 24 + 5
    assert list(glm("gaussian", DATA[["real", "x", "a"]], ". + (1 | a)").coords["coef"]) == [
        "Intercept",
        "x",
    ]
    ours, theirs = post.summary("w|b")["mean"], az.summary(post.idata, var_names="w|b")["mean"]
    assert_allclose(ours, theirs)
    known = glm("gaussian", DATA, "x + (1 | b)", group_sd=0.4).sample(random_seed=0)
    table = bl.compare_map(known, var_names="w|b")  # a level's Laplace sd is given the scales
    assert_allclose(table["laplace_sd"], table["sd"], rtol=0.1)


def test_a_prediction_adds_each_levels_weights(post):
    new = {"x": [1.5], "g": ["a"], "a": ["C"], "c": [2], "b": [10.0]}
    common = draws_of(post.params["w"]) @ [1, 1.5, 0, 0]
    own = draws_of(post.group_weights("a").sel(level="C")) @ [1, 1.5]
    own += draws_of(
        post.group_weights("a:c").sel(level="C:2") + post.group_weights("b").sel(level=10)
    )[:, 0]
    assert_allclose(draws_of(post.predict_draws(new))[:, 0], common + own)
    assert_allclose(
        draws_of(post.predict_draws({"x": [1.5], "g": ["a"]}, groups="none"))[:, 0], common
    )


def test_rows_of_one_new_group_share_its_weights(post):
    new = pd.DataFrame(
        {"x": 2.0, "g": "a", "a": ["P", "P", "Q", "A", None], "c": [0, 0, 0, 7, 0], "b": 0}
    )
    result = post.predict_draws(new, random_seed=0)
    assert list(result["new_group"].values) == [True, True, True, True, False]
    draws = (
        draws_of(result - post.predict_draws(new, groups="none"))
        - draws_of(post.group_weights("b"))[:, 0]
    )
    assert_array_equal(draws[:, 0], draws[:, 1])
    assert np.isnan(draws[:, 4]).all() and abs(np.corrcoef(draws[:, 1], draws[:, 2])[0, 1]) < 0.06
    sd, cor = post.values["group_sd"].T, post.values["group_cor"][:, 0]
    variance = sd[0] ** 2 + 4 * sd[1] ** 2 + 4 * cor * sd[0] * sd[1] + sd[2] ** 2
    assert np.std(draws[:, 0] / np.sqrt(variance)) == pytest.approx(1, abs=0.04)
    kept = draws_of(post.group_weights("a").sel(level="A")) @ [1, 2]
    assert np.std((draws[:, 3] - kept) / sd[2]) == pytest.approx(1, abs=0.04)
    assert_array_equal(result, post.predict_draws(new, random_seed=0))
    whole = post.predict(new)
    assert_array_equal(whole["upper"][2:3], post.predict(new[2:3])["upper"])
    assert np.isnan(whole["estimate"][4])


def test_without_a_group_column_each_row_is_its_own_group(post):
    new = {"x": [0.0, 0.0], "g": ["a", "a"]}
    apart = draws_of(
        post.predict_draws(new, groups="new", random_seed=0)
        - post.predict_draws(new, groups="none")
    )
    assert abs(np.corrcoef(apart.T)[0, 1]) < 0.06
    with refused("no column 'a'.*groups=\"new\""):
        post.predict(new)


@pytest.mark.parametrize("level", [{"a": "a"}, {"a": " A"}, {"b": "10"}, {"b": "10.0"}])
def test_a_misspelt_group_is_not_a_new_one(post, level):
    with refused("differ only by case or spaces|one is text and one a number"):
        post.predict(DATA[:1].assign(**level))


def test_a_poisson_mean_for_new_groups_and_for_none():
    model = glm("poisson", DATA, "x + (1 | a)")
    mode, post = (
        model.find_MAP(),
        glm("poisson", DATA, "x + (1 | a)", group_sd=0.8).sample(random_seed=0),
    )
    for fit, sd, tolerance in ((mode, mode.params["group_sd"].item(), 2e-3), (post, 0.8, 0.03)):
        new, none = (fit.predict({"x": [0.5]}, groups=groups) for groups in ("new", "none"))
        assert (new.attrs["groups"], none.attrs["groups"]) == ("new", "none")
        assert (new["estimate"] / none["estimate"]).item() == pytest.approx(
            np.exp(sd**2 / 2), tolerance
        )


def test_a_point_fit_integrates_over_a_new_group():
    fit, row = glm("gaussian", DATA, "x + (1 | a)").find_MAP(), DATA[:1].assign(a="new")
    sd, mean = (
        np.hypot(fit.params["sigma"], fit.params["group_sd"]).item(),
        w(fit) @ [1, row.x.item()],
    )
    assert fit.score(row)["log_score"] == pytest.approx(
        stats.norm.logpdf(row.real.item(), mean, sd), abs=1e-3
    )
    assert fit.predict(row, "observation", 0.9)["upper"].item() == pytest.approx(
        mean + 1.645 * sd, abs=0.06 * sd
    )
    width = np.hypot(fit.params["group_sd"].item(), fit.summary("w")["sd"].iloc[0])
    assert fit.predict(row, ci_prob=0.9)["upper"].item() == pytest.approx(
        mean + 1.645 * width, abs=0.15 * width
    )


@pytest.mark.parametrize("sigma", [1e-3, 0.5, 5])
def test_a_new_groups_density_holds_far_out_and_with_little_noise(sigma):
    rng = np.random.default_rng(0)
    g = np.arange(90) % 30
    data = pd.DataFrame({"g": g, "y": rng.normal(size=30)[g] + sigma * rng.normal(size=90)})
    post = bl.LinearRegression("y ~ (1 | g)", data).sample(random_seed=0)
    for fit in (post, post.map):
        sd = np.hypot(fit.values["sigma"], fit.values["group_sd"][:, 0])
        for y in np.array([0.3, -2, 5]) * sd.mean():
            expected = np.log(stats.norm.pdf(y, fit.values["w"][:, 0], sd).mean())
            found = fit.score({"g": [99], "y": [y]})["log_score"]
            assert found == pytest.approx(expected, abs=0.02 + 0.01 * abs(expected))
        assert fit.residuals("pearson", groups="new").std() == pytest.approx(1, abs=0.12)


def test_a_new_groups_probability_of_a_large_count():
    fit = glm("poisson", DATA, "(1 | a)").find_MAP()
    eta = np.linspace(-10, 10, 20001)
    density = stats.norm.pdf(eta, w(fit).item(), fit.params["group_sd"].item()) / 1000
    for count in (0, 3, 400):
        found = fit.score({"a": ["new"], "count": [count]})["log_score"]
        assert found == pytest.approx(
            np.log(stats.poisson.pmf(count, np.exp(eta)) @ density), abs=0.01
        )


def test_an_unstable_mean_of_a_new_group_is_named():
    rng, g = np.random.default_rng(0), np.arange(60) % 3
    data = pd.DataFrame({"g": g, "y": rng.poisson(np.array([1, 20, 300])[g])})
    post = bl.GLM("y ~ (1 | g)", data, "poisson").sample(random_seed=0)
    with pytest.warns(bl.BayeslinWarning, match="new group is unstable"):
        post.predict({"g": [0, 7]})


@pytest.mark.parametrize(
    ("levels", "new", "pattern"),
    [
        (["00308", "00309"], 308, "one is text and one a number"),
        ([308, 309], "308", "one is text and one a number"),
        (["00308", "00309"], "308", "leading zeros"),
        ([30.8, 30.9], np.float32(30.8), "rounding"),
    ],
)
def test_a_known_group_in_another_type_is_not_a_new_one(levels, new, pattern):
    fit = glm("gaussian", DATA.assign(a=levels * 120), "(1 | a)").find_MAP()
    with refused(pattern):
        fit.predict({"a": np.array([new])})


def test_dates_are_groups():
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(DATA["b"], "D")
    fit = glm("gaussian", DATA.assign(b=days), "(1 | b)").find_MAP()
    expected = glm("gaussian", DATA, "(1 | b)").find_MAP().predict()["estimate"]
    assert fit.group_weights("b")["level"][0] == "2020-01-01"
    for column in (days, days.dt.date, days.astype("category"), days.astype(str)):
        assert_allclose(fit.predict({"b": column})["estimate"], expected)


def test_variances_that_the_rows_cannot_tell_apart():
    with pytest.warns(bl.BayeslinWarning, match="'x', 'twice' that vary by 'a'"):
        glm("gaussian", DATA.assign(twice=2 * DATA["x"]), "x + (x + twice | a)").find_MAP()
    pairs = DATA.assign(a=np.arange(240) // 2, x=np.arange(240) % 2)
    with pytest.warns(bl.BayeslinWarning, match="as many weights as there are rows"):
        glm("gaussian", pairs, "x + (x | a)").find_MAP()


@pytest.mark.filterwarnings("ignore:PyTensor could not link to a BLAS")
@pytest.mark.long
def test_pymc_samples_the_default_correlated_slopes():
    model = glm("gaussian", DATA, "x + (x | a)")
    with allowing():
        theirs = model.sample(method="pymc", random_seed=0, progressbar=False)
    assert_same_posterior(theirs, model.sample(random_seed=0))


def test_r2_and_the_intraclass_correlation():
    post = glm("gaussian", DATA, "x + (1 | a)").sample(random_seed=0)
    sd, sigma = post.values["group_sd"][:, 0], post.values["sigma"]
    assert post.icc()["estimate"].item() == pytest.approx(np.mean(sd**2 / (sd**2 + sigma**2)))
    full, part = (
        draws_of(post.predict_draws(groups=g)).var(axis=1, ddof=1) for g in ("fitted", "none")
    )
    assert post.r2()["estimate"].item() == pytest.approx(np.mean(full / (full + sigma**2)))
    assert post.r2(groups="none")["estimate"].item() == pytest.approx(
        np.mean(part / (full + sigma**2))
    )
    logit = glm("logit", DATA, "x + (1 | a)").sample(random_seed=0)
    variance = logit.values["group_sd"] ** 2
    assert logit.icc()["estimate"].item() == pytest.approx(
        np.mean(variance / (variance + np.pi**2 / 3))
    )


@pytest.mark.parametrize("name", ["gaussian", "poisson"])
@pytest.mark.parametrize("groups", ["fitted", "none"])
def test_effects_average_over_the_groups(name, groups):
    data = DATA.assign(many=np.array(list("qrstuvwx"))[np.arange(len(DATA)) % 8])
    post = glm(name, data, "x + many + (x | a) + (1 | b:many)").sample(500, random_seed=0)

    def mean(**changed):
        return draws_of(post.predict_draws(data.assign(**changed), groups=groups)).mean()

    assert bl.effects(post, "x", groups=groups)["estimate"].item() == pytest.approx(
        mean(x=data.x + 1) - mean()
    )
    found = bl.effects(post, "many", groups=groups)["estimate"].iloc[-1]
    assert found == pytest.approx(mean(many="x") - mean(many="q"))


def test_effects_by_group(post):
    slopes = post.params["w"].sel(coef="x") + post.group_weights("a").sel(coef="x")
    assert_allclose(bl.effects(post, "x", by="a")["estimate"], slopes.mean(["chain", "draw"]))
    fitted, population, new = (
        bl.effects(post, "x", groups=groups)["sd"].item()
        for groups in ("fitted", "population", "new")
    )
    assert 2 * fitted < population < new


def test_loo_with_one_or_two_rows_a_group():
    rng = np.random.default_rng(0)
    g = np.append(np.arange(40), np.arange(20))
    data = pd.DataFrame({"g": g, "y": 2 * rng.normal(size=40)[g] + 0.3 * rng.normal(size=60)})
    model = bl.LinearRegression(
        "y ~ (1 | g)", data, sigma=0.3, group_sd=2, intercept_prior=bl.Normal(0, 5)
    )
    precision = np.linalg.inv(25 + 4 * (g == g[:, None]) + 0.09 * np.eye(60))
    expected = stats.norm.logpdf(
        precision @ data["y"] / precision.diagonal(), 0, precision.diagonal() ** -0.5
    )
    found = model.sample(random_seed=0).loo()
    assert_allclose(found.elpd_i, expected, atol=0.15)
    assert found.elpd == pytest.approx(expected.sum(), abs=0.4)
    assert "not groups" in repr(pickle.loads(pickle.dumps(found)))


@pytest.mark.parametrize("level", [2, 9])
def test_loo_with_a_level_for_each_count(level):
    rng, prior = np.random.default_rng(0), bl.Normal(level, 1)
    data = pd.DataFrame({"row": range(50), "y": rng.poisson(np.exp(level + rng.normal(size=50)))})
    model = bl.GLM("y ~ (1 | row)", data, "poisson", group_sd=1, intercept_prior=prior)
    mu, eta = level + np.linspace(-1, 1, 201), level + np.linspace(-7, 7, 14001)
    each = stats.poisson.pmf(data[["y"]], np.exp(eta)) @ stats.norm.pdf(eta[:, None] - mu) / 1000
    joint = stats.norm.logpdf(mu, level, 1) + np.log(each).sum(axis=0)
    expected = special.logsumexp(joint) - special.logsumexp(joint - np.log(each), axis=1)
    post = model.sample(random_seed=0)
    assert_allclose(post.loo().elpd_i, expected, atol=0.15)
    with allowing("unreliable"):
        assert (
            bl.compare({"rows": post, "plain": bl.GLM("y ~ 1", data, "poisson").sample()}).index[0]
            == "rows"
        )


@pytest.mark.parametrize("how", ["sample", "find_MAP", "find_MLE", "sample_prior"])
@pytest.mark.parametrize("rows", [True, False])
def test_saving_and_pickling(model, how, rows, tmp_path):
    fit, new = (
        getattr(model, how)(**{"random_seed": 0} if "sample" in how else {}),
        DATA[:3].assign(a=["A", "B", "new"]),
    )
    fit.save(tmp_path / "fit.nc", data=rows)
    for again in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
        assert repr(again) == repr(fit) and repr(again.model) == repr(model)
        assert again.params.identical(fit.params)
        assert_allclose(again.summary(), fit.summary())
        with allowing("new group is unstable"):
            assert_allclose(again.predict(new).to_dataarray(), fit.predict(new).to_dataarray())


@pytest.mark.parametrize("how", ["sample", "find_MAP"])
def test_every_plot_and_tool(model, how):
    fit = getattr(model, how)(**{"random_seed": 0} if how == "sample" else {})
    plots = [bl.plot_fit, bl.plot_ppc, bl.plot_residuals, bl.plot_calibration]
    for groups in ("fitted", "new", "none"):
        for plot in plots + [bl.plot_decision_boundary] * bool(model.labels):
            assert plot(fit, groups=groups).axes[0].has_data()
        assert (
            np.isfinite(fit.score(groups=groups)).all()
            and np.isfinite(fit.residuals(groups=groups)).all()
        )
        plt.close("all")
    assert fit.score()["log_score"] > fit.score(groups="new")["log_score"]
    assert "Only that group" in bl.plot_fit(fit, "x", at={"a": "B"}).axes[0].get_title("left")
    assert len(bl.plot_groups(fit, "a").axes) == (6 if model.by_label else 2)
    assert len(bl.plot_forest(fit, "w|b").axes[0].get_yticks()) == (15 if model.by_label else 5)
    if how == "sample":
        for plot in (bl.plot_posterior, bl.plot_compare_map, bl.plot_pair):
            assert plot(fit, ["group_sd", "w|b"]).axes[0].has_data()
        assert bl.compare_map(fit, DATA[:4], groups="new")["shift"].abs().max() < 0.5
        assert np.isfinite(fit.loo().elpd)
    plt.close("all")


def test_the_unpooled_estimates_are_each_levels_own_regression():
    post = glm("gaussian", DATA, "x + (x | a)").sample(random_seed=0)
    for j, panel in enumerate(bl.plot_groups(post).axes):
        levels = [label.get_text() for label in panel.figure.axes[0].get_yticklabels()]
        own = [
            np.polyfit(*DATA[DATA.a == level][["x", "real"]].T.values, 1)[1 - j] for level in levels
        ]
        assert_allclose(
            panel.lines[-1].get_xdata(), own - post.values["w"].mean(axis=0)[j], atol=1e-6
        )
    data = DATA.assign(count=DATA["count"] * (DATA["a"] != "A"))
    figure = bl.plot_groups(glm("poisson", data, "x + (1 | a)").find_MAP())
    assert "No unpooled estimate for 1" in figure.axes[0].get_title("left")
    assert (
        len(
            bl.plot_fit(
                glm("gaussian", DATA.assign(k=DATA.index % 20), "x + (1 | k)").find_MAP(), "x", "k"
            )
            .axes[0]
            .lines
        )
        == 20
    )
    plt.close("all")


def test_pymc_predicts_from_our_draws(post):
    some = post.thinned(400)
    theirs = pm.sample_posterior_predictive(
        some.idata, model=post.model.to_pymc(), random_seed=0, progressbar=False
    )
    found = theirs["posterior_predictive"]["y"].mean(["chain", "draw"])
    assert_allclose(found, some.predict()["estimate"], atol=0.15)


def test_an_update_brings_new_groups():
    ordered, terms = DATA.sort_values("a"), "x + (x | a) + (1 | a:c)"
    updated, whole = (
        glm("gaussian", ordered[:100], terms).update(ordered[100:]),
        glm("gaussian", ordered, terms),
    )
    assert updated.coords == whole.coords
    assert_allclose(
        updated.find_MAP().flat(["w", "group_sd", "w|a"]),
        whole.find_MAP().flat(["w", "group_sd", "w|a"]),
        atol=1e-5,
    )


@pytest.mark.parametrize("options", [{}, {"sigma": "se", "weights": "f"}])
def test_dask_gives_the_fit_in_memory(options):
    formula, lazy = "real ~ x + (x | a) + (1 | a:c)", dd.from_pandas(DATA, npartitions=5)
    models = [bl.LinearRegression(formula, data, **options) for data in (DATA, lazy)]
    assert_allclose(*(model.find_MLE().flat() for model in models), atol=1e-5)
    one, two = (model.sample(random_seed=0) for model in models)
    assert_same_posterior(one, two)
    result = two.predict(lazy.assign(a="new")).compute()
    assert result["new_group"].all()
    assert_allclose(result["estimate"], two.predict(DATA.assign(a="new"))["estimate"])
    assert_allclose(
        two.predict(lazy[["x"]], groups="new")["upper"],
        two.predict(DATA[["x"]], groups="new")["upper"],
    )
    assert_allclose(two.icc()["estimate"], one.icc()["estimate"], atol=0.02)


def test_dask_refuses_the_rest_with_its_cost():
    lazy = dd.from_pandas(DATA, npartitions=3)
    with refused("50,000 times"):
        glm("poisson", lazy, "x + (1 | a)").sample()
    with refused("40 pairs of levels"):
        glm("gaussian", lazy, "x + (1 | a) + (1 | b)").find_MAP()


def test_noise_in_three_meaningless_groups():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(90) % 3, "y": rng.normal(size=90), "k": rng.poisson(3, 90)})
    for model in (bl.GLM("y ~ (1 | g)", data), bl.GLM("k ~ (1 | g)", data, "poisson")):
        post = model.sample(random_seed=0)
        assert post.flat("group_sd").median().item() < 0.35
        assert post.map.params["group_sd"].item() > 0.02


def test_a_predictor_that_is_constant_within_groups():
    data = DATA.assign(treated=DATA["a"] < "E")
    post = glm("gaussian", data, "treated + (1 | a)").sample(random_seed=0)
    means = data.groupby("a")["real"].mean().to_numpy()
    low, high = stats.ttest_ind(means[:4], means[4:]).confidence_interval(0.9)
    assert_allclose(
        post.flat("treated").quantile([0.05, 0.95]).T, [[low, high]], atol=0.1 * (high - low)
    )


def test_awkward_names_survive(tmp_path):
    data = DATA.rename(columns={"a": "site/ward é", "x": "sigma", "b": "draw"})
    post = bl.GLM("real ~ sigma + (sigma | `site/ward é`) + (1 | draw)", data).sample(random_seed=0)
    post.save(tmp_path / "fit.nc")
    assert (
        bl.load(tmp_path / "fit.nc")
        .group_weights("site/ward é")
        .identical(post.group_weights("site/ward é"))
    )
    assert len(post.model.to_pymc().free_RVs) == 8


@pytest.mark.parametrize(
    ("terms", "changes", "options", "pattern"),
    [
        ("(1 | a)", {"a": "A"}, {}, "'a' has the one level"),
        ("(1 | a)", {"a": range(240)}, {}, "'a' has one row for each level"),
        ("(x | a) + (z | a)", {}, {}, "'Intercept' varies by 'a' in two terms"),
        ("(1 | a)", {"a": ["A", "a ", "B"] * 80}, {}, r"case or spaces.*C\(a\)"),
        ("(1 | a)", {"a": ["A", "#REF!", "B"] * 80}, {}, "spreadsheet error"),
        ("(1 | a)", {"a": ["A", None, "B"] * 80}, {}, "80 in 'a'"),
        ("(1 | a:c)", {"a": ["p:q", "p"] * 120, "c": ["r", "q:r"] * 120}, {}, "share a name"),
        ("(1 | aa)", {}, {}, "no column 'aa'"),
        ("(1 | 1)", {}, {}, "a column after it"),
        ("(1 | a | b)", {}, {}, "one bar"),
        ("(1 | a)", {}, {"group_sd": {"x|a": 1}}, r"valid names are 'Intercept\|a', 'a'"),
        ("(1 | a)", {}, {"group_sd": bl.Normal(0, 1)}, "positive"),
        ("(1 | a)", {}, {"group_sd": bl.HalfFlat()}, "improper"),
        ("(1 | a)", {}, {"group_cor": bl.LKJ(2)}, "no correlated weights"),
        ("(x + z | a)", {}, {"group_cor": 0.5}, "two coefficients"),
        ("x", {}, {"group_sd": 1}, "no group terms"),
        ("x", {}, {"family_priors": {"sigma": "x"}}, "positive number"),
        ("x", {}, {"family": "student_t", "family_priors": {"sigma": "se"}}, "Only the Gaussian"),
    ],
)
def test_bad_groups_are_named(terms, changes, options, pattern):
    with refused(pattern):
        glm("gaussian", DATA.assign(**changes), terms, **options)


def test_what_does_not_apply_is_refused_by_name(post):
    for name in ("qda", "svm", "least_squares"):
        with refused("has no group effects"):
            build(name, DATA, "x + (1 | a)")
    for call in (post.map.geometry, lambda: bl.ridge_path(post.model, [1])):
        with refused("not for a model with group effects"):
            call()
    with refused("With group effects, method"):
        post.model.find_MAP("gradient_descent")
    with refused("needs Gaussian noise"):
        glm("logit", DATA, "x + (1 | a)").sample(method="metropolis")
    with refused("no group effects"):
        glm("gaussian").find_MAP().predict(groups="new")
    with refused("cannot average over new groups"):
        bl.effects(post.map, "x", groups="new")
    with refused("perfectly separated along 'x'"):
        glm("logit", DATA.assign(binary=DATA["x"] > 0), "x + (1 | a)").find_MLE()
    with refused("fit is perfect"):
        glm("gaussian", DATA.assign(real=DATA["b"] + DATA["x"]), "x + (1 | b)").sample()
