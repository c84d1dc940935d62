"""Scans the likelihood along each *swept* unknown, such as a frequency or the centre of a pulse.

Such an unknown has many narrow peaks, which only a scan finds, in steps finer than those. Distances are in
radians of the *fastest* setting, which is the one whose angle the unknown turns most.

Where all settings turn about equally fast, as with a delay that is probed in a narrow band of frequencies,
the peaks form a *comb*: one tooth for each whole number of turns, and neighbours almost equally high.
"""

from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.circuit.fit.ascent import SAME_LEVEL, WORTH_A_LOOK, Parabola, Peak, highest, rough_peak
from slaen_sf.circuit.fit.likelihood import SUSPICIOUS, Likelihood
from slaen_sf.circuit.fit.model import CircuitModel

_STEP = 1.5
"""In radians. A peak reaches at least pi of them to either side."""
_LEAST_REACH = 32.0
"""In radians, to either side."""
_LEAST_REACH_OF_OTHERS = 300.0
"""The same for an unknown that turns no angle, with a step of one unit counted as `_STEP`. Its start says
nothing of its range, as a pulse may come at any time."""
_REACH_PER_START = 3.0
"""A scan also reaches this many times the start's distance from the origin, to either side."""
_MOST_WORK = 3e6
"""Points times settings in one scan, which takes a second or two."""
_WORK_OF_A_CALL = 500
"""In settings: what any evaluation costs."""
_SETTINGS_FOR_RATE = 256
"""So many settings are enough to find the fastest, which near a resonance changes along the scan."""
_FIRST_CLIMBS = 8
"""So many of a scan's highest maxima are always climbed."""
_MOST_CLIMBS = 64
_MOST_ROUNDS = 3
_DAMPING = 4.0
"""During a scan, the other unknowns may follow by about half a unit."""
_NARROW_BAND = 0.25
"""The settings' rates make a comb if they scatter by less than this share of their mean."""
_SLOW_SHARES = (1 / 4, 1 / 2)
"""Of the settings. On the slowest quarter, an error in a chirp's rate turns the phase 16 times less."""


def has_comb(model: CircuitModel, values: Floats) -> bool:
    """Whether a wrong tooth of some frequency may fit so well that no test notices."""
    for unknown in model.scale.frequencies:
        rates = model.turning_rates(unknown, values[unknown], slice(None))
        if rates.std() < _NARROW_BAND * rates.mean():
            return True
    return False


def scanned_peaks(model: CircuitModel, first: Peak, is_far: bool) -> list[Peak]:
    """Scans the swept unknowns in turn, until each has been scanned with the others at the best peak.

    One round is enough if it clears up a misfit.

    Args:
        first: the best peak so far.
        is_far: whether to scan each frequency as far as the settings resolve it, whatever its start.
    """
    likelihood = first.likelihood
    swept = np.flatnonzero(model.scale.is_swept).tolist()
    peaks = _from_slow_settings(model, likelihood, is_far) if len(model.scale.frequencies) > 1 else []
    best = highest([first, *peaks])
    anchor = model.start if best is first else best.values
    waiting = deque(swept)
    for scans in range(_MOST_ROUNDS * len(swept)):
        if not waiting or (scans >= len(swept) and _explains_shots(best) and not _explains_shots(first)):
            break
        unknown = waiting.popleft()
        level = best.log_likelihood
        peaks += _along(model, likelihood, anchor, unknown, is_far)
        best = highest([best, *peaks])
        has_risen = best.log_likelihood > level + SAME_LEVEL
        # The first peak may be far off, so the first round goes through the start until it finds a better.
        ends_first_round = anchor is model.start and not waiting
        if has_risen or ends_first_round:
            anchor = best.values
            if len(anchor) > 1:
                waiting += [other for other in swept if other not in waiting and other != unknown]
                waiting.append(unknown)
    if model.scale.frequencies:
        # One quadrature cannot tell which way the light turns, and the scans may not reach the other way.
        reversed_ = np.where(model.scale.is_angle, 2 * model.scale.origin - best.values, best.values)
        peaks += filter(None, [rough_peak(model, likelihood, reversed_.clip(*model.bounds))])
    return peaks


def _explains_shots(peak: Peak) -> bool:
    return peak.likelihood.verdict(peak.prediction).p_value > SUSPICIOUS


def _from_slow_settings(model: CircuitModel, likelihood: Likelihood[Any], is_far: bool) -> list[Peak]:
    """For frequencies that add up in one phase, as in a chirp, and so cannot be found one at a time.

    They are scanned on the slowest settings, where peaks are broad. The best is followed as more are added.
    """
    rates = np.zeros(likelihood.n_settings)
    for unknown in model.scale.frequencies:
        rates += model.turning_rates(unknown, model.start[unknown], slice(None)) * model.scale.radian[unknown]
    order = np.argsort(rates)
    slowest, wider = (order[: 1 + int(share * len(order))] for share in _SLOW_SHARES)
    peaks: list[Peak] = []
    for unknown in model.scale.frequencies:
        anchor = highest(peaks).values if peaks else model.start
        peaks += _along(model, likelihood.at_settings(slowest), anchor, unknown, is_far, slowest)
    for more in likelihood.at_settings(wider), likelihood:
        peaks = list(filter(None, [rough_peak(model, more, highest(peaks).values)])) if peaks else []
    return peaks


def _along(
    model: CircuitModel,
    likelihood: Likelihood[Any],
    anchor: Floats,
    unknown: int,
    is_far: bool,
    settings: Indices | None = None,
) -> list[Peak]:
    """The peaks along one unknown through `anchor`. `likelihood` has the model's `settings`, or all."""
    settings = np.arange(likelihood.n_settings) if settings is None else settings
    peaks = []
    for grid in _grids(model, unknown, anchor[unknown], settings, is_far):
        is_whole = len(grid.used) == len(settings)
        part = likelihood if is_whole else likelihood.at_settings(grid.used)
        found = _climbed(model, part, unknown, *_maxima(model, part, anchor, unknown, grid.values))
        if not is_whole:
            found.sort(key=lambda peak: -peak.log_likelihood)
            found = [*filter(None, (rough_peak(model, likelihood, p.values) for p in found[:_FIRST_CLIMBS]))]
        peaks += found
    return peaks


class _Grid(NamedTuple):
    """One scan: the positions of the settings `used` among those given, and the unknown's `values`."""

    used: Indices
    values: Floats


def _grids(
    model: CircuitModel, unknown: int, centre: float, settings: Indices, is_far: bool
) -> Iterator[_Grid]:
    """The scans that it takes to cover an unknown's range around `centre`.

    If all settings at once would be too much work, they get a shorter range. The settings at which the
    unknown acts slowest, such as the first moments of a record, need fewer points and then reach further.
    """
    scale = model.scale
    low, high = (bound[unknown] for bound in model.bounds)
    wanted = _REACH_PER_START * abs(model.start[unknown] - scale.origin[unknown])
    if not scale.is_angle[unknown]:
        radians = _radians(wanted * _STEP / scale.unit[unknown], len(settings), _LEAST_REACH_OF_OTHERS)
        points = _affordable_points(radians, len(settings))
        values = centre + scale.unit[unknown] * np.arange(-points, points + 1)
        yield _Grid(np.arange(len(settings)), np.unique(values.clip(low, high)))
        return
    rates = model.turning_rates(unknown, centre, settings)
    used = np.argsort(rates)
    while True:
        radians = _radians(np.inf if is_far else wanted * rates[used[-1]], len(used), _LEAST_REACH)
        points = _affordable_points(radians, len(used))
        sample = settings[used[:: -1 - len(used) // _SETTINGS_FOR_RATE]]
        sides = [_equal_turns(model, unknown, centre, sample, step, points) for step in (_STEP, -_STEP)]
        yield _Grid(used, np.unique(np.clip(np.concatenate(sides), low, high)))
        slower = used[: len(used) // 4]
        # In a narrow band the slowest settings are hardly slower, and would reach no further.
        if points + 1 > radians / _STEP or rates[slower[-1]] > rates[used[-1]] / 2:
            return
        used = slower


def _radians(wanted: float, n_settings: int, least: float) -> float:
    """A scan's reach. Beyond pi radians for each setting, evenly spaced settings only repeat themselves."""
    return max(min(wanted, np.pi * n_settings), least)


def _affordable_points(radians: float, n_settings: int) -> int:
    """To either side."""
    affordable = _MOST_WORK / (n_settings + _WORK_OF_A_CALL) / 2
    return int(min(radians / _STEP, max(affordable, _LEAST_REACH)))


def _equal_turns(
    model: CircuitModel, unknown: int, value: float, settings: Indices, radians: float, steps: int
) -> list[float]:
    """`value` and so many more, each of which turns the fastest of these settings by `radians` further."""
    values = [value]
    for _ in range(steps):
        with np.errstate(all="ignore"):
            rate = model.turning_rates(unknown, values[-1], settings).max()
        if not 0 < rate < np.inf:
            break
        values.append(values[-1] + radians / rate)
    return values


def _maxima(
    model: CircuitModel, likelihood: Likelihood[Any], anchor: Floats, unknown: int, grid: Floats
) -> tuple[Floats, Floats]:
    """The local maxima along `grid`, in its order: all values (maxima, unknowns), and the log likelihoods.

    Each point is credited with what one step of the other unknowns would gain, as in Rao's score test. For a
    frequency with a free amplitude and phase, that makes the scan a periodogram.
    """
    low, high = (bound.copy() for bound in model.bounds)
    levels = np.full(len(grid), -np.inf)
    points = np.tile(anchor, (len(grid), 1))
    points[:, unknown] = grid
    for i, values in enumerate(points):
        prediction = likelihood.predict(values)
        if prediction is None:
            continue
        levels[i] = likelihood.log_likelihood(prediction)
        if len(anchor) > 1:
            low[unknown] = high[unknown] = grid[i]
            parabola = Parabola(values, *likelihood.score(prediction))
            levels[i] += parabola.gain(parabola.top(_DAMPING / model.scale.unit**2, (low, high)))
    padded = np.pad(levels, 1, constant_values=-np.inf)
    is_maximum = (levels > padded[:-2]) & (levels >= padded[2:])
    return points[is_maximum], levels[is_maximum]


def _climbed(
    model: CircuitModel, likelihood: Likelihood[Any], unknown: int, maxima: Floats, levels: Floats
) -> list[Peak]:
    """Climbs from a scan's highest maxima, and then from the neighbours of each that ends near the top.

    The grid misses a tooth's tip by more than the teeth of a comb differ, so the scan cannot rank those. To
    find how wide a comb is without climbing every tooth, it also tries the one twice as far from the best.
    """
    peaks: dict[int, Peak] = {}
    waiting = np.argsort(-levels)[:_FIRST_CLIMBS].tolist()
    tried = set(waiting)
    while waiting:
        found = {i: rough_peak(model, likelihood, maxima[i]) for i in waiting}
        peaks |= {i: peak for i, peak in found.items() if peak is not None}
        if not peaks:
            break
        ranked = sorted(peaks, key=lambda i: -peaks[i].log_likelihood)
        best = ranked[0]
        high = [i for i in ranked if peaks[i].log_likelihood > peaks[best].log_likelihood - WORTH_A_LOOK]
        # A climb that ran to another maximum's place is on a ridge, and no comb.
        teeth = [i for i in high if np.abs(maxima[:, unknown] - peaks[i].values[unknown]).argmin() == i]
        further = dict.fromkeys(j for i in teeth for j in (i - 1, i + 1, 2 * i - best))
        fresh = [j for j in further if 0 <= j < len(maxima) and j not in tried]
        waiting = fresh[: _MOST_CLIMBS - len(tried)]
        tried.update(waiting)
    return list(peaks.values())
