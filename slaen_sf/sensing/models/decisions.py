"""How a classifier's hyperplanes are read, and how often that reading errs.

K hyperplanes get K shots. An entangled probe spends each shot on one of them. An unentangled probe reads all
sensors anyway, so it uses every shot for all K.
"""

import numpy as np

from slaen_sf import limits, theory
from slaen_sf.arrays import Floats, Indices
from slaen_sf.sensing.network.instruments import SimulatedInstrument
from slaen_sf.sensing.training.meter import Meter


def measure_scores(meter: Meter, weights: Floats) -> Floats:
    samples = np.arange(meter.n_samples)
    if meter.network.probe == "entangled":
        return np.hstack([meter.measure(row[None], samples) for row in weights])
    return np.mean([meter.measure(weights, samples) for _ in weights], axis=0)


def exact_errors(
    simulation: SimulatedInstrument, weights: Floats, intercepts: Floats, classes: Indices, repeats: int
) -> Floats:
    network, data, k = simulation.network, simulation.data, len(weights)
    if k == 1 and repeats == 1:
        return theory.error_per_sample(network, weights[0], simulation.X, 2 * classes - 1, intercepts[0])
    if network.phase_noise or network.outlier_rate:
        raise ValueError(
            "with phase noise or outlier states, only a single shot has an exact error: use score"
        )
    if network.probe == "entangled":
        means, variances = np.transpose([network.moments(row, simulation.X) for row in weights], (1, 2, 0))
        covariances = variances[:, :, None] * np.eye(k)
    else:
        [(_, (means, covariances))] = network.sources(weights, data)
        covariances = np.broadcast_to(covariances / k, (len(data), k, k))
    # A label is right if its class's score leads every other. Two classes have the scores 0 and f.
    scores = np.eye(k) if k > 1 else np.array([[0.0], [1.0]])
    leads = np.array([scores[c] - np.delete(scores, c, axis=0) for c in range(len(scores))])[classes]
    lead_means = np.einsum("nij,nj->ni", leads, means + intercepts)
    return 1 - _all_positive(lead_means, leads @ covariances @ leads.mT / repeats)


def _all_positive(means: Floats, covariances: Floats) -> Floats:
    """For each row, the chance that a normal vector has no negative entry.

    Genz's integration, one dimension after the other, on a fixed quasi-random grid: good to about 1e-4.
    """
    from scipy import special, stats

    dimensions = means.shape[1]
    grid = (stats.qmc.Sobol(dimensions, scramble=False).random(1024) + 0.5 / 1024).T
    chances = np.empty(len(means))
    for rows in limits.chunks(len(means), grid.size):
        factor = np.linalg.cholesky(covariances[rows] * (1 + 1e-10 * np.eye(dimensions)))
        drawn, chance = np.zeros((len(factor), *grid.shape)), np.ones((len(factor), grid.shape[1]))
        for i in range(dimensions):
            inside = special.ndtr(
                (means[rows, i, None] + (factor[:, i, None] @ drawn)[:, 0]) / factor[:, i, i, None]
            )
            drawn[:, i], chance = -special.ndtri((grid[i] * inside).clip(1e-300)), chance * inside
        chances[rows] = chance.mean(1)
    return chances
