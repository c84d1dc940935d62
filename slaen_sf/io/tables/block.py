"""Finds the rows of data, and their names and units, among the first lines of a text file."""

import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, takewhile

from slaen_sf.io.tables.dialect import BLANK, COMMENT, MISSING, NUMBER, TAG, WHITESPACE, Dialect, holds_cells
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
    tagged_width: int | None
    """If the first column holds labels, a line like `#1,...` with this many cells is a row."""
    unused: list[int]
    """The lines above the data that give neither names nor units, from 1."""

    def is_row(self, line: str) -> bool:
        return holds_cells(line) or _is_tagged_row(line, self.dialect, self.tagged_width)


def find_block(lines: list[str], dialect: Dialect, skip: int, header: bool | None) -> Block:
    tagged_width = _tagged_width(lines[skip:], dialect)
    cells, content = {}, []
    for i, line in enumerate(lines[skip:], skip):
        if holds_cells(line) or _is_tagged_row(line, dialect, tagged_width):
            cells[i] = dialect.cells(line)
            content.append(i)
        elif not BLANK.match(line):  # a header may stand in a comment
            cells[i] = dialect.cells(re.sub(r'^(\s*"?)(#+|%+|//) ?', r"\1", line))
    numeric = {i: frozenset(j for j, cell in enumerate(cells[i]) if NUMBER.fullmatch(cell)) for i in content}

    # The last lines with numbers show what a row of data looks like.
    last = list(takewhile(numeric.get, dropwhile(lambda i: not numeric[i], reversed(content))))[:200]
    if not last:
        raise ValueError(f"there are no rows of numbers in its first {len(lines)} lines")
    [(columns, _)] = Counter(numeric[i] for i in last).most_common(1)
    [(width, _)] = Counter(len(cells[i]) for i in last if numeric[i] == columns).most_common(1)
    first = next(
        (
            i
            for i, following in zip(content, [*content[1:], None], strict=True)
            if numeric[i] >= columns and not (following and _are_units(cells[following]))
        ),
        last[-1],
    )

    # Rows just above that hold some numbers are data with a bad cell. They must be reported, not skipped.
    def is_data(i: int) -> bool:
        return i in numeric and bool(numeric[i] & columns or all(map(MISSING.fullmatch, cells[i])))

    above = [i for i in reversed(cells) if i < first]
    top = [first, *takewhile(is_data, above)]
    widths = width, max(width, dialect.width(lines[first]))  # the last columns may be empty
    titles = [i for i in above[len(top) - 1 :] if i in numeric or len(cells[i]) in widths]
    rows = [cells[i] for i in content if i >= first]
    heads, names, start = _heads(titles, cells, width), None, top[-1]
    if len(heads) == 2 and not _hold_a_unit(cells[heads[0]]):
        named = [any(map(_KNOWN_NAME.fullmatch, cells[i])) for i in heads]
        if named == [False, True] and heads[0] in numeric:
            start = heads[0]
        heads = heads[1:] if named == [False, True] else heads[:1]
    elif not heads:
        start = min(i for n, i in enumerate(top) if i == first - n)
        if titles and len(cells[titles[0]]) == width - 1:
            names = _short_header(lines[titles[0]], lines[first], cells[titles[0]], rows, dialect)
            heads, start = (titles[:1], top[-1]) if names else (heads, start)

    def is_header(i: int) -> bool:
        if i == first:
            return stands_apart(cells[i], rows[1:])
        return not any(MISSING.fullmatch(c) and not NUMBER.fullmatch(c) for c in cells[i]) and stands_apart(
            cells[i], rows
        )

    head = top[-1] if header else None if header is False else next(filter(is_header, top[:20]), None)
    if head is not None:
        is_setting = len(cells[head]) == 2 and 0 in columns - numeric[head] and cells[head][0] and not header
        if heads and header is None and not is_setting:
            raise ValueError(
                f"line {head + 1} may be a second header or the first row: give header as True or False"
            )
        heads, names, start = [] if is_setting else [head], None, head + 1
        if start > content[-1]:
            raise ValueError("there are no rows of numbers below its header")
        start = next(i for i in content if i >= start)

    names = names or (cells[heads[-1]] if heads else [])
    if dialect.separator == WHITESPACE and len(names) > width:
        heads, names = [], []  # a title, or names with spaces in them: no word can be tied to a column
    width = max(width, len(names))
    units = cells[heads[0]] if len(heads) == 2 else []
    names, units = ((row + [""] * width)[:width] for row in (names, units))
    unused = [i + 1 for i in range(start) if i not in heads and not BLANK.match(lines[i])]
    return Block(dialect, start, names, units, columns, tagged_width, unused)


def _heads(titles: list[int], cells: dict[int, list[str]], width: int) -> list[int]:
    """Of the lines above the data, from the nearest up, the one or two that span the table."""
    if len(titles) > 1 and len(cells[titles[1]]) >= width and _are_units(cells[titles[0]]):
        return titles[:2]  # a row of units may end early
    return list(takewhile(lambda i: len(cells[i]) >= width, titles))[:2]


def _is_unit(cell: str) -> bool:
    return bool(re.fullmatch(r"[\[(].*[\])]|-|°.|%", cell) or unit_of(cell))


def _are_units(cells: list[str]) -> bool:
    return all(_is_unit(cell) for cell in cells if cell)


def _hold_a_unit(cells: list[str]) -> bool:
    """Among other words, A and W are names."""
    return _are_units(cells) or any(_is_unit(cell) for cell in cells[:40] if cell.lower() not in ("a", "w"))


def _short_header(
    line: str, first_row: str, names: list[str], rows: list[list[str]], dialect: Dialect
) -> list[str] | None:
    """One name too few: R writes none above its row names, and a last name may be empty."""
    end = dialect.separator
    if len(names) > 1 and line.rstrip("\r\n").endswith(end) and not first_row.rstrip("\r\n").endswith(end):
        return names
    firsts = [row[0] for row in rows]
    are_row_names = first_row.startswith('"') or (len(names) > 1 and all(map(str.isdecimal, firsts)))
    quoted_alike = line.startswith('"') == first_row.startswith('"')
    return ["", *names] if are_row_names and quoted_alike and len(set(firsts)) == len(firsts) else None


def _is_tagged_row(line: str, dialect: Dialect, width: int | None) -> bool:
    if not (width and TAG.match(line)):
        return False
    cells = dialect.cells(line)
    return len(cells) == width and any(map(NUMBER.fullmatch, cells[1:]))


def _tagged_width(lines: list[str], dialect: Dialect) -> int | None:
    """None if the first column holds measurements or a count, so that a # before it switches the row off."""
    rows = [dialect.cells(line) for line in lines if TAG.match(line) or not COMMENT.match(line)]
    rows = [row for row in rows if any(map(NUMBER.fullmatch, row[1:]))]
    numbers = [row[0] for row in rows if NUMBER.fullmatch(row[0])]
    is_measured = len(set(numbers)) > max(2, len(numbers) / 2) or any(
        re.search(r"[.,]\d*[1-9]", number) for number in numbers
    )
    return None if is_measured or not rows else Counter(map(len, rows[-200:])).most_common(1)[0][0]
