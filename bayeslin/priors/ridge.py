"""`Ridge` as a block: standardised slopes that share one learned standard deviation."""

from collections.abc import Sequence

import numpy as np

from bayeslin.priors.assignment import Assigned
from bayeslin.priors.blocks import Block
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import LogNormal, Ridge


def build_ridge_blocks(assigned: Sequence[Assigned], defaults: Defaults) -> list[Block]:
    """Return the block of the slopes whose prior is `Ridge`, if there are any.

    At the median of ``ridge_sd``, uncorrelated columns give the linear predictor an sd of one unit.
    Its tails are light, since separated outcomes do not bound it above, nor noise below.
    """
    columns = np.flatnonzero([isinstance(prior, Ridge) for prior in assigned])
    if not len(columns):
        return []
    prior = LogNormal(-0.5 * np.log(len(columns)), 1.0)
    scale = Scale("ridge_sd", prior, "ridge_sd", exponent=-2.0, in_log=True)
    width = defaults.require_unit() / defaults.sd[columns]
    return [Block(columns, "Ridge()", width=width, scale=scale)]
