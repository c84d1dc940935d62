"""Tables from text: CSV, TSV and columns with spaces between them.

The first lines show the `dialect` and the `block` of rows. pandas then parses the `rows`: those of a long
and tidy file straight from disk, and others after the `sieve` has taken out whatever stands between them.
"""

import copy
import io
import re
from functools import cached_property
from itertools import accumulate, islice, zip_longest

import numpy as np
import pandas as pd

from slaen_sf.io.reading import listed
from slaen_sf.io.tables import numerals
from slaen_sf.io.tables.block import Block, find_block
from slaen_sf.io.tables.dialect import BLANK, NUMBER, WHITESPACE, Dialect, find_dialect, holds_cells
from slaen_sf.io.tables.request import Request
from slaen_sf.io.tables.rows import WIDE, parse_if_tidy
from slaen_sf.io.tables.sieve import parse_sifted
from slaen_sf.io.tables.table import Mask, Table, enforce_width
from slaen_sf.io.tables.unpacking import Content, decoded, opened

_HEAD_LINES = 1000
_HEAD_BYTES = 2**19
_FEWEST_HEAD_LINES = 40
"""The layout is found from so many lines, or from fewer if they take more than so many bytes."""
_TAIL_BYTES = 2**15
"""The end of a file, in which the last number is compared with those above it."""
_BINARY = re.compile(rb"\0\0\0|[\x01-\x08\x0e-\x19][^\0]{0,3}[\x00-\x08\x0e-\x19]")
"""Control characters close together, which no text has."""
_BINARY_PROBE_BYTES = 4096
_UTF_16_MARKS = (b"\xff\xfe", b"\xfe\xff")
_BARE_CR = re.compile(rb"\r(?!\0?\n|\0?\Z)")
"""The line end of old Macs, with which pandas miscounts the lines to skip."""
_EXCEL_SEPARATOR = re.compile(r'"?sep=(.)"?\s*')
_MOST_TITLES = 100
"""Lines above a table that lies on its side."""
_LABEL_MARGIN = 10
"""Labels are expected within so many columns of either end."""
_FOOTER = re.compile(
    r"(grand )?totals?|sum|summe|somme|gesamt|mean|average|avg|mittelwert|moyenne|median|count|min|max|\d\d%"
    r"|st(an)?d(ard)?\.? ?(dev(iation)?|abw(eichung)?)?\.?|variance|end",
    re.IGNORECASE,
)
_MOST_BARE_TOTALS = 3
"""Rows of totals that have no word to name them."""


class _TextFile:
    """A text file, of which no more is decoded than is needed.

    Attributes:
        start: its first bytes.
        lines: its first lines, without their ends.
        is_whole: whether those are all.
        encoding: as far as its first bytes show.
    """

    def __init__(self, content: Content, least_lines: int) -> None:
        self.content = content
        with opened(content) as file:
            self.start = file.read(_HEAD_BYTES)
        if _BINARY.search(self.start, 0, _BINARY_PROBE_BYTES) and not self.start.startswith(_UTF_16_MARKS):
            raise ValueError(
                "it is a binary file, not text. Those that can be read end in .npy, .npz, .mat, .h5, .nc, "
                ".xlsx, .gz or .zip"
            )
        self.is_whole = len(self.start) < _HEAD_BYTES
        last_break = max(self.start.rfind(b"\n"), self.start.rfind(b"\r"), 0)
        head, self.encoding = decoded(self.start if self.is_whole else self.start[:last_break])
        head = _with_newlines(head)
        self.lines = head.split("\n")
        if self.is_whole:
            self.text = head
        if not self.is_whole and len(self.lines) < least_lines:  # they are long
            self.lines = self.text.split("\n")
            self.is_whole = True

    @cached_property
    def text(self) -> str:
        with opened(self.content) as file:
            return _with_newlines(decoded(file.read())[0])

    def last_lines(self) -> list[str]:
        """Of which the very last is empty if the file ends with a line break."""
        if self.is_whole:
            return self.lines[-numerals.SAMPLE_ROWS - 1 :]
        with opened(self.content) as file:
            file.seek(-_TAIL_BYTES, io.SEEK_END)
            tail = file.read().decode(self.encoding, "replace")
        return _with_newlines(tail).split("\n")[1:][-numerals.SAMPLE_ROWS - 1 :]


def read_text(content: Content, request: Request, separator: str | None = None) -> Table:
    """The table in a text file. Without a `separator`, the file's own is found."""
    file = _TextFile(content, request.skip + _HEAD_LINES)
    if told := _EXCEL_SEPARATOR.fullmatch("".join(file.lines[request.skip : request.skip + 1])):
        separator = told[1]
        request = request._replace(skip=request.skip + 1)
    sample = file.lines[request.skip : request.skip + _HEAD_LINES]
    dialect = find_dialect(sample, request.decimal, separator)
    if request.of_shots and file.is_whole and not request.header:
        table = _on_its_side(file.lines, dialect, request)
        if table is not None:
            return table

    fitting = sum(size < _HEAD_BYTES for size in accumulate(map(len, sample)))
    head = file.lines[: request.skip + max(_FEWEST_HEAD_LINES, fitting)]
    block = find_block(head, dialect, request)
    enforce_width(len(block.names))
    table = _parsed(file, block, head, {} if request.of_shots else _likely_labels(block, head))
    is_footer = _footer(table.cells(0))
    if is_footer.any():
        return table.without(is_footer, "with totals or an end mark")
    return _without_cut_number(table, file.last_lines(), dialect)


def _with_newlines(text: str) -> str:
    return io.IncrementalNewlineDecoder(None, translate=True).decode(text, final=True)


def _parsed(file: _TextFile, block: Block, head: list[str], labels: dict[int, int]) -> Table:
    left_out = [f"{listed('line', block.unused)} above the table"] if block.unused else []
    may_be_tidy = not (file.is_whole or _BARE_CR.search(file.start))
    tidy = parse_if_tidy(file.content, file.encoding, block, head, labels) if may_be_tidy else None
    rows, frame = tidy or parse_sifted(file.text, block, head, labels)
    if rows.comments:
        left_out.append(f"the comments in {listed('line', rows.comments)}")
    return Table(
        _without_overhang(frame, block),
        block.names,
        block.units,
        preamble=head[: block.start],
        left_out=left_out,
        decimal=block.dialect.decimal,
        reread=rows.typed,
    )


def _on_its_side(lines: list[str], dialect: Dialect, request: Request) -> Table | None:
    """The table whose columns are the file's few long rows, if it has such rows."""
    most = dialect.width(max(lines[request.skip :], key=len, default="")) + _MOST_TITLES
    filled = (index for index in range(request.skip, len(lines)) if holds_cells(lines[index]))
    indices = list(islice(filled, most))
    if not 0 < len(indices) < most:
        return None
    rows = [dialect.cells(lines[index]) for index in indices]
    width = max(map(len, rows))
    titles = next(place for place, row in enumerate(rows) if 2 * len(row) > width)
    rows = rows[titles:]
    indices = indices[titles:]
    are_named = width > len(rows) and all(row[0] and not NUMBER.fullmatch(row[0]) for row in rows)
    is_sideways = width > 3 and (are_named or request.lies_sideways(len(rows), width))
    if not (is_sideways and all(map(_is_mostly_numbers, rows))):
        return None

    # The text ends as the file does, so that a last number that is cut short is still found.
    text = "\n".join(map("\t".join, zip_longest(*rows, fillvalue=""))) + ("" if lines[-1] else "\n")
    table = read_text(text.encode(), Request(decimal=dialect.decimal), "\t")
    unused = [index + 1 for index, line in enumerate(lines) if not BLANK.match(line) and index not in indices]
    table = copy.replace(table, counted_in="cell", preamble=lines[: indices[0]], left_out=[])
    return table.noting(listed("line", unused)) if unused else table


def _is_mostly_numbers(row: list[str]) -> bool:
    cells = row[: numerals.SAMPLE_COLUMNS // 2]
    return 2 * sum(bool(NUMBER.fullmatch(cell)) for cell in cells) > len(cells)


def _likely_labels(block: Block, head: list[str]) -> dict[int, int]:
    """Columns near either end with a few words or whole numbers, and the length of the longest of these.

    This only saves time: any other column is read a second time if it turns out to hold the labels.
    """
    columns = range(len(block.names))
    if len(columns) > WIDE:
        return {}
    lines = filter(block.is_row, head[block.start : block.start + numerals.SAMPLE_ROWS])
    rows = list(map(block.dialect.cells, lines))
    found = {}
    for column in {*columns[:_LABEL_MARGIN], *columns[-_LABEL_MARGIN:]}:
        cells = {row[column] for row in rows if column < len(row)}
        if 0 < 4 * len(cells) < len(rows) and not any(re.search(r"\d[.,](?!0$)", cell) for cell in cells):
            found[column] = max(len(cell.encode()) for cell in cells)
    return found


def _without_overhang(frame: pd.DataFrame, block: Block) -> pd.DataFrame:
    """Without the empty cells at the ends of lines. A row with too many cells, or too few, is refused."""
    width = len(block.names)
    ragged = [frame[column].notna() for column in frame.columns[width:]]
    if block.dialect.separator == WHITESPACE:  # a missing cell moves its neighbours into the wrong columns
        ragged.append(frame[width - 1].isna())
    if lines := [rows.idxmax() for rows in ragged if rows.any()]:
        raise ValueError(f"line {min(lines)} does not have {width} cells, as the other rows do")
    return frame.iloc[:, :width] if frame.shape[1] > width else frame


def _footer(first_column: pd.Series) -> Mask:
    """The last rows, if they start with a word such as Total, or with nothing after a blank line."""
    count = len(first_column)
    is_footer = np.zeros(count, bool)
    for row in range(count - 1, 0, -1):
        cell = str(first_column.iloc[row])
        if not _FOOTER.fullmatch(cell.strip(" :")) or (first_column == cell).sum() > 1:  # or it is a label
            break
        is_footer[row] = True
    if pd.isna(first_column.iloc[-1]):
        filled = int(first_column.count())
        if filled > 0 and count - filled <= _MOST_BARE_TOTALS:
            is_set_off = first_column.index[filled] > first_column.index[filled - 1] + 1
            is_footer[filled:] = is_set_off and first_column.iloc[filled:].isna().all()
    return is_footer


def _without_cut_number(table: Table, last_lines: list[str], dialect: Dialect) -> Table:
    """The table without its last number, if the file ends within that, as one does that is still written."""
    if not last_lines or not last_lines[-1][-1:].strip(dialect.separator + '"'):
        return table
    *above, last = map(dialect.cells, last_lines)
    column = len(last) - 1
    if not (holds_cells(last_lines[-1]) and column < len(table.names) and table.is_numeric[column]):
        return table
    if not numerals.is_cut_short(last[column], [row[column] for row in above if len(row) > column]):
        return table
    place = table.places[-1]
    table.frame[column] = table.cells(column).where(table.places != place)
    table = copy.replace(table, cut_cell=(place, column, last[column]))
    return table.noting(f"the last number in line {place}, which looks cut short")
