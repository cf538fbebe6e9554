"""Generators that depend on the model and the data as well as on ``random_seed``.

Two fits that share their random numbers have correlated draws, so the difference of their draws
has the wrong variance. Every input to a seed here is independent of the partitions and of rounding
error, so that equivalent tables give the same draws.
"""

import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from bayeslin.errors import generator
from bayeslin.numerics.moments import Moments
from bayeslin.numerics.parallel import slices
from bayeslin.numerics.rows import Array, Rows

_BASE, _MODULUS, _BLOCK_ROWS = 0x9E3779B97F4A7C15, 2**64, 32_768
_DECIMALS = 8  # an error of 1e-15 changes the rounded value with probability 1e-7


def derive_generator(random_seed: Any, *keys: Any) -> np.random.Generator:
    """Return a generator whose stream is independent for each value of the JSON-like ``keys``."""
    normalised = json.loads(json.dumps(keys, sort_keys=True), parse_int=float)  # 1 equals 1.0
    digest = hashlib.sha256(repr((normalised, generator(random_seed).random())).encode())
    return np.random.default_rng(int.from_bytes(digest.digest()[:16]))


def _round_to_bits(values: Array) -> Array:
    """Return the bit patterns of ``values`` in single precision, with -0.0 as 0.0."""
    with np.errstate(all="ignore"):
        return np.add(values, 0, dtype=np.float32, order="C").view(np.uint32)


def _hash_arrays(arrays: Iterable[Array]) -> list[int]:
    """Return a CRC of each array's values in single precision."""
    return [zlib.crc32(_round_to_bits(array)) for array in arrays]


def hash_rows(rows: Rows) -> list[int]:
    """Identify rows to predict, by all but their response."""
    indexed = [*rows.groups, *([rows.dummies[1:]] if rows.dummies else [])]
    return _hash_arrays([rows.dense, rows.offset, rows.trials, *chain.from_iterable(indexed)])


def hash_values(values: Mapping[str, Array]) -> list[int]:
    """Identify a fit by the first entries of each variable, which a saved file keeps."""
    return sorted(_hash_arrays(array.flat[:8] for array in values.values()))


@np.errstate(all="ignore")
def hash_moments(moments: Moments) -> float:
    """Return one rounded number that depends on the count, every mean and every covariance."""
    if not moments.count:
        return 0.0
    variances = np.einsum("ij,ij->j", moments.root, moments.root) / moments.count
    scales = np.sqrt(moments.mean**2 + variances)
    scales[scales == 0] = 1.0
    direction = np.cos(np.arange(1, len(scales) + 1))
    projection = moments.root @ (direction / scales)
    total = direction @ (np.log(scales) + moments.mean / scales) + np.log(moments.count)
    return round(float(total + projection @ projection / moments.count), _DECIMALS) + 0.0


@cache
def _get_powers() -> Array:
    return np.cumprod(np.full(_BLOCK_ROWS, _BASE, np.uint64))


@dataclass(frozen=True)
class RowChecksum:
    """A polynomial hash ``Σᵢ hᵢ · baseⁱ mod 2⁶⁴`` of some rows, which ``+`` concatenates.

    hᵢ covers what `Moments` lack: row i's response, offset, group codes and censoring. It also
    separates two samples with equal moments, such as two arms with the same number of events.
    """

    row_count: int = 0
    value: int = 0

    @classmethod
    def from_rows(cls, rows: Rows) -> RowChecksum:
        """Hash one partition."""
        vectors = [rows.y, rows.offset if rows.offset.any() else None, rows.censored]
        vectors += [group.codes for group in rows.groups]
        checksum = cls()
        for block in slices(len(rows), _BLOCK_ROWS):
            powers, value = _get_powers()[: block.stop - block.start], 0
            for index, vector in enumerate(vectors):
                if vector is not None:
                    value += (2 * index + 1) ** 9 * int(powers @ _round_to_bits(vector[block]))
            checksum += cls(len(powers), value)
        return checksum

    def __add__(self, other: RowChecksum) -> RowChecksum:
        shifted = other.value * pow(_BASE, self.row_count, _MODULUS)
        return RowChecksum(self.row_count + other.row_count, (self.value + shifted) % _MODULUS)
