"""Decides whether a sweep's stored rows are what the trial gives today, by running some of them again."""

import cmath
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.studies.sweeps.file import Job, Row, StoredRow, encode
from slaen_sf.studies.sweeps.grid import Point

_FEWEST_REPLAYS = 3
_MOST_REPLAYS = 20
_ROWS_PER_REPLAY = 3
"""Between those bounds, up to a third of the stored rows may be replayed."""
_ROUNDING = 1e-9
"""Another processor, or another number of threads, changes the last digits."""


def to_replay(jobs: list[Job], points: Mapping[str, Point], thorough: bool) -> list[Job]:
    """The oldest job, the newest, and others that meet each value of each axis.

    Unless `thorough`, they are thinned out to the bounds above.
    """
    values = {job: {(name, encode(cell)) for name, cell in points[job.point].cells.items()} for job in jobs}
    chosen = list(dict.fromkeys(jobs[:1] + jobs[-1:]))
    met = {value for job in chosen for value in values[job]}
    n_axes = max(map(len, values.values()), default=0)
    for n_new in range(n_axes, 0, -1):  # those that meet the most new values come first
        for job in jobs:
            if len(values[job] - met) == n_new:
                chosen.insert(-1, job)
                met |= values[job]
    if thorough:
        return chosen
    count = min(len(chosen), max(_FEWEST_REPLAYS, len(jobs) // _ROWS_PER_REPLAY), _MOST_REPLAYS)
    evenly = np.linspace(0, len(chosen) - 1, count).round().astype(int)
    return [chosen[i] for i in evenly]


def check_replay(path: Path, point: Point, stored: StoredRow, result: Row) -> None:
    """Refuse the file if a row's new `result` is not the stored one."""
    before = {name: value for name, value in stored.row.items() if name not in point.cells}
    names = sorted(before.keys() | result.keys())
    changed = [name for name in names if not _close(before.get(name, ...), result.get(name, ...))]
    if not changed:
        return
    if "failure" in result:
        finding = f"now fails with {result['failure']}"
    else:
        first, *others = changed
        finding = f"has {first}={checks.shown(before.get(first))}"
        finding += f", and now gives {checks.shown(result.get(first))}"
        if others:
            finding += f" ({', '.join(others)} changed too)"
    cells = point.cells | {"seed": result["seed"]}
    raise ValueError(
        f"{path} holds rows of a different trial: the row {cells} {finding}. "
        "If its code or its data have changed, give another path. If it cannot repeat (it reports "
        f"times, measures on a bench, or does not draw from rng), pass trial_id={stored.trial_id!r}"
    )


def _close(first: Any, second: Any) -> bool:
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(_close, first, second, strict=True))
    if isinstance(first, dict) and isinstance(second, dict):
        return first.keys() == second.keys() and all(_close(first[key], second[key]) for key in first)
    if isinstance(first, float | complex) and isinstance(second, float | complex):
        return cmath.isclose(first, second, rel_tol=_ROUNDING) or (cmath.isnan(first) and cmath.isnan(second))
    return first == second
