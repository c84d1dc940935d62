"""How the photons of one shot are best divided among squeezers and carriers. It serves tensors too."""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats
from slaen_sf.jit import kernel
from slaen_sf.sensing.network.chains import TINY


@register_jitable
def optimal_squeezing(xp: Any, importance: Array, photons: Array) -> Array:
    """The r that minimise sum(importance e^(-2r)) with `photons` in all: e^(4r) = 1 + c importance.

    c comes from a fixed number of Newton steps on log-log axes, so that gradients pass through.
    """
    share = importance / _total(xp, importance)
    photons = photons + TINY
    c = xp.exp(2 * xp.asinh(xp.sqrt(photons))) * 4 * xp.sqrt(photons * (1 + photons))
    for _ in range(8):
        r = _quarter_log1p(xp, c * share)
        total = _total(xp, xp.sinh(r) ** 2)
        slope = _total(xp, xp.sinh(2 * r) * c * share / (1 + c * share)) / (4 * total)
        c = c * (photons / total) ** (1 / slope)
    return _quarter_log1p(xp, c * share)


@kernel
def optimal_squeezing_of_arrays(importance: Floats, photons: float) -> Floats:
    return optimal_squeezing(np, importance, photons)


class PhaseNoise(NamedTuple):
    """Sensor m adds (flat + squeezed / g + stretched g) w_m^2 / (4 carrier_m^2) to a phase's variance."""

    flat: Array
    squeezed: Array
    stretched: Array


@register_jitable
def shared_beams(
    xp: Any, size: Array, noise: PhaseNoise, photons: Array, beams: int, share: Array, rounds: int
) -> tuple[Array, Array]:
    """The r of `beams` equal squeezers, and the carriers' amplitudes, for weights of this `size`.

    Each round finds the best r for the carriers' proportions, and then the best proportions for that r. With
    equal losses one round is exact. A `share` of None is the best one.
    """
    parts = size
    for _ in range(rounds):
        load = size * size / parts
        mean = PhaseNoise(
            _total(xp, load * noise.flat),
            _total(xp, load * noise.squeezed),
            _total(xp, load * noise.stretched),
        )
        r = _squeezing(xp, mean, photons / beams, share)
        parts = size * xp.sqrt(_level(xp, noise, r))
    return r, xp.sqrt((photons - beams * xp.sinh(r) ** 2) * parts / _total(xp, parts))


@register_jitable
def own_beams(xp: Any, size: Array, noise: PhaseNoise, photons: Array, share: Array) -> tuple[Array, Array]:
    """The same for a beam per sensor: photons move to the sensors where one more helps most."""
    each = photons * size / _total(xp, size)
    for _ in range(14):
        r = _squeezing(xp, noise, each, share)
        by_squeezing = (noise.squeezed * xp.exp(-2 * r) - noise.stretched * xp.exp(2 * r)) * xp.tanh(r)
        use = size / each * size / (each - xp.sinh(r) ** 2) * (_level(xp, noise, r) + by_squeezing)
        each = each * use**0.4
        each = photons * each / _total(xp, each)
    r = _squeezing(xp, noise, each, share)
    return r, xp.sqrt(each - xp.sinh(r) ** 2)


@kernel
def shared_beams_of_arrays(
    size: Floats, noise: PhaseNoise, photons: float, beams: int, share: float | None, rounds: int
) -> tuple[float, Floats]:
    return shared_beams(np, size, noise, photons, beams, share, rounds)


@kernel
def own_beams_of_arrays(
    size: Floats, noise: PhaseNoise, photons: float, share: float | None
) -> tuple[Floats, Floats]:
    return own_beams(np, size, noise, photons, share)


@register_jitable
def _squeezing(xp: Any, noise: PhaseNoise, photons: Array, share: Array) -> Array:
    """The r of one beam. The best g = e^(2r) is the root of a quadratic, here solved for g - 1."""
    if share is not None:
        return xp.asinh(xp.sqrt(share * photons + TINY**2))
    flat, squeezed, stretched = noise
    top = flat + stretched * (4 * photons + 2)
    middle, bottom = top + squeezed - stretched, 4 * photons * xp.maximum(squeezed - stretched, 0 * flat)
    return 2 * _quarter_log1p(xp, bottom / (middle + xp.sqrt(middle * middle + top * bottom)))


@register_jitable
def _level(xp: Any, noise: PhaseNoise, r: Array) -> Array:
    return noise.flat + noise.squeezed * xp.exp(-2 * r) + noise.stretched * xp.exp(2 * r)


@register_jitable
def _total(xp: Any, values: Array) -> Array:
    # NumPy and TensorFlow share no name for a sum.
    return xp.cumsum(values)[-1]


@register_jitable
def _quarter_log1p(xp: Any, x: Array) -> Array:
    # Nor for log1p.
    return xp.asinh(x / (2 * xp.sqrt(1 + x))) / 2
