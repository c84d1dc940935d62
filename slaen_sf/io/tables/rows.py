"""The rows of a text table, parsed by pandas. Each keeps its line number as its index."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf.io.tables.block import Block
from slaen_sf.io.tables.dialect import BLANK, COMMENT_MARKS, NUMBER, WHITESPACE, Line
from slaen_sf.io.tables.header import are_plain_names, are_units
from slaen_sf.io.units import unit_of

WIDE = 100
"""Beyond so many columns, pandas spends more time on each than on its cells."""
_SHORT = np.dtype("S8")
"""A label that fits compares as one integer, and needs no Python object."""
_NEW_TRACE = re.compile(r"\W*(name:|(lo[ _]?)?(angle|phase|theta|phi)\b[^:=]{0,10}[:=]\W*\d)", re.IGNORECASE)
"""A comment that heads the rows below it, as `# angle = 30` and Octave's `# name: x` do."""


@dataclass(frozen=True)
class Rows:
    content: Path | bytes
    encoding: str
    block: Block
    width: int
    """The cells in a line, with any empty ones at its end."""
    padded: bool
    """Whether spaces follow the separators, which slows pandas down."""
    lines: list[int] | None = None
    """The line of each row, if `content` is no longer the whole file."""

    def parse(self, labels: Mapping[int, int]) -> pd.DataFrame:
        """The columns in `labels` stay as typed. Each comes with the length of the longest label so far."""
        types = {i: _SHORT if n < _SHORT.itemsize else "category" for i, n in labels.items()}
        frame = self._parsed(types)
        for index in labels:
            column = _as_typed(frame[index])
            frame[index] = self.typed(index) if column is None else column
        return frame

    def typed(self, index: int) -> pd.Series:
        return self._parsed(str, only=[index])[index]

    def _parsed(self, dtype: Any, only: list[int] | None = None) -> pd.DataFrame:
        dialect, start = self.block.dialect, self.block.start
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                self.content if isinstance(self.content, Path) else io.BytesIO(self.content),
                encoding=self.encoding,
                compression=None,
                sep=r"\s+" if dialect.separator == WHITESPACE else dialect.separator,
                decimal=dialect.decimal,
                skiprows=0 if self.lines else start,
                skipinitialspace=self.padded,
                skip_blank_lines=False,
                names=range(max(len(self.block.names), self.width)),
                usecols=only,
                dtype=dtype or None,
                keep_default_na=False,
                na_values=[""],
            )
        if self.lines and len(frame) != len(self.lines):
            raise ValueError("a quotation mark is not closed on its line")
        frame.index = pd.Index(np.array(self.lines)) if self.lines else pd.RangeIndex(len(frame)) + start + 1
        return frame.copy() if frame.shape[1] > WIDE else frame  # a copy joins the columns into one array


def _as_typed(column: pd.Series) -> pd.Categorical | None:
    """None if the text may be lost. pandas turns categories into numbers if it can, and so 01 into 1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array if isinstance(column.cat.categories.dtype, pd.StringDtype) else None
    codes, keys = pd.factorize(np.ascontiguousarray(column, _SHORT).view(np.uint64), size_hint=100)
    cells = keys.view(_SHORT).tolist()
    if max(map(len, cells)) == _SHORT.itemsize:
        return None
    found = pd.Categorical.from_codes(codes, [cell.decode() for cell in cells], validate=False)
    return found.remove_categories("") if b"" in cells else found


def whole_file(content: Path | bytes, encoding: str, block: Block, head: list[str]) -> Rows:
    sample = "".join(head[block.start :])
    padded = any(f" {end}" in sample for end in '"\r\n')
    return Rows(content, encoding, block, block.dialect.width(head[block.start]), padded)


def parse_if_tidy(rows: Rows, head: list[str], labels: Mapping[int, int]) -> pd.DataFrame | None:
    """A whole file at pandas' full speed, or None if comments or bad cells stand between its rows."""
    # pandas miscounts the lines to skip after an open quotation mark, and where a bare CR ends them.
    if any(line.count('"') % 2 or line.endswith("\r") for line in head):
        return None
    try:
        frame = rows.parse(labels)
    except pd.errors.ParserError, UnicodeError:
        return None
    numeric = rows.block.numeric.difference(labels)
    text = {i for i, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"}
    if not numeric or text & numeric or any(i >= len(rows.block.names) for i in text):
        return None
    for index in text:
        cells = _joined(frame[index])
        if "\n" in cells or (index == 0 and _has_comment(cells)):
            return None
    return frame.dropna(how="all") if frame[min(numeric)].hasnans else frame


def _joined(column: pd.Series) -> str:
    """Its cells, each after a NUL. One search of this is far quicker than one for each cell."""
    if isinstance(column.dtype, pd.StringDtype):
        return "\0" + column.str.cat(sep="\0")
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.unique()
    return "".join(f"\0{cell}" for cell in cells)


def _has_comment(cells: str) -> bool:
    marks = [mark for mark in (*COMMENT_MARKS, "\x1a") if mark in cells]
    return bool(marks and re.search(rf"\0\s*({'|'.join(marks)})", cells))


def line_by_line(lines: list[str], block: Block) -> tuple[Rows, list[int]]:
    """The rows alone, and the line numbers of the comments and the repeated headers between them."""
    rows: dict[int, str] = {}
    comments, separator = [], block.dialect.separator
    above = {line.strip() for line in lines[: block.start]}
    numbered = enumerate(lines[block.start :], block.start + 1)
    for number, line in numbered:
        if line[0] not in "-0123456789":
            if BLANK.match(line):
                continue
            is_repeated = line.strip() in above and not Line(0, line, block.dialect).numbers
            if rows and line.strip() not in above and _heads_other_rows(line, block):
                _refuse_if_rows_follow(lines[number:], number, block)
            if is_repeated or not block.is_row(line):
                comments.append(number)
                continue
        if '"' in line:
            line = _with_its_other_lines(line, number, numbered, block)
        rows[number] = line.rstrip().rstrip(separator)
    if separator == WHITESPACE:
        width = max(map(len, map(str.split, rows.values())))
    else:
        width = max(map(str.count, rows.values(), repeat(separator))) + 1
    text = "\n".join(rows.values())
    return Rows(text.encode(), "utf-8", block, width, " " in text, list(rows)), comments


def _heads_other_rows(line: str, block: Block) -> bool:
    if not block.is_row(line) and _NEW_TRACE.match(line):
        return True
    if any(map(NUMBER.fullmatch, cells := block.dialect.cells(line.lstrip("#%!/ ")))):
        return False
    is_units = are_units(cells) and any(map(unit_of, cells))
    return len(cells) == len(block.names) and (is_units or all(are_plain_names([cell]) for cell in cells))


def _refuse_if_rows_follow(below: list[str], number: int, block: Block) -> None:
    if any(map(block.is_row, below)):
        raise ValueError(
            f"line {number} heads other rows than those above it, perhaps with another unit or angle: "
            "save each part as a file of its own"
        )


def _with_its_other_lines(line: str, number: int, below: Iterator[tuple[int, str]], block: Block) -> str:
    """A quoted cell may run on, but not into a line that is a whole row itself."""
    while line.count('"') % 2 and re.search(r'(^|[,;|\s])"[^"]*$', line):
        _, more = next(below, (0, ""))
        numbers = len(Line(0, more, block.dialect).numbers)
        if not more or (numbers >= len(block.numeric) and block.dialect.width(more) >= len(block.names)):
            raise ValueError(f"a quotation mark is not closed on line {number}")
        line = f"{line.rstrip()} {more}"
    return line
