"""Each private name of Numba that `jit` uses still has its effect."""

import importlib
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

import slaen_sf
from slaen_sf import jit


def test_a_cached_kernel_is_compiled_again_when_a_module_that_it_uses_changes(tmp_path, monkeypatch):
    monkeypatch.setattr(slaen_sf, "__path__", [*slaen_sf.__path__, str(tmp_path)])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "outer.py").write_text(
        "from slaen_sf import inner, jit\n@jit.kernel\ndef number():\n    return inner.NUMBER\n"
    )

    def in_a_new_process(number):
        (tmp_path / "inner.py").write_text(f"NUMBER = {number}\n")
        importlib.invalidate_caches()
        jit._digest.cache_clear()
        try:
            kernel = importlib.import_module("slaen_sf.outer").number
            return kernel(), bool(kernel.dispatcher.stats.cache_hits)
        finally:
            for name in "inner", "outer":
                del sys.modules[f"slaen_sf.{name}"], vars(slaen_sf)[name]

    assert [in_a_new_process(number) for number in (1, 1, 2)] == [(1, False), (1, True), (2, False)]


def test_an_inlined_helper_counts_no_references():
    """Numba can make no array without counting references."""

    def allocates():
        return np.zeros(3)[0]

    assert njit(allocates)() == 0
    with pytest.raises(NumbaError):
        jit.inlined(allocates).compile(())
