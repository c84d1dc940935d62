"""The shot-noise record that goes with a homodyne record, and the calibration that it gives."""

import os
from typing import Any, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import ColumnChoice, Roles, find_roles
from slaen_sf.io.records.outcomes import common_unit, convert
from slaen_sf.io.records.raw import RecordOptions, leave_out_missing, read_outcomes
from slaen_sf.io.tables.files import File, read_table
from slaen_sf.io.tables.request import Request
from slaen_sf.io.units import Unit
from slaen_sf.robust import Calibration, calibration


class VacuumTable(NamedTuple):
    """Where a vacuum record stands: in a table of its own, or in one `column` of the signal's."""

    columns: Columns
    column: int | None = None


def find_vacuum(name: File, path: File, signal: Columns, request: Request) -> VacuumTable:
    """The file of that name, or else that column, array or sheet of the signal's file at `path`."""
    plain = request._replace(skip=0, header=None, record=None)
    if os.path.exists(name):
        try:
            columns = Columns(read_table(name, plain))
            columns.refuse_headers_between_rows()
        except ValueError:
            if plain == request:
                raise
            columns = Columns(read_table(name, request))  # it needs the signal's options too
        return VacuumTable(columns)
    try:
        return VacuumTable(signal, signal.find(str(name)))
    except ValueError as no_column:
        try:
            return VacuumTable(Columns(read_table(path, plain._replace(record=str(name)))))
        except ValueError:
            raise FileNotFoundError(f"vacuum {str(name)!r} is no file, and in {no_column}") from None


def read_vacuum(
    vacuum: VacuumTable, signal: Columns, roles: Roles, options: RecordOptions, unit: Unit | None
) -> list[Floats]:
    """One trace of vacuum noise, or those of I and Q, in the `unit` of the signal that has these `roles`."""
    columns = vacuum.columns
    own = _own_roles(columns, signal, roles) if vacuum.column is None else Roles("per angle", [vacuum.column])
    if own.is_iq != roles.is_iq:
        raise columns.error("the record and its vacuum must both have two quadratures, or both one")
    leave_out_missing(columns, own, options.missing)
    noise, units = read_outcomes(columns, own, options, "the vacuum")
    # A bare number beside volts is in volts, but beside millivolts it could be in either.
    has_prefix = any(stated and stated.factor != 1 for stated in (unit, *units))
    if has_prefix or (unit and any(units)):
        common_unit([unit, *units], f"{columns.table.source}: the outcomes and the vacuum")
    convert(noise, units, unit)
    noise = [checks.finite("vacuum", trace) for trace in noise]
    return noise if own.is_iq else [np.concatenate(noise)]


def vacuum_of_array(vacuum: Any, roles: Roles) -> list[Floats]:
    """As `read_vacuum`, from an array. I and Q have their own offsets and gains, and so stay apart."""
    if np.iscomplexobj(vacuum):
        vacuum = np.stack([np.real(vacuum), np.imag(vacuum)], -1)
    noise = np.squeeze(checks.finite("vacuum", vacuum))
    if not roles.is_iq:
        if noise.ndim != 1:
            raise ValueError(f"vacuum must have shape (shots,), got {noise.shape}")
        return [noise]
    if noise.ndim != 2 or 2 not in noise.shape:
        raise ValueError(f"vacuum must be complex or have shape (shots, 2), for I and Q, got {noise.shape}")
    return list(noise if len(noise) == 2 else noise.T)


def calibrated_traces(traces: list[Floats], noise: list[Floats]) -> tuple[list[Floats], Calibration]:
    """The traces in amplitude units, and the errors of that. `noise` is one vacuum, or I's and Q's."""
    fits = [calibration.calibrate(own, VACUUM_VARIANCE) for own in noise]
    are_apart = len(noise) == 2
    for_each_trace = fits if are_apart else fits * len(traces)
    scaled = [
        (trace - offset) * gain for trace, (offset, gain, _) in zip(traces, for_each_trace, strict=True)
    ]
    offset_stderr, gain_stderr = np.max([errors[:2] for _, _, errors in fits], 0).tolist()
    return scaled, Calibration(offset_stderr, gain_stderr, are_apart)


def _own_roles(columns: Columns, signal: Columns, roles: Roles) -> Roles:
    """The same columns as the signal's, if the vacuum's file has them, and else those that it makes plain."""
    own = [heading.words for heading in columns.headings]
    names = [heading.words for heading in signal.headings]
    if any(own) and own == names:
        return roles
    if not any(own) and len(own) == len(names) and set(roles.outcomes) <= set(columns.signals):
        return roles
    if all(names[index] and own.count(names[index]) == 1 for index in roles.outcomes):
        return Roles(roles.layout, [own.index(names[index]) for index in roles.outcomes])
    return find_roles(columns, ColumnChoice(iq=roles.is_iq))
