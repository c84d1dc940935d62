"""Takes out of a text whatever stands between its rows: blank lines, comments and the same header again.

One regular expression passes over all lines that are plainly rows, and only the few others are looked at.
"""

import copy
import re
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd

from slaen_sf.io.tables.block import Block
from slaen_sf.io.tables.dialect import BLANK, COMMENT_MARKS, WHITESPACE, Line, has_numbers
from slaen_sf.io.tables.rows import Rows

_LINE = re.compile(r"\n(.*)")
"""A line, with the line break before it."""
_OPEN_CELL = re.compile(r'(^|[,;|\s])"[^"]*$')


def parse_sifted(
    text: str, block: Block, head: list[str], labels: Mapping[int, int]
) -> tuple[Rows, pd.DataFrame]:
    """The rows of a whole text, and their cells."""
    body, dropped, comments = _sifted("\n" + text, block, head)
    first_line = block.start + 1
    lines = np.arange(first_line, first_line + body.count("\n") + 1 + len(dropped))
    lines = np.delete(lines, np.array(dropped, int) - first_line)
    rows = Rows(
        body.encode(), "utf-8", block, block.dialect.width(head[block.start]), " " in body, lines, comments
    )
    try:
        return rows, rows.parse(labels)
    except pd.errors.ParserError:  # some row has more cells than the first, which may all be empty
        widest = max(map(block.dialect.width, body.split("\n")))
        rows = copy.replace(rows, width=widest)
        return rows, rows.parse(labels)


def _sifted(text: str, block: Block, head: list[str]) -> tuple[str, list[int], list[int]]:
    """The rows of a text that starts with a line break, and the lines that are dropped, or are comments."""
    above = {line.strip() for line in head[: block.start]}
    odd_line = _odd_line(block, has_quotes='"' in text)
    position = sum(len(line[0]) for line in islice(_LINE.finditer(text), block.start))
    number = block.start
    pieces: list[str] = []
    dropped: list[int] = []
    comments: list[int] = []
    while found := odd_line.search(text, position):
        pieces.append(text[position : found.start()])
        number += pieces[-1].count("\n") + 1
        position = found.end()
        line = found[1]
        if BLANK.match(line):
            dropped.append(number)
            continue
        stands_above = line.strip() in above
        if number > block.start + 1 and not stands_above and block.heads_other_rows(line):
            _refuse_if_rows_follow(text, position, number, block)
        if not block.is_row(line) or (stands_above and not has_numbers(block.dialect.cells(line))):
            dropped.append(number)
            comments.append(number)
            continue
        parts = _with_its_other_lines(line, text, position, number, block)
        pieces.append("\n" + " ".join(parts))
        position += sum(len(part) + 1 for part in parts[1:])
        dropped += range(number + 1, number + len(parts))
        number += len(parts) - 1
    pieces = [piece for piece in [*pieces, text[position:]] if piece]
    pieces[0] = pieces[0].removeprefix("\n")
    return "".join(pieces), dropped, comments


def _odd_line(block: Block, has_quotes: bool) -> re.Pattern[str]:
    """Matches a line that is marked, lacks a number in the first numeric column, or leaves a quote open."""
    separator = block.dialect.separator
    cell = (
        r"[ \t]*+\S++" if separator == WHITESPACE else rf"[^\n{re.escape(separator)}]*+{re.escape(separator)}"
    )
    padding = r'[ "]*+' if separator == "\t" else r'[ \t"]*+'
    plain = cell * min(block.numeric) + padding + r"[-+]?+\.?+\d"
    if min(block.numeric):
        plain = rf'(?![ \t"]*+(?:{"|".join(COMMENT_MARKS)})){plain}'
    if has_quotes:
        plain = rf'(?=[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+(?!")){plain}'
    return re.compile(rf"\n(?!{plain})(.*)")


def _refuse_if_rows_follow(text: str, position: int, number: int, block: Block) -> None:
    if any(block.is_row(below[1]) for below in _LINE.finditer(text, position)):
        raise ValueError(
            f"line {number} heads other rows than those above it, perhaps with another unit or angle: "
            "save each part as a file of its own"
        )


def _with_its_other_lines(line: str, text: str, position: int, number: int, block: Block) -> list[str]:
    """The lines of one row. A quoted cell may run on, but not into a line that is a whole row itself."""
    parts = [line]
    below = _LINE.finditer(text, position)
    while line.count('"') % 2 and _OPEN_CELL.search(line):
        found = next(below, None)
        more = Line(number, found[1] if found else "", block.dialect)
        is_whole_row = len(more.numeric) >= len(block.numeric) and block.dialect.width(more.text) >= len(
            block.names
        )
        if not found or is_whole_row:
            raise ValueError(f"a quotation mark is not closed on line {number}")
        parts.append(more.text)
        line += more.text
    return parts
