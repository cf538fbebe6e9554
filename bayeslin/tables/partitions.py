"""Dask's tables and arrays as lists of delayed partitions. Dask is imported only if one is met."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.numerics.parallel import Progress, working
from bayeslin.tables.table import is_lazy

_SHUFFLE = re.compile("shuffle|p2p", re.IGNORECASE)


def as_table(data: Any, name: str | None = None) -> Any:
    """Make a Dask Series a table of one column. Anything else passes through."""
    if is_lazy(data) and hasattr(data, "to_frame"):
        return data.to_frame(name or data.name or "x0")
    return data


def split(data: Any, columns: Sequence[str], given: Mapping[str, Any]) -> list[tuple[Any, Any]]:
    """Cut a Dask table or array, and the vectors that go with it, into matching partitions."""
    if hasattr(data := as_table(data, columns[0] if columns else None), "columns"):
        pieces, vectors = _split_table(data, columns, given)
    else:
        import dask.array as da

        data = data[:, None] if data.ndim == 1 else data.rechunk({1: -1})
        pieces, vectors = list(data.to_delayed().ravel()), {}
        for name, values in given.items():
            array = da.asarray(values)
            _require_same_shuffles(name, pieces, array.to_delayed().ravel())
            if array.shape[0] != data.shape[0] and array.shape[0] + data.shape[0] >= 0:
                raise BayeslinError(
                    f"{name} has {array.shape[0]:,} rows, but X has {data.shape[0]:,}. "
                    "Their lengths must match."
                )
            aligned = (
                array if array.shape[0] != data.shape[0] else array.rechunk({0: data.chunks[0]})
            )
            vectors[name] = list(aligned.to_delayed().ravel())
    for name, parts in vectors.items():
        if len(parts) != len(pieces):
            raise BayeslinError(
                f"{name} has {len(parts):,} partitions and X has {len(pieces):,}. Pass columns of "
                "one Dask table, or arrays with known chunk sizes."
            )
    return [(piece, {name: v[i] for name, v in vectors.items()}) for i, piece in enumerate(pieces)]


def _split_table(data: Any, columns: Sequence[str], given: Mapping[str, Any]) -> tuple[Any, Any]:
    """Dask optimises each collection alone, which can order or fuse their rows differently.

    So vectors from the same table become its columns, and with others nothing is optimised.
    Shuffles are by tasks, which gives the rows in the same order at every computation.
    """
    import dask
    from dask.dataframe import Series
    from dask.dataframe.dask_expr._expr import are_co_aligned

    for name, values in given.items():
        if getattr(values, "npartitions", None) != data.npartitions:
            raise BayeslinError(
                f"With a Dask table, {name} must be one of its columns, or a Dask Series with the "
                "same partitions."
            )
    joined = {
        name: values
        for name, values in given.items()
        if isinstance(values, Series) and are_co_aligned(data.expr, values.expr)
    }
    table = data[[name for name in data.columns if str(name) in columns]].assign(**joined)
    with dask.config.set({"dataframe.shuffle.method": "tasks"}):
        if len(joined) == len(given):
            pieces = table.to_delayed()
            return pieces, {name: [piece[name] for piece in pieces] for name in joined}
        pieces = table.to_delayed(optimize_graph=False)
        vectors = {name: list(v.to_delayed(optimize_graph=False)) for name, v in given.items()}
    for name, parts in vectors.items():
        _require_same_shuffles(name, pieces, parts)
    return pieces, vectors


def _require_same_shuffles(name: str, *collections: Any) -> None:
    """Refuse partitions that come out of different shuffles, whose rows need not match."""
    graphs = [
        (str(k[0]) for k in parts[0].__dask_graph__() if isinstance(k, tuple))
        for parts in collections
    ]
    ours, theirs = ({key for key in graph if _SHUFFLE.search(key)} for graph in graphs)
    if ours != theirs:
        raise BayeslinError(
            f"X and {name} come from separate shuffles (a merge, set_index or sort_values), so "
            "their rows may not match. Pass columns of one Dask table, or persist() it first."
        )


def _in_partition(function: Callable[..., Any], position: int, *arguments: Any) -> Any:
    try:
        with working(cores=1, progressbar=False):  # the scheduler supplies the parallelism
            return function(*arguments)
    except BayeslinError as error:
        return BayeslinError(f"In partition {position}: {error}")


def compute(function: Callable[..., Any], pieces: Sequence[tuple[Any, ...]]) -> list[Any]:
    """Run one scan, on the user's cluster if there is one, and else on Dask's local scheduler."""
    import dask
    from dask.base import get_scheduler
    from dask.callbacks import Callback

    call = dask.delayed(_Constant(function), traverse=False)  # sent to each worker once
    tasks = [dask.delayed(_in_partition)(call, i, *piece) for i, piece in enumerate(pieces)]
    client = getattr(get_scheduler(), "__self__", None)
    with working(), Progress(len(tasks), "Scanning partitions") as bar:
        if client is not None and hasattr(client, "gather"):
            from distributed import as_completed

            futures = client.compute(tasks)
            try:
                for done, _ in enumerate(as_completed(futures, loop=client.loop), 1):
                    bar.show(done)
                results = client.gather(futures)
            finally:
                client.cancel(futures)
        else:
            pending = {task.key for task in tasks}

            def tick(key: Any, *_state: Any) -> None:
                pending.discard(key)
                bar.show(len(tasks) - len(pending))

            ticker = Callback(posttask=tick)
            results = list(dask.compute(*tasks, callbacks=[ticker._callback]))
    for result in results:
        if isinstance(result, BayeslinError):
            raise result
    return results


def _row_labels(data: Any, _given: Any) -> Any:
    return np.asarray(data.index) if hasattr(data, "index") else np.arange(len(data))


def _extent(data: Any, given: Any) -> tuple[int, Any]:
    labels = _row_labels(data, given)
    return len(labels), labels.dtype


def _raising(function: Callable[..., Any], position: int, *arguments: Any) -> Any:
    if isinstance(result := _in_partition(function, position, *arguments), BayeslinError):
        raise result
    return result


def map_lazily(
    function: Callable[..., Any],
    first: Any,
    pieces: Sequence[tuple[Any, Any]],
    shape: tuple[int, ...],
) -> tuple[Any, Any]:
    """Return Dask arrays of ``function(first, *piece)``, (rows, *shape), and of the row labels."""
    import dask
    import dask.array as da

    call = dask.delayed(_Constant(partial(function, first)), traverse=False)
    values, labels = [], []
    for i, (piece, (size, dtype)) in enumerate(zip(pieces, compute(_extent, pieces), strict=True)):
        values.append(
            da.from_delayed(dask.delayed(_raising)(call, i, *piece), (size, *shape), float)
        )
        labels.append(da.from_delayed(dask.delayed(_row_labels)(*piece), (size,), dtype))
    return da.concatenate(values), da.concatenate(labels)


class _Constant:
    """Wraps a function so that Dask does not search its arguments for collections."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, *arguments: Any) -> Any:
        return self.function(*arguments)
