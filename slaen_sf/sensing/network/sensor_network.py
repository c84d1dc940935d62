"""The sensor network: its Program, and its measurements."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Seed, as_tensor, is_tensor, tensorflow
from slaen_sf.backends.compiled import check_follows_dials, compile_program, run_tape
from slaen_sf.backends.external import run_programs
from slaen_sf.circuits.sensing import displacements, sensing_program
from slaen_sf.circuits.states import GaussianState
from slaen_sf.gaussian.sweep import sweep
from slaen_sf.gaussian.tape import DATA, Moments, Tape
from slaen_sf.sensing.network import noise
from slaen_sf.sensing.network.apparatus import DIFFERENTIABLE, Apparatus
from slaen_sf.sensing.network.layout import Layout, Setting
from slaen_sf.sensing.network.transducers import OpticalTransducer

import strawberryfields as sf

_EAGER_CALLS = 10


class SensorNetwork(Apparatus):
    """Sensors that estimate w.x with squeezed light. Their number follows from the weights or the data.

    squeezer -> B+(w) -> loss -> displacement by x -> loss -> B(w) -> homodyne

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

    >>> round(SensorNetwork(photons=1, transmissivity=0.9).variance([0.6, -0.8]), 6)
    0.070671
    """

    def program(self, w: ArrayLike, x: ArrayLike) -> sf.Program:
        """The Program that probes one sample. An entangled probe is read on mode 0.

        Every engine runs what this returns, so a subclass can add gates here.
        """
        weights, data, _ = self._arguments(w, x)
        layout = Layout(self, *weights.shape)
        return self._program(layout.fixed | layout.tune(weights)[0], data)

    def nested_program(self, w: ArrayLike, components: ArrayLike, x: ArrayLike) -> sf.Program:
        """B(w) wrapped around B(T), the paper's Fig. 7. It measures as `program(w @ components, x)`."""
        w, components = checks.finite("w", w), checks.finite("components", components)
        weights, data, _ = self._arguments(w @ components, x)
        layout = Layout(self, *weights.shape)
        if not layout.entangled:
            return self.program(weights, x)
        return self._program(layout.fixed | layout.tune_nested(w, components), data)

    def setting(self, w: ArrayLike) -> Setting:
        """The squeezing, beam-splitter angles and gain for weights `w`."""
        weights = _checked_weights(w)
        layout = Layout(self, *weights.shape)
        dials, gain = layout.tune(weights)
        names = "squeezing", "readout", "probe", "phases", "probe_phases"
        r, angles, probe, phases, probe_phases = ((layout.fixed | dials).get(n, np.zeros(0)) for n in names)
        if np.ndim(w) == 1:
            gain = float(gain[0, 0]) if layout.entangled else gain[0]
        return Setting(r, angles, probe, phases, probe_phases, gain)

    def measure(self, w: ArrayLike, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X: unbiased estimates of `X @ w`, shape (n,).

        k rows of weights are read in the same shot and share its photons. The shape is then (n, k).
        """
        weights, data, shape = self._arguments(w, X)
        if self.backend is not None:
            checks.finite("X", data)
        outcomes = self.shoot(weights, data, np.random.default_rng(rng))
        if not math.isfinite(outcomes.ravel().dot(outcomes.ravel())):  # far cheaper than scanning X
            checks.finite("X", data)
            checks.finite("X @ w", outcomes)
        return outcomes.reshape(shape)

    def moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        """The exact mean and variance of what `measure` returns.

        If the weights, the data, the photons or a transmissivity are TensorFlow tensors, so are the results,
        in float64, and gradients flow to all of them. `w` is then a single row.
        """
        if any(map(is_tensor, (w, X, *(getattr(self, name) for name in DIFFERENTIABLE)))):
            return self._tensor_moments(w, X)
        weights, data, shape = self._arguments(w, X)
        mean, variance = noise.moments(np, self.sources(weights, checks.finite("X", data)), self.phase_noise)
        return mean.reshape(shape)[()], variance.reshape(shape)[()]

    # Keeps tf.function from rewriting this method and all that it calls: its control flow is static.
    vars(moments)["autograph_info__"] = None

    def variance(self, w: Array) -> Array:
        """The variance of one estimate of w.x, at zero signal where the noise depends on the signal."""
        variance = self.direct().moments(w, np.zeros(np.shape(w)[-1:]))[1]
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
        if not self.outlier_rate:
            return self._shoot(weights, data, rng)
        outcomes, faulty = np.empty((len(data), len(weights))), rng.random(len(data)) < self.outlier_rate
        # On the fast engine, simulating spare shots beats copying the data.
        sound = slice(None) if self.backend is None else ~faulty
        outcomes[sound] = self._shoot(weights, data[sound], rng)
        outcomes[faulty] = self._misfiring()._shoot(weights, data[faulty], rng)
        return outcomes

    def sources(self, weights: Array, data: Array) -> list[tuple[float, Moments]]:
        """For each state that the source can emit, its probability and the estimates' moments.

        Takes the arguments of `shoot`. Under phase noise, the moments of p follow those of x.
        """
        networks = [(1 - self.outlier_rate, self)]
        if self.outlier_rate:
            networks.append((self.outlier_rate, self._misfiring()))
        return [(chance, network._sweep(weights, data)) for chance, network in networks]

    def _shoot(self, weights: Floats, data: Floats, rng: np.random.Generator) -> Floats:
        angles = rng.normal(0, self.phase_noise, len(data)) if self.phase_noise else None
        if self.backend is not None:
            gain = Layout(self, *weights.shape).tune(weights)[1]
            return run_programs(
                self.backend, partial(self.direct().program, weights), data, gain, angles, rng
            )
        layout, tape = self._compiled(weights.shape)
        dials, gain = layout.tune(weights)
        return run_tape(tape, dials, data, gain, angles, rng)

    def _sweep(self, weights: Array, data: Array) -> Moments:
        if not is_tensor(weights):
            layout, tape = self._compiled(weights.shape)
            dials, gain = layout.tune(weights)
            return sweep(tape, dials, data, gain, both=self.phase_noise > 0)
        from slaen_sf.gaussian.tensor_sweep import tensor_sweep

        tensors = [name for name in DIFFERENTIABLE if is_tensor(getattr(self, name))]
        if "numeric" not in self._cache:
            self._cache["numeric"] = self._twin(self._source, **dict.fromkeys(tensors, 0.5))
        layout, tape = self._cache["numeric"]._compiled(tuple(weights.shape))
        layout = Layout(self, 1, weights.shape[1], xp=tensorflow())
        dials, gain = layout.tune(weights)
        return tensor_sweep(tape, (layout.fixed if tensors else {}) | dials, data, gain, self.phase_noise > 0)

    def _tensor_moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        w, X = as_tensor(w), as_tensor(X) if is_tensor(X) else checks.finite("X", X)
        single = len(X.shape) == 1
        data = as_tensor(self.transduce(X[None] if single else X))
        if len(w.shape) != 1 or len(data.shape) != 2 or data.shape[1] != w.shape[0]:
            raise ValueError(f"w must have shape (sensors,) and X (n, sensors), got {w.shape} and {X.shape}")
        mean, variance = self._graph_if_it_pays(w.shape[0])(w, data)
        return (mean[0, 0], variance[0, 0]) if single else (mean[:, 0], variance[:, 0])

    def _graph_if_it_pays(self, sensors: int) -> Callable[[Array, Array], tuple[Array, Array]]:
        """Eager operations are slow, and tracing is slower: an eager loop gets a graph after a few calls."""
        tf = tensorflow()

        def moments(w: Array, data: Array) -> tuple[Array, Array]:
            return noise.moments(tf, self.sources(w[None], data), self.phase_noise)

        calls = self._cache["calls", sensors] = self._cache.get(("calls", sensors), 0) + 1
        if (
            calls < _EAGER_CALLS
            or not tf.executing_eagerly()
            or any(is_tensor(getattr(self, n)) for n in DIFFERENTIABLE)
        ):
            return moments
        signature = [tf.TensorSpec([sensors], tf.float64), tf.TensorSpec([None, sensors], tf.float64)]
        return self._cache.setdefault(("graph", sensors), tf.function(moments, signature, autograph=False))

    def _compiled(self, shape: tuple[int, ...]) -> tuple[Layout, Tape]:
        """The tape of `program` at one setting, checked against `program` at another."""
        if shape not in self._cache:
            layout, program = Layout(self, *shape), self.direct().program
            rng = np.random.default_rng(0)
            (w, other_w), (x, other_x) = rng.normal(size=(2, *shape)), rng.normal(size=(2, shape[1]))
            tape = compile_program(program(w[0] if len(w) == 1 else w, x), layout.fixed | layout.tune(w)[0])
            other = program(other_w[0] if len(w) == 1 else other_w, other_x)
            check_follows_dials(tape, other, layout.tune(other_w)[0], other_x)
            self._cache[shape] = layout, tape
        return self._cache[shape]

    def _program(self, dials: dict[str, Floats], data: Floats) -> sf.Program:
        if len(data) != 1:
            raise ValueError(f"x must be one sample, got {len(data)}")
        sense = self.transducer.sense if isinstance(self.transducer, OpticalTransducer) else displacements
        return sensing_program(
            dials | {DATA: checks.finite("x", data[0])}, sense, self.thermal_photons, self._source
        )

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

    def direct(self) -> Self:
        """This network, taking data that have been through `transduce`."""
        if self.transducer is None or isinstance(self.transducer, OpticalTransducer):
            return self
        if "direct" not in self._cache:
            self._cache["direct"] = self._twin(self._source, transducer=None)
        return self._cache["direct"]

    def _misfiring(self) -> Self:
        """This network, with the outlier state in place of its squeezed light."""
        if self.outlier_state is None:
            raise ValueError(f"outlier_rate={self.outlier_rate} needs an outlier_state, got None")
        if "misfiring" not in self._cache:
            self._cache["misfiring"] = self._twin(self.outlier_state)
        return self._cache["misfiring"]

    def _twin(self, source: GaussianState | None, **params: Any) -> Self:
        twin = self.replace(**params)
        vars(twin)["_source"] = source
        return twin

    @property
    def _source(self) -> GaussianState | None:
        return vars(self).get("_source")

    @property
    def _cache(self) -> dict[Any, Any]:
        return vars(self).setdefault("_cached", {})

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_cached"}

    def _checked(self, name: str, value: Any) -> Any:
        vars(self).pop("_cached", None)
        return super()._checked(name, value)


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
