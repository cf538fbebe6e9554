"""The horseshoe as a block, with what the user left open scaled to the data."""

import math
from collections.abc import Sequence

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array
from bayeslin.priors.assignment import Assigned
from bayeslin.priors.blocks import Block
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import Gamma, HalfCauchy, Horseshoe

_EXPECTED = 5.0


def horseshoe_blocks(assigned: Sequence[Assigned], defaults: Defaults, noise: float) -> list[Block]:
    """Return the block of the slopes that have a horseshoe, if any do."""
    columns = {j: own for j, own in enumerate(assigned) if isinstance(own, Horseshoe)}
    if len(priors := set(columns.values())) > 1:
        raise BayeslinError(
            "prior= has different horseshoes, and a model takes one, whose slopes share tau. Give "
            "them all the same bl.Horseshoe(...)."
        )
    return [_block(prior, np.array(list(columns)), defaults, noise) for prior in priors]


def _block(prior: Horseshoe, columns: Array, defaults: Defaults, noise: float) -> Block:
    """Build the block. ``noise`` is a case's, in units of the linear predictor.

    A scale that is left open applies to the standardised slopes. The global one is Piironen and
    Vehtari's (2017), at which so many slopes are expected to escape the shrinkage.
    """
    p, scale, slab = len(columns), prior.scale, prior.slab_sigma
    standard = None if scale and slab else defaults.require_unit() / defaults.effective_sd[columns]
    if scale is None:
        expected = prior.expected or min(_EXPECTED, p / 2)
        if expected >= p:
            raise BayeslinError(
                f"Horseshoe's expected is {expected:g}, and must be below the {p} slopes that have "
                "this prior. If all of them matter, use bl.Normal."
            )
        scale = expected / (p - expected) * noise / math.sqrt(defaults.cases)
    half = prior.slab_nu / 2
    return Block(
        columns,
        repr(prior),
        width=1.0 if prior.scale or standard is None else standard,
        scale=Scale("tau", HalfCauchy(scale), "tau", exponent=-2.0),
        slab=Scale(
            "slab",
            Gamma(half, half * (slab or noise) ** 2),
            "slab_precision",
            power=-2.0,
            exponent=-2.0,
            precision="slab_precision",
        ),
        slab_width=1.0 if slab or standard is None else standard,
    )
