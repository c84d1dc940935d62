"""A table whose columns have names, units and kinds, and which keeps account of those that are used."""

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.kinds import ColumnKind, kind_of
from slaen_sf.io.columns.preamble import stated_unit
from slaen_sf.io.columns.profile import are_padding, profile_columns
from slaen_sf.io.reading import ColumnUse, FileUse
from slaen_sf.io.tables.dialect import MISSING
from slaen_sf.io.tables.request import Column
from slaen_sf.io.tables.table import Mask, Table
from slaen_sf.io.units import Unit, unit_of

AN_AXIS = "a time or an axis"
_MOST_BAD_CELLS = 1000
"""So many are searched for a header between the rows."""


class Columns:
    """The columns of one table, as a reader works through them.

    Attributes:
        table: without the rows that have been left out so far.
        profiles, headings, kinds: one for each column, from the table as it was read.
    """

    def __init__(self, table: Table) -> None:
        self.table = table
        self.profiles = profile_columns(table)
        self.headings = [profile.heading for profile in self.profiles]
        self.kinds = list(map(kind_of, self.profiles))
        self.error = table.error
        self._used: dict[int, ColumnUse] = {}
        self._reasons: dict[int, str] = {}

    def find(self, column: Column) -> int:
        """A column by its exact name, or that in any case, or that without its unit, or its number."""
        names = self.table.names
        if isinstance(column, str):
            folded = column.casefold()
            matches = (
                [index for index, name in enumerate(names) if name == column]
                or [index for index, name in enumerate(names) if name.casefold() == folded]
                or [index for index, heading in enumerate(self.headings) if heading.name.casefold() == folded]
            )
            if len(matches) > 1:
                raise self.error(f"{len(matches)} columns are named {column!r}, so give a number")
            if matches:
                return matches[0]
        if str(column).removeprefix("-").isdecimal() and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        raise self.error(f"there is no column {column!r}")

    @cached_property
    def axes(self) -> list[int]:
        """The columns that order the rows, as a time, a count or a frequency does."""
        return [index for index, kind in enumerate(self.kinds) if kind.orders_rows]

    @cached_property
    def signals(self) -> list[int]:
        """The columns that may hold traces: no text, no axis, and no setting that stays the same."""
        if len(self.kinds) == 1:
            return [0]
        found = [
            index
            for index, kind in enumerate(self.kinds)
            if not (kind is ColumnKind.EMPTY or kind.orders_rows or self.profiles[index].is_text)
        ]
        return [index for index in found if self.kinds[index] is not ColumnKind.CONSTANT] or found

    def written_unit(self, index: int, patterns: Sequence[str]) -> str:
        """The unit in a column's heading, or else in a line above the table that matches `patterns`."""
        return self.headings[index].unit or stated_unit(self.table.preamble, patterns)

    def unit(self, index: int, given: str | None, option: str, patterns: Sequence[str]) -> Unit | None:
        """The written unit, or the one that was `given` as `option`. They must agree if both are known."""
        written = self.written_unit(index, patterns)
        own = unit_of(written)
        told = unit_of(given or "")
        title = self.table.title(index)
        if written and not own and not told:
            raise self.error(f"the unit {written!r} of {title} is not known, so give {option}")
        if own and told and own != told and own.base != "a.u.":
            raise self.error(f"its header gives {title} in {own.symbol!r}, but {option} is {given!r}")
        return told or own

    def marked(self, index: int, markers: Sequence[float]) -> Mask:
        """The rows in which a column holds one of the markers. NaN stands for any cell without a number."""
        values = self.table.values(index)
        return np.isin(values, markers) | (np.isnan(values) & np.isnan(markers).any())

    def within_trace(self, index: int) -> Mask:
        """The rows of a column that was measured on its own, and so may end before the others do."""
        are_empty = np.isnan(self.table.values(index))
        length = len(are_empty) - int(are_empty[::-1].argmin())
        ends_early = length < len(are_empty) and are_padding(self.table.cells(index).iloc[length:]).all()
        return np.arange(len(are_empty)) < (length if ends_early else len(are_empty))

    def own_trace(self, index: int, markers: Sequence[float] = ()) -> Floats:
        """The numbers `within_trace`, without those that are marked as missing."""
        table = self.table
        values = table.values(index)
        if not (markers or np.isnan(values).any()):
            return values.copy()
        within = self.within_trace(index)
        marked = self.marked(index, markers) & within
        kept = within & ~marked
        is_bad = np.isnan(values) & kept
        if is_bad.any() or not kept.any():
            raise table.bad_cell(index, int(is_bad.argmax()), "a number")
        if marked.any():
            self.table = table.noting(f"{table.place(marked)} of {table.title(index)} marked as missing")
        return values[kept]

    def refuse_headers_between_rows(self) -> None:
        """A word in a first column of numbers starts a header or a footer, even if that column is unused."""
        table = self.table
        if table.is_numeric[0] or self.profiles[0].is_text:
            return
        for row in np.flatnonzero(np.isnan(table.values(0)) & table.cells(0).notna())[:_MOST_BAD_CELLS]:
            cell = str(table.cells(0).iloc[row]).strip()
            if cell[:1].isalpha() and not MISSING.fullmatch(cell):
                raise table.bad_cell(0, row, "a number", ". If the table starts below that line, give skip")

    def use(self, index: int, role: str, unit: Unit | str | None = None) -> None:
        """Notes what a column is used as."""
        symbol = unit.symbol if isinstance(unit, Unit) else unit
        self._used[index] = ColumnUse(index, self.table.names[index], role, symbol)

    def leave_out(self, indices: Iterable[int], reason: str) -> None:
        """Notes why these columns are not used."""
        self._reasons |= dict.fromkeys(indices, reason)

    def leave_out_rows(self, rows: Mask, reason: str) -> None:
        """Drops these rows from the table, and notes why."""
        self.table = self.table.without(rows, reason)

    def account(self) -> FileUse:
        """What has become of the table. Every column is in it, either as used or as left out."""
        table = self.table
        left_out = tuple(
            ColumnUse(index, name, self._reasons.get(index) or self._usual_reason(index))
            for index, name in enumerate(table.names)
            if index not in self._used
        )
        place = f"{table.counted_in}s {table.places[0]} to {table.places[-1]}"
        return FileUse(
            table.source, len(table), place, tuple(self._used.values()), left_out, tuple(table.left_out)
        )

    def _usual_reason(self, index: int) -> str:
        if self.kinds[index] is ColumnKind.EMPTY:
            return "empty"
        if self.profiles[index].is_text:
            return "text"
        return AN_AXIS if self.kinds[index].orders_rows else "not chosen"
