"""Small statistics that the trainers of the models share."""

import functools
import math

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats, Indices, tensorflow

_MOST_WHITENED = 300
_LEAST_WHITENED = 0.01
_MILLS_RATIO = (
    np.polynomial.Chebyshev.interpolate(
        lambda t: special.erfcx(4 * (1 - t) / (1 + t) / math.sqrt(2)) * math.sqrt(math.pi / 2), 17
    )
    .convert(kind=np.polynomial.Polynomial)
    .coef
)
"""A normal's tail beyond z over its density there, as a polynomial in t = (4 - z) / (4 + z)."""


def normal_curves(z: Array) -> tuple[Array, Array]:
    """The normal distribution function, to 1e-12, and its density, on tensors.

    They share one exponential. XLA's erfc computes three branches, which slows a training step.
    """
    tf = tensorflow()
    density, t = tf.exp(-z * z / 2) / math.sqrt(2 * math.pi), (4 - abs(z)) / (4 + abs(z))
    tail = density * functools.reduce(lambda total, term: total * t + term, _MILLS_RATIO[::-1].tolist())
    return tf.where(z > 0, 1 - tail, tail), density


def in_proportion(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """`count` indices, each as often as its weight says, up to rounding."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + rng.random()) * edges[-1] / max(count, 1))


def pooled(variances: Floats, freedom: int) -> Floats:
    """Variances that differ only by chance are pulled together. One of 0 becomes typical, unless all are."""
    if not variances.any():
        return variances
    logs = np.log(np.where(variances > 0, variances, np.median(variances[variances > 0])))
    by_chance = special.polygamma(1, freedom / 2)
    kept = 1 - by_chance / max(logs.var(), by_chance)
    bias = special.digamma(freedom / 2) - math.log(freedom / 2)
    return np.exp(logs.mean() - bias + kept * (logs - logs.mean()))


def whitener(values: Floats, weights: Floats) -> Floats | None:
    """A matrix that undoes the correlations of centred rows, as far as they are not chance. Else None."""
    (count, size), shares = values.shape, weights / weights.sum()
    if not 1 < size <= min(count / 2.5, _MOST_WHITENED):
        return None
    covariance = (values.T * shares) @ values
    spreads = np.sqrt(covariance.diagonal()) + 1e-9
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    by_chance = (size - 1) * shares @ shares  # the variance of those eigenvalues, for independent columns
    if variances.var() < (2 + 8 / size) * by_chance:
        return None
    shrunk = 1 + (1 - by_chance / variances.var()) * (variances - 1)
    # Few rows miss some directions altogether, and those must not be blown up.
    return (axes / np.sqrt(np.maximum(shrunk, max(by_chance, _LEAST_WHITENED)))) @ axes.T
