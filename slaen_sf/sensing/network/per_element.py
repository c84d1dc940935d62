"""A network's continuous parameters, spread over its sensors, splitters and detectors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from slaen_sf.arrays import Array, as_tensor
from slaen_sf.sensing.network.frozen import ASSUMED, IDEAL, Topology
from slaen_sf.sensing.network.imperfections import FAULTS, PHASES_AND_ANGLES

_IDEAL = IDEAL | {dial: fault.ideal for fault in FAULTS.values() for dial in fault.dials} | {"elapsed": 1.0}
_ANGLE_ERRORS = {dial for name in PHASES_AND_ANGLES for dial in FAULTS[name].dials}
_LOSSES_AND_NOISE = {dial for fault in FAULTS.values() for dial in fault.dials} - _ANGLE_ERRORS


class Numbers:
    """The numbers of `frozen.read`: all on arrays (`xp` is NumPy), or all tensors (`xp` is TensorFlow).

    A fault has two values: the *actual* one, which acts on the light, and the one that the settings *assume*.
    They know the actual losses and noise unless they are told of others, but of errors in angles and phases
    only what they are told.

    Attributes:
        given: the numbers that are not ideal, by name.
        known: the faults that the settings allow for, by name.
    """

    def __init__(self, topology: Topology, given: Mapping[str, Array], xp: Any) -> None:
        self.topology = topology
        self.given = given
        self.xp = xp
        self.known = {name: value for name, value in given.items() if name in _LOSSES_AND_NOISE}
        for name, value in given.items():
            if name.startswith(ASSUMED):
                self.known[name.removeprefix(ASSUMED)] = value

    def actual(self, name: str) -> Array:
        return self.array(self.given[name] if name in self.given else _IDEAL[name])

    def assumed(self, name: str) -> Array:
        return self.array(self.known.get(name, _IDEAL[name]))

    def without_angle_errors(self) -> dict[str, Array]:
        """Zeros for the actual and assumed errors in angles and phases. Empty if there are none."""
        return {
            name: 0 * value
            for name, value in self.given.items()
            if name.removeprefix(ASSUMED) in _ANGLE_ERRORS
        }

    def array(self, value: Array) -> Array:
        return np.asarray(value) if self.xp is np else as_tensor(value)

    def transmissivities(self, name: str) -> Array:
        """`transmissivity` or `transmissivity_before` at each sensor."""
        value = self.actual(name)
        sensors = self.topology.sensors
        if tuple(value.shape) not in ((), (sensors,)):
            raise ValueError(
                f"{name} must be one number or one per sensor ({sensors}), got shape {value.shape}"
            )
        return self.on_paths(value)

    def on_paths(self, value: Array) -> Array:
        return value * np.ones(self.topology.sensors)

    def on_splitters(self, value: Array) -> Array:
        return value * np.ones(self.topology.sensors - 1)

    def on_detectors(self, value: Array) -> Array:
        """A network with fewer detectors than sensors has those of the first paths."""
        return self.on_paths(value)[: self.topology.detectors]
