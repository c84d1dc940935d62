"""Which columns of a sensor table are sensors, and why the others are not."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from slaen_sf.io.columns.kinds import ColumnKind, may_count_dates
from slaen_sf.io.columns.labels import holds_classes, label_column
from slaen_sf.io.columns.named import AN_AXIS, Columns
from slaen_sf.io.columns.profile import ENOUGH_VALUES, NEARLY_ALL, ColumnProfile
from slaen_sf.io.tables.request import Column

_COUNT_WORDS = frozenset({"count", "counts", "adc"})
_MOST_UNMARKED_CLASSES = 10
"""Where no label is asked for, a column with more whole values than these is taken for a sensor."""


class SensorColumns(NamedTuple):
    """The columns of the sensors and of the label, and the reason for each that is left out."""

    sensors: list[int]
    label: int | None
    reasons: dict[int, str]


def sensor_columns(
    columns: Columns, label: Column | None, chosen: Sequence[Column] | None, labelled: bool, is_a_class: bool
) -> SensorColumns:
    """Sorts the columns, by the options of `read_sensors`. A table that `is_a_class` needs no label."""
    sensors = [index for column in chosen or () for index in _find_all(columns, column)]
    label_index = None if label is None else columns.find(label)
    others = sorted(set(range(len(columns.kinds))) - {*sensors, label_index})
    reasons = {index: _reason(columns, index) for index in others if columns.kinds[index].is_bookkeeping}
    others = [index for index in others if index not in reasons]

    if label is None:
        label_index = label_column(columns, others, required=labelled and not is_a_class)
        if is_a_class and label_index is not None and not columns.headings[label_index].is_label:
            if labelled and not chosen:
                raise columns.error(
                    f"the classes may be the tables, or stand in {columns.table.title(label_index)}: "
                    "give that as label, or give columns to leave it out"
                )
            label_index = None
    if not sensors:
        others = [index for index in others if index != label_index]
        reasons |= {index: "text" for index in others if _is_remark(columns.profiles[index])}
        sensors = [index for index in others if index not in reasons]
        _refuse_doubtful(columns, sensors, may_hide_label=label_index is None and not is_a_class)
    if not sensors or label_index in sensors:
        raise columns.error("there must be columns for the sensors, apart from the label")
    return SensorColumns(sensors, label_index, reasons)


def _find_all(columns: Columns, column: Column) -> list[int]:
    """One column, or all those of an array by its name."""
    names = columns.table.names
    parts = [index for index, name in enumerate(names) if name.startswith(f"{column}[")]
    return parts if len(parts) > 1 and column not in names else [columns.find(column)]


def _reason(columns: Columns, index: int) -> str:
    """Why a column that only keeps the books is left out."""
    kind = columns.kinds[index]
    if kind is ColumnKind.EMPTY:
        return "empty"
    if kind is ColumnKind.TIME:
        return "dates or times"
    return "row numbers or ids" if kind is ColumnKind.ID or columns.profiles[index].is_whole else AN_AXIS


def _is_remark(column: ColumnProfile) -> bool:
    """Whether it is text only. A column with some numbers is a sensor with bad cells."""
    return column.is_text and bool(np.isnan(column.table.values(column.index)).all())


def _refuse_doubtful(columns: Columns, sensors: list[int], may_hide_label: bool) -> None:
    """Refuses a sensor that may as well be a clock, ids or classes."""
    first_with_fractions = next((index for index in sensors if not columns.profiles[index].is_whole), None)
    for index in sensors:
        column = columns.profiles[index]
        stands_out = (
            first_with_fractions is not None and column.is_whole and len(column.sample) >= ENOUGH_VALUES
        )
        if columns.kinds[index] is ColumnKind.SORTED and column.moving_share > NEARLY_ALL:
            doubt = (
                "runs one way like a clock, but may be a sensor by which the rows are sorted: give columns"
            )
        elif stands_out and _may_be_ids(column, is_leading=index < (first_with_fractions or 0)):
            doubt = "holds whole numbers that never repeat, and may be ids or times: give columns"
        elif stands_out and may_hide_label and _may_be_classes(column, sensors):
            doubt = "holds a few whole numbers, and may be classes: give it as label, or give columns"
        else:
            continue
        raise columns.error(f"{columns.table.title(index)} {doubt}")


def _is_named_count(column: ColumnProfile) -> bool:
    return bool(column.heading.unit) or column.heading.has(_COUNT_WORDS)


def _may_be_ids(column: ColumnProfile, is_leading: bool) -> bool:
    """Whether whole numbers never repeat, and either stand before the measurements or could be dates."""
    if column.distinct < len(column.sample) or column.sample.min() < 0 or _is_named_count(column):
        return False
    return is_leading or may_count_dates(column)


def _may_be_classes(column: ColumnProfile, sensors: list[int]) -> bool:
    """Whether whole numbers are few, and stand where labels do, in the first or the last column."""
    if column.index not in (sensors[0], sensors[-1]) or _is_named_count(column):
        return False
    return column.distinct <= _MOST_UNMARKED_CLASSES and holds_classes(column, sensors)
