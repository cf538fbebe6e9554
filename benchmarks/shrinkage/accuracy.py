"""Errors against mgcv and the lasso: `python -m benchmarks.shrinkage.accuracy`."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from threadpoolctl import threadpool_limits

import bayeslin as bl
from benchmarks.report import markdown, show
from benchmarks.shrinkage.mgcv import gam
from benchmarks.shrinkage.simulations import FOUR, additive, smooths, sparse

CURVES = {
    "Gaussian, four curves, 200 rows": ("gaussian", FOUR, 200),
    "Gaussian, four curves, 2,000 rows": ("gaussian", FOUR, 2000),
    "Gaussian, three waves, 200 rows": ("gaussian", ["waves"], 200),
    "Gaussian, an arch, 50 rows": ("gaussian", ["arch"], 50),
    "Gaussian, a line, 200 rows": ("gaussian", ["line"], 200),
    "Logistic, four curves, 600 rows": ("bernoulli", FOUR, 600),
    "Logistic, a line, 400 rows": ("bernoulli", ["line"], 400),
    "Poisson, four curves, 400 rows": ("poisson", FOUR, 400),
}
# The family, rows, columns and real slopes; then their size and the neighbours' correlation.
SLOPES = {
    "3 of 200 on 50 rows": ("gaussian", 50, 200, 3, 2.0, 0.0),
    "5 of 1,000 on 100 rows": ("gaussian", 100, 1000, 5, 2.0, 0.0),
    "10 weak of 200 on 100 rows, correlated": ("gaussian", 100, 200, 10, 0.6, 0.7),
    "25 of 50 on 200 rows": ("gaussian", 200, 50, 25, 0.5, 0.0),
    "Logistic, 4 of 100 on 300 rows": ("bernoulli", 300, 100, 4, 1.2, 0.0),
}
OPTIONS = {"chains": 2, "progressbar": False, "cores": 1}


def one_curve(setting, seed):
    data = additive(*setting, seed)
    with warnings.catch_warnings(record=True, action="always") as caught:
        post = bl.GLM(smooths(len(setting[1])), data, setting[0]).sample(
            random_seed=seed, **OPTIONS
        )
    found, eta = post.predict(kind="linear", ci_prob=0.95), data["eta"].to_numpy()
    covered = np.mean((found["lower"].values < eta) & (eta < found["upper"].values))
    error = np.mean((found["estimate"].values - eta) ** 2)
    return error, covered, post.smooths()["edf"].iloc[-1], bool(caught)


def curves(pool, name, repeats):
    setting = CURVES[name]
    error, covered, edf, warned = np.transpose(
        list(pool.map(partial(one_curve, setting), range(repeats)))
    )
    tables = [additive(*setting, seed) for seed in range(repeats)]
    theirs = gam(tables, smooths(len(setting[1]), 20), setting[0])
    other = [
        np.mean((fit["eta"] - table["eta"]) ** 2) for fit, table in zip(theirs, tables, strict=True)
    ]
    ratio = np.sqrt(error.mean() / np.mean(other))
    return {
        "Truth": name,
        "RMSE ÷ mgcv's": f"{ratio:.2f}" if ratio <= 1.1 else f"**{ratio:.2f}, short**",
        "95% bands cover": f"{covered.mean():.1%}",
        "Median edf of the last": f"{np.median(edf):.1f}",
        "Warned": int(warned.sum()),
    }


def one_slopes(setting, seed):
    family, rows, *rest = setting
    X, y, w = sparse(family, rows + 2000, *rest[:2], seed, *rest[2:])
    (X, new), (y, unseen) = np.split(X, [rows]), np.split(y, [rows])
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        model = bl.GLM.from_arrays(X, y, family=family, prior=bl.Horseshoe())
        post = model.sample(500, random_seed=seed, **OPTIONS)
        means = [post.predict(new)["estimate"].values, post.map.predict(new)["estimate"].values]
        if family == "gaussian":
            means.append(LassoCV().fit(X, y).predict(new))
        else:
            lasso = LogisticRegressionCV(l1_ratios=[1], solver="liblinear", scoring="neg_log_loss")
            means.append(expit(lasso.fit(X, y).decision_function(new)))
    lower, upper = np.quantile(post.values["w"][:, 1:], [0.025, 0.975], axis=0)
    covered = (lower < w) & (w < upper)
    return *np.mean((means - unseen) ** 2, axis=1), covered[w != 0].mean(), covered[w == 0].mean()


def slopes(pool, name, repeats):
    found = np.mean(list(pool.map(partial(one_slopes, SLOPES[name]), range(repeats))), axis=0)
    posterior, mode, lasso = np.sqrt(found[:3])
    return {
        "Real slopes": name,
        "Test RMSE": f"{posterior:.3f}" if posterior <= lasso else f"**{posterior:.3f}, short**",
        "Of `find_MAP`": f"{mode:.3f}",
        "Of the cross-validated lasso": f"{lasso:.3f}",
        "95% intervals cover: real": f"{found[3]:.0%}",
        "Zero": f"{found[4]:.1%}",
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=30)
    parser.add_argument("--only", choices=["curves", "slopes"])
    options = parser.parse_args()
    with ProcessPoolExecutor() as pool:
        for kind, row, names in (("curves", curves, CURVES), ("slopes", slopes, SLOPES)):
            if options.only in (None, kind):
                table = markdown([row(pool, name, options.repeats) for name in names])
                text = f"{options.repeats} data sets a row.\n\n{table}"
                show("benchmarks/checks.md", f"shrinkage {kind}", text, options.repeats >= 30)


if __name__ == "__main__":
    main()
