"""One simulated data set of a setting, and the coverage of many."""

import warnings
import zlib
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

import bayeslin as bl


class Trial(NamedTuple):
    """A model, and its true values under the names that a fit gives them.

    ``eta`` is each row's true linear predictor, where that is the target instead of the slopes.
    """

    model: bl.GLM
    truth: dict
    eta: np.ndarray | None = None


def make_generator(setting, repeat):
    return np.random.default_rng([zlib.crc32(str(setting).encode()), repeat])


def check_covered(draws, truth):
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.ravel((lower <= truth) & (truth <= upper))


def check_mle_covered(model, truth):
    """Return whether each Wald interval covers its weight, or None if the MLE does not exist."""
    try:
        estimate, se = model.find_MLE().summary("w").to_numpy().T[:2]
    except bl.BayeslinError:
        return None
    exact = model.family == "gaussian" and model.n_rows > len(estimate)
    quantile = stats.t.ppf(0.975, model.n_rows - len(estimate)) if exact else 1.96
    return np.abs(estimate - truth.ravel()) < quantile * se


def run_trial(setting, repeat, with_mle):
    """Return what the default 95% intervals cover, by kind of parameter."""
    if hasattr(setting, "run_trial"):  # one that asks for more than the parameters
        return setting.run_trial(repeat)
    rng = make_generator(setting, repeat)
    model, truth, eta = setting.simulate(rng)
    post = model.sample(500, 2, random_seed=rng, progressbar=False, cores=1)
    covered = {name: check_covered(post.values[name], value) for name, value in truth.items()}
    result = {"warned": bool(post.problems)}
    if eta is not None:
        curves = post.values["w"] @ model.design_matrix.values.T
        return result | {"slopes": [check_covered(curves, eta).mean()]}
    first = (model.family != "ordinal") * np.size(truth["w"][0])  # the intercept, for each class
    result["intercept"], result["slopes"] = np.split(covered.pop("w"), [first])
    if model.family == "ordinal":
        result["intercept"] = covered.pop("cutpoints")
    if with_mle and getattr(setting, "has_mle", False):
        mle = check_mle_covered(model, truth["w"])
        result |= {} if mle is None else {"mle": mle[first:], "mle_intercept": mle[:first]}
    # The weights of a grouping's levels are one figure, since they are drawn anew each time.
    others = [[own.mean()] if name.startswith("w|") else own for name, own in covered.items()]
    return result | {"others": np.concatenate([[], *others])}


def measure_coverage(setting, repeats, with_mle=True):
    """Return each kind's results over the data sets, as arrays (data sets, parameters)."""
    results = defaultdict(list)
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for repeat in range(repeats):
            try:
                trial = run_trial(setting, repeat, with_mle)
            except bl.BayeslinError:
                trial = {"refused": True}
            for kind, covered in trial.items():
                results[kind].append(covered)
    return {kind: np.array(values, float) for kind, values in results.items()}


def get_least_coverage(repeats, interval_count):
    """Return the share that so many intervals, each covering 90%, all reach in 99 runs of 100."""
    return stats.binom.ppf(0.01 / interval_count, repeats, 0.9) / repeats
