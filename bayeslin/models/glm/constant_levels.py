"""Levels whose outcomes are all the lowest possible, or all the highest.

Such a level's weight has no finite MLE, and its rows carry no information on the other slopes.
"""

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.numerics.rows import Array


def find_constant_levels(target: Target[Data]) -> tuple[int, Array]:
    """Count them, and return weights (1, columns) that give ``eta ≥ 1`` in their rows and else 0.

    A level is a 0/1 column or a factor's baseline. The moments suffice, so it takes no scan.
    """
    design, moments, family = target.data.design, target.statistics.moments, target.family
    indicator, span = np.zeros((1, target.prior.size)), design.plain_spans[0]
    is_bounded = bool(design.labels or design.support.up_to_trials)
    if family.contrasts or not (is_bounded or design.support.whole):
        return 0, indicator
    shares = moments.mean[span]  # of the cases; and below, each column's part of the mean outcome
    outcomes = (
        moments.root[:, -1] @ moments.root[:, span] / moments.count + shares * moments.mean[-1]
    )

    def is_constant(share: Array, outcome: Array) -> Array:
        tolerance = 1e-9 * share
        at_end = (outcome < tolerance) | (is_bounded & (share - outcome < tolerance))
        return at_end & (share > 1e-12) & (share < 1 - 1e-12)

    indicator[0, span] = is_constant(shares, outcomes) & moments.is_dummy[span]
    count, terms = int(indicator.sum()), np.array([c.term for c in design.main[span]])
    for name in design.levels if design.formula.intercept else ():
        columns = np.flatnonzero(terms == name)
        rest = 1 - shares[columns].sum(), moments.mean[-1] - outcomes[columns].sum()
        if "scheme" not in design.formula.factors[name].coding and is_constant(*rest):
            count, indicator[0, 0] = count + 1, indicator[0, 0] + 1
            indicator[0, columns] -= 1
    return count, indicator
