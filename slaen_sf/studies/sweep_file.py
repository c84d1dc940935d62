"""A sweep's rows on disk: CSV with one line per row, and each cell exact.

A cell is JSON, except that text which is not JSON, and no formula, stands bare. The last column, `sweep`, is
format:trial:point. A last line without its line break was cut short, and is dropped.
"""

import csv
import io
import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from slaen_sf import limits
from slaen_sf.files import FORMULA_STARTS, write_atomically

VERSION = "1"
KEY = "sweep"

Row = dict[str, Any]


class SweepFile:
    def __init__(self, path: str | os.PathLike[str], trial_id: str) -> None:
        self.path, self.trial_id = Path(path), trial_id
        self.rows: dict[tuple[str, int], Row] = {}
        self._columns: list[str] = []
        if self.path.exists():
            self._read()
        self._rewrite()

    def add(self, point: str, row: Row) -> None:
        self.rows[point, row["seed"]] = row
        if new := [name for name in row if name not in self._columns]:
            self._columns += new
            self._rewrite()
        else:
            with self.path.open("a", encoding="utf-8", newline="") as file:
                file.write(_lines([self._cells(point, row)]))

    def _read(self) -> None:
        limits.enforce(
            f"the size of {self.path}", self.path.stat().st_size, limits.MAX_FILE_BYTES, "split the sweep"
        )
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        text = self.path.read_text(encoding="utf-8-sig")
        header, *lines = list(csv.reader(text.split("\n")[:-1])) or [[] if text else [KEY]]
        if header[-1:] != [KEY]:
            raise ValueError(f"{self.path} is not a file that sl.sweep wrote: give another path")
        self._columns = [str(decode(name)) for name in header[:-1]]
        for number, cells in enumerate(lines, 2):
            if not cells:
                continue
            if len(cells) != len(header) or cells[-1].count(":") < 2:
                raise ValueError(
                    f"{self.path}, line {number}: the row is damaged. Delete it, and it will be run again"
                )
            version, rest = cells[-1].split(":", 1)
            trial_id, point = rest.rsplit(":", 1)
            if version != VERSION:
                raise ValueError(
                    f"{self.path} has format {version}, from a newer version of slaen_sf: upgrade to open it"
                )
            if trial_id != self.trial_id:
                raise ValueError(
                    f"{self.path} holds rows of a different trial: its code, or a variable that it uses, "
                    f"has changed. Give another path, or trial_id={trial_id!r} if it still computes the same"
                )
            row = {name: decode(cell) for name, cell in zip(self._columns, cells, strict=False) if cell}
            self.rows[point, row["seed"]] = row

    def _rewrite(self) -> None:
        rows = (self._cells(point, row) for (point, _), row in self.rows.items())
        write_atomically(self.path, _lines([[*map(encode, self._columns), KEY], *rows]))

    def _cells(self, point: str, row: Row) -> list[str]:
        return [
            *(encode(row[name]) if name in row else "" for name in self._columns),
            f"{VERSION}:{self.trial_id}:{point}",
        ]


def encode(value: Any) -> str:
    bare = isinstance(value, str) and value.isprintable() and not value.startswith(FORMULA_STARTS)
    return value if bare and value and decode(value) is value else json.dumps(value, default=_to_json)


def decode(cell: str) -> Any:
    try:
        return json.loads(cell, object_hook=lambda d: complex(**d) if d.keys() == {"real", "imag"} else d)
    except json.JSONDecodeError:
        return cell


def _to_json(value: Any) -> Any:
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(
        f"a trial's results must be numbers, text, or lists of them, got a {type(value).__name__}"
    )


def _lines(rows: Iterable[list[str]]) -> str:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows(rows)
    return text.getvalue()
