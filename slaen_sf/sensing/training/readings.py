"""Full readings of samples, averaged as they accumulate."""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.sensing.training.meter import Meter

_CONTRADICTION = 6
"""Standard deviations of a reading."""


class Readings:
    """Reads every input of a sample, up to `squeezers` inputs per shot. The sums live in the run's memory."""

    def __init__(self, meter: Meter, squeezers: int | None) -> None:
        self.meter = meter
        inputs = meter.n_inputs
        rows = min(inputs, limits.MAX_WEIGHTS // meter.n_sensors)
        if meter.network.probe == "entangled" and squeezers:
            rows = min(rows, squeezers)
        self.blocks = np.array_split(np.arange(inputs), math.ceil(inputs / rows))
        self.cost = len(self.blocks)
        """Estimates per full reading."""

    def open(self) -> None:
        meter, memory = self.meter, self.meter.run.memory
        self.sums = memory.setdefault("sums", np.zeros((meter.n_samples, meter.n_inputs)))
        self.counts = memory.setdefault("counts", np.zeros(meter.n_samples))
        self.noise = np.concatenate([meter.noise(self._weights(block)) for block in self.blocks])
        """The variance of one reading of each input."""
        misfires = bool(meter.network.outlier_rate)
        self._votes = memory.setdefault("votes", self.counts[:, None] + 0 * self.sums) if misfires else None

    @property
    def left(self) -> int:
        return self.meter.estimates_left // self.cost

    def read(self, samples: Indices) -> None:
        for piece in limits.chunks(len(samples), self.meter.n_inputs // 8):
            outcomes = [self.meter.measure(self._weights(block), samples[piece]) for block in self.blocks]
            _accumulate(self.sums, self.counts, samples[piece], np.hstack(outcomes), self.noise, self._votes)

    def means(self) -> tuple[Indices, Floats, Floats]:
        """The samples that have been read, their mean readings, and how many readings each had."""
        read = np.flatnonzero(self.counts)
        return read, self.sums[read] / self.counts[read, None], self.counts[read]

    def _weights(self, block: Indices) -> Floats:
        return np.eye(len(block), self.meter.n_inputs, block[0])


@kernel
def _accumulate(
    sums: Floats, counts: Floats, samples: Indices, outcomes: Floats, noise: Floats, votes: Floats | None
) -> None:
    """With `votes`, a reading that contradicts the mean so far counts against it, until one side has won."""
    for i, sample in enumerate(samples):
        for m in range(sums.shape[1]):
            outcome = outcomes[i, m]
            if votes is not None:
                mean = sums[sample, m] / max(counts[sample], 1)
                if not counts[sample] or (outcome - mean) ** 2 < _CONTRADICTION**2 * noise[m]:
                    votes[sample, m] += 1
                elif votes[sample, m] > 1:
                    votes[sample, m], outcome = votes[sample, m] - 1, mean
                else:
                    sums[sample, m] = counts[sample] * outcome
            sums[sample, m] += outcome
        counts[sample] += 1
