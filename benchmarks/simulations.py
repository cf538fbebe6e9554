"""Simulated regressions with known weights, for the benchmarks of coverage and of Ridge."""

from dataclasses import dataclass

import numpy as np
from scipy import special

import bayeslin as bl
from benchmarks.coverage.trials import Trial

LINKS = {"logit": special.expit, "probit": special.ndtr, "cloglog": lambda e: -np.expm1(-np.exp(e))}
DOSES = np.array([0, 1, 3, 10, 30, 100, 300, 1000.0])


def _correlated(rng, shape):
    return 0.9**0.5 * rng.normal(size=(shape[0], 1)) + 0.1**0.5 * rng.normal(size=shape)


def _spectra(rng, shape):
    """Neighbouring columns are nearly equal, as in a spectrum."""
    return np.cumsum(np.cumsum(rng.normal(size=shape), 1), 1) / np.arange(1, shape[1] + 1) ** 1.5


def _confounded(rng, shape):
    """The first column is mostly the sum of the others, as a treatment may be of its controls."""
    X = rng.normal(size=shape)
    X[:, 0] = 0.3 * X[:, 0] + X[:, 1:].sum(axis=1) / (shape[1] - 1) ** 0.5
    return X


def _randomise_arm(rng, shape):
    """The first column is a balanced treatment."""
    X = rng.normal(size=shape)
    X[:, 0] = np.arange(shape[0]) % 2
    return X


def _make_site_dummies(rng, shape):
    """A randomised treatment, and the dummies of sites of equal size."""
    sites = np.arange(shape[0])[:, None] % shape[1] == np.arange(1, shape[1])
    return np.column_stack([rng.integers(2, size=shape[0]), sites]).astype(float)


PREDICTORS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "lognormal(1.5)": lambda rng, shape: rng.lognormal(0, 1.5, shape),
    "lognormal(2)": lambda rng, shape: rng.lognormal(0, 2, shape),
    "t(2)": lambda rng, shape: rng.standard_t(2, shape),
    "Cauchy": lambda rng, shape: rng.standard_cauchy(shape),
    "0/1 in 2%": lambda rng, shape: 1.0 * (rng.random(shape) < 0.02),
    "doses": lambda rng, shape: np.resize(DOSES, shape),
    "correlated": _correlated,
    "spectra": _spectra,
    "confounded": _confounded,
    "arm and covariates": _randomise_arm,
    "arm and sites": _make_site_dummies,
    "levels": lambda rng, shape: _make_site_dummies(rng, (shape[0], shape[1] + 1))[:, 1:],
}


@dataclass(frozen=True)
class Setting:
    """The first ``real`` columns have the weight ``slope``, and the rest are noise.

    With ``real=None``, every weight is drawn anew from Normal(0, slope²).
    """

    family: str
    rows: int
    columns: int
    slope: float
    predictors: str = "normal"
    intercept: float = 0.0
    real: int | None = 1
    trials: int = 1
    prior: bl.Horseshoe | None = None

    @property
    def has_mle(self):
        return self.prior is None

    @property
    def repeat_share(self):
        return 1 / 2 if self.family != "gaussian" and (self.columns >= 30 or self.prior) else 1

    def __str__(self):
        slopes = f"all ~ Normal(0, {self.slope:g}²)"
        if self.real is not None:
            slopes = f"{self.real} of {self.slope:g}" if self.real else "none"
        rows = f"{self.rows:,}" + f" of {self.trials:,} trials" * (self.trials > 1)
        start = f"; intercept {self.intercept:g}" * bool(self.intercept)
        start += f"; under {self.prior}" * bool(self.prior)
        return f"{self.family}, {rows} × {self.columns} {self.predictors}; slopes: {slopes}{start}"

    @property
    def options(self):
        if self.family not in LINKS:
            return {"family": self.family}
        if self.trials == 1:
            return {"family": "bernoulli", "link": self.family}
        return {"family": "binomial", "link": self.family, "trials": self.trials}

    def weights(self, rng):
        slopes = self.slope * rng.normal(size=self.columns)
        if self.real is not None:
            slopes = self.slope * (np.arange(self.columns) < self.real)
        w = np.append(self.intercept, slopes)
        return np.outer(w, [1, 0, -1]) if self.family == "categorical" else w

    def simulate(self, rng):
        X, y = self.draw(rng, w := self.weights(rng), self.rows)
        return Trial(bl.GLM.from_arrays(X, y, prior=self.prior, **self.options), {"w": w})

    def draw(self, rng, w, rows):
        X = PREDICTORS[self.predictors](rng, (rows, self.columns))
        eta = w[0] + X @ w[1:]
        if self.family in LINKS:
            with np.errstate(over="ignore"):
                return X, rng.binomial(self.trials, LINKS[self.family](eta))
        return X, {
            "gaussian": lambda: rng.normal(eta),
            "student_t": lambda: eta + rng.standard_t(3, rows),
            "poisson": lambda: rng.poisson(np.exp(eta)),
            "negative_binomial": lambda: rng.poisson(np.exp(eta) * rng.gamma(2, 0.5, rows)),
            "gamma": lambda: rng.gamma(3, np.exp(eta) / 3),
            "categorical": lambda: (eta + rng.gumbel(size=eta.shape)).argmax(axis=1),
        }[self.family]()


SETTINGS = [
    Setting("gaussian", 12, 1, 0.5),
    Setting("gaussian", 30, 3, 0.3),
    Setting("gaussian", 30, 2, 1000),
    Setting("gaussian", 100, 5, 1, "Cauchy"),
    Setting("gaussian", 300, 5, 2, "0/1 in 2%"),
    Setting("gaussian", 200, 5, 0.5, "correlated"),
    Setting("student_t", 60, 2, 1),
    Setting("student_t", 100, 3, 3, "lognormal(2)"),
    Setting("logit", 8, 1, 0.32, "doses", -3.1, trials=20),
    Setting("logit", 40, 1, 0.5),
    Setting("logit", 100, 3, 5),
    Setting("logit", 1000, 1, 20),
    Setting("logit", 5000, 2, 100),
    Setting("logit", 300, 5, 0.2),
    Setting("logit", 300, 5, 1, "lognormal(1.5)"),
    Setting("logit", 300, 21, 1, "lognormal(2)"),
    Setting("logit", 300, 3, 2, "Cauchy"),
    Setting("logit", 1000, 4, 2, "0/1 in 2%", -2),
    Setting("logit", 3000, 2, 1, intercept=-6),
    Setting("logit", 10, 1, 0.5, intercept=-13, trials=1_000_000),
    Setting("probit", 500, 2, 8),
    Setting("probit", 200, 3, 1, "lognormal(1.5)", -1),
    Setting("cloglog", 300, 3, 2, "t(2)", -1),
    Setting("cloglog", 30, 2, 1, "lognormal(1.5)", -4, trials=10),
    Setting("categorical", 300, 2, 6),
    Setting("categorical", 400, 3, 1, "lognormal(1.5)", -1),
    Setting("poisson", 30, 1, 0.3),
    Setting("poisson", 200, 5, -1, "lognormal(1.5)"),
    Setting("poisson", 100, 2, 4),
    Setting("poisson", 1000, 4, 2, "0/1 in 2%", -3),
    Setting("poisson", 2000, 2, 1, intercept=-6),
    Setting("negative_binomial", 200, 3, -1, "lognormal(2)", 2),
    Setting("negative_binomial", 80, 2, 3),
    Setting("gamma", 25, 2, 10),
    Setting("gamma", 300, 4, 5, "0/1 in 2%"),
    Setting("logit", 3000, 100, 0.3, real=3),
]
# With at most twenty rows a weight. On these, bl.Ridge is scored against cross-validated ridge.
FEW_ROWS = [
    Setting("gaussian", 30, 5, 0, real=0),
    Setting("gaussian", 30, 5, 0.4),
    Setting("gaussian", 50, 10, 0, real=0),
    Setting("gaussian", 50, 10, 0.2, real=None),
    Setting("gaussian", 100, 10, 0.2),
    Setting("gaussian", 100, 10, 0.3),
    Setting("gaussian", 100, 10, 0.5),
    Setting("gaussian", 200, 10, 0, real=0),
    Setting("gaussian", 200, 100, 0.1, real=None),
    Setting("gaussian", 500, 100, 0, real=0),
    Setting("gaussian", 500, 100, 0.07, real=None),
    Setting("gaussian", 500, 100, 0.15, real=3),
    Setting("gaussian", 500, 100, 0.3, real=3),
    Setting("gaussian", 50, 100, 1, real=3),
    Setting("gaussian", 100, 40, 0.2, "correlated", real=None),
    Setting("gaussian", 200, 40, 0.1, "confounded", real=40),
    Setting("gaussian", 60, 100, 1, "spectra", real=None),
    Setting("logit", 50, 10, 0.5, real=None),
    Setting("logit", 200, 20, 0.5),
    Setting("logit", 200, 20, 1),
    Setting("logit", 500, 100, 1, real=3),
    Setting("logit", 100, 50, 0.2, real=None),
    Setting("logit", 100, 30, 1.5, real=None),
    Setting("categorical", 150, 20, 0.3, real=None),
    Setting("poisson", 100, 30, 0.1, real=None),
    Setting("poisson", 150, 30, 0.5, real=2),
    Setting("gamma", 100, 30, 0.1, real=None),
]
# One effect among many controls, and skewed columns under the horseshoe.
INFERENCE_SETTINGS = [
    Setting("gaussian", 40, 11, 0.8, "arm and covariates"),
    Setting("gaussian", 50, 40, 1),
    Setting("gaussian", 500, 99, 1.5, "levels"),
    Setting("logit", 200, 20, 2),
    Setting("logit", 300, 15, 2.5),
    Setting("logit", 300, 30, 1, "arm and sites"),
    Setting("logit", 50, 10, 0.5, real=10),
    Setting("logit", 1000, 10, 0.5, intercept=-4),
    Setting("probit", 200, 20, 1),
    Setting("cloglog", 200, 20, 1),
    Setting("categorical", 300, 10, 1.5),
    Setting("poisson", 100, 15, 0.5),
    Setting("logit", 200, 10, 1, "lognormal(2)", -1, prior=bl.Horseshoe()),
]
