"""Each smooth of a design, and the columns that make its curve."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError
from bayeslin.formulas.bases import State
from bayeslin.formulas.expression import Call, Expression
from bayeslin.formulas.smooth_terms import Parts, Term
from bayeslin.numerics.rows import Array

if TYPE_CHECKING:
    from bayeslin.design.design import Design


class Smooth(NamedTuple):
    """One curve: of a term, or of one ``level`` (a position) of the factor in its ``by``.

    ``columns`` are its penalised ones in the design matrix. For each input, ``lines`` has the
    columns whose weights add up to the curve's slope. Under a number in ``by``, the curve is that
    number's slope, and the weights of the columns ``base`` are its value at zero.
    """

    label: str
    term: str
    inputs: list[Expression]
    by: Term
    level: int | None
    predictor: int
    state: State
    columns: Array
    lines: list[list[int]]
    base: list[int]

    @property
    def most(self) -> int:
        """The degrees of freedom that it would have with no penalty."""
        return len(self.columns) + sum(map(bool, self.lines))


def smooths_of(design: Design) -> list[Smooth]:
    """List the smooths, in the order of their columns."""
    each = [design.formula.terms, *(terms for _, terms in design.formula.others)]
    found = [smooth for k, terms in enumerate(each) for smooth in _of_predictor(design, k, terms)]
    limits.SMOOTHS.check(len(found), "The formula")
    return found


def _of_predictor(design: Design, k: int, terms: tuple[Term, ...]) -> Iterator[Smooth]:
    smooths = [(t[0], Parts.of(t[0], design.functions)) for t in terms if t and t[0].is_smooth]
    if not smooths:
        return
    span, parameter = design.spans[k], design.formula.parameters[k]
    places = {frozenset(c.parts): j for j, c in enumerate(design.coefficients[span], span.start)}
    has_constant = any(all(name in design.levels for name, _ in parts) for parts in places)
    shared = {x.text for _, (inputs, by) in smooths if not by for x in inputs}

    def columns(*wanted: Any) -> list[int]:
        return [places[key] for key in map(frozenset, wanted) if key in places]

    for factor, (inputs, by) in smooths:
        assert isinstance(factor.node, Call)
        name = by[0].text if by else ""
        if name in design.keys or (name in design.flags and inputs[0].text not in shared):
            raise BayeslinError(
                f"In {factor.text!r}, by= must be one number or a factor. For a curve for each of "
                f"True and False, write by=C({name})."
            )
        if not (has_constant or (by and name not in design.levels)):
            raise BayeslinError(
                f"{factor.text} is centred, so it needs an intercept. Leave out the 0."
            )
        for level, mark in enumerate(design.levels.get(name, [None])):
            pick = None if mark is None else level
            within = [(name, pick)] * len(by)
            own = columns(*([(factor.text, key), *within] for key in design.keys[factor.text]))
            lines = []
            for x in [] if factor.is_periodic else inputs:
                common = [[(x.text, None)]] * (pick is not None and x.text not in shared)
                lines.append(columns([(x.text, None), *within], *common))
            label = factor.text + f"[{mark}]" * (mark is not None) + f" ({parameter})" * bool(k)
            base = columns(within) if by and pick is None else []
            state = design.states[factor.node.text]
            yield Smooth(label, factor.text, inputs, by, pick, k, state, np.array(own), lines, base)
