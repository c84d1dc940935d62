"""Tells a header of numbers, such as 0,30,60 or Values;30, from a first row of data."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal
from statistics import median

import numpy as np

from slaen_sf.io.tables.dialect import NUMBER, Line

_CHANCE = 1e-4
"""A row of data is taken for a header at most this often."""


def stands_apart(row: Line, below: list[Line]) -> bool:
    """Whether the row's numbers are evenly spaced, or far rounder than their columns, as no row below is."""
    numbers = {j: number for j, cell in enumerate(row.cells[:40]) if (number := _number(cell)) is not None}
    first, below = list(numbers.values()), below[:100]
    if len(below) < 2 or not first or len(set(first)) < len(first):
        return False

    def column(j: int, rows: int | None = None) -> list[Decimal]:
        return [number for other in below[:rows] if (number := _number(other.cell(j))) is not None]

    written = [row.cells[j] for j in numbers]
    if written == list(map(str, range(len(first)))):  # as pandas heads a table that has no names
        cells = [[other.cell(j) for j in numbers] for other in below]
        has_fractions = not any(cell.lstrip("-").isdecimal() for other in cells for cell in other)
        if (not row.cells[0] and below[0].cells[0]) or (len(first) > 1 and has_fractions):
            return True
        if len(first) > 2:
            return written not in cells
    if len(row.cells) == 1 and not written[0].isdecimal():  # a record may well start at 0.000
        return False
    others = ([_number(other.cell(j)) for j in numbers] for other in below)
    is_grid = _is_grid(first) and not any(map(_is_grid, others))
    if not (is_grid or _are_far_rounder(first, map(column, numbers))):
        return False

    words = [(j, cell) for j, cell in enumerate(row.cells[:40]) if cell and j not in numbers]
    has_label = any(other.cell(j) == cell for j, cell in words for other in below)
    starts = ([number, *column(j, 4)] for j, number in numbers.items())
    return not has_label and not any(len(start) > 3 and _is_even(start) for start in starts)


def _number(cell: str) -> Decimal | None:
    if not NUMBER.fullmatch(cell):
        return None
    number = Decimal(cell.replace("\N{MINUS SIGN}", "-").replace(",", "."))
    return number.normalize() if number.is_finite() and abs(number.adjusted()) < 300 else None


def _is_grid(row: Sequence[Decimal | None]) -> bool:
    """Whether they are evenly spaced or in order, and too many or too round to be so by chance."""
    numbers = [number for number in row if number is not None]
    if len(numbers) >= 12 and sorted(set(numbers)) in (numbers, numbers[::-1]):
        return True
    is_whole = all(number % 1 == 0 for number in numbers if abs(number) < 1e15)
    return len(numbers) == len(row) >= (3 if 0 in numbers else 4 if is_whole else 5) and _is_even(numbers)


def _are_far_rounder(first: list[Decimal], columns: Iterable[list[Decimal]]) -> bool:
    places, chance = max(0, *map(_places, first)), 1.0
    for column in columns:
        if (own := _chance_of_so_few(places, column)) > 0.1:
            return False
        chance *= own
    return chance <= _CHANCE * 1.001


def _is_even(numbers: list[Decimal]) -> bool:
    steps = np.diff(np.array(numbers, float))
    return bool(steps[0] and np.ptp(steps) <= 0.04 * abs(steps[0]))


def _places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def _chance_of_so_few(places: int, column: list[Decimal]) -> float:
    if len(column) < 2:
        return math.inf
    own = list(map(_places, column))
    spare = min(median(own) - places, median(len(number.as_tuple().digits) for number in column))
    return max(sum(each <= places for each in own) / len(own), 10.0 ** -max(spare, 0))
