"""Ordered classes: P(y ≤ k) = F(cₖ - η), for the link's F and rising cutpoints c.

The intercept stands for minus the cutpoints' mean, and the gaps between them are the family's
scales. So the order always holds, and the weights are those of any other model.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba.cpython.unsafe.tuple import tuple_setitem

from bayeslin.design.response import ORDERED
from bayeslin.families.binomial import BINOMIAL
from bayeslin.families.categorical import class_quantile
from bayeslin.families.family import Family, Parameter
from bayeslin.families.links import Link
from bayeslin.numerics.jit import inline
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.numerics.simd import expm1, like, log
from bayeslin.numerics.terms import Terms, named
from bayeslin.priors.gaps import centred_cutpoints
from bayeslin.priors.values import HalfStudentT


def _between(binary: Callable[..., Any]) -> Callable[..., Any]:
    """Return the density of F(upper - η) - F(lower - η), from a binomial one for log F."""

    def density(eta: float, y: float, _trials: float, *gaps: float) -> Terms:
        steps, one = (0.0,) + gaps, like(eta, 1)  # noqa: RUF005 - Numba cannot unpack into a tuple
        n, lower, gap = len(steps), -eta, like(eta, 0)
        for j in range(1, n):  # cutpoint k is the gaps up to k, less their share in the mean
            lower += like(eta, steps[j]) * (like(eta, j < y) - like(eta, 1.0 - j / n))
            gap += like(eta, steps[j]) * like(eta, j == y)
        # Subtract the smaller tails, which keep their digits. An end class has only one.
        inner, left = 0 < y < n, y == 0 or (y < n and lower + lower + gap < 0)
        side, upper = like(eta, left), lower + gap
        near, far = (
            binary(upper if left else lower, side, one),
            binary(lower if left else upper, side, one),
        )
        share = -expm1(far[0] - near[0]) if inner else one
        share = share if share > like(eta, 1e-37) else like(eta, 1e-37)
        r = (1.0 - share) / share
        in_near, in_far, apart = (1.0 + r) * near[1], -r * far[1], (near[1] - far[1]) * inner
        in_both, in_upper = in_near + in_far, in_near if left else in_far
        slopes = steps
        for j in range(1, n):
            own = in_both * ((j < y) - 1.0 + j / n) + in_upper * (j == y)
            slopes = tuple_setitem(slopes, j, steps[j] * own)
        curvature = (1.0 + r) * near[2] - r * far[2] + r * (1.0 + r) * apart * apart
        return (near[0] + log(share), -in_both, curvature) + slopes[1:]  # noqa: RUF005

    return inline(named(density, binary))


def _probabilities(link: Link, eta: Array, *gaps: Array) -> Array:
    """Return (rows, classes, draws)."""
    cutpoints = centred_cutpoints(np.reshape(gaps, (len(gaps), eta.shape[-1])).T).T
    found = np.ones((len(eta), len(cutpoints) + 1, eta.shape[-1]))
    found[:, :-1] = link.mean(np.ascontiguousarray(cutpoints) - eta[:, None])
    for k in range(len(cutpoints), 0, -1):
        found[:, k] -= found[:, k - 1]
    return found


def ordinal(classes: int) -> Family:
    """Return the family for so many classes."""
    gap = Parameter(
        "gap", lambda own: HalfStudentT(4, float(own.gap)), start=4 / classes, collapses=True
    )
    return Family(
        name="ordinal",
        story="Ordered, with P(y <= k) = F(cutpoints[k] - eta)",
        support=ORDERED,
        kernels={
            link: Kernel(_between(own.density), n_scales=classes - 2)
            for link, own in BINOMIAL.kernels.items()
        },
        parameters=tuple(
            gap._replace(name=f"the gap above cutpoints[{k}]") for k in range(classes - 2)
        ),
        mu=_probabilities,
        quantile=lambda u, mu, trials, *_gaps: class_quantile(u, mu, trials),
        variance=lambda mu, *_rest: mu * (1 - mu),
        pymc=lambda mu, *_rest: ("Categorical", {"p": mu}),
        summarised=lambda y: y / (classes - 1),
        for_classes=ordinal,
    )


ORDINAL = ordinal(2)
