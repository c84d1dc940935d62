"""A table of cells, whatever kind of file it came from."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.io.reading import few
from slaen_sf.io.units import plain

type Column = int | str
"""A name in any case, or a position counted from 0, or from -1 backwards."""


class Request(NamedTuple):
    """What the caller knows about a file. The first four are the readers' options."""

    skip: int = 0
    decimal: str | None = None
    header: bool | None = None
    record: int | str | None = None
    columns: Sequence[Column] = ()
    """Those that were asked for, which choose among a file's arrays."""
    of_shots: bool = False
    """Shots far outnumber columns, so a wide and short table lies on its side."""
    traces: int = 0
    """How many there are, if a list of angles tells."""
    apart: Sequence[Column] = ()
    """Arrays such as the vacuum, which are read on their own if they do not fit beside the others."""

    def lies_sideways(self, rows: int, width: int) -> bool:
        is_flat = rows <= 2 or (self.of_shots and (width >= 10 * rows or rows == self.traces))
        return width > rows and is_flat and width != self.traces


class SeveralTables(ValueError):
    stacked: tuple[int, ...] = ()
    """The shape of the file's only array, if the tables are its slices."""


def pick(record: int | str | None, kind: str, choices: Mapping[str, str]) -> str:
    """The name that `record` gives, or the one at that position. `choices` has a remark for each name."""
    names = list(choices)
    matches = [name for name in names if name == record] or [
        name for name in names if name.casefold() == str(record).casefold()
    ]
    if matches or (record is None and len(names) == 1):
        return (matches or names)[0]
    if str(record).isdecimal() and int(str(record)) < len(names):
        return names[int(str(record))]
    listed = menu(choices)
    if record is None and names:
        raise SeveralTables(f"it holds {len(names)} {kind}, so give record as one of: {listed}")
    raise ValueError(
        f"record must be one of its {kind} ({listed}), got {record!r}" if names else "it is empty"
    )


def menu(choices: Mapping[str, str]) -> str:
    return ", ".join(few([f"{name!r}{remark}" for name, remark in choices.items()], 40))


def enforce_width(columns: int) -> None:
    limits.enforce("the number of columns", columns, limits.MAX_SENSORS + 100, "use fewer")


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame
    """Its columns are numbered from 0, and its index is each row's place in the file."""
    names: list[str]
    units: list[str]
    """As a row of units, or an array's attributes, give them."""
    source: str = ""
    counted_in: str = "line"
    preamble: Sequence[str] = ()
    left_out: Sequence[str] = ()
    decimal: str = "."
    reread: Callable[[int], pd.Series] | None = field(default=None, repr=False)
    """A column of a text file, as it was typed."""

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def places(self) -> pd.Index:
        return self.frame.index

    @cached_property
    def is_numeric(self) -> list[bool]:
        """For each column, whether all its cells are numbers or empty."""
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    def cells(self, index: int) -> pd.Series:
        return self.frame[index]

    def values(self, index: int, rows: slice = slice(None)) -> Floats:
        """NaN where a cell holds no number."""
        if self.is_numeric[index]:
            return self.cells(index).to_numpy()[rows].astype(float, copy=False)
        column = self.cells(index).iloc[rows]
        if column.dtype.kind != "O":  # dates and truth values
            return np.full(len(column), np.nan)
        if column.dtype != "category" and self.decimal == "." and not isinstance(column.iloc[0], bool):
            with suppress(ValueError, TypeError):  # quick, once a footer or the bad cells are left out
                return pd.to_numeric(column).to_numpy(float)
        codes, cells = pd.factorize(column)
        marks = str.maketrans(",.", ".?") if self.decimal == "," else {}
        # pandas reads a long file in pieces, so a column with one bad cell holds both numbers and text.
        cells = [
            cell if type(cell) in (int, float) else plain(str(cell)).strip().translate(marks)
            for cell in cells.tolist()
        ]
        return np.append(pd.to_numeric(np.array(cells, object), errors="coerce"), np.nan)[codes]

    def matrix(self, indices: Sequence[int], rows: slice = slice(None)) -> Floats:
        """Of shape (rows, indices), for many numeric columns at once."""
        is_run = list(indices) == list(range(indices[0], indices[-1] + 1))  # which needs no copy
        chosen = self.frame.iloc[:, slice(indices[0], indices[-1] + 1) if is_run else indices]
        return chosen.iloc[rows].to_numpy(float)

    def numbers(self, index: int, finite: bool = True) -> Floats:
        values = self.values(index)
        bad = ~np.isfinite(values) if finite else np.isnan(values)
        if bad.any():
            error = self.bad_cell(index, int(bad.argmax()), "a finite number" if finite else "a number")
            if self.reread and 1 < bad.sum() == bad[:50].sum() < len(bad) / 4:
                error = ValueError(f"{error}. If an instrument's header reaches below that line, give skip")
            raise error
        values.flags.writeable = True  # pandas hands out a read-only view of what is now the caller's alone
        return values

    def many_numbers(self, indices: Sequence[int]) -> Floats:
        """As `numbers`, of shape (rows, indices)."""
        if all(self.is_numeric[i] for i in indices) and np.isfinite(values := self.matrix(indices)).all():
            values.flags.writeable = True
            return values
        return np.stack([self.numbers(i) for i in indices]).T

    def typed(self, index: int) -> pd.Series:
        """The cells as text, in which 01 is not 1. An array's values keep their type."""
        column = self.cells(index)
        if self.reread is None or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            return column
        return self.reread(index).loc[column.index]

    def without(self, rows: NDArray[np.bool_], reason: str) -> Table:
        if not rows.any():
            return self
        if rows.all():
            raise self.error(f"no row is left without those {reason}")
        kept = self.frame[~rows]
        for index in kept.select_dtypes("category"):
            kept[index] = kept[index].cat.remove_unused_categories()
        return copy.replace(self, frame=kept, left_out=[*self.left_out, f"{self.place(rows)} {reason}"])

    def place(self, rows: NDArray[np.bool_]) -> str:
        return listed(self.counted_in, self.places[rows])

    def title(self, index: int) -> str:
        return f"column {self.names[index]!r}" if self.names[index] else f"column {index}"

    def error(self, problem: str) -> ValueError:
        columns = few([f"{i} {name!r}" if name else i for i, name in enumerate(self.names)])
        return ValueError(f"{self.source}: {problem}. Its columns are: {', '.join(columns)}")

    def bad_cell(self, index: int, row: int, wanted: str) -> ValueError:
        cell = self.cells(index).iloc[row]
        found = "nothing" if pd.isna(cell) and self.reread else repr(str(cell))
        place = f"{self.counted_in} {self.places[row]}"
        return ValueError(f"{self.source}, {place}: {self.title(index)} must hold {wanted}, got {found}")


def listed(noun: str, numbers: Sequence[int]) -> str:
    if len(numbers) == 1:
        return f"{noun} {numbers[0]}"
    return f"{len(numbers):,} {noun}s ({', '.join(few(numbers))})"
