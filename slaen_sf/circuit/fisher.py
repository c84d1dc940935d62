"""The Fisher information of normal outcomes, on arrays and tensors alike."""

from collections.abc import Sequence

from slaen_sf.arrays import Array, transposed
from slaen_sf.circuit.algebra import inner
from slaen_sf.circuit.observables import Observables
from slaen_sf.circuit.whitening import whitened
from slaen_sf.gaussian.table import Batch


def classical(observables: Observables, batch: Batch, about: Sequence[int]) -> Array:
    """F_ij = d_i mu . S^-1 d_j mu + tr(S^-1 d_i S S^-1 d_j S) / 2, for the mean mu and the covariance S.

    It is computed where S is the identity, and has the shape (samples, about, about).
    """
    d_mean, d_covariance = whitened(observables, batch, about)
    return d_mean @ transposed(d_mean) + inner(d_covariance, d_covariance) / 2
