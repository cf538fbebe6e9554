"""Find lme4's terms such as ``(1 + x | g)`` in a formula's text, which formulaic cannot read."""

import re
from typing import NamedTuple

from bayeslin.errors import BayeslinError

_TOKEN = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\|\||[][(){}|]""")


class Bar(NamedTuple):
    """The text on each side of a bar. A double bar leaves the weights uncorrelated."""

    left: str
    right: str
    correlated: bool


def split_bars(text: str) -> tuple[str, list[Bar]]:
    """Return the formula without its group terms, and those terms."""
    opened: list[int] = []  # where each open bracket is
    inside: list[re.Match[str]] = []
    bars, rest, done = [], "", 0
    for token in _TOKEN.finditer(text):
        if token[0] in "([{":
            opened.append(token.start())
        elif token[0] in ("|", "||") and not any(_is_python(text, place) for place in opened):
            inside.append(token)
            if len(opened) != 1 or len(inside) > 1:
                raise _misplaced()
        elif token[0] in ")]}" and opened:
            start = opened.pop()
            if text[start] + token[0] not in ("()", "[]", "{}"):
                raise BayeslinError(f"In the formula, {text[start]!r} is closed by {token[0]!r}.")
            if inside and not opened:
                bar, after = inside.pop(), text[token.end() :].lstrip()
                sides = text[start + 1 : bar.start()], text[bar.end() : token.start()]
                before = (rest + text[done:start]).rstrip()
                if before[-1:] not in ("~", "+") or after[:1] not in "+-" or "~" not in before:
                    raise _misplaced()
                if not all(side.strip() for side in sides):
                    raise _misplaced()
                bars.append(Bar(*sides, bar[0] == "|"))
                rest, done = before[:-1] if before[-1] == "+" else before + " 1", token.end()
    return rest + text[done:], bars


def _is_python(text: str, place: int) -> bool:
    """Whether a bracket opens a call or braces, in which a bar is the operator "or"."""
    return text[place] != "(" or bool(re.search(r"\w\s*$", text[max(place - 80, 0) : place]))


def _misplaced() -> BayeslinError:
    return BayeslinError(
        "A group term stands in its own brackets with one bar, and is added to the rest, as in "
        "'y ~ x + (1 + x | g) + (1 | h)'. For fixest's 'y ~ x | g' write 'y ~ x + C(g)'. What "
        "brms adds to the response after a bar is an option: trials=, censored=, weights=, sigma=."
    )
