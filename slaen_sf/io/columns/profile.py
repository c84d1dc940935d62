"""What a column's values look like, whatever its name. Each fact is computed once, when first needed."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import Heading, heading
from slaen_sf.io.tables.table import Mask, Table

SAMPLE = slice(10_000)
"""The rows that tell what a column is."""
ENOUGH_VALUES = 20
"""Fewer values show no pattern but their order."""
NEARLY_ALL = 0.9
"""The share of values that a pattern must hold for. The rest allows for gaps, restarts and bad cells."""
_GLANCE = slice(100)
"""The rows that are looked at in all columns at once."""
_TEXT_SAMPLE = slice(200)
_STEP_TOLERANCE = 0.05
"""Even steps differ by up to this share, once their values are rounded for a file."""
_TICK_TOLERANCE = 0.01
"""The same for a clock that has gaps, where only a close match tells."""
_CHANCE_OF_ORDER = 1e-4
"""How often some measured column of a table may be taken for an axis, because it happens to be in order."""
_LARGEST = 1e300
"""Differences of larger values could overflow."""
_DECORATED = re.compile(
    r"[^\w\s#]{0,2}\s?\d+([.,'\s]\d{3})*([.,]\d+)?((e|d|\*\^)[+-]?\d+)?([+-][\d.e+-]+[ij])?\s?[^\d\s]{0,6}",
    re.IGNORECASE,
)
"""A number with a unit, a stray sign or in another notation, which is a bad cell and no remark."""


@dataclass(eq=False)
class ColumnProfile:
    """One column of a table.

    Attributes:
        scatters: whether its first rows hold fractions that go up and down. That settles most columns of a
            wide table, with no further look at them.
    """

    table: Table
    index: int
    heading: Heading
    scatters: bool

    @property
    def cells(self) -> pd.Series:
        return self.table.cells(self.index)

    @cached_property
    def sample(self) -> Floats:
        """The finite numbers among the first rows."""
        values = self.table.values(self.index, SAMPLE)
        return values[np.isfinite(values)]

    @cached_property
    def distinct(self) -> int:
        """The number of different values in the sample."""
        return len(np.unique(self.sample))

    @cached_property
    def is_empty(self) -> bool:
        return not self.scatters and not len(self.sample) and bool(self.cells.isna().all())

    @cached_property
    def has_words(self) -> bool:
        """Whether half or more of the cells that are filled hold no plain number."""
        if self.table.is_numeric[self.index]:
            return False
        cells = self.cells.iloc[SAMPLE]
        numbers = len(self.sample)
        return bool(2 * numbers <= cells.count() and 2 * numbers <= (~are_padding(cells)).sum())

    @cached_property
    def is_text(self) -> bool:
        """Whether it has words, and these are not mostly numbers with a unit or the like."""
        return self.has_words and not self.mostly_match(_DECORATED.fullmatch)

    @cached_property
    def is_whole(self) -> bool:
        """Whether no number in the sample has a fraction."""
        return not self.scatters and not (self.sample % 1).any()

    @cached_property
    def is_constant(self) -> bool:
        """Whether it holds one number in all rows, and these are too many for that to be chance."""
        if 2 * len(self.sample) < ENOUGH_VALUES or self.steps.any():
            return False
        return bool((self.table.values(self.index) == self.sample[0]).all())

    @cached_property
    def steps(self) -> Floats:
        """The differences between neighbours in the sample."""
        return np.diff(self.sample.clip(-_LARGEST, _LARGEST))

    @cached_property
    def rising_share(self) -> float:
        """The share of the steps that go up."""
        return np.count_nonzero(self.steps > 0) / max(len(self.steps), 1)

    @cached_property
    def moving_share(self) -> float:
        """The share of the steps that are not 0."""
        return np.count_nonzero(self.steps) / max(len(self.steps), 1)

    @cached_property
    def runs_one_way(self) -> bool:
        """Whether 3 values or more rise and never fall, or fall and never rise."""
        return len(self.steps) > 1 and bool((self.steps.max() > 0) != (self.steps.min() < 0))

    @cached_property
    def is_evenly_spaced(self) -> bool:
        return self.runs_one_way and are_even(self.steps)

    @cached_property
    def ticks(self) -> bool:
        """Whether nearly all steps are the same, as a clock's are even with gaps and restarts."""
        if len(self.steps) < ENOUGH_VALUES:
            return False
        tick = np.median(self.steps)
        return bool(np.mean(np.abs(self.steps - tick) < _TICK_TOLERANCE * tick) > NEARLY_ALL)

    @property
    def order_tells(self) -> bool:
        """Whether the chance 1 / n! of finding its n values in order is negligible."""
        return math.lgamma(len(self.sample) + 1) > math.log(len(self.table.names) / _CHANCE_OF_ORDER)

    def mostly_match(self, matches: Callable[[str], object]) -> bool:
        """Whether most of the first cells that are not empty match, as text."""
        filled = [str(cell).strip() for cell in self.cells.iloc[_TEXT_SAMPLE].dropna()]
        return 2 * sum(bool(matches(cell)) for cell in filled) > len(filled)


def profile_columns(table: Table) -> list[ColumnProfile]:
    """A profile for each column."""
    # In an array's name, a slash follows its group and marks no unit.
    names = table.names if table.reread else [name.rpartition("/")[2] for name in table.names]
    columns = zip(names, table.units, _scatter(table).tolist(), strict=True)
    return [
        ColumnProfile(table, index, heading(name, unit), scatters)
        for index, (name, unit, scatters) in enumerate(columns)
    ]


def are_even(steps: Floats) -> bool:
    """Whether the steps are all alike, and not 0."""
    return bool(len(steps) and steps[0] and np.ptp(steps) <= _STEP_TOLERANCE * abs(steps[0]))


def are_padding(cells: pd.Series) -> pd.Series:
    """Which cells hold what programs write below a column that ends early."""
    return cells.isna() | cells.astype(str).str.strip().str.lower().isin(["", "nan", "na", "--"])


def _scatter(table: Table) -> Mask:
    """`ColumnProfile.scatters` for all columns at once."""
    scatters = np.zeros(len(table.names), bool)
    numeric = np.flatnonzero(table.is_numeric).tolist()
    if numeric and len(table) > 1:
        values = table.matrix(numeric, _GLANCE)
        rising = (values[1:] > values[:-1]).mean(0)
        falling = (values[1:] < values[:-1]).mean(0)
        has_fractions = (values != np.rint(values)).any(0) & np.isfinite(values).all(0)
        scatters[numeric] = has_fractions & (np.minimum(rising, falling) > 1 - NEARLY_ALL)
    return scatters
