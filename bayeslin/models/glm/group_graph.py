"""Group effects in the PyMC model."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Interval, Transform

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.models import pymc_tools
from bayeslin.models.glm.pymc_variables import get_pair_name, get_sd_name
from bayeslin.numerics.rows import Rows
from bayeslin.priors.groups import GroupBlock


class _NonCentred(Transform):
    """Let samplers move standard variables, while the model states the weights themselves.

    ``factor`` finds Cholesky's factor among a variable's inputs. Weights for each class are
    (levels, coefficients, classes), and their standard variables have a column for each contrast.
    """

    name = "standard"

    def __init__(self, factor: Any, contrasts: Any = None) -> None:
        self.factor, self.contrasts = factor, contrasts

    def forward(self, value: Any, *inputs: Any) -> Any:
        inverse = pt.linalg.inv(self.factor(*inputs))
        return value @ inverse.T if self.contrasts is None else inverse @ value @ self.contrasts

    def backward(self, value: Any, *inputs: Any) -> Any:
        L = self.factor(*inputs)
        return value @ L.T if self.contrasts is None else L @ value @ self.contrasts.T

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        copies = 1 if self.contrasts is None else self.contrasts.shape[1]
        return copies * pt.log(pt.diag(self.factor(*inputs))).sum() * pt.ones(value.shape[:1])


def _stretch_beta(shape: Any, size: Any) -> Any:
    return 2 * pm.Beta.dist(shape, shape, size=size) - 1


def _factor(block: GroupBlock) -> Any:
    """Declare a block's sds and correlations, and return a root of the weights' covariance.

    LKJ is stated as Beta partial correlations. ``pm.compute_log_likelihood`` raises for a model
    with ``pm.LKJCorr``, and ArviZ's diagnostics warn about that matrix's constant entries.
    """
    partial = pt.as_tensor(np.tril(np.tanh(block.known), -1))
    for pair in block.pairs:
        variable = pm.CustomDist(
            get_pair_name(block, pair),
            pair.shape,
            dist=_stretch_beta,
            support_point=lambda rv, *_: pt.zeros_like(rv),
            default_transform=Interval(-1.0, 1.0),
        )
        partial = partial[pair.row, pair.column].set(variable)
    log_rest = pt.log1p(-(partial**2)) / 2
    turned = (partial + np.eye(len(block.sds))) * pt.exp(log_rest.cumsum(axis=1) - log_rest)
    sds = [
        pymc_tools.variable(get_sd_name(block, index), sd.prior) if sd.free else sd.typical
        for index, sd in enumerate(block.sds)
    ]
    return block.basis @ (pt.stack(sds).astype("float64")[:, None] * turned)


def _weights(block: GroupBlock, cov: Any, contrasts: Any) -> Any:
    if contrasts is None:
        transform = _NonCentred(lambda *inputs: pt.linalg.cholesky(_matrix(inputs[-1])))
        zeros = np.zeros(len(block.sds))
        return pm.MvNormal(
            block.variable, zeros, cov=cov, dims=block.dims, default_transform=transform
        )
    shape = block.levels, len(block.sds), len(contrasts)

    def dist(L: Any, zeros: Any, _size: Any) -> Any:
        return zeros + _matrix(L) @ pm.ZeroSumNormal.dist(shape=shape)

    def logp(w: Any, L: Any, _zeros: Any) -> Any:
        return pm.logp(
            pm.MvNormal.dist(np.zeros(shape[1]), chol=_matrix(L)), (w @ contrasts).mT
        ).sum(-1)

    return pm.CustomDist(
        block.variable,
        pt.linalg.cholesky(cov),
        np.zeros(shape[1:]),
        dist=dist,
        logp=logp,
        support_point=lambda *_: pt.zeros(shape),
        signature="(q,q),(q,k)->(q,k)",
        default_transform=_NonCentred(lambda *inputs: _matrix(inputs[1]), contrasts),
        dims=(*block.dims, "label"),
    )


def _matrix(batch: Any) -> Any:
    """Drop the axis of levels, over which PyMC broadcasts a parameter."""
    return batch[0] if batch.ndim > 2 else batch


def group_effects(target: Target[Data], rows: Rows) -> list[tuple[int, Any]]:
    """Declare every grouping's variables. Return each one's linear predictor and share of it."""
    contrasts = target.layout.contrasts if target.family.contrasts else None
    shares, sds, cors = [], [], []
    for block, (codes, values) in zip(target.groups, rows.groups, strict=True):
        root, suffix = _factor(block), block.variable[1:]
        sds.append(sd := pt.sqrt(pt.diag(cov := root @ root.T)))
        cors += [cov[a, b] / (sd[a] * sd[b]) for a, b in block.couples]
        own = _weights(block, cov, contrasts)[pm.Data(f"index{suffix}", codes, dims="obs")]
        Z = pm.Data(f"Z{suffix}", values.copy(), dims=("obs", block.dims[1]))
        shares.append(
            (block.predictor, ((Z if contrasts is None else Z[:, :, None]) * own).sum(axis=1))
        )
    if sds:
        pm.Deterministic("group_sd", pt.concatenate(sds), dims="group_coef")
    if cors:
        pm.Deterministic("group_cor", pt.stack(cors), dims="group_pair")
    return shares
