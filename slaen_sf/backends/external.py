"""Runs numeric Programs on a backend of the user's choice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends import remote
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.local import run_local
from slaen_sf.backends.operations import unit
from slaen_sf.backends.portable import portable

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


def run(backend: Any, program: sf.Program, shots: int, rng: np.random.Generator) -> Floats:
    """Outcomes (shots, k) of a numeric Program in amplitude units. A heterodyne detector has two columns."""
    detectors = sorted(
        (c.reg[0].ind, type(c.op) is ops.MeasureHeterodyne)
        for c in program.circuit
        if isinstance(c.op, ops.Measurement)
    )
    if len(dict(detectors)) < len(detectors):
        raise BackendError(
            "Strawberry Fields returns one outcome per mode, and this circuit measures a mode twice"
        )
    program = portable(program)
    if isinstance(backend, sf.RemoteEngine):
        backend = remote.Remote(backend)
    if isinstance(backend, remote.Remote):
        samples, hbar = backend.samples(program, shots), remote.HBAR
    elif isinstance(backend, sf.LocalEngine):
        samples, hbar = run_local(backend, program, shots, rng), sf.hbar
    else:
        samples, hbar = backend.run(program, shots=shots).samples, sf.hbar
    heterodyne, shape = np.array([both for _, both in detectors]), (shots, len(detectors))
    if not heterodyne.any():
        return checked_outcomes("the backend", np.real_if_close(samples), shape) / unit(hbar)
    real, imaginary = (checked_outcomes("the backend", part(samples), shape) for part in (np.real, np.imag))
    parts = np.stack([real / np.where(heterodyne, 1, unit(hbar)), imaginary], -1)
    return parts[:, np.column_stack([np.ones_like(heterodyne), heterodyne])]


def run_each(
    backend: Any,
    program_for: Callable[[Floats], sf.Program],
    settings: Floats,
    k: int,
    rng: np.random.Generator,
) -> Floats:
    """One shot of k outcomes per row of `settings`. Shots that need the same Program go out as one job."""
    distinct, job_of, counts = np.unique(settings, axis=0, return_inverse=True, return_counts=True)
    outcomes = np.empty((len(settings), k))
    rows_of_jobs = np.split(np.argsort(job_of.ravel(), kind="stable"), np.cumsum(counts)[:-1])
    for setting, rows in zip(distinct, rows_of_jobs, strict=False):
        outcomes[rows] = checked_outcomes(
            "the backend", run(backend, program_for(setting), len(rows), rng), (len(rows), k)
        )
    return outcomes


def checked_outcomes(source: str, outcomes: Any, shape: tuple[int, int]) -> Floats:
    try:
        array = checks.finite(f"the outcomes from {source}", outcomes)
    except ValueError as error:
        raise BackendError(str(error)) from None
    if array.shape != shape:
        raise BackendError(f"{source} must return outcomes of shape {shape}, got {array.shape}")
    return array
