"""How a text file separates its cells, writes its numbers and marks its comments."""

import csv
import re
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile, zip_longest

WHITESPACE = " "
"""The separator that stands for any run of spaces and tabs."""
NUMBER = re.compile(
    r"[+\-\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[+\-\N{MINUS SIGN}]?\d+)?|inf(inity)?|nan)", re.IGNORECASE
)
MISSING = re.compile(r"#.+|n/?a|nan|null|none|err(or)?|overload|.*\d[.,]\d.*", re.IGNORECASE)
"""What stands in the place of a number in a row of data."""
STAMP = re.compile(r"\d{1,4}([-/.])\d{1,2}\1\d|\d{1,2}:\d\d")
"""The start of a date or a time."""
FRACTION = re.compile(r"[.,]\d*[1-9]")
"""What a number has unless it is whole."""
COMMENT_MARKS = "#", "%", "!", "//", "```"
_ERROR_VALUE = r"#(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|#{3,}(?=[,;\t]))(\"?[,;|\s]|$)"
COMMENT = re.compile(rf"\s*\"?(?!{_ERROR_VALUE})({'|'.join(COMMENT_MARKS)})")
"""The start of a comment line. A spreadsheet's error values are cells, not comments."""
BLANK = re.compile(r"[\s,;|\"\x1a]*$")
"""A line without a cell. DOS ended its files with the character 1a."""

_SPACED_CELL = re.compile(r'"[^"]*"|[^\s\[(]+(?:\s*[\[(][^\])]*[\])])?|\S+')
"""A cell between spaces. A unit in brackets belongs to the name before it."""
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
"""A number such as 1,234, whose mark may separate thousands."""
_BELOW_THOUSAND = re.compile(r"[+-]?\d{0,3}")
_ONE_COMMA = re.compile(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?")
_SURE_DECIMAL_COMMA = re.compile(r"-0,|[+-]?(0|[1-9]\d*),(0\d|\d+[eE])")
"""No whole number is written as -0, as 05 or with an exponent."""
_SAMPLE_ROWS = 120
_SAMPLE_CHARACTERS = 300
"""So many of the last rows, and so much of each, show the dialect."""
_ROWS_FOR_THOUSANDS = 10
"""In fewer rows, 1.234 beside 987 is more likely chance than a separator of thousands."""
_ROWS_FOR_DECIMAL_COMMA = 30
"""Among so many numbers with a decimal comma, one would start its decimals with a 0 in 24 files of 25."""


@dataclass(frozen=True)
class Dialect:
    """The separator between cells, and the decimal mark."""

    separator: str
    decimal: str = "."

    def cells(self, line: str) -> list[str]:
        """The cells of a line, without quotes, padding, or empty ones at the end."""
        if self.separator == WHITESPACE:
            cells = [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
        elif '"' in line:
            reader = csv.reader([line], delimiter=self.separator, skipinitialspace=True)
            cells = [cell.strip() for cell in next(reader, [])]
        else:
            cells = list(map(str.strip, line.split(self.separator)))
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def width(self, line: str) -> int:
        """At least the number of cells in a line, empty ones included."""
        return len(line.split()) if self.separator == WHITESPACE else line.count(self.separator) + 1


@dataclass(eq=False)
class Line:
    """One line of a file. It is split into cells only if it is looked at.

    Attributes:
        index: its place in the file, from 0.
        text: without the line's end, and without the mark if it `is_comment`.
        height: the lines of the file that it takes, which are several if a quoted cell runs on.
    """

    index: int
    text: str
    dialect: Dialect
    is_comment: bool = False
    height: int = 1

    @cached_property
    def cells(self) -> list[str]:
        return self.dialect.cells(self.text)

    @cached_property
    def numeric(self) -> frozenset[int]:
        """The columns in which it has a number."""
        return frozenset(column for column, cell in enumerate(self.cells) if NUMBER.fullmatch(cell))

    def cell(self, column: int) -> str:
        """The cell in that column, which is empty past the end of the line."""
        return self.cells[column] if column < len(self.cells) else ""


def holds_cells(line: str) -> bool:
    """Whether a line is neither blank nor marked as a comment."""
    return line[:1].isdigit() or not (BLANK.match(line) or COMMENT.match(line))


def has_numbers(cells: list[str]) -> bool:
    """Whether any of the cells is a number."""
    return any(map(NUMBER.fullmatch, cells))


def find_dialect(lines: list[str], decimal: str | None, separator: str | None) -> Dialect:
    """The dialect of the last of these lines, which are surely rows. What is given as None is found."""
    rows = [line for line in lines if holds_cells(line)]
    if not any(re.search(r"\d[.,]\d", row) for row in rows):  # the rows may all have labels such as #1
        last_lines = takewhile(lambda line: not holds_cells(line), reversed(lines))
        marked = list(filter(COMMENT.match, last_lines))
        if len(marked) > 2 * len(rows):
            rows += reversed(marked)
    header = next((row for row in reversed(rows) if row.lstrip(" +-")[:1] not in "0123456789"), None)
    sample = [_start_of(row) for row in rows[-_SAMPLE_ROWS:] if re.search(r"\d", row)]
    body = sample[len(sample) // 2 :]  # in a short file, settings may fill the upper half
    separator = separator or _separator(header, body, decimal)
    return Dialect(separator, decimal or _decimal_mark(sample, body, separator))


def _start_of(row: str) -> str:
    """The first whole cells of a row."""
    if len(row) < _SAMPLE_CHARACTERS:
        return row.strip(" ")
    return re.sub(r"[,;|\s]+[^;|\s,]*$", "", row[:_SAMPLE_CHARACTERS])


def _cells(rows: list[str], separator: str) -> list[str]:
    return [cell for row in rows for cell in Dialect(separator).cells(row) if cell]


def _separator(header: str | None, rows: list[str], decimal: str | None) -> str:
    """A separator that no number contains if most rows have it, and else a comma or spaces."""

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
        return ";" if _is_decimal_comma(header, rows) else ","
    return max((",", WHITESPACE), key=numeric_share) if " " in text or "\t" in text else ","


def _is_decimal_comma(header: str | None, rows: list[str]) -> bool:
    """Whether rows such as 3,14 are one column rather than two."""
    if any(map(_SURE_DECIMAL_COMMA.match, rows)):
        return True
    if header and "," in header:
        return False
    if header and len(rows) < _ROWS_FOR_DECIMAL_COMMA:
        return True
    raise ValueError(f"{rows[-1]!r} may be two columns or have a decimal comma: give decimal as '.' or ','")


def _decimal_mark(sample: list[str], body: list[str], separator: str) -> str:
    """The commoner of point and comma. A mark that may as well separate thousands is refused."""
    with_comma = [cell for cell in _cells(sample, separator) if "," in cell and NUMBER.fullmatch(cell)]
    with_point = [cell for cell in _cells(body, separator) if "." in cell and NUMBER.fullmatch(cell)]

    # Semicolons announce decimal commas. There, and for points, doubt takes a column with both 1.234 and 987.
    doubtful = with_comma if separator != ";" and all(map(_GROUPED.fullmatch, with_comma)) else []
    if separator != "," and len(body) >= _ROWS_FOR_THOUSANDS:
        for column in zip_longest(*map(Dialect(separator).cells, body), fillvalue=""):
            others = [cell for cell in column if not _GROUPED.fullmatch(cell)]
            if any(others) and all(map(_BELOW_THOUSAND.fullmatch, others)):
                doubtful = doubtful or list(filter(_GROUPED.fullmatch, column))
    if doubtful:
        mark = "," if "," in doubtful[0] else "."
        raise ValueError(
            f"the {mark!r} in {doubtful[0]!r} may mark decimals or thousands: give decimal as {mark!r}, "
            "or remove it"
        )
    return "," if len(with_comma) > len(with_point) else "."
