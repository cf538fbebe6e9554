"""Time a new process from its first line to a summary: `python -m benchmarks.start_up`."""

import argparse
import os
import subprocess
import sys
import tempfile
import time

from benchmarks.report import machine, markdown, show
from benchmarks.tasks import verdict

TABLE = """
import numpy as np, pandas as pd
rng = np.random.default_rng(0)
d = pd.DataFrame(rng.normal(size=(500, 2)), columns=["a", "b"]).assign(g=np.arange(500) % 25, m=9)
e = (d["a"] + np.sin(d["g"]) + rng.normal(size=500)) / 2
d["y"] = {y}
"""
OURS = """import bayeslin as bl
print(bl.GLM("y ~ a + b{groups}", d, "{family}"{trials}).sample().summary())"""
THEIRS = """import arviz as az, bambi as bmb
model = bmb.Model("{response} ~ a + b{groups}", d, family="{family}"{link})
print(az.summary(model.fit(chains=4, cores=2, inference_method="nutpie", progressbar=False)))"""

CLASSES = "pd.cut(e, [-9, -0.3, 0.3, 9], labels=list('abc'))"
SHARE, COUNT = "1 / (1 + np.exp(-e))", "rng.poisson(np.exp(e + 1))"
# Each family's response, and its name in Bambi.
FAMILIES = {
    "gaussian": ("e", "gaussian"),
    "student_t": ("e + rng.standard_t(3, 500)", "t"),
    "bernoulli": ("1 * (e > 0)", "bernoulli"),
    "binomial": (f"rng.binomial(9, {SHARE})", "binomial"),
    "categorical": (CLASSES, "categorical"),
    "ordinal": (CLASSES, "cumulative"),
    "poisson": (COUNT, "poisson"),
    "negative_binomial": (COUNT, "negativebinomial"),
    "beta": (SHARE, "beta"),
    "beta_binomial": (f"rng.binomial(9, {SHARE})", "beta_binomial"),
    "gamma": ("np.exp(e)", "gamma"),
    "lognormal": ("np.exp(e)", "lognormal"),
    "weibull": ("np.exp(e)", "weibull"),
}
ROWS = [*FAMILIES, "gaussian, groups", "bernoulli, groups"]
WARM = ("gaussian", "bernoulli", "bernoulli, groups")


def scripts(row):
    family, _, groups = row.partition(", ")
    (y, theirs), trials = FAMILIES[family], "binomial" in family.removeprefix("negative_binomial")
    table, groups = TABLE.format(y=y), " + (1 | g)" * bool(groups)
    response, link = "p(y, m)" if trials else "y", ", link='log'" * (family == "gamma")
    return (
        table + OURS.format(groups=groups, family=family, trials=", trials='m'" * trials),
        table + THEIRS.format(response=response, groups=groups, family=theirs, link=link),
    )


def seconds(script, runs):
    """Time runs that start with empty caches and share them."""
    times = []
    with tempfile.TemporaryDirectory() as cache:
        env = os.environ | {"NUMBA_CACHE_DIR": cache, "PYTENSOR_FLAGS": f"base_compiledir={cache}"}
        for _ in range(runs):
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", script], env=env, check=True, capture_output=True)
            times.append(time.perf_counter() - start)
    return times


def measure(name):
    ours, theirs = (seconds(script, 1 + (name in WARM)) for script in scripts(name))
    row = {"Model": name}
    for run, (state, goal) in enumerate((("cold", 2), ("warm", 3))):
        cells = ["", "", ""]
        if run < len(ours):
            cells = [
                f"{ours[run]:.1f}",
                f"{theirs[run]:.1f}",
                verdict(theirs[run] / ours[run], goal),
            ]
        titles = f"bayeslin, {state}", f"Bambi, {state}", f"Ratio ({goal}×)"
        row |= zip(titles, cells, strict=True)
    print(*row.values(), sep=" | ", flush=True)
    return row


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    names = parser.parse_args().rows
    text = f"{markdown(list(map(measure, names)))}\n\n{machine('numba', 'bambi', 'nutpie')}"
    show("benchmarks/speed.md", "start-up", text, names == ROWS)


if __name__ == "__main__":
    main()
