"""What a network looks like for given weights: its Program, its Circuit and its dials."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, numeric
from slaen_sf.backends.portable import portable
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.errors import BackendError
from slaen_sf.sensing.network import overrides
from slaen_sf.sensing.network.estimates import SampleBySample, Tuned
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.layout import Layout
from slaen_sf.sensing.network.optics import Optics
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.transducers import OpticalTransducer
from slaen_sf.sensing.network.wiring import Wiring

import strawberryfields as sf


class Blueprint(Optics):
    def circuit(self, n_sensors: int, rows: int = 1) -> Circuit:
        """The network as a `Circuit`, for `rows` rows of weights. `values` gives its parameters.

        They are the dials (`squeezing_0`, `probe_0`, `readout_0`, `trim_0`, ...), the losses and faults that
        the network has (`after_0`, `path_phase_0`, ...) and the sensed quantities (`data_0`, ...). Its
        outcomes are the detectors' own, before the gain of `setting`, and without jitter and outlier states.
        """
        layout = self.layout(checks.count("rows", rows), checks.count("n_sensors", n_sensors))
        wiring = self._rewired(layout, "a Circuit") or layout.wiring
        return wiring.circuit.replace(backend=self.backend)

    def values(self, w: ArrayLike | Setting, X: ArrayLike | None = None) -> dict[str, Any]:
        """The parameters of `circuit` by name, for weights or a `Setting`, and any samples X."""
        tuned = self.tuned(w)
        names, sensors = tuned.wiring.circuit.parameters, tuned.layout.design.sensors
        values = dict(zip(names, tuned.values.tolist(), strict=True))
        if X is not None:
            data = self._arguments(np.ones(sensors), X)[1]
            values |= zip(names[-sensors:], data.T if np.ndim(X) == 2 else data[0].tolist(), strict=True)
        return values

    def program(self, w: ArrayLike, x: ArrayLike) -> sf.Program:
        """The numeric Program that probes one sample. An entangled probe is read on mode 0.

        Every engine runs what this returns, also if a subclass overrides it.
        """
        if base := overrides.base_of(self):
            return base(w, x)
        return self._numeric(w, self._one_sample(w, x))

    def nested_program(self, w: ArrayLike, components: ArrayLike, x: ArrayLike) -> sf.Program:
        """The Program in which the splitters of `w` (k,) wrap those of `components` (k, sensors).

        That is the paper's Fig. 7. It measures as `program(w @ components, x)`.
        """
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
        """The `Setting` for weights (sensors,) or (k, sensors): squeezing, angles, trims and gain."""
        return self._tuned(_checked_weights(w)).setting(single=np.ndim(w) == 1)

    def tuned(self, w: ArrayLike | Setting, misfiring: bool = False) -> Tuned:
        """This network with its dials set for some weights, or by hand."""
        if not isinstance(w, Setting):
            return self._tuned(_checked_weights(w), misfiring)
        rows, sensors = w.shape
        self._rewired(self.layout(rows, sensors), "shots at a Setting")
        trimmed = (
            self if self.imperfect or not np.any(w.trims) else self.replace(corrected_for=Imperfections())
        )
        (tuned := trimmed._tuned(np.eye(rows, sensors) + 1, misfiring)).dial(w)
        return tuned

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

    @property
    def _overrides_program(self) -> bool:
        return type(self).program is not Blueprint.program or "program" in vars(self)

    def _tuned(self, weights: Floats, misfiring: bool = False) -> Tuned:
        layout = self.layout(len(weights), weights.shape[1], misfiring)
        gain = self._tuned(weights).gain if misfiring and self.modified else None
        if not self._overrides_program:
            return Tuned(layout, weights, None, gain)
        if rewired := overrides.rewired(self, layout.wiring, *weights.shape):
            return Tuned(layout, weights, rewired, gain)
        return SampleBySample(layout, weights, partial(self._overridden, weights, misfiring), gain)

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

    def _overridden(self, weights: Floats, misfiring: bool, data: Floats, nudge: Floats) -> sf.Program:
        """What an override of `program` gives for a transduced sample, if its base senses `nudge` more."""
        x: Any = data.copy() if self.direct() is self else overrides.Unreadable(len(data))

        def base(w: Any, given: Any) -> sf.Program:
            if isinstance(x, overrides.Unreadable):
                return self._numeric(w, (data if given is x else x[:]) + nudge, misfiring)
            return self._numeric(w, self._one_sample(w, given) + nudge, misfiring)

        return overrides.call(self, (weights[0] if len(weights) == 1 else weights).copy(), x, base)

    def _numeric(self, w: Any, data: Floats, misfiring: bool = False, nested: Any = None) -> sf.Program:
        circuit, values = self._dialled(w, misfiring, nested)
        values[-len(data) :] = data
        program = portable(circuit.program(values))
        # No gate holds the jitter, and `plot.phase_space` must show it.
        own = numeric(self.imperfections.jitter) if self.imperfections else 0.0
        program.phase_noise = float(np.sqrt(self.now("phase_noise") ** 2 + np.mean(np.square(own))))
        return program

    def _dialled(self, w: Any, misfiring: bool = False, nested: Any = None) -> tuple[Circuit, Floats]:
        weights = _checked_weights(w)
        layout = self.layout(len(weights), weights.shape[1], misfiring)
        if nested is None or not layout.nests:
            return layout.wiring.circuit, layout.aim(weights)[0]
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
