"""What ``plot_fit`` computes along one column: the curve, its bands, and sampled curves."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from scipy.ndimage import gaussian_filter1d

from bayeslin.design.design import Design
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array
from bayeslin.plots.shown import Shown, build_settings, mode_of, simulating, some_draws
from bayeslin.results.counterfactual import Population
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope
from bayeslin.results.intervals import Interval
from bayeslin.results.means import range_of
from bayeslin.results.question import is_mean_unstable
from bayeslin.tables.table import Column, Level, Table

_MIXED = 100  # rows, and as many draws, whose outcomes make an averaged band


@dataclass(frozen=True, eq=False)
class Layers:
    """Computes arrays over a grid, each (points, [labels,] values), by name."""

    fit: Fit
    shown: Shown
    scope: GroupScope
    interval: Interval
    bands: list[str]
    curves: int
    averaged: bool
    statistics: set[str] = field(default_factory=set)  # of the averaged curves computed so far

    @property
    def _observation_design(self) -> Design:
        """The design in which one observation's unnamed groups are new, and not integrated out."""
        design = self.scope.design
        return replace(design, mode="new") if design.mode == "population" else design

    @property
    def estimator(self) -> str:
        """What the curve is."""
        statistic = " or ".join(sorted(self.statistics)) or "mean"
        if (mode := mode_of(self.fit)) is None:
            return f"prior {statistic}"
        return f"posterior {statistic}" if self.averaged and self.fit.shape else mode.estimator

    def __call__(self, x: str, grid: Column, held: Mapping[str, Level]) -> dict[str, Array]:
        with working():
            found = (self._averaged if self.averaged else self._held)(x, grid, held)
        if "observation" in found and self.shown.design.support.whole and len(grid) > 40:
            # A staircase, whose steps fall at random.
            pad = len(grid) // 12
            padded = np.pad(
                found["observation"], ((pad, pad), (0, 0)), "reflect", reflect_type="odd"
            )
            found["observation"] = gaussian_filter1d(padded, pad / 4, axis=0)[pad:-pad]
        return found

    def _held(self, x: str, grid: Column, held: Mapping[str, Level]) -> dict[str, Array]:
        fit, rows = self.fit, self.shown.grid({x: grid}, held, self.scope)
        kind = "mean" if fit.model.probabilistic else "linear"
        found = {"curve": (mode_of(fit) or fit).summariser(kind, None)(rows)}
        if "mean" in self.bands:
            found["mean"] = fit.summariser(kind, self.interval)(rows)[..., 1:]
        if "observation" in self.bands:
            single = self.shown.grid({x: grid}, held, self.scope, self._observation_design)
            found["observation"] = fit.summariser("observation", self.interval)(single)[..., 1:]
        if self.curves:
            found["curves"] = some_draws(fit, self.curves).outcomes.mean(rows)
        return found

    def _averaged(self, x: str, grid: Column, held: Mapping[str, Level]) -> dict[str, Array]:
        fit, scope, model = some_draws(self.fit, 1000), self.scope, self.fit.model
        rows = scope.bind(self.shown.population({})).holding(held)
        settings = build_settings(scope, Table({x: grid}, pd.RangeIndex(len(grid))), held)
        if not model.probabilistic:
            each = (
                fit.outcomes.linear(own := rows.at(settings, k).rows()).T @ own.frequency
                for k in range(len(grid))
            )
            return {"curve": np.array([values.T for values in each])}
        outcomes = fit.spread_out() if "mean" in self.bands else fit.outcomes
        fixed = {*held}.intersection(scope.design.group_columns) - scope.implied
        outcomes = outcomes.apart(np.random.default_rng(0))
        means = scope.compute_means(rows, outcomes, settings, fixed)[:, 0]
        flat = means.reshape(-1, means.shape[-1])
        table = fit.tabulate(flat, pd.RangeIndex(len(flat)), self.interval, range_of(model))
        if is_heavy := scope.is_integrated and is_mean_unstable(fit, flat):
            table["estimate"] = np.median(flat, axis=1)
        self.statistics.add("median" if is_heavy else "mean")
        values = table[["estimate", "lower", "upper"]].to_numpy().reshape(*means.shape[:-1], 3)
        found = {"curve": values[..., :1]} | (
            {"mean": values[..., 1:]} if "mean" in self.bands else {}
        )
        if self.curves:
            found["curves"] = means[..., np.linspace(0, fit.size - 1, self.curves).astype(int)]
        if "observation" in self.bands:
            found["observation"] = self._mixture(
                replace(rows, design=self._observation_design), settings
            )
        return found

    def _mixture(self, rows: Population, settings: Table) -> Array:
        """Return the bounds of the outcome of a row that is taken at random."""
        rng, (outcomes, count) = np.random.default_rng(0), simulating(self.fit, _MIXED)
        if np.isfinite(self.fit.adapt_interval(self.interval, "observation").dof):
            outcomes = self.fit.summariser("observation", self.interval).outcomes
        completed = {
            k: (block, row)
            for indices, block in self.scope.complete(settings)
            for row, k in enumerate(indices.tolist())
        }
        first = rows.at(*completed[0]).rows()
        level = some_draws(self.fit, 20).outcomes.linear(first).mean(axis=-1)
        shares = (np.arange(_MIXED) + 0.5) / _MIXED  # rows at evenly spread ranks of their mean
        order = np.argsort(level)
        some = rows[order[np.searchsorted(np.cumsum(first.frequency[order]), shares)]]
        u = (rng.permutation(_MIXED * count).reshape(_MIXED, count) + 0.5) / (_MIXED * count)
        with np.errstate(all="ignore"):
            drawn = [
                outcomes.quantile(some.at(*completed[k]).rows(), u).ravel()
                for k in range(len(settings))
            ]
        return self.interval.bounds(np.array(drawn)).T
