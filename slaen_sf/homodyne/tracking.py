"""The phase against time."""

import copy
import math
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import ndimage, special

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.homodyne.analysis import Analysis, needed_analysis
from slaen_sf.homodyne.angles import axes_of, checked_shots, offset_response, unexplained
from slaen_sf.homodyne.frame import Record
from slaen_sf.homodyne.phase import from_analysis
from slaen_sf.homodyne.trends import OFFSET
from slaen_sf.homodyne.windows import Smoothed, Track, rough_track, smooth
from slaen_sf.robust import correlation
from slaen_sf.robust.calibration import Calibration

_FEWEST = 100
_ROUNDS = 6
_UNDERSMOOTHING = 3
_CORRELATION_TIMES = 8
"""A window reaches over this many correlation times of the detector's noise, or it would track that noise."""


def track_phase(
    outcomes: ArrayLike,
    angles: ArrayLike | None,
    window: int | None = None,
    confidence: float = 0.95,
    nan_policy: str = "raise",
    calibration: Calibration | None = None,
    *,
    times: ArrayLike | None = None,
) -> pd.DataFrame:
    """Follow a phase that changes during the record.

    Each row is a weighted fit of the phase, its rate and the modulus to the shots around it. Outliers,
    correlation, offset and rails are treated as by `estimate_phase`.

    Args:
        outcomes: of shape (shots,), in the order in which they were taken, at an even rate.
        angles: of the local oscillator in each shot, in radians. They must keep alternating or scanning.
        window: the shots that a row draws on. By default a third of that with the least estimated error,
            so that little of the phase's own motion is smoothed away.
        confidence: the level of each row's interval.
        nan_policy: "raise", or "omit" to leave out shots with a NaN.
        calibration: the uncertainty of the detector's offset and gain, which then counts too.
        times: of each shot. The table then has a column `time`.

    Returns:
        A row every quarter of a window, with the columns `shot`, `phase` (unwrapped, in radians), `stderr`,
        `low`, `high` and `modulus`. Its `attrs` hold the `window`, the `confidence`, and a `summary` of what
        else was found.

    Examples:
        >>> shot = np.arange(4000)
        >>> angles, phase = shot % 2 * np.pi / 2, shot / 500
        >>> outcomes = 5 * np.cos(angles - phase) + np.random.default_rng(0).normal(0, 0.5, 4000)
        >>> round(float(sl.track_phase(outcomes, angles).phase.iloc[-1]), 1)
        8.0
    """
    checks.number("confidence", confidence, "in (0, 1)", lambda level: 0 < level < 1)
    outcomes, angles, valid = checked_shots(outcomes, angles, nan_policy, ("raise", "omit"))
    if (n := len(outcomes)) < _FEWEST:
        raise ValueError(f"tracking needs at least {_FEWEST} shots, got {n}")
    clock = None if times is None else checks.finite("times", times)
    if clock is not None and clock.shape != valid.shape:
        raise ValueError(f"times must have one entry per shot ({len(valid)}), got shape {clock.shape}")
    axes = axes_of(angles)
    offset, offset_stderr = _offset(outcomes, angles, axes)
    outcomes = outcomes - offset
    track, shortest = rough_track(outcomes, axes)
    if window is not None:
        window = checks.count("window, which must see both quadratures,", window, least=shortest)

    factor, slowness, reach = 1.0, 0.0, 0.0
    for turn in range(_ROUNDS):
        shots, before = _linearised(outcomes, angles, track, shortest), reach
        if not turn:
            slowness = _detector_correlation(shots)
        for _ in range(4):
            least = max(shortest / 2, _CORRELATION_TIMES * max(slowness, factor) if slowness else 0)
            reach = window / 2 if window else max(_best_reach(shots, factor, least) / _UNDERSMOOTHING, least)
            found = shots.smooth(reach)
            track, assumed = found.track(n), factor
            factor = min(
                correlation.autocorrelation_time(shots.scores(track)[:1])[0, 0], max(4 * slowness, 1)
            )
            if factor < 1.1 * assumed:
                break
        if 0.75 < before / reach < 1.33:
            break

    if slowness:  # the track has taken the slowest noise out of its own residuals, so a stiffer one judges it
        stiff = shots.smooth(2 * reach).track(n)
        factor = max(factor, min(correlation.autocorrelation_time(shots.scores(stiff)[:1])[0, 0], 2 * factor))
    whole = from_analysis(shots.analysis, valid, confidence, None)
    # The track has taken up a part of the noise: `factor` shots' worth for each number that it fitted.
    noise = found.variance * factor * n / max(n - factor * found.freedom, n / 2)
    shared: Array = max(whole.stderr**2 - n / whole.effective_shots / shots.information[0].sum(), 0)
    if offset:
        shared += (offset_stderr / found.modulus) ** 2
    if calibration:
        along, by_offset = axes_of(found.phase).T, offset_response(axes) * (not offset)
        across = along[:, ::-1] * [-1, 1]
        added = calibration.covariance(by_offset / found.modulus[:, None], along, across)
        shared += np.vecdot(across, np.matvec(added, across))
    stderr = np.sqrt(noise + _smoothed_away(shots, found, reach, noise) + shared)
    half = stderr * special.ndtri((1 + confidence) / 2)
    phase = found.phase - 2 * math.pi * round(found.phase[0] / (2 * math.pi))
    shot = np.flatnonzero(valid)[found.centres.astype(int)]
    columns = {
        "phase": phase,
        "stderr": stderr,
        "low": phase - half,
        "high": phase + half,
        "modulus": found.modulus,
    }
    table = pd.DataFrame({"shot": shot} | ({} if clock is None else {"time": clock[shot]}) | columns)
    findings = shots.analysis.findings(valid, n / factor, list(whole.notes))
    summary = copy.replace(findings, offset=(offset, offset_stderr) if offset else None).findings()
    summary.pop("outlier states", None)  # their amplitudes are relative to the moving phase
    table.attrs = {"window": round(2 * reach), "confidence": confidence, "summary": summary}
    return table


class _Shots(NamedTuple):
    """What each shot says about the phase and the modulus, as `windows.smooth` takes it."""

    analysis: Analysis
    information: Floats
    responses: Floats
    shortest: int

    def smooth(self, reach: float, centres: Floats | None = None) -> Smoothed:
        return smooth(self.information, self.responses, self.shortest, reach, centres)

    def scores(self, track: Track) -> Floats:
        """What is left of the responses after `track`."""
        phase, both, modulus = self.information
        return self.responses - [
            phase * track.phase + both * track.modulus,
            both * track.phase + modulus * track.modulus,
        ]


def _at_rest(outcomes: Floats, angles: Floats, track: Track, wanted: list[int]) -> Analysis:
    """In the frame that turns with `track` the state stands still, and one mixture describes the record."""
    record = Record(outcomes, angles - track.phase, None)
    shift = (track.modulus - track.modulus.mean()) * record.axes()[0]
    return needed_analysis(record, shift=shift, wanted=wanted)


def _linearised(outcomes: Floats, angles: Floats, track: Track, shortest: int) -> _Shots:
    analysis, level = _at_rest(outcomes, angles, track, []), track.modulus.mean()
    cos, sin = analysis.record.axes()
    frame, fit = analysis.frame, analysis.separation.best
    cells, scores = frame.cells, fit.shifting()[0]
    # Outliers say next to nothing, so the error grows where they come in a burst.
    trust = fit.chances[:, fit.main] + 0.01
    power, trusted = (np.bincount(cells.group, cells.counts * part) for part in (scores**2, trust))
    weight = (trust * (power / trusted)[cells.group])[cells.members] * frame.gains**2
    centre = frame.amplitude(analysis.best.values)
    slopes = np.array([track.modulus * sin, cos])
    fitted = slopes[0] * track.phase + cos * (track.modulus + centre.real - level) + sin * centre.imag
    responses = slopes * (weight * fitted + scores[cells.members] * frame.gains)
    return _Shots(analysis, weight * slopes[[0, 0, 1]] * slopes[[0, 1, 1]], responses, shortest)


def _offset(outcomes: Floats, angles: Floats, axes: Floats) -> tuple[float, float]:
    """The detector's and its error, or 0. It is fitted beside a track that is too stiff to take it up."""
    if (share := unexplained(axes)) < 0.1:
        return 0.0, 0.0
    offset, stderr = Record(outcomes, angles, None).gross_offset(), 0.0
    for _ in range(3):
        try:
            track, _ = rough_track(outcomes - offset, axes, 0.9 * share)
        except ValueError:  # the scan goes round only once
            break
        found = _at_rest(outcomes, angles, track, [OFFSET]).trends.found
        before, offset, stderr = offset, float(found.sizes[OFFSET]), float(found.stderr[OFFSET])
        if abs(offset - before) <= 10 * stderr:
            break
    return offset, stderr


def _detector_correlation(shots: _Shots) -> float:
    """The correlation time of the detector's noise, in shots, or 0 if it has none.

    The phase's own motion leaves no trace in the modulus, as the detector's noise does.
    """
    n, shortest = shots.responses.shape[1], shots.shortest
    quick = shots.smooth(shortest).track(n)
    modulus = ndimage.uniform_filter1d(quick.modulus, max(n // 5, 8 * shortest))
    factor = correlation.autocorrelation_time(shots.scores(Track(quick.phase, modulus))[1:])[0, 0]
    return factor if factor > 1.3 else 0.0


def _best_reach(shots: _Shots, factor: float, least: float) -> float:
    """The one with the least error, as estimated by Mallows's Cp."""
    n, risks, reach = shots.responses.shape[1], {}, least
    while True:
        found = shots.smooth(reach)
        risks[reach] = found.misfit + 2 * factor * found.freedom
        if reach > n or risks[reach] > min(risks.values()) + factor * (30 + found.freedom):
            return min(risks, key=risks.__getitem__)
        reach *= 1.5


def _smoothed_away(shots: _Shots, found: Smoothed, reach: float, noise: Floats) -> Floats:
    """The square of the bias near each row, judged by how much more than noise a doubled window changes."""
    wider = shots.smooth(2 * reach, found.centres)
    excess = (wider.phase - found.phase) ** 2 - 0.31 * noise  # the share for parabolic weights
    return 1.75 * ndimage.uniform_filter1d(excess, 21).clip(0)
