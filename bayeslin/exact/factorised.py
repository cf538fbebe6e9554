"""Gaussian noise given the scales: one factorisation, after which a value of them costs O(p).

The prior's coordinates ``u`` fall into three sets. The flat ones are projected out by QR. The
main block, of precision ``tau``, is diagonalised by an SVD. That leaves at most a lone
coordinate, of precision ``lone_tau``: the intercept beside a block with a scale, or one Student-t
weight, which is Normal given a Gamma-distributed precision.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack, solve_triangular

from bayeslin.numerics.moments import EPS
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import JointPrior


def _svd(Z: Array) -> tuple[Array, Array, Array]:
    """Return the thin SVD, with small singular values intact if the columns differ in size."""
    norms = np.linalg.norm(Z, axis=0)
    if not Z.size or norms.max() < 1e4 * norms[norms > 0].min(initial=np.inf):
        return np.linalg.svd(Z, full_matrices=False)
    tall = len(Z) >= Z.shape[1]
    values, U, V, work, _, _ = lapack.dgejsv(Z if tall else Z.T, joba=2)  # Jacobi's method
    values = values * (work[0] / work[1])
    return (U, values, V.T) if tall else (V, values, U.T)


class Given(NamedTuple):
    """What is known given the scales: the lone coordinate's posterior, and the misfit.

    ``misfit`` is the least value of ‖z - Φw‖² / σ² plus the prior's sum of squares.
    """

    lone_mean: Array
    lone_precision: Array
    misfit: Array
    log_determinant: Array


class Factorised:
    """Least squares with a Gaussian prior, for a ``root`` and ``z`` that stand for the rows."""

    def __init__(self, root: Array, z: Array, count: float, prior: JointPrior) -> None:
        self.prior, self.count = prior, count
        self.main = prior.main
        self.lone = ~prior.flat & ~self.main
        Z, centred = prior.pull(root), z - root @ prior.origin
        self.size = float(max(np.linalg.norm(z), np.linalg.norm(centred))) or 1.0
        rest = np.column_stack([Z[:, self.main], Z[:, self.lone].sum(axis=1), centred])
        flats = int(prior.flat.sum())
        self.flat_factor = np.zeros((0, 0))
        if flats:
            Q, R = np.linalg.qr(Z[:, prior.flat], mode="complete")
            self.flat_factor, rest = R[:flats], Q.T @ rest
        self.flat_rows, rest = rest[:flats], rest[flats:]
        U, self.singular, self.Vt = _svd(rest[:, :-2])
        inside = U.T @ rest[:, -2:]
        # What the main block cannot fit, as two more components with singular value zero. The
        # last row is the data's own rounding error, which keeps a perfect fit finite.
        outside = np.vstack([rest[:, -2:] - U @ inside, [0, 0], [0, EPS * self.size]])
        self.lone_column, self.data = np.vstack([inside, np.linalg.qr(outside, mode="r")]).T
        self.squares = np.append(self.singular**2, [0, 0])

    def given(self, sigma: Array, tau: Array, lone_tau: Array) -> Given:
        """Condition on scales that broadcast against each other."""
        noise = np.asarray(sigma)[..., None] ** 2
        variance = noise + self.squares / np.asarray(tau)[..., None]
        precision = 1 / variance
        told = precision @ self.lone_column**2
        alone = precision @ (self.lone_column * self.data) / np.maximum(told, 1e-300)
        misfit = np.sum(precision * (self.data - alone[..., None] * self.lone_column) ** 2, axis=-1)
        share = told / (told + lone_tau)
        log_determinant = np.log(variance / noise).sum(axis=-1) + np.log1p(told / lone_tau)
        return Given(
            alone * share, told + lone_tau, misfit + alone**2 * share * lone_tau, log_determinant
        )

    def log_marginal(self, sigma: Array, tau: Array, lone_tau: Array) -> Array:
        """Return log p(z | scales), with the weights integrated out."""
        given, degrees = self.given(sigma, tau, lone_tau), self.count - len(self.flat_factor)
        flat = np.log(np.abs(self.flat_factor.diagonal())).sum()
        spread = degrees * np.log(2 * np.pi * np.square(sigma)) + given.log_determinant
        return -0.5 * (spread + given.misfit) - flat

    def log_profile(self, sigma: Array, tau: Array, lone_tau: Array) -> Array:
        """Return log p(z, w | scales) at the best weights, up to terms in the prior's scales."""
        misfit = self.given(sigma, tau, lone_tau).misfit
        return -0.5 * (self.count * np.log(2 * np.pi * np.square(sigma)) + misfit)

    def _gain(self, sigma: Array, tau: Array) -> tuple[Array, Array]:
        """Return the main block's posterior precision, and its mean per unit of data."""
        noise = sigma[:, None] ** 2
        precision = tau[:, None] + self.singular**2 / noise
        return precision, self.singular / noise / precision

    def weights(
        self, sigma: Array, tau: Array, lone_tau: Array, noise: Array | None = None
    ) -> Array:
        """Return the mean of ``w`` for each value of the scales, or a draw given Normal noise."""
        flat, rank = self.prior.flat, len(self.singular)
        noise = np.zeros((len(sigma), len(flat))) if noise is None else noise
        given, (precision, gain) = self.given(sigma, tau, lone_tau), self._gain(sigma, tau)
        lone = given.lone_mean + noise[:, self.lone].sum(axis=1) / np.sqrt(given.lone_precision)
        inside = gain * (self.data[:rank] - lone[:, None] * self.lone_column[:rank])
        main = np.compress(self.main, noise, axis=1)
        if rank == main.shape[1]:
            main = (inside + main / np.sqrt(precision)) @ self.Vt
        else:  # directions that the data do not reach keep the prior
            prior_sd = tau[:, None] ** -0.5
            inside += (main @ self.Vt.T) * (precision**-0.5 - prior_sd)
            main *= prior_sd
            main += inside @ self.Vt
        u = np.empty(noise.shape)
        u[:, self.main], u[:, self.lone] = main, lone[:, None]
        if flat.any():
            rows = self.flat_rows
            left = rows[:, -1] - main @ rows[:, :-2].T - lone[:, None] * rows[:, -2]
            left += sigma[:, None] * noise[:, flat]
            u[:, flat] = solve_triangular(self.flat_factor, left.T, check_finite=False).T
        return self.prior.to_w(u)

    def leverage(self, X: Array, sigma: Array, tau: Array) -> Array:
        """Return Var(xᵀw) / σ² for training rows, of shape (rows, values of the scales)."""
        Z, rank = self.prior.pull(X), len(self.singular)
        flat = np.zeros((len(X), 0))
        if len(self.flat_factor):
            flat = solve_triangular(self.flat_factor, Z[:, self.prior.flat].T, trans="T").T
        rest = np.column_stack([Z[:, self.main], Z[:, self.lone].sum(axis=1)])
        rest -= flat @ self.flat_rows[:, :-1]
        inside, (precision, gain) = rest[:, :-1] @ self.Vt.T, self._gain(sigma, tau)
        lone = rest[:, -1:] - inside @ (gain * self.lone_column[:rank]).T
        lone_precision = self.given(sigma, tau, np.ones(1)).lone_precision
        variance = inside**2 @ (1 / precision).T + lone**2 / lone_precision
        return np.sum(flat**2, axis=1, keepdims=True) + variance / sigma**2
