"""The lowest level of a noisy spectrum, without the bias of picking it.

A parabola is fitted where the curve is lowest. But the noise that made that place the lowest is in the fit
too, so its level is too low. Noise that is independent of the choice gives a level that is too high instead,
since the choice misses the true minimum. Near a smooth minimum, both errors have the same size.

So the curve y is split into two independent copies, y + a z and y - z / a, where z is simulated noise like
its own. This is known as data fission. The first copy chooses the place, and the level there is the mean of
both copies' levels. The mean over many z is the result.
"""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.io.fits.level import Level
from slaen_sf.io.fits.scatter import SweepCorrelation
from slaen_sf.io.fits.spectrum import NoiseCurve

_SPLITS = 200
"""With so many, the choice of random numbers moves the level by about a tenth of its error."""
_SPLIT_RATIO = 0.6
"""The a above. A smaller one chooses the place better, and makes the second copy noisier."""
_MARGIN = 1.7
"""Scales the windows' margins. With less, noise passes for dips. With more, weak dips are smoothed away."""
_ALLOWANCE = 1.1
"""Widens the error bar for the bias that is left, which is up to about half a standard error."""
_WINDOW_GROWTH = 1.25
_STARTS_PER_WINDOW = 16
"""Windows are tried in widths of that ratio, and are shifted by this part of their width."""
_PARABOLA_TERMS = 3


class LocalFit(NamedTuple):
    """A parabola's value at one place of a curve, as weights on the points of a window around it."""

    window: slice
    weights: Floats
    place: int

    def level(self, curve: NoiseCurve, correlation: SweepCorrelation) -> Level:
        """That value for any curve on the same points."""
        stderr = correlation.stderr(self.weights * curve.stderr[self.window])
        return Level(float(self.weights @ curve.db[self.window]), stderr)


class _Windows(NamedTuple):
    """Stretches of a curve, their means' standard errors, and the margins by which noise may lower those."""

    starts: Indices
    stops: Indices
    stderrs: Floats
    margins: Floats


def best_level(curve: NoiseCurve, correlation: SweepCorrelation) -> tuple[Level, LocalFit]:
    """The lowest level that the curve would have without its noise, and the fit at the median place."""
    windows = _windows(curve, correlation)
    rng = np.random.default_rng(0)  # the same traces always give the same result
    fits = []
    levels = []
    for _ in range(_SPLITS // 2):
        noise = curve.stderr * correlation.draw(len(curve.db), rng)
        for z in noise, -noise:
            chooser = curve.db + _SPLIT_RATIO * z
            independent = curve.db - z / _SPLIT_RATIO
            fit = _lowest(curve._replace(db=chooser), windows)
            fits.append(fit)
            levels.append(fit.level(curve._replace(db=(chooser + independent) / 2), correlation))
    db, stderr = np.transpose(levels)
    middle_fit = sorted(fits, key=lambda fit: fit.place)[len(fits) // 2]
    return Level(float(db.mean()), _ALLOWANCE * math.sqrt(np.mean(stderr**2))), middle_fit


def _windows(curve: NoiseCurve, correlation: SweepCorrelation) -> _Windows:
    """Windows of all widths, from the three points of a parabola to the whole curve.

    The least of n / width independent means lies about sqrt(2 ln(n / width)) standard errors too low, so
    narrow windows get wider margins.
    """
    n = len(curve.db)
    count = math.ceil(math.log(n / _PARABOLA_TERMS, _WINDOW_GROWTH)) + 1
    variances = np.append(0, np.cumsum(curve.stderr**2))
    parts = []
    for width in np.unique(np.geomspace(_PARABOLA_TERMS, n, count).round().astype(int)):
        starts = np.append(np.arange(0, n - width, max(1, width // _STARTS_PER_WINDOW)), n - width)
        stops = starts + width
        scatter = np.sqrt((variances[stops] - variances[starts]) / width)
        sigmas = _MARGIN * (1 + math.sqrt(2 * math.log(n / width)))
        stderrs = scatter * correlation.spread_of_mean(width)
        parts.append((starts, stops, stderrs, sigmas * stderrs))
    return _Windows(*map(np.concatenate, zip(*parts, strict=True)))


def _lowest(curve: NoiseCurve, windows: _Windows) -> LocalFit:
    """The lowest point of a parabola through the window whose mean is most surely low.

    That window is as wide as the dip allows, and avoids peaks. Its mean lies above the dip's bottom, which
    the parabola takes out.
    """
    sums = np.append(0, np.cumsum(curve.db))
    means = (sums[windows.stops] - sums[windows.starts]) / (windows.stops - windows.starts)
    best = np.argmin(means + windows.margins)
    window = slice(int(windows.starts[best]), int(windows.stops[best]))
    points = curve.points[window]
    basis, _ = np.linalg.qr(np.vander((points - points.mean()) / len(points), _PARABOLA_TERMS))
    parabola = basis @ (curve.db[window] @ basis)
    # Its ends are the least certain, and must be lower by their standard error to be chosen.
    stderrs = windows.stderrs[best] * math.sqrt(len(points)) * np.linalg.norm(basis, axis=1)
    lowest = int(np.argmin(parabola + stderrs))
    return LocalFit(window, basis @ basis[lowest], window.start + lowest)
