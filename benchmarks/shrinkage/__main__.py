"""Time smooths and the horseshoe against samplers and mgcv: `python -m benchmarks.shrinkage`."""

import argparse
import time

import bayeslin as bl
from benchmarks import speed
from benchmarks.multilevel.__main__ import against_samplers, median
from benchmarks.report import machine, markdown, show
from benchmarks.shrinkage.contenders import PEERS, WORKLOADS, workload
from benchmarks.shrinkage.mgcv import gam
from benchmarks.shrinkage.simulations import smooths, sparse
from benchmarks.tasks import verdict


def sampling(name):
    work, run = workload(name), "benchmarks.shrinkage.contenders"
    # A low-rank mass matrix in 2,000 dimensions does not finish tuning.
    peers = [peer for peer in PEERS if work.bends or "low rank" not in peer]
    others = {peer: speed.run(peer, name, 150, run) for peer in peers}
    ours = speed.run("bayeslin", name, 150, run)
    row = {"Posterior": name} | against_samplers(ours, others, WORKLOADS[name][1])
    row["mgcv ÷ `sample`"] = ""
    if work.bends:
        (found,) = gam([work.data], smooths(len(work.bends), 20), work.family, 7)
        goal = int(work.family == "gaussian" and len(work.bends) == 1)
        row["mgcv ÷ `sample`"] = verdict(found["seconds"] / median(ours, "seconds"), goal)
    print(*row.values(), sep=" | ", flush=True)
    return row


def widest():
    X, y, _ = sparse("gaussian", 100, 10_000, 5, 1)
    start = time.perf_counter()
    post = bl.GLM.from_arrays(X, y, prior=bl.Horseshoe()).sample(random_seed=1, progressbar=False)
    seconds, found = time.perf_counter() - start, post.diagnostics
    return (
        f"100 × 10,000 under `bl.Horseshoe()` takes {seconds:.0f} s"
        f"{' (**short**: the goal is 60 s)' * (seconds > 60)}, for a least ESS of "
        f"{found['ess_bulk']:,.0f} and a greatest R-hat of {found['r_hat']:.3f}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    names = parser.parse_args().rows
    whole, parts = len(names) == len(WORKLOADS), [markdown(list(map(sampling, names)))]
    parts += [widest(), machine("numba", "nutpie", "pymc", "numpyro")] if whole else []
    show("benchmarks/speed.md", "shrinkage sampling", "\n\n".join(parts), whole)


if __name__ == "__main__":
    main()
