"""A row's leave-one-out density by refitting, where importance sampling fails.

Let Z(λ) be the evidence when the row counts λ times. Its density given the other rows is
Z(1) / Z(0), and two posteriors' ratio of evidences follows from the row's log likelihood in the
draws of both (Meng and Wong 1996). A plain average over the refit would miss the tail that explains
an outlier. Where the two posteriors hardly overlap, fits with fractional λ go between them.
All of these fits have the default priors of the other rows, as a user's own refit would.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from bayeslin.errors import BayeslinError
from bayeslin.numerics.parallel import Progress
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Generative, Predictive

_OVERLAP = 0.08  # of at most a half; with 4,000 draws, it keeps a step's error near 0.05
_DEEPEST = 7
_MAX_ERROR = 0.05  # relative, of the mean of a row's likelihood over independent draws
_PASSES_PER_DRAW = {"exact": 0.01, "laplace": 0.1, "metropolis": 0.1, "hmc": 10.0, "nuts": 20.0}


@dataclass
class RefitBudget:
    """How many more refits may run, and whether one was denied."""

    remaining: int
    is_exhausted: bool = False

    @classmethod
    def from_seconds(cls, fit: Fit, rows: Rows, seconds: float) -> RefitBudget:
        """Estimate a refit's time from the model's size, so that no result depends on a clock."""
        passes = _PASSES_PER_DRAW.get(fit.method, rows.width / 7)  # of Gibbs sweeps
        columns = rows.dense.shape[1]
        per_row = 1.2e-6 * passes * (columns + 20) + 2e-8 * columns * min(columns, len(rows))
        return cls(int(seconds / (0.02 + per_row * len(rows))))

    def charge(self) -> None:
        """Count one refit, or raise if none remains."""
        self.is_exhausted, self.remaining = self.remaining < 1, self.remaining - 1
        if self.is_exhausted:
            raise BayeslinError("The budget for refits is used up.")


def draws_for(fit: Fit) -> int:
    """Return the length of a refit's four chains."""
    return int(np.clip(fit.size // 4, 500, 1000))


def _bridge(fewer: Array, more: Array) -> tuple[float, float]:
    """Return the log ratio of two evidences, and the overlap, from log ratios of the densities."""

    def gap(r: float) -> float:
        return float(expit(fewer - r).mean() - expit(r - more).mean())

    both = np.concatenate([fewer, more])
    low, high = np.quantile(both, [0.01, 0.99]) + np.array([-10, 10])
    if not gap(low) > 0 > gap(high):
        return np.nan, 0.0
    r = brentq(gap, low, high, xtol=1e-6, maxiter=2000)
    return r, float(expit(fewer - r).mean())


def _path(
    at: Callable[[float], Array], a: float, b: float, ends: tuple[Array, Array], depth: int
) -> float:
    """Return log Z(b) / Z(a), given the row's log likelihood in draws at both ends."""
    value, overlap = _bridge((b - a) * ends[0], (b - a) * ends[1])
    if overlap > _OVERLAP:
        return value
    if depth == _DEEPEST:
        raise BayeslinError("The posteriors with and without the row are too far apart.")
    # The posterior changes fastest near a, within about one over the log likelihood's spread.
    near = min(1 / np.ptp(np.quantile(ends[0], [0.16, 0.84])), (b - a) / 2)
    there = at(middle := float(np.sqrt((a + near) * b)) if a < b / 3 else (a + b) / 2)
    lower = _path(at, a, middle, (ends[0], there), depth + 1)
    return lower + _path(at, middle, b, (there, ends[1]), depth + 1)


def _left_out(fit: Fit, rows: Rows, i: int, budget: RefitBudget) -> float:
    rng, row = np.random.default_rng(i), rows[i : i + 1]

    def refit(model: Predictive, share: float) -> Fit:
        budget.charge()
        frequency = rows.frequency.copy()
        frequency[i] = max(frequency[i] - 1, 0) + share
        found = model.refit(frequency, draws_for(fit), rng)
        if found.problems:
            raise BayeslinError("The refit failed its diagnostics.")
        return found

    def heights(own: Fit) -> Array:
        return np.fmax(own.outcomes.log_likelihood(row)[0], -1e100)

    without = refit(fit.model, 0.0)
    if isinstance(without.model, Generative):
        return without.model.exact_predictive().log_likelihood(row).item()
    ratios = np.exp((first := heights(without)) - first.max())
    if ratios.std() < _MAX_ERROR * ratios.mean() * np.sqrt(len(ratios)):  # a plain average will do
        return float(first.max() + np.log(ratios.mean()))
    model = fit.model.borrow_defaults(without.model)
    ends = first, heights(refit(model, 1.0))
    return _path(lambda share: heights(refit(model, share)), 0, 1, ends, 0)


def refitted(fit: Fit, rows: Rows, which: Array, budget: RefitBudget) -> Array:
    """Return these rows' log densities, with NaN where a refit fails or the budget is used up."""
    found = np.full(len(which), np.nan)
    with Progress(len(which), "Refitting") as bar, np.errstate(all="ignore"):
        for j, i in enumerate(which.tolist()):
            with suppress(BayeslinError):
                found[j] = _left_out(fit, rows, i, budget)
            bar.show(j + 1)
    return found
