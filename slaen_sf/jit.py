"""Compiles hot loops with Numba, and keeps them on disk for as long as their source is unchanged."""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit
from numba.core.caching import FunctionCache


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with a cache. Use it bare, or with Numba's options."""
    if function is None:
        return partial(kernel, **options)
    compiled = njit(**options)(function)
    compiled._cache = _Cache(function)
    return compiled


class _Cache(FunctionCache):
    """Numba watches only a kernel's own file, though it compiles in what that imports."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        return *super()._index_key(sig, codegen), _digest(self._py_func.__module__)


@cache
def _digest(module: str) -> str:
    """Of a module's source, and that of all the package's modules that it draws on."""
    found, queue = set[str](), [module]
    while queue:
        if (name := queue.pop()).startswith(f"{__package__}.") and name not in found | {__name__}:
            found.add(name)
            for value in vars(sys.modules[name]).values():
                queue.append(value.__name__ if isinstance(value, ModuleType) else _home(value))
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(found))
    return hashlib.sha256(b"".join(sources)).hexdigest()


def _home(value: object) -> str:
    return str(getattr(value, "__module__", ""))
