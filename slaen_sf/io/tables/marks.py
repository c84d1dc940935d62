"""Tells a comment from a row whose label starts with a comment's mark, as `#1` and `# 1` do."""

import re
from collections import Counter
from collections.abc import Callable
from itertools import takewhile

from slaen_sf.io.tables.dialect import COMMENT, NUMBER, WHITESPACE, Dialect, holds_cells

type RowTest = Callable[[str], bool]


def row_test(lines: list[str], dialect: Dialect, has_labels: bool) -> RowTest:
    """Whether a line is a row. A marked one is if it looks like the others, and labels may come first."""
    unmarked = [dialect.cells(line[:2000]) for line in list(filter(holds_cells, lines))[-100:]]
    firsts = [row[0] for row in unmarked if _has_numbers(row)]
    if _are_measured(firsts) or (firsts and not has_labels):
        return holds_cells
    widths = Counter(len(row) for row in map(dialect.cells, lines[-200:]) if _has_numbers(row))
    width = max(widths, key=widths.__getitem__, default=0)
    words = {cell for cell in firsts if not NUMBER.fullmatch(cell)}

    # Whatever stands above the header is no row.
    top = list(takewhile(lambda line: not (holds_cells(line) and _has_numbers(dialect.cells(line))), lines))
    header = next((i for i, line in enumerate(top) if _is_header(dialect.cells(line), width)), 0)
    titles = set(top[:header]) - set(lines[header:])

    def is_row(line: str) -> bool:
        if not COMMENT.match(line):
            return holds_cells(line)
        cells = dialect.cells(line)
        is_switched_off = cells[0].partition(" ")[2] in words  # as `# rock` is among rows of `rock`
        is_bare_mark = dialect.separator == WHITESPACE and not re.search(r"\w", cells[0])
        is_comment = is_switched_off or is_bare_mark or line in titles
        return len(cells) == width and _has_numbers(cells) and not is_comment

    return is_row


def _has_numbers(row: list[str]) -> bool:
    return any(map(NUMBER.fullmatch, row))


def _is_header(row: list[str], width: int) -> bool:
    return len(row) == width and not _has_numbers(row)


def _are_measured(cells: list[str]) -> bool:
    """Whether they hold fractions, or numbers that seldom repeat."""
    numbers = list(filter(NUMBER.fullmatch, cells))
    has_fractions = any(re.search(r"[.,]\d*[1-9]", number) for number in numbers)
    return has_fractions or len(set(numbers)) > max(2, len(numbers) / 2)
