"""Time the questions that follow a fit, on 1,000 levels: `python -m benchmarks.questions`."""

import time
import warnings

import numpy as np
import pandas as pd
from scipy.special import expit

import bayeslin as bl
from benchmarks.report import machine, markdown, publish

ROWS, LEVELS = 10_000, 1000
MODELS = {
    "gaussian": ["x + z + C(g)", "x + z + (x | g)"],
    "bernoulli": ["x + z + (1 | g)", "x + z + (x | g)"],
    "poisson": ["x + z + (1 | g) + (1 | h)"],
}
CALLS = {
    '`means(post, "g")`': lambda post: bl.means(post, "g"),
    '`effects(post, "g")`': lambda post: bl.effects(post, "g"),
    '`effects(post, "x", by="g")`': lambda post: bl.effects(post, "x", by="g"),
    '`effects(post, "x")`': lambda post: bl.effects(post, "x"),
    "`table(post)`": bl.table,
}


def simulated(family):
    rng = np.random.default_rng(0)
    g, h = rng.permutation(ROWS) % LEVELS, rng.integers(50, size=ROWS)
    (x, z), (a, b, c) = rng.normal(size=(2, ROWS)), rng.normal(size=(3, LEVELS))
    eta = (0.5 + 0.3 * b[g]) * x - 0.3 * z + 0.7 * a[g] + 0.3 * c[h]
    draw = {
        "gaussian": lambda: rng.normal(eta),
        "bernoulli": lambda: rng.binomial(1, expit(eta)),
        "poisson": lambda: rng.poisson(np.exp(eta)),
    }
    return pd.DataFrame({"y": draw[family](), "x": x, "z": z, "g": g, "h": h})


def main():
    rows = []
    for family, formulas in MODELS.items():
        for terms in formulas:
            with warnings.catch_warnings(action="ignore"):
                model = bl.GLM(f"y ~ {terms}", simulated(family), family)
                post = model.sample(random_seed=0, progressbar=False)
            rows.append({"Model": f"{family}, `{terms}`".replace("|", r"\|")})
            for name, call in CALLS.items():
                start = time.perf_counter()
                call(post)
                rows[-1][name] = f"{time.perf_counter() - start:.2f}"
            print(*rows[-1].values(), sep=" | ", flush=True)
    publish("benchmarks/speed.md", "questions", f"{markdown(rows)}\n\n{machine('numpy')}")


if __name__ == "__main__":
    main()
