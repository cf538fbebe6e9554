"""Rows for a fit to work on, and passes over them that never hold a draws × rows array."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin.design.data import Data
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows
from bayeslin.tables.table import Table

_BLOCK_VALUES = 160_000  # of draws × rows, so that a block stays near the cache
_ENCODED_CELLS = 4_000_000  # of the design matrix of new rows, at one time


def new_rows(
    data: Data, source: Any, roles: Collection[str], given: Mapping[str, Any]
) -> tuple[pd.Index, Iterator[Rows]]:
    """Return the index and the arrays, a stretch at a time. No source means the training rows."""
    design = data.design.override_offset(given)
    if source is None and not given:
        part = data.whole()
        return part.table.index, iter([part.rows])
    source = data.whole().table if source is None else source
    table = design.read(source, design.columns(roles), given)
    return table.index, encoded(Data(design), table)


def encoded(data: Data, table: Table) -> Iterator[Rows]:
    """Encode a table's predictors a stretch at a time. An empty table gives one empty stretch."""
    stretches = slices(len(table), _ENCODED_CELLS // (len(data.design.names) or 1)) or [slice(0, 0)]
    return (data.design.encode(table[some], response=False) for some in stretches)


def _in_blocks[T](
    function: Callable[[Rows], T], join: Callable[[list[T]], T], rows: Rows, width: int
) -> T:
    height = max(_BLOCK_VALUES // width, 16)
    if len(rows) <= height:
        with np.errstate(all="ignore"):
            return function(rows)

    def task(span: slice) -> T:
        with np.errstate(all="ignore"):
            return join([function(rows[some]) for some in slices(span.stop, height, span.start)])

    tasks = slices(len(rows), height * int(np.clip(len(rows) // (8 * height), 1, 64)))
    return join([join(thread_map(task, tasks[some], "Rows")) for some in slices(len(tasks), 512)])


def map_rows(function: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
    """Stack a function's results along the rows. ``width`` is the values that a row takes."""
    return _in_blocks(function, np.concatenate, rows, width)


def sum_rows(function: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
    """Add a function's results over the rows."""
    return _in_blocks(function, lambda parts: np.sum(parts, axis=0), rows, width)


def obs_coords(index: pd.Index) -> xr.Coordinates:
    """Make the input's index the coordinate ``obs``."""
    if not isinstance(index, pd.MultiIndex):
        return xr.Coordinates({"obs": index.rename("obs")})
    taken = {"obs", "label", "chain", "draw", "estimate", "lower", "upper", None}
    names = [f"obs_{j}" if name in taken else name for j, name in enumerate(index.names)]
    return xr.Coordinates.from_pandas_multiindex(index.set_names(names), "obs")


def label_array(labels: list[Any]) -> Array:
    """Hold labels without turning numbers into text."""
    return np.array(labels, object if len({isinstance(v, str) for v in labels}) > 1 else None)


def decode(positions: Array, labels: list[Any]) -> Array:
    """Turn positions into the user's own labels. A NaN becomes None, or stays among numbers."""
    known, array = ~np.isnan(positions), label_array(labels)
    if not known.all():
        gap = np.array([np.nan]) if array.dtype.kind in "if" else np.array([None])
        array = np.concatenate([array.astype(gap.dtype), gap])
    return array[np.where(known, positions, -1).astype(int)]


def plain_index(index: pd.Index) -> pd.Index:
    """Return row labels that ArviZ, PyMC and netCDF all take: unique numbers, times or text."""
    if index.nlevels == 1:
        if isinstance(index, pd.DatetimeIndex):
            index = index.tz_convert(None) if index.tz else index
        elif (values := np.asarray(index)).dtype.kind in "fiubm":
            index = pd.Index(values)
        else:
            index = pd.Index([str(label) for label in index], dtype=object)
    return index if index.nlevels == 1 and index.is_unique else pd.RangeIndex(len(index))
