"""Which columns each term gets, with no level that earlier terms span."""

import math
from collections.abc import Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from bayeslin import limits
from bayeslin.errors import BayeslinError
from bayeslin.formulas.contrasts import Contrast
from bayeslin.formulas.formula import Term, term_name
from bayeslin.tables.table import Level

type Pick = int | Contrast | str | None


class Coefficient(NamedTuple):
    """A column of the design matrix: the product of one part of each factor.

    A part is a level's position, a contrast, the key of a basis column, or None for a plain number.
    ``parameter`` names the family's parameter, if the column is in its formula.
    """

    name: str
    term: str
    parts: tuple[tuple[str, Pick], ...]
    parameter: str = ""

    @property
    def variable(self) -> str:
        """The variable that holds its weight."""
        return f"w_{self.parameter}" if self.parameter else "w"

    @property
    def is_plain(self) -> bool:
        """Whether it is one numeric factor as it stands."""
        return self.parts == ((self.name, None),)


def _codings(
    categorical: list[str], numeric: frozenset[str], spanned: set
) -> list[dict[str, bool]]:
    """List the blocks that a term adds, each saying which factors keep all of their levels.

    A term spans one block of contrasts for each subset of its categorical factors. Those that
    are new are added, and two that differ by one factor merge, with that factor coded in full.
    """
    added: list[dict[str, bool]] = []
    for size in range(len(categorical) + 1):
        for subset in combinations(categorical, size):
            if (key := numeric.union(subset)) in spanned:
                continue
            spanned.add(key)
            added = _merged([*added, dict.fromkeys(subset, False)])
    return added


def _merged(codings: list[dict[str, bool]]) -> list[dict[str, bool]]:
    codings = sorted(codings, key=len)
    for short, long in combinations(codings, 2):
        extra = long.items() - short.items()
        if len(long) == len(short) + 1 and len(extra) == 1 and not (one := extra.pop())[1]:
            rest = [coding for coding in codings if coding is not short and coding is not long]
            return _merged([*rest, long | {one[0]: True}])
    return codings


def coefficients(
    terms: Sequence[Term], levels: Mapping[str, list[Level]], keys: Mapping[str, list[str]]
) -> list[Coefficient]:
    """Lay out the design matrix, with formulaic's names and order."""
    schemes = {factor.text: factor.coding.get("scheme") for term in terms for factor in term}

    def parts(factor: str, full: bool) -> Sequence[tuple[str, Pick]]:
        if (scheme := schemes[factor]) and not full:
            own = levels[factor]
            contrasts = (Contrast(scheme, j, len(own)) for j in range(len(own) - 1))
            return [(f"{factor}[{contrast.mark(own)}]", contrast) for contrast in contrasts]
        if factor in levels:
            mark, first = ("", 0) if full else ("T.", 1)
            return [(f"{factor}[{mark}{v}]", i) for i, v in enumerate(levels[factor])][first:]
        return [(f"{factor}[{key}]", key) for key in keys.get(factor, [])] or [(factor, None)]

    found: list[Coefficient] = []
    spanned: set[frozenset[str]] = set()
    for term in terms:
        factors, title = [factor.text for factor in term], term_name(term)
        if len(factors) == 1 and title not in levels and title not in keys:  # the usual case
            spanned.add(frozenset(factors))
            found.append(Coefficient(title, title, ((title, None),)))
            continue
        categorical = [factor for factor in factors if factor in levels]
        limits.TERMS.check(4 ** len(categorical), f"The term {title[:200]!r}")
        for coding in _codings(categorical, frozenset(factors) - set(categorical), spanned):
            used = [factor for factor in factors if factor in coding or factor not in levels]
            choices = [parts(factor, coding.get(factor, False)) for factor in used]
            limits.COLUMNS.check(len(found) + math.prod(map(len, choices)), "The design matrix")
            for backwards in product(*reversed(choices)):
                names, picks = zip(*reversed(backwards), strict=True) if used else ((), ())
                name = ":".join(names) or "Intercept"
                found.append(Coefficient(name, title, tuple(zip(used, picks, strict=True))))
    limits.COLUMNS.check(len(found), "The design matrix")
    if len({coefficient.name for coefficient in found}) < len(found):
        raise BayeslinError(
            "Two coefficients would share a name, as with a column called 'Intercept'. Rename it."
        )
    return found
