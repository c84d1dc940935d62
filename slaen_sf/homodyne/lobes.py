"""Tells the lobes of one state that is not Gaussian, such as a single photon, from separate states."""

import math

import numpy as np
from scipy import special

from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.homodyne.frame import Frame
from slaen_sf.robust import proposals, separation
from slaen_sf.robust.mixture import VARIANCE, Mixture, StateMoments

_NEAR = 3.0
"""The Bhattacharyya distance of 5 standard deviations in each quadrature."""


def is_lobe(frame: Frame, fit: Mixture) -> bool:
    """Whether the main component is only a part of a state. The outcomes are in amplitude units."""
    if separation.contenders(fit) or _touches_its_like(frame, fit):
        return True
    near = np.flatnonzero(separation.distances(fit) < _NEAR)
    return bool(len(near)) and (
        is_misshapen(fit) or any(_is_below_vacuum(frame, fit.moments_of(k)) for k in (fit.main, *near))
    )


def is_dim_lobe(frame: Frame, fit: Mixture) -> bool:
    """For outcomes in any units: lobes of a few photons lie close together around the origin."""
    variances = fit.local[:, fit.main, VARIANCE] / frame.cells.design.uniform
    is_dim = abs(frame.amplitude(frame.rough + fit.moments.values)) ** 2 < 4 * variances.mean()
    return is_dim and _touches_its_like(frame, fit)


def is_misshapen(fit: Mixture) -> bool:
    """Whether the main component is skewed or tailed, at the level of 1 in 1,000.

    Any state's third and fourth cumulants are polynomials of those degrees in the cosine and the sine.
    """
    counts, shapes = proposals.misfit(fit)
    x, p = np.linalg.qr(fit.cells.design.means / np.sqrt(fit.local[:, fit.main, VARIANCE, None]))[0].T
    squared, freedom = 0.0, 0
    for degree, shape in zip((3, 4), shapes, strict=True):
        basis = np.column_stack([x**i * p ** (degree - i) * np.sqrt(counts) for i in range(degree + 1)])
        coefficients, _, rank, _ = np.linalg.lstsq(basis, shape, 1e-6)
        squared, freedom = squared + np.sum((basis @ coefficients) ** 2), freedom + int(rank)
    return bool(squared > special.chdtri(freedom, 1e-3))


def _touches_its_like(frame: Frame, fit: Mixture) -> bool:
    """Phase noise, or a photon added or taken away, gives overlapping components of about one size."""
    distances = separation.distances(fit)
    sizes = frame.cells.sizes / frame.cells.design.uniform @ fit.local[..., VARIANCE]
    return bool(
        distances.min() < separation.TOUCHING and 0.4 < sizes[distances.argmin()] / sizes[fit.main] < 2.5
    )


def _is_below_vacuum(frame: Frame, moments: StateMoments) -> bool:
    """Whether a component breaks the uncertainty relation by three standard errors."""
    if len(frame.variance_map) < 3:
        return False
    unmap = np.linalg.inv(frame.variance_map)
    terms = unmap @ moments.values[2:]
    slope = 2 * terms * [1, -1, -1] @ unmap
    error = math.sqrt(slope @ moments.covariance[2:, 2:] @ slope * frame.cells.redundancy)
    return bool(terms**2 @ [1, -1, -1] + 3 * error < VACUUM_VARIANCE**2)
