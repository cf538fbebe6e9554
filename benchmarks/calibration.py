"""Simulation-based calibration: `python -m benchmarks.calibration`.

Parameters and data are simulated here with NumPy and SciPy, not by bayeslin. If the posterior is
right, the true value's rank among the draws is uniform.
"""

import argparse
import warnings
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import special, stats

import bayeslin as bl
from benchmarks.report import markdown, publish, show

KEPT = 49  # draws that the truth is ranked among, thinned from 2 chains of 490
LEVEL = 0.001
LINKS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda e: -np.expm1(-np.exp(e))}


def regression(rng, family, link=None, rows=10, slope_sd=1.0, intercept=0.0, slopes="normal"):
    X = rng.normal(size=(rows, 2)) @ [[1, 0.5], [0, 1]]
    truth, options = (
        {},
        {"intercept_prior": bl.Normal(intercept, 1), "prior": bl.Normal(0, slope_sd)},
    )
    w = rng.normal([intercept, 0, 0], [1, slope_sd, slope_sd])
    if slopes == "learned":
        truth["alpha"] = rng.gamma(3, 1 / 2)
        w[1:] /= np.sqrt(truth["alpha"])
        options |= {"prior": None, "alpha": bl.Gamma(3, 2)}
    elif slopes == "heavy":
        w[1] = rng.standard_t(3)
        options["prior"] = {"x0": bl.StudentT(3, 0, 1), "x1": bl.Normal(0, slope_sd)}
    eta, own = w[0] + X @ w[1:], {}

    def gamma_prior(name, shape, rate):
        own[name], truth[name] = bl.Gamma(shape, rate), rng.gamma(shape, 1 / rate)
        return truth[name]

    if family == "gaussian":
        y = rng.normal(eta, gamma_prior("sigma", 2, 2))
    elif family == "student_t":
        y = eta + gamma_prior("sigma", 3, 3) * rng.standard_t(gamma_prior("nu", 4, 0.8), rows)
    elif family == "bernoulli":
        y = rng.binomial(1, LINKS[link](eta))
    elif family == "binomial":
        options["trials"] = rng.integers(1, 6, rows)
        y = rng.binomial(options["trials"], LINKS[link](eta))
    elif family == "poisson":
        y = rng.poisson(np.exp(eta))
    elif family == "negative_binomial":
        r = gamma_prior("dispersion", 2, 1)
        y = rng.poisson(np.exp(eta) * rng.gamma(r, 1 / r, rows))
    else:
        k = gamma_prior("shape", 3, 1)
        y = rng.gamma(k, np.exp(eta) / k)
    model = bl.GLM.from_arrays(X, y, family=family, link=link, family_priors=own, **options)
    return model, truth | {"w": w}


def softmax(rng, rows=12):
    X, W = rng.normal(size=rows), rng.normal(0, 1.5, (2, 3))
    W -= W.mean(axis=1, keepdims=True)
    y = [rng.choice(3, p=p) for p in special.softmax(W[0] + np.outer(X, W[1]), axis=1)]
    priors = {"prior": bl.Normal(0, 1.5), "intercept_prior": "shared"}
    return bl.SoftmaxRegression("C(y, levels=[0, 1, 2]) ~ x", {"x": X, "y": y}, **priors), {"w": W}


def generative(rng, covariance, rows=9):
    shares, levels = rng.dirichlet([2, 2]), rng.dirichlet([2, 2], 2)
    V = np.array([[1, 0.4], [0.4, 0.5]])
    cov = stats.invwishart.rvs(4, np.linalg.inv(V), size=2, random_state=rng)
    if covariance == "diagonal":
        cov = np.eye(2) * np.linalg.inv(V) / rng.chisquare(3, (2, 2, 1))
    cov = cov[[0, 0]] if covariance == "shared" else cov
    mu, y = (
        np.array([rng.multivariate_normal([1, -1], c / 0.5) for c in cov]),
        rng.choice(2, rows, p=shares),
    )
    a, b = np.array([rng.multivariate_normal(mu[k], cov[k]) for k in y]).T
    data = {"y": y, "a": a, "b": b, "g": 1 * (rng.random(rows) < levels[y, 1])}
    priors = {"prior": bl.NormalWishart([1, -1], 0.5, 4, V), "class_prob": bl.Dirichlet(2)}
    model = bl.GaussianClassifier("y ~ a + b + C(g, levels=[0, 1])", data, covariance, **priors)
    reported = {"shared": cov[0], "full": cov, "diagonal": np.diagonal(cov, 0, 1, 2)}[covariance]
    return model, {"class_prob": shares, "mu": mu, "cov": reported, "level_prob": levels}


def case(family, *arguments, **options):
    return partial(regression, family=family, link=next(iter(arguments), None), **options)


SAMPLERS = ("auto", "metropolis", "nuts")
CASES = {
    "Gaussian, 5 rows": (case("gaussian", rows=5), ("exact", *SAMPLERS)),
    "Gaussian, learned alpha": (case("gaussian", rows=6, slopes="learned"), ("exact", *SAMPLERS)),
    "Gaussian, a Student-t prior": (case("gaussian", rows=6, slopes="heavy"), ("exact", *SAMPLERS)),
    "Student-t noise": (case("student_t"), (*SAMPLERS, "hmc")),
    "Logit": (case("bernoulli", "logit"), SAMPLERS),
    "Logit, near separation": (
        case("bernoulli", "logit", rows=12, slope_sd=5),
        (*SAMPLERS, "hmc", "laplace"),
    ),
    "Logit, rare events": (case("bernoulli", "logit", rows=40, intercept=-4), SAMPLERS),
    "Logit, learned alpha": (case("bernoulli", "logit", slopes="learned"), (*SAMPLERS, "hmc")),
    "Probit": (case("bernoulli", "probit"), SAMPLERS),
    "Cloglog": (case("bernoulli", "cloglog"), SAMPLERS),
    "Binomial, logit": (case("binomial", "logit", rows=6), SAMPLERS),
    "Binomial, probit": (case("binomial", "probit", rows=6), SAMPLERS),
    "Binomial, cloglog": (case("binomial", "cloglog", rows=6), SAMPLERS),
    "Poisson, mostly zeros": (case("poisson", intercept=-1.5), SAMPLERS),
    "Negative binomial": (case("negative_binomial"), (*SAMPLERS, "hmc")),
    "Gamma": (case("gamma", rows=8), SAMPLERS),
    "Softmax": (softmax, SAMPLERS),
    "Generative, shared": (partial(generative, covariance="shared"), ("auto",)),
    "Generative, full": (partial(generative, covariance="full"), ("auto",)),
    "Generative, diagonal": (partial(generative, covariance="diagonal"), ("auto",)),
}


def log_likelihood(model, values):
    return model.outcomes(values).log_likelihood(model.data.whole().rows).sum(axis=0)


def ranked(name, method, rng):
    """Simulate and fit one data set; return the fit and the true values' ranks."""
    model, truth = CASES[name][0](rng)
    post = model.sample(490, 2, method, rng, progressbar=False, cores=1)
    draws = post.thinned(KEPT).values
    truth = {key: np.asarray(value)[None] for key, value in truth.items()}
    below = [np.sum(draws[key] < value, axis=0).ravel() for key, value in truth.items()]
    # The log likelihood depends on all parameters at once, so it tests their dependence too.
    below.append([np.sum(log_likelihood(model, draws) < log_likelihood(model, truth))])
    return post, np.concatenate(below)


def calibrate(name, method, repeats, ranked=ranked):
    """Return the Bonferroni-adjusted p-value of uniform ranks, the methods run and the warnings."""
    ranks, ran, warned = [], Counter(), 0
    for repeat in range(repeats):
        rng = np.random.default_rng([zlib.crc32(name.encode()), repeat])
        with warnings.catch_warnings(action="ignore", category=bl.BayeslinWarning):
            post, below = ranked(name, method, rng)
        ranks.append(below)
        ran[post.method] += 1
        warned += bool(post.problems)
    counts = np.array([np.bincount(column // 5, minlength=10) for column in np.transpose(ranks)])
    return min(1, len(counts) * stats.chisquare(counts, axis=1).pvalue.min()), ran, warned


def row(repeats, task, ranked=ranked):
    p, ran, warned = calibrate(*task, repeats, ranked)
    result = {
        "Model": task[0],
        "`method`": task[1],
        "Ran": ", ".join(f"{name} {count}" for name, count in ran.most_common()),
        "Warned": warned,
        "p": f"{p:.2g}",
        "Ranks": "uniform" if p > LEVEL else "**rejected**",
    }
    print(*result.values(), sep=" | ", flush=True)
    return result


def command(description, table, cases, ranked, repeats, remark=""):
    """Calibrate the default method on the cases that the command line names, or on all."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--repeats", type=int, default=repeats)
    parser.add_argument("--rows", nargs="+", default=list(cases), choices=cases)
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        tasks = [(name, "auto") for name in options.rows]
        rows = list(pool.map(partial(row, options.repeats, ranked=ranked), tasks))
    text = f"{options.repeats:,} data sets a row{remark}.\n\n{markdown(rows)}"
    show("benchmarks/checks.md", table, text, len(rows) == len(cases))
    if any(r["Ranks"] != "uniform" for r in rows):
        raise SystemExit("Some ranks are not uniform.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats = parser.parse_args().repeats
    tasks = [(name, method) for name, (_, methods) in CASES.items() for method in methods]
    with ProcessPoolExecutor() as pool:
        rows = list(pool.map(partial(row, repeats), tasks))
    publish(
        "benchmarks/checks.md", "calibration", f"{repeats:,} data sets a row.\n\n{markdown(rows)}"
    )
    if any((r["Ranks"] == "uniform") == (r["`method`"] == "laplace") for r in rows):
        raise SystemExit("An exact method was rejected, or the approximation was not.")


if __name__ == "__main__":
    main()
