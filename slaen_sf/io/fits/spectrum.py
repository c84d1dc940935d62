"""Noise against shot noise as a function of frequency, and the band in which it lies below.

At each frequency, the level is 10 log10[(T - D) / (S - D)], for the powers T of the trace, S of shot noise
and D of dark noise. The detector's response is in all three, and so cancels point by point.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats, Indices
from slaen_sf.io.fits.level import OUTLYING, Level
from slaen_sf.io.fits.scatter import SweepCorrelation, spurs

_PER_DB = math.log(10) / 10
"""The relative change in power, for a small step in dB."""
_GAIN_POINTS = 5
"""A running median over so many keeps a point's own noise out of its error bar."""
_DROPOUT_RATIO = 10
"""No resolved dip has a point so many times further below its neighbours than they lie below theirs."""


class NoiseCurve(NamedTuple):
    """A trace against shot noise, at some points of a sweep.

    Attributes:
        points: their places in the sweep.
        db: the level at each, which is negative below shot noise.
        stderr: the standard error of each, in dB.
    """

    points: Indices
    db: Floats
    stderr: Floats


def sound_points(traces: list[Floats], shot_noise: Floats, dark_noise: Floats | None) -> Indices:
    """The points of a sweep in dB at which the traces can be compared with shot noise.

    A spur in shot noise or in dark noise would pass for squeezing, and so would a point that a trace lost.
    Where dark noise reaches a trace, nothing is left to compare.
    """
    is_unsound = spurs(shot_noise)
    for trace in traces:
        is_unsound |= _dropouts(trace)
    if dark_noise is not None:
        is_unsound |= spurs(dark_noise) | (dark_noise >= np.min([shot_noise, *traces], 0))
    return np.flatnonzero(~is_unsound)


def noise_curve(
    trace: Floats,
    shot_noise: Floats,
    dark_noise: Floats | None,
    points: Indices,
    correlation: SweepCorrelation,
) -> NoiseCurve:
    """The curve of a trace at its `sound_points`. All traces are in dB, on one sweep."""
    dark_power = 0 if dark_noise is None else 10 ** (dark_noise[points] / 10)
    dark_variance = 0 if dark_noise is None else correlation.scatter_db(dark_noise) ** 2

    def without_dark_noise(own: Floats) -> tuple[Floats, Floats, Floats]:
        """P - D in dB, the variance that it has from P, and the gain P / (P - D) of P's relative error."""
        from scipy.ndimage import median_filter

        power = 10 ** (own[points] / 10)
        variance = correlation.scatter_db(own) ** 2
        gain = median_filter(power / (power - dark_power), _GAIN_POINTS, mode="mirror")
        # The logarithm of a noisy difference is too low on average, by half its second derivative.
        bias = -_PER_DB * gain * (gain - 1) * (variance + dark_variance) / 2
        return 10 * np.log10(power - dark_power) - bias, gain**2 * variance, gain

    trace_db, trace_variance, trace_gain = without_dark_noise(trace)
    shot_db, shot_variance, shot_gain = without_dark_noise(shot_noise)
    variance = trace_variance + shot_variance + (trace_gain - shot_gain) ** 2 * dark_variance
    return NoiseCurve(points, trace_db - shot_db, np.sqrt(variance))


def mean_power(trace: Floats, in_band: NDArray[np.bool_], correlation: SweepCorrelation) -> Level:
    """The mean power of a trace in a band, peaks and all. Only the points' noise makes it uncertain."""
    power = 10 ** (trace[in_band] / 10)
    stderr = correlation.scatter_db(trace) * correlation.stderr(power / power.sum())
    return Level(10 * math.log10(power.mean()), stderr)


def below_shot_noise(curve: NoiseCurve, correlation: SweepCorrelation, place: int) -> tuple[int, int]:
    """The places of the first and the last point of the stretch around `place` that lies below shot noise.

    Going outwards, the running sum of the levels falls while the curve is below shot noise, so the edge is
    where that sum is least. The search ends at the first stretch that clearly lies above shot noise.
    """

    def reach(scores: Floats) -> int:
        sums = np.cumsum(scores)
        least = np.minimum.accumulate(sums)
        steps = np.arange(len(sums))
        edges = np.maximum.accumulate(np.where(sums == least, steps, 0))
        beyond = np.maximum(steps - edges, 1)
        is_above = (sums - least) / beyond > OUTLYING * correlation.spread_of_mean(beyond)
        return int(edges[is_above.argmax() if is_above.any() else -1])

    scores = curve.db / curve.stderr
    return place - reach(scores[place::-1]), place + reach(scores[place:])


def _dropouts(trace: Floats) -> NDArray[np.bool_]:
    """Single points far below their neighbours, which show no dip themselves. The ends are mirrored."""
    padded = np.pad(trace, 2, mode="reflect")
    far_left, left, right, far_right = (padded[start : start + len(trace)] for start in (0, 1, 3, 4))
    slope = np.maximum(np.abs(far_left - left), np.abs(far_right - right))
    usual_step = np.median(np.abs(np.diff(trace)))
    return np.minimum(left, right) - trace > _DROPOUT_RATIO * np.maximum(slope, usual_step)
