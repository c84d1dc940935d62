"""Runs numeric Programs on a backend of the user's choice."""

from collections.abc import Callable
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends import remote
from slaen_sf.backends.fast_gaussian import FastGaussian
from slaen_sf.backends.local import run_local
from slaen_sf.backends.portable import portable
from slaen_sf.compiler.programs import commands_of, unit
from slaen_sf.errors import BackendError

import strawberryfields as sf
from strawberryfields import ops

_COUNTERS = ops.MeasureFock, ops.MeasureThreshold


def checked_backend(name: str, backend: Any) -> Any:
    """The argument `name` as a backend, with an engine around it if it is a bare one."""
    if isinstance(backend, sf.RemoteEngine):
        remote.Remote(backend)  # checks its connection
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
    """Whether it is known to run in this process, and not on a device."""
    return backend is None or isinstance(backend, sf.LocalEngine)


def is_built_in(backend: Any) -> bool:
    """Also for an engine on `FastGaussian`, which draws the same shots but would refuse more Programs."""
    return backend is None or type(getattr(backend, "backend", None)) is FastGaussian


def run(backend: Any, program: sf.Program, shots: int, rng: np.random.Generator) -> Floats:
    """Outcomes (shots, k) of a numeric Program in amplitude units. A heterodyne detector has two columns."""
    _check_it_is_sampled_faithfully(backend, program)
    detectors = [
        (mode, type(operation))
        for operation, modes in commands_of(program.circuit)
        if isinstance(operation, ops.Measurement)
        for mode in modes
    ]
    kind_by_mode = dict(detectors)
    if len(kind_by_mode) < len(detectors):
        raise BackendError(
            "Strawberry Fields returns one outcome per mode, and this circuit measures a mode twice"
        )
    samples, hbar = _samples(backend, portable(program), shots, rng)
    kinds = [kind_by_mode[mode] for mode in sorted(kind_by_mode)]
    heterodyne = np.array([kind is ops.MeasureHeterodyne for kind in kinds])
    units = np.array([unit(hbar) if kind is ops.MeasureHomodyne else 1 for kind in kinds])
    shape = shots, len(kinds)
    if not heterodyne.any():
        return checked_outcomes("the backend", np.real_if_close(samples), shape) / units
    real, imaginary = (checked_outcomes("the backend", part(samples), shape) for part in (np.real, np.imag))
    parts = np.stack([real / units, imaginary], -1)
    return parts[:, np.column_stack([np.ones_like(heterodyne), heterodyne])]


def _samples(backend: Any, program: sf.Program, shots: int, rng: np.random.Generator) -> tuple[Any, float]:
    """What the backend returns, and the hbar that it works at."""
    if isinstance(backend, sf.RemoteEngine):
        backend = remote.Remote(backend)
    if isinstance(backend, remote.Remote):
        return backend.samples(program, shots), remote.HBAR
    if isinstance(backend, sf.LocalEngine):
        return run_local(backend, program, shots, rng), sf.hbar
    return backend.run(program, shots=shots).samples, sf.hbar


def _check_it_is_sampled_faithfully(backend: Any, program: sf.Program) -> None:
    """Refuses what this backend would run, and get wrong."""
    if isinstance(program, sf.TDMProgram):
        raise BackendError("other backends run a TDMProgram's shots as one stream: use the built-in engine")
    if not isinstance(backend, sf.LocalEngine) or is_built_in(backend):
        return
    drawn = False  # whether a detector so far has had a random outcome
    for operation in (command.op for command in program.circuit if isinstance(command.op, ops.Measurement)):
        selects = operation.select is not None
        if isinstance(operation, _COUNTERS) and not isinstance(backend.backend, FastGaussian):
            raise BackendError("the stock backends bias photon counts by a cutoff: use the built-in engine")
        if selects and backend.backend_name == "bosonic" and isinstance(operation, ops.MeasureHeterodyne):
            raise BackendError("bosonic post-selects a heterodyne at half its value: use the built-in engine")
        if selects and drawn:
            raise BackendError(
                "on this backend post-selection does not condition earlier detectors: "
                "put it first, or use the built-in engine"
            )
        drawn |= not selects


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
        found = run(backend, program_for(setting), len(rows), rng)
        outcomes[rows] = checked_outcomes("the backend", found, (len(rows), k))
    return outcomes


def checked_outcomes(source: str, outcomes: Any, shape: tuple[int, int]) -> Floats:
    """What `source` returned, as finite floats of this shape."""
    try:
        array = checks.finite(f"the outcomes from {source}", outcomes)
    except ValueError as error:
        raise BackendError(str(error)) from None
    if array.shape != shape:
        raise BackendError(f"{source} must return outcomes of shape {shape}, got {array.shape}")
    return array
