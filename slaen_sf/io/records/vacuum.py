"""The shot-noise record that goes with a homodyne record."""

import os
from typing import Any, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import Choice, Roles, find_roles
from slaen_sf.io.records.outcomes import common_unit, converted
from slaen_sf.io.records.shots import Settings, leave_out_missing, read_traces
from slaen_sf.io.tables.files import File, read_table
from slaen_sf.io.tables.request import Request
from slaen_sf.io.units import Unit


class Vacuum(NamedTuple):
    """Where it stands: in a table of its own, or in one column of the signal's."""

    columns: Columns
    column: int | None = None


def find_vacuum(name: File, path: File, signal: Columns, request: Request) -> Vacuum:
    """The file of that name, or else that column, array or sheet of the signal's file."""
    plain = request._replace(skip=0, header=None, record=None)
    if os.path.exists(name):
        try:
            (columns := Columns(read_table(name, plain))).refuse_headers_between_rows()
            return Vacuum(columns)
        except ValueError:
            if plain == request:
                raise
            return Vacuum(Columns(read_table(name, request)))  # it needs the signal's options too
    try:
        return Vacuum(signal, signal.find(str(name)))
    except ValueError as no_column:
        try:
            return Vacuum(Columns(read_table(path, plain._replace(record=str(name)))))
        except ValueError:
            raise FileNotFoundError(f"vacuum {str(name)!r} is no file, and in {no_column}") from None


def read_vacuum(
    vacuum: Any, signal: Columns, roles: Roles, settings: Settings, unit: Unit | None
) -> list[Floats]:
    """In `unit`, which is the signal's: one trace, or those of I and Q. `vacuum` may also be an array."""
    if not isinstance(vacuum, Vacuum):
        return _of_array(vacuum, roles)
    columns = vacuum.columns
    own = _roles(columns, signal, roles) if vacuum.column is None else Roles("per angle", [vacuum.column])
    if own.is_iq != roles.is_iq:
        raise columns.error("the record and its vacuum must both have two quadratures, or both one")
    if vacuum.column is None:
        leave_out_missing(columns, own, settings.missing)
    noise, units = read_traces(columns, own, settings, "the vacuum")
    # A bare number beside volts is in volts, but beside millivolts it could be in either.
    if any(stated and stated.factor != 1 for stated in (unit, *units)) or (unit and any(units)):
        common_unit([unit, *units], f"{columns.table.source}: the outcomes and the vacuum")
    noise = [checks.finite("vacuum", trace) for trace in converted(noise, units, unit)]
    return noise if own.is_iq else [np.concatenate(noise)]


def _of_array(vacuum: Any, roles: Roles) -> list[Floats]:
    """The two detectors of I and Q have their own offsets and gains, so their noise must stay apart."""
    if np.iscomplexobj(vacuum):
        vacuum = np.stack([np.real(vacuum), np.imag(vacuum)], -1)
    noise = np.squeeze(checks.finite("vacuum", vacuum))
    if not (noise.ndim == 2 and 2 in noise.shape if roles.is_iq else noise.ndim == 1):
        wanted = "be complex or have shape (shots, 2), for I and Q" if roles.is_iq else "have shape (shots,)"
        raise ValueError(f"vacuum must {wanted}, got {noise.shape}")
    return list(noise if len(noise) == 2 else noise.T) if roles.is_iq else [noise]


def _roles(columns: Columns, signal: Columns, roles: Roles) -> Roles:
    """The same columns as the signal's, if the file has them, and else those that it makes plain."""
    own, names = ([name.words for name in of.headings] for of in (columns, signal))
    if any(own) and own == names:
        return roles
    if not any(own) and len(own) == len(names) and set(roles.outcomes) <= set(columns.signals):
        return roles
    if all(names[i] and own.count(names[i]) == 1 for i in roles.outcomes):
        return Roles(roles.layout, [own.index(names[i]) for i in roles.outcomes])
    return find_roles(columns, Choice(iq=roles.is_iq))
