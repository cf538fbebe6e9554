"""Gaussians with conjugate priors: Λ ~ Wishart(nu, psi⁻¹) and mu ~ Normal(mean, (kappa Λ)⁻¹).

Features come in B independent blocks of d: one block of all, or each feature alone. Classes come
in G groups that share a precision: one group of all, or each class alone. So one set of formulas
serves linear and quadratic discriminant analysis and naive Bayes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, multigammaln

from bayeslin.numerics.rows import Array


def _outer(x: Array) -> Array:
    return x[..., :, None] * x[..., None, :]


@dataclass(frozen=True, eq=False)
class NormalWishartState:
    """``mean`` is (K, B, d), ``kappa`` (K,), ``nu`` (G,) and ``psi`` (G, B, d, d)."""

    mean: Array
    kappa: Array
    nu: Array
    psi: Array

    @property
    def shared(self) -> bool:
        """Whether one precision serves all classes."""
        return len(self.nu) < len(self.kappa)

    def pooled(self, by_class: Array) -> Array:
        """Add up over the classes of each group."""
        return by_class.sum(axis=0, keepdims=True) if self.shared else by_class

    def updated(self, count: Array, mean: Array, scatter: Array) -> NormalWishartState:
        """Apply Bayes' rule to each class's count, mean (K, B, d) and scatter (K, B, d, d)."""
        kappa, gap = self.kappa + count, mean - self.mean
        share = (count / kappa)[:, None, None]
        added = scatter + (self.kappa[:, None, None] * share)[..., None] * _outer(gap)
        return NormalWishartState(
            self.mean + share * gap,
            kappa,
            self.nu + self.pooled(count),
            self.psi + self.pooled(added),
        )

    @property
    def mode_degrees(self) -> Array:
        """The joint mode of the precision is this times ``psi⁻¹``."""
        return self.nu + self.pooled(np.ones(len(self.kappa))) - self.mean.shape[2] - 1

    def log_normaliser(self) -> float:
        """Return the log integral of the density's kernel. The evidence is a ratio of two."""
        blocks, d = self.mean.shape[1:]
        if not blocks * d:
            return 0.0
        wishart = blocks * (multigammaln(self.nu / 2, d) + self.nu * d / 2 * np.log(2))
        wishart -= self.nu / 2 * np.linalg.slogdet(self.psi)[1].sum(axis=1)
        return float(wishart.sum() - blocks * d / 2 * np.log(self.kappa).sum())

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Return means (size, K, B, d) and covariances (size, G, B, d, d), by Bartlett's method."""
        d, shape = self.mean.shape[2], (size, *self.psi.shape)
        A = np.triu(rng.standard_normal(shape), 1)
        degrees = np.broadcast_to(self.nu[:, None, None] - np.arange(d), shape[:-1])
        diagonal = np.sqrt(rng.chisquare(degrees))
        # Solve root A = chol(psi) a column at a time, for all draws at once.
        root = np.broadcast_to(np.linalg.cholesky(self.psi), shape).copy()
        for j in range(d):
            root[..., j] -= np.einsum("...ik,...k->...i", root[..., :j], A[..., :j, j])
            root[..., j] /= diagonal[..., j, None]
        noise = rng.standard_normal((size, *self.mean.shape)) / np.sqrt(self.kappa)[:, None, None]
        return self.mean + np.einsum("...ij,...j->...i", root, noise), root @ np.swapaxes(
            root, -1, -2
        )

    def predictive(self) -> tuple[Array, Array]:
        """Return a new row's Student-t degrees of freedom (K,) and scale matrices (K, B, d, d)."""
        degrees = np.broadcast_to(self.nu - self.mean.shape[2] + 1, self.kappa.shape)
        return degrees, self.psi * ((self.kappa + 1) / self.kappa / degrees)[:, None, None, None]

    def log_predictive(self, x: Array, seen: Array) -> Array:
        """Return log p(x | class), (rows, K), for x (rows, features) of which some are ``seen``."""
        degrees, scale = self.predictive()
        mean, scale = restricted(self.mean, scale, seen)
        blocks, d = mean.shape[1:]
        factor = np.linalg.cholesky(scale)
        gap = x[:, seen].reshape(len(x), 1, blocks, d) - mean
        squares = np.sum((np.linalg.inv(factor) @ np.moveaxis(gap, 0, -1)) ** 2, axis=2)
        constant = (
            gammaln((degrees + d) / 2) - gammaln(degrees / 2) - d / 2 * np.log(degrees * np.pi)
        )
        constant = blocks * constant - np.log(np.diagonal(factor, 0, -2, -1)).sum(axis=(1, 2))
        return (
            constant - (degrees + d) / 2 * np.log1p(squares / degrees[:, None, None]).sum(axis=1).T
        )


def restricted(mean: Array, matrix: Array, seen: Array) -> tuple[Array, Array]:
    """Marginalise means (..., B, d) and matrices (..., B, d, d) to the features that are seen."""
    if mean.shape[-1] == 1:
        return mean[..., seen, :], matrix[..., seen, :, :]
    return mean[..., seen], matrix[..., seen, :][..., seen]


def log_beta(concentration: Array) -> float:
    """Return the log normaliser of Dirichlet distributions along the last axis."""
    return float(np.sum(gammaln(concentration).sum(axis=-1) - gammaln(concentration.sum(axis=-1))))


def draw_dirichlet(rng: np.random.Generator, concentration: Array, size: int) -> Array:
    """Draw (size, ..., levels)."""
    gammas = np.maximum(rng.standard_gamma(concentration, (size, *concentration.shape)), 1e-300)
    return gammas / gammas.sum(axis=-1, keepdims=True)
