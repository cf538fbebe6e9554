"""The keys of a saved file.

A file is netCDF with ArviZ's groups, a JSON attribute ``{"model": ..., "fit": ...}`` and a group of
plain arrays. Each table here maps a key in the file to the attribute that holds it in memory. The
keys never change within a format, so renaming an attribute changes only the right-hand side.
"""

from collections.abc import Mapping
from typing import Any

FORMAT = 3

type Keys = Mapping[str, str]

DESIGN: Keys = {
    "missing": "missing",
    "positional": "positional",
    "states": "states",
    "levels": "levels",
    "keys": "keys",
    "flags": "flags",
    "labels": "labels",
}
DEFAULTS: Keys = {
    "prior_location": "location",
    "prior_widths": "widths",
    "prior_loadings": "loadings",
    "prior_center": "center",
    "prior_sd": "sd",
    "prior_effective_sd": "effective_sd",
    "prior_varying": "varying",
    "prior_unit": "unit",
    "prior_cases": "cases",
    "prior_noise": "noise",
    "prior_unexplained": "unexplained",
    "prior_repeats": "repeats",
    "prior_gap": "gap",
    "prior_nu_shape": "nu_shape",
    "prior_indexed": "indexed",
    "prior_modes": "modes",
    "prior_description": "description",
}
GENERATIVE: Keys = {"scaling_mean": "mean", "scaling_kappa": "kappa", "scaling_scatter": "scatter"}
SPREAD: Keys = {"point_spread_sd": "sd", "point_spread_root": "root"}


def class_moments(k: int) -> Keys:
    """Return the keys for one class of a generative classifier."""
    return {f"class_{k}_count": "count", f"class_{k}_mean": "mean", f"class_{k}_root": "root"}


def pack(keys: Keys, thing: Any) -> dict[str, Any]:
    """Return a thing's attributes under the file's keys."""
    return {key: getattr(thing, attribute) for key, attribute in keys.items()}


def unpack(keys: Keys, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Undo `pack`, as keyword arguments."""
    return {attribute: stored[key] for key, attribute in keys.items() if key in stored}
