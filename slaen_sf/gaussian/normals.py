"""The numbers of `Generator.standard_normal`, drawn by Numba, which is up to three times faster."""

import math
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from numba import types
from numba.experimental import structref

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_WORTHWHILE = 200


def standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    if math.prod(shape) < _WORTHWHILE:
        return rng.standard_normal(shape)
    noise = np.empty(shape)
    _fill(noise.ravel(), held(rng))
    return noise


@structref.register
class _HolderType(types.StructRef):
    pass


class _Holder(structref.StructRefProxy):
    """A generator that Numba has taken in already. Passing one in afresh costs as much as 2,000 draws."""

    # The inherited property runs Python inside Numba's dispatcher, which would swallow a Ctrl-C.
    _numba_type_ = property(attrgetter("_type"))


structref.define_proxy(_Holder, _HolderType, ["rng"])


@kernel
def _hold(rng: np.random.Generator) -> Any:
    return _Holder(rng)


held = lru_cache(maxsize=8)(_hold)


@kernel
def _fill(noise: Floats, holder: Any) -> None:
    rng = holder.rng
    for i in range(len(noise)):
        noise[i] = rng.standard_normal()
