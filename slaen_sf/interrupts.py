"""Ctrl-C, kept away from code that would lose it or be harmed by it."""

import _thread
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any


@contextmanager
def handled_by(handler: Callable[[int, FrameType | None], Any]) -> Iterator[None]:
    """Stand in for the handler that raises `KeyboardInterrupt`, in the one thread where it runs."""
    before = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not (
        before is signal.default_int_handler
        or getattr(before, "__module__", "").startswith(f"{__package__}.")
    ):
        yield
        return
    try:
        signal.signal(signal.SIGINT, handler)
        yield
    finally:
        signal.signal(signal.SIGINT, before)


@contextmanager
def deferred() -> Iterator[None]:
    """Ctrl-C takes effect when the block ends, or when it is pressed again."""
    pressed = False

    def note(*_: Any) -> None:
        nonlocal pressed
        if pressed:
            pressed = False
            raise KeyboardInterrupt
        pressed = True

    try:
        with handled_by(note):
            yield
    finally:
        if pressed:
            signal.raise_signal(signal.SIGINT)


@contextmanager
def never_dropped() -> Iterator[None]:
    """Python drops a Ctrl-C that arrives while it runs a finaliser. In this block, it comes again."""
    before, timers = sys.unraisablehook, list[threading.Timer]()

    def again(dropped: Any) -> None:
        if not issubclass(dropped.exc_type, KeyboardInterrupt):
            return before(dropped)
        timers.append(threading.Timer(0.01, _thread.interrupt_main))
        return timers[-1].start()

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    try:
        sys.unraisablehook = again
        yield
    finally:
        sys.unraisablehook = before
        for timer in timers:
            timer.cancel()
    if timers:
        raise KeyboardInterrupt


def behind(error: BaseException | None) -> KeyboardInterrupt | None:
    """The Ctrl-C that caused this error. Compiled code reports one as a `SystemError`."""
    while error is not None and not isinstance(error, KeyboardInterrupt):
        error = error.__cause__
    return error
