"""The columns of a sensor table that only number or date its rows."""

import math
import re

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import Heading
from slaen_sf.io.columns.labels import is_named_label
from slaen_sf.io.columns.named import BESIDE_TIME, SAMPLE, TIME_WORDS, Columns
from slaen_sf.io.columns.patterns import are_even, steps_of
from slaen_sf.io.units import unit_of

_COUNTERS = frozenset({
    "index", "idx", "no", "nr", "num", "number", "row", "sample", "shot", "run", "trial", "serial", "obs",
    "subject", "patient", "session", "batch", "fold", "repeat", "repetition",
})  # fmt: skip
_STAMP_WORDS = TIME_WORDS - {"time", "times"}
"""These tell even within a longer name, where a rise time is a measurement."""
_CALENDAR = frozenset({"year", "month", "day", "hour", "minute", "second"})
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d{{1,2}}:\d\d|\d[ .-]*{_MONTH}[ ,-]*\d|\b{_MONTH}[ -]\d"
    r"|^\d{4}-\d\d$|\d{8}[T_]\d{4}",
    re.IGNORECASE,
)
_CLOCKS = (30_000, 60_000), (693_000, 770_000), (19_000_101, 21_001_231), (2.4e6, 2.5e6), (6e8, 1e19)
"""Dates as Excel, MATLAB, yyyymmdd, astronomers and Unix count them."""
_TIMES, _IDS = "dates or times", "row numbers or ids"


def bookkeeping(columns: Columns, index: int) -> str | None:
    """What the column is, if it is surely neither a sensor nor a label."""
    name = columns.headings[index]
    if index in columns.noisy:
        return _TIMES if _is_named_time(name) else None
    cells, values = columns.table.cells(index), columns.sample(index)
    if not len(values) and cells.isna().all():
        return "empty"
    if is_named_label(name) and name.words != ("y",):
        return None
    if _is_named_time(name):
        return _TIMES
    if cells.dtype.kind not in "iuf" and 2 * len(values) < cells.iloc[SAMPLE].count():  # text
        if cells.dtype.kind in "mM" or columns.share(index, _DATE.search) > 0.5:
            return _TIMES
        return _IDS if _is_named_id(name) else None
    is_whole = not (values % 1).any()
    if is_whole and _is_named_id(name):
        return _IDS
    if is_whole and name.says(_CALENDAR):
        return _TIMES
    if len(values) < 3:
        return None
    if _is_clock(columns, index, values):
        return _TIMES
    steps = steps_of(values)
    if are_even(steps) and (_order_tells(columns, values) or (index == 0 and len(steps) > 2)):
        return _IDS if is_whole else "a time or an axis"
    if not is_whole and _restarts(steps):
        return "a time or an axis"
    return _IDS if is_whole and _numbers_rows(columns, index, values) else None


def refuse_doubtful(columns: Columns, sensors: list[int]) -> None:
    """Those that may be sensors, but may as well be ids or times."""
    measured = next((i for i in sensors[:100] if (columns.sample(i) % 1).any()), None)
    for index in (i for i in sensors if i not in columns.noisy):
        name, values = columns.headings[index], columns.sample(index)
        if not _order_tells(columns, values):
            continue
        is_whole, steps = not (values % 1).any(), steps_of(values)
        is_unique = is_whole and len(values) >= 20 and len(np.unique(values)) == len(values)
        is_count = name.unit or values.min() < 0 or {"count", "counts", "adc"}.intersection(name.words)
        if not is_whole and _run_one_way(steps) and np.count_nonzero(steps) > 0.9 * len(steps):
            doubt = "runs one way like a clock, but may be a sensor by which the rows are sorted"
        elif is_unique and measured is not None and not is_count and (index < measured or _are_dates(values)):
            doubt = "holds whole numbers that never repeat, and may be ids or times"
        else:
            continue
        raise columns.error(f"{columns.table.title(index)} {doubt}: give columns")


def _is_named_time(name: Heading) -> bool:
    if TIME_WORDS.isdisjoint(name.words):
        return name.name == "t" and _is_in_seconds(name)
    return name.says(TIME_WORDS, BESIDE_TIME) or not _STAMP_WORDS.isdisjoint(name.words)


def _is_in_seconds(name: Heading) -> bool:
    """Capitals may be siemens."""
    return name.unit.islower() and (unit := unit_of(name.unit)) is not None and unit.base == "s"


def _restarts(steps: Floats) -> bool:
    """As the clock does in runs that were appended."""
    tick = np.median(steps)
    return bool(len(steps) >= 20 and np.mean(np.abs(steps - tick) < 0.01 * tick) > 0.9)


def _is_named_id(name: Heading) -> bool:
    words = [word for word in name.words if not word.isdecimal()]
    has_id = any(
        word in ("id", "uid", "uuid") or word.removesuffix("id") in _COUNTERS - {word} for word in words
    )
    is_number = words[:1] == ["unnamed"] or words[-1:] in (["no"], ["nr"]) or name.name == "#"
    return (has_id or is_number or name.says(_COUNTERS)) and name.name != "NO"  # which is a gas


def _order_tells(columns: Columns, values: Floats) -> bool:
    """In a short and wide table, some sensor is in order by chance."""
    return math.lgamma(len(values) + 1) > math.log(1e4 * len(columns.headings))


def _run_one_way(steps: Floats) -> bool:
    return bool(len(steps) and (steps.max() > 0) != (steps.min() < 0))


def _are_dates(values: Floats) -> bool:
    return any(low <= values.min() and values.max() <= high for low, high in _CLOCKS)


def _is_clock(columns: Columns, index: int, values: Floats) -> bool:
    name = columns.headings[index]
    if not _run_one_way(steps_of(values)):
        return False
    if "time" in name.words or name.name == "t" or _is_in_seconds(name):
        return True
    return not name.unit and _are_dates(values) and _order_tells(columns, values)


def _numbers_rows(columns: Columns, index: int, values: Floats) -> bool:
    """Whether whole numbers count on, perhaps with gaps or restarts, or are a count that was shuffled."""
    steps, distinct, names = steps_of(values), len(np.unique(values)), columns.table.names
    if steps.all() and _run_one_way(steps) and _order_tells(columns, values):
        return True
    is_nameless = not names[index] and len(names) > 1 and names.count("") == 1  # as pandas writes its index
    if distinct > 20 and (np.mean(steps > 0) > 0.9 or (is_nameless and index == 0)):
        return True
    # So many whole numbers in so small a range would repeat, if they were measured.
    return distinct == len(values) and (is_nameless or len(values) ** 2 > 20 * float(np.ptp(values)))
