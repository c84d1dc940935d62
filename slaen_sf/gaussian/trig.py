"""Sines and cosines of a whole array. They are most of a walk's time, and the C library takes them singly."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
"""pi / 2 as a sum. The first two parts are short, so that their multiples are exact."""
_LARGEST = 1e6
"""Beyond this angle those multiples are no longer exact, and the C library takes over."""
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1))
"""Taylor's coefficients without the first, from the highest down. Up to pi / 4 the rest is rounding."""


@kernel(fastmath={"contract"})
def cos_and_sin(angles: Floats, cos: Floats, sin: Floats) -> None:
    """Fills in `cos` and `sin`, to two units in the last place.

    It takes whole quarter turns off each angle, by Cody and Waite's method, and sums Taylor's series for the
    rest. The loop has no branch, so it runs on several angles at once.
    """
    any_large = False
    for i in range(len(angles)):
        quarters = np.rint(angles[i] * (2 / math.pi))
        x = angles[i] - quarters * _QUARTER_TURN[0]
        x -= quarters * _QUARTER_TURN[1]
        x -= quarters * _QUARTER_TURN[2]
        square = x * x
        even = odd = 0.0
        for n in range(len(_SINE)):
            even = (even + _COSINE[n]) * square
            odd = (odd + _SINE[n]) * square
        cos_x, sin_x = 1 + even, x + x * odd
        quadrant = quarters - 4 * np.floor(quarters / 4)
        swapped = (quadrant == 1) | (quadrant == 3)
        cos_size = sin_x if swapped else cos_x
        sin_size = cos_x if swapped else sin_x
        cos[i] = -cos_size if (quadrant == 1) | (quadrant == 2) else cos_size
        sin[i] = -sin_size if quadrant >= 2 else sin_size
        any_large |= abs(angles[i]) > _LARGEST
    if any_large:
        for i in range(len(angles)):
            cos[i], sin[i] = math.cos(angles[i]), math.sin(angles[i])
