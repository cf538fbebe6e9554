"""The generative classifier as a PyMC model."""

from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.core.answers import NoModeError
from bayeslin.exact.normal_wishart import NormalWishartState
from bayeslin.models import pymc_tools
from bayeslin.models.generative.belief import Belief
from bayeslin.models.settings import Sampling
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.interface import Values


def _observe(name: str, kind: Any, observed: Array, weights: Array, **arguments: Any) -> None:
    variable = kind(name, **arguments, observed=observed)
    if (weights != 1).any():
        extra = (weights - 1) * pm.logp(variable, observed).T
        pm.Potential(f"{name}_further_copies", extra.sum())


def _gaussians(prior: Belief, rows: Rows, dims: dict[str, tuple[str, ...]]) -> None:
    state, x, y = prior.gaussians, rows.X[:, prior.features.gaussian], rows.y.astype(int)
    if prior.diagonal:
        shape, rate = state.nu[:, None] / 2, state.psi[..., 0, 0] / 2
        tau = pm.Gamma("precision", alpha=shape, beta=rate, dims=dims["mu"])
        mu = pm.Normal("mu", state.mean[..., 0], tau=state.kappa[:, None] * tau, dims=dims["mu"])
        pm.Deterministic("cov", 1 / tau, dims=dims["cov"])
        _observe("x", pm.Normal, x, rows.frequency, mu=mu[y], tau=tau[y])
    elif state.shared:
        tau = pm.Wishart("precision", nu=int(state.nu[0]), V=np.linalg.inv(state.psi[0, 0]))
        mu = pm.MvNormal("mu", state.mean[:, 0], tau=state.kappa[0] * tau, dims=dims["mu"])
        pm.Deterministic("cov", pt.linalg.inv(tau), dims=dims["cov"])
        _observe("x", pm.MvNormal, x, rows.frequency, mu=mu[y], tau=tau)
    else:
        V = np.linalg.inv(state.psi[:, 0])
        tau = pm.Wishart("precision", nu=int(state.nu[0]), V=V, dims=dims["cov"])
        cov = pm.Deterministic("cov", pt.linalg.inv(tau), dims=dims["cov"])
        # With a stack as tau=, PyMC's density is wrong if there are as many classes as features.
        chol = pt.linalg.cholesky(cov / state.kappa[:, None, None])
        mu = pm.MvNormal("mu", state.mean[:, 0], chol=chol, dims=dims["mu"])
        for k in np.unique(y):
            _observe(f"x_{k}", pm.MvNormal, x[y == k], rows.frequency[y == k], mu=mu[k], tau=tau[k])


def to_pymc(
    prior: Belief, rows: Rows, coords: dict[str, Any], dims: dict[str, tuple[str, ...]]
) -> pm.Model:
    """Build the model."""
    features, y = prior.features, rows.y.astype(int)
    used = {dim for name, own in dims.items() for dim in own if name != "w"}
    with pm.Model(coords={dim: coords[dim] for dim in [*used, "obs"]}, model=None) as model:
        shares = (
            prior.classes
            if prior.fixed
            else pm.Dirichlet("class_prob", prior.classes, dims="label")
        )
        _observe("y", pm.Categorical, y, rows.frequency, p=shares, dims="obs")
        if features.names:
            _gaussians(prior, rows, dims)
        indicators, tables = features.indicators(rows.X), []
        for j, factor in enumerate(features.factors):
            tables.append(pm.Dirichlet(f"level_prob_{j}", prior.levels[:, factor.span]))
            codes = indicators[:, factor.span].argmax(axis=1)
            _observe(f"level_{j}", pm.Categorical, codes, rows.frequency, p=tables[j][y])
        if tables:
            pm.Deterministic("level_prob", pt.concatenate(tables, axis=1), dims=dims["level_prob"])
    return model


class Standardised:
    """The same model in units where the features have mean 0 and variance near 1.

    PyMC starts and steps at that scale. Draws and the mode in the precision carry over exactly.
    """

    def __init__(
        self, prior: Belief, posterior: Belief, rows: Rows, coords: Any, dims: Any
    ) -> None:
        state, after, columns = prior.gaussians, posterior.gaussians, prior.features.gaussian
        self.prior, self.posterior, self.origin = prior, posterior, after.mean.mean(axis=0)
        self.unit = np.sqrt(np.diagonal(after.psi.sum(axis=0), 0, -2, -1) / after.nu.sum())
        self.area = self.unit[..., :, None] * self.unit[..., None, :]
        X = rows.X.copy()
        X[:, columns] = (X[:, columns] - self.origin.ravel()) / self.unit.ravel()
        scaled = NormalWishartState(
            (state.mean - self.origin) / self.unit, state.kappa, state.nu, state.psi / self.area
        )
        belief = replace(prior, gaussians=scaled)
        self.model = to_pymc(belief, rows.with_columns(X), coords, dims)

    def _values(self, draws: Values, size: int) -> Values:
        prior, state = self.prior, self.prior.gaussians

        def read(name: str, like: Array) -> Array:
            return (
                draws[name].reshape(size, *like.shape)
                if name in draws
                else np.tile(like, (size, *[1] * like.ndim))
            )

        mean = self.origin + self.unit * read("mu", state.mean)
        cov = self.area * read("cov", state.psi)
        return prior.named(
            read("class_prob", prior.classes), read("level_prob", prior.levels), mean, cov
        )

    def sample(self, how: Sampling) -> tuple[Values, dict[str, Array]]:
        """Run ``pm.sample``."""
        draws, stats = pymc_tools.sample(self.model, how)
        return self._values(draws, how.chains * how.draws), stats

    def find_map(self, tol: float, max_iter: int) -> Values:
        """Run ``pm.find_MAP`` from PyMC's own starting point, and check where it ends."""
        found = self._values(pymc_tools.find_map(self.model, None, tol, max_iter)[0], 1)
        mode, sd = self.posterior.mode(), self.posterior.laplace_sd()
        gaps = np.concatenate([(found[name] - mode[name]).ravel() for name in mode])
        if not (gap := np.max(np.abs(gaps[sd > 0] / sd[sd > 0]))) < max(1e-4, 10 * tol):
            raise NoModeError(
                f"pm.find_MAP stopped {gap:.2g} posterior standard deviations from the mode. "
                'Raise max_iter, or use method="closed_form".'
            )
        return found
