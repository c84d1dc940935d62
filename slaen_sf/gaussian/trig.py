"""Sines and cosines of a whole array. They are most of a walk's time, and the C library takes them singly."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel

_QUARTER_TURN = 1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21
"""pi / 2 in three parts. The first two are short, so that their multiples are exact."""
_LARGEST = 1e6
_SINE = tuple((-1) ** n / math.factorial(2 * n + 1) for n in range(8, 0, -1))
_COSINE = tuple((-1) ** n / math.factorial(2 * n) for n in range(8, 0, -1))


@kernel(fastmath={"contract"})
def cos_and_sin(angles: Floats, cos: Floats, sin: Floats) -> None:
    """Good to two units in the last place. The loop has no branch, so it runs on several angles at once."""
    beyond = False
    for i in range(len(angles)):
        quarters = np.rint(angles[i] * (2 / math.pi))
        x = (
            angles[i]
            - quarters * _QUARTER_TURN[0]
            - quarters * _QUARTER_TURN[1]
            - quarters * _QUARTER_TURN[2]
        )
        square, even, odd = x * x, 0.0, 0.0
        for n in range(len(_SINE)):
            even, odd = (even + _COSINE[n]) * square, (odd + _SINE[n]) * square
        even, odd = 1 + even, x + x * odd
        quadrant = quarters - 4 * np.floor(quarters / 4)
        swapped = (quadrant == 1) | (quadrant == 3)
        c, s = (odd if swapped else even), (even if swapped else odd)
        cos[i], sin[i] = (-c if (quadrant == 1) | (quadrant == 2) else c), (-s if quadrant >= 2 else s)
        beyond |= abs(angles[i]) > _LARGEST
    if beyond:
        for i in range(len(angles)):
            cos[i], sin[i] = math.cos(angles[i]), math.sin(angles[i])
