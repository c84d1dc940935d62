"""What calibration may do with a bench: set its dials, apply known test signals, and take shots."""

import copy
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats, Seed, numeric
from slaen_sf.backends.external import checked_outcomes
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.transducers import PhaseShift
from slaen_sf.sensing.network.variants import behind_transducer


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
    """A `Bench` that behaves as `network`, whose source and faults it keeps to itself.

    Its squeezers give the photons of `network`, whatever a setting asks for, in the setting's proportions.
    Only a `PhaseShift` without a `squeezed_share` has no source of its own, and squeezes as it is asked to.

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
        self.n_sensors = checks.count("n_sensors", n_sensors)
        self.shots = 0
        self._network = behind_transducer(network).replace()
        self._rng = np.random.default_rng(rng)
        self._shot_time = checks.non_negative("shot_time", shot_time)

    def detect(self, setting: Setting, X: ArrayLike) -> Floats:
        """As `Bench.detect`. All shots of one call see the drift as it is halfway through them."""
        X = checks.finite("X", X)
        network = self._network
        faults = network.imperfections
        if self._shot_time and faults:
            now = numeric(faults.elapsed) + (self.shots + len(X) / 2) * self._shot_time
            network = network.replace(imperfections=faults.replace(elapsed=now))
        outcomes = network.detect(self._with_own_source(setting), X, self._rng)
        self.shots += len(X)
        return outcomes

    def _with_own_source(self, setting: Setting) -> Setting:
        transducer = self._network.transducer
        share = transducer.squeezed_share if isinstance(transducer, PhaseShift) else 1.0
        if share is None or not isinstance(setting, Setting):
            return setting
        photons = numeric(share) * numeric(self._network.photons)
        return copy.replace(setting, squeezing=with_photons(setting.squeezing, photons))


def squeezed_photons(squeezing: Floats) -> float:
    """The sum of sinh^2 r over squeezers."""
    return float(np.sum(np.sinh(squeezing) ** 2))


def with_photons(squeezing: Floats, photons: Any) -> Floats:
    """Each squeezer's r, if they share these `photons` in the proportions of `squeezing`."""
    if not np.any(squeezing):
        return squeezing
    return np.asinh(np.sinh(squeezing) * np.sqrt(photons / squeezed_photons(squeezing)))


def sensors_of(bench: Bench) -> int:
    """Its `n_sensors`, once it is clear that it is a `Bench`."""
    if not (hasattr(bench, "n_sensors") and callable(getattr(bench, "detect", None))):
        raise ValueError(
            f"bench must have n_sensors and detect(setting, X), got a {type(bench).__name__}: "
            "to try a simulated one, pass sl.SimulatedBench(network, n_sensors)"
        )
    return checks.count("the bench's n_sensors", bench.n_sensors)


def shots_from(bench: Bench, setting: Setting, X: Floats) -> Floats:
    """Its checked outcomes (n, detectors). It gets copies, in case it changes its arguments."""
    outcomes = bench.detect(copy.deepcopy(setting), X.copy())
    detectors = np.atleast_2d(setting.gain).shape[1]
    if detectors == 1 and np.ndim(outcomes) == 1:
        outcomes = np.reshape(outcomes, (-1, 1))
    return checked_outcomes("the bench", outcomes, (len(X), detectors)).copy()
