"""Time group effects against samplers and R's point fits: `python -m benchmarks.multilevel`.

Rates are the smallest bulk ESS of any parameter, levels included, over the seconds taken. Ours
include building the model; the peers' include tuning and building with warm caches, as in
`benchmarks.speed`. "Sampling alone" leaves the peers' building out.

A gap is the largest difference from the best peer's means of `w` and `group_sd`, in posterior sds,
or from lme4's log likelihood. † marks a ratio where some peer gave no result, and might have been
the best. lme4 and glmmTMB run if `Rscript` is on the path.
"""

import argparse
import shutil

import numpy as np

from benchmarks import speed
from benchmarks.multilevel.contenders import peers
from benchmarks.multilevel.workloads import WORKLOADS
from benchmarks.report import machine, markdown, show
from benchmarks.tasks import verdict

# Seconds for one peer's process, compiling included.
LIMITS = dict.fromkeys(WORKLOADS, 40) | {"InstEval": 100}
R_PACKAGES = ("lme4", "glmmTMB")
ENOUGH = 1000


def run(contender, name, limit):
    return speed.run(contender, name, limit, "benchmarks.multilevel.contenders")


def median(runs, key):
    return np.median([one[key] for one in runs])


def rate(runs):
    return np.median(speed.rates(runs))


def rate_from_table(runs):
    return np.median([one["bulk"] / (one["seconds"] + one["building"]) for one in runs])


def finished(results):
    return {name: runs for name, runs in results.items() if isinstance(runs, list)}


def shown_rate(runs):
    if isinstance(runs, str):
        return runs
    return speed.figure(rate(runs)) + ", diverging" * any(one["divergences"] for one in runs)


def shown_seconds(runs):
    return runs if isinstance(runs, str) else f"{median(runs, 'seconds'):.3g}"


def against_samplers(ours, others, goal):
    row = dict.fromkeys(["Seconds", "ESS", "ESS/s", "Best peer", "Ratio", "Goal"], "")
    row |= dict.fromkeys(["Sampling alone", "Gap"], "")
    row |= {"Seconds": shown_seconds(ours), "Goal": f"{goal}×"}
    done = finished(others)
    if best := max(done, key=lambda peer: rate(done[peer]), default=None):
        first = max(done, key=lambda peer: rate_from_table(done[peer]))
        whole, diverged = rate_from_table(done[first]), any(r["divergences"] for r in done[first])
        row["Best peer"] = f"{first} {speed.figure(whole)}" + ", diverging" * diverged
    if isinstance(ours, str):
        return row
    ess, warned = median(ours, "bulk"), any(one["problems"] for one in ours)
    row["ESS"] = f"{ess:,.0f}" if ess >= ENOUGH else f"**{ess:,.0f}, short**"
    row["ESS/s"] = f"{shown_rate(ours)}, {ours[0]['method']}" + ", **warned**" * warned
    if best:
        apart = np.subtract(ours[0]["mean"], done[best][0]["mean"]) / ours[0]["sd"]
        for column, theirs in (("Sampling alone", rate(done[best])), ("Ratio", whole)):
            row[column] = verdict(rate(ours) / theirs, goal) + " †" * (done != others)
        row["Gap"] = f"{np.abs(apart).max():.2f}"
    return row


def against_r(ours, mle, others):
    times = {name: median(runs, "seconds") for name, runs in finished(others).items()}
    row = {f"{name}, s": shown_seconds(others.get(name, "")) for name in R_PACKAGES}
    row |= {"lme4 ÷ `sample` (1×)": "", "`find_MLE`, s": shown_seconds(mle)}
    row |= {"MLE ratio (3×)": "", "MLE gap": ""}
    if "lme4" in times and isinstance(ours, list):
        row["lme4 ÷ `sample` (1×)"] = verdict(times["lme4"] / median(ours, "seconds"), 1)
    if "lme4" in times and isinstance(mle, list):
        row["MLE ratio (3×)"] = verdict(min(times.values()) / median(mle, "seconds"), 3)
        row["MLE gap"] = f"{mle[0]['log_likelihood'] - others['lme4'][0]['log_likelihood']:+.3f}"
    return row


def measure(name, work, ours_only):
    samplers = [] if ours_only else peers(work)
    packages = R_PACKAGES if shutil.which("Rscript") and not ours_only else []
    ours, mle = (run(contender, name, 120) for contender in ("bayeslin", "find_MLE"))
    in_r = {package: run(package, name, 40) for package in packages}
    others = {peer: run(peer, name, LIMITS[name]) for peer in samplers}
    row = {"Posterior": f"{name}, {len(work.data):,} rows"}
    row |= against_samplers(ours, others, 200 if work.family == "gaussian" else 30)
    points = {"Model": name, "`sample`, s": shown_seconds(ours)} | against_r(ours, mle, in_r)
    every = {"Posterior": name}
    for peer, runs in others.items():
        ess = f" (ESS {median(runs, 'bulk'):,.0f})" if isinstance(runs, list) else ""
        every[peer.replace("PyMC", "Bambi")] = shown_rate(runs) + ess + " (PyMC)" * (peer == "PyMC")
    print(*row.values(), *points.values(), *every.values(), sep=" | ", flush=True)
    return row, points, every


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--ours-only", action="store_true", help="run no peer, and not R")
    options, results = parser.parse_args(), []
    for name in options.rows:
        try:
            work = WORKLOADS[name]()
        except FileNotFoundError:
            print(f"Skipping {name}: its data are not in ../shared/reference.")
            continue
        results.append(measure(name, work, options.ours_only))
    whole = len(results) == len(WORKLOADS) and not options.ours_only
    tables = map(markdown, zip(*results, strict=True))
    for name, text in zip(["sampling", "points", "peers"], tables, strict=True):
        show("benchmarks/speed.md", f"group {name}", text, whole)
    print(machine("numpy", "numba", "nutpie", "pymc", "bambi", "numpyro", "jax"))


if __name__ == "__main__":
    main()
