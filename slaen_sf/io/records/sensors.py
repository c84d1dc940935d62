"""Tables with a row per sample, a column per sensor, and perhaps a label."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slaen_sf import limits
from slaen_sf.arrays import Indices
from slaen_sf.io.columns.labels import MOST_CLASSES, labels
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.profile import ENOUGH_VALUES
from slaen_sf.io.columns.sensors import SensorColumns, sensor_columns
from slaen_sf.io.reading import FileUse, Reading
from slaen_sf.io.tables.files import File, bare_name, files_in, read_table
from slaen_sf.io.tables.request import Column, Request, SeveralTables
from slaen_sf.io.tables.table import Table

_MANY_SENSORS = 20
"""From so many on, pandas is far quicker on one array than on a column for each."""
_COMPARED_ROWS = 200
"""So many rows, spread over the table, show whether a sensor only repeats the labels."""


class _Parts(NamedTuple):
    X: pd.DataFrame
    y: np.ndarray | None
    ignored: list[str]


class SensorData(_Parts):
    """A sensor table, which unpacks as `X, y, ignored`.

    Attributes:
        X: shape (samples, sensors), in the file's units. Its columns have the file's names if that gives
            each its own, and else numbers.
        y: shape (samples,), or None if there are no labels.
        ignored: the columns that were taken for remarks, ids or times.
        lines: shape (samples,), each row's line in its file, from 1, or its row in an array, from 0.
        reading: what was used of the file, and what was left out.
    """

    lines: Indices
    reading: Reading


def read_sensors(
    path: File | Sequence[File],
    label: Column | None = None,
    columns: Sequence[Column] | None = None,
    *,
    labelled: bool = True,
    skip: int = 0,
    decimal: str | None = None,
    header: bool | None = None,
    record: int | str | Sequence[int | str] | None = None,
) -> SensorData:
    """Read samples and their labels. Where a file is ambiguous, the error names the option to give.

    Args:
        path: a file in any format that `read_homodyne` takes, or a list or a folder with one for each class.
        label: by default the column named label, class, target or y, or else the only one with a few values
            that repeat.
        columns: the sensors. By default all others, but for remarks, row numbers, ids, dates and times.
        labelled: if False, the label may be absent, and is never guessed from numbers. A first or last column
            that looks like numbered classes then needs `label` or `columns`.
        skip, decimal, header: as for `read_homodyne`.
        record: which sheet or array to take, or a list with one for each class. Without it, an array of
            shape (classes, samples, sensors) is taken whole.

    Returns:
        `X` of shape (samples, sensors), `y` of shape (samples,) and the columns it `ignored`, with the
        attributes `lines` and `reading`.

    Examples:
        >>> import pathlib, tempfile
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = (path := pathlib.Path(folder, "a.csv")).write_text("id,up,label\\n7,1.5,01\\n9,0.5,1\\n")
        ...     X, y, ignored = sl.read_sensors(path)
        >>> list(X), y.tolist(), ignored
        (['up'], ['01', '1'], ['id'])
    """
    records: list[Any] = list(record) if isinstance(record, list | tuple) else [record]
    paths: Sequence[File] = [path] if isinstance(path, str | os.PathLike) else list(path)
    if len(paths) == 1 and Path(paths[0]).is_dir():
        paths = files_in(Path(paths[0]))
    if not (paths and records) or min(len(paths), len(records)) > 1:
        raise ValueError(f"give several files or several records, got {len(paths)} and {len(records)}")
    request = Request(skip, decimal, header, columns=[name for name in [label, *(columns or ())] if name])

    def read(file: File, record: int | str | None, is_a_class: bool) -> SensorData:
        table = read_table(file, request._replace(record=record))
        limits.enforce("the number of columns", len(table.names), limits.MAX_SENSORS, "use fewer sensors")
        found = Columns(table)
        return _of_table(found, sensor_columns(found, label, columns, labelled, is_a_class), bool(columns))

    data = None
    if len(paths) == len(records) == 1:
        try:
            data = read(paths[0], records[0], is_a_class=False)
        except SeveralTables as error:
            records = _classes_of_a_stack(error)
    if data is None:
        classes = [bare_name(file) for file in paths] if len(paths) > 1 else records
        if len(set(classes)) < len(classes):
            raise ValueError(f"each file or record must have a name of its own, for its class, got {classes}")
        parts = [read(file, part, is_a_class=True) for file in paths for part in records]
        data = _stacked(parts, np.array(classes))
    if labelled and not columns:
        _refuse_copies_of_labels(data)
    return data


def _classes_of_a_stack(error: SeveralTables) -> list[int]:
    """The records of a lone array of shape (classes, samples, sensors). Other tables are refused."""
    if not error.stacked:
        raise ValueError(f"{error}. If each is a class, give record as a list of them") from None
    classes, samples, _ = error.stacked
    if not 1 < classes <= min(samples, MOST_CLASSES):
        raise ValueError(str(error)) from None
    return list(range(classes))


def _of_table(columns: Columns, found: SensorColumns, are_chosen: bool) -> SensorData:
    """The data in these columns. If the sensors `are_chosen` by the user, no others count as ignored."""
    table = columns.table
    X = _frame(table, found.sensors)
    names = [table.names[index] for index in found.sensors]
    if all(names) and len({name.casefold() for name in names}) == len(names):
        X.columns = pd.Index(names)
    for index in found.sensors:
        columns.use(index, "sensors", columns.headings[index].unit or None)

    y = None
    if found.label is not None:
        y = labels(table, found.label)
        columns.use(found.label, "labels")

    ignored = []
    for index, reason in sorted(found.reasons.items()):
        columns.leave_out([index], reason)
        if not (are_chosen or columns.profiles[index].is_empty):
            ignored.append(table.names[index] or str(index))
    return _sensor_data(X, y, ignored, table.places.to_numpy(), Reading((columns.account(),)))


def _frame(table: Table, sensors: list[int]) -> pd.DataFrame:
    """The sensors' numbers. A few long columns are not copied."""
    if len(sensors) < _MANY_SENSORS:
        return pd.DataFrame(dict(enumerate(map(table.numbers, sensors))), copy=False)
    return pd.DataFrame(table.many_numbers(sensors), copy=False)


def _refuse_copies_of_labels(data: SensorData) -> None:
    """A class's code or a setting among noisy sensors would give every probe an error near 0."""
    every = 1 + len(data.X) // _COMPARED_ROWS
    X = data.X.iloc[::every].to_numpy()
    codes, _ = pd.factorize(np.asarray(data.y)[::every])
    _, first_of_class = np.unique(codes, return_index=True)
    are_fixed = (X[first_of_class][codes] == X).all(0)
    copies = np.flatnonzero(are_fixed & (X[0] != X).any(0))
    if len(copies) and not are_fixed.all() and len(X) >= ENOUGH_VALUES + len(first_of_class):
        raise ValueError(
            f"{data.reading.files[0].file}: sensor {data.X.columns.tolist()[copies[0]]!r} has one value for "
            "each class, and may be the labels again or a setting: give columns"
        )


def _stacked(parts: list[SensorData], classes: np.ndarray) -> SensorData:
    """Several tables as one. Each is a class, unless they all have labels of their own."""
    first = parts[0]
    files = [file for part in parts for file in part.reading.files]
    for file in files:
        if _names_and_units(file) != _names_and_units(files[0]):
            raise ValueError(
                f"{file.file} must have the same columns as {files[0].file}, in the same order and units"
            )
    share_names = all(list(part.X) == list(first.X) for part in parts)
    X = pd.DataFrame(np.vstack([part.X for part in parts]), columns=first.X.columns if share_names else None)
    notes: tuple[str, ...] = ()
    if own_labels := [part.y for part in parts if part.y is not None]:
        y = np.concatenate(own_labels)
    else:
        y = np.repeat(classes, [len(part.X) for part in parts])
        notes = (f"each table is a class: {', '.join(map(str, classes))}",)
    lines = np.concatenate([part.lines for part in parts])
    return _sensor_data(X, y, first.ignored, lines, Reading(tuple(files), notes))


def _names_and_units(file: FileUse) -> list[tuple[str, str | None]]:
    """What tables must share. Columns that are named after their array, as ground[0] is, count as unnamed."""
    return [
        ("" if len(file.used) == 1 or use.name.endswith(f"[{use.column}]") else use.name.casefold(), use.unit)
        for use in file.used
    ]


def _sensor_data(
    X: pd.DataFrame, y: np.ndarray | None, ignored: list[str], lines: Indices, reading: Reading
) -> SensorData:
    data = SensorData(X, y, ignored)
    data.lines = lines
    data.reading = reading
    return data
