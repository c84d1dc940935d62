"""The five primitive Gaussian operations. Every other one is a sequence of these.

Each function serves Numba, NumPy and TensorFlow: it takes the array library and two parameters, which are
numbers or whole layers of them, and follows the sign conventions of Strawberry Fields.

A one-mode operation returns `(xx, xp, px, pp, noise, dx, dp)`: it maps (x, p) by that matrix, adds
independent noise of that variance to both, and shifts them by (dx, dp).
"""

from typing import Any

from numba.extending import register_jitable

from slaen_sf.arrays import Array

VACUUM_VARIANCE = 0.25

SQUEEZE, ROTATE, DISPLACE, LOSS, SPLIT = range(5)


@register_jitable
def squeeze(xp: Any, r: Array, phi: Array) -> tuple[Array, ...]:
    # Written with exponentials, because cosh r - sinh r loses every digit at large r.
    narrow, wide, cos, sin = xp.exp(-r), xp.exp(r), xp.cos(phi / 2), xp.sin(phi / 2)
    mixed = (narrow - wide) * cos * sin
    return narrow * cos**2 + wide * sin**2, mixed, mixed, wide * cos**2 + narrow * sin**2, 0.0, 0.0, 0.0


@register_jitable
def rotate(xp: Any, theta: Array) -> tuple[Array, ...]:
    cos, sin = xp.cos(theta), xp.sin(theta)
    return cos, -sin, sin, cos, 0.0, 0.0, 0.0


@register_jitable
def displace(xp: Any, r: Array, phi: Array) -> tuple[Array, ...]:
    return 1.0, 0.0, 0.0, 1.0, 0.0, r * xp.cos(phi), r * xp.sin(phi)


@register_jitable
def loss(xp: Any, transmissivity: Array, thermal_photons: Array) -> tuple[Array, ...]:
    kept = xp.sqrt(transmissivity)
    return kept, 0.0, 0.0, kept, (1 - transmissivity) * (1 + 2 * thermal_photons) * VACUUM_VARIANCE, 0.0, 0.0


@register_jitable
def one_mode(xp: Any, kind: int, value: Array, option: Array) -> tuple[Array, ...]:
    if kind == LOSS:
        return loss(xp, value, option)
    if kind == DISPLACE:
        return displace(xp, value, option)
    if kind == SQUEEZE:
        return squeeze(xp, value, option)
    return rotate(xp, value)


@register_jitable
def split(xp: Any, theta: Array, phi: Array) -> tuple[tuple[Array, ...], ...]:
    """The beam splitter's matrix on (x1, p1, x2, p2)."""
    cos, sin = xp.cos(theta), xp.sin(theta)
    real, imag = sin * xp.cos(phi), sin * xp.sin(phi)
    return (
        (cos, 0.0, -real, -imag),
        (0.0, cos, imag, -real),
        (real, -imag, cos, 0.0),
        (imag, real, 0.0, cos),
    )
