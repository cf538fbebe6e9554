"""Time the further families against samplers and statsmodels: `python -m benchmarks.families`."""

import argparse
import warnings

import numpy as np
from statsmodels.discrete.count_model import ZeroInflatedPoisson
from statsmodels.discrete.truncated_model import HurdleCountModel
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.othermod.betareg import BetaModel
from statsmodels.regression.linear_model import OLS

from benchmarks import speed
from benchmarks.families.contenders import PEERS, REAL, ROWS, workload
from benchmarks.multilevel.__main__ import against_samplers
from benchmarks.report import machine, markdown, show
from benchmarks.tasks import in_turns, race

OPTIONS = {"disp": 0, "maxiter": 500}
# Each row's peer in statsmodels, if there is one. All start from the formula and the table.
STATSMODELS = {
    "ordinal": lambda d: OrderedModel.from_formula(
        "y ~ x + z", d.assign(y=d["y"].cat.as_ordered()), distr="logit"
    ).fit(method="bfgs", **OPTIONS),
    "beta": lambda d: BetaModel.from_formula("y ~ x + z", d).fit(**OPTIONS),
    "beta-binomial": None,
    "lognormal": lambda d: OLS.from_formula("np.log(y) ~ x + z", d).fit(),
    "weibull": None,
    "inflated Poisson": lambda d: ZeroInflatedPoisson.from_formula("y ~ x + z", d).fit(**OPTIONS),
    "hurdle negative binomial": lambda d: HurdleCountModel.from_formula(
        "y ~ x + z", d, dist="negbin"
    ).fit(**OPTIONS),
    "censored Gaussian": None,
    "censored Weibull": None,
    "Gaussian, sigma ~ z": None,
    "beta, concentration ~ z": lambda d: BetaModel.from_formula(
        "y ~ x + z", d, exog_precision_formula="~ z"
    ).fit(**OPTIONS),
}
STATSMODELS |= {name: STATSMODELS[case] for name, (case, *_) in REAL.items()}


def sampling(name):
    ours, *others = (
        speed.run(who, name, 90, "benchmarks.families.contenders") for who in ("bayeslin", *PEERS)
    )
    goal = 10 if "inflated" in name else 30
    row = {"Posterior": name} | against_samplers(ours, dict(zip(PEERS, others, strict=True)), goal)
    print(*row.values(), sep=" | ", flush=True)
    return row


def point(name):
    work = workload(name)
    fits = {
        "ours": lambda: work.case.model(work.data).find_MLE(),
        "statsmodels": lambda: STATSMODELS[name](work.data),
    }
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        times = in_turns(fits, 5)
    return race(name, times.pop("ours"), times, 2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=STATSMODELS, default=list(STATSMODELS))
    names = parser.parse_args().rows
    whole, points = (
        len(names) == len(STATSMODELS),
        [point(name) for name in names if STATSMODELS[name]],
    )
    text = (
        f"Two predictors, and {ROWS:,} rows if simulated.\n\n{markdown(list(map(sampling, names)))}"
    )
    show(
        "benchmarks/speed.md",
        "family sampling",
        f"{text}\n\n{machine('numba', 'nutpie', 'pymc', 'numpyro')}",
        whole,
    )
    if points:
        show("benchmarks/speed.md", "family points", markdown(points), whole)


if __name__ == "__main__":
    main()
