"""How the photons of one shot are best divided among squeezers and carriers.

A squeezer of strength r holds sinh^2 r photons, and lowers the noise by g = e^(2r). Each function serves
NumPy, Numba and TensorFlow, and so takes a fixed number of steps, through which gradients can pass.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats
from slaen_sf.jit import kernel
from slaen_sf.sensing.network.splitters import TINY

_NEWTON_STEPS = 8
"""On log-log axes the photons are nearly linear in the multiplier, so these reach rounding."""
_REALLOCATIONS = 14
_REALLOCATION_POWER = 0.4
"""A sensor's variance falls as 1/n to 1/n^2 with its photons n, so its marginal gain as 1/n^2 to 1/n^3. A
power between 1/2 and 1/3 then levels the gains in few steps."""


@register_jitable
def optimal_squeezing(xp: Any, importance: Array, photons: Array) -> Array:
    """The r of each sensor's squeezer that minimise sum(importance e^(-2r)), with `photons` in all.

    That is Zhuang and Zhang's Eq. 6. With a Lagrange multiplier c, the solution is g^2 = 1 + c importance. c
    comes from Newton's method on log-log axes, started where one sensor has all the photons.
    """
    share = importance / _sum(xp, importance)
    photons = photons + TINY
    multiplier = xp.exp(2 * xp.asinh(xp.sqrt(photons))) * 4 * xp.sqrt(photons * (1 + photons))
    for _ in range(_NEWTON_STEPS):
        excess = multiplier * share
        r = _log1p(xp, excess) / 4
        used = _sum(xp, xp.sinh(r) ** 2)
        log_slope = _sum(xp, xp.sinh(2 * r) * excess / (1 + excess)) / (4 * used)
        multiplier = multiplier * (photons / used) ** (1 / log_slope)
    return _log1p(xp, multiplier * share) / 4


class SensorNoise(NamedTuple):
    """Phase sensor m adds (flat + squeezed / g + antisqueezed g) w_m^2 / (4 carrier_m^2) to the variance.

    `flat` is what loss and heat let in, and `antisqueezed` what jitter does.
    """

    flat: Array
    squeezed: Array
    antisqueezed: Array


@register_jitable
def shared_beams(
    xp: Any, size: Array, noise: SensorNoise, photons: Array, beams: int, share: Array, rounds: int
) -> tuple[Array, Array]:
    """The r of `beams` equal squeezers, and each phase sensor's carrier, for weights of this `size`.

    Each round finds the best r for the carriers' proportions, and then the best proportions for that r, which
    are |w_m| sqrt(noise_m). With equal losses one round is exact.

    Args:
        share: of the photons that go into squeezing, or None for the best one.
    """
    proportions = size
    for _ in range(rounds):
        weight = size * size / proportions
        total = SensorNoise(
            _sum(xp, weight * noise.flat),
            _sum(xp, weight * noise.squeezed),
            _sum(xp, weight * noise.antisqueezed),
        )
        r = _squeezing_of_beam(xp, total, photons / beams, share)
        proportions = size * xp.sqrt(_noise_level(xp, noise, r))
    carrier_photons = photons - beams * xp.sinh(r) ** 2
    return r, xp.sqrt(carrier_photons * proportions / _sum(xp, proportions))


@register_jitable
def own_beams(xp: Any, size: Array, noise: SensorNoise, photons: Array, share: Array) -> tuple[Array, Array]:
    """As `shared_beams`, for a squeezer per sensor. Photons move to the sensors where one more helps most."""
    each = photons * size / _sum(xp, size)
    for _ in range(_REALLOCATIONS):
        r = _squeezing_of_beam(xp, noise, each, share)
        carrier_photons = each - xp.sinh(r) ** 2
        by_squeezing = (noise.squeezed * xp.exp(-2 * r) - noise.antisqueezed * xp.exp(2 * r)) * xp.tanh(r)
        marginal_gain = size / each * size / carrier_photons * (_noise_level(xp, noise, r) + by_squeezing)
        each = each * marginal_gain**_REALLOCATION_POWER
        each = photons * each / _sum(xp, each)
    r = _squeezing_of_beam(xp, noise, each, share)
    return r, xp.sqrt(each - xp.sinh(r) ** 2)


@kernel
def optimal_squeezing_of_arrays(importance: Floats, photons: float) -> Floats:
    """`optimal_squeezing`, compiled."""
    return optimal_squeezing(np, importance, photons)


@kernel
def shared_beams_of_arrays(
    size: Floats, noise: SensorNoise, photons: float, beams: int, share: float | None, rounds: int
) -> tuple[float, Floats]:
    """`shared_beams`, compiled."""
    return shared_beams(np, size, noise, photons, beams, share, rounds)


@kernel
def own_beams_of_arrays(
    size: Floats, noise: SensorNoise, photons: float, share: float | None
) -> tuple[Floats, Floats]:
    """`own_beams`, compiled."""
    return own_beams(np, size, noise, photons, share)


@register_jitable
def _squeezing_of_beam(xp: Any, noise: SensorNoise, photons: Array, share: Array) -> Array:
    """The r of a beam whose `photons` are for both its squeezing and its carrier.

    The best r minimises the noise level over the carrier's photons. Then u = g - 1 is the positive root of
    a u^2 + 2 b u - c = 0, which is written here so that it keeps its digits near 0.
    """
    if share is not None:
        return xp.asinh(xp.sqrt(share * photons + TINY**2))
    flat, squeezed, antisqueezed = noise
    a = flat + antisqueezed * (4 * photons + 2)
    b = a + squeezed - antisqueezed
    c = 4 * photons * xp.maximum(squeezed - antisqueezed, 0 * flat)
    return _log1p(xp, c / (b + xp.sqrt(b * b + a * c))) / 2


@register_jitable
def _noise_level(xp: Any, noise: SensorNoise, r: Array) -> Array:
    return noise.flat + noise.squeezed * xp.exp(-2 * r) + noise.antisqueezed * xp.exp(2 * r)


@register_jitable
def _sum(xp: Any, values: Array) -> Array:
    """NumPy and TensorFlow share no name for a sum."""
    return xp.cumsum(values)[-1]


@register_jitable
def _log1p(xp: Any, x: Array) -> Array:
    """log(1 + x), for which they share no name either."""
    return 2 * xp.asinh(x / (2 * xp.sqrt(1 + x)))
