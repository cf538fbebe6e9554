"""The generative classifier and the discriminants."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special, stats
from sklearn import discriminant_analysis, naive_bayes, svm
from sklearn.datasets import load_iris

import bayeslin as bl
from tests.helpers import allowing, table, w

COVARIANCES = ["shared", "full", "diagonal"]
IRIS = load_iris(return_X_y=True)


@pytest.mark.parametrize(
    ("covariance", "peer"),
    [
        ("shared", discriminant_analysis.LinearDiscriminantAnalysis(solver="lsqr")),
        ("full", discriminant_analysis.QuadraticDiscriminantAnalysis(solver="eigen")),
        ("diagonal", naive_bayes.GaussianNB(var_smoothing=0)),
    ],
)
def test_mle_equals_scikit_learn(covariance, peer):
    X, y = IRIS[0][20:], IRIS[1][20:]
    fit = bl.GaussianClassifier.from_arrays(X, y, covariance=covariance).find_MLE()
    assert_allclose(fit.predict(X)["estimate"], peer.fit(X, y).predict_proba(X), atol=1e-9)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_exact_predictive_is_the_mean_of_the_joint_over_draws(covariance):
    data = table(30)
    post = bl.GaussianClassifier("kind ~ x + z + g", data, covariance).sample(10_000, random_seed=0)
    values, x, level = post.values, np.array([0.5, 2.2]), 1
    cov = values["cov"] if covariance != "diagonal" else values["cov"][..., None] * np.eye(2)
    cov, gap = cov.reshape(len(cov), -1, 2, 2), x - values["mu"]
    squares = np.einsum(
        "ski,skij,skj->sk", gap, np.broadcast_to(np.linalg.inv(cov), (*gap.shape, 2)), gap
    )
    joint = (
        np.exp(-squares / 2)
        / np.sqrt(np.linalg.det(cov))
        * values["class_prob"]
        * values["level_prob"][..., level]
    )
    row = {"x": [x[0]], "z": [x[1]], "g": ["b"]}
    assert_allclose(post.predict(row)["estimate"][0], joint.sum(0) / joint.sum(), atol=0.005)
    assert_allclose(
        post.predict_draws(row).values.reshape(-1, 3), joint / joint.sum(1, keepdims=True)
    )


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_evidence_is_the_product_of_student_t_predictives(covariance):
    data, V = table(12), np.array([[2, 0.5], [0.5, 1]])
    prior = bl.NormalWishart(mu=[0, 2], kappa=0.5, nu=4, V=V)
    model = bl.GaussianClassifier(
        "binary ~ x + z", data, covariance, prior=prior, class_prob=bl.Dirichlet(2)
    )
    mean, kappa, counts, total = np.array([[0, 2.0]] * 2), np.full(2, 0.5), np.full(2, 2.0), 0
    psi, nu = np.array([np.linalg.inv(V)] * 2), np.full(2, 4.0)
    for x, k in zip(data[["x", "z"]].to_numpy(), 1 * (data["binary"] == "yes"), strict=True):
        g = 0 if covariance == "shared" else k
        scale = psi[g] * (kappa[k] + 1) / kappa[k] / (nu[g] - 1)
        if covariance == "diagonal":
            total += stats.t.logpdf(x, nu[g] - 1, mean[k], np.sqrt(scale.diagonal())).sum()
        else:
            total += stats.multivariate_t.logpdf(x, mean[k], scale, nu[g] - 1)
        total += np.log(counts[k] / counts.sum())
        psi[g] += kappa[k] / (kappa[k] + 1) * np.outer(x - mean[k], x - mean[k])
        mean[k] += (x - mean[k]) / (kappa[k] + 1)
        kappa[k], nu[g], counts[k] = kappa[k] + 1, nu[g] + 1, counts[k] + 1
    evidence = model.log_evidence()
    assert_allclose(evidence.value, total)
    assert evidence.of == "x, y"


@pytest.mark.parametrize("response", ["binary", "kind"])
def test_implied_weights_give_the_same_probabilities(response):
    model = bl.GaussianClassifier(f"{response} ~ x + g + z", table())
    post = model.sample(50, random_seed=0)
    eta = np.einsum("np,cdp...->cdn...", model.design_matrix.values, w(post))
    expected = special.softmax(eta if response == "kind" else np.stack([0 * eta, eta], -1), axis=-1)
    assert_allclose(post.predict_draws(), expected)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_laplace_sd_is_near_the_posterior_sd_with_many_rows(covariance):
    data = table(3000).assign(z=lambda d: d["z"] + d["x"])
    post = bl.GaussianClassifier("kind ~ x + z + g", data, covariance).sample(random_seed=0)
    comparison = bl.compare_map(post)
    assert_allclose(comparison["laplace_sd"], comparison["sd"], rtol=0.06)


@pytest.mark.parametrize("covariance", COVARIANCES)
def test_a_missing_feature_is_marginalised_out(covariance):
    data = table()
    whole, less = (
        bl.GaussianClassifier(f"kind ~ {t}", data, covariance).find_MLE()
        for t in ("x + z + g", "x")
    )
    gaps = data.assign(z=np.nan, g=None)
    assert_allclose(whole.predict(gaps)["estimate"], less.predict(data)["estimate"])
    post = whole.model.sample(50, random_seed=0)
    nothing = post.predict(gaps.assign(x=np.nan)[:1])["estimate"][0]
    assert_allclose(nothing, (data["kind"].value_counts().sort_index() + 1) / 123)


def test_cucumbers_and_courgettes():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "plant": ["cucumber"] * 40 + ["courgette"] * 60,
            "weight": np.r_[rng.normal(300, 40, 40), rng.normal(220, 40, 60)],
            "texture": ["rough"] * 32 + ["smooth"] * 8 + ["rough"] * 6 + ["smooth"] * 54,
        }
    )
    fit = bl.GaussianClassifier("plant ~ weight + texture", data, "diagonal").find_MLE()
    by_plant = data.groupby("plant")["weight"]
    joint = np.array([0.6 * 0.1, 0.4 * 0.8]) * stats.norm.pdf(
        260, by_plant.mean(), by_plant.std(ddof=0)
    )
    assert_allclose(
        fit.predict({"weight": 260, "texture": "rough"})["estimate"][0], joint / joint.sum()
    )
    new = fit.simulate("cucumber", 20_000, random_seed=0)
    assert_allclose(
        [new["weight"].mean(), (new["texture"] == "rough").mean()],
        [by_plant.mean()["cucumber"], 0.8],
        rtol=0.015,
    )
    only = bl.GaussianClassifier("plant ~ texture", data).find_MLE()
    assert_allclose(only.predict({"texture": "rough"})["estimate"][0], [6 / 38, 32 / 38])


def test_default_prior_does_not_blur_tight_classes():
    rng = np.random.default_rng(0)
    y = np.repeat([0, 1], 40)
    X = 1e4 * y[:, None] + rng.normal(size=(80, 2))
    model = bl.GaussianClassifier.from_arrays(X, y, covariance="full")
    assert_allclose(model.find_MAP().params["cov"], model.find_MLE().params["cov"], atol=0.08)


def test_least_squares_classifier_is_lstsq():
    X, y = IRIS
    Phi = np.column_stack([np.ones(150), X])
    fit = bl.LeastSquaresClassifier.from_arrays(X, y).fit()
    expected = np.linalg.lstsq(Phi, np.eye(3)[y])[0]
    assert_allclose(w(fit), expected)
    assert_allclose(fit.boundaries().sel(pair="2 vs 0"), expected[:, 2] - expected[:, 0])
    two = bl.LeastSquaresClassifier.from_arrays(X, y == 1).fit()
    assert_allclose(w(two), np.linalg.lstsq(Phi, 2.0 * (y == 1) - 1)[0])
    with pytest.raises(bl.BayeslinError, match="no probabilities"):
        fit.predict(kind="mean")


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("units", [1, [1e-7, 1, 1e8]])
def test_perceptron_separates_in_any_units(classes, units):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.argmax(X @ rng.normal(size=(3, classes)), axis=1)
    fit = bl.Perceptron.from_arrays((X + 50) * units, y).fit()
    assert fit.converged and fit.score()["accuracy"] == 1


def test_perceptron_says_when_it_cannot():
    with pytest.warns(bl.BayeslinWarning, match="not linearly separable"):
        fit = bl.Perceptron.from_arrays(*IRIS).fit()
    assert not fit.converged
    assert 150 * (1 - fit.score()["accuracy"]) == pytest.approx(fit.history["mistakes"].min())


def test_support_vectors_equal_scikit_learn():
    X, y = IRIS[0][50:], IRIS[1][50:]
    fit, peer = (
        bl.SupportVectorClassifier.from_arrays(X, y, C=2).fit(),
        svm.SVC(kernel="linear", C=2, tol=1e-8).fit(X, y),
    )
    assert_allclose(w(fit), [*peer.intercept_, *peer.coef_[0]], rtol=1e-3)
    assert_array_equal(fit.support_vectors["obs"], np.sort(peer.support_))
    hard = bl.SupportVectorClassifier("y ~ x", {"x": [0, 1, 5, 9], "y": list("aabb")}, C=1e6).fit()
    assert hard.margin == pytest.approx(2, rel=1e-4)
    assert bl.SupportVectorClassifier.from_arrays(*IRIS).fit().score()["accuracy"] > 0.9


@pytest.mark.parametrize(
    "cls",
    [
        bl.LogisticRegression,
        bl.GaussianClassifier,
        bl.Perceptron,
        bl.LeastSquaresClassifier,
        bl.SupportVectorClassifier,
    ],
)
@pytest.mark.parametrize("terms", ["polar(a, b)", "rbf(a, b, 4)"])
def test_bases_make_two_rings_separable(cls, terms):
    rng = np.random.default_rng(0)
    ring, angle = np.repeat([1, 3], 60), rng.uniform(0, 2 * np.pi, 120)
    radius = ring + rng.normal(0, 0.15, 120)
    data = {"a": radius * np.cos(angle), "b": radius * np.sin(angle), "ring": ring}
    model = cls(
        f"ring ~ {terms}",
        data,
        functions={"polar": lambda a, b: (np.hypot(a, b), np.arctan2(b, a))},
    )
    with allowing("separated"):
        assert (model.find_MAP() if model.probabilistic else model.fit()).score()["accuracy"] == 1


def test_support_vectors_with_no_signal():
    """The optimum is degenerate, w = 0, where LIBSVM cannot meet a tight tolerance."""
    for seed in range(8):
        rng = np.random.default_rng(seed)
        fit = bl.SupportVectorClassifier.from_arrays(
            rng.normal(size=(200, 2)), rng.random(200) < 0.25
        ).fit()
        assert_allclose(w(fit), [-1, 0, 0], atol=0.01)
