"""Draws outcomes that have given moments."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.table import Moments
from slaen_sf.jit import kernel


def draw(moments: Moments, rng: np.random.Generator) -> Floats:
    """One outcome of the k observables per sample, shape (samples, k)."""
    mean, covariance = moments
    noise = standard_normal(mean.shape, rng)
    if _scale_if_independent(noise, mean, covariance):
        return noise
    factor = square_root(covariance)
    return mean + (noise @ factor[0].T if len(factor) == 1 else np.einsum("nij,nj->ni", factor, noise))


def square_root(covariance: Floats) -> Floats:
    """F with F @ F.T = covariance, which may be singular, or span many orders of magnitude."""
    spread = np.sqrt(np.diagonal(covariance, axis1=-2, axis2=-1))[..., None]
    unit = np.where(spread > 0, spread, 1)
    variances, axes = np.linalg.eigh(covariance / unit / unit.mT)
    return spread * axes * np.sqrt(variances.clip(0))[..., None, :]


@kernel
def _scale_if_independent(noise: Floats, mean: Floats, covariance: Floats) -> bool:
    n, k = mean.shape
    for b, i, j in np.ndindex(covariance.shape):
        if i != j and covariance[b, i, j] != 0:
            return False
    if len(covariance) > 1:
        for b, j in np.ndindex(n, k):
            noise[b, j] = mean[b, j] + math.sqrt(covariance[b, j, j]) * noise[b, j]
    elif k == 1:
        spread = math.sqrt(covariance[0, 0, 0])
        for b in range(n):
            noise[b, 0] = mean[b, 0] + spread * noise[b, 0]
    else:
        spreads = np.sqrt(np.diag(covariance[0]))
        for b in range(n):
            for j in range(k):
                noise[b, j] = mean[b, j] + spreads[j] * noise[b, j]
    return True
