"""Numbers that are no data, as told from how they are written beside those that are.

A header of angles (0,30,60), a sample interval above a trace and a last number that is cut short all parse
as data. But an instrument writes a whole column in one way, and noise is neither round nor evenly spaced.
"""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from statistics import median

import numpy as np

from slaen_sf.io.tables.dialect import NUMBER, Line

SAMPLE_ROWS = 100
"""So many rows show how a column is written."""
SAMPLE_COLUMNS = 40
"""So many cells show what a line is."""
_SPARE_DIGITS = 4
"""A measured number lacks so many digits by chance once in 10,000 times, which is the risk that is taken."""
_FEWEST_ROWS = 10
"""Fewer numbers do not show how their column is written."""
_SORTED_CELLS = 12
"""So many numbers are in order by chance once in 240 million times."""
_STEP_TOLERANCE = 0.04
"""Even steps differ by up to this share, once they are rounded for a header."""
_LARGEST_EXPONENT = 300
"""Beyond it, a float would overflow."""


def heads_columns(row: Line, below: list[Line]) -> bool:
    """Whether a row's numbers are evenly spaced, or far rounder than their columns, as no row below is."""
    parsed = {column: _number(cell) for column, cell in enumerate(row.cells[:SAMPLE_COLUMNS])}
    own = {column: number for column, number in parsed.items() if number is not None}
    numbers = list(own.values())
    below = below[:SAMPLE_ROWS]
    if len(below) < 2 or not numbers or len(set(numbers)) < len(numbers):
        return False

    written = [row.cells[column] for column in own]
    if written == [str(count) for count in range(len(own))]:  # as pandas heads a table that has no names
        rows = [[other.cell(column) for column in own] for other in below]
        has_index = not row.cells[0] and below[0].cells[0]
        has_only_fractions = not any(cell.lstrip("-").isdecimal() for other in rows for cell in other)
        if has_index or (len(own) > 1 and has_only_fractions):
            return True
        if len(own) > 2:
            return written not in rows
    if len(row.cells) == 1 and not written[0].isdecimal():  # a record may well start at 0.000
        return False

    others = ([_number(other.cell(column)) for column in own] for other in below)
    is_only_grid = _is_grid(numbers) and not any(map(_is_grid, others))
    if not (is_only_grid or _are_far_rounder(numbers, (_column(below, column) for column in own))):
        return False

    # It is a row after all if it has the label of another, or if an axis starts in it.
    words = {column: row.cells[column] for column in parsed.keys() - own.keys() if row.cells[column]}
    has_label = any(other.cell(column) == word for column, word in words.items() for other in below)
    starts = ([number, *_column(below[:4], column)] for column, number in own.items())
    return not has_label and not any(len(start) > 3 and _is_even(start) for start in starts)


def is_written_unlike(cell: str, column: list[str]) -> bool:
    """Whether whatever wrote the numbers in `column` would not have written this one.

    That is so if it breaks their fixed format, or if it has fewer digits than any of them, and these are far
    too few or stand where the others have been rounded off.
    """
    number = _number(cell)
    others = {text: other for text in column if (other := _number(text)) is not None}
    if number is None or len(others) < _FEWEST_ROWS:
        return False
    formats = set(map(_format, others))
    is_padded = any(re.search(r"[.,]\d+0(e|$)", text, re.IGNORECASE) for text in others)
    are_whole = formats == {(0, 0)}
    if len(formats) == 1 and (is_padded or are_whole) and _format(cell) not in formats:
        return True
    digits = [_digits(other) for other in others.values()]
    is_finer = _places(number) > max(map(_places, others.values()))
    return _digits(number) < min(digits) and (is_finer or median(digits) - _digits(number) >= _SPARE_DIGITS)


def is_cut_short(cell: str, column: list[str]) -> bool:
    """Whether a last number lacks digits that all those above it have, or some of their exponent."""
    column = [text for text in column if _number(text) is not None]
    if len(column) < _FEWEST_ROWS or _number(cell) is None:
        return False
    if _format(cell)[1] < min(_format(text)[1] for text in column):
        return True
    is_shortest = len(cell.lstrip("+-")) < min(len(text.lstrip("+-")) for text in column)
    return is_shortest and is_written_unlike(cell, column)


def _number(cell: str) -> Decimal | None:
    """The shortest decimal with the same float, so that 1.000000000000000021e-02 is as round as 0.01."""
    if not NUMBER.fullmatch(cell):
        return None
    number = Decimal(repr(float(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))))
    return number.normalize() if number.is_finite() and abs(number.adjusted()) < _LARGEST_EXPONENT else None


def _column(rows: list[Line], column: int) -> list[Decimal]:
    numbers = (_number(row.cell(column)) for row in rows)
    return [number for number in numbers if number is not None]


def _format(cell: str) -> tuple[int, int]:
    """The characters that a number is written with after its decimal mark, and in its exponent."""
    mantissa, _, exponent = cell.lower().replace(",", ".").partition("e")
    return len(mantissa.partition(".")[2]), len(exponent)


def _places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _digits(number: Decimal) -> int:
    return len(number.as_tuple().digits)


def _is_grid(row: Sequence[Decimal | None]) -> bool:
    """Whether numbers are evenly spaced or in order, and too many or too round to be so by chance."""
    numbers = [number for number in row if number is not None]
    if len(numbers) >= _SORTED_CELLS and sorted(set(numbers)) in (numbers, numbers[::-1]):
        return True
    are_whole = all(_places(number) <= 0 for number in numbers)
    fewest = 3 if 0 in numbers else 4 if are_whole else 5
    return len(numbers) == len(row) >= fewest and _is_even(numbers)


def _is_even(numbers: list[Decimal]) -> bool:
    steps = np.diff(np.array(numbers, float))
    return bool(steps[0] and np.ptp(steps) <= _STEP_TOLERANCE * abs(steps[0]))


def _are_far_rounder(numbers: list[Decimal], columns: Iterable[list[Decimal]]) -> bool:
    """Whether each number lacks a decimal place that its column has, and together `_SPARE_DIGITS` of them."""
    places = max(0, *map(_places, numbers))
    total = 0.0
    for column in columns:
        if len(column) < 2:
            return False
        spare = min(median(map(_places, column)) - places, median(map(_digits, column)))
        if as_round := sum(_places(other) <= places for other in column):
            spare = min(spare, np.log10(len(column) / as_round))
        if spare < 1:
            return False
        total += spare
    return total >= _SPARE_DIGITS
