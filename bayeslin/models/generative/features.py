"""Which columns of the design matrix are Gaussian features, and which code categorical ones."""

from dataclasses import dataclass

import numpy as np

from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError
from bayeslin.numerics.rows import Array
from bayeslin.tables.table import Level


@dataclass(frozen=True, eq=False)
class Factor:
    """A categorical feature: its dummy ``columns``, and its ``span`` along the dim ``level``."""

    name: str
    levels: list[Level]
    columns: Array
    span: slice


@dataclass(frozen=True, eq=False)
class Features:
    """The layout. ``gaussian`` holds the positions of the continuous columns."""

    names: list[str]
    gaussian: Array
    factors: list[Factor]

    @classmethod
    def of(cls, design: Design) -> Features:
        """Sort a design's columns."""
        if not design.formula.intercept or len(design.formula.terms) < 2:
            raise BayeslinError(
                "A generative classifier needs features, and its intercept comes from the class "
                "shares. Write 'label ~ x1 + x2', without '0 +' or intercept=False."
            )
        flags: dict[str, list[Level]] = {name: [False, True] for name in design.flags}
        levels = design.levels | flags
        terms = np.array([coefficient.term for coefficient in design.coefficients])
        continuous, factors, start = terms != "Intercept", [], 0
        for term in design.formula.terms[1:]:
            if len(term) > 1 and any(factor.text in levels for factor in term):
                raise BayeslinError(
                    "A generative classifier takes no interactions with a categorical feature. "
                    'Combine the columns into one, or use covariance="full".'
                )
            if "scheme" in term[0].coding:
                raise BayeslinError(
                    "A generative classifier models each level's share, and takes no contrasts "
                    f"such as {term[0].text}."
                )
            if (name := term[0].text) in levels:
                continuous &= terms != name
                span = slice(start, start := start + len(levels[name]))
                factors.append(Factor(name, levels[name], np.flatnonzero(terms == name), span))
        gaussian = np.flatnonzero(continuous)
        return cls([design.names[j] for j in gaussian], gaussian, factors)

    @property
    def size(self) -> int:
        """The number of the design matrix's columns, with the intercept."""
        return 1 + len(self.names) + sum(len(factor.columns) for factor in self.factors)

    @property
    def level_names(self) -> list[str]:
        """The labels along the dim ``level``."""
        return [f"{factor.name}[{level}]" for factor in self.factors for level in factor.levels]

    def indicators(self, X: Array) -> Array:
        """Return (rows, levels) with a 1 for each factor's level, or none if it is missing."""
        found = np.zeros((len(X), len(self.level_names)))
        for factor in self.factors:
            dummies = X[:, factor.columns]
            found[:, factor.span] = np.column_stack([1 - dummies.sum(axis=1), dummies])
        return np.nan_to_num(found)

    def normalised(self, counts: Array) -> Array:
        """Divide (..., levels) by each factor's total."""
        shares = np.empty(counts.shape)
        for factor in self.factors:
            own = counts[..., factor.span]
            shares[..., factor.span] = own / own.sum(axis=-1, keepdims=True)
        return shares
