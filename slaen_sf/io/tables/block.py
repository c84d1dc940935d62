"""Finds the rows of data, and their names and units, among the first lines of a text file."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, pairwise, takewhile

from slaen_sf.io.tables.dialect import BLANK, MISSING, NUMBER, WHITESPACE, Dialect
from slaen_sf.io.tables.marks import RowTest, row_test
from slaen_sf.io.tables.numeric_header import stands_apart
from slaen_sf.io.units import unit_of

_KNOWN_NAME = re.compile(
    r"(x|quadrature|outcome|phase|angle|phi|theta|label|class)\W*([\[(].*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Block:
    dialect: Dialect
    start: int
    """The number of lines above the data."""
    names: list[str]
    units: list[str]
    numeric: frozenset[int]
    """The columns that hold numbers."""
    unused: list[int]
    """The lines above the data that give neither names nor units, from 1."""
    is_row: RowTest
    """False for comments and blank lines."""


def find_block(lines: list[str], dialect: Dialect, skip: int, header: bool | None, has_labels: bool) -> Block:
    top = _Top(lines, dialect, skip, has_labels)
    heads, start = top.heads_in_words()
    names = top.cells[heads[-1]] if heads else []
    if not heads and (short := top.short_header()):
        heads, names, start = top.titles[:1], short, top.doubtful[-1]

    # A row of numbers may be a header too, or a setting such as Values;30.
    head = top.doubtful[-1] if header else None if header is False else top.head_in_numbers()
    if head is not None:
        is_setting = not header and top.is_setting(head)
        if heads and not (header or is_setting):
            raise ValueError(
                f"line {head + 1} may be a second header or the first row: give header as True or False"
            )
        if head == max(top.numeric):
            raise ValueError("there are no rows of numbers below its header")
        heads, names = ([], []) if is_setting else ([head], top.cells[head])
        start = next(i for i in top.numeric if i > head)

    if dialect.separator == WHITESPACE and len(names) > top.width:
        heads, names = [], []  # a title, or names with spaces in them: no word can be tied to a column
    width = max(top.width, len(names))
    units = top.cells[heads[0]] if len(heads) == 2 else []
    names, units = ((row + [""] * width)[:width] for row in (names, units))
    unused = [i + 1 for i in range(start) if i not in heads and not BLANK.match(lines[i])]
    return Block(dialect, start, names, units, top.columns, unused, top.is_row)


class _Top:
    """The first lines of a file, by their indices. Lists of lines run upwards from the data.

    Attributes:
        cells: those of each line that is not blank. A comment has them too, since it may hold the header.
        numeric: which cells hold numbers, in each line that is no comment.
        columns, width: which cells hold numbers in a typical row of data, and how many cells it has.
        first: the first line that is surely data.
        doubtful: that line, and those right above it that are either bad data or a header with numbers.
        titles: the lines above these, which may hold names and units.
    """

    def __init__(self, lines: list[str], dialect: Dialect, skip: int, has_labels: bool) -> None:
        self.lines, self.dialect = lines, dialect
        self.is_row = row_test(lines[skip:], dialect, has_labels)
        self.cells: dict[int, list[str]] = {}
        self.numeric: dict[int, frozenset[int]] = {}
        for i, line in enumerate(lines[skip:], skip):
            if self.is_row(line):
                self.cells[i] = dialect.cells(line)
                self.numeric[i] = frozenset(j for j, c in enumerate(self.cells[i]) if NUMBER.fullmatch(c))
            elif not BLANK.match(line):
                self.cells[i] = dialect.cells(re.sub(r'^(\s*"?)(#+|%+|!|//) ?', r"\1", line))
        cells, numeric, content = self.cells, self.numeric, list(self.numeric)

        # The last lines with numbers show what a row of data looks like.
        last = list(takewhile(numeric.get, dropwhile(lambda i: not numeric[i], reversed(content))))[:200]
        if not last:
            raise ValueError(f"there are no rows of numbers in its first {len(lines)} lines")
        [(self.columns, _)] = Counter(numeric[i] for i in last).most_common(1)
        [(self.width, _)] = Counter(len(cells[i]) for i in last if numeric[i] == self.columns).most_common(1)
        self.first = next(
            (
                i
                for i, below in pairwise(content)
                if numeric[i] >= self.columns and not _are_units(cells[below])
            ),
            next(i for i in last if numeric[i] == self.columns),
        )
        self.rows = [cells[i] for i in content if i >= self.first]

        # Rows just above that hold some numbers are data with a bad cell. They must be reported, not skipped.
        above = [i for i in reversed(cells) if i < self.first]
        self.doubtful = [self.first, *takewhile(self._may_be_data, above)]
        widths = self.width, dialect.width(lines[self.first])  # the last columns may be empty
        self.titles = [i for i in above[len(self.doubtful) - 1 :] if i in numeric or len(cells[i]) in widths]

    def heads_in_words(self) -> tuple[list[int], int]:
        """The line of names, after that of units if there is one, and the line at which the data start."""
        cells, titles, start = self.cells, self.titles, self.doubtful[-1]
        if len(titles) > 1 and len(cells[titles[1]]) >= self.width and _are_units(cells[titles[0]]):
            return titles[:2], start  # a row of units may end early
        heads = list(takewhile(lambda i: len(cells[i]) >= self.width, titles))[:2]
        if not heads:
            return [], min(i for n, i in enumerate(self.doubtful) if i == self.first - n)
        if len(heads) == 1 or re.search(r"\d\.\d\W*$", self.lines[heads[1]]):  # a setting, as in Scale,0.5
            return heads[:1], start
        if _hold_a_unit(cells[heads[0]]):
            return heads, start
        known = [any(map(_KNOWN_NAME.fullmatch, cells[i])) for i in titles[:3]]
        if _are_units(cells[heads[1]]):  # Origin writes names, units and remarks
            return [heads[1], titles[2] if known[::2] == [False, True] else heads[0]], start
        if known[:2] == [False, True]:
            return heads[1:], heads[0] if heads[0] in self.numeric else start  # then a row of bad cells
        return heads[:1], start

    def head_in_numbers(self) -> int | None:
        for i in self.doubtful[:20]:
            has_gap = any(MISSING.fullmatch(cell) and not NUMBER.fullmatch(cell) for cell in self.cells[i])
            if not has_gap and stands_apart(self.cells[i], self.rows[i == self.first :]):
                return i
        return None

    def is_setting(self, i: int) -> bool:
        return len(self.cells[i]) == 2 and bool(self.cells[i][0]) and 0 in self.columns - self.numeric[i]

    def short_header(self) -> list[str] | None:
        """One name too few: R writes none above its row names, and a last name may be empty."""
        if not self.titles or len(names := self.cells[self.titles[0]]) != self.width - 1:
            return None
        line, row = (self.lines[i].rstrip("\r\n") for i in (self.titles[0], self.first))
        if (
            len(names) > 1
            and line.endswith(self.dialect.separator)
            and not row.endswith(self.dialect.separator)
        ):
            return names
        firsts = [cells[0] for cells in self.rows]
        are_row_names = row.startswith('"') or (len(names) > 1 and all(map(str.isdecimal, firsts)))
        quoted_alike = line.startswith('"') == row.startswith('"')
        return ["", *names] if are_row_names and quoted_alike and len(set(firsts)) == len(firsts) else None

    def _may_be_data(self, i: int) -> bool:
        if i not in self.numeric:
            return False
        return bool(self.numeric[i] & self.columns) or all(map(MISSING.fullmatch, self.cells[i]))


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"[\[(].*[\])]|-|°.|%", cell) or unit_of(cell))


def _are_units(cells: list[str]) -> bool:
    return all(_is_unit(cell) for cell in cells if cell)


def _hold_a_unit(cells: list[str]) -> bool:
    """Among other words, A and W are names."""
    return _are_units(cells) or any(_is_unit(cell) for cell in cells[:40] if cell.lower() not in ("a", "w"))
