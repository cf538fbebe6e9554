"""Iterate between the mode and the default prior that it implies, to their fixed point."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.design.predictors import list_columns
from bayeslin.errors import BayeslinError
from bayeslin.families.links import LOGIT
from bayeslin.models.glm.constant_levels import find_constant_levels
from bayeslin.models.glm.group_priors import reweigh_varying
from bayeslin.models.glm.working_modes import WorkingMode, find_working_mode
from bayeslin.numerics.level_moments import Columns, LevelMoments
from bayeslin.numerics.rows import Array
from bayeslin.priors.defaults import WIDTH, Defaults
from bayeslin.priors.pseudo_observations import (
    RowShares,
    compute_least_share,
    limit_level_sd,
    set_weights_prior,
    weigh_pseudo_observations,
)

_MAX_ROUNDS, _TOLERANCE = 30, 0.05  # the latter for the mode's change, in prior sds
_MAX_PILOT_SD = 0.5  # over the prior's, in any direction, for a sample of rows to stand for all
_MAX_VARIANCE = 2.0  # half of that of a logit which one row determines

type BuildTarget = Callable[[Defaults], Target[Data]]


class _Round(NamedTuple):
    target: Target[Data]
    wald: float  # the slopes' joint Wald statistic
    variance: float  # of the linear predictor, at the rows of the least determined direction


def fit_defaults(target: Target[Data], build: BuildTarget) -> Target[Data]:
    """Return the target under its final default priors. ``build`` makes one from such priors."""
    repeats = target.repeats if target.noise and target.noise.free else 0.0
    initial = replace(target.defaults, repeats=repeats, modes=np.zeros((0, 0)))
    target = build(initial) if repeats else replace(target, defaults=initial)
    with suppress(BayeslinError):  # there is no mode, which the fit itself reports
        if target.family.conjugate:
            return _fit_unit(target, build) if target.groups else target
        if target.prior.default.any() or target.prior.penalised.any() or target.groups:
            return _find_fixed_point(target, build)
    return target


def _fit_unit(target: Target[Data], build: BuildTarget) -> Target[Data]:
    """Group effects can cancel the slopes' part of the response, whose sd is then the unit."""
    for _ in range(_MAX_ROUNDS):
        defaults, span = target.defaults, target.data.design.plain_spans[0]
        fitted = target.statistics.moments.root[:, span] @ find_working_mode(target).w[0, span]
        unit = float(np.linalg.norm(fitted) / np.sqrt(target.cases))
        if not 0 < (1 + _TOLERANCE) * defaults.unit < unit:
            break
        ratio = np.where(target.prior.predictor, 1.0, unit / defaults.unit)
        widths, loadings = ratio * defaults.widths, ratio[:, None] * defaults.loadings
        target = build(replace(defaults, unit=unit, widths=widths, loadings=loadings))
    return target


def _find_fixed_point(target: Target[Data], build: BuildTarget) -> Target[Data]:
    """Iterate from a nearly flat prior, since under a narrow one a far row can hide a slope.

    Rows that are barely separated also have a fixed point that rests on a few of them. So if any
    direction is poorly determined, start from the initial prior too, and keep the better supported.
    """
    initial, widths = target.defaults, target.defaults.widths.copy()
    for columns in _select_fitted_columns(target).values():
        free = [*columns.slopes, *[columns.span.start] * columns.intercept]
        widths[free] = 1e9 * (initial.unit or 1.0) / initial.sd[free]
    flat = build(replace(initial, widths=widths))
    with suppress(BayeslinError):
        if flat.pilot is not None and not (flat.groups or initial.indexed):
            mode = find_working_mode(flat.on(flat.pilot), 1e-3)
            fitted = build(_update_defaults(initial, mode)[0])
            if _measure_steps(fitted, mode.covariance_root()) < _MAX_PILOT_SD:
                return fitted
    has_flat_mode = flat.prior.size < flat.statistics.rows
    from_flat = _iterate(initial, flat, build, 1e-3) if has_flat_mode else iter(())
    early, finals = list(islice(from_flat, 2)), list[_Round]()
    if not early or early[-1].variance > _MAX_VARIANCE:
        finals += list(_iterate(initial, target, build))[-1:]
    if early and all(early[-1].wald > final.wald for final in finals):
        finals.append([*early, *from_flat][-1])
    return max(finals, key=attrgetter("wald")).target if finals else target


def _iterate(
    initial: Defaults, start: Target[Data], build: BuildTarget, tol: float | None = None
) -> Iterator[_Round]:
    with suppress(BayeslinError):  # there is no mode, which the fit itself reports
        mode = find_working_mode(start, tol)
        for _ in range(_MAX_ROUNDS):
            defaults, wald, variance = _update_defaults(initial, mode)
            before, mode = mode, find_working_mode(build(defaults))
            yield _Round(mode.target, wald, variance)
            # The next step is this one times the prior's share of the precision.
            step = _measure_steps(mode.target, (mode.w - before.w)[None])
            if step * min(variance, 1) < _TOLERANCE:
                return


def _measure_steps(target: Target[Data], steps: Array) -> float:
    """Return the spectral norm of steps (any, contrasts, columns), in sds of the default priors."""
    u = target.prior.standard_step(steps)[..., target.prior.default].reshape(len(steps), -1)
    return float(np.linalg.norm(u, 2)) if u.size else 0.0


def _select_fitted_columns(target: Target[Data]) -> dict[int, Columns]:
    """Select the mean and any probability, but no scale, whose likelihood can be unbounded."""
    shares = {parameter.name for parameter in target.family.parameters if parameter.is_share}
    names, columns = target.family.predictors, list_columns(target.data.design)
    fitted = (k for k, name in enumerate(names) if not k or name in shares)
    return {k: columns[k] for k in fitted if target.layout.reads[k].any()}  # not just group terms


def _choose_shares(
    target: Target[Data], k: int, information: LevelMoments, mean: Array
) -> RowShares:
    """Raise φ from its least value for balanced outcomes, and for a few constant levels."""
    link, classes = LOGIT if k else target.link, target.classes if target.family.contrasts else 2
    rank, is_indexed = information.rank * (classes - 1), bool(information.columns.level_count)
    usual = least = compute_least_share(link, rank, is_indexed)
    if not (link.has_units or link.unbounded):
        logit = np.sqrt(np.mean(mean**2)) / link.logit_size
        usual = max(least, 2 / classes * (1 - np.tanh(logit / 2) ** 2))
    count, indicator = (0, np.zeros(0)) if k else find_constant_levels(target)
    return RowShares(usual, np.clip(information.total / max(count, 1) ** 2, least, 1), indicator)


def _update_defaults(initial: Defaults, mode: WorkingMode) -> tuple[Defaults, float, float]:
    """Return the priors that a mode implies, and the statistics of `_Round`."""
    target, defaults, wald, variance = mode.target, replace(initial, modes=mode.starts), 0.0, 0.0
    for k, columns in _select_fitted_columns(target).items():
        link, weigh = LOGIT if k else target.link, mode.weigh_by_information(k)
        information = LevelMoments.from_source(columns, mode.source, weigh)
        mean, spread = information.describe_linear(mode.w)
        unit = max(link.logit_size, spread / 2)
        if link.has_units:  # censoring hides part of the response's spread
            unit = max(initial.unit, float(np.hypot(spread, mode.noise)))
            defaults = replace(defaults, unit=unit)
        defaults = defaults if k else replace(defaults, gap=max(WIDTH, 2 * spread))
        shares = _choose_shares(target, k, information, mean)
        weigh = partial(weigh_pseudo_observations, information, weigh, mode.w, unit, shares)
        groups = None
        if indexes := [j for j, block in enumerate(target.groups) if block.predictor == k]:
            groups = (rows := target.data.whole().rows), weigh(rows), indexes
            defaults = replace(defaults, varying=reweigh_varying(defaults.varying, *groups))
        if target.prior.default[columns.span][columns.intercept :].any():
            pseudo = LevelMoments.from_source(columns, mode.source, weigh)
            ratio = pseudo.root @ information.inverse_root[0] / (unit * np.sqrt(shares.usual))
            pseudo = pseudo if link.has_units else limit_level_sd(pseudo, information)
            defaults = set_weights_prior(defaults, pseudo, information.rank, unit, groups)
            wald += information.total * spread**2
            variance = max(variance, np.linalg.norm(ratio, 2) ** 2 if ratio.size else 0.0)
        if columns.intercept:  # of which the mean outcome says little, if the slopes are steep
            first, widths = columns.span.start, defaults.widths.copy()
            centred = mode.w[:, first] + mode.w[:, columns.span] @ defaults.center[columns.span]
            distance = np.sqrt(np.mean((centred - defaults.location[first]) ** 2))
            distance -= 2 / np.sqrt(information.total)  # which leaves none if there are no events
            widths[first] = max(
                widths[first], initial.widths[first], WIDTH * defaults.unit * (not k), 2 * distance
            )
            defaults = replace(defaults, widths=widths)
    return defaults, wald, variance
