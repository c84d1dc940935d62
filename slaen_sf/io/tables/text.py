"""Tables from text: CSV, TSV and columns with spaces between them."""

import copy
import io
import re
from itertools import accumulate, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from slaen_sf.io.tables.block import Block, find_block
from slaen_sf.io.tables.dialect import BLANK, NUMBER, WHITESPACE, Dialect, find_dialect, holds_cells
from slaen_sf.io.tables.rows import WIDE, line_by_line, parse_if_tidy, whole_file
from slaen_sf.io.tables.table import Request, Table, enforce_width, listed

_HEAD_LINES, _HEAD_BYTES = 1000, 2**19
"""The layout is found from so much of a file."""
_FOOTER = re.compile(
    r"(grand )?totals?|sum|summe|somme|gesamt|mean|average|avg|mittelwert|moyenne|median|count|min|max|\d\d%"
    r"|st(an)?d(ard)?\.? ?(dev(iation)?|abw(eichung)?)?\.?|variance|end",
    re.IGNORECASE,
)


def read_text(content: Path | bytes, request: Request, separator: str | None = None) -> Table:
    raw = _first_bytes(content, _HEAD_BYTES)
    _refuse_binary(raw[:4096])
    is_whole = len(raw) < _HEAD_BYTES
    lines, encoding = _decoded(raw if is_whole else raw[: max(raw.rfind(b"\n"), raw.rfind(b"\r"), 0)])
    if not is_whole and len(lines) < request.skip + _HEAD_LINES:  # long lines
        (lines, encoding), is_whole = _decoded(_first_bytes(content)), True

    skip = request.skip
    if lines[skip:] and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[skip])):  # as Excel marks it
        separator, skip = told[1], skip + 1
    dialect = find_dialect(lines[skip : skip + _HEAD_LINES], request.decimal, separator)
    may_lie = request.of_shots and is_whole and not request.header
    if may_lie and (table := _on_its_side(lines, dialect, request._replace(skip=skip))):
        return table
    sizes = accumulate(map(len, lines[skip : skip + _HEAD_LINES]))
    head = lines[: skip + max(40, sum(size < _HEAD_BYTES for size in sizes))]
    block = find_block(head, dialect, skip, request.header, has_labels=not request.of_shots)
    enforce_width(len(block.names))

    labels = {} if request.of_shots or len(block.names) > WIDE else _likely_labels(block, head)
    rows = whole_file(content, encoding, block, head)
    left_out = [f"{listed('line', block.unused)} above the table"] if block.unused else []
    if (frame := parse_if_tidy(rows, head, labels)) is None:
        rows, comments = line_by_line(lines if is_whole else _decoded(_first_bytes(content))[0], block)
        frame = rows.parse(labels)
        left_out += [f"the comments in {listed('line', comments)}"] if comments else []
    table = Table(
        _without_overhang(frame, block),
        block.names,
        block.units,
        preamble=head[: block.start],
        left_out=left_out,
        decimal=dialect.decimal,
        reread=rows.typed,
    )
    return table.without(_footer(table.cells(0)), "with totals or an end mark")


def _first_bytes(content: Path | bytes, size: int = -1) -> bytes:
    with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as file:
        return file.read(size)


def _decoded(raw: bytes) -> tuple[list[str], str]:
    """The lines, and their encoding."""
    text = UnicodeDammit(raw or b"\n", user_encodings=["utf-8", "cp1252"])
    return io.StringIO(text.unicode_markup, newline="").readlines(), str(text.original_encoding)


def _refuse_binary(start: bytes) -> None:
    if re.search(rb"\0\0\0|[\x01-\x08\x0e-\x19][^\0]{0,3}[\x00-\x08\x0e-\x19]", start) and not (
        start.startswith((b"\xff\xfe", b"\xfe\xff"))
    ):
        raise ValueError(
            "it is a binary file, not text. Those that can be read end in .npy, .npz, .mat, .h5, .xlsx, "
            ".gz or .zip"
        )


def _on_its_side(lines: list[str], dialect: Dialect, request: Request) -> Table | None:
    """The table whose columns are the file's few long rows, if it has such rows."""
    most = dialect.width(max(lines[request.skip :], key=len, default="")) + 100
    content = list(islice((i for i in range(request.skip, len(lines)) if holds_cells(lines[i])), most))
    if not 0 < len(content) < most:
        return None
    rows = [dialect.cells(lines[i]) for i in content]
    width = max(map(len, rows))
    first = next(n for n, row in enumerate(rows) if 2 * len(row) > width)
    rows = rows[first:]
    are_numbers = all(2 * sum(bool(NUMBER.fullmatch(c)) for c in row[:20]) > len(row[:20]) for row in rows)
    are_named = width > len(rows) and not any(NUMBER.fullmatch(row[0]) or not row[0] for row in rows)
    if not (width > 3 and are_numbers and (are_named or request.lies_sideways(len(rows), width))):
        return None
    text = "\n".join(map("\t".join, zip_longest(*rows, fillvalue="")))
    table = read_text(text.encode(), Request(decimal=dialect.decimal), "\t")
    unused = [i + 1 for i, line in enumerate(lines) if not BLANK.match(line) and i not in content[first:]]
    left_out = [listed("line", unused)] if unused else []
    return copy.replace(table, counted_in="cell", preamble=lines[: content[first]], left_out=left_out)


def _likely_labels(block: Block, head: list[str]) -> dict[int, int]:
    """Columns near either end with a few words or whole numbers, and the length of the longest of these.

    This only saves time: any other column is read a second time if it turns out to hold the labels.
    """
    rows = [block.dialect.cells(line) for line in head[block.start :][:100] if block.is_row(line)]
    indices = range(len(block.names))
    found = {i: {row[i] for row in rows if i < len(row)} for i in {*indices[:10], *indices[-10:]}}
    return {
        i: max(len(cell.encode()) for cell in cells)
        for i, cells in found.items()
        if 0 < 4 * len(cells) < len(rows) and not any(re.search(r"\d[.,](?!0$)", cell) for cell in cells)
    }


def _without_overhang(frame: pd.DataFrame, block: Block) -> pd.DataFrame:
    width = len(block.names)
    ragged = [frame[i].notna() for i in frame.columns[width:]]
    if block.dialect.separator == WHITESPACE:  # a missing cell moves its neighbours into the wrong columns
        ragged.append(frame[width - 1].isna())
    if lines := [rows.idxmax() for rows in ragged if rows.any()]:
        raise ValueError(f"line {min(lines)} does not have {width} cells, as the other rows do")
    return frame.iloc[:, :width] if frame.shape[1] > width else frame


def _footer(first_column: pd.Series) -> np.ndarray:
    """The last rows, if they start with a word such as Total, or with nothing after a blank line."""
    is_footer = np.zeros(len(first_column), bool)
    for row in range(len(first_column) - 1, 0, -1):
        cell = str(first_column.iloc[row])
        if not _FOOTER.fullmatch(cell.strip(" :")) or (first_column == cell).sum() > 1:
            break
        is_footer[row] = True
    if pd.isna(first_column.iloc[-1]) and 0 < (row := int(first_column.count())) >= len(first_column) - 3:
        is_set_off = first_column.index[row] > first_column.index[row - 1] + 1
        is_footer[row:] = is_set_off and first_column.iloc[row:].isna().all()
    return is_footer
