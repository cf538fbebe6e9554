"""What ``s(...)`` stands for in a formula: a line in plain terms, and a penalised term."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from bayeslin.errors import BayeslinError
from bayeslin.formulas.expression import Expression, walk_calls

type Term = tuple[Expression, ...]


class Parts(NamedTuple):
    """A smooth's inputs, and the factor in ``by=`` if it has one."""

    inputs: list[Expression]
    by: Term

    @classmethod
    def of(cls, smooth: Expression, functions: Collection[str]) -> Parts:
        """Read them from its text."""
        inputs, by = smooth.arguments(functions, "by")
        return cls(inputs, () if by is None else (by,))


def refuse_smooths(factors: Sequence[Expression], where: str) -> None:
    """Refuse a smooth anywhere in these factors."""
    for call in (call for factor in factors for call in walk_calls(factor.node) if call.is_smooth):
        raise BayeslinError(
            f"{call.text} cannot stand {where}: a smooth is a term of its own. For a curve for "
            "each level write s(x, by=g), for a surface s(a, b), and for a fixed basis ns(x, df)."
        )


def with_lines(terms: Sequence[Term], functions: Collection[str]) -> tuple[Term, ...]:
    """Add each smooth's line, unless the formula has it. The penalised terms come last."""
    plain: dict[frozenset[str], Term] = {}
    penalised = []
    for term in terms:
        own = [term]
        if len(term) == 1 and term[0].is_smooth:
            inputs, by = Parts.of(term[0], functions)
            refuse_smooths([*inputs, *by], "within another")
            own = [by] * len(by) + [(x, *by) for x in inputs if not term[0].is_periodic]
            penalised.append(term + by)
        else:
            refuse_smooths(term, "in a product or within a function")
        for new in own:
            plain.setdefault(frozenset(factor.text for factor in new), new)
    return (*sorted(plain.values(), key=len), *penalised)
