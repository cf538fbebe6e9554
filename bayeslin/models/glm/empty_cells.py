"""Combinations of levels that have no rows, as the null space of the factors' columns."""

import numpy as np

from bayeslin.core.statistics import Statistics
from bayeslin.design.design import Design
from bayeslin.numerics.rows import Array


def find_null_direction(design: Design, statistics: Statistics) -> Array | None:
    """Return a random direction of the factors' weights that leaves every row's ``eta`` unchanged.

    An interaction with an empty cell has one, and so has a factor that is nested in another.
    """
    if not design.main:
        return None
    is_factor = statistics.moments.is_dummy[:-1] | [
        any(factor in design.levels for factor, _ in c.parts) or not c.parts
        for c in design.coefficients
    ]
    is_factor[len(design.main) :] = False
    if not statistics.dependent[is_factor].any():
        return None
    root = statistics.root[:, :-1][:, is_factor]
    sizes = np.linalg.norm(root, axis=0) / np.sqrt(statistics.moments.count)
    root = root / (sizes := np.where(sizes > 1e-150, sizes, 1))
    guess, direction = np.random.default_rng(0).normal(size=len(sizes)), np.zeros(len(is_factor))
    direction[is_factor] = (guess - np.linalg.lstsq(root, root @ guess, 1e-11)[0]) / sizes
    return direction
