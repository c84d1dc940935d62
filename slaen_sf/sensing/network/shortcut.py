"""Goes straight to the compiled network where the parameters are the very objects that they were before.

Freezing them at every call costs a sixth of a small `measure`, and of an SPSA step. On a bench with faults it
costs more than the shots.
"""

from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf.gaussian.states import GaussianState
from slaen_sf.sensing.network.compiled import NETWORKS_KEPT, CompiledNetwork, compile_network
from slaen_sf.sensing.network.frozen import freeze
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.rescale import Rescale
from slaen_sf.sensing.network.transducers import MachZehnder, PhaseShift, RFPhotonic

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

_PLAIN_TYPES = {int, bool, float, complex, np.float64, str, type(None)}
_FROZEN_TYPES = {Imperfections, GaussianState, MachZehnder, PhaseShift, RFPhotonic, Rescale}
_SEEN: dict[tuple[Any, ...], tuple[CompiledNetwork, list[Any]]] = {}
"""By the ids of the parameters. Each entry keeps those alive, so that no other objects can get their ids."""


def compiled_for(network: SensorNetwork, rows: int, sensors: int, misfiring: bool = False) -> CompiledNetwork:
    """`compile_network(freeze(network, rows, sensors, misfiring))`."""
    parameters = network.__dict__.values()
    key = (rows, sensors, misfiring, type(network), *map(id, parameters))
    if seen := _SEEN.get(key):
        return seen[0]
    compiled = compile_network(freeze(network, rows, sensors, misfiring))
    is_stock = type(network).__module__.startswith(f"{__package__}.")  # a subclass may read anything
    if is_stock and all(map(_is_immutable, parameters)):
        if len(_SEEN) >= NETWORKS_KEPT:
            _SEEN.clear()
        _SEEN[key] = compiled, list(parameters)
    return compiled


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    if type(value) in _FROZEN_TYPES:
        return all(map(_is_immutable, vars(value).values()))
    if type(value) is np.ndarray:
        return not value.flags.writeable
    return type(value) in _PLAIN_TYPES
