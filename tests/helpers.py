"""Data and comparisons that several test files use."""

import subprocess
import sys
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy.special import expit, softmax

import bayeslin as bl

ROOT = Path(__file__).parents[1]
REFERENCE = ROOT.parent / "shared" / "reference"
needs_reference = pytest.mark.skipif(
    not REFERENCE.is_dir(), reason="the public reference data are not in ../shared/reference"
)


def table(n=120, seed=0):
    """Predictors x, z and g, and a response of every kind."""
    rng = np.random.default_rng(seed)
    x, z, g = rng.normal(size=n), rng.uniform(1, 3, n), rng.choice(list("abc"), n)
    eta = 0.3 + 0.7 * x - 0.4 * (z - 2) + 0.4 * (g == "b")
    shares = softmax(np.outer(eta, [1, 0, -1]), axis=1)
    trials = rng.integers(1, 9, n)
    return pd.DataFrame(
        {
            "x": x,
            "z": z,
            "g": g,
            "f": rng.integers(1, 4, n),
            "m": trials,
            "real": eta + 0.6 * rng.normal(size=n),
            "heavy": eta + 0.5 * rng.standard_t(3, n),
            "binary": np.where(rng.random(n) < expit(eta), "yes", "no"),
            "successes": rng.binomial(trials, expit(eta)),
            "count": rng.poisson(np.exp(eta)),
            "spread": rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
            "amount": np.exp(eta) * rng.gamma(4, 0.25, n),
            "kind": np.array(list("uvw"))[(shares.cumsum(1) < rng.random((n, 1))).sum(1)],
        }
    )


def grouped(n=240, seed=0):
    """As `table`, with a crossed with b and c nested in a, all of which shift the responses."""
    rng, data = np.random.default_rng(seed), table(n, seed)
    a, b = rng.permutation(n) % 8, rng.permutation(n) % 5
    c, x = 3 * a + rng.integers(3, size=n), data["x"].to_numpy()
    effects = rng.normal(0, 0.6, 8)[a] + rng.normal(0, 0.3, 8)[a] * x + rng.normal(0, 0.4, 5)[b]
    eta = 0.3 + 0.6 * x + effects + rng.normal(0, 0.3, 24)[c]
    shares = softmax(np.outer(eta, [1, 0, -1]), axis=1)
    return data.assign(
        a=np.array(list("ABCDEFGH"))[a],
        b=10 * b,
        c=c % 3,
        se=rng.uniform(0.3, 1.2, n),
        real=eta + 0.6 * rng.normal(size=n),
        heavy=eta + 0.5 * rng.standard_t(3, n),
        binary=np.where(rng.random(n) < expit(eta), "yes", "no"),
        successes=rng.binomial(data["m"], expit(eta)),
        count=rng.poisson(np.exp(eta)),
        spread=rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        amount=np.exp(eta) * rng.gamma(4, 0.25, n),
        kind=np.array(list("uvw"))[(shares.cumsum(1) < rng.random((n, 1))).sum(1)],
    )


# Every family and link: the response, and the options of bl.GLM.
FAMILIES = {
    "gaussian": ("real", {"family": "gaussian"}),
    "student_t": ("heavy", {"family": "student_t"}),
    "logit": ("binary", {"family": "bernoulli"}),
    "probit": ("binary", {"family": "bernoulli", "link": "probit"}),
    "cloglog": ("binary", {"family": "bernoulli", "link": "cloglog"}),
    "binomial": ("successes", {"family": "binomial", "trials": "m"}),
    "binomial_probit": ("successes", {"family": "binomial", "trials": "m", "link": "probit"}),
    "binomial_cloglog": ("successes", {"family": "binomial", "trials": "m", "link": "cloglog"}),
    "poisson": ("count", {"family": "poisson"}),
    "negative_binomial": ("spread", {"family": "negative_binomial"}),
    "gamma": ("amount", {"family": "gamma"}),
    "categorical": ("kind", {"family": "categorical"}),
}
# Every model: the class, the response, and its options.
MODELS = {
    "linear": (bl.LinearRegression, "real", {}),
    "logistic": (bl.LogisticRegression, "binary", {}),
    "softmax": (bl.SoftmaxRegression, "kind", {}),
    "binomial": (bl.GLM, "successes", {"family": "binomial", "trials": "m"}),
    "negative_binomial": (bl.GLM, "spread", {"family": "negative_binomial"}),
    "student_t": (bl.GLM, "heavy", {"family": "student_t"}),
    "lda": (bl.GaussianClassifier, "binary", {}),
    "qda": (bl.GaussianClassifier, "kind", {"covariance": "full"}),
    "naive_bayes": (bl.GaussianClassifier, "kind", {"covariance": "diagonal"}),
    "least_squares": (bl.LeastSquaresClassifier, "kind", {}),
    "perceptron": (bl.Perceptron, "binary", {"max_iter": 30}),
    "svm": (bl.SupportVectorClassifier, "binary", {}),
}
PROBABILISTIC = [name for name, (cls, _, _) in MODELS.items() if cls.probabilistic]


def glm(name, data=None, terms="x + z", **options):
    response, own = FAMILIES[name]
    return bl.GLM(f"{response} ~ {terms}", table() if data is None else data, **own | options)


def build(name, data=None, terms="x + z + g", **options):
    cls, response, own = MODELS[name]
    return cls(f"{response} ~ {terms}", table() if data is None else data, **own | options)


@contextmanager
def allowing(pattern=""):
    """Let bayeslin's own advice pass, where it is beside the point of the test."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", f".*{pattern}", bl.BayeslinWarning)
        yield


def point(model):
    with allowing("perceptron did not converge"):
        return model.find_MAP() if model.probabilistic else model.fit()


def best(model, draws=200):
    """The posterior if there is one, else the point fit."""
    return model.sample(draws, random_seed=0) if model.probabilistic else point(model)


def w(fit):
    return fit.params["w"].values


def assert_same_posterior(one, other):
    """Means and standard deviations agree within five Monte Carlo standard errors."""
    draws = [fit.flat().to_numpy().T.reshape(-1, *fit.shape) for fit in (one, other)]
    draws = [x[np.ptp(draws[0], axis=(1, 2)) > 0] for x in draws]
    for method, statistic in (("mean", np.mean), ("sd", np.std)):
        error = np.hypot(*(array_stats.mcse(x, method=method) for x in draws))
        gap = np.subtract(*(statistic(x, axis=(1, 2)) for x in draws))
        assert np.abs(gap / error).max() < 5, method


def run(script, **options):
    """Run a script in a new process, and return what it prints."""
    done = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, **{"cwd": ROOT} | options
    )
    assert done.returncode == 0, done.stderr
    return done.stdout
