"""Generators for objects that keep one, and may be copied."""

import os
import weakref
from typing import Any

import numpy as np

from slaen_sf.arrays import Seed


def generator(seed: Seed) -> np.random.Generator:
    """As `np.random.default_rng`. But without a seed, each copy and each forked process goes its own way."""
    return _Unseeded() if seed is None else np.random.default_rng(seed)


class _Unseeded(np.random.Generator):
    def __init__(self, bits: np.random.BitGenerator | None = None) -> None:
        super().__init__(bits or np.random.PCG64())
        _alive.add(self)

    def __reduce__(self) -> Any:
        return _Unseeded, ()


_alive = weakref.WeakSet[_Unseeded]()


def _reseed() -> None:
    for rng in _alive:
        rng.bit_generator.state = np.random.PCG64().state


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)
