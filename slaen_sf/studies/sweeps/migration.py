"""Finds today's trial and points in a sweep's file of format 1 or 2, whose hashes were made otherwise.

Format 1 hashed trials and objects by their bytecode. Format 2 hashed them as today, but followed Python's
version in how it quoted f-strings and where it found the class of a path. Neither noted the files that a
point names.
"""

import ast
import pickle
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any, NamedTuple

from slaen_sf.studies.sweeps import source
from slaen_sf.studies.sweeps.file import VERSION, Job, Row, StoredRow, SweepFile, encode
from slaen_sf.studies.sweeps.fingerprint import Fingerprint, ObjectHasher, fingerprint
from slaen_sf.studies.sweeps.grid import Grid, ObjectCell, Point


class _Python313Hasher(ObjectHasher):
    """Python 3.13 alone kept the classes of paths in `pathlib._local`."""

    def save(self, obj: Any) -> None:
        if isinstance(obj, type) and issubclass(obj, PurePath) and id(obj) not in self.memo:
            self.write(pickle.GLOBAL + f"pathlib._local\n{obj.__name__}\n".encode())
            self.memoize(obj)
        else:
            super().save(obj)

    def reducer_override(self, obj: Any) -> Any:
        """It also pickled a path as the pieces that it was made of, as later versions do."""
        return NotImplemented


_FORMAT_2_HASHES = [
    Fingerprint(unparse, hasher)
    for unparse in (source.unparse, ast.unparse)
    for hasher in (ObjectHasher, _Python313Hasher)
]
"""What format 2 gave in the releases of Python 3.11 to 3.13."""


class Upgrade(NamedTuple):
    """The old rows that belong to a grid.

    Attributes:
        rows: for each one's job in the file, its job today and the row in today's format.
        in_doubt: whether any names files, which may have changed unseen, or was known only by its cells.
    """

    rows: dict[Job, tuple[Job, StoredRow]]
    in_doubt: bool


def of_another_trial(rows: Iterable[StoredRow], trial: Any) -> list[StoredRow]:
    """Of rows that lack today's mark for the trial's text, those that an older format does not explain."""
    format_2_marks = {hashing.of_trial(trial) for hashing in _FORMAT_2_HASHES}
    format_2_marks.add(f"text-{fingerprint([])}")  # before 3.13, Python kept no source of what was typed in

    def is_explained(stored: StoredRow) -> bool:
        if stored.version == 1:  # its hash of the bytecode says nothing, so the replays have to judge
            return bool(re.fullmatch("[0-9a-f]{16}", stored.trial_id))
        return stored.version == 2 and stored.trial_id in format_2_marks

    return [stored for stored in rows if not is_explained(stored)]


def upgrade(file: SweepFile, grid: Grid) -> Upgrade:
    """Each old row of one of the grid's points, under today's hash. Its old one goes on seeding the point."""
    old = {job: stored for job, stored in file.rows.items() if stored.version < VERSION}
    if not old:
        return Upgrade({}, in_doubt=False)
    by_hash = {
        then: now
        for hashing in _FORMAT_2_HASHES
        for then, now in zip(grid.keys(hashing), grid.points, strict=True)
    }
    unmatched = {job.point: stored.row for job, stored in old.items() if job.point not in by_hash}
    found = {by_hash.get(job.point) for job in file.rows}
    by_cells = _by_cells(unmatched, {key: point for key, point in grid.points.items() if key not in found})

    todays_hash = by_hash | by_cells
    # A file that several Pythons wrote to can hold one point under several hashes. The newest counts.
    streams = {
        todays_hash[job.point]: stored.stream or job.point
        for job, stored in file.rows.items()
        if job.point in todays_hash
    }
    rows = {}
    for job, stored in old.items():
        key = todays_hash.get(job.point)
        if key and streams[key] == job.point:
            stream = "" if key == job.point else job.point
            upgraded = StoredRow(stored.row, stored.trial_id, stream, grid.points[key].files)
            rows[job] = Job(key, job.seed), upgraded
    names_files = any(stored.files for _, stored in rows.values())
    return Upgrade(rows, in_doubt=names_files or bool(by_cells))


def _by_cells(old: Mapping[str, Row], new: Mapping[str, Point]) -> dict[str, str]:
    """Pairs the old and new hashes of points that hold objects, where just one of each has the same cells.

    This finds the points of format 1, and those whose pickle has changed with a release of their library.
    """
    axes = {name for point in new.values() for name in point.cells}
    cells = {
        key: point.cells
        for key, point in new.items()
        if any(isinstance(cell, ObjectCell) for cell in point.cells.values())
    }
    texts = {key: encode([row.get(name) for name in axes]) for key, row in {**old, **cells}.items()}
    occurrences = Counter(texts.values())
    new_by_text = {texts[key]: key for key in cells if occurrences[texts[key]] == 2}
    return {key: new_by_text[texts[key]] for key in old if texts[key] in new_by_text}
