"""The first stage: a network's parameters as they are now. Nothing is kept on it, so nothing goes stale.

They fall into a `Topology`, which says what gates there are, and *numbers*, which are the continuous
parameters by name.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, is_tensor, numeric
from slaen_sf.sensing.network import subclasses
from slaen_sf.sensing.network.parameter_checks import CHECKS
from slaen_sf.sensing.network.transducers import OpticalTransducer, PhaseShift

import strawberryfields as sf

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

IDEAL = {"transmissivity": 1.0, "transmissivity_before": 1.0, "thermal_photons": 0.0, "phase_noise": 0.0}
"""At these values a parameter is left out of the numbers, and so its gates are left out of the circuit."""
ASSUMED = "assumed_"
"""Comes before the name of a fault that the settings are corrected for."""


class Topology(NamedTuple):
    """What gates a network has, for `rows` rows of weights on `sensors` sensors.

    Attributes:
        probe, allocation, readout, splitters: the network's.
        transducer: its class, if it is made of gates.
        has_trims: whether each path has a phase shifter, as on an imperfect bench.
        misfiring: whether the sources emit the outlier state, in place of squeezed light.
        added_gates: those of a subclass's hooks.
        hbar: the unit of their arguments.
    """

    rows: int
    sensors: int
    probe: str
    allocation: str
    transducer: type[OpticalTransducer] | None
    readout: str
    splitters: str
    has_trims: bool
    misfiring: bool
    added_gates: tuple[subclasses.AddedGate, ...] = ()
    hbar: float = 2.0

    @property
    def spreads_probe(self) -> bool:
        """Whether beam splitters, B+, spread the squeezed light over the sensors.

        With as many rows as sensors, an entangled probe has one squeezer per sensor. Beam splitters do
        nothing to equally squeezed modes, so it is then laid out like the separable probe.
        """
        return self.probe == "entangled" and (self.rows < self.sensors or self.rows == 1)

    @property
    def gathers_light(self) -> bool:
        """Whether beam splitters, B, gather the light after the sensors."""
        return self.spreads_probe and self.readout == "combined"

    @property
    def sides(self) -> tuple[str, ...]:
        """The sides of the sensors on which there are beam splitters."""
        if self.gathers_light:
            return "probe", "readout"
        return ("probe",) if self.spreads_probe else ()

    @property
    def is_tree(self) -> bool:
        return self.splitters == "tree"

    @property
    def senses_phase(self) -> bool:
        """Whether each sensor shifts the phase of a coherent carrier."""
        return self.transducer is not None and issubclass(self.transducer, PhaseShift)

    @property
    def allocates_photons(self) -> bool:
        """Whether each sensor's own squeezer gets the share of the photons that is best for the weights."""
        return self.probe == "separable" and self.allocation == "optimal"

    @property
    def sources(self) -> int:
        return self.rows if self.spreads_probe else self.sensors

    @property
    def detectors(self) -> int:
        return self.rows if self.gathers_light else self.sensors


class FrozenNetwork(NamedTuple):
    """A network as immutable data, by which its compiled form is looked up. An array is held as its bytes."""

    topology: Topology
    numbers: tuple[tuple[str, float | bytes], ...]

    def thawed(self) -> dict[str, Array]:
        """The numbers as floats and arrays."""
        return {
            name: np.frombuffer(value) if isinstance(value, bytes) else value for name, value in self.numbers
        }


def freeze(network: SensorNetwork, rows: int, sensors: int, misfiring: bool = False) -> FrozenNetwork:
    """The network with the values that its tensors, if it has any, hold now."""
    topology, numbers = read(network, rows, sensors, misfiring)
    for name, value in numbers.items():
        if type(value) is not float:
            array = np.asarray(value_now(name, value), float)
            numbers[name] = array.tobytes() if array.ndim else float(array)
    return FrozenNetwork(topology, tuple(numbers.items()))


def read(
    network: SensorNetwork, rows: int, sensors: int, misfiring: bool = False
) -> tuple[Topology, dict[str, Array]]:
    """The network's topology, and its numbers, which may be tensors."""
    numbers = {"photons": network.photons}
    for name, ideal in IDEAL.items():
        value = getattr(network, name)
        if type(value) is not float or value != ideal:
            numbers[name] = value
    optical = None
    if network.transducer is not None and isinstance(network.transducer, OpticalTransducer):
        optical = type(network.transducer)
        numbers |= network.transducer.numbers()
    if misfiring:
        if network.outlier_state is None:
            raise ValueError(f"outlier_rate={network.outlier_rate} needs an outlier_state, got None")
        numbers |= network.outlier_state.dials()
    if network.imperfections is not None:
        numbers |= network.imperfections.numbers(sensors)
    if network.corrected_for is not None:
        numbers |= network.corrected_for.numbers(sensors, ASSUMED)
    topology = Topology(
        rows,
        sensors,
        network.probe,
        network.allocation,
        optical,
        network.readout,
        network.splitters,
        is_imperfect(network),
        misfiring,
    )
    if subclasses.adds_gates(network):
        n_modes = topology.sources, sensors, sensors, topology.detectors
        hooks = zip(subclasses.HOOKS, n_modes, strict=True)
        by_hook = {hook: getattr(network, hook)(range(count)) for hook, count in hooks}
        added_gates, arguments = subclasses.without_arguments(by_hook, sensors)
        topology = topology._replace(added_gates=added_gates, hbar=sf.hbar)
        if arguments:
            numbers["extra"] = arguments
    return topology, numbers


def value_now(name: str, value: Any) -> Any:
    """A parameter as a number or an array. A variable is checked, as training may take it out of range."""
    if type(value) is float or not is_tensor(value):
        return value
    return CHECKS[name](name, numeric(value)) if name in CHECKS else numeric(value)


def is_imperfect(network: SensorNetwork) -> bool:
    """Whether it has faults, or settings that correct some."""
    return network.imperfections is not None or network.corrected_for is not None
