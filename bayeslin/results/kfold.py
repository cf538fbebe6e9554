"""K-fold cross-validation, by refitting."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayeslin.errors import BayeslinError, generator, listed, suggestion, warn, whole_number
from bayeslin.numerics.parallel import Progress, wake_jax
from bayeslin.numerics.rows import Array, Indexed, Rows
from bayeslin.results import loo
from bayeslin.results.columns import places, sorted_levels
from bayeslin.results.fit import Fit
from bayeslin.results.metrics import log_score
from bayeslin.results.passes import map_rows
from bayeslin.results.refits import draws_for
from bayeslin.tables.table import Table, is_missing, read_table


def _units(table: Table, by: Any) -> Array:
    """Number each row's group, in an order that does not depend on that of the rows."""
    if not isinstance(by, str):
        if isinstance(by, pd.Series) and by.index.is_unique and table.index.isin(by.index).all():
            by = by.loc[table.index]  # of which the model may have dropped some rows
        column = read_table(table, ["by"], {"by": by}, ["by"]).columns["by"]
        if is_missing(column).any():
            raise BayeslinError("by has missing values. Give every row a group.")
    elif by in table.columns:
        column = table.columns[by]
    else:
        raise BayeslinError(
            f"The model keeps only the columns {listed(table.columns)}. For another, pass its "
            f"values: by=table[{by!r}].{suggestion(by, table.columns)}"
        )
    return places(column, sorted_levels(column))


def _scores(fit: Fit, rows: Rows) -> Array:
    return map_rows(partial(log_score, fit.summariser("mean", None)), rows, fit.width)


def _as_new(rows: Rows, kept: Array) -> Rows:
    """Mark as not seen the levels that have none of the ``kept`` rows."""
    groups = [
        Indexed(np.where(np.isin(codes, codes[kept]), codes, -1 - codes), values)
        for codes, values in rows.groups
    ]
    return replace(rows, groups=tuple(groups))


def estimate(fit: Fit, k: int, by: Any, random_seed: Any) -> Any:
    """Return ArviZ's record. The copies of a weighted row fall into folds one by one."""
    (table, rows, _), rng = fit.model.data.whole(), generator(random_seed)
    entries, shares = loo.copies(rows.frequency)
    units = np.arange(len(entries)) if by is None else _units(table, by)[entries]
    if (k := min(whole_number("k", k, least=2), count := int(units.max()) + 1)) < 2:
        raise BayeslinError("kfold needs at least two rows, or two groups in by=.")
    folds, elpd, failed = (rng.permutation(count) % k)[units], np.empty(len(entries)), 0
    with Progress(k, "Refitting") as bar:
        for fold in range(k):
            frequency = np.bincount(entries, shares * (folds != fold), len(rows))
            rest = fit.model.refit(frequency, draws_for(fit), rng)
            held_out, which = np.unique(entries[folds == fold], return_inverse=True)
            elpd[folds == fold] = _scores(rest, _as_new(rows, frequency > 0)[held_out])[which]
            failed += bool(rest.problems)
            bar.show(fold + 1)
    if failed:
        warn(f"{failed} of the {k} refits failed their diagnostics, so the score may be off.")
    wake_jax(arviz=True)
    from bayeslin.results.loo_record import FoldsLeftOut  # slow to import

    name = repr(by) if isinstance(by, str) else "by="
    return FoldsLeftOut(
        **loo.totals(elpd, _scores(fit, rows)[entries], shares),
        **loo.common_fields(fit, table.index[entries], shares, elpd),
        warning=bool(failed),
        good_k=None,  # type: ignore[arg-type]
        n_folds=k,
        remark=loo.rows_remark(rows) if by is None else f"Whole groups of {name} are left out.",
    )
