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
from slaen_sf.sensing.network.instruments import SimulatedInstrument
from slaen_sf.sensing.training.meter import Meter

_NEGLIGIBLE = 1e-7
"""A rival is left out if it is this much less likely to win than the strongest."""
_GRID = 1024
_NODES = np.linspace(-8, 8, 257)
_SHARES = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()


def measure_scores(meter: Meter, weights: Floats) -> Floats:
    samples = np.arange(meter.n_samples)
    if meter.network.probe == "entangled":
        return np.hstack([meter.measure(row[None], samples) for row in weights])
    return reduce(np.add, (meter.measure(weights, samples) for _ in weights)) / len(weights)


def exact_errors(
    simulation: SimulatedInstrument, weights: Floats, intercepts: Floats, classes: Indices, repeats: int
) -> Floats:
    network, data, k = simulation.network, simulation.data, len(weights)
    if k == 1 and repeats == 1:
        return network.sign_errors(weights[0], data, 2 * classes - 1, intercepts[0])
    if network.heavy_tailed:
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
        [(_, (means, covariances))] = network.sources(weights, data[rows])
        covariances = np.broadcast_to(covariances / k / repeats, (len(means), k, k))
        errors[rows] = _overtaken(means + intercepts, covariances, classes[rows], rank=weights.shape[1])
    return errors


def _overtaken_independently(means: Floats, variances: Floats, own: Indices) -> Floats:
    """For each row of independent normal scores (n, k), the chance that its `own` is not the highest.

    That is exact against the strongest rival. What the others add is an integral over the own score.
    """
    sample, sigmas = np.arange(len(own))[:, None], np.sqrt(variances)
    leads, own_sigma = means[sample, own[:, None]] - means, sigmas[sample, own[:, None]]
    threats = special.ndtr(-leads / np.hypot(sigmas, own_sigma))
    errors = threats[sample, (order := _ranked(threats, own))[:, :1]][:, 0]
    for rows, count in _groups(threats[sample, order], len(_NODES)):
        chosen = rows[:, None], order[rows, :count]
        ahead = special.ndtr(
            (leads[chosen][..., None] + own_sigma[rows, None] * _NODES) / sigmas[chosen][..., None]
        )
        errors[rows] += ahead[:, 0] * (1 - ahead[:, 1:].prod(1)) @ _SHARES
    return errors.clip(0, 1)


def _overtaken(means: Floats, covariances: Floats, own: Indices, rank: int) -> Floats:
    """The same for correlated scores of this rank. With several rivals, it is good to about 1% of itself.

    Each row shifts the quasi-random grid, so that these errors average out over the rows.
    """
    from scipy.stats import qmc

    sample, index = np.arange(len(own))[:, None], np.arange(means.shape[1])
    leads, shared = means[sample, own[:, None]] - means, covariances[sample, own[:, None], index]
    spreads = covariances[:, index, index] + (own_variance := shared[sample, own[:, None]]) - 2 * shared
    threats = special.ndtr(-leads / np.sqrt(spreads.clip(1e-300)))
    errors = threats[sample, (order := _ranked(threats, own))[:, :1]][:, 0]
    grid, rng = qmc.Sobol(2 + min(rank, len(index)), scramble=False).random(_GRID).T, np.random.default_rng(0)
    for rows, count in _groups(threats[sample, order], _GRID):
        rivals = order[rows, :count]
        common = shared[rows[:, None], rivals]
        between = covariances[rows[:, None, None], rivals[:, :, None], rivals[:, None]]
        between += own_variance[rows, None] - common[:, :, None] - common[:, None]
        points = grid[: 2 + count] + rng.random((len(rows), len(grid[: 2 + count]), 1))
        errors[rows] = _any_exceeds(leads[rows[:, None], rivals], between, (points % 1).clip(1e-16))
    return errors


def _ranked(threats: Floats, own: Indices) -> Indices:
    """Each row's rivals, the strongest first."""
    return np.argsort(np.where(np.arange(threats.shape[1]) == own[:, None], 1, -threats), kind="stable")[
        :, :-1
    ]


def _groups(threats: Floats, points: int) -> Iterator[tuple[Indices, int]]:
    """Rows in which more than one of the ranked rivals matters, and how many do, in small pieces."""
    counts = (threats > _NEGLIGIBLE * threats[:, :1]).sum(1) * (threats[:, 0] < 1 - _NEGLIGIBLE)
    for count in np.unique(counts[counts > 1]).tolist():
        rows = np.flatnonzero(counts == count)
        yield from ((rows[piece], count) for piece in limits.chunks(len(rows), count * points))


def _any_exceeds(bounds: Floats, covariances: Floats, points: Floats) -> Floats:
    """For each row, the chance that a centred normal vector exceeds any of its bounds.

    Each point makes one entry exceed its bound, in proportion to its chance, and counts for one over the
    number that then do. So a rare error is found as exactly as a common one.
    """
    row, size = np.arange(len(bounds))[:, None], bounds.shape[1]
    sigmas = np.sqrt(np.diagonal(covariances, 0, 1, 2).clip(1e-300))
    bounds, correlations = bounds / sigmas, covariances / sigmas[:, None] / sigmas[..., None]
    factor = np.linalg.cholesky(correlations + 1e-9 * np.eye(size))[..., : points.shape[1] - 2]
    drawn = (factor @ special.ndtri(points[:, 2:])).mT
    plainly = (drawn > bounds[:, None]).any(2).mean(1)
    edges = (chances := special.ndtr(-bounds)).cumsum(1)
    forced = (edges[:, None, :-1] < (points[:, 0] * edges[:, -1:])[..., None]).sum(2)
    value = -special.ndtri((points[:, 1] * chances[row, forced]).clip(1e-300))
    drawn += correlations[row, forced] * (value[..., None] - np.take_along_axis(drawn, forced[..., None], 2))
    exceeding = (drawn > bounds[:, None]).sum(2).clip(1)
    return np.where(edges[:, -1] < 1, edges[:, -1] * (1 / exceeding).mean(1), plainly)
