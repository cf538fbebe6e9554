"""The PyMC model's free variables that a fit reports in another form: their names and draws.

PyMC draws from the prior any free variable that a trace lacks. This module does not import PyMC.
"""

from typing import Any

import numpy as np

from bayeslin.core.target import Target
from bayeslin.models.glm.outcomes import group_draws
from bayeslin.numerics.rows import Array
from bayeslin.priors.groups import SAFE_IN_NAMES, GroupBlock, Pair
from bayeslin.priors.scales import Scale
from bayeslin.results.interface import Values


def get_scale_name(scale: Scale) -> str:
    """Return the name of the variable that has a free scale's prior."""
    return scale.declared.translate(SAFE_IN_NAMES)


def _format_name(kind: str, block: GroupBlock, *indexes: int) -> str:
    sets = (members for members, _ in block.sets if indexes[0] in members)
    suffix = (
        "" if block.is_plain(next(sets, range(indexes[0], indexes[0] + 1))) else "_standardised"
    )
    coefs = " & ".join(block.coefs[index] for index in indexes)
    return f"{kind}{suffix}[{coefs}|{block.name}]".translate(SAFE_IN_NAMES)


def get_sd_name(block: GroupBlock, index: int) -> str:
    """Return the name of the sd of a grouping's coefficient ``index``."""
    return _format_name("sd", block, index)


def get_pair_name(block: GroupBlock, pair: Pair) -> str:
    """Return the name of a partial correlation, given the coefficients before both."""
    return _format_name("partial_cor", block, pair.column, pair.row)


def _compute_group_variables(block: GroupBlock, root: Array) -> Values:
    """Factor the covariances ``root rootᵀ`` (draws, coef, coef) in the prior's basis."""
    upper = np.linalg.qr(np.linalg.solve(block.basis, root).mT, mode="r")
    L = upper.mT * np.copysign(1.0, upper.diagonal(axis1=1, axis2=2))[:, None]
    sd = np.linalg.norm(L, axis=2)
    values = {get_sd_name(block, j): sd[:, j] for j, scale in enumerate(block.sds) if scale.free}
    for pair in block.pairs:
        remainder = L[:, pair.row, pair.column :]
        values[get_pair_name(block, pair)] = remainder[:, 0] / np.linalg.norm(remainder, axis=1)
    return values


def compute_pymc_variables(target: Target[Any], values: Values) -> Values:
    """Return draws of the free variables, all scalar, that ``values`` lack."""
    by_scale = target.layout.each_scale(values)
    variables = {get_scale_name(s): by_scale[s.name] for s in target.free if s.variable}
    for block, draws in zip(target.groups, group_draws(target, values), strict=True):
        variables |= _compute_group_variables(block, draws.root)
    return variables
