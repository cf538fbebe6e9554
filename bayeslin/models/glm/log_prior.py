"""The log prior density at a fit's draws, for checks of sensitivity by power-scaling."""

import math

import numpy as np
from scipy import stats
from scipy.special import betaln

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.models.glm.outcomes import group_draws
from bayeslin.numerics.rows import Array
from bayeslin.priors.gaps import joint_terms
from bayeslin.priors.groups import GroupBlock
from bayeslin.priors.scales import Scale, scale_log_prior
from bayeslin.priors.values import LKJ
from bayeslin.results.interface import Values


def _of_scale(scale: Scale, values: Array) -> Array:
    return scale_log_prior(scale.log_of(values), scale.terms(False))[0]


def _of_weights(target: Target[Data], values: Values) -> Array:
    """Return each weight's term, with the constant of the slopes' correlation in their last."""
    prior, layout = target.prior, target.layout
    w = layout.contrasts.T @ layout.split(layout.vectors(values))[0]
    t = [np.log(values[scale.name])[:, None, None] for scale in prior.free]
    local = values["local_scale"][:, None] if "local_scale" in values else None
    sd, u = (prior.precision(t, local=local) + prior.flat) ** -0.5, prior.to_u(w)
    each = np.where(prior.kinked, stats.laplace.logpdf(u), stats.t.logpdf(u, prior.nu, scale=sd))
    each = np.where(prior.flat, 0, each - np.log(prior.width)).sum(axis=1)
    for block in prior.blocks:
        if block.stretch is not None:
            each[:, block.columns[-1]] -= w.shape[1] * np.log(block.stretch).sum()
    return each


def _of_covariance(block: GroupBlock, root: Array) -> tuple[list[Array], list[Array]]:
    """Return the terms of the sds and of the correlations, on the columns that the prior is on."""
    root = np.linalg.solve(block.basis, root)
    sd = np.linalg.norm(root, axis=2)
    sds = [_of_scale(scale, own) for scale, own in zip(block.sds, sd.T, strict=True) if scale.free]
    cor, cors = (root / sd[..., None]) @ (root / sd[..., None]).swapaxes(1, 2), []
    for members, given in block.sets:
        if isinstance(given, LKJ):
            shapes = [pair.shape for pair in block.pairs if pair.row in members]
            constant = sum((2 * shape - 1) * math.log(2) + betaln(shape, shape) for shape in shapes)
            cors.append(
                (given.eta - 1) * np.linalg.slogdet(cor[:, members][:, :, members])[1] - constant
            )
    return sds, cors


def log_prior(target: Target[Data], values: Values) -> Values:
    """Return each variable's density, as declared. The levels' weights are part of the model."""
    layout, values = target.layout, target.layout.each_scale(values)
    each = _of_weights(target, values)
    found = {name: each[:, own[1]].sum(axis=1) for name, (_, own) in layout.weights.items()}
    if layout.has_cutpoints:
        gaps = np.diff(values["cutpoints"])
        found["cutpoints"] = sum(
            map(_of_scale, layout.free[: layout.gaps], gaps.T, strict=True), each[:, 0]
        )
        joint = layout.free[0].prior.log_density.joint if layout.gaps else 0.0
        found["cutpoints"] -= joint_terms(np.log(gaps), joint).sum(axis=(1, 2)) / 2
    for scale in target.free[layout.gaps :]:
        name = scale.variable or scale.declared
        found[name] = found.get(name, 0.0) + _of_scale(scale, values[scale.name])
    if "local_scale" in values:
        found["local_scale"] = stats.halfcauchy.logpdf(values["local_scale"]).sum(axis=1)
    for block, draws in zip(target.groups, group_draws(target, values), strict=True):
        for name, terms in zip(
            ("group_sd", "group_cor"), _of_covariance(block, draws.root), strict=True
        ):
            if terms:
                found[name] = found.get(name, 0.0) + np.sum(terms, axis=0)
    return found
