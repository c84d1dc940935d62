"""Runs one Program per sample on a backend of the user's choice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends import remote
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.local import run_local
from slaen_sf.backends.lowering import unit

import strawberryfields as sf
from strawberryfields import ops


def checked_backend(name: str, backend: Any) -> Any:
    if isinstance(backend, sf.RemoteEngine):
        remote.Remote(backend)
    elif isinstance(backend, sf.backends.BaseBackend):
        return sf.Engine(backend)
    elif not (
        backend is None or isinstance(backend, remote.Remote) or callable(getattr(backend, "run", None))
    ):
        raise ValueError(
            f"{name} must be None, an sf.Engine such as sf.Engine('gaussian'), or an object with "
            f"run(program, shots=...), got {checks.shown(backend)}"
        )
    return backend


def is_simulator(backend: Any) -> bool:
    return backend is None or isinstance(backend, sf.LocalEngine)


def run_programs(
    backend: Any,
    program_for: Callable[[Floats], sf.Program],
    data: Floats,
    gain: Floats,
    angles: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """As `run_tape`, on `backend`. Shots that need the same Program go out as one job."""
    shots = np.column_stack([data, np.zeros(len(data)) if angles is None else angles])
    distinct, job_of, counts = np.unique(shots, axis=0, return_inverse=True, return_counts=True)
    outcomes = np.empty((len(data), len(gain)))
    rows_of_jobs = np.split(np.argsort(job_of.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for (*sample, angle), rows in zip(distinct, rows_of_jobs, strict=False):
        program = program_for(np.array(sample))
        for command in program.circuit:
            if isinstance(command.op, ops.MeasureHomodyne):
                command.op = ops.MeasureHomodyne(float(command.op.p[0] + angle), command.op.select)
        outcomes[rows] = _run(backend, program, (len(rows), gain.shape[1]), rng) @ gain.T
    return outcomes


def _run(backend: Any, program: sf.Program, shape: tuple[int, int], rng: np.random.Generator) -> Floats:
    if isinstance(backend, sf.RemoteEngine):
        backend = remote.Remote(backend)
    if isinstance(backend, remote.Remote):
        samples, hbar = backend.samples(program, shape[0]), remote.HBAR
    elif isinstance(backend, sf.LocalEngine):
        samples, hbar = run_local(backend, program, shape[0], rng), sf.hbar
    else:
        samples, hbar = backend.run(program, shots=shape[0]).samples, sf.hbar
    return checked_outcomes("the backend", samples, shape) / unit(hbar)


def checked_outcomes(source: str, outcomes: Any, shape: tuple[int, int]) -> Floats:
    try:
        array = checks.finite(f"the outcomes from {source}", outcomes)
    except ValueError as error:
        raise BackendError(str(error)) from None
    if array.shape != shape:
        raise BackendError(f"{source} must return outcomes of shape {shape}, got {array.shape}")
    return array
