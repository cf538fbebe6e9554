"""Predictions of a linear model under draws of its parameters."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from bayeslin.core.likelihood import densities, pointwise
from bayeslin.core.target import Target
from bayeslin.errors import BayeslinError
from bayeslin.families import Family, made
from bayeslin.families.links import LOG, LOGIT, Link
from bayeslin.numerics.kernel import compiled_derivatives
from bayeslin.numerics.normal_integrals import integrate_normal, integrate_shift
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.groups import GroupDraws, GroupedOutcomes
from bayeslin.results.interface import Outcomes, Values, draws_in
from bayeslin.results.intervals import POSITIVE, PROBABILITY, Range


@dataclass(frozen=True, eq=False)
class LinearScores(Outcomes):
    """``eta = wᵀφ(x) + offset``, for ``w`` of shape (draws, coef[, label])."""

    w: Array

    def only_shifts(self, _numbers: bool) -> bool:
        return True

    @cached_property
    def _columns(self) -> Array:
        w = np.moveaxis(self.w, 0, -1)
        return w.reshape(len(w), int(np.prod(w.shape[1:]))).copy().T

    def linear(self, rows: Rows) -> Array:
        eta = rows.linear(self._columns, by_row=True).T
        return eta.reshape(len(rows), *self.w.shape[2:], len(self.w))


@dataclass(frozen=True, eq=False)
class GLMOutcomes(LinearScores, GroupedOutcomes):
    """A family's outcomes. ``scales`` has an array of draws for each of its parameters.

    ``others`` has the weights of each further predictor, over all columns. ``centre`` is the mean
    of any cutpoints, which the family takes as part of ``eta``.
    """

    family: Family
    link: Link
    scales: list[Array]
    groups: tuple[GroupDraws, ...] = ()
    others: tuple[Array, ...] = ()
    centre: Array | None = None

    @classmethod
    def of(cls, target: Target[Any], values: Values) -> GLMOutcomes:
        """Bind values as a fit holds them."""
        layout, size = target.layout, draws_in(values)
        no_weights = np.zeros((size, 0, target.classes) if target.family.contrasts else (size, 0))
        w, others, centre = values.get("w", no_weights), tuple[Array, ...](), None
        if layout.has_cutpoints or len(layout.reads) > 1:
            every, t = layout.split(layout.vectors(values))
            (w, *rest), scales = every.swapaxes(0, 1).copy(), list(layout.family_scales(t).T)
            others = tuple(rest)
            if layout.has_cutpoints:
                centre, w[:, 0] = -w[:, 0], 0.0
        else:
            scales = [
                (values[s.name] / (1 - values[s.name]) if s.is_share else values[s.name])
                if s.free
                else np.full(size, s.typical)
                for s in target.scales
            ]
        return cls(
            w, target.family, target.link, scales, group_draws(target, values), others, centre
        )

    @property
    def is_linear(self) -> bool:  # type: ignore[override]
        return self.link.has_units and not self.family.mean

    @property
    def range(self) -> Range | None:  # type: ignore[override]
        return PROBABILITY if self.family.mu else POSITIVE if self.family.mean else None

    def find_range(self, rows: Rows) -> Range | None:
        if self.range or self.is_linear or not rows.has_integrated_groups:
            return self.range
        return POSITIVE if self.link.multiplies else PROBABILITY

    def only_shifts(self, _numbers: bool) -> bool:
        return not (self.others and self.family.mean)

    def _with_groups(self, predictor: int, eta: Array, rows: Rows) -> Array:
        for draws, own in zip(self.groups, rows.groups, strict=False):  # rows may use no groups
            if draws.predictor == predictor:
                draws.add_to(eta, own)
        return eta

    def linear(self, rows: Rows) -> Array:
        return self._with_groups(0, super().linear(rows), rows)

    def _other_predictors(self, rows: Rows) -> list[Array]:
        return [self._with_groups(k, rows.X @ w.T, rows) for k, w in enumerate(self.others, 1)]

    def _scales(self, rows: Rows) -> list[Array]:
        """Return each scale: by draw, or by row and draw."""
        if rows.noise is not None:
            return [rows.noise[:, None]]
        own = dict(zip(self.family.predictors[1:], self._other_predictors(rows), strict=True))
        return [
            np.exp(np.clip(own[item.name], -100, 100)) if item.name in own else scale
            for item, scale in zip(self.family.parameters, self.scales, strict=True)
        ]

    def _mu(self, eta: Array, variance: Array | None = None) -> Array:
        """Return the family's ``mu``, or its expectation if ``eta`` has a Normal ``variance``."""
        link = self.link
        if variance is not None:
            variance = variance[:, None] if self.family.mu else variance  # for each cutpoint
            link = link._replace(mean=lambda eta: self.link.integrated_mean(eta, variance))
        if self.family.mu:
            return self.family.mu(link, eta - self.centre, *self.scales)
        return link.mean(eta)

    def _compute_mean(self, eta: Array, variance: Array | None, *scales: Array) -> Array:
        if (mean := self.family.mean) is None:
            return self._mu(eta, variance)
        if variance is None or not self.family.is_truncated:
            return mean(self._mu(eta, variance), *scales)

        def compute_excess(eta: Array, *scales: Array) -> Array:
            """Subtract the part that is linear in mu, so that the integrand is bounded."""
            mu = self._mu(np.clip(eta, -30, 15))
            return mean(mu, *scales) - mu / (1 + scales[-1])

        excess = integrate_normal(compute_excess, eta, variance, *scales)
        return excess + self._mu(eta, variance) / (1 + scales[-1])

    def _compute_scale_variances(self, rows: Rows) -> dict[int, Array]:
        """Return, by index in ``scales``, the variance that integrated groupings add to the log."""
        names = [item.name for item in self.family.parameters]
        return {
            names.index(name): variance
            for k, name in enumerate(self.family.predictors[1:], 1)
            if (variance := self.compute_group_variance(rows, k)) is not None
        }

    def _require_levels(self, rows: Rows) -> None:
        if rows.has_integrated_groups:
            raise BayeslinError(
                'groups="population" gives means, not the distribution of one observation. For an '
                'observation from a group drawn from the population, use groups="new".'
            )

    def mean_at(self, eta: Array) -> Array:
        return self._compute_mean(eta, None, *self.scales)

    def integrate_mean_at(self, eta: Array, variance: Array) -> Array:
        return self._compute_mean(eta, variance, *self.scales)

    def mean(self, rows: Rows) -> Array:
        eta = self.linear(rows)
        variance = None if self.is_linear else self.compute_group_variance(rows)
        if not self.family.mean:
            return self._compute_mean(eta, variance)
        scales = self._scales(rows)
        scale_variances = self._compute_scale_variances(rows)
        for item in (self.family.parameters[index] for index in scale_variances):
            if self.link.has_units and not item.is_share:  # E exp(sigma² / 2) diverges
                raise BayeslinError(
                    f"The population mean is infinite, because the mean grows as exp({item.name}² "
                    f'/ 2) and log({item.name}) is Normal across groups. Use groups="fitted" or '
                    'groups="none".'
                )

        def integrate(pending: list[int], scales: list[Array]) -> Array:
            """Nest one quadrature for each parameter whose formula has an integrated grouping."""
            if not pending:
                return self._compute_mean(eta, variance, *scales)
            index, *rest = pending

            def evaluate(shift: Array) -> Array:
                scale = scales[index] * np.exp(shift.clip(-100, 100))
                return integrate(rest, [*scales[:index], scale, *scales[index + 1 :]])

            return integrate_shift(evaluate, scale_variances[index], np.pi)

        return integrate(list(scale_variances), scales)

    def parameter(self, name: str, rows: Rows) -> Array:
        place = [item.name for item in self.family.parameters].index(name)
        values = self._scales(rows)[place] + (0 if self.others else 0 * self.linear(rows))
        values = np.broadcast_to(values, (len(rows), len(self.w)))
        is_share = self.family.parameters[place].is_share
        if (variance := self._compute_scale_variances(rows).get(place)) is not None:
            return (LOGIT if is_share else LOG).integrated_mean(np.log(values), variance)
        return values / (1 + values) if is_share else values

    def survival(self, time: float, rows: Rows) -> Array:
        family, ones, eta = self.family, np.ones(len(rows)), self.linear(rows)
        if time < family.support.lowest:
            return 1 + 0 * eta
        assert family.recipe is not None
        tails = replace(self, family=made(family.recipe._replace(censored=True)))
        rows = replace(rows, y=time * ones, censored=ones)
        if not rows.has_integrated_groups:
            return np.exp(tails.log_likelihood_at(eta, rows))
        if self._compute_scale_variances(rows):
            raise BayeslinError(
                'Survival under groups="population" cannot integrate over a grouping in a '
                'parameter\'s formula. Use groups="new".'
            )
        # The tail is as steep in eta as the noise is narrow; a Gumbel's quartiles are 1.57 apart.
        lower, upper = (family.quantile(u, 1.0, 1.0, *self._scales(rows)) for u in (0.25, 0.75))
        strip = np.nanmedian(np.log(upper / lower) if self.link.multiplies else upper - lower)
        variance = self.compute_group_variance(rows)
        assert variance is not None
        return integrate_shift(
            lambda shift: np.exp(tails._compute_log_density(eta + shift, rows)), variance, strip
        )

    def on_columns(self, columns: Array) -> Outcomes:
        return replace(self, w=self.w[:, columns], others=tuple(w[:, columns] for w in self.others))

    def apart(self, rng: np.random.Generator) -> Outcomes:
        return replace(self, groups=tuple(own.apart(rng) for own in self.groups))

    def typical(self) -> GroupedOutcomes:
        def median(draws: Array) -> Array:
            return np.median(draws, axis=0, keepdims=True)

        scales, others = list(map(median, self.scales)), tuple(map(median, self.others))
        centre = None if self.centre is None else median(self.centre)
        return replace(self, w=self.w[:1], scales=scales, groups=(), others=others, centre=centre)

    def quantile(self, rows: Rows, u: Array) -> Array:
        self._require_levels(rows)
        mu = self._mu(self.linear(rows))
        return self.family.quantile(u, mu, rows.trials[:, None], *self._scales(rows))

    def variance(self, rows: Rows) -> Array:
        self._require_levels(rows)
        mu = self._mu(self.linear(rows))
        return self.family.variance(mu, rows.trials[:, None], *self._scales(rows))

    def latent_variance(self, moments: Any) -> Array:
        family, link = self.family, self.link
        if not (self.others or family.zeros):
            if link.has_units:
                return self.scales[0] ** 2 if family.mean else moments()[2]
            if family.log_variance:
                return family.log_variance(*self.scales)
            if link.unbounded:  # as of a lognormal with the same coefficient of variation
                mean = moments()[0]
                return np.log1p(family.variance(mean, 1.0, *self.scales) / mean**2)
            if link.latent and (family.mu or not family.parameters):
                return np.full(len(self.w), link.latent)
        raise BayeslinError(
            "The intraclass correlation needs one variance of the noise on the link's scale, which "
            "softmax and beta models, zeros= and formulas for parameters do not have."
        )

    @cached_property
    def _kernel_arguments(self) -> tuple[Array, Array]:
        scales = np.reshape(self.scales, (-1, len(self.w))).T.copy()
        return np.swapaxes(np.atleast_3d(self.w), 1, 2).copy(), scales

    def scores(self, rows: Rows) -> tuple[Array, Array]:
        """Return each row's slope in each linear predictor under one draw, and its variance.

        That is the greater of the model's own and the slope's square, so that neither rare events
        nor a wrong noise make it too small.
        """
        kernel, eta = self.family.kernels[self.link], self.linear(rows).reshape(len(rows), -1)
        eta = np.hstack(
            [eta - (0 if self.centre is None else self.centre), *self._other_predictors(rows)]
        )
        scales, f, size = self._kernel_arguments[1][0], rows.weight, eta.shape[1]
        out, scales = np.empty((3 * size, len(rows))), scales if rows.noise is None else np.ones(1)
        compiled_derivatives(kernel)(eta.T.copy(), *kernel.inputs(rows), f, scales, out)
        bend = np.einsum("kki->ki", kernel.bend(out[size:], f, np.eye(size)))
        return out[:size], np.maximum(bend, out[:size] ** 2 / rows.frequency)

    def log_likelihood(self, rows: Rows) -> Array:
        if rows.groups or rows.noise is not None or self.others or self.centre is not None:
            return self.log_likelihood_at(self.linear(rows), rows)
        values = pointwise(self.family.kernels[self.link], *self._kernel_arguments, rows)
        return np.add(values.T, self.family.constant(rows.y, rows.beside)[:, None], order="C")

    def log_likelihood_at(self, eta: Array, rows: Rows) -> Array:
        self._require_levels(rows)
        return self._compute_log_density(eta, rows)

    def _compute_log_density(self, eta: Array, rows: Rows) -> Array:
        scales, constant = self._kernel_arguments[1], self.family.constant(rows.y, rows.beside)
        if rows.noise is not None:  # in units of each row's own noise
            eta, constant = eta / rows.noise[:, None], constant - np.log(rows.noise)
            rows, scales = replace(rows, y=rows.y / rows.noise), np.ones(scales.shape)
        if eta.ndim == 2:
            eta = eta if self.centre is None else eta - self.centre
            eta = np.stack([eta, *self._other_predictors(rows)], axis=1)
        values = densities(
            self.family.kernels[self.link], np.ascontiguousarray(eta.T), scales, rows
        )
        return np.add(values.T, constant[:, None], order="C")


def group_draws(target: Target[Any], values: Values) -> tuple[GroupDraws, ...]:
    """Bind each grouping's weights and covariance."""
    contrasts, found = target.layout.contrasts if target.family.contrasts else None, []
    none = np.zeros((draws_in(values), 0))
    sd, cor = values.get("group_sd", none), values.get("group_cor", none)
    for place, block in enumerate(target.groups):
        own_sd, sd = np.hsplit(sd, [len(block.sds)])
        own_cor, cor = np.hsplit(cor, [len(block.couples)])
        weights, root = (
            np.moveaxis(values[block.variable], 0, -1),
            partial(block.root, own_sd, own_cor),
        )
        found.append(GroupDraws(weights, root, contrasts, place, block.predictor))
    return tuple(found)
