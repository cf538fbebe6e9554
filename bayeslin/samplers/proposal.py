"""A heavy-tailed, skewed proposal for the posterior in ``z``, and how it is fitted.

A proposal is ``z = mean + root @ lean(flare(x))``, where ``x`` is spherical and nearly standard
Normal. ``lean`` stretches one side of each axis: ``lean(x) ≈ x + skew · x²``. ``flare`` widens the
other directions by about ``1 + funnel · u`` at the distance ``u`` along one, since larger weights
mostly leave all weights less certain.

To first order, small errors in those parameters add to the log importance ratio

    Σ [(mean + skew) x + (log scale) x² + skew (x³ - 3x)] + funnel · u (|x|² - u² - d + 1),

so a regression of a pilot's log ratios on those terms corrects them all. Its noise goes with the
ratios' small variance, which makes it far more precise than weighted moments.
"""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bayeslin.core.geometry import Geometry
from bayeslin.numerics.jit import compiled_lean, inline
from bayeslin.numerics.moments import inverse_root
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import student_t_log_constant
from bayeslin.samplers.scoring import Scored, Scorer

_WIDE_NU, _WIDE_SCALE = 4.0, 1.4
_LONG_SHARE, _LONG_SCALE = 0.06, 3.5
_LEVELLING = 1.3  # far out, the slope of lean tends to 1 ± 1 / this
_MOST_PILOTS = 4
_SETTLED = 0.08  # a correction of scale or skew so small that the first order holds
_CLOSE, _FAR = 0.3, 2.5  # misfits below and above which another pilot gains nothing


@inline
def _stretch(u: Array) -> Array:
    """Return about ``u``, levelling off above -1."""
    return u / (1.0 + _LEVELLING * abs(u))


@compiled_lean
def _bend(x: Array, width: Array, along: Array, line: Array, skew: Array, slope: Array) -> None:
    """Turn ``x`` (axes, draws) into ``lean(width · x + along · line)``. Gather lean's slopes."""
    for j in range(len(x)):
        axis, own, share = x[j], skew[j], line[j]
        for s in range(len(width)):
            value = axis[s] * width[s] + along[s] * share
            stretch = _stretch(own * value)
            axis[s] = value + value * stretch
            slope[s] *= 1.0 + stretch * (2.0 - _LEVELLING * abs(stretch))


@dataclass(frozen=True, eq=False)
class Proposal:
    """``x`` is a mixture of multivariate Student-t densities.

    The main one has ``nu`` degrees of freedom. The share ``wide`` is broader than any
    log-concave posterior, which bounds the importance ratios. A third is long on the last
    ``scales`` axes only: where a likelihood levels off, a scale keeps its prior's tail.

    ``line`` is the unit vector along which ``u`` is measured. ``misfit`` is the expected sd of the
    main density's log ratios.
    """

    mean: Array
    root: Array
    skew: Array
    line: Array
    funnel: float
    scales: int
    nu: float
    wide: float = 0.03
    misfit: float = 0.0

    @classmethod
    def standard(cls, geometry: Geometry) -> Proposal:
        """Propose from the Laplace approximation, nearly."""
        d, scales = len(geometry.theta), len(geometry.target.free)
        return cls(np.zeros(d), np.eye(d), np.zeros(d), np.eye(d)[0], 0.0, scales, 60.0 * d)

    @property
    def long(self) -> float:
        """The share of the third density."""
        return _LONG_SHARE if self.scales else 0.0

    def widened(self) -> Proposal:
        """Return a safer proposal, with heavier tails."""
        d, misfit = len(self.mean), float(np.hypot(self.misfit, 0.5))
        root = self.root * (1 + 0.4 / d**0.5)
        return replace(self, root=root, nu=3.0 + d / 2, wide=0.3, misfit=misfit)

    def place(self, x: Array, radius: Array) -> tuple[Array, Array, Array]:
        """Map ``radius · x``, overwriting ``x``. Return z, the squares and the log Jacobians."""
        squares, u = np.einsum("js,js->s", x, x) * radius**2, self.line @ x * radius
        flare, slope = _stretch(self.funnel * u), np.ones(len(radius))
        _bend(x, radius * (1 + flare), -flare * u, self.line, self.skew, slope)
        z = x.T @ self.root.T
        z += self.mean
        log_jacobian = np.log(slope) + (len(x) - 1) * np.log1p(flare)
        return z, squares, log_jacobian + np.linalg.slogdet(self.root)[1]

    def draw(self, rng: np.random.Generator, size: int) -> tuple[Array, Array]:
        """Return draws and their log densities."""
        d, share = len(self.mean), rng.random(size)
        is_wide, x = share < self.wide, rng.standard_normal((d, size))
        radius = np.sqrt(self.nu / rng.chisquare(self.nu, size))
        radius[is_wide] = _WIDE_SCALE * np.sqrt(_WIDE_NU / rng.chisquare(_WIDE_NU, is_wide.sum()))
        if self.scales:
            x[-self.scales :, share > 1 - self.long] *= _LONG_SCALE
            excess = np.sum((x[-self.scales :] * radius) ** 2, axis=0) * (1 - _LONG_SCALE**-2)
        z, squares, log_jacobian = self.place(x, radius)
        parts = [
            np.log1p(-self.wide - self.long) + _student_t(squares, d, self.nu, 1.0),
            np.log(self.wide) + _student_t(squares, d, _WIDE_NU, _WIDE_SCALE),
        ]
        if self.scales:
            constant = np.log(self.long / _LONG_SCALE**self.scales)
            parts.append(constant + _student_t(squares - excess, d, self.nu, 1.0))
        top = np.max(parts, axis=0)
        return z, top + np.log(np.exp(parts - top).sum(axis=0)) - log_jacobian

    def scored(self, score: Scorer, rng: np.random.Generator, size: int) -> Scored:
        """Draw at least so many and score them. Each batch has its own random numbers."""
        batches = 2 * (1 + size * len(self.mean) // 100_000)  # that stay in the cache
        return score(*(partial(self.draw, own, -(-size // batches)) for own in rng.spawn(batches)))


def _student_t(squares: Array, d: int, nu: float, scale: float) -> Array:
    constant = student_t_log_constant(nu, d) - d * np.log(scale)
    return constant - (nu + d) / 2 * np.log1p(squares / (nu * scale**2))


def _pilot(score: Scorer, proposal: Proposal, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return Normal ``x`` (axes, draws) in opposite pairs, and their log ratios."""
    d = len(proposal.mean)
    half = rng.standard_normal((d, 125 + 3 * d))
    x = np.hstack([half, -half])
    z, squares, log_jacobian = proposal.place(x.copy(), np.ones(x.shape[1]))
    log_ratio = score(lambda: (z, -0.5 * squares - log_jacobian)).log_ratio
    middle = np.sort(log_ratio)[half.shape[1]]
    return x, np.clip(log_ratio - (middle if np.isfinite(middle) else 0), -30, 30)


def _regress(terms: Array, log_ratio: Array) -> tuple[Array, Array, float]:
    """Return the slopes, their variances and the residual sd, weighted towards the posterior."""
    root = np.exp(np.minimum(log_ratio, 0.5) / 2)
    root /= np.sqrt(np.mean(root**2))
    A, b = np.vstack([terms, np.ones(len(root))]) * root, log_ratio * root
    inverse = inverse_root(A @ A.T + 1e-6 * np.eye(len(A)))[0]
    slopes = inverse @ (A @ b @ inverse)
    variance = np.sum((b - slopes @ A) ** 2) / (len(b) - len(A))
    return slopes[:-1], variance * np.sum(inverse[:-1] ** 2, axis=1), float(np.sqrt(variance))


def _shrunk(estimate: Array, variance: Array) -> Array:
    return estimate * np.maximum(1 - variance / (estimate**2 + 1e-300), 0)


def _refit(proposal: Proposal, x: Array, log_ratio: Array) -> tuple[Proposal, bool]:
    """Correct the mean, scales, skews and funnel. Also say if that was a small step."""
    squares, u = x * x, proposal.line @ x
    across = u * (squares.sum(axis=0) - u * u - len(x) + 1)
    slopes, variances, misfit = _regress(
        np.vstack([x, squares, x * (squares - 3), across]), log_ratio
    )
    funnel = np.clip(_shrunk(slopes[-1], variances[-1]), -0.2, 0.2)
    (linear, square, cubic), variances = slopes[:-1].reshape(3, -1), variances[:-1].reshape(3, -1)
    square = square.mean() + _shrunk(square - square.mean(), variances[1])
    cubic = np.clip(_shrunk(cubic, 2 * variances[2]), -0.2, 0.2)
    variance = 1 / (1 - 2 * np.clip(square, -0.5, 0.25))
    better = replace(
        proposal,
        mean=proposal.mean + proposal.root @ (np.clip(linear - cubic, -3, 3) * variance),
        root=proposal.root * np.sqrt(variance),
        skew=proposal.skew + 1.15 * cubic,  # lean is a little flatter than its parabola
        funnel=proposal.funnel + float(funnel),
        misfit=misfit,
    )
    return better, bool(np.abs([square, cubic]).max() < _SETTLED)


def adapt(score: Scorer, rng: np.random.Generator) -> Proposal:
    """Fit a proposal to a pilot, and to further ones while it keeps changing."""
    proposal = Proposal.standard(score.geometry)
    x, log_ratio = _pilot(score, proposal, rng)
    shift, _, misfit = _regress(x, log_ratio)
    if not misfit < _FAR:
        return replace(proposal, misfit=misfit)
    # The directions of skew are those whose curvature changes between the mode and the mean.
    axes = score.geometry.axes_at(np.clip(shift, -3, 3))
    line = shift @ axes / np.linalg.norm(shift) if shift.any() else proposal.line
    proposal, settled = _refit(replace(proposal, root=axes, line=line), axes.T @ x, log_ratio)
    settled &= proposal.misfit < _CLOSE
    for _ in range(_MOST_PILOTS - 1):
        if settled:
            break
        proposal, settled = _refit(proposal, *_pilot(score, proposal, rng))
    return proposal


def match_moments(proposal: Proposal, scored: Scored) -> Proposal:
    """Match the weighted moments of its draws, as far as they stand out from their noise.

    They see far into a long tail, where a pilot has too few draws.
    """
    y = (np.concatenate(scored.z) - proposal.mean) @ np.linalg.inv(proposal.root).T
    d = len(proposal.mean)
    weights = np.minimum(np.nan_to_num(scored.shares, nan=1.0), len(y) ** -0.5)
    weights /= weights.sum()
    middle, mean = y.mean(axis=0), weights @ y
    sd = np.quantile(np.abs(y - middle), 0.9, axis=0) / 1.645  # which the wide part spares
    y = (y - mean) / sd
    values, vectors = np.linalg.eigh((y.T * weights) @ y - np.eye(d))
    noise = 4 * d * (weights @ weights)  # the squared edge of a random matrix's spectrum
    values = np.sign(values) * np.sqrt(np.maximum(values**2 - noise, 0))
    stretch = sd[:, None] * (vectors * np.sqrt(1 + np.maximum(values, -0.7))) @ vectors.T / sd
    moved = proposal.mean + proposal.root @ (mean - stretch @ middle)
    return replace(proposal, mean=moved, root=proposal.root @ stretch)
