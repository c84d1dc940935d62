"""From a network's circuit to its estimates of w.x: the gain on the detectors, and the moments after it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, is_tensor, join, namespace, tensorflow
from slaen_sf.backends.portable import portable
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.circuit.conditioning import Conditioned
from slaen_sf.circuit.observables import Observables
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import trajectories
from slaen_sf.gaussian.table import Batch, Moments
from slaen_sf.sensing.network import noise
from slaen_sf.sensing.network.elements import Design
from slaen_sf.sensing.network.layout import Layout
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.wiring import Wiring

import strawberryfields as sf

type Walk = Callable[[Observables, Batch], Moments]
type Source = tuple[tuple[str, ...], Wiring | None]
"""The names of its numbers, and its wiring if `program` is overridden."""

_NO_VALUES = Batch(np.zeros(0), np.zeros(0, np.intp), np.zeros((1, 0)))
_NUDGE = 1e-4


class Tuned:
    """A network set to some weights (k, sensors). Its methods take transduced data (n, sensors).

    Attributes:
        values: of the circuit's parameters, at zero signal.
        gain: (k, detectors). If a subclass has changed the circuit, it is calibrated on the circuit as it is.
            Nobody knows when a source misfires, so such a layout is given the gain of the sound one.
    """

    def __init__(
        self, layout: Layout, weights: Array, rewired: Wiring | None = None, gain: Array = None
    ) -> None:
        self.layout, self.wiring = layout, rewired or layout.wiring
        self.values, self.gain = layout.aim(weights)
        self.linear = self.wiring.linear
        if gain is not None:
            self.gain = gain
        elif rewired or layout.design.extras:
            drawn = self.values if layout.as_drawn is layout else layout.as_drawn.aim(weights)[0]
            batch = self.wiring.batch(drawn, 0 * weights)
            self._calibrate(weights, self.wiring.circuit.detectors.quadratures.response(batch))

    def setting(self, single: bool) -> Setting:
        """If `single`, the gain is that of a plain vector of weights."""
        gain: Any = self.gain[0] if single else self.gain
        plain = single and self.layout.design.combined
        return Setting.of(self.layout.dials(self.values), float(gain[0]) if plain else gain)

    def dial(self, setting: Setting) -> None:
        """Turn every dial to a setting of the caller's."""
        given, own = setting.dials(), self.layout.dials(self.values)
        if not given["trim"].any():
            given["trim"] = np.zeros(np.size(own.get("trim", ())))
        for name, value in (given | {"gain": np.ravel(setting.gain)}).items():
            size = np.size(self.gain if name == "gain" else own.get(name, ()))
            if checks.finite(f"the setting's {name}", value).shape != (size,):
                raise ValueError(
                    f"this network needs {size} values for {name}, and the setting has {value.size}"
                )
        for name in own.keys() & given.keys():
            own[name][:] = given[name]
        self.gain = np.reshape(setting.gain, self.gain.shape).astype(float)

    def program(self, x: Floats) -> sf.Program:
        """For one sample."""
        return portable(self.wiring.circuit.program(np.concatenate([self.values[: -len(x)], x])))

    def moments(self, data: Array) -> Moments:
        """Under a shared jitter, the moments of p follow those of x. Each detector's own is averaged over."""
        layout, gain = self.layout, self.gain
        if not layout.jitters and layout.own_jitter is None:
            return self.observe(data, gain)
        gain = join([gain, 0 * gain], 1)
        if layout.jitters:
            gain = join([gain, join([0 * self.gain, self.gain], 1)])
        if layout.own_jitter is None:
            return self.observe(data, gain)
        marginals = self._walk(data, lambda compiled, batch: compiled.marginals(batch))
        return noise.with_own_jitter(partial(self.observe, data), marginals, gain, layout.own_jitter)

    def observe(self, data: Array, gain: Array) -> Moments:
        """Of `gain @ detectors`, without jitter. A gain of twice the width reads every x, then every p."""
        return self._walk(data, partial(_observe, gain))

    def slopes(self) -> Floats:
        """Of the estimates' means by the sensed values, at zero signal: (sensors, k)."""
        layout, sensors = self.layout, self.layout.design.sensors
        jitter = layout.phase_noise**2 + (0 if layout.own_jitter is None else layout.own_jitter**2)
        batch, about = (
            self.wiring.batch(self.values, np.zeros((1, sensors))),
            np.arange(len(self.values))[-sensors:],
        )
        gain = self.gain * np.exp(-jitter / 2)
        d_mean, _ = self.wiring.circuit.detectors.quadratures.jacobian(batch, about, gain[None])
        return d_mean[0]

    def draw(self, data: Floats, both: bool, rng: np.random.Generator) -> Floats:
        """One shot per sample of each detector's x, and then if `both` of its p."""
        return _draw(
            self.wiring.circuit.detectors.quadratures, self.wiring.batch(self.values, data), both, rng
        )

    def _walk(self, data: Array, walk: Walk) -> Moments:
        return walk(self.wiring.circuit.detectors.quadratures, self.wiring.batch(self.values, data))

    def _calibrate(self, weights: Array, response: Array) -> None:
        self.gain = _least_squares(self.layout.slope * weights, response * self.layout.steady)


class SampleBySample(Tuned):
    """For a `program` that reads the weights or the data: each sample is a circuit of its own.

    `program_for(x, nudge)` is its Program for x, with the sensed values moved by `nudge` behind its back.
    """

    def __init__(
        self,
        layout: Layout,
        weights: Floats,
        program_for: Callable[[Floats, Floats], sf.Program],
        gain: Floats | None,
    ) -> None:
        super().__init__(layout, weights, gain=gain)
        if layout.as_drawn is not layout:
            raise BackendError(
                "a program that reads w or x has no gain on a bench with errors in its angles or phases"
            )
        self.linear, self._program_for = False, program_for
        if gain is not None:
            return
        nudges = _NUDGE * np.eye(layout.design.sensors)
        up, down = (
            np.concatenate([self._compiled(0 * nudge, nudge).moments(_NO_VALUES).mean for nudge in side])
            for side in (nudges, -nudges)
        )
        if (up != down).any():  # otherwise the Program is not built on the network's
            self._calibrate(weights, (up - down) / (2 * _NUDGE))

    def program(self, x: Floats) -> sf.Program:
        return self._program_for(x, 0 * x)

    def slopes(self) -> Floats:
        nudges, k = _NUDGE * np.eye(self.layout.design.sensors), len(self.gain)
        slopes = (self.moments(nudges).mean - self.moments(-nudges).mean)[:, :k] / (2 * _NUDGE)
        return slopes * np.exp(-(self.layout.phase_noise**2) / 2)

    def draw(self, data: Floats, both: bool, rng: np.random.Generator) -> Floats:
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        drawn = np.empty((len(data), self.layout.design.detectors * (1 + both)))
        for row, x in enumerate(distinct):
            shots = _NO_VALUES._replace(data=data[(same := which.ravel() == row), :0])
            drawn[same] = _draw(self._compiled(x, 0 * x), shots, both, rng)
        return drawn

    def _walk(self, data: Floats, walk: Walk) -> Moments:
        if not len(data):
            return super()._walk(data, walk)
        distinct, which = np.unique(data, axis=0, return_inverse=True)
        found = zip(*(walk(self._compiled(x, 0 * x), _NO_VALUES) for x in distinct), strict=True)
        return Moments(*(np.concatenate(part)[which.ravel()] for part in found))

    def _compiled(self, x: Floats, nudge: Floats) -> Observables:
        return Circuit(self._program_for(x, nudge)).detectors.quadratures


def tensor_moments(
    design: Design, sources: tuple[Source, ...], names: tuple[str, ...], *tensors: Array
) -> list[Moments]:
    """Of each source, the sound one first. `tensors` are the numbers of `names`, the weights and the data."""
    *values, weights, data = tensors
    numbers, found, gain = dict(zip(names, values, strict=True)), [], None
    for own, rewired in sources:
        layout = Layout(design, {name: numbers[name] for name in own}, tensorflow())
        tuned = Tuned(layout, weights, rewired, gain)
        found.append(tuned.moments(data))
        gain = tuned.gain
    return found


def _observe(gain: Array, compiled: Observables, batch: Batch) -> Moments:
    return (compiled if gain.shape[1] == len(compiled.rows) else compiled.conjugates).moments(
        batch, gain[None]
    )


def _draw(compiled: Observables, batch: Batch, both: bool, rng: np.random.Generator) -> Floats:
    if isinstance(compiled, Conditioned):
        raise BackendError("a network cannot post-select, count photons or feed forward non-linearly")
    rows = (compiled.conjugates if both else compiled).rows
    return trajectories.draw(compiled.table, compiled.completed(batch), rows, rng)


def _least_squares(target: Array, response: Array) -> Array:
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
