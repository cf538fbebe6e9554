"""Ridge regression seen whole: its penalty, its hat matrix, and its path along ``alpha``."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.errors import BayeslinError, number
from bayeslin.exact.factorised import Factorised
from bayeslin.exact.marginal import exact_form
from bayeslin.models.glm.optimising import has_closed_form
from bayeslin.models.glm.refusals import require_fittable
from bayeslin.numerics.parallel import working
from bayeslin.numerics.rows import Array, Rows
from bayeslin.priors.scales import Scale
from bayeslin.priors.values import Exponential
from bayeslin.results.interface import Values
from bayeslin.results.passes import map_rows, sum_rows


def _require_least_squares(target: Target[Data] | None, what: str) -> Target[Data]:
    if target is not None and target.prior.penalised.any():
        raise BayeslinError(f"{what} is not for a model with smooths. See fit.smooths().")
    if target is None or not has_closed_form(target) or target.family.mean:
        raise BayeslinError(f"{what} is for LinearRegression with Normal or flat priors.")
    if target.groups or "sigma" in target.data.design.vectors:
        raise BayeslinError(
            f"{what} is not for a model with group effects, or a sigma for each row."
        )
    return target


def _values(scales: Sequence[Scale], values: Values) -> list[Array]:
    return [values[s.name] if s.free else np.array([s.typical]) for s in scales]


def penalty(target: Target[Data], values: Values) -> float | None:
    """Return λ = alpha / beta, if the model is ridge regression."""
    if (
        not target.family.conjugate
        or "sigma" in target.data.design.vectors
        or [s.name for s in target.prior.scales] != ["alpha"]
    ):
        return None
    sigma, alpha = _values([*target.scales, *target.prior.scales], values)
    return float((alpha * sigma**2)[0])


def leverage(target: Target[Data], values: Values) -> Array:
    """Return the hat matrix's diagonal."""
    require_fittable(_require_least_squares(target, "geometry()"), dense=False)
    exact = exact_form(target)
    solver, (sigma, tau, _) = exact.solver, exact.scales(*np.log(_values(exact.free, values)))
    rows = target.data.whole().rows
    return map_rows(lambda some: solver.leverage(some.X, sigma, tau)[:, 0], rows, rows.X.shape[1])


def _squared_errors(solver: Factorised, w: Array, sigma: Array, alpha: Array, rows: Rows) -> Array:
    """Sum the squared residuals, the squared leave-one-out errors, and the leverages."""
    residual = (rows.y - rows.linear(w, by_row=True)).T
    h = solver.leverage(rows.X, sigma, alpha)
    left_out = residual / (1 - h * np.minimum(rows.frequency, 1)[:, None])
    return rows.frequency @ np.array([residual**2, left_out**2, h])


def ridge_path(model: Any, alphas: Any) -> xr.Dataset:
    """Follow ridge regression along the prior precision ``alpha``, from one factorisation.

    Parameters
    ----------
    model : LinearRegression
        Its slopes' prior is replaced by ``Normal(0, 1/alpha)``. The others stay.
    alphas : array of positive numbers

    Returns
    -------
    xarray.Dataset
        Over ``alpha``: the MAP ``w`` and ``sigma``, the ``penalty`` λ, ``log_evidence`` (NaN under
        a flat prior), ``effective_dof``, the training ``mse``, and ``loo_mse``, the exact
        leave-one-out mean squared error at that λ.

    Examples
    --------
    >>> model = bl.LinearRegression("body_mass_g ~ scale(flipper_length_mm)", penguins)
    >>> bl.ridge_path(model, [1e-6, 1e-4, 1e-2])["w"].shape
    (3, 2)
    """
    _require_least_squares(getattr(model, "target", None), "ridge_path")
    alphas = np.array([number("Each alpha", value) for value in np.ravel(alphas).tolist()])
    if not len(alphas):
        raise BayeslinError("alphas is empty. Give some, as in np.logspace(-3, 3, 50).")
    target = model.replace(alpha=Exponential(1)).target
    proper = not target.prior.flat.any() and all(scale.prior.proper for scale in target.free)
    require_fittable(target, dense=False)
    with working():
        whole, (alpha,) = exact_form(target), target.prior.free
        solver = whole.solver
        each = [replace(whole, of_block=replace(alpha, given=a)) for a in alphas]
        x = np.array([exact.mode(likelihood_only=False).x for exact in each])
        w, noise = x[:, : target.prior.size], whole.sigma
        sigma = np.exp(x[:, -1]) if noise.free else np.full(len(alphas), noise.typical)
        errors = partial(_squared_errors, solver, w, sigma, alphas)
        sums = target.data.scan(partial(sum_rows, errors, width=len(alphas) + w.shape[1]))
        evidence = [exact.evidence().value if proper else np.nan for exact in each]
    squared, left_out, dof = np.sum(sums, axis=0)
    along = {
        "sigma": sigma,
        "penalty": alphas * sigma**2,
        "log_evidence": evidence,
        "effective_dof": dof,
        "mse": squared / solver.count,
        "loo_mse": left_out / solver.count,
    }
    return xr.Dataset(
        {"w": (("alpha", "coef"), w)} | {name: ("alpha", values) for name, values in along.items()},
        {"alpha": alphas, "coef": model.coords["coef"]},
    )
