"""Time a plain factor with many levels, and check its default prior: `python -m benchmarks.levels`.

The levels' effects go with their means of x, as in a panel that calls for fixed effects.
"""

import time

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from benchmarks.report import machine, markdown, publish

SLOPE = 0.5
SIZES = ((4000, 400), (20_000, 2000), (200_000, 2000))


def table(family, rows, levels):
    rng = np.random.default_rng(rows)
    g, effects = rng.permutation(rows) % levels, rng.normal(0, 0.7, levels)
    x, z = rng.normal(0.5 * effects[g]), rng.normal(size=rows)
    eta = effects[g] + SLOPE * x
    y = {
        "gaussian": lambda: rng.normal(eta),
        "bernoulli": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }[family]()
    return pd.DataFrame({"y": y, "x": x, "z": z, "g": g}), effects


def measure(family, rows, levels, **prior):
    (data, effects), times = table(family, rows, levels), [time.perf_counter()]
    bl.GLM("y ~ x + z + C(g)", data, family, **prior).find_MAP()
    times.append(time.perf_counter())
    post = bl.GLM("y ~ x + z + C(g)", data, family, **prior).sample(
        random_seed=0, progressbar=False
    )
    times.append(time.perf_counter())
    w = post.flat("w")
    at_levels = w.filter(like="C(g)").add(w["w[Intercept]"], axis=0)
    low, high = at_levels.quantile([0.05, 0.95]).to_numpy()
    return {
        "Family": family,
        "Prior": "learned `alpha`" if prior else "default",
        "Rows": f"{rows:,}",
        "Levels": f"{levels:,}",
        "`find_MAP`, s": f"{times[1] - times[0]:.2f}",
        "`sample`, s": f"{times[2] - times[1]:.2f}, {post.method}",
        "ESS": f"{post.diagnostics['ess_bulk']:,.0f}",
        "Slope's error, in sds": f"{(w['w[x]'].mean() - SLOPE) / w['w[x]'].std():+.1f}",
        "Levels covered at 90%": f"{np.mean((low < effects[1:]) & (effects[1:] < high)):.0%}",
    }


def main():
    rows = []
    for family in ("gaussian", "bernoulli", "poisson"):
        measure(family, *SIZES[0])  # which compiles
        rows += [measure(family, *size) for size in SIZES]
        rows.append(measure(family, *SIZES[1], alpha=bl.Gamma(2, 1)))
    publish("benchmarks/speed.md", "levels", f"{markdown(rows)}\n\n{machine('numpy', 'numba')}")


if __name__ == "__main__":
    main()
