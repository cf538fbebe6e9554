"""One contender on one workload, in a process of its own.

A contender takes a workload and returns `fit(seed, draws)`, which goes from the table to the
result, and `read(result)`, which gives the draws (chains, draws, parameters), the weights first.
"""

import json
import logging
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.workloads import GROUPS, WORKLOADS

TUNE = 500  # NumPyro and rstanarm; nutpie keeps its own default of 400


def stacked(*arrays):
    return np.concatenate([np.reshape(a, (*np.shape(a)[:2], -1)) for a in arrays], axis=2)


def bayeslin_model(work):
    import bayeslin as bl

    if work.covariance:
        prior = bl.NormalWishart(0, 0.01, 6, 1)
        return bl.GaussianClassifier(f"y ~ {work.terms}", work.data, work.covariance, prior=prior)
    priors = {key: getattr(bl, name)(*values) for key, (name, *values) in work.priors.items()}
    own = {key: priors.pop(key) for key in list(priors) if not key.endswith("prior")}
    vectors = {role: role for role in ("trials", "offset") if role in work.data}
    return bl.GLM(
        f"y ~ {work.terms}",
        work.data,
        work.family,
        work.link,
        family_priors=own,
        **priors,
        **vectors,
    )


def bayeslin(work, chains, method="auto"):
    def fit(seed, draws):
        return bayeslin_model(work).sample(draws, 4, method, seed, progressbar=False)

    def read(post):
        names = (
            ["mu", "class_prob", "cov"]
            if work.covariance
            else "~beta"
            if "beta" in post.values
            else None
        )
        return post.flat(names).to_numpy().reshape(*post.shape, -1)

    return fit, read


def bambi_prior(name, *values):
    import bambi as bmb

    keys = {
        "Normal": "mu sigma",
        "StudentT": "nu mu sigma",
        "HalfNormal": "sigma",
        "HalfStudentT": "nu sigma",
        "HalfCauchy": "beta",
        "Exponential": "lam",
        "Gamma": "alpha beta",
    }
    return bmb.Prior(name, **dict(zip(keys.get(name, "").split(), values, strict=True)))


def bambi_model(work):
    import bambi as bmb

    names = {
        "prior": "common",
        "intercept_prior": "Intercept",
        "dispersion": "alpha",
        "shape": "alpha",
    }
    priors = {names.get(key, key): bambi_prior(*value) for key, value in work.priors.items()}
    priors |= dict.fromkeys(work.predictors, priors.pop("common"))
    family = {"negative_binomial": "negativebinomial", "student_t": "t"}.get(
        work.family, work.family
    )
    formula = f"{'p(y, trials)' if 'trials' in work.data else 'y'} ~ {work.terms}"
    formula += " + offset(offset)" * ("offset" in work.data)
    link = "log" if family == "gamma" else work.link
    # Centring helps a diagonal mass matrix, and keeps the posterior only if the prior is flat.
    centre = work.priors["intercept_prior"] == ["Flat"]
    return bmb.Model(
        formula, work.data, family=family, link=link, priors=priors, center_predictors=centre
    )


def nutpie_options(chains, adaptation, seed):
    options = {"chains": chains, "cores": 2, "tune": 400, "nuts": {"adaptation": adaptation}}
    return options | {
        "random_seed": seed,
        "progressbar": False,
        "compute_convergence_checks": False,
    }


def bambi(work, chains, adaptation):
    def fit(seed, draws):
        return bambi_model(work).fit(
            draws, inference_method="nutpie", **nutpie_options(chains, adaptation, seed)
        )

    def read(trace):
        first, group = ["Intercept", *work.predictors], trace["posterior"]
        return stacked(
            *(
                group[name].values
                for name in [*first, *(n for n in group.data_vars if n not in first)]
            )
        )

    return fit, read


def pymc(work, chains, adaptation):
    """By hand: the models that Bambi lacks, and one with too many terms for it to compile."""
    import pymc as pm

    X, y, K = (
        work.data[work.predictors].to_numpy(),
        work.data["y"].to_numpy(),
        work.data["y"].nunique(),
    )
    D = X.shape[1]

    def fit(seed, draws):
        with pm.Model():
            if work.family == "bernoulli":
                eta = pm.Normal("a", 0, 5) + X @ pm.Normal("b", 0, 2.5, shape=D)
                pm.Bernoulli("y", logit_p=eta, observed=y)
            elif not work.covariance:
                W = pm.ZeroSumNormal("a", np.array([5] + [2.5] * D)[:, None], shape=(D + 1, K))
                pm.Categorical("y", logit_p=W[0] + X @ W[1:], observed=y)
            elif work.covariance == "diagonal":
                tau = pm.Gamma("b", 1.5, 0.5, shape=(K, D))
                pm.Normal(
                    "x", pm.Normal("a", 0, tau=0.01 * tau, shape=(K, D))[y], tau=tau[y], observed=X
                )
            else:
                shared = work.covariance == "shared"
                taus = [pm.Wishart(f"b{k}", nu=6, V=np.eye(D)) for k in range(1 if shared else K)]
                for k, tau in enumerate(taus * K if shared else taus):
                    pm.MvNormal(
                        f"x{k}",
                        pm.MvNormal(f"a{k}", np.zeros(D), tau=0.01 * tau),
                        tau=tau,
                        observed=X[y == k],
                    )
            if work.covariance:
                pm.Categorical("y", pm.Dirichlet("c", np.ones(K)), observed=y)
            return pm.sample(draws, **nutpie_options(chains, adaptation, seed))

    return fit, lambda trace: stacked(
        *(trace["posterior"][n].values for n in sorted(trace["posterior"].data_vars))
    )


def set_up_jax(chains):
    import jax
    import numpyro as npr

    npr.enable_x64()
    npr.set_host_device_count(chains)
    jax.config.update(
        "jax_compilation_cache_dir", f"{tempfile.gettempdir()}/bayeslin-benchmark-jax"
    )
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def numpyro(work, chains):
    import jax
    import numpyro as npr
    import numpyro.distributions as dist
    from scipy.linalg import helmert

    set_up_jax(chains)
    kinds = {
        "Flat": lambda: dist.ImproperUniform(dist.constraints.real, (), ()),
        "HalfStudentT": lambda nu, scale: dist.FoldedDistribution(dist.StudentT(nu, 0, scale)),
    }
    classes = work.data["y"].nunique() if work.family == "categorical" else 0
    shape, jnp = (classes - 1,) * bool(classes), jax.numpy

    def model(X, y, trials, offset):
        prior = {
            key: (kinds.get(name) or getattr(dist, name))(*values)
            for key, (name, *values) in work.priors.items()
        }
        intercept = npr.sample("a", prior.pop("intercept_prior").expand(shape))
        eta = (
            intercept
            + X @ npr.sample("b", prior.pop("prior").expand((X.shape[1], *shape)))
            + offset
        )
        s = [npr.sample(key, value) for key, value in prior.items()]
        inverse = {
            "probit": jax.scipy.special.ndtr,
            "cloglog": lambda e: -jnp.expm1(-jnp.exp(e)),
        }.get(work.link)
        chance = {"probs": inverse(eta)} if inverse else {"logits": eta}
        outcome = {
            "gaussian": lambda: dist.Normal(eta, *s),
            "student_t": lambda: dist.StudentT(s[1], eta, s[0]),
            "bernoulli": lambda: dist.Bernoulli(**chance),
            "binomial": lambda: dist.Binomial(trials, **chance),
            "poisson": lambda: dist.Poisson(jnp.exp(eta)),
            "negative_binomial": lambda: dist.NegativeBinomial2(jnp.exp(eta), *s),
            "gamma": lambda: dist.Gamma(*s, s[0] * jnp.exp(-eta)),
            "categorical": lambda: dist.Categorical(logits=eta @ helmert(classes)),
        }[work.family]()
        npr.sample("y", outcome, obs=y)

    kernel = npr.infer.NUTS(model, dense_mass=True)
    sampler = npr.infer.MCMC(
        kernel, num_warmup=TUNE, num_samples=1000, num_chains=chains, progress_bar=False
    )

    def fit(seed, draws):
        data = work.data
        vectors = [
            data[name].to_numpy() if name in data else 0 for name in ("y", "trials", "offset")
        ]
        sampler.run(jax.random.key(seed), data[work.predictors].to_numpy(), *vectors)
        return jax.block_until_ready(sampler.get_samples(group_by_chain=True))

    def read(draws):
        turn = (lambda a: a @ helmert(classes)) if classes else np.asarray
        return stacked(turn(draws.pop("a")), turn(draws.pop("b")), *draws.values())

    return fit, read


def rstanarm(work, chains, qr):
    """Return the seconds, as R measures them after a first fit, and the draws."""
    sds = [str(work.priors[key][-1]) for key in ("prior", "intercept_prior")]
    with tempfile.TemporaryDirectory() as folder:
        work.data.to_csv(f"{folder}/data.csv", index=False)
        script = Path(__file__).with_name("rstanarm.R")
        arguments = [folder, work.family, work.link or "logit", str(chains), str(qr).upper(), *sds]
        subprocess.run(["Rscript", script, *arguments], check=True, stdout=sys.stderr)
        numbers = np.fromfile(f"{folder}/draws.bin")
    return numbers[0], numbers[1:].reshape(chains, 1000, -1)


CONTENDERS = {
    "bayeslin": bayeslin,
    "bayeslin NUTS": partial(bayeslin, method="nuts"),
    "Bambi": partial(bambi, adaptation="diag"),
    "Bambi low rank": partial(bambi, adaptation="low_rank"),
    "PyMC": partial(pymc, adaptation="diag"),
    "PyMC low rank": partial(pymc, adaptation="low_rank"),
    "NumPyro": numpyro,
}


def peers(work):
    if work.covariance:
        return ["PyMC", "PyMC low rank"]
    by_hand = work.family == "categorical" or len(work.predictors) > 100
    names = [f"{'PyMC' if by_hand else 'Bambi'}{kind}" for kind in ("", " low rank")]
    in_r = shutil.which("Rscript") and work.family not in ("categorical", "student_t")
    return [*names, "NumPyro", *["rstanarm"] * bool(in_r)]


def measure(contender, name):
    """Warm up, then print a line of JSON for each timed run."""
    from arviz_stats.base import array_stats

    def report(seconds, x):
        x = np.moveaxis(np.asarray(x), 2, 0)
        x = x[np.ptp(x, axis=(1, 2)) > 0]
        bulk, tail = (
            array_stats.ess(x, method="bulk").min(),
            array_stats.ess(x, method="tail", prob=(0.05, 0.95)).min(),
        )
        moments = {"mean": x.mean(axis=(1, 2)).tolist(), "sd": x.std(axis=(1, 2)).tolist()}
        print(
            json.dumps({"seconds": seconds, "bulk": bulk, "tail": tail, **moments, **extra}),
            flush=True,
        )

    work, extra = WORKLOADS[name](), {}
    chains = 2 if name in GROUPS["large"][1] else 4
    if contender == "rstanarm":
        return report(*rstanarm(work, chains, qr=name not in GROUPS["hard"][1]))
    fit, read = CONTENDERS[contender](work, chains)
    fit(0, 100)
    spent = 0
    for seed in range(1, 8):
        start = time.perf_counter()
        result = fit(seed, 1000)
        seconds = time.perf_counter() - start
        extra["method"] = result.method if contender.startswith("bayeslin") else ""
        report(seconds, read(result))
        if (spent := spent + seconds) > (2 if seed >= 3 else 4):
            return None
    return None


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    measure(*sys.argv[1:])
