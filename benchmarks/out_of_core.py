"""Fit Parquet data larger than the workers' memory: `python -m benchmarks.out_of_core`."""

import argparse
import os
import resource
import signal
import tempfile
import threading
import time

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from scipy.special import expit

import bayeslin as bl
from bayeslin.tables import partitions
from benchmarks.report import machine, markdown, publish

COLUMNS = [f"x{j}" for j in range(20)]
PARTITION = 250_000
TRUTH = np.linspace(-0.4, 0.4, 20)


def write(folder, rows):
    for k in range(rows // PARTITION):
        rng = np.random.default_rng(k)
        X = rng.standard_normal((20, PARTITION)).T
        eta = X @ TRUTH
        table = pd.DataFrame(X, columns=COLUMNS).assign(
            real=rng.normal(eta), binary=rng.binomial(1, expit(eta))
        )
        table.to_parquet(f"{folder}/{k:04}.parquet", compression=None, use_dictionary=False)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def counted(work):
    """Return the result, the seconds and the number of scans."""
    original, scans = partitions.compute, []
    partitions.compute = lambda *arguments: scans.append(1) or original(*arguments)
    try:
        start = time.perf_counter()
        return work(), time.perf_counter() - start, len(scans)
    finally:
        partitions.compute = original


def measure(folder, workers, kill):
    options = {
        "threads_per_worker": 1,
        "memory_limit": "1GB",
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(n_workers=workers, **options) as cluster, Client(cluster) as client:
        table, terms = dd.read_parquet(folder), " + ".join(COLUMNS)

        def fit(cls, response, data=table):
            return cls(f"{response} ~ {terms}", data).sample(random_seed=0, progressbar=False)

        fit(bl.LogisticRegression, "binary", table.partitions[:2])  # imports and compiles
        start = time.perf_counter()
        table.map_partitions(
            lambda part: pd.Series([part[COLUMNS[0]].iloc[0], len(part)]), meta=(None, float)
        ).compute()
        found = {"bare": time.perf_counter() - start}
        found["Gaussian"] = counted(lambda: fit(bl.LinearRegression, "real"))
        found["logistic"] = counted(lambda: fit(bl.LogisticRegression, "binary"))
        found["peak"] = max(client.run(peak_mb).values())
        for name in ("Gaussian", "logistic"):
            slopes = found[name][0].values["w"][:, 1:]
            assert np.all(np.abs(slopes.mean(axis=0) - TRUTH) < 5 * slopes.std(axis=0))
        if kill:  # one of this cluster's own workers, half-way through the fit
            victim = next(iter(client.run(os.getpid).values()))
            threading.Timer(found["Gaussian"][1] / 2, os.kill, (victim, signal.SIGKILL)).start()
            same = fit(bl.LinearRegression, "real").flat().equals(found["Gaussian"][0].flat())
            assert victim not in client.run(os.getpid).values()
            found["survives"] = same
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=25_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        write(folder, rows)
        two, one = measure(folder, 2, kill=True), measure(folder, 1, kill=False)
    table = [
        {
            "Posterior": name,
            "Scans": two[name][2],
            "Two workers": f"{two[name][1]:.1f} s",
            "In bare scans": f"{two[name][1] / two['bare']:.1f}",
            "One worker": f"{one[name][1]:.1f} s",
            "Speed-up": f"{one[name][1] / two[name][1]:.2f}×",
            "10⁹ rows on 100 workers": f"{two[name][1] * (1e9 / rows) / 50:.0f} s",
        }
        for name in ("Gaussian", "logistic")
    ]
    text = (
        f"{rows:,} rows × 20 predictors ({rows * 22 * 8 / 1e9:.1f} GB in memory), in partitions of "
        f"{PARTITION:,} rows. A bare scan took {two['bare']:.1f} s on two workers. No worker's "
        f"memory passed {max(two['peak'], one['peak']):.0f} MB. Killing a worker in mid-fit "
        f"{'left the draws identical' if two['survives'] else 'CHANGED the draws'}. "
        f"{machine('dask', 'pyarrow')}\n\n{markdown(table)}"
    )
    publish("benchmarks/speed.md", "out-of-core", text)


if __name__ == "__main__":
    main()
