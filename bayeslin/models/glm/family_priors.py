"""From ``family_priors=``, or the defaults, to a family's scales and further blocks."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed
from bayeslin.families import Family
from bayeslin.priors.assignment import coefficient_prior
from bayeslin.priors.blocks import Block
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.gaps import Gaps
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import Normal


def check_names(family: Family, given: Mapping[str, Any]) -> None:
    """Refuse a name that is none of the family's parameters."""
    valid = [name for item in family.parameters for name in (item.name, item.precision) if name]
    valid = ["cutpoints"] if family.for_classes else valid
    if unknown := given.keys() - set(valid):
        raise BayeslinError(
            f"family_priors has {listed(unknown)}, but the parameters of {family.name!r} are "
            f"{listed(valid)}."
        )


def scales(family: Family, given: Mapping[str, Any], defaults: Defaults) -> tuple[Scale, ...]:
    """Return a scale for each parameter. One that has a formula only keeps its place."""
    found = []
    for item in family.parameters:
        name, precision, varies = item.name, item.precision, item.name in family.predictors
        if precision in given and (name in given or varies):
            raise BayeslinError(f"Give {name}, as a prior or a formula, or {precision}; not both.")
        if varies:
            found.append(Scale(name, 1.0, name, start=item.start))
            continue
        declared, power = (precision, -2.0) if precision and precision in given else (name, 1.0)
        value = given[declared] if declared in given else item.default(defaults)
        if "cutpoints" in given:
            value = Gaps(len(family.parameters) + 1, _each_cutpoint(given).sigma)
        value = float(defaults.noise) if name == "sigma" and isinstance(value, str) else value
        shape = item.exponent, item.ceiling, item.exponent < 0, precision
        power = 0.5 if item.is_share else power  # see `Beta`
        found.append(
            Scale(name, value, declared, power, *shape, item.start, item.collapses, item.is_share)
        )
    return tuple(found)


def _each_cutpoint(given: Mapping[str, Any]) -> Normal:
    if not isinstance(prior := given["cutpoints"], Normal):
        raise BayeslinError(f"The prior of the cutpoints must be bl.Normal; got {prior!r}.")
    return prior


def intercept_prior(family: Family, design: Design, given: Mapping[str, Any], written: Any) -> Any:
    """Return the intercept's prior. Cutpoints take its place, and it is minus their mean."""
    if not family.for_classes:
        return written
    if written is not None or not design.formula.intercept:
        raise BayeslinError(
            "An ordinal model has cutpoints in the place of an intercept. Leave out "
            'intercept_prior= and "0 +"; their prior is family_priors={"cutpoints": ...}.'
        )
    if "cutpoints" not in given:
        return None
    each = _each_cutpoint(given)
    return Normal(-each.mu, each.sigma / math.sqrt(len(family.parameters) + 1))


def blocks(design: Design, given: Mapping[str, Any]) -> list[Block]:
    """Return a block for the weights of each parameter that has a formula and a written prior."""
    found = []
    for k, (name, span) in enumerate(
        zip(design.formula.parameters, design.plain_spans, strict=True)
    ):
        if name in given:
            prior = coefficient_prior(
                f"With its formula, the prior of {name}'s weights", given[name]
            )
            own = np.arange(span.start, span.stop)
            found.append(Block(own, repr(prior), *prior.standard, predictor=k))
    return found
