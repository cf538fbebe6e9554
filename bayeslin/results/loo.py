"""Leave-one-out cross-validation, in row blocks."""

from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import xarray as xr

from bayeslin.errors import BayeslinError, number, unused, warn
from bayeslin.numerics.parallel import thread_map, wake_jax
from bayeslin.numerics.rows import Array, Rows
from bayeslin.results.fit import Fit
from bayeslin.results.groups import GroupedOutcomes
from bayeslin.results.interface import Generative, Outcomes
from bayeslin.results.loo_groups import integrated
from bayeslin.results.passes import map_rows, obs_coords
from bayeslin.results.refits import RefitBudget, refitted
from bayeslin.samplers.diagnostics import leave_one_out, mean_ess

_BUDGET = 30.0  # seconds for refits
_MOST_COPIES = 10_000_000
_DOUBTFUL_K = 0.5  # past which the ratios have no variance
_INFLUENTIAL = 0.15  # a row's effective number of parameters, near which the same happens
_FEW_CASES = 10  # for each slope, past which the default prior's part is too small to refit for
_MAX_OPTIMISM = 0.03  # in one row's log score
_SMALL_LEVEL = 30  # rows, past which one of them does not set its level's weights


def _block(outcomes: Outcomes, r_eff: float, rows: Rows) -> Array:
    return np.column_stack(leave_one_out(np.maximum(outcomes.log_likelihood(rows), -1e300), r_eff))


def total_and_se(pointwise: Array, weights: Array) -> tuple[float, float]:
    """Return a sum over rows with its standard error."""
    total, count = weights @ pointwise, weights.sum()
    variance = weights @ (pointwise - total / count) ** 2 / max(count - 1, 1)
    return float(total), float(np.sqrt(count * variance))


def totals(elpd: Array, within: Array, weights: Array) -> dict[str, Any]:
    """Return the total score, its standard error and the effective number of parameters."""
    total, se = total_and_se(elpd, weights)
    return {"elpd": total, "se": se, "p": float(weights @ (within - elpd))}


class Pointwise(NamedTuple):
    """For one copy of each row: its LOO score, its score in the sample, and its Pareto k."""

    elpd: Array
    within: Array
    k: Array
    good_k: float
    refits: int = 0

    @property
    def unreliable(self) -> Array:
        """Marks the rows where importance sampling fails."""
        return self.k > self.good_k


def _mend(fit: Any, rows: Rows, r_eff: float, found: Pointwise) -> None:
    """Integrate out the weights of small levels that have a doubtful row, the finest first.

    Pareto k can miss such a row, so one that moves its own fit much is doubtful too.
    """
    doubtful = (found.k > _DOUBTFUL_K) | (found.within - found.elpd > _INFLUENTIAL)
    k = np.where(doubtful, np.inf, found.k)

    def task(outcomes: GroupedOutcomes, j: int, points: int, members: Array) -> None:
        rng = np.random.default_rng([j, points, members[0]])
        with np.errstate(all="ignore"):
            elpd, _, own = leave_one_out(integrated(outcomes, j, rows[members], points, rng), r_eff)
        chosen = members[better := (own < k[members]) & doubtful[members]]
        found.elpd[chosen], found.k[chosen], k[chosen] = elpd[better], own[better], own[better]

    finest = np.argsort([-own.codes.max() for own in rows.groups], kind="stable").tolist()
    finest = [j for j in finest if not fit.outcomes.groups[j].predictor]
    for (some, points), j in product(((fit.thinned(1000), 16), (fit, 64)), finest):
        codes = rows.groups[j].codes
        members = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))
        levels = (members[level] for level in np.unique(codes[doubtful & (k > found.good_k)]))
        small = [own for own in levels if len(own) <= _SMALL_LEVEL]
        thread_map(partial(task, some.outcomes, j, points), small, "Leaving rows out")


def _refit(fit: Fit, rows: Rows, found: Pointwise, budget: RefitBudget) -> Pointwise:
    """Refit the rows that fail, the worst first, and then those that may pass only by chance.

    Importance sampling also keeps a row's part in the default prior. That flatters the row by about
    its effective number of parameters times the slopes for each case.
    """
    influence = found.within - found.elpd
    doubtful = (found.k > _DOUBTFUL_K) & (influence > _DOUBTFUL_K) & found.unreliable.any()
    if not rows.groups and (share := fit.model.default_slopes_per_case) * _FEW_CASES >= 1:
        doubtful |= influence * share > _MAX_OPTIMISM
    which = np.argsort(-found.k, kind="stable")
    which = which[(found.unreliable | doubtful)[which]]
    elpd = refitted(fit, rows, which, budget)
    done = which[np.isfinite(elpd)]
    found.elpd[done], found.k[done] = elpd[np.isfinite(elpd)], 0.0
    return found._replace(refits=len(done))


def seconds_for(refit: Any, budget: float | None) -> float:
    """Check the options, and return the time for refits."""
    if not isinstance(refit, bool | np.bool_):
        raise BayeslinError(f"refit must be True or False; got {refit!r}.")
    if not refit:
        unused("refit=False refits nothing.", budget=budget)
        return 0.0
    return _BUDGET if budget is None else number("budget", budget)


def pointwise(fit: Fit, budget: float) -> Pointwise:
    """Leave out each row in turn, mend what ``budget`` seconds allow, and warn of the rest."""
    if fit.size < 100:
        raise BayeslinError(f"loo() needs at least 100 draws, and there are {fit.size}.")
    table, rows, _ = fit.model.data.whole()
    r_eff = 1.0
    if fit.shape[0] > 1 and fit.shape[1] >= 8:
        draws = fit.for_pymc().drop_vars(fit.model.group_variables.values())
        variables = [v.values.reshape(*fit.shape, -1) for v in draws.values()]
        r_eff = float(mean_ess(np.concatenate(variables, axis=2)).mean()) / fit.size
    elpd, within, k = map_rows(partial(_block, fit.outcomes, r_eff), rows, fit.width).T
    found = Pointwise(elpd, within, k, min(1 - 1 / np.log10(fit.size), 0.7))
    if budget and rows.groups:
        _mend(fit, rows, r_eff, found)
    if budget and isinstance(fit.model, Generative):  # whose ratios of p(y | x) cannot see these
        k[fit.model.outliers(rows)] = np.inf
    refits = RefitBudget.from_seconds(fit, rows, budget)
    if budget:
        found = _refit(fit, rows, found, refits)
    if found.unreliable.any():
        fix = "Refits without them failed too. Check them for errors, or use proper priors."
        if refits.is_exhausted:
            fix = f"The {budget:g} seconds for refits ran out. Raise budget=, or use kfold()."
        warn(
            f"LOO is unreliable for {table.rows_named(found.unreliable)}, which move the posterior "
            f"too much (Pareto k above {found.good_k:.2f}). "
            + (fix if budget else "Use refit=True, or kfold().")
        )
    return found


def copies(weights: Array) -> tuple[Array, Array]:
    """Return the row and the weight of each entry in a record.

    ArviZ knows no weights, so each copy of a row has an entry. Where they are fractional or too
    many for that, a row's entry is its share of the total.
    """
    if (weights % 1 == 0).all() and len(weights) < weights.sum() <= _MOST_COPIES:
        return np.repeat(np.arange(len(weights)), weights.astype(int)), np.ones(int(weights.sum()))
    return np.arange(len(weights)), weights


def common_fields(fit: Fit, index: pd.Index, shares: Array, elpd: Array) -> dict[str, Any]:
    """Return what ArviZ's records all have, from each entry's weight and score."""
    elpd_i = xr.DataArray(shares * elpd, obs_coords(index), "obs")
    sizes = {"n_samples": fit.size, "n_data_points": round(shares.sum())}
    return sizes | {"scale": "log", "elpd_i": elpd_i}


def rows_remark(rows: Rows) -> str:
    """Say what leaving out rows means for a model with groups."""
    return bool(rows.groups) * (
        "Rows are left out, not groups: this scores a new row of a known group.\n"
        "For new groups, use kfold(by=...)."
    )


def estimate(fit: Fit, budget: float) -> Any:
    """Return ArviZ's record."""
    wake_jax(arviz=True)
    from bayeslin.results.loo_record import RowsLeftOut  # slow to import

    found, (table, rows, _) = pointwise(fit, budget), fit.model.data.whole()
    entries, shares = copies(rows.frequency)
    fields = common_fields(fit, table.index[entries], shares, found.elpd[entries])
    return RowsLeftOut(
        **totals(found.elpd, found.within, rows.frequency),
        **fields,
        warning=bool(found.unreliable.any()),
        good_k=found.good_k,
        pareto_k=fields["elpd_i"].copy(data=found.k[entries]),
        n_refits=found.refits,
        remark=f"Rows refitted: {found.refits:,}.\n" * bool(found.refits) + rows_remark(rows),
    )
