"""Where each shot of a piezo scan stands on the ramp, from the ramp's recorded voltage."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.fits.level import madn

_FEWEST_ROWS = 10
_SECOND_DIFFERENCE_GAIN = math.sqrt(6)
"""The standard deviation of a second difference of unit white noise. It cancels a straight ramp."""
_STRAIGHT = 1.2
"""A ramp is one straight sweep if it strays from a line by no more than so many times its noise."""
_SLOPE_LAGS = 200
"""The slope is taken over this part of the record, which is long against noise and short against a sweep."""
_ROUNDING = 0.1
"""A smoothing window rounds a turning point by this share of the ramp's rise within it."""
_WINDOWS = 5, 135
"""From the least that smooths a parabola, to where little more is gained."""
_SMOOTHED_ERROR = 1.2
"""The error of a smoothed extreme, in units of noise / sqrt(window)."""
_JUMP = 6.5
"""No noise takes a point so many standard deviations from the smoothed ramp. A sawtooth's return does."""


def positions(ramp: Floats) -> tuple[Floats, float]:
    """Each shot's position, from 0 at the ramp's lowest value to 1 at its highest, and the error of that 0.

    The ramp's own noise would push its extremes apart, so it is smoothed first.
    """
    if len(ramp) < _FEWEST_ROWS or not np.ptp(ramp):
        raise ValueError(f"a ramp must have at least {_FEWEST_ROWS} rows, and must not be constant")
    time = np.linspace(-1, 1, len(ramp))
    line = ramp.mean() + time * (time @ ramp) / (time @ time)
    is_straight = (ramp - line).std() <= _STRAIGHT * np.diff(ramp, 2).std() / _SECOND_DIFFERENCE_GAIN
    smooth, error = (line, 0.0) if is_straight else _smoothed(ramp)
    return (smooth - smooth.min()) / np.ptp(smooth), error / np.ptp(smooth)


def _smoothed(ramp: Floats) -> tuple[Floats, float]:
    """A ramp that turns round, after a Savitzky-Golay filter, and the error of its extremes.

    The window w balances the noise that is left, noise / sqrt(w), against the rounding of the turning points.
    """
    from scipy.signal import savgol_filter

    noise = madn(np.diff(ramp, 2)) / _SECOND_DIFFERENCE_GAIN
    lag = 1 + len(ramp) // _SLOPE_LAGS
    slope = np.median(np.abs(ramp[lag:] - ramp[:-lag])) / lag or np.ptp(ramp) / len(ramp)
    balanced = (noise / (_ROUNDING * slope)) ** (2 / 3)
    window = int(min(np.clip(balanced, *_WINDOWS), len(ramp) - 1)) | 1
    smooth = savgol_filter(ramp, window, 2)
    if np.abs(smooth - ramp).max() > _JUMP * noise:  # it jumps back, or has no noise to take off
        return ramp, noise / 2
    return smooth, _SMOOTHED_ERROR * noise / math.sqrt(window)
