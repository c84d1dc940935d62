"""Finds the numeric block, and its names and units, among the first lines of a text file."""

import csv
import re
from collections import Counter
from dataclasses import dataclass
from itertools import dropwhile, takewhile

WHITESPACE = " "
COMMENT = re.compile(
    r"\s*\"?(#(?!(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|#{3,}(?=[,;\t]))(\"?[,;|\s]|$))|%|//)"
)
"""The start of a comment line. A spreadsheet's error values are cells, not comments."""
_BLANK = re.compile(r"[\s,;|\"\x1a]*$")
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|inf(inity)?|nan)", re.IGNORECASE)
_MISSING = re.compile(r"#.+|n/?a|null|none|err(or)?|overload|.*\d[.,]\d.*", re.IGNORECASE)
_UNIT = re.compile(
    r"[\[(].*[\])]|[munµμ]?(s|v|a|w|rad)|(second|volt|radian|degree|count)s?|sec|deg|°|[kmg]?hz|a\.?u\.?|arb.*|snu|-",
    re.IGNORECASE,
)
_KNOWN_NAME = re.compile(
    r"(x|quadrature|outcome|phase|angle|phi|theta|label|class)\W*([\[(].*)?", re.IGNORECASE
)


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str

    def cells(self, line: str) -> list[str]:
        """Without a comment sign in front, or empty cells at the end."""
        line = COMMENT.sub("", line, count=1) if COMMENT.match(line) else line
        if self.separator == WHITESPACE:  # a unit in brackets belongs to the name before it
            cells = [
                cell.strip('"')
                for cell in re.findall(r'"[^"]*"|[^\s\[(]+(?:\s*[\[(][^\])]*[\])])?|\S+', line)
            ]
        else:
            cells = [
                cell.strip()
                for cell in next(csv.reader([line], delimiter=self.separator, skipinitialspace=True), [])
            ]
        return list(dropwhile(lambda cell: not cell, cells[::-1]))[::-1]


@dataclass(frozen=True)
class Block:
    dialect: Dialect
    start: int
    """The number of lines above the data."""
    width: int
    names: list[str]
    units: list[str]
    preamble: list[str]


def holds_cells(line: str) -> bool:
    return not (_BLANK.match(line) or COMMENT.match(line))


def find_block(lines: list[str], skip: int, decimal: str | None) -> Block:
    content = [i for i in range(skip, len(lines)) if holds_cells(lines[i])]
    dialect = _dialect([lines[i].strip() for i in content], decimal)
    cells = {i: dialect.cells(lines[i]) for i in range(skip, len(lines)) if not _BLANK.match(lines[i])}
    numeric = {
        i: frozenset(j for j, cell in enumerate(row) if _NUMBER.fullmatch(cell)) for i, row in cells.items()
    }

    # The last lines with numbers show what a row of data looks like.
    last = list(takewhile(numeric.get, dropwhile(lambda i: not numeric[i], reversed(content))))[:200]
    if not last:
        raise ValueError(f"there are no rows of numbers in its first {len(lines)} lines")
    [(columns, _)] = Counter(numeric[i] for i in last).most_common(1)
    [(width, _)] = Counter(len(cells[i]) for i in last if numeric[i] == columns).most_common(1)
    start = next(i for i in content if numeric[i] >= columns)

    # Rows just above that hold some numbers are data with a bad cell. They must be reported, not skipped.
    def is_data(i: int) -> bool:
        return i in content and (
            bool(numeric[i] & columns) or all(_MISSING.fullmatch(cell) for cell in cells[i])
        )

    above = [i for i in reversed(cells) if i < start]
    doubtful = list(takewhile(is_data, above))
    titles = [i for i in above[len(doubtful) :] if i in content or len(cells[i]) == width]
    heads = list(takewhile(lambda i: len(cells[i]) >= width, titles))[:2]
    if (
        len(titles) > 1
        and len(cells[titles[1]]) >= width
        and all(_UNIT.fullmatch(c) for c in cells[titles[0]] if c)
    ):
        heads = titles[:2]  # a row of units, which may end early
    if len(heads) == 2 and not any(_UNIT.fullmatch(cell) for cell in cells[heads[0]]):
        named = [any(_KNOWN_NAME.fullmatch(cell) for cell in cells[i]) for i in heads]
        if named == [False, True]:
            doubtful += [heads[0]] * (heads[0] in content)
        heads = heads[1:] if named == [False, True] else heads[:1]
    start = min([start, *(i for n, i in enumerate(doubtful, 1) if heads or i == start - n)])

    names = cells[heads[-1]] if heads else []
    if (
        not heads
        and cells[start][-2:]
        and _counts_columns(cells[start])
        and start + 1 in cells
        and not _counts_columns(cells[start + 1])
    ):
        names, start = cells[start], start + 1  # as pandas heads a table that has no names
    width = max(width, min(len(names), max(len(cells[i]) for i in content if i >= start)))
    if dialect.separator == WHITESPACE and len(names) > width:
        names = []  # a title, or names with spaces in them: no word can be tied to a column
    units = cells[heads[0]] if len(heads) == 2 else []
    names, units = ((row + [""] * width)[:width] for row in (names, units))
    return Block(dialect, start, width, names, units, lines[:start])


def _counts_columns(cells: list[str]) -> bool:
    named = cells[1:] if not cells[0] else cells
    return len(cells) > 2 and named == [str(i) for i in range(len(named))]


def _dialect(lines: list[str], decimal: str | None) -> Dialect:
    rows = [line for line in lines if re.search(r"\d", line)][-200:]
    rows = rows[len(rows) // 2 :]

    def cells(separator: str) -> list[str]:
        return [cell for row in rows for cell in Dialect(separator, ".").cells(row) if cell]

    def numeric_share(separator: str) -> float:
        found = cells(separator)
        return sum(bool(_NUMBER.fullmatch(cell)) and cell[-1] != "," for cell in found) / max(len(found), 1)

    for separator in ";\t|":
        is_common = 2 * sum(separator in row for row in rows) > len(rows)
        pads_commas = separator == "\t" and any(cell.endswith(",") for cell in cells("\t"))
        if is_common and numeric_share(separator) and not pads_commas:
            break
    else:
        separator = max((",", WHITESPACE), key=numeric_share)
        if decimal == "," and '"' not in "".join(rows):
            separator = WHITESPACE
        elif (
            decimal is None
            and "," in "".join(rows)
            and all(re.fullmatch(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?", row) for row in rows)
        ):
            heading = [line for line in lines if not re.match(r"[+-]?\d", line)]
            if not heading:
                raise ValueError(
                    f"{rows[-1]!r} may be two columns or have a decimal comma: give decimal as '.' or ','"
                )
            separator = "," if "," in heading[-1] else ";"

    commas = [
        cell
        for line in lines[-200:]
        for cell in Dialect(separator, ".").cells(line)
        if "," in cell and _NUMBER.fullmatch(cell)
    ]
    if (
        decimal is None
        and commas
        and separator != ";"
        and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", c) for c in commas)
    ):
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands: give decimal as ',', or remove it"
        )
    points = sum("." in cell and bool(_NUMBER.fullmatch(cell)) for cell in cells(separator))
    return Dialect(separator, decimal or ("," if len(commas) > points else "."))
