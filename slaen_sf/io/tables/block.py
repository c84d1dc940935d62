"""Finds where the rows of data start, among the first lines of a text file.

From the top, a file has titles and settings, a header, and rows. The last lines show what a *typical* row
looks like. The first row like it is surely data, and the lines just above it are then judged one by one.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise, takewhile

from slaen_sf.io.tables import numerals
from slaen_sf.io.tables.comments import RowTest, row_test
from slaen_sf.io.tables.dialect import BLANK, FRACTION, MISSING, NUMBER, STAMP, Dialect, Line, has_numbers
from slaen_sf.io.tables.header import (
    Header,
    are_plain_names,
    are_units,
    full_header,
    short_header,
    units_in_a_setting,
)
from slaen_sf.io.tables.request import Request
from slaen_sf.io.units import unit_of

_RULED = re.compile(r"[\s,;|:+]*[-=]{3}[-=\s,;|:+]*")
"""A line that underlines the header."""
_LEADING_MARK = re.compile(r'^(\s*"?)(#+|%+|!|//) ?')
_NEW_TRACE = re.compile(r"\W*(name:|(lo[ _]?)?(angle|phase|theta|phi)\b[^:=]{0,10}[:=]\W*\d)", re.IGNORECASE)
"""A comment that heads the rows below it, as `# angle = 30` and Octave's `# name: x` do."""
_TYPICAL_ROWS = 50
_TYPICAL_LONG_ROWS = 5
_LONG_ROW = 2000
"""So many rows vote on what is typical, and fewer if they have more than so many characters."""
_HEADER_CANDIDATES = 20
"""A header of numbers stands at most so many lines above the first typical row."""


@dataclass(frozen=True)
class Block:
    """Where a text file's rows start, and what stands above them.

    Attributes:
        dialect: how the rows are written.
        start: the number of lines above them.
        names, units: one for each column, or empty text.
        numeric: the columns in which a typical row has numbers.
        unused: the lines above the rows that give neither names nor units, counted from 1.
        is_row: is false for comments and blank lines.
    """

    dialect: Dialect
    start: int
    names: list[str]
    units: list[str]
    numeric: frozenset[int]
    unused: list[int]
    is_row: RowTest

    def heads_other_rows(self, line: str) -> bool:
        """Whether a line gives other names, other units or another angle to the rows below it."""
        if not self.is_row(line) and _NEW_TRACE.match(line):
            return True
        cells = self.dialect.cells(line.lstrip("#%!/ "))
        if has_numbers(cells) or len(cells) != len(self.names):
            return False
        return (are_units(cells) and any(map(unit_of, cells))) or all(
            are_plain_names([cell]) for cell in cells
        )


def find_block(lines: list[str], dialect: Dialect, request: Request) -> Block:
    """The block of rows in a file that starts with these lines."""
    skip = request.skip
    is_row = row_test(lines[skip:], dialect, has_labels=not request.of_shots)
    rows = [Line(index, line, dialect) for index, line in enumerate(lines[skip:], skip) if is_row(line)]
    typical = _typical_row(rows)
    if typical is None:
        raise ValueError(f"there are no rows of numbers in its first {len(lines)} lines")
    rows = _without_settings(rows, typical)
    first = _first_sure_row(rows, typical)
    body = rows[first:]
    doubtful = _doubtful_rows(rows[: first + 1], typical, lines)
    width = max(len(typical.cells), min(len(row.cells) for row in body[:3]))  # some columns may end early

    titles = _titles(lines[: doubtful[-1].index], skip, dialect, is_row)
    header = full_header(titles, width, dialect.width(body[0].text)) or short_header(titles, width, body)
    if header is None:  # then a blank line sets the titles apart
        start = min(row.index for above, row in enumerate(doubtful) if row.index == body[0].index - above)
    else:
        start = doubtful[-1].index if header.bad_row is None else header.bad_row

    if no_data := _numbers_that_are_no_data(doubtful, body, request.header):
        is_setting = not request.header and _is_setting(no_data, typical)
        if header and not (request.header or is_setting):
            raise ValueError(
                f"line {no_data.index + 1} may be a second header or the first row: "
                "give header as True or False"
            )
        if no_data is rows[-1]:
            raise ValueError("there are no rows of numbers below its header")
        header = None if is_setting else Header(no_data)
        start = rows[rows.index(no_data) + 1].index

    names = header.column_names() if header else []
    units = header.units.cells if header and header.units else units_in_a_setting(titles, width)
    width = max(width, len(names))
    used = header.indices() if header else []
    unused = [index + 1 for index in range(start) if index not in used and not BLANK.match(lines[index])]
    return Block(
        dialect, start, _padded(names, width), _padded(units, width), typical.numeric, unused, is_row
    )


def _typical_row(rows: list[Line]) -> Line | None:
    """The first of the last rows that has the commonest pattern of numbers. A footer of words is passed."""
    upwards = dropwhile(lambda row: not row.numeric, reversed(rows))
    voters = _TYPICAL_LONG_ROWS if rows and len(rows[-1].text) > _LONG_ROW else _TYPICAL_ROWS
    sample = list(islice(takewhile(lambda row: row.numeric, upwards), voters))
    if not sample:
        return None
    [(pattern, _)] = Counter((row.numeric, len(row.cells)) for row in sample).most_common(1)
    return next(row for row in sample if (row.numeric, len(row.cells)) == pattern)


def _without_settings(rows: list[Line], typical: Line) -> list[Line]:
    """Where rows start with a time stamp or an empty cell, settings such as `Gain,10,10` look like them."""
    if typical.cells[0] and not STAMP.match(typical.cells[0]):
        return rows
    first = next(place for place, row in enumerate(rows) if row.numeric and not row.cells[0][:1].isalpha())

    # A row may start with a note too. It then adjoins the others, or has measured values as they do.
    while first and rows[first - 1].numeric:
        above = rows[first - 1]
        adjoins = not typical.cells[0] and above.index == rows[first].index - 1
        fractions = set(filter(FRACTION.search, map(above.cell, above.numeric)))
        if not (adjoins or (above.numeric == typical.numeric and len(fractions) > 1)):
            break
        first -= 1
    return rows[first:]


def _first_sure_row(rows: list[Line], typical: Line) -> int:
    """The place of the first row that has all its numbers, and no units below it."""
    for place, (row, below) in enumerate(pairwise(rows)):
        if row.numeric >= typical.numeric and not are_units(below.cells):
            return place
    return rows.index(typical)


def _doubtful_rows(rows: list[Line], typical: Line, lines: list[str]) -> list[Line]:
    """The last of `rows`, and upwards from it those that are data with a bad cell, or a header of numbers."""
    found = [rows[-1]]
    for row in reversed(rows[:-1]):
        adjoins = all(map(BLANK.match, lines[row.index + 1 : found[-1].index]))
        is_alike = 0 in row.numeric and len(row.cells) == len(typical.cells)
        # Several words with a decimal point in each are names, as in 22.5 deg.
        is_all_missing = all(map(MISSING.fullmatch, row.cells)) and not re.search(r"\d[.,]\d", row.cell(1))
        if not ((adjoins or is_alike) and (row.numeric & typical.numeric or is_all_missing)):
            break
        found.append(row)
    return found


def _titles(lines: list[str], skip: int, dialect: Dialect, is_row: RowTest) -> list[Line]:
    """The lines above the rows, upwards. A comment loses its mark, and a quoted name may run on."""
    titles = []
    start = skip
    while start < len(lines):
        stop = start + 1
        if lines[start].count('"') % 2:
            stop = next((index + 1 for index in range(stop, len(lines)) if lines[index].count('"') % 2), stop)
        text = " ".join(lines[start:stop])
        is_comment = not is_row(lines[start])
        if is_comment:
            text = _LEADING_MARK.sub(r"\1", text)
        if not (BLANK.match(text) or _RULED.fullmatch(text)):
            titles.append(Line(start, text, dialect, is_comment, stop - start))
        start = stop
    return titles[::-1]


def _numbers_that_are_no_data(doubtful: list[Line], body: list[Line], header: bool | None) -> Line | None:
    """The doubtful row that is a header such as 0,30,60, or a setting such as Values;30, if there is one."""
    if header is not None:
        return doubtful[-1] if header else None
    for row in doubtful[:_HEADER_CANDIDATES]:
        cells = row.cells[: numerals.SAMPLE_COLUMNS]
        has_gap = any(MISSING.fullmatch(cell) and not NUMBER.fullmatch(cell) for cell in cells)
        if not has_gap and numerals.heads_columns(row, body[1:] if row is body[0] else body):
            return row
    _refuse_bare_setting(body)
    return None


def _refuse_bare_setting(body: list[Line]) -> None:
    """A single column may have a sample interval or a rate above it, without a word to say so."""
    first, *below = body[: numerals.SAMPLE_ROWS + 1]
    cell = first.cell(0)
    is_positive = not cell.startswith("-") and re.match(r"[^e]*[1-9]", cell, re.IGNORECASE)
    if (
        len(first.cells) == 1
        and is_positive
        and numerals.is_written_unlike(cell, [row.cell(0) for row in below])
    ):
        raise ValueError(
            f"{cell!r} in line {first.index + 1} is written unlike the numbers below it, and may be a "
            f"setting such as the sample interval: give skip as {first.index + 1}, or header as False"
        )


def _is_setting(row: Line, typical: Line) -> bool:
    """Whether it is a word and a number, above rows that start with a number."""
    return len(row.cells) == 2 and bool(row.cells[0]) and 0 in typical.numeric - row.numeric


def _padded(cells: list[str], width: int) -> list[str]:
    return (cells + [""] * width)[:width]
