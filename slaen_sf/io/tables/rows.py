"""The rows of a text table, parsed by pandas. Each keeps its line number as its index."""

import io
import mmap
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf.arrays import Indices
from slaen_sf.io.tables.block import Block
from slaen_sf.io.tables.dialect import COMMENT, COMMENT_MARKS, WHITESPACE
from slaen_sf.io.tables.unpacking import Content, opened

WIDE = 100
"""Beyond so many columns, pandas spends more time on each than on its cells."""
_MOST_COMMENTS = 20_000
"""With more marks than these, the sieve is quicker than a look at each."""
_CACHED_BYTES = 2**18
"""So much of a file stays in the processor's cache while it is searched for one mark after the other."""
_SHORT_LABEL = np.dtype("S8")
"""A label that fits compares as one integer, and needs no Python object."""


@dataclass(frozen=True)
class Rows:
    """Text that pandas can parse, as often as it is asked to.

    Attributes:
        content: a whole file, or its rows alone.
        encoding: that of `content`.
        block: how the rows are written.
        width: the cells in a line, with any empty ones at its end.
        is_padded: whether spaces around the cells must be skipped, which slows pandas down.
        lines: the line of each row, if `content` has the rows alone.
        comments: the lines between the rows that are comments.
    """

    content: Content
    encoding: str
    block: Block
    width: int
    is_padded: bool
    lines: Indices | None = None
    comments: Sequence[int] = ()

    def parse(self, labels: Mapping[int, int]) -> pd.DataFrame:
        """All cells. The columns in `labels` stay as typed, and each comes with its longest label so far."""
        types = {
            column: _SHORT_LABEL if length < _SHORT_LABEL.itemsize else "category"
            for column, length in labels.items()
        }
        frame = self._parsed(types)
        for column in labels:
            kept = _as_typed(frame[column])
            frame[column] = self.typed(column) if kept is None else kept
        return frame

    def typed(self, column: int) -> pd.Series:
        """One column as text."""
        return self._parsed(str, only=[column])[column]

    def _skipped(self) -> int | list[int]:
        """The lines that pandas passes over: a number of them at the top, or each by its index from 0."""
        if self.lines is not None:
            return 0
        if not self.comments:
            return self.block.start
        return [*range(self.block.start), *(line - 1 for line in self.comments)]

    def _parsed(self, dtype: Any, only: list[int] | None = None) -> pd.DataFrame:
        dialect = self.block.dialect
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            frame = pd.read_csv(
                self.content if isinstance(self.content, Path) else io.BytesIO(self.content),
                encoding=self.encoding,
                compression=None,
                sep=r"\s+" if dialect.separator == WHITESPACE else dialect.separator,
                decimal=dialect.decimal,
                skiprows=self._skipped(),
                skipinitialspace=self.is_padded,
                skip_blank_lines=False,
                names=range(max(len(self.block.names), self.width)),
                usecols=only,
                dtype=dtype or None,
                keep_default_na=False,
                na_values=[""],
            )
        if self.lines is None:
            first = self.block.start + 1
            index = pd.RangeIndex(first, first + len(frame) + len(self.comments))
            frame.index = index.delete([line - first for line in self.comments]) if self.comments else index
        elif len(frame) == len(self.lines):
            frame.index = pd.Index(self.lines, copy=False)
        else:
            raise ValueError("a quotation mark is not closed on its line")
        return frame.copy() if frame.shape[1] > WIDE else frame  # a copy joins the columns into one array


def parse_if_tidy(
    content: Content, encoding: str, block: Block, head: list[str], labels: Mapping[int, int]
) -> tuple[Rows, pd.DataFrame] | None:
    """A long file straight from disk, at pandas' full speed. None if more than comments interrupt it."""
    first_row = head[block.start]
    # pandas miscounts the lines to skip after an open quotation mark.
    if any(line.count('"') % 2 for line in head):
        return None
    comments = _comment_lines(content, encoding, block, first_row)
    if comments is None:
        return None
    is_padded = bool(re.search(r' ["\n]', "\n".join(head[block.start :])))
    rows = Rows(content, encoding, block, block.dialect.width(first_row), is_padded, comments=comments)
    try:
        frame = rows.parse(labels)
    except pd.errors.ParserError, UnicodeError:
        return None

    numeric = block.numeric.difference(labels)
    text = {column for column, dtype in enumerate(frame.dtypes) if dtype.kind not in "iuf"}
    if not numeric or text & numeric or any(column >= len(block.names) for column in text):
        return None
    if any(_has_line_break(frame[column]) for column in text):
        return None
    return rows, frame.dropna(how="all") if frame[min(numeric)].hasnans else frame


def _comment_lines(content: Content, encoding: str, block: Block, first_row: str) -> list[int] | None:
    """The lines below the first row that have a comment's mark. None unless they are a few plain comments."""
    with opened(content) as file:
        mapped: Any = nullcontext(content)
        if isinstance(content, Path):
            mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with mapped as raw:
            start = max(raw.find(first_row.encode(encoding, "ignore")), 0)
            marks = list(islice(_marks(raw, start, encoding), _MOST_COMMENTS))
            if len(marks) == _MOST_COMMENTS or (marks and len("\n".encode(encoding)) > 1):
                return None
            numbers = []
            number = 1
            counted = 0
            for begin in sorted({raw.rfind(b"\n", 0, mark) + 1 for mark in marks}):
                end = raw.find(b"\n", begin)
                line = raw[begin : end if end >= 0 else None].decode(encoding, "replace").rstrip()
                if (
                    not COMMENT.match(line)
                    or '"' in line
                    or block.is_row(line)
                    or block.heads_other_rows(line)
                ):
                    return None
                is_break = np.frombuffer(raw, np.uint8, begin - counted, counted) == ord("\n")
                number += int(np.count_nonzero(is_break))
                counted = begin
                numbers.append(number)
            return [number for number in numbers if number > block.start]


def _marks(raw: Any, start: int, encoding: str) -> Iterator[int]:
    """Where comments' marks, or DOS's end of file, stand in some bytes."""
    for begin in range(start, len(raw), _CACHED_BYTES):
        end = begin + _CACHED_BYTES
        for mark in (*COMMENT_MARKS, "\x1a"):
            # The search for one byte is many times quicker than that for a longer mark.
            if raw.find(mark[0].encode(), begin, end) < 0:
                continue
            whole = mark.encode(encoding)
            position = begin
            while (position := raw.find(whole, position, end + len(whole))) >= 0:
                yield position
                position += 1


def _has_line_break(column: pd.Series) -> bool:
    """Whether a quoted cell runs on, which shifts the line numbers of all rows below it."""
    if isinstance(column.dtype, pd.StringDtype):
        return "\n" in column.str.cat()
    cells = column.cat.categories if isinstance(column.dtype, pd.CategoricalDtype) else column.unique()
    return any("\n" in str(cell) for cell in cells)


def _as_typed(column: pd.Series) -> pd.Categorical | None:
    """Labels as text, or None if that may be lost: pandas turns categories into numbers, and so 01 into 1."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return column.array if isinstance(column.cat.categories.dtype, pd.StringDtype) else None
    codes, keys = pd.factorize(np.ascontiguousarray(column, _SHORT_LABEL).view(np.uint64), size_hint=100)
    cells = keys.view(_SHORT_LABEL).tolist()
    if max(map(len, cells)) == _SHORT_LABEL.itemsize:  # it may have been longer
        return None
    found = pd.Categorical.from_codes(codes, [cell.decode() for cell in cells], validate=False)
    return found.remove_categories("") if b"" in cells else found
