"""What kind of column each one is, by one ordered table of rules that serves all readers."""

import re
from collections.abc import Callable
from enum import Enum, auto

import numpy as np

from slaen_sf.io.columns.headings import Heading
from slaen_sf.io.columns.profile import ENOUGH_VALUES, NEARLY_ALL, ColumnProfile
from slaen_sf.io.units import base_of


class ColumnKind(Enum):
    """What a column holds, before a reader gives it a role."""

    EMPTY = auto()
    LABEL = auto()
    """Classes, by its name."""
    TIME = auto()
    """Dates or times."""
    AXIS = auto()
    """A count or a sweep that runs once through the file."""
    SWEEPS = auto()
    """A count or a sweep that starts again: the rows of several runs, or repeated scans of an angle."""
    ID = auto()
    """Names or numbers of samples, in any order."""
    TEXT = auto()
    SORTED = auto()
    """An uneven clock, or a measurement by which the rows are sorted."""
    CONSTANT = auto()
    MEASUREMENT = auto()

    @property
    def orders_rows(self) -> bool:
        """Whether a trace could be plotted against it. Noise is never sorted."""
        return self in (ColumnKind.TIME, ColumnKind.AXIS, ColumnKind.SORTED)

    @property
    def is_bookkeeping(self) -> bool:
        """Whether it is surely neither a sensor nor a label."""
        return self in (ColumnKind.EMPTY, ColumnKind.TIME, ColumnKind.AXIS, ColumnKind.SWEEPS, ColumnKind.ID)


_STAMP_WORDS = frozenset(
    {"zeit", "timestamp", "timestamps", "stamp", "date", "datum", "datetime", "epoch", "utc", "mjd"}
)
"""These tell even within a longer name. "Time" does not, since a rise time is a measurement."""
_TIME_WORDS = frozenset({"time", "times"})
_BESIDE_TIME = frozenset(
    {"elapsed", "unix", "local", "relative", "rel", "abs", "start", "end", "and", "of", "day", "s"}
)
_CALENDAR_WORDS = frozenset({"year", "month", "day", "hour", "minute", "second"})
_COUNTER_WORDS = frozenset({
    "index", "idx", "no", "nr", "num", "number", "row", "sample", "shot", "run", "trial", "serial", "obs",
    "subject", "patient", "session", "batch", "fold", "repeat", "repetition",
})  # fmt: skip
_ID_WORDS = frozenset({"id", "uid", "uuid", *(f"{word}id" for word in _COUNTER_WORDS)})
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}|\d{{1,2}}:\d\d|\d[ .-]*{_MONTH}[ ,-]*\d|\b{_MONTH}[ -]\d"
    r"|^\d{4}-\d\d$|\d{8}[T_]\d{4}",
    re.IGNORECASE,
)
_DATE_RANGES = (30_000, 60_000), (693_000, 770_000), (19_000_101, 21_001_231), (2.4e6, 2.5e6), (6e8, 1e19)
"""Dates as Excel, MATLAB, yyyymmdd, astronomers and Unix count them."""
_SURE_REPEATS = 10
"""Where random numbers would repeat so often, those that never do were dealt out, but for once in 20,000."""


def may_count_dates(column: ColumnProfile) -> bool:
    """Whether the values all lie where some program counts the dates of our time."""
    return any(low <= column.sample.min() and column.sample.max() <= high for low, high in _DATE_RANGES)


def _is_in_seconds(heading: Heading) -> bool:
    """Capitals may be siemens."""
    return heading.unit.islower() and base_of(heading.unit) == "s"


def _is_named_time(column: ColumnProfile) -> bool:
    heading = column.heading
    if heading.name == "t":
        return _is_in_seconds(heading)
    return heading.has(_STAMP_WORDS) or heading.says(_TIME_WORDS, _BESIDE_TIME)


def _is_named_id(column: ColumnProfile) -> bool:
    heading = column.heading
    if heading.name == "NO":  # which is a gas
        return False
    words = [word for word in heading.words if not word.isdecimal()]
    is_number = words[:1] == ["unnamed"] or words[-1:] in (["no"], ["nr"]) or heading.name == "#"
    return is_number or heading.has(_ID_WORDS) or heading.says(_COUNTER_WORDS)


def _holds_dates(column: ColumnProfile) -> bool:
    return column.has_words and (column.cells.dtype.kind in "mM" or column.mostly_match(_DATE.search))


def _is_clock(column: ColumnProfile) -> bool:
    """Whether it runs one way, and either its name or its size suggests a time."""
    heading = column.heading
    if not column.runs_one_way:
        return False
    if heading.has(_TIME_WORDS) or heading.name == "t" or _is_in_seconds(heading):
        return True
    return not heading.unit and column.order_tells and may_count_dates(column)


def _is_axis(column: ColumnProfile) -> bool:
    """Whether it runs one way in even or whole steps, with any gaps. As the first column, 4 rows show it."""
    if column.is_evenly_spaced and column.index == 0 and len(column.sample) > 3:
        return True
    counts_on = column.is_whole and column.moving_share > NEARLY_ALL
    return (
        column.runs_one_way and column.order_tells and (counts_on or column.is_evenly_spaced or column.ticks)
    )


def _starts_again(column: ColumnProfile) -> bool:
    """Whether it rises but for its restarts. A few whole numbers that take turns are rather classes."""
    if column.is_whole:
        return column.rising_share > NEARLY_ALL and column.distinct > ENOUGH_VALUES
    return column.ticks


def _is_shuffled_count(column: ColumnProfile) -> bool:
    """Whether whole numbers never repeat though measured ones would, or are pandas' nameless index."""
    count = len(column.sample)
    if not column.is_whole or count < 3:
        return False
    names = column.table.names
    never_repeats = column.distinct == count
    if not names[column.index] and len(names) > 1 and names.count("") == 1:
        return never_repeats or (column.index == 0 and column.distinct > ENOUGH_VALUES)
    return never_repeats and count**2 / 2 > _SURE_REPEATS * float(np.ptp(column.sample))


RULES: list[tuple[ColumnKind, Callable[[ColumnProfile], bool]]] = [
    (ColumnKind.EMPTY, lambda column: column.is_empty),
    # Names that leave no doubt. A column y may be a label, a coordinate or a quadrature.
    (ColumnKind.LABEL, lambda column: column.heading.is_label and column.heading.words != ("y",)),
    (ColumnKind.TIME, _is_named_time),
    (ColumnKind.MEASUREMENT, lambda column: column.scatters),
    # Words. Those that are numbers with a unit make a measurement with bad cells, which a reader reports.
    (ColumnKind.TIME, _holds_dates),
    (ColumnKind.ID, lambda column: column.has_words and _is_named_id(column)),
    (ColumnKind.TEXT, lambda column: column.is_text),
    (ColumnKind.MEASUREMENT, lambda column: column.has_words),
    # Numbers that keep the books.
    (ColumnKind.TIME, lambda column: column.is_whole and column.heading.says(_CALENDAR_WORDS)),
    (ColumnKind.TIME, _is_clock),
    (ColumnKind.AXIS, lambda column: column.is_whole and column.heading.words == ("index",)),
    (ColumnKind.AXIS, _is_axis),
    (ColumnKind.ID, lambda column: column.is_whole and _is_named_id(column)),
    (ColumnKind.SWEEPS, _starts_again),
    (ColumnKind.ID, _is_shuffled_count),
    # Numbers that may be measured or not. Classes in order move in fewer than half of their steps.
    (
        ColumnKind.SORTED,
        lambda column: column.runs_one_way and column.order_tells and column.moving_share > 1 / 2,
    ),
    (ColumnKind.CONSTANT, lambda column: column.is_constant),
]
"""The first rule that holds gives the kind. If none does, the column is a measurement."""


def kind_of(column: ColumnProfile) -> ColumnKind:
    """The kind of a column, by `RULES`."""
    for kind, holds in RULES:
        if holds(column):
            return kind
    return ColumnKind.MEASUREMENT
