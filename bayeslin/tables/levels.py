"""The levels of a categorical factor: their order, and the text that only looks like levels."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bayeslin import limits
from bayeslin.errors import BayeslinError, listed, suggestion
from bayeslin.numerics.rows import Array
from bayeslin.tables.table import Coded, Level, Table, date_error

_NUMBER = re.compile(
    r"[-+−–('\s$€£¥]*(\d[\d.,'’\s]*|[.,]\d+)([eE][-+]?\d+)?[-)%$€£¥\s]*|[-+]?inf", re.IGNORECASE
)
_UNIT = re.compile(r"\s*[^\W\d]{1,4}$|\s*°.?$")
_BROKEN = re.compile(r"#[¡¿]?[^\W\d_][\w/]+[!?]|#N/?[AVD]|#GETTING_DATA|#{4,}|Err:\d{3}")
_DATE = re.compile(r"\s*(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4})([ T].*)?")


class Seen(NamedTuple):
    """The levels that occur in some rows, and the declared order if there is one."""

    present: list[Level]
    declared: list[Level] | None
    ordered: bool = False

    @property
    def has_order(self) -> bool:
        """Whether the levels are ranked. Categories in alphabetical order may be so by default."""
        levels = self.declared or self.present
        is_text = any(isinstance(level, str) for level in levels)
        chosen = self.declared is not None and levels != sorted(levels, key=str)
        return self.ordered or chosen or not is_text

    @classmethod
    def of(cls, column: Coded) -> Seen:
        """Survey a column with no missing values."""
        counts = np.bincount(column.codes, minlength=len(column.levels))
        present = [column.levels[i] for i in np.flatnonzero(counts)]
        return cls(present, column.levels if column.declared else None, column.ordered)

    @classmethod
    def merge(cls, parts: Sequence[Seen]) -> Seen:
        """Pool partitions. A declared order counts if all of them share it."""
        present = {level for part in parts for level in part.present}
        declared = parts[0].declared
        if declared is not None and all(part.declared == declared for part in parts):
            return cls(
                [level for level in declared if level in present], declared, parts[0].ordered
            )
        return cls(sorted(present, key=sort_key), None)


def sort_key(level: Level) -> tuple[bool, Level, Level]:
    """Put numbers before text."""
    return (True, level.strip(), level) if isinstance(level, str) else (False, level, level)


def refuse_disguised_values(
    name: str, levels: Sequence[Level], argument: str | None = None
) -> None:
    """Refuse text that holds numbers or dates. ``C(argument)`` would make it a factor, if any."""
    texts = [str(level)[:100] for level in levels[:2000]]
    if 2 * sum(bool(_DATE.fullmatch(text)) for text in texts) > len(texts):
        raise date_error(name)
    # A few values with a unit may be doses; many are measurements.
    bare = [_UNIT.sub("", text) for text in texts] if len(texts) >= 10 else texts
    numbers = [text for text, own in zip(texts, bare, strict=True) if _NUMBER.fullmatch(own)]
    if len(numbers) >= 2 and 2 * len(numbers) >= len(texts):
        odd = [text for text in texts if not re.fullmatch(r"-?\d+(\.\d+)?", text)]
        raise BayeslinError(
            f"Column {name!r} holds numbers as text, such as {listed((odd or numbers)[:3])}. "
            "Convert it to numbers (pd.to_numeric, or read_csv's decimal=, thousands= and "
            "na_values=, or skiprows=[1] for a row of units)"
            + (f", or write C({argument}) if they are categories." if argument else ".")
        )


def refuse_units_row(table: Table, incomplete: Array) -> None:
    """Refuse an incomplete first row that holds the only text of a column of numbers."""
    for name, column in table.columns.items() if incomplete[0] else ():
        if isinstance(column, Coded) and len(column.levels) > 2 and column.codes[0] >= 0:
            first = column.levels[column.codes[0]]
            if [v for v in column.levels[:2000] if not _NUMBER.fullmatch(str(v)[:100])] == [first]:
                raise BayeslinError(
                    f"The first row has {first!r} in {name!r}, above numbers, so it looks like a "
                    "row of units under the header. Read the file with skiprows=[1]."
                )


def refuse_spreadsheet_errors(name: str, column: Coded, table: Table) -> None:
    """Refuse cells such as #REF!, which would sort first and become the baseline."""
    broken = [i for i, v in enumerate(column.levels) if _BROKEN.fullmatch(str(v)[:100].strip())]
    if broken and (cells := np.isin(column.codes, broken)).any():
        raise BayeslinError(
            f"{name!r} has the spreadsheet error {column.levels[column.codes[cells][0]]!r} in "
            f"{table.rows_named(cells)}. Mend the cell, or read it as missing with na_values=."
        )


def refuse_identifier(
    name: str, levels: Sequence[Level], argument: str, rows: float, cases: float
) -> None:
    """Refuse text with a level for nearly every row, unless the rows are groups of trials."""
    groups = cases > 1.1 * len(levels) and (len(levels) <= 50 or cases >= 10 * len(levels))
    if rows >= 5 and len(levels) > 0.9 * rows and not groups:
        raise BayeslinError(
            f"Column {name!r} has {len(levels):,} levels in {rows:,.0f} rows, so it looks like an "
            f"ID, with a level for each row. Leave it out, or write C({argument}) if you mean it."
        )


def as_read(level: Level) -> str:
    """Reduce a level to what a reader would take it for."""
    text = unicodedata.normalize("NFKC", str(level)).casefold()
    visible = "".join(c for c in text if not c.isspace() and unicodedata.category(c)[0] != "C")
    return visible.rstrip(".,;").strip("'\"") or visible


def refuse_near_twins(name: str, argument: str, levels: Sequence[Level]) -> None:
    """Refuse levels that differ only by case, spaces, Unicode form or a stray mark."""
    limits.COLUMNS.check(len(levels), f"The coding of {name!r}")
    first: dict[str, Level] = {}
    for level in levels:
        twin = first.setdefault(as_read(level), level)
        if twin != level:
            raise BayeslinError(
                f"The levels {twin!r} and {level!r} of {name!r} differ only by case or spaces, or "
                f"by Unicode form or a stray mark. If they are distinct, list them: C({argument}, "
                f"levels=[{listed(levels, 12)}]). If they are one level, spell it one way."
            )


def positions(name: str, column: Coded, levels: Sequence[Level], table: Table) -> Array:
    """Return each row's position among the model's levels: NaN if missing, an error if new."""
    known = {level: i for i, level in enumerate(levels)}
    lookup = np.array([*(known.get(level, -1) for level in column.levels), np.nan])
    found = lookup[column.codes]
    if (unseen := found == -1).any():
        new = [column.levels[code] for code in np.unique(column.codes[unseen])]
        raise BayeslinError(
            f"{name!r} has the level {listed(new)} in {table.rows_named(unseen)}, which the model "
            f"does not have; its levels are {listed(levels)}.{suggestion(new[0], levels)} Leave "
            "those rows out, or declare every level when you build the model: C(x, levels=[...])."
        )
    return found
