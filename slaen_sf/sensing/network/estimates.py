"""From a network's circuit to its estimates of w.x: the gain on the detectors, and the moments after it."""

from collections.abc import Callable

import numpy as np

from slaen_sf.arrays import Array, Floats, is_tensor, join, namespace, tensorflow
from slaen_sf.backends.errors import BackendError
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.circuit.compiled import Compiled
from slaen_sf.gaussian.table import Batch, Moments
from slaen_sf.sensing.network.layout import Design, Layout
from slaen_sf.sensing.network.wiring import Wiring

import strawberryfields as sf

_NO_VALUES = Batch(np.zeros(0), np.zeros(0, np.intp), np.zeros((1, 0)))
_NUDGE = 1e-4


class Tuned:
    """A network set to some weights (k, sensors).

    Attributes:
        gain: (k, detectors). If a subclass has changed the circuit, it is calibrated on the circuit as it is.
    """

    def __init__(self, layout: Layout, weights: Array, rewired: Wiring | None = None) -> None:
        self.layout, self.wiring = layout, rewired or layout.wiring
        self.dials, self.gain = layout.tune(weights)
        self.values = layout.values(self.dials)
        self.linear = self.wiring.linear
        if rewired or layout.design.extras:
            batch = self.wiring.batch(self.values, 0 * weights)
            self.gain = _calibrated(layout.slope * weights, self.wiring.circuit.compiled.response(batch))

    def moments(self, data: Array) -> Moments:
        """For data (n, sensors). Under phase noise, the moments of p follow those of x."""
        return _moments(
            self.wiring.circuit.compiled, self.wiring.batch(self.values, data), self.gain, self.layout.jitters
        )


class SampleBySample:
    """The same for a `program` that reads the weights or the data: each sample is a circuit of its own.

    `program_for(x, nudge)` is its Program for x, with the sensed values moved by `nudge` behind its back.
    """

    linear = False

    def __init__(
        self, layout: Layout, weights: Floats, program_for: Callable[[Floats, Floats], sf.Program]
    ) -> None:
        self.layout, self._program_for = layout, program_for
        self.dials, self.gain = layout.tune(weights)
        zero = np.zeros(layout.design.sensors)
        up, down = (
            np.concatenate(
                [
                    self._compiled(zero, nudge).moments(_NO_VALUES).mean
                    for nudge in sign * _NUDGE * np.eye(len(zero))
                ]
            )
            for sign in (1, -1)
        )
        if (up != down).any():  # otherwise the Program is not built on the network's
            self.gain = _calibrated(layout.slope * weights, (up - down) / (2 * _NUDGE))

    def moments(self, data: Floats) -> Moments:
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        k = len(self.gain) * (1 + self.layout.jitters)
        mean, covariance = np.empty((len(distinct), k)), np.empty((len(distinct), k, k))
        for row, x in enumerate(distinct):
            [mean[row]], [covariance[row]] = _moments(
                self._compiled(x, 0 * x), _NO_VALUES, self.gain, self.layout.jitters
            )
        return Moments(mean[which.ravel()], covariance[which.ravel()])

    def _compiled(self, x: Floats, nudge: Floats) -> Compiled:
        return Circuit(self._program_for(x, nudge)).compiled


def tensor_moments(
    design: Design,
    rewired: Wiring | None,
    names: tuple[str, ...],
    numbers: list[Array],
    weights: Array,
    data: Array,
) -> Moments:
    return Tuned(
        Layout(design, dict(zip(names, numbers, strict=True)), tensorflow()), weights, rewired
    ).moments(data)


def _moments(compiled: Compiled, batch: Batch, gain: Array, both: bool) -> Moments:
    if not both:
        return compiled.moments(batch, gain[None])
    return compiled.conjugates.moments(
        batch, join([join([gain, 0 * gain], 1), join([0 * gain, gain], 1)])[None]
    )


def _calibrated(target: Array, response: Array) -> Array:
    """The gain for which `gain @ response.T` comes closest to `target`."""
    if is_tensor(response):
        tf = namespace(response)
        normal = tf.transpose(response) @ response
        ridge = 1e-15 * tf.linalg.trace(normal) * np.eye(normal.shape[0])
        return tf.transpose(
            tf.linalg.cholesky_solve(tf.linalg.cholesky(normal + ridge), tf.transpose(target @ response))
        )
    gain = np.ascontiguousarray(np.linalg.lstsq(response, target.T)[0].T)
    if (
        np.abs(response).max(initial=0) < 1e-12
        or (np.abs(gain @ response.T).max(1) < 1e-9 * np.abs(target).max(1)).any()
    ):
        raise BackendError("with the added gates, the detectors no longer see w.x")
    return gain
