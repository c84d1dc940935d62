"""The outcome's distribution, once outlier states and jittering local oscillators are mixed in."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, join, namespace
from slaen_sf.gaussian.table import Moments

type Sources = list[tuple[float, Moments]]
type Observe = Callable[[Array], Moments]
"""From a gain on every detector's x and then p, (k, 2 detectors), to the moments after it."""


def moments(xp: Any, sources: Sources, phase_noise: Array) -> tuple[Array, Array]:
    """Mean and variance, each (samples, k)."""
    parts = [(chance, *_jittered(xp, source, phase_noise)) for chance, source in sources]
    if len(parts) == 1:
        _, mean, variance = parts[0]
        return mean, variance + xp.zeros_like(mean)
    mean = sum(chance * part for chance, part, _ in parts)
    return mean, sum(chance * (variance + (part - mean) ** 2) for chance, part, variance in parts)


def with_own_jitter(observe: Observe, marginals: Moments, gain: Array, jitter: Array) -> Moments:
    """The moments after `gain`, if each detector's angle is normal with its rms `jitter`, independently.

    On average a random turn shrinks the light, and adds noise that depends on that light's `marginals` alone.
    """
    xp, n, k = namespace(jitter), jitter.shape[0], gain.shape[0]
    mean, covariance = observe(gain * xp.exp(-(join([jitter, jitter]) ** 2) / 2))
    kept, lost = xp.exp(-(jitter**2)), 2 * xp.exp(-(jitter**2) / 2) * xp.sinh(jitter**2 / 2)
    x, p = gain[:, :n], gain[:, n:]
    xx, pp, both = x[:, None] * x, p[:, None] * p, x[:, None] * p + p[:, None] * x
    same, swapped = lost**2 / 2, lost * (1 + kept) / 2
    shares = {(0, 0): same * xx + swapped * pp, (1, 1): same * pp + swapped * xx, (0, 1): -kept * lost * both}
    for (i, j), share in shares.items():
        share = xp.transpose(xp.reshape(share, (k * k, n)))
        added = marginals.covariance[:, i, j] @ share + (marginals.mean[:, i] * marginals.mean[:, j]) @ share
        covariance = covariance + xp.reshape(added, (-1, k, k))
    return Moments(mean, covariance)


def gaussian_parts(
    observe: Observe, gain: Floats, phase_noise: float, jitter: Floats | None
) -> Iterator[tuple[float, Floats, Floats]]:
    """The distribution of one estimate `gain @ detectors` as a mixture: each part's weight, means, variances.

    With one random angle the sum is exact. With several it runs over 1,024 quasi-random ones.
    """
    if jitter is not None and len(jitter) > 1:
        from scipy.stats import qmc

        nodes = special.ndtri(qmc.Sobol(min(1 + len(jitter), qmc.Sobol.MAXDIM), seed=0).random(1024))
        for angles in phase_noise * nodes[:, :1] + jitter * nodes[:, 1:]:
            mean, covariance = observe(np.concatenate([gain * np.cos(angles), gain * np.sin(angles)])[None])
            yield 1 / len(nodes), mean[:, 0], covariance[:, 0, 0]
    elif rms := np.hypot(phase_noise, 0 if jitter is None else jitter[0]):
        mean, covariance = observe(np.kron(np.eye(2), gain))
        # The nodes crowd around 0, where the variance of strongly squeezed light changes fastest.
        nodes = np.linspace(-8, 8, 401)
        angles = 10 * rms * np.sinh(nodes) / np.sinh(8)
        density = np.cosh(nodes) * np.exp(-((angles / rms) ** 2) / 2)
        for angle, weight in zip(angles, density / density.sum(), strict=True):
            turn = np.array([np.cos(angle), np.sin(angle)])
            yield weight, mean @ turn, covariance @ turn @ turn
    else:
        mean, covariance = observe(gain[None])
        yield 1.0, mean[:, 0], covariance[:, 0, 0]


def _diagonal(xp: Any, matrices: Array) -> Array:
    return matrices.diagonal(0, 1, 2) if xp is np else xp.linalg.diag_part(matrices)


def _jittered(xp: Any, source: Moments, phase_noise: Array) -> tuple[Array, Array]:
    """Moments of x cos d + p sin d, for d ~ N(0, phase_noise^2)."""
    mean, variance = source.mean, _diagonal(xp, source.covariance)
    if not is_tensor(phase_noise) and not phase_noise:
        return mean, variance
    k, v = mean.shape[1] // 2, (phase_noise if xp is np else as_tensor(phase_noise)) ** 2
    x, p, x_variance, p_variance = mean[:, :k], mean[:, k:], variance[:, :k], variance[:, k:]
    spread = xp.cosh(v) * x_variance + xp.sinh(v) * (p_variance + p**2) + 2 * xp.sinh(v / 2) ** 2 * x**2
    return xp.exp(-v / 2) * x, xp.exp(-v) * spread
