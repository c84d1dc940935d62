"""The one sampler of normal outcomes: mean + root @ z, for standard normals z."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.gaussian.normals import address_of, bits_at, normal, standard_normal
from slaen_sf.jit import kernel


def draw(mean: Floats, root: Floats, shots: int, rng: np.random.Generator) -> Floats:
    """Outcomes (samples, shots, k).

    Args:
        mean: (samples, k).
        root: (samples or 1, k, columns), such that `root @ root.T` is the covariance.
    """
    outcomes = standard_normal((len(mean), shots, root.shape[-1]), rng)
    if len(root) == 1:  # one large product is much quicker than one for each sample
        stacked = outcomes.reshape(len(mean) * shots, root.shape[-1])
        outcomes = (stacked @ root[0].T).reshape(len(mean), shots, root.shape[1])
    else:
        outcomes = outcomes @ root.mT
    outcomes += mean[:, None]
    return outcomes


def draw_with_covariance(mean: Floats, covariance: Floats, shots: int, rng: np.random.Generator) -> Floats:
    """As `draw`, for covariances (samples or 1, k, k). Independent outcomes need no root."""
    n_samples, k = mean.shape
    if k > 1 and np.count_nonzero(covariance) > np.count_nonzero(covariance.diagonal(0, 1, 2)):
        return draw(mean, square_root(covariance), shots, rng)
    outcomes = np.empty((n_samples, shots, k))
    _fill_independent(outcomes, mean, covariance, address_of(rng))
    return outcomes


def square_root(covariance: Floats) -> Floats:
    """F with F @ F.T = covariance, which may be singular, or have variances of very different sizes."""
    deviations = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))[..., None]
    scale = np.where(deviations > 0, deviations, 1)
    variances, axes = np.linalg.eigh(covariance / scale / scale.mT)
    return deviations * axes * np.sqrt(variances.clip(0))[..., None, :]


@kernel
def _fill_independent(outcomes: Floats, mean: Floats, covariance: Floats, generator: int) -> None:
    """Draws, scales and shifts in one pass, as calls are most of the time of a small batch."""
    bits = bits_at(generator)
    n_samples, shots, k = outcomes.shape
    flat = outcomes.reshape(-1)
    # The two commonest shapes get loops without short inner ones, which are slow.
    if k == 1 and n_samples == 1:
        centre, deviation = mean[0, 0], math.sqrt(covariance[0, 0, 0])
        for shot in range(shots):
            flat[shot] = centre + deviation * normal(bits)
    elif k == 1 and shots == 1 and len(covariance) == 1:
        deviation = math.sqrt(covariance[0, 0, 0])
        for sample in range(n_samples):
            flat[sample] = mean[sample, 0] + deviation * normal(bits)
    else:
        for sample, shot, j in np.ndindex(outcomes.shape):
            deviation = math.sqrt(covariance[min(sample, len(covariance) - 1), j, j])
            outcomes[sample, shot, j] = mean[sample, j] + deviation * normal(bits)
