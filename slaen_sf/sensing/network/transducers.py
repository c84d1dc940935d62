"""Transducers turn a physical quantity into a displacement of the light at each sensor.

Any function from samples (n, columns) to displacements (n, sensors) is one. An `OpticalTransducer` is built
from gates instead, so that it can change the noise too.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, namespace
from slaen_sf.circuits.builder import Builder
from slaen_sf.gaussian.tape import DATA

from strawberryfields import ops


class OpticalTransducer(ABC):
    @abstractmethod
    def sense(self, circuit: Builder, n_sensors: int) -> None:
        """Append each sensor's gates, taking its quantity from the `data` dial."""


@dataclass(frozen=True)
class MachZehnder(OpticalTransducer):
    """Senses a phase theta as the displacement sqrt(`photons`) sin(theta / 2).

    The probe meets a coherent beam of `photons` photons on a 50:50 splitter, the arms get +-theta / 2, and a
    second splitter undoes the first. A large angle swaps the probe for vacuum, and so costs the squeezing.
    """

    photons: float = 100.0

    def __post_init__(self) -> None:
        checks.positive("photons", self.photons)

    def sense(self, circuit: Builder, n_sensors: int) -> None:
        arms = list(enumerate(circuit.ancillas(n_sensors)))
        for _, carrier in arms:
            circuit.add(ops.Dgate(float(np.sqrt(self.photons)), np.pi / 2), carrier)
        for sensor, carrier in arms:
            circuit.add(ops.BSgate(np.pi / 4), sensor, carrier)
        for side, factor in enumerate((0.5, -0.5)):
            for arm in arms:
                circuit.dial(ops.Rgate, DATA, arm[0], arm[side], factor=factor)
        for sensor, carrier in arms:
            circuit.add(ops.BSgate(-np.pi / 4), sensor, carrier)


@dataclass(frozen=True)
class RFPhotonic:
    """Senses a radio-frequency field as the displacement `coupling` E sin(phi).

    A sample has two columns per sensor: all the amplitudes E, then all the phases phi.
    """

    coupling: float = 1.0

    def __post_init__(self) -> None:
        checks.positive("coupling", self.coupling)

    def __call__(self, X: Array) -> Array:
        sensors, odd = divmod(X.shape[1], 2)
        if odd:
            raise ValueError(
                f"X must have an amplitude and a phase column per sensor, got {X.shape[1]} columns"
            )
        return self.coupling * X[:, :sensors] * namespace(X).sin(X[:, sensors:])
