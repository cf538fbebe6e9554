"""Simulated curves and sparse slopes, for the tests and the benchmarks."""

import numpy as np
import pandas as pd
from scipy.special import expit

# Gu and Wahba's (1991) test functions on (0, 1), and others.
CURVES = {
    "arch": lambda x: 2 * np.sin(np.pi * x),
    "growth": lambda x: np.exp(2 * x),
    "two bumps": lambda x: 0.2 * x**11 * (10 * (1 - x)) ** 6 + 10 * (10 * x) ** 3 * (1 - x) ** 10,
    "nothing": lambda x: 0 * x,
    "line": lambda x: 4 * x,
    "waves": lambda x: 2 * np.sin(6 * np.pi * x),
}
FOUR = ("arch", "growth", "two bumps", "nothing")


def outcomes(family, eta, rng, noise=1.0):
    if family == "gaussian":
        return rng.normal(eta, noise)
    return rng.poisson(np.exp(eta)) if family == "poisson" else rng.binomial(1, expit(eta))


def additive(family, curves, rows, seed):
    """Return a table with the columns x0, x1, …, y and the true `eta`."""
    rng = np.random.default_rng(seed)
    x = rng.random((len(curves), rows))
    f = sum(CURVES[name](own) for name, own in zip(curves, x, strict=True))
    eta = {"gaussian": f, "bernoulli": 0.6 * (f - f.mean()), "poisson": 1 + 0.2 * (f - f.mean())}
    table = pd.DataFrame({f"x{j}": own for j, own in enumerate(x)})
    return table.assign(y=outcomes(family, eta[family], rng, 2.0), eta=eta[family])


def smooths(count, k=None):
    return "y ~ " + " + ".join(f"s(x{j}{f', k={k}' * bool(k)})" for j in range(count))


def sparse(family, rows, columns, real, seed, size=2.0, correlation=0.0):
    """Return X, y and the slopes, of which so many are real. Neighbouring columns correlate."""
    rng = np.random.default_rng(seed)
    X, w = rng.normal(size=(rows, columns)), np.zeros(columns)
    for j in range(1, columns):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    places = rng.choice(columns, real, replace=False)
    w[places] = size * rng.choice([-1, 1], real) * rng.uniform(0.5, 1.5, real)
    return X, outcomes(family, X @ w, rng), w
