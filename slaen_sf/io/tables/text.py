"""Tables from text: CSV, TSV and columns with spaces between them."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import accumulate, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from slaen_sf import limits
from slaen_sf.io.tables.block import Block, find_block
from slaen_sf.io.tables.dialect import BLANK, COMMENT, NUMBER, WHITESPACE, Dialect, find_dialect, holds_cells
from slaen_sf.io.tables.table import Request, Table, lies_sideways, listed

_HEAD_LINES, _HEAD_BYTES = 1000, 2**19
_TOTALS = re.compile(r"(grand )?totals?|sum|mean|average|median|std|stdev|min|max", re.IGNORECASE)
_Parser = Callable[..., pd.DataFrame]


def read_text(content: Path | bytes, request: Request, separator: str | None = None) -> Table:
    def opened() -> Any:
        return content.open("rb") if isinstance(content, Path) else io.BytesIO(content)

    def decoded(size: int = -1) -> tuple[list[str], str]:
        with opened() as file:
            raw = file.read(size)
        if len(raw) == size:
            raw = raw[: max(raw.rfind(b"\n"), raw.rfind(b"\r"), 0)]
        text = UnicodeDammit(raw or b"\n", user_encodings=["utf-8", "cp1252"])
        return io.StringIO(text.unicode_markup, newline="").readlines(), str(text.original_encoding)

    with opened() as file:
        _refuse_binary(file.read(4096))
    lines, encoding = decoded(_HEAD_BYTES)
    size = content.stat().st_size if isinstance(content, Path) else len(content)
    is_whole = size < _HEAD_BYTES
    if not is_whole and len(lines) < request.skip + _HEAD_LINES:  # long lines
        (lines, encoding), is_whole = decoded(), True

    skip = request.skip
    if lines[skip:] and (told := re.fullmatch(r'"?sep=(.)"?\s*', lines[skip])):
        separator, skip = told[1], skip + 1
    dialect = find_dialect(lines[skip : skip + _HEAD_LINES], request.decimal, separator)
    if request.of_shots and is_whole and not request.header and (table := _on_its_side(lines, skip, dialect)):
        return table
    sizes = accumulate(map(len, lines[skip : skip + _HEAD_LINES]))
    head = lines[: skip + max(40, sum(size < _HEAD_BYTES for size in sizes))]
    block = find_block(head, dialect, skip, request.header)
    limits.enforce("the number of columns", len(block.names), limits.MAX_SENSORS + 100, "use fewer")

    parse: _Parser = partial(_parse_file, content, encoding, block, head)
    comments: list[int] = []
    as_text = {} if request.of_shots else dict.fromkeys(_likely_labels(block, head), str)
    if (frame := _if_tidy(partial(parse, dtype=as_text), block, head, block.numeric - set(as_text))) is None:
        rows, comments = _rows(lines if is_whole else decoded()[0], block)
        frame = (parse := partial(_parse_rows, rows, block))(dtype=as_text)
    return _table(frame, block, head, comments, lambda i: parse(dtype={i: str})[i])


def _refuse_binary(start: bytes) -> None:
    if re.search(rb"\0\0\0|[\x01-\x08\x0e-\x19][^\0]{0,3}[\x00-\x08\x0e-\x19]", start) and not (
        start.startswith((b"\xff\xfe", b"\xfe\xff"))
    ):
        raise ValueError(
            "it is a binary file, not text. Those that can be read end in .npy, .npz, .mat, .h5, .xlsx, "
            ".gz or .zip"
        )


def _on_its_side(lines: list[str], skip: int, dialect: Dialect) -> Table | None:
    """The table whose columns are the file's few long rows, if it has such rows."""
    content = [i for i in range(skip, len(lines)) if holds_cells(lines[i])]
    if not content or 2 * len(content) > len(max(lines, key=len)) + 100:
        return None
    rows = [dialect.cells(lines[i]) for i in content]
    width = max(map(len, rows))
    first = next(n for n, row in enumerate(rows) if 2 * len(row) > width)
    rows = rows[first:]
    are_numbers = all(2 * sum(bool(NUMBER.fullmatch(c)) for c in row[:20]) > len(row[:20]) for row in rows)
    are_named = width > len(rows) and not any(NUMBER.fullmatch(row[0]) or not row[0] for row in rows)
    if not (width > 3 and are_numbers and (are_named or lies_sideways(len(rows), width))):
        return None
    text = "\n".join(map("\t".join, zip_longest(*rows, fillvalue="")))
    table = read_text(text.encode(), Request(decimal=dialect.decimal), "\t")
    unused = [i + 1 for i, line in enumerate(lines) if not BLANK.match(line) and i not in content[first:]]
    left_out = [listed("line", unused)] * bool(unused)
    return replace(table, counted_in="cell", preamble=lines[: content[first]], left_out=left_out)


def _parse(file: Any, block: Block, width: int, **options: Any) -> pd.DataFrame:
    separator = block.dialect.separator
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            file,
            sep=r"\s+" if separator == WHITESPACE else separator,
            decimal=block.dialect.decimal,
            names=range(max(len(block.names), width)),
            compression=None,
            keep_default_na=False,
            na_values=[""],
            skip_blank_lines=False,
            **options,
        )


def _parse_file(content: Path | bytes, encoding: str, block: Block, head: list[str], **options: Any) -> Any:
    """Straight from the file, at pandas' full speed."""
    frame = _parse(
        content if isinstance(content, Path) else io.BytesIO(content),
        block,
        block.dialect.width(head[block.start]),
        skiprows=block.start,
        encoding=encoding,
        skipinitialspace=any(re.search(r' ["\r\n]', line) for line in head[block.start :]),
        **options,
    )
    return frame.set_axis(pd.RangeIndex(len(frame)) + block.start + 1)


def _likely_labels(block: Block, head: list[str]) -> list[int]:
    """The outer columns, if they hold a few whole numbers. Keeping these as text saves reading twice."""
    rows = [block.dialect.cells(line) for line in head[block.start :][:200] if block.is_row(line)]
    ends = {i: {row[i] for row in rows if i < len(row)} for i in (0, len(block.names) - 1)}
    return [i for i, cells in ends.items() if 2 * len(cells) < len(rows) and all(map(str.isdecimal, cells))]


def _if_tidy(parse: _Parser, block: Block, head: list[str], numeric: frozenset[int]) -> pd.DataFrame | None:
    """None if the rows have comments, bad cells or anything else between them."""
    # pandas miscounts the lines to skip after an open quotation mark, and where a bare CR ends them.
    if any(line.count('"') % 2 or line.endswith("\r") for line in head):
        return None
    try:
        frame = parse()
    except (pd.errors.ParserError, UnicodeError):
        return None
    kinds = [dtype.kind for dtype in frame.dtypes]
    if not numeric or any(kinds[i] not in "iuf" for i in [*numeric, *range(len(block.names), len(kinds))]):
        return None
    for i in (i for i, kind in enumerate(kinds) if kind not in "iufb"):
        try:
            cells = "\0".join(np.asarray(frame[i]).tolist())
        except TypeError:  # some are empty, or were parsed as numbers
            cells = "\0".join(map(str, frame[i].unique()))
        signs = [sign for sign in ("#", "%", "//", "`", "\x1a") if i == 0 and sign[0] in cells]
        if "\n" in cells or (signs and re.search(rf"\0\s*({'|'.join(signs)})", "\0" + cells)):
            return None
    return frame.dropna(how="all") if frame[min(numeric)].hasnans else frame


def _rows(lines: list[str], block: Block) -> tuple[dict[int, str], list[int]]:
    """The rows by their line numbers, and the line numbers of the comments between them."""
    rows, comments = {}, []
    numbered: Iterator[tuple[int, str]] = enumerate(lines[block.start :], block.start + 1)
    for number, line in numbered:
        if line[0].isdigit() or block.is_row(line):
            while line.count('"') % 2 and re.search(r'(^|[,;|\s])"[^"]*$', line):  # a cell of several lines
                more = next(numbered, (0, ""))[1]
                if not more or (
                    sum(map(bool, map(NUMBER.fullmatch, block.dialect.cells(more)))) >= len(block.numeric)
                    and block.dialect.width(more) >= len(block.names)
                ):
                    raise ValueError(f"a quotation mark is not closed on line {number}")
                line = f"{line.rstrip()} {more}"
            rows[number] = line.rstrip().rstrip(block.dialect.separator)
        elif COMMENT.match(line):
            comments.append(number)
    return rows, comments


def _parse_rows(rows: dict[int, str], block: Block, **options: Any) -> pd.DataFrame:
    width = max(block.dialect.width(line) for line in rows.values())
    frame = _parse(io.StringIO("\n".join(rows.values())), block, width, skipinitialspace=True, **options)
    if len(frame) != len(rows):
        raise ValueError("a quotation mark is not closed on its line")
    return frame.set_axis(np.fromiter(rows, np.int64))


def _table(
    frame: pd.DataFrame,
    block: Block,
    head: list[str],
    comments: list[int],
    reread: Callable[[int], pd.Series],
) -> Table:
    width = len(block.names)
    # In whitespace-separated text, a missing cell moves its neighbours into the wrong columns.
    ragged = [frame[i].notna() for i in frame.columns[width:]]
    if block.dialect.separator == WHITESPACE:
        ragged.append(frame[width - 1].isna())
    if lines := [rows.idxmax() for rows in ragged if rows.any()]:
        raise ValueError(f"line {min(lines)} does not have {width} cells, as the other rows do")

    left_out = [f"{listed('line', block.unused)} above the table"] * bool(block.unused)
    left_out += [f"the comments in {listed('line', comments)}"] * bool(comments)
    table = Table(
        [frame[i] for i in range(width)],
        block.names,
        block.units,
        preamble=head[: block.start],
        left_out=left_out,
        decimal=block.dialect.decimal,
        reread=reread,
    )
    totals = np.zeros(len(table), bool)
    if table.columns[0].dtype.kind not in "iufb":
        for row in range(len(table) - 1, 0, -1):
            cell = str(table.columns[0].iloc[row])
            if not _TOTALS.fullmatch(cell.strip(" :")) or (table.columns[0] == cell).sum() > 1:
                break
            totals[row] = True
    return table.without(totals, "with totals")
