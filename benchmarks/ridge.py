"""Held-out scores of bl.Ridge and of cross-validated ridge: `python -m benchmarks.ridge`."""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import stats
from sklearn import linear_model as lm
from sklearn.model_selection import KFold
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

import bayeslin as bl
from benchmarks.coverage.trials import make_generator
from benchmarks.report import markdown, publish
from benchmarks.simulations import FEW_ROWS

PENALTIES = np.geomspace(1e4, 1e-2, 13)
HELD_OUT = 1000


def ridge_score(family, X, y, new_X, new_y):
    """The held-out log score of scikit-learn's ridge, its penalty and noise cross-validated."""
    X, new_X = map(StandardScaler().fit(X).transform, (X, new_X))
    if family == "gaussian":
        fit = lm.RidgeCV(np.geomspace(1e5, 1e-4, 37)).fit(X, y)
        return stats.norm.logpdf(new_y, fit.predict(new_X), np.sqrt(-fit.best_score_)).mean()

    def path(X, y, new_X, penalties):
        kind = {"poisson": lm.PoissonRegressor, "gamma": lm.GammaRegressor}.get(family)
        fit = (kind or lm.LogisticRegression)(solver="newton-cholesky", warm_start=True)
        for penalty in penalties:
            own = {"alpha": penalty / (len(y) if kind else 1)}
            fit.set_params(**own if "alpha" in fit.get_params() else {"C": 1 / penalty}).fit(X, y)
            yield fit.predict(new_X) if kind else fit.predict_proba(new_X)

    def score(y, mean, out_of_fold):
        if family == "poisson":
            return stats.poisson.logpmf(y, mean).mean()
        if family == "gamma":
            shape = stats.gamma.fit(out_of_fold, floc=0)[0]
            return stats.gamma.logpdf(y, shape, scale=mean / shape).mean()
        return np.log(mean[np.arange(len(y)), y] + 1e-300).mean()

    folds = [list(path(X[a], y[a], X[b], PENALTIES)) for a, b in KFold(5).split(X)]
    means = [np.concatenate(parts) for parts in zip(*folds, strict=True)]
    best = np.argmax([score(y, mean, (y / mean.T).T) for mean in means])
    return score(new_y, next(path(X, y, new_X, [PENALTIES[best]])), (y / means[best].T).T)


def score_trial(setting, repeat, priors=(None,)):
    """Return the log scores of cross-validated ridge, of bl.Ridge, and of the other priors.

    Each column has its own unit, between 10⁻³ and 10³.
    """
    rng = make_generator(setting, repeat)
    w, units = setting.weights(rng), 10 ** rng.uniform(-3, 3, setting.columns)
    (X, y), (new_X, new_y) = (setting.draw(rng, w, rows) for rows in (setting.rows, HELD_OUT))
    scores = [ridge_score(setting.family, X, y, new_X, new_y)]
    for prior in (bl.Ridge(), *priors):
        model = bl.GLM.from_arrays(X * units, y, prior=prior, **setting.options)
        post = model.sample(500, 2, random_seed=rng, progressbar=False, cores=1)
        scores.append(post.score(new_X * units, new_y)["log_score"])
    return scores


def measure_row(repeats, setting):
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        peer, ridge, default = np.transpose([score_trial(setting, j) for j in range(repeats)])
    gain = f"{np.mean(ridge - peer):+.3f} ± {stats.sem(ridge - peer):.3f}"
    row = {
        "Setting": setting,
        "Cross-validated ridge": f"{peer.mean():.3f}",
        "`bl.Ridge()`, less that": f"**{gain}, short**" if np.mean(ridge - peer) < -0.02 else gain,
        "The default, less that": f"{np.mean(default - peer):+.3f}",
    }
    print(*row.values(), sep=" | ", flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=40)
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    with ProcessPoolExecutor(options.processes) as pool:
        rows = list(pool.map(partial(measure_row, options.repeats), FEW_ROWS))
    text = f"{options.repeats} data sets a row.\n\n{markdown(rows)}"
    publish("benchmarks/checks.md", "few-rows", text)


if __name__ == "__main__":
    main()
