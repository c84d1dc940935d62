"""Runs Programs through an `sf.RemoteEngine`."""

import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends.errors import BackendError

import strawberryfields as sf
from strawberryfields.compilers import compiler_db
from strawberryfields.program_utils import CircuitError

HBAR = 2.0
"""Blackbird carries no hbar, so a device answers in the default convention, whatever `sf.hbar` is here."""


@dataclass(frozen=True)
class Remote:
    """An `sf.RemoteEngine`, and the seconds to wait for each job before it is cancelled."""

    engine: sf.RemoteEngine
    timeout: float = 600.0

    def __post_init__(self) -> None:
        checks.positive("timeout", self.timeout)
        if self.engine._connection is None:
            raise ValueError(
                "the RemoteEngine needs connection=xcc.Connection(host=...): "
                "its default, Xanadu's cloud, is closed"
            )

    def samples(self, program: sf.Program, shots: int) -> Floats:
        try:
            job = self.engine.run_async(self._compiled(program), shots=shots)
            self._wait_for(job)
            return sf.Result(job.get_result()).samples
        except OSError as error:
            raise BackendError(f"the connection to {self.engine.target} failed: {error}") from error

    def _compiled(self, program: sf.Program) -> sf.Program:
        device = self.engine.device
        compiler = compiler_db[device.default_compiler]()
        lacking = {type(command.op).__name__ for command in program.circuit}
        lacking -= {*compiler.primitives, *compiler.decompositions}
        if lacking:
            raise BackendError(
                f"{device.target} cannot run this circuit: it lacks {', '.join(sorted(lacking))}"
            )
        try:
            return program.compile(device=device, warn_connected=False)
        except CircuitError as error:
            raise BackendError(f"{device.target} cannot run this circuit: {error}") from error

    def _wait_for(self, job: Any) -> None:
        start = time.monotonic()
        try:
            while not job.finished:
                waited = time.monotonic() - start
                if waited > self.timeout:
                    raise BackendError(f"job {job.id} timed out after {self.timeout:g} s, and was cancelled")
                time.sleep(min(waited / 4, self.engine.POLLING_INTERVAL_SECONDS))
                job.clear()
        except BaseException:
            with suppress(OSError):
                job.cancel()
            raise
        if job.status != "complete":
            raise BackendError(
                f"job {job.id} on {self.engine.target} ended as {job.status!r}: {job.metadata}"
            )
