"""How a Gaussian fit grows with its rows and levels: `python -m benchmarks.multilevel.scale`.

The aims are under a minute and 4 GB at a million rows, and that ten times the size costs at most
twelve times as much. Memory is the peak resident size of the whole process, data included.
"""

import argparse
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pandas as pd

import bayeslin as bl
from benchmarks.multilevel.simulations import memberships
from benchmarks.report import markdown, show
from benchmarks.tasks import resident


def table(rows):
    rng = np.random.default_rng(0)
    X, g = rng.normal(size=(rows, 3)), memberships(rng, rows // 10, rows)
    y = rng.normal(X @ [0.5, -0.3, 0.1] + rng.normal(0, 0.7, rows // 10)[g])
    return pd.DataFrame(X, columns=["x1", "x2", "x3"]).assign(y=y, g=g)


def steps(data):
    """Return the fit, and the seconds taken to make, summarise and print it."""
    times = [time.perf_counter()]
    post = bl.GLM("y ~ x1 + x2 + x3 + (1 | g)", data).sample(random_seed=0, progressbar=False)
    times.append(time.perf_counter())
    for step in (post.summary, post.__repr__):
        step()
        times.append(time.perf_counter())
    return post, np.diff(times)


def footprint(rows):
    """Run in a fresh process."""
    steps(table(2000))
    data = table(rows)
    before = resident()[0]
    post, times = steps(data)
    return post.method + ", **warned**" * bool(post.problems), times, before, resident()[1]


def marked(text, met):
    return text if met else f"**{text}, short**"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", type=int, default=[10**4, 10**5, 10**6])
    rows, last = [], None
    for size in parser.parse_args().sizes:
        with ProcessPoolExecutor(1, get_context("spawn")) as pool:
            method, (fit, summary, shown), before, peak = pool.submit(footprint, size).result()
        growth = last and marked(f"{fit / last[1]:.1f}×", fit / last[1] <= 1.2 * size / last[0])
        last = size, fit
        rows.append(
            {
                "Rows": f"{size:,}",
                "Levels": f"{size // 10:,}",
                "Method": method,
                "`sample()`": marked(f"{fit:.3g} s", fit < 60),
                "Time grows": growth or "",
                "`summary()`": f"{summary:.3g} s",
                "`repr`": f"{shown:.3g} s",
                "Peak": marked(f"{peak:,.0f} MB", peak < 4096),
                "Added by the fit": f"{peak - before:,.0f} MB",
            }
        )
    show("benchmarks/speed.md", "group scale", markdown(rows), len(sys.argv) == 1)


if __name__ == "__main__":
    main()
