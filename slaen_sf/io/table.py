"""The one table reader: CSV, TSV and whitespace-separated text, .npy and .npz."""

import csv
import io
import os
import re
import warnings
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats
from slaen_sf.io.block import WHITESPACE, Block, find_block, holds_cells

Column = int | str
"""A name in any case, or a position counted from 0, or from -1 backwards."""

_HEAD_LINES = 1000


@dataclass(frozen=True)
class Table:
    source: str
    columns: list[pd.Series]
    names: list[str]
    units: list[str]
    preamble: list[str]
    place: Callable[[int], str]
    """Where the row with this index stands in the file."""
    decimal: str = "."

    def error(self, problem: str) -> ValueError:
        listed = [f"{i} {name!r}" if name else str(i) for i, name in enumerate(self.names)]
        listed = listed if len(listed) <= 20 else [*listed[:12], "...", *listed[-4:]]
        return ValueError(f"{self.source}: {problem}. Its columns are: {', '.join(listed)}")

    def find(self, column: Column) -> int:
        matches = [i for i, name in enumerate(self.names) if name == column]
        matches = matches or [
            i for i, name in enumerate(self.names) if name.casefold() == str(column).casefold()
        ]
        if isinstance(column, str) and matches:
            if len(matches) > 1:
                raise self.error(f"{len(matches)} columns are named {column!r}, so give a number")
            return matches[0]
        if str(column).removeprefix("-").isdigit() and -len(self.names) <= int(column) < len(self.names):
            return int(column) % len(self.names)
        raise self.error(f"there is no column {column!r}")

    def numbers(self, index: int, finite: bool = True) -> Floats:
        values = self._parsed(index)
        bad = ~np.isfinite(values) if finite else np.isnan(values)
        if bad.any():
            raise self.bad_cell(index, int(bad.argmax()), "a finite number" if finite else "a number")
        values.flags.writeable = True  # pandas hands out a read-only view of what is now the caller's alone
        return values

    def is_text(self, index: int, share: float = 0.51) -> bool:
        """Whether at least this share of the cells hold no number."""
        return self.columns[index].dtype.kind not in "iuf" and bool(
            np.isnan(self._parsed(index)).mean() >= share
        )

    def is_axis(self, index: int) -> bool:
        """Whether the column rises in equal steps, as a time or a row number does, and no measurement."""
        if len(self.columns[index]) < 4 or self.is_text(index):
            return False
        steps = np.diff(self._parsed(index, slice(10_000)).clip(-1e300, 1e300))
        return bool(steps[0] > 0 and np.all(np.abs(steps - steps[0]) <= 0.05 * steps[0]))

    def bad_cell(self, index: int, row: int, wanted: str) -> ValueError:
        cell = self.columns[index].iloc[row]
        found = "nothing" if pd.isna(cell) else repr(str(cell))
        column = repr(self.names[index]) if self.names[index] else index
        place = self.place(self.columns[index].index[row])
        return ValueError(f"{self.source}, {place}: column {column} must hold {wanted}, got {found}")

    def _parsed(self, index: int, rows: slice = slice(None)) -> Floats:
        column = self.columns[index].iloc[rows]
        if column.dtype.kind not in "iuf":
            text = column.astype(str).str.strip()
            column = pd.to_numeric(
                text.str.translate({44: ".", 46: "?"}) if self.decimal == "," else text, errors="coerce"
            )
        return column.to_numpy(float)


def read_table(
    path: str | os.PathLike[str], skip: int = 0, decimal: str | None = None, record: int | None = None
) -> Table:
    """
    Args:
        skip: lines to ignore at the top of a text file, where its header cannot be told from its data.
        decimal: "." or ",", where the file is ambiguous.
        record: which table to take from an array with three axes.
    """
    path = Path(path)
    limits.enforce(
        f"the size of {path} in bytes", path.stat().st_size, limits.MAX_FILE_BYTES, "split the file"
    )
    try:
        if path.suffix.lower() in (".npy", ".npz"):
            return _read_arrays(path, record)
        if record is not None:
            raise ValueError("a text file holds one table, so give no record")
        return _read_text(
            path,
            checks.count("skip", skip, least=0),
            decimal and checks.one_of("decimal", decimal, (".", ",")),
        )
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{path}: it is not UTF-8 text ({error.reason}). Save it as CSV UTF-8, .npy or .npz"
        ) from None
    except (ValueError, EOFError, zipfile.BadZipFile, csv.Error) as error:
        raise ValueError(f"{path}: {str(error).strip()}") from None


def _read_text(path: Path, skip: int, decimal: str | None) -> Table:
    head = list(islice(_lines(path), skip + _HEAD_LINES))
    block = find_block(head, skip, decimal)

    def data_lines() -> Iterator[tuple[int, str]]:
        return (
            (n, line)
            for n, line in islice(enumerate(_lines(path), 1), block.start, None)
            if holds_cells(line)
        )

    def place(row: int) -> str:
        return f"line {next(islice(data_lines(), row, None))[0]}"

    frame = _parse_if_tidy(path, block, head)
    if frame is None:
        lines = [line.rstrip().rstrip(block.dialect.separator) for _, line in data_lines()]
        frame = _parse(io.StringIO("\n".join(lines)), block, max(lines, key=lambda line: _width(line, block)))
        if len(frame) != len(lines):
            raise ValueError("a quotation mark is not closed on its line")

    # In whitespace-separated text, a missing cell moves its neighbours into the wrong columns.
    ragged = frame.iloc[:, block.width :].notna().any(axis=1)
    if block.dialect.separator == WHITESPACE:
        ragged |= frame[block.width - 1].isna()
    if ragged.any():
        raise ValueError(
            f"{place(int(ragged.argmax()))} does not have {block.width} cells, as the other rows do"
        )
    used = [i for i in range(block.width) if block.names[i] or frame[i].notna().any()]
    names, units = ([row[i] for i in used] for row in (block.names, block.units))
    return Table(
        str(path), [frame[i] for i in used], names, units, block.preamble, place, block.dialect.decimal
    )


def _lines(path: Path) -> Iterator[str]:
    with path.open(encoding="utf-8-sig") as file:
        yield from file


def _width(line: str, block: Block) -> int:
    separator = block.dialect.separator
    return len(line.split(None if separator == WHITESPACE else separator))


def _parse_if_tidy(path: Path, block: Block, head: list[str]) -> pd.DataFrame | None:
    """Straight from the file, at pandas' full speed. None if it has comments, gaps or bad cells."""
    # pandas miscounts the lines to skip after an open quotation mark, and where a bare CR ends them.
    with path.open(encoding="utf-8-sig", newline="") as file:
        if any(line.count('"') % 2 or line.endswith("\r") for line in islice(file, block.start)):
            return None
    bare = not any(re.search(r"[^\d.,;\t+\-eE\n]", line) for line in head[block.start :])
    try:
        frame = _parse(path, block, head[block.start], block.start, careful=not bare)
    except pd.errors.ParserError:
        return None
    telling = (frame[i] for i in range(block.width if bare else 1))
    return frame if all(column.dtype.kind in "iuf" and not column.hasnans for column in telling) else None


def _parse(file: Any, block: Block, widest_line: str, skip: int = 0, careful: bool = True) -> pd.DataFrame:
    separator = block.dialect.separator
    for_text: dict[str, Any] = {"skipinitialspace": True, "keep_default_na": False, "na_values": [""]}
    with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
        return pd.read_csv(
            file,
            sep=r"\s+" if separator == WHITESPACE else separator,
            decimal=block.dialect.decimal,
            names=range(max(block.width, _width(widest_line, block))),
            skiprows=skip,
            compression=None,
            **(for_text if careful else {}),
        )


def _read_arrays(path: Path, record: int | None) -> Table:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        limits.enforce("its unpacked size in bytes", size, limits.MAX_FILE_BYTES, "split the file")
        with np.load(path) as arrays:
            named = {name: arrays[name] for name in arrays if arrays[name].ndim}
    else:
        named = {"": np.array(np.lib.format.open_memmap(path, mode="r"))}

    columns: list[tuple[str, Any]] = []
    for name, array in named.items():
        if array.ndim == 3:
            if record is None or not 0 <= record < len(array):
                raise ValueError(
                    f"it holds {len(array)} tables of shape {array.shape[1:]}: "
                    f"give record, from 0, got {record}"
                )
            array = array[record]
        if array.dtype.names:
            columns += [(field, array[field]) for field in array.dtype.names]
        elif array.ndim == 1:
            columns += [("I", array.real), ("Q", array.imag)] if array.dtype.kind == "c" else [(name, array)]
        elif array.ndim == 2 and array.dtype.kind != "c":
            rows_are_columns = len(named) == 1 and len(array) <= 2 < array.shape[1]
            parts = array if rows_are_columns else array.T
            columns += [
                (name if len(parts) == 1 else name and f"{name}[{i}]", part) for i, part in enumerate(parts)
            ]
        else:
            raise ValueError(f"an array of shape {array.shape} and type {array.dtype} is not a table")
    if len(lengths := {len(values) for _, values in columns}) != 1 or 0 in lengths:
        raise ValueError(
            f"its arrays must have one length above 0, got { {name: a.shape for name, a in named.items()} }"
        )
    series = [pd.Series(values.astype(values.dtype.newbyteorder("="), copy=False)) for _, values in columns]
    return Table(
        str(path), series, [name for name, _ in columns], [""] * len(columns), [], lambda row: f"row {row}"
    )
