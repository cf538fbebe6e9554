"""Subclasses of the pandas and xarray containers that guard against two silent misuses."""

import html
import re
from typing import Any, NoReturn

import pandas as pd
import xarray as xr

from bayeslin.errors import BayeslinError

# A workbook stores a string as a formula only if it starts with "=". A spreadsheet that opens a CSV
# file also evaluates the other prefixes, except in a number or in "estimate [lower, upper]".
_EXCEL_FORMULA = re.compile(r"^(?==)")
_NUMBER = r"[-+]?([\d.]+(e[-+]?\d+)?|inf)"
_CSV_FORMULA = re.compile(rf"^(?=\s*[-+=@])(?!{_NUMBER}( \[{_NUMBER}, {_NUMBER}\])?\Z)")


class RowDataset(xr.Dataset):
    """A Dataset over ``obs`` that raises when it is assigned to a DataFrame column.

    pandas reads any Mapping through ``values()`` and aligns its keys with the row index, which
    would fill the column with NaN.
    """

    __slots__ = ()

    def values(self) -> NoReturn:
        raise BayeslinError(
            f"This result is an xarray Dataset with the variables {list(self.data_vars)}. Select "
            f"one, as in table['p'] = result[{next(iter(self.data_vars), 'estimate')!r}], or use "
            "result.to_dataframe() or result.data_vars.values()."
        )


class ResultTable(pd.DataFrame):
    """A DataFrame whose text, which holds names from the data, is never exported as a formula.

    Its display ends with the groups that it is about, if its ``attrs`` describe them.
    """

    @property
    def _constructor(self) -> type[ResultTable]:
        return ResultTable

    def __repr__(self) -> str:
        groups = self.attrs.get("groups_description")
        return super().__repr__() + f"\nGroups: {groups}" * bool(groups)

    def _repr_html_(self) -> str | None:
        table, groups = super()._repr_html_(), self.attrs.get("groups_description")
        return f"{table}<p>Groups: {html.escape(groups)}</p>" if table and groups else table

    def _escape_formulas(self, pattern: re.Pattern[str], prefix: str) -> pd.DataFrame:
        """Return a copy with ``prefix`` before each cell, label and axis name that matches."""

        def escape(value: Any) -> Any:
            return pattern.sub(prefix, value) if isinstance(value, str) else value

        table = pd.DataFrame(self).rename(index=escape, columns=escape)
        for position, dtype in enumerate(table.dtypes):
            if dtype.kind == "O":
                table.isetitem(position, table.iloc[:, position].map(escape))
        return table.rename_axis(index=escape, columns=escape)

    def to_excel(self, *args: Any, **kwargs: Any) -> None:
        """Call pandas' ``to_excel``, with a space before text that starts with ``=``."""
        self._escape_formulas(_EXCEL_FORMULA, " ").to_excel(*args, **kwargs)

    def to_csv(self, *args: Any, **kwargs: Any) -> str | None:
        """Call pandas' ``to_csv``, with an apostrophe before text that would be evaluated."""
        return self._escape_formulas(_CSV_FORMULA, "'").to_csv(*args, **kwargs)
