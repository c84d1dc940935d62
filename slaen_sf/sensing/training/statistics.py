"""Small statistics that the trainers of the models share."""

import functools
import math

import numpy as np
from scipy import special

from slaen_sf.arrays import Array, Floats, Indices, tensorflow

_MOST_WHITENED, _ROWS_PER_COLUMN = 300, 2.5
"""More columns than 300 would slow each step, and fewer rows than 2.5 for each show no correlation."""
_LEAST_EIGENVALUE = 0.01
"""Of a correlation matrix, so that no direction is stretched more than tenfold."""
_LEAST_SPREAD = 1e-9
"""Keeps a constant column from being divided by 0."""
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
    density = tf.exp(-z * z / 2) / math.sqrt(2 * math.pi)
    t = (4 - abs(z)) / (4 + abs(z))
    tail = density * functools.reduce(lambda total, term: total * t + term, _MILLS_RATIO[::-1].tolist())
    return tf.where(z > 0, 1 - tail, tail), density


def in_proportion(weights: Floats, count: int, rng: np.random.Generator) -> Indices:
    """Systematic sampling: `count` indices, each as often as its weight says, up to rounding."""
    edges = np.cumsum(weights)
    return np.searchsorted(edges, (np.arange(count) + rng.random()) * edges[-1] / max(count, 1))


def pooled(variances: Floats, freedom: int) -> Floats:
    """Variances with these degrees of freedom each, pulled together as far as they differ only by chance.

    It is an empirical Bayes shrinkage of their logarithms. The logarithm of such an estimate has the variance
    trigamma(f / 2) and the bias digamma(f / 2) - log(f / 2). A variance of 0 becomes typical, unless all are.
    """
    if not variances.any():
        return variances
    logs = np.log(np.where(variances > 0, variances, np.median(variances[variances > 0])))
    by_chance = special.polygamma(1, freedom / 2)
    kept = 1 - by_chance / max(logs.var(), by_chance)
    bias = special.digamma(freedom / 2) - math.log(freedom / 2)
    return np.exp(logs.mean() - bias + kept * (logs - logs.mean()))


def whitener(values: Floats, weights: Floats) -> Floats | None:
    """C^(-1/2) for the correlation matrix C of centred `values` (rows, columns), or None if C may be 1.

    The eigenvalues of C are first shrunk towards 1, by the share of their variance that chance explains.
    """
    count, size = values.shape
    shares = weights / weights.sum()
    if not 1 < size <= min(count / _ROWS_PER_COLUMN, _MOST_WHITENED):
        return None
    covariance = (values.T * shares) @ values
    spreads = np.sqrt(covariance.diagonal()) + _LEAST_SPREAD
    variances, axes = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    by_chance = (size - 1) * shares @ shares  # the variance of those eigenvalues, for independent columns
    if variances.var() < (2 + 8 / size) * by_chance:  # that variance itself scatters as 1 / size
        return None
    shrunk = 1 + (1 - by_chance / variances.var()) * (variances - 1)
    # Few rows miss some directions altogether, and those must not be blown up.
    return (axes / np.sqrt(np.maximum(shrunk, max(by_chance, _LEAST_EIGENVALUE)))) @ axes.T
