"""Tables with a row per sample, a column per sensor, and perhaps a label."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from slaen_sf import limits
from slaen_sf.arrays import Indices
from slaen_sf.io.columns.bookkeeping import bookkeeping, refuse_doubtful
from slaen_sf.io.columns.labels import is_named_label, is_remark, label_column, labels
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.reading import ColumnUse, Reading
from slaen_sf.io.tables.files import File, bare_name, files_in, read_table
from slaen_sf.io.tables.request import Column, Request, SeveralTables
from slaen_sf.io.tables.table import Table

_MOST_CLASSES = 50
"""A longer first axis more likely counts samples."""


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
        labelled: if False, the label may be absent, and is never guessed from numbers.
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
    named = [name for name in [label, *(columns or ())] if name]

    def read(file: File, record: int | str | None, is_a_class: bool) -> SensorData:
        table = Columns(read_table(file, Request(skip, decimal, header, record, named)))
        return _read(table, label, columns, labelled, is_a_class)

    def checked(data: SensorData) -> SensorData:
        if labelled and not columns:
            _refuse_copies_of_labels(data)
        return data

    if len(paths) == len(records) == 1:
        try:
            return checked(read(paths[0], records[0], is_a_class=False))
        except SeveralTables as error:
            if not (error.stacked and 1 < error.stacked[0] <= min(error.stacked[1], _MOST_CLASSES)):
                hint = "" if error.stacked else ". If each is a class, give record as a list of them"
                raise ValueError(f"{error}{hint}") from None
            records = list(range(error.stacked[0]))
    classes = [bare_name(file) for file in paths] if len(paths) > 1 else records
    if len(set(classes)) < len(classes):
        raise ValueError(f"each file or record must have a name of its own, for its class, got {classes}")
    parts = [read(file, part, is_a_class=True) for file in paths for part in records]
    return checked(_stacked(parts, np.array(classes)))


def _read(
    columns: Columns, label: Column | None, chosen: Sequence[Column] | None, labelled: bool, is_a_class: bool
) -> SensorData:
    table = columns.table
    limits.enforce("the number of columns", len(table.names), limits.MAX_SENSORS, "use fewer sensors")
    sensors = [index for column in chosen or () for index in _find_all(columns, column)]
    label_index = None if label is None else columns.find(label)
    others = sorted(set(range(len(table.names))) - {*sensors, label_index})
    reasons = {i: reason for i in others if (reason := bookkeeping(columns, i))}
    others = [i for i in others if i not in reasons]
    if label is None:
        label_index = label_column(columns, others, required=labelled and not is_a_class)
        if is_a_class and label_index is not None and not is_named_label(columns.headings[label_index]):
            if labelled and not chosen:
                raise table.error(
                    f"the classes may be the tables, or stand in {table.title(label_index)}: "
                    "give that as label, or give columns to leave it out"
                )
            label_index = None
    if not sensors:
        reasons |= {i: "text" for i in others if i != label_index and is_remark(columns, i)}
        sensors = [i for i in others if i != label_index and i not in reasons]
        refuse_doubtful(columns, sensors)
    if not sensors or label_index in sensors:
        raise table.error("there must be columns for the sensors, apart from the label")

    names = [table.names[i] for i in sensors]
    unique = all(names) and len({name.casefold() for name in names}) == len(names)
    X = _frame(table, sensors)
    if unique:
        X.columns = pd.Index(names)
    y = None if label_index is None else labels(table, label_index)

    for index in sensors:
        columns.use(index, "sensors", columns.headings[index].unit or None)
    if label_index is not None:
        columns.use(label_index, "labels")
    for index, reason in reasons.items():
        columns.leave_out([index], reason)
    ignored = [] if chosen else [table.names[i] or str(i) for i in sorted(reasons) if reasons[i] != "empty"]
    return _data(X, y, ignored, table.places.to_numpy(), Reading((columns.account(),)))


def _frame(table: Table, sensors: list[int]) -> pd.DataFrame:
    """A few long columns are not copied. Many go into one array, on which pandas is far quicker."""
    if len(sensors) < 20:
        return pd.DataFrame({k: table.numbers(i) for k, i in enumerate(sensors)}, copy=False)
    return pd.DataFrame(table.many_numbers(sensors), copy=False)


def _refuse_copies_of_labels(data: SensorData) -> None:
    """A class's code or a setting among noisy sensors would give every probe an error near 0."""
    every = 1 + len(data.X) // 200
    codes = pd.factorize(np.asarray(data.y)[::every])[0]
    X, first_rows = data.X.iloc[::every].to_numpy(), np.unique(codes, return_index=True)[1]
    are_fixed = (X[first_rows][codes] == X).all(0)
    copies = np.flatnonzero(are_fixed & (X[0] != X).any(0))
    if len(copies) and not are_fixed.all() and len(X) >= 20 + len(first_rows):
        raise ValueError(
            f"{data.reading.files[0].file}: sensor {data.X.columns.tolist()[copies[0]]!r} has one value for "
            "each class, and may be the labels again or a setting: give columns"
        )


def _find_all(columns: Columns, column: Column) -> list[int]:
    """One column, or all those of an array by its name."""
    parts = [i for i, name in enumerate(columns.table.names) if name.startswith(f"{column}[")]
    return parts if len(parts) > 1 and column not in columns.table.names else [columns.find(column)]


def _stacked(parts: list[SensorData], classes: np.ndarray) -> SensorData:
    """Each table is a class, unless they all have labels of their own."""
    files = [file for part in parts for file in part.reading.files]

    def sensors(used: Sequence[ColumnUse]) -> list[tuple[str, str | None]]:
        # The columns of two arrays are named after them, as in ground[0] and excited[0].
        return [
            ("" if len(used) == 1 or c.name.endswith(f"[{c.column}]") else c.name.casefold(), c.unit)
            for c in used
        ]

    for file in files:
        if sensors(file.used) != sensors(files[0].used):
            raise ValueError(
                f"{file.file} must have the same columns as {files[0].file}, in the same order and units"
            )
    same = all(list(part.X) == list(parts[0].X) for part in parts)
    X = pd.DataFrame(np.vstack([part.X for part in parts]), columns=parts[0].X.columns if same else None)
    own = [part.y for part in parts if part.y is not None]
    y = np.concatenate(own) if own else np.repeat(classes, [len(part.X) for part in parts])
    notes = () if own else (f"each table is a class: {', '.join(map(str, classes))}",)
    lines = np.concatenate([part.lines for part in parts])
    return _data(X, y, parts[0].ignored, lines, Reading(tuple(files), notes))


def _data(
    X: pd.DataFrame, y: np.ndarray | None, ignored: list[str], lines: Indices, reading: Reading
) -> SensorData:
    data = SensorData(X, y, ignored)
    data.lines, data.reading = lines, reading
    return data
