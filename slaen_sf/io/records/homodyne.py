"""Homodyne records from one lab file or several."""

import math
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import ColumnChoice, Roles, find_roles, refuse_overlooked_angles
from slaen_sf.io.columns.series import name_series
from slaen_sf.io.reading import Reading
from slaen_sf.io.records import angles
from slaen_sf.io.records.outcomes import common_unit, convert
from slaen_sf.io.records.raw import RawRecord, RecordOptions, read_raw
from slaen_sf.io.records.record import HomodyneRecord
from slaen_sf.io.records.vacuum import calibrated_traces, find_vacuum, read_vacuum, vacuum_of_array
from slaen_sf.io.tables.files import File, bare_name, files_in, read_table
from slaen_sf.io.tables.request import Column, Request
from slaen_sf.io.units import unit_of
from slaen_sf.robust import Calibration


def read_homodyne(
    path: File | Sequence[File],
    outcome_column: Column | Sequence[Column] | None = None,
    angle_column: Column | None = None,
    *,
    angle: ArrayLike | None = None,
    angle_unit: str | None = None,
    span: float | str | None = None,
    iq: bool | str | Sequence[Column] = False,
    polar: Sequence[Column] | None = None,
    unit: str | None = None,
    missing: float | Sequence[float] | None = None,
    vacuum: File | ArrayLike | None = None,
    vacuum_variance: float | None = None,
    skip: int = 0,
    decimal: str | None = None,
    header: bool | None = None,
    record: int | str | None = None,
) -> HomodyneRecord:
    """Read outcomes and local-oscillator angles. An ambiguous file is refused, with the option to give.

    Args:
        path: a text file, a workbook, or a .npy, .npz, .mat or HDF5 file, perhaps in a .gz or .zip. Or a
            list or a folder of them, with one for each angle.
        outcome_column: a name, or a number from 0. A list gives a column for each angle.
        angle_column: the oscillator's angles, or with `span` the piezo's ramp.
        angle: of a trace that has none, or a list with one for each file or column. With `span`, the first.
        angle_unit: "rad", "deg", "mrad", "pi" or "turn", for angles whose header does not say.
        span: the angle that a piezo sweeps over its ramp, or over the record if there is no ramp column. A
            number, text such as "4pi", or "fit" to find it from the fringes of bright light.
        iq: two columns that are both quadratures of each shot, or the name that they share, or True if the
            file has only two. Columns named as I and Q, X and Y, or X and P need no option.
        polar: the two columns of a lock-in's R and theta, if they have other names.
        unit: of outcomes whose header has none, or one that is not known.
        missing: values that mark rows to leave out. NaN stands for cells that hold no number.
        vacuum: a shot-noise record from the same detector, which sets offset and scale: a file, the name of
            a column or sheet in the same file, or an array in the outcomes' unit: of shape (shots,), or for
            I and Q complex or of shape (shots, 2).
        vacuum_variance: or else, that of the vacuum in the file's unit, such as 0.25, 0.5 or 1.
        skip: lines to ignore at the top of a text file.
        decimal: "." or ",".
        header: whether the first row of numbers holds the columns' names.
        record: which sheet, array, group or zipped file to take, or which table of an array with three axes.

    Returns:
        The record, with `outcomes` and `angles` of shape (shots,), and its `reading`.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "lockin.csv")).write_text("Y (mV),X (V)\\n500,2\\n250,1\\n")
        ...     record = sl.read_homodyne(path)
        >>> record.outcomes, record.angles.round(2)
        (array([2.  , 0.5 , 1.  , 0.25]), array([0.  , 1.57, 0.  , 1.57]))
    """
    if vacuum is not None and vacuum_variance is not None:
        raise ValueError(f"give vacuum or vacuum_variance, not both: got vacuum_variance={vacuum_variance}")
    if unit is not None and unit_of(unit) is None:
        raise ValueError(f"unit must be one such as 'V', 'mV', 'nA', 'counts' or 'a.u.', got {unit!r}")
    angles.angle_unit_of(angle_unit)

    listed_angles = np.asarray(angle).size if np.asarray(angle).size > 1 else 0
    vacuum_name = str(vacuum) if isinstance(vacuum, str | os.PathLike) else None
    paths = _paths(path, vacuum_name, needs_order=listed_angles > 0)
    traces_in_file = listed_angles if len(paths) == 1 else 0
    choice = _choice(outcome_column, angle_column, iq, polar, has_listed_angles=traces_in_file > 0)
    asked_for = [*choice.outcomes, choice.angle, *choice.polar, *(iq if isinstance(iq, list | tuple) else ())]
    request = Request(
        skip,
        decimal,
        header,
        record,
        columns=[name for name in asked_for if name],
        of_shots=True,
        traces=traces_in_file,
        apart=[] if vacuum_name is None else [vacuum_name],
    )
    markers = [] if missing is None else checks.floats("missing", missing).ravel().tolist()
    options = RecordOptions(angle, angle_unit, span, unit, markers)
    raw, roles, noise, reading = _read(paths, request, choice, options, vacuum_name)
    if vacuum is not None and vacuum_name is None:
        noise = vacuum_of_array(vacuum, roles)

    calibration = None
    if noise is not None:
        raw.traces[:], calibration = calibrated_traces(raw.traces, noise)
    elif vacuum_variance is not None:
        if len(set(raw.units)) > 1:
            raise ValueError(f"{paths[0]}: vacuum_variance is in the file's unit, but it has several units")
        gain = math.sqrt(VACUUM_VARIANCE / checks.positive("vacuum_variance", vacuum_variance))
        raw.traces[:] = [gain * trace for trace in raw.traces]
    if raw.angle_stderr:
        calibration = (calibration or Calibration())._replace(angle_stderr=raw.angle_stderr)

    lengths = [len(trace) for trace in raw.traces]
    outcomes = _in_order(raw.traces, take_turns=roles.is_iq)
    raw.traces.clear()  # the angles can then take their memory, which is quicker than fresh pages
    radians = _for_each_shot(raw.angles, lengths, take_turns=roles.is_iq) if raw.angles else None
    calibrated = vacuum is not None or vacuum_variance is not None
    return HomodyneRecord(outcomes, radians, calibrated, calibration, reading, raw.times)


def _read(
    paths: list[Path], request: Request, choice: ColumnChoice, options: RecordOptions, vacuum_name: str | None
) -> tuple[RawRecord, Roles, list[Floats] | None, Reading]:
    """The traces and those of the vacuum in one unit, and their reading. The tables are freed on return."""
    is_one_file = len(paths) == 1
    tables = [_opened(file, request, options.angle if choice.has_listed_angles else None) for file in paths]
    vacuum = None if vacuum_name is None else find_vacuum(vacuum_name, paths[0], tables[0], request)
    if vacuum and vacuum.column is not None:
        if not is_one_file:
            raise ValueError(f"for several files, vacuum must be a file of its own, got {vacuum_name!r}")
        choice = choice._replace(taken=[vacuum.column])

    parts = []
    for columns in tables:
        roles = find_roles(columns, choice)
        part = read_raw(columns, roles, options if is_one_file else options._replace(angle=None), is_one_file)
        if part.angles is None and not choice.outcomes:
            refuse_overlooked_angles(columns, roles.outcomes[0], choice.taken)
        parts.append(part)
    raw = parts[0] if is_one_file else _joined(parts, paths, options)

    unit = common_unit(raw.units, f"{paths[0]}: the outcomes")
    convert(raw.traces, raw.units, unit)
    notes = [f"outcomes converted to {unit.symbol}"] if unit and len(set(raw.units)) > 1 else []
    noise = read_vacuum(vacuum, tables[-1], roles, options, unit) if vacuum else None
    if vacuum and vacuum.column is None:
        tables.append(vacuum.columns)
    return raw, roles, noise, Reading(tuple(columns.account() for columns in tables), (*raw.notes, *notes))


def _paths(path: File | Sequence[File], vacuum_name: str | None, needs_order: bool) -> list[Path]:
    """The files of the record. Those of a folder come in the order of their numbers, without the vacuum's."""
    if not isinstance(path, str | os.PathLike):
        paths = [Path(file) for file in path]
        if not paths:
            raise ValueError("path must name a file, got an empty list")
        return paths
    if not Path(path).is_dir():
        return [Path(path)]
    vacuum = None if vacuum_name is None else Path(vacuum_name).resolve()
    paths = [file for file in files_in(Path(path)) if file.resolve() != vacuum] or [Path(path)]
    if series := name_series([bare_name(file) for file in paths]):
        return [paths[place] for place in np.argsort(series.numbers, kind="stable")]
    if needs_order and len(paths) > 1:
        raise ValueError(f"the names in {path} have no clear order: list the files, in the order of angle")
    return paths


def _choice(
    outcomes: Any, angle: Column | None, iq: Any, polar: Any, has_listed_angles: bool
) -> ColumnChoice:
    """The options that choose columns, once they are checked against each other."""
    chosen = [] if outcomes is None else [outcomes] if np.ndim(outcomes) == 0 else list(outcomes)
    pairs = {"iq": None if isinstance(iq, bool | str) else iq, "polar": polar}
    for name, pair in pairs.items():
        if pair is not None and np.shape(pair) != (2,):
            raise ValueError(f"{name} must be two columns, got {checks.shown(pair)}")
    if bool(iq) + bool(polar) + bool(chosen or angle is not None) > 1:
        raise ValueError(
            "give one of iq, polar, or outcome_column and angle_column: each chooses the columns"
        )
    return ColumnChoice(chosen, angle, iq, polar or (), has_listed_angles)


def _opened(path: File, request: Request, listed_angles: Any) -> Columns:
    """The columns of a file. A first row that repeats the listed angles heads them, and is no shot."""
    table = read_table(path, request)
    if listed_angles is not None and request.header is None and not any(table.names):
        first_row = [table.values(index, slice(1))[0] for index in range(len(table.names))]
        if first_row[-np.size(listed_angles) :] == np.ravel(listed_angles).tolist():
            table = table.without(np.arange(len(table)) == 0, "with the angles")
    return Columns(table)


def _joined(parts: list[RawRecord], paths: list[Path], options: RecordOptions) -> RawRecord:
    """The record in several files, each of which has its own angles, or is at one angle."""
    if any(part.angle_stderr or len(part.traces) > 1 for part in parts):
        raise ValueError(
            "each of several files must hold one trace, and no ramp to fit: read these one by one"
        )
    traces = [part.traces[0] for part in parts]
    units = [part.units[0] for part in parts]
    if own := [part.angles[0] for part in parts if part.angles]:
        if len(own) < len(parts) or options.angle is not None:
            raise ValueError("either every file has its own angles, or none has and angle gives them")
        return RawRecord(traces, units, own, notes=parts[0].notes)
    found = angles.for_each([bare_name(path) for path in paths], "files", options.angle, options.angle_unit)
    return RawRecord(traces, units, list(found), notes=[f"a file for each of {angles.described(found)}"])


def _for_each_shot(per_trace: list[Floats | float], lengths: list[int], take_turns: bool) -> Floats:
    """The angle of each outcome, from one angle for each trace or one for each of its shots."""
    each = [
        own if isinstance(own, np.ndarray) else np.broadcast_to(own, length)
        for own, length in zip(per_trace, lengths, strict=True)
    ]
    return _in_order(each, take_turns)


def _in_order(traces: list[Floats], take_turns: bool) -> Floats:
    """The traces as one array of the caller's own, one after the other or shot by shot."""
    if len(traces) > 1:
        return np.column_stack(traces).ravel() if take_turns else np.concatenate(traces)
    return traces[0] if traces[0].flags.writeable else traces[0].copy()
