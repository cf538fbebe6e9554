"""A grouping's weights in predictions: each level's own, new ones, or their distribution."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from bayeslin.numerics.parallel import slices
from bayeslin.numerics.rows import Array, Indexed, Rows
from bayeslin.results.interface import Outcomes


@dataclass(frozen=True, eq=False)
class GroupDraws:
    """Draws of one grouping's weights (levels, coef, [label,] draws).

    Attributes
    ----------
    find_root
        Gives matrices M (draws, coef, coef) with M Mᵀ the covariance of a level's weights.
    contrasts
        Where each label has weights, the combinations (labels, contrasts) that have that prior.
    place
        Among the model's groupings, so that each draws other numbers.
    predictor
        Which of the family's linear predictors they enter.
    seed
        If there is none, all new levels share evenly spread quantiles, which suits a summary of
        each row by itself: it is smooth, and depends on no other row. Else each has its own.
    new_level_scale
        Multiplies a new level's weights, by draw. A point fit's finite differences need it.
    """

    weights: Array
    find_root: Callable[[], Array]
    contrasts: Array | None
    place: int
    predictor: int
    seed: int | None = None
    new_level_scale: Array | float = 1.0

    @cached_property
    def root(self) -> Array:
        """The result of ``find_root``."""
        return self.find_root()

    @property
    def shape(self) -> tuple[int, int, int]:
        """Of one level's standard variables: (coef, contrasts, draws)."""
        copies = 1 if self.contrasts is None else self.contrasts.shape[1]
        return self.weights.shape[1], copies, self.weights.shape[-1]

    def apart(self, rng: np.random.Generator) -> GroupDraws:
        """Return draws in which new levels are independent."""
        return replace(self, seed=int(rng.integers(2**63)))

    def by_label(self, b: Array) -> Array:
        """Turn weights (..., contrasts, draws) into each label's, or the one predictor's."""
        return b[..., 0, :] if self.contrasts is None else self.contrasts @ b

    def _from_standard(self, z: Array) -> Array:
        return self.by_label(np.einsum("dab,jbrd->jard", self.root, z)) * self.new_level_scale

    @cached_property
    def _shared(self) -> Array:
        grid = np.broadcast_to((np.arange(self.shape[2]) + 0.5) / self.shape[2], (1, *self.shape))
        return self._from_standard(
            ndtri(np.random.default_rng([1, self.place]).permuted(grid, axis=-1))
        )

    def _new(self, codes: Array) -> Array:
        if self.seed is None:
            return self._shared
        distinct, which = np.unique(codes, return_inverse=True)
        z = [
            np.random.default_rng([self.seed, -code]).standard_normal(self.shape)
            for code in distinct.tolist()
        ]
        return self._from_standard(np.array(z))[which]

    @cached_property
    def _covariance(self) -> Array:
        """The covariance of a level's weights, as (coef², draws)."""
        return np.einsum("dac,dbc->abd", self.root, self.root).reshape(-1, len(self.root))

    def compute_variance(self, values: Array) -> Array:
        """Return zᵀΣz for each row z of ``values``, as (rows, draws); one row if all are equal."""
        values = values[:1] if (values == values[:1]).all() else values
        products = (values[:, :, None] * values[:, None]).reshape(-1, len(self._covariance))
        return np.abs(variance := products @ self._covariance, out=variance)

    def add_to(self, eta: Array, rows: Indexed) -> None:
        """Add this grouping's share to the linear predictor (rows, [labels,] draws)."""
        if rows.is_integrated:  # whose mean is zero
            eta[np.isnan(rows.values).any(axis=1)] = np.nan
            return
        own = self.weights[np.maximum(rows.codes, 0)].astype(float, copy=False)
        if (unseen := rows.codes < 0).any():
            own[unseen] = self._new(rows.codes[unseen])
        eta += np.einsum("ia,ia...->i...", rows.values, own)

    def average(self, rows: Indexed, shares: Array) -> Array:
        """Return the mean over rows of this grouping's share of a single linear predictor."""
        codes, which = np.unique(rows.codes, return_inverse=True)
        sums = np.column_stack([np.bincount(which, shares * column) for column in rows.values.T])
        total = np.zeros(self.shape[2])
        for some in slices(len(codes), 200):
            self.add_to(
                eta := np.zeros((len(codes[some]), len(total))), Indexed(codes[some], sums[some])
            )
            total += eta.sum(axis=0)
        return total


class GroupedOutcomes(Outcomes):
    """Outcomes that may have group effects."""

    groups: tuple[GroupDraws, ...]

    def scale_new_levels(self, scale: Array) -> GroupedOutcomes:
        """Return outcomes in which a new level's weights are multiplied by ``scale``, by draw."""
        groups = tuple(replace(draws, new_level_scale=scale) for draws in self.groups)
        return replace(self, groups=groups)  # type: ignore[type-var]

    def compute_group_variance(self, rows: Rows, predictor: int = 0) -> Array | None:
        """Return the variance (rows or 1, draws) that integrated groupings add to a predictor."""
        variances = [
            draws.compute_variance(own.values)
            for draws, own in zip(self.groups, rows.groups, strict=False)
            if draws.predictor == predictor and own.is_integrated
        ]
        return sum(variances[1:], variances[0]) if variances else None

    @abstractmethod
    def integrate_mean_at(self, eta: Array, variance: Array) -> Array:
        """Return the expectation of `mean_at` when Normal(0, variance) is added to ``eta``."""

    @abstractmethod
    def log_likelihood_at(self, eta: Array, rows: Rows) -> Array:
        """Return log p(y | x) at these values of the linear predictor."""

    @abstractmethod
    def latent_variance(self, moments: Callable[[], tuple[Array, Array, Array]]) -> Array:
        """Return the noise's variance on the link's scale.

        ``moments`` gives the mean of the fitted means, their variance, and the outcomes' own.
        """

    @abstractmethod
    def typical(self) -> GroupedOutcomes:
        """Return one draw, with the family's parameters at their medians."""
