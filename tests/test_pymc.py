"""The PyMC models: the same posterior, from PyMC's own machinery."""

import numpy as np
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import bayeslin as bl
from tests.helpers import FAMILIES, allowing, assert_same_posterior, glm, table

FAST = {"compile_kwargs": {"mode": "FAST_COMPILE"}}


@pytest.mark.parametrize("name", ["gaussian", "logit", "categorical"])
def test_pymc_sampling_agrees(name):
    model = glm(name, terms="x + z + g")
    theirs = model.sample(method="pymc", random_seed=0, progressbar=False)
    assert_same_posterior(theirs, model.sample(random_seed=1))


@pytest.mark.parametrize("name", FAMILIES)
@pytest.mark.parametrize("weights", [None, "f"])
def test_predictive_sampling(name, weights):
    model = glm(name, table(40), weights=weights)
    with allowing("separated"):
        post = model.sample(20, 2, "laplace", random_seed=0)
    with model.to_pymc():
        prior = pm.sample_prior_predictive(10, random_seed=0, **FAST)
        after = pm.sample_posterior_predictive(
            prior["prior"].to_dataset(), progressbar=False, random_seed=0, **FAST
        )
    assert prior["prior"]["w"].dims == post.params["w"].dims
    assert after["posterior_predictive"]["y"].shape == (1, 10, 40)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"prior": bl.Normal(1, 2), "intercept_prior": "shared", "sigma": bl.Exponential(2)},
        {"prior": {"g": bl.StudentT(8, 1, 2), "z": bl.Normal(0, 3)}, "beta": bl.Gamma(3, 2)},
        {"alpha": bl.Gamma(6, 2), "sigma": bl.HalfNormal(2)},
        {"alpha": bl.LogNormal(1, 0.5), "beta": bl.LogNormal(-1, 0.3)},
    ],
)
def test_priors_are_the_same_distribution(options):
    from scipy.stats import ks_2samp

    model = bl.LinearRegression("real ~ x + z + I(x + z**2) + g", table(), **options)
    ours, graph = model.sample_prior(500, random_seed=0), model.to_pymc()
    theirs = pm.draw(
        [graph[name] for name in ours.values], 2000, random_seed=0, mode="FAST_COMPILE"
    )
    theirs = np.column_stack(theirs)
    assert ks_2samp(ours.flat(), theirs).pvalue.min() > 1e-4
    assert_allclose(model.find_MAP("pymc").flat(), model.find_MAP().flat(), rtol=1e-6)


@pytest.mark.parametrize("prior", [bl.Cauchy(0, 2), bl.Flat()])
def test_heavy_and_flat_priors(prior):
    model = glm("logit", prior=prior, intercept_prior=bl.StudentT(3, 0, 5))
    assert_allclose(model.find_MAP("pymc").flat(), model.find_MAP().flat(), rtol=1e-6)


@pytest.mark.long
@pytest.mark.parametrize("covariance", ["shared", "full", "diagonal"])
def test_generative_classifier(covariance):
    """As many classes as features, where a stack of precisions goes wrong in PyMC."""
    model = bl.GaussianClassifier("binary ~ x + z + g", table(60), covariance)
    assert_allclose(model.find_MAP("pymc").flat(), model.find_MAP().flat(), rtol=1e-5, atol=1e-6)
    theirs = model.sample(method="nuts", random_seed=0, progressbar=False)
    assert_same_posterior(theirs, model.sample(random_seed=1))
    with model.to_pymc():
        assert pm.sample_prior_predictive(5, **FAST)["prior"]["mu"].shape == (1, 5, 2, 2)


@pytest.mark.parametrize("covariance", ["shared", "full", "diagonal"])
def test_generative_mode_with_weights_and_fixed_shares(covariance):
    shares = {"u": 0.2, "v": 0.3, "w": 0.5}
    model = bl.GaussianClassifier(
        "kind ~ x + z + real", table(), covariance, weights="f", class_prob=shares
    )
    assert_allclose(model.find_MAP("pymc").flat(), model.find_MAP().flat(), rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("gaussian", {}),
        ("gaussian", {"alpha": bl.Gamma(2, 1)}),
        ("poisson", {"prior": {"x": bl.Cauchy(0, 1)}, "intercept_prior": bl.Flat()}),
        ("categorical", {}),
    ],
)
def test_pymc_predicts_from_our_draws(name, options):
    post = glm(name, **options).sample(300, random_seed=0)
    with post.model.to_pymc():
        theirs = pm.sample_posterior_predictive(
            post.idata, progressbar=False, random_seed=0, **FAST
        )
    ours = post.to_idata(posterior_predictive=True, random_seed=0)
    theirs, ours = (tree["posterior_predictive"]["y"].values for tree in (theirs, ours))
    error = np.sqrt(2 * ours.var(axis=(0, 1)) / 1200)
    assert np.abs((theirs - ours).mean(axis=(0, 1)) / error).max() < 5


@pytest.mark.parametrize("covariance", ["shared", "full", "diagonal"])
def test_pymc_redraws_features_from_our_generative_draws(covariance):
    """The replicated rows have the data's spread and levels, which the prior's draws lack."""
    data = table(600).assign(g=lambda d: np.where(d["x"] > -1, "a", d["g"]))
    post = bl.GaussianClassifier("binary ~ x + z + g", data, covariance).sample(50, random_seed=0)
    with post.model.to_pymc() as graph:
        assert {variable.name for variable in graph.free_RVs} <= set(post.idata["posterior"])
        drawn = pm.sample_posterior_predictive(
            post.idata, progressbar=False, random_seed=0, **FAST
        )["posterior_predictive"]
    names = ["x_0", "x_1"] if covariance == "full" else ["x"]
    spreads = np.concatenate([drawn[name].values for name in names], axis=2).std(axis=2)
    assert np.abs(spreads / data[["x", "z"]].std().to_numpy() - 1).max() < 0.25
    shares = (drawn["level_0"].values == 0).mean(axis=2)
    assert np.abs(shares - (data["g"] == "a").mean()).max() < 0.1


@pytest.mark.parametrize("cls", [bl.LinearRegression, bl.GaussianClassifier])
def test_pymc_labels_the_rows_as_idata_does(cls, penguins):
    formula = "body_mass_g ~ species + sex" if cls is bl.LinearRegression else "sex ~ body_mass_g"
    post = cls(formula, penguins).sample(20, 2, random_seed=0)
    drawn = pm.sample_posterior_predictive(
        post.idata, model=post.model.to_pymc(), progressbar=False, random_seed=0, **FAST
    )
    assert list(drawn["posterior_predictive"]["y"]["obs"].values) == list(penguins.index)
    assert list(post.idata["observed_data"]["obs"].values) == list(penguins.index)
