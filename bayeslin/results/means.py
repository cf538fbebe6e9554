"""Marginal means: the mean outcome with some columns set, averaged over the others."""

from collections.abc import Mapping, Sequence
from itertools import compress, product
from typing import Any

import pandas as pd

from bayeslin.errors import BayeslinError
from bayeslin.results.columns import (
    levels_of,
    names_in,
    require_predictor,
    sorted_levels,
)
from bayeslin.results.fit import Fit
from bayeslin.results.interface import Predictive
from bayeslin.results.intervals import POSITIVE, PROBABILITY, REAL, Range
from bayeslin.results.question import Question, index_of
from bayeslin.tables.table import Level

_MOST_VALUES = 100  # of a number whose values at= does not give


def means(
    fit: Fit,
    by: str | Sequence[str] | None = None,
    *,
    at: Mapping[str, Any] | None = None,
    balanced: bool = False,
    draws: bool = False,
    data: Any = None,
    weights: Any = None,
    offset: Any = None,
    trials: Any = None,
    groups: str = "population",
    ci_prob: float | None = None,
    ci_kind: str | None = None,
) -> Any:
    """Set all rows to each level of ``by`` in turn, and average their means.

    Parameters
    ----------
    fit : PosteriorFit or PointFit
    by : str or list, optional
        Columns of the model. Several give every combination, and none the overall mean. A group
        keeps its own parent groups, and its own values of the predictors that are constant in it.
    at : dict, optional
        Values for columns, in ``by`` or not. A list gives a result for each of its values.
    balanced : bool
        Average over the other factors' levels equally, with numbers and exposures at their mean,
        as R's emmeans does with ``regrid="response"``. A number with two values is a factor.
    draws, data, weights, offset, trials, groups
        As in `effects`. Under a log link, ``offset=0`` gives the rate for one unit of exposure.

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``sd``, ``lower`` and ``upper``, of the response as the formula writes it,
        or of a probability.
        If a mean needs a combination of levels that has no rows, ``empty_cell`` marks it.
        With group effects, the table's footer and ``attrs["groups"]`` say which groups it is about.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ sex * species", penguins).sample()
    >>> bl.means(post, "species", balanced=True)["estimate"].round(-2).tolist()
    [3700.0, 3700.0, 5100.0]
    """
    vectors = {"weights": weights, "offset": offset, "trials": trials}
    question = Question.of(fit, names_in(by), at, draws, groups, ci_prob, ci_kind, data, **vectors)
    varied = {name: _values(question, name) for name in (*names_in(by), *question.varied)}
    scope, settings = question.build_scope(varied), question.build_settings(varied)
    rows, exists = scope.bind(question.everyone), question.nesting.find_existing(settings)
    rows = rows.balanced([*varied, *question.at]) if balanced else rows
    found, empty = question.means(scope, rows, settings[exists])
    existing = compress(product(*varied.values()), exists)
    keys = [(*key, *label) for key in existing for label in question.labels]
    names, model = [*varied, *["label"] * len(question.labels[0])], fit.model
    index = index_of(keys, names) if names else pd.Index([model.mean_name], name="mean")
    values = found.reshape(len(keys), -1)
    answer = question.answer(
        {"": scope}, values, empty.ravel(), index, range_of(model), model.mean_name
    )
    if draws:
        return answer if names else answer.squeeze("mean", drop=True)
    return answer.drop(columns="p_positive")


def range_of(model: Predictive) -> Range:
    """Return where a model's means lie."""
    return (
        PROBABILITY
        if model.is_probability or model.data.design.support.highest < 1
        else POSITIVE
        if model.is_positive
        else REAL
    )


def _values(question: Question, name: str) -> list[Level]:
    if name in question.at:
        return question.at[name]
    design, table = question.design, question.everyone.table
    if levels := levels_of(design, table, require_predictor(design, name)):
        return levels
    if len(values := sorted_levels(table.columns[name])) > _MOST_VALUES:
        raise BayeslinError(
            f"by={name!r} has {len(values):,} values. Choose some: at={{{name!r}: [...]}}."
        )
    return values
