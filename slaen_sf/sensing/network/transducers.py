"""Transducers turn a physical quantity into a displacement of the light at each sensor.

Any function from samples (n, columns) to displacements (n, sensors) is one. An `OpticalTransducer` is built
from gates instead, so that it can change the noise too.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, namespace, numeric
from slaen_sf.circuit.builder import Builder

from strawberryfields import ops


class OpticalTransducer(ABC):
    """The base of transducers that are made of gates.

    The gates depend on the class alone, and all numbers reach them through dials. So a circuit is compiled
    once for any values, and those may be tensors.
    """

    @abstractmethod
    def numbers(self) -> dict[str, Array]:
        """Its continuous parameters, by names that the network does not use."""

    @staticmethod
    @abstractmethod
    def dials(xp: Any, numbers: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        """From the network's numbers: its own dials, and the displacement per unit of a small signal."""

    @staticmethod
    @abstractmethod
    def sense(builder: Builder) -> None:
        """Append each sensor's gates, taking its quantity from the `data` dial."""

    def signal(self, X: Floats) -> Floats:
        """What a network's estimates weigh, for the sensed quantities X."""
        return X


@dataclass(frozen=True)
class MachZehnder(OpticalTransducer):
    """Senses a phase theta as the displacement sqrt(`photons`) sin(theta / 2).

    The probe meets a coherent beam of `photons` photons on a 50:50 splitter, the arms get +-theta / 2, and a
    second splitter undoes the first. A large angle swaps the probe for vacuum, and so costs the squeezing.

    Examples:
        >>> network = sl.SensorNetwork(photons=1, transducer=sl.MachZehnder(photons=100))
        >>> mean, variance = network.moments([1.0], [0.02])  # theta in radians
        >>> print(f"{mean:.3f} +- {variance**0.5:.3f}")
        0.100 +- 0.207
    """

    photons: float = 100.0

    def __post_init__(self) -> None:
        checks.or_tensor(checks.positive)("photons", self.photons)

    def numbers(self) -> dict[str, Array]:
        return {"carrier_photons": self.photons}

    @staticmethod
    def dials(xp: Any, numbers: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        amplitude = xp.sqrt(numbers["carrier_photons"])
        return {"carrier": amplitude}, amplitude / 2

    def signal(self, X: Floats) -> Floats:
        return np.sqrt(numeric(self.photons)) * np.sin(X / 2)

    @staticmethod
    def sense(builder: Builder) -> None:
        phases = builder.dials["data"]
        sensors = range(len(phases))
        carriers = builder.ancillas(len(phases))
        for carrier in carriers:
            builder.add(ops.Dgate(builder.dials["carrier"], np.pi / 2), carrier)
        for sensor, carrier in zip(sensors, carriers, strict=True):
            builder.add(ops.BSgate(np.pi / 4), sensor, carrier)
        for arms, share in (sensors, 0.5), (carriers, -0.5):
            for arm, phase in zip(arms, phases, strict=True):
                builder.add(ops.Rgate(share * phase), arm)
        for sensor, carrier in zip(sensors, carriers, strict=True):
            builder.add(ops.BSgate(-np.pi / 4), sensor, carrier)


@dataclass(frozen=True)
class PhaseShift(OpticalTransducer):
    """Each sensor shifts the phase of a displaced, squeezed probe by theta, in radians.

    The estimate's mean is w.sin(theta), and its variance is in rad^2. The network's `photons` counts the
    coherent carrier as well as the squeezing, so `probe="vacuum"` is coherent light. The carrier is divided
    among the sensors in the best way for the weights, and joins the probe before `transmissivity_before`.

    Args:
        squeezed_share: the share of the photons that goes into squeezing. By default the best one.

    Examples:
        >>> network = sl.SensorNetwork(10 / 0.735, transmissivity=0.735, transducer=sl.PhaseShift())
        >>> round(network.variance([0.25] * 4) ** 0.5, 5)
        0.09971
    """

    squeezed_share: float | None = None

    def __post_init__(self) -> None:
        share = partial(checks.number, requirement="in [0, 1)", holds=lambda share: 0 <= share < 1)
        checks.optional(checks.or_tensor(share))("squeezed_share", self.squeezed_share)

    def numbers(self) -> dict[str, Array]:
        return {} if self.squeezed_share is None else {"squeezed_share": self.squeezed_share}

    @staticmethod
    def dials(xp: Any, numbers: Mapping[str, Array]) -> tuple[dict[str, Array], Array]:
        """Its carriers follow the weights, so the tuner finds them, and the gain divides by them."""
        if not is_tensor(numbers["photons"]) and not numbers["photons"]:
            raise ValueError(
                'PhaseShift needs photons, which count the carrier: coherent light is probe="vacuum"'
            )
        return {}, 1.0

    def signal(self, X: Floats) -> Floats:
        return np.sin(X)

    @staticmethod
    def sense(builder: Builder) -> None:
        builder.on_each(ops.Rgate, "data")


@dataclass(frozen=True)
class RFPhotonic:
    """Senses a radio-frequency field as the displacement `coupling` E sin(phi).

    A sample has two columns per sensor: all the amplitudes E, then all the phases phi.

    Args:
        coupling: the displacement, in amplitude units, per unit of E. The phases are in radians.

    Examples:
        >>> sl.RFPhotonic(coupling=2)(np.array([[1.0, 0.5, np.pi / 2, -np.pi / 2]]))
        array([[ 2., -1.]])
    """

    coupling: float = 1.0

    def __post_init__(self) -> None:
        checks.or_tensor(checks.positive)("coupling", self.coupling)

    def __call__(self, X: Array) -> Array:
        sensors, odd = divmod(X.shape[1], 2)
        if odd:
            raise ValueError(
                f"X must have an amplitude and a phase column per sensor, got {X.shape[1]} columns"
            )
        coupling = as_tensor(self.coupling) if is_tensor(X) else numeric(self.coupling)
        return coupling * X[:, :sensors] * namespace(X).sin(X[:, sensors:])


def transduce(transducer: Any, X: Array) -> Array:
    """What reaches the circuit for the samples X (n, columns). Only a function changes them."""
    if transducer is None or transducer is already_transduced or not is_function(transducer):
        return X
    if is_tensor(X):
        data = transducer(X)
        if not is_tensor(data):
            raise ValueError("transducer must use TensorFlow operations on a tensor, or gradients are lost")
        return as_tensor(data)
    samples = checks.finite("X", X).copy()  # the function may write into its argument
    data = checks.finite("the transducer's output", transducer(samples))
    if data.ndim != 2 or len(data) != len(X):
        raise ValueError(f"transducer must return shape ({len(X)}, sensors), got {data.shape}")
    return data


def is_function(transducer: Any) -> bool:
    """Whether a network's transducer acts on the data before the circuit does."""
    return transducer is not None and not isinstance(transducer, OpticalTransducer)


def already_transduced(X: Array) -> Array:
    """Takes a function's place in a network that is given the function's output."""
    return X
