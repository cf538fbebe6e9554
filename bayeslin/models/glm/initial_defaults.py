"""The default priors with equal leverages, which need no fit and are final for Gaussian noise."""

from dataclasses import replace
from functools import partial
from operator import attrgetter

import numpy as np

from bayeslin.core.statistics import Statistics
from bayeslin.design.data import Data
from bayeslin.design.predictors import list_columns
from bayeslin.errors import BayeslinError
from bayeslin.families import Family
from bayeslin.families.family import Parameter
from bayeslin.families.links import Link
from bayeslin.models.glm.group_priors import measure_varying, widen_intercept
from bayeslin.models.glm.smooth_priors import estimate_unexplained
from bayeslin.numerics.level_moments import Columns, LevelMoments
from bayeslin.numerics.moments import Moments
from bayeslin.priors.defaults import Defaults
from bayeslin.priors.pseudo_observations import (
    RowShares,
    compute_least_share,
    set_weights_prior,
    weigh_pseudo_observations,
)


def initialize_defaults(
    statistics: Statistics, family: Family, link: Link, data: Data, indexed: bool
) -> Defaults:
    """Scale the priors to the moments of the columns and the response."""
    design, cases, size = data.design, statistics.moments.count, len(data.design.names)
    if not cases:
        raise BayeslinError("Every outcome is zero, which leaves nothing above the hurdle to fit.")
    unit, noise = statistics.unit(link, design.formula.intercept), statistics.precision**-0.5
    if "sigma" in design.vectors:  # the response can vary less than its known noise by chance
        unit = max(unit, noise)
    defaults = Defaults(
        location=np.eye(1, size)[0] * statistics.level(link) * design.formula.intercept,
        widths=np.ones(size),
        loadings=np.zeros((size, 0)),
        center=np.zeros(size),
        sd=np.ones(size),
        effective_sd=np.ones(size),
        varying=measure_varying(statistics.varying),
        unit=unit,
        cases=cases,
        noise=noise,
        unexplained=estimate_unexplained(statistics, link, design, unit),
        indexed=indexed,
    )
    columns, *others = list_columns(design)
    if columns.level_count:
        pseudo = LevelMoments.from_source(columns, data, attrgetter("weight"))
    else:
        pseudo = LevelMoments.from_moments(columns, statistics.moments[columns.slopes])
    share = compute_least_share(link, pseudo.rank, False) if link.has_units or link.unbounded else 1
    defaults = set_weights_prior(defaults, pseudo, pseudo.total / share, unit or 1.0)
    parameters = {parameter.name: parameter for parameter in family.parameters}
    for name, columns in zip(family.predictors[1:], others, strict=True):
        defaults = _add_parameter(defaults, parameters[name], columns, statistics.of_all_rows, data)
    return widen_intercept(replace(defaults, sd=defaults.effective_sd), design)


def _add_parameter(
    defaults: Defaults, parameter: Parameter, columns: Columns, moments: Moments, data: Data
) -> Defaults:
    """Set the prior of a parameter's formula, with the leverages of least squares."""
    level = np.log(defaults.require_unit() if parameter.exponent < 0 else parameter.start)
    location, w = defaults.location.copy(), np.zeros((1, len(defaults.sd)))
    if columns.intercept:
        location[columns.span.start] = level
    else:  # as near to that typical value in every row as the columns allow
        inverse = np.linalg.pinv(moments[columns.span].raw_root)
        location[columns.span] = level * np.sqrt(moments.count) * inverse[:, 0]
    plain, shares = LevelMoments.from_moments(columns, moments[columns.slopes]), RowShares(1, 1, w)
    weigh = partial(weigh_pseudo_observations, plain, attrgetter("weight"), w, 1, shares)
    pseudo = LevelMoments.from_source(columns, data, weigh)
    return set_weights_prior(replace(defaults, location=location), pseudo, plain.rank, 1.0)
