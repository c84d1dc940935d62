"""The second stage: a network's Circuit, and all else that does not depend on the weights."""

from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Array, is_tensor, join, namespace
from slaen_sf.errors import BackendError
from slaen_sf.sensing.network import sensor_circuit
from slaen_sf.sensing.network.fixed_dials import fixed_dials
from slaen_sf.sensing.network.frozen import FrozenNetwork, Topology
from slaen_sf.sensing.network.per_element import Numbers
from slaen_sf.sensing.network.sensor_circuit import SensorCircuit
from slaen_sf.sensing.network.tuned import Jitter, TunedNetwork
from slaen_sf.sensing.network.tuning import Tuner

NETWORKS_KEPT = 64
_RIDGE = 1e-15
"""As a share of the trace. It lets Cholesky's method through where a detector sees no signal."""
_LEAST_RESPONSE = 1e-12
_LEAST_SHARE_SEEN = 1e-9
"""Below either of these, what the detectors seem to see of w.x is rounding."""


class CompiledNetwork:
    """A network that only lacks its weights. Its numbers are arrays, or tensors if `xp` is TensorFlow."""

    def __init__(self, topology: Topology, given: Mapping[str, Array], xp: Any = np) -> None:
        numbers = Numbers(topology, given, xp)
        self.topology = topology
        self._numbers = numbers
        self._fixed_dials = fixed_dials(numbers)
        self.tuner = Tuner(numbers, join([xp.reshape(value, [-1]) for value in self._fixed_dials.values()]))
        self._jitter = Jitter(
            shared=numbers.actual("phase_noise") if "phase_noise" in given else None,
            own=numbers.on_detectors(numbers.actual("jitter")) if "jitter" in given else None,
        )

    @cached_property
    def circuit(self) -> SensorCircuit:
        """The stock circuit, with the gates of a subclass's hooks."""
        return self.circuit_with(self.tuner.sizes)

    def tune(self, weights: Array, circuit: SensorCircuit, gain: Array = None) -> TunedNetwork:
        """The third stage: set the dials for weights (rows, sensors).

        Args:
            circuit: `self.circuit`, or one that has the same dials and other gates.
            gain: to use in place of the one that suits this circuit.
        """
        values, stock_gain = self.tuner.tune(weights)
        if gain is None:
            is_stock = circuit is self.circuit and not self.topology.added_gates
            gain = stock_gain if is_stock else self._calibrated_gain(weights, circuit)
        return TunedNetwork(circuit, values, gain, self._jitter)

    def circuit_with(self, tuned_sizes: Mapping[str, int]) -> SensorCircuit:
        """The circuit that has dials of these sizes before the fixed ones."""
        fixed_sizes = [
            (name, value.shape[0] if len(getattr(value, "shape", ())) else None)
            for name, value in self._fixed_dials.items()
        ]
        topology = self.topology
        return sensor_circuit.build(
            (*tuned_sizes.items(), *fixed_sizes),
            topology.misfiring,
            topology.is_tree,
            topology.transducer,
            topology.added_gates,
            topology.hbar,
        )

    @cached_property
    def as_drawn(self) -> CompiledNetwork:
        """The same gates without errors in their angles and phases. It is this network if that has none."""
        numbers = self._numbers
        zeros = numbers.without_angle_errors()
        return CompiledNetwork(self.topology, {**numbers.given, **zeros}, numbers.xp) if zeros else self

    def _calibrated_gain(self, weights: Array, circuit: SensorCircuit) -> Array:
        """The gain that makes a changed circuit's estimates unbiased, from its response to a small signal.

        Nobody knows the errors in angles and phases, so the response is that of the circuit as it is drawn.
        """
        values, _ = self.as_drawn.tuner.tune(weights)
        response = circuit.response(values, 0 * weights) * self.tuner.detector_contrast
        transducer = self.topology.transducer
        slope = transducer.dials(self._numbers.xp, self._numbers.given)[1] if transducer else 1.0
        return _least_squares(weights * slope / self.tuner.shared_contrast, response)


@lru_cache(maxsize=NETWORKS_KEPT)
def compile_network(frozen: FrozenNetwork) -> CompiledNetwork:
    """The `CompiledNetwork` on arrays. Equal parameters share one."""
    rows, sensors = frozen.topology[:2]
    limits.enforce("the number of sensors", sensors, limits.MAX_SENSORS, "use fewer sensors")
    limits.enforce("the number of weights", rows * sensors, limits.MAX_WEIGHTS, "read fewer rows per shot")
    return CompiledNetwork(frozen.topology, frozen.thawed())


def _least_squares(target: Array, response: Array) -> Array:
    """The gain (rows, detectors) for which `gain @ response.T` comes closest to `target` (rows, sensors)."""
    if is_tensor(response):
        tf = namespace(response)
        normal = tf.transpose(response) @ response
        normal += _RIDGE * tf.linalg.trace(normal) * np.eye(normal.shape[0])
        return tf.transpose(
            tf.linalg.cholesky_solve(tf.linalg.cholesky(normal), tf.transpose(target @ response))
        )
    gain = np.ascontiguousarray(np.linalg.lstsq(response, target.T)[0].T)
    share_seen = np.abs(gain @ response.T).max(1) / np.abs(target).max(1)
    if np.abs(response).max(initial=0) < _LEAST_RESPONSE or share_seen.min() < _LEAST_SHARE_SEEN:
        raise BackendError("with the added gates, the detectors no longer see w.x")
    return gain
