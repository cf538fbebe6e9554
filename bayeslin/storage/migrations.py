"""How a file of an older format becomes one of today's. Its model and priors are unchanged."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.numerics.level_moments import Columns
from bayeslin.numerics.rows import Array

_UNCHANGED = ("center", "varying", "unit", "cases", "noise", "unexplained", "repeats", "gap")
_ABSENT_IN_FORMAT_1 = {"varying": np.zeros((2, 0)), "cases": 1.0, "locations": [], "levels": []}


def _migrate_format_1(_record: dict[str, Any], arrays: dict[str, Array]) -> None:
    if "scaling_spread" in arrays:  # its default priors had fixed widths
        arrays |= {"scaling_alone": np.array(1.0), "scaling_together": np.array(2.5)}
        arrays["scaling_along"] = np.zeros((len(arrays["scaling_spread"]), 0))
        arrays["scaling_extra"] = 0 * arrays["scaling_spread"]
    if "point_spread_correlation" in arrays:  # now a root of the covariance
        values, axes = np.linalg.eigh(np.nan_to_num(arrays.pop("point_spread_correlation")))
        root = (axes * np.sqrt(np.maximum(values, 0))).T
        arrays["point_spread_root"] = root * arrays["point_spread_sd"]


def _migrate_format_2(record: dict[str, Any], _arrays: dict[str, Array]) -> None:
    """Turn splines ``Σ δⱼ |x - κⱼ|³ + a + b x`` into their values and second derivatives."""
    for state in record["model"]["design"]["states"].values():
        if state.get("periodic") is False and len(state["origin"]) == 1:
            knots, matrix = np.array(state["knots"]), np.array(state["matrix"])
            distances = np.abs(knots - knots.T)
            values = np.hstack([distances**3, np.ones_like(knots), knots]) @ matrix
            second = np.pad(6 * distances[1:-1] @ matrix[:-2], ((1, 1), (0, 0)))
            state["matrix"] = np.vstack([values, second]).tolist()


MIGRATIONS: dict[int, Callable[[dict[str, Any], dict[str, Array]], None]] = {
    1: _migrate_format_1,
    2: _migrate_format_2,
}
"""For each older format, what turns its record and arrays into those of the next, in place."""


def migrate_defaults(
    arrays: Mapping[str, Array], predictors: Sequence[Columns]
) -> Mapping[str, Any]:
    """Return the default priors of format 2, which need the design, under today's keys.

    The p standardised slopes, of correlation C, had the covariance unit² (alone² I + together² C⁺ /
    p). Independent parts were added: of sd ``extra`` for each weight, and ``along`` combinations.
    """
    if "scaling_spread" not in arrays:
        return arrays
    old: dict[str, Any] = _ABSENT_IN_FORMAT_1 | {
        key.removeprefix("scaling_"): value for key, value in arrays.items()
    }
    sd, unit, alone, together = old["spread"], old["unit"], old["alone"], old["together"]
    span, intercept, *_ = predictors[0]
    slope_count = span.stop - intercept - len(old["levels"])
    of_mean = np.arange(len(sd)) < len(sd) - len(old["locations"])
    widths = np.hypot(np.where(of_mean, alone * unit, 1.0) / sd, old["extra"])
    location = np.append(np.zeros(of_mean.sum()), old["locations"])
    if intercept:
        location[0], widths[0] = old["level"], np.hypot(2.5 * unit, old["extra"][0])
    lengths = together * unit / np.sqrt(slope_count * old["eigenvalues"])
    size, share = alone * unit, (together / alone) ** 2
    formula = f"Normal(0, {size:.4g}² (I + {share:.3g} pinv(C) / {slope_count}))"
    new = {name: old[name] for name in _UNCHANGED if name in old} | {
        "location": location,
        "widths": widths,
        "loadings": np.hstack([old["directions"] * lengths / sd[:, None], old["along"]]),
        "sd": sd,
        "effective_sd": sd,
        "nu_shape": 2.0,
        "indexed": len(old["levels"]) > 0,
        "modes": np.zeros((0, 0)),
        "description": f"{formula}; default, on standardised columns of correlation C",
    }
    return {f"prior_{name}": value for name, value in new.items()}
