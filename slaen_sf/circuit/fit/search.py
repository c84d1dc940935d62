"""Looks for all the high peaks of a likelihood, where a single climb finds only the nearest.

Two kinds of unknown make for several peaks. An angle gives a few broad ones, which climbs from random starts
find. A frequency gives a comb of narrow ones, which only a scan finds, in steps finer than its teeth.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.circuit.fit import images
from slaen_sf.circuit.fit.ascent import Parabola, Peak, climb
from slaen_sf.circuit.fit.likelihood import Likelihood
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.uncertainty import curvature

FEW_UNKNOWNS = 10
"""With more, random starts cannot cover the angles' range. They stay near the given start, and are few."""
_MOST_STARTS = 48
_QUICK_STARTS = 6
"""Enough to check a peak that passes the tests."""
_STARTS_AMONG_MANY = 4
_NEAR = 0.5
"""In units: the scatter of a random start around the given one."""
_NUDGE = 1e-3
"""In units. Even the given start is moved by this much, off any point where symmetry cancels the gradient."""
_SETTINGS_FOR_STARTS = 1024
"""Random starts climb on at most so many settings. Only the peaks that they find get the whole record."""
_ROUGHLY_SETTLED = 2e-3
_ROUGH_STEPS = 60
_SAME_LEVEL = 0.1
"""Peaks whose log likelihoods are closer than this count as one in deciding when to stop."""
_TIE = 0.05
"""Among peaks whose log likelihoods are closer than this, the nearest to the start comes first."""
_WORTH_A_LOOK = 15.0
"""In log likelihood below the best: a rough peak further down will not be a rival once it is refined."""
_MOST_PEAKS = 16

_SCAN_STEP = 1.5
"""In radians of the fastest setting. A peak reaches at least pi of them to either side."""
_LEAST_SCAN = 32.0
"""In radians, to either side."""
_LEAST_SCAN_OF_OTHERS = 300.0
"""The same for an unknown that turns no angle, with a step of one unit counted as `_SCAN_STEP`. Its start
says nothing of its range, as a pulse may come at any time."""
_SCAN_FACTOR = 3.0
"""A scan also reaches this many times the start's distance from the origin, to either side."""
_SCAN_WORK = 3e6
"""The most points times settings in one scan, which takes a second or two."""
_WORK_OF_A_CALL = 500
"""In settings: what any evaluation costs."""
_PEAKS_PER_SCAN = 8
_SCAN_ROUNDS = 3
_SCAN_DAMPING = 4.0
"""During a scan, the other unknowns may follow by about half a unit."""


def first_peak(model: CircuitModel, likelihood: Likelihood[Any]) -> Peak:
    """The peak above the given start."""
    nudge = _NUDGE * model.scale.unit * np.random.default_rng(0).standard_normal(len(model.start))
    for start in model.start + nudge, model.start - nudge, model.start:
        peak = refined(model, likelihood, likelihood.better_start(start.clip(*model.bounds)))
        if peak is not None:
            return peak
    raise ValueError("at the start, the circuit's outcomes have no noise or overflow: give a milder start")


def refined(model: CircuitModel, likelihood: Likelihood[Any], start: Floats) -> Peak | None:
    """The peak above `start` with its own outliers left out, as its image nearest to the given start."""
    peak = climb(likelihood, start, model.scale.unit, model.bounds, finds_outliers=True)
    if peak is None:
        return None
    image = images.nearest_image(model, peak.values)
    if image is peak.values:
        return peak
    at_image = climb(peak.likelihood, image, model.scale.unit, model.bounds)
    # A sample of the settings vouched for the image, and all of them must agree.
    return at_image if at_image and at_image.log_likelihood > peak.log_likelihood - _TIE else peak


def high_peaks(
    model: CircuitModel, known: list[Peak], dispersion: float, *, scans: bool, is_thorough: bool
) -> list[Peak]:
    """The highest peaks among the `known` and all that a search finds. The best is first, and none an image.

    Args:
        dispersion: the factor by which correlation in time inflates differences in log likelihood.
        scans: whether the swept unknowns have still to be scanned.
        is_thorough: whether to go on until equally high peaks are found too, and not just the highest.
    """
    likelihood = known[0].likelihood
    margin = _WORTH_A_LOOK * dispersion
    scanned = _by_scans(model, known[0]) if scans else []
    best = max([known[0], *scanned], key=lambda peak: peak.log_likelihood)
    rough = _distinct(model, scanned, margin)
    rough += _distinct(model, _by_random_starts(model, best, is_thorough), margin)
    peaks = [*known, *filter(None, (refined(model, likelihood, peak.values) for peak in rough))]
    # Each leaves out its own outliers, so only the capped log likelihood compares them.
    capped = [
        peak._replace(log_likelihood=likelihood.capped_log_likelihood(peak.prediction)) for peak in peaks
    ]
    return [
        peak._replace(log_likelihood=peak.likelihood.log_likelihood(peak.prediction))
        for peak in _distinct(model, capped, margin)
    ]


def neighbourhood(model: CircuitModel, peak: Peak) -> images.Neighbourhood:
    shape = curvature(model, peak)
    return images.Neighbourhood(model, peak.values, shape.covariance, shape.is_fixed)


def _distinct(model: CircuitModel, peaks: list[Peak], margin: float) -> list[Peak]:
    """The peaks within `margin` of the best, in order, each as the nearest of its images among them."""
    best = max((peak.log_likelihood for peak in peaks), default=0.0)
    left = [peak for peak in peaks if peak.log_likelihood >= best - margin]
    found: list[Peak] = []
    while left and len(found) < _MOST_PEAKS:
        highest = max(peak.log_likelihood for peak in left)
        tied = [peak for peak in left if peak.log_likelihood >= highest - _TIE]
        chosen = min(tied, key=lambda peak: (not peak.converged, images.distance(model, peak.values)))
        found.append(chosen)
        left = [peak for peak in left if peak is not chosen]
        if left:
            same = neighbourhood(model, chosen)
            left = [peak for peak in left if peak.values not in same]
    return found


def _rough_peak(model: CircuitModel, likelihood: Likelihood[Any], start: Floats) -> Peak | None:
    unit = model.scale.unit
    return climb(likelihood, start, unit, model.bounds, tolerance=_ROUGHLY_SETTLED, most_steps=_ROUGH_STEPS)


def _by_random_starts(model: CircuitModel, best: Peak, is_thorough: bool) -> list[Peak]:
    """Climbs from random starts, until it is unlikely that a peak is still unseen.

    After n starts have found w peaks, the expected number of all peaks is w (n - 1) / (n - w - 2) (Boender
    and Rinnooy Kan, Math. Program. 37, 59, 1987). It stops once that is below w + 1/2. Peaks are counted by
    their levels, which mirror images share, so w is taken as one more than those.
    """
    rng = np.random.default_rng(int(is_thorough))  # a thorough search may follow a quick one
    likelihood = best.likelihood
    if likelihood.n_settings > _SETTINGS_FOR_STARTS:
        likelihood = likelihood.at_settings(rng.choice(likelihood.n_settings, _SETTINGS_FOR_STARTS, False))
    is_few = len(model.start) <= FEW_UNKNOWNS
    peaks: list[Peak] = []
    most_starts = _MOST_STARTS if is_thorough else _QUICK_STARTS
    for n in range(1, 1 + (most_starts if is_few else _STARTS_AMONG_MANY)):
        start = _random_start(model, best.values, rng, is_near=not is_few or n % 4 == 1)
        peak = _rough_peak(model, likelihood, likelihood.better_start(start) if n % 2 else start)
        if peak is not None:
            peaks.append(peak)
        levels = np.sort([peak.log_likelihood for peak in peaks])
        w = 2 + np.count_nonzero(np.diff(levels) > _SAME_LEVEL)
        if w * (n - 1) < (w + 1 / 2) * (n - w - 2):
            break
    return peaks


def _random_start(model: CircuitModel, best: Floats, rng: np.random.Generator, is_near: bool) -> Floats:
    """Around the given start, or with any angles. Frequencies stay as in `best`, since a scan found them."""
    scale = model.scale
    low, high = model.bounds
    start = model.start + _NEAR * scale.unit * rng.standard_normal(len(best))
    if not is_near:
        turns = rng.uniform(-np.pi, np.pi, len(best))
        start = np.where(scale.is_angle, model.start + turns * scale.radian, start)
    start = np.where(scale.is_swept, best, start)
    # A start beyond a bound is reflected, since at a transmissivity of 0 nothing else would matter.
    return (2 * start.clip(low, high) - start).clip(low, high)


def _by_scans(model: CircuitModel, first: Peak) -> list[Peak]:
    """Scans each swept unknown from the start, and again from the best peak for as long as that improves."""
    likelihood = first.likelihood
    peaks: list[Peak] = []
    best = first
    anchor = model.start
    for scan_round in range(_SCAN_ROUNDS):
        level = best.log_likelihood
        for unknown in np.flatnonzero(model.scale.is_swept).tolist():
            for settings, grid in _grids(model, unknown, anchor[unknown], likelihood.n_settings):
                part = (
                    likelihood if len(settings) == likelihood.n_settings else likelihood.at_settings(settings)
                )
                for start in _scan(model, part, anchor, unknown, grid):
                    peak = _rough_peak(model, part, start)
                    if peak is not None and part is not likelihood:
                        peak = _rough_peak(model, likelihood, peak.values)
                    if peak is not None:
                        peaks.append(peak)
            best = max([best, *peaks], key=lambda peak: peak.log_likelihood)
            if best.log_likelihood > level + _SAME_LEVEL:
                anchor = best.values
        if scan_round and best.log_likelihood <= level + _SAME_LEVEL:
            break
        anchor = best.values
    return peaks


def _grids(
    model: CircuitModel, unknown: int, centre: float, n_settings: int
) -> Iterator[tuple[Indices, Floats]]:
    """The settings and the values of each scan that it takes to cover an unknown's range around `centre`.

    If all settings at once would be too much work, they get a shorter range. The settings at which the
    unknown acts slowest, such as the first moments of a record, need fewer points and then reach further.
    """
    scale = model.scale
    is_angle = scale.is_angle[unknown]
    wanted = _SCAN_FACTOR * abs(model.start[unknown] - scale.origin[unknown])
    rates = np.full(n_settings, _SCAN_STEP / scale.unit[unknown])
    if is_angle:
        rates = model.turning_rates(unknown, centre, slice(None))
    least = _LEAST_SCAN if is_angle else _LEAST_SCAN_OF_OTHERS
    settings = np.argsort(rates)
    while True:
        fastest = settings[-1:]
        # Beyond pi radians for each setting, evenly spaced settings only repeat themselves.
        radians = max(min(wanted * rates[fastest[0]], np.pi * len(settings)), least)
        affordable = _SCAN_WORK / (len(settings) + _WORK_OF_A_CALL) / 2
        points = int(min(radians / _SCAN_STEP, max(affordable, _LEAST_SCAN)))
        grid = [centre]
        for side in 1, -1:
            value = centre
            for _ in range(points):
                rate = model.turning_rates(unknown, value, fastest)[0] if is_angle else rates[0]
                if not 0 < rate < np.inf:
                    break
                value += side * _SCAN_STEP / rate
                grid.append(value)
        yield settings, np.unique(np.clip(grid, model.bounds[0][unknown], model.bounds[1][unknown]))
        if points + 1 > radians / _SCAN_STEP or not is_angle:
            return
        settings = settings[: len(settings) // 4]


def _scan(
    model: CircuitModel, likelihood: Likelihood[Any], anchor: Floats, unknown: int, grid: Floats
) -> list[Floats]:
    """Starts at the highest local maxima along `grid`.

    Each point is credited with what one step of the other unknowns would gain, as in Rao's score test. For a
    frequency with a free amplitude and phase, that makes the scan a periodogram.
    """
    low, high = (bound.copy() for bound in model.bounds)
    levels = np.full(len(grid), -np.inf)
    starts = np.tile(anchor, (len(grid), 1))
    starts[:, unknown] = grid
    for point, values in enumerate(starts):
        prediction = likelihood.predict(values)
        if prediction is None:
            continue
        levels[point] = likelihood.log_likelihood(prediction)
        if len(anchor) > 1:
            low[unknown] = high[unknown] = grid[point]
            parabola = Parabola(values, *likelihood.score(prediction))
            levels[point] += parabola.gain(parabola.top(_SCAN_DAMPING / model.scale.unit**2, (low, high)))
    padded = np.pad(levels, 1, constant_values=-np.inf)
    maxima = np.flatnonzero((levels > padded[:-2]) & (levels >= padded[2:]))
    return list(starts[maxima[np.argsort(-levels[maxima])[:_PEAKS_PER_SCAN]]])
