"""Coverage of `effects` and `means` in grouped experiments.

The outcomes and the true population values come from NumPy and SciPy, not from bayeslin. Every fit
and question uses the defaults.
"""

import warnings
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, roots_hermitenorm

import bayeslin as bl

TREATMENT_EFFECT = 0.5
_NODES, _WEIGHTS = roots_hermitenorm(60)


class Outcome(NamedTuple):
    """A family, with its intercept, its inverse link and a sampler of y given its mean."""

    family: str
    intercept: float
    inverse_link: Callable
    draw: Callable


OUTCOMES = {
    "Gaussian": Outcome("gaussian", 10.0, np.asarray, lambda rng, mu: rng.normal(mu)),
    "logit": Outcome("bernoulli", -0.5, expit, lambda rng, mu: rng.binomial(1, mu)),
    "Poisson": Outcome("poisson", 1.0, np.exp, lambda rng, mu: rng.poisson(mu)),
}


class Layout(NamedTuple):
    """An experiment: its rows, its formula's terms, and the sd of each grouping's intercepts.

    ``rows`` has the 0/1 column ``treated``, and in ``other_effects`` the rest of the fixed part.
    """

    rows: pd.DataFrame
    terms: str
    group_sds: dict[tuple[str, ...], float]


def cross_levels(**counts):
    return pd.MultiIndex.from_product(map(range, counts.values()), names=counts).to_frame(False)


def build_split_plot(block_count, subplot_count):
    """The treatment goes to whole plots within blocks, and the dose to their subplots."""
    rows = cross_levels(block=block_count, treated=2, dose=subplot_count)
    rows["other_effects"] = 0.6 * rows["dose"] / subplot_count
    sds = {("block",): 0.7, ("block", "treated"): 0.6}
    return Layout(rows, "treatment + dose + (1 | block/treatment)", sds)


def build_crossover(subject_count, repeat_count):
    """Half the subjects get AB and half BA. With repeats, subjects differ in their effects too."""
    rows = cross_levels(subject=subject_count, period=2, repeat=repeat_count)
    rows["treated"] = (rows["subject"] + rows["period"]) % 2
    rows["other_effects"] = 0.3 * rows["period"]
    if repeat_count == 1:
        return Layout(rows, "treatment + period + (1 | subject)", {("subject",): 1.0})
    sds = {("subject",): 0.8, ("subject", "treated"): 0.4}
    return Layout(rows, "treatment + period + (1 | subject/treatment)", sds)


def build_cluster_trial(cluster_count, cluster_size):
    """Whole clusters get the treatment, and are numbered anew in each arm."""
    rows = cross_levels(treated=2, cluster=cluster_count // 2, member=cluster_size)
    rows["other_effects"] = 0.0
    return Layout(rows, "treatment + (1 | treatment:cluster)", {("treated", "cluster"): 0.6})


SETTINGS = {
    "Gaussian, split-plot, 6 blocks": ("Gaussian", build_split_plot(6, 4)),
    "Logit, split-plot, 12 blocks": ("logit", build_split_plot(12, 12)),
    "Poisson, split-plot, 8 blocks": ("Poisson", build_split_plot(8, 4)),
    "Gaussian, crossover, 16 subjects": ("Gaussian", build_crossover(16, 1)),
    "Gaussian, replicated crossover, 12 subjects": ("Gaussian", build_crossover(12, 4)),
    "Logit, replicated crossover, 30 subjects": ("logit", build_crossover(30, 4)),
    "Poisson, crossover, 24 subjects": ("Poisson", build_crossover(24, 1)),
    "Gaussian, cluster-randomised, 10 clusters": ("Gaussian", build_cluster_trial(10, 20)),
    "Logit, cluster-randomised, 20 clusters": ("logit", build_cluster_trial(20, 20)),
    "Poisson, cluster-randomised, 16 clusters": ("Poisson", build_cluster_trial(16, 10)),
}


def compute_true_means(setting):
    """Return the population mean with all rows untreated, and with all treated."""
    name, layout = SETTINGS[setting]
    outcome, sd = OUTCOMES[name], np.linalg.norm(list(layout.group_sds.values()))
    eta = outcome.intercept + layout.rows[["other_effects"]].to_numpy() + sd * _NODES
    means = [outcome.inverse_link(eta + shift).mean(axis=0) for shift in (0, TREATMENT_EFFECT)]
    return means @ _WEIGHTS / _WEIGHTS.sum()


def simulate_model(setting, seed):
    """Return the default model of one simulated data set."""
    name, (rows, terms, group_sds) = SETTINGS[setting]
    outcome, rng = OUTCOMES[name], np.random.default_rng([zlib.crc32(setting.encode()), seed])
    eta = outcome.intercept + TREATMENT_EFFECT * rows["treated"] + rows["other_effects"]
    for columns, sd in group_sds.items():
        codes = rows.groupby(list(columns)).ngroup()
        eta += rng.normal(0, sd, codes.max() + 1)[codes]
    y = outcome.draw(rng, outcome.inverse_link(eta.to_numpy()))
    data = rows.assign(y=y, treatment=np.where(rows["treated"], "B", "A"))
    return bl.GLM(f"y ~ {terms}", data, outcome.family)


def check_coverage(setting, seed):
    """Return the share of one data set's 95% intervals that cover, for `effects` and `means`."""
    true_means = compute_true_means(setting)
    with warnings.catch_warnings(action="ignore", category=bl.BayeslinWarning):
        post = simulate_model(setting, seed).sample(random_seed=seed, progressbar=False)
    covered = {}
    for question, truth in ((bl.effects, np.diff(true_means)), (bl.means, true_means)):
        table = question(post, "treatment", ci_prob=0.95)
        covered[question.__name__] = np.mean((table["lower"] <= truth) & (truth <= table["upper"]))
    return covered


@dataclass(frozen=True)
class Experiment:
    """One of the `SETTINGS` as a row of the coverage table."""

    name: str

    def __str__(self):
        return f"{self.name}: `effects`, `means`"

    @property
    def repeat_share(self):
        return 1 if "Gaussian" in self.name else 1 / 2

    def run_trial(self, repeat):
        covered = check_coverage(self.name, repeat)
        return {"slopes": [covered["effects"]], "others": [covered["means"]]}
