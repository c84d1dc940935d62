"""The rows of a text table, parsed by pandas. Each keeps its line number as its index."""

import io
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf.io.tables.block import Block
from slaen_sf.io.tables.dialect import BLANK, COMMENT_MARKS, WHITESPACE

_SHORT = np.dtype("S8")
"""A label that fits compares as one integer, and needs no Python object."""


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
        frame = self._parsed({i: _SHORT if n < _SHORT.itemsize else "category" for i, n in labels.items()})
        for index in labels:
            column = _as_typed(frame[index])
            frame[index] = self.typed(index) if column is None else column
        return frame

    def typed(self, index: int) -> pd.Series:
        return self._parsed(dtype={index: str})[index]

    def _parsed(self, dtype: dict[int, Any]) -> pd.DataFrame:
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
                dtype=dtype,
                keep_default_na=False,
                na_values=[""],
            )
        if self.lines and len(frame) != len(self.lines):
            raise ValueError("a quotation mark is not closed on its line")
        return frame.set_axis(self.lines or pd.RangeIndex(len(frame)) + start + 1)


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
    padded = any(re.search(r' ["\r\n]', line) for line in head[block.start :])
    return Rows(content, encoding, block, block.dialect.width(head[block.start]), padded)


def parse_if_tidy(rows: Rows, head: list[str], labels: Mapping[int, int]) -> pd.DataFrame | None:
    """A whole file at pandas' full speed, or None if comments or bad cells stand between its rows."""
    # pandas miscounts the lines to skip after an open quotation mark, and where a bare CR ends them.
    if any(line.count('"') % 2 or line.endswith("\r") for line in head):
        return None
    try:
        frame = rows.parse(labels)
    except (pd.errors.ParserError, UnicodeError):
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
    """The rows alone, and the line numbers of the comments between them."""
    rows, comments = {}, []
    numbered = enumerate(lines[block.start :], block.start + 1)
    for number, line in numbered:
        if line[0].isdigit() or block.is_row(line):
            line = _with_its_other_lines(line, number, numbered, block) if '"' in line else line
            rows[number] = line.rstrip().rstrip(block.dialect.separator)
        elif not BLANK.match(line):
            comments.append(number)
    width = max(map(block.dialect.width, rows.values()))
    return Rows("\n".join(rows.values()).encode(), "utf-8", block, width, True, list(rows)), comments


def _with_its_other_lines(line: str, number: int, below: Iterator[tuple[int, str]], block: Block) -> str:
    """A quoted cell may run on, but not into a line that is a whole row itself."""
    while line.count('"') % 2 and re.search(r'(^|[,;|\s])"[^"]*$', line):
        _, more = next(below, (0, ""))
        numbers = len(block.dialect.numbers(more))
        if not more or (numbers >= len(block.numeric) and block.dialect.width(more) >= len(block.names)):
            raise ValueError(f"a quotation mark is not closed on line {number}")
        line = f"{line.rstrip()} {more}"
    return line
