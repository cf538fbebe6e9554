"""Calibration of the further families: `python -m benchmarks.families.calibration`."""

import numpy as np

from benchmarks.calibration import KEPT, command
from benchmarks.families.cases import CASES, TYPICAL, written

ROWS = 30


def from_prior(case, rng):
    values = {"w": rng.normal([0.5, 0, 0], 0.5)[case.ordinal :]}
    if case.ordinal:
        values["cutpoints"] = np.sort(rng.normal(0, 1.5, 3))
    for name in case.parameters:
        if name in case.varying:
            values[f"w_{name}"] = rng.normal(0, 0.7, 2)
        else:
            values[name] = (
                rng.beta(2, 5) if name == "zero_prob" else rng.lognormal(np.log(TYPICAL[name]), 0.4)
            )
    return values


def ranked(name, method, rng):
    case = CASES[name]
    truth = from_prior(case, rng)
    model = case.model(case.table(ROWS, rng, truth), **written(case))
    post = model.sample(490, 2, method, rng, progressbar=False, cores=1)
    return post, np.hstack(
        [np.sum(post.values[k][:: 980 // KEPT] < v, axis=0) for k, v in truth.items()]
    )


if __name__ == "__main__":
    command(__doc__, "family calibration", CASES, ranked, 200, f", of {ROWS} rows each")
