"""The quietest and the loudest level of a noise trace, taken while the oscillator's angle is scanned."""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.records.ramp import long_run_variance
from slaen_sf.robust.iteration import MAD_PER_SIGMA


class Level(NamedTuple):
    db: float
    stderr: float


def steady(trace: Floats) -> Level:
    """The mean in dB, without spikes."""
    centre = np.median(trace)
    spread = np.median(np.abs(trace - centre)) / MAD_PER_SIGMA or trace.std()
    quiet = trace[np.abs(trace - centre) <= 5 * spread]
    return Level(float(quiet.mean()), math.sqrt(long_run_variance(quiet - quiet.mean()) / (len(quiet) - 1)))


def is_scanned(trace: Floats, reference: Floats) -> bool:
    """Whether it varies far more than its own noise, and than a steady trace at the same settings."""
    smooth, noise, window = _smoothed(trace)
    return _range(smooth) > max(10 * noise, 2.5 * _range(_running_mean(reference, window)))


def extremes(trace: Floats, reference: Floats) -> tuple[Level, Level, str]:
    """The dips' level, the crests' level, and how they were found.

    The lowest and highest points of a noisy trace overstate both levels. So each dip and each crest is fitted
    with a sinusoid in power, which is how the variance depends on the angle, and these are averaged.
    """
    smooth = _smoothed(trace)[0]
    # The video filter correlates neighbouring points, which a long steady trace shows best.
    inflation = long_run_variance(reference - reference.mean()) / (reference.var() or 1)
    low, high = np.quantile(smooth, [0.01, 0.99])
    # A fringe lasts from one crossing of the middle to the next, and must come near the end of the range.
    middle = 10 * math.log10((10 ** (low / 10) + 10 ** (high / 10)) / 2)
    sides = (smooth > (middle + high) / 2).astype(int) - (smooth < (middle + low) / 2)
    marked = np.flatnonzero(sides)
    turns = np.flatnonzero(np.diff(sides[marked]))
    edges = [0, *((marked[turns] + marked[turns + 1]) // 2), len(trace)]
    found: dict[int, list[Level]] = {-1: [], 1: []}
    for start, end, side in zip(edges, edges[1:], sides[marked[[*turns, -1]]], strict=False):
        if level := _fringe(trace[start:end], smooth[start:end], side, low, high, inflation):
            found[side].append(level)
    if not (found[-1] and found[1]):
        raise ValueError(
            "its level varies, but it does not show a whole dip and a whole crest of 8 points or more: "
            "scan the oscillator over at least 1.5 pi, or lock it"
        )
    (dip, dips), (crest, crests) = (_pooled(found[side], side) for side in (-1, 1))
    return dip, crest, f"fitted to {dips} of the trace's dips and {crests} of its crests"


def _smoothed(trace: Floats) -> tuple[Floats, float, int]:
    """The running mean that shows the most structure for its noise, that noise, and its window."""
    options = []
    for window in (2**k + 1 for k in range(max(1, int(math.log2(len(trace) / 24))))):
        smooth = _running_mean(trace, window)
        noise = math.sqrt(np.mean(np.diff(smooth[:: window + 1], 3) ** 2) / 20) + 1e-9
        options.append((smooth, noise, window))
    return max(options, key=lambda option: _range(option[0]) / option[1])


def _running_mean(trace: Floats, window: int) -> Floats:
    from scipy.ndimage import median_filter, uniform_filter1d

    return uniform_filter1d(median_filter(trace, 3, mode="mirror"), window)


def _range(trace: Floats) -> float:
    return float(np.ptp(np.quantile(trace, [0.01, 0.99])))


def _fringe(
    trace: Floats, smooth: Floats, side: int, low: float, high: float, inflation: float
) -> Level | None:
    """None if the extreme lies at an end of the trace."""
    from scipy.optimize import least_squares

    if len(trace) < 8:
        return None
    u = np.linspace(-1, 1, len(trace))
    start = high if side > 0 else low

    def residuals(p: Floats) -> Floats:
        level, curvature, centre, rate = p
        swing = curvature * (u - centre) ** 2 * np.sinc(np.sqrt(rate) * (u - centre) / math.pi) ** 2
        return level + 10 * np.log10(np.maximum(1 - side * swing, 1e-3)) - trace

    half = abs(10 ** (-side * (high - low) / 10) - 1) / 2
    p = np.array([start, half, u[(side * smooth).argmax()] * 0.99, 0.6])
    bounds = [-np.inf, 0, -1.5, 0], [np.inf, np.inf, 1.5, 2]
    for _ in range(2):
        scale = 3 * np.median(np.abs(residuals(p))) / MAD_PER_SIGMA + 1e-9
        fit = least_squares(residuals, p, bounds=bounds, loss="soft_l1", f_scale=scale, x_scale="jac")
        p = fit.x
    if abs(p[2]) > 0.8:
        return None
    variance = max(long_run_variance(fit.fun), inflation * np.mean(fit.fun**2))
    variance /= max(1 - 4 * max(inflation, 1) / len(u), 0.25)  # the fit takes up some of the noise
    return Level(float(p[0]), math.sqrt(variance * np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]) + 1e-9)


def _pooled(levels: list[Level], side: int) -> tuple[Level, int]:
    """Without the shallow ones, at which a triangular scan turned round before it reached the extreme."""
    db, stderr = np.array(levels).T
    typical = side * np.sort(side * db)[min(len(db) - 1, 2 * len(db) // 3)]
    kept = side * (typical - db) <= np.maximum(5 * np.hypot(stderr, np.median(stderr)), 0.3)
    db, weights = db[kept], stderr[kept] ** -2
    mean = np.average(db, weights=weights)
    scatter = weights @ (db - mean) ** 2 / max(len(db) - 1, 1)  # above 1 if the source drifts
    return Level(float(mean), math.sqrt(max(scatter, 1) / weights.sum())), len(db)
