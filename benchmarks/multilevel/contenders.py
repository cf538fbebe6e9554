"""One contender on one multilevel workload, in a process of its own.

A peer compiles its model and returns `fit(seed)`, which is timed, and `read(result)`, which gives
the draws (chains, draws, parameters), the weights and sds first, and a dict of notes.
"""

import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.contenders import bambi_prior, set_up_jax, stacked
from benchmarks.multilevel.workloads import WORKLOADS

# A peer runs one chain on each core, which gives the rate of four chains in half the time.
# With fewer tuning draws than nutpie's default, the chains stick on InstEval.
CHAINS, TUNE, DRAWS = 2, 400, 1000
# The deepest trees while tuning and after. Early trees are long, and limiting them saves time.
DEPTHS = (6, 10)


def bayeslin_model(work):
    import bayeslin as bl

    priors, own = (
        {key: getattr(bl, name)(*values) for key, (name, *values) in written.items()}
        for written in (work.priors, work.family_priors)
    )
    return bl.GLM(work.formula, work.data, work.family, family_priors=own, **priors)


def bayeslin(work):
    def fit(seed):
        post = bayeslin_model(work).sample(random_seed=seed, progressbar=False)
        return post, post.params  # so that every level's draws are made within the time

    def read(result):
        post, params = result
        labels = [
            f"{coef}|{group}"
            for group, slope in work.slopes.items()
            for coef in filter(None, ["Intercept", slope])
        ]
        first = params["w"], params["group_sd"].sel(group_coef=labels)
        draws = stacked(
            *(a.values for a in (*first, *params.drop_vars(["w", "group_sd"]).values()))
        )
        notes = {"method": post.method, "problems": post.problems}
        return draws, notes | {"divergences": int(post.diagnostics.get("divergences", 0))}

    fit(0)
    return fit, read


def density(work, sample, keep, xp, centred):
    """Declare the parameters in PyMC or NumPyro, and return the linear predictor."""

    def weights(name, mean, scale, levels):
        if centred:
            return sample(name, ["Normal", mean, scale], levels)
        return keep(name, mean + scale * sample(f"z_{name}", ["Normal", 0, 1], levels))

    slopes = [sample("b", work.priors["prior"], len(work.predictors))] if work.predictors else []
    w = keep("w", xp.concatenate([sample("a", work.priors["intercept_prior"], 1), *slopes]))
    eta = xp.dot(work.X, w)
    for group, slope in work.slopes.items():
        codes, levels = work.codes[group], work.data[group].nunique()
        sd = sample(f"sd_{group}", work.priors["group_sd"], 1 + bool(slope))

        intercepts = weights(f"u_{group}", 0, sd[0], levels)
        eta += intercepts[codes]
        if slope:
            # Under LKJ(η), one correlation is Beta(η, η) stretched over (−1, 1).
            shape = work.priors["group_cor"][1]
            cor = 2 * sample(f"cor_{group}", ["Beta", shape, shape], 1)[0] - 1
            mean, scale = cor * sd[1] / sd[0] * intercepts, sd[1] * xp.sqrt(1 - cor**2)
            x = work.data[slope].to_numpy(float)
            eta += weights(f"v_{group}", mean, scale, levels)[codes] * x
    return eta


def reported(work, names):
    """Order the variables of `density`, less those that only the sampler needs."""
    first = ["w", *(f"sd_{group}" for group in work.slopes)]
    return first + [n for n in names if n not in (*first, "a", "b") and not n.startswith("z_")]


def with_nutpie(model, names, **options):
    import nutpie

    compiled = nutpie.compile_pymc_model(model, var_names=names)
    options |= {"chains": CHAINS, "cores": CHAINS, "progress_bar": False, "save_warmup": False}
    nutpie.sample(compiled, draws=2, tune=2, **options)

    def fit(seed):
        return nutpie.sample(compiled, draws=DRAWS, tune=TUNE, seed=seed, **options)

    def read(trace):
        divergences = int(trace["sample_stats"]["diverging"].sum())
        return stacked(*(trace["posterior"][n].values for n in names)), {"divergences": divergences}

    return fit, read


def bambi(work):
    import bambi as bmb

    written = {"Intercept": work.priors["intercept_prior"]}
    written |= dict.fromkeys(work.predictors, work.priors.get("prior"))
    priors = {key: bambi_prior(*value) for key, value in (written | work.family_priors).items()}
    terms = [f"1|{group}" for group in work.slopes]
    priors |= {t: bambi_prior("Normal", 0, bambi_prior(*work.priors["group_sd"])) for t in terms}
    # Centring the predictors would move the intercept's prior.
    model = bmb.Model(*work.numeric(), work.family, priors, center_predictors=False)
    model.build()
    names = [*written, *(f"{term}_sigma" for term in terms), *terms, *work.family_priors]
    return with_nutpie(model.backend.model, names)


def pymc(work):
    """By hand and non-centred as in Bambi, which has no correlation between a level's weights."""
    import pymc as pm

    def sample(name, prior, size):
        return getattr(pm, prior[0])(name, *prior[1:], shape=size)

    with pm.Model() as model:
        eta = density(work, sample, pm.Deterministic, pm.math, centred=False)
        if work.family == "gaussian":
            pm.Normal("y", eta, sample("sigma", work.family_priors["sigma"], ()), observed=work.y)
        else:
            pm.Bernoulli("y", logit_p=eta, observed=work.y)
    return with_nutpie(model, reported(work, [n for n in model.named_vars if n != "y"]))


def numpyro(work, centred):
    import jax
    import numpyro as npr
    import numpyro.distributions as dist

    set_up_jax(CHAINS)

    def sample(name, prior, size):
        return npr.sample(name, getattr(dist, prior[0])(*prior[1:]).expand([size]))

    def model():
        eta = density(work, sample, npr.deterministic, jax.numpy, centred)
        outcome = {
            "gaussian": lambda: dist.Normal(eta, sample("sigma", work.family_priors["sigma"], 1)),
            "bernoulli": lambda: dist.Bernoulli(logits=eta),
            "poisson": lambda: dist.Poisson(jax.numpy.exp(eta)),
        }[work.family]()
        npr.sample("y", outcome, obs=work.y)

    return compiled_nuts(model, [("a", "b")] if work.predictors else False, partial(reported, work))


def compiled_nuts(model, dense, names):
    import jax
    import numpyro as npr

    def chain(key):
        kernel = npr.infer.NUTS(model, dense_mass=dense, max_tree_depth=DEPTHS)
        sampler = npr.infer.MCMC(kernel, num_warmup=TUNE, num_samples=DRAWS, progress_bar=False)
        sampler.run(key)
        return sampler.get_samples(), sampler.get_extra_fields()["diverging"]

    def keys(seed):
        return jax.random.split(jax.random.PRNGKey(seed), CHAINS)

    def read(result):
        values, diverging = result
        draws = stacked(*(np.asarray(values[name]) for name in names(values)))
        return draws, {"divergences": int(np.sum(diverging))}

    compiled = jax.pmap(chain).lower(keys(0)).compile()
    return lambda seed: jax.block_until_ready(compiled(keys(seed))), read


PEERS = {
    "Bambi": bambi,
    "PyMC": pymc,
    "NumPyro centred": partial(numpyro, centred=True),
    "NumPyro non-centred": partial(numpyro, centred=False),
}


def peers(work):
    return [name for name in PEERS if name != ("Bambi" if work.correlated else "PyMC")]


def sampling(work, fit, read, least):
    from arviz_stats.base import array_stats

    shared = work.X.shape[1] + sum(1 + bool(slope) for slope in work.slopes.values())
    begun = time.perf_counter()
    for seed in range(1, 8):
        start = time.perf_counter()
        result = fit(seed)
        seconds = time.perf_counter() - start
        x, notes = read(result)
        x = np.moveaxis(x, 2, 0)
        yield notes | {
            "seconds": seconds,
            "bulk": array_stats.ess(x, method="bulk").min(),
            "mean": x[:shared].mean(axis=(1, 2)).tolist(),
            "sd": x[:shared].std(axis=(1, 2)).tolist(),
        }
        if seed >= least and time.perf_counter() - begun > 2:
            return


def peer_sampling(work, peer):
    """Add to each run its share of a warm build, as if that served 4,000 draws."""
    peer(work)
    start = time.perf_counter()
    fit, read = peer(work)
    building = (time.perf_counter() - start) * CHAINS * DRAWS / 4000
    return (run | {"building": building} for run in sampling(work, fit, read, least=1))


def point_fits(work):
    from benchmarks.tasks import seconds

    value = bayeslin_model(work).find_MLE().log_likelihood
    times = seconds(lambda: bayeslin_model(work).find_MLE(), 7, warm=False)
    return [{"seconds": spent, "log_likelihood": value} for spent in times]


def in_r(work, package):
    formula, table = work.numeric()
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(path := f"{folder}/data.csv", index=False)
        script = Path(__file__).with_name("point.R")
        subprocess.run(["Rscript", script, package, path, formula, work.family], check=True)


def measure(contender, name):
    """Print a line of JSON for each timed run."""
    work, runs = WORKLOADS[name](), []
    if contender == "bayeslin":
        runs = sampling(work, *bayeslin(work), least=3)
    elif contender == "find_MLE":
        runs = point_fits(work)
    elif contender in PEERS:
        runs = peer_sampling(work, PEERS[contender])
    else:
        in_r(work, contender)
    for run in runs:
        print(json.dumps(run), flush=True)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    measure(*sys.argv[1:])
