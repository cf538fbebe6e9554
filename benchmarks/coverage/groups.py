"""Settings with group effects."""

from dataclasses import dataclass

import numpy as np

import bayeslin as bl
from benchmarks.coverage.trials import Trial
from benchmarks.multilevel import simulations as sim

ROWS = {3: 60, 10: 100, 100: 600, 1000: 4000}  # by the number of levels
SDS = {"Gaussian": (0.2, 1, 10), "Logit": (0.3, 1, 3), "Poisson": (0.2, 0.7, 2)}


@dataclass(frozen=True)
class GroupSetting:
    """With a ``centre``, x lies around it, and there its slopes and the intercepts correlate."""

    family: str
    levels: int
    sd: float
    centre: float | None = None
    unit: float = 1

    def __str__(self):
        text = f"{self.family}, {self.levels:,} levels, sd {self.sd:g}"
        if self.centre is not None:
            text += f", correlated slopes on x near {self.centre:g}"
        return text + f", y times {self.unit:,.0f}" * (self.unit != 1)

    @property
    def repeat_share(self):
        return 1 if self.family == "Gaussian" else 1 / 8 if self.levels > 100 else 1 / 4

    def simulate(self, rng):
        family, rows = sim.FAMILIES[self.family], ROWS[self.levels]
        size, centre = 1 if self.centre is None else 2, self.centre or 0
        sd, cor = self.sd * np.array([1, 0.5])[:size], np.array([[1, 0.5], [0.5, 1]])[:size, :size]
        w, u = np.array([0.3, 0.5]), sim.level_weights(rng, self.levels, sd, cor)
        g, x = sim.memberships(rng, self.levels, rows), rng.normal(size=rows)
        X = np.column_stack([np.ones(rows), x])
        y = sim.outcomes(rng, family, X @ w + np.sum(X[:, :size] * u[g], axis=1))
        formula = f"y ~ x + {sim.term('g', ['Intercept', 'x'][:size])}"
        model = bl.GLM(formula, {"y": y * self.unit, "x": x + centre, "g": g}, family)
        # The fit reports intercepts at x = 0, in the units of y.
        move = self.unit * np.array([[1, -centre], [0, 1]])
        varying = move[:size, :size]
        sds = np.sqrt(np.diag(varying @ (cor * np.outer(sd, sd)) @ varying.T))
        return Trial(model, {"w": move @ w, "group_sd": sds, "w|g": u @ varying.T})


@dataclass(frozen=True)
class ClusterSetting:
    """A treatment of whole groups, beside ten null covariates that vary within them."""

    family: str
    levels: int
    sd: float
    effect: float
    repeat_share = 1 / 4

    def __str__(self):
        groups = f"{self.levels} groups of 30 with sd {self.sd:g}"
        return f"{self.family}, {groups}, an effect of {self.effect:g} between them, 10 covariates"

    def simulate(self, rng):
        g, family = np.repeat(np.arange(self.levels), 30), sim.FAMILIES[self.family]
        data = {"arm": g % 2} | {f"x{j}": rng.normal(size=len(g)) for j in range(10)}
        eta = self.effect * (g % 2 - 0.5) + rng.normal(0, self.sd, self.levels)[g]
        formula = f"y ~ {' + '.join(data)} + (1 | g)"
        model = bl.GLM(formula, data | {"g": g, "y": sim.outcomes(rng, family, eta)}, family)
        w = np.r_[-self.effect / 2, self.effect, np.zeros(10)]
        return Trial(model, {"w": w, "group_sd": self.sd})


@dataclass(frozen=True)
class SkewedSlopeSetting:
    """The slope of x = exp(2z) varies over 8 groups of 60 rows."""

    repeat_share = 1 / 4

    def __str__(self):
        return "Logit, 8 levels, slopes of sd 0.5 on lognormal(2)"

    def simulate(self, rng):
        g, x = np.repeat(np.arange(8), 60), rng.lognormal(0, 2, 480)
        y = sim.outcomes(rng, "bernoulli", -1 + rng.normal(1, 0.5, 8)[g] * x)
        model = bl.GLM("y ~ x + (0 + x | g)", {"y": y, "x": x, "g": g}, "bernoulli")
        return Trial(model, {"w": np.array([-1, 1]), "group_sd": 0.5})


SETTINGS = [
    *(GroupSetting(family, levels, sd) for family in SDS for levels in ROWS for sd in SDS[family]),
    GroupSetting("Gaussian", 10, 1, centre=2000),
    GroupSetting("Logit", 100, 1, centre=50),
    GroupSetting("Gaussian", 10, 1, unit=1e6),
    ClusterSetting("Logit", 10, 1, 2),
    ClusterSetting("Logit", 20, 3, 4),
    ClusterSetting("Poisson", 10, 1, 2),
    SkewedSlopeSetting(),
]
