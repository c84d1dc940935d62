"""Takes a network through its three stages: frozen, compiled, and tuned to some weights.

Now and then a source may misfire, and emit the outlier state. So a shot is taken by one of two tuned
networks, which `emissions` gives with their chances.
"""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf.arrays import Array, Floats, as_tensor, tensorflow
from slaen_sf.sensing.network import frozen, overrides
from slaen_sf.sensing.network.compiled import CompiledNetwork
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.parameter_checks import checked_weights
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.shortcut import compiled_for
from slaen_sf.sensing.network.tuned import TunedNetwork

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

type Emissions = list[tuple[float, TunedNetwork]]
"""Each state that the sources can emit, the sound one first: its chance, and the network that it lights."""


def tune(
    network: SensorNetwork, weights: Floats, misfiring: bool = False, gain: Array = None
) -> TunedNetwork:
    """The network with its dials set for checked weights (k, sensors). A `gain` replaces its own."""
    rows, sensors = weights.shape
    compiled = compiled_for(network, rows, sensors, misfiring)
    circuit = overrides.circuit_for(network, compiled, weights)
    return compiled.tune(weights, circuit, gain)


def emissions(network: SensorNetwork, weights: Floats) -> Emissions:
    """The networks that take the shots for checked weights (k, sensors)."""
    sound = tune(network, weights)
    rate = frozen.value_now("outlier_rate", network.outlier_rate)
    if not rate:
        return [(1.0, sound)]
    # Nobody knows when a source misfires, so the gain stays that of the sound one.
    return [(1 - rate, sound), (rate, tune(network, weights, misfiring=True, gain=sound.gain))]


def emissions_at(network: SensorNetwork, w: ArrayLike | Setting) -> Emissions:
    """As `emissions`, for the user's weights, or for a `Setting` with the dials turned by hand."""
    if not isinstance(w, Setting):
        return emissions(network, checked_weights(w))
    rows, sensors = w.shape
    circuit(network, rows, sensors)  # refuses a network that has no one circuit for all weights
    if np.any(w.trims) and not frozen.is_imperfect(network):
        network = network.replace(corrected_for=Imperfections())  # which gives it the phase shifters
    any_weights = np.eye(rows, sensors) + 1
    return [(chance, tuned.turned_to(w)) for chance, tuned in emissions(network, any_weights)]


def circuit(network: SensorNetwork, rows: int, sensors: int) -> SensorCircuit:
    """The one circuit that serves all weights of this shape, and all data."""
    compiled = compiled_for(network, rows, sensors)
    return overrides.fixed_circuit(network, compiled)


def read_tensors(
    network: SensorNetwork, rows: int, sensors: int, misfiring: bool = False
) -> tuple[frozen.Topology, dict[str, Array]]:
    """The first stage on tensors. They are not frozen, so that gradients flow through them."""
    topology, numbers = frozen.read(network, rows, sensors, misfiring)
    return topology, {name: as_tensor(value) for name, value in numbers.items()}


def changed_circuit(
    network: SensorNetwork, topology: frozen.Topology, tensors: dict[str, Array]
) -> SensorCircuit | None:
    """As `circuit`, from `read_tensors`. None if it is the stock one, which is then found for free."""
    if not overrides.applies_to(network):
        return None
    return overrides.fixed_circuit(network, CompiledNetwork(topology, tensors, tensorflow()))


def tune_tensor(network: SensorNetwork, weights: Array) -> TunedNetwork:
    """As `tune`, for one row of weights (1, sensors) as a tensor."""
    compiled = CompiledNetwork(*read_tensors(network, *weights.shape), tensorflow())
    return compiled.tune(weights, overrides.fixed_circuit(network, compiled))
