"""The samplers' coordinates ``z``: the Gaussian about a mode, with weights that follow the scales.

Let ``c`` be the weights in coordinates where their curvature at the mode is the identity. When
log scale j moves by dⱼ, the share δⱼ of that curvature that it controls grows by exp(kⱼ dⱼ).
With eⱼ = (exp(kⱼ dⱼ) - 1) / kⱼ, the weights are then close to

    c ~ Normal(Σ eⱼ crossⱼ / π, 1 / π),    π = 1 + Σ eⱼ kⱼ δⱼ,

and exactly so for Gaussian noise. Sampling the standardised ``z`` leaves no funnel.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bayeslin.core.likelihood import Expansion
from bayeslin.core.target import Target
from bayeslin.numerics.jit import compiled_lean, loop
from bayeslin.numerics.moments import inverse_root
from bayeslin.numerics.rows import Array
from bayeslin.priors.scales import TERMS

# The columns of the table of scales, after the terms of each one's prior.
EXPONENT, MODE, ROOT = TERMS, TERMS + 1, TERMS + 2


@loop
def unwarp(z: Array, table: Array, shares: Array, cross: Array, work: Array, t: Array) -> float:
    """Find ``t``, and ``c``, ``1/√π`` and ``e`` as rows of ``work``. Return the log Jacobian."""
    n, c, sd, e = shares.shape[1], work[0], work[1], work[2]
    for i in range(n):
        c[i], sd[i] = 0.0, 1.0  # sd holds π at first
    for j in range(len(t)):
        moved, k = 0.0, table[j, EXPONENT]
        for other in range(len(t)):
            moved += table[j, ROOT + other] * z[n + other]
        t[j] = table[j, MODE] + moved
        e[j] = math.expm1(k * moved) / k if k != 0.0 else moved
        for i in range(n):
            sd[i] += e[j] * k * shares[j, i]
            c[i] += e[j] * cross[j, i]
    for i in range(n):
        sd[i] = 1.0 / math.sqrt(sd[i])
        c[i] = (c[i] * sd[i] + z[i]) * sd[i]
    log_jacobian, product = 0.0, 1.0
    for i in range(n):
        product *= sd[i]
        if not 1e-100 < product < 1e100:
            log_jacobian, product = log_jacobian + math.log(product), 1.0
    return log_jacobian + math.log(product)


@loop
def pull_back(
    z: Array,
    table: Array,
    shares: Array,
    cross: Array,
    work: Array,
    in_c: Array,
    in_t: Array,
    out: Array,
) -> None:
    """Turn gradients in ``c`` and ``t`` into one in ``z``, with that of the log Jacobian."""
    n, c, sd, e = shares.shape[1], work[0], work[1], work[2]
    for i in range(n):
        out[i] = in_c[i] * sd[i]
    for j in range(len(in_t)):
        k, in_e = table[j, EXPONENT], 0.0
        for i in range(n):
            in_precision = 0.5 * z[i] * out[i] - c[i] * in_c[i] - 0.5
            in_e += (in_c[i] * cross[j, i] + in_precision * k * shares[j, i]) * sd[i] ** 2
        in_t[j] += in_e * (1.0 + k * e[j])
    for other in range(len(in_t)):
        out[n + other] = 0.0
        for j in range(len(in_t)):
            out[n + other] += table[j, ROOT + other] * in_t[j]


@compiled_lean
def _unwarp_each(
    z: Array, table: Array, shares: Array, cross: Array, work: Array, out: Array
) -> None:
    n, t = shares.shape[1], work[3, : len(table)]
    for s in range(len(z)):
        out[s] = unwarp(z[s], table, shares, cross, work, t)
        for i in range(z.shape[1]):
            z[s, i] = work[0, i] if i < n else t[i - n]


@dataclass(frozen=True, eq=False)
class Geometry:
    """The approximation at ``theta``, where the weights are at their mode given the scales.

    ``marginal`` marks the scales whose density is taken with the weights integrated out.
    """

    target: Target[Any]
    theta: Array
    at: Expansion
    marginal: Array

    @cached_property
    def _whitening(self) -> tuple[Array, Array]:
        """The matrix that takes ``c`` to ``v``, and δ, of shape (scales, weights)."""
        target, n = self.target, self.target.size
        basis = inverse_root(self.at.curvature[:n, :n])[0]
        if not any(exponents := [scale.exponent != 0 for scale in target.free]):
            return basis, np.zeros((len(exponents), n))
        bends = target.log_prior(self.theta[None], target.table(self.marginal))[1][1, :n]
        bends, owner = np.maximum(bends, 0), target.kinds[1]
        # Rotate so that the share of the blocks with scales, or else the prior's, is diagonal.
        ruling = target.in_v(bends * (owner >= 0) if target.prior.free else bends)
        basis = basis @ np.linalg.eigh(basis.T @ ruling @ basis)[1]
        squares = target.standard(basis.T) ** 2 * bends
        shares = [
            squares @ (owner == j) if of_block else 1 - squares.sum(axis=1)
            for j, of_block in enumerate(target.layout.of_blocks)
        ]
        return basis, np.clip(shares, 0, 1) * np.array(exponents)[:, None]

    @property
    def basis(self) -> Array:
        """The matrix that takes ``c`` to ``v``."""
        return self._whitening[0]

    @cached_property
    def cross(self) -> Array:
        """How the mode of ``c`` moves with each log scale."""
        n = self.target.size
        return -self.at.curvature[n:, :n] @ self.basis

    @cached_property
    def in_scales(self) -> tuple[Array, Array]:
        """The gradient and curvature in ``t``, with the weights maximised or integrated out."""
        n, k = self.target.size, np.array([scale.exponent for scale in self.target.free])
        growth = (k * self.marginal)[:, None] * self._whitening[1]  # from the term -½ Σ log π
        gradient = self.at.gradient[n:] + self.cross @ (self.at.gradient[:n] @ self.basis)
        curvature = self.at.curvature[n:, n:] - self.cross @ self.cross.T
        products = growth @ growth.T
        if len(self.target.prior.free) > 1:
            products = np.outer(k * self.marginal, k * self.marginal) * self._overlaps()
        curvature += 0.5 * (np.diag(k * growth.sum(axis=1)) - products)
        return gradient - 0.5 * growth.sum(axis=1), curvature

    def _overlaps(self) -> Array:
        """Return tr(Δⱼ Δₖ) for the shares as matrices, which no one basis makes diagonal."""
        target, n = self.target, self.target.size
        bends = target.log_prior(self.theta[None], target.table(self.marginal))[1][1, :n]
        U, of_blocks = (
            target.standard(self.basis.T) * np.sqrt(np.maximum(bends, 0)),
            target.layout.of_blocks,
        )
        # A block's is U Uᵀ over its own columns, and the noise's is I less that over all.
        signs = np.where(
            of_blocks[:, None], target.kinds[1] == np.arange(len(of_blocks))[:, None], -1
        )
        traces, whole = signs @ np.sum(U**2, axis=0), ~of_blocks
        mixed = np.outer(whole, traces + n / 2 * whole)
        return signs @ (U.T @ U) ** 2 @ signs.T + mixed + mixed.T

    @cached_property
    def scale_root(self) -> Array:
        """L with L Lᵀ the covariance of ``t``."""
        return inverse_root(self.in_scales[1])[0]

    @property
    def log_volume(self) -> float:
        """The log determinant of the map from ``z`` to ``theta`` at the mode."""
        return float(np.linalg.slogdet(self.basis)[1] + np.linalg.slogdet(self.scale_root)[1])

    @property
    def log_mass(self) -> float:
        """The log of the mass around this mode, up to a constant."""
        return self.at.value + self.log_volume

    @property
    def whitening(self) -> Array:
        """The linear part of that map: its rows are steps in ``theta``."""
        n, scales = self.target.size, self.scale_root.T
        with_scales = np.hstack([scales @ self.cross @ self.basis.T, scales])
        return np.vstack([np.hstack([self.basis.T, np.zeros((n, len(scales)))]), with_scales])

    def covariance_root(self) -> Array:
        """Return a root of the covariance of the parameter vector."""
        return self.target.steps(self.whitening)

    def w(self) -> tuple[Array, Array]:
        """Return ``w`` (contrasts, p), and a root (…, contrasts, p) of its covariance given t."""
        target, to_w = self.target, self.target.frame.to_w
        w, steps = (target.split(theta)[0] @ to_w.T for theta in (self.theta, self.basis.T))
        return w + target.prior.origin, steps

    @cached_property
    def warp(self) -> tuple[Array, ...]:
        """The arguments ``table``, ``shares`` and ``cross`` of `unwarp`."""
        target = self.target
        terms = target.table(np.ones(len(target.free), bool))
        table = np.column_stack([terms, self.theta[target.size :], self.scale_root])
        return tuple(map(np.ascontiguousarray, (table, self._whitening[1], self.cross)))

    @cached_property
    def log_constant(self) -> float:
        """What turns the compiled densities into the joint density of the data and ``z``."""
        return self.target.log_constant + self.log_volume

    @cached_property
    def _affine(self) -> tuple[Array, Array]:
        """The matrix and the shift that take a row ``(c, t)`` to ``theta``."""
        n, matrix = self.target.size, np.eye(len(self.theta))
        matrix[:n, :n] = self.basis.T
        return matrix, np.append(self.theta[:n], np.zeros(len(matrix) - n))

    def to_theta(self, z: Array) -> tuple[Array, Array]:
        """Map points (points, z) to ``theta``, with their log Jacobians."""
        log_jacobian = np.zeros(len(z))
        if self.target.free:
            z = z.copy()
            _unwarp_each(z, *self.warp, np.empty((4, z.shape[1])), log_jacobian)
        theta = z @ self._affine[0]
        theta += self._affine[1]
        return theta, log_jacobian

    def locate(self, z: Array) -> tuple[Array, Array]:
        """Return each point's ``theta``, and its log density apart from the likelihood."""
        theta, total = self.to_theta(z)
        return theta, total + self.target.log_prior(theta, self.warp[0])[0] + self.log_constant

    def axes_at(self, z: Array) -> Array:
        """Return the principal axes of the weights' curvature at a point, and the scales' own."""
        n, axes, theta = self.target.size, np.eye(len(z)), self.theta.copy()
        theta[:n] += self.basis @ z[:n]
        curvature = self.target.expand(theta, self.marginal).curvature[:n, :n]
        if np.isfinite(curvature).all():
            axes[:n, :n] = np.linalg.eigh(self.basis.T @ curvature @ self.basis)[1]
        return axes
