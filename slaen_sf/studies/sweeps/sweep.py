"""Runs a trial over a grid and seeds, in parallel, and resumably."""

import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from slaen_sf import checks, interrupts
from slaen_sf.display import progress_bar
from slaen_sf.studies.sweeps import migration, replay
from slaen_sf.studies.sweeps.file import Job, Row, StoredRow, SweepFile, decode, encode
from slaen_sf.studies.sweeps.fingerprint import fingerprint
from slaen_sf.studies.sweeps.grid import RESERVED, Grid
from slaen_sf.studies.sweeps.workers import interruptible, run_each

type Trial = Callable[..., Mapping[str, Any]]

_SECONDS_BEFORE_BAR = 2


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
            the file if they or the trial's source text have changed, and then does what is missing. That
            includes the rows of a point that names a file or a folder whose contents have changed.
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
    seeds = _checked_seeds(seeds)
    checked_grid = Grid(grid or {}, None if path is None else Path(path))
    file = None if path is None else SweepFile(path)
    runner = _Runner(trial, checked_grid, n_jobs, file)
    if file:
        runner.resume(file, trial_id)

    jobs = [Job(point, seed) for point in runner.grid.points for seed in seeds]
    try:
        runner.run_missing(jobs, progress)
        table = runner.table(jobs)
    except KeyboardInterrupt as interrupt:
        # A failure may be the work of this Ctrl-C.
        succeeded = [job for job in jobs if job in runner.results and "failure" not in runner.results[job]]
        vars(interrupt)["table"] = runner.table(succeeded)
        interrupt.add_note(f"The finished rows are in {path or 'sys.last_value.table'}.")
        raise
    if "failure" in table:
        failures = table.failure.dropna()
        warnings.warn(
            f"{len(failures)} of {len(jobs)} trials failed, the first with {failures.iloc[0]}", stacklevel=3
        )
    return table


class _Runner:
    """One call of `sweep`. `results` has the seed and the trial's results for each job that is done."""

    def __init__(self, trial: Trial, grid: Grid, n_jobs: int | None, file: SweepFile | None) -> None:
        self.grid = grid
        self.results: dict[Job, Row] = {}
        self._trial = trial
        self._n_jobs = n_jobs
        self._file = file
        self._trial_id = ""
        self._streams: dict[str, str] = {}
        """For a point that an older format has stored, the hash that seeds its generators."""

    def resume(self, file: SweepFile, trial_id: str | None) -> None:
        """Take the file's rows that still hold as results. A file that is refused stays as it is."""
        self._trial_id = str(trial_id or fingerprint.of_trial(self._trial))
        foreign = [stored for stored in file.rows.values() if stored.trial_id != self._trial_id]
        if foreign and not trial_id:
            foreign = migration.of_another_trial(foreign, self._trial)
        if foreign:
            raise ValueError(
                f"{file.path} holds rows of a different trial: its source text, a constant that it names, or "
                f"its trial_id has changed. Give another path, or trial_id={foreign[0].trial_id!r} if it "
                "still computes the same"
            )

        upgrade = migration.upgrade(file, self.grid)
        points = self.grid.points
        rows = dict(upgrade.rows.get(job, (job, stored)) for job, stored in file.rows.items())
        rows = {job: stored for job, stored in rows.items() if job.point in points}
        self._streams = {job.point: stored.stream for job, stored in rows.items()}
        outdated = [job for job, stored in rows.items() if stored.files != points[job.point].files]
        if not trial_id:
            for job in outdated:
                del rows[job]
            self._run(
                replay.to_replay(list(rows), points, thorough=upgrade.in_doubt),
                lambda job, result: replay.check_replay(file.path, points[job.point], rows[job], result),
            )
        elif outdated:
            warnings.warn(
                f"the files that {points[outdated[0].point].cells} names have changed since its rows were "
                f"stored, and trial_id keeps those rows: delete them from {file.path} to run them again",
                stacklevel=4,
            )
        for job, stored in rows.items():
            self.results[job] = {
                name: cell for name, cell in stored.row.items() if name not in self.grid.axes
            }
        file.upgrade(self._trial_id, upgrade.rows)

    def run_missing(self, jobs: list[Job], progress: bool) -> None:
        """Run the jobs that have no result yet, and store each one that succeeds."""
        missing = [job for job in jobs if job not in self.results]

        def take(job: Job, result: Row) -> None:
            self.results[job] = result
            if self._file and "failure" not in result:
                point = self.grid.points[job.point]
                stream = self._streams.get(job.point, "")
                self._file.add(job, StoredRow(point.cells | result, self._trial_id, stream, point.files))
            bar.update()

        done = len(jobs) - len(missing)
        with progress_bar(total=len(jobs), initial=done, delay=_SECONDS_BEFORE_BAR, wanted=progress) as bar:
            self._run(missing, take)

    def table(self, jobs: list[Job]) -> pd.DataFrame:
        """A row for each of these jobs: the grid's columns, the seed, and the results by name."""
        rows = [self.grid.points[job.point].arguments | self.results[job] for job in jobs]
        leading = [*self.grid.axes, "seed"]
        others = {name for row in rows for name in row} - set(leading)
        return pd.DataFrame(rows, columns=leading + sorted(others))

    def _run(self, jobs: list[Job], take: Callable[[Job, Row], None]) -> None:
        calls = (
            partial(
                _call_trial,
                self._trial,
                job,
                self.grid.points[job.point].arguments,
                self._streams.get(job.point) or job.point,
            )
            for job in jobs
        )
        # In batches, short trials are quicker, but a row reaches the file only when its batch is done.
        run_each(calls, lambda finished: take(*finished), self._n_jobs, batched=self._file is None)


def _call_trial(trial: Trial, job: Job, arguments: dict[str, Any], stream: str) -> tuple[Job, Row]:
    """Run one job, in any process. Returns it with its seed and results, or with its `failure`."""
    rng = np.random.default_rng([job.seed, int(stream, 16)])
    try:
        result = interruptible(trial, rng=rng, **arguments)
        if not isinstance(result, Mapping):
            raise TypeError(f"a trial must return a dict, got {checks.shown(result)}")
        if taken := sorted(result.keys() & (RESERVED | arguments.keys())):
            raise ValueError(f"a trial's results must not be named {taken}")
        # Through the file's encoding even without a file, so that a resumed table is the same.
        return job, {"seed": job.seed} | {str(name): decode(encode(value)) for name, value in result.items()}
    except Exception as error:
        if interrupt := interrupts.behind(error):
            raise interrupt from None
        return job, {"seed": job.seed, "failure": f"{type(error).__name__}: {error}"}


def _checked_seeds(seeds: int | Iterable[int]) -> list[int]:
    given = seeds if isinstance(seeds, Iterable) else range(checks.count("seeds", seeds))
    numbers = [checks.count("seeds", seed, least=0) for seed in given]
    if not numbers or len(set(numbers)) < len(numbers):
        raise ValueError(f"seeds must not be empty, and must not repeat a value, got {checks.shown(numbers)}")
    return numbers
