"""Numba's cache on disk, made so that no fault of the disk ends a run. At worst, code is compiled again."""

from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache


class ForgivingCache(FunctionCache):
    """Takes an entry that cannot be read for a missing one, and skips one that cannot be written."""

    @classmethod
    def attach(cls, dispatcher: Any) -> None:
        """Give a compiled function such a cache, unless no folder is writable."""
        with suppress(RuntimeError):
            dispatcher._cache = cls(dispatcher.py_func)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a file that a power cut emptied or garbled can raise anything as it is unpickled
            with suppress(OSError):  # another user's files
                self.flush()  # saving reads the index too, so that has to go
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):  # a full disk, or a damaged index that could not be replaced
            super().save_overload(sig, data)
