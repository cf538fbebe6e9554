"""Models whose default priors format 2 stored in each of its ways. Run it to write their files."""

import json
import sys
import tempfile
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

import bayeslin as bl


def make_table():
    rng, row_count = np.random.default_rng(0), 440
    data = pd.DataFrame(rng.normal(size=(row_count, 6)), columns=list("xzabcd"))
    data["level"], data["g"] = np.arange(row_count) % 110, np.arange(row_count) % 7
    eta = data["x"] + np.sin(2 * data["z"]) + rng.normal(size=110)[data["level"]]
    return data.assign(
        real=rng.normal(eta),
        binary=1 * (rng.logistic(eta) > 0),
        steep=1 * (rng.logistic(12 * data["x"]) > 0),
        count=rng.poisson(np.exp(eta / 2)) * (data["level"] > 0),
        rating=np.digitize(rng.logistic(8 * data["x"]), [-9, 0, 9]),
        rare=data["level"] == 0,
    )


DATA = make_table()
CASES = {
    "narrowed": lambda: bl.GLM("real ~ x + z + a + b + c + C(g)", DATA[:40]),
    "narrowed logit": lambda: bl.GLM("binary ~ x + z + a + b + c", DATA[:80], "bernoulli"),
    "widened": lambda: bl.GLM("steep ~ x + z", DATA, "bernoulli"),
    "bounded": lambda: bl.GLM("count ~ x * rare", DATA, "poisson"),
    "partly written": lambda: bl.GLM("real ~ x + z + a", DATA, prior={"z": bl.Normal(0, 0.1)}),
    "pooled levels": lambda: bl.GLM("real ~ x + C(level) + z", DATA),
    "pooled logit": lambda: bl.GLM("binary ~ 0 + C(level) + x", DATA, "bernoulli"),
    "levels under alpha": lambda: bl.GLM("real ~ x + C(level)", DATA, alpha=2),
    "groups": lambda: bl.GLM("real ~ x + (x | g)", DATA),
    "smooth": lambda: bl.GLM("real ~ x + s(z, k=8)", DATA),
    "formula for sigma": lambda: bl.GLM("real ~ x; sigma ~ z + a", DATA),
    "ordinal": lambda: bl.GLM("rating ~ x", DATA, "ordinal"),
    "student_t": lambda: bl.GLM("real ~ x", DATA, "student_t"),
    "horseshoe": lambda: bl.GLM("real ~ x + a + b", DATA, prior=bl.Horseshoe()),
}


def describe_fit(fit, has_rows):
    """Return the prior's covariance and scales, predictions, and with rows the MAP found anew."""
    target, new = fit.model.target, DATA[:4].assign(z=[-9, -0.5, 0.7, 9])
    root = target.prior.step(np.eye(target.prior.size))
    scales = [*target.scales, *target.prior.scales, *(s for b in target.groups for s in b.sds)]
    description = {
        "origin": target.prior.origin,
        "covariance": (root.T @ root)[:12],
        "scales": [scale.typical for scale in scales],
        "predictions": fit.predict(new)["estimate"].values,
    }
    if has_rows and not target.prior.sparse:
        description["refit"] = fit.model.find_MAP().flat("w").iloc[0].to_numpy()
    return {name: np.asarray(values).tolist() for name, values in description.items()}


def write_files(archive_path):
    expected = {}
    with (
        tempfile.TemporaryDirectory() as directory,
        zipfile.ZipFile(archive_path, "w", zipfile.ZIP_LZMA) as archive,
        warnings.catch_warnings(action="ignore"),
    ):
        for name, build in CASES.items():
            fit = build().find_MAP()
            for has_rows in (True, False):
                fit.save(path := Path(directory) / f"{name}, rows {has_rows}.nc", data=has_rows)
                archive.write(path, path.name)
                expected[path.name] = describe_fit(fit, has_rows)
        archive.writestr("expected.json", json.dumps(expected))


if __name__ == "__main__":
    write_files(sys.argv[1])
