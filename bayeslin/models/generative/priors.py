"""The generative classifier's default priors, and how the user's join them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from bayeslin.errors import BayeslinError, listed
from bayeslin.exact.normal_wishart import NormalWishartState
from bayeslin.numerics.moments import EPS, Moments
from bayeslin.numerics.rows import Array
from bayeslin.priors.values import Dirichlet, NormalWishart

LEVEL_CONCENTRATION = 2.0  # the MAP then adds one to every count, so no level has probability 0


def default_prior(classes: Sequence[Moments], gaussian: Array) -> dict[str, Array]:
    """Return the prior mean, ``kappa`` and scatter, which are worth about one row.

    The scatter is the pooled covariance, drawn towards its diagonal when rows are few. ``kappa``
    is so small that even the farthest class mean adds next to nothing to it.
    """
    parts, D = [part[gaussian] for part in classes], len(gaussian)
    whole = Moments.merge(parts)
    total = np.sum(whole.root**2, axis=0) / whole.count
    total = np.where(
        total > (8 * EPS * whole.mean) ** 2, total, np.where(whole.mean, whole.mean**2, 1)
    )
    degrees = whole.count - sum(part.count > 0 for part in parts)
    pooled = np.sum([part.scatter for part in parts], axis=0) / max(degrees, 1)
    variances = np.where(
        pooled.diagonal() > 1e-20 * total, pooled.diagonal(), total / (1 + max(degrees, 0))
    )
    blend = max(D / (D + max(degrees, 0) + EPS), 0.01)  # the floor keeps the posterior invertible
    scatter = (1 - blend) * pooled + blend * np.diag(variances)
    gaps = np.array([part.mean - whole.mean for part in parts if part.count]) / np.sqrt(variances)
    correlation = scatter / np.sqrt(np.outer(variances, variances))
    farthest = np.sum(gaps.T * np.linalg.solve(correlation, gaps.T), axis=0).max()
    return {"mean": whole.mean, "kappa": np.array(1 / max(100, 10 * farthest)), "scatter": scatter}


def gaussian_prior(
    prior: Any, default: Mapping[str, Array], covariance: str, classes: int
) -> NormalWishartState:
    """Fill a `NormalWishart` in from the defaults, and arrange it in groups and blocks."""
    if not isinstance(prior, NormalWishart):
        raise BayeslinError(f"prior must be a bl.NormalWishart; got {prior!r}.")
    D = len(default["mean"])
    nu = D + 2 if prior.nu is None else prior.nu
    if nu < D:
        raise BayeslinError(f"NormalWishart's nu must be at least the number of features, {D}.")
    try:
        mean = np.broadcast_to(default["mean"] if prior.mu is None else prior.mu, (classes, D))
        psi = default["scatter"] * max(nu - D - 1, 1)
        if prior.V is not None:
            V = np.array(prior.V) if np.ndim(prior.V) == 2 else np.diag(np.broadcast_to(prior.V, D))
            np.linalg.cholesky(V if np.allclose(V, V.T) else -np.eye(1))
            psi = np.linalg.inv(V).reshape(D, D)
    except ValueError:
        raise BayeslinError(
            f"NormalWishart's mu must have a value for each of the {D} features, and V must be a "
            "symmetric, positive definite matrix of that size."
        ) from None
    if covariance == "diagonal":  # each variance keeps its marginal prior
        mean, psi, nu = mean[:, :, None], psi.diagonal()[:, None, None], nu - D + 1
    else:
        mean, psi = mean[:, None], psi[None]
    groups, kappa = 1 if covariance == "shared" else classes, prior.kappa or default["kappa"]
    return NormalWishartState(
        mean, np.full(classes, kappa), np.full(groups, float(nu)), np.array([psi] * groups)
    )


def class_shares(class_prob: Any, labels: Sequence[Any]) -> Array:
    """Return the concentrations, or the fixed shares."""
    given: Any = class_prob.a if isinstance(class_prob, Dirichlet) else class_prob
    try:
        if hasattr(given, "keys"):
            given = [given[label] for label in labels] if len(given) == len(labels) else []
        shares = np.broadcast_to(np.array(given, float), len(labels))
    except KeyError, TypeError, ValueError:
        shares = np.full(len(labels), np.nan)
    if not (shares > 0).all() or not (
        isinstance(class_prob, Dirichlet) or abs(shares.sum() - 1) < 1e-6
    ):
        raise BayeslinError(
            "class_prob must be a bl.Dirichlet, or positive shares that sum to 1, with a value for "
            f"each of {listed(labels, 20)}; got {class_prob!r}."
        )
    return shares
