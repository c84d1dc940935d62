"""The outcomes and angles of one table."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import Roles
from slaen_sf.io.records import angles, scan
from slaen_sf.io.records.outcomes import outcome_unit
from slaen_sf.io.units import Unit, unit_of


class Settings(NamedTuple):
    """The options of `read_homodyne` that give columns their meaning."""

    angle: Any = None
    angle_unit: str | None = None
    span: float | str | None = None
    unit: str | None = None
    missing: Sequence[float] = ()
    is_only_file: bool = True
    """Several files share no clock."""


class Shots(NamedTuple):
    traces: list[Floats]
    """I and Q, or those at several angles, or one."""
    units: list[Unit | None]
    angles: list[Floats | float] | None
    """For each trace."""
    times: Floats | None
    notes: list[str]
    angle_stderr: float = 0.0


def read_shots(columns: Columns, roles: Roles, settings: Settings) -> Shots:
    kept = leave_out_missing(columns, roles, settings.missing)
    traces, units = read_traces(columns, roles, settings)
    times = _times(columns) if settings.is_only_file and roles.layout != "per angle" else None
    shots = Shots(traces, units, None, times, [])
    if settings.span is not None:
        return _scanned(shots, columns, roles, settings, kept)
    if roles.layout == "per angle":
        found = _angle_of_each_column(columns, roles, settings)
        return shots._replace(angles=list(found), notes=[f"a column for each of {described(found)}"])
    if settings.angle is not None:
        if roles.is_iq or roles.angle is not None:
            raise columns.error(f"the file has its own angles, so give no angle, got {settings.angle}")
        if len(found := angles.given("angle", settings.angle, settings.angle_unit)) not in (1, len(kept)):
            raise columns.error(f"angle must be one number, or one for each row, got {len(found)}")
        return shots._replace(angles=[found[kept] if len(found) > 1 else found[0]])
    if roles.is_iq:
        return shots._replace(angles=[0, math.pi / 2], times=None if times is None else np.repeat(times, 2))
    if roles.angle is not None:
        return shots._replace(angles=[angles.from_column(columns, roles.angle, settings.angle_unit)])
    return shots


def _angle_of_each_column(columns: Columns, roles: Roles, settings: Settings) -> Floats:
    names = [columns.table.names[i] for i in roles.outcomes]
    try:
        return angles.for_each(names, "columns", settings.angle, settings.angle_unit)
    except ValueError as error:
        raise columns.error(
            "it is not clear which column holds the outcomes. For one, give outcome_column. "
            f"For a column per angle: {error}"
        ) from None


def _scanned(shots: Shots, columns: Columns, roles: Roles, settings: Settings, kept: np.ndarray) -> Shots:
    if roles.layout != "trace":
        raise columns.error("span is for one column of outcomes, so give outcome_column")
    if roles.angle is None:
        scan.refuse_overlooked_ramp(columns, roles.outcomes[0])
        position, error, over = scan.in_the_record(columns, kept), 0.0, "the record"
    else:
        (position, error), over = scan.on_the_ramp(columns, roles.angle), "the ramp"
    try:
        found, span = scan.spanned(position, error, shots.traces[0], settings.span or 0, settings.angle_unit)
    except ValueError as problem:
        raise ValueError(f"{columns.table.source}: {problem}") from None
    start = 0 if settings.angle is None else angles.given("angle", settings.angle, settings.angle_unit)[0]
    notes = [f"{over} spans {span}"]
    return shots._replace(angles=[found.angles + start], notes=notes, angle_stderr=found.stderr)


def read_traces(
    columns: Columns, roles: Roles, settings: Settings, purpose: str = ""
) -> tuple[list[Floats], list[Unit | None]]:
    table, traces, units = columns.table, [], []
    names = {"iq": ["I", "Q"], "polar": ["R"]}.get(roles.layout, ["outcomes"] * len(roles.outcomes))
    for index, role in zip(roles.outcomes, names, strict=False):
        if roles.layout == "per angle":
            traces.append(columns.own_trace(index, settings.missing))
        else:
            traces.append(table.numbers(index, finite=False))
        units.append(outcome_unit(columns, index, traces[-1], settings.unit))
        columns.use(index, purpose or role, units[-1])
    columns.refuse_headers_between_rows()
    if roles.layout == "polar":
        if (traces[0] < 0).any():
            raise table.bad_cell(roles.outcomes[0], int(traces[0].argmin()), "a magnitude of 0 or more")
        radius = table.numbers(roles.outcomes[0])
        theta = angles.from_column(columns, roles.outcomes[1], settings.angle_unit, measured=True)
        return [radius * np.cos(theta), radius * np.sin(theta)], units * 2
    return traces, units


def described(radians: Floats) -> str:
    return f"{len(radians)} angles from {math.degrees(radians[0]):.6g} to {math.degrees(radians[-1]):.6g} deg"


def leave_out_missing(columns: Columns, roles: Roles, markers: Sequence[float]) -> np.ndarray:
    """Returns which rows are kept. With a column per angle, each loses only its own cells, later."""
    marked = np.zeros(len(columns.table), bool)
    used = roles.outcomes if roles.angle is None else [*roles.outcomes, roles.angle]
    for index in used if markers and roles.layout != "per angle" else ():
        marked |= columns.marked(index, markers)
    columns.leave_out_rows(marked, "marked as missing")
    return ~marked


def _times(columns: Columns) -> Floats | None:
    for index, name in enumerate(columns.headings):
        if (unit := unit_of(name.unit)) and unit.base == "s" and columns.is_axis(index):
            values = columns.table.values(index)
            if np.all(values[1:] >= values[:-1]):
                columns.use(index, "times", unit)
                return values * unit.factor
    return None
