"""Decides whether a sweep's stored rows are what the trial gives today, by running some of them again."""

import cmath
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.studies.sweep_file import Job, Row, SweepFile, encode

_FEWEST, _MOST = 3, 20
"""Between these bounds, up to a third of the stored rows may be replayed."""
_ROUNDING = 1e-9
"""Another processor, or another number of threads, changes the last digits."""


def check_same_trial(file: SweepFile, trial_id: str, by_text: bool) -> None:
    """Refuse rows with another mark. Format 1's hash of the bytecode says nothing, so replays judge it."""
    for stored in file.rows.values():
        unknown = by_text and stored.version == 1 and re.fullmatch("[0-9a-f]{16}", stored.trial_id)
        if stored.trial_id != trial_id and not unknown:
            raise ValueError(
                f"{file.path} holds rows of a different trial: its source text, a constant that it names, or "
                f"its trial_id has changed. Give another path, or trial_id={stored.trial_id!r} if it still "
                "computes the same"
            )


def check_replays(
    file: SweepFile,
    cells: Mapping[str, Row],
    run: Callable[[list[Job], Callable[[tuple[Job, Row]], None]], None],
) -> None:
    """Refuse a file whose rows do not come out again. `cells` shows each point of the grid, by its hash."""

    def compare(replayed: tuple[Job, Row]) -> None:
        job, result = replayed
        stored, point = file.rows[job], cells[job[0]]
        before = {name: value for name, value in stored.row.items() if name not in point}
        names = sorted(before.keys() | result.keys())
        if changed := [name for name in names if not _close(before.get(name, ...), result.get(name, ...))]:
            name = changed[0]
            then, now = (checks.shown(row.get(name)) for row in (before, result))
            found = f"has {name}={then}, and now gives {now}"
            if "failure" in result:
                found = f"now fails with {result['failure']}"
            elif changed[1:]:
                found += f" ({', '.join(changed[1:])} changed too)"
            raise ValueError(
                f"{file.path} holds rows of a different trial: the row {point | {'seed': job[1]}} {found}. "
                "If its code or its data have changed, give another path. If it cannot repeat (it reports "
                f"times, measures on a bench, or does not draw from rng), pass trial_id={stored.trial_id!r}"
            )

    run(_witnesses([job for job in file.rows if job[0] in cells], cells), compare)


def _witnesses(jobs: list[Job], cells: Mapping[str, Row]) -> list[Job]:
    """The oldest row, the newest, and enough others to meet each value of each axis."""
    values = {job: {(name, encode(value)) for name, value in cells[job[0]].items()} for job in jobs}
    chosen = list(dict.fromkeys(jobs[:1] + jobs[-1:]))
    met = {value for job in chosen for value in values[job]}
    for gain in range(max(map(len, values.values()), default=0), 0, -1):
        for job in jobs:
            if len(values[job] - met) == gain:
                chosen.insert(-1, job)
                met |= values[job]
    count = min(len(chosen), max(_FEWEST, len(jobs) // 3), _MOST)
    return [chosen[i] for i in np.linspace(0, len(chosen) - 1, count).round().astype(int)]


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_close, first, second, strict=True))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_close(first[key], second[key]) for key in first)
    if isinstance(first, float | complex) and isinstance(second, float | complex):
        return cmath.isclose(first, second, rel_tol=_ROUNDING) or (cmath.isnan(first) and cmath.isnan(second))
    return first == second
