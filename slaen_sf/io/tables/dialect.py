"""How a text file separates its cells, writes its numbers and marks its comments."""

import csv
import re
from dataclasses import dataclass
from itertools import takewhile

WHITESPACE = " "
NUMBER = re.compile(
    r"[+\-\N{MINUS SIGN}]?((\d+[.,]?\d*|[.,]\d+)(e[+\-\N{MINUS SIGN}]?\d+)?|inf(inity)?|nan)", re.IGNORECASE
)
MISSING = re.compile(r"#.+|n/?a|nan|null|none|err(or)?|overload|.*\d[.,]\d.*", re.IGNORECASE)
"""What stands in the place of a number in a row of data."""
COMMENT_MARKS = "#", "%", "!", "//", "```"
_ERROR_VALUE = r"#(N/A|DIV/0!|VALUE!|NUM!|REF!|NAME\?|NULL!|#{3,}(?=[,;\t]))(\"?[,;|\s]|$)"
COMMENT = re.compile(rf"\s*\"?(?!{_ERROR_VALUE})({'|'.join(COMMENT_MARKS)})")
"""The start of a comment line. A spreadsheet's error values are cells, not comments."""
BLANK = re.compile(r"[\s,;|\"\x1a]*$")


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
            cells = [cell.strip() for cell in line.split(self.separator)]
        while cells and not cells[-1]:
            cells.pop()
        return cells

    def numbers(self, line: str) -> frozenset[int]:
        """The cells that hold one."""
        return frozenset(i for i, cell in enumerate(self.cells(line)) if NUMBER.fullmatch(cell))

    def width(self, line: str) -> int:
        """At least the number of cells, empty ones included."""
        return len(line.split(None if self.separator == WHITESPACE else self.separator))


def holds_cells(line: str) -> bool:
    return not (BLANK.match(line) or COMMENT.match(line))


def find_dialect(lines: list[str], decimal: str | None, separator: str | None) -> Dialect:
    rows = [line for line in lines if holds_cells(line)]
    if not any(re.search(r"\d[.,]\d", row) for row in rows):  # the rows may all have labels such as #1
        last_comments = takewhile(lambda line: not holds_cells(line), reversed(lines))
        if len(marked := list(filter(COMMENT.match, last_comments))) > 2 * len(rows):
            rows += marked[::-1]
    rows = [row.strip() if len(row) < 2000 else re.sub(r"[,;|\s]+[^;|\s,]*$", "", row[:2000]) for row in rows]
    numeric = [row for row in rows if re.search(r"\d", row)][-200:]
    numeric = numeric[len(numeric) // 2 :]
    separator = separator or _separator(rows, numeric, decimal)

    commas = [cell for cell in _cells(rows[-200:], separator) if "," in cell and NUMBER.fullmatch(cell)]
    thousands = commas and all(re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", cell) for cell in commas)
    if decimal is None and separator != ";" and thousands:
        raise ValueError(
            f"the comma in {commas[0]!r} may mark decimals or thousands: give decimal as ',', or remove it"
        )
    points = sum("." in cell and bool(NUMBER.fullmatch(cell)) for cell in _cells(numeric, separator))
    return Dialect(separator, decimal or ("," if len(commas) > points else "."))


def _cells(rows: list[str], separator: str) -> list[str]:
    return [cell for row in rows for cell in Dialect(separator, ".").cells(row) if cell]


def _separator(lines: list[str], rows: list[str], decimal: str | None) -> str:
    def numeric_share(separator: str) -> float:
        cells = _cells(rows, separator)
        return sum(bool(NUMBER.fullmatch(cell)) and cell[-1] != "," for cell in cells) / max(len(cells), 1)

    for separator in ";\t|":
        is_common = 2 * sum(separator in row for row in rows) > len(rows)
        pads_commas = separator == "\t" and any(cell.endswith(",") for cell in _cells(rows, "\t"))
        if is_common and numeric_share(separator) and not pads_commas:
            return separator
    if decimal == "," and '"' not in "".join(rows):
        return WHITESPACE
    one_comma = "," in "".join(rows) and all(re.fullmatch(r"[+-]?\d+(,\d+([eE][+-]?\d+)?)?", r) for r in rows)
    if decimal is None and one_comma:
        heading = [line for line in lines if not re.match(r"[+-]?\d", line)]
        if not heading:
            raise ValueError(
                f"{rows[-1]!r} may be two columns or have a decimal comma: give decimal as '.' or ','"
            )
        return "," if "," in heading[-1] else ";"
    return max((",", WHITESPACE), key=numeric_share)
