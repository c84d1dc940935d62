"""A learner never sees the data: it can only set the circuit and probe samples, through an instrument."""

from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices, Seed
from slaen_sf.randomness import generator
from slaen_sf.sensing.network import shots
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.transducers import transduce

_MOST_VALUES_COPIED = 16 * limits.CHUNK
"""Of the chosen samples at once. A larger request is measured in halves."""


@runtime_checkable
class Instrument(Protocol):
    """Your hardware with its samples, as a model's `fit` and `predict` take it in place of an array.

    The learner never sees the samples: it names weights and a sample, and gets one noisy weighted sum. Any
    object with these three members will do.

    Attributes:
        n_sensors: how many weights a row has.
        n_samples: how many samples can be put before the sensors.

    Examples:
        >>> class Noisy:
        ...     hidden, rng = np.repeat([[1.0, 0], [-1, 0]], 50, axis=0), np.random.default_rng(0)
        ...     n_samples, n_sensors = hidden.shape
        ...     def measure(self, weights, samples):
        ...         noise = 0.1 * np.linalg.norm(weights, axis=1)
        ...         return self.rng.normal(self.hidden[samples] @ weights.T, noise)
        >>> y = np.repeat(["left", "right"], 50)
        >>> sl.SensorSVM(shots=1000, random_state=0).fit(Noisy(), y).score(Noisy(), y)
        1.0
    """

    n_sensors: int
    n_samples: int

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        """Noisy estimates of `x[samples] @ weights.T`: (k, n_sensors) and (n,) give (n, k).

        Each index costs one shot, and may occur more than once. The k rows share the photon budget.
        """


class SimulatedInstrument:
    """An `Instrument` in which `network` probes the rows of an array. `fit` wraps an array in one of these.

    Args:
        X: the samples (n, columns): displacements in amplitude units, or what the network's transducer takes.

    Examples:
        >>> instrument = sl.SimulatedInstrument(sl.SensorNetwork(photons=1000), [[1, 2], [3, 4]], rng=0)
        >>> instrument.measure([[1, 1]], [0, 1, 1]).round(1)
        array([[3.],
               [7.],
               [7.]])
    """

    def __init__(self, network: SensorNetwork, X: ArrayLike, rng: Seed = None) -> None:
        self.network = network
        self.X = checks.finite("X", X)
        if self.X.ndim != 2:
            raise ValueError(f"X must have shape (n, sensors), got {self.X.shape}")
        self.data = np.ascontiguousarray(transduce(network.transducer, self.X))
        self._rng = generator(rng)
        self.n_samples, self.n_sensors = self.data.shape
        limits.enforce("the number of sensors", self.n_sensors, limits.MAX_SENSORS, "use fewer sensors")

    def measure(self, weights: Floats, samples: Indices) -> Floats:
        """As `Instrument.measure`: weights (k, n_sensors) and indices (n,) give estimates (n, k)."""
        weights = checks.floats("weights", weights)
        if weights.shape[1:] != (self.n_sensors,):
            raise ValueError(f"weights must have shape (k, {self.n_sensors}), got {weights.shape}")
        n = self.n_samples
        is_each_in_turn = (
            len(samples) == n > 0 and samples[-1] == n - 1 and np.array_equal(samples, np.arange(n))
        )
        if is_each_in_turn:  # as in a prediction, where no copy is needed
            limits.enforce_outcomes(n, len(weights))
            return shots.estimates(self.network, weights, self.data, self._rng)
        if len(samples) * self.n_sensors <= _MOST_VALUES_COPIED or len(samples) == 1:
            return shots.estimates(self.network, weights, self.data.take(samples, 0), self._rng)
        limits.enforce_outcomes(len(samples), len(weights))
        return np.concatenate([self.measure(weights, half) for half in np.array_split(samples, 2)])
