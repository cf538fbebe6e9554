"""The default priors as numbers, and the blocks that they give the weights with no other prior."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bayeslin.errors import BayeslinError
from bayeslin.numerics.level_moments import Columns
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import Block, JointPrior
from bayeslin.priors.correlated import build_correlated_block
from bayeslin.priors.values import Gamma, HalfStudentT, PositivePrior

WIDTH = 2.5  # the prior sd of an intercept or of an all-zero column's weight, in units


@dataclass(frozen=True, eq=False)
class Defaults:
    """What the default priors take from the training rows. A saved fit stores it.

    Attributes
    ----------
    location, widths, loadings, center
        The weights are ``location + widths * b + loadings @ g``, for standard Normal b and g. An
        intercept's entries describe the linear predictor at the row ``center``.
    sd, effective_sd, varying
        Each column's sd over the cases, and over the pseudo-observations; and over the latter,
        the mean and sd (2, columns) of each column whose weight varies by group.
    unit, noise, unexplained
        The scale of the linear predictor, of the rows' known sds, and of the residuals in units.
    modes
        Parameter vectors at which searches start, or None until the prior is fitted.
    """

    location: Array
    widths: Array
    loadings: Array
    center: Array
    sd: Array
    effective_sd: Array
    varying: Array
    unit: float
    cases: float
    noise: float = 1.0
    unexplained: float = 1.0
    repeats: float = 0.0  # the cases that carry no information on sigma; see `noise_prior`
    gap: float = WIDTH  # the scale of the gaps between cutpoints
    nu_shape: float = 1.0  # of the Gamma prior on the Student-t's nu
    indexed: bool = False  # whether a factor with many levels is fitted by its codes
    modes: Array | None = None
    description: str = "Normal(0, inv(P)); default, with the precision P of pseudo-observations"

    def build_block(self, columns: Array, predictor: int) -> Block:
        """Return the marginal prior of some slopes."""
        parts = self.location[columns], self.widths[columns], self.loadings[columns]
        return build_correlated_block(columns, *parts, predictor)

    def require_unit(self) -> float:
        """Return the unit, which a constant response lacks."""
        if not self.unit:
            raise BayeslinError(
                "The response is constant, so the default priors have no scale. Check the "
                "response, or give prior=, intercept_prior= and sigma= yourself."
            )
        return self.unit


def noise_prior(defaults: Defaults) -> PositivePrior:
    """Return the default for sigma. It cancels the factor 1 / sigma of each repeated case."""
    if defaults.repeats:
        return Gamma(defaults.repeats + 1, 1 / defaults.require_unit())
    return HalfStudentT(4, defaults.require_unit())


def joint_prior(
    written: Sequence[Block], defaults: Defaults, predictors: Sequence[Columns]
) -> JointPrior:
    """Add each predictor's default blocks. Beside written priors, slopes keep their marginal."""
    blocks, is_default = list(written), np.ones(len(defaults.sd), bool)
    for block in written:
        is_default[block.columns] = False
    for k, (span, intercept, levels, _) in enumerate(predictors):
        if len(columns := span.start + np.flatnonzero(is_default[span])) and not k:
            defaults.require_unit()
        if intercept and is_default[span.start]:
            first, columns, center = columns[:1], columns[1:], 0 * defaults.center
            center[span] = defaults.center[span]
            center[levels] *= is_default[levels] | (not defaults.indexed)  # see `Twin`
            location, width = defaults.location[first], defaults.widths[first]
            blocks.append(Block(first, None, location, width, center=center, predictor=k))
        if len(columns):
            blocks.append(defaults.build_block(columns, k))
    return JointPrior(blocks)
