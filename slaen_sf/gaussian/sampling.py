"""The one sampler of normal outcomes: mean + root @ z, for standard normals z."""

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.gaussian.normals import standard_normal


def draw(mean: Floats, root: Floats, shots: int, rng: np.random.Generator) -> Floats:
    """Outcomes (samples, shots, k).

    Args:
        mean: (samples, k).
        root: (samples or 1, k, columns), such that `root @ root.T` is the covariance. For independent
            outcomes it may be their standard deviations, (samples or 1, k).
    """
    outcomes = standard_normal((len(mean), shots, root.shape[-1]), rng)
    if root.ndim == 2:
        outcomes *= root[:, None]
    elif len(root) == 1:  # one large product is much quicker than one for each sample
        stacked = outcomes.reshape(len(mean) * shots, root.shape[-1])
        outcomes = (stacked @ root[0].T).reshape(len(mean), shots, root.shape[1])
    else:
        outcomes = outcomes @ root.mT
    outcomes += mean[:, None]
    return outcomes


def root_of(covariance: Floats) -> Floats:
    """The `root` that `draw` takes for covariances (samples or 1, k, k)."""
    if covariance.shape[-1] == 1:
        return np.sqrt(covariance[:, 0])
    variances = covariance.diagonal(0, 1, 2)
    independent = np.count_nonzero(covariance) == np.count_nonzero(variances)
    return np.sqrt(variances) if independent else square_root(covariance)


def square_root(covariance: Floats) -> Floats:
    """F with F @ F.T = covariance, which may be singular, or have variances of very different sizes."""
    deviations = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))[..., None]
    scale = np.where(deviations > 0, deviations, 1)
    variances, axes = np.linalg.eigh(covariance / scale / scale.mT)
    return deviations * axes * np.sqrt(variances.clip(0))[..., None, :]
