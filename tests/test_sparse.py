"""The lasso against scikit-learn, and both sparse posteriors against importance sampling."""

import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import linear_model as lm

import bayeslin as bl
from benchmarks.families.cases import CASES
from benchmarks.shrinkage.simulations import sparse
from tests.helpers import allowing, assert_same_posterior, glm, grouped, table, w


@pytest.mark.parametrize(
    ("rows", "columns", "correlation", "b"),
    [(80, 12, 0, 0.05), (40, 150, 0.5, 0.2), (60, 30, 0.995, 2)],
)
def test_the_linear_lasso_is_scikit_learns(rows, columns, correlation, b):
    X, y, _ = sparse("gaussian", rows, columns, 3, 0, correlation=correlation)
    X, f = X * np.linspace(0.5, 3, columns) + 5, np.arange(rows) % 3 + 1
    priors = {"prior": bl.Laplace(0, b), "intercept_prior": bl.Flat()}
    mode = bl.LinearRegression.from_arrays(X, y, sigma=1.5, weights=f, **priors).find_MAP()
    theirs = lm.Lasso(1.5**2 / b / f.sum(), tol=1e-14, max_iter=10**6).fit(X, y, sample_weight=f)
    assert_allclose(w(mode), [theirs.intercept_, *theirs.coef_], atol=1e-6)
    assert_array_equal(w(mode)[1:] == 0, theirs.coef_ == 0)
    assert (theirs.coef_ == 0).any()


@pytest.mark.filterwarnings("ignore:'C' was deprecated")  # older versions have no other
@pytest.mark.parametrize(("rows", "columns"), [(200, 15), (50, 120)])
def test_the_logistic_lasso_is_scikit_learns(rows, columns):
    X, y, _ = sparse("bernoulli", rows, columns, 3, 0)
    priors = {"prior": bl.Laplace(0, 0.3), "intercept_prior": bl.Flat()}
    mode = bl.LogisticRegression.from_arrays(X, y, **priors).find_MAP()
    options = {"solver": "saga", "tol": 1e-11, "max_iter": 10**5, "random_state": 0}
    theirs = lm.LogisticRegression(C=0.3, l1_ratio=1, **options).fit(X, y)
    assert_allclose(w(mode), [*theirs.intercept_, *theirs.coef_[0]], atol=1e-6)
    assert_array_equal(w(mode)[1:] == 0, theirs.coef_[0] == 0)


def test_an_unknown_noise_is_at_the_joint_mode():
    X, y, _ = sparse("gaussian", 100, 8, 3, 0)
    priors = {"prior": bl.Laplace(0, 0.1), "intercept_prior": bl.Flat(), "sigma": bl.HalfFlat()}
    mode = bl.LinearRegression.from_arrays(X, y, **priors).find_MAP()
    theirs = lm.Lasso((sigma := mode["sigma"].item()) ** 2 / 0.1 / 100, tol=1e-14).fit(X, y)
    assert_allclose(w(mode)[1:], theirs.coef_, atol=1e-6)
    assert sigma == pytest.approx(np.std(y - theirs.predict(X)), rel=1e-5)


@pytest.mark.parametrize("name", ["ordinal", "weibull", "Gaussian, sigma ~ z"])
def test_other_families_have_a_lasso_and_a_posterior(name):
    """No small step raises SciPy's density, and a wide prior leaves the posterior as it was."""
    case = CASES[name]
    data, flat = case.table(300), {"intercept_prior": bl.Flat()}
    flat = {"family_priors": {"cutpoints": bl.Normal(0, 1e4)}} if case.ordinal else flat
    mode = case.model(data, prior=bl.Laplace(0, 0.02), **flat).find_MAP()
    values = {key: own[0] for key, own in mode.values.items()}

    def density(step):
        moved = values["w"] + step
        return case.log_density(values | {"w": moved}, data).sum() - np.abs(moved[-2:]).sum() / 0.02

    steps = 1e-4 * np.eye(len(values["w"]))
    assert max(map(density, [*steps, *-steps])) < density(0) and values["w"][-2] > 0
    post, wide = (
        case.model(data, prior=prior).sample(random_seed=0).summary()
        for prior in (bl.Laplace(0, 100), bl.Normal(0, 100))
    )
    assert np.abs((post["mean"] - wide["mean"]) / wide["sd"]).max() < 0.2
    assert_allclose(post["sd"], wide["sd"], rtol=0.12)


def written(kind, columns):
    """A prior so narrow that its draws often fit, or their weights' error would be understated."""
    if kind == "lasso":
        return bl.Laplace(0, 0.6 / columns**0.5)
    return bl.Horseshoe(1 / columns, 0.8, 6)


def from_prior(kind, columns, rng, size=400_000):
    """Return slopes, and any scales' logs."""
    if kind == "lasso":
        return rng.laplace(0, 0.6 / columns**0.5, (size, columns)), {}
    tau, slab = np.abs(rng.standard_cauchy(size)) / columns, 0.8 / rng.gamma(3, 1 / 3, size) ** 0.5
    free = tau[:, None] * rng.standard_cauchy((size, columns))
    slopes = rng.normal(size=free.shape) / np.sqrt(free**-2 + slab[:, None] ** -2)
    return slopes, {"tau": tau, "slab": slab}


@pytest.mark.parametrize("columns", [3, 40])
@pytest.mark.parametrize("kind", ["lasso", "horseshoe"])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_the_posterior_is_the_reweighted_prior(family, kind, columns):
    rng, rows = np.random.default_rng(0), 5 if family == "gaussian" else 9
    X, y, _ = sparse(family, rows, columns, 1, 1, size=0.5, correlation=0.8)
    (slopes, scales), intercept = from_prior(kind, columns, rng), rng.standard_t(5, 400_000)
    eta, own = intercept[:, None] + slopes @ X.T, {}
    if family == "gaussian":
        own, scales["sigma"] = {"sigma": bl.Gamma(9, 6)}, rng.gamma(9, 1 / 6, len(eta))
        shares = special.softmax(stats.norm.logpdf(y, eta, scales["sigma"][:, None]).sum(axis=1))
    else:
        shares = special.softmax(special.log_expit((2 * y - 1) * eta).sum(axis=1))
    priors = {
        "prior": written(kind, columns),
        "intercept_prior": bl.StudentT(5),
        "family_priors": own,
    }
    post = bl.GLM.from_arrays(X, y, family=family, **priors).sample(5000, random_seed=0)

    def features(intercept, slopes, scales):
        sizes, eta = np.abs(slopes), intercept[:, None] + slopes @ X.T
        logs = np.log([sizes.max(axis=1), sizes[:, 0], *scales])
        return np.vstack([intercept, slopes[:, :3].T, eta[:, :3].T, eta[:, :3].T ** 2, logs])

    theirs = features(intercept, slopes, scales.values())
    ours = features(
        post.values["w"][:, 0], post.values["w"][:, 1:], [post.values[n] for n in scales]
    )
    their_error = np.sqrt((theirs.T - theirs @ shares).T ** 2 @ shares**2)
    error = np.hypot(their_error, array_stats.mcse(ours.reshape(-1, *post.shape)))
    assert (error < 0.04 * ours.std(axis=1)).all()
    assert np.abs((ours.mean(axis=1) - theirs @ shares) / error).max() < 4.5


def test_the_horseshoe_finds_three_slopes_among_two_hundred():
    X, y, truth = sparse("gaussian", 550, 200, 3, 0)
    model = bl.LinearRegression.from_arrays(X[:50], y[:50], prior=bl.Horseshoe())
    post, lasso = model.sample(random_seed=0), lm.LassoCV().fit(X[:50], y[:50])
    for fit in (post, post.map):
        assert fit.score(X[50:], y[50:])["rmse"] < np.std(y[50:] - lasso.predict(X[50:]))
    lower, upper = np.quantile(post.values["w"][:, 1:], [0.005, 0.995], axis=0)
    assert ((lower < truth) & (truth < upper)).all()
    assert "no finite joint mode" in repr(post.map) and len(post.summary()) == 201 + 5
    assert post["local_scale"].dims == ("chain", "draw", "sparse_coef")


def test_equal_columns_share_a_slope():
    X, y, _ = sparse("gaussian", 60, 100, 1, 0, size=0)
    X[:, 1] = -X[:, 0]
    post = bl.GLM.from_arrays(X, y + 5 * X[:, 0], prior=bl.Horseshoe()).sample(random_seed=0)
    assert abs((post["x0"] + post["x1"]).mean()) < 0.3


def test_the_horseshoe_ignores_units():
    X, y, _ = sparse("gaussian", 40, 10, 2, 0)
    units = np.geomspace(1e-4, 1e4, 10)
    one, other = (
        bl.GLM.from_arrays(*own, prior=bl.Horseshoe(expected=2)).sample(4000, random_seed=0)
        for own in ((X, y), (X * units + 7 * units, 1000 * y))
    )
    a, b = one.values["w"][:, 1:], other.values["w"][:, 1:] * units / 1000
    assert np.abs((a.mean(axis=0) - b.mean(axis=0)) / a.std(axis=0)).max() < 0.08
    assert np.median(other["tau"]) == pytest.approx(np.median(one["tau"]), rel=0.08)


MIXED = {"z": bl.Horseshoe(), "g": bl.Horseshoe(), "m": bl.Laplace(0.1, 0.2), "f": bl.StudentT(3)}


def mixed(data=None):
    return glm("gaussian", data, "s(x, k=6) + z + g + m + f", prior=MIXED)


def test_the_density_is_that_of_the_pymc_model():
    post = (model := mixed()).sample(50, 1, random_seed=0).thinned(2)
    graph, values = model.to_pymc(), {name: own[0] for name, own in post.values.items()}
    values["smooth_sd[s(x; k=6)]"] = values["smooth_sd"][0]
    given, point = {rv: values[rv.name] for rv in graph.free_RVs}, {}
    for rv, value in given.items():
        moved = graph.rvs_to_transforms[rv].forward(value, *rv.owner.inputs)
        point[graph.rvs_to_values[rv].name] = moved.eval(
            given, mode="FAST_COMPILE", on_unused_input="ignore"
        )
    groups = post.to_idata(log_likelihood=True, log_prior=True)
    ours = sum(
        own[0, 0].sum() for g in ("log_prior", "log_likelihood") for own in groups[g].values()
    )
    assert graph.compile_logp(jacobian=False, mode="FAST_COMPILE")(point) == pytest.approx(ours)


@pytest.mark.long
def test_pymc_sampling_agrees():
    with allowing("diverged"):
        theirs = mixed().sample(method="pymc", random_seed=0, progressbar=False)
    assert_same_posterior(theirs, mixed().sample(random_seed=0))


def test_prior_draws_are_the_prior():
    rng, data = np.random.default_rng(0), table()
    for kind in ("lasso", "horseshoe"):
        ours = (
            glm("gaussian", data, prior=written(kind, 2))
            .sample_prior(random_seed=0)
            .values["w"][:, 1]
        )
        assert stats.ks_2samp(ours, from_prior(kind, 2, rng, 4000)[0][:, 0]).pvalue > 1e-3


def test_seeds_cores_dask_and_files(tmp_path):
    post = mixed().sample(random_seed=0)
    assert_array_equal(mixed().sample(random_seed=0, cores=1).flat(), post.flat())
    lazy = mixed(dd.from_pandas(table(), 3)).sample(random_seed=0).summary("w")
    assert np.abs((lazy["mean"] - post.summary("w")["mean"]) / lazy["sd"]).max() < 0.15
    for rows in (True, False):
        post.save(tmp_path / "fit.nc", data=rows)
        loaded = bl.load(tmp_path / "fit.nc")
        pd.testing.assert_frame_equal(bl.compare_map(loaded), bl.compare_map(post))
        assert repr(loaded.model) == repr(post.model)
    assert repr(pickle.loads(pickle.dumps(mixed().find_MAP()))) == repr(post.map)
    assert (
        np.isfinite(post.loo().elpd) and bl.plot_compare_map(post).axes and bl.plot_pair(post).axes
    )


def test_compare_map_shows_what_the_lasso_hides():
    post = glm("gaussian", terms="x + f", prior=bl.Laplace(0, 0.02)).sample(random_seed=0)
    row = bl.compare_map(post).loc["w[f]"]
    assert row["map"] == 0 and row["lower"] < 0 < row["upper"]
    assert row["laplace_sd"] == pytest.approx(row["sd"], rel=0.4)


def test_refusals():
    lasso, horseshoe = {"prior": bl.Laplace()}, {"prior": bl.Horseshoe()}
    separated = {"x": [1, 2, 3, 4, 5, 6], "z": [1, 0, 1, 0, 0, 1], "y": [0, 0, 0, 1, 1, 1]}
    flat = {"prior": {"x": bl.Flat(), "z": bl.Laplace()}, "intercept_prior": bl.Flat()}
    for call, cause in [
        (lambda: bl.Horseshoe(1, expected=3), "not both"),
        (lambda: bl.Horseshoe(slab_nu=None), "slab_nu must be"),
        (lambda: bl.Laplace(0, 0), "b must be"),
        (lambda: glm("gaussian", prior=bl.Horseshoe(expected=2)), "below the 2 slopes"),
        (lambda: glm("gaussian", prior={"x": bl.Horseshoe(1), "z": bl.Horseshoe(2)}), "takes one"),
        (lambda: glm("gaussian", intercept_prior=bl.Horseshoe()), "in prior= bl.Horseshoe"),
        (lambda: glm("gaussian", intercept_prior="shared", **horseshoe), "no horseshoe"),
        (lambda: glm("categorical", **lasso), "only Normal priors"),
        (lambda: glm("gaussian", grouped(), "x + (1 | a)", **horseshoe), "group effects"),
        (lambda: glm("gaussian", **lasso).sample(method="nuts"), "'gibbs'"),
        (lambda: glm("gaussian", **lasso).sample(method="gibbs", tune=10), "only HMC and NUTS"),
        (lambda: glm("gaussian", **lasso).find_MAP("closed_form"), "coordinate_descent"),
        (lambda: glm("gaussian", **horseshoe).log_evidence(), "bl.compare"),
        (lambda: glm("logit", dd.from_pandas(table(), 2), **lasso).sample(), "Dask"),
        (lambda: bl.LogisticRegression("y ~ x + z", separated, **flat).sample(), "separate"),
        (lambda: bl.LogisticRegression("y ~ x + z", separated, **flat).find_MAP(), "separate"),
    ]:
        with pytest.raises(bl.BayeslinError, match=cause):
            call()
