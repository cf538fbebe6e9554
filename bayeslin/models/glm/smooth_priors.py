"""From ``smooth_sd=``, or the default, to a block for each smooth."""

from typing import Any

import numpy as np

from bayeslin.core.statistics import Statistics
from bayeslin.design.design import Design
from bayeslin.design.smooths import Smooth
from bayeslin.families.links import Link
from bayeslin.models.glm.group_priors import lookup
from bayeslin.priors.blocks import Block
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import LogNormal

# The default is nearly flat in the log, from a line to many waves. Its median is in standard errors
# of a mean, and so is the least bend that the rows can show. A prior that is flat in the sd itself
# would give a straight line 2.5 degrees of freedom.
_MEDIAN, _SPREAD = 1.5, 2.2


def estimate_unexplained(statistics: Statistics, link: Link, design: Design, unit: float) -> float:
    """Return the noise that least squares leaves, in units; or a typical one for the link."""
    if not (design.smooths and link.has_units and unit):
        return link.noise
    X, z = statistics.root[:, design.spans[0]], statistics.root[:, -1] / unit
    X = X / np.maximum(np.linalg.norm(X, axis=0), 1e-300)
    fitted, _, rank, _ = np.linalg.lstsq(X, z)
    residual_count = max(statistics.moments.count - rank, 0)
    # One more case with a residual of one unit keeps the estimate positive with no rows to spare.
    return float(np.sqrt((np.sum((z - X @ fitted) ** 2) + 1) / (residual_count + 1)))


def with_priors(design: Design, given: Any) -> list[tuple[Smooth, Any]]:
    """Pair each smooth with what the user gave for it, or None."""
    names = [[smooth.label, smooth.term] for smooth in design.smooths]
    found = lookup("smooth_sd", given, names, "smooths, as in s(x)")
    return list(zip(design.smooths, found, strict=True))


def smooth_blocks(design: Design, defaults: Defaults, given: Any) -> list[Block]:
    """Build the blocks. Under a number in ``by=``, the default is for each of its typical size."""
    blocks = []
    for smooth, own in with_priors(design, given):
        if own is None:
            noise = 1.0 if smooth.predictor else defaults.require_unit() * defaults.unexplained
            size = np.hypot(defaults.center, defaults.effective_sd)[smooth.base].prod()
            own = LogNormal(float(np.log(_MEDIAN * noise / size / defaults.cases**0.5)), _SPREAD)
        name = f"smooth_sd[{smooth.label}]"
        sd = Scale(name, own, name, exponent=-2.0, variable="smooth_sd", in_log=True)
        blocks.append(
            Block(
                smooth.columns,
                f"Normal(0, {name})",
                width=1.0 if sd.free else sd.typical,
                scale=sd,
                predictor=smooth.predictor,
                penalised=True,
            )
        )
    return blocks
