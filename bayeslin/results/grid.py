"""Rows to predict, in which some columns vary and the rest are typical."""

from typing import Any

import numpy as np
import pandas as pd

from bayeslin.design.design import vector_column
from bayeslin.errors import BayeslinError
from bayeslin.formulas.evaluate import as_numbers
from bayeslin.results.columns import crossed, levels_of, require_predictor, typical, values_in
from bayeslin.results.fit import Fit
from bayeslin.results.group_scope import GroupScope, add_constants
from bayeslin.results.nesting import IndexedTable, Nesting, list_keys

_ROLES, _POINTS = ("offset", "trials", "sigma"), 50


def grid(fit: Fit, /, **values: Any) -> pd.DataFrame:
    """Return a row for each combination of the values given, indexed by the columns that vary.

    A value is a list, one value, or ``...`` for all levels or for 50 points over the range. Other
    columns are at their median or commonest level, and a group is ``"(new)"``. A named group
    keeps its own parent groups, and its own values of the predictors that are constant in it. An
    ``offset`` or ``trials`` that the model took as an array goes by that name.

    Examples
    --------
    >>> post = bl.LinearRegression("body_mass_g ~ flipper_length_mm + sex", penguins).sample()
    >>> rows = bl.grid(post, flipper_length_mm=[190, 210], sex=...)
    >>> post.predict(rows)["estimate"].unstack().shape
    (2, 2)
    """
    if not isinstance(fit, Fit):
        raise BayeslinError(f"grid needs a fit, as from sample(); got {type(fit).__name__}.")
    design, part = fit.model.data.design, fit.model.data.at_most(500_000, fit.model.n_rows)
    names, given, varied = design.columns(_ROLES), {}, []
    for name, own in values.items():
        name = vector_column(name) if name not in names and vector_column(name) in names else name
        column = part.table.columns[require_predictor(design, name, _ROLES)]
        if own is ...:
            own = levels_of(design, part.table, name, pairs=True)
            if own is None:
                numbers = as_numbers(name, column)
                own = np.unique(np.linspace(numbers.min(), numbers.max(), _POINTS))
        given[name] = values_in(design, name, own)
        varied += [name] * pd.api.types.is_list_like(own)
    held = {name: own[0] for name, own in given.items() if name not in varied}
    settings = add_constants(crossed({name: given[name] for name in varied}), held)
    nesting = Nesting(design, [IndexedTable(part.table, part.rows.cases)])
    settings = settings[nesting.find_existing(settings)]
    index = settings.index
    columns = {name: index.get_level_values(name) for name in varied}
    for name in (name for name in names if name not in varied):
        columns[name] = held[name] if name in held else typical(design, part, name)
    scope = GroupScope(nesting, "fitted", frozenset(given))
    for name in scope.implied:
        column = np.full(len(settings), columns[name], object)
        for indices, block in scope.complete(settings):
            if name in block.columns:
                column[indices] = [level for (level,) in list_keys(block, (name,))]
        columns[name] = column.tolist()
    return pd.DataFrame(columns, index.get_level_values(0) if len(varied) == 1 else index)
