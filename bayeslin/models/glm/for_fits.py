"""What a fit asks of a generalised linear model."""

from copy import copy
from itertools import compress
from typing import Any, Self

import numpy as np

from bayeslin.design.coding import Coefficient
from bayeslin.models.glm import (
    group_points,
    group_priors,
    ridge,
)
from bayeslin.models.glm.empty_cells import find_null_direction
from bayeslin.models.glm.outcomes import GLMOutcomes
from bayeslin.models.glm.statement import Statement
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array
from bayeslin.results.interface import Grouped, Projecting, Values
from bayeslin.results.intervals import POSITIVE, PROBABILITY, Range
from bayeslin.results.point import PointFit


class ForFits(Statement, Projecting, Grouped):
    """The part of `GLM` that names its variables and turns their values into outcomes."""

    @property
    def dims(self) -> dict[str, tuple[str, ...]]:
        found = {name: dims for name, (dims, _) in self._first.layout.weights.items()}
        found |= {"cutpoints": ("cutpoint",)} if self._family.for_classes else {}
        found |= {"smooth_sd": ("smooth",)} if self.data.design.smooths else {}
        found |= {"local_scale": ("sparse_coef",)} if self._first.prior.slab.any() else {}
        for block in self._first.groups:
            found |= {
                "group_sd": ("group_coef",),
                block.variable: block.dims + ("label",) * bool(self._family.contrasts),
            }
            found |= {"group_cor": ("group_pair",)} if block.couples else {}
        return found

    @property
    def coords(self) -> dict[str, list[Any]]:
        design, cutpoints = self.data.design, list(range(len(self.labels or "1") - 1))
        own: dict[str, list[Any]] = {"cutpoint": cutpoints}
        own["smooth"] = [smooth.label for smooth in design.smooths]
        own["sparse_coef"] = list(compress(design.names, self._first.prior.slab))
        return super().coords | own | group_priors.labels(design, self._first.groups)

    @property
    def weights(self) -> dict[str, list[Coefficient]]:
        columns = self.data.design.coefficients
        return {name: columns[own[1]] for name, (_, own) in self._first.layout.weights.items()}

    @property
    def parameters(self) -> dict[str, Range]:
        own = () if self._family.for_classes or self._known_noise else self._family.parameters
        return {item.name: PROBABILITY if item.is_share else POSITIVE for item in own}

    @property
    def has_survival(self) -> bool:
        return self._family.tail is not None and not self._known_noise

    @property
    def by_label(self) -> bool:
        return bool(self._family.contrasts or self._family.for_classes)

    @property
    def group_variables(self) -> dict[str, str]:
        return {block.name: block.variable for block in self._first.groups}

    @property
    def ratio(self) -> str | None:
        response, link = self.data.design.formula.response.node, self._first.link
        if link.has_units and getattr(response, "function", None) is np.log:
            return "ratio of geometric means"
        return self._family.get_ratio_name(link)

    @property
    def ratio_sign(self) -> int:
        return self._link.cumulative_sign if self._family.for_classes else 1

    @property
    def has_mass_at_zero(self) -> bool:
        return self._family.zeros is not None

    @property
    def residual_dof(self) -> float:
        target = self._first
        if target.family.conjugate and not target.groups and target.scales[0].free:
            return self.n_copies - len(self.data.design.names)
        return np.inf

    @property
    def has_exposure(self) -> bool:
        return self._link.multiplies and "offset" in self.data.design.vectors

    @property
    def is_positive(self) -> bool:
        return self._link.multiplies

    def empty_cells(self) -> Array | None:
        return (
            None
            if self.statistics is None
            else find_null_direction(self.data.design, self.statistics)
        )

    def outcomes(self, values: Values) -> GLMOutcomes:
        return GLMOutcomes.of(self._first, values)

    def under(self, groups: str) -> Self:
        model = copy(self)
        model._set(_first=self._first, data=self.data.under(groups))
        return model

    def deviations(self, fit: PointFit, count: int) -> Values:
        with working():
            return group_points.deviations(self._target_of(fit), fit, count)

    def unpooled(self, values: Values, group: str) -> Array | None:
        if self.data.design.formula.others:
            return None
        k, rows, contrasts = (
            list(self.group_variables).index(group),
            self.data.whole().rows,
            self._first.layout.contrasts,
        )
        variable = self.group_variables[group]
        outcomes = self.outcomes(values | {variable: 0 * values[variable]})
        eta = outcomes.linear(rows) - (0 if outcomes.centre is None else outcomes.centre)
        eta = contrasts.T @ eta.reshape(len(rows), -1).T
        found = group_points.unpooled(self._first, k, eta, np.ravel(outcomes.scales))
        return (contrasts @ found).swapaxes(1, 2).reshape(values[variable].shape[1:])

    def leverage(self, fit: PointFit) -> Array:
        """Return the diagonal of the hat matrix at a point fit, for one copy of each row."""
        return ridge.leverage(self._target_of(fit), fit.values)

    def ridge_penalty(self, fit: PointFit) -> float | None:
        """Return λ = alpha / beta at a MAP, for a ridge model."""
        return ridge.penalty(self.target, fit.values) if fit.estimator == "MAP" else None
