"""Squeezing and anti-squeezing from a spectrum analyser's traces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary
from slaen_sf.io.reading import Reading
from slaen_sf.io.records.levels import Level, extremes, is_scanned, steady
from slaen_sf.io.records.traces import read_traces
from slaen_sf.io.tables.files import File
from slaen_sf.io.tables.request import Column, Request


@dataclass(frozen=True, eq=False, repr=False)
class NoiseLevels:
    """The noise of the quietest and the loudest quadrature, against shot noise.

    Attributes:
        squeezing_db: how far the quietest lies below shot noise, or NaN if no trace shows it.
        squeezing_stderr: its standard error, in dB.
        antisqueezing_db: how far the loudest lies above shot noise, or NaN if no trace shows it.
        antisqueezing_stderr: its standard error, in dB.
        trace_db: shape (points,), the trace against shot noise.
        reading: what was used of the files, and what was left out.
    """

    squeezing_db: float
    squeezing_stderr: float
    antisqueezing_db: float
    antisqueezing_stderr: float
    trace_db: Floats
    reading: Reading = field(default_factory=Reading)

    def summary(self) -> dict[str, str]:
        """Lines of text by their titles."""
        return self.levels() | self.reading.summary()

    def levels(self) -> dict[str, str]:
        """The two levels, as text."""
        levels = {
            "squeezing": (self.squeezing_db, self.squeezing_stderr),
            "anti-squeezing": (self.antisqueezing_db, self.antisqueezing_stderr),
        }
        return {
            name: "not measured" if math.isnan(db) else f"{db:.3f} +- {stderr:.2g} dB"
            for name, (db, stderr) in levels.items()
        }

    def __repr__(self) -> str:
        levels = "; ".join(f"{name}: {text}" for name, text in self.levels().items())
        return f"NoiseLevels({levels})\n{self.reading}"

    def _repr_html_(self) -> str:
        return html_summary("NoiseLevels", self.summary())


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

    A trace that was taken while the oscillator's angle was scanned gives both levels. A locked one gives
    squeezing if it lies below shot noise, and anti-squeezing if it lies above.

    Args:
        path: the trace, in any format that `read_homodyne` takes.
        shot_noise: the trace with the signal blocked, at the same settings. Like the other traces, it is a
            file, or else a column, an array or a sheet of the first file.
        column: the trace's own, if the file has several.
        antisqueezed: a second locked trace, at the loud quadrature.
        dark_noise: the trace with all light blocked, which is then taken off the others.
        band: the lowest and the highest frequency to average over, in Hz, if the traces are spectra.
        unit: such as "dBm" or "W", where the header does not say.
        skip, decimal, header, record: as for `read_homodyne`, and for every file.

    Returns:
        `squeezing_db` and `antisqueezing_db`, both positive for squeezed light, with standard errors.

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
    others = {"shot noise": shot_noise, "the anti-squeezed trace": antisqueezed, "dark noise": dark_noise}
    given = {role: source for role, source in others.items() if source is not None}
    request = Request(skip, decimal, header, record, of_shots=True)
    traces, files = read_traces(path, column, given, request, band, unit)
    try:
        quiet, loud, note = _levels(traces, is_spectrum=band is not None)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    relative = traces["the trace"] - steady(traces["shot noise"]).db
    notes = (note, f"dark noise is {'' if dark_noise is not None else 'not '}taken off")
    return NoiseLevels(-quiet.db, quiet.stderr, loud.db, loud.stderr, relative, Reading(files, notes))


def _levels(traces: dict[str, Floats], is_spectrum: bool) -> tuple[Level, Level, str]:
    """The quiet and the loud one against shot noise, and how they were found."""
    shot = steady(traces["shot noise"])
    dark = steady(traces["dark noise"]) if "dark noise" in traces else Level(-math.inf, 0)
    trace, unknown = traces["the trace"], Level(math.nan, math.nan)
    if not is_spectrum and is_scanned(traces["shot noise"], trace) and shot.stderr > 0.05:
        raise ValueError("the shot-noise trace varies far more than the trace does: are the two swapped?")
    # No light is squeezed at every angle, so a trace that stays below shot noise is locked, and may drift.
    if not is_spectrum and is_scanned(trace, traces["shot noise"]) and np.quantile(trace, 0.9) > shot.db:
        if "the anti-squeezed trace" in traces:
            raise ValueError("the trace is scanned and so has both levels: give no antisqueezed")
        quiet, loud, note = extremes(trace, traces["shot noise"])
    else:
        level, note = steady(trace), "the trace is steady, and is averaged"
        if "the anti-squeezed trace" in traces:
            other = traces["the anti-squeezed trace"]
            quiet, loud = level, steady(other)
            if (
                not is_spectrum
                and is_scanned(other, traces["shot noise"])
                and np.quantile(other, 0.02) < shot.db
            ):
                raise ValueError("the anti-squeezed trace is scanned, and so has both levels: give it alone")
            if quiet.db - loud.db > 5 * math.hypot(quiet.stderr, loud.stderr):
                raise ValueError("the anti-squeezed trace lies below the trace: are the two swapped?")
        else:
            quiet, loud = (level, unknown) if level.db <= shot.db else (unknown, level)

    def against_shot_noise(level: Level) -> Level:
        own, reference = (1 - 10 ** ((dark.db - of.db) / 10) for of in (level, shot))
        if own <= 0 or reference <= 0:
            raise ValueError("dark noise must lie below the other traces")
        errors = level.stderr / own, shot.stderr / reference, dark.stderr * (1 / own - 1 / reference)
        return Level(level.db - shot.db + 10 * math.log10(own / reference), math.hypot(*errors))

    return against_shot_noise(quiet), against_shot_noise(loud), note
