"""Runs Programs on a local `sf.Engine`, around the faults of the stock backends."""

import copy
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from slaen_sf.arrays import Floats, tensorflow
from slaen_sf.backends.fast_gaussian import FastGaussian
from slaen_sf.backends.truncation import fock_demands
from slaen_sf.compiler.programs import unit
from slaen_sf.errors import BackendError

import strawberryfields as sf

FOCK_TOLERANCE = 0.05
"""The largest estimated error in the variance that a Fock backend's cutoff may cause."""
_FOCK_RANGE = 5.0
"""The Fock backends draw homodyne outcomes from a grid that ends at this amplitude."""
_ONE_AT_A_TIME = threading.RLock()
"""A stock engine holds the state of its run, and all of them draw from one global generator."""


def run_local(engine: sf.LocalEngine, program: sf.Program, shots: int, rng: np.random.Generator) -> Floats:
    """Samples (shots, detectors) in the units of `sf.hbar`, which depend on `rng` alone."""
    if isinstance(engine.backend, FastGaussian):
        backend = copy.copy(engine.backend)
        backend.rng = rng
        run = partial(
            sf.LocalEngine.run, program=program, modes=[], compile_options={"warn_connected": False}
        )
        if program.has_feed_forward or program.has_post_selection:  # an engine refuses many shots of these
            return np.concatenate([run(sf.Engine(backend)).samples for _ in range(shots)])
        return run(sf.Engine(backend), shots=shots).samples
    if engine.backend.supports("fock_basis"):
        _check_fock_space_holds(engine, program)
    samples = []
    quietly = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with _ONE_AT_A_TIME, _seeded(engine, rng), quietly:
        # One shot at a time: gaussian refuses more, and bosonic loses the correlations between modes.
        for _ in range(shots):
            if engine.run_progs:
                engine.reset()
            samples.append(engine.run(program, modes=[], compile_options={"warn_connected": False}).samples)
    return np.concatenate(samples)


@contextmanager
def _seeded(engine: sf.LocalEngine, rng: np.random.Generator) -> Iterator[None]:
    """The stock backends draw from global generators. NumPy's is lent to them, and put back."""
    before = np.random.get_state()  # noqa: NPY002
    np.random.seed(rng.integers(2**32, size=4))  # noqa: NPY002
    if engine.backend_name == "tf":
        tensorflow().random.set_seed(int(rng.integers(2**31)))
    try:
        yield
    finally:
        np.random.set_state(before)  # noqa: NPY002


def _check_fock_space_holds(engine: sf.LocalEngine, program: sf.Program) -> None:
    """Refuses light that the engine's cutoff or its grid of outcomes would distort."""
    cutoff = engine.backend_options.get("cutoff_dim", 0)
    needed, reach = fock_demands(program, FOCK_TOLERANCE)
    if cutoff < needed:
        raise BackendError(
            f"cutoff_dim={cutoff} would truncate this circuit's light: it needs at least {needed}. "
            "Raise the cutoff, use fewer photons or smaller displacements, or use a Gaussian backend."
        )
    if reach > _FOCK_RANGE:
        raise BackendError(
            f"outcomes reach {reach * unit():.1f}, and the {engine.backend_name} backend cuts them off at "
            f"{_FOCK_RANGE * unit():.1f}. Use a Gaussian backend."
        )
