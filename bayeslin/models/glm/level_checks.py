"""The warning that a fit covers only one of a level's modes."""

import numpy as np

from bayeslin.core.answers import Chains
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import listed
from bayeslin.groups.laplace import marginal_of
from bayeslin.groups.level_modes import SecondMode, find_second_modes, has_level_modes
from bayeslin.numerics.rows import Array
from bayeslin.samplers.diagnostics import check_chains


def describe_second_modes(target: Target[Data], modes: list[SecondMode]) -> list[str]:
    """Return a message for each grouping that has any of these modes."""
    messages = []
    for grouping in sorted({mode.grouping for mode in modes}):
        name = target.groups[grouping].name
        levels = sorted({mode.level for mode in modes if mode.grouping == grouping})
        keys = target.data.design.groups.get(name)  # which an indexed factor does not have
        subject = (
            f"level {listed(':'.join(map(str, keys[level])) for level in levels)} of {name!r}"
            if keys
            else f"{len(levels):,} of the factor's levels"
        )
        messages.append(
            f"The posterior has two modes for {subject}, and the fit does not cover both, so those "
            "weights' intervals are too narrow. Their rows form separate clusters, each of which "
            "can be treated as outliers. Add the predictor that separates them, or use "
            'family="gaussian".'
        )
    return messages


def check_level_modes(target: Target[Data], chains: Chains) -> list[str]:
    """Return messages about the levels with two modes between which the chains do not mix."""
    if not has_level_modes(target):
        return []
    marginal, levels = marginal_of(target), chains.levels
    assert levels is not None
    parameters = chains.x.reshape(-1, chains.x.shape[2])
    common, t = marginal.to_common(parameters), parameters[:, target.layout.n_weights :]
    sums = marginal.sums

    def compute_eta(row: int) -> Array:
        eta = sums.offset[0, row] + common @ (sums.X[:, row] * target.layout.reads[0])
        for k, block in enumerate(target.groups):
            if block.predictor == 0:
                b = levels[marginal.model.rows_of[k]].reshape(block.levels, len(block.sds), -1)
                eta += sums.Z[k][:, row] @ b[sums.rows.groups[k].codes[row]]
        return eta.reshape(*chains.x.shape[:2], 1)

    def is_covered(mode: SecondMode) -> bool:
        above = (eta := compute_eta(mode.row)) > mode.boundary
        return bool((above.any(axis=1) & ~above.all(axis=1)).all() and not check_chains(eta)[1])

    modes = {
        (mode.grouping, mode.level): mode
        for draw in (0, -1)
        for mode in find_second_modes(marginal, np.append(levels[:, draw], common[draw]), t[draw])
    }
    return describe_second_modes(target, [m for m in modes.values() if not is_covered(m)])
