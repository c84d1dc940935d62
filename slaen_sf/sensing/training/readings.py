"""Full readings of samples, averaged as they accumulate."""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.jit import kernel
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ReadingSums

_CONTRADICTION = 6
"""A reading this many standard deviations from the mean so far contradicts it."""


def input_blocks(meter: Meter, squeezers: int | None) -> list[Indices]:
    """The groups of inputs that share a shot. An entangled probe reads one input for each squeezer."""
    per_shot = min(meter.n_inputs, limits.MAX_WEIGHTS // meter.n_sensors)
    if meter.network.probe == "entangled" and squeezers:
        per_shot = min(per_shot, squeezers)
    return np.array_split(np.arange(meter.n_inputs), math.ceil(meter.n_inputs / per_shot))


class Readings:
    """Reads every input of a sample, and keeps the sums in the meter's run.

    Attributes:
        price: the estimates in one full reading.
        noise: the variance of one reading of each input.
        counts: the readings of each sample so far.
    """

    def __init__(self, meter: Meter, squeezers: int | None) -> None:
        self.meter = meter
        self._blocks = input_blocks(meter, squeezers)
        self.price = len(self._blocks)
        self.noise = np.concatenate([meter.noise(self._weights(block)) for block in self._blocks])

        run = meter.run
        if run.reading_sums is None:
            run.reading_sums = ReadingSums(
                np.zeros((meter.n_samples, meter.n_inputs)), np.zeros(meter.n_samples)
            )
        kept = run.reading_sums
        misfires = bool(meter.network.outlier_rate)
        if misfires and kept.votes is None:
            kept.votes = np.repeat(kept.counts[:, None], meter.n_inputs, axis=1)
        self.counts = kept.counts
        self._sums = kept.sums
        self._votes = kept.votes if misfires else None

    @property
    def left(self) -> int:
        """The full readings that the budget still allows."""
        return self.meter.estimates_left // self.price

    def read(self, samples: Indices) -> None:
        for piece in limits.chunks(len(samples), self.meter.n_inputs // 8):
            outcomes = [self.meter.measure(self._weights(block), samples[piece]) for block in self._blocks]
            _accumulate(self._sums, self.counts, samples[piece], np.hstack(outcomes), self.noise, self._votes)

    def means(self) -> tuple[Indices, Floats, Floats]:
        """The samples that have been read, their mean readings, and how many readings each had."""
        read = np.flatnonzero(self.counts)
        return read, self._sums[read] / self.counts[read, None], self.counts[read]

    def _weights(self, block: Indices) -> Floats:
        return np.eye(len(block), self.meter.n_inputs, block[0])


@kernel
def _accumulate(
    sums: Floats, counts: Floats, samples: Indices, outcomes: Floats, noise: Floats, votes: Floats | None
) -> None:
    """Add the outcomes (samples, inputs) to the sums.

    With `votes`, outlier states are voted out as in the majority algorithm of Boyer and Moore: a reading that
    contradicts the mean so far takes a vote from it, and replaces it once it has none to spare.
    """
    for i, sample in enumerate(samples):
        for m in range(sums.shape[1]):
            outcome = outcomes[i, m]
            if votes is not None:
                mean = sums[sample, m] / max(counts[sample], 1)
                if not counts[sample] or (outcome - mean) ** 2 < _CONTRADICTION**2 * noise[m]:
                    votes[sample, m] += 1
                elif votes[sample, m] > 1:
                    votes[sample, m] -= 1
                    outcome = mean
                else:
                    sums[sample, m] = counts[sample] * outcome
            sums[sample, m] += outcome
        counts[sample] += 1
