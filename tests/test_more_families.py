"""Ordinal, beta and survival families, zeros, censoring and formulas for parameters."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.duration.survfunc import SurvfuncRight
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel

import bayeslin as bl
from bayeslin.families import FAMILIES
from bayeslin.groups.hamiltonian import first_whitening, log_density
from bayeslin.groups.laplace import marginal_of
from bayeslin.plots.survival import kaplan_meier
from benchmarks.families.cases import CASES, LAWS, Case
from tests.helpers import allowing

each_case = pytest.mark.parametrize("case", CASES.values(), ids=list(CASES))
NO_NUTS = {
    name: case for name, case in CASES.items() if "inflated" not in name and "-t" not in name
}
FAST = {"mode": "FAST_COMPILE"}


def refused(pattern):
    return pytest.raises(bl.BayeslinError, match=pattern)


def at(model, values):
    """A point fit that holds these values."""
    return bl.PointFit(model, "given", {k: np.array([v], float) for k, v in values.items()}, "MAP")


def ours(model, values):
    return at(model, values).outcomes.log_likelihood(model.data.whole().rows)[:, 0]


def unpacked(case, vector):
    truth = case.truth()
    parts = np.split(vector, np.cumsum([own.size for own in truth.values()]))
    return {name: part.reshape(truth[name].shape) for name, part in zip(truth, parts, strict=False)}


@each_case
@pytest.mark.parametrize(("slope", "factor"), [(1, 1), (3, 0.1), (-2, 3)])
def test_the_density_is_scipys_and_pymcs(case, slope, factor):
    data, values = case.table(), case.truth()
    values = {
        k: v * (slope if k == "w" else 1 if k[:2] == "w_" else factor) for k, v in values.items()
    }
    model = case.model(data)
    with np.errstate(all="ignore"):
        found, expected = ours(model, values), case.log_density(values, data)
    known = expected > -600  # past which SciPy underflows
    assert_allclose(found[known], expected[known], rtol=1e-6, atol=1e-7)
    assert (found[~known] < -500).all() and np.isfinite(found).all()
    graph = model.to_pymc()
    logp = pm.logp(graph["y"], graph.rvs_to_values[graph["y"]])
    with np.errstate(all="ignore"):
        theirs = logp.eval({graph[name]: own for name, own in values.items()}, **FAST)
    known &= expected > (
        -15 if case.ordinal or "censored" in case.options else -600
    )  # PyMC's digits
    assert_allclose(found[known], theirs[known], rtol=1e-6, atol=1e-6)


@each_case
def test_the_mle_and_its_standard_errors_are_scipys(case):
    data = case.table(400)
    fit = case.model(data).find_MLE()
    found = fit.summary(list(case.truth()))
    best, sd = found["estimate"].to_numpy(), found["sd"].to_numpy()

    def loss(z):
        return -case.log_density(unpacked(case, best + sd * z), data).sum()

    assert fit.log_likelihood == pytest.approx(-loss(0), abs=1e-5)
    assert_allclose(optimize.minimize(loss, np.full(len(sd), 0.3), jac="3-point").x, 0, atol=1e-3)
    steps = 0.005 * np.eye(len(sd))
    bend = [[loss(a + b) - loss(a - b) - loss(b - a) + loss(-a - b) for a in steps] for b in steps]
    assert_allclose(np.linalg.inv(np.array(bend) / 1e-4).diagonal(), 1, rtol=0.01)


def test_statsmodels_agrees():
    def both(name):
        data = CASES[name].table(400)
        return (
            data,
            data[["x", "z"]].assign(one=1)[["one", "x", "z"]],
            CASES[name].model(data).find_MLE(),
        )

    options = {"method": "bfgs", "gtol": 1e-9, "maxiter": 1000, "disp": 0}
    with np.errstate(all="ignore"):
        data, X, fit = both("ordinal, probit")
        peer = OrderedModel(data["y"].astype(int), X[["x", "z"]]).fit(**options | {"gtol": 1e-7})
        cuts = peer.model.transform_threshold_params(peer.params)[1:-1]
        assert_allclose(fit.flat().iloc[0], [*peer.params[:2], *cuts], atol=1e-5)
        data, X, fit = both("beta, concentration ~ z")
        peer = BetaModel(data["y"], X, X[["one", "z"]]).fit(**options | {"gtol": 1e-7})
        assert_allclose(fit.flat().iloc[0], peer.params, atol=1e-5)
        data, X, fit = both("inflated Poisson, zero_prob ~ z")
        peer = ZeroInflatedPoisson(data["y"], X, X[["one", "z"]]).fit(**options | {"gtol": 1e-7})
        assert_allclose(fit.flat(["w_zero_prob", "w"]).iloc[0], peer.params, atol=1e-5)


@each_case
def test_predictions_are_those_of_simulated_outcomes(case):
    data, values = case.table(), case.truth()
    fit, row = at(case.model(data), values), data[3:4]
    drawn = case.outcomes(values, row.loc[[3] * 40_000], np.random.default_rng(0))
    rows = fit.model.data.whole().rows[3:4]
    quantiles = fit.repeated(2000).quantile(rows, (np.arange(2000)[None] + 0.5) / 2000)[0]
    grid = np.unique(np.quantile(drawn, [0.1, 0.3, 0.5, 0.7, 0.9], method="lower"))[:, None]
    assert_allclose(np.mean(quantiles <= grid, axis=1), np.mean(drawn <= grid, axis=1), atol=0.01)
    mean = fit.outcomes.mean(rows)[0, ..., 0] * rows.trials
    if case.ordinal:
        assert_allclose(mean, np.bincount(drawn) / 40_000, atol=0.01)
    else:
        assert mean.item() == pytest.approx(drawn.mean(), abs=0.02 * drawn.std())
        assert fit.outcomes.variance(rows).item() == pytest.approx(
            drawn.var(), abs=4 * np.std((drawn - drawn.mean()) ** 2) / 200
        )


@pytest.mark.parametrize("case", NO_NUTS.values(), ids=list(NO_NUTS))
def test_draws_and_evidence_against_importance_sampling_with_pymcs_prior(case):
    data, rng = case.table(150), np.random.default_rng(0)
    model, names = case.model(data), list(case.truth())
    post, graph = model.sample(method="auto", random_seed=0), model.to_pymc()
    draws = post.flat(names).to_numpy()
    wide = stats.multivariate_t(draws.mean(axis=0), 1.1 * np.cov(draws.T), df=12)
    points = wide.rvs(1500, random_state=rng)
    density = sum(pm.logp(graph[name], graph[name]).sum() for name in names)
    prior = pm.compile([graph[name] for name in names], density, **FAST)
    with np.errstate(all="ignore"):
        each = [
            case.log_density(v := unpacked(case, p), data).sum() + prior(*v.values())
            for p in points
        ]
    ratios = np.fmax(each, -np.inf) - wide.logpdf(points)
    shares, sd = special.softmax(ratios), draws.std(axis=0)
    assert_allclose((shares @ points - draws.mean(axis=0)) / sd, 0, atol=0.15)
    expected = special.logsumexp(ratios) - np.log(len(points))
    assert model.log_evidence(random_seed=0).value == pytest.approx(expected, abs=0.08)
    found = (
        post.thinned(5)
        .to_idata(log_prior=True)["log_prior"]
        .to_dataset()
        .to_dataarray()
        .sum("variable")
    )
    expected = [prior(*unpacked(case, p).values()) for p in post.thinned(5).flat(names).to_numpy()]
    assert_allclose(found[0], expected, rtol=1e-7)


@each_case
def test_weights_partitions_updates_and_units_change_nothing(case):
    data = case.table().assign(f=lambda d: 1 + d.index % 3)
    copies = data.loc[data.index.repeat(data["f"])].reset_index(drop=True)
    expected = case.model(copies).find_MAP().predict(data)["estimate"]
    lazy = dd.from_pandas(copies, npartitions=3)
    for model in (
        case.model(data.sample(frac=1, random_state=0), weights="f"),
        case.model(copies[:150]).update(copies[150:]),
        case.model(lazy),
    ):
        assert_allclose(model.find_MAP().predict(data)["estimate"], expected, rtol=1e-5, atol=1e-6)
    unit = 1e6 if case.family in ("gaussian", "student_t", "lognormal", "weibull", "gamma") else 1
    moved = copies.assign(x=1e-5 * copies["x"] + 1, z=2000 + 10 * copies["z"])
    moved = moved if unit == 1 else moved.assign(y=unit * moved["y"])
    found = case.model(moved).find_MAP().predict(moved.drop_duplicates())["estimate"]
    assert_allclose(found / unit, expected, rtol=1e-4, atol=1e-5)


@each_case
def test_every_tool(case, tmp_path):
    data = case.table().assign(g=lambda d: np.where(d["x"] > 0.3 * d["z"], "a", "b"))
    model = case.model(data, "x + g")
    post, censored = model.sample(300, method="laplace", random_seed=0), "censored" in case.options
    for fit, rows in ((post, True), (post.map, False)):
        fit.save(tmp_path / "fit.nc", data=rows)
        for again in (bl.load(tmp_path / "fit.nc"), pickle.loads(pickle.dumps(fit))):
            assert repr(again.model) == repr(model) and again.params.identical(fit.params)
            assert again.predict(data[:3], ci_prob=0.8).equals(fit.predict(data[:3], ci_prob=0.8))
    for call in (bl.effects, bl.means):
        assert_allclose(call(post.map, "g")["sd"], call(post, "g")["sd"], rtol=0.25)
    for kind in ("mean", *case.parameters):
        point, full = (fit.predict(data[:3], kind, 0.5) for fit in (post.map, post))
        assert_allclose(point["upper"] - point["lower"], full["upper"] - full["lower"], rtol=0.25)
    many = bl.means(post, at={"x": np.linspace(0, 1, 9)}, draws=True).sel(x=1)
    trials = data["m"] if "trials" in case.options else 1 + 0 * data["m"]
    by_hand = np.average(post.predict_draws(data.assign(x=1)), 2, trials)
    assert_allclose(many, by_hand, rtol=1e-6)
    assert post.loo(refit=True).elpd < 200 * post.score()["log_score"]
    assert (
        "nan" not in bl.table(post).to_string()
        and len(bl.compare_map(post)) == post.flat().shape[1]
    )
    plots = [bl.plot_fit, bl.plot_forest, bl.plot_ppc]
    plots += [bl.plot_survival] if censored else [bl.plot_residuals, bl.plot_calibration]
    assert all(plot(post).axes for plot in plots)
    with allowing():
        assert (
            not model.sample_prior(50, random_seed=0)
            .predict(data[:3], "observation")
            .to_dataarray()
            .isnull()
            .any()
        )


@pytest.mark.parametrize("options", [{}, {"family_priors": {"cutpoints": bl.Normal(1, 2)}}])
@pytest.mark.parametrize("classes", [2, 4])
def test_the_cutpoints_prior_is_pymcs(options, classes):
    data = (
        CASES["ordinal"]
        .table()
        .assign(y=lambda d: d["y"].astype(int) % classes, z=lambda d: d["z"] + 3)
    )
    model = bl.GLM("y ~ z", data, "ordinal", **options)
    drawn = model.sample_prior(500, random_seed=0).values["cutpoints"]
    theirs = pm.draw(model.to_pymc()["cutpoints"], 2000, random_seed=0, **FAST)
    assert stats.ks_2samp(drawn, theirs).pvalue.min() > 1e-3
    if options:
        expected = np.sort(np.random.default_rng(0).normal(1, 2, (2000, classes - 1)))
        assert stats.ks_2samp(drawn, expected).pvalue.min() > 1e-3
    assert_allclose(model.find_MAP("pymc").flat(), model.find_MAP().flat(), atol=1e-6)


@pytest.mark.parametrize(
    "name", ["hurdle gamma", "censored Weibull", "inflated Poisson, zero_prob ~ z"]
)
@pytest.mark.parametrize("method", ["pymc", "gradient_descent"])
def test_every_method_finds_the_same_mode(name, method):
    model = CASES[name].model(CASES[name].table())
    assert_allclose(model.find_MAP(method).flat(), model.find_MAP().flat(), atol=1e-6)


def test_groups_in_the_formula_of_a_parameter():
    rng, g = np.random.default_rng(0), np.arange(600) % 20
    means, logs, x = rng.normal(size=20), rng.normal(0, 0.6, 20), rng.normal(size=600)
    data = pd.DataFrame(
        {"g": g, "x": x, "y": x + means[g] + np.exp(logs[g]) * rng.normal(size=600)}
    )
    model = bl.LinearRegression("y ~ x + (1 | g); sigma ~ x + (1 | g)", data)
    marginal = marginal_of(model.target)
    whitening = first_whitening(marginal)
    z = 0.5 * rng.normal(size=marginal.model.pattern.size + 2)
    values, gradients = log_density(marginal, whitening, z + 1e-6 * np.eye(len(z) + 1, len(z)))
    assert_allclose((values[:-1] - values[-1]) / 1e-6, gradients[-1], atol=1e-3)
    post = model.sample(random_seed=0)
    found = (
        post.group_weights("g (sigma)").mean(["chain", "draw"])[:, 0]
        + post["w_sigma[Intercept]"].mean()
    )
    assert np.std(found - logs) < 0.16 and abs(np.mean(found - logs)) < 0.08
    for fit in (post, post.map):
        sigma = fit.predict(kind="sigma")["estimate"]
        assert np.std(np.log(sigma) - logs[g]) < 0.17
        assert fit.residuals("pearson").std() == pytest.approx(1, abs=0.06)
    new = post.predict_draws({"x": [0.0]}, "sigma", 0, groups="new")
    assert np.log(new).std() == pytest.approx(
        post["group_sd[Intercept|g (sigma)]"].mean().item(), rel=0.15
    )
    assert (
        post.loo().elpd
        > bl.LinearRegression("y ~ x + (1 | g)", data).sample(random_seed=0).loo().elpd + 50
    )
    assert post.score(groups="new")["log_score"] < post.score()["log_score"]


def test_a_rating_that_nobody_chose():
    data = pd.DataFrame(
        {"y": pd.Categorical([1, 2, 4] * 30, [1, 2, 3, 4]), "x": np.cos(np.arange(90))}
    )
    for terms in ("x", "1"):
        with allowing("no rows"):
            post = bl.GLM(f"y ~ {terms}", data, "ordinal").sample(random_seed=0)
        for fit in (post, post.map):
            assert fit["cutpoints"].sizes["cutpoint"] == 3
            assert 0 < fit.predict(data[:1])["estimate"].sel(label=3).item() < 0.03


def test_the_order_of_the_classes():
    data = CASES["ordinal"].table().assign(y=lambda d: d["y"].astype(int))
    expected = bl.GLM("y ~ x", data, "ordinal").find_MAP().flat().iloc[0].to_numpy()
    assert bl.GLM("y ~ x", data.assign(y=3 * data["y"] - 3), "ordinal").labels == [-3, 0, 3, 6]
    reverse = bl.GLM("y ~ x", data.assign(y=-data["y"]), "ordinal").find_MAP().flat().iloc[0]
    assert_allclose(reverse, -expected[[0, 3, 2, 1]], atol=1e-6)
    words = ["none", "low", "mid", "high"]
    text = data.assign(y=np.array(words)[data["y"]])
    assert_allclose(
        bl.GLM(f"C(y, levels={words}) ~ x", text, "ordinal").find_MAP().flat().iloc[0], expected
    )
    for own in (text, text.astype({"y": "category"})):
        with refused("needs the order"):
            bl.GLM("y ~ x", own, "ordinal")


def test_the_mean_with_extra_zeros():
    for zeros, mean in (("inflated", 1.2), ("hurdle", 1.388)):
        model = bl.GLM("y ~ 1", {"y": [0, 1, 2]}, "poisson", zeros=zeros)
        fit = at(model, {"w": [np.log(2)], "zero_prob": 0.4})
        assert fit.predict()["estimate"][0] == pytest.approx(mean, abs=1e-3)


def test_no_extra_zeros_to_find():
    model = bl.GLM("y ~ 1", {"y": [0, 1, 1, 2, 2, 2, 3, 3, 4] * 20}, "poisson", zeros="inflated")
    assert 0 < model.find_MAP()["zero_prob"] < 0.03
    with refused("zero_prob runs to zero"):
        model.find_MLE()


def test_survival_curves():
    case = CASES["censored Weibull"]
    data = case.table()
    model = case.model(data)
    post, (eta, own) = model.sample(random_seed=0), case.by_row(case.truth(), data)
    found = at(model, case.truth()).predict_survival(data, [0, 0.5, 9])["estimate"]
    assert_allclose(found, LAWS["weibull"](eta[:, None], 1, own).sf([0, 0.5, 9]), rtol=1e-8)
    point, full = (
        fit.predict_survival(data[:4], 2, 0.8).to_dataarray() for fit in (post.map, post)
    )
    assert_allclose(point, full, atol=0.02)
    assert (
        f"{sum(data['side'] > 0)} rows on the right, {sum(data['side'] < 0)} on the left"
        in repr(model)
    )
    right = data[data["side"] >= 0]
    times, shares = kaplan_meier(case.model(right).data.whole().rows)
    peer = SurvfuncRight(right["y"], right["side"] == 0)
    assert_allclose(shares[np.isin(times, peer.surv_times)], peer.surv_prob, atol=1e-12)
    times, shares = kaplan_meier(case.model(large := case.table(5000)).data.whole().rows)
    expected = LAWS["weibull"](case.by_row(case.truth(), large)[0], 1, own).sf(0.5).mean()
    assert np.interp(0.5, times, shares) == pytest.approx(expected, abs=0.02)
    for call in (
        post.residuals,
        lambda: bl.plot_calibration(post),
        lambda: bl.plot_ppc(post, stat="sd"),
    ):
        with refused("censored"):
            call()
    with refused("different rows to be censored"):
        bl.compare({"a": post, "b": Case("weibull").model(data).sample(100)})


@pytest.mark.parametrize(
    ("formula", "family", "options", "pattern"),
    [
        ("I(k / 4) ~ x", "beta", {}, r'strictly between 0 and 1.* in 24 rows.*zeros="hurdle"'),
        ("t ~ x", "weibull", {"censored": "1 + (x > 0)"}, "status == 1"),
        ("k ~ x", "poisson", {"censored": "x > 0"}, "censored= is for"),
        ("t ~ x", "gaussian", {"zeros": "hurdle"}, "does not suit"),
        ("t ~ x", "gamma", {"zeros": "inflated"}, "does not suit"),
        ("I(0 * k) ~ x", "poisson", {"zeros": "hurdle"}, "Every outcome is zero"),
        ("k ~ x; zero_prob ~ x", "poisson", {}, "Add zeros="),
        ("t ~ x; sigm ~ x", "gaussian", {}, "Did you mean 'sigma'"),
        ("t ~ x; sigma ~ x; sigma ~ k", "gaussian", {}, "one formula for each"),
        ("t ~ x; sigma ~ x", "gaussian", {"family_priors": {"sigma": 1}}, "must be bl.Normal"),
        ("t ~ x", "gaussian", {"family_priors": {"sigma": bl.Beta(1, 1)}}, "for a probability"),
        ("k ~ x", "poisson", {"zeros": "hurdle", "family_priors": {"zero_prob": 1}}, "bl.Beta"),
        ("k ~ 0 + x", "ordinal", {}, "in the place of an intercept"),
        ("k ~ x", "ordinal", {"family_priors": {"cutpoints": bl.Flat()}}, "must be bl.Normal"),
        ("t ~ x", "ordinal", {}, "ordered classes"),
    ],
)
def test_what_cannot_be_modelled_is_named(formula, family, options, pattern):
    x = np.linspace(-1, 1, 60)
    with refused(pattern):
        bl.GLM(formula, {"x": x, "k": np.arange(60) % 5, "t": np.exp(x)}, family, **options)


def test_heavy_censoring_does_not_shrink_sigma():
    found = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        z = 5 * (x := rng.normal(size=200)) + 10 * rng.normal(size=200)
        data = {"x": x, "y": np.maximum(z, 17), "side": -1 * (z < 17)}
        found.append(bl.GLM("y ~ x", data, censored="side").find_MAP()["sigma"].item())
    assert np.median(found) == pytest.approx(10, rel=0.2)


def test_steep_and_separated_ratings():
    rng = np.random.default_rng(0)
    x, cuts = rng.normal(size=400), [-20, 0, 20]
    model = bl.GLM(
        "y ~ x", {"x": x, "y": np.digitize(20 * x + rng.logistic(size=400), cuts)}, "ordinal"
    )
    mle = model.find_MLE().summary("x").iloc[0]
    assert model.find_MAP()["x"] == pytest.approx(mle["estimate"], abs=0.5 * mle["sd"])
    with pytest.warns(bl.BayeslinWarning, match="perfectly separated along 'x'"):
        bl.GLM("y ~ x", {"x": x, "y": np.digitize(20 * x, cuts)}, "ordinal").find_MAP()
    with refused("no rows in the class 9"):
        bl.GLM(
            "C(y, levels=[0, 1, 9]) ~ x", {"x": x, "y": np.arange(400) % 2}, "ordinal"
        ).find_MLE()


def test_a_level_with_one_row_has_no_sigma_of_its_own():
    data = {"y": np.random.default_rng(0).normal(size=41), "g": [*"ab" * 20, "c"]}
    with pytest.warns(bl.BayeslinWarning, match=r"prior rather.*'g\[T.c\] \(sigma\)'"):
        found = bl.GLM("y ~ g; sigma ~ g", data).find_MAP().summary()
    assert found.loc["w_sigma[g[T.c]]", "estimate"] > -5 and found["sd"].min() > 0.1


def test_a_level_of_zeros_is_separated_at_a_hurdle():
    data = {"y": [0] * 20 + [1, 2, 3, 2] * 5, "g": [*"a" * 20, *"b" * 20]}
    with pytest.warns(bl.BayeslinWarning, match="perfectly separated"):
        bl.GLM("y ~ 1; zero_prob ~ g", data, "poisson", zeros="hurdle").find_MAP()


@pytest.mark.parametrize(
    ("trials", "mean"), [(5000, 1e-4), (5000, 1 - 1e-4), (5000, 0.4), (30, 0.8)]
)
def test_beta_binomial_quantiles(trials, mean):
    u = np.linspace(0.02, 0.98, 49)
    found = FAMILIES["beta_binomial"].quantile(u, mean, float(trials), 5000.0)
    expected = np.searchsorted(
        stats.betabinom.pmf(range(trials + 1), trials, 5000 * mean, 5000 * (1 - mean)).cumsum(), u
    )
    assert_allclose(found, expected, atol=1 * (mean == 0.4))
