"""Homodyne records with known faults, drawn without the package."""

import numpy as np
from scipy import signal

SHOTS = 5000
ALPHA = 10 + 4j
PHASE = np.angle(ALPHA)
TIME = np.linspace(-0.5, 0.5, SHOTS)
ANGLES = {
    "two": np.arange(SHOTS) % 2 * np.pi / 2,
    "x then p": (TIME > 0) * np.pi / 2,
    "scan": np.linspace(0, 2 * np.pi, SHOTS),
    "half scan": np.linspace(0, np.pi, SHOTS),
}


def filtered(rng, lag_1, shape=SHOTS):
    """Normal noise of unit variance, with this correlation between neighbours."""
    *rows, n = np.atleast_1d(shape)
    return signal.lfilter([np.sqrt(1 - lag_1**2)], [1, -lag_1], rng.normal(size=(*rows, n + 300)))[..., 300:]


def outcomes(rng, angles, amplitude=ALPHA, r=0, squeezing_angle=0, outliers=0, epsilon=0, lag_1=0):
    """Of a squeezed state, or with the chance `epsilon` of the coherent state `outliers`."""
    is_outlier = rng.random(len(angles)) < epsilon
    variance = np.where(is_outlier, 1, np.cosh(2 * r) - np.sinh(2 * r) * np.cos(2 * angles - squeezing_angle))
    mean = (np.where(is_outlier, outliers, amplitude) * np.exp(-1j * angles)).real
    return mean + np.sqrt(variance) / 2 * filtered(rng, lag_1, len(angles))


def one_photon(rng, angles, share, efficiency):
    """Of sqrt(1 - share) |0> + sqrt(share) e^(0.6i) |1> after loss, and its amplitude."""
    grid, amplitude = np.linspace(-6, 6, 241), np.sqrt(efficiency * share * (1 - share))
    photon, mixed = efficiency * share, 2 * amplitude * np.cos(angles[:, None] - 0.6)
    below = np.cumsum(np.exp(-(grid**2) / 2) * (1 - photon + photon * grid**2 + mixed * grid), 1)
    drawn = grid[np.sum(below < below[:, -1:] * rng.random((len(angles), 1)), 1)]
    return (drawn + rng.uniform(-0.025, 0.025, len(angles))) / 2, amplitude * np.exp(0.6j)
