"""How columns nest in groups, so that a question sets only combinations that exist."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from bayeslin.design.data import Data
from bayeslin.design.design import Design
from bayeslin.errors import BayeslinError, listed
from bayeslin.numerics.rows import Array
from bayeslin.results.columns import NEW_GROUP
from bayeslin.tables.table import Coded, Level, Table, as_coded, read_table

type Columns = tuple[str, ...]


def list_keys(table: Table, columns: Columns) -> list[tuple[Level, ...]]:
    """Return each row's levels in these columns."""
    coded = (as_coded(table.columns[name]) for name in columns)
    return list(zip(*([c.levels[code] for code in c.codes.tolist()] for c in coded), strict=True))


@dataclass(frozen=True, eq=False)
class IndexedTable:
    """Complete rows with their ``cases``, and cached indexes of their distinct combinations.

    Unless it ``has_all_groups``, a column may be constant within a group only by chance.
    """

    table: Table
    cases: Array
    has_all_groups: bool = True
    _factorized: dict[Columns, tuple[Array, Array]] = field(default_factory=dict)
    _first_rows: dict[Columns, dict[tuple[Level, ...], int]] = field(default_factory=dict)

    def has_columns(self, columns: Collection[str]) -> bool:
        """Whether the table has all of these columns."""
        return self.table.columns.keys() >= {*columns}

    def factorize(self, columns: Columns) -> tuple[Array, Array]:
        """Return each row's index among the distinct combinations, and each one's first row."""
        if columns not in self._factorized:
            codes = np.zeros(len(self.table), np.intp)
            for column in (as_coded(self.table.columns[name]) for name in columns):
                codes = pd.factorize(codes * len(column.levels) + column.codes)[0]
            self._factorized[columns] = codes, np.unique(codes, return_index=True)[1]
        return self._factorized[columns]

    def is_determined(self, name: str, key: Columns) -> bool:
        """Whether the column ``name`` is constant within each combination of the ``key``."""
        (codes, first_rows), column = self.factorize(key), self.table.columns[name]
        values = column.codes if isinstance(column, Coded) else column
        return bool((values == values[first_rows][codes]).all())

    def find_rows(self, settings: Table, key: Columns) -> Array:
        """Return, for each setting, the first row that has its values of the ``key``, or -1."""
        if key not in self._first_rows:
            rows = self.factorize(key)[1]
            keys = list_keys(self.table[rows], key)
            self._first_rows[key] = dict(zip(keys, rows.tolist(), strict=True))
        return np.array([self._first_rows[key].get(k, -1) for k in list_keys(settings, key)], int)


@dataclass(frozen=True, eq=False)
class Nesting:
    """The relations between columns that hold in all of the ``sources``.

    Those are the rows that a question averages over, and then any other training rows.
    """

    design: Design
    sources: Sequence[IndexedTable]

    @classmethod
    def from_rows(cls, design: Design, table: Table, cases: Array, training: Data) -> Nesting:
        """Combine the user's rows with the training rows or, without those, the fitted levels."""
        if training.parts and not training.lazy:
            part = training.whole()
            rows = IndexedTable(table, cases, has_all_groups=False)
            return cls(design, [rows, IndexedTable(part.table, part.rows.cases)])
        rows, sources, has_all_groups = IndexedTable(table, cases), [], True
        for grouping in (g for g in design.formula.groups if all(s.bare for s in g.by)):
            keys, names = design.groups[grouping.name], grouping.columns
            columns = dict(zip(names, map(list, zip(*keys, strict=True)), strict=True))
            levels = read_table(columns, names, {}, design.group_columns)
            sources.append(IndexedTable(levels, np.ones(len(keys))))
            if rows.has_columns(names):
                has_all_groups &= len(rows.factorize(tuple(names))[1]) >= len(keys)
        return cls(design, [replace(rows, has_all_groups=has_all_groups), *sources])

    def _select_sources(self, columns: Collection[str]) -> list[IndexedTable]:
        return [source for source in self.sources if source.has_columns(columns)]

    def is_determined(self, name: str, key: Columns) -> bool:
        """Whether the column ``name`` is constant within each combination of the ``key``."""
        sources = self._select_sources([name, *key])
        has_evidence = bool(key) and any(source.has_all_groups for source in sources)
        return has_evidence and all(source.is_determined(name, key) for source in sources)

    def find_parents(self, child: str, candidates: Collection[str]) -> Columns:
        """Return the group columns, among ``candidates``, in which the column ``child`` is nested.

        Either each of its levels lies in one of theirs, or the formula only uses it with them, as
        it does ``b`` in ``(1 | a/b)``.
        """
        groupings = [g.columns for g in self.design.formula.groups if child in g.columns]
        return tuple(
            name
            for name in self.design.group_columns
            if name in candidates
            and name != child
            and (all(name in used for used in groupings) or self.is_determined(name, (child,)))
        )

    def find_existing(self, settings: Table) -> Array:
        """Mark the settings whose nested groups lie in their own parents; refuse if none do."""
        exists = np.ones(len(settings), bool)
        for child in (name for name in self.design.group_columns if name in settings.columns):
            if not (parents := self.find_parents(child, settings.columns)):
                continue
            key = (child, *parents)
            sources = self._select_sources(key)
            is_valid = np.any([source.find_rows(settings, key) >= 0 for source in sources], axis=0)
            # A new parent can have any label that does not identify a group of another parent.
            free = [0, *(j for j, n in enumerate(key) if not self.is_determined(n, (child,)))]
            is_new = [any(k[j] == NEW_GROUP for j in free) for k in list_keys(settings, key)]
            # A label that no row has is a new group too.
            known = [s.find_rows(settings, (child,)) >= 0 for s in self._select_sources([child])]
            exists &= is_valid | np.array(is_new) | ~np.any(known, axis=0)
            if not exists.any():
                raise BayeslinError(
                    f"{child!r} is nested in {listed(parents)}, and no row has this combination of "
                    f"their levels. Name a level of {child!r} that lies in that parent group."
                )
        return exists

    def look_up(
        self, settings: Table, key: Columns, names: Collection[str]
    ) -> Iterator[tuple[Array, Table | None]]:
        """Yield indices of settings, with their groups' values of ``names``; None if unknown."""
        pending = np.arange(len(settings))
        for source in self._select_sources([*key, *names]):
            rows = source.find_rows(settings[pending], key)
            if (is_known := rows >= 0).any():
                columns = {name: source.table.columns[name][rows[is_known]] for name in names}
                yield pending[is_known], Table(columns, pd.RangeIndex(is_known.sum()))
            pending = pending[~is_known]
        if len(pending):
            yield pending, None

    def expand_children(
        self, settings: Table, fixed: Collection[str]
    ) -> tuple[Table, Array, Array] | None:
        """Repeat each setting for the groups nested in its own, unless all settings share them.

        Return the expanded settings, the index of each one's original, and its share of that
        original's cases. Columns in ``fixed`` are not set.
        """
        nested = {
            child: parents
            for child in self.design.group_columns
            if child not in (*settings.columns, *fixed)
            and (parents := self.find_parents(child, settings.columns))
        }
        children = tuple(nested)
        key = tuple(dict.fromkeys(name for parents in nested.values() for name in parents))
        for source in self._select_sources([*key, *children]) if nested else ():
            parent_codes, parent_rows = source.factorize(key)
            codes, rows = source.factorize((*key, *children))
            if len(rows) == len(parent_rows) * len(source.factorize(children)[1]):
                return None
            if ((matches := source.find_rows(settings, key)) < 0).any():
                continue
            members = pd.Series(parent_codes[rows]).groupby(parent_codes[rows]).indices
            selected = [members[code] for code in parent_codes[matches]]
            origins = np.repeat(np.arange(len(settings)), [len(own) for own in selected])
            cases = np.bincount(codes, source.cases)[flat := np.concatenate(selected)]
            columns = {name: source.table.columns[name][rows[flat]] for name in children}
            expanded = Table(settings[origins].columns | columns, pd.RangeIndex(len(origins)))
            return expanded, origins, cases / np.bincount(origins, cases)[origins]
        return None
