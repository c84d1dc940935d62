"""How a text file separates its cells, writes its numbers and marks its comments."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, zip_longest

WHITESPACE = " "
NUMBER = re.compile(
    r"[+\-\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[+\-\N{MINUS SIGN}]?\d+)?|inf(inity)?|nan)", re.IGNORECASE
)
MISSING = re.compile(r"#.+|n/?a|nan|null|none|err(or)?|overload|.*\d[.,]\d.*", re.IGNORECASE)
"""What stands in the place of a number in a row of data."""
STAMP = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d|\d{1,2}:\d\d")
"""The start of a date or a time."""
COMMENT_MARKS = "#", "%", "!", "//", "```"
_ERROR_VALUE = r"#(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|#{3,}(?=[,;\t]))(\"?[,;|\s]|$)"
COMMENT = re.compile(rf"\s*\"?(?!{_ERROR_VALUE})({'|'.join(COMMENT_MARKS)})")
"""The start of a comment line. A spreadsheet's error values are cells, not comments."""
BLANK = re.compile(r"[\s,;|\"\x1a]*$")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_ONE_COMMA = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?")


@dataclass(frozen=True)
class Dialect:
    separator: str
    decimal: str

    def cells(self, line: str) -> list[str]:
        """Without empty cells at the end."""
        if self.separator == WHITESPACE:  # a unit in brackets belongs to the name before it
            found = re.findall(r'"[^"]*"|[^\s\[(]+(?:\s*[\[(][^\])]*[\])])?|\S+', line)
            cells = [cell.strip('"') for cell in found]
        elif '"' in line:
            reader = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
        else:
            cells = list(map(str.strip, line.split(self.separator)))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def width(self, line: str) -> int:
        """At least the number of cells, empty ones included."""
        return len(line.split()) if self.separator == WHITESPACE else line.count(self.separator) + 1


@dataclass(eq=False)
class Line:
    """One line of a file. It is split only if it is looked at."""

    index: int
    text: str
    dialect: Dialect
    is_comment: bool = False
    height: int = 1
    """The lines that it takes, if a quoted cell runs on."""

    @cached_property
    def cells(self) -> list[str]:
        return self.dialect.cells(self.text)

    @cached_property
    def numbers(self) -> frozenset[int]:
        """The cells that hold one."""
        return frozenset(i for i, cell in enumerate(self.cells) if NUMBER.fullmatch(cell))

    def cell(self, index: int) -> str:
        return self.cells[index] if index < len(self.cells) else ""


def holds_cells(line: str) -> bool:
    return line[:1].isdigit() or not (BLANK.match(line) or COMMENT.match(line))


def find_dialect(lines: list[str], decimal: str | None, separator: str | None) -> Dialect:
    rows = [line for line in lines if holds_cells(line)]
    if not any(re.search(r"\d[.,]\d", row) for row in rows):  # the rows may all have labels such as #1
        last_comments = takewhile(lambda line: not holds_cells(line), reversed(lines))
        if len(marked := list(filter(COMMENT.match, last_comments))) > 2 * len(rows):
            rows += marked[::-1]
    heading = [row for row in rows if row.lstrip(" +-")[:1] not in "0123456789"][-1:]
    rows = [_start_of(row) for row in rows[-120:]]
    numeric = [row for row in rows if re.search(r"\d", row)]
    numeric = numeric[len(numeric) // 2 :]
    separator = separator or _separator(heading, numeric, decimal)

    cells = [Dialect(separator, ".").cells(row) for row in rows]
    commas = [cell for row in cells for cell in row if "," in cell and NUMBER.fullmatch(cell)]
    if decimal is None:
        _refuse_thousands(cells[-len(numeric) :], commas, separator)
    points = (cell for cell in _cells(numeric, separator) if "." in cell and NUMBER.fullmatch(cell))
    return Dialect(separator, decimal or ("," if commas and len(commas) > len(list(points)) else "."))


def _start_of(row: str) -> str:
    """Enough of it to show the dialect."""
    return row.strip(" \r\n") if len(row) < 300 else re.sub(r"[,;|\s]+[^;|\s,]*$", "", row[:300])


def _cells(rows: list[str], separator: str) -> list[str]:
    return [cell for row in rows for cell in Dialect(separator, ".").cells(row) if cell]


def _refuse_thousands(rows: list[list[str]], commas: list[str], separator: str) -> None:
    """As in 1,234. After semicolons, and for a point, it takes a column that mixes 1.234 with 987."""
    doubtful = commas if separator != ";" and all(map(_GROUPED.fullmatch, commas)) else []
    for column in zip_longest(*rows, fillvalue="") if separator != "," and len(rows) >= 10 else ():
        if all(_GROUPED.fullmatch(cell) or re.fullmatch(r"[+-]?\d{0,3}", cell) for cell in column):
            grouped = list(filter(_GROUPED.fullmatch, column))
            doubtful = doubtful or grouped * (len(grouped) < sum(map(bool, column)))
    if doubtful:
        mark = doubtful[0][-4]
        raise ValueError(
            f"the {mark!r} in {doubtful[0]!r} may mark decimals or thousands: give decimal as {mark!r}, "
            "or remove it"
        )


def _separator(heading: list[str], rows: list[str], decimal: str | None) -> str:
    def numeric_share(separator: str) -> float:
        cells = _cells(rows, separator)
        return sum(bool(NUMBER.fullmatch(cell)) and cell[-1] != "," for cell in cells) / max(len(cells), 1)

    for separator in ";\t|":
        if 2 * sum(separator in row for row in rows) > len(rows) and numeric_share(separator):
            pads_commas = separator == "\t" and any(cell.endswith(",") for cell in _cells(rows, "\t"))
            if not pads_commas:
                return separator
    text = "".join(rows)
    if decimal == "," and '"' not in text:
        return WHITESPACE
    if decimal is None and "," in text and all(map(_ONE_COMMA.fullmatch, rows)):
        return _beside_one_comma(heading, rows)
    return max((",", WHITESPACE), key=numeric_share) if " " in text or "\t" in text else ","


def _beside_one_comma(heading: list[str], rows: list[str]) -> str:
    """Rows such as 3,14 are one column or two. No whole number is written as 05 or -0."""
    if any(re.match(r"-0,|[+-]?(0|[1-9]\d*),(0\d|\d+[eE])", row) for row in rows):
        return ";"
    if heading and "," in heading[0]:
        return ","
    if heading and len(rows) < 30:  # among more, some would show it
        return ";"
    raise ValueError(f"{rows[-1]!r} may be two columns or have a decimal comma: give decimal as '.' or ','")
