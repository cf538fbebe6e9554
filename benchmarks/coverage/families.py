"""Settings for the further families and for smooths."""

from dataclasses import dataclass

import numpy as np

import bayeslin as bl
from benchmarks.coverage.trials import Trial
from benchmarks.families.cases import CASES
from benchmarks.shrinkage import simulations

# The rows, and factors for the slopes and for the family's positive parameters.
SIZES = {"50 rows": (50, 1, 1), "300 rows, steep, precise": (300, 3, 4)}
SKEWED_CURVES = {
    "log(x) / 2": lambda x: np.log(x) / 2,
    "3x / (1 + x)": lambda x: 3 * x / (1 + x) - 1.5,
    "x / 2": lambda x: x / 2 - 1,
}


@dataclass(frozen=True)
class FamilySetting:
    name: str
    size: str
    repeat_share = 1 / 2

    def __str__(self):
        return f"{self.name}, {self.size}"

    def simulate(self, rng):
        case, (rows, steep, precise) = CASES[self.name], SIZES[self.size]
        truth = case.truth()
        truth["w"][-2:] *= steep
        for key in truth.keys() & {"sigma", "shape", "concentration", "dispersion", "cutpoints"}:
            truth[key] = truth[key] * (1 / precise if key == "sigma" else precise)
        return Trial(case.model(case.table(rows, rng, truth)), truth)


@dataclass(frozen=True)
class SmoothSetting:
    """A curve in a uniform column or, for one of `SKEWED_CURVES`, in x = exp(2z)."""

    family: str
    curve: str
    repeat_share = 1 / 4

    def __str__(self):
        column = "lognormal(2)" if self.curve in SKEWED_CURVES else "uniform"
        return f"{self.family}, s(x) on 300 {column}; curve: {self.curve}"

    def simulate(self, rng):
        if self.curve in SKEWED_CURVES:
            eta = SKEWED_CURVES[self.curve](x := rng.lognormal(0, 2, 300))
        else:
            eta = simulations.CURVES[self.curve](x := rng.random(300))
        y = simulations.outcomes(self.family, eta, rng)
        return Trial(bl.GLM("y ~ s(x)", {"x": x, "y": y}, self.family), {}, eta)


SETTINGS = [FamilySetting(name, size) for name in CASES for size in SIZES]
SMOOTH_SETTINGS = [
    *(SmoothSetting(f, c) for f in ("gaussian", "bernoulli", "poisson") for c in ("arch", "waves")),
    *(SmoothSetting(f, c) for f in ("gaussian", "bernoulli") for c in SKEWED_CURVES),
]
