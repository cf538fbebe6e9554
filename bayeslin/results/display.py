"""Models and fits as text and as notebook HTML. Every piece of text is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape

import pandas as pd


def as_text(title: str, facts: Mapping[str, str], story: Sequence[Sequence[str]] = ()) -> str:
    """Lay out a title, some facts, and lines of the form (name, relation, expression, note)."""
    lines = [title, *(f"  {name}: {value}" for name, value in facts.items())]
    if story:
        width = min(max(len(line[0]) for line in story), 30)
        lines.append("")
        for name, relation, expression, note in story:
            lines.append(f"  {name:>{width}} {relation} {expression}   {note}".rstrip())
    return "\n".join(lines)


def as_html(
    title: str,
    facts: Mapping[str, str],
    story: Sequence[Sequence[str]] = (),
    table: pd.DataFrame | None = None,
) -> str:
    """Lay out the same, and a table. The classes keep MathJax away from dollar signs."""

    def row(cells: Sequence[str], styles: Sequence[str]) -> str:
        pairs = zip(cells, styles, strict=True)
        return "<tr>" + "".join(f'<td style="{s}">{escape(c)}</td>' for c, s in pairs) + "</tr>"

    left, faint, code = "text-align:left;", "opacity:0.7;", "font-family:monospace;"
    facts_rows = "".join(row(fact, [left + faint, left]) for fact in facts.items())
    styles = [code + "text-align:right;", code, code + left, left + faint]
    story_rows = "".join(row(line, styles) for line in story)
    tables = [f"<table>{rows}</table>" for rows in (facts_rows, story_rows) if rows]
    if table is not None:
        tables.append(
            table.to_html(escape=True, max_rows=30, float_format="{:.4g}".format, border=0)
        )
    heading = f"<strong>{escape(title)}</strong>"
    return f'<div class="tex2jax_ignore mathjax_ignore">{heading}{"".join(tables)}</div>'
