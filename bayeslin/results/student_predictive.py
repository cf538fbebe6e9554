"""The classical prediction interval of a least-squares fit."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.interface import Outcomes
from bayeslin.results.intervals import REAL
from bayeslin.results.passes import map_rows


@dataclass(frozen=True, eq=False)
class StudentPredictive(Outcomes):
    """Outcomes with the quantiles eta + t(dof) √(residual_sd² + se(eta)²), on the link's scale.

    ``point`` binds the MLE. ``shifted`` binds it and then one standard error along each of its
    ``axis_count`` axes.
    """

    point: Outcomes
    shifted: Outcomes
    axis_count: int
    residual_sd: float
    dof: float

    def linear(self, rows: Rows) -> Array:
        return self.point.linear(rows)

    def mean(self, rows: Rows) -> Array:
        return self.point.mean(rows)

    def _compute_standard_error(self, rows: Rows) -> Array:
        eta = self.shifted.linear(rows)
        return np.linalg.norm(eta[:, 1:] - eta[:, :1], axis=1, keepdims=True)

    def quantile(self, rows: Rows, u: Array) -> Array:
        standard_error = map_rows(self._compute_standard_error, rows, self.axis_count)
        half_width = np.hypot(self.residual_sd, standard_error) * stdtrit(self.dof, u)
        return (self.point.range or REAL).back(self.linear(rows) + half_width)
