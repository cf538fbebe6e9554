"""A fit's parameter values, and the names by which users pick them."""

from collections.abc import Sequence
from copy import copy
from itertools import batched, chain, product
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin.errors import BayeslinError, choose, listed, suggestion
from bayeslin.results.interface import Predictive, Values
from bayeslin.results.passes import label_array
from bayeslin.tables.table import plain_level


class Parameters:
    """A model's ``values``, in chains of some ``shape``. That of a point is empty."""

    reference: Any = None

    def __init__(
        self, model: Predictive, method: str, values: Values, shape: tuple[int, ...]
    ) -> None:
        self.model: Any = model
        self.method, self.values, self.shape = method, values, shape
        for array in values.values():
            array.flags.writeable = False

    @property
    def size(self) -> int:
        """The number of draws; 1 for a point."""
        return int(np.prod(self.shape))

    @property
    def width(self) -> int:
        """How many values one row's predictions take."""
        return self.size * len(self.model.labels or "1")

    def labelled(self, values: Values, shape: tuple[int, ...]) -> xr.Dataset:
        """Label parameter values, with the dims ``chain`` and ``draw`` if ``shape`` has them."""
        lead = ("chain", "draw")[: len(shape)]
        dims = {name: self.model.dims.get(name, ()) for name in values}
        used = {dim for own in dims.values() for dim in own}
        coords = {d: label_array(v) for d, v in self.model.coords.items() if d in used}
        variables = {
            name: ((*lead, *dims[name]), array.reshape((*shape, *array.shape[1:])))
            for name, array in values.items()
        }
        return xr.Dataset(variables, dict(zip(lead, map(np.arange, shape), strict=True)) | coords)

    def for_arviz(self, shape: tuple[int, ...]) -> xr.Dataset:
        """Label the parameters for ArviZ, whose summary reserves the dimension name ``label``.

        The dimension is ``class`` instead, and ``.sel(label=...)`` still works.
        """
        group = self.labelled(self.values, shape)
        if "label" not in group.dims:
            return group
        labels = group["label"].values
        labels = labels.astype(str) if labels.dtype == object else labels  # which netCDF can hold
        return group.rename(label="class").assign_coords(
            {"class": labels, "label": ("class", labels)}
        )

    def for_pymc(self) -> xr.Dataset:
        """Add the PyMC model's other random variables, which it would else draw from the prior."""
        draws = self.for_arviz(self.shape)
        return draws.assign(self.model.pymc_variables(draws))

    @property
    def params(self) -> xr.Dataset:
        """The parameters; those of a posterior have the dims ``chain`` and ``draw``."""
        return self.labelled(self.values, self.shape)

    def __getitem__(self, name: str) -> xr.DataArray:
        """Return a variable, a coefficient, a term or one parameter, as in ``post["x"]``.

        A variable such as ``sigma`` comes before a column of that name, which is ``"w[sigma]"``.
        """
        if not isinstance(name, str) or name.startswith("~"):
            raise BayeslinError(f'A fit takes one name, as in post["x"]; got {name!r}.')
        if name in self.values:
            return self.labelled({name: self.values[name]}, self.shape)[name]
        own = [c.name for c in self.model.weights.get("w", []) if name in (c.name, c.term)]
        if own:
            return self["w"].sel(coef=name if name in own else own, drop=True).rename(name)
        flat = self.flat(name)
        found = self.labelled({name: flat.to_numpy()[:, 0]}, self.shape)[name]
        if flat.shape[1] > 1:
            raise BayeslinError(f"{name!r} is several variables. Use group_weights(group).")
        return found

    __iter__ = None  # which Python would else make up from the line above

    def against(self, reference: Any) -> Self:
        """Return the fit with each class's weights measured against those of one class."""
        if reference is None:
            return self
        labels = self.model.labels if self.model.has_class_weights else None
        if labels is None:
            raise BayeslinError(
                "reference= needs a fit that has weights w for several classes. A factor's "
                "baseline is set in the formula, as in C(g, contr.treatment('b')), and a binary "
                "model's event by event=."
            )
        if plain_level(reference) not in labels:
            raise BayeslinError(
                f"reference must be one of {listed(labels, 20)}; got {reference!r}."
            )
        fit, k = copy(self), labels.index(plain_level(reference))
        weights = self.model.weight_variables
        fit.values = self.values | {n: self.values[n] - self.values[n][..., [k]] for n in weights}
        fit.reference = labels[k]
        return fit

    def group_weights(self, group: str) -> xr.DataArray:
        """Return how each level's weights differ from ``w``, over ``level`` and ``coef``.

        Examples
        --------
        >>> post = bl.LinearRegression("body_mass_g ~ sex + (1 | island)", penguins).sample()
        >>> post.group_weights("island").dims
        ('chain', 'draw', 'level', 'coef')
        """
        if not (variables := self.model.group_variables):
            raise BayeslinError("The model has no group effects, such as (1 | g).")
        name = choose("group", group, variables)
        weights = self.labelled({name: self.values[name]}, self.shape)[name]
        return weights.rename(dict(zip(self.model.dims[name], ("level", "coef"), strict=False)))

    def variables(self, var_names: str | Sequence[str] | None = None) -> list[str]:
        """List the variables to show. Levels' weights and local scales come only if named."""
        names = [var_names] if isinstance(var_names, str) else list(var_names or [])
        asked = {str(name).removeprefix("~").partition("[")[0] for name in names}
        hidden = [
            v
            for v in self.model.group_variables.values()
            if not asked & {v.partition("[")[0], "group_weights"}
        ]
        hidden += [] if "local_scale" in asked else ["local_scale"]
        return [name for name in self.values if name not in hidden]

    def _names(self, var_names: str | Sequence[str] | None = None) -> dict[str, list[str]]:
        """List the parameters of each variable, named as in ArviZ."""
        coords, dims, names = self.model.coords, self.model.dims, {}
        for name in self.variables(var_names):
            axes = [map(str, coords[dim]) for dim in dims.get(name, ())]
            names[name] = [f"{name}[{', '.join(at)}]" if at else name for at in product(*axes)]
        return names

    def weights_by_name(self) -> dict[str, list[str]]:
        """List the parameters of each coefficient and of each term."""
        found: dict[str, list[str]] = {}
        names = self._names()
        for variable, coefficients in self.model.weights.items():
            each = batched(names[variable], len(names[variable]) // len(coefficients), strict=True)
            for coefficient, own in zip(coefficients, each, strict=True):
                for name in {coefficient.name, coefficient.term}:
                    found.setdefault(name, []).extend(own)
        return found

    def known(self, names: Sequence[str]) -> dict[str, list[str]]:
        """List the parameters that each valid name stands for; at least those of these names."""
        variables = self._names(names)
        each = {name: [name] for own in variables.values() for name in own}
        if levels := [v for v in self.model.group_variables.values() if v in variables]:
            variables["group_weights"] = [name for v in levels for name in variables[v]]
        if all(str(name).removeprefix("~") in variables for name in names):
            return each | variables
        return each | self.weights_by_name() | variables

    def chosen(self, var_names: str | Sequence[str] | None) -> list[str]:
        """Look up variables, terms, coefficients and parameters. ``"~name"`` leaves one out.

        The weights that bend a smooth mean nothing one by one, and come only if they are named.
        """
        names = [var_names] if isinstance(var_names, str) else list(var_names or [])
        known = self.known(names)
        for name in names:
            if name not in known and str(name).removeprefix("~") not in known:
                valid = [*self.values, *sorted(self.weights_by_name())]
                raise BayeslinError(
                    f"There is no variable or term {name!r}; the fit has {listed(valid, 20)}."
                    + suggestion(name, valid)
                )
        wanted = [own for name in names if name in known for own in known[name]]
        unwanted = {own for name in names if name not in known for own in known[name[1:]]}
        if not wanted:
            wanted, smooths = (
                list(chain(*self._names(names).values())),
                self.model.data.design.smooths,
            )
            by_term = self.weights_by_name() if smooths else {}
            unwanted.update(*(by_term[smooth.term] for smooth in smooths))
        if self.reference is not None:  # whose weights are zero
            own = self.model.labels.index(self.reference), None, len(self.model.labels)
            unwanted |= set(self._names().get("w", [])[slice(*own)])
        return [name for name in dict.fromkeys(wanted) if name not in unwanted]

    def flat(self, var_names: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return a row for each draw and a column for each parameter, named as in ArviZ.

        ``var_names`` picks variables such as ``"sigma"``, or terms and coefficients by their names.
        The levels' weights come on request: ``"w|g"`` for one grouping, or ``"group_weights"``.
        """
        names = self._names(var_names)
        columns = [self.values[name].reshape(self.size, -1) for name in names]
        table = pd.DataFrame(np.hstack(columns), columns=list(chain(*names.values())))
        return (
            table if var_names is None and self.reference is None else table[self.chosen(var_names)]
        )

    def shown(self, var_names: str | Sequence[str] | None = None) -> pd.DataFrame:
        """Return the columns of `flat` that a summary has."""
        return self.flat(
            self.chosen(None) if var_names is None and self.model.data.design.smooths else var_names
        )

    def ratios(self, var_names: str | Sequence[str] | None) -> list[str]:
        """Look up the weights to show as ratios; by default all."""
        chosen, weights = self.chosen(var_names), set(self._names().get("w", []))
        named = [var_names] if isinstance(var_names, str) else var_names or []
        if others := [n for n in named if n[:1] != "~" and weights.isdisjoint(self.chosen(n))]:
            raise BayeslinError(f"exp=True is for weights, and not for {listed(others)}.")
        return [name for name in chosen if name in weights]

    def exponentiate(self, weights: Any) -> Any:
        """Turn values of the weights into values of `ratio`."""
        return np.exp(self.model.ratio_sign * weights)

    @property
    def ratio(self) -> str:
        """What `exponentiate` gives."""
        if self.model.ratio is None:
            raise BayeslinError(
                "exp=True gives ratios, which need a logit or log link, or a response log(y). For "
                "changes in the mean, use bl.effects."
            )
        return str(
            self.model.ratio if self.reference is None else f"odds ratio against {self.reference}"
        )
