"""Runs calls through joblib and hands over each result, so that Ctrl-C costs none that has finished."""

import _thread
import itertools
import threading
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from types import FrameType
from typing import Any

import joblib
from joblib.parallel import MultiprocessingBackend, get_active_backend

from slaen_sf import interrupts

_GRACE_SECONDS = 0.25
"""The time after Ctrl-C in which results that are on their way are still taken."""


def run_each(
    calls: Iterable[Callable[[], Any]], take: Callable[[Any], None], n_jobs: int | None, batched: bool
) -> None:
    """Make each call, and pass its result to `take` as it comes. Results of `batched` calls come in groups.

    After Ctrl-C no further call starts, and the `KeyboardInterrupt` is raised once the results that are on
    their way have been taken.
    """
    stop = _GracefulStop()
    until_stopped = itertools.takewhile(lambda _: stop.cause is None, calls)
    results = _results(map(joblib.delayed(_result_or_interrupt), until_stopped), n_jobs, batched)
    try:
        with interrupts.handled_by(stop.on_signal), closing(stop):
            for result in results:
                if isinstance(result, KeyboardInterrupt):
                    stop.request(result)
                else:
                    take(result)
    except BaseException:
        if stop.cause is None:  # or else Ctrl-C has killed a worker, or the grace is over
            raise
    finally:
        with warnings.catch_warnings(action="ignore"):  # joblib's, of the calls that it abandons
            results.close()
    if stop.cause is not None:
        raise stop.cause


def _results(calls: Iterator[Any], n_jobs: int | None, batched: bool) -> Any:
    """A generator of the results of joblib's delayed calls, each as early as the active backend allows."""
    backend, active_jobs = get_active_backend()
    options: dict[str, Any] = {"return_as": "generator_unordered", "batch_size": "auto" if batched else 1}
    if type(backend) is MultiprocessingBackend:  # it hands over nothing until the end, unlike loky
        yield from joblib.Parallel(n_jobs or active_jobs, backend="loky", **options)(calls)
    elif backend.supports_return_generator:
        yield from joblib.Parallel(n_jobs, **options)(calls)
    else:
        with joblib.Parallel(n_jobs) as parallel:
            for batch in itertools.batched(calls, joblib.effective_n_jobs(n_jobs), strict=False):
                yield from parallel(batch)


def _result_or_interrupt(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except KeyboardInterrupt as interrupt:  # raised, it would make joblib drop the results in its queue
        return interrupt


def interruptible(function: Callable[..., Any], /, **arguments: Any) -> Any:
    """Call `function`. Only inside it does Ctrl-C take effect at once."""
    return function(**arguments)


class _GracefulStop:
    """Notes the first Ctrl-C as `cause`, and interrupts for good after the grace, or at a second one."""

    def __init__(self) -> None:
        self.cause: KeyboardInterrupt | None = None
        self._timer = threading.Timer(_GRACE_SECONDS, _thread.interrupt_main)

    def on_signal(self, _: int, frame: FrameType | None) -> None:
        if self.cause is not None:
            raise KeyboardInterrupt
        interrupt = KeyboardInterrupt()
        self.request(interrupt)  # also where a call gets it, and may swallow it
        callers = itertools.islice(traceback.walk_stack(frame), 1, None)
        if any(caller.f_code is interruptible.__code__ for caller, _ in callers):
            raise interrupt

    def request(self, cause: KeyboardInterrupt) -> None:
        if self.cause is None:
            self.cause = cause
            if threading.current_thread() is threading.main_thread():
                self._timer.start()

    def close(self) -> None:
        self._timer.cancel()
