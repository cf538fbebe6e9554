"""Bayes' theorem, p(class | x) ∝ p(class) p(x | class). Missing features are marginalised out."""

from abc import abstractmethod
from dataclasses import dataclass, field

import numpy as np
from scipy.special import log_softmax, softmax

from bayeslin.exact.normal_wishart import restricted
from bayeslin.families.categorical import class_quantile
from bayeslin.models.generative.belief import Belief, log_floor
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.interface import Outcomes, Values


@dataclass(frozen=True, eq=False)
class _ByBayes(Outcomes):
    belief: Belief

    @abstractmethod
    def _log_shares(self) -> tuple[Array, Array]:
        """Return the logs of the class shares (K, draws) and the levels' (levels, K, draws)."""

    @abstractmethod
    def _log_gaussian(self, x: Array, seen: Array) -> Array:
        """Return log p(x | class), (rows, K, draws), up to a term common to the classes."""

    def _log_joint(self, rows: Rows) -> Array:
        features, (classes, levels) = self.belief.features, self._log_shares()
        total = classes + np.tensordot(features.indicators(rows.X), levels, 1)
        x = rows.X[:, features.gaussian]
        seen = ~np.isnan(x)
        if seen.all():
            return total + self._log_gaussian(x, np.ones(x.shape[1], bool)) if x.size else total
        patterns, which = np.unique(seen, axis=0, return_inverse=True)
        for j, pattern in enumerate(patterns):
            if pattern.any():
                total[which == j] += self._log_gaussian(x[which == j], pattern)
        return total

    def linear(self, rows: Rows) -> Array:
        joint = self._log_joint(rows)
        if joint.shape[1] == 2:
            return joint[:, 1] - joint[:, 0]
        return joint - joint.mean(axis=1, keepdims=True)

    def only_shifts(self, numbers: bool) -> bool:
        return not numbers

    def mean_at(self, eta: Array) -> Array:
        return softmax(eta if eta.ndim == 3 else np.stack([0 * eta, eta], axis=1), axis=1)

    def quantile(self, rows: Rows, u: Array) -> Array:
        return class_quantile(u, self.mean(rows), rows.trials)

    def variance(self, rows: Rows) -> Array:
        return (mean := self.mean(rows)) * (1 - mean)

    def log_likelihood(self, rows: Rows) -> Array:
        return log_softmax(self._log_joint(rows), axis=1)[np.arange(len(rows)), rows.y.astype(int)]


class ExactPredictive(_ByBayes):
    """The parameters integrated out: Student-t features, and the Dirichlets' means."""

    def _log_shares(self) -> tuple[Array, Array]:
        belief = self.belief
        levels = belief.features.normalised(belief.levels)
        return np.log(belief.classes)[:, None], np.log(levels).T[:, :, None]

    def _log_gaussian(self, x: Array, seen: Array) -> Array:
        return self.belief.gaussians.log_predictive(x, seen)[:, :, None]


@dataclass(frozen=True, eq=False)
class PlugIn(_ByBayes):
    """The parameters at given values.

    A log density is linear in x and its products, so all draws take one matrix product.
    """

    values: Values
    _latest: list[tuple[bytes, tuple[Array, Array]]] = field(default_factory=list)

    def _log_shares(self) -> tuple[Array, Array]:
        shares = self.values["class_prob"]
        levels = self.values.get("level_prob", np.zeros((*shares.shape, 0)))
        return log_floor(shares).T, log_floor(levels).T

    def _coefficients(self, seen: Array) -> tuple[Array, Array]:
        """Return each class's origin (K, B, d), and its coefficients (K, terms, draws)."""
        state, mu = self.belief.gaussians, self.values["mu"]
        mean, cov = restricted(
            mu.reshape(-1, *state.mean.shape),
            self.values["cov"].reshape(-1, *state.psi.shape),
            seen,
        )
        # Measured from the class's own mean, the terms do not cancel.
        origin = mean.mean(axis=(0, 1) if state.shared else 0, keepdims=True)[0]
        precision, gap = np.linalg.inv(cov), mean - origin
        pulled = np.einsum("...ij,...j->...i", precision, gap)
        constant = -0.5 * (np.sum(gap * pulled, axis=-1) + np.linalg.slogdet(cov)[1]).sum(axis=-1)
        terms = [constant[..., None], pulled.reshape(*mu.shape[:2], -1)]
        if not state.shared:  # else the quadratic term is common to the classes
            i, j = np.triu_indices(cov.shape[-1])
            terms.append(
                (precision[..., i, j] * np.where(i == j, -0.5, -1)).reshape(*mu.shape[:2], -1)
            )
        coefficients = np.concatenate(terms, axis=-1).transpose(1, 2, 0).copy()
        return np.broadcast_to(origin, mean.shape[1:]), coefficients

    def _log_gaussian(self, x: Array, seen: Array) -> Array:
        found = dict(self._latest).get(seen.tobytes())
        if found is None:
            found = self._coefficients(seen)
            self._latest[:] = [*self._latest[-7:], (seen.tobytes(), found)]
        origin, coefficients = found
        gap = x[:, seen].reshape(len(x), *origin.shape[1:]) - origin[:, None]
        terms = [np.ones((*gap.shape[:2], 1)), gap.reshape(*gap.shape[:2], -1)]
        if not self.belief.gaussians.shared:
            i, j = np.triu_indices(gap.shape[-1])
            terms.append((gap[..., i] * gap[..., j]).reshape(*gap.shape[:2], -1))
        return np.swapaxes(np.concatenate(terms, axis=-1) @ coefficients, 0, 1)
