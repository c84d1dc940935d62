"""The sensor network: its Program, and its measurements."""

import math
from collections.abc import Hashable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Seed, as_tensor, in_graph, is_tensor, join, static, tensorflow
from slaen_sf.backends import fock_moments
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.external import run_each
from slaen_sf.backends.portable import portable
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.table import Moments
from slaen_sf.sensing.network import noise, overrides
from slaen_sf.sensing.network.estimates import SampleBySample, Tuned, tensor_moments
from slaen_sf.sensing.network.layout import Layout, Setting
from slaen_sf.sensing.network.optics import Optics
from slaen_sf.sensing.network.transducers import OpticalTransducer
from slaen_sf.sensing.network.wiring import Wiring

import strawberryfields as sf
from strawberryfields import ops


class SensorNetwork(Optics):
    """Sensors that estimate w.x with squeezed light. Their number follows from the weights or the data.

    squeezer -> B+(w) -> loss -> displacement by x -> loss -> B(w) -> homodyne

    Every continuous parameter may be a TensorFlow tensor or variable, and is read at each call. A subclass
    adds gates by `after_sources`, `before_sensors`, `after_sensors` and `before_detectors`, and its annotated
    attributes are parameters.

    Args:
        photons: squeezed photons per shot, for all sensors together. Or give `squeezing_db`, the squeezing of
            one beam that holds them all.
        probe: one beam shared by all sensors ("entangled"), one each ("separable"), or none ("vacuum").
        allocation: how a separable probe divides its photons, "equal" or "optimal" for the weights.
        transmissivity: after the sensors, where loss shrinks the signal too. One number, or one per sensor.
        transmissivity_before: the same, before the sensors.
        thermal_photons: in the bath that the loss after the sensors couples to.
        phase_noise: rms jitter of the local oscillator from shot to shot, in radians.
        transducer: `MachZehnder`, `RFPhotonic`, or a function from samples to displacements.
        outlier_rate, outlier_state: in this share of the shots, each source emits this state instead.
        backend: None for the fast engine, an `sf.Engine`, an `sf.RemoteEngine`, or an object with
            `run(program, shots=...)`.

    Examples:
        >>> round(SensorNetwork(photons=1, transmissivity=0.9).variance([0.6, -0.8]), 6)
        0.070671
    """

    def circuit(self, n_sensors: int, rows: int = 1) -> Circuit:
        """The network as a `Circuit`, for `rows` rows of weights. `values` gives its parameters.

        They are the dials (`squeezing_0`, `probe_0`, `readout_0`, ...), the losses that the network has
        (`before_0`, `after_0`, ...) and the sensed quantities (`data_0`, ...). Its outcomes are the
        detectors' own, before the gain of `setting`, and without phase noise and outlier states.
        """
        layout = self.layout(checks.count("rows", rows), checks.count("n_sensors", n_sensors))
        wiring = self._rewired(layout, "a Circuit") or layout.wiring
        return wiring.circuit.replace(backend=self.backend)

    def values(self, w: ArrayLike, X: ArrayLike | None = None) -> dict[str, Any]:
        """The parameters of `circuit` by name, for weights `w` and a sample, a batch, or no signal."""
        weights = _checked_weights(w)
        layout = self.layout(*weights.shape)
        names = layout.wiring.circuit.parameters
        values = dict(zip(names, layout.values(layout.tune(weights)[0]).tolist(), strict=True))
        if X is not None:
            data = self._arguments(w, X)[1]
            values |= zip(
                names[-data.shape[1] :], data.T if np.ndim(X) == 2 else data[0].tolist(), strict=True
            )
        return values

    def program(self, w: ArrayLike, x: ArrayLike) -> sf.Program:
        """The numeric Program that probes one sample. An entangled probe is read on mode 0.

        Every engine runs what this returns, also if a subclass overrides it.
        """
        if base := overrides.base_of(self):
            return base(w, x)
        return self._numeric(w, self._one_sample(w, x))

    def nested_program(self, w: ArrayLike, components: ArrayLike, x: ArrayLike) -> sf.Program:
        """B(w) wrapped around B(T), the paper's Fig. 7. It measures as `program(w @ components, x)`."""
        w, components = checks.finite("w", w), checks.finite("components", components)
        composed = w @ components

        def base(weights: Any, x: Any) -> sf.Program:
            nested = (w, components) if np.array_equal(weights, composed) else None
            return self._numeric(weights, self._one_sample(weights, x), nested=nested)

        return overrides.call(self, composed, x, base)

    def elements(self, w: ArrayLike, components: ArrayLike | None = None) -> list[tuple[str, Any, list[int]]]:
        """Each gate that follows a dial, as light meets them: the dial, the gate and its modes.

        With `components`, they are those of `nested_program`.
        """
        w = checks.finite("w", w)
        nested = None if components is None else (w, checks.finite("components", components))
        circuit, values = self._dialled(w if nested is None else w @ nested[1], nested=nested)
        return [
            (symbol.name.rstrip("0123456789").removesuffix("_"), turned.op, [ref.ind for ref in turned.reg])
            for free, turned in zip(circuit.program().circuit, circuit.program(values).circuit, strict=True)
            for symbol in getattr((free.op.p or [None])[0], "free_symbols", ())
        ]

    def setting(self, w: ArrayLike) -> Setting:
        """The squeezing, beam-splitter angles and gain for weights `w`."""
        tuned = self._tuned(_checked_weights(w))
        dials, gain = tuned.layout.fixed | tuned.dials, tuned.gain
        names = "squeezing", "readout", "probe", "phases", "probe_phases"
        r, angles, probe, phases, probe_phases = (np.array(dials.get(name, ()), float) for name in names)
        if np.ndim(w) == 1:
            return Setting(
                r, angles, probe, phases, probe_phases, float(gain[0, 0]) if "readout" in dials else gain[0]
            )
        return Setting(r, angles, probe, phases, probe_phases, gain)

    def measure(self, w: ArrayLike, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X: unbiased estimates of `X @ w`, shape (n,).

        k rows of weights are read in the same shot and share its photons. The shape is then (n, k).
        """
        weights, data, shape = self._arguments(w, X)
        if self.backend is not None or self.transducer is not None:
            checks.finite("X", data)
        outcomes = self.shoot(weights, data, np.random.default_rng(rng))
        if not math.isfinite(outcomes.ravel().dot(outcomes.ravel())):  # far cheaper than scanning X
            checks.finite("X", data)
            checks.finite("X @ w", outcomes)
        return outcomes.reshape(shape)

    @static
    def moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        """The exact mean and variance of what `measure` returns.

        If the weights, the data or a parameter are TensorFlow tensors, so are the results, in float64, and
        gradients flow to all of them. `w` is then a single row.
        """
        if is_tensor(w) or is_tensor(X) or self.has_tensors(*(1, *np.shape(w))[-2:]):
            return self._tensor_moments(w, X)
        weights, data, shape = self._arguments(w, X)
        mean, variance = noise.moments(np, self.sources(weights, checks.finite("X", data)), self.phase_noise)
        return mean.reshape(shape)[()], variance.reshape(shape)[()]

    @static
    def variance(self, w: Array) -> Array:
        """The variance of one estimate of w.x, at zero signal where the noise depends on the signal."""
        w = as_tensor(w) if is_tensor(w) else checks.floats("w", w)
        variance = self.direct().moments(w, np.zeros(w.shape[-1:]))[1]
        return variance if is_tensor(variance) or np.ndim(variance) else float(variance)

    def transduce(self, X: Array) -> Array:
        """What reaches the circuit for the samples X (n, columns)."""
        if self.transducer is None or isinstance(self.transducer, OpticalTransducer):
            return X
        if is_tensor(X):
            if not is_tensor(data := self.transducer(X)):
                raise ValueError(
                    "transducer must use TensorFlow operations on a tensor, or gradients are lost"
                )
            return as_tensor(data)
        data = checks.finite("the transducer's output", self.transducer(checks.finite("X", X).copy()))
        if data.ndim != 2 or len(data) != len(X):
            raise ValueError(f"transducer must return shape ({len(X)}, sensors), got {data.shape}")
        return data

    def shoot(self, weights: Floats, data: Floats, rng: np.random.Generator) -> Floats:
        """`measure` without its checks, for weights (k, sensors) and transduced data (n, sensors)."""
        if not (rate := self.now("outlier_rate")):
            return self._shoot(weights, data, rng)
        outcomes, faulty = np.empty((len(data), len(weights))), rng.random(len(data)) < rate
        # On the fast engine, simulating spare shots beats copying the data.
        sound = slice(None) if self.backend is None else ~faulty
        outcomes[sound] = self._shoot(weights, data[sound], rng)
        outcomes[faulty] = self._shoot(weights, data[faulty], rng, misfiring=True)
        return outcomes

    def sources(self, weights: Array, data: Array) -> list[tuple[Array, Moments]]:
        """For each state that the source can emit, its probability and the estimates' moments.

        Takes the arguments of `shoot`, or tensors. Under phase noise, the moments of p follow those of x.
        """
        on_tensors = is_tensor(weights)
        rate = (
            as_tensor(self.outlier_rate)
            if on_tensors and is_tensor(self.outlier_rate)
            else self.now("outlier_rate")
        )
        chances = [1 - rate, rate] if is_tensor(rate) or rate else [1.0]
        walk = self._tensor_walk if on_tensors else self._walk
        return [(chance, walk(weights, data, bool(misfiring))) for misfiring, chance in enumerate(chances)]

    def fock_moments(self, w: Array, data: Floats, cutoff: int) -> tuple[Array, Array]:
        """As `moments` for a tensor `w` and transduced data, from Strawberry Fields' `tf` backend."""
        tf, (design, numbers) = tensorflow(), self.described(1, w.shape[0])
        rewired = self._rewired(self.layout(1, w.shape[0]), "gradients")
        tuned = Tuned(Layout(design, _tensors(numbers), tf), w[None], rewired)
        programs = (tuned.wiring.circuit.program(join([tuned.values[: -len(x)], x])) for x in as_tensor(data))
        found = [fock_moments.fock_moments(program, tuned.gain[0], cutoff) for program in programs]
        return tf.stack([mean for mean, _ in found]), tf.stack([variance for _, variance in found])

    def direct(self) -> Self:
        """This network, taking data that have been through `transduce`."""
        if self.transducer is None or isinstance(self.transducer, OpticalTransducer):
            return self
        if self._overrides_program:  # it must still know that its override would see other data
            return self.replace(transducer=_as_they_are)
        return self.replace(transducer=None)

    @property
    def modified(self) -> bool:
        """Whether a subclass has changed the circuit, so that no closed form describes it."""
        return self._overrides_program or self.adds_gates

    def fingerprint(self) -> Hashable | None:
        """Equal only for networks whose moments are the same function of w and X. None if that is unknown."""
        if type(self) is not SensorNetwork or self is not self.direct() or self.has_tensors(1, 1):
            return None
        return self.frozen(1, 1), self.outlier_rate, self.outlier_state

    @property
    def _overrides_program(self) -> bool:
        return type(self).program is not SensorNetwork.program or "program" in vars(self)

    def _tuned(self, weights: Floats, misfiring: bool = False) -> Tuned | SampleBySample:
        layout = self.layout(*weights.shape, misfiring=misfiring)
        if not self._overrides_program:
            return Tuned(layout, weights)
        if rewired := overrides.rewired(self, layout.wiring, *weights.shape):
            return Tuned(layout, weights, rewired)
        return SampleBySample(layout, weights, partial(self._own_program, weights, misfiring))

    def _rewired(self, layout: Layout, wanted: str) -> Wiring | None:
        if not self._overrides_program:
            return None
        if rewired := overrides.rewired(self, layout.wiring, *layout.design[:2]):
            return rewired
        raise BackendError(
            f"{type(self).__name__}.program reads the weights or the data, or holds a tensor, "
            f"and so cannot give {wanted}: "
            "change the data by a transducer, and add gates by before_detectors or its like"
        )

    def _shoot(
        self, weights: Floats, data: Floats, rng: np.random.Generator, misfiring: bool = False
    ) -> Floats:
        tuned = self._tuned(weights, misfiring)
        angles = rng.normal(0, self.now("phase_noise"), len(data)) if tuned.layout.jitters else None
        if self.backend is not None:
            return self._shoot_on_backend(weights, data, angles, rng, misfiring) @ tuned.gain.T
        if angles is None and tuned.linear:
            return sampling.draw(tuned.moments(data), rng)
        outcomes = np.empty((len(data), len(weights)))
        for rows in limits.chunks(len(data), len(weights) ** (1 if tuned.linear else 2)):
            drawn = sampling.draw(tuned.moments(data[rows]), rng)
            outcomes[rows] = drawn if angles is None else sampling.at_angles(drawn, angles[rows])
        return outcomes

    def _shoot_on_backend(
        self, weights: Floats, data: Floats, angles: Floats | None, rng: np.random.Generator, misfiring: bool
    ) -> Floats:
        def program_for(setting: Floats) -> sf.Program:
            program = self._own_program(weights, misfiring, setting[:-1], 0.0)
            for command in program.circuit:
                if isinstance(command.op, ops.MeasureHomodyne):
                    command.op = ops.MeasureHomodyne(float(command.op.p[0] + setting[-1]), command.op.select)
            return program

        settings = np.column_stack([data, np.zeros(len(data)) if angles is None else angles])
        return run_each(
            self.backend, program_for, settings, self.layout(*weights.shape).design.detectors, rng
        )

    def _walk(self, weights: Floats, data: Floats, misfiring: bool) -> Moments:
        return self._tuned(weights, misfiring).moments(data)

    def _tensor_walk(self, weights: Array, data: Array, misfiring: bool) -> Moments:
        design, numbers = self.described(*weights.shape, misfiring=misfiring)
        numbers = _tensors(numbers)
        rewired = (
            self._rewired(Layout(design, numbers, tensorflow()), "gradients")
            if self._overrides_program
            else None
        )
        return in_graph(tensor_moments, design, rewired, tuple(numbers))(
            list(numbers.values()), weights, data
        )

    def _tensor_moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        w, X = as_tensor(w), as_tensor(X) if is_tensor(X) else checks.finite("X", X)
        single = len(X.shape) == 1
        X = X[None] if single else X
        data = as_tensor(self.transduce(as_tensor(X) if self.transducer_has_tensors else X))
        if len(w.shape) != 1 or len(data.shape) != 2 or data.shape[1] != w.shape[0]:
            raise ValueError(f"w must have shape (sensors,) and X (n, sensors), got {w.shape} and {X.shape}")
        mean, variance = noise.moments(tensorflow(), self.sources(w[None], data), self.phase_noise)
        return (mean[0, 0], variance[0, 0]) if single else (mean[:, 0], variance[:, 0])

    def _own_program(self, weights: Floats, misfiring: bool, data: Floats, nudge: Array) -> sf.Program:
        """What `program` gives for a transduced sample."""
        w = weights[0] if len(weights) == 1 else weights
        if not self._overrides_program:
            return self._numeric(w, data, misfiring)
        if self.transducer is None or isinstance(self.transducer, OpticalTransducer):
            return overrides.call(
                self,
                w.copy(),
                data.copy(),
                lambda w, x: self._numeric(w, self._one_sample(w, x) + nudge, misfiring),
            )
        return overrides.call(
            self,
            w.copy(),
            hidden := overrides.Unreadable(len(data)),
            lambda w, x: self._numeric(w, (data if x is hidden else hidden[:]) + nudge, misfiring),
        )

    def _numeric(self, w: Any, data: Floats, misfiring: bool = False, nested: Any = None) -> sf.Program:
        circuit, values = self._dialled(w, misfiring, nested)
        values[-len(data) :] = data
        program = portable(circuit.program(values))
        program.phase_noise = self.phase_noise  # no gate holds it, and `plot.phase_space` must show it
        return program

    def _dialled(self, w: Any, misfiring: bool = False, nested: Any = None) -> tuple[Circuit, Floats]:
        weights = _checked_weights(w)
        layout = self.layout(*weights.shape, misfiring=misfiring)
        if nested is None or not layout.design.entangled:
            return layout.wiring.circuit, layout.values(layout.tune(weights)[0])
        dials = layout.tune_nested(*nested)
        return layout.wired({name: len(dial) for name, dial in dials.items()}).circuit, layout.values(dials)

    def _one_sample(self, w: Any, x: Any) -> Floats:
        data = self._arguments(w, x)[1]
        if len(data) != 1:
            raise ValueError(f"x must be one sample, got {len(data)}")
        return checks.finite("x", data[0])

    def _arguments(self, w: Any, X: Any) -> tuple[Floats, Floats, tuple[int, ...]]:
        """Weights (k, sensors), transduced data (n, sensors), and the shape of the caller's result."""
        w, X = checks.floats("w", w), checks.floats("X", X)
        weights = _checked_weights(w)
        if X.ndim not in (1, 2):
            raise ValueError(f"X must have shape (n, sensors), got {X.shape}")
        limits.enforce_outcomes(len(X), len(weights))
        data = self.transduce(X if X.ndim == 2 else X[None])
        if data.shape[1] != weights.shape[1]:
            raise ValueError(f"X must have one column per weight: w has shape {w.shape}, X has {data.shape}")
        return weights, data, X.shape[:-1] + w.shape[:-1]


def _as_they_are(X: Array) -> Array:
    return X


def _tensors(numbers: dict[str, Array]) -> dict[str, Array]:
    return {name: as_tensor(value) for name, value in numbers.items()}


def _checked_weights(w: Any) -> Floats:
    w = checks.floats("w", w)
    if w.ndim not in (1, 2) or not w.size:
        raise ValueError(f"w must have shape (sensors,) or (k, sensors), got {w.shape}")
    if not 1e-280 < (w.dot(w) if w.ndim == 1 else (w * w).sum(1).min()) < 1e280 or (
        w.ndim == 2 and np.isinf(w).any()
    ):
        checks.finite("w", w)
        raise ValueError(f"w must not be all zeros, and its length within 1e+-140, got {checks.shown(w)}")
    return w if w.ndim == 2 else w[None]
