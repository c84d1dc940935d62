"""What a learner may use: an instrument's outcomes, counted and checked, and the apparatus's known noise."""

import math
from collections.abc import Callable

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.external import checked_outcomes, is_simulator
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.run import ModelRun


class Meter:
    """A learner's only way to the samples. An *estimate* is one shot's outcome, or `repeats` combined.

    Args:
        network: describes the apparatus behind `instrument`.
        run: where shots and circuit settings are counted.
        basis: principal components that wrap the channel. Weights then have one entry per component.
        repeats, combine: shots per estimate, and how the last axis of their outcomes becomes that estimate.
    """

    def __init__(
        self,
        instrument: Instrument,
        network: SensorNetwork,
        run: ModelRun,
        basis: Floats | None = None,
        repeats: int = 1,
        combine: Callable[[Floats], Floats] | None = None,
    ) -> None:
        self._instrument = instrument
        self.combine = combine
        self.network = network
        self._steady = network.replace(outlier_rate=0) if network.outlier_rate else network
        self.run = run
        self.basis = basis
        self.repeats = repeats
        self.n_samples = checks.count("the instrument's n_samples", instrument.n_samples)
        self.n_sensors = checks.count("the instrument's n_sensors", instrument.n_sensors)
        self.n_inputs = self.n_sensors if basis is None else len(basis)

    @property
    def estimates_left(self) -> int:
        return max(self.run.budget - self.run.shots, 0) // self.repeats

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        """Estimates (samples, rows) of each row of `weights` (rows, inputs) times each sample."""
        probed = samples.copy() if self.repeats == 1 else samples.repeat(self.repeats)
        shape = len(probed), len(weights)
        self.run.shots += len(probed)
        self.run.settings += 1
        outcomes = self._instrument.measure(
            weights.copy() if self.basis is None else weights @ self.basis, probed
        )
        plain = type(outcomes) is np.ndarray and outcomes.dtype == float and outcomes.shape == shape
        if not (plain and math.isfinite(np.vdot(outcomes, outcomes))):
            outcomes = checked_outcomes("the instrument", outcomes, shape)
        if self.repeats == 1:
            return outcomes
        by_sample = outcomes.reshape(len(samples), self.repeats, -1).mT
        return by_sample.mean(-1) if self.combine is None else self.combine(by_sample)

    def read_inputs(self, samples: Indices) -> Floats:
        """Every input of these samples, one input per shot: (samples, inputs)."""
        return np.hstack([self.measure(np.eye(1, self.n_inputs, m), samples) for m in range(self.n_inputs)])

    def noise(self, weights: Floats) -> Floats:
        """The variance of each row's estimate when the rows are read in one shot, without outlier states."""
        return self._steady.variance(weights if self.basis is None else weights @ self.basis) / self.repeats

    def simulation(self) -> SimulatedInstrument:
        """The simulation behind the instrument. Only gradients may look inside it."""
        instrument = self._instrument
        if type(instrument) is not SimulatedInstrument or not is_simulator(instrument.network.backend):
            culprit = instrument.network.backend if type(instrument) is SimulatedInstrument else instrument
            raise ValueError(
                f"Gradient differentiates a simulation, and cannot differentiate a {type(culprit).__name__}: "
                "pass an array and a simulating backend, or train by SPSA or Tomography"
            )
        return instrument

    def shuffled(self, count: int, rng: np.random.Generator) -> Indices:
        """`count` random samples, none twice before all have come once."""
        return np.resize(rng.choice(self.n_samples, min(count, self.n_samples), replace=False), count)
