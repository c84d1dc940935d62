"""How a classifier's hyperplanes are read, and how often that reading errs.

K hyperplanes get K shots. An entangled probe spends each shot on one of them. An unentangled probe reads all
sensors anyway, so it uses every shot for all K.
"""

from collections.abc import Iterator
from functools import reduce

import numpy as np
from scipy import special

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.sensing.network import pipeline
from slaen_sf.sensing.network.exact import sign_errors
from slaen_sf.sensing.network.instruments import SimulatedInstrument
from slaen_sf.sensing.network.variants import is_heavy_tailed
from slaen_sf.sensing.training.meter import Meter

_NEGLIGIBLE = 1e-7
"""A rival is left out if it is this much less likely to win than the strongest."""
_SOBOL_POINTS = 1024
_NODES = np.linspace(-8, 8, 257)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
"""The trapezoid rule for the mean over a unit normal."""
_TINY, _LEAST_POINT, _JITTER = 1e-300, 1e-16, 1e-9
"""Keep a variance or a chance, a quasi-random number and a correlation matrix's eigenvalues above 0."""


def measure_scores(meter: Meter, weights: Floats) -> Floats:
    """An estimate (samples, K) of each hyperplane's w.x, from K shots on each sample."""
    samples = np.arange(meter.n_samples)
    if meter.network.probe == "entangled":
        return np.hstack([meter.measure(row[None], samples) for row in weights])
    return reduce(np.add, (meter.measure(weights, samples) for _ in weights)) / len(weights)


def exact_errors(
    simulation: SimulatedInstrument, weights: Floats, intercepts: Floats, classes: Indices, repeats: int
) -> Floats:
    """Each sample's chance that `measure_scores`, with the mean of `repeats`, does not give its class."""
    network = simulation.network
    data = simulation.data
    k = len(weights)
    if k == 1 and repeats == 1:
        return sign_errors(network, weights[0], data, 2 * classes - 1, intercepts[0])
    if is_heavy_tailed(network):
        raise ValueError(
            "with phase noise or outlier states, only a single shot has an exact error: use score"
        )
    if k == 1:
        mean, variance = network.moments(weights[0], simulation.X)
        return special.ndtr((1 - 2 * classes) * (mean + intercepts) / np.sqrt(variance / repeats))
    errors = np.empty(len(data))
    if network.probe == "entangled":
        for rows in limits.chunks(len(data), k // 8):
            moments = [network.moments(row, simulation.X[rows]) for row in weights]
            means, variances = np.transpose(moments, (1, 2, 0))
            errors[rows] = _overtaken_independently(means + intercepts, variances / repeats, classes[rows])
        return errors
    for rows in limits.chunks(len(data), k * k // 16):
        means, covariances = pipeline.tune(network, weights).quadrature_moments(data[rows])
        covariances = np.broadcast_to(covariances / k / repeats, (len(means), k, k))
        errors[rows] = _overtaken(means + intercepts, covariances, classes[rows], rank=weights.shape[1])
    return errors


def _overtaken_independently(means: Floats, variances: Floats, own: Indices) -> Floats:
    """For each row of independent normal scores (n, k), the chance that its `own` is not the highest.

    That is exact against the strongest rival. What the others add is an integral over the own score, of the
    chance that it beats the strongest rival but not all the rest.
    """
    sample = np.arange(len(own))[:, None]
    sigmas = np.sqrt(variances)
    own_sigma = sigmas[sample, own[:, None]]
    leads = means[sample, own[:, None]] - means
    order, threats = _ranked(special.ndtr(-leads / np.hypot(sigmas, own_sigma)), own)
    errors = threats[:, 0].copy()
    for rows, count in _groups(threats, len(_NODES)):
        rivals = rows[:, None], order[rows, :count]
        lead_at_nodes = leads[rivals][..., None] + own_sigma[rows, None] * _NODES
        beats = special.ndtr(lead_at_nodes / sigmas[rivals][..., None])
        errors[rows] += beats[:, 0] * (1 - beats[:, 1:].prod(1)) @ _NODE_WEIGHTS
    return errors.clip(0, 1)


def _overtaken(means: Floats, covariances: Floats, own: Indices, rank: int) -> Floats:
    """For each row of normal scores (n, k) with a covariance of this rank, the chance that a rival wins.

    With several rivals it is a quasi-random integral, good to about 1% of itself. Each row shifts the Sobol
    points at random, so that these errors average out over the rows.
    """
    from scipy.stats import qmc

    sample = np.arange(len(own))[:, None]
    index = np.arange(means.shape[1])
    leads = means[sample, own[:, None]] - means
    with_own = covariances[sample, own[:, None], index]
    own_variance = with_own[sample, own[:, None]]
    lead_variances = covariances[:, index, index] + own_variance - 2 * with_own
    order, threats = _ranked(special.ndtr(-leads / np.sqrt(lead_variances.clip(_TINY))), own)
    errors = threats[:, 0].copy()

    sobol = qmc.Sobol(2 + min(rank, len(index)), scramble=False).random(_SOBOL_POINTS).T
    rng = np.random.default_rng(0)  # an integral, the same in every call
    for rows, count in _groups(threats, _SOBOL_POINTS):
        rivals = order[rows, :count]
        common = with_own[rows[:, None], rivals]
        lead_covariances = covariances[rows[:, None, None], rivals[:, :, None], rivals[:, None]]
        lead_covariances += own_variance[rows, None] - common[:, :, None] - common[:, None]
        needed = sobol[: 2 + count]
        points = (needed + rng.random((len(rows), len(needed), 1))) % 1
        errors[rows] = _any_exceeds(leads[rows[:, None], rivals], lead_covariances, points.clip(_LEAST_POINT))
    return errors


def _ranked(threats: Floats, own: Indices) -> tuple[Indices, Floats]:
    """Each row's rivals (n, k - 1), the strongest first, and each one's chance to beat the own score."""
    is_own = np.arange(threats.shape[1]) == own[:, None]
    order = np.argsort(np.where(is_own, 1, -threats), kind="stable")[:, :-1]
    return order, np.take_along_axis(threats, order, 1)


def _groups(threats: Floats, points: int) -> Iterator[tuple[Indices, int]]:
    """Rows in which more than one of the ranked rivals matters, and how many do, in small pieces."""
    is_open = threats[:, 0] < 1 - _NEGLIGIBLE
    counts = (threats > _NEGLIGIBLE * threats[:, :1]).sum(1) * is_open
    for count in np.unique(counts[counts > 1]).tolist():
        rows = np.flatnonzero(counts == count)
        for piece in limits.chunks(len(rows), count * points):
            yield rows[piece], count


def _any_exceeds(bounds: Floats, covariances: Floats, points: Floats) -> Floats:
    """For each row, the chance that a centred normal vector exceeds any of its `bounds` (rows, size).

    Each point makes one entry exceed its bound, chosen in proportion to its chance P_j. If S entries then do,

        P(any) = sum(P_j) * mean(1 / S)

    So a rare error is found as exactly as a common one (Owen, Maximov and Chertkov, Electron. J. Statist. 13,
    231, 2019). Where sum(P_j) exceeds 1, plain counting is better.

    Args:
        points: uniform numbers (rows, 2 + dimensions, count). The first two choose the entry and its value.
    """
    row = np.arange(len(bounds))[:, None]
    sigmas = np.sqrt(np.diagonal(covariances, 0, 1, 2).clip(_TINY))
    bounds = bounds / sigmas
    correlations = covariances / sigmas[:, None] / sigmas[..., None]
    factor = np.linalg.cholesky(correlations + _JITTER * np.eye(bounds.shape[1]))
    drawn = (factor[..., : points.shape[1] - 2] @ special.ndtri(points[:, 2:])).mT
    by_counting = (drawn > bounds[:, None]).any(2).mean(1)

    chances = special.ndtr(-bounds)
    edges = chances.cumsum(1)
    total = edges[:, -1]
    forced = (edges[:, None, :-1] < (points[:, 0] * total[:, None])[..., None]).sum(2)
    value = -special.ndtri((points[:, 1] * chances[row, forced]).clip(_TINY))
    drawn += correlations[row, forced] * (value[..., None] - np.take_along_axis(drawn, forced[..., None], 2))
    exceeding = (drawn > bounds[:, None]).sum(2).clip(1)
    return np.where(total < 1, total * (1 / exceeding).mean(1), by_counting)
