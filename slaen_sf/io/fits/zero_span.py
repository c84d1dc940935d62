"""The levels of an analyser's traces at one frequency, with the oscillator's angle locked or scanned.

The variance of a quadrature is V_min cos^2(angle) + V_max sin^2(angle). So a scanned trace goes through dips
and crests, and near each of them its power is a sinusoid in time.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.fits.level import TINY, UNKNOWN, Level, madn, winsorised_long_run_variance

_DIP = -1
_CREST = 1
_SIGMAS_APART = 5
"""Levels or points that differ by more standard errors do not differ by chance."""
_SCAN_OVER_NOISE = 10
_SCAN_OVER_REFERENCE = 2.5
"""A scanned trace varies by so many times its own noise, and so many times as much as a steady trace."""
_UNSTEADY_DB = 0.05
"""A shot-noise trace whose mean is less certain than this has more than a harmless drift."""
_RANGE_QUANTILES = 0.01, 0.99
"""The range of a trace leaves out its spikes."""
_LOUD_QUANTILE = 0.9
_QUIET_QUANTILE = 0.02
"""A scanned trace spends at least a tenth of its time above shot noise, and a fiftieth below."""
_FEWEST_WINDOWS = 24
"""A running mean is no longer than this part of the trace."""
_THIRD_DIFFERENCE_GAIN = 20
"""The variance of a third difference of unit white noise. It cancels a parabola."""
_FEWEST_FRINGE_POINTS = 8
"""Twice the parameters of a fringe."""
_START_RATE = 0.6
"""A fringe lasts from one crossing of the middle to the next, so its rate is near (pi / 4)^2."""
_FRINGE_BOUNDS = [-np.inf, 0, -1.5, 0], [np.inf, np.inf, 1.5, 2]
"""Of its level, curvature, centre and rate."""
_START_INSIDE = 0.99
_FARTHEST_CENTRE = 0.8
"""A fringe's points run from -1 to 1. An extreme further out than this may lie beyond the trace."""
_LEAST_POWER = 1e-3
"""Keeps the logarithm finite while a crest's curvature is still too large."""
_SOFT_SIGMAS = 3
"""Residuals beyond so many standard deviations count only linearly."""
_LEAST_SHARE_SEEN = 0.25
"""The residuals of a fringe are taken to show at least this share of its noise."""
_SHALLOW_DB = 0.3
"""Fringes may differ by so much from drift alone."""


class _Smoothed(NamedTuple):
    """A trace's running mean over `window` points, and the noise that is left on it."""

    db: Floats
    noise: float
    window: int


def quiet_and_loud(trace: Floats, shot_noise: Floats, loud_trace: Floats | None) -> tuple[Level, Level, str]:
    """The quietest and the loudest level of traces in dB, and how they were found.

    A locked trace gives only one of them, and a second locked `loud_trace` the other.
    """
    shot = steady_level(shot_noise)
    if varies_far_more(shot_noise, trace) and shot.stderr > _UNSTEADY_DB:
        raise ValueError("the shot-noise trace varies far more than the trace does: are the two swapped?")
    # No light is squeezed at every angle, so a trace that stays below shot noise is locked, and may drift.
    if varies_far_more(trace, shot_noise) and np.quantile(trace, _LOUD_QUANTILE) > shot.db:
        if loud_trace is not None:
            raise ValueError("the trace is scanned and so has both levels: give no antisqueezed")
        return _extremes(trace, shot_noise)

    loud = None
    if loud_trace is not None:
        if varies_far_more(loud_trace, shot_noise) and np.quantile(loud_trace, _QUIET_QUANTILE) < shot.db:
            raise ValueError("the anti-squeezed trace is scanned, and so has both levels: give it alone")
        loud = steady_level(loud_trace)
    return *locked_pair(steady_level(trace), loud, shot), "the trace is steady, and is averaged"


def locked_pair(level: Level, loud: Level | None, shot_noise: Level) -> tuple[Level, Level]:
    """The quiet and the loud level of locked traces. One alone is quiet or loud by its side of shot noise."""
    if loud is None:
        return (level, UNKNOWN) if level.db <= shot_noise.db else (UNKNOWN, level)
    if level.db - loud.db > _SIGMAS_APART * math.hypot(level.stderr, loud.stderr):
        raise ValueError("the anti-squeezed trace lies below the trace: are the two swapped?")
    return level, loud


def steady_level(trace: Floats) -> Level:
    """The mean of a trace in dB, without its spikes."""
    deviations = trace - np.median(trace)
    kept = trace[np.abs(deviations) <= _SIGMAS_APART * (madn(deviations) or trace.std())]
    variance = winsorised_long_run_variance(kept - kept.mean())
    return Level(float(kept.mean()), math.sqrt(variance / (len(kept) - 1)))


def varies_far_more(trace: Floats, reference: Floats) -> bool:
    """Whether a trace varies far more than its own noise, and than another trace at the same settings."""
    smoothed = _smoothed(trace)
    reference_range = _range(_running_mean(reference, smoothed.window))
    return _range(smoothed.db) > max(
        _SCAN_OVER_NOISE * smoothed.noise, _SCAN_OVER_REFERENCE * reference_range
    )


def _extremes(trace: Floats, shot_noise: Floats) -> tuple[Level, Level, str]:
    """The dips' level, the crests' level, and how they were found.

    The lowest and highest points of a noisy trace overstate both levels. So each dip and each crest is fitted
    with a sinusoid in power, and these are averaged.
    """
    smooth = _smoothed(trace).db
    low, high = np.quantile(smooth, _RANGE_QUANTILES)
    # The video filter correlates neighbouring points, which a long steady trace shows best.
    time = winsorised_long_run_variance(shot_noise - shot_noise.mean()) / (shot_noise.var() or 1)

    found: dict[int, list[Level]] = {_DIP: [], _CREST: []}
    for points, side in _fringes(smooth, low, high):
        if level := _fit_fringe(trace[points], smooth[points], side, low, high, time):
            found[side].append(level)
    if not (found[_DIP] and found[_CREST]):
        raise ValueError(
            "its level varies, but it does not show a whole dip and a whole crest of "
            f"{_FEWEST_FRINGE_POINTS} points or more: scan the oscillator over at least 1.5 pi, or lock it"
        )
    dip, dips = _pooled(found[_DIP], _DIP)
    crest, crests = _pooled(found[_CREST], _CREST)
    return dip, crest, f"fitted to {dips} of the trace's dips and {crests} of its crests"


def _fringes(smooth: Floats, low: float, high: float) -> list[tuple[slice, int]]:
    """The stretches between crossings of the middle power that near an extreme, and their sides."""
    middle = 10 * math.log10((10 ** (low / 10) + 10 ** (high / 10)) / 2)
    sides = (smooth > (middle + high) / 2).astype(int) - (smooth < (middle + low) / 2)
    marked = np.flatnonzero(sides)
    turns = np.flatnonzero(np.diff(sides[marked]))
    edges = [0, *((marked[turns] + marked[turns + 1]) // 2), len(smooth)]
    stretches = [slice(start, stop) for start, stop in pairwise(edges)]
    return list(zip(stretches, sides[marked[[*turns, -1]]], strict=True))


def _smoothed(trace: Floats) -> _Smoothed:
    """The running mean that shows the most structure for its noise."""
    options = []
    for doublings in range(max(1, int(math.log2(len(trace) / _FEWEST_WINDOWS)))):
        window = 2**doublings + 1
        smooth = _running_mean(trace, window)
        differences = np.diff(smooth[:: window + 1], 3)
        noise = math.sqrt(np.mean(differences**2) / _THIRD_DIFFERENCE_GAIN) + TINY
        options.append(_Smoothed(smooth, noise, window))
    return max(options, key=lambda option: _range(option.db) / option.noise)


def _running_mean(trace: Floats, window: int) -> Floats:
    """After a median of 3, which takes out single spikes."""
    from scipy.ndimage import median_filter, uniform_filter1d

    return uniform_filter1d(median_filter(trace, 3, mode="mirror"), window)


def _range(trace: Floats) -> float:
    return float(np.ptp(np.quantile(trace, _RANGE_QUANTILES)))


def _fit_fringe(
    trace: Floats, smooth: Floats, side: int, low: float, high: float, autocorrelation_time: float
) -> Level | None:
    """The level of one dip or crest, or None if it is too short or lies at an end of the trace.

    With u from -1 to 1 along the fringe, its power against that level is

        1 - side * curvature * sin^2(sqrt(rate) (u - centre)) / rate.
    """
    from scipy.optimize import least_squares

    if len(trace) < _FEWEST_FRINGE_POINTS:
        return None
    u = np.linspace(-1, 1, len(trace))

    def residuals(parameters: Floats) -> Floats:
        level, curvature, centre, rate = parameters
        swing = curvature * (u - centre) ** 2 * np.sinc(np.sqrt(rate) * (u - centre) / math.pi) ** 2
        return level + 10 * np.log10(np.maximum(1 - side * swing, _LEAST_POWER)) - trace

    half_swing = abs(10 ** (-side * (high - low) / 10) - 1) / 2
    extreme = _START_INSIDE * u[(side * smooth).argmax()]
    parameters = np.array([high if side == _CREST else low, half_swing, extreme, _START_RATE])
    for _ in range(2):  # the second time with the scale of the noise alone
        scale = _SOFT_SIGMAS * madn(residuals(parameters)) + TINY
        fit = least_squares(
            residuals, parameters, bounds=_FRINGE_BOUNDS, loss="soft_l1", f_scale=scale, x_scale="jac"
        )
        parameters = fit.x
    level, _, centre, _ = parameters
    if abs(centre) > _FARTHEST_CENTRE:
        return None
    variance = max(winsorised_long_run_variance(fit.fun), autocorrelation_time * np.mean(fit.fun**2))
    share_seen = 1 - len(parameters) * max(autocorrelation_time, 1) / len(u)  # the fit takes up the rest
    variance /= max(share_seen, _LEAST_SHARE_SEEN)
    return Level(float(level), math.sqrt(variance * np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]) + TINY)


def _pooled(levels: list[Level], side: int) -> tuple[Level, int]:
    """The weighted mean of the dips or the crests, and how many count.

    A triangular scan may turn round before it reaches an extreme. Such shallow fringes are left out, as
    judged against the one that is deeper than two thirds of them.
    """
    db, stderr = np.array(levels).T
    typical = side * np.sort(side * db)[min(len(db) - 1, 2 * len(db) // 3)]
    tolerance = np.maximum(_SIGMAS_APART * np.hypot(stderr, np.median(stderr)), _SHALLOW_DB)
    kept = side * (typical - db) <= tolerance
    db = db[kept]
    weights = stderr[kept] ** -2
    mean = np.average(db, weights=weights)
    reduced_chi_square = weights @ (db - mean) ** 2 / max(len(db) - 1, 1)  # above 1 if the source drifts
    return Level(float(mean), math.sqrt(max(reduced_chi_square, 1) / weights.sum())), len(db)
