"""The parameter vector ``x``: the weights of each linear predictor, then the free log scales."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import JointPrior
from bayeslin.priors.gaps import centred_cutpoints
from bayeslin.priors.scales import Scale

if TYPE_CHECKING:
    from bayeslin.families import Family


class Layout:
    """Where each named parameter lies in ``x``.

    Attributes
    ----------
    contrasts, reads
        The weights (predictors, columns) are ``contrasts @ rows``, for rows that each have the
        prior, and zero where a predictor does not read a column. Most families have one of each.
    weights
        For each variable of weights, its dims and its place in that matrix.
    free
        The scales that are estimated: the family's, then the blocks'.
    places
        Which of the family's scales those first ones are.
    entries
        The blocks' scales that are reported as a vector, known or free, by its name.
    """

    def __init__(
        self, family: Family, classes: int, scales: Sequence[Scale], prior: JointPrior
    ) -> None:
        self.reads = prior.predictor == np.arange(len(family.predictors))[:, None]
        self.weights: dict[str, tuple[tuple[str, ...], tuple[Any, slice]]] = {}
        if family.contrasts:
            self.contrasts = family.contrasts(classes)
            if prior.size:
                self.weights["w"] = ("coef", "label"), np.s_[:, :]
        else:
            self.contrasts = np.ones((len(self.reads), 1))
            for k, name in enumerate(family.predictors):
                own, suffix = np.flatnonzero(self.reads[k]), f"_{name}" if k else ""
                if len(own):  # a predictor may have only group terms
                    self.weights[f"w{suffix}"] = (f"coef{suffix}",), np.s_[k, own[0] : own[-1] + 1]
        self.has_cutpoints = family.for_classes is not None
        if (
            self.has_cutpoints
        ):  # the intercept is minus their mean, and the family's scales are gaps
            self.weights = {"w": (("coef",), np.s_[0, 1:])} if prior.size > 1 else {}
        self.shape = len(self.contrasts), prior.size
        self.places = [j for j, scale in enumerate(scales) if scale.free]
        self.free = [scales[j] for j in self.places] + prior.free
        self.entries: dict[str, list[Scale]] = {}
        for scale in prior.scales:
            if scale.variable:
                self.entries.setdefault(scale.variable, []).append(scale)
        self.known = np.array([scale.typical for scale in scales])
        self.n_weights = len(self.contrasts) * prior.size
        self.size = self.n_weights + len(self.free)

    @property
    def gaps(self) -> int:
        """How many of the free scales, the first, are gaps between cutpoints."""
        return len(self.places) * self.has_cutpoints

    @property
    def of_blocks(self) -> Array:
        """Marks the free scales that belong to blocks."""
        return np.arange(len(self.free)) >= len(self.places)

    @property
    def scale_table(self) -> Array:
        """For compiled code: the family's scales, and below them their places in ``t``, or -1."""
        places = np.full(len(self.known), -1)
        places[self.places] = np.arange(len(self.places))
        return np.array([self.known, places], float)

    def by_predictor(self, rows: Array) -> Array:
        """Turn (..., contrasts, columns) into (..., predictors, columns)."""
        return rows if len(self.contrasts) == 1 else (self.contrasts @ rows) * self.reads

    def as_prior_sees(self, w: Array) -> Array:
        """Lay named predictors' weights (..., predictors, columns) end to end. Classes' stay."""
        return w.sum(axis=-2, keepdims=True) if len(self.reads) > 1 else w

    def join(self, w: Array, t: Array) -> Array:
        """Make ``x`` from weights (..., predictors, columns) and log scales."""
        w = w.reshape(*t.shape[:-1], -1)
        return np.concatenate([w, t], axis=-1) if self.free else w

    def split(self, x: Array) -> tuple[Array, Array]:
        """Undo `join`, as views."""
        w, t = x[..., : self.n_weights], x[..., self.n_weights :]
        return w.reshape(*x.shape[:-1], *self.shape), t

    def family_scales(self, t: Array) -> Array:
        """Return all of the family's scales, known and free."""
        scales = np.empty((*t.shape[:-1], len(self.known)))
        scales[:] = self.known
        scales[..., self.places] = np.exp(t[..., : len(self.places)])
        return scales

    def _named_weights(self, w: Array) -> dict[str, Array]:
        values = {}
        for name, (dims, place) in self.weights.items():
            own = w[:, *place]
            values[name] = own.swapaxes(1, 2).copy() if len(dims) > 1 else own
        return values

    def values(self, x: Array) -> dict[str, Array]:
        """Name parameter vectors (draws, x)."""
        w, t = self.split(x)
        values = self._named_weights(w)
        if self.has_cutpoints:
            values["cutpoints"] = centred_cutpoints(np.exp(t[:, : self.gaps])) - w[:, 0, :1]
        for scale, own in zip(self.free[self.gaps :], t.T[self.gaps :], strict=True):
            values[scale.name] = scale.reported(own)
            if scale.precision:
                values[scale.precision] = np.exp(-2 * own)
        return self._gathered(values, np.ones(len(x)))

    def _gathered(self, values: dict[str, Array], known: Array) -> dict[str, Array]:
        for name, scales in self.entries.items():
            own = [values.pop(s.name) if s.free else s.typical * known for s in scales]
            values[name] = np.column_stack(own)
        return values

    def each_scale(self, values: Mapping[str, Array]) -> dict[str, Array]:
        """Add the entries of vectors of scales, under their own names."""
        return dict(values) | {
            scale.name: own
            for name, scales in self.entries.items()
            for scale, own in zip(scales, values[name].T, strict=True)
        }

    def vectors(self, values: Mapping[str, Array]) -> Array:
        """Undo `values`."""
        values = self.each_scale(values)
        w, t = self.split(x := np.zeros((len(next(iter(values.values()))), self.size)))
        for name, (_, place) in self.weights.items():
            w[:, *place] = values[name].swapaxes(1, -1)
        if self.has_cutpoints:
            w[:, 0, 0] = -values["cutpoints"].mean(axis=1)
            t[:, : self.gaps] = np.log(np.maximum(np.diff(values["cutpoints"]), 1e-300))
        for j, scale in list(enumerate(self.free))[self.gaps :]:
            t[:, j] = scale.log_of(values[scale.name])
        return x

    def flattened(self, x: Array) -> Array:
        """Arrange parameter vectors as a fit's columns are."""
        return _side_by_side(self.values(x))

    def flattened_steps(self, x: Array, steps: Array) -> Array:
        """Do the same for small steps from ``x``, by d exp(k t) = k exp(k t) dt."""
        at, (w, t) = self.each_scale(self.values(x[None])), self.split(steps)
        moved = self._named_weights(w)
        if self.has_cutpoints:
            gaps = np.diff(at["cutpoints"]) * t[:, : self.gaps]
            moved["cutpoints"] = centred_cutpoints(gaps) - w[:, 0, :1]
        for scale, step in zip(self.free[self.gaps :], t.T[self.gaps :], strict=True):
            moved[scale.name] = at[scale.name] * (1 - scale.is_share * at[scale.name]) * step
            if scale.precision:
                moved[scale.precision] = -2 * at[scale.precision] * step
        return _side_by_side(self._gathered(moved, np.zeros(len(steps))))


def _side_by_side(values: Mapping[str, Array]) -> Array:
    return np.hstack([array.reshape(len(array), -1) for array in values.values()])
