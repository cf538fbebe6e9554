"""Warn where a smooth has too few knots for its curve."""

import numpy as np
from scipy.special import chdtrc

from bayeslin.core.target import Target
from bayeslin.design.data import Data
from bayeslin.design.smooths import Smooth
from bayeslin.errors import warn
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.models.glm.outcomes import GLMOutcomes
from bayeslin.numerics.rows import Array
from bayeslin.results.fit import Fit
from bayeslin.results.smooths import degrees_of_freedom

_FULL = 0.9  # of the most degrees of freedom, from which the basis and not the penalty sets them
_MOST_ROWS = 20_000


def check_knots(target: Target[Data], fit: Fit) -> None:
    """Look for residuals that still follow a smooth's inputs; harder, if it uses all its freedom.

    That alone proves little, and a curve so wiggly that the basis misses it whole uses none.
    """
    if not (smooths := target.data.design.smooths) or fit.size in range(2, 200):
        return
    edf, design = degrees_of_freedom(fit), target.data.design
    if not target.data.lazy:  # where it would take a scan
        whole = target.data.whole()
        table, rows, _ = whole.take(slice(None, None, len(whole.rows) // _MOST_ROWS + 1))
        mean = {name: own.mean(axis=0, keepdims=True) for name, own in fit.values.items()}
        slopes, variances = GLMOutcomes.of(target, mean).scores(rows)
        evaluate = design.evaluator(table)
    for smooth, used, sd in zip(smooths, edf, target.layout.entries["smooth_sd"], strict=True):
        k = len(smooth.state["knots"])
        if k >= smooth.state["points"] or not sd.free:  # where more knots would not help
            continue
        full = bool(used > _FULL * smooth.most)
        if target.data.lazy:
            why = f"uses {used:.1f} of its {smooth.most} degrees of freedom" * full
        else:
            x = np.column_stack([as_numbers(own.text, evaluate(own)) for own in smooth.inputs])
            by = 1.0 if not smooth.by else design.factor(smooth.by[0], evaluate)
            by = by if smooth.level is None else by == smooth.level
            own = slice(None) if target.family.contrasts else [smooth.predictor]
            chance = _chance(_bins(smooth, x), (by * slopes)[own], (by**2 * variances)[own])
            why = "leaves a pattern in the residuals" * (chance < (0.01 if full else 1e-4))
        if why:
            warn(
                f"{smooth.label} {why}, so its {k} knots may be too few for the curve. Raise k, as "
                f"to k={2 * k}, and see if the curve changes. Take the log of a very skewed input."
            )


def _bins(smooth: Smooth, x: Array) -> Array:
    """Split the space between neighbouring knots in three."""
    state = smooth.state
    x, knots = (x - state["origin"]) / state["unit"], np.array(state["knots"])
    if x.shape[1] == 2:
        edges = np.linspace(0, 1, int(np.sqrt(3 * len(knots))) + 1)[1:-1]
        a, b = (np.searchsorted(np.quantile(own, edges), own) for own in x.T)
        return a * (len(edges) + 1) + b
    place = np.interp(x[:, 0] % 1 if state["periodic"] else x[:, 0], knots[:, 0], range(len(knots)))
    return (3 * place + 0.5).astype(int)


def _chance(bins: Array, slopes: Array, variances: Array) -> float:
    """Return the p-value of a score test that the residuals have mean zero in each bin."""
    sums, spread = (np.array([np.bincount(bins, own) for own in a]) for a in (slopes, variances))
    filled = spread > 0
    return float(chdtrc(filled.sum(), np.sum(sums[filled] ** 2 / spread[filled])))
