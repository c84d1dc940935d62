"""Finds where the rows of data start, among the first lines of a text file.

From the top, a file has titles and settings, a header, and rows. The last lines show what a row looks like.
"""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, islice, pairwise, takewhile

from slaen_sf.io.tables.dialect import BLANK, MISSING, NUMBER, STAMP, Dialect, Line
from slaen_sf.io.tables.header import Header, are_units, header_in_words, short_header, units_in_a_setting
from slaen_sf.io.tables.marks import RowTest, row_test
from slaen_sf.io.tables.numeric_header import stands_apart

_RULE = re.compile(r"[\s,;|:+]*[-=]{3}[-=\s,;|:+]*")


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


def find_block(text: list[str], dialect: Dialect, skip: int, header: bool | None, has_labels: bool) -> Block:
    is_row = row_test(text[skip:], dialect, has_labels)
    rows = [Line(i, line, dialect) for i, line in enumerate(text[skip:], skip) if is_row(line)]
    if (typical := _typical(rows)) is None:
        raise ValueError(f"there are no rows of numbers in its first {len(text)} lines")
    rows = rows[_below_settings(rows, typical) :]
    first = _first_full(rows, typical)
    body, doubtful = rows[first:], _doubtful(rows[: first + 1], typical, text)
    width = max(len(typical.cells), min(len(row.cells) for row in body[:3]))  # some columns may end early

    titles = _titles(text[: doubtful[-1].index], skip, dialect, is_row)
    found, start = header_in_words(titles, width, dialect.width(body[0].text)), doubtful[-1].index
    found = found or short_header(titles, width, body)
    if found is None:  # then a blank line sets the titles apart
        start = min(row.index for n, row in enumerate(doubtful) if row.index == body[0].index - n)
    elif found.bad_row is not None:
        start = found.bad_row

    # A row of numbers may be a header too, or a setting such as Values;30.
    head = doubtful[-1] if header else None if header is False else _head_in_numbers(doubtful, body)
    if head is not None:
        is_setting = not header and _is_setting(head, typical)
        if found and not (header or is_setting):
            raise ValueError(
                f"line {head.index + 1} may be a second header or the first row: give header as True or False"
            )
        if head is rows[-1]:
            raise ValueError("there are no rows of numbers below its header")
        found, start = None if is_setting else Header(head), rows[rows.index(head) + 1].index

    names, units = found.cells() if found else ([], [])
    units, width = units or units_in_a_setting(titles, width), max(width, len(names))
    names, units = ((row + [""] * width)[:width] for row in (names, units))
    used = found.lines() if found else []
    unused = [i + 1 for i in range(start) if i not in used and not BLANK.match(text[i])]
    return Block(dialect, start, names, units, typical.numbers, unused, is_row)


def _typical(rows: list[Line]) -> Line | None:
    """The first of the last rows that have the commonest shape."""
    last = takewhile(lambda row: row.numbers, dropwhile(lambda row: not row.numbers, reversed(rows)))
    sample = list(islice(last, 5 if rows and len(rows[-1].text) > 2000 else 50))
    if not sample:
        return None
    [(shape, _)] = Counter((row.numbers, len(row.cells)) for row in sample).most_common(1)
    return next(row for row in sample if (row.numbers, len(row.cells)) == shape)


def _below_settings(rows: list[Line], typical: Line) -> int:
    """Where rows start with a time stamp or an empty cell, settings have numbers in the same cells."""
    if typical.cells[0] and not STAMP.match(typical.cells[0]):
        return 0
    k = next(k for k, row in enumerate(rows) if row.numbers and not row.cells[0][:1].isalpha())
    # A row may start with a note too. It then adjoins the others, or has measured values as they do.
    while k and (above := rows[k - 1]).numbers:
        is_beside = not typical.cells[0] and above.index == rows[k].index - 1
        fractions = {above.cells[j] for j in above.numbers if re.search(r"[.,]\d*[1-9]", above.cells[j])}
        if not (is_beside or (above.numbers == typical.numbers and len(fractions) > 1)):
            break
        k -= 1
    return k


def _first_full(rows: list[Line], typical: Line) -> int:
    """The first row that has all its numbers, and no units below it."""
    for k, (row, below) in enumerate(pairwise(rows)):
        if row.numbers >= typical.numbers and not are_units(below.cells):
            return k
    return rows.index(typical)


def _doubtful(rows: list[Line], typical: Line, text: list[str]) -> list[Line]:
    """The last of `rows`, and upwards from it those that are data with a bad cell, or a header of numbers."""
    found = [rows[-1]]
    for row in reversed(rows[:-1]):
        is_next = all(map(BLANK.match, text[row.index + 1 : found[-1].index]))
        is_alike = 0 in row.numbers and len(row.cells) == len(typical.cells)
        # Several words with a decimal point in each are names, as in 22.5 deg.
        is_lost = all(map(MISSING.fullmatch, row.cells)) and not re.search(r"\d[.,]\d", row.cell(1))
        if not ((is_next or is_alike) and (row.numbers & typical.numbers or is_lost)):
            break
        found.append(row)
    return found


def _titles(text: list[str], skip: int, dialect: Dialect, is_row: RowTest) -> list[Line]:
    """Upwards from the data. A comment loses its mark, and a quoted name may run over several lines."""
    titles, i = [], skip
    while i < len(text):
        end = i + 1
        if text[i].count('"') % 2:
            end = next((j + 1 for j in range(end, len(text)) if text[j].count('"') % 2), end)
        line, is_comment = " ".join(part.rstrip("\r\n") for part in text[i:end]), not is_row(text[i])
        line = re.sub(r'^(\s*"?)(#+|%+|!|//) ?', r"\1", line) if is_comment else line
        if not (BLANK.match(line) or _RULE.fullmatch(line)):
            titles.append(Line(i, line, dialect, is_comment, end - i))
        i = end
    return titles[::-1]


def _head_in_numbers(doubtful: list[Line], body: list[Line]) -> Line | None:
    for row in doubtful[:20]:
        has_gap = any(MISSING.fullmatch(cell) and not NUMBER.fullmatch(cell) for cell in row.cells[:40])
        if not has_gap and stands_apart(row, body[row is body[0] :]):
            return row
    return None


def _is_setting(row: Line, typical: Line) -> bool:
    return len(row.cells) == 2 and bool(row.cells[0]) and 0 in typical.numbers - row.numbers
