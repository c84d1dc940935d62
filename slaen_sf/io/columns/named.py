"""A table whose columns have names and units, and which keeps count of those that are used."""

import copy
import re
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import Heading, heading
from slaen_sf.io.columns.patterns import are_even, steps_of
from slaen_sf.io.reading import ColumnUse, FileUse
from slaen_sf.io.tables.dialect import MISSING
from slaen_sf.io.tables.request import Column
from slaen_sf.io.tables.table import Table
from slaen_sf.io.units import Unit, unit_of

SAMPLE = slice(10_000)
"""The rows that tell what a column is."""
TIME_WORDS = frozenset({
    "time", "times", "zeit", "timestamp", "timestamps", "stamp", "date", "datum", "datetime", "epoch", "utc",
    "mjd",
})  # fmt: skip
BESIDE_TIME = frozenset({
    "elapsed", "unix", "local", "relative", "rel", "abs", "start", "end", "and", "of", "day", "s",
})  # fmt: skip

_DECORATED = re.compile(
    r"[^\w\s#]{0,2}\s?\d+([.,'\s]\d{3})*([.,]\d+)?((e|d|\*\^)[+-]?\d+)?([+-][\d.e+-]+[ij])?\s?[^\d\s]{0,6}",
    re.IGNORECASE,
)
"""A number with a unit, a stray sign or in another notation, which is a bad cell and no remark."""
OUTCOME_UNIT_ABOVE = (
    r"^\W*(y|vertical|amplitude)[ _-]*(axis )?units?\b[\s\"=:;,]+(ch\d:)?(?P<unit>[^\s\";,]+)"
)
"""As oscilloscopes and analysers state it."""


def _are_padding(cells: pd.Series) -> pd.Series:
    """What programs write below a column that ends early."""
    return cells.isna() | cells.astype(str).str.strip().str.lower().isin(["", "nan", "na", "--"])


class Columns:
    def __init__(self, table: Table) -> None:
        self.table = table
        # In an array's name, a slash follows its group and marks no unit.
        names = table.names if table.reread else [name.rpartition("/")[2] for name in table.names]
        self.headings: list[Heading] = list(map(heading, names, table.units, strict=True))
        self.error = table.error
        self._samples: dict[int, Floats] = {}
        self._used: dict[int, ColumnUse] = {}
        self._reasons: dict[int, str] = {}

    def find(self, column: Column) -> int:
        """By the exact name, or that in any case, or that without its unit, or else by the position."""
        names = self.table.names
        if isinstance(column, str):
            folded = column.casefold()
            matches = (
                [i for i, name in enumerate(names) if name == column]
                or [i for i, name in enumerate(names) if name.casefold() == folded]
                or [i for i, named in enumerate(self.headings) if named.name.casefold() == folded]
            )
            if len(matches) > 1:
                raise self.error(f"{len(matches)} columns are named {column!r}, so give a number")
            if matches:
                return matches[0]
        if str(column).removeprefix("-").isdecimal() and -len(names) <= int(column) < len(names):
            return int(column) % len(names)
        raise self.error(f"there is no column {column!r}")

    def sample(self, index: int) -> Floats:
        """The numbers among the first rows."""
        if index not in self._samples:
            values = self.table.values(index, SAMPLE)
            self._samples[index] = values[np.isfinite(values)]
        return self._samples[index]

    @cached_property
    def noisy(self) -> frozenset[int]:
        """Those whose first rows hold fractions that go up and down. A wide table has little else."""
        numeric = [i for i, is_numeric in enumerate(self.table.is_numeric) if is_numeric]
        if len(numeric) < 20 or len(self.table) < 4:
            return frozenset()
        values = self.table.matrix(numeric, slice(100))
        up, down = (values[1:] > values[:-1]).mean(0), (values[1:] < values[:-1]).mean(0)
        are_noisy = (np.minimum(up, down) > 0.1) & (values != np.rint(values)).any(0)
        return frozenset(compress(numeric, are_noisy & np.isfinite(values).all(0)))

    def is_text(self, index: int) -> bool:
        """Whether it is empty, or most cells hold no number, not even one with a unit."""
        if index in self.noisy:
            return False
        cells, numbers = self.table.cells(index), len(self.sample(index))
        if cells.dtype.kind in "iuf":
            return not numbers and bool(cells.isna().all())
        if 2 * numbers > cells.iloc[SAMPLE].count():
            return False
        filled = int((~_are_padding(cells.iloc[SAMPLE])).sum())
        return 2 * numbers <= filled and self.share(index, _DECORATED.fullmatch) <= 0.5

    def share(self, index: int, matches: Callable[[str], object]) -> float:
        """Of the first cells that are not empty, those that match."""
        filled = [str(cell).strip() for cell in self.table.cells(index).iloc[:200].dropna()]
        return sum(bool(matches(cell)) for cell in filled) / max(len(filled), 1)

    def is_axis(self, index: int) -> bool:
        """Whether it is a time or a count by its name, or runs one way as no measurement does."""
        named = self.headings[index]
        if named.says(TIME_WORDS, BESIDE_TIME) or named.says(frozenset({"index"})):
            return True
        if index in self.noisy:
            return False
        steps = steps_of(self.sample(index))
        if len(steps) < 3 or (steps.min() < 0 < steps.max()) or 2 * np.count_nonzero(steps) <= len(steps):
            return False
        return len(steps) >= 11 or are_even(steps)

    @cached_property
    def signals(self) -> list[int]:
        """The columns that may hold measurements: no text, no axis, and no setting that stays the same."""
        if len(self.headings) == 1:
            return [0]
        found = [i for i in range(len(self.headings)) if not (self.is_text(i) or self.is_axis(i))]
        return [i for i in found if not self._is_constant(i)] or found

    def _is_constant(self, index: int) -> bool:
        if index in self.noisy or len(first := self.sample(index)) < 10 or (first != first[0]).any():
            return False
        return bool((self.table.values(index) == first[0]).all())

    def written_unit(self, index: int, above: str) -> str:
        """That of the heading, or else of a line above the table that matches the pattern `above`."""
        if own := self.headings[index].unit:
            return own
        for line in self.table.preamble:
            if found := re.search(above, line, re.IGNORECASE):
                # Each channel may have its own, and then it is not clear which is this column's.
                first, rest = unit_of(found["unit"]), re.split(r'[\s":;,]+', line[found.end() :])
                others = [
                    w for w in rest if first and (u := unit_of(w)) and u != first and u.base == first.base
                ]
                return " or ".join([found["unit"], *others])
        return ""

    def unit(self, index: int, given: str | None, option: str, above: str) -> Unit | None:
        """The written one, or the one that was given as `option`."""
        written = self.written_unit(index, above)
        own, told = unit_of(written), unit_of(given or "")
        if written and not own and not told:
            raise self.error(
                f"the unit {written!r} of {self.table.title(index)} is not known, so give {option}"
            )
        if own and told and own != told and own.base != "a.u.":
            raise self.error(
                f"its header gives {self.table.title(index)} in {own.symbol!r}, but {option} is {given!r}"
            )
        return told or own

    def marked(self, index: int, markers: Sequence[float]) -> np.ndarray:
        """The rows that hold one of these. NaN stands for any cell without a number."""
        values = self.table.values(index)
        return np.isin(values, markers) | (np.isnan(values) & np.isnan(markers).any())

    def own_trace(self, index: int, markers: Sequence[float] = ()) -> Floats:
        """A column that was measured on its own, and so may end or have gaps where others do not."""
        table, values = self.table, self.table.values(index).copy()
        are_empty = np.isnan(values)
        if not (markers or are_empty.any()):
            return values
        end = len(values) - int(are_empty[::-1].argmin())
        ends_early = _are_padding(table.cells(index).iloc[end:]).all()
        are_within = np.arange(len(values)) < (end if ends_early else len(values))
        marked = self.marked(index, markers) & are_within
        if (bad := are_empty & are_within & ~marked).any() or marked[:end].all():
            raise table.bad_cell(index, int(bad.argmax()), "a number")
        if marked.any():
            gaps = f"{table.place(marked)} of {table.title(index)} marked as missing"
            self.table = copy.replace(table, left_out=[*table.left_out, gaps])
        return values[are_within & ~marked]

    def refuse_headers_between_rows(self) -> None:
        """A word in a first column of numbers starts a header or a footer, even if that column is unused."""
        table = self.table
        if table.is_numeric[0] or self.is_text(0):
            return
        for row in np.flatnonzero(np.isnan(table.values(0)) & table.cells(0).notna())[:1000]:
            cell = str(table.cells(0).iloc[row]).strip()
            if cell[:1].isalpha() and not MISSING.fullmatch(cell):
                error = table.bad_cell(0, row, "a number")
                raise ValueError(f"{error}. If the table starts below that line, give skip")

    def use(self, index: int, role: str, unit: Unit | str | None = None) -> None:
        symbol = unit.symbol if isinstance(unit, Unit) else unit
        self._used[index] = ColumnUse(index, self.table.names[index], role, symbol)

    def leave_out(self, indices: Iterable[int], reason: str) -> None:
        self._reasons |= dict.fromkeys(indices, reason)

    def leave_out_rows(self, rows: np.ndarray, reason: str) -> None:
        self.table, self._samples = self.table.without(rows, reason), {}

    def account(self) -> FileUse:
        """Every column is in it, either as used or as left out."""
        table = self.table
        left_out = tuple(
            ColumnUse(i, name, self._reasons.get(i) or self._reason(i))
            for i, name in enumerate(table.names)
            if i not in self._used
        )
        place = f"{table.counted_in}s {table.places[0]} to {table.places[-1]}"
        return FileUse(
            table.source, len(table), place, tuple(self._used.values()), left_out, tuple(table.left_out)
        )

    def _reason(self, index: int) -> str:
        if self.is_text(index):
            return "text" if self.table.cells(index).notna().any() else "empty"
        return "a time or an axis" if self.is_axis(index) else "not chosen"
