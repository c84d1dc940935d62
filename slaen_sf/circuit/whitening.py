"""Combinations of a circuit's observables that have unit covariance.

Strong squeezing leaves a covariance with no digits in its narrow directions. So a first walk only finds
combinations that come close, and a second one observes those.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, constant, namespace, transposed
from slaen_sf.circuit.compiled import Compiled
from slaen_sf.gaussian.table import Batch


class Whitened(NamedTuple):
    """The derivatives of the observables `gain @ rows`, whose covariance is the identity."""

    gain: Array
    d_mean: Array
    d_covariance: Array


def square_root(compiled: Compiled, batch: Batch, covariance: Floats) -> np.ndarray:
    """F with F @ F.T = covariance, right in its narrow directions too."""
    rough = rough_gain(covariance)
    return np.linalg.solve(rough, np.linalg.cholesky(compiled.moments(batch, rough).covariance))


def rough_gain(covariance: Array) -> Array:
    """A gain that brings a covariance close to the identity, however few digits that has left."""
    xp, k = namespace(covariance), covariance.shape[-1]
    diagonal = (covariance * np.eye(k)) @ np.ones((k, 1))
    correlation = covariance / xp.sqrt(diagonal * transposed(diagonal))
    return _inverse_root(correlation + 1e-14 * k * np.eye(k)) / transposed(xp.sqrt(diagonal))


def whitened(compiled: Compiled, batch: Batch, about: Sequence[int]) -> Whitened:
    rough = constant(rough_gain(compiled.moments(batch).covariance))
    rest = _inverse_root(compiled.moments(batch, rough).covariance)
    d_mean, d_covariance = compiled.jacobian(batch, np.array(about), rough)
    d_covariance = rest[:, None] @ d_covariance @ transposed(rest)[:, None]
    return Whitened(rest @ rough, d_mean @ transposed(rest), d_covariance)


def _inverse_root(covariance: Array) -> Array:
    xp: Any = namespace(covariance)
    lower = xp.linalg.cholesky(covariance)
    if xp is np:
        return np.linalg.inv(lower)
    return xp.linalg.triangular_solve(lower, xp.zeros_like(lower) + np.eye(lower.shape[-1]))
