"""Models of the further families and wrappers, stated anew in SciPy for tests and benchmarks."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special, stats

import bayeslin as bl

LINKS = {"logit": stats.logistic, "probit": stats.norm, "cloglog": stats.gumbel_l}
LAWS = {
    "gaussian": lambda eta, m, p: stats.norm(eta, p["sigma"]),
    "student_t": lambda eta, m, p: stats.t(p["nu"], eta, p["sigma"]),
    "lognormal": lambda eta, m, p: stats.lognorm(p["sigma"], scale=np.exp(eta)),
    "gamma": lambda eta, m, p: stats.gamma(p["shape"], scale=np.exp(eta) / p["shape"]),
    "weibull": lambda eta, m, p: stats.weibull_min(
        p["shape"], scale=np.exp(eta) / special.gamma(1 + 1 / p["shape"])
    ),
    "beta": lambda eta, m, p: stats.beta(
        *(special.expit(e) * p["concentration"] for e in (eta, -eta))
    ),
    "beta_binomial": lambda eta, m, p: stats.betabinom(
        m, *(special.expit(e) * p["concentration"] for e in (eta, -eta))
    ),
    "binomial": lambda eta, m, p: stats.binom(m, special.expit(eta)),
    "poisson": lambda eta, m, p: stats.poisson(np.exp(eta)),
    "negative_binomial": lambda eta, m, p: stats.nbinom(
        p["dispersion"], p["dispersion"] / (p["dispersion"] + np.exp(eta))
    ),
}
TYPICAL = {
    "sigma": 0.7,
    "nu": 4.0,
    "shape": 1.8,
    "concentration": 7.0,
    "dispersion": 2.5,
    "zero_prob": 0.3,
}


@dataclass(frozen=True)
class Case:
    """A family with its parameters, of which those in ``varying`` have the formula ``~ z``."""

    family: str
    parameters: tuple = ()
    options: dict = field(default_factory=dict)
    varying: tuple = ()

    @property
    def ordinal(self):
        return self.family == "ordinal"

    @property
    def zeros(self):
        return self.options.get("zeros")

    def model(self, data, terms="x + z", **options):
        formula = f"y ~ {terms}" + "".join(f"; {name} ~ z" for name in self.varying)
        return bl.GLM(formula, data, self.family, **self.options | options)

    def truth(self):
        """Return values under the names that a fit gives them."""
        values = {"w": np.array([0.6, 0.7, -0.4])}
        if self.ordinal:
            values = {"w": values["w"][1:], "cutpoints": np.array([-1.2, -0.2, 0.9])}
        for name in self.parameters:
            if name in self.varying:
                level = (special.logit if name == "zero_prob" else np.log)(TYPICAL[name])
                values[f"w_{name}"] = np.array([level, 0.4])
            else:
                values[name] = np.array(TYPICAL[name])
        return values

    def by_row(self, values, data):
        """Return the linear predictor and each parameter."""
        X = np.column_stack([np.ones(len(data)), data["x"], data["z"]])
        own = {name: values.get(name) for name in self.parameters}
        for name in self.varying:
            inverse = special.expit if name == "zero_prob" else np.exp
            own[name] = inverse(X[:, ::2] @ values[f"w_{name}"])
        return X[:, self.ordinal :] @ values["w"] + np.asarray(data.get("shift", 0)), own

    def log_density(self, values, data):
        (eta, own), y = self.by_row(values, data), np.asarray(data["y"], float)
        if self.ordinal:
            law, cuts = (
                LINKS[self.options.get("link", "logit")],
                np.r_[-np.inf, values["cutpoints"], np.inf],
            )
            low, high = cuts[y.astype(int)] - eta, cuts[y.astype(int) + 1] - eta
            near, far = np.where(low > 0, law.logsf([low, high]), law.logcdf([high, low]))
            return near + np.log(-np.expm1(far - near))
        law = LAWS[self.family](eta, data["m"].to_numpy(), own)
        counts = hasattr(law.dist, "pmf")
        found = law.logpmf(y) if counts else law.logpdf(y)
        if "censored" in self.options:
            return np.select(
                [data["side"] > 0, data["side"] < 0], [law.logsf(y), law.logcdf(y)], found
            )
        if not self.zeros:
            return found
        extra, rest = np.log(own["zero_prob"]), np.log1p(-own["zero_prob"]) + found
        if self.zeros == "inflated":
            return np.where(y == 0, np.logaddexp(extra, rest), rest)
        return np.where(y == 0, extra, rest - (law.logsf(0) if counts else 0))

    def outcomes(self, values, data, rng):
        """Draw outcomes, before any censoring."""
        eta, own = self.by_row(values, data)
        if self.ordinal:
            noise = LINKS[self.options.get("link", "logit")].rvs(size=len(eta), random_state=rng)
            return np.searchsorted(values["cutpoints"], eta + noise)
        law = LAWS[self.family](eta, data["m"].to_numpy(), own)
        y = law.rvs(len(eta), random_state=rng)
        if self.zeros == "hurdle" and hasattr(law.dist, "pmf"):
            y = np.maximum(law.isf(rng.random(len(eta)) * law.sf(0)), 1)
        if self.family == "beta":  # where a float rounds to an end
            y = np.clip(y, 1e-300, 1 - 1e-16)
        return y * (rng.random(len(y)) >= own["zero_prob"]) if self.zeros else y

    def table(self, size=200, seed=0, values=None, **columns):
        rng = np.random.default_rng(seed)
        x, z, m = rng.normal(size=size), rng.uniform(-1, 1, size), rng.integers(1, 12, size)
        data = pd.DataFrame({"x": x, "z": z, "m": m, **columns})
        data["y"] = self.outcomes(values or self.truth(), data, rng)
        if self.ordinal:
            data["y"] = pd.Categorical(
                data["y"], range(len((values or self.truth())["cutpoints"]) + 1)
            )
        if "censored" in self.options:
            low, high = np.sort(rng.normal([[-0.8], [1.3]], 0.4, (2, size)), axis=0)
            if self.family not in ("gaussian", "student_t"):
                low, high = np.exp([low, high])
            data["side"] = 1 * (data["y"] > high) - (data["y"] < low)
            data["y"] = np.clip(data["y"], low, high)
        return data


CENSORED, INFLATED, HURDLE = {"censored": "side"}, {"zeros": "inflated"}, {"zeros": "hurdle"}
CASES = {
    "ordinal": Case("ordinal"),
    "ordinal, probit": Case("ordinal", options={"link": "probit"}),
    "ordinal, cloglog": Case("ordinal", options={"link": "cloglog"}),
    "beta": Case("beta", ("concentration",)),
    "beta-binomial": Case("beta_binomial", ("concentration",), {"trials": "m"}),
    "lognormal": Case("lognormal", ("sigma",)),
    "weibull": Case("weibull", ("shape",)),
    "inflated Poisson": Case("poisson", ("zero_prob",), INFLATED),
    "inflated binomial": Case("binomial", ("zero_prob",), INFLATED | {"trials": "m"}),
    "hurdle negative binomial": Case("negative_binomial", ("dispersion", "zero_prob"), HURDLE),
    "hurdle gamma": Case("gamma", ("shape", "zero_prob"), HURDLE),
    "censored Gaussian": Case("gaussian", ("sigma",), CENSORED),
    "censored Weibull": Case("weibull", ("shape",), CENSORED),
    "censored gamma": Case("gamma", ("shape",), CENSORED),
    "censored Student-t": Case("student_t", ("sigma", "nu"), CENSORED),
    "Gaussian, sigma ~ z": Case("gaussian", ("sigma",), varying=("sigma",)),
    "beta, concentration ~ z": Case("beta", ("concentration",), varying=("concentration",)),
    "inflated Poisson, zero_prob ~ z": Case("poisson", ("zero_prob",), INFLATED, ("zero_prob",)),
    "hurdle lognormal, both ~ z": Case(
        "lognormal", ("sigma", "zero_prob"), HURDLE, ("sigma", "zero_prob")
    ),
}


def written(case):
    """Return priors as options. Weights are Normal, scales LogNormal, and zero_prob Beta."""
    own = {"cutpoints": bl.Normal(0, 1.5)} if case.ordinal else {}
    for name in case.parameters:
        own[name] = (
            bl.Beta(2, 5) if name == "zero_prob" else bl.LogNormal(np.log(TYPICAL[name]), 0.4)
        )
        own[name] = bl.Normal(0, 0.7) if name in case.varying else own[name]
    intercept = {} if case.ordinal else {"intercept_prior": bl.Normal(0.5, 0.5)}
    return {"prior": bl.Normal(0, 0.5), "family_priors": own} | intercept
