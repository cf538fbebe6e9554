"""One factor of a formula, such as ``log(x + 1)``: parsed and vetted, never given to ``eval``."""

import ast
import keyword
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, suggestion
from bayeslin.formulas.bases import BASES
from bayeslin.formulas.contrasts import SCHEMES
from bayeslin.formulas.equivalents import EQUIVALENTS

# Each NumPy function with its number of inputs. One more argument would be ``out``.
NUMPY: dict[str, tuple[Any, int]] = {
    name: (function, function.nin)
    for name, function in vars(np).items()
    if isinstance(function, np.ufunc) and function.signature is None and function.nout == 1
} | {"where": (np.where, 3), "clip": (np.clip, 3), "round": (np.rint, 1), "sinc": (np.sinc, 1)}
OPERATORS: dict[type, Any] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.FloorDiv: np.floor_divide,
    ast.Mod: np.mod,
    ast.Pow: np.power,
    ast.BitAnd: np.bitwise_and,
    ast.BitOr: np.bitwise_or,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Invert: np.invert,
    ast.Eq: np.equal,
    ast.NotEq: np.not_equal,
    ast.Lt: np.less,
    ast.LtE: np.less_equal,
    ast.Gt: np.greater,
    ast.GtE: np.greater_equal,
}
_CONSTANTS = {"np.pi": np.pi, "np.e": np.e}
_QUOTED = re.compile(r"""'[^'`]*'|"[^"`]*"|`([^`]+)`""")


@dataclass(frozen=True)
class Constant:
    """A number, a string, a truth value or a list of these."""

    value: Any


@dataclass(frozen=True)
class Name:
    """A column of the table."""

    column: str


@dataclass(frozen=True)
class Call:
    """An operator or function, of the kind ``numpy``, ``basis``, ``user`` or ``C``."""

    kind: str
    function: Any
    arguments: tuple[Node, ...]
    options: dict[str, Any]
    text: str

    @property
    def is_smooth(self) -> bool:
        """Whether it is a penalised basis."""
        return self.kind == "basis" and BASES[self.function].penalised


type Node = Constant | Name | Call


def walk_calls(node: Node) -> Iterator[Call]:
    """Yield every call in a tree, outermost first."""
    if isinstance(node, Call):
        yield node
        for argument in node.arguments:
            yield from walk_calls(argument)


@dataclass(frozen=True, eq=False)
class Expression:
    """A factor: its text as shown in names, its tree, and the columns that it reads."""

    text: str
    node: Node
    columns: tuple[str, ...]

    @classmethod
    def column(cls, name: str) -> Expression:
        """Stand for a column as it is."""
        return cls(name, Name(name), (name,))

    @classmethod
    def parse(cls, text: str, functions: Collection[str]) -> Expression:
        """Parse Python syntax, with backticks around awkward names."""
        check_size(text)
        aliases = Aliases(text)
        try:
            tree = ast.parse(aliases.hide(text).strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            raise BayeslinError(f"Cannot read {text[:200]!r} as an expression: {error}") from None
        vetting = _Vetting(text, aliases, functions)
        return cls(text, vetting.node(tree, 0), tuple(vetting.columns))

    @property
    def is_column(self) -> bool:
        """Whether the text is a column's name."""
        return isinstance(self.node, Name) and self.node.column == self.text

    @property
    def is_log(self) -> bool:
        """Whether it is the logarithm of something."""
        return getattr(self.node, "function", None) in (np.log, np.log1p, np.log2, np.log10)

    @property
    def is_declared(self) -> bool:
        """Whether it is ``C(...)``."""
        return isinstance(self.node, Call) and self.node.kind == "C"

    @property
    def is_smooth(self) -> bool:
        """Whether it is ``s(...)``."""
        return isinstance(self.node, Call) and self.node.is_smooth

    @property
    def is_periodic(self) -> bool:
        """Whether it has a ``period``."""
        return isinstance(self.node, Call) and self.node.options.get("period") is not None

    def arguments(
        self, functions: Collection[str], keyword: str
    ) -> tuple[list[Expression], Expression | None]:
        """Return a call's arguments that read columns, and the one under a keyword."""
        aliases = Aliases(self.text)
        tree: Any = ast.parse(aliases.hide(self.text).strip(), mode="eval").body

        def read(item: ast.expr) -> Expression:
            if isinstance(item, ast.Name):
                return Expression.column(aliases.show(item.id, quote=False))
            return Expression.parse(aliases.show(ast.unparse(item)), functions)

        named = next((read(item.value) for item in tree.keywords if item.arg == keyword), None)
        if named and not named.columns:
            raise BayeslinError(f"In {self.text!r}: {keyword}= takes a column, without quotes.")
        return [own for own in map(read, getattr(tree, "args", ())) if own.columns], named

    @property
    def coding(self) -> dict[str, Any]:
        """What ``C(...)`` gives: ``levels``, and a ``base`` or a ``scheme`` of contrasts."""
        return self.node.options if isinstance(self.node, Call) and self.is_declared else {}

    @property
    def bare(self) -> str | None:
        """The column that it is, as it stands or under ``C``."""
        node = self.node
        node = node.arguments[0] if isinstance(node, Call) and self.is_declared else node
        return node.column if isinstance(node, Name) else None

    @property
    def argument_text(self) -> str:
        """How to write it as a function's argument: without ``C``, and in any needed backticks."""
        if (name := self.bare) is not None:
            return name if name.isidentifier() and not keyword.iskeyword(name) else f"`{name}`"
        inner = self.node.arguments[0] if isinstance(self.node, Call) and self.is_declared else None
        return inner.text if isinstance(inner, Call) and inner.kind == "user" else self.text


def check_size(text: str) -> None:
    """Refuse text that is too long or too deeply nested to parse."""
    limits.FORMULA_LENGTH.check(len(text), "The formula")
    steps = [1 if bracket in "([{" else -1 for bracket in re.findall(r"[][(){}]", text)]
    limits.NESTING.check(np.cumsum([0, *steps]).max(), "The formula")


class Aliases:
    """Stand-ins that are valid identifiers, for column names that are not."""

    def __init__(self, text: str) -> None:
        self.prefix = "_column"
        while self.prefix in text:
            self.prefix += "_"
        self.places: dict[str, int] = {}

    def of(self, name: str) -> str:
        """Return the identifier for a column."""
        if name.isascii() and name.isidentifier() and not keyword.iskeyword(name):
            return name
        return f"{self.prefix}{self.places.setdefault(name, len(self.places))}_"

    def hide(self, text: str) -> str:
        """Replace backticked names, and bare names that Python would not read as written."""
        pattern = _QUOTED.pattern + r"|(?<![\w.])([^\W\d]\w*)"
        return re.sub(pattern, self._hidden, text)

    def _hidden(self, match: re.Match[str]) -> str:
        if match[1]:
            return f" {self.of(match[1])} "
        is_syntax = match[2] in (None, "True", "False", "None", "in", "and", "or", "not", "if")
        return match[0] if is_syntax else self.of(match[2])

    def show(self, text: str, quote: bool = True) -> str:
        """Put the names back."""
        names = list(self.places) if self.prefix in text else []

        def shown(match: re.Match[str]) -> str:
            name = names[int(match[1])]
            return f"`{name}`" if quote and not name.isidentifier() else name

        return re.sub(self.prefix + r"(\d+)_", shown, text) if names else text


class _Vetting:
    """Translate Python's syntax tree into ours, refusing whatever is not listed."""

    def __init__(self, text: str, aliases: Aliases, functions: Collection[str]) -> None:
        self.text, self.aliases, self.functions = text[:200], aliases, functions
        self.columns: dict[str, None] = {}

    def refuse(self, cause: str) -> BayeslinError:
        return BayeslinError(f"In {self.text!r}: {cause}")

    def node(self, tree: ast.expr, depth: int) -> Node:
        limits.NESTING.check(depth, f"The expression {self.text!r}")
        match tree:
            case ast.Constant(value=bool() | int() | float() | str() | None as value):
                if isinstance(value, int) and abs(value) > 1e308:
                    raise self.refuse("a number is too large.")
                return Constant(value)
            case ast.Name(id=alias):
                name = self.aliases.show(alias, quote=False)
                self.columns[name] = None
                return Name(name)
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return Constant([self.constant(item, depth) for item in items])
            case ast.Attribute(value=ast.Name()) if ast.unparse(tree) in _CONSTANTS:
                return Constant(_CONSTANTS[ast.unparse(tree)])
            case ast.BinOp(op=ast.BitXor()):
                raise self.refuse("^ is not a power in Python. Write I(x**2).")
            case ast.BinOp(left, op, right) if type(op) in OPERATORS:
                return self.numpy(OPERATORS[type(op)], [left, right], depth)
            case ast.Compare(left, [comparison], [right]) if type(comparison) in OPERATORS:
                return self.numpy(OPERATORS[type(comparison)], [left, right], depth)
            case ast.UnaryOp(sign, operand) if type(sign) in OPERATORS:
                return self.numpy(OPERATORS[type(sign)], [operand], depth)
            case ast.Call():
                return self.call(tree, depth)
        raise self.refuse(
            "only columns, numbers, operators and the allowed functions may appear. Compute it as "
            "a column, or pass a row-wise function as functions={'name': fn}. A name with a dot "
            "or a space goes in backticks."
        )

    def constant(self, tree: ast.expr, depth: int) -> Any:
        node = self.node(tree, depth + 1)
        if not isinstance(node, Constant):
            raise self.refuse("an option must be a number, a string or a list of them.")
        return node.value

    def numpy(self, function: Any, trees: list[ast.expr], depth: int) -> Node:
        arguments = tuple(self.node(tree, depth + 1) for tree in trees)
        values = [node.value for node in arguments if isinstance(node, Constant)]
        if any(isinstance(value, list) or value is None for value in values):
            raise self.refuse("operators and NumPy functions take columns and numbers.")
        if len(values) < len(arguments):
            return Call("numpy", function, arguments, {}, self.text)
        if any(isinstance(value, str) for value in values):
            raise self.refuse("a formula names a column without quotes, or in backticks.")
        try:  # in floating point, where 9**9**9 is infinite and not endless
            with np.errstate(all="ignore"):
                value = float(function(*map(np.float64, values)))
        except (TypeError, ValueError) as error:
            raise self.refuse(str(error)) from None
        return Constant(int(value) if value.is_integer() and abs(value) < 2**53 else value)

    def call(self, tree: ast.Call, depth: int) -> Node:
        match tree.func:
            case ast.Name(id=alias):
                name, qualified = self.aliases.show(alias, quote=False), False
            case ast.Attribute(value=ast.Name(id="np" | "numpy"), attr=name):
                qualified = True
            case other:
                raise self.unknown(getattr(other, "attr", "this call"))
        if name == "C" and not qualified:
            return self.categorical(tree, depth)
        if not qualified and (name in self.functions or name in BASES):
            arguments = tuple(self.node(item, depth + 1) for item in tree.args)
            kind, given = "user" if name in self.functions else "basis", tree.keywords
            if kind == "basis" and BASES[name].penalised:  # by= is another factor of its term
                given = [item for item in given if item.arg != "by"]
            options = {str(item.arg): self.constant(item.value, depth) for item in given}
            return Call(kind, name, arguments, options, self.aliases.show(ast.unparse(tree)))
        if name != "I" and name not in NUMPY:
            raise self.unknown(name)
        function, inputs = NUMPY.get(name, (None, 1))
        if len(tree.args) != inputs or tree.keywords:
            raise self.refuse(f"{name} takes {inputs} positional argument{'s' * (inputs > 1)}.")
        if name == "I":
            return self.node(tree.args[0], depth + 1)
        return self.numpy(function, tree.args, depth)

    def categorical(self, tree: ast.Call, depth: int) -> Node:
        usage = (
            "write C(x), C(x, levels=[...]), C(x, contr.treatment('baseline')), C(x, contr.sum) "
            "or C(x, contr.poly)."
        )
        given = dict(zip(["data", "contrasts"], tree.args, strict=False))
        given |= {str(item.arg): item.value for item in tree.keywords}
        if depth or len(tree.args) not in (1, 2) or set(given) - {"data", "contrasts", "levels"}:
            raise self.refuse(usage)
        options = {"levels": self.constant(given["levels"], depth)} if "levels" in given else {}
        if not isinstance(options.get("levels", []), list):
            raise self.refuse(usage)
        match given.get("contrasts"):
            case None:
                pass
            case ast.Call(
                ast.Name(id="Treatment") | ast.Attribute(ast.Name(id="contr"), "treatment"),
                args,
                keywords,
            ) if len(args) + len(keywords) == 1:
                options["base"] = self.constant(args[0] if args else keywords[0].value, depth)
            case scheme if ast.unparse(scheme).removesuffix("()") in SCHEMES:
                options["scheme"] = SCHEMES[ast.unparse(scheme).removesuffix("()")]
            case _:
                raise self.refuse(usage)
        return Call("C", "C", (self.node(given["data"], depth + 1),), options, self.text)

    def unknown(self, name: str) -> BayeslinError:
        # Only a near typo of a usual transform gets a suggestion, and never an operator's name.
        transforms = [key for key, (_, input_count) in NUMPY.items() if input_count == 1]
        fix = EQUIVALENTS.get(name) or (
            f"Allowed are NumPy's element-wise functions, I, C, {', '.join(BASES)}, and row-wise "
            f"functions passed as functions={{{name!r}: fn}}."
            + suggestion(name, [*self.functions, *BASES, *transforms], cutoff=0.75)
        )
        return self.refuse(f"{name} is not a function that a formula may use. {fix}")
