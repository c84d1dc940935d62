"""The stock network as numeric Programs, for one sample each."""

from typing import TYPE_CHECKING, Any

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, numeric
from slaen_sf.sensing.network.frozen import value_now
from slaen_sf.sensing.network.parameter_checks import checked_weights
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.shortcut import compiled_for
from slaen_sf.sensing.network.transducers import transduce

import strawberryfields as sf

if TYPE_CHECKING:
    from slaen_sf.sensing.network.sensor_network import SensorNetwork

type Nested = tuple[Floats, Floats]
"""The weights w (k,) of a B(w), and the components (k, sensors) of the B(T) that it wraps."""


def checked_data(network: SensorNetwork, X: Floats, w_shape: tuple[int, ...]) -> Floats:
    """What reaches the sensors, as (n, sensors), for one sample or several and weights of this shape."""
    if X.ndim not in (1, 2):
        raise ValueError(f"X must have shape (n, sensors), got {X.shape}")
    rows = w_shape[0] if len(w_shape) == 2 else 1
    if len(X) * rows > limits.MAX_OUTCOMES:
        limits.enforce_outcomes(len(X), rows)
    data = transduce(network.transducer, X if X.ndim == 2 else X[None])
    if data.shape[1] != w_shape[-1]:
        raise ValueError(f"X must have one column per weight: w has shape {w_shape}, X has {data.shape}")
    return data


def checked_sample(network: SensorNetwork, w: Any, x: Any) -> Floats:
    """What reaches the sensors, as (sensors,), for a single sample."""
    checked_weights(w)
    data = checked_data(network, checks.floats("X", x), np.shape(w))
    if len(data) != 1:
        raise ValueError(f"x must be one sample, got {len(data)}")
    return checks.finite("x", data[0])


def stock_program(
    network: SensorNetwork, w: Any, sensed: Floats, misfiring: bool = False, nested: Nested | None = None
) -> sf.Program:
    """The Program that reads the weights `w` while the sensors sense these values.

    With `nested`, its splitters are those two wrapped around each other, wherever that measures the same.
    """
    circuit, values = _circuit_and_values(network, w, misfiring, nested)
    program = circuit.program(values, sensed)
    # No gate holds the jitter, and `plot.phase_space` must show it.
    shared = value_now("phase_noise", network.phase_noise)
    own = numeric(network.imperfections.jitter) if network.imperfections else 0.0
    program.phase_noise = float(np.sqrt(shared**2 + np.mean(np.square(own))))
    return program


def dial_gates(
    network: SensorNetwork, w: Floats, components: Floats | None = None
) -> list[tuple[str, Any, list[int]]]:
    """Each gate that follows a dial, as light meets them: the dial's name, the gate and its modes.

    With `components`, they are the gates of `SensorNetwork.nested_program`.
    """
    if components is None:
        sensor_circuit, values = _circuit_and_values(network, w, False, None)
    else:
        sensor_circuit, values = _circuit_and_values(network, w @ components, False, (w, components))
    circuit = sensor_circuit.circuit
    gates = []
    for free, turned in zip(circuit.program().circuit, circuit.program(values).circuit, strict=True):
        first_argument = free.op.p[0] if free.op.p else None
        for symbol in getattr(first_argument, "free_symbols", ()):
            dial = symbol.name.rstrip("0123456789").removesuffix("_")
            gates.append((dial, turned.op, [register.ind for register in turned.reg]))
    return gates


def _circuit_and_values(
    network: SensorNetwork, w: Any, misfiring: bool, nested: Nested | None
) -> tuple[SensorCircuit, Floats]:
    weights = checked_weights(w)
    compiled = compiled_for(network, len(weights), weights.shape[1], misfiring)
    if nested is None or not compiled.tuner.can_nest:
        values, _ = compiled.tuner.tune(weights)
        return compiled.circuit, values
    by_name = compiled.tuner.tune_nested(*nested)
    circuit = compiled.circuit_with({name: len(dial) for name, dial in by_name.items()})
    return circuit, compiled.tuner.values(by_name)
