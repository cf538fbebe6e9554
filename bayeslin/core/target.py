"""The log posterior of a generalised linear model: its value, gradient and curvature."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from scipy.linalg import solve_triangular

from bayeslin.core.layout import Layout
from bayeslin.core.likelihood import Expansion, expand, plain_totals, totals
from bayeslin.core.statistics import Statistics
from bayeslin.errors import BayeslinError
from bayeslin.numerics.jit import compiled_lean
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.moments import (
    dependent_columns,
    reciprocal_condition,
    ridge_factor,
    triangular,
)
from bayeslin.numerics.rows import Array, Rows, Source
from bayeslin.priors.blocks import JointPrior, log_prior
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.gaps import joint_terms
from bayeslin.priors.groups import GroupBlock
from bayeslin.priors.scales import TERMS, Scale
from bayeslin.priors.values import Beta, HalfFlat

if TYPE_CHECKING:
    from bayeslin.families import Family
    from bayeslin.families.links import Link


@compiled_lean
def _log_priors(u: Array, t: Array, kinds: Array, table: Array, work: Array, out: Array) -> None:
    for s in range(len(u)):
        out[s] = log_prior(u[s], t[s], kinds, table, work)


class Frame(NamedTuple):
    """The matrices that take a row of ``v`` to ``u``, and to ``w`` less the prior's origin.

    ``v`` and ``t`` are a first guess at that row and at the logs of the blocks' scales.
    """

    to_u: Array
    to_w: Array
    v: Array
    t: list[float]


@dataclass(frozen=True, eq=False)
class Target[S: Source]:
    """Rows, a family and blocks, as a density over ``theta = (v, t)``.

    ``t`` holds the logs of the free scales. ``v`` is linear in the weights, chosen so that the
    curvature is near the identity, and has a row for each contrast.

    ``scales`` are the family's. ``defaults`` is what the default priors were made from. A model
    that was saved without its rows has no ``statistics``, and can only be printed.
    The density here leaves the ``groups`` out; `bayeslin.groups` adds them.
    """

    family: Family
    link: Link
    classes: int
    data: S
    statistics: Statistics
    prior: JointPrior
    scales: tuple[Scale, ...]
    defaults: Defaults
    groups: tuple[GroupBlock, ...] = ()
    likelihood_only: bool = False

    def without_priors(self) -> Self:
        """Return the likelihood alone."""
        scales = tuple(
            replace(s, given=Beta() if s.is_share else HalfFlat()) if s.free else s
            for s in self.scales
        )
        return replace(self, prior=self.prior.flattened(), scales=scales, likelihood_only=True)

    def on(self, rows: Rows) -> Self:
        """Return the posterior given other rows, in the same coordinates."""
        other = copy(self)
        vars(other).update(source=rows, frame=self.frame)
        return other

    @cached_property
    def layout(self) -> Layout:
        """The parameter vector."""
        return Layout(self.family, self.classes, self.scales, self.prior)

    @property
    def free(self) -> list[Scale]:
        """The scales in ``t``."""
        return self.layout.free

    @property
    def noise(self) -> Scale | None:
        """The scale of the residuals, if the family has one."""
        return next((scale for scale in self.scales if scale.is_noise), None)

    @property
    def kernel(self) -> Kernel:
        """The log density of a row of the `source`, whose sums have already read the response."""
        kernel = self.family.kernels[self.link]
        return kernel._replace(reads=np.asarray) if self.family.conjugate else kernel

    @cached_property
    def source(self) -> Source:
        """The rows that the likelihood is summed over."""
        return self.statistics.few_rows() if self.family.conjugate else self.data

    @property
    def pilot(self) -> Rows | None:
        """A sample of many rows, on which searches start."""
        pilot, rows = self.statistics.pilot, self.statistics.rows
        return pilot if rows > 20_000 and 20 * self.prior.size < len(pilot) < rows / 3 else None

    @property
    def cases(self) -> float:
        """The number of single outcomes: rows, times their frequencies and trials."""
        return self.statistics.moments.count

    @cached_property
    def repeats(self) -> float:
        """The cases that each multiply the posterior by 1 / sigma, as if they were predicted."""
        return self.statistics.repeats(self.data) if self.noise else 0.0

    @cached_property
    def size(self) -> int:
        """The length of ``v``."""
        return self.layout.contrasts.shape[1] * self.prior.size

    @property
    def unimodal(self) -> bool:
        """Whether the posterior is log-concave in the weights."""
        return self.family.log_concave and not self.prior.heavy.any()

    @property
    def conjugate(self) -> bool:
        """Whether the weights are Gaussian given at most two scales, so that draws are exact."""
        if not self.family.conjugate or self.prior.penalised.any() or self.prior.sparse:
            return False
        lone = ~self.prior.flat & ~self.prior.main
        return bool(self.prior.heavy.sum() + len(self.prior.free) <= 1 and lone.sum() <= 1)

    @cached_property
    def guess(self) -> tuple[Array, Array, list[float]]:
        """X, z and levels of noise, the likeliest first, within which ``X w ≈ z``."""
        X, z = self.statistics.root[:, :-1], self.statistics.root[:, -1]
        first = np.sqrt(self.cases) * (np.arange(len(z)) == 0)  # stands for a constant
        z = z if self.link.has_units else first * self.statistics.level(self.link)
        reads, levels = self.layout.reads, [1.0]
        if self.noise and not self.noise.free:
            levels = [self.noise.typical]
        elif self.link.has_units:
            levels = self._noise_levels(X * reads[0], z)
        if len(reads) == 1:
            return X, z, levels
        starts = {scale.name: scale.start for scale in self.scales} | {"sigma": levels[0]}
        others = self.statistics.of_all_rows.raw_root
        constant = np.sqrt(self.statistics.of_all_rows.count) * (np.arange(len(others)) == 0)
        aims = np.concatenate(
            [z, *(constant * np.log(starts[n]) for n in self.family.predictors[1:])]
        )
        sizes = np.where(np.arange(len(aims)) < len(z), 1.0, levels[0])  # on the noise's scale
        return sizes[:, None] * self.columns, sizes * aims, levels[:1]

    @cached_property
    def columns(self) -> Array:
        """A root of the columns' products, in which different predictors' columns never meet."""
        X, (first, *rest) = self.statistics.root[:, :-1], self.layout.reads
        others = (own * self.statistics.of_all_rows.raw_root[:, :-1] for own in rest)
        return np.vstack([first * X, *others]) if rest else X

    @cached_property
    def dependent(self) -> Array:
        """Marks the unpenalised columns that are combinations of others in their predictor."""
        found = ~self.prior.penalised
        if len(self.layout.reads) == 1 and found.all():
            return self.statistics.dependent
        found[found] = dependent_columns(self.columns[:, found])
        return found

    def _noise_levels(self, X: Array, z: Array) -> list[float]:
        """Return the noise if the data are fitted, and also if a tight prior overrules them."""
        prior, norms = self.prior, np.linalg.norm(X, axis=0)
        norms[norms == 0] = 1
        fitted, _, rank, _ = np.linalg.lstsq(X / norms, z)
        ignored = float(np.linalg.norm(z - X @ prior.origin) / np.sqrt(self.cases)) or 1.0
        if min(self.cases - self.repeats, self.statistics.rows) < rank + 2:
            return [ignored / 2]
        level = float(np.linalg.norm(z - X / norms @ fitted) / np.sqrt(self.cases - rank))
        if level < 1e-13 * ignored and not self.conjugate:
            raise BayeslinError(
                "The fit is perfect, which leaves no noise to model. Check that no predictor was "
                "computed from the response, or fix sigma at a number."
            )
        level = max(level, 1e-14 * ignored)
        tight = (np.abs(prior.to_u(fitted / norms))[~prior.flat & (prior.owner < 0)] > 3).any()
        return [level, ignored] if tight and ignored > 2 * level else [level]

    @cached_property
    def frame(self) -> Frame:
        """The coordinates ``v``, which whiten the `guess` with the prior."""
        prior, (X, z, levels), t = self.prior, self.guess, []
        Z, z = prior.pull(X) / levels[0], (z - X @ prior.origin) / levels[0]
        for j, scale in enumerate(prior.free):  # start with a prior that is weak beside the data
            own = prior.owner == j
            precision = np.sum(Z[:, own] ** 2) / (np.sum(z[1:] ** 2) + self.cases) / own.sum()
            t.append(np.log(precision or 1.0) / scale.exponent)
        R, v = ridge_factor(Z, z, prior.precision(t))
        to_u = solve_triangular(R, np.eye(len(R)), check_finite=False)
        return Frame(to_u, prior.step(to_u.T.copy()).T, v, t)

    def split(self, theta: Array) -> tuple[Array, Array]:
        """Return ``v`` with shape (..., contrasts, p), and ``t``."""
        shape = *theta.shape[:-1], self.layout.contrasts.shape[1], self.prior.size
        v = theta[..., : self.size].reshape(shape)
        return v, theta[..., self.size :]

    def _mapped(self, theta: Array, matrix: Array) -> Array:
        v = self.split(theta)[0]
        return (v.reshape(int(np.prod(v.shape[:-1])), v.shape[-1]) @ matrix.T).reshape(v.shape)

    def standard(self, theta: Array) -> Array:
        """Map ``theta`` to the prior's ``u``, one contrast after another."""
        return self._mapped(theta, self.frame.to_u).reshape(*theta.shape[:-1], self.size)

    def steps(self, theta: Array) -> Array:
        """Map differences in ``theta`` to differences in the parameter vector."""
        w = self.layout.by_predictor(self._mapped(theta, self.frame.to_w))
        return self.layout.join(w, theta[..., self.size :])

    @cached_property
    def _origin(self) -> Array:
        return self.layout.by_predictor(
            np.array([self.prior.origin] * self.layout.contrasts.shape[1])
        )

    def parameters(self, theta: Array) -> Array:
        """Map ``theta`` to the parameter vector."""
        x = self.steps(theta)
        if self._origin.any():
            x[..., : self._origin.size] += self._origin.ravel()
        return x

    def list_starts(self) -> list[Array]:
        """Return ``theta`` at the modes that were found in fitting the default priors."""
        modes, layout = self.defaults.modes, self.layout
        if modes is None or self.likelihood_only or modes.shape[1] != layout.size:
            return []
        w, t = layout.split(modes)
        u = self.prior.to_u(layout.contrasts.T @ w).reshape(-1, self.prior.size)
        v = solve_triangular(self.frame.to_u, u.T, check_finite=False).T
        return list(np.hstack([v.reshape(len(t), -1), t]))

    def _arguments(self, theta: Array) -> tuple[Array, Array]:
        v, t = self.split(theta)
        w = self._origin + self.layout.by_predictor(v @ self.frame.to_w.T)
        return w, self.layout.family_scales(t)

    @cached_property
    def log_constant(self) -> float:
        """What turns the compiled densities' sum into the joint density of data and ``theta``."""
        each = self.prior.log_constant + np.log(np.abs(self.frame.to_u.diagonal())).sum()
        return self.statistics.constant + self.layout.contrasts.shape[1] * each

    def log_likelihood(self, theta: Array, precision: type) -> Array:
        """Score many points (points, theta) in one scan, with products in this precision."""
        (v, t), layout, frame = self.split(theta), self.layout, (self._origin, self.frame.to_w)
        arguments = layout.by_predictor(v), layout.family_scales(t), frame, precision
        return np.sum(self.source.scan(partial(totals, self.kernel, *arguments)), axis=0)

    def log_likelihood_of_few(self, theta: Array) -> Array:
        """Score a few points in one scan, plainly."""
        run = partial(plain_totals, self.kernel, *self._arguments(theta))
        return np.sum(self.source.scan(run), axis=0)

    @np.errstate(all="ignore")  # a trial point may overflow, which shows in the result
    def expand(self, theta: Array, jacobian: Array, second: bool = True) -> Expansion:
        """Expand the log posterior, less `log_constant`. ``jacobian`` has a flag for each t."""
        basis = self.frame.to_w if second and self._ill_conditioned else None
        first, *rest = self.source.scan(
            partial(expand, self.kernel, *self._arguments(theta), self.layout.places, basis, second)
        )
        found, lift = sum(rest, first), self._lifts[basis is None]
        curvature = lift.T @ found.curvature @ lift if second else found.curvature
        likelihood = Expansion(found.value, found.gradient @ lift, curvature)
        return likelihood + self.expand_prior(theta, jacobian, second)

    @cached_property
    def _ill_conditioned(self) -> bool:
        return reciprocal_condition(triangular(self.guess[0])) < 1e-4

    @cached_property
    def _lifts(self) -> list[Array]:
        """The derivatives in ``theta`` of the likelihood's arguments, with a basis and without."""
        layout, lifts = self.layout, []
        for matrix in (np.eye(self.prior.size), self.frame.to_w):
            top = matrix
            if len(layout.contrasts) > 1:
                top = np.kron(layout.contrasts, matrix)
                top *= np.broadcast_to(layout.reads, layout.shape).reshape(-1, 1)
            lift = np.zeros((len(top) + len(layout.places), self.size + len(self.free)))
            lift[: len(top), : self.size] = top
            lift[len(top) :, self.size :] = np.eye(len(layout.places), len(self.free))
            lifts.append(lift)
        return lifts

    @cached_property
    def kinds(self) -> Array:
        """The argument ``kinds`` of `log_prior`."""
        prior, first = self.prior, len(self.layout.places)
        kinds = [~prior.flat, np.where(prior.owner < 0, -1, first + prior.owner), 1 / prior.nu]
        return np.concatenate([kinds] * self.layout.contrasts.shape[1], axis=1)

    def table(self, jacobian: Array) -> Array:
        """Return the argument ``table`` of `log_prior`."""
        rows = [[*s.terms(flag), s.exponent] for s, flag in zip(self.free, jacobian, strict=True)]
        return np.array(rows, float).reshape(-1, TERMS + 1)

    def log_prior(self, theta: Array, table: Array) -> tuple[Array, Array]:
        """Score points (points, theta). Also return the last one's ``out`` from `log_prior`."""
        values, out = np.empty(len(theta)), np.zeros((3, theta.shape[1]))
        t = theta[:, self.size :].copy()
        _log_priors(self.standard(theta), t, self.kinds, table, out, values)
        return values, out

    def precision(self, theta: Array) -> Array:
        """Return the prior precision of each ``u`` in a row."""
        return self.prior.precision(theta[self.size + len(self.layout.places) :])

    def in_v(self, bends: Array) -> Array:
        """Turn a diagonal curvature in ``u`` into a curvature in ``v``."""
        result, to_u = np.zeros((self.size, self.size)), self.frame.to_u
        for start in range(0, self.size, len(to_u)):
            own = slice(start, start + len(to_u))
            result[own, own] = (to_u.T * bends[own]) @ to_u
        return result

    @cached_property
    def _fixed_bend(self) -> Array | None:
        return None if self.prior.free or self.prior.heavy.any() else self.in_v(self.kinds[0])

    def expand_prior(self, theta: Array, jacobian: Array, second: bool = True) -> Expansion:
        """Expand the log prior."""
        (value,), (gradient, bends, mixed) = self.log_prior(theta[None], self.table(jacobian))
        n, to_u = self.size, self.frame.to_u
        gradient[:n] = (self.split(gradient)[0] @ to_u).ravel()
        if not second:
            return Expansion(float(value), gradient, np.zeros(0))
        curvature = np.diag(bends)
        curvature[:n, :n] = self.in_v(bends) if self._fixed_bend is None else self._fixed_bend
        for j in range(len(self.layout.places), len(self.free)):
            own = self.split(mixed[:n] * (self.kinds[1] == j))[0]
            curvature[n + j, :n] = curvature[:n, n + j] = (own @ to_u).ravel()
        if (gaps := self.layout.gaps) and (joint := self.free[0].prior.log_density.joint):
            terms = joint_terms(theta[n : n + gaps], joint)
            curvature[n : n + gaps, n : n + gaps] += terms + np.diag(terms.sum(axis=1))
        return Expansion(float(value), gradient, curvature)


def kept[T](function: Callable[[Target[Any]], T]) -> Callable[[Target[Any]], T]:
    """Compute a function once for each target, as a cached property does."""

    @wraps(function)
    def once(target: Target[Any]) -> T:
        if function.__name__ not in vars(target):
            vars(target)[function.__name__] = function(target)
        return vars(target)[function.__name__]

    return once
