"""Which columns of a sensor table hold labels, and which only number or date its rows."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import BESIDE_TIME, SAMPLE, TIME_WORDS, Columns
from slaen_sf.io.tables.table import Table

_LABELS = frozenset({"label", "labels", "class", "classes", "target", "y"})
_COUNTERS = frozenset({
    "index", "idx", "no", "nr", "num", "number", "n", "row", "sample", "shot", "run", "trial", "serial",
    "obs", "subject", "patient", "session", "batch",
})  # fmt: skip
_CALENDAR = frozenset({"year", "month", "day", "hour", "minute", "second"})
_BESIDE_LABELS = frozenset({"id", "name", "true"})
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d{{1,2}}:\d\d|\d[ .-]*{_MONTH}[ ,-]*\d|\b{_MONTH}[ -]\d"
    r"|^\d{4}-\d\d$|\d{8}[T_]\d{4}",
    re.IGNORECASE,
)
_CLOCKS = (30_000, 60_000), (693_000, 770_000), (19_000_101, 21_001_231), (2.4e6, 2.5e6), (6e8, 1e19)
"""Dates as Excel, MATLAB, yyyymmdd, astronomers and Unix count them."""
_TIMES, _IDS = "dates or times", "row numbers or ids"


def bookkeeping(columns: Columns, index: int, ask: bool) -> str | None:
    """What the column is, if it is neither a sensor nor a label. With `ask`, a doubtful one is refused."""
    name, cells, values = columns.headings[index], columns.table.columns[index], columns.sample(index)
    if not len(values) and cells.isna().all():
        return "empty"
    is_text = cells.dtype.kind not in "iuf" and 2 * len(values) < cells.iloc[SAMPLE].count()
    if name.says(TIME_WORDS, BESIDE_TIME) or (TIME_WORDS - {"time", "times", "ts"}).intersection(name.words):
        return _TIMES
    if is_text and (cells.dtype.kind in "mM" or columns.share(index, _DATE.search) > 0.5):
        return _TIMES
    if name.says(_LABELS, _BESIDE_LABELS) and name.words != ("y",):
        return None
    if is_text or not (values % 1).any():
        is_counter = name.says(_COUNTERS) or name.words[:1] == ("unnamed",) or name.name == "#"
        if is_counter or name.words[-1:] in (("id",), ("uid",), ("uuid",)):
            return _IDS
        if name.says(_CALENDAR) and not is_text:
            return _TIMES
    return None if is_text or len(values) < 3 else _by_order(columns, index, values, ask)


def _by_order(columns: Columns, index: int, values: Floats, ask: bool) -> str | None:
    name, names = columns.headings[index], columns.table.names
    steps, is_whole = np.diff(values.clip(-1e300, 1e300)), not (values % 1).any()
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    is_monotonic = bool(rises) != bool(falls)
    is_strict = max(rises, falls) == len(steps)
    # In a short and wide table, some sensor is in order by chance.
    is_telling = math.lgamma(len(values) + 1) > math.log(1e4 * len(names))
    if is_monotonic and ("time" in name.words or name.name == "t" or name.unit in ("s", "ms")):
        return _TIMES
    is_clock = is_monotonic and any(low <= values.min() and values.max() <= high for low, high in _CLOCKS)
    if is_clock and is_telling and not name.unit:
        return _TIMES
    if (
        is_strict
        and (is_telling or (index == 0 and len(steps) > 2))
        and np.ptp(steps) <= 0.05 * abs(steps[0])
    ):
        return _IDS if is_whole else "a time or an axis"
    if not is_whole:
        if ask and is_monotonic and is_telling and max(rises, falls) > 0.9 * len(steps):
            raise columns.error(
                f"{columns.table.title(index)} runs one way like a clock, but may be a sensor by which the "
                "rows are sorted: give columns"
            )
        return None
    distinct = len(np.unique(values))
    counts_on = (is_strict and is_telling) or (distinct > 20 and rises > 0.9 * len(steps))  # it may restart
    is_nameless = not names[index] and len(names) > 1 and names.count("") == 1  # as pandas writes its index
    # So many whole numbers in so small a range would repeat, if they were measured.
    is_shuffled = distinct == len(values) and (is_nameless or len(values) ** 2 > 20 * np.ptp(values))
    return _IDS if counts_on or is_shuffled or (is_nameless and index == 0 and distinct > 20) else None


def is_remark(columns: Columns, index: int) -> bool:
    """Text only. A column with some numbers is a sensor with bad cells."""
    return columns.is_text(index) and bool(np.isnan(columns.table.values(index)).all())


def label_column(columns: Columns, candidates: list[int], required: bool) -> int | None:
    """`candidates` has no ids and no dates."""
    table = columns.table
    classes = [i for i in candidates if _holds_classes(columns, i, i in (candidates[0], candidates[-1]))]
    text = [i for i in classes if len(columns.sample(i)) < 0.9 * min(len(table), SAMPLE.stop)]
    found = [
        i
        for i in candidates
        if columns.headings[i].says(_LABELS, _BESIDE_LABELS)
        and (i in classes or columns.is_text(i) or (columns.headings[i].words != ("y",)))
    ]
    if not found and not required:
        return text[0] if len(text) == 1 else None
    if not found:
        # Without names, as in the UCI archive, or among sensors that are all coarse, text marks the label.
        numbers = [i for i in candidates if len(columns.sample(i)) and i not in text]
        text_tells = text == candidates[-1:] if not any(table.names) else set(numbers) <= set(classes)
        found = text if text and text_tells else classes
        if len(found) == 1 and not text and found[0] not in (numbers[0], numbers[-1]):
            found = []
    if len(found) != 1:
        which = f"columns {found[:8]} could all hold" if found else "it is not clear which column holds"
        raise columns.error(f"{which} the labels, so give label")
    return found[0]


def labels(table: Table, index: int) -> np.ndarray:
    """Numbers or truth values if that merges no classes and loses no leading zero, and else text."""
    codes, found = pd.factorize(np.asarray(table.typed(index)))
    classes = np.asarray(found)
    if classes.dtype.kind not in "iufb":
        stripped = [unicodedata.normalize("NFC", str(cell).strip()) or None for cell in classes]
        merged, classes = pd.factorize(np.array(stripped, object))
        codes, classes = np.append(merged, -1)[codes], _as_numbers(classes.astype(str), table.decimal)
    if (codes < 0).any():
        raise table.bad_cell(index, int(codes.argmin()), "a label")
    counts = np.bincount(codes)
    if counts.min() == 1 and np.median(counts[codes]) >= 10:
        raise table.bad_cell(index, int((counts[codes] == 1).argmax()), "a label that some other row has too")
    if classes.dtype.kind == "f" and (np.abs(classes) < 1e15).all() and not (classes % 1).any():
        classes = classes.astype(np.int64)
    return classes[codes]


def _as_numbers(classes: np.ndarray, decimal: str) -> np.ndarray:
    if all(cell in ("True", "TRUE", "true", "False", "FALSE", "false") for cell in classes):
        values = np.strings.lower(classes) == "true"
    elif all(
        re.fullmatch(r"[+-]?(0|[1-9]\d{0,14})([.,]0+|[.,]\d+e[+-]\d+)?", cell, re.I) for cell in classes
    ):
        values = np.strings.replace(classes, decimal, ".") if len(classes) else classes
        values = pd.to_numeric(values, errors="coerce").astype(float)
    else:
        return classes
    return values if len(set(values)) == len(values) and not (values % 1).any() else classes


def _holds_classes(columns: Columns, index: int, is_outer: bool) -> bool:
    """A few values, which are text or whole numbers, and repeat."""
    cells, values = columns.table.columns[index], columns.sample(index)
    if cells.dtype.kind in "iuf" and (values % 1).any():
        return False
    most = len(cells) // 2 if not len(values) else min(len(cells) // 4, 50)
    count = cells.iloc[:: 1 + len(cells) // 100_000].nunique()
    count = count if count > 1 else cells.nunique()
    if count == 1 and cells.dtype.kind in "iuf" and is_outer:
        count = columns.table.typed(index).nunique()  # 01 and 1
    return 2 <= count <= max(3, most) and count < len(cells) + (len(cells) == 2)
