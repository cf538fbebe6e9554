"""Newton-Raphson: an inner search in the weights, and an outer one in the few scales.

Where the noise or the priors have heavy tails, it runs from several starts to find further modes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from bayeslin.core.answers import NoModeError, Step, UnboundedError
from bayeslin.core.geometry import Geometry
from bayeslin.core.likelihood import Expansion
from bayeslin.core.target import Target, kept
from bayeslin.errors import BayeslinError
from bayeslin.numerics.moments import EPS, inverse_root
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.blocks import student_t_terms

_MOST_FLIPS = 12  # rounds of moving one Student-t weight to its other peak
_COLLAPSED = -20.0  # a log scale, below which rounding would hide that it still falls
_AMPLE = 100  # cases for each weight, past which other families are searched from one start
_SUBSETS, _ROWS = 40, 600  # for the trimmed fits


@dataclass(frozen=True)
class Search:
    """How to search, with a flag for each free scale.

    Attributes
    ----------
    jacobian
        Take its density as one of the log scale, as a sampler does.
    marginal
        Integrate the weights out (by Laplace's method) where the default is to maximise them.
    moving
        Let it move at all.
    tol
        The distance from the mode, in posterior standard deviations, at which to stop.
    """

    jacobian: Array
    marginal: Array
    moving: Array
    tol: float = 1e-8
    max_iter: int = 200
    path: list[Step] | None = field(default=None, compare=False)

    @classmethod
    def uniform(cls, target: Target[Any], integrate: bool, **options: Any) -> Search:
        """Treat all scales alike: for the joint mode, or else for the centre of the mass."""
        flags = np.full(len(target.free), integrate)
        return cls(flags, flags, np.ones(len(flags), bool), **options)


def _unconverged(search: Search) -> NoModeError:
    return NoModeError(
        f"Newton's method did not reach the mode in {search.max_iter} iterations. Raise max_iter, "
        "or give the parameters more informative priors."
    )


def _weights_given_scales(
    target: Target[Any], theta: Array, search: Search
) -> tuple[Array, Expansion]:
    n, previous = target.size, 0.0
    # With many rows a standard deviation is tiny, and the same digits need no further scan.
    tol = max(search.tol, min(search.tol * np.sqrt(target.cases / 1000), 1e-6))
    at = target.expand(theta, search.jacobian)
    for _ in range(search.max_iter):
        if not (np.isfinite(at.value) and np.isfinite(at.curvature).all()):
            raise NoModeError("The log posterior is not finite at the start. Check the priors.")
        root, concave = inverse_root(at.curvature[:n, :n])
        whitened = at.gradient[:n] @ root
        distance = float(np.linalg.norm(whitened))
        step = np.append(root @ whitened, np.zeros(len(theta) - n))
        if search.path is not None:
            search.path.append(Step(target.parameters(theta), at.value, distance))
        long = _is_long_and_free(target, theta, step, distance)
        if 0.1 * previous < distance < 3e-5 and long:
            # Long steps that gain nothing: the density is levelling off, not turning over.
            raise UnboundedError(target.steps(step))
        # Convergence is quadratic, so the last two distances predict the one after this step.
        after = distance**3 / previous**2 if distance < 0.01 * previous else distance
        after = max(after, 0.1 * distance**2 / np.sqrt(target.cases))  # unless the last was lucky
        stalled = 0.5 * previous < distance < 1e-4 and previous > 0  # at the rounding level
        if ((after < tol and distance < 0.1) or stalled) and not long:
            gradient = at.gradient - at.curvature @ step
            return theta + step, Expansion(at.value + distance**2 / 2, gradient, at.curvature)
        theta, at, full = _line_search(target, theta, at, step, search)
        # So near the mode, a step is cut short only because rounding hides its gain.
        previous = distance if concave and (full or (distance < 1e-4 and not long)) else 0.0
    raise _unconverged(search)


def _is_long_and_free(target: Target[Any], theta: Array, step: Array, distance: float) -> bool:
    """Whether a step moves the predictions far, in a direction that no proper prior resists."""
    if not target.prior.flat.any() or np.linalg.norm(step) < 0.02:
        return False
    u = target.split(step)[0] @ target.frame.to_u.T
    return bool(np.sum(target.precision(theta) * u**2) < 1e-4 * distance**2)


def _line_search(
    target: Target[Any], theta: Array, at: Expansion, step: Array, search: Search
) -> tuple[Array, Expansion, bool]:
    gain, length = float(at.gradient @ step), 1.0
    rounding = 1e-13 * abs(at.value) + 1e-7
    for _ in range(60):
        there = target.expand(theta + length * step, search.jacobian)
        if there.value >= at.value + 1e-4 * length * gain - rounding:
            # Far up an exponential, a Newton step covers just one unit: stretch it.
            while length >= 1 and gain > 1e6 * target.cases and length < 1000:
                further = target.expand(theta + 2 * length * step, search.jacobian)
                if not further.value > there.value:
                    break
                length, there = 2 * length, further
            return theta + length * step, there, length == 1
        length *= 0.5 if there.value > at.value - 10 * length * gain else 0.1
    raise NoModeError("No step raises the log posterior. Rescale the columns, or check the priors.")


def climb(target: Target[Any], theta: Array, search: Search) -> Geometry:
    """Go to the nearest mode."""
    n, moving, start = target.size, search.moving, theta[target.size :]
    # A proper prior turns a likelihood that merely levels off.
    ceilings = np.log(
        [np.inf if s.prior.proper and not s.exponent else s.ceiling for s in target.free]
    )
    floors = np.where([scale.collapses for scale in target.free], _COLLAPSED, -np.inf)
    radius, step, gain = 2.0, np.zeros(moving.sum()), 0.0
    distance = np.inf if moving.any() else 0.0
    for _ in range(search.max_iter):
        # Far from the scales' mode, rough weights will do.
        inner = replace(search, tol=max(search.tol, min(0.03, 1e-3 * distance)))
        theta, at = _weights_given_scales(target, theta, inner)
        mode = Geometry(target, theta, at, search.marginal)
        if not moving.any():
            return mode
        gradient, curvature = mode.in_scales
        gradient, root = gradient[moving], inverse_root(curvature[moving][:, moving])[0]
        if gradient @ step < -0.5 * gain:  # the last step overshot
            radius = np.abs(step).max() / 2
        previous, distance = distance, float(np.linalg.norm(gradient @ root))
        step = root @ (gradient @ root)
        settled = np.abs(step).max() < 0.3
        stalled = 0.9 * previous < distance < 1e-5
        if settled and (distance < search.tol or stalled) and inner.tol <= max(search.tol, 1e-7):
            return mode
        step *= min(1.0, radius / max(np.abs(step).max(), 1e-300))
        gain = float(gradient @ step)
        change = np.zeros(len(theta))
        change[n:][moving] = step
        if np.abs(step).max() < 0.5:  # the weights' response is near linear
            change[:n] = mode.basis @ (change[n:] @ mode.cross)
        theta = theta + change
        escaped = (np.abs(theta[n:] - start) > 45) | (theta[n:] > ceilings) | (theta[n:] < floors)
        if escaped.any():
            raise UnboundedError(target.steps(np.append(np.zeros(n), change[n:] * escaped)))
    raise _unconverged(search)


def first_guess(target: Target[Any], noise: float) -> Array:
    """Return a point to search from. A family's scales, but for the noise, have their own start."""
    t = [np.log(noise if scale.is_noise else scale.start) for scale in target.scales if scale.free]
    return np.concatenate([*[target.frame.v] * target.layout.contrasts.shape[1], t, target.frame.t])


def _first_starts(target: Target[Any]) -> list[Array]:
    """Return the first guess, and scattered ones where there may be other modes."""
    (X, z, levels), n = target.guess, target.size
    starts = [first_guess(target, noise) for noise in levels]
    if target.prior.heavy.any():  # where the data alone lead, and where the prior does
        v = np.linalg.lstsq(X @ target.frame.to_w, z - X @ target.prior.origin)[0]
        starts += [np.append(v, starts[0][n:]), np.append(0 * v, starts[-1][n:])]
    # A fit of the mean can explain either of two sets of rows away as noise, however many they are.
    if not target.family.log_concave and (target.link.has_units or target.cases < _AMPLE * n):
        is_noise = np.array([scale.is_noise for scale in target.free], bool)
        first = starts[0]
        for sign in (1, -1):  # above and below the least-squares line, with less noise
            shift = sign * np.sqrt(target.cases) * (np.arange(n) == 0)
            starts.append(first + np.append(shift, -1.5 * is_noise))
        robust = target.family.far_modes and target.noise and len(target.layout.reads) == 1
        for v, noise in _trimmed_fits(target) if robust else ():
            starts.append(np.append(v, np.where(is_noise, np.log(noise), first[n:])))
    return starts


def _some(rows: Rows) -> Rows:
    return rows[np.arange(0, len(rows), len(rows) // _ROWS + 1)]


def _trimmed_fits(target: Target[Any]) -> list[tuple[Array, float]]:
    """Fit the best half of the rows (least trimmed squares), which no outlier can pull away."""
    rows = _some(Rows.stack((target.pilot or target.source).scan(_some)))
    Z, z = rows.X @ target.frame.to_w, rows.y - rows.linear(target.prior.origin[None])[0]
    (height, p), rng = Z.shape, np.random.default_rng(0)  # fixed, so that a mode needs no seed
    if height < p + 3:
        return []
    half, subsets = (height + p + 1) // 2, _SUBSETS if p < 60 else 4
    # Start from the rows of least leverage, and from random sets just large enough to fit.
    leverage = np.sum((Z - np.median(Z, axis=0)) ** 2, axis=1)
    chosen = [
        np.argsort(leverage)[:half],
        *(rng.permutation(height)[: p + 1] for _ in range(subsets)),
    ]
    used = np.array([np.bincount(own, minlength=height) for own in chosen])
    for _ in range(3):
        weighted = used[:, None] * Z.T
        gram = weighted @ Z
        gram += 1e-12 * np.trace(gram, 0, 1, 2)[:, None, None] * np.eye(p) + 1e-300 * np.eye(p)
        v = np.linalg.solve(gram, (weighted @ z)[..., None])[..., 0]
        misses = np.abs(z - v @ Z.T)
        reach = np.partition(misses, half - 1, axis=1)[:, half - 1]
        used = misses <= reach[:, None]
    picks = dict.fromkeys([int(np.argmin(reach)), 0])
    return [(v[i], max(1.5 * float(reach[i]), 1e-6 * target.guess[2][0])) for i in picks]


def _flipped_starts(mode: Geometry) -> list[Array]:
    """Move each Student-t weight between its prior's peak and the data's, if it has both.

    With the rest taken as Gaussian, a coordinate's stationary points are the roots of a cubic.
    """
    target, n, starts = mode.target, mode.target.size, []
    for j in np.flatnonzero(target.prior.heavy & (target.prior.owner < 0)):
        row, nu = target.frame.to_u[j], target.prior.nu[j]
        u, response = row @ mode.theta[:n], mode.basis @ (row @ mode.basis)
        _, slope, bend = student_t_terms(u, 1.0, 1 / nu)
        precision = 1 / (row @ response) - bend  # of the data and the other priors
        if precision > 0:
            mean = u - slope / precision
            roots = np.roots([1, -mean, nu + (nu + 1) / precision, -mean * nu])
            if np.isreal(roots).all():
                other = max(roots.real.min(), roots.real.max(), key=lambda root: abs(root - u))
                start = mode.theta.copy()
                start[:n] += response * (other - u) / (row @ response)
                starts.append(start)
    return starts


def find_modes(
    target: Target[Any], search: Search, scales: Array | None = None, near: Sequence[Geometry] = ()
) -> list[Geometry]:
    """Return the distinct modes found, the highest first.

    ``scales`` sets ``t`` at the start. The search goes on from any modes that are ``near``.
    """
    known = [mode.theta.copy() for mode in near] or target.list_starts()
    starts = known or _first_starts(target)
    if scales is not None:
        for start in starts:
            start[target.size :][~np.isnan(scales)] = scales[~np.isnan(scales)]
    roughly = replace(search, tol=max(search.tol, 0.05), path=None)
    if target.pilot is not None and not known:
        with suppress(NoModeError):
            rough = _distinct(target.on(target.pilot), starts, replace(roughly, max_iter=30))
            starts = [mode.theta for mode in rough if _determined(mode)] or starts
    if len(starts) == 1 and (target.unimodal or not (near or target.prior.heavy.any())):
        return _distinct(target, starts, search)
    modes = _distinct(target, starts, roughly)
    for _ in range(_MOST_FLIPS):
        best = modes[0]
        if flips := _flipped_starts(best):
            modes = _distinct(target, [*(mode.theta for mode in modes[:8]), *flips], roughly)
        if not _height(modes[0], search) > _height(best, search) + 0.01:
            break
    if search.tol >= roughly.tol:
        return modes
    return _distinct(target, [mode.theta for mode in modes[:3]], search)


def _determined(mode: Geometry) -> bool:
    """Whether every direction is curved. A few rows can miss a rare column, which then drifts."""
    n = mode.target.size
    bends = np.abs(np.linalg.eigvalsh(mode.at.curvature[:n, :n]))
    return bool(bends.min() > 1e-10 * bends.max())


def _height(mode: Geometry, search: Search) -> float:
    return mode.log_mass if search.marginal.any() else mode.at.value


def _distinct(target: Target[Any], starts: list[Array], search: Search) -> list[Geometry]:
    found: list[tuple[Geometry, list[Step]]] = []
    failures = []
    for start in starts:
        path: list[Step] = []
        try:
            mode = climb(target, start, replace(search, path=None if search.path is None else path))
        except NoModeError as error:
            failures.append(error)
            continue
        gaps = (np.linalg.solve(other.whitening.T, mode.theta - other.theta) for other, _ in found)
        if all(np.linalg.norm(gap) > 1 for gap in gaps):
            found.append((mode, path))
    if not found:
        raise failures[0]
    found.sort(key=lambda item: -_height(item[0], search))
    if search.path is not None:
        search.path.extend(found[0][1])
    return [mode for mode, _ in found]


@kept
def rough_modes(target: Target[Any]) -> tuple[list[Geometry], list[Step]]:
    """Return the centres of mass as closely as a sampler needs them."""
    # Gaussian noise costs no scans, and where sigma can be tiny, so is a posterior sd.
    return centres_of_mass(target, 1e-6 if target.family.conjugate else 0.05)


def centres_of_mass(target: Target[Any], tol: float) -> tuple[list[Geometry], list[Step]]:
    """Return the modes of the marginal density, the heaviest first, and the path to it."""
    path: list[Step] = []
    search = Search.uniform(target, integrate=True, tol=tol, path=path)
    try:
        modes = find_modes(target, search)
    except NoModeError as error:
        if isinstance(error, UnboundedError):
            raise
        # The search in the scales did not settle. NUTS can start from the guess.
        modes = find_modes(target, replace(search, moving=~search.moving))
    return sorted(modes, key=lambda mode: -mode.log_mass) if modes[1:] else modes, path


def centres(target: Target[Any]) -> list[Geometry]:
    """Choose the rough modes to sample around: those with more than a hundredth of the mass."""
    modes = rough_modes(target)[0]
    if abs(modes[0].at.value) * EPS > 1:
        raise BayeslinError(
            f"The log posterior is about {modes[0].at.value:.1e}, so rounding would decide which "
            "draws are kept. For huge counts, use the gamma family, or regress their logarithm."
        )
    return [mode for mode in modes if mode.log_mass > modes[0].log_mass - np.log(100)]
