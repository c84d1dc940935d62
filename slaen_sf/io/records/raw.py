"""The outcomes and angles of one table, before they are calibrated and put in order."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import Roles
from slaen_sf.io.records import angles
from slaen_sf.io.records.outcomes import outcome_unit
from slaen_sf.io.records.scan import read_scan
from slaen_sf.io.tables.table import Mask
from slaen_sf.io.units import Unit, unit_of


class RecordOptions(NamedTuple):
    """The options of `read_homodyne` that give columns their meaning. `missing` is a list of markers."""

    angle: Any = None
    angle_unit: str | None = None
    span: float | str | None = None
    unit: str | None = None
    missing: Sequence[float] = ()


class RawRecord(NamedTuple):
    """The traces of a homodyne record, as its files have them.

    Attributes:
        traces: I and Q, or the outcomes at each of several angles, or one trace.
        units: one for each trace.
        angles: for each trace, one angle or that of each shot, in radians. None if they are unknown.
        times: of each outcome in seconds, in the order of the record.
        notes: for the reading.
        angle_stderr: the error that all angles of a piezo scan share.
    """

    traces: list[Floats]
    units: list[Unit | None]
    angles: list[Floats | float] | None = None
    times: Floats | None = None
    notes: Sequence[str] = ()
    angle_stderr: float = 0.0


def read_raw(columns: Columns, roles: Roles, options: RecordOptions, with_times: bool) -> RawRecord:
    """The record in one table. Several files share no clock, and so are read without times."""
    kept = leave_out_missing(columns, roles, options.missing)
    traces, units = read_outcomes(columns, roles, options)
    times = _times(columns) if with_times and roles.layout != "per angle" else None
    raw = RawRecord(traces, units, times=times)

    if options.span is not None:
        scan, note = read_scan(columns, roles, traces[0], kept, options.span, options.angle_unit)
        start = (
            0 if options.angle is None else angles.from_option("angle", options.angle, options.angle_unit)[0]
        )
        return raw._replace(angles=[scan.angles + start], notes=[note], angle_stderr=scan.stderr)
    if roles.layout == "per angle":
        found = _angle_of_each_column(columns, roles, options)
        return raw._replace(angles=list(found), notes=[f"a column for each of {angles.described(found)}"])
    if options.angle is not None:
        if roles.is_iq or roles.angle is not None:
            raise columns.error(f"the file has its own angles, so give no angle, got {options.angle}")
        found = angles.from_option("angle", options.angle, options.angle_unit)
        if len(found) not in (1, len(kept)):
            raise columns.error(f"angle must be one number, or one for each row, got {len(found)}")
        return raw._replace(angles=[found[kept] if len(found) > 1 else found[0]])
    if roles.is_iq:
        return raw._replace(angles=[0, math.pi / 2], times=None if times is None else np.repeat(times, 2))
    if roles.angle is not None:
        return raw._replace(angles=[angles.from_column(columns, roles.angle, options.angle_unit)])
    return raw


def read_outcomes(
    columns: Columns, roles: Roles, options: RecordOptions, purpose: str = ""
) -> tuple[list[Floats], list[Unit | None]]:
    """The traces of outcomes and their units. R and theta become I and Q. A `purpose` renames them."""
    table = columns.table
    names = {"iq": ["I", "Q"], "polar": ["R"]}.get(roles.layout, ["outcomes"] * len(roles.outcomes))
    traces = []
    units = []
    for index, role in zip(roles.outcomes, names, strict=False):
        if roles.layout == "per angle":
            trace = columns.own_trace(index, options.missing)
        else:  # an infinite outcome is one at the end of the detector's range
            trace = table.numbers(index, finite=roles.layout == "polar", remedy=angles.MISSING_REMEDY)
        traces.append(trace)
        units.append(outcome_unit(columns, index, trace, options.unit))
        columns.use(index, purpose or role, units[-1])
    columns.refuse_headers_between_rows()
    if roles.layout != "polar":
        return traces, units

    [radius] = traces
    if radius.min() < 0:
        raise table.bad_cell(roles.outcomes[0], int(radius.argmin()), "a magnitude of 0 or more")
    theta = angles.from_column(columns, roles.outcomes[1], options.angle_unit, is_measured=True)
    return [radius * np.cos(theta), radius * np.sin(theta)], units * 2


def leave_out_missing(columns: Columns, roles: Roles, markers: Sequence[float]) -> Mask:
    """Drops the marked rows, and returns which are kept. A column per angle drops its own cells later."""
    marked = np.zeros(len(columns.table), bool)
    if markers and roles.layout != "per angle":
        for index in roles.outcomes if roles.angle is None else [*roles.outcomes, roles.angle]:
            marked |= columns.marked(index, markers)
        columns.leave_out_rows(marked, "marked as missing")
    return ~marked


def _angle_of_each_column(columns: Columns, roles: Roles, options: RecordOptions) -> Floats:
    names = [columns.table.names[index] for index in roles.outcomes]
    try:
        return angles.for_each(names, "columns", options.angle, options.angle_unit)
    except ValueError as error:
        raise columns.error(
            "it is not clear which column holds the outcomes. For one, give outcome_column. "
            f"For a column per angle: {error}"
        ) from None


def _times(columns: Columns) -> Floats | None:
    """The first axis that has a unit of time and never falls, in seconds."""
    for index in columns.axes:
        unit = unit_of(columns.headings[index].unit)
        if unit and unit.base == "s":
            values = columns.table.values(index)
            if np.all(values[1:] >= values[:-1]):
                columns.use(index, "times", unit)
                return values * unit.factor
    return None
