"""Principal components from full readings."""

import math
from collections.abc import Iterator

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.robust import glitches
from slaen_sf.sensing.training.components import Components
from slaen_sf.sensing.training.readings import Readings


def find_components(task: Components, readings: Readings, rng: np.random.Generator) -> Iterator[float]:
    """Diagonalise the covariance of the readings, less their noise.

    Noise enters a covariance squared. So while it swamps the signal, a shot teaches more on a sample that has
    been read before than on a new one. Each round therefore either repeats the samples in hand or adds more.
    """
    run, counts = task.run, readings.counts
    while readings.left:
        read, unread = np.flatnonzero(counts), np.flatnonzero(counts == 0)
        size = min(readings.left, math.ceil(max(counts.sum() / 2, 4)))
        if len(read) < 2:
            samples = task.meter.shuffled(
                min(readings.left, max(readings.left // 50, 2 * task.count + 8)), rng
            )
        elif len(unread) and _signal_shows(readings):
            depth = round(counts[read].mean())
            count = size // depth if size < readings.left else math.ceil(size / depth)
            new = rng.permutation(unread)[:count]
            samples = np.resize(new, min(size, len(new) * depth)) if len(new) else np.resize(read, size)
        else:
            samples = np.resize(read[np.argsort(counts[read], kind="stable")], size)
        readings.read(samples)
        variances, axes = np.linalg.eigh(_covariance(readings))
        run.weights, run.step = axes.T[::-1][: task.count].copy(), run.step + 1
        yield -float(variances[-task.count :].sum())


def _signal_shows(readings: Readings) -> bool:
    """Whether an average input's signal, less its uncertainty, is a fair part of the noise that is left."""
    _, means, counts = readings.means()
    noise = readings.noise.mean() / counts.mean()
    signal = np.trace(_covariance(readings)) / means.shape[1]
    return bool(signal > noise * (0.2 + 2 * math.sqrt(2 / means.size)))


def _covariance(readings: Readings) -> Floats:
    _, means, counts = readings.means()
    # Samples with fewer readings count for less, as far as noise is what limits them.
    noise = readings.noise.mean() / counts
    trust = glitches.trust(means)
    scatter = glitches.centre_and_variance(means, trust)[1].mean()
    weights = trust / (scatter + noise - noise.mean() + noise.min()).clip(noise.min()) ** 2
    weights /= weights.sum()
    centred = means - weights @ means
    kept = weights * (1 - weights)
    return ((centred.T * weights) @ centred - np.diag(readings.noise * (kept @ (1 / counts)))) / kept.sum()
