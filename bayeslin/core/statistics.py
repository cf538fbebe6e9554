"""What one scan tells a generalised linear model about its rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from bayeslin.numerics.moments import EPS, Moments, dependent_columns
from bayeslin.numerics.parallel import slices, thread_map
from bayeslin.numerics.rows import Array, Rows, Source
from bayeslin.numerics.seeds import RowChecksum, hash_moments

if TYPE_CHECKING:
    from bayeslin.families import Family
    from bayeslin.families.links import Link

PILOT_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Statistics:
    """A summary of some rows.

    Attributes
    ----------
    moments
        Of ``[Φ z]`` over all cases, where z is the response, less the offset if they share units.
    exposure
        The weighted sum of the offset, or of its exponential under a log link.
    constant
        The part of the log likelihood that no parameter enters.
    extremes
        Each column's least and greatest value, where the default prior needs them.
    offsets
        The least and the greatest offset.
    pilot
        Evenly spaced rows, on which a search can start.
    checksum
        Of the rows in their order, for `fingerprint`.
    varying
        For each grouping, the moments of the columns whose weights vary by level.
    precision
        The mean of 1 / noise², where each row's noise is known. The rows are weighted relative
        to it, so that they count as rows of one known noise.
    with_zeros
        Under a hurdle ``moments`` leaves out the zeros, and this does not.
    """

    rows: int
    moments: Moments
    exposure: float
    constant: float
    extremes: Array
    offsets: Array
    pilot: Rows
    checksum: RowChecksum
    varying: tuple[Moments, ...] = ()
    precision: float = 1.0
    with_zeros: tuple[Moments, ...] = ()

    @property
    def of_all_rows(self) -> Moments:
        """The moments that a parameter's formula rests on."""
        return (*self.with_zeros, self.moments)[0]

    @property
    def fingerprint(self) -> list[str | float]:
        """What identifies the rows in a seed, for any partitioning of them."""
        moments = (self.moments, *self.varying, *self.with_zeros)
        return [hex(self.checksum.value), *map(hash_moments, moments)]

    def _relative_to(self, precision: float) -> Statistics:
        own, factor = self.moments, self.precision / precision
        return replace(
            self,
            moments=Moments(own.count * factor, own.mean, own.root * np.sqrt(factor)),
            constant=self.constant + own.count / 2 * np.log(factor),
        )

    @classmethod
    def merge(cls, parts: Sequence[Statistics]) -> Statistics:
        """Combine partitions."""
        if len(parts) == 1:
            return parts[0]
        pilot, precision = Rows.stack([part.pilot for part in parts]), 1.0
        if any(part.precision != 1 for part in parts):
            counts = [part.moments.count for part in parts]
            precision = float(np.average([part.precision for part in parts], weights=counts))
            parts = [part._relative_to(precision) for part in parts]
        return cls(
            sum(part.rows for part in parts),
            Moments.merge([part.moments for part in parts]),
            sum(part.exposure for part in parts),
            sum(part.constant for part in parts),
            _outermost([part.extremes for part in parts], pilot.width),
            _outermost([part.offsets for part in parts], 1)[:, 0],
            spaced(pilot, PILOT_ROWS),
            sum((part.checksum for part in parts), RowChecksum()),
            tuple(map(Moments.merge, zip(*(part.varying for part in parts), strict=True))),
            precision,
            tuple(map(Moments.merge, zip(*(part.with_zeros for part in parts), strict=True))),
        )

    def level(self, link: Link) -> float:
        """Return a typical value of the linear predictor, without its offset."""
        count, mean = self.moments.count, float(self.moments.mean[-1])
        if link.unbounded:  # with no events at all, as if there were half of one
            return link.level((mean or 0.5 / count) * count / max(self.exposure, 1e-200))
        if link.has_units:
            return mean
        return link.level((mean * count + 0.5) / (count + 1)) - self.exposure / count

    def unit(self, link: Link, intercept: bool) -> float:
        """Return the spread of the linear predictor: that of the response, or else 1."""
        if not link.has_units:
            return 1.0
        root = self.moments.root if intercept else self.moments.raw_root
        spread = float(np.linalg.norm(root[:, -1]) / np.sqrt(self.moments.count))
        return spread if spread > 8 * EPS * abs(self.moments.mean[-1]) else 0.0

    @cached_property
    def root(self) -> Array:
        """A root of ``[Φ z]ᵀ [Φ z]``."""
        return self.moments.raw_root

    @cached_property
    def dependent(self) -> Array:
        """Marks the columns that are combinations of others."""
        return dependent_columns(self.root[:, :-1])

    def repeats(self, source: Source) -> float:
        """Count the cases that merely repeat another, if the columns fit all the others exactly."""
        X, z, cases = self.root[:, :-1], self.root[:, -1], self.moments.count
        p, tiny = X.shape[1], 1e-7 * np.linalg.norm(z[1:])
        if len(z) > p and abs(z[-1]) > tiny and not X[-1].any():
            return 0.0  # the last row of a triangular root is the residual
        distinct = len(set().union(*source.scan(partial(_distinct_rows, p + 1))))
        # A few groups that are each constant are a perfect fit, and not an accident.
        if distinct > p or cases < distinct + 1 or (distinct == p < cases / 10):
            return 0.0
        X = X / np.where((norms := np.linalg.norm(X, axis=0)) > 0, norms, 1)
        exact = np.linalg.norm(z - X @ np.linalg.lstsq(X, z)[0]) <= tiny
        return cases - distinct if exact else 0.0

    def few_rows(self) -> Rows:
        """Return a few weighted rows with the same Gaussian likelihood as all of them."""
        root = np.vstack([self.root, 0 * self.root[0]])
        root[-1, -1] = EPS * np.linalg.norm(root[:, -1])  # the rounding error
        weight = self.moments.count / len(root)
        return Rows.plain(root[:, :-1] / np.sqrt(weight), root[:, -1] / np.sqrt(weight), weight)


def row_keys(rows: Rows) -> Iterator[bytes]:
    """Give equal rows equal keys."""
    return (np.append(x, z).tobytes() for x, z in zip(rows.X, rows.y - rows.offset, strict=True))


def _distinct_rows(most: int, rows: Rows) -> set[bytes]:
    found: set[bytes] = set()
    for key in row_keys(rows):
        found.add(key)
        if len(found) >= most:
            break
    return found


def spaced(rows: Rows, most: int) -> Rows:
    """Return at most so many evenly spaced rows, without their groups."""
    picks = (np.arange(size := min(len(rows), most)) * (len(rows) / max(size, 1))).astype(int)
    bare = replace(rows, dense=rows.dense[:, :0], groups=(), noise=None)
    return replace(bare[picks], dense=np.take(rows.dense.T, picks, axis=1).T)


def summarise(family: Family, link: Link, partitions: int, rows: Rows) -> Statistics:
    """Reduce one of so many partitions."""
    found = thread_map(partial(_sums, family, link, rows), slices(len(rows), 65_536))
    constants, exposures, extremes = (np.array([own[j] for own in found]) for j in range(3))
    y, cases = rows.y, rows.frequency
    if family.zeros == "hurdle":  # whose zeros say nothing about the first predictor
        y, cases = np.where(y, y, 0.5), cases * (y > 0)
    z = family.summarised(y) - rows.offset if link.has_units else family.summarised(y)
    if family.support.up_to_trials:
        z, cases = rows.share, rows.cases
    precision, constant = 1.0, constants.sum()
    if rows.noise is not None and len(rows):
        precision = rows.weight.sum() / cases.sum()
        cases = rows.weight / precision
        constant -= rows.frequency @ np.log(rows.noise * np.sqrt(precision))
    share = PILOT_ROWS // partitions + 1
    if partitions == 1:
        share = min(max(len(rows) // 30, 60 * rows.width), PILOT_ROWS)
    return Statistics(
        len(rows),
        _moments(rows, z, cases),
        exposures.sum(),
        constant,
        _outermost(list(extremes), rows.width),
        np.array([rows.offset.min(initial=np.inf), rows.offset.max(initial=-np.inf)]),
        spaced(rows, 0 if family.conjugate else share),
        RowChecksum.from_rows(rows),
        tuple(Moments.of(own.values, z[:, None], rows.cases)[:-1] for own in rows.groups),
        precision,
        (_moments(rows, z, rows.frequency),) if family.zeros == "hurdle" else (),
    )


def _moments(rows: Rows, z: Array, cases: Array) -> Moments:
    """Reduce ``[X z]``: with dummies, to a row for each level's means and a root of the rest."""
    if not ((dummies := rows.dummies) and cases.any()):
        return Moments.of(rows.X, z[:, None], cases)
    codes = np.where(dummies.values, dummies.codes, size := dummies.size)
    columns, origin = (
        np.column_stack([rows.dense, z]),
        np.zeros((size + 1, rows.dense.shape[1] + 1)),
    )
    origin[codes] = columns  # so that a column that is constant within levels leaves exactly zero
    columns -= origin[codes]
    counts = np.bincount(codes, cases, size + 1)
    shifts = np.array([np.bincount(codes, cases * own, size + 1) for own in columns.T]).T
    shifts /= np.where(counts, counts, 1)[:, None]
    within = Moments.of(columns - shifts[codes], columns[:, :0], cases).root
    root, others = (
        np.zeros((size + 1 + len(within), rows.width + 1)),
        dummies.others(rows.width + 1),
    )
    root[size + 1 :, others], means = within, root[: size + 1]
    means[:, others] = origin - (first := origin[codes[0]]) + shifts
    np.fill_diagonal(means[:size, dummies.span], 1.0)
    means -= (mean := counts @ means / counts.sum())
    means *= np.sqrt(counts)[:, None]
    mean[others] += first
    return Moments(float(counts.sum()), mean, root)


def _outermost(extremes: list[Array], width: int) -> Array:
    ends = np.reshape(extremes, (len(extremes), 2, width))
    return np.array(
        [ends[:, 0].min(axis=0, initial=np.inf), ends[:, 1].max(axis=0, initial=-np.inf)]
    )


def _sums(family: Family, link: Link, rows: Rows, some: slice) -> tuple[Any, Any, Array]:
    X, y, f, offset, trials = rows[some].arrays
    ends = np.array([X.min(axis=0), X.max(axis=0)]) if link.unbounded else np.zeros((2, X.shape[1]))
    cases = f * (y > 0 if family.zeros == "hurdle" else trials)
    exposure = cases @ (link.mean(offset) if link.unbounded else offset)
    if dummies := rows.dummies:
        ends = np.insert(ends, [dummies.span.start] * dummies.size, [[0], [1]], axis=1)
    return f @ family.constant(y, rows[some].beside), exposure, ends
