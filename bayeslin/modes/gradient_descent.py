"""Gradient descent on the negative log posterior, over standardised columns."""

from typing import Any

import numpy as np

from bayeslin.core.answers import NoModeError, Step
from bayeslin.core.target import Target
from bayeslin.numerics.rows import Array

_MEMORY = 30  # a step must beat the worst of this many earlier values


def _standardising(target: Target[Any], theta: Array) -> Array:
    """Return the matrix that takes a step on centred, scaled columns to one in a row of ``v``."""
    (root, _, levels), prior = target.guess, target.prior
    step = np.eye(root.shape[1])
    if not root[1:, 0].any() and root[0, 0]:  # the first column is constant
        step[0, 1:] = -root[0, 1:] / root[0, 0]
    in_u = prior.standard_step(step.T).T
    stiffness = np.sum((root @ step) ** 2, axis=0) / levels[0] ** 2
    stiffness += target.precision(theta) @ in_u**2
    return np.linalg.solve(target.frame.to_u, in_u / np.sqrt(stiffness / target.cases))


def descend(
    target: Target[Any],
    theta: Array,
    moving: Array,
    remaining: Array,
    tol: float,
    max_iter: int,
    learning_rate: float | None,
) -> tuple[Array, list[Step]]:
    """Descend the mean loss from ``theta``, at a fixed rate or else with Barzilai-Borwein steps.

    ``remaining`` turns a gradient into the distance to the mode in posterior standard deviations.
    """
    n, flags = target.size, np.zeros(len(moving), bool)
    frame = np.zeros((len(theta), len(theta)))
    frame[:n, :n] = np.kron(np.eye(target.layout.contrasts.shape[1]), _standardising(target, theta))
    frame[n:, n:] = np.diag(moving / np.sqrt(2))
    frame /= np.sqrt(target.cases)
    # The scales wait until the weights are near, so that they stay by the mode that was chosen.
    waiting = np.append(np.ones(n), np.zeros(len(moving)))
    at = target.expand(theta, flags, second=False)
    rate, path = learning_rate or 0.1, []
    for _ in range(max_iter):
        distance = float(np.linalg.norm(remaining @ at.gradient))
        path.append(Step(target.parameters(theta), at.value, distance))
        if distance < tol:
            return theta, path
        if np.linalg.norm(remaining[:n] @ at.gradient) < 1:
            waiting[:] = 1
        slope = (at.gradient @ frame) * waiting
        floor = min(step.objective for step in path[-_MEMORY:]) - 1e-12 * abs(at.value)
        while True:
            with np.errstate(all="ignore"):
                there = target.expand(theta + frame @ (rate * slope), flags, second=False)
            if learning_rate or there.value >= floor or rate < 1e-30:
                break
            rate /= 4
        if not np.isfinite(there.value) or not np.abs(there.gradient).max() < 1e100:
            raise NoModeError("Gradient descent diverged. Lower learning_rate, or leave it out.")
        theta, at = theta + frame @ (rate * slope), there
        bend = slope @ (slope - (at.gradient @ frame) * waiting)
        if not learning_rate:
            rate = rate * float(slope @ slope / bend) if bend > 0 else 2 * rate
    raise NoModeError(
        f"Gradient descent did not converge in {max_iter:,} iterations, and is still "
        f'{distance:.2g} posterior standard deviations from the mode. Use method="newton", which '
        "correlated columns do not slow, or raise max_iter."
    )
