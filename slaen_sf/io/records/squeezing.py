"""Squeezing and anti-squeezing from a spectrum analyser's traces."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices
from slaen_sf.io.fits import spectrum, zero_span
from slaen_sf.io.fits.best_level import best_level
from slaen_sf.io.fits.level import NO_POWER, UNKNOWN, Level, against_shot_noise
from slaen_sf.io.fits.scatter import SweepCorrelation, sweep_correlation
from slaen_sf.io.reading import Reading, few
from slaen_sf.io.records.noise_levels import NoiseLevels, in_hertz
from slaen_sf.io.records.traces import (
    DARK_NOISE,
    FEWEST_POINTS,
    LOUD_TRACE,
    SAME_FREQUENCY,
    SHOT_NOISE,
    TRACE,
    AnalyserTrace,
    read_traces,
)
from slaen_sf.io.tables.files import File
from slaen_sf.io.tables.request import Column, Request

_SIGMAS_FOR_SQUEEZING = 2
"""A band counts as squeezed if the 95% interval of its best level lies below shot noise."""
_RESPONSE_DEGREE = 3
"""Of a polynomial that follows a detector's roll-off, but no resonance."""


def read_squeezing(
    path: File,
    shot_noise: File | Column,
    column: Column | None = None,
    *,
    antisqueezed: File | Column | None = None,
    dark_noise: File | Column | None = None,
    band: Sequence[float] | None = None,
    unit: str | None = None,
    skip: int = 0,
    decimal: str | None = None,
    header: bool | None = None,
    record: int | str | None = None,
) -> NoiseLevels:
    """Read a spectrum analyser's trace of noise power, and compare it with shot noise.

    At zero span, a trace that was taken while the oscillator's angle was scanned gives both levels. A locked
    one gives squeezing if it lies below shot noise, and anti-squeezing if it lies above. A spectrum gives
    squeezing against frequency and its best level, or with `band` the level of that band's mean power.

    Args:
        path: the trace, in any format that `read_homodyne` takes.
        shot_noise: the trace with the signal blocked, at the same settings. Like the other traces, it is a
            file, or else a column, an array or a sheet of the first file.
        column: the trace's own, if the file has several.
        antisqueezed: a second locked trace, at the loud quadrature.
        dark_noise: the trace with all light blocked, which is then taken off the others.
        band: the lowest and the highest frequency to average over, in Hz, if the traces are spectra.
        unit: such as "dBm", "W" or "V", where the header does not say.
        skip, decimal, header, record: as for `read_homodyne`, and for every file.

    Returns:
        `squeezing_db` and `antisqueezing_db`, both positive for squeezed light, with standard errors. Spectra
        also have their `frequency`, the `spectrum` as a table, and the `squeezed_band`.

    Examples:
        >>> import pathlib, tempfile
        >>> text = "locked (dBm),shot (dBm)\\n" + "-83.1,-79.9\\n-82.9,-80.1\\n" * 10
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "traces.csv")).write_text(text)
        ...     levels = sl.read_squeezing(path, shot_noise="shot")
        >>> round(levels.squeezing_db, 2)
        3.0
    """
    if band is not None and not (np.shape(band) == (2,) and np.diff(checks.finite("band", band))[0] > 0):
        raise ValueError(f"band must be a low and a high frequency, got {checks.shown(band)}")
    others = {SHOT_NOISE: shot_noise, LOUD_TRACE: antisqueezed, DARK_NOISE: dark_noise}
    given = {role: source for role, source in others.items() if source is not None}
    request = Request(skip, decimal, header, record, of_shots=True)
    traces, files = read_traces(path, column, given, request, band, unit)
    try:
        if traces[TRACE].hertz is None:
            found = _at_zero_span({role: trace.db for role, trace in traces.items()})
        elif band is None:
            found = _at_best_frequency(*_on_one_sweep(traces))
        else:
            found = _in_band(*_on_one_sweep(traces), band)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    dark_note = "dark noise is not taken off" if dark_noise is None else "dark noise is taken off"
    return copy.replace(found, reading=Reading(files, (*found.reading.notes, dark_note)))


def _at_zero_span(db: dict[str, Floats]) -> NoiseLevels:
    quiet, loud, note = zero_span.quiet_and_loud(db[TRACE], db[SHOT_NOISE], db.get(LOUD_TRACE))
    shot = zero_span.steady_level(db[SHOT_NOISE])
    dark = zero_span.steady_level(db[DARK_NOISE]) if DARK_NOISE in db else NO_POWER
    quiet, loud = (against_shot_noise(level, shot, dark) for level in (quiet, loud))
    return _result(quiet, loud, [note], trace_db=db[TRACE] - shot.db)


def _in_band(hertz: Floats, db: dict[str, Floats], band: Sequence[float]) -> NoiseLevels:
    in_band = (band[0] <= hertz) & (hertz <= band[1])
    if not in_band.any():
        raise ValueError(
            f"band misses the frequencies that all traces have, {hertz[0]:g} to {hertz[-1]:g} Hz"
        )
    correlation = sweep_correlation(db[SHOT_NOISE], db[TRACE])
    means = {role: spectrum.mean_power(trace, in_band, correlation) for role, trace in db.items()}
    pair = zero_span.locked_pair(means[TRACE], means.get(LOUD_TRACE), means[SHOT_NOISE])
    quiet, loud = (
        against_shot_noise(level, means[SHOT_NOISE], means.get(DARK_NOISE, NO_POWER)) for level in pair
    )

    points = np.flatnonzero(in_band & (db.get(DARK_NOISE, -math.inf) < np.minimum(db[TRACE], db[SHOT_NOISE])))
    curve = _curve(db, TRACE, points, correlation)
    low, high = hertz[in_band][[0, -1]]
    note = f"the mean power of {in_band.sum():,} points, from {in_hertz(low)} to {in_hertz(high)}"
    return _result(quiet, loud, [note], frequency=float(low + high) / 2, **_tabulated(hertz, curve))


def _at_best_frequency(hertz: Floats, db: dict[str, Floats]) -> NoiseLevels:
    signals = [db[role] for role in (TRACE, LOUD_TRACE) if role in db]
    points = spectrum.sound_points(signals, db[SHOT_NOISE], db.get(DARK_NOISE))
    if 2 * len(points) < len(hertz):
        raise ValueError(
            "at most frequencies, shot noise has spurs or dark noise does not lie below the other traces: "
            "see whether two traces are swapped, or give band"
        )
    _refuse_swapped(db[TRACE][points], db[SHOT_NOISE][points])
    correlation = sweep_correlation(db[SHOT_NOISE], db[TRACE])
    curve = _curve(db, TRACE, points, correlation)
    quiet, fit = best_level(curve, correlation)
    loud = UNKNOWN
    if LOUD_TRACE in db:
        loud = fit.level(_curve(db, LOUD_TRACE, points, correlation), correlation)
        zero_span.locked_pair(quiet, loud, NO_POWER)

    kept = hertz[points]
    notes = ["the best level of the spectrum"]
    if unsound := [in_hertz(frequency) for frequency in np.delete(hertz, points)]:
        notes.append(f"spurs of the references, and lost points, are left out: {', '.join(few(unsound, 6))}")
    squeezed_band = None
    if quiet.db < -_SIGMAS_FOR_SQUEEZING * quiet.stderr:
        first, last = spectrum.below_shot_noise(curve, correlation, fit.place)
        squeezed_band = float(kept[first]), float(kept[last])
    else:
        notes.append("it lies nowhere clearly below shot noise")
    frequency = float(kept[fit.place])
    return _result(
        quiet, loud, notes, frequency=frequency, squeezed_band=squeezed_band, **_tabulated(hertz, curve)
    )


def _on_one_sweep(traces: dict[str, AnalyserTrace]) -> tuple[Floats, dict[str, Floats]]:
    """The trace's frequencies as far as the other spectra reach, and all spectra at these."""
    axes = {role: np.asarray(trace.hertz) for role, trace in traces.items()}
    hertz = axes[TRACE]
    if all(
        own.shape == hertz.shape and np.allclose(own, hertz, 0, SAME_FREQUENCY * np.ptp(hertz))
        for own in axes.values()
    ):
        return hertz, {role: trace.db for role, trace in traces.items()}
    hertz = hertz[
        (max(own[0] for own in axes.values()) <= hertz) & (hertz <= min(own[-1] for own in axes.values()))
    ]
    if len(hertz) < FEWEST_POINTS:
        ranges = [f"{role} from {in_hertz(own[0])} to {in_hertz(own[-1])}" for role, own in axes.items()]
        raise ValueError(f"the spectra must share {FEWEST_POINTS} points or more, got {' and '.join(ranges)}")
    return hertz, {role: np.interp(hertz, axes[role], trace.db) for role, trace in traces.items()}


def _refuse_swapped(trace: Floats, shot_noise: Floats) -> None:
    """Resonances in shot noise that the trace lacks would pass for squeezing."""
    if len(trace) < FEWEST_POINTS:
        return
    u = np.linspace(-1, 1, len(trace))
    trace, shot_noise = (
        own - np.polyval(np.polyfit(u, own, _RESPONSE_DEGREE), u) for own in (trace, shot_noise)
    )
    if zero_span.varies_far_more(shot_noise, trace):
        raise ValueError(
            "the shot-noise trace varies far more than the trace does: are the two swapped? If not, give band"
        )


def _curve(
    db: dict[str, Floats], role: str, points: Indices, correlation: SweepCorrelation
) -> spectrum.NoiseCurve:
    return spectrum.noise_curve(db[role], db[SHOT_NOISE], db.get(DARK_NOISE), points, correlation)


def _tabulated(hertz: Floats, curve: spectrum.NoiseCurve) -> dict[str, Any]:
    """The fields of `NoiseLevels` that hold the curve."""
    table = pd.DataFrame(
        {"frequency": hertz[curve.points], "squeezing_db": -curve.db, "stderr": curve.stderr}
    )
    return {"trace_db": curve.db, "spectrum": table}


def _result(quiet: Level, loud: Level, notes: list[str], **fields: Any) -> NoiseLevels:
    return NoiseLevels(
        -quiet.db, quiet.stderr, loud.db, loud.stderr, reading=Reading(notes=tuple(notes)), **fields
    )
