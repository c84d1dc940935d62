"""The numbers of `Generator.standard_normal`, drawn by Numba, which is up to three times faster."""

import math
from functools import lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
from numba import njit, types
from numba.experimental import structref
from numba.np.random import _constants as tables
from numba.np.random.generator_core import next_double, next_uint64

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_WORTHWHILE = 200
_WIDTHS, _HEIGHTS = np.concatenate([tables.wi_double, -tables.wi_double]), tables.fi_double
_INSIDE = tables.ki_double.astype(np.int64)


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
    bits = holder.rng.bit_generator
    for i in range(len(noise)):
        noise[i] = normal(bits)


@njit(inline="always")
def normal(bits: Any) -> float:
    """Marsaglia and Tsang's ziggurat on NumPy's tables. The sign is looked up, as a branch is slow."""
    while True:
        word = np.int64(next_uint64(bits))
        layer, size = word & 0xFF, (word >> 9) & (2**52 - 1)
        x = size * _WIDTHS[word & 0x1FF]
        if size < _INSIDE[layer]:
            return x
        if layer:
            if _HEIGHTS[layer] + (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * next_double(bits) < math.exp(
                -x * x / 2
            ):
                return x
            continue
        while True:
            beyond = -tables.ziggurat_nor_inv_r * math.log1p(-next_double(bits))
            if -2 * math.log1p(-next_double(bits)) > beyond * beyond:
                return (tables.ziggurat_nor_r + beyond) * (-1 if size & 0x100 else 1)
