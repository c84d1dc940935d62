"""Principal components from full readings: the eigenvectors of their covariance, less their noise.

Noise enters a covariance squared. So while it swamps the signal, a shot teaches more on a sample that has
been read before than on a new one. Each round therefore either repeats the samples in hand or adds more.
"""

import math
from collections.abc import Iterator

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.components import Components
from slaen_sf.sensing.training.readings import Readings
from slaen_sf.sensing.training.tasks import LEAST_READINGS

_PILOT_DIVISOR, _SPARE_SAMPLES = 50, 8
"""The first round takes 1/50 of the readings, and at least two samples per component and 8 more."""
_GROWTH = 0.5
"""Each later round takes this share of all the readings before it."""
_FAIR_SIGNAL = 0.2
"""New samples are worth more than repeats once the signal's variance is this share of the noise's."""


def find_components(task: Components, readings: Readings, rng: np.random.Generator) -> Iterator[float]:
    """Publish the components after each round, and yield minus their variance."""
    run = task.run
    while readings.left:
        readings.read(_next_samples(task, readings, rng))
        variances, axes = np.linalg.eigh(_covariance(readings))
        run.weights = axes.T[::-1][: task.count].copy()
        run.step += 1
        yield -float(variances[-task.count :].sum())


def _next_samples(task: Components, readings: Readings, rng: np.random.Generator) -> Indices:
    counts = readings.counts
    read = np.flatnonzero(counts)
    unread = np.flatnonzero(counts == 0)
    if len(read) < 2:
        pilot = max(readings.left // _PILOT_DIVISOR, 2 * task.count + _SPARE_SAMPLES)
        return task.meter.shuffled(min(readings.left, pilot), rng)

    size = min(readings.left, math.ceil(max(_GROWTH * counts.sum(), LEAST_READINGS)))
    if not len(unread) or not _signal_shows(readings):
        least_read_first = read[np.argsort(counts[read], kind="stable")]
        return np.resize(least_read_first, size)
    depth = round(counts[read].mean())  # new samples are read as often as the others
    n_new = size // depth if size < readings.left else math.ceil(size / depth)
    new = rng.permutation(unread)[:n_new]
    return np.resize(new, min(size, len(new) * depth)) if len(new) else np.resize(read, size)


def _signal_shows(readings: Readings) -> bool:
    """Whether an average input's signal, less two standard errors, is a fair part of the remaining noise."""
    _, means, counts = readings.means()
    noise = readings.noise.mean() / counts.mean()
    signal = np.trace(_covariance(readings)) / means.shape[1]
    relative_error = math.sqrt(2 / means.size)
    return bool(signal > noise * (_FAIR_SIGNAL + 2 * relative_error))


def _covariance(readings: Readings) -> Floats:
    """An unbiased estimate of the signal's covariance. With weights u that sum to 1, it is

    (sum(u d d^T) - sum(u (1 - u) noise / count)) / sum(u (1 - u)), for the centred mean readings d.
    """
    _, means, counts = readings.means()
    trust = glitches.trust(means)
    # A product's variance is the square of a reading's, so samples with fewer readings count for less.
    noise = readings.noise.mean() / counts
    scatter = glitches.centre_and_variance(means, trust)[1].mean()
    variance = (scatter + noise - noise.mean() + noise.min()).clip(noise.min())
    weights = trust / variance**2
    weights /= weights.sum()

    centred = means - weights @ means
    kept = weights * (1 - weights)
    by_noise = np.diag(readings.noise * (kept @ (1 / counts)))
    return ((centred.T * weights) @ centred - by_noise) / kept.sum()
