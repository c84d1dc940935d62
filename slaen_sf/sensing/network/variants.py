"""Copies of a network with one of its complications taken out, and the questions whether it has them."""

import copy
import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf.arrays import is_tensor, numeric
from slaen_sf.sensing.network import frozen, subclasses
from slaen_sf.sensing.network.transducers import already_transduced, is_function

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork


def behind_transducer(network: SensorNetwork) -> SensorNetwork:
    """The network for data that have already been through `transducers.transduce`."""
    if not is_function(network.transducer) or network.transducer is already_transduced:
        return network
    return network.replace(transducer=already_transduced)


def is_heavy_tailed(network: SensorNetwork) -> bool:
    """Whether jitter or outlier states make the outcomes a mixture of normals."""
    detectors_jitter = network.imperfections is not None and np.any(numeric(network.imperfections.jitter))
    return bool(detectors_jitter or numeric(network.phase_noise) or numeric(network.outlier_rate))


def without_heavy_tails(network: SensorNetwork) -> SensorNetwork:
    """A copy without jitter and outlier states."""
    return network.replace(
        outlier_rate=0,
        phase_noise=0,
        imperfections=network.imperfections and network.imperfections.replace(jitter=0),
        corrected_for=network.corrected_for and network.corrected_for.replace(jitter=0),
    )


def has_tensors(network: SensorNetwork, rows: int, sensors: int) -> bool:
    """Whether a parameter, or an argument of a subclass's gates for weights of this shape, is a tensor."""
    if any(map(holds_tensor, network.get_params().values())):
        return True
    if not subclasses.adds_gates(network):
        return False
    _, numbers = frozen.read(network, rows, sensors)
    return is_tensor(numbers.get("extra"))


def without_tensors(network: SensorNetwork) -> SensorNetwork:
    """A copy in which each tensor is replaced by the value that it has now."""
    parameters = network.get_params().items()
    return network.replace(**{name: _plain(value) for name, value in parameters if holds_tensor(value)})


def holds_tensor(value: Any) -> bool:
    """Whether a parameter is a tensor, or has one in a field, as a transducer or a state may."""
    if value is None or type(value) in (float, str):
        return False
    return is_tensor(value) or (dataclasses.is_dataclass(value) and any(map(is_tensor, vars(value).values())))


def _plain(value: Any) -> Any:
    if is_tensor(value):
        return numeric(value)
    fields = {
        name: part.numpy()[()] if hasattr(part, "numpy") else part for name, part in vars(value).items()
    }
    return copy.replace(value, **fields)
