"""Tables with a row per sample, a column per sensor, and perhaps a label."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from slaen_sf import limits
from slaen_sf.io.table import Column, Table, read_table

_LABEL_NAMES = ("label", "labels", "class", "target", "y")


class SensorData(NamedTuple):
    X: pd.DataFrame
    """Its columns have the file's names if that gives each its own, and else numbers."""
    y: np.ndarray | None
    ignored: list[str]
    """Columns that were taken for remarks, row numbers or a time axis."""


def read_sensors(
    path: str | os.PathLike[str],
    label: Column | None = None,
    columns: Sequence[Column] | None = None,
    *,
    labelled: bool = True,
    skip: int = 0,
    decimal: str | None = None,
    record: int | None = None,
) -> SensorData:
    """Read a text, .npy or .npz file.

    Args:
        label: by default the column named label, class, target or y, or else the only one with text, or else
            the first or the last, if just one of them holds a few whole numbers.
        columns: the sensors. By default all others, but for any that holds no number or rises in equal steps.
        labelled: if False, the label may be absent, and is never guessed from numbers.
        skip, decimal, record: as for `read_homodyne`.
    """
    table = read_table(path, skip, decimal, record)
    limits.enforce("the number of columns", len(table.names), limits.MAX_SENSORS, "use fewer sensors")
    chosen = None if columns is None else [table.find(column) for column in columns]
    others = [i for i in range(len(table.names)) if i not in (chosen or ())]
    label_index = _label_column(table, others, labelled) if label is None else table.find(label)
    ignored = [] if chosen else [i for i in others if i != label_index and _is_no_sensor(table, i)]
    sensors = chosen or [i for i in others if i != label_index and i not in ignored]
    if not sensors or label_index in sensors:
        raise table.error("there must be columns for the sensors, apart from the label")

    names = [table.names[i] for i in sensors]
    unique = all(names) and len({name.casefold() for name in names}) == len(names)
    X = pd.DataFrame(np.column_stack([table.numbers(i) for i in sensors]), columns=names if unique else None)
    y = None if label_index is None else _labels(table, label_index)
    return SensorData(X, y, [table.names[i] or str(i) for i in ignored])


def _is_no_sensor(table: Table, index: int) -> bool:
    return table.is_axis(index) or table.is_text(index, share=1)


def _label_column(table: Table, candidates: list[int], required: bool) -> int | None:
    text = [i for i in candidates if table.is_text(i)]
    ends = [i for i in candidates if i in (0, len(table.names) - 1) and _holds_classes(table, i)]
    named = [
        i
        for i in candidates
        if table.names[i].casefold() in _LABEL_NAMES and (i in text or _holds_classes(table, i))
    ]
    found = named or text or (ends if required else [])
    if len(found) > 1 or (required and not found):
        raise table.error("it is not clear which column holds the labels, so give label")
    return found[0] if found else None


def _holds_classes(table: Table, index: int) -> bool:
    values = pd.to_numeric(table.columns[index], errors="coerce").dropna()
    return bool((values % 1 == 0).all()) and 0 < values.nunique() <= max(2, min(len(values) // 4, 50))


def _labels(table: Table, index: int) -> np.ndarray:
    column = table.columns[index]
    if column.dtype.kind not in "iufb":
        column = column.astype("string").str.strip().str.normalize("NFC").replace("", None)
    if column.isna().any():
        raise table.bad_cell(index, int(column.isna().argmax()), "a label")
    counts = column.map(column.value_counts())
    lone = (counts == 1) & (counts.median() >= 10)
    if lone.any():
        raise table.bad_cell(index, int(lone.argmax()), "a label that some other row has too")
    if column.dtype.kind == "f" and (column % 1 == 0).all():
        return column.to_numpy(np.int64)
    return column.to_numpy() if column.dtype.kind in "iufb" else column.to_numpy(str)
