"""Tells a header of numbers, such as 0,30,60 or Values;30, from a first row of data."""

import math
from decimal import Decimal
from statistics import median

import numpy as np

from slaen_sf.io.tables.dialect import NUMBER
from slaen_sf.io.units import plain

_CHANCE = 1e-4
"""A row of data is taken for a header at most this often."""


def stands_apart(row: list[str], below: list[list[str]]) -> bool:
    """Whether the row's numbers are evenly spaced, or far rounder than their columns, as no row below is."""
    row, below = row[:40], below[:200]
    numbers = {j: number for j, cell in enumerate(row) if (number := _number(cell)) is not None}
    words = {(j, cell) for j, cell in enumerate(row) if cell and j not in numbers}
    if any(other[j : j + 1] == [cell] for j, cell in words for other in below):
        return False  # a label
    rows = [[_number(other[j]) if j < len(other) else None for j in numbers] for other in below]
    full = [[number for number in other if number is not None] for other in rows if None not in other]
    first = list(numbers.values())
    if len(full) < 2 or not first or len(set(first)) < len(first):
        return False
    columns = list(zip(*full, strict=True))
    if any(len(full) > 2 and _is_even([a, *column[:4]]) for a, column in zip(first, columns, strict=True)):
        return False  # it starts an axis

    if len(first) > 2 and first == list(range(len(first))):  # as pandas heads a table that has no names
        return first not in full
    is_whole = all(number % 1 == 0 for number in first if abs(number) < 1e15)
    if len(first) >= (3 if 0 in first else 4 if is_whole else 5) and _is_even(first):
        return not any(map(_is_even, full))
    places = max(0, *map(_places, first))
    chances = [_chance_of_so_few(places, column) for column in columns]
    return max(chances) <= 0.1 and math.prod(chances) <= _CHANCE * 1.001


def _number(cell: str) -> Decimal | None:
    number = Decimal(plain(cell).replace(",", ".")) if NUMBER.fullmatch(cell) else None
    return number if number is not None and number.is_finite() and abs(number.adjusted()) < 300 else None


def _is_even(numbers: list[Decimal]) -> bool:
    steps = np.diff(np.array(numbers, float))
    return bool(steps[0] and np.ptp(steps) <= 0.04 * abs(steps[0]))


def _places(number: Decimal) -> int:
    return -int(number.normalize().as_tuple().exponent)


def _chance_of_so_few(places: int, column: tuple[Decimal, ...]) -> float:
    digits = median(len(number.normalize().as_tuple().digits) for number in column)
    spare = min(median(map(_places, column)) - places, digits)
    return max(sum(_places(number) <= places for number in column) / len(column), 10.0 ** -max(spare, 0))
