"""Whether angles that come without a unit are in radians, as far as their values show."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.profile import ENOUGH_VALUES, SAMPLE, are_even

LARGEST_RADIANS = 1.05 * math.tau
"""A scan of one turn may overshoot a little. Larger angles may be degrees."""
_LEAST_RANGE = 0.7
"""In radians, a little under 45 degrees. Any small numbers would pass for a few whole degrees."""
_ROUND_DEGREES = 1, 7.5
_DEGREE_TOLERANCE = 0.05
"""Angles are set in multiples of those steps, and radians with three decimals are that close to them."""
_SCANS_IN_PI = (0, 0.5), (0, 1), (0, 2), (-1, 1), (-0.5, 0.5)
_ROUND_SCANS = (0, 1), (0, 2), (0, 4), (0, 5), (-0.5, 0.5), (-1, 1), (-2, 2)
"""The ranges of scans in turns, in units of pi and in volts."""
_ROUNDING = 3e-3
"""How far rounding may take a value past the end of its range, as 3.14 does for -pi."""
_END_GAPS = 10
_END_SHARES = 0.02, 0.1
"""Random angles come within so many mean gaps of a range's end, which counts for that share of it."""


def look_like_radians(values: Floats) -> bool:
    """Whether they are simple fractions of pi, or a scan that fills a quarter, a half or a whole turn."""
    if not len(values) or not _LEAST_RANGE < np.ptp(values) < LARGEST_RADIANS:
        return False
    degrees = np.rad2deg(values[SAMPLE])
    for step in _ROUND_DEGREES:
        if np.all(np.abs(degrees - step * np.rint(degrees / step)) < _DEGREE_TOLERANCE):
            return True
    return any(_fill(values, start * math.pi, end * math.pi) for start, end in _SCANS_IN_PI)


def look_like_another_unit(angles: Floats) -> bool:
    """Whether they count steps, or cover a range that is round in turns, in units of pi or in volts."""
    settings = np.unique(angles)
    if len(settings) < 2:
        return False
    if not (settings % 1).any():
        return True
    steps = np.diff(settings)
    ends = [settings[-1], settings[-1] + steps[0]]  # a grid may leave its end out
    for start, end in _ROUND_SCANS:
        is_grid = are_even(steps) and settings[0] == start and np.isclose(ends, end).any()
        if is_grid or _fill(angles, start, end):
            return True
    return False


def _fill(values: Floats, start: float, end: float) -> bool:
    """Whether the values come close to both ends of a range, and stay within it."""
    if len(values) < ENOUGH_VALUES:
        return False
    slack = (end - start) * np.clip(_END_GAPS / len(values), *_END_SHARES)
    return bool(
        start - _ROUNDING <= values.min() < start + slack and end - slack < values.max() <= end + _ROUNDING
    )
