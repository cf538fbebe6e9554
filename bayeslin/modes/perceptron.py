"""The smoothed perceptron (Soheili and Peña 2012).

Rosenblatt's rule adds one misclassified row to the weights. This adds an average of the worst
rows, with momentum. It needs about 1/margin passes where his needs 1/margin² updates, and the
order of the rows plays no part.
"""

import numpy as np

from bayeslin.numerics.rows import Array

_CHECKS = (100, 1000, 10_000)  # passes after which to ask whether any solution exists


def _inseparable(Z: Array, y: Array, margins: Array) -> bool:
    """Whether a linear programme proves that not even the worst rows can all be right."""
    from scipy.optimize import linprog

    classes, p = margins.shape[1], Z.shape[1]
    worst = np.argsort(margins, axis=None)[: min(len(y) * (classes - 1), 500 + 20 * classes * p)]
    rows, rivals = np.unravel_index(worst, margins.shape)
    signs = np.eye(classes)[rivals] - np.eye(classes)[y[rows]]
    constraints = (signs[:, :, None] * Z[rows, None]).reshape(len(rows), -1)
    found = linprog(np.zeros(classes * p), constraints, -np.ones(len(rows)), bounds=(None, None))
    return bool(found.status == 2)


def perceptron(
    Z: Array, y: Array, f: Array, classes: int, max_iter: int
) -> tuple[Array, Array, bool]:
    """Seek weights (p, classes) that give each row's own class the highest score.

    Return those with the fewest mistakes, the mistakes at each pass, and whether the classes were
    proved inseparable.
    """
    Z = Z / np.maximum(np.linalg.norm(Z, axis=1, keepdims=True), 1e-300) / np.sqrt(2)
    own = np.arange(len(y)), y

    def margins(w: Array) -> Array:
        scores = Z @ w
        gaps = scores[own][:, None] - scores
        gaps[own] = np.inf
        return gaps

    def update(gaps: Array, softness: float) -> Array:
        blame = f[:, None] * np.exp((gaps.min() - gaps) / softness)
        blame /= -blame.sum()
        blame[own] = -blame.sum(axis=1)
        return Z.T @ blame

    w, softness = update(margins(np.zeros((Z.shape[1], classes))), 1.0), 1.0
    average, best, fewest, mistakes = update(margins(w), softness), w, np.inf, []
    for k in range(max_iter):
        gaps = margins(w)
        mistakes.append(float(f @ (gaps.min(axis=1) <= 1e-12 * np.abs(w).max())))
        if mistakes[-1] < fewest:
            best, fewest = w, mistakes[-1]
        if not fewest or (k in _CHECKS and _inseparable(Z, y, gaps)):
            return best, np.array(mistakes), bool(fewest)
        theta = 2 / (k + 3)
        w = (1 - theta) * (w + theta * average) + theta**2 * update(gaps, softness)
        softness *= 1 - theta
        average = (1 - theta) * average + theta * update(margins(w), softness)
    return best, np.array(mistakes), False
