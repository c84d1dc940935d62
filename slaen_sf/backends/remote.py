"""Runs Programs through an `sf.RemoteEngine`."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus
from typing import Any

import requests

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.compiler.programs import commands_of, converted, program_of
from slaen_sf.errors import BackendError

import strawberryfields as sf
from strawberryfields.compilers import compiler_db

HBAR = 2.0
"""Blackbird carries no hbar, so a device answers in the default convention, whatever `sf.hbar` is here."""

_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 20.0
"""Seconds before a request is tried again. The pause doubles each time, to let a busy server recover."""
_POLLS = 4
"""A job is asked about so many times within its age, so that a short one is not kept waiting."""
_BRIEFLY = 2.0
"""Seconds for which a request is tried again, where no job's result is at stake."""
_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)


@dataclass(frozen=True)
class Remote:
    """An `sf.RemoteEngine` with a time limit, for use as a `backend`.

    A request that fails for a passing reason is tried again, with growing pauses. Whatever else goes wrong
    raises `BackendError`, with a message that holds no credentials.

    Args:
        engine: it needs a `connection` of its own.
        timeout: the seconds to wait for each job, outages included, before it is cancelled.

    Examples:
        >>> import xcc
        >>> connection = xcc.Connection(access_token="secret", host="127.0.0.1", port=8000, tls=False)
        >>> sl.Remote(sf.RemoteEngine("bench", connection), timeout=30)
        Remote('bench' at http://127.0.0.1:8000/, timeout=30)
    """

    engine: sf.RemoteEngine
    timeout: float = 600.0

    def __post_init__(self) -> None:
        checks.positive("timeout", self.timeout)
        if not isinstance(self.engine, sf.RemoteEngine):
            raise ValueError(f"engine must be an sf.RemoteEngine, got a {type(self.engine).__name__}")
        if self.engine._connection is None:
            raise ValueError(
                "the RemoteEngine needs connection=xcc.Connection(host=...): "
                "its default, Xanadu's cloud, is closed"
            )

    def __repr__(self) -> str:
        return f"Remote({self.engine.target!r} at {self.engine.connection.url()}, timeout={self.timeout:g})"

    def samples(self, program: sf.Program, shots: int) -> Floats:
        """Run one job. Returns its outcomes at `HBAR`, shape (shots, detectors)."""
        secrets = self._secrets()
        try:
            return self._run(program, shots)
        except BackendError as error:
            # A server may echo a token, and so may the HTTP client's complaint about a header.
            message = str(error)
            for secret in sorted(secrets | self._secrets(), key=len, reverse=True):
                message = message.replace(secret, "***")
        raise BackendError(message)  # out here, so that no traceback shows the first error

    def _secrets(self) -> set[str]:
        """The tokens, and whatever else the connection sends that is not known to be public."""
        connection = self.engine.connection
        public = ("Accept-Version", "User-Agent")
        headers = [value for name, value in connection.headers.items() if name not in public]
        texts = [connection.access_token, connection.refresh_token, *headers]
        return {str(text).split()[-1] for text in texts if text and str(text).strip()} - {"None"}

    def _run(self, program: sf.Program, shots: int) -> Floats:
        target = self.engine.target
        if sf.hbar != HBAR:
            commands = converted(commands_of(program.circuit), sf.hbar, HBAR)
            program = program_of(program.init_num_subsystems, commands, program.name)
        device = _asked(f"the description of {target}", lambda: self.engine.device, outage=_BRIEFLY)
        submit = partial(self.engine.run_async, _compiled(program, device), shots=shots)
        job = _asked(f"a new job on {target}", submit, outage=self.timeout, once=True)
        try:
            self._wait_for(job)
            return _asked(f"the result of job {job.id}", partial(_result, job), outage=self.timeout)
        finally:
            job.clear()  # or the client keeps every job for good

    def _wait_for(self, job: Any) -> None:
        """Returns once the job is complete. On a timeout, an error or Ctrl-C, it cancels the job."""
        start = time.monotonic()
        status = None
        try:
            while status not in ("complete", "failed", "cancelled"):
                waited = time.monotonic() - start
                if waited > self.timeout:
                    raise BackendError(f"job {job.id} timed out after {self.timeout:g} s")
                time.sleep(min(waited / _POLLS, self.engine.POLLING_INTERVAL_SECONDS))
                left = self.timeout - waited
                status = _asked(
                    f"the status of job {job.id}", partial(_polled, job), outage=left, garbled=left
                )
        except BackendError as error:
            raise BackendError(f"{error}. {self._cancel(job)}") from None
        except BaseException as error:
            error.add_note(self._cancel(job))
            raise
        if status != "complete":
            details = job._details.get("meta", "no reason given")
            raise BackendError(f"job {job.id} on {self.engine.target} ended as {status!r}: {details}")

    def _cancel(self, job: Any) -> str:
        """Tries to cancel a job, and returns a sentence on what came of that."""

        def cancelled() -> bool:
            self.engine.connection.request("PATCH", f"/jobs/{job.id}", json={"status": "cancelled"})
            return _polled(job) == "cancelled"

        with suppress(BackendError):
            if _asked("a cancellation", cancelled, outage=_BRIEFLY):
                return f"Job {job.id} was cancelled."
        return f"Job {job.id} could not be cancelled, and may still run on {self.engine.target}."


def _asked[T](
    what: str, request: Callable[[], T], *, outage: float, garbled: float = 0, once: bool = False
) -> T:
    """The answer to `request`, tried again for so many seconds of an `outage`, or of `garbled` answers.

    A request that must arrive only `once` is repeated only if the server says that it did not take it.
    """
    start = time.monotonic()
    pause = _FIRST_PAUSE
    while True:
        try:
            return request()
        except Exception as error:  # the client lets through whatever an odd answer causes
            status = getattr(getattr(error, "response", None), "status_code", None)
            if status in _BUSY:
                patience = outage
            elif once or (status and status < HTTPStatus.INTERNAL_SERVER_ERROR):
                patience = 0
            else:
                patience = outage if status or _unanswered(error) else max(garbled, _BRIEFLY)
            left = start + patience - time.monotonic()
            if left <= 0:
                raise BackendError(f"asking for {what} failed: {type(error).__name__}: {error}") from None
        time.sleep(min(pause, left))
        pause = min(2 * pause, _LONGEST_PAUSE)


def _unanswered(error: BaseException) -> bool:
    return isinstance(error.__cause__ or error, requests.ConnectionError | requests.Timeout)


def _polled(job: Any) -> str:
    """The job's status from the server, and not from the client's cache."""
    job.clear()
    return job.status


def _result(job: Any) -> Floats:
    try:
        return job.get_result()["output"][0]
    except OSError:
        raise
    except Exception as error:  # NumPy's own words would advise loading it as a pickle
        raise ValueError("it is not a whole .npz file of samples") from error


def _compiled(program: sf.Program, device: Any) -> sf.Program:
    try:
        if device.default_compiler not in compiler_db:
            raise ValueError(f"Strawberry Fields does not know its compiler, {device.default_compiler!r}")
        compiler = compiler_db[device.default_compiler]()
        needed = {type(command.op).__name__ for command in program.circuit}
        lacking = needed - {*compiler.primitives, *compiler.decompositions}
        if lacking:
            raise ValueError(f"it lacks {', '.join(sorted(lacking))}")
        return program.compile(device=device, warn_connected=False)
    except Exception as error:  # the device's description is the server's, and may be anything
        raise BackendError(f"{device.target} cannot run this circuit: {error}") from None
