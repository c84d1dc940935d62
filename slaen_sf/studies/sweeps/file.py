"""A sweep's rows on disk: CSV with one line per row, and each cell exact.

A cell is JSON, except that text which is not JSON, and no formula, stands bare. The last column, `sweep`, is
the row's *mark*: format:trial:stream:files:point, or format:trial:point in formats 1 and 2.
Several processes may share a file: each takes a lock, and reads what is new, before it writes.
"""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock

from slaen_sf import interrupts, limits
from slaen_sf.files import FORMULA_STARTS, check_writable, write_atomically

VERSION = 3
MARK_COLUMN = "sweep"

_MARK = re.compile(r"(?P<version>\d+):(?P<middle>.*):(?P<point>[0-9a-f]{16})")
_TOKENS = re.compile(r"refresh_token=.*?, access_token=.*?, (?=url=)")
"""Format 1 wrote these where a grid's value held a remote engine."""
_TAIL_BYTES = 200
"""If the header and this much of the end are as they were read, the file has only been appended to."""
_LONGEST_CELL = 2**31 - 1
"""The most that the csv module takes on every platform. A cell may hold a long array."""

type Row = dict[str, Any]


class Job(NamedTuple):
    """One call of the trial: the hash of its point, and its seed."""

    point: str
    seed: int


class StoredRow(NamedTuple):
    """A row's cells, and what its mark says.

    Attributes:
        trial_id: the user's name for the trial, or the hash of its text.
        stream: the hash that seeded the row's generator, if an older format gave the point another than
            today's. Otherwise empty.
        files: the hash of the files that the point named when the row was run. Empty if there were none.
    """

    row: Row
    trial_id: str
    stream: str = ""
    files: str = ""
    version: int = VERSION


class SweepFile:
    """The file at `path`, which is made if it does not exist. `rows` has what it holds, oldest first."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        check_writable(path)
        self.path = Path(path)
        self.rows: dict[Job, StoredRow] = {}
        target = self.path.resolve()
        self._lock_path = target.with_name(f".{target.name}.lock")
        self._columns: list[str] = []
        self._text = bytearray()
        """The whole lines that have been read."""
        self._ends_in_newline = False
        with self._locked():
            pass  # which reads it

    def upgrade(self, trial_id: str, upgraded: Mapping[Job, tuple[Job, StoredRow]]) -> None:
        """Mark all rows as this trial's, replace old ones by the `upgraded`, and mend the file's end."""
        with self._locked():
            rows = {}
            for job, stored in self.rows.items():
                if stored.version < VERSION:
                    job, stored = upgraded.get(job, (job, stored))
                    stored = stored._replace(trial_id=trial_id)
                rows[job] = stored
            marks_change = _marks(rows) != _marks(self.rows)
            may_hold_tokens = any(stored.version == 1 for stored in rows.values())
            if marks_change or may_hold_tokens or not self._ends_in_newline:
                self.rows = rows
                self._rewrite()

    def add(self, job: Job, new: StoredRow) -> None:
        """Store a finished row. It replaces one that was run on other contents of its files."""
        with self._locked():
            oldest = next(iter(self.rows.values()), new)
            if oldest.trial_id != new.trial_id:
                raise ValueError(
                    f"{self.path} has got rows of a different trial, {oldest.trial_id!r}: give another path"
                )
            if job in self.rows and self.rows[job].files == new.files:  # another process was faster
                return
            outdated = self.rows.pop(job, None)
            self.rows[job] = new
            new_columns = [name for name in new.row if name not in self._columns]
            if outdated or new_columns or not self._ends_in_newline:
                self._columns += new_columns
                self._rewrite()
            else:
                line = _csv([self._cells(job)]).encode()
                with self.path.open("ab") as file:
                    file.write(line)
                self._text += line

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Be up to date, and alone with the file.

        Ctrl-C waits for the lock's whole life. It could leave the lock taken, and while the lock is made or
        dropped it could leave filelock refusing every later subprocess.
        """
        with interrupts.deferred(), FileLock(self._lock_path):
            self._read()
            yield

    def _read(self) -> None:
        """Take in the lines that are new, or all if the file was replaced."""
        header = self._text[: self._text.find(b"\n") + 1]
        tail = self._text[-_TAIL_BYTES:]
        with self.path.open("a+b") as file:
            limits.enforce(f"the size of {self.path}", file.tell(), limits.MAX_FILE_BYTES, "split the sweep")
            file.seek(0)
            same_header = file.read(len(header)) == header
            file.seek(len(self._text) - len(tail))
            if not (same_header and file.read(len(tail)) == tail):
                self.rows = {}
                self._columns = []
                self._text = bytearray()
                file.seek(0)
            lines = file.readlines()
        self._ends_in_newline = bool(self._text)
        for line in lines:
            self._take(line)
            self._ends_in_newline = line.endswith(b"\n")
            if self._ends_in_newline:
                self._text += line

    def _take(self, line: bytes) -> None:
        """Take in one line: the header, if it is the first, or else a row."""
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        try:
            cells = next(csv.reader([line.decode("utf-8-sig")]))
        except UnicodeDecodeError, csv.Error:
            cells = [""]
        if not self._text:
            if cells[-1:] != [MARK_COLUMN]:
                raise ValueError(f"{self.path} is not a file that sl.sweep wrote: give another path")
            self._columns = [str(decode(name)) for name in cells[:-1]]
            return
        mark = _MARK.fullmatch(cells[-1]) if len(cells) == len(self._columns) + 1 else None
        if mark and self._take_row(cells[:-1], mark):
            return
        if line.strip() and line.endswith(b"\n"):  # a last line without its end was cut short by a crash
            number = self._text.count(b"\n") + 1
            raise ValueError(
                f"{self.path}, line {number}: the row is damaged. Delete it, and it will be run again"
            )

    def _take_row(self, cells: list[str], mark: re.Match[str]) -> bool:
        """Returns whether the row is whole."""
        version = int(mark["version"])
        if version > VERSION:
            raise ValueError(
                f"{self.path} has format {version}, from a newer version of slaen_sf: upgrade to open it"
            )
        if version == 1:
            cells = [_TOKENS.sub("", cell) for cell in cells]
        row = {name: decode(cell) for name, cell in zip(self._columns, cells, strict=True) if cell}
        fields = mark["middle"].rsplit(":", 2) if version == VERSION else [mark["middle"], "", ""]
        if "seed" not in row or len(fields) < 3:
            return False
        trial_id, stream, files = fields
        self.rows[Job(mark["point"], row["seed"])] = StoredRow(row, trial_id, stream, files, version)
        return True

    def _rewrite(self) -> None:
        header = [*map(encode, self._columns), MARK_COLUMN]
        text = _csv([header, *map(self._cells, self.rows)])
        write_atomically(self.path, text)
        self._text = bytearray(text.encode())
        self._ends_in_newline = True

    def _cells(self, job: Job) -> list[str]:
        stored = self.rows[job]
        cells = [encode(stored.row[name]) if name in stored.row else "" for name in self._columns]
        return [*cells, _mark(job, stored)]


def encode(value: Any) -> str:
    """The cell for a value."""
    may_stand_bare = isinstance(value, str) and value.isprintable() and not value.startswith(FORMULA_STARTS)
    if may_stand_bare and value and decode(value) is value:
        return value
    return json.dumps(value, default=_to_json)


def decode(cell: str) -> Any:
    """The value in a cell."""
    try:
        return json.loads(cell, object_hook=_from_json)
    except json.JSONDecodeError:
        return cell


def _mark(job: Job, stored: StoredRow) -> str:
    dependencies = [stored.stream, stored.files] if stored.version == VERSION else []
    return ":".join([str(stored.version), stored.trial_id, *dependencies, job.point])


def _marks(rows: Mapping[Job, StoredRow]) -> list[str]:
    return [_mark(job, stored) for job, stored in rows.items()]


def _to_json(value: Any) -> Any:
    if isinstance(value, complex):
        return {"real": value.real, "imag": value.imag}
    if hasattr(value, "__array__"):
        return np.asarray(value).tolist()
    raise TypeError(
        f"a trial's results must be numbers, text, or lists of them, got a {type(value).__name__}"
    )


def _from_json(entries: dict[str, Any]) -> Any:
    return complex(**entries) if entries.keys() == {"real", "imag"} else entries


def _csv(rows: Iterable[list[str]]) -> str:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()
