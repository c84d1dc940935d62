"""Looks for all the high peaks of a likelihood, where a single climb finds only the nearest.

Two kinds of unknown make for several peaks. An angle gives a few broad ones, which climbs from random starts
find. A frequency gives many narrow ones, which `scans` finds.
"""

from typing import Any

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit import images
from slaen_sf.circuit.fit.ascent import SAME_LEVEL, WORTH_A_LOOK, Peak, climb, highest, rough_peak
from slaen_sf.circuit.fit.likelihood import Likelihood
from slaen_sf.circuit.fit.model import CircuitModel
from slaen_sf.circuit.fit.uncertainty import curvature

_MOST_STARTS = 48
"""They miss a peak whose basin is a tenth of the range in under 1 of 100 searches."""
_QUICK_STARTS = 6
"""Enough to check a peak that passes the tests."""
_STARTS_AMONG_MANY = 4
"""With many unknowns, starts are dear and stay near the given one."""
_NEAR_EVERY = 4
"""With few unknowns, one start in so many stays near the given one."""
_NEAR = 0.5
"""In units: the scatter of a random start around the given one."""
_NUDGE = 1e-3
"""In units. Even the given start is moved by this much, off any point where symmetry cancels the gradient."""
_SETTINGS_FOR_STARTS = 1024
"""Random starts climb on at most so many settings. Only the peaks that they find get the whole record."""
_TIE = 0.05
"""Among peaks whose log likelihoods are closer than this, the nearest to the start comes first."""
_MOST_PEAKS = 16
"""No more are refined and listed."""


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
    model: CircuitModel, known: list[Peak], scanned: list[Peak], dispersion: float, *, is_thorough: bool
) -> list[Peak]:
    """The highest peaks among those given and those of random starts. The best is first, and none an image.

    Args:
        known: peaks that are refined already.
        scanned: rough ones, on the likelihood of the first known.
        dispersion: the factor by which correlation in time inflates differences in log likelihood.
        is_thorough: whether to go on until equally high peaks are found too, and not just the highest.
    """
    likelihood = known[0].likelihood
    margin = WORTH_A_LOOK * dispersion
    best = highest([known[0], *scanned])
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
        top = highest(left).log_likelihood
        tied = [peak for peak in left if peak.log_likelihood >= top - _TIE]
        chosen = min(tied, key=lambda peak: (not peak.converged, images.distance(model, peak.values)))
        found.append(chosen)
        left = [peak for peak in left if peak is not chosen]
        if left:
            same = neighbourhood(model, chosen)
            left = [peak for peak in left if peak.values not in same]
    return found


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
    peaks: list[Peak] = []
    most_starts = _MOST_STARTS if is_thorough else _QUICK_STARTS
    for n in range(1, 1 + (most_starts if model.has_few_unknowns else _STARTS_AMONG_MANY)):
        is_near = not model.has_few_unknowns or n % _NEAR_EVERY == 1
        start = _random_start(model, best.values, rng, is_near)
        if n % 2:  # a simpler fit draws starts together, so the other half go without
            start = likelihood.better_start(start)
        peak = rough_peak(model, likelihood, start)
        if peak is not None:
            peaks.append(peak)
        levels = np.sort([peak.log_likelihood for peak in peaks])
        w = 2 + np.count_nonzero(np.diff(levels) > SAME_LEVEL)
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
