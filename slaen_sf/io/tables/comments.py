"""Tells a comment from a row whose label starts with a comment's mark, as `#1` and `# 1` do."""

import re
from collections import Counter
from collections.abc import Callable

from slaen_sf.io.tables.dialect import (
    COMMENT,
    FRACTION,
    NUMBER,
    WHITESPACE,
    Dialect,
    has_numbers,
    holds_cells,
)

type RowTest = Callable[[str], bool]

_SAMPLE_ROWS = 100
_SAMPLE_CHARACTERS = 2000
"""So many of the last rows, and so much of each, show what the first column holds."""


def row_test(lines: list[str], dialect: Dialect, has_labels: bool) -> RowTest:
    """A test of whether a line is a row, for the file that starts with these lines.

    A marked line is a row only where labels may come first, and it has the cells of a row.
    """
    unmarked = list(filter(holds_cells, lines))[-_SAMPLE_ROWS:]
    rows = [dialect.cells(line[:_SAMPLE_CHARACTERS]) for line in unmarked]
    first_cells = [row[0] for row in rows if has_numbers(row)]
    if _are_measured(first_cells) or (first_cells and not has_labels):
        return holds_cells

    widths = Counter(len(row) for row in map(dialect.cells, lines[-2 * _SAMPLE_ROWS :]) if has_numbers(row))
    width = max(widths, key=widths.__getitem__, default=0)
    labels = {cell for cell in first_cells if not NUMBER.fullmatch(cell)}
    titles = _above_the_header(lines, dialect, width)

    def is_row(line: str) -> bool:
        if not COMMENT.match(line):
            return holds_cells(line)
        cells = dialect.cells(line)
        is_switched_off = cells[0].partition(" ")[2] in labels  # as `# rock` is among rows of `rock`
        is_bare_mark = dialect.separator == WHITESPACE and not re.search(r"\w", cells[0])
        is_comment = is_switched_off or is_bare_mark or line in titles
        return len(cells) == width and has_numbers(cells) and not is_comment

    return is_row


def _above_the_header(lines: list[str], dialect: Dialect, width: int) -> set[str]:
    """The lines that stand only above the first line of `width` words, if no row comes before that."""
    for index, line in enumerate(lines):
        cells = dialect.cells(line)
        if not has_numbers(cells) and len(cells) == width:
            return set(lines[:index]) - set(lines[index:])
        if has_numbers(cells) and holds_cells(line):
            break
    return set()


def _are_measured(cells: list[str]) -> bool:
    """Whether they hold fractions, or numbers that seldom repeat, and so are no labels."""
    numbers = list(filter(NUMBER.fullmatch, cells))
    return any(map(FRACTION.search, numbers)) or len(set(numbers)) > max(2, len(numbers) / 2)
