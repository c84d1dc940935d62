"""The very numbers of `Generator.standard_normal`, from a loop that is two to three times faster.

The method is the ziggurat of Marsaglia and Tsang, J. Stat. Softw. 5(8) (2000): the density is covered by 256
layers of equal area, and a point in a random layer is nearly always under it. NumPy's loop branches on the
sign of each number, which no processor can predict. Here the sign is looked up with the layer's width.

NumPy does not publish its tables, so this is the one module that reads Numba's copy of them, by a private
name. Tables that are computed afresh differ in the 14th digit, and so would every seeded shot.
"""

import ctypes
import math
from typing import Any

import numpy as np
from llvmlite import ir
from numba import carray, njit, types
from numba.extending import intrinsic
from numba.np.random import _constants as tables

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_WIDTHS = np.concatenate([tables.wi_double, -tables.wi_double])
"""Of each layer over 2^52, and then the same with the other sign."""
_HEIGHTS = tables.fi_double
"""The density exp(-x^2 / 2) at each layer's outer edge."""
_INSIDE = tables.ki_double.astype(np.int64)
"""For each layer, the share of its width that is wholly under the density, times 2^52."""
_TAIL_START = tables.ziggurat_nor_r
_LAYER, _SIGN = 0xFF, 0x100
"""The bits of a random word that choose these. The next 52 are the distance from zero."""
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)

type Bits = tuple[int, int, int]
"""The addresses of a generator's state, and of its functions for a 64-bit word and for a uniform number."""


def standard_normal(shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """As `rng.standard_normal(shape)`."""
    normals = np.empty(shape)
    _fill(normals.ravel(), address_of(rng))
    return normals


def address_of(rng: np.random.Generator) -> Any:
    """What a kernel passes to `bits_at`. It holds for as long as `rng` lives.

    Numba can take a generator itself, but that costs as much as 2,000 numbers in each call.
    """
    return _pointer_in(rng.bit_generator.capsule, b"BitGenerator")


@kernel
def _fill(normals: Floats, address: int) -> None:
    bits = bits_at(address)
    for i in range(len(normals)):
        normals[i] = normal(bits)


@njit(inline="always")
def bits_at(address: int) -> Bits:
    """Reads `bitgen_t`, the structure of five pointers that NumPy's C API documents for a bit generator."""
    pointers = carray(_as_pointer(address), 5, np.intp)
    return pointers[0], pointers[1], pointers[3]


@njit(inline="always")
def normal(bits: Bits) -> float:
    """One standard normal number. For use in kernels."""
    state, next_word, next_uniform = bits
    while True:
        word = _call_for_word(next_word, state)
        layer = word & _LAYER
        distance = (word >> 9) & (2**52 - 1)
        x = distance * _WIDTHS[word & (_LAYER | _SIGN)]
        if distance < _INSIDE[layer]:
            return x
        if layer:  # the density crosses this part of the layer, so a height decides
            height = _HEIGHTS[layer] + (_HEIGHTS[layer - 1] - _HEIGHTS[layer]) * _call_for_float(
                next_uniform, state
            )
            if height < math.exp(-x * x / 2):
                return x
            continue
        while True:  # the lowest layer ends in the tail, which is drawn by rejection from an exponential
            beyond = -tables.ziggurat_nor_inv_r * math.log1p(-_call_for_float(next_uniform, state))
            if -2 * math.log1p(-_call_for_float(next_uniform, state)) > beyond * beyond:
                return (_TAIL_START + beyond) * (-1 if distance & _SIGN else 1)


def _pointer_from(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.inttoptr(arguments[0], context.get_value_type(types.voidptr))

    return types.voidptr(types.intp), generate


def _caller(result: types.Type) -> Any:
    """A function for kernels that calls the C function at one address on a pointer to another."""

    def generate(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        function, state = arguments
        pointer = context.get_value_type(types.voidptr)
        function_type = ir.FunctionType(context.get_value_type(result), [pointer])
        return builder.call(
            builder.inttoptr(function, function_type.as_pointer()), [builder.inttoptr(state, pointer)]
        )

    return intrinsic(lambda _, function, state: (result(types.intp, types.intp), generate))


_as_pointer: Any = intrinsic(_pointer_from)
_call_for_word: Any = _caller(types.int64)
_call_for_float: Any = _caller(types.float64)
