"""What calibration may do with a bench: set its dials, apply known test signals, and take shots."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed, numeric
from slaen_sf.backends.external import checked_outcomes
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting


class Bench(Protocol):
    """Your hardware, as `calibrate` and `train_dials` use it. Any object with these two members will do.

    Examples:
        >>> class Dark:
        ...     n_sensors = 3
        ...     def detect(self, setting, X):
        ...         return np.random.default_rng().normal(0, 0.5, (len(X), 1))
    """

    n_sensors: int

    def detect(self, setting: Setting, X: Floats) -> Floats:
        """Dial in `setting`, and take one shot for each row of test signals X (n, sensors).

        The signals are displacements, or phases for a phase sensor. Returns the detectors' outcomes
        (n, detectors), scaled so that blocked light has the variance 1/4, dark noise included.
        """


class SimulatedBench:
    """A `Bench` that behaves as `network`, whose faults it keeps to itself.

    Args:
        shot_time: how much time each shot takes, in the unit of the faults' `drift`.

    Attributes:
        shots: how many it has taken.

    Examples:
        >>> network = sl.SensorNetwork(readout="local")
        >>> sl.SimulatedBench(network, 3, rng=0).detect(network.setting([1, 1, 1]), np.zeros((5, 3))).shape
        (5, 3)
    """

    def __init__(
        self, network: SensorNetwork, n_sensors: int, rng: Seed = None, shot_time: float = 0.0
    ) -> None:
        self.n_sensors, self.shots = checks.count("n_sensors", n_sensors), 0
        self._network, self._rng = network.direct().replace(), np.random.default_rng(rng)
        self._shot_time = checks.non_negative("shot_time", shot_time)

    def detect(self, setting: Setting, X: ArrayLike) -> Floats:
        network, X = self._network, checks.finite("X", X)
        if self._shot_time and (faults := network.imperfections):
            now = numeric(faults.elapsed) + (self.shots + len(X) / 2) * self._shot_time
            network = network.replace(imperfections=faults.replace(elapsed=now))
        outcomes = network.detect(setting, X, self._rng)
        self.shots += len(X)
        return outcomes


def sensors_of(bench: Bench) -> int:
    if not (hasattr(bench, "n_sensors") and callable(getattr(bench, "detect", None))):
        raise ValueError(
            f"bench must have n_sensors and detect(setting, X), got a {type(bench).__name__}: "
            "to try a simulated one, pass sl.SimulatedBench(network, n_sensors)"
        )
    return checks.count("the bench's n_sensors", bench.n_sensors)


def shots_from(bench: Bench, setting: Setting, X: Floats) -> Floats:
    """Checked, and safe from a bench that changes its arguments."""
    outcomes = bench.detect(Setting.of(setting.dials(), np.copy(setting.gain)[()]), X.copy())
    detectors = np.atleast_2d(setting.gain).shape[1]
    column = detectors == 1 and np.ndim(outcomes) == 1
    return checked_outcomes(
        "the bench", np.reshape(outcomes, (-1, 1)) if column else outcomes, (len(X), detectors)
    ).copy()
