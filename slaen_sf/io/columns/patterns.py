"""What a column's values look like, whatever its name."""

import math

import numpy as np

from slaen_sf.arrays import Floats


def steps_of(values: Floats) -> Floats:
    return np.diff(values.clip(-1e300, 1e300))


def are_even(steps: Floats) -> bool:
    return bool(len(steps) and steps[0] and np.ptp(steps) <= 0.05 * abs(steps[0]))


def look_like_radians(values: Floats) -> bool:
    """Simple fractions of pi, or a scan that fills a quarter, a half or a whole turn."""
    if not len(values) or not 0.7 < np.ptp(values) < 2.1 * math.pi:
        return False
    degrees = np.rad2deg(values[:10_000])
    if any(np.all(np.abs(degrees - step * np.rint(degrees / step)) < 0.05) for step in (1, 7.5)):
        return True
    ranges = (0, 0.5), (0, 1), (0, 2), (-1, 1), (-0.5, 0.5)
    return any(_fill(values, start * math.pi, end * math.pi) for start, end in ranges)


def look_like_another_unit(angles: Floats) -> bool:
    """Whether they count steps, or cover a range that is round in turns, in units of pi or in volts."""
    settings = np.unique(angles)
    if len(angles) < 20 or len(settings) < 2:
        return False
    if not (settings % 1).any():
        return True
    steps = np.diff(settings)
    ends = [settings[-1], settings[-1] + steps[0]]
    return any(
        _fill(angles, start, end)
        or (are_even(steps) and settings[0] == start and np.isclose(ends, end).any())
        for start, end in ((0, 1), (0, 2), (0, 4), (0, 5), (-0.5, 0.5), (-1, 1), (-2, 2))
    )


def look_set(values: Floats, measured: Floats) -> bool:
    """Whether they were set, as angles or repeated sweeps are, beside others that were measured."""
    if len(values) < 20:
        return False
    are_few = 10 * len(np.unique(values)) < len(np.unique(measured))
    rise = np.mean(steps_of(values) > 0) > 0.9 and np.mean(steps_of(measured) > 0) < 0.9
    is_flat = values.std() > 0.25 * np.ptp(values)  # noise may span the same range, but has a peak
    return bool(are_few or rise or (is_flat and look_like_radians(values)))


def _fill(values: Floats, start: float, end: float) -> bool:
    slack, low, high = (end - start) * min(0.1, max(0.02, 10 / len(values))), values.min(), values.max()
    return bool(
        len(values) >= 20 and start - 3e-3 <= low < start + slack and end - slack < high <= end + 3e-3
    )
