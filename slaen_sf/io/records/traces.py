"""A spectrum analyser's traces in dB, from one file or several."""

import os
import re
from collections.abc import Mapping, Sequence

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import OUTCOME_UNIT_ABOVE, Columns
from slaen_sf.io.reading import FileUse
from slaen_sf.io.tables.files import File, read_table
from slaen_sf.io.tables.request import Column, Request
from slaen_sf.io.units import DECIBELS, NOISE_LEVELS, Unit, unit_of

_AXIS_UNIT_ABOVE = r"^\W*(x|horizontal)[ _-]*(axis )?units?\b[\s\"=:;,]+(?P<unit>[^\s\";,]+)"
_LINEAR = {"W": ("dBm", 10, 30), "W/Hz": ("dBm/Hz", 10, 30), "V^2": ("dBV", 10, 0)}
_LINEAR |= {"V": ("dBV", 20, 0), "V^2/Hz": ("dBV/Hz", 10, 0), "V/sqrt(Hz)": ("dBV/Hz", 20, 0)}
"""The unit in dB that each becomes, the dB in a factor of 10, and the level of 1."""
_BANDWIDTH = re.compile(
    r'\W*(?:rbw|res(?:olution)?\.? ?b(?:and)?w(?:idth)?)[\s"=:;,]+(\d+(?:[.,]\d+)?(?:e\+?\d+)?)[\s";,]*(\w*)',
    re.IGNORECASE,
)


def read_traces(
    path: File,
    column: Column | None,
    others: Mapping[str, File | Column],
    request: Request,
    band: Sequence[float] | None,
    unit: str | None,
) -> tuple[dict[str, Floats], tuple[FileUse, ...]]:
    """The trace and the `others`, by their roles. Each of these is a file, or a column, array or sheet."""
    files = {role: str(s) for role, s in others.items() if not isinstance(s, int) and os.path.exists(s)}
    beside = {role: s if isinstance(s, int) else str(s) for role, s in others.items() if role not in files}
    request = request._replace(columns=[column] if column else [*beside.values()], apart=[*beside.values()])
    main = Columns(read_table(path, request))
    apart = {role: Columns(read_table(file, request)) for role, file in files.items()}
    indices = {}
    for role, name in beside.items():
        try:
            indices[role] = main.find(name)
        except ValueError as no_column:
            try:
                apart[role] = Columns(read_table(path, request._replace(record=str(name))))
            except ValueError:
                raise ValueError(f"{no_column}. There is no file of that name either") from None
    tables = [main, *apart.values()]
    _refuse_other_bandwidths(tables)
    for columns in tables:
        _keep_band(columns, band)

    indices["the trace"] = _trace_column(main, column, list(indices.values()))
    if len(set(indices.values())) < len(indices):
        raise main.error("each trace must have a column of its own")
    traces = {role: _decibels(main, index, role, unit) for role, index in indices.items()}
    for role, columns in apart.items():
        index = _trace_column(columns, column if len(columns.signals) > 1 else None, [])
        traces[role] = _decibels(columns, index, role, unit)
    if len(scales := {scale for _, scale in traces.values()}) > 1:
        raise ValueError(f"{path}: the traces are in {' and '.join(sorted(scales))}, which do not compare")
    return {role: db for role, (db, _) in traces.items()}, tuple(columns.account() for columns in tables)


def _refuse_other_bandwidths(tables: list[Columns]) -> None:
    """Noise power grows with the resolution bandwidth, and would pass for squeezing."""
    stated = {}
    for table in (columns.table for columns in tables):
        if found := next(filter(None, map(_BANDWIDTH.match, table.preamble)), None):
            unit = unit_of(found[2])
            stated[round(float(found[1].replace(",", ".")) * (unit.factor if unit else 1))] = table.source
    if len(stated) > 1:
        listed = " and ".join(f"{hertz:,} Hz in {source}" for hertz, source in stated.items())
        raise ValueError(f"the traces must have one resolution bandwidth, got {listed}")


def _keep_band(columns: Columns, band: Sequence[float] | None) -> None:
    axes = {
        i: unit_of(columns.written_unit(i, _AXIS_UNIT_ABOVE))
        for i in filter(columns.is_axis, range(len(columns.headings)))
    }
    axes = {i: unit for i, unit in axes.items() if _holds_frequencies(columns, i, unit)}
    if axes and band is None:
        raise columns.error("it is a spectrum, so give band, the frequencies to average over, in Hz")
    if band is None:
        return
    if not axes:
        raise columns.error("it has no axis of frequencies, so give no band")
    hertz, *others = (columns.table.numbers(i) * (unit.factor if unit else 1) for i, unit in axes.items())
    if not all(np.allclose(hertz, other, rtol=1e-4) for other in others):
        raise columns.error("its axes of frequencies differ, so save each trace as a file of its own")
    outside = (hertz < band[0]) | (hertz > band[1])
    if outside.all():
        raise columns.error(f"band misses its frequencies, from {hertz.min():g} to {hertz.max():g} Hz")
    columns.leave_out_rows(outside, "outside the band")
    for index, unit in axes.items():
        columns.use(index, "frequencies", unit or "Hz (the file names no unit)")


def _holds_frequencies(columns: Columns, index: int, unit: Unit | None) -> bool:
    """Without a name, they are known by their size: no sweep lasts for hours."""
    words, values = columns.headings[index].words, columns.sample(index)
    if unit or words:
        return unit.base == "Hz" if unit else any(word == "f" or word.startswith("freq") for word in words)
    return bool(len(values) > 1 and values.min() >= 0 and np.ptp(values) > max(1e4, 2 * len(values)))


def _trace_column(columns: Columns, column: Column | None, taken: list[int]) -> int:
    if column is not None:
        return columns.find(column)
    signals = [i for i in columns.signals if i not in taken]
    if len(signals) != 1:
        raise columns.error("it is not clear which column holds the trace, so give column")
    return signals[0]


def _decibels(columns: Columns, index: int, role: str, given: str | None) -> tuple[Floats, str]:
    unit, table = columns.unit(index, given, "unit", OUTCOME_UNIT_ABOVE), columns.table
    if not (unit and (unit.base in NOISE_LEVELS or unit.base in _LINEAR)):
        raise columns.error(
            f"{table.title(index)} does not say that it is a noise power: give unit, as 'dBm'"
        )
    values = columns.own_trace(index)
    if np.isinf(values).any():
        raise table.bad_cell(index, int(np.isinf(values).argmax()), "a finite number")
    columns.refuse_headers_between_rows()
    columns.use(index, role, unit)
    if len(values) < 10:
        raise columns.error(f"{role} must have 10 points or more, got {len(values)}")
    if unit.base in DECIBELS:
        return values, unit.base
    if values.min() <= 0:
        raise table.bad_cell(index, int(values.argmin()), "a noise level above 0")
    scale, per_decade, one = _LINEAR[unit.base]
    return per_decade * np.log10(values * unit.factor) + one, scale
