"""Ordered cutpoints in the PyMC model."""

import math
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.priors.gaps import Gaps, centred_cutpoints


def cutpoints(target: Target[Data], w: Any) -> Any:
    """Declare them. The default prior is on their gaps, and on their mean at that of the rows."""
    prior, gaps = target.prior, [scale.prior for scale in target.scales]
    n, centring = len(gaps) + 1, centred_cutpoints(np.eye(len(gaps)))
    mean = pt.as_tensor(-prior.location[0]) + sum(
        w @ c[1:] for _, c in prior.centers if prior.size > 1
    )

    def parts(mean: Any) -> tuple[Any, Any]:
        own = gaps[0].parameters if gaps else {"nu": 1}
        return pm.Normal.dist(mean, prior.width[0]), pm.HalfStudentT.dist(**own, shape=n - 1)

    def dist(mean: Any, zeros: Any, _size: Any) -> Any:
        if gaps and isinstance(gaps[0], Gaps):
            return pt.sort(pm.Normal.dist(mean + zeros, gaps[0].sigma))
        middle, steps = parts(mean)
        return middle + steps @ centring

    def logp(c: Any, mean: Any, _zeros: Any) -> Any:
        if gaps and isinstance(gaps[0], Gaps):
            return pm.logp(pm.Normal.dist(mean, gaps[0].sigma), c).sum() + math.lgamma(n + 1)
        middle, steps = parts(mean)
        return pm.logp(middle, c.mean()) + pm.logp(steps, pt.diff(c)).sum()

    return pm.CustomDist(
        "cutpoints",
        mean,
        np.zeros(n),
        dist=dist,
        logp=logp,
        support_point=lambda _rv, _size, mean, _zeros: mean + np.linspace(-1, 1, n),
        signature="(),(n)->(n)",
        default_transform=_Ordered(),
        dims="cutpoint",
    )


class _Ordered(pm.distributions.transforms.Ordered):
    """PyMC's transform, with one Jacobian for the vector."""

    def log_jac_det(self, value: Any, *_inputs: Any) -> Any:
        return value[..., 1:].sum(axis=-1)


def class_probabilities(target: Target[Data], cutpoints: Any, eta: Any) -> Any:
    """Return (rows, classes)."""
    below = target.link.symbolic(pm.math, cutpoints - eta[:, None])
    ends = pt.zeros((eta.shape[0], 1))
    return pt.diff(pt.concatenate([ends, below, ends + 1], axis=1), axis=1)
