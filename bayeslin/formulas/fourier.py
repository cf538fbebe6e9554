"""The Fourier basis, ``fourier(x, n, period)``: sin(2πkx / period) and cos(2πkx / period)."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, number, whole_number
from bayeslin.formulas.smooths import condensed
from bayeslin.numerics.rows import Array

_STEP_SAMPLE_SIZE = 2000  # the lowest distinct values, from which the step of x is measured
_ROUNDING = 0.05  # of a step: the error allowed in x, as when a month is stored as 1949.083


def _get_lowest_values(x: Array) -> Array:
    return np.unique(x)[:_STEP_SAMPLE_SIZE]


def _measure_step(x: Array) -> float:
    """Return the smallest gap between values of x that is not rounding error; 0 if x is constant.

    It uses only the lowest values, so that a scan of partitions finds the same step.
    """
    gaps = np.diff(_get_lowest_values(x))
    return float(gaps[gaps > 1e-6 * gaps.sum()].min()) if len(gaps) else 0.0


def _generate_waves(x: Array, frequencies: Sequence[float]) -> Iterator[tuple[str, float, Array]]:
    for k, frequency in enumerate(frequencies, 1):
        for wave in (np.sin, np.cos):
            yield f"{wave.__name__}{k}", frequency, wave(2 * np.pi * frequency * x[:, 0])


def condense_fourier(x: Array, f: Array, *_args: Any, **_options: Any) -> tuple[Array, Array]:
    """Return the values that give the step, and evenly ranked ones that span the range."""
    points = np.vstack([_get_lowest_values(x)[:, None], condensed(x, f)[0]])
    return points, np.ones(len(points))


def learn_fourier(x: Array, f: Array, n: int = 3, period: float | None = None) -> dict[str, Any]:
    """Find the frequencies, and the waves to omit because every x lies on one of their zeros.

    The default period is the range plus one step, so that the last value is followed by the first.
    A wave that is zero on every row, as is the sine at the Nyquist frequency, holds only rounding
    error: its weight would be huge, and so would predictions between the rows.
    """
    limits.COLUMNS.check(2 * whole_number("n", n), "it")
    step = _measure_step(x)
    if period is None and not step:
        raise BayeslinError("its input is constant. Leave the term out.")
    period = float(np.ptp(x)) + step if period is None else number("period", period)
    frequencies = [k / period for k in range(1, n + 1)]
    # A wave's slope at a zero is 2π · frequency, and its zeros are 1 / (2 · frequency) apart.
    omitted = [
        key
        for key, frequency, values in _generate_waves(x, frequencies)
        if np.abs(values).max() < 2 * np.pi * _ROUNDING * min(frequency * step, 0.5)
    ]
    return {"frequencies": frequencies, "omitted": omitted}


def compute_fourier_columns(
    x: Array, frequencies: Sequence[float], omitted: Collection[str] = ()
) -> dict[str, Array]:
    """Return the columns ``sin1``, ``cos1``, ``sin2`` and so on, without the ``omitted`` ones."""
    return {key: values for key, _, values in _generate_waves(x, frequencies) if key not in omitted}
