"""What a family declares. Code outside this package asks for these properties, never for names."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np

from bayeslin.design.response import Support
from bayeslin.errors import choose
from bayeslin.families.links import Link
from bayeslin.numerics.kernel import Kernel
from bayeslin.numerics.rows import Array
from bayeslin.priors.defaults import Defaults, noise_prior
from bayeslin.priors.values import PositivePrior


class Parameter(NamedTuple):
    """A family's positive parameter. See `Scale` for most fields.

    ``default`` gives its prior from the data's scale. ``precision`` names
    ``name ** -2``, which the user may give instead.
    """

    name: str
    default: Callable[[Defaults], PositivePrior]
    exponent: float = 0.0
    ceiling: float = math.inf
    precision: str | None = None
    start: float = 3.0
    collapses: bool = False
    is_share: bool = False


class Recipe(NamedTuple):
    """A family's name, and what a model asks of it."""

    name: str
    zeros: str | None = None
    censored: bool = False
    classes: int = 0
    varying: tuple[str, ...] = ()


NOISE = Parameter("sigma", noise_prior, exponent=-2.0, precision="beta")


def _no_constant(y: Array, _trials: Array) -> Array:
    return np.zeros(len(y))


@dataclass(frozen=True, eq=False)
class Family:
    """A response distribution. Its functions take the parameters last, in their declared order.

    Attributes
    ----------
    kernels
        The log density under each link. The first link is the default.
    constant
        ``(y, beside)``: the part of the log density that no parameter enters.
    quantile
        ``(u, mu, trials, ...)``, broadcasting. New outcomes are drawn through it.
    variance
        ``(mu, trials, ...)``.
    pymc
        ``(mu, trials, ...)``: the name of PyMC's distribution and its arguments.
    conjugate
        Whether Normal priors on the weights are conjugate given the parameters.
    log_concave
        Whether the likelihood is log-concave in the weights, and so has one mode.
    far_modes
        Whether it can have mass far from any mode that a search finds, which only NUTS would reach.
    mu, mean
        ``(link, eta, ...)`` and ``(mu, ...)``, unless ``mu`` is the inverse link and is the mean.
    tail
        For censoring: see `bayeslin.families.censoring`.
    log_zero
        For a hurdle on counts: ``(mu, ...)``, the log probability of zero.
    log_variance
        ``(...)``: the variance of log y, where it does not depend on ``mu``.
    summarised
        Turns the response into what the default priors are scaled to.
    ratio
        What ``exp(w)`` is, where the link's word would mislead.
    for_classes
        Gives the family for a number of ordered classes. Its scales are the cutpoints' gaps.
    zeros, recipe
        How it was wrapped.
    predictors
        The names of its linear predictors. The first takes the offset.
    contrasts
        Where each class has a copy of the predictor: from their number, an orthonormal basis
        (classes, contrasts) of the combinations that the likelihood can see.
    """

    name: str
    story: str
    support: Support
    kernels: dict[Link, Kernel]
    quantile: Callable[..., Array]
    variance: Callable[..., Array]
    pymc: Callable[..., tuple[str, dict[str, Any]]]
    constant: Callable[[Array, Array], Array] = _no_constant
    parameters: tuple[Parameter, ...] = ()
    conjugate: bool = False
    log_concave: bool = True
    predictors: tuple[str, ...] = ("mu",)
    contrasts: Callable[[int], Array] | None = None
    far_modes: bool = False
    mu: Callable[..., Array] | None = None
    mean: Callable[..., Array] | None = None
    tail: Callable[..., Any] | None = None
    log_zero: Callable[..., Array] | None = None
    log_variance: Callable[..., Array] | None = None
    summarised: Callable[[Array], Array] = np.asarray
    ratio: str | None = None
    for_classes: Callable[[int], Family] | None = None
    zeros: str | None = None
    recipe: Recipe | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return resolve_name("bayeslin.families:made"), (self.recipe or Recipe(self.name),)

    @property
    def is_truncated(self) -> bool:
        """Whether a hurdle removes the count's own zeros, which makes the mean nonlinear in mu."""
        return self.zeros == "hurdle" and self.log_zero is not None

    def get_ratio_name(self, link: Link) -> str | None:
        """Return what the exponential of a weight is under ``link``, if it is a ratio."""
        name = self.ratio or link.ratio
        if name is None or self.zeros is None:
            return name
        scope = "before truncation at zero" if self.is_truncated else "without the extra zeros"
        return f"{name} {scope}"

    def link(self, name: str | None) -> Link:
        """Look up one of its links; by default the first."""
        links = {link.name: link for link in self.kernels}
        return choose("For this family, link", next(iter(links)) if name is None else name, links)
