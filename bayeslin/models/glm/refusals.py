"""Refuse a posterior that cannot be fitted, and say why in the model's own names."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np
import pandas as pd

from bayeslin import limits
from bayeslin.core.answers import UnboundedError
from bayeslin.core.statistics import row_keys
from bayeslin.core.target import Target, kept
from bayeslin.design.data import Data
from bayeslin.design.response import no_rows_in
from bayeslin.errors import BayeslinError, listed
from bayeslin.groups.laplace import marginal_of
from bayeslin.modes.newton import rough_modes
from bayeslin.numerics.moments import dependent_columns
from bayeslin.numerics.rows import Array, Rows

_WIDEST_OFFSET = 35.0  # exposures that differ by a factor of 10¹⁵


def _wording(target: Target[Data]) -> tuple[str, str]:
    if target.likelihood_only:
        fix = "Use find_MAP() or sample(), whose priors keep the weights finite"
        return "The maximum-likelihood estimate does not exist", fix
    fix = "Give the weights proper priors, such as the defaults"
    return "The posterior is improper under flat priors", fix


def describe_repeats(data: Data) -> str:
    """Name the rows of `Target.repeats`."""
    where = ""
    if not data.lazy:
        table, rows, _ = data.whole()
        again = pd.Series(list(row_keys(rows))).duplicated().to_numpy() | (rows.frequency > 1)
        where = f", in {table.rows_named(again)}"
    return (
        f"Some rows are exactly repeated or have weights above 1{where}, and there are enough "
        "columns to fit all distinct rows perfectly"
    )


def class_counts(data: Data) -> Array:
    """Count each class's rows."""
    return np.sum(data.scan(partial(_class_counts, len(data.design.labels or ()))), axis=0)


def _class_counts(classes: int, rows: Rows) -> Array:
    return np.sum(rows.y == np.arange(classes)[:, None], axis=1)


@kept
def _require_posterior(target: Target[Data]) -> None:
    prior, noise, statistics = target.prior, target.noise, target.statistics
    names, (subject, fix) = np.array(target.data.design.names)[prior.flat], _wording(target)
    if (
        target.likelihood_only
        and target.layout.has_cutpoints
        and not (counts := class_counts(target.data)).all()
    ):
        raise BayeslinError(f"{subject}. {no_rows_in(target.data.design.labels or [], counts)}")
    if len(names) > statistics.rows:
        raise BayeslinError(
            f"{subject}: there are more columns ({len(names):,}: {listed(names.tolist())}) than "
            f"rows ({statistics.rows:,}). {fix}."
        )
    if len(names):
        tied = dependent_columns(prior.pull(target.columns)[:, prior.flat])
        if tied.any():
            raise BayeslinError(
                f"{subject}: the columns {listed(names[tied].tolist())} are constant or linearly "
                f"dependent. {fix}, or drop one of them."
            )
    if noise and noise.free and not target.likelihood_only and not noise.outweighs(target.repeats):
        raise BayeslinError(
            f"{describe_repeats(target.data)}, which makes the posterior improper at sigma = 0. "
            "Drop the repeats, fix sigma at a number, or leave it its default prior."
        )
    low, high = statistics.offsets
    if target.link.unbounded and (high - low > _WIDEST_OFFSET or high > 200):
        name = target.data.design.vectors["offset"].text.replace("offset=", "exposure")
        raise BayeslinError(
            f"The offset runs from {low:.4g} to {high:.4g}, and under a log link the mean is "
            f"multiplied by its exponential. Give an exposure's log: offset='log({name})'."
        )


def require_fittable(target: Target[Data], dense: bool) -> None:
    """Refuse before a fit. A ``dense`` method holds a matrix with a row for each weight."""
    target.data.require_rows()
    if dense:
        limits.DENSE_WEIGHTS.check(target.size, "The model")
    _require_posterior(target)


def columns_along(target: Target[Data], direction: Array) -> list[str]:
    """Name the columns that a direction in the parameter vector mostly moves."""
    names, statistics = target.data.design.names, target.statistics
    steps = np.linalg.norm(target.layout.split(direction)[0], axis=0)
    size, overall = (
        steps * np.linalg.norm(root[:, :-1], axis=0)
        for root in (statistics.moments.root, statistics.root)
    )
    if size.max() < 1e-3 * overall.max():
        size = overall  # only the intercept moves
    return [names[j] for j in np.argsort(-size) if size[j] > 0.05 * size.max()]


@contextmanager
def explaining(target: Target[Data], dense: bool) -> Iterator[None]:
    """Refuse what `require_fittable` does, and then say why a search found no mode."""
    require_fittable(target, dense)
    try:
        yield
    except UnboundedError as error:
        if columns := columns_along(target, error.direction):
            subject, fix = _wording(target)
            raise BayeslinError(
                f"{subject}: the outcomes are perfectly separated along {listed(columns)}, so "
                f"those weights grow without bound. {fix}."
            ) from None
        moves = target.layout.split(error.direction)[1]
        scale, rising = target.free[int(np.argmax(np.abs(moves)))], moves.sum() > 0
        raise BayeslinError(
            f"There is no mode: {scale.name} runs to {'infinity' if rising else 'zero'}, as "
            f"when the data need no {scale.name} or are fitted perfectly. Fix it at a number, "
            "give it a more informative prior, or use a simpler family."
        ) from None


def require_group_room(target: Target[Data]) -> None:
    """Refuse what would take too many scans of a Dask table."""
    if not (target.data.lazy and target.groups):
        return
    model = marginal_of(target).model
    if not model.conjugate:
        raise BayeslinError(
            "With group effects, this family or prior would scan the Dask table about 50,000 times "
            "to sample, and hundreds for a mode. Only Gaussian noise with Normal priors is reduced "
            "to each level's sums. Fit a sample of the groups that fits in memory."
        )
    if len(model.nests) > 1:
        sizes = [sum(model.counts[k] for k in chain) for chain in model.nests]
        raise BayeslinError(
            f"Crossed groups need a sum for each of up to {sizes[0] * sum(sizes[1:]):,} pairs of "
            "levels from every partition of the Dask table. Only one grouping, or nested ones, is "
            "reduced to each level's sums. Load the columns that the model uses into memory."
        )


@contextmanager
def explaining_groups(target: Target[Data]) -> Iterator[None]:
    """Do as `explaining`, for a model with groups."""
    with explaining(target, dense=True):
        require_group_room(target)
        if target.prior.flat.any() and not target.link.has_units:
            rough_modes(target)  # outcomes that are separated without the groups are with them too
        yield
