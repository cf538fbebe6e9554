"""A model for every class, family, basis and kind of prior, and what to note of its fits.

``python -m tests.cases files`` wrote tests/data/format_1.zip, and ``record`` wrote record.json.
"""

import json
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

import bayeslin as bl
from tests.helpers import FAMILIES, MODELS, ROOT, allowing, build, glm, point, table

DATA, FUNCTIONS = table(60), {"twice": lambda m: 2 * m}
BASES = [
    "center(x) + scale(z)",
    "poly(x, 2) + poly(z, 2, raw=True)",
    "bs(x, df=4)",
    "rbf(x, z, 2)",
    "sigmoid(x, 3)",
    "fourier(z, 2)",
    "twice(m) + log(z) + I((x > 0) & (g == 'a')) + I(m & 1)",
    "x * C(g, contr.treatment('b'))",
    "0 + C(f, levels=[3, 2, 1])",
]
PRIORS = {
    "flat": {"prior": bl.Flat(), "intercept_prior": bl.Flat(), "sigma": bl.HalfFlat()},
    "normal": {"prior": bl.Normal(0.2, 2), "intercept_prior": "shared", "sigma": bl.HalfNormal(2)},
    "mixed": {"prior": {"x": bl.StudentT(3, 0, 1)}, "sigma": bl.HalfStudentT(3, 1)},
    "cauchy": {"prior": bl.Cauchy(0, 2), "sigma": bl.HalfCauchy(1)},
    "ridge": {"alpha": 2, "beta": 3},
    "learned": {"alpha": bl.Gamma(2, 1), "beta": bl.Exponential(0.5)},
}
CASES = {
    **{f"model {name}": partial(build, name, DATA) for name in MODELS},
    **{f"family {name}": partial(glm, name, DATA, weights="f") for name in FAMILIES},
    **{
        f"basis {i}": partial(build, "linear", DATA, terms, functions=FUNCTIONS)
        for i, terms in enumerate(BASES)
    },
    **{f"prior {name}": partial(build, "linear", DATA, **own) for name, own in PRIORS.items()},
    "learned logit": partial(glm, "logit", DATA, alpha=bl.Gamma(2, 1), event="no"),
    "learned gamma": partial(glm, "gamma", DATA, alpha=bl.Gamma(2, 1), offset="log(z)"),
    "learned softmax": partial(glm, "categorical", DATA, alpha=bl.Gamma(2, 1)),
    "known nu": partial(glm, "student_t", DATA, family_priors={"nu": 4}),
    "wishart": partial(
        build, "qda", DATA, prior=bl.NormalWishart(0, 0.1, 4, [1, 2]), class_prob=bl.Dirichlet(2)
    ),
    "shares": partial(build, "lda", DATA, class_prob={"yes": 0.7, "no": 0.3}),
    "arrays": lambda: bl.GLM.from_arrays(
        DATA[["x", "z"]], DATA["count"], family="poisson", weights=DATA["f"].to_numpy()
    ),
    "updated": lambda: build("linear", DATA[:30], "bs(x, df=4) + g").update(DATA[30:]),
}


def noted(fit, rows):
    """What a loaded fit must give again."""
    found = {
        "printed": sorted(" ".join(line.split()) for line in repr(fit.model).splitlines()),
        "names": list(fit.flat()),
        "parameters": fit.flat().mean().tolist(),
        "predictions": fit.predict(DATA[:4])["estimate"].values.tolist(),
    }
    if fit.model.probabilistic:
        found["mode"] = getattr(fit, "map", fit).summary().to_numpy().tolist()
    if rows:
        found["score"] = fit.score().tolist()
        found["refit"] = point(fit.model).flat().iloc[0].tolist()
    return found


def recorded(model):
    """The mode with its Laplace sds, and the evidence with its standard error."""
    found = {"mode": point(model).summary().to_numpy().tolist()}
    if model.probabilistic and "Flat" not in repr(model):
        seed = {} if isinstance(model, bl.GaussianClassifier) else {"random_seed": 0}
        found["evidence"] = list(model.log_evidence(**seed)[:2])
    return found


def write_files():
    expected = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        zipfile.ZipFile(ROOT / "tests/data/format_1.zip", "w", zipfile.ZIP_LZMA) as archive,
    ):
        for i, (name, make) in enumerate(CASES.items()):
            model = make()
            fits = [
                point(model),
                model.sample(20, 2, random_seed=0) if model.probabilistic else None,
            ]
            for rows in (True, False):
                fit, file = fits[(i + rows) % 2] or fits[0], f"{name}, rows {rows}.nc"
                fit.save(Path(folder) / file, data=rows)
                archive.write(Path(folder) / file, file)
                expected[file] = noted(fit, rows)
        archive.writestr("expected.json", json.dumps(expected))


def write_record():
    found = {name: recorded(make()) for name, make in CASES.items() if name != "basis 6"}
    rounded = json.loads(json.dumps(found), parse_float=lambda text: float(f"{float(text):.11g}"))
    lines = ",\n".join(f"{json.dumps(name)}: {json.dumps(one)}" for name, one in rounded.items())
    (ROOT / "tests/data/record.json").write_text(f"{{\n{lines}\n}}\n")


if __name__ == "__main__":
    with allowing(), np.errstate(all="ignore"):
        {"files": write_files, "record": write_record}[sys.argv[1]]()
