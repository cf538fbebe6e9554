"""Predictions with intervals, summarised a block of rows at a time."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import expit, logsumexp, softmax

from bayeslin.design.data import Data
from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, one_of, warn
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.interface import Outcomes
from bayeslin.results.intervals import Interval
from bayeslin.results.passes import label_array, map_rows, new_rows, obs_coords
from bayeslin.tables import partitions
from bayeslin.tables.table import is_lazy

KINDS = ("mean", "observation", "linear")
STEP = 1e-4  # in sds, for the delta method
_PLUG_IN_GRID = 4000


def roles_for(kind: str) -> tuple[str, ...]:
    """Return what new rows must hold besides the predictors."""
    return (
        ("offset", "trials", "sigma")
        if one_of("kind", kind, KINDS) == "observation"
        else ("offset",)
    )


def given_for(kind: str, design: Design, offset: Any, trials: Any) -> dict[str, Any]:
    """Check the arrays that come with rows to predict."""
    given = design.given(offset=offset, trials=trials)
    if trials is not None and "trials" not in roles_for(kind):
        warn(
            f'trials= has no effect on the {kind} of one trial. For counts, use kind="observation".'
        )
    return given


def outcome_draws(outcomes: Outcomes, rows: Rows, u: Array) -> Array:
    """Return outcomes at the quantiles ``u``, with NaN for an incomplete row."""
    drawn = outcomes.quantile(rows, u)
    drawn[np.isnan(rows.trials)] = np.nan
    return drawn


def has_heavy_tail(draws: Array) -> bool:
    """Whether one of many draws (along the last axis) is over a tenth of their absolute sum."""
    if draws.shape[-1] < 200:
        return False
    return bool(((sizes := np.abs(draws)).max(axis=-1) > 0.1 * sizes.sum(axis=-1)).any())


def check_tail(means: Array, subject: str = "a new group") -> None:
    """Warn if the posterior mean of the ``means`` (…, draws) of ``subject`` is unstable."""
    if has_heavy_tail(means):
        warn(
            f"The mean of {subject} is unstable: so few levels leave room for a huge group_sd, "
            'and a few draws set the average. Its bounds hold. Quote those, use groups="none" for '
            "a typical group, or give group_sd a prior such as bl.HalfNormal(1)."
        )


@dataclass(frozen=True, eq=False)
class Summariser:
    """Gives each row's estimate and, if there is an ``interval``, its bounds.

    ``exact`` is the posterior predictive in closed form, where a model has one. ``nudged`` is a
    point moved by `STEP` sds along each axis of its Laplace approximation, and ``whole`` by one
    sd, which a predictor that is linear in the weights takes with less rounding. ``unseen`` takes
    the rows of new groups from a point fit, whose one draw could not average over their weights.
    """

    outcomes: Outcomes
    exact: Outcomes | None
    draws: int
    kind: str
    interval: Interval | None
    labels: list[Any] | None
    nudged: Outcomes | None = None
    whole: Outcomes | None = None
    unseen: Summariser | None = None

    @property
    def names(self) -> list[str]:
        """The variables that it gives."""
        return ["estimate", "lower", "upper"] if self.interval else ["estimate"]

    def through(self, view: Callable[[Outcomes], Outcomes], labels: list[Any] | None) -> Summariser:
        """Summarise another quantity, which ``view`` makes the mean."""
        nudged, unseen = (
            self.nudged and view(self.nudged),
            self.unseen and self.unseen.through(view, labels),
        )
        outcomes = view(self.outcomes)
        return replace(
            self, outcomes=outcomes, labels=labels, nudged=nudged, whole=None, unseen=unseen
        )

    @cached_property
    def _u(self) -> Array:
        """Evenly spread quantiles of the noise, one for each draw.

        All rows share them, so bands are smooth and no row depends on another or on a seed.
        """
        if self.draws == 1 and self.interval and self.interval.kind == "eti":
            return self.interval.tails[None]
        size = self.draws if self.draws > 1 else _PLUG_IN_GRID
        return (np.random.default_rng(0).permutation(size)[None] + 0.5) / size

    def _block(self, rows: Rows) -> Array:
        exact = self.exact if self.kind != "linear" else None
        source = exact if exact and not self.interval else self.outcomes
        values = source.linear(rows) if self.kind == "linear" else source.mean(rows)
        estimate = (exact.mean(rows) if exact else values).mean(axis=-1)
        if self.kind == "observation":
            estimate = (estimate.T * rows.trials).T
        if self.interval is None:
            return estimate[..., None]
        if self.nudged:
            return np.stack([estimate, *self._laplace_bounds(self.nudged, self.interval, rows)], -1)
        if self.kind == "observation":
            values = outcome_draws(self.outcomes, rows, self._u)
            if estimate.ndim == 2:  # whether each label comes up
                chosen = values[:, None] == np.arange(estimate.shape[1])[:, None]
                values = chosen + 0.0 * values[:, None]
        direct = self.kind == "observation" and self.draws == 1 and self.interval.kind == "eti"
        bounds = np.moveaxis(np.sort(values), -1, 0) if direct else self.interval.bounds(values)
        return np.stack([estimate, *bounds], axis=-1)

    def _laplace_bounds(self, nudged: Outcomes, interval: Interval, rows: Rows) -> Array:
        """Take the bounds on the linear predictor, or on each class's log odds, and map them."""
        within = nudged.find_range(rows) if self.kind == "mean" else None
        moved, step = (self.whole, 1.0) if self.whole and not within else (nudged, STEP)
        values = within.forward(moved.mean(rows)) if within else moved.linear(rows)
        eta, steps = np.split(values, [1], axis=-1)
        steps = np.where(np.isinf(eta), 0, steps - eta) / step
        to_mean = within.back if within else self.outcomes.mean_at
        if self.kind == "mean" and eta.ndim == 3 and not within:
            rivals = np.where(np.eye(eta.shape[1], dtype=bool), -np.inf, np.swapaxes(eta, 1, 2))
            steps -= softmax(rivals, axis=2) @ steps
            eta, to_mean = eta - logsumexp(rivals, axis=2, keepdims=True), expit
        bounds = eta + np.linalg.norm(steps, axis=-1, keepdims=True) * interval.critical_values
        # Sorted, since the probability of the first of two classes falls as the predictor rises.
        return np.moveaxis(np.sort(to_mean(bounds)) if self.kind == "mean" else bounds, -1, 0)

    def by_kind_of_row(self, function: Callable[[Summariser, Rows], Array], rows: Rows) -> Array:
        """Stack a function's results, taking ``unseen`` for the rows of new groups."""
        found = function(self, rows)
        if self.unseen and (new := rows.unseen).any():
            unseen = self.unseen
            found[new] = map_rows(lambda some: function(unseen, some), rows[new], unseen.draws)
        return found

    def __call__(self, rows: Rows) -> Array:
        """Return (rows, [labels,] variables)."""
        draws = self._u.size if self.kind == "observation" else self.draws
        draws = self.nudged.linear(rows[:1]).size or 1 if self.nudged else draws
        return map_rows(
            partial(self.by_kind_of_row, Summariser._block), rows, draws * len(self.labels or "1")
        )

    def _dataset(self, values: Any, coords: Any) -> xr.Dataset:
        dims = ("obs", "label")[: values.ndim - 1]
        variables = {name: (dims, values[..., j]) for j, name in enumerate(self.names)}
        attrs = {"kind": self.kind} | (self.interval.attrs if self.interval else {})
        result = xr.Dataset(variables, coords, attrs)
        if self.labels and len(dims) == 2:
            return result.assign_coords(label=label_array(self.labels))
        return (
            result.assign_attrs(event=str((self.labels or [])[1]))
            if len(self.labels or ()) == 2
            else result
        )

    def predict(self, data: Data, source: Any, given: Mapping[str, Any]) -> xr.Dataset:
        """Predict new rows, or else the training rows."""
        roles = roles_for(self.kind)
        if is_lazy(source):
            design = data.design.override_offset(given)
            pieces = partitions.split(source, design.columns(roles), given)
            return self._lazily(Data(design), pieces)
        if source is None and data.lazy:
            if given:
                raise BayeslinError("With offset= or trials=, pass the Dask table as data= too.")
            held = [(part.table, part.table.columns) for part in data.parts]
            return self._lazily(Data(data.design), [*held, *data.pieces])
        index, stretches = new_rows(data, source, roles, given)
        found, sample = [], None
        for rows in stretches:
            found.append((self(rows), unseen := rows.unseen))
            if (at_risk := unseen | rows.has_integrated_groups).any():
                sample = rows[np.flatnonzero(at_risk)[:50]]
        values, new = map(np.concatenate, zip(*found, strict=True))
        if sample is not None and self.kind != "linear":
            subject = "the population" if sample.has_integrated_groups else "a new group"
            check_tail(self.outcomes.mean(sample), subject)
        return marked(self._dataset(values, obs_coords(index)), data.design, new)

    def _partition(self, data: Data, source: Any, given: Mapping[str, Any]) -> Array:
        stretches = new_rows(data, source, roles_for(self.kind), given)[1]
        return np.concatenate([self(rows) for rows in stretches])

    def _lazily(self, data: Data, pieces: list[tuple[Any, Any]]) -> xr.Dataset:
        """Back the result by Dask. Only the partitions' lengths are computed now."""
        p = len(data.design.names)
        shape = self(Rows.plain(np.zeros((1, p)), np.zeros(1))).shape[1:]
        values, index = partitions.map_lazily(self._partition, data, pieces, shape)
        new = (
            partitions.map_lazily(_unseen, data, pieces, ())[0] > 0 if data.design.groups else None
        )
        return marked(self._dataset(values, {"index": ("obs", index)}), data.design, new)


def _unseen(data: Data, source: Any, given: Mapping[str, Any]) -> Array:
    return np.concatenate([1.0 * rows.unseen for rows in new_rows(data, source, (), given)[1]])


def marked[T: (xr.Dataset, xr.DataArray)](result: T, design: Design, new: Any) -> T:
    """Make a result say how it took the groups, and which rows were of new ones."""
    if not design.groups:
        return result
    return result.assign_coords(new_group=("obs", new)).assign_attrs(groups=design.mode)
