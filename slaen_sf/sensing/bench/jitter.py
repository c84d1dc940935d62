"""The model that `calibrate` fits to a bench whose local oscillators jitter."""

from typing import Any

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit import CircuitModel
from slaen_sf.gaussian import jitter
from slaen_sf.gaussian.table import Moments


class JitteredModel(CircuitModel):
    """The moments of x cos d + p sin d at each detector, from a circuit that observes every x and then p.

    The angles d are normal with the covariance shared^2 + diag(own^2). Such outcomes are not quite normal,
    but the normal likelihood still peaks at the right values.

    Args:
        shared: the rms angle that all detectors have in common.
        own: (detectors,), the rms of each one's own.
        arguments: those of `CircuitModel`.
    """

    normal = False

    def __init__(self, shared: float, own: Floats, *arguments: Any) -> None:
        super().__init__(*arguments)
        angle_covariance = shared**2 + np.diag(own**2)
        variances = angle_covariance.diagonal()
        self._mean_cosine = jitter.mean_cosine(np, variances)
        self._averages = jitter.between(np, variances[:, None], variances, angle_covariance)

    def moments(self, unknowns: Floats, settings: slice) -> Moments:
        mean, covariance = super().moments(unknowns, settings)
        return Moments(*self._averaged(mean, covariance, mean[:, None] * mean[..., None]))

    def jacobian(self, unknowns: Floats, settings: slice) -> tuple[Floats, Floats]:
        d_mean, d_covariance = super().jacobian(unknowns, settings)
        mean = super().moments(unknowns, settings).mean
        one_factor = d_mean[..., None] * mean[:, None, None]
        return self._averaged(d_mean, d_covariance, one_factor + one_factor.mT)

    def _averaged(self, mean: Floats, covariance: Floats, products: Floats) -> tuple[Floats, Floats]:
        """Linear in the mean, the covariance and the products of means, so it serves their slopes too."""
        detectors = len(self._mean_cosine)
        x, p = slice(detectors), slice(detectors, None)
        blocks = covariance[..., x, x], covariance[..., p, p], products[..., x, x], products[..., p, p]
        return self._mean_cosine * mean[..., x], self._averages.covariance(*blocks)
