"""Which column of a sensor table holds the labels, and these as they were typed."""

import re
import unicodedata

import numpy as np
import pandas as pd

from slaen_sf.io.columns.headings import Heading
from slaen_sf.io.columns.named import SAMPLE, Columns
from slaen_sf.io.tables.table import Table

_LABELS = frozenset({"label", "labels", "class", "classes", "target", "y"})
_BESIDE_LABELS = frozenset({"id", "name", "true"})


def is_named_label(name: Heading) -> bool:
    return name.says(_LABELS, _BESIDE_LABELS)


def is_remark(columns: Columns, index: int) -> bool:
    """Text only. A column with some numbers is a sensor with bad cells."""
    return columns.is_text(index) and bool(np.isnan(columns.table.values(index)).all())


def label_column(columns: Columns, candidates: list[int], required: bool) -> int | None:
    """`candidates` has no ids and no dates."""
    table = columns.table
    ends = candidates[:1] + candidates[-1:]
    classes = [i for i in candidates if i not in columns.noisy and _holds_classes(columns, i, i in ends)]
    text = [i for i in classes if len(columns.sample(i)) < 0.9 * min(len(table), SAMPLE.stop)]
    is_y_an_axis = any(name.words == ("z",) for name in columns.headings) and bool(text)
    found = [
        i
        for i in candidates
        if is_named_label(name := columns.headings[i])
        and (name.words != ("y",) or columns.is_text(i) or (i in classes and not is_y_an_axis))
    ]
    if not found and not required:
        return text[0] if len(text) == 1 else None
    if not found:
        # Without names, as in the UCI archive, or among sensors that are all coarse, text marks the label.
        numbers = [i for i in candidates if i in columns.noisy or (len(columns.sample(i)) and i not in text)]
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
    cells = table.typed(index)
    if isinstance(cells.dtype, pd.CategoricalDtype):
        codes, classes = cells.cat.codes.to_numpy(), np.asarray(cells.cat.categories)
    else:
        codes, classes = map(np.asarray, pd.factorize(cells))
    if classes.dtype.kind not in "iufb":
        stripped = [unicodedata.normalize("NFC", str(cell).strip()) or None for cell in classes]
        merged, classes = pd.factorize(np.array(stripped, object))
        if len(classes) < len(merged):
            codes = np.append(merged, -1)[codes]
        classes = _as_numbers(classes.astype(str), table.decimal)
    if (codes < 0).any():
        raise table.bad_cell(index, int(codes.argmin()), "a label")
    counts = np.bincount(codes)
    if counts.min() == 1 and np.median(counts[codes]) >= 10:
        raise table.bad_cell(index, int((counts[codes] == 1).argmax()), "a label that some other row has too")
    if classes.dtype.kind == "f" and (np.abs(classes) < 1e15).all() and not (classes % 1).any():
        classes = classes.astype(np.int64)
    return classes.take(codes)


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
    cells, values = columns.table.cells(index), columns.sample(index)
    if cells.dtype.kind in "iuf" and (values % 1).any():
        return False
    most = len(cells) // 2 if not len(values) else min(len(cells) // 4, 50)
    count = cells.iloc[:: 1 + len(cells) // 100_000].nunique()
    count = count if count > 1 else cells.nunique()
    if count == 1 and cells.dtype.kind in "iuf" and is_outer:
        count = columns.table.typed(index).nunique()  # 01 and 1
    return 2 <= count <= max(3, most) and count < len(cells) + (len(cells) == 2)
