"""What all models share: how they take their rows, and how they are copied, shown and saved."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import replace
from functools import cached_property, partial
from inspect import signature
from typing import Any, ClassVar, Self, Unpack

import numpy as np
import xarray as xr

from bayeslin.design.data import MISSING, Arrays, Data, Part, RowOptions, take_in
from bayeslin.design.design import VECTORS, Design, vector_column
from bayeslin.design.response import Support
from bayeslin.errors import BayeslinError, listed, one_of, suggestion, warn
from bayeslin.formulas.evaluate import Functions
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array
from bayeslin.priors.scales import Line
from bayeslin.results.display import as_html, as_text
from bayeslin.results.interface import Predictive
from bayeslin.results.passes import obs_coords
from bayeslin.storage import records

type _Counts = tuple[int, float, int, int, int, int]
"""The rows in use, their weight, those left out as incomplete and weightless, and those censored
above and below."""


class Model(Predictive):
    """An immutable model that holds its data.

    Parameters
    ----------
    formula : str
        Such as ``"y ~ x + poly(z, 3) + group"``.
    data : table
        pandas, Polars, PyArrow or Dask, a dict of columns, or an xarray Dataset.
    weights : str or array, optional
        Frequency weights: weight 3 equals three copies of the row. Like ``offset`` and
        ``trials``, a column name, an expression such as ``"log(days)"``, or an array.
    offset : str or array, optional
        Added to the linear predictor.
    censored : str or array, optional
        For a `GLM`: 1 or True where the outcome is above ``y``, -1 where it is below, and else 0.
    missing : {"raise", "drop"}
        What to do with rows that lack a value in a column that the model uses.
    functions : dict, optional
        Row-wise functions that the formula may call, by name.
    """

    _exclusive: ClassVar[Mapping[str, tuple[str, ...]]] = {}
    """For `replace`: the options that fall away when another is given."""

    _takes_groups: ClassVar[bool] = False
    _newer_options: ClassVar[tuple[str, ...]] = ()  # than format 1
    _keeps_defaults = False  # in refits; see `borrow_defaults`
    options: Mapping[str, Any]
    statistics: Any
    defaults: Any
    _counts: _Counts

    def __init__(self, formula: Any, data: Any, **rows: Unpack[RowOptions]) -> None:
        self._build(formula, data, rows)

    def _build(self, formula: Any, data: Any, rows: Mapping[str, Any], **options: Any) -> None:
        self._set(options=deepcopy(options))
        self._refuse_unknown(rows, RowOptions.__annotations__)
        for role in VECTORS:
            if rows.get(role) is not None and role not in self._roles:
                raise BayeslinError(f"This {type(self).__name__} takes no {role}=.")
        if "trials" in self._roles and rows.get("trials") is None:
            raise BayeslinError("This family needs trials=: a column, an array or one number.")
        with working():
            rows = {**rows, "sigma": self._known_noise}
            held = take_in(
                formula, data, rows, self._support, options.get("event"), self._check_design
            )
            self._set(data=held)
            self._hold(held)
        self._check_used()

    def _check_design(self, design: Design) -> None:
        """Refuse what the design alone rules out, before any column is built."""
        name = type(self).__name__
        smooths, varying = design.smooths, design.varying  # which check their own limits
        if varying and not self._takes_groups:
            raise BayeslinError(
                f"{name} has no group effects such as (1 | g). Use LogisticRegression or "
                "SoftmaxRegression."
            )
        if design.formula.others and not self._takes_groups:
            raise BayeslinError(f"{name} takes one formula, with no semicolon.")
        if smooths and not self._takes_groups:
            raise BayeslinError(
                f"{name} has no penalised smooths. Use ns(x, df=...), or LogisticRegression or "
                "SoftmaxRegression."
            )

    def _set(self, **attributes: Any) -> None:
        vars(self).update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("A model is immutable. Use model.replace(...).")

    def _refuse_unknown(self, given: Mapping[str, Any], known: Any = ()) -> None:
        valid = [*self.options, *RowOptions.__annotations__]
        for name in given.keys() - {*known}:
            raise BayeslinError(
                f"{type(self).__name__} has no option {name!r}; it has {listed(valid, 20)}."
                + suggestion(name, valid)
            )

    def _hold(self, data: Data, earlier: Model | None = None) -> None:
        """Take rows and summarise them in one scan. They add to those of an ``earlier`` model."""
        found = data.scan_parts(partial(_count_and, self._summariser(data)))
        counts, fractions, summaries = map(list, zip(*found, strict=True))
        if earlier is not None:
            counts, summaries = [earlier._counts, *counts], [earlier.statistics, *summaries]
            data = earlier.data + data
            if (placed := data.placed_anew()) is not data:
                data, summaries = placed, placed.scan(self._summariser(placed))
        self._set(data=data, _counts=tuple(map(sum, zip(*counts, strict=True))))
        self._set(statistics=self._merge(summaries))
        self._set(defaults=self._measure())
        self._check_options()
        if any(fractions) and self.probabilistic:
            warn(
                "Some weights are fractional. They are frequency weights, counted as so many "
                "copies of the row, so with survey or inverse-probability weights the intervals "
                "are not design-based, and may be far too narrow or wide. For those, bootstrap "
                "the point estimate."
            )

    def _copy(self, **attributes: Any) -> Self:
        model = object.__new__(type(self))
        model._set(**(self.__getstate__() | attributes))
        return model

    def __getstate__(self) -> dict[str, Any]:
        return {k: vars(self)[k] for k in ("options", "data", "statistics", "defaults", "_counts")}

    @property
    @abstractmethod
    def _support(self) -> Support:
        """What the response may hold."""

    @property
    def _roles(self) -> tuple[str, ...]:
        """The vectors that the model takes."""
        return ("weights",)

    @property
    def _known_noise(self) -> str | None:
        """The column or expression that the options give as each row's noise."""
        return None

    @abstractmethod
    def _summariser(self, data: Data) -> Callable[[Any], Any]:
        """Return the function that reduces one partition's rows."""

    @abstractmethod
    def _merge(self, summaries: list[Any]) -> Any:
        """Combine the partitions' summaries."""

    def _measure(self) -> Any:
        """Return what the default priors take from the data."""
        return None

    @abstractmethod
    def _check_options(self) -> None:
        """Refuse bad options now, rather than at the first fit."""

    def _check_used(self) -> None:
        """Refuse options that have nothing to act on. A saved model may still have them."""

    @abstractmethod
    def _story(self) -> list[Line]:
        """Return the generative story, as lines of (name, relation, expression, note)."""

    @classmethod
    def from_arrays(cls, X: Any, y: Any, intercept: bool = True, **options: Any) -> Self:
        """Build the model from an array or table ``X`` (rows, columns) and a response ``y``.

        An array's columns are named ``x0``, ``x1`` and so on. Other options are the constructor's.

        Examples
        --------
        >>> X = penguins[["flipper_length_mm", "bill_depth_mm"]].to_numpy()
        >>> bl.LinearRegression.from_arrays(X, penguins["body_mass_g"]).coords["coef"]
        ['Intercept', 'x0', 'x1']
        """
        return cls(Arrays(y, bool(intercept)), X, **options)

    def replace(self, **options: Any) -> Self:
        """Return a model of the same data with other options, as in ``model.replace(alpha=10)``.

        Its default priors are set anew, and under other weights so are its transforms.
        """
        self._refuse_unknown(options, [*self.options, *RowOptions.__annotations__])
        rows = {name: options.pop(name) for name in RowOptions.__annotations__ if name in options}
        changed = [name for name, value in options.items() if value is not None]
        dropped = {other: None for name in changed for other in self._exclusive.get(name, ())}
        model = self._copy(options={**self.options, **dropped, **deepcopy(options)})
        if rows.keys() == {"missing"}:  # which matters only for rows to come
            missing = one_of("missing", rows.pop("missing"), MISSING)
            model._set(data=replace(self.data, design=replace(self.data.design, missing=missing)))
        if (
            rows
            or model._support != self._support
            or "event" in options
            or model._known_noise != self._known_noise
        ):
            model._rebuild(rows)
        elif options.keys() & {"family", "link", "zeros"}:
            model._check_design(self.data.design)
            with working():
                model._hold(self.data)
        else:
            if options and self.statistics is not None:  # the defaults depend on the other priors
                model._set(defaults=model._measure())
            model._check_options()
            model._check_used()
        return model

    def _rebuild(self, rows: dict[str, Any]) -> None:
        """Learn the design anew from the rows that are held, under other row options."""
        design, table = self.data.design, self.data.whole().table
        incomplete, weightless = self._counts[2:4]
        if weightless and "weights" in rows:
            raise BayeslinError(
                f"The model left out {weightless:,} rows of weight 0, so it cannot take "
                "other weights. Build a new model from the table."
            )
        kept = {role: source for role, source in design.vectors.items() if role in self._roles}
        rows = {"missing": design.missing, "functions": design.functions, **kept, **rows}
        try:
            self._build(design, table, rows, **self.options)
        except BayeslinError as error:
            raise BayeslinError(
                f"{error} (A model keeps only the rows and columns that it uses. For others, build "
                "a new model from the table.)"
            ) from None
        gone = np.add(self._counts[2:4], (incomplete, weightless)).tolist()
        self._set(_counts=(*self._counts[:2], *gone, *self._counts[4:]))

    def update(
        self,
        new_rows: Any,
        y: Any = None,
        *,
        weights: Any = None,
        offset: Any = None,
        trials: Any = None,
        censored: Any = None,
    ) -> Self:
        """Return the model after more rows.

        It is the model of all rows: default priors, and bases that are placed on the rows' range,
        are set anew. Priors that you wrote, ``center``, ``scale`` and the levels stay as they were,
        but new groups join the old ones.
        A model from arrays takes ``update(X, y)``.

        Examples
        --------
        >>> model = bl.LinearRegression("body_mass_g ~ flipper_length_mm", penguins[:100])
        >>> model.update(penguins[100:]).n_rows
        333
        """
        design = self.data.design
        if self.statistics is None:
            self.data.require_rows()
        if design.placed and not (self.data.parts or self.data.pieces):
            raise BayeslinError(
                f"To span the range of all rows, {listed(design.placed)} needs the earlier ones, "
                "and the fit was saved without them. Build the model again from all rows."
            )
        given = design.given(
            y, training=True, weights=weights, offset=offset, trials=trials, censored=censored
        )
        model = self._copy()
        with working():
            model._hold(Data.read(design, new_rows, given), earlier=self)
        return model

    def _reweighted(self, frequency: Array) -> Self:
        """Return the model under the same design, with other frequencies of its rows."""
        table, rows, _ = self.data.whole()
        part = Part(table, replace(rows, frequency=frequency)).take(frequency > 0)
        rows = replace(part.rows, dense=np.asfortranarray(part.rows.dense))
        data = Data(self.data.design, (Part(part.table, rows),))
        model = self._copy(data=data, statistics=self._merge(data.scan(self._summariser(data))))
        if not self._keeps_defaults:
            model._set(defaults=model._measure())
        return model

    def borrow_defaults(self, other: Any) -> Self:
        return self._copy(defaults=other.__getstate__()["defaults"], _keeps_defaults=True)

    @property
    def formula(self) -> str:
        """The formula as written."""
        return self.data.design.formula.text

    @property
    def n_rows(self) -> int:
        """The number of training rows."""
        return self._counts[0]

    @property
    def n_copies(self) -> float:
        return self._counts[1]

    @property
    def design_matrix(self) -> xr.DataArray:
        """A copy of Φ, over ``obs`` and ``coef``."""
        table, rows, _ = self.data.whole()
        matrix = xr.DataArray(rows.X.copy(), {"coef": self.data.design.names}, ("obs", "coef"))
        return matrix.assign_coords(obs_coords(table.index)).rename("design_matrix")

    @cached_property
    def facts(self) -> dict[str, str]:
        design, (rows, weight, dropped, weightless, above, below) = self.data.design, self._counts
        facts = {"formula": self.formula, "rows": f"{rows:,}"}
        if "weights" in design.vectors:
            facts["rows"] += f", of total weight {weight:,.10g}"
        if dropped:
            facts["rows"] += f" ({dropped:,} dropped for missing values)"
        if weightless:
            facts["rows"] += f" ({weightless:,} of weight 0 left out)"
        for role, source in design.vectors.items():
            facts[role] = "an array" if source.text == vector_column(role) else source.text
        if "censored" in design.vectors:
            sides = f"{above:,} rows on the right, {below:,} on the left"
            facts["censored"] += f" ({sides}, {rows - above - below:,} observed)"
        if design.groups:
            facts["groups"] = ", ".join(
                f"{k} ({len(v):,} levels)" for k, v in design.groups.items()
            )
        if self.labels:
            facts["labels"] = listed(self.labels, 12)
        return facts | ({} if self.event is None else {"event": repr(self.event)})

    def __repr__(self) -> str:
        return as_text(type(self).__name__, self.facts, self._story())

    def _repr_html_(self) -> str:
        return as_html(type(self).__name__, self.facts, self._story())

    def _arrays(self) -> dict[str, Array]:
        """Return what predictions and the printed priors need when the rows are gone."""
        return {}

    def _restore(self, arrays: Mapping[str, Array]) -> None:
        """Undo `_arrays`."""

    def record(self, rows: bool) -> tuple[dict[str, Any], dict[str, Array]]:
        table, arrays = records.table_record(self.data.whole().table) if rows else (None, {})
        entry = {
            "class": next(
                c.__name__ for c in type(self).__mro__ if c.__module__.startswith("bayeslin")
            ),
            "options": {name: records.to_json(value) for name, value in self.options.items()},
            "design": records.design_record(self.data.design),
            "counts": self._counts,
            "table": table,
        }
        return entry, arrays | self._arrays()

    @classmethod
    def from_record(
        cls, entry: Mapping[str, Any], arrays: Mapping[str, Array], functions: Functions
    ) -> Self:
        """Undo `record`."""
        model = object.__new__(cls)
        newer = (name for name in cls._newer_options if name in signature(cls).parameters)
        model._set(
            options=dict.fromkeys(newer)
            | {name: records.from_json(value) for name, value in entry["options"].items()}
        )
        design = records.design_from_record(entry["design"], model._support, functions)
        model._set(data=Data(design), statistics=None, defaults=None)
        if entry["table"] is not None:
            table = design.complete_rows(records.table_from_record(entry["table"], arrays))[0]
            data = Data(design, (Part.of(design, table),))
            model._set(data=data, statistics=model._merge(data.scan(model._summariser(data))))
        rows, weight, *rest = list(entry["counts"])  # of which format 1 has no censored rows
        model._set(_counts=(int(rows), float(weight), *map(int, [*rest, 0, 0][:4])))
        model._restore(arrays)
        model._check_options()
        return model


def _count_and(summarise: Callable[[Any], Any], part: Part) -> tuple[_Counts, bool, Any]:
    weights = part.rows.frequency
    fractional = bool((np.rint(weights) != weights).any())
    above, below = (int(np.sum(part.rows.censored == side)) for side in (1, -1))
    return (
        (len(weights), float(weights.sum()), *part.dropped, above, below),
        fractional,
        summarise(part.rows),
    )
