"""A formula's terms. formulaic reads the grammar; what it would misread is refused here."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple

from bayeslin import limits
from bayeslin.errors import BayeslinError
from bayeslin.formulas.bars import Bar, split_bars
from bayeslin.formulas.expression import Aliases, Expression, check_size
from bayeslin.formulas.smooth_terms import Term, refuse_smooths, with_lines
from bayeslin.tables.table import require_columns

_PARTS = re.compile(r"""(?:'[^']*'|"[^"]*"|`[^`]*`|[^;])+""")  # between semicolons


class _ResponseAsPredictorError(BayeslinError):
    """The response also stands on the right of a formula."""


def _get_group_name(source: Expression) -> str:
    return source.columns[0] if source.is_declared else source.text


class Grouping(NamedTuple):
    """What varies between the levels of some columns: for each bar, its terms and if correlated."""

    by: tuple[Expression, ...]
    bars: tuple[tuple[tuple[Term, ...], bool], ...]
    parameter: str = ""

    @property
    def name(self) -> str:
        """Its columns, joined by colons, and the family's parameter if it is in that formula."""
        name = ":".join(map(_get_group_name, self.by))
        return f"{name} ({self.parameter})" if self.parameter else name

    @property
    def columns(self) -> list[str]:
        """The table's columns that tell its levels apart."""
        return [name for source in self.by for name in source.columns]


@dataclass(frozen=True, eq=False)
class Formula:
    """A response, and terms that are products of factors. The empty term is the intercept.

    ``others`` has the terms of each of the family's parameters that has a formula.
    """

    text: str
    response: Expression
    terms: tuple[Term, ...]
    groups: tuple[Grouping, ...] = ()
    others: tuple[tuple[str, tuple[Term, ...]], ...] = ()

    @classmethod
    def of_columns(cls, response: str, columns: Sequence[str], intercept: bool) -> Formula:
        """Use each column as it is."""
        shown = columns if len(columns) <= 6 else [*columns[:2], "…", columns[-1]]
        right = " + ".join([*([] if intercept else ["0"]), *shown]) or "1"
        terms: list[Term] = [(Expression.column(name),) for name in columns]
        return cls(
            f"{response} ~ {right}", Expression.column(response), (*[()] * intercept, *terms)
        )

    @classmethod
    def parse(
        cls, text: str, columns: Sequence[str], functions: Collection[str], others: Collection[str]
    ) -> Formula:
        """Parse a formula. ``.`` stands for the columns that the response and ``others`` leave."""
        if not isinstance(text, str):
            raise BayeslinError(
                f"The formula must be a string such as 'y ~ x'; got {type(text).__name__}. "
                "For arrays, use from_arrays(X, y)."
            )
        check_size(text)
        first, *rest = [part for part in _PARTS.findall(text) if part.strip()] or [text]
        formula = _parsed(first, tuple(columns), tuple(functions), frozenset(others))
        for part in rest:
            name, tilde, right = (side.strip() for side in part.partition("~"))
            if not (tilde and name.isidentifier()) or name in formula.parameters:
                raise _build_semicolon_error(first, part)
            whole = f"{first.partition('~')[0]}~ {right}"
            try:
                own = _parsed(whole, tuple(columns), tuple(functions), frozenset(others))
            except _ResponseAsPredictorError:
                raise _build_semicolon_error(first, part) from None
            groups = formula.groups + tuple(g._replace(parameter=name) for g in own.groups)
            formula = replace(formula, groups=groups, others=(*formula.others, (name, own.terms)))
        for name, terms in (("", formula.terms), *formula.others):
            if not (terms or any(group.parameter == name for group in formula.groups)):
                raise BayeslinError(
                    "The formula leaves no columns. Add a term, a group term, or an intercept: "
                    f"'{name or 'y'} ~ 1'."
                )
        return replace(formula, text=text)

    @property
    def parameters(self) -> list[str]:
        """What each linear predictor is for. The first has no name."""
        return ["", *(name for name, _ in self.others)]

    @property
    def intercept(self) -> bool:
        """Whether the first column is the intercept."""
        return () in self.terms[:1]

    @property
    def factors(self) -> dict[str, Expression]:
        """The distinct factors on the right, by their text. A grouping's own columns are none."""
        varying = [term for group in self.groups for terms, _ in group.bars for term in terms]
        varying += [term for _, terms in self.others for term in terms]
        return {factor.text: factor for term in (*self.terms, *varying) for factor in term}


def _build_semicolon_error(first: str, part: str) -> BayeslinError:
    return BayeslinError(
        "After a semicolon comes one formula for each parameter of the family, as in "
        f"'y ~ x; sigma ~ z', and it cannot use the response; got {part.strip()!r}. A model has "
        f"one response: for a second, as in mediation, fit it apart from {first.strip()!r}."
    )


def term_name(term: Term) -> str:
    """Name a term as the formula would."""
    if term and term[0].is_smooth:  # whose text has its other factor, as by=
        return term[0].text
    return ":".join(factor.text for factor in term) or "Intercept"


def _post_order(tree: Any) -> Iterator[Any]:
    """Walk a tree without recursion, since a long sum is as deep as it is long."""
    stack, seen = [tree], []
    while stack:
        seen.append(stack.pop())
        stack.extend(getattr(seen[-1], "args", ()))
    return reversed(seen)


@cache
def _grammar() -> Any:
    from formulaic.parser import DefaultFormulaParser  # array users never need it

    return DefaultFormulaParser()


# Folds and resamples repeat a formula, and parsing it is a tenth or more of a small fit.
@lru_cache(maxsize=32)
def _parsed(
    text: str, columns: tuple[str, ...], functions: tuple[str, ...], others: frozenset[str]
) -> Formula:
    plain, bars = split_bars(text)
    left, groups = plain.partition("~")[0], dict[frozenset[str], Grouping]()

    def terms(right: str) -> tuple[Term, ...]:
        return _Parser(f"{left}~ {right}", columns, functions, others).formula().terms

    for bar in bars:
        for grouping in _groupings(bar, terms(bar.left), terms(f"0 + {bar.right}")):
            key = frozenset(map(_get_group_name, grouping.by))
            groups[key] = _merge_groupings(groups[key], grouping) if key in groups else grouping
    others |= {name for grouping in groups.values() for name in grouping.columns}
    formula = _Parser(plain, columns, functions, others).formula()
    return replace(formula, text=text, groups=tuple(groups.values()))


def _merge_groupings(first: Grouping, second: Grouping) -> Grouping:
    """Join two terms of one grouping. ``g`` and ``C(g)`` are the same, and ``C`` then applies."""
    others, by = {_get_group_name(source): source for source in second.by}, []
    for source in first.by:
        other = others[_get_group_name(source)]
        if (source.bare or source.text) != (other.bare or other.text):
            raise BayeslinError(
                f"The groups {source.text} and {other.text} would share the name "
                f"{_get_group_name(source)!r}. Compute one of them as a column."
            )
        by.append(max(source, other, key=lambda item: (item.is_declared, bool(item.coding))))
    return Grouping(tuple(by), first.bars + second.bars)


def _groupings(bar: Bar, left: tuple[Term, ...], right: tuple[Term, ...]) -> list[Grouping]:
    """Expand a bar, in which ``a/b`` stands for ``a`` and ``a:b``."""
    if not (left and right and all(term and all(s.columns for s in term) for term in right)):
        raise BayeslinError(
            f"({bar.left}|{bar.right}) needs what varies before the bar, and a column after it."
        )
    refuse_smooths([factor for term in left + right for factor in term], "in a group term")
    return [Grouping(by, ((left, bar.correlated),)) for by in right]


class _Parser:
    def __init__(
        self, text: str, columns: Sequence[str], functions: Collection[str], others: Collection[str]
    ) -> None:
        self.text, self.columns, self.functions, self.others = text, columns, functions, others
        self.aliases = Aliases(text + "".join(columns))
        self.factors: dict[str, Expression] = {}

    def formula(self) -> Formula:
        parser = _grammar()
        tree = self.read(parser.get_ast, self.aliases.hide(self.text), context={})
        if getattr(tree, "operator", None) is None or (
            tree.operator.symbol != "~" or len(tree.args) != 2
        ):
            raise BayeslinError(f"The formula needs a response, as in 'y ~ x'; got {self.text!r}.")
        left, right = tree.args
        if hasattr(left, "args") or left.kind.value == "value":
            raise BayeslinError(
                "The left of ~ must be one response. Wrap arithmetic in I(), as in I(a / b), and "
                "put a name with spaces or dashes in backticks."
            )
        response = self.factor(left)
        used = {*response.columns, *self.others}
        rest = [name for name in self.columns if name not in used]
        self.vet(right, rest)
        needed = [name for factor in self.factors.values() for name in factor.columns]
        require_columns(needed, self.columns)
        available = [self.aliases.of(name) for name in rest] if "." in self.text else []
        self.factors |= {a: Expression.column(n) for a, n in zip(available, rest, strict=False)}
        context = {
            "__formulaic_variables_available__": available,
            "__formulaic_variables_used_lhs__": [],
        }
        found = self.read(parser.get_terms_from_ast, tree, context=context).rhs
        terms = with_lines(sorted(map(self.term, found), key=len), self.functions)
        require_columns([name for term in terms for f in term for name in f.columns], self.columns)
        self.refuse_removed_lines(right, {*terms} - {*map(self.term, found)})
        refuse_smooths([response], "as the response")
        if any(factor.text == response.text for term in terms for factor in term):
            raise _ResponseAsPredictorError(
                f"The response {response.text!r} is also a predictor. Remove it."
            )
        return Formula(self.text, response, terms)

    def refuse_removed_lines(self, tree: Any, added: set[Term]) -> None:
        """Refuse ``s(x) - x``, which would change nothing."""
        names = {term_name(term) for term in added}
        for node in _post_order(tree) if added else ():
            last = getattr(node.args[-1], "token", None) if hasattr(node, "args") else None
            if (
                last in self.factors
                and node.operator.symbol == "-"
                and self.factors[last].text in names
            ):
                raise BayeslinError(
                    f"{self.factors[last].text} is part of its smooth, and cannot be removed. To "
                    "hold it near zero, give it a narrow prior."
                )

    def read(self, step: Any, *arguments: Any, **options: Any) -> Any:
        try:
            return step(*arguments, **options)
        except Exception as error:  # formulaic lets many kinds escape on malformed text
            cause = self.aliases.show(str(error).split("\n")[0])
            raise BayeslinError(
                f"Cannot read the formula {self.text[:200]!r}: {cause} Put a name with spaces or "
                "symbols in backticks, and arithmetic in I()."
            ) from None

    def factor(self, token: Any) -> Expression:
        code = token.token
        if code not in self.factors:
            if token.kind.value == "python":
                self.factors[code] = Expression.parse(self.aliases.show(code), self.functions)
            else:
                self.factors[code] = Expression.column(self.aliases.show(code, quote=False))
        return self.factors[code]

    def term(self, term: Any) -> Term:
        if [factor.expr for factor in term.factors] == ["1"]:
            return ()
        if any(factor.eval_method.value == "literal" for factor in term.factors):
            raise BayeslinError("A number cannot multiply a term of a formula. Write I(2 * x).")
        return tuple(self.factors[factor.expr] for factor in term.factors)

    def vet(self, tree: Any, rest: Sequence[str]) -> None:
        """Vet every factor, and bound the number of terms before any is expanded."""
        sizes: dict[int, float] = {}
        for node in _post_order(tree):
            if not hasattr(node, "args"):
                if node.kind.value != "value":
                    self.factor(node)
                sizes[id(node)] = 1
                continue
            symbol, counts = node.operator.symbol, [sizes[id(arg)] for arg in node.args]
            tokens = [getattr(arg, "token", "") for arg in node.args]
            is_power = symbol in ("**", "^")
            if (is_power and counts[0] == 1) or (
                symbol in ("*", ":") and tokens[0] and tokens[0] == tokens[1]
            ):
                x = self.aliases.show(tokens[0] or "x")
                raise BayeslinError(
                    f"A formula reads {x}{symbol}{self.aliases.show(tokens[1] or '2')} as {x} "
                    f"alone. For a power, write I({x}**{tokens[1] if is_power else 2})."
                )
            size: float = sum(counts)
            if symbol == ".":
                size = len(rest)
                if unnamed := [name for name in rest if name.startswith("Unnamed: ")]:
                    raise BayeslinError(
                        f"'.' would use the column {unnamed[0]!r}, which had no header: a saved "
                        "index or a stray separator. Drop it, or name it."
                    )
            elif is_power:
                exponent = int(tokens[1][:9]) if tokens[1].isdecimal() else 99
                size = max(counts[0], 2.0) ** min(exponent, 60)
            elif symbol in ("*", ":"):
                size = counts[0] * counts[1] + (size if symbol == "*" else 0)
            limits.TERMS.check(size, "The formula")
            sizes[id(node)] = size
