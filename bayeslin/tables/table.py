"""Any table that a user holds, read into three kinds of column: float, bool and coded."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
import xarray as xr
from pandas.api import types

from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.numerics.rows import Array, has_nan, matrices

type Level = str | int | float | bool

_NUMBERS = {"integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty"}
_DATES = {"datetime64", "datetime", "date", "timedelta64", "timedelta", "time", "period"}


@dataclass(frozen=True, eq=False)
class Coded:
    """A categorical column: positions in ``levels``, with -1 for a missing value.

    ``declared`` says that the levels' order is the user's own, and ``ordered`` that it is a
    ranking. It also holds what a NumPy array
    cannot: truth values with gaps, and integers too large for a float.
    """

    codes: Array
    levels: list[Level]
    declared: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, which: slice | Array) -> Coded:
        return Coded(self.codes[which], self.levels, self.declared, self.ordered)

    @property
    def is_number(self) -> bool:
        """Whether it holds numbers or truth values that the user did not declare as categories."""
        return not self.declared and not any(isinstance(level, str) for level in self.levels)

    def copy(self) -> Coded:
        """Return itself: codes are never the caller's own array."""
        return self


type Column = Array | Coded


def plain_level(value: Any) -> Level:
    """Make a level a built-in value, so that 2, 2.0 and a NumPy 2 are one level."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        return int(value) if float(value).is_integer() else float(value)  # type: ignore[arg-type]
    return str(value)


def as_coded(column: Column) -> Coded:
    """Treat any column's distinct values as levels."""
    if isinstance(column, Coded):
        return column
    if len(column):  # two values, as a binary response has, need no hash table
        other = column != column[0]
        second = column[other.argmax()]
        if other.any() and ((column == second) == other).all() and not np.isnan(column[0]):
            return Coded(other.astype(np.intp), [plain_level(column[0]), plain_level(second)])
    codes, uniques = pd.factorize(column)
    return Coded(codes, [plain_level(value) for value in uniques])


def is_missing(column: Column) -> Array:
    """Mark the missing values."""
    return column.codes < 0 if isinstance(column, Coded) else np.isnan(column)


def date_error(name: str, kind: str = "date") -> BayeslinError:
    """Say how a temporal column becomes a number. ``kind`` is as `infer_dtype` names it."""
    column = f"df[{name!r}]"
    if kind.startswith("timedelta"):
        unit, code = "days", f"pd.to_timedelta({column}) / pd.Timedelta(days=1)"
    elif kind == "time":
        unit = "hours since midnight"
        code = f"pd.to_timedelta({column}.astype(str)) / pd.Timedelta(hours=1)"
    else:
        unit, dates = "days since a fixed date", column + ".dt.start_time" * (kind == "period")
        code = f"(pd.to_datetime({dates}, utc=True) - pd.Timestamp('2020-01-01', tz='UTC')).dt.days"
    content = "durations" if kind.startswith("timedelta") else "dates or times"
    return BayeslinError(
        f"Column {name!r} holds {content}. Make it a number first, such as the {unit}: {code}."
    )


def _coded(codes: Array, values: Iterable[Any], declared: bool) -> Coded:
    """Merge values that make the same level, and count blank text as missing."""
    levels = [plain_level(value) for value in values]
    kept = list(dict.fromkeys(level for level in levels if str(level).strip()))
    position = {level: i for i, level in enumerate(kept)}
    return Coded(np.array([*(position.get(v, -1) for v in levels), -1])[codes], kept, declared)


def _beyond_floats(values: Array) -> bool:
    """Whether neighbouring integers of this size would round to one float."""
    return (
        bool(len(values)) and max(np.fmax.reduce(values), -float(np.fmin.reduce(values))) >= 2**53
    )


def _day_or_time(value: Any) -> Any:
    """Write a date alike, whichever type holds it."""
    return str(value).removesuffix(" 00:00:00") if isinstance(value, datetime) else value


def read_column(name: str, values: Any, is_label: bool = False) -> Column:
    """Read one column. A float column may share the caller's memory. A label may be a date."""
    if isinstance(values, Coded):
        return values
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "fiub":
        array = values.to_numpy() if isinstance(values, pd.Series) else values  # the faster way
        if dtype.kind in "fb" or not _beyond_floats(array):
            return np.asarray(array, bool if dtype.kind == "b" else float)
    series = pd.Series(values)
    if isinstance(dtype, pd.ArrowDtype) and str(dtype).startswith("dictionary"):
        series = series.array.__arrow_array__().to_pandas()
    if isinstance(series.dtype, pd.CategoricalDtype):
        levels = map(_day_or_time, series.cat.categories) if is_label else series.cat.categories
        return replace(
            _coded(series.cat.codes.to_numpy(), levels, True), ordered=series.cat.ordered
        )
    kind = types.infer_dtype(series.dropna() if types.is_object_dtype(dtype) else series)
    if kind in _DATES or dtype.kind in "mM":
        if not is_label:
            raise date_error(name, "timedelta" if dtype.kind == "m" else kind)
        codes, uniques = pd.factorize(series)
        return _coded(codes, map(_day_or_time, uniques), declared=False)
    if kind == "boolean" and not series.hasnans:
        return series.to_numpy(bool)
    if kind in _NUMBERS and kind != "boolean":
        numbers = series.to_numpy(float, na_value=np.nan)
        if kind in ("floating", "empty") or not _beyond_floats(numbers):
            return numbers
    if kind == "complex" or not all(map(types.is_scalar, series.head(100))):
        raise BayeslinError(f"Column {name!r} must hold one real number or label in each row.")
    codes, uniques = pd.factorize(series)
    return _coded(codes, uniques, declared=False)


@dataclass(frozen=True, eq=False)
class Table:
    """Named columns, and the row labels that results carry."""

    columns: dict[str, Column]
    index: pd.Index

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, which: slice | Array) -> Table:
        return Table({name: c[which] for name, c in self.columns.items()}, self.index[which])

    def completed(self, keep: Array) -> Table:
        """Keep complete rows, in which truth values are plain again."""

        def plain(column: Column) -> Column:
            if (
                isinstance(column, Coded)
                and column.is_number
                and {*map(type, column.levels)} == {bool}
            ):
                return np.array(column.levels)[column.codes]
            return column

        kept = self[keep]
        return Table({name: plain(column) for name, column in kept.columns.items()}, kept.index)

    def suspects(self) -> list[str]:
        """List the columns that may lack a value, in one fast pass."""
        numbers = {name: c for name, c in self.columns.items() if not isinstance(c, Coded)}
        clean: set[str] = set()
        for names, matrix in matrices(numbers):
            clean.update(() if has_nan(matrix) else names)
        return [name for name in self.columns if name not in clean]

    def missing(self, names: Iterable[str]) -> Array:
        """Mark the rows that lack a value in any of these columns."""
        found = np.zeros(len(self), bool)
        for name in names:
            found |= is_missing(self.columns[name])
        return found

    def rows_named(self, marked: Array) -> str:
        """Count and name marked rows, for a message."""
        count = int(marked.sum())
        shown = listed(self.index[marked][:5].tolist()) + (", …" if count > 5 else "")
        return f"{count:,} row{'s' * (count != 1)} (index {shown})"


def _keys(data: Mapping | pd.DataFrame) -> list[Any]:
    return data.columns.tolist() if isinstance(data, pd.DataFrame) else list(data)


def _pandas_metadata(data: Any) -> Any:
    """Return what an Arrow table remembers of the DataFrame that it was: index and categories."""
    return data.schema.pandas_metadata if hasattr(data, "column_names") else None


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask table, array or delayed value."""
    return type(data).__module__.split(".")[0] in ("dask", "dask_expr")


def column_names(data: Any) -> list[str]:
    """List a table's columns without reading them."""
    if isinstance(data, Table):
        return list(data.columns)
    if is_lazy(data) and hasattr(data, "columns"):
        return [str(name) for name in data.columns]
    if isinstance(data, xr.Dataset):
        return [str(name) for name in data.data_vars] + [str(name) for name in data.coords]
    if isinstance(data, Mapping | pd.DataFrame):
        return list(map(str, _keys(data)))
    if from_pandas := _pandas_metadata(data):
        return [name for name in data.column_names if name not in from_pandas["index_columns"]]
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame | nw.LazyFrame):
        return frame.collect_schema().names()
    if isinstance(data, pd.Series):
        raise BayeslinError("data must be a table, not a Series. For one row, use df.iloc[[i]].")
    raise BayeslinError(
        "data must be a pandas, Polars, PyArrow or Dask table, a dict of columns or an xarray "
        f"Dataset; got {type(data).__name__}. For arrays, use from_arrays(X, y)."
    )


def require_columns(needed: Iterable[str], present: Sequence[str]) -> None:
    """Refuse a table that lacks a needed column, with the likely cause."""
    counts = Counter(present)
    for name in needed:
        if counts[name] > 1:
            raise BayeslinError(f"The table has {counts[name]} columns named {name!r}. Rename one.")
        if counts[name]:
            continue
        hint = suggestion(name, present)
        if any(name in other and set(other) & set(";\t|") for other in present):
            hint = " The file seems to use another separator: read it with sep=';' or the like."
        elif not hint and any(
            c.startswith("Unnamed: ") or (len(present) == 1 and " " in c) for c in present
        ):
            hint = " If the file has title rows above its header, read it with skiprows=."
        raise BayeslinError(
            f"The table has no column {name!r}; it has {listed(present, 12)}.{hint}"
        )


def _refuse_shifted(data: pd.DataFrame) -> None:
    """Refuse what pandas makes of a file whose rows, but not its header, end in a separator.

    It takes the first column for an index, moves the rest left, and leaves the last one empty.
    A real index of row labels has no fractions and no repeats, or else it has a name.
    """
    index = data.index
    if index.name is None and index.nlevels == 1 and index.dtype.kind in "fiO" and data.size:
        unlike_labels = index.dtype.kind == "f" or (not index.is_unique and index[0] != 0)
        if unlike_labels and data.dtypes.iloc[-1].kind == "f" and data.iloc[:, -1].isna().all():
            raise BayeslinError(
                f"The columns seem to be shifted: the index holds data and {data.columns[-1]!r} is "
                "empty, as when a file's rows end in a separator. Read it with index_col=False, or "
                "if the table is right, drop the empty column."
            )


def _as_series(column: nw.Series) -> pd.Series:
    """Convert a Polars or Arrow column. Unordered categories come in the order of appearance."""
    if column.dtype in (nw.Int128, nw.UInt128) or (
        column.dtype.is_integer() and column.null_count()
    ):
        return pd.Series(column.to_list(), dtype=object)  # which keeps every digit
    series = column.to_frame().to_pandas()[column.name]  # a lone Series would lose its categories
    if column.dtype != nw.Categorical or nw.is_ordered_categorical(column):
        return series
    levels = series.cat.categories
    numeric = types.is_numeric_dtype(levels)
    return series.cat.reorder_categories(levels.sort_values()) if numeric else series.astype(object)


def _native_columns(data: Any, names: Sequence[str]) -> tuple[dict[str, Any], pd.Index | None]:
    if isinstance(data, Table):
        return dict(data.columns), data.index
    if isinstance(data, xr.Dataset):
        data = data[list(names) or column_names(data)[:1]].to_dataframe()
        data = data.assign(**{n: data.index.get_level_values(n) for n in names if n not in data})
    elif from_pandas := _pandas_metadata(data):
        index = [name for name in data.column_names if name in from_pandas["index_columns"]]
        data = data.select([*(names or column_names(data)[:1]), *index])
        data = data.to_pandas(integer_object_nulls=True)
    elif not isinstance(data, Mapping | pd.DataFrame):
        frame = nw.from_native(data).lazy()
        frame = frame.select(list(names) or frame.collect_schema().names()[:1]).collect()
        data = pd.DataFrame({name: _as_series(frame[name]) for name in frame.columns}, copy=False)
    keys = {str(key): key for key in _keys(data)}
    if isinstance(data, pd.DataFrame):
        _refuse_shifted(data)
        return {name: data[keys[name]] for name in names}, data.index
    return {name: data[keys[name]] for name in names or list(keys)[:1]}, None


def _vector(name: str, values: Any) -> Any:
    if isinstance(values, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return values
    if type(values) is not np.ndarray and isinstance(
        series := nw.from_native(values, pass_through=True, allow_series=True), nw.Series
    ):
        return _native_columns(series.alias(name).to_frame().to_native(), [name])[0][name]
    if isinstance(values, np.ma.MaskedArray):
        return pd.Series(values)
    # A list goes through pandas, since NumPy would turn a NaN among strings into "nan".
    is_flat_list = isinstance(values, list | tuple) and all(map(types.is_scalar, values[:1]))
    array = pd.Series(values) if is_flat_list else np.asarray(values)
    if is_flat_list and array.dtype == float and _beyond_floats(np.asarray(array)):
        array = pd.Series(values, dtype=object)  # integers beside a None
    if array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim > 1:
        raise BayeslinError(f"{name} must be one column; it has shape {array.shape}.")
    return np.asarray(array) if array.dtype != object else array


def read_table(
    data: Any, names: Sequence[str], extras: Mapping[str, Any], labels: Sequence[str] = ()
) -> Table:
    """Read the named columns from ``extras``, which are vectors, or else from ``data``."""
    own = [name for name in names if name not in extras]
    require_columns(own, column_names(data))
    native, index = _native_columns(data, own)
    loose = dict(extras) if index is not None else native | dict(extras)
    vectors = {name: _vector(name, values) for name, values in loose.items()}
    for name, values in loose.items():
        if isinstance(values, pd.Series):
            index = values.index if index is None else index
            if len(values) == len(index) and not values.index.equals(index):
                raise BayeslinError(
                    f"The index of {name} differs from that of the other data, so their rows may "
                    "not match. Align them, or pass .to_numpy() to match by position."
                )
    if index is None:
        index = pd.RangeIndex(next((len(v) for v in vectors.values() if v.ndim), 1))
    for name, values in vectors.items():
        if not values.ndim:
            vectors[name] = np.repeat(values, len(index))
        elif len(values) != len(index):
            raise BayeslinError(
                f"{name} has {len(values):,} rows, but the other data have {len(index):,}. "
                "Their lengths must match."
            )
    found = native | vectors
    return Table({n: read_column(n, found[n], n in labels) for n in names}, index.copy())


def matrix_columns(X: Any, names: Sequence[str] | None = None) -> Any:
    """Give an array's columns names, ``x0, x1, …`` by default. A table passes through."""
    if isinstance(X, pd.Series):
        return X.to_frame(names[0] if names and len(names) == 1 else X.name or "x0")
    if isinstance(X, Mapping | pd.DataFrame | xr.Dataset) or hasattr(X, "columns"):
        return X
    if hasattr(X, "toarray"):
        raise BayeslinError("Sparse matrices are not supported. Pass X.toarray().")
    try:
        array = np.asanyarray(X) if not isinstance(X, np.matrix) else np.asarray(X)
    except ValueError as error:
        raise BayeslinError(f"X must have rows of equal length: {error}") from error
    if array.ndim == 1:
        array = array[:, None] if names is None or len(names) == 1 else array[None, :]
    if array.ndim != 2 or (names is not None and array.shape[1] != len(names)):
        wanted = "columns" if names is None else f"{len(names)} columns"
        raise BayeslinError(f"X must have the shape rows × {wanted}; it has {np.shape(X)}.")
    if not array.shape[1]:
        return pd.DataFrame(index=pd.RangeIndex(len(array)))
    return dict(zip(names or (f"x{j}" for j in range(array.shape[1])), array.T, strict=True))
