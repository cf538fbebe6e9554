"""A generalised linear model as a plain, generative PyMC model."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.transforms import Transform, ZeroSumTransform

from bayeslin.core.answers import Chains, Step
from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.models import pymc_tools
from bayeslin.models.glm.graph_cutpoints import class_probabilities, cutpoints
from bayeslin.models.glm.graph_outcomes import observe
from bayeslin.models.glm.group_graph import group_effects
from bayeslin.models.glm.group_priors import labels
from bayeslin.models.glm.pymc_variables import get_scale_name
from bayeslin.models.settings import Sampling
from bayeslin.numerics.moments import triangular
from bayeslin.numerics.rows import Array
from bayeslin.priors.blocks import JointPrior
from bayeslin.priors.gaps import centred_cutpoints
from bayeslin.results.interface import Values
from bayeslin.results.passes import plain_index
from bayeslin.samplers.hamiltonian import checked


class _RowsSumToZero(ZeroSumTransform):
    """PyMC's isometry, for a matrix that is one draw and so has one Jacobian."""

    def log_jac_det(self, value: Any, *_inputs: Any) -> Any:
        return pt.zeros(value.shape[:-2])


class _NonCentred(Transform):
    """Let samplers move ``u`` over its sd, while the model states the weights themselves."""

    name = "standard"

    def __init__(self, prior: JointPrior) -> None:
        self.origin, self.to_w = prior.origin, prior.step(np.eye(prior.size))

    @staticmethod
    def _sd(inputs: tuple[Any, ...]) -> Any:
        return [own for own in inputs if getattr(own, "dtype", None) == "float64"][-1]

    def forward(self, value: Any, *inputs: Any) -> Any:
        return (value - self.origin) @ np.linalg.inv(self.to_w) / self._sd(inputs)

    def backward(self, value: Any, *inputs: Any) -> Any:
        return self.origin + (value * self._sd(inputs)) @ self.to_w

    def log_jac_det(self, value: Any, *inputs: Any) -> Any:
        return pt.log(self._sd(inputs)).sum() + np.linalg.slogdet(self.to_w)[1]


def _weights(
    name: str, dims: tuple[str, ...], prior: JointPrior, contrasts: Array, values: dict[str, Any]
) -> Any:
    """Declare weights as one random variable, so that PyMC takes a fit's draws as they are."""
    scales = [values[scale.name] for scale in prior.free]
    multivariate, sd = len(dims) == 2, np.ones(prior.size)
    if scales:
        t, local = [pt.log(s) for s in scales], values.get("local_scale")
        sd = (prior.precision(t, pt.exp, local) + prior.flat) ** -0.5
    if scales and not multivariate and (prior.penalised.any() or prior.slab.any()):
        return _mixed(name, prior, contrasts, sd, dims, _NonCentred(prior))
    independent = not (any(center.any() for _, center in prior.centers) or len(prior.stretch))
    normal = not (prior.flat | prior.heavy | prior.kinked).any()
    if independent and normal:
        if multivariate:
            return pm.ZeroSumNormal(name, (sd * prior.width)[:, None], dims=dims)
        return pm.Normal(name, prior.location, sd * prior.width, dims=dims)
    if multivariate:
        return _mixed(name, prior, contrasts, sd, dims)
    if independent and prior.heavy.all():
        return pm.StudentT(name, nu=prior.nu, mu=prior.location, sigma=sd * prior.width, dims=dims)
    if independent and prior.kinked.all():
        return pm.Laplace(name, prior.location, prior.width, dims=dims)
    if prior.flat.all():
        return pm.Flat(name, dims=dims)
    if normal and not scales:
        upper = triangular(prior.step(np.eye(prior.size)))
        chol = (upper * np.sign(upper.diagonal())[:, None]).T
        return pm.MvNormal(name, prior.origin, chol=chol, dims=dims)
    return _mixed(name, prior, contrasts, sd, dims)


def _mixed(
    name: str,
    prior: JointPrior,
    contrasts: Array,
    sd: Any,
    dims: tuple[str, ...],
    transform: Any = None,
) -> Any:
    """Declare ``w = origin + T u`` where no distribution of PyMC's covers every ``u``."""
    multivariate = len(dims) == 2
    identity, copies = np.eye(prior.size), contrasts.shape[1]
    to_w, to_u = prior.step(identity), prior.standard_step(identity)
    normal, heavy = (
        np.flatnonzero(~(prior.flat | prior.heavy | prior.kinked)),
        np.flatnonzero(prior.heavy),
    )
    kinked = np.flatnonzero(prior.kinked)
    log_volume = copies * (np.log(prior.width).sum() + np.log(prior.stretch).sum())

    def blocks(sd: Any) -> list[tuple[Array, Any]]:
        found = [
            (normal, pm.Normal.dist(0, sd[normal], shape=(copies, len(normal)))),
            (heavy, pm.StudentT.dist(prior.nu[heavy], sigma=sd[heavy], shape=(copies, len(heavy)))),
            (kinked, pm.Laplace.dist(0, 1, shape=(copies, len(kinked)))),
        ]
        return [block for block in found if len(block[0])]

    def dist(origin: Any, sd: Any, _size: Any) -> Any:
        steps: Any = sum(u @ to_w[own] for own, u in blocks(sd))
        return origin + ((contrasts @ steps).T if multivariate else steps[0])

    def logp(w: Any, origin: Any, sd: Any) -> Any:
        u = (((w - origin) @ contrasts).T if multivariate else (w - origin)[None]) @ to_u
        terms = (pm.logp(block, u[:, own]).sum() for own, block in blocks(sd))
        return sum(terms, pt.constant(-log_volume, dtype="float64"))

    core = "(p,k)" if multivariate else "(p)"
    return pm.CustomDist(
        name,
        np.zeros((len(identity), len(contrasts))) if multivariate else prior.origin,
        sd,
        **({} if prior.flat.any() else {"dist": dist}),
        logp=logp,
        support_point=lambda _rv, _size, origin, _sd: origin,
        signature=f"{core},(p)->{core}",
        default_transform=_RowsSumToZero([-1]) if multivariate else transform,
        dims=dims,
    )


def _columns(target: Target[Data], name: str) -> slice:
    return slice(*target.layout.weights[name][1][1].indices(target.prior.size)[:2])


def to_pymc(target: Target[Data]) -> pm.Model:
    """Build the model."""
    (table, rows, _), design, layout = target.data.whole(), target.data.design, target.layout
    coords: dict[str, Any] = {"obs": plain_index(table.index)}
    for name, (dims, _) in layout.weights.items():
        coords[dims[0]] = [own.name for own in design.coefficients[_columns(target, name)]]
    if target.family.contrasts:
        coords["label"] = design.labels
    if layout.has_cutpoints:
        coords["cutpoint"] = range(len(target.scales) + 1)
    coords |= {dim: own for dim, own in labels(design, target.groups).items() if own}
    sparse = list(compress(design.names, target.prior.slab))
    further = {"smooth": [smooth.label for smooth in design.smooths], "sparse_coef": sparse}
    coords |= {dim: own for dim, own in further.items() if own}
    with pm.Model(coords=coords, model=None) as model:
        values = _scales(target)
        if sparse:
            values["local_scale"] = pm.HalfCauchy("local_scale", 1, dims="sparse_coef")
        shape = (len(rows), target.classes) if target.family.contrasts else len(rows)
        eta, w = [pt.zeros(shape)] * len(layout.reads), None
        for name, (dims, _) in layout.weights.items():
            prior, X = target.prior.part(own := _columns(target, name)), rows.X[:, own].copy()
            w = _weights(
                name, dims, prior, layout.contrasts if dims[1:] else np.ones((1, 1)), values
            )
            k = target.prior.predictor[own.start]
            eta[k] = pm.Data(f"X{name[1:]}", X, dims=("obs", dims[0])) @ w
        if "offset" in design.vectors:
            eta[0] += pm.Data("offset", rows.offset.copy(), dims="obs")
        for predictor, share in group_effects(target, rows):
            eta[predictor] += share
        if rows.noise is not None:
            values["sigma"] = pm.Data("sigma", rows.noise.copy(), dims="obs")
        for item in (
            own for own in target.family.parameters if own.name in target.family.predictors
        ):
            inverse = pt.sigmoid if item.is_share else pt.exp
            values[item.name] = inverse(eta[target.family.predictors.index(item.name)])
        if layout.has_cutpoints:
            observe(target, rows, class_probabilities(target, cutpoints(target, w), eta[0]), [])
        else:
            scales = [values[scale.name] for scale in target.scales]
            observe(target, rows, target.link.symbolic(pm.math, eta[0]), scales)
    return model


def _scales(target: Target[Data]) -> dict[str, Any]:
    """Declare the free scales. Return them with the known ones."""
    values: dict[str, Any] = {}
    for scale in (*target.scales[target.layout.gaps :], *target.prior.scales):
        values[scale.name] = scale.given if scale.is_share else scale.typical
        if scale.free:
            values[scale.name] = declared = pymc_tools.variable(get_scale_name(scale), scale.prior)
            if scale.declared != scale.name:
                values[scale.name] = pm.Deterministic(scale.name, declared ** (1 / scale.power))
            elif scale.precision:
                pm.Deterministic(scale.precision, declared**-2)
    if smooths := target.layout.entries.get("smooth_sd"):
        each = pt.stack([values[scale.name] for scale in smooths]).astype("float64")
        pm.Deterministic("smooth_sd", each, dims="smooth")
    return values


def whitened_map(
    target: Target[Data], origin: Array, steps: Array, tol: float, max_iter: int
) -> tuple[Array, list[Step]]:
    """Run ``pm.find_MAP`` over ``z``, where the parameter vector is ``origin + z @ steps``.

    It starts one posterior standard deviation away, so PyMC's own density decides where it ends.
    """
    model, layout = to_pymc(target), target.layout

    def values(z: Any) -> dict[str, Any]:
        x = origin + pt.dot(z, steps)
        w, t = x[: layout.n_weights].reshape(layout.shape), x[layout.n_weights :]
        found = {name: w[own].T for name, (_, own) in layout.weights.items()}
        if layout.has_cutpoints:
            centring = centred_cutpoints(np.eye(layout.gaps))
            found["cutpoints"] = pt.exp(t[: layout.gaps]) @ centring - w[0, 0]
        for j, scale in list(enumerate(target.free))[layout.gaps :]:
            found[get_scale_name(scale)] = (
                pt.sigmoid(t[j]) if scale.is_share else pt.exp(scale.power * t[j])
            )
        return found

    start = np.full(len(steps), len(steps) ** -0.5)
    found, path = pymc_tools.find_map(
        pymc_tools.whitened(model, len(steps), values), {"z": start}, tol, max_iter
    )
    end = found["z"].ravel()
    points = [*path[:-1], (end, path[-1][1] if path else np.nan)]
    return end, [
        Step(origin + z @ steps, value, float(np.linalg.norm(z - end))) for z, value in points
    ]


def sample(target: Target[Data], how: Sampling) -> tuple[Chains, Values]:
    """Run ``pm.sample`` on the model as it stands. Also return the draws by name."""
    if target.groups or target.prior.penalised.any() or target.prior.slab.any():  # a funnel
        how = replace(how, target_accept=how.target_accept or 0.95)
    draws, stats = pymc_tools.sample(to_pymc(target), how)
    draws = {name: own.reshape(-1, *own.shape[2:]) for name, own in draws.items()}
    x = target.layout.vectors(draws)
    names = ["group_sd", "group_cor", "local_scale", *(block.variable for block in target.groups)]
    groups = {name: draws[name] for name in names if name in draws}
    every = np.hstack([x, *(own.reshape(len(x), -1) for own in groups.values())])
    chains = checked("pymc", every.reshape(*how.shape, -1), stats)
    return replace(chains, x=x.reshape(*how.shape, -1)), target.layout.values(x) | groups
