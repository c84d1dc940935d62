"""Every patch of Strawberry Fields 0.23, applied by an import hook. No other module changes it.

It imports `scipy.integrate.simps` and `pkg_resources`, and its parser imports `sre_parse` and
`sre_constants`. All four are gone from today's libraries or Python, so they are lent stand-ins while it
loads. The Walrus is lent a cache that withstands a read-only or damaged disk. Four patches last, and are
in `_patch`.
"""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import wraps
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

from slaen_sf import optional


def install() -> None:
    """Put the hook in place. Nothing is imported until someone asks for Strawberry Fields."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
    if loaded := sys.modules.get("strawberryfields"):
        _patch(loaded)


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name == "strawberryfields.backends.tfbackend":
            optional.tensorflow()  # its own message does not say which Python has TensorFlow
        spec = PathFinder.find_spec(name, path) if name in _LOADERS else None
        if spec and spec.origin:
            spec.loader = _LOADERS[name](name, spec.origin)
        return spec


class _StrawberryLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from scipy import integrate

        resources = ModuleType("pkg_resources")
        vars(resources)["resource_filename"] = lambda _, name: str(Path(self.path).parent / name)
        with (
            warnings.catch_warnings(action="ignore"),
            _lent(vars(warnings), "formatwarning", warnings.formatwarning),
            _lent(vars(integrate), "simps", lambda y, x: integrate.simpson(y, x=x)),
            _lent(sys.modules, "pkg_resources", resources),
            _lent(sys.modules, "sre_parse", sys.modules["re._parser"]),
            _lent(sys.modules, "sre_constants", sys.modules["re._constants"]),
            # It would load TensorFlow, for seconds, on behalf of one utility function.
            _lent(sys.modules, "tensorflow", sys.modules.get("tensorflow")),
        ):
            super().exec_module(module)
        vars(module.utils.program_functions).setdefault("tf", _TensorFlowOnDemand())
        _patch(module)


class _WalrusLoader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from numba.core.dispatcher import Dispatcher

        from slaen_sf.numba_cache import ForgivingCache

        stock = Dispatcher.enable_caching
        Dispatcher.enable_caching = lambda self: ForgivingCache.attach(self)  # type: ignore[method-assign]
        try:
            super().exec_module(module)
        finally:
            Dispatcher.enable_caching = stock  # type: ignore[method-assign]


_LOADERS = {"strawberryfields": _StrawberryLoader, "thewalrus": _WalrusLoader}


def _patch(sf: ModuleType) -> None:
    """Patches the classes, since an engine also travels inside users' objects and scikit-learn's."""
    # The stock repr spells out the tokens.
    sf.engine.xcc.Connection.__repr__ = lambda self: f"<Connection: url={self.url()}>"
    # Its __new__ demands an argument, which pickle and copy do not know of.
    sf.LocalEngine.__getnewargs__ = lambda self: (None,)
    stock_bind = sf.Program.bind_params
    stock_run = sf.engine.BaseEngine._run

    @wraps(stock_bind)
    def bind_params(program: Any, binding: Mapping[Any, Any]) -> None:
        """Programs share a parameter of the same name, so it has to remember whose value it holds."""
        stock_bind(program, binding)
        for key in binding:
            program.free_params.get(key, key).bound_in = program.free_params

    @wraps(stock_run)
    def run(engine: Any, programs: Any, **options: Any) -> Any:
        """An engine has no hook for a backend that takes whole Programs. Others run as before."""
        whole_programs = getattr(engine.backend, "whole_programs", None)
        return (whole_programs or stock_run)(engine, programs, **options)

    sf.Program.bind_params = bind_params
    sf.engine.BaseEngine._run = run


class _TensorFlowOnDemand:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(optional.tensorflow(), name)


@contextmanager
def _lent(namespace: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    before = {name: namespace[name]} if name in namespace else {}
    namespace[name] = value
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(before)
