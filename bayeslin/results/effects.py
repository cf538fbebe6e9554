"""Average predictive comparisons: what a change in one predictor does to the mean."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, choose, listed, number, one_of, unused
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.numerics.rows import Array
from bayeslin.results.columns import levels_of, names_in, require_predictor
from bayeslin.results.counterfactual import Population
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope
from bayeslin.results.intervals import PROBABILITY, RATIO, REAL
from bayeslin.results.means import range_of
from bayeslin.results.question import Question, index_of
from bayeslin.tables.table import Level

_SCALES = {
    "difference": ("-", lambda new, old: new - old),
    "ratio": ("/", lambda new, old: new / old),
    "odds_ratio": ("/", lambda new, old: new * (1 - old) / (old * (1 - new))),
}
_MOST_VALUES = 100  # of a number that rows are split by


def effects(
    fit: Fit,
    term: str | Sequence[str] | None = None,
    step: float | Mapping[str, float] | None = None,
    by: str | Sequence[str] | None = None,
    *,
    values: Any = None,
    at: Mapping[str, Any] | None = None,
    scale: str = "difference",
    pairs: str = "first",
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
    """Average, over the observed rows, the change in the mean that a change in one column makes.

    Parameters
    ----------
    fit : PosteriorFit or PointFit
    term : str or list, optional
        A column of the table, or several; by default every predictor that ``at`` does not set.
        Every term that uses a column changes with it.
    step : float or dict, default 1
        For a numeric column, compare ``x + step`` with ``x``. A categorical one, and by default
        one with just two values, compares its levels.
    by : str or list, optional
        Average within each level of these columns of the model.
    values : list or dict, optional
        Compare these values or levels instead.
    at : dict, optional
        Set these columns in all rows first. A list gives a result for each of its values.
    scale : {"difference", "ratio", "odds_ratio"}
        How to compare the averaged means. A ratio's estimate is its median.
    pairs : {"first", "all"}
        Compare each level with the first, or with every earlier one.
    balanced : bool
        Average over the other factors' levels equally, as in `means`.
    draws : bool
        Return the draws as a DataArray.
    data : table, optional
        Average over these rows instead. Their weights and trials count if they have those columns.
    weights, offset, trials : number or array, optional
        Use these in the place of the rows' own. Under a log link, ``offset=0`` gives the effect
        for one unit of exposure.
    groups : {"population", "fitted", "new", "none"}
        Integrate the means over the distribution of each grouping whose levels ``term``, ``by``
        and ``at`` do not name; or take the groups as they were fitted, as many new ones, or a
        typical one.

    Returns
    -------
    pandas.DataFrame
        ``estimate``, ``sd``, ``lower`` and ``upper``, and ``p_positive``: the probability that the
        mean rises. A point fit's are from its Laplace approximation. With group effects, the
        table's footer and ``attrs["groups"]`` say which groups it is about.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ sex * species", penguins).sample()
    >>> list(bl.effects(post, "species", pairs="all").index)
    ['Chinstrap - Adelie', 'Gentoo - Adelie', 'Gentoo - Chinstrap']
    """
    vectors = {"weights": weights, "offset": offset, "trials": trials}
    named = [*names_in(term), *names_in(by)]
    question = Question.of(fit, named, at, draws, groups, ci_prob, ci_kind, data, **vectors)
    design, by, (sign, compare) = question.design, names_in(by), choose("scale", scale, _SCALES)
    if scale == "odds_ratio" and range_of(fit.model) is not PROBABILITY:
        raise BayeslinError('An odds ratio compares probabilities. Use scale="ratio".')
    if sign == "/" and design.formula.response.is_log:
        function: Any = getattr(design.formula.response.node, "function", None)
        inverse = {np.log2: "2 ** draws", np.log10: "10 ** draws"}.get(function, "np.exp(draws)")
        raise BayeslinError(
            "The response is a log, and a ratio of logs depends on the units. For the ratio of "
            f"geometric means{' of 1 + y' * (function is np.log1p)}, take the differences with "
            f"draws=True, and then bl.describe({inverse}, ref_val=1)."
        )
    terms = [name for name in design.predictors if name not in question.at]
    terms = terms if term is None else [require_predictor(design, n) for n in names_in(term)]
    changes = _changes(question, terms, step, values, isinstance(term, str))
    if one_of("pairs", pairs, ["first", "all"]) == "all" and not any(
        isinstance(change, list) for change in changes.values()
    ):
        unused("a step gives one comparison. Choose values=.", pairs=pairs)
    _check_by(question, by)
    unbalanced = [*by, *sorted(GroupScope(question.nesting, design.mode, frozenset(by)).implied)]
    scopes, splits, keys, found, flags = {}, {}, [], [], []
    for name, change in changes.items():
        is_factor = isinstance(change, list) and question.levels(name) is not None
        scope = question.build_scope([*by, *[name] * is_factor], [name])
        if (key := (scope.design.conditioned, *scope.pinned)) not in splits:
            rows = scope.bind(question.everyone)
            splits[key] = (
                rows.balanced(list(question.at), unbalanced) if balanced else rows
            ).split(by)
        scopes[name], (rows, runs) = scope, splits[key]
        means, empty, exists = _means(question, scope, rows, name, change, by, runs)
        if scale != "difference" and not (means[exists] > 0).all():
            raise BayeslinError("A ratio needs positive means, and some are not. Use a difference.")
        old, new, cell = _select_pairs(name, exists, pairs, means.shape[-1])
        settings = product(*(question.at[other] for other in question.varied))
        cells = [(*s, *run, *label) for s, run, label in product(settings, runs, question.labels)]
        contrasts = (
            [f"{change[b]} {sign} {change[a]}" for a, b in zip(old, new, strict=True)]
            if isinstance(change, list)
            else [f"{change:+g}"] * len(cell)
        )
        keys += [(name, text, *cells[j]) for text, j in zip(contrasts, cell, strict=True)]
        before, after = means[old, cell], means[new, cell]
        # A column that is not in the mean's formula moves it by rounding alone.
        found.append(compare(np.where(np.isclose(after, before, 1e-14, 0), before, after), before))
        flags.append(empty[new, cell] | empty[old, cell])
    names = [f"at {name}" if name in terms else name for name in question.varied]
    names += by + ["label"] * len(question.labels[0])
    if isinstance(term, str):
        index = index_of([key[1:] for key in keys], [term, *names])
    elif draws:  # where terms and contrasts as two dims would be mostly gaps
        index = index_of([(f"{key[0]}: {key[1]}", *key[2:]) for key in keys], ["effect", *names])
    else:
        index = index_of(keys, ["term", "contrast", *names])
    what = f"{scale.replace('_', ' ')} {'in' if sign == '-' else 'of'} {fit.model.mean_name}"
    within = REAL if scale == "difference" else RATIO
    return question.answer(scopes, np.vstack(found), np.concatenate(flags), index, within, what)


def _changes(
    question: Question, terms: list[str], step: Any, values: Any, alone: bool
) -> dict[str, list[Level] | float]:
    """Return for each column the levels to compare, or else the step."""
    design, table = question.design, question.everyone.table
    if not terms:
        raise BayeslinError("There is no predictor to change. For the mean itself, use bl.means.")
    if values is not None and not isinstance(values, Mapping):
        if len(terms) > 1:
            raise BayeslinError("With several terms, values must be a dict: {'age': [30, 50]}.")
        values = {terms[0]: values}
    levels = {name: question.levels(name) for name in terms}
    if step is not None and not isinstance(step, Mapping):
        numeric = [name for name in terms if not (levels[name] or name in (values or {}))]
        step = dict.fromkeys(terms if alone else numeric or terms, step)
    step, values = step or {}, values or {}
    if stray := [name for name in (*step, *values) if name not in terms]:
        raise BayeslinError(f"step= or values= has {listed(stray)}; the terms are {listed(terms)}.")
    found: dict[str, list[Level] | float] = {}
    for name in terms:
        own = Question.values(design, name, values[name]) if name in values else levels[name]
        if name in step:
            if name in values or levels_of(design, table, name):
                raise BayeslinError(
                    f"{name!r} is categorical or has values=, so it takes no step=."
                )
            own = None
        if own is not None and (len(own) < 2 or name in question.at):
            raise BayeslinError(f"{name!r} needs two levels or values= to compare, and no at=.")
        found[name] = own or number("step", step.get(name, 1.0), -np.inf)
    return found


def _check_by(question: Question, by: list[str]) -> None:
    """Check the columns that the rows are averaged within."""
    design, everyone = question.design, question.everyone
    for name in by:
        if require_predictor(design, name) in question.at:
            raise BayeslinError(f"{name!r} is in by= and in at=. A list in at= alone varies it.")
        if not levels_of(design, everyone.table, name):
            count = len(np.unique(as_numbers(name, everyone.table.columns[name])))
            if count > _MOST_VALUES:
                raise BayeslinError(
                    f"by={name!r} has {count:,} values. Choose some: at={{{name!r}: [...]}}."
                )


def _means(
    question: Question,
    scope: GroupScope,
    rows: Population,
    name: str,
    change: list[Level] | float,
    by: list[str],
    runs: list[tuple[Level, ...]],
) -> tuple[Array, Array, Array]:
    """Return the means (values of the column, cells, draws), and marks (values, cells).

    A cell is a combination of ``at``, a run and a label. The marks are of the means that need an
    empty cell of the design, and of those whose nested groups exist.
    """
    values = {name: change} if isinstance(change, list) else {}
    settings = question.build_settings(values | {n: question.at[n] for n in question.varied})
    combined = settings[np.repeat(np.arange(len(settings)), len(runs))]
    if by:
        first_rows = rows.table[np.tile([0, *rows.ends[:-1]], len(settings))]
        combined = replace(
            combined, columns={n: first_rows.columns[n] for n in by} | combined.columns
        )
    exists = question.nesting.find_existing(combined).reshape(len(settings), len(runs))
    settings = settings[is_used := exists.any(axis=1)]
    exists = np.repeat(exists, len(question.labels), axis=1)
    if isinstance(change, list):
        results = [question.means(scope, rows, settings, by)]
    else:  # the step follows any value that at= or a named group gives the column
        results = [question.means(scope, rows, settings, by, {name: s}) for s in (0.0, change)]
    means, empty = (np.stack(arrays) for arrays in zip(*results, strict=True))
    index, count = np.maximum(np.cumsum(is_used) - 1, 0), len(values.get(name, results))
    means, empty = (means, empty) if is_used.all() else (means[:, index], empty[:, index])
    exists = np.broadcast_to(exists, empty.shape).reshape(count, -1)
    return means.reshape(count, -1, means.shape[-1]), empty.reshape(count, -1), exists


def _select_pairs(name: str, exists: Array, pairs: str, draw_count: int) -> tuple[Array, ...]:
    """Return the indices of the old value, the new value and the cell of each comparison.

    ``exists`` (values, cells) marks the values that each cell has. Its first is the reference.
    """
    counts = exists.sum(axis=0)
    total = int((counts * (counts - 1) // 2 if pairs == "all" else np.maximum(counts - 1, 0)).sum())
    limits.ARRAY_CELLS.check(total * draw_count, "The comparisons")
    if not total:
        raise BayeslinError(
            f"No two levels of {name!r} contain the nested groups that by= or at= names. Leave "
            "those out, or compare the nested groups themselves."
        )
    indices = np.arange(len(exists))[:, None]
    is_reference = exists if pairs == "all" else exists & (indices == exists.argmax(axis=0))
    references = np.flatnonzero(is_reference.any(axis=1))
    is_pair = is_reference[references, None] & exists & (indices > references[:, None, None])
    old, new, cell = np.nonzero(is_pair)
    return references[old], new, cell
