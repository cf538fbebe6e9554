"""Warnings about factors whose levels have few rows."""

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import warn
from bayeslin.models.glm.constant_levels import find_constant_levels

# With m cases a level, the likelihood overstates a logit's slopes by about 1 / (m - 1).
_FEW_CASES, _MANY_LEVELS = 5, 10


def check_factors(target: Target[Data]) -> None:
    """Warn of a baseline that has one case, and of levels with too few rows or events."""
    design, shares = target.data.design, target.statistics.moments.mean
    for name, levels in design.levels.items():
        if not (columns := [j for j, c in enumerate(design.main) if c.term == name]):
            continue
        counts = target.cases * shares[columns]
        if (
            "scheme" not in design.formula.factors[name].coding
            and len(columns) < len(levels)
            and 0.5 < target.cases - counts.sum() < 1.5
            and np.median(counts) >= 20
        ):
            warn(
                f"The baseline of {name!r}, {levels[0]!r}, has one row, and every other level is "
                "measured against it. If it is a stray value, correct it; else choose another "
                f"baseline, as in contr.treatment({levels[1 + int(counts.argmax())]!r})."
            )
        is_discrete = bool(design.labels or design.support.up_to_trials)
        is_unpooled = target.prior.default[columns].all() or target.prior.flat[columns].all()
        has_slopes = len(design.main) > len(columns) + design.formula.intercept
        if not (is_unpooled and has_slopes and len(levels) >= _MANY_LEVELS):
            continue
        if (is_discrete or "censored" in design.vectors) and target.cases < _FEW_CASES * len(
            levels
        ):
            warn(
                f"{name!r} has {len(levels):,} levels of about {target.cases / len(levels):.2g} "
                "rows each. In this family, a dummy for each such level biases the other slopes "
                "(the incidental parameter problem), and no prior fully offsets that. Use a group "
                "effect, as in (1 | g); or for matched sets with one event each, a Poisson model "
                "with the same dummies, which is the conditional logit."
            )
        elif not target.likelihood_only:
            indicator = find_constant_levels(target)[1][0]
            if (
                count := np.sum(indicator[columns] + indicator[0] * design.formula.intercept > 0.5)
            ) > len(levels) / 2:
                warn(
                    f"In {count:,} of the {len(levels):,} levels of {name!r} the outcome is "
                    "constant. They carry no information on the other slopes, yet through the "
                    "prior they narrow those slopes' intervals. Drop them, or use (1 | g)."
                )
