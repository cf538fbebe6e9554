"""Time bayeslin and its peers in one run and write docs/benchmarks/speed.md: `make benchmark`."""

import argparse
import json
import os
import signal
import subprocess
import sys

import numpy as np

from benchmarks import tasks
from benchmarks.contenders import peers
from benchmarks.report import machine, markdown, publish, replace_rows
from benchmarks.workloads import GROUPS

PACKAGES = "numpy scipy numba nutpie pymc bambi numpyro jax arviz scikit-learn glum statsmodels"
ENOUGH = 100  # a peer's run with fewer effective draws has not converged, and does not count
APART = 1.0  # nor does one whose means are further from bayeslin's, in posterior sds


def run(contender, name, limit, module="benchmarks.contenders"):
    """Return the runs that finish within the time limit."""
    command = [sys.executable, "-m", module, contender, name]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            output, errors = process.communicate()
    if process.returncode > 0:
        print(f"{contender} failed on {name}:\n{errors[-1500:]}", flush=True)
    runs = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return runs or ("failed" if process.returncode > 0 else f"over {limit} s")


def rates(runs, kind="bulk"):
    return np.array([one[kind] / one["seconds"] for one in runs])


def figure(rate):
    return f"{float(f'{rate:.3g}'):,.0f}" if rate >= 10 else f"{rate:.2g}"


def spread(runs):
    low, middle, high = map(figure, np.quantile(rates(runs), [0, 0.5, 1]))
    return middle + f" ({low}–{high})" * (len(runs) > 1)


def sampling(name, work, target, limit):
    ours = run("bayeslin", name, 120)
    nuts = None if work.covariance else run("bayeslin NUTS", name, 120)
    others = {peer: run(peer, name, limit) for peer in peers(work)}
    # On both sides of the peers, since the machine's pace drifts.
    ours += run("bayeslin", name, 120)
    count = 3 * 4 if work.covariance else len(work.predictors) + 1

    def gap(runs):
        apart = np.subtract(ours[0]["mean"][:count], runs[0]["mean"][:count])
        return np.abs(apart / ours[0]["sd"][:count]).max()

    def fault(runs):
        if np.median([one["bulk"] for one in runs]) < ENOUGH:
            return " (stuck)"
        return " (another posterior)" * bool(gap(runs) > APART)

    finished = {p: runs for p, runs in others.items() if isinstance(runs, list) and not fault(runs)}
    best = max(finished, key=lambda peer: np.median(rates(finished[peer])), default=None)
    row = {
        "Posterior": f"{name}, {len(work.data):,} × {len(work.predictors)}",
        "`sample()`": f"{spread(ours)}, {ours[0]['method']}",
        "Tail": figure(np.median(rates(ours, "tail"))),
        **dict.fromkeys(["Best peer", "Its tail", "Ratio", "Target", "NUTS ratio (3×)", "Gap"], ""),
    }
    if best:
        theirs = finished[best]
        rate = np.median(rates(theirs))
        late = any(isinstance(runs, str) for runs in others.values())
        row |= {
            "Best peer": f"{best} {spread(theirs)}",
            "Its tail": figure(np.median(rates(theirs, "tail"))),
            "Ratio": tasks.verdict(np.median(rates(ours)) / rate, target) + " †" * late,
            "Target": f"{target}×",
            "NUTS ratio (3×)": tasks.verdict(np.median(rates(nuts)) / rate, 3) if nuts else "",
            "Gap": f"{gap(theirs):.2f}",
        }
    else:
        row |= {"Best peer": "none finished †", "Target": f"{target}×"}
    every = {"Posterior": name, "bayeslin NUTS": figure(np.median(rates(nuts))) if nuts else ""}
    every |= dict.fromkeys(["Bambi", "Bambi low rank", "NumPyro", "rstanarm"], "")
    for peer, runs in others.items():
        text = runs if isinstance(runs, str) else figure(np.median(rates(runs))) + fault(runs)
        every[peer.replace("PyMC", "Bambi")] = text + " (PyMC)" * peer.startswith("PyMC")
    print(*row.values(), *every.values(), sep=" | ", flush=True)
    return row, every


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--limit", type=int, default=40, help="seconds for a peer on one posterior")
    parser.add_argument("--only", choices=["sampling", "timings", "growth"], help="one part")
    parser.add_argument("--rows", nargs="+", help="measure these posteriors, and keep the others")
    options = parser.parse_args()
    if options.only in (None, "sampling"):
        results = []
        for group, (target, workloads) in GROUPS.items():
            for name, make in workloads.items():
                if options.rows and name not in options.rows:
                    continue
                try:
                    work = make()
                except FileNotFoundError:
                    print(f"Skipping {name}: its data are not in ../shared/reference.")
                    continue
                limit = options.limit * {"ordinary": 1, "unseen": 1, "large": 3}.get(group, 2)
                results.append(sampling(name, work, target, limit))
        for name, rows in zip(("sampling", "peers"), zip(*results, strict=True), strict=True):
            write = replace_rows if options.rows else publish
            write("benchmarks/speed.md", name, markdown(rows))
    if options.only in (None, "timings"):
        publish("benchmarks/speed.md", "timings", markdown(tasks.timings()))
    if options.only in (None, "growth"):
        publish("benchmarks/speed.md", "growth", markdown(tasks.growth()))
        publish("benchmarks/speed.md", "rates", markdown(list(tasks.rates())))
    publish("benchmarks/speed.md", "machine", machine(*PACKAGES.split()))


if __name__ == "__main__":
    main()
