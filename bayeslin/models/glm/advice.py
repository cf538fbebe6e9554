"""Warnings about what the data leave to the prior, and about priors that the data contradict."""

from collections.abc import Callable
from dataclasses import replace
from itertools import compress
from operator import attrgetter

import numpy as np

from bayeslin.core.answers import UnboundedError
from bayeslin.core.geometry import Geometry
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.design.predictors import list_columns
from bayeslin.design.response import no_rows_in
from bayeslin.errors import BayeslinError, listed, warn
from bayeslin.models.glm.factor_checks import check_factors
from bayeslin.models.glm.refusals import (
    class_counts,
    columns_along,
    describe_repeats,
    require_fittable,
)
from bayeslin.models.glm.twin import indexed, twin_of
from bayeslin.modes.newton import Search, find_modes, rough_modes
from bayeslin.numerics.level_moments import LevelMoments
from bayeslin.numerics.moments import EPS, dependent_columns
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import JointPrior
from bayeslin.priors.scales import Scale

_CONFLICT = 2.5  # how far √(2 × the drop in log likelihood) may pass what the prior expects
_SHARE = 0.03  # of the precision along any direction, below which the prior has no say
_DEFAULT_SHARE = (
    0.08  # the default prior has 1 / (1 + |eta|) of it along a direction that separates
)
_UNINFORMED = 0.9  # posterior sd over prior sd


def _unidentified(target: Target[Data], shrinks: bool) -> str | None:
    """Describe columns that the data cannot tell apart."""
    names, intercept = target.data.design.names, target.data.design.formula.intercept
    size = int(np.sum(~target.prior.penalised))
    if (count := target.cases) <= size < target.statistics.rows:
        return (
            f"The weights add up to {count:.3g}, so the data count as that many rows and the prior "
            "sets the answer. They are frequency weights: scale them to the number of observations."
        )
    if size > target.statistics.rows:
        if shrinks:
            return ""
        return (
            f"There are more columns ({size:,}) than rows ({target.statistics.rows:,}), so "
            "the prior rather than the data sets part of the weights. Trust the predictions more "
            "than any one weight; prior=bl.Ridge() predicts best."
        )
    dependent = _beside_levels(target) if indexed(target) else target.dependent
    tied = [name for name, marked in zip(names, dependent, strict=True) if marked]
    if tied := tied[1:] if intercept and dependent[0] else tied:
        return (
            f"The columns {listed(tied)} are constant, duplicated or linearly dependent, so the "
            "prior rather than the data sets their separate weights. Drop the redundant ones."
        )
    return None


def _beside_levels(target: Target[Data]) -> Array:
    """Mark the columns that an indexed factor makes redundant, with no matrix over its levels."""
    columns, found = list_columns(target.data.design)[0], np.zeros(target.prior.size, bool)
    moments = LevelMoments.from_source(columns, target.data, attrgetter("weight"))
    root, singular = moments.inverse_root
    found[columns.slopes] = np.sum((root * singular * moments.sd[:, None]) ** 2, axis=1) < 1 - 1e-6
    return found


def _check_groups(target: Target[Data]) -> None:
    """Warn where the rows cannot tell a grouping's variances apart."""
    for block, moments in zip(target.groups, target.statistics.varying, strict=True):
        tied = np.array(block.coefs)[dependent_columns(moments.raw_root)].tolist()
        full = len(block.coefs) * block.levels >= target.statistics.rows
        if not any(sd.free for sd in block.sds):
            continue
        if tied:
            warn(
                f"The columns {listed(tied)} that vary by {block.name!r} are constant or linearly "
                "dependent, so the prior rather than the data sets their sds. Drop one."
            )
        elif full and block.pairs and target.noise and target.noise.free:
            warn(
                f"The group {block.name!r} has as many weights as there are rows, so the prior "
                "largely sets how sigma and group_sd share the variance. Let fewer weights vary."
            )


def _greatest_variance(root: Array) -> float:
    gram = root.T @ root if len(root) > root.shape[1] else root @ root.T
    return float(np.linalg.eigvalsh(gram)[-1]) if len(gram) <= 200 else np.inf


def _data_alone(target: Target[Data]) -> Geometry | None:
    """Fit without the weights' prior. Warn if that separates the outcomes."""
    flat = replace(target, prior=target.prior.flattened())
    if target.layout.has_cutpoints:  # which must be free to grow with the weights
        flat = replace(flat, scales=target.without_priors().scales)
    try:
        require_fittable(flat, dense=True)
        if target.layout.has_cutpoints:  # a rough search would stop on the way out
            find_modes(flat, Search.uniform(flat, integrate=False))
        return rough_modes(flat)[0][0]
    except UnboundedError as error:
        labels = target.data.design.labels or []
        counts = class_counts(target.data)
        if not target.statistics.root[1:, -1].any():
            warn(
                "Every row has the same outcome, so the prior sets the size of the weights. Check "
                "the response, and which rows were taken."
            )
        elif not counts.all():
            warn(no_rows_in(labels, counts))
        elif columns := columns_along(flat, error.direction):
            warn(
                f"The outcomes are perfectly separated along {listed(columns)}, so the prior sets "
                "the size of those weights and the data only their sign. Check that the prior is "
                "one you believe, or merge rare levels."
            )
        return None
    except BayeslinError:
        return None


def advise(target: Target[Data], mean: Array, find_root: Callable[[], Array]) -> None:
    """Warn, given the parameter vector's mean or mode and a root of its covariance."""
    prior = target.prior
    check_factors(target)
    _check_groups(target)
    if target.defaults.repeats:
        warn(
            f"{describe_repeats(target.data)}. They say nothing about sigma, whose prior discounts "
            "them, and LOO will flatter the model. Drop the repeats if they are accidental."
        )
        return
    if target.family.conjugate and target.layout.places:
        size = np.linalg.norm(target.statistics.root[:, -1]) / np.sqrt(target.cases)
        if np.exp(mean[prior.size]) < 1e3 * EPS * size:
            warn(
                "The fit is perfect, so sigma and the intervals reflect rounding alone. Check "
                "that no predictor was computed from the response, or fix sigma= at a number."
            )
            return
    scaled = [block.scale for block in prior.blocks if block.scale and not block.penalised]
    if message := _unidentified(target, bool(scaled) or prior.sparse):
        warn(message)
    elif message is None and (twin := twin_of(target)):
        if far := _far_levels(target, twin.span, mean):
            _warn_of_conflict(far)
        else:
            _check_say(twin.target, twin.lowered(mean), lambda: twin.lowered(find_root()), scaled)
    elif message is None and not prior.sparse:
        _check_say(target, mean, find_root, scaled)


def _check_say(
    target: Target[Data], mean: Array, find_root: Callable[[], Array], scaled: list[Scale]
) -> None:
    """Warn where the prior has more of a say in the weights than it was meant to."""
    prior, design, p = target.prior, target.data.design, target.prior.size
    judged = ~prior.flat & ~prior.penalised
    written = judged & ~prior.default & (not scaled)
    varying = prior.default & (prior.predictor > 0)
    may_separate = varying.any() or bool(
        design.labels or design.support.whole or "censored" in design.vectors
    )
    if not judged.any() or not (may_separate or written.any()):
        return
    root, w = (target.layout.as_prior_sees(target.layout.split(x)[0]) for x in (find_root(), mean))
    steps, u = prior.standard_step(root.reshape(-1, p)) * judged, prior.to_u(w) * judged
    variance = np.sum(steps**2, axis=0)
    if varying.any() and (loose := varying & _find_uninformed(prior, steps * varying)).any():
        warn(
            f"The prior rather than the data sets {listed(compress(design.names, loose))}, as "
            "when a level has one row, or rows that all agree. Merge rare levels in that "
            "formula, or pool them: (1 | g)."
        )
        return
    # Most fits stop here: under separation or conflict, the prior has a share in the answer.
    share = _SHARE if (judged & ~prior.default).any() else _DEFAULT_SHARE
    slight = variance.sum() < share or _greatest_variance(steps) < share
    # How far the prior moves the answer, which adds up over columns, in posterior sds.
    moved = np.linalg.norm(steps.reshape(len(root), -1) @ u.ravel())
    if slight and not any(scale.free for scale in scaled) and (moved < 0.5 or not written.any()):
        return
    if target.data.lazy and not (target.family.conjugate or (written.any() and moved > 0.1)):
        return  # not worth the scans
    if (alone := _data_alone(target)) is not None and written.any():
        _check_written(target, alone, w, variance, written)


def _find_uninformed(prior: JointPrior, steps: Array) -> Array:
    """Mark the weights of the directions in which the posterior is as wide as the prior."""
    _, sds, directions = np.linalg.svd(steps, full_matrices=False)
    moves = prior.centred(prior.step(directions[sds > _UNINFORMED])) / prior.marginal_width
    return (sizes := np.linalg.norm(moves, axis=0)) > sizes.max() / 2


def _warn_of_conflict(names: list[str]) -> None:
    warn(
        f"The prior and the data conflict over {listed(names)}, and the answer is one that the "
        "data alone would rule out. A prior applies in the data's own units: check its location "
        "and scale, or widen it."
    )


def _far_levels(target: Target[Data], span: slice, mean: Array) -> list[str]:
    """Name the levels that lie further out than their written prior would put any of so many."""
    prior, names = target.prior, target.data.design.names[span]
    u = np.abs(target.layout.split(mean)[0][:, span]).max(axis=0) / prior.width[span]
    fixed = ~prior.default[span] & (prior.owner[span] < 0)
    return list(compress(names, fixed & (u > np.sqrt(2 * np.log(len(u))) + _CONFLICT / 2)))


def _check_written(
    target: Target[Data], alone: Geometry, w: Array, variance: Array, written: Array
) -> None:
    """Warn of the user's priors that the data contradict, or leave as they were."""
    prior, design = target.prior, target.data.design
    names = np.array(
        ["cutpoints", *design.names[1:]] if target.layout.has_cutpoints else design.names
    )
    firm = written & (prior.nu > 1)  # a Cauchy prior is chosen to hold small weights at zero
    if target.groups:  # where the fit without a prior, which has no groups, is no measure
        allowed = (1 + _CONFLICT) ** 2 * np.maximum(1 - variance, 0.1)
        conflict = firm & (prior.to_u(w)[0] ** 2 > allowed)
    else:
        conflict = firm & _conflicting(target, alone, variance)
    if conflict.any():
        _warn_of_conflict(names[conflict].tolist())
    elif (
        unmoved := written
        & ~prior.heavy
        & (variance > _UNINFORMED**2 * target.layout.contrasts.shape[1])
    ).any():
        warn(
            f"The prior rather than the data sets {listed(names[unmoved].tolist())}: the posterior "
            "is nearly as wide as the prior. A prior applies in the data's own units: check its "
            "scale, or widen it."
        )


def _conflicting(target: Target[Data], alone: Geometry, variance: Array) -> Array:
    """Mark the weights that the prior has moved, if the likelihood has dropped too far by it.

    Were the prior right, twice the drop would average its share of the precision, summed over
    all directions: the posterior ``variance`` of its standard variables. No Gaussian shape is
    assumed, so this sees a steep slope that is held near zero. The drop is to the posterior's mode,
    since a skewed posterior's mean is off the likelihood's peak under any prior.
    """
    flat, (best, root) = alone.target, alone.w()
    own = rough_modes(target)[0][0].w()[0]
    answer = alone.theta.copy()
    answer[: flat.size] = np.linalg.solve(flat.frame.to_w, own.T).T.ravel()
    drop = np.subtract(*flat.log_likelihood_of_few(np.array([alone.theta, answer])))
    expected = np.minimum(variance, len(own)).sum()
    if not np.sqrt(2 * max(drop, 0)) > np.sqrt(expected) + _CONFLICT:
        return np.zeros(own.shape[1], bool)
    shift = np.sum((own - best) ** 2, axis=0) / np.sum(root**2, axis=(0, 1))
    shift *= ~target.prior.flat & ~target.prior.penalised & (~target.prior.default | (shift > 16))
    return shift > shift.max() / 4
