"""The very numbers of `Generator.standard_normal`, from a loop that is two to three times faster.

The method is the ziggurat of Marsaglia and Tsang, J. Stat. Softw. 5(8) (2000): the density is covered by 256
layers of equal area, and a point in a random layer is nearly always under it. NumPy's loop branches on the
sign of each number, which no processor can predict. Here the sign is looked up with the layer's width.

NumPy does not publish its tables, so this is the one module that reads Numba's copy of them, by a private
name. Tables that are computed afresh differ in the 14th digit, and so would every seeded shot.
"""

import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.extending import intrinsic
from numba.np.random import _constants as tables

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_FEWEST = 200
"""For fewer numbers, the call of a kernel costs more than it saves."""
_WIDTHS = np.concatenate([tables.wi_double, -tables.wi_double])
"""Of each layer over 2^52, and then the same with the other sign."""
_HEIGHTS = tables.fi_double
"""The density exp(-x^2 / 2) at each layer's outer edge."""
_INSIDE = tables.ki_double.astype(np.int64)
"""For each layer, the share of its width that is wholly under the density, times 2^52."""
_TAIL_START = tables.ziggurat_nor_r
_LAYER, _SIGN = 0xFF, 0x100
"""The bits of a random word that choose these. The next 52 are the distance from zero."""
_STATE, _NEXT_WORD, _NEXT_UNIFORM = 0, 1, 3
"""Places in `bitgen_t`, the structure of pointers that NumPy's C API documents for a bit generator."""


def standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """As `rng.standard_normal(shape)`."""
    if math.prod(shape) < _FEWEST:
        return rng.standard_normal(shape)
    normals = np.empty(shape)
    _fill(normals.ravel(), address_of(rng))
    return normals


def address_of(rng: np.random.Generator) -> Any:
    """What a kernel passes to `normal`, for as long as `rng` lives.

    Numba can take a generator itself, but that costs as much as 2,000 numbers in each call.
    """
    return rng.bit_generator.ctypes.bit_generator.value


@kernel
def _fill(normals: Floats, generator: int) -> None:
    for i in range(len(normals)):
        normals[i] = normal(generator)


@njit(inline="always")
def normal(generator: int) -> float:
    """One standard normal number from the generator at that address. For use in kernels."""
    while True:
        word = _next_word(generator)
        layer = word & _LAYER
        distance = (word >> 9) & (2**52 - 1)
        x = distance * _WIDTHS[word & (_LAYER | _SIGN)]
        if distance < _INSIDE[layer]:
            return x
        if layer:  # the density crosses this part of the layer, so a height decides
            height = _HEIGHTS[layer] + (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * _next_uniform(generator)
            if height < math.exp(-x * x / 2):
                return x
            continue
        while True:  # the lowest layer ends in the tail, which is drawn by rejection from an exponential
            beyond = -tables.ziggurat_nor_inv_r * math.log1p(-_next_uniform(generator))
            if -2 * math.log1p(-_next_uniform(generator)) > beyond * beyond:
                return (_TAIL_START + beyond) * (-1 if distance & _SIGN else 1)


def _method(place: int, result: types.Type) -> Any:
    """A function for kernels that does `generator[place](generator[_STATE])`, given the address."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pointer = context.get_value_type(types.voidptr)
        fields = builder.inttoptr(arguments[0], pointer.as_pointer())
        state, function = (builder.load(builder.gep(fields, [ir.IntType(32)(i)])) for i in (_STATE, place))
        function_type = ir.FunctionType(context.get_value_type(result), [pointer])
        return builder.call(builder.bitcast(function, function_type.as_pointer()), [state])

    return intrinsic(lambda _, generator: (result(types.intp), generate))


_next_word: Any = _method(_NEXT_WORD, types.int64)
_next_uniform: Any = _method(_NEXT_UNIFORM, types.float64)
