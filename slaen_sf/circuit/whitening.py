"""Whitening: combinations of a circuit's observables that have the identity as covariance.

Strong squeezing leaves a covariance with no digits in its narrow directions. So a first walk only finds
combinations that come close, and a second one observes those. Every gain here is lower triangular.
"""

from collections.abc import Sequence

import numpy as np

from slaen_sf.arrays import Array, Floats, constant, namespace, transposed
from slaen_sf.circuit.algebra import inverse_of_lower
from slaen_sf.circuit.observables import Observables
from slaen_sf.gaussian.table import Batch

_RIDGE = 1e-14
"""Times the number of rows, it exceeds the rounding of a correlation matrix, which so stays positive."""


def rough_gain(covariance: Array) -> Array:
    """A gain that brings a covariance close to the identity, however few digits that has left."""
    xp = namespace(covariance)
    k = covariance.shape[-1]
    variances = (covariance * np.eye(k)) @ np.ones((k, 1))
    correlation = covariance / xp.sqrt(variances * transposed(variances))
    return inverse_root(correlation + _RIDGE * k * np.eye(k)) / transposed(xp.sqrt(variances))


def exact_gain(observables: Observables, batch: Batch, covariance: Array) -> Array:
    """The gain that whitens the observables, in their narrow directions too."""
    rough = constant(rough_gain(covariance))
    return inverse_root(observables.moments(batch, rough).covariance) @ rough


def square_root(observables: Observables, batch: Batch, covariance: Floats) -> np.ndarray:
    """The inverse of `exact_gain`: F with F @ F.T = covariance."""
    rough = rough_gain(covariance)
    return np.linalg.solve(rough, np.linalg.cholesky(observables.moments(batch, rough).covariance))


def whitened(observables: Observables, batch: Batch, about: Sequence[int]) -> tuple[Array, Array]:
    """As `observables.jacobian`, at the fixed gain that whitens them."""
    rough = constant(rough_gain(observables.moments(batch).covariance))
    rest = inverse_root(observables.moments(batch, rough).covariance)
    d_mean, d_covariance = observables.jacobian(batch, np.array(about), rough)
    d_covariance = rest[:, None] @ d_covariance @ transposed(rest)[:, None]
    return d_mean @ transposed(rest), d_covariance


def inverse_root(covariance: Array) -> Array:
    """The inverse of the Cholesky factor."""
    return inverse_of_lower(namespace(covariance).linalg.cholesky(covariance))
