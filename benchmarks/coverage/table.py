"""How often default 95% intervals hold the truth: `python -m benchmarks.coverage.table`."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np

from benchmarks import simulations
from benchmarks.coverage import experiments, families, groups, real_designs
from benchmarks.coverage.trials import get_least_coverage, measure_coverage
from benchmarks.report import markdown, show

SETTINGS = [
    *simulations.SETTINGS,
    *simulations.FEW_ROWS,
    *simulations.INFERENCE_SETTINGS,
    *real_designs.SETTINGS,
    *families.SETTINGS,
    *groups.SETTINGS,
    *map(experiments.Experiment, experiments.SETTINGS),
    *families.SMOOTH_SETTINGS,
]


def format_lowest(covered, mle=None):
    """Format the lowest coverage, of those parameters for which any MLE reaches 90%."""
    if covered is None:
        return ""
    shares = covered.mean(axis=0)
    if not len(shares := shares if mle is None else shares[mle.mean(axis=0) >= 0.9]):
        return ""
    short = shares.min() < get_least_coverage(len(covered), len(shares))
    return f"**{shares.min():.0%}, short**" if short else f"{shares.min():.0%}"


def format_first(covered):
    return "" if covered is None or not covered.size else f"{covered[:, 0].mean():.0%}"


def measure_row(repeats, setting):
    repeats = round(repeats * getattr(setting, "repeat_share", 1))
    results = measure_coverage(setting, repeats)
    row = {
        "Setting": setting,
        "Data sets": repeats,
        "First slope": format_first(results.get("slopes")),
        "MLE": format_first(results.get("mle")),
        "Lowest slope": format_lowest(results.get("slopes"), results.get("mle")),
        "Intercept": format_lowest(results.get("intercept")),
        "MLE's intercept": format_first(results.get("mle_intercept")),
        "Lowest other": format_lowest(results.get("others")),
        "Warned": int(np.sum(results.get("warned", 0))),
        "Refused": len(results.get("refused", ())),
    }
    print(*row.values(), sep=" | ", flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=100, help="slow settings take a share")
    parser.add_argument("--rows", nargs="+", default=[""], help="settings that name one of these")
    parser.add_argument("--processes", type=int)
    options = parser.parse_args()
    settings = [s for s in SETTINGS if any(part in str(s) for part in options.rows)]
    with ProcessPoolExecutor(options.processes) as pool:
        rows = list(pool.map(partial(measure_row, options.repeats), settings))
    show("benchmarks/checks.md", "coverage", markdown(rows), settings == SETTINGS)


if __name__ == "__main__":
    main()
