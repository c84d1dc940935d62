"""Compiles hot loops with Numba, and keeps them on disk for as long as their source is unchanged.

Numba has no public way to do either safely, so this module and `numba_cache` use a few of its private names.
The tests fail if one of them stops having its effect.
"""

import hashlib
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from pathlib import Path
from types import ModuleType
from typing import Any

from numba import njit

from slaen_sf import interrupts
from slaen_sf.numba_cache import ForgivingCache

VECTORISED: dict[str, Any] = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy"}
"""Options that let a loop run on several numbers at once. NaN and infinity keep their meaning."""
_BARE: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
inlined = njit(**VECTORISED, **_BARE, forceinline=True)
"""For a kernel's helpers, which make no arrays. They count no references, and LLVM inlines them, which
compiles much quicker than Numba's own inlining."""


def kernel(function: Callable[..., Any] | None = None, **options: Any) -> Any:
    """`numba.njit` with a cache, and safe under Ctrl-C. Use it bare, or with Numba's options.

    A parameter that takes a random generator must be annotated as one.
    """
    if function is None:
        return partial(kernel, **options)
    compiled = njit(**options)(function)
    if not hasattr(compiled, "compile"):  # NUMBA_DISABLE_JIT
        return compiled
    _Cache.attach(compiled)
    # LLVM calls back into Python, where an exception would be printed and dropped.
    compiled.compile = interrupts.deferred()(compiled.compile)

    @wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return compiled(*args, **kwargs)
        except SystemError as error:  # Numba runs Python code to return an array, and ignores its errors
            raise interrupts.behind(error) or error from None

    if "Generator" in str(function.__annotations__):  # Numba crashes if it is interrupted while taking one in
        call = interrupts.deferred()(call)
    # By these, Numba calls or inlines the compiled function where a kernel names this one.
    vars(call).update(
        _numba_type_=compiled._numba_type_,
        py_func=function,
        targetoptions=compiled.targetoptions,
        dispatcher=compiled,
    )
    return call


class _Cache(ForgivingCache):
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
