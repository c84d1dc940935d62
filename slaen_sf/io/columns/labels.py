"""Which column of a sensor table holds the labels, and these as they were typed."""

import re
import unicodedata

import numpy as np
import pandas as pd

from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.profile import NEARLY_ALL, SAMPLE, ColumnProfile
from slaen_sf.io.tables.table import Table

MOST_CLASSES = 50
"""More whole numbers than these are rather counts, and more tables in one array rather samples."""
_ROWS_PER_CLASS = 4
"""Whole numbers repeat at least so often if they are classes. For words, twice is enough."""
_COUNTED_ROWS = 100_000
"""The classes of a longer table are counted in every so many rows."""
_COMMON_CLASS = 10
"""Among classes with so many rows, a label that occurs once is taken for a typing error."""
_WHOLE_NUMBER = re.compile(r"[+-]?(0|[1-9]\d{0,14})([.,]0+|[.,]\d+e[+-]\d+)?", re.IGNORECASE)
"""Without a leading zero, and with no more digits than a float holds."""
_LARGEST_EXACT = 1e15
_TRUTH_VALUES = {"True", "TRUE", "true", "False", "FALSE", "false"}


def label_column(columns: Columns, candidates: list[int], required: bool) -> int | None:
    """The column among `candidates` that is named as a label, or else the only one that holds classes.

    Unless a label is `required`, only its name or its words can tell, and there may be none.
    """
    profiles = [columns.profiles[index] for index in candidates]
    classes = [column for column in profiles if holds_classes(column, candidates)]
    rows = min(len(columns.table), SAMPLE.stop)
    worded = [column for column in classes if len(column.sample) < NEARLY_ALL * rows]
    is_y_a_coordinate = bool(worded) and any(heading.words == ("z",) for heading in columns.headings)

    def is_named(column: ColumnProfile) -> bool:
        if column.heading.words == ("y",):
            return column.is_text or (column in classes and not is_y_a_coordinate)
        return column.heading.is_label

    found = list(filter(is_named, profiles))
    if not found and not required:
        return worded[0].index if len(worded) == 1 else None
    found = found or _unnamed_labels(profiles, classes, worded)
    if len(found) != 1:
        indices = [column.index for column in found[:8]]
        which = f"columns {indices} could all hold" if found else "it is not clear which column holds"
        raise columns.error(f"{which} the labels, so give label")
    return found[0].index


def holds_classes(column: ColumnProfile, candidates: list[int]) -> bool:
    """Whether a column has a few values, which are text or whole numbers, and repeat."""
    is_numeric = column.table.is_numeric[column.index]
    if is_numeric and not column.is_whole:
        return False
    cells = column.cells
    count = cells.iloc[:: 1 + len(cells) // _COUNTED_ROWS].nunique()
    if count <= 1:
        count = cells.nunique()
    if count == 1 and is_numeric and column.index in (candidates[0], candidates[-1]):
        count = column.table.typed(column.index).nunique()  # 01 and 1
    most = min(len(cells) // _ROWS_PER_CLASS, MOST_CLASSES) if len(column.sample) else len(cells) // 2
    return 2 <= count <= max(3, most) and (count < len(cells) or len(cells) == 2)


def labels(table: Table, index: int) -> np.ndarray:
    """A column as labels: numbers or truth values if that merges no classes and loses no zero, else text."""
    cells = table.typed(index)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes = cells.cat.codes.to_numpy()
        classes = np.asarray(cells.cat.categories)
    else:
        codes, classes = map(np.asarray, pd.factorize(cells))
    if classes.dtype.kind not in "iufb":
        stripped = [unicodedata.normalize("NFC", str(cell).strip()) or None for cell in classes]
        merged, classes = pd.factorize(np.array(stripped, object))
        if len(classes) < len(merged):
            codes = np.append(merged, -1)[codes]  # an empty cell has the code -1
        classes = _as_numbers(classes.astype(str), table.decimal)
    if (codes < 0).any():
        raise table.bad_cell(index, int(codes.argmin()), "a label")
    counts = np.bincount(codes)
    if counts.min() == 1 and np.median(counts[codes]) >= _COMMON_CLASS:
        raise table.bad_cell(index, int((counts[codes] == 1).argmax()), "a label that some other row has too")
    if classes.dtype.kind == "f" and (np.abs(classes) < _LARGEST_EXACT).all() and not (classes % 1).any():
        classes = classes.astype(np.int64)
    return classes.take(codes)


def _unnamed_labels(
    profiles: list[ColumnProfile], classes: list[ColumnProfile], worded: list[ColumnProfile]
) -> list[ColumnProfile]:
    """The columns that may hold the labels, among those with `classes`, of which some are `worded`."""
    numeric = [
        column for column in profiles if column.scatters or (len(column.sample) and column not in worded)
    ]
    if not worded:  # whole numbers between the sensors are rather a sensor too
        return classes if len(classes) != 1 or classes[0] in (numeric[0], numeric[-1]) else []
    # Words win if all sensors are coarse, or in the last column of a file without names, as UCI's are.
    has_names = any(profiles[0].table.names)
    words_win = set(numeric) <= set(classes) if has_names else worded == profiles[-1:]
    return worded if words_win else classes


def _as_numbers(classes: np.ndarray, decimal: str) -> np.ndarray:
    """Distinct texts as truth values or whole numbers, if they are still distinct then."""
    if _TRUTH_VALUES.issuperset(classes):
        values = np.strings.lower(classes) == "true"
    elif all(map(_WHOLE_NUMBER.fullmatch, classes)):
        values = pd.to_numeric(np.strings.replace(classes, decimal, "."), errors="coerce").astype(float)
    else:
        return classes
    return values if len(set(values)) == len(values) and not (values % 1).any() else classes
