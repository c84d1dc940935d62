"""A spectrum analyser's traces in dB, from one file or several."""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns import preamble
from slaen_sf.io.columns.kinds import ColumnKind
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.profile import ColumnProfile
from slaen_sf.io.reading import FileUse
from slaen_sf.io.tables.files import File, read_table
from slaen_sf.io.tables.request import Column, Request
from slaen_sf.io.tables.table import Mask
from slaen_sf.io.units import DECIBELS, NOISE_LEVELS, Unit, unit_of

TRACE = "the trace"
SHOT_NOISE = "shot noise"
LOUD_TRACE = "the anti-squeezed trace"
DARK_NOISE = "dark noise"
FEWEST_POINTS = 10
"""Fewer do not show their own noise."""
SAME_FREQUENCY = 1e-4
"""The relative difference that rounding in a file leaves between equal frequencies."""
_IN_DECIBELS = {
    "W": ("dBm", 10, 30),
    "W/Hz": ("dBm/Hz", 10, 30),
    "V^2": ("dBV", 10, 0),
    "V": ("dBV", 20, 0),
    "V^2/Hz": ("dBV/Hz", 10, 0),
    "V/sqrt(Hz)": ("dBV/Hz", 20, 0),
}
"""For each linear unit: the one in dB that it becomes, the dB in a factor of 10, and the level of 1."""
_LEAST_DB = 0.01
"""No analyser's trace stays just above 0 dB, and closer to it than this. Powers in W or V do."""
_LONGEST_SWEEP = 1e4
"""In seconds, nearly 3 hours. An unnamed axis with a wider range holds frequencies."""


class AnalyserTrace(NamedTuple):
    """Noise powers in dB on some `scale`, such as dBm. A spectrum has rising frequencies in `hertz`."""

    db: Floats
    scale: str
    hertz: Floats | None


def read_traces(
    path: File,
    column: Column | None,
    others: Mapping[str, File | Column],
    request: Request,
    band: Sequence[float] | None,
    unit: str | None,
) -> tuple[dict[str, AnalyserTrace], tuple[FileUse, ...]]:
    """The `TRACE` and the `others` by their roles, and what was used of each file.

    Each of the others is a file, or else a column, an array or a sheet of the first. A spectrum comes whole
    even with a `band`, since all of it shows how noisy its points are.
    """
    files = {
        role: str(name) for role, name in others.items() if not isinstance(name, int) and os.path.exists(name)
    }
    beside = {
        role: name if isinstance(name, int) else str(name)
        for role, name in others.items()
        if role not in files
    }
    request = request._replace(columns=[column] if column else [*beside.values()], apart=[*beside.values()])
    main = Columns(read_table(path, request))
    apart = {role: Columns(read_table(file, request)) for role, file in files.items()}
    in_main = {}
    for role, name in beside.items():
        try:
            in_main[role] = main.find(name)
        except ValueError as no_column:
            try:
                apart[role] = Columns(read_table(path, request._replace(record=str(name))))
            except ValueError:
                raise ValueError(f"{no_column}. There is no file of that name either") from None
    tables = [main, *apart.values()]
    _refuse_other_bandwidths(tables)

    in_main[TRACE] = _trace_column(main, column, taken=list(in_main.values()))
    if len(set(in_main.values())) < len(in_main):
        raise main.error("each trace must have a column of its own")
    traces = _traces_of(main, in_main, band, unit)
    for role, columns in apart.items():
        index = _trace_column(columns, column if len(columns.signals) > 1 else None, taken=[])
        traces |= _traces_of(columns, {role: index}, band, unit)

    scales = sorted({trace.scale for trace in traces.values()})
    if len(scales) > 1:
        raise ValueError(f"{path}: the traces are in {' and '.join(scales)}, which do not compare")
    without = [role for role, trace in traces.items() if trace.hertz is None]
    if 0 < len(without) < len(traces):
        raise ValueError(f"{path}: {without[0]} has no axis of frequencies, as the other traces do")
    return traces, tuple(columns.account() for columns in tables)


def _refuse_other_bandwidths(tables: list[Columns]) -> None:
    """Noise power grows with the resolution bandwidth, and would pass for squeezing."""
    stated = {
        preamble.resolution_bandwidth(columns.table.preamble): columns.table.source for columns in tables
    }
    stated.pop(None, None)
    if len(stated) > 1:
        listed = " and ".join(f"{hertz:,} Hz in {source}" for hertz, source in stated.items())
        raise ValueError(f"the traces must have one resolution bandwidth, got {listed}")


def _trace_column(columns: Columns, column: Column | None, taken: list[int]) -> int:
    if column is not None:
        return columns.find(column)
    taken = [*taken, *_frequency_columns(columns)]
    signals = [index for index in columns.signals if index not in taken]
    if len(signals) != 1:
        raise columns.error("it is not clear which column holds the trace, so give column")
    return signals[0]


def _traces_of(
    columns: Columns, indices: Mapping[str, int], band: Sequence[float] | None, unit: str | None
) -> dict[str, AnalyserTrace]:
    """The traces in these columns of one table. Only the rows that count must hold sound cells."""
    hertz = _frequencies(columns, taken=list(indices.values()))
    counts = np.ones(len(columns.table), bool)
    if band is not None:
        if hertz is None:
            raise columns.error("it has no axis of frequencies, so give no band")
        counts = (band[0] <= hertz) & (hertz <= band[1])
        if not counts.any():
            raise columns.error(f"band misses its frequencies, from {hertz.min():g} to {hertz.max():g} Hz")
    elif hertz is not None:
        counts = hertz != 0  # where an analyser shows its own oscillator, or the signal's mean
    traces = {role: _trace(columns, index, role, unit, hertz, counts) for role, index in indices.items()}
    columns.refuse_headers_between_rows()
    columns.leave_out_rows(~counts, "at 0 Hz" if band is None else "outside the band")
    return traces


def _frequencies(columns: Columns, taken: list[int]) -> Floats | None:
    """Each row's frequency in Hz, if the table is a spectrum. Each trace may have an axis of its own."""
    axes = []
    for index, unit in _frequency_columns(columns).items():
        if index not in taken:
            columns.use(index, "frequencies", unit or "Hz (the file names no unit)")
            axes.append(columns.table.numbers(index) * (unit.factor if unit else 1))
    if not all(np.allclose(axes[0], other, rtol=SAME_FREQUENCY) for other in axes[1:]):
        raise columns.error("its axes of frequencies differ, so save each trace as a file of its own")
    return axes[0] if axes else None


def _frequency_columns(columns: Columns) -> dict[int, Unit | None]:
    """The axes of frequencies and their units. One with bad cells counts, lest it pass for zero span."""
    found = {}
    for column, kind in zip(columns.profiles, columns.kinds, strict=True):
        has_bad_cells = column.has_words and not column.is_text and bool(column.heading.words)
        if kind.orders_rows or kind is ColumnKind.SWEEPS or has_bad_cells:
            unit = unit_of(columns.written_unit(column.index, preamble.AXIS_UNIT))
            if _holds_frequencies(column, unit):
                found[column.index] = unit
    return found


def _holds_frequencies(axis: ColumnProfile, unit: Unit | None) -> bool:
    """By its unit, or else its name, or else a range too wide for seconds or for a count of the rows."""
    if unit:
        return unit.base == "Hz"
    if axis.heading.words:
        return any(word == "f" or word.startswith("freq") for word in axis.heading.words)
    values = axis.sample
    return bool(
        len(values) > 1 and values.min() >= 0 and np.ptp(values) > max(_LONGEST_SWEEP, 2 * len(values))
    )


def _trace(
    columns: Columns, index: int, role: str, given: str | None, hertz: Floats | None, counts: Mask
) -> AnalyserTrace:
    table = columns.table
    title = table.title(index)
    unit = columns.unit(index, given, "unit", preamble.SIGNAL_UNIT)
    if not (unit and (unit.base in NOISE_LEVELS or unit.base in _IN_DECIBELS)):
        raise columns.error(f"{title} does not say that it is a noise power: give unit, as 'dBm', 'W' or 'V'")
    columns.use(index, role, unit)

    is_linear = unit.base not in DECIBELS
    values = table.values(index)
    is_sound = np.isfinite(values) & (values > 0 if is_linear else True)
    is_bad = ~is_sound & counts & columns.within_trace(index)
    if is_bad.any():
        wanted = "a noise level above 0" if is_linear else "a finite number"
        raise table.bad_cell(index, int(is_bad.argmax()), wanted)
    rows = np.flatnonzero(is_sound)
    if hertz is not None:
        rows = rows[(hertz[rows] != 0) | counts[rows]]
        rows = rows[np.argsort(hertz[rows], kind="stable")]
        hertz = hertz[rows]
    values = values[rows]
    if len(values) < FEWEST_POINTS:
        raise columns.error(f"{role} must have {FEWEST_POINTS} points or more, got {len(values)}")

    if is_linear:
        scale, per_decade, level_of_one = _IN_DECIBELS[unit.base]
        return AnalyserTrace(per_decade * np.log10(values * unit.factor) + level_of_one, scale, hertz)
    if values.min() > 0 and np.median(values) < _LEAST_DB:
        raise columns.error(
            f"{title} lies near {np.median(values):.2g}, and so is not in {unit.symbol}: "
            "give unit as 'W' for a power, or 'V' for an rms voltage"
        )
    return AnalyserTrace(values, unit.base, hertz)
