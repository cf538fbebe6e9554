"""Write a file so that no earlier one is lost, and read one that may be damaged or too large."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from bayeslin import limits
from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array
from bayeslin.storage.atomic import replace_atomically
from bayeslin.storage.migrations import MIGRATIONS
from bayeslin.storage.schema import FORMAT

_ARRAYS = "bayeslin_arrays"


def write(
    path: str | os.PathLike[str],
    record: Mapping[str, Any],
    arrays: Mapping[str, Any],
    groups: Mapping[str, xr.Dataset],
) -> None:
    """Write beside the target and then rename, so that a reader sees the old file or the new."""
    plain = {
        k: ([f"{k}_{j}" for j in range(np.ndim(v))], v) for k, v in arrays.items() if v is not None
    }
    root = xr.Dataset(attrs={"bayeslin_format": FORMAT, "bayeslin": json.dumps(record)})
    # The JSON holds the labels exactly. These coordinates are for readers such as ArviZ.
    shown = {
        name: group.assign_coords(
            {k: c.astype(str) for k, c in group.coords.items() if c.dtype == object}
        )
        for name, group in groups.items()
    }
    tree = xr.DataTree.from_dict({"/": root, _ARRAYS: xr.Dataset(plain), **shown})
    checksums = {
        f"/{name}": {
            k: {"fletcher32": True} for k, v in group.data_vars.items() if v.ndim and v.size
        }
        for name, group in tree.children.items()
    }
    target = Path(path).expanduser().resolve()
    if not target.parent.is_dir() or target.is_dir():
        raise BayeslinError(f"Cannot save to {str(path)!r}: give a file in a folder that exists.")
    with replace_atomically(target) as temporary:
        tree.to_netcdf(temporary, engine="h5netcdf", encoding=checksums)


def read(path: str | os.PathLike[str]) -> tuple[Any, dict[str, Array], dict[str, xr.Dataset]]:
    """Read what `write` wrote, checking the format and the sizes first."""
    with xr.open_datatree(
        Path(path).expanduser().resolve(),
        engine="h5netcdf",
        decode_times=False,
        decode_timedelta=False,
        create_default_indexes=False,
    ) as tree:
        if "bayeslin_format" not in tree.attrs:
            raise BayeslinError("It was not saved by bayeslin. Open ArviZ's own files with ArviZ.")
        if (version := int(tree.attrs["bayeslin_format"])) > FORMAT:
            raise BayeslinError(
                f"It has format {version}, from a newer bayeslin; this one reads up to format "
                f"{FORMAT}. Upgrade bayeslin."
            )
        sizes = [v.size for node in tree.subtree for v in node.variables.values()]
        limits.FILE_CELLS.check(sum(sizes), "The file")
        groups = {name: node.to_dataset().load() for name, node in tree.children.items()}
        arrays = {str(name): array.values[()] for name, array in groups.pop(_ARRAYS).items()}
        record = json.loads(tree.attrs["bayeslin"])
        for older in range(version, FORMAT):
            MIGRATIONS[older](record, arrays)
        return record, arrays, groups
