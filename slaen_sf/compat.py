"""Makes Strawberry Fields 0.23 importable beside current SciPy and setuptools.

It imports `scipy.integrate.simps` and `pkg_resources`, which are both gone. An import hook lends it
stand-ins while it loads, and takes them away again.
"""

import importlib
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.abc import MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any


def install() -> None:
    """Put the hook in place. Nothing is imported until someone asks for Strawberry Fields."""
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder):
    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "strawberryfields" else None
        if spec and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        from scipy import integrate

        resources = ModuleType("pkg_resources")
        vars(resources)["resource_filename"] = lambda _, name: str(Path(self.path).parent / name)
        with (
            warnings.catch_warnings(action="ignore"),
            _lent(vars(warnings), "formatwarning", warnings.formatwarning),
            _lent(vars(integrate), "simps", lambda y, x: integrate.simpson(y, x=x)),
            _lent(sys.modules, "pkg_resources", resources),
            # It would load TensorFlow, for seconds, on behalf of one utility function.
            _lent(sys.modules, "tensorflow", sys.modules.get("tensorflow")),
        ):
            super().exec_module(module)
        vars(module.utils.program_functions).setdefault("tf", _TensorFlowOnDemand())


class _TensorFlowOnDemand:
    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(importlib.import_module("tensorflow"), name)


@contextmanager
def _lent(namespace: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    before = {name: namespace[name]} if name in namespace else {}
    namespace[name] = value
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(before)
