"""A table of cells, whatever kind of file it came from."""

import copy
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.io.reading import few, listed
from slaen_sf.io.units import plain

type Mask = NDArray[np.bool_]

_SPARE_COLUMNS = 100
"""For labels, ids and remarks beside the most sensors that are allowed."""
_LONGEST_HEADER = 50
"""Bad cells that all lie within so many rows of the top may be an instrument's settings."""


def enforce_width(columns: int) -> None:
    """Refuses a table that is too wide, before it is built."""
    limits.enforce("the number of columns", columns, limits.MAX_SENSORS + _SPARE_COLUMNS, "use fewer")


@dataclass(frozen=True)
class Table:
    """Cells with their names and units, and what it takes to tell the user where each one stands.

    Attributes:
        frame: the cells. Its columns are numbered from 0, and its index is each row's place in the file.
        names: of the columns, or empty text where the file gives none.
        units: of the columns, as a row of units or an array's attributes give them.
        source: the file, and the sheet or record within it.
        counted_in: what the places count: lines, rows or cells.
        preamble: the lines above a text table.
        left_out: the lines, arrays and sheets that are not in the table, in words.
        decimal: the decimal mark.
        reread: gives a column of a text file as it was typed. Arrays have none.
        cut_cell: the place, column and text of a last number that is cut short, which `frame` lacks.
    """

    frame: pd.DataFrame
    names: list[str]
    units: list[str]
    source: str = ""
    counted_in: str = "line"
    preamble: Sequence[str] = ()
    left_out: Sequence[str] = ()
    decimal: str = "."
    reread: Callable[[int], pd.Series] | None = field(default=None, repr=False)
    cut_cell: tuple[int, int, str] | None = None

    def __len__(self) -> int:
        return len(self.frame)

    @property
    def places(self) -> pd.Index:
        """Each row's line, or its number in a sheet or an array."""
        return self.frame.index

    @cached_property
    def is_numeric(self) -> list[bool]:
        """For each column, whether all its cells are numbers or empty."""
        return [dtype.kind in "iuf" for dtype in self.frame.dtypes]

    def cells(self, index: int) -> pd.Series:
        """A column as it was parsed."""
        return self.frame[index]

    def values(self, index: int, rows: slice = slice(None)) -> Floats:
        """A column as numbers, with NaN where a cell holds none."""
        if self.is_numeric[index]:
            return self.cells(index).to_numpy()[rows].astype(float, copy=False)
        column = self.cells(index).iloc[rows]
        if column.dtype.kind != "O":  # dates and truth values
            return np.full(len(column), np.nan)
        if column.dtype != "category" and self.decimal == "." and not isinstance(column.iloc[0], bool):
            with suppress(ValueError, TypeError):  # quick, once a footer or the bad cells are left out
                return pd.to_numeric(column).to_numpy(float)

        # pandas reads a long file in pieces, so a column with one bad cell holds both numbers and text.
        codes, distinct = pd.factorize(column)
        marks = str.maketrans(",.", ".?") if self.decimal == "," else {}
        cells = [
            cell if type(cell) in (int, float) else plain(str(cell)).strip().translate(marks)
            for cell in distinct.tolist()
        ]
        numbers = pd.to_numeric(np.array(cells, object), errors="coerce")
        return np.append(numbers, np.nan)[codes]  # an empty cell has the code -1

    def matrix(self, indices: Sequence[int], rows: slice = slice(None)) -> Floats:
        """Many numeric columns at once, of shape (rows, indices)."""
        first, last = indices[0], indices[-1]
        are_adjacent = list(indices) == list(range(first, last + 1))  # and so need no copy
        return (
            self.frame.iloc[rows].iloc[:, slice(first, last + 1) if are_adjacent else indices].to_numpy(float)
        )

    def numbers(self, index: int, finite: bool = True, remedy: str = "") -> Floats:
        """A column that must have a number in every row. The message for a bad cell ends with `remedy`."""
        values = self.values(index)
        is_bad = ~np.isfinite(values) if finite else np.isnan(values)
        if is_bad.any():
            count = is_bad.sum()
            if self.reread and 1 < count == is_bad[:_LONGEST_HEADER].sum() and 4 * count < len(self):
                remedy += ". If an instrument's header reaches below that line, give skip"
            wanted = "a finite number" if finite else "a number"
            raise self.bad_cell(index, int(is_bad.argmax()), wanted, remedy)
        values.flags.writeable = True  # pandas hands out a read-only view of what is now the caller's alone
        return values

    def many_numbers(self, indices: Sequence[int]) -> Floats:
        """As `numbers`, of shape (rows, indices)."""
        if all(self.is_numeric[index] for index in indices):
            values = self.matrix(indices)
            if np.isfinite(values).all():
                values.flags.writeable = True
                return values
        return np.stack([self.numbers(index) for index in indices]).T

    def typed(self, index: int) -> pd.Series:
        """The cells as text, in which 01 is not 1. An array's values keep their type."""
        column = self.cells(index)
        if self.reread is None or isinstance(column.dtype, pd.StringDtype | pd.CategoricalDtype):
            return column
        return self.reread(index).loc[column.index]

    def without(self, rows: Mask, reason: str) -> Table:
        """The table without these rows, which it then lists as left out for that reason."""
        if not rows.any():
            return self
        if rows.all():
            raise self.error(f"no row is left without those {reason}")
        kept = self.frame[~rows]
        for index in kept.select_dtypes("category"):
            kept[index] = kept[index].cat.remove_unused_categories()
        return copy.replace(self, frame=kept).noting(f"{self.place(rows)} {reason}")

    def noting(self, *left_out: str) -> Table:
        """The table with further entries in `left_out`."""
        return copy.replace(self, left_out=[*self.left_out, *left_out])

    def place(self, rows: Mask) -> str:
        """Where these rows stand, as in "2 lines (4, 9)"."""
        return listed(self.counted_in, self.places[rows])

    def title(self, index: int) -> str:
        """A column by its name, or else by its number."""
        return f"column {self.names[index]!r}" if self.names[index] else f"column {index}"

    def error(self, problem: str) -> ValueError:
        """An error that names the file, and lists its columns."""
        columns = few([f"{index} {name!r}" if name else index for index, name in enumerate(self.names)])
        return ValueError(f"{self.source}: {problem}. Its columns are: {', '.join(columns)}")

    def bad_cell(self, index: int, row: int, wanted: str, remedy: str = "") -> ValueError:
        """An error that says where a cell stands, what it holds, and what it should hold."""
        cell = self.cells(index).iloc[row]
        place = self.places[row]
        if self.cut_cell and self.cut_cell[:2] == (place, index):
            found = (
                f"{self.cut_cell[2]!r}, which looks cut short by the end of the file. "
                "Delete that line, or end it with a line break if it is whole"
            )
        else:
            found = "nothing" if pd.isna(cell) and self.reread else repr(str(cell))
        where = f"{self.source}, {self.counted_in} {place}"
        return ValueError(f"{where}: {self.title(index)} must hold {wanted}, got {found}{remedy}")
