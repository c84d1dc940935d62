"""Tells a comment from a row whose label starts with a comment's mark, as `#1` and `# 1` do."""

import re
from collections import Counter
from collections.abc import Callable

from slaen_sf.io.tables.dialect import COMMENT, NUMBER, WHITESPACE, Dialect, holds_cells

RowTest = Callable[[str], bool]


def row_test(lines: list[str], dialect: Dialect, has_labels: bool) -> tuple[RowTest, int]:
    """Whether a line is a row. Also the number of lines above the header, where a mark starts a comment."""
    if not any(map(COMMENT.match, lines)) and not has_labels:
        return holds_cells, 0
    rows = [dialect.cells(line) for line in lines if holds_cells(line)]
    firsts = [row[0] for row in rows if _has_numbers(row)]
    if _are_measured(firsts) or (len(firsts) > 20 and not has_labels):
        return holds_cells, 0  # a mark switches a row off
    rows = [row for row in map(dialect.cells, lines[-200:]) if _has_numbers(row)]
    widths = [width for width, _ in Counter(map(len, rows)).most_common(1)]
    words = {cell for cell in firsts if not NUMBER.fullmatch(cell)}

    def is_row(line: str) -> bool:
        if not COMMENT.match(line):
            return holds_cells(line)
        cells = dialect.cells(line)
        label = cells[0].partition(" ")[2]
        # `# rock` among rows of `rock` is one that was switched off.
        is_comment = label in words or (dialect.separator == WHITESPACE and not re.search(r"\w", cells[0]))
        return len(cells) in widths and _has_numbers(cells) and not is_comment

    header = next((i for i, line in enumerate(lines) if holds_cells(line)), 0)
    has_header = header < len(lines) // 2 and not _has_numbers(dialect.cells(lines[header]))
    return is_row, header if has_header else 0


def _has_numbers(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row[1:]))


def _are_measured(cells: list[str]) -> bool:
    """Whether they hold fractions, or numbers that seldom repeat."""
    numbers = list(filter(NUMBER.fullmatch, cells))
    has_fractions = any(re.search(r"[.,]\d*[1-9]", number) for number in numbers)
    return has_fractions or len(set(numbers)) > max(2, len(numbers) / 2)
