"""The primitive gates. Every Gaussian operation is a sequence of these.

A Gaussian state's Wigner function is a probability distribution, so its quadratures can be followed as
ordinary random numbers, called *rows*: x of wire w is row 2w, and p is row 2w + 1. A gate has one argument,
and acts on two rows u and v as `(uu, uv, vu, vv, noise_u, noise_v, shift)`: it maps (u, v) by that matrix,
adds independent noise of those variances, and shifts u.

Each function gives that action and its derivative. It serves Numba, NumPy and TensorFlow alike: `xp` is the
array library, and the argument is a number or a whole layer of them.
"""

from enum import IntEnum
from typing import Any

from numba.extending import register_jitable

from slaen_sf.arrays import Array

VACUUM_VARIANCE = 0.25


class Kind(IntEnum):
    """The primitive gates, each with what it does for the argument a."""

    TURN = 0
    """Rotates (u, v) by the angle a."""
    SPLIT = 1
    """A real beam splitter: a TURN of the rows (u, v), and the same TURN of (u + 1, v + 1)."""
    SQUEEZE = 2
    """Scales u by e^-a and v by e^a."""
    SHEAR = 3
    """Adds a u to v."""
    SCALE = 4
    """Scales u by a."""
    LOSS = 5
    """Scales both by sqrt(a), and lets in the vacuum's noise for the rest."""
    NOISE = 6
    """Adds noise of the variance a to u."""
    SHIFT = 7
    """Adds a to u."""


TURN, SPLIT, SQUEEZE, SHEAR, SCALE, LOSS, NOISE, SHIFT = Kind
N_ENTRIES = 7
UU, UV, VU, VV, NOISE_U, NOISE_V, SHIFT_U = range(N_ENTRIES)
"""The places of the entries in a gate's action."""
LEAST_TRANSMISSIVITY = 1e-200
"""Is added to a transmissivity under the root. At 0 itself, the chain rule would meet 0 x infinity."""

type Maths = tuple[tuple[Array, ...], tuple[Array, ...]]
"""A gate's action, and the derivative of that by its argument."""


@register_jitable
def is_rotation(kind: Array) -> Array:
    """Such a gate is undone exactly by its transpose."""
    return (kind == TURN) | (kind == SPLIT)


@register_jitable
def adds_noise(kind: Array) -> Array:
    """These are also the gates whose argument has a range."""
    return (kind == LOSS) | (kind == NOISE)


@register_jitable
def has_matrix(kind: Array) -> Array:
    """Whether the gate mixes or scales its rows, and does not just add to them."""
    return (kind != NOISE) & (kind != SHIFT)


@register_jitable
def n_pairs(kind: int) -> int:
    """The pairs of rows that the gate acts on: (u, v), and for a SPLIT also (u + 1, v + 1)."""
    return 2 if kind == SPLIT else 1


@register_jitable
def turn(cos: Array, sin: Array) -> Maths:
    return (cos, -sin, sin, cos, 0.0, 0.0, 0.0), (-sin, -cos, cos, -sin, 0.0, 0.0, 0.0)


@register_jitable
def squeeze(xp: Any, r: Array) -> Maths:
    wide = xp.exp(r)
    narrow = 1 / wide
    return (narrow, 0.0, 0.0, wide, 0.0, 0.0, 0.0), (-narrow, 0.0, 0.0, wide, 0.0, 0.0, 0.0)


@register_jitable
def shear(strength: Array) -> Maths:
    return (1.0, 0.0, strength, 1.0, 0.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0)


@register_jitable
def scale(factor: Array) -> Maths:
    return (factor, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0), (1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)


@register_jitable
def loss(xp: Any, transmissivity: Array) -> Maths:
    kept = xp.sqrt(transmissivity + LEAST_TRANSMISSIVITY)
    added = (1 - transmissivity) * VACUUM_VARIANCE
    slope = 0.5 / kept
    return (
        (kept, 0.0, 0.0, kept, added, added, 0.0),
        (slope, 0.0, 0.0, slope, -VACUUM_VARIANCE, -VACUUM_VARIANCE, 0.0),
    )


@register_jitable
def noise(variance: Array) -> Maths:
    return (1.0, 0.0, 0.0, 1.0, variance, 0.0, 0.0), (0.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0)


@register_jitable
def shift(distance: Array) -> Maths:
    return (1.0, 0.0, 0.0, 1.0, 0.0, 0.0, distance), (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 1.0)


@register_jitable
def maths(xp: Any, kind: int, argument: Array) -> Maths:
    if kind == SHIFT:
        return shift(argument)
    if kind == LOSS:
        return loss(xp, argument)
    if kind == SQUEEZE:
        return squeeze(xp, argument)
    if kind == NOISE:
        return noise(argument)
    if kind == SHEAR:
        return shear(argument)
    if kind == SCALE:
        return scale(argument)
    return turn(xp.cos(argument), xp.sin(argument))


@register_jitable
def unphysical(kind: Array, argument: Array) -> Array:
    """A transmissivity outside [0, 1], or a negative variance."""
    return ((kind == LOSS) & (argument > 1)) | (adds_noise(kind) & (argument < 0))
