"""Runs a trial over a grid and seeds, in parallel, and resumably."""

import itertools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import joblib
import numpy as np
import pandas as pd
from tqdm import tqdm

from slaen_sf import checks
from slaen_sf.studies.fingerprint import fingerprint
from slaen_sf.studies.sweep_file import KEY, Row, SweepFile, decode, encode

_RESERVED = {"rng", "seed", "failure", KEY}


def sweep(
    trial: Callable[..., Mapping[str, Any]],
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
    A trial that raises gets a `failure` column and a warning, and is tried again by the next run.

    Args:
        path: a CSV file that takes each row as it finishes. A rerun does only what is missing.
        n_jobs: as in joblib. For a Dask cluster, call this inside `joblib.parallel_config(backend="dask")`.
        trial_id: marks the file as this trial's. By default a hash of its code and the variables it uses.

    >>> sweep(lambda rng, n: {"twice": 2 * n}, {"n": [1, 5]}).twice.tolist()
    [2, 10]
    """
    axes = {name: _axis(name, values) for name, values in (grid or {}).items()}
    seeds = seeds if isinstance(seeds, Iterable) else range(checks.count("seeds", seeds))
    seeds = [checks.count("seeds", seed, least=0) for seed in seeds]
    points = [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]
    keys = [
        fingerprint(sorted((name, fingerprint(value)) for name, value in point.items())) for point in points
    ]
    jobs = {(key, seed): point for key, point in zip(keys, points, strict=True) for seed in seeds}
    if len(jobs) < len(points) * len(seeds):
        raise ValueError(
            f"grid and seeds must not repeat a value, got {checks.shown(axes)} and {checks.shown(seeds)}"
        )

    file = None if path is None else SweepFile(path, trial_id or fingerprint(trial))
    results = {
        job: {k: v for k, v in file.rows[job].items() if k not in axes}
        for job in jobs
        if file and job in file.rows
    }
    calls = [joblib.delayed(_run)(trial, job, point) for job, point in jobs.items() if job not in results]
    with tqdm(total=len(jobs), initial=len(results), delay=2, leave=False, disable=not progress) as bar:
        for job, result in joblib.Parallel(n_jobs, return_as="generator_unordered")(calls):
            results[job] = result
            if file and "failure" not in result:
                file.add(job[0], {name: _shown(value) for name, value in jobs[job].items()} | result)
            bar.update()

    table = pd.DataFrame([point | results[job] for job, point in jobs.items()])
    if "failure" in table:
        failures = table.failure.dropna()
        warnings.warn(
            f"{len(failures)} of {len(table)} trials failed, the first with {failures.iloc[0]}", stacklevel=2
        )
    first = [*axes, "seed"]
    return table[first + sorted(set(table) - set(first))]


def _run(
    trial: Callable[..., Mapping[str, Any]], job: tuple[str, int], point: Row
) -> tuple[tuple[str, int], Row]:
    key, seed = job
    try:
        result = trial(rng=np.random.default_rng([seed, int(key, 16)]), **point)
        if not isinstance(result, Mapping):
            raise TypeError(f"a trial must return a dict, got {checks.shown(result)}")
        if taken := sorted(result.keys() & (_RESERVED | point.keys())):
            raise ValueError(f"a trial's results must not be named {taken}")
        # Through the file's encoding even without a file, so that a resumed table is the same.
        return job, {"seed": seed} | {str(name): decode(encode(value)) for name, value in result.items()}
    except Exception as error:
        return job, {"seed": seed, "failure": f"{type(error).__name__}: {error}"}


def _axis(name: str, values: Any) -> list[Any]:
    listed = list(values) if isinstance(values, Iterable) and not isinstance(values, str) else []
    if name in _RESERVED or not listed:
        raise ValueError(
            f"grid[{name!r}] must be a list of values, and not named {sorted(_RESERVED)}, "
            f"got {checks.shown(values)}"
        )
    return listed


def _shown(value: Any) -> Any:
    try:
        return decode(encode(value))
    except TypeError:
        return repr(value)
