"""Calibration of smooths and sparse priors: `python -m benchmarks.shrinkage.calibration`."""

from functools import partial

import numpy as np

import bayeslin as bl
from benchmarks.calibration import KEPT, command, log_likelihood
from benchmarks.shrinkage.simulations import outcomes, smooths


def noise(family, rng, truth):
    if family != "gaussian":
        return {}
    truth["sigma"] = rng.gamma(3, 1 / 4)
    return {"family_priors": {"sigma": bl.Gamma(3, 4)}}


def smooth(family, count, rows, rng):
    """The basis is bayeslin's, and depends on x alone. Weights and outcomes are drawn here."""
    data, truth = {f"x{j}": rng.random(rows) for j in range(count)}, {}
    X = bl.GLM(smooths(count, 8), data | {"y": rng.random(rows)}).design_matrix.values
    truth["smooth_sd"] = np.abs(rng.normal(0, 1, count))
    truth["w"] = rng.normal(0, np.append(np.full(1 + count, 0.7), np.repeat(truth["smooth_sd"], 6)))
    own = noise(family, rng, truth) | {"prior": bl.Normal(0, 0.7), "intercept_prior": "shared"}
    data["y"] = outcomes(family, X @ truth["w"], rng, truth.get("sigma"))
    return bl.GLM(smooths(count, 8), data, family, smooth_sd=bl.HalfNormal(1), **own), truth


def sparse(family, horseshoe, rows, columns, rng):
    X, truth = rng.normal(size=(rows, columns)), {}
    X[:, 1] = 0.9 * X[:, 0] + 0.3 * X[:, 1]  # which the sampler lets trade their weights
    slopes, prior = rng.laplace(0, 0.4, columns), bl.Laplace(0, 0.4)
    if horseshoe:
        prior = bl.Horseshoe(scale := 0.5 / columns, 0.7, 6)
        truth["tau"], truth["slab"] = (
            scale * abs(rng.standard_cauchy()),
            0.7 / rng.gamma(3, 1 / 3) ** 0.5,
        )
        free = truth["tau"] * rng.standard_cauchy(columns)
        slopes = rng.normal(size=columns) / np.sqrt(free**-2 + truth["slab"] ** -2)
    truth["w"], own = np.append(rng.normal(), slopes), noise(family, rng, truth)
    y = outcomes(family, truth["w"][0] + X @ slopes, rng, truth.get("sigma"))
    priors = {"prior": prior, "intercept_prior": bl.Normal(0, 1)}
    return bl.GLM.from_arrays(X, y, family=family, **priors, **own), truth


CASES = {
    "A smooth, Gaussian": partial(smooth, "gaussian", 1, 20),
    "Two smooths, Gaussian": partial(smooth, "gaussian", 2, 30),
    "A smooth, logistic": partial(smooth, "bernoulli", 1, 60),
    "Two smooths, Poisson": partial(smooth, "poisson", 2, 40),
    "Lasso, Gaussian, 20 × 4": partial(sparse, "gaussian", False, 20, 4),
    "Lasso, Gaussian, 8 × 20": partial(sparse, "gaussian", False, 8, 20),
    "Lasso, logistic, 20 × 4": partial(sparse, "bernoulli", False, 20, 4),
    "Horseshoe, Gaussian, 30 × 5": partial(sparse, "gaussian", True, 30, 5),
    "Horseshoe, Gaussian, 12 × 60": partial(sparse, "gaussian", True, 12, 60),
    "Horseshoe, logistic, 20 × 60": partial(sparse, "bernoulli", True, 20, 60),
    "Horseshoe, Poisson, 30 × 5": partial(sparse, "poisson", True, 30, 5),
}


def ranked(name, method, rng):
    model, truth = CASES[name](rng)
    post = model.sample(490, 2, method, rng, progressbar=False, cores=1)
    draws, truth = post.thinned(KEPT).values, {k: np.asarray(v)[None] for k, v in truth.items()}
    below = [np.sum(draws[key] < value, axis=0).ravel()[:12] for key, value in truth.items()]
    # These depend on all weights at once.
    below.append([np.sum(log_likelihood(model, draws) < log_likelihood(model, truth))])
    below.append([np.sum(np.abs(draws["w"]).sum(axis=1) < np.abs(truth["w"]).sum())])
    return post, np.concatenate(below)


if __name__ == "__main__":
    command(__doc__, "shrinkage calibration", CASES, ranked, 300)
