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


def extremes(trace: Floats) -> tuple[Level, Level, str] | None:
    """None if the trace shows no fringes.

    The lowest and highest points of a noisy trace overstate both levels. So each dip and each crest is fitted
    with a sinusoid in power, which is how the variance depends on the angle, and these are averaged.
    """
    smooth, noise = _smoothed(trace)
    low, high = np.quantile(smooth, [0.01, 0.99])
    if high - low < 10 * noise:
        return None
    # A fringe lasts from one crossing of the middle to the next, and must come near the end of the range.
    middle = 10 * math.log10((10 ** (low / 10) + 10 ** (high / 10)) / 2)
    sides = (smooth > (middle + high) / 2).astype(int) - (smooth < (middle + low) / 2)
    marked = np.flatnonzero(sides)
    turns = np.flatnonzero(np.diff(sides[marked]))
    edges = [0, *((marked[turns] + marked[turns + 1]) // 2), len(trace)]
    found: dict[int, list[Level]] = {-1: [], 1: []}
    for start, end, side in zip(edges, edges[1:], sides[marked[[*turns, -1]]], strict=False):
        if level := _fringe(trace[start:end], smooth[start:end], side, low, high):
            found[side].append(level)
    if not (found[-1] and found[1]):
        raise ValueError(
            "its level varies, but it does not show a whole dip and a whole crest of 8 points or more: "
            "scan the oscillator over at least 1.5 pi, or lock it"
        )
    (dip, dips), (crest, crests) = (_pooled(found[side], side) for side in (-1, 1))
    return dip, crest, f"fitted to {dips} of the trace's dips and {crests} of its crests"


def _smoothed(trace: Floats) -> tuple[Floats, float]:
    """The running mean that shows the most structure for its noise, and that noise."""
    from scipy.ndimage import median_filter, uniform_filter1d

    despiked, options = median_filter(trace, 3, mode="mirror"), []
    for window in (2**k + 1 for k in range(max(1, int(math.log2(len(trace) / 24))))):
        smooth = uniform_filter1d(despiked, window)
        bends = np.diff(smooth[:: window + 1], 3)
        noise = np.sqrt(np.mean(bends**2) / 20) + 1e-9
        options.append((np.ptp(np.quantile(smooth, [0.01, 0.99])) / noise, -window, smooth, float(noise)))
    return max(options, key=lambda option: option[:2])[2:]


def _fringe(trace: Floats, smooth: Floats, side: int, low: float, high: float) -> Level | None:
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
    variance = long_run_variance(fit.fun) * len(u) / (len(u) - 4)
    return Level(float(p[0]), math.sqrt(variance * np.linalg.pinv(fit.jac.T @ fit.jac)[0, 0]) + 1e-9)


def _pooled(levels: list[Level], side: int) -> tuple[Level, int]:
    """Without the shallow ones, at which a triangular scan turned round before it reached the extreme."""
    db, stderr = np.array(levels).T
    typical = side * np.sort(side * db)[min(len(db) - 1, 2 * len(db) // 3)]
    kept = side * (typical - db) <= np.maximum(5 * np.hypot(stderr, np.median(stderr)), 0.3)
    db, stderr = db[kept], stderr[kept]
    scatter = db.std(ddof=1) if len(db) > 1 else 0
    error = max(math.sqrt(np.mean(stderr**2)), scatter) / math.sqrt(len(db))
    return Level(float(db.mean()), error), len(db)
