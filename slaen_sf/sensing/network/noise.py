"""The outcome's distribution, once outlier states and a jittering local oscillator are mixed in."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor
from slaen_sf.gaussian.table import Moments

Sources = list[tuple[float, Moments]]


def moments(xp: Any, sources: Sources, phase_noise: Array) -> tuple[Array, Array]:
    """Mean and variance, each (samples, k)."""
    parts = [(chance, *_jittered(xp, source, phase_noise)) for chance, source in sources]
    if len(parts) == 1:
        _, mean, variance = parts[0]
        return mean, variance + xp.zeros_like(mean)
    mean = sum(chance * part for chance, part, _ in parts)
    return mean, sum(chance * (variance + (part - mean) ** 2) for chance, part, variance in parts)


def gaussian_parts(sources: Sources, phase_noise: float) -> Iterator[tuple[float, Floats, Floats]]:
    """The distribution of one estimate as a mixture: each part's weight, means and variances."""
    for chance, (mean, covariance) in sources:
        if not phase_noise:
            yield chance, mean[:, 0], covariance[:, 0, 0]
            continue
        # The nodes crowd around 0, where the variance of strongly squeezed light changes fastest.
        nodes = np.linspace(-8, 8, 401)
        angles = 10 * phase_noise * np.sinh(nodes) / np.sinh(8)
        density = np.cosh(nodes) * np.exp(-((angles / phase_noise) ** 2) / 2)
        for angle, weight in zip(angles, density / density.sum(), strict=True):
            turn = np.array([math.cos(angle), math.sin(angle)])
            yield chance * weight, mean @ turn, covariance @ turn @ turn


def sign_errors(sources: Sources, phase_noise: float, signs: Array, intercept: float) -> Floats:
    """For each sample, the chance that one estimate plus `intercept` does not have its sign, +-1."""
    parts = gaussian_parts(sources, phase_noise)
    errors = (p * special.ndtr(-signs * (mean + intercept) / np.sqrt(var)) for p, mean, var in parts)
    return sum(errors, np.zeros(len(signs)))


def _jittered(xp: Any, source: Moments, phase_noise: Array) -> tuple[Array, Array]:
    """Moments of x cos d + p sin d, for d ~ N(0, phase_noise^2)."""
    mean, covariance = source
    variance = covariance.diagonal(0, 1, 2) if xp is np else xp.linalg.diag_part(covariance)
    if not is_tensor(phase_noise) and not phase_noise:
        return mean, variance
    k, v = mean.shape[1] // 2, (phase_noise if xp is np else as_tensor(phase_noise)) ** 2
    x, p, x_variance, p_variance = mean[:, :k], mean[:, k:], variance[:, :k], variance[:, k:]
    spread = xp.cosh(v) * x_variance + xp.sinh(v) * (p_variance + p**2) + 2 * xp.sinh(v / 2) ** 2 * x**2
    return xp.exp(-v / 2) * x, xp.exp(-v) * spread
