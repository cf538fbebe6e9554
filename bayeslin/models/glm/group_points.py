"""A point estimate of a model with group effects as a fit, and what that fit asks of its rows."""

from functools import partial
from typing import Any

import numpy as np

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import choose, warn
from bayeslin.groups.laplace import Conditional, Marginal, marginal_of
from bayeslin.groups.level_modes import find_second_modes
from bayeslin.groups.point import Point, estimate
from bayeslin.groups.sums import Sums
from bayeslin.models.glm.advice import advise
from bayeslin.models.glm.indexed import of_point
from bayeslin.models.glm.level_checks import describe_second_modes
from bayeslin.models.glm.refusals import explaining_groups
from bayeslin.models.glm.twin import twin_of
from bayeslin.models.settings import Settings
from bayeslin.numerics.rows import Array
from bayeslin.results.interface import Values
from bayeslin.results.point import PointFit, Spread
from bayeslin.results.prediction import STEP


def point_fit(
    model: Any, target: Target[Data], method: str, settings: Settings, quiet: bool
) -> PointFit:
    """Find the MAP or the MLE. Unless ``quiet``, warn about the priors and the design."""
    choose("With group effects, method", method, dict.fromkeys(["auto", "newton"]))
    settings.check_used(method, "newton")
    inner = twin.target if (twin := twin_of(target)) else target
    with explaining_groups(inner):
        point = estimate(marginal_of(inner), settings.tol, settings.max_iter)
    (x, value, distance), levels = point.path, marginal_of(inner).model
    path = {"log_posterior": value, "distance": distance}
    if twin:
        values, spread = of_point(twin, point)
    else:
        values = levels.values(x[-1:]) | levels.level_values(point.x[:, None].copy())
        spread, each = partial(_spread, point), levels.values(x).values()
        path["parameters"] = np.hstack([own.reshape(len(x), -1) for own in each])
    settings.check_converged(distance[-1])
    if not quiet:
        _advise(target, point, values)
        modes = find_second_modes(marginal_of(inner), point.x, point.t)
        for message in describe_second_modes(inner, modes):
            warn(message)
    details = {"scales": point.t} | (
        {"log_likelihood": value[-1]} if target.likelihood_only else {}
    )
    estimator = "MLE" if target.likelihood_only else "MAP"
    notes = _notes(point)
    if point.profile.marginal.expected_curvature:
        notes.append(
            "Laplace's approximation uses the expected curvature: the observed one is singular."
        )
    return PointFit(model, "newton", values, estimator, spread, path, notes, details)


def _advise(target: Target[Data], point: Point, values: Values) -> None:
    """Warn as for any mode, by the weights' covariance given the scales."""

    def root() -> Array:
        inner = twin.target if (twin := twin_of(target)) else target
        given = point.mode.quadratic.common_root(point.t)
        steps = inner.steps(np.pad(given, ((0, 0), (0, len(target.free)))))
        if not twin:
            return steps
        level_weight_count = len(twin.widths) * marginal_of(inner).model.copies
        return twin.vectors(steps, np.zeros((level_weight_count, len(steps))))

    advise(target, target.layout.vectors(values)[0], root)


def _spread(point: Point) -> Spread:
    """Where an MLE is singular, the curvature says nothing about that grouping's scales."""
    spread, model = Spread.of(point.covariance_root()), point.profile.marginal.model
    if model.target.likelihood_only and point.boundary.any():
        blocks = list(enumerate(model.blocks))
        owners = [k for k, block in blocks for sd in block.sds if sd.free]
        owners += [k for k, block in blocks for _ in block.pairs]
        singular = np.array(owners)[point.boundary[len(model.target.free) :]]
        reported = [k for k, block in blocks for _ in block.sds]
        reported += [k for k, block in blocks for _ in block.couples]
        spread.sd[-len(reported) :][np.isin(reported, singular)] = np.nan
    return spread


def _notes(point: Point) -> list[str]:
    model = point.profile.marginal.model
    names = [scale.name for scale in model.scales]
    names += [f"group_cor of {block.name}" for block in model.blocks for _ in block.pairs]
    edge = ", ".join(dict.fromkeys(np.array(names)[point.boundary].tolist())) if names else ""
    if model.target.likelihood_only:
        singular = f"The fit is singular: the likelihood peaks on the boundary in {edge}."
        return [singular + " find_MAP() and sample() keep off it."] * bool(edge)
    inside = (
        f"The density peaks on the boundary in {edge}, so that is at the mode of its log or atanh."
    )
    return ["The scales are at the mode of their marginal posterior.", *[inside] * bool(edge)]


def _restore_mode(marginal: Marginal, parameters: Array, t: Array) -> Conditional:
    """Recompute `Point.mode` from a fit's values, which may have been loaded from a file."""
    if len(marginal.model.target.layout.reads) == 1:
        return marginal.at(t)
    return marginal.given(t, None, marginal.to_common(parameters)[marginal.scale_weights])


def deviations(target: Target[Data], fit: PointFit, count: int) -> Values:
    """Draw the family's scales, and all weights given the scales; less their mean."""
    twin, layout, rng = twin_of(target), target.layout, np.random.default_rng(0)
    marginal, centre = marginal_of(twin.target if twin else target), layout.vectors(fit.values)
    model, t, own = marginal.model, np.tile(fit.detail("scales"), (count, 1)), len(layout.places)
    mode = _restore_mode(marginal, (twin.lowered(centre) if twin else centre)[0], t[0])
    levels, common = mode.quadratic.draw(t, rng)
    if axes := fit.axes:
        moved = layout.vectors({name: fit.values[name] + STEP * axes[name] for name in axes})
        steps = layout.split(moved - centre)[1][:, :own] / STEP
        t[:, :own] += rng.standard_normal((count, len(steps))) @ steps
    x = model.parameters(common, t)
    x = twin.vectors(x, levels[model.rows_of[-1]]) if twin else x
    drawn, by_variable = layout.values(x[:, : layout.size]), model.level_values(levels)
    drawn |= {block.variable: by_variable[block.variable] for block in target.groups}
    return {name: own - own.mean(axis=0) for name, own in drawn.items()}


def unpooled(target: Target[Data], k: int, eta: Array, scales: Array) -> Array:
    """Fit each level of a grouping by its own rows, given the rest of ``eta`` (contrasts, rows).

    Return (levels, contrasts, coefficients), with NaN where those rows have no finite estimate.
    """
    model = marginal_of(target).model
    sums, m = Sums(model, rows := target.data.whole().rows), model.copies
    Z, codes = sums.Z[k], rows.groups[k].codes
    total = partial(np.bincount, codes, minlength=model.counts[k])
    unit = np.tile(np.sqrt(np.mean(Z**2, axis=1)), m) / (target.defaults.unit or 1.0)
    b = np.zeros((model.counts[k], m, len(Z)))
    for _ in range(60):
        here = eta - sums.offset + np.einsum("ira,ai->ri", b[codes], Z)
        _, slope, bend = sums.derivatives(here, scales)
        bend = bend if target.family.log_concave else np.abs(bend)
        gradient = np.apply_along_axis(total, -1, slope[:, None] * Z).reshape(-1, len(b)).T / unit
        curvature = np.apply_along_axis(total, -1, np.einsum("rsi,ai,bi->rasbi", bend, Z, Z))
        curvature = curvature.reshape(len(unit), len(unit), -1).T / np.outer(unit, unit)
        step = np.linalg.solve(curvature + 1e-9 * np.eye(len(unit)), gradient[..., None])[..., 0]
        step /= np.maximum(np.abs(step).max(axis=1, keepdims=True), 1)
        b += (step / unit).reshape(b.shape)
        if np.abs(step).max() < 1e-6:
            break
    b[np.linalg.eigvalsh(curvature)[:, 0] < 1e-6] = np.nan
    return b @ model.blocks[k].basis.T
