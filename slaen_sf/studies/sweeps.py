"""Runs a trial over a grid and seeds, in parallel, and resumably."""

import itertools
import os
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, interrupts
from slaen_sf.display import described, progress_bar
from slaen_sf.studies.fingerprint import fingerprint, trial_text
from slaen_sf.studies.replay import check_replays, check_same_trial
from slaen_sf.studies.sweep_file import KEY, Job, Row, SweepFile, decode, encode
from slaen_sf.studies.workers import interruptible, run_each

_RESERVED = {"rng", "seed", "failure", KEY}

type Trial = Callable[..., Mapping[str, Any]]


@interrupts.never_dropped()
def sweep(
    trial: Trial,
    grid: Mapping[str, Iterable[Any]] | None = None,
    seeds: int | Iterable[int] = 1,
    *,
    path: str | os.PathLike[str] | None = None,
    n_jobs: int | None = None,
    progress: bool = True,
    trial_id: str | None = None,
) -> pd.DataFrame:
    """Call `trial(rng=..., **point)` for each point and seed, and return a table of the dicts it returns.

    Each row's generator follows from its point and seed alone, so the table is the same however it is run.
    A trial that raises gets a `failure` column and a warning, and is tried again by the next run. After
    Ctrl-C the finished rows are in the file, and in the `table` attribute of the `KeyboardInterrupt`.

    Args:
        trial: returns a dict of numbers, text, or lists of them.
        grid: the values of each argument. The points are all their combinations.
        seeds: how many runs each point gets, or their numbers.
        path: a CSV file that takes each row as it finishes. A rerun runs a few stored rows again, refuses
            the file if they or the trial's source text have changed, and then does what is missing.
        n_jobs: as in joblib. For a Dask cluster, call this inside `joblib.parallel_config(backend="dask")`.
        progress: show a bar after two seconds.
        trial_id: your word that the rows stored under this name are this trial's, so that none is run
            again. A trial that cannot repeat needs it: one that reports times, or measures on a bench.

    Returns:
        One row for each point and seed, with the grid's columns, `seed`, and the results.

    Examples:
        >>> sl.sweep(lambda rng, n: {"twice": 2 * n}, {"n": [1, 5]}).twice.tolist()
        [2, 10]
    """
    if not callable(trial):
        raise ValueError(f"trial must be a function, got {checks.shown(trial)}")
    if trial_id is not None and not str(trial_id).isprintable():
        raise ValueError(f"trial_id must be one line of text, got {checks.shown(trial_id)}")
    axes = {name: _axis(name, values) for name, values in (grid or {}).items()}
    seeds = seeds if isinstance(seeds, Iterable) else range(checks.count("seeds", seeds))
    seeds = [checks.count("seeds", seed, least=0) for seed in seeds]
    if not seeds or len(set(seeds)) < len(seeds):
        raise ValueError(f"seeds must not be empty, and must not repeat a value, got {checks.shown(seeds)}")
    points, cells = _points(axes)
    results: dict[Job, Row] = {}

    def run(jobs: Iterable[Job], take: Callable[[tuple[Job, Row]], None]) -> None:
        run_each(
            (partial(_run, trial, job, points[job[0]]) for job in jobs), take, n_jobs, batched=path is None
        )

    file = None if path is None else SweepFile(path)
    if file:
        renamed = _format_1_keys(file, cells)
        points, cells = ({renamed.get(k, k): v for k, v in table.items()} for table in (points, cells))
        mark = str(trial_id or f"text-{fingerprint(trial_text(trial))}")
        check_same_trial(file, mark, by_text=not trial_id)
        if not trial_id:
            check_replays(file, cells, run)
        results = {job: {k: v for k, v in old.row.items() if k not in axes} for job, old in file.rows.items()}
        file.adopt(mark)

    jobs = list(itertools.product(points, seeds))
    missing = [job for job in jobs if job not in results]

    def take(finished: tuple[Job, Row]) -> None:
        job, result = finished
        results[job] = result
        if file and "failure" not in result:
            file.add(job, cells[job[0]] | result, mark)
        bar.update()

    def table() -> pd.DataFrame:
        rows = [points[job[0]] | results[job] for job in jobs if job in results]
        first = [*axes, "seed"]
        return pd.DataFrame(rows, columns=first + sorted({name for row in rows for name in row} - {*first}))

    try:
        done = len(jobs) - len(missing)
        with progress_bar(total=len(jobs), initial=done, delay=2, wanted=progress) as bar:
            run(missing, take)
        finished = table()
    except KeyboardInterrupt as interrupt:
        results = {job: row for job, row in results.items() if "failure" not in row}  # it may be their cause
        vars(interrupt)["table"] = table()
        interrupt.add_note(f"The finished rows are in {path or 'sys.last_value.table'}.")
        raise
    if "failure" in finished:
        failures = finished.failure.dropna()
        warnings.warn(
            f"{len(failures)} of {len(jobs)} trials failed, the first with {failures.iloc[0]}", stacklevel=3
        )
    return finished


def _run(trial: Trial, job: Job, point: Row) -> tuple[Job, Row]:
    key, seed = job
    try:
        result = interruptible(trial, rng=np.random.default_rng([seed, int(key, 16)]), **point)
        if not isinstance(result, Mapping):
            raise TypeError(f"a trial must return a dict, got {checks.shown(result)}")
        if taken := sorted(result.keys() & (_RESERVED | point.keys())):
            raise ValueError(f"a trial's results must not be named {taken}")
        # Through the file's encoding even without a file, so that a resumed table is the same.
        return job, {"seed": seed} | {str(name): decode(encode(value)) for name, value in result.items()}
    except Exception as error:
        if interrupt := interrupts.behind(error):
            raise interrupt from None
        return job, {"seed": seed, "failure": f"{type(error).__name__}: {error}"}


def _axis(name: str, values: Any) -> dict[str, Any]:
    """The values, by their hashes."""
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if name in _RESERVED or not listed:
        raise ValueError(
            f"grid[{name!r}] must be a list of values, and not named {sorted(_RESERVED)}, "
            f"got {checks.shown(values)}"
        )
    if len(axis := {fingerprint(value): value for value in listed}) < len(listed):
        raise ValueError(f"grid[{name!r}] must not repeat a value, got {checks.shown(listed)}")
    return axis


def _points(axes: Mapping[str, Mapping[str, Any]]) -> tuple[dict[str, Row], dict[str, Row]]:
    """Each point by its hash: as the trial gets it, and as the file shows it."""
    shown = {name: {key: _cell(value) for key, value in axis.items()} for name, axis in axes.items()}
    points, cells = {}, {}
    for keys in itertools.product(*axes.values()):
        key = fingerprint(sorted(pairs := list(zip(axes, keys, strict=True))))
        points[key], cells[key] = ({name: table[name][k] for name, k in pairs} for table in (axes, shown))
    return points, cells


def _cell(value: Any) -> Any:
    try:
        return decode(encode(value))
    except TypeError:
        return _Described(described(value))


class _Described(str):
    """Stands in a cell for an object."""


def _format_1_keys(file: SweepFile, cells: Mapping[str, Row]) -> dict[str, str]:
    """Format 1 hashed objects by their bytecode. Its hashes for such points, found by their cells."""
    names, stored = list(next(iter(cells.values()))), {key for key, _ in file.rows}
    old = {key: row for (key, _), (row, version, _) in file.rows.items() if version == 1 and key not in cells}
    new = {
        key: row
        for key, row in cells.items()
        if key not in stored and any(isinstance(cell, _Described) for cell in row.values())
    }
    texts = {key: encode([row.get(name) for name in names]) for key, row in (old | new).items()}
    times = Counter(texts.values())
    by_text = {texts[key]: key for key in old if times[texts[key]] == 2}
    return {key: by_text[texts[key]] for key in new if texts[key] in by_text}
