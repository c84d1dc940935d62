"""A sweep's rows on disk: CSV with one line per row, and each cell exact.

A cell is JSON, except that text which is not JSON, and no formula, stands bare. The last column, `sweep`, is
format:trial:point. Format 1 hashed trials and objects by their bytecode, and its rows stay marked as such.
Several processes may share a file: each takes a lock, and reads what is new, before it writes.
"""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from slaen_sf import interrupts, limits
from slaen_sf.files import FORMULA_STARTS, check_writable, write_atomically

VERSION = 2
KEY = "sweep"

_MARK = re.compile(r"(\d+):(.*):([0-9a-f]{16})")
_TOKENS = re.compile(r"refresh_token=.*?, access_token=.*?, (?=url=)")
"""Format 1 wrote these where a grid's value held a remote engine."""

type Row = dict[str, Any]
type Job = tuple[str, int]
"""A point's hash, and a seed."""


class Stored(NamedTuple):
    row: Row
    version: int
    trial_id: str


class SweepFile:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        check_writable(path)
        self.path, target = Path(path), Path(path).resolve()
        self._lock = FileLock(target.with_name(f".{target.name}.lock"))
        self.rows: dict[Job, Stored] = {}
        self._columns: list[str] = []
        self._text = bytearray()
        """The whole lines that have been read."""
        self._ends_well = False
        with interrupts.deferred(), self._lock:
            self._read()

    def adopt(self, trial_id: str) -> None:
        """Mark the rows of format 1 as this trial's, and mend the file's end."""
        with self._locked():
            if not self._ends_well or any(old.version < VERSION for old in self.rows.values()):
                self.rows = {
                    job: old._replace(trial_id=trial_id) if old.version < VERSION else old
                    for job, old in self.rows.items()
                }
                self._rewrite()

    def add(self, job: Job, row: Row, trial_id: str) -> None:
        with self._locked():
            if self.rows and (other := next(iter(self.rows.values())).trial_id) != trial_id:
                raise ValueError(
                    f"{self.path} has got rows of a different trial, {other!r}: give another path"
                )
            if job in self.rows:  # another process was faster
                return
            self.rows[job] = Stored(row, VERSION, trial_id)
            if (new := [name for name in row if name not in self._columns]) or not self._ends_well:
                self._columns += new
                self._rewrite()
            else:
                with self.path.open("ab") as file:
                    file.write(line := _lines([self._cells(job)]).encode())
                self._text += line

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Up to date, and alone with the file. Ctrl-C waits, as it could leave the lock taken."""
        with interrupts.deferred(), self._lock:
            self._read()
            yield

    def _read(self) -> None:
        """Take in the lines that are new, or all if the file was replaced."""
        with self.path.open("a+b") as file:
            limits.enforce(f"the size of {self.path}", file.tell(), limits.MAX_FILE_BYTES, "split the sweep")
            head, tail = self._text[: self._text.find(b"\n") + 1], self._text[-200:]
            file.seek(0)
            same = file.read(len(head)) == head
            file.seek(len(self._text) - len(tail))
            if not (same and file.read(len(tail)) == tail):
                self.rows, self._columns, self._text = {}, [], bytearray()
                file.seek(0)
            lines = file.readlines()
        self._ends_well = bool(self._text or lines)
        for line in lines:
            self._ends_well = line.endswith(b"\n")
            self._take(line)
            self._text += line if self._ends_well else b""

    def _take(self, line: bytes) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))
        try:
            cells = next(csv.reader([line.decode("utf-8-sig")]))
        except UnicodeDecodeError, csv.Error:
            cells = [""]
        if not self._text:
            if cells[-1:] != [KEY]:
                raise ValueError(f"{self.path} is not a file that sl.sweep wrote: give another path")
            self._columns = [str(decode(name)) for name in cells[:-1]]
        elif len(cells) == len(self._columns) + 1 and (mark := _MARK.fullmatch(cells[-1])):
            if (version := int(mark[1])) > VERSION:
                raise ValueError(
                    f"{self.path} has format {version}, from a newer version of slaen_sf: upgrade to open it"
                )
            cells = cells if version == VERSION else [_TOKENS.sub("", cell) for cell in cells]
            row = {name: decode(cell) for name, cell in zip(self._columns, cells, strict=False) if cell}
            self.rows[mark[3], row["seed"]] = Stored(row, version, mark[2])
        elif line.strip() and line.endswith(b"\n"):  # a last line without its end was cut short by a crash
            number = self._text.count(b"\n") + 1
            raise ValueError(
                f"{self.path}, line {number}: the row is damaged. Delete it, and it will be run again"
            )

    def _rewrite(self) -> None:
        text = _lines([[*map(encode, self._columns), KEY], *map(self._cells, self.rows)])
        write_atomically(self.path, text)
        self._text, self._ends_well = bytearray(text.encode()), True

    def _cells(self, job: Job) -> list[str]:
        row, version, trial_id = self.rows[job]
        cells = [encode(row[name]) if name in row else "" for name in self._columns]
        return [*cells, f"{version}:{trial_id}:{job[0]}"]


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
