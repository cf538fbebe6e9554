"""The classifier's conjugate prior or posterior, and all that follows from it in closed form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bayeslin.design.response import no_rows_in
from bayeslin.errors import BayeslinError, listed
from bayeslin.exact.normal_wishart import NormalWishartState, draw_dirichlet, log_beta
from bayeslin.models.generative.features import Features
from bayeslin.models.generative.priors import LEVEL_CONCENTRATION, class_shares, gaussian_prior
from bayeslin.numerics.moments import Moments, dependent_columns
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import Dirichlet, NormalWishart
from bayeslin.results.interface import Values


@dataclass(frozen=True, eq=False)
class Belief:
    """Dirichlets over ``classes`` (or fixed shares) and ``levels``, and the Gaussians."""

    features: Features
    classes: Array
    fixed: bool
    levels: Array
    gaussians: NormalWishartState
    diagonal: bool

    @classmethod
    def prior(
        cls,
        features: Features,
        labels: Sequence[Any],
        default: Mapping[str, Array],
        options: Mapping[str, Any],
    ) -> Belief:
        """Build the prior from a classifier's options."""
        class_prob = Dirichlet() if options["class_prob"] is None else options["class_prob"]
        prior = NormalWishart() if options["prior"] is None else options["prior"]
        return cls(
            features,
            class_shares(class_prob, labels),
            not isinstance(class_prob, Dirichlet),
            np.full((len(labels), len(features.level_names)), LEVEL_CONCENTRATION),
            gaussian_prior(prior, default, options["covariance"], len(labels)),
            options["covariance"] == "diagonal",
        )

    def _observed(self, classes: Sequence[Moments]) -> tuple[Array, Array, Array, Array]:
        """Return each class's count, level counts, mean and scatter, the last two in blocks."""
        count, means = np.array([c.count for c in classes]), np.array([c.mean for c in classes])
        levels = count[:, None] * self.features.indicators(means)
        roots = [c.root[:, self.features.gaussian] for c in classes]
        shape = self.gaussians.mean.shape
        blocked = [np.moveaxis(root.reshape(len(root), *shape[1:]), 0, 1) for root in roots]
        scatter = np.array([np.swapaxes(root, 1, 2) @ root for root in blocked])
        levels = np.where(levels > 1e-12 * count[:, None], levels, 0)
        return count, levels, means[:, self.features.gaussian].reshape(shape), scatter

    def updated(self, classes: Sequence[Moments]) -> Belief:
        """Apply Bayes' rule."""
        count, levels, mean, scatter = self._observed(classes)
        return replace(
            self,
            classes=self.classes if self.fixed else self.classes + count,
            levels=self.levels + levels,
            gaussians=self.gaussians.updated(count, mean, scatter),
        )

    def likelihood(self, classes: Sequence[Moments], labels: Sequence[Any]) -> Belief:
        """Return the belief whose mode is the maximum-likelihood estimate."""
        count, levels, mean, scatter = self._observed(classes)
        state, d = self.gaussians, self.gaussians.mean.shape[2]
        roots = [c.root[:, self.features.gaussian] for c in classes]
        if not count.all():
            raise BayeslinError(
                f"The maximum-likelihood estimate does not exist. {no_rows_in(list(labels), count)}"
            )
        groups = {"all classes": np.vstack(roots)}
        if not state.shared:
            groups = {
                f"the class {label!r}": root for label, root in zip(labels, roots, strict=True)
            }
        for name, root in groups.items():
            tied = dependent_columns(root) if d > 1 else ~root.any(axis=0)
            if tied.any():
                raise BayeslinError(
                    f"The maximum-likelihood estimate does not exist: within {name}, the features "
                    f"{listed(np.array(self.features.names)[tied].tolist())} are constant or "
                    "linearly dependent, or a class has too few rows. Use find_MAP() or sample()."
                )
        nu = state.pooled(count) - state.pooled(np.ones(len(count))) + d + 1
        gaussians = NormalWishartState(mean, count, nu, state.pooled(scatter))
        shares = self.classes if self.fixed else count + 1
        return replace(self, classes=shares, levels=levels + 1, gaussians=gaussians)

    def log_normaliser(self) -> float:
        """Return the log integral of the kernel."""
        levels = sum(log_beta(self.levels[:, factor.span]) for factor in self.features.factors)
        return (
            self.gaussians.log_normaliser()
            + levels
            + (0.0 if self.fixed else log_beta(self.classes))
        )

    def mode(self) -> Values:
        """Return the joint mode, in the shares, the means and the precisions."""
        state, shares = self.gaussians, self.classes if self.fixed else self.classes - 1
        if (shares < 0).any() or (state.mode_degrees <= 0).any():
            raise BayeslinError(
                "The posterior has no mode, because a class has no rows and its prior has none. "
                "Use sample(), or the default priors."
            )
        cov = state.psi / state.mode_degrees[:, None, None, None]
        levels = self.features.normalised(self.levels - 1)
        return self.named((shares / shares.sum())[None], levels[None], state.mean[None], cov[None])

    def draw(self, rng: np.random.Generator, size: int) -> Values:
        """Return independent draws."""
        shares = (
            np.tile(self.classes, (size, 1))
            if self.fixed
            else draw_dirichlet(rng, self.classes, size)
        )
        levels = np.empty((size, *self.levels.shape))
        for factor in self.features.factors:
            levels[..., factor.span] = draw_dirichlet(rng, self.levels[:, factor.span], size)
        return self.named(shares, levels, *self.gaussians.draw(rng, size))

    @property
    def cov_shape(self) -> tuple[int, ...]:
        """The shape of ``cov`` as reported."""
        (groups, blocks, d, _), shared = self.gaussians.psi.shape, self.gaussians.shared
        return (d, d) if shared else (groups, blocks) if self.diagonal else (groups, d, d)

    def named(self, shares: Array, levels: Array, mean: Array, cov: Array) -> Values:
        """Name draws that are in blocks, and add the implied weights."""
        values = {"class_prob": shares}
        if self.features.names:
            values |= {
                "mu": mean.reshape(*mean.shape[:2], -1),
                "cov": cov.reshape(-1, *self.cov_shape),
            }
        if self.features.factors:
            values["level_prob"] = levels
        if self.gaussians.shared:
            w = self._weights(shares, levels, mean[:, :, 0], cov[:, 0, 0]) @ self._contrast
            values["w"] = w[..., 0] if w.shape[2] == 1 else w
        return values

    @property
    def _contrast(self) -> Array:
        """Takes each class's weights to the event's log odds, or to a sum of zero."""
        K = len(self.classes)
        return np.array([[-1.0], [1.0]]) if K == 2 else np.eye(K) - 1 / K

    def _weights(self, shares: Array, levels: Array, mean: Array, cov: Array) -> Array:
        """Return wₖ = Σ⁻¹μₖ and wₖ₀ = log πₖ - ½ μₖᵀΣ⁻¹μₖ, and log odds for the dummies."""
        features = self.features
        w = np.empty((len(shares), features.size, shares.shape[1]))
        w[:, features.gaussian] = slopes = np.linalg.solve(cov, np.swapaxes(mean, 1, 2))
        w[:, 0] = log_floor(shares) - 0.5 * np.einsum("skd,sdk->sk", mean, slopes)
        for factor in features.factors:
            logs = np.swapaxes(log_floor(levels[..., factor.span]), 1, 2)
            w[:, 0] += logs[:, 0]
            w[:, factor.columns] = logs[:, 1:] - logs[:, :1]
        return w

    def laplace_sd(self) -> Array:
        """Return the Laplace standard deviations at the mode, by the delta method, flattened."""
        mode, state = self.mode(), self.gaussians
        shares, m = mode["class_prob"][0], state.mode_degrees[:, None, None, None]
        cov, rows = state.psi / m, np.inf if self.fixed else np.sum(self.classes - 1)
        own = np.diagonal(cov, 0, -2, -1)
        levels = self.features.normalised(self.levels - 1)
        level_rows = (self.levels - 1) / np.maximum(levels, 1e-300)
        variances = {
            "class_prob": shares * (1 - shares) / rows,
            "mu": own / state.kappa[:, None, None],
            "cov": (cov**2 + own[..., :, None] * own[..., None, :]) / m,
            "level_prob": levels * (1 - levels) / np.maximum(level_rows, 1e-300),
        }
        if "w" in mode:
            with np.errstate(all="ignore"):
                variances["w"] = self._weight_variance(
                    np.linalg.inv(cov[0, 0]), m.item(), rows * shares
                )
        return np.sqrt(np.concatenate([variances[name].ravel() for name in mode]))

    def _weight_variance(self, precision: Array, m: float, counts: Array) -> Array:
        c, mean, kappa = self._contrast, self.gaussians.mean[:, 0], self.gaussians.kappa
        features, gaps = self.features, mean.T @ c
        slopes, own = precision @ gaps, precision.diagonal()[:, None]
        variance = np.empty((features.size, c.shape[1]))
        variance[features.gaussian] = (
            own * (1 / kappa @ c**2) + (own * np.sum(gaps * slopes, axis=0) + slopes**2) / m
        )
        inner = mean @ precision @ mean.T
        variance[0] = (inner.diagonal() / kappa + 1 / counts) @ c**2 + np.sum(
            c * (inner**2 @ c), axis=0
        ) / (2 * m)
        for factor in features.factors:
            inverse = 1 / (self.levels[:, factor.span] - 1)
            variance[0] += (
                inverse[:, 0] - 1 / (self.levels[:, factor.span] - 1).sum(axis=1)
            ) @ c**2
            variance[factor.columns] = (inverse[:, 1:] + inverse[:, :1]).T @ c**2
        return variance


def log_floor(probability: Array) -> Array:
    """Return a finite log, so that an impossible level never multiplies to NaN."""
    return np.log(np.maximum(probability, 1e-300))
