"""`SensorNetwork`: its parameters, and all that a user can ask of it."""

import annotationlib
import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Seed, as_tensor, is_tensor, static
from slaen_sf.circuit.circuit import Circuit
from slaen_sf.display import html_summary
from slaen_sf.gaussian.states import GaussianState
from slaen_sf.parameters import Parameters
from slaen_sf.sensing.network import exact, overrides, pipeline, programs, shots, variants
from slaen_sf.sensing.network.imperfections import Imperfections
from slaen_sf.sensing.network.parameter_checks import CHECKS, checked_weights, photons_of, squeezing_db_of
from slaen_sf.sensing.network.programs import checked_data
from slaen_sf.sensing.network.setting import Setting
from slaen_sf.sensing.network.subclasses import Gates, overridable
from slaen_sf.sensing.network.transducers import OpticalTransducer, transduce

import strawberryfields as sf


@dataclass(init=False, repr=False, eq=False)
class SensorNetwork(Parameters):
    """Sensors that estimate w.x with squeezed light. Their number follows from the weights or the data.

    squeezer -> B+(w) -> loss -> displacement by x -> loss -> B(w) -> homodyne

    Every continuous parameter may be a TensorFlow tensor or variable, and is read at each call. A subclass
    adds gates by `after_sources`, `before_sensors`, `after_sensors` and `before_detectors`, and its annotated
    attributes are parameters.

    Args:
        photons: squeezed photons per shot, for all sensors together. Or give `squeezing_db`, the squeezing of
            one beam that holds them all. That is the *source's*, before any loss: `infer_source` finds it
            from the squeezing and anti-squeezing that you measure.
        probe: one beam shared by all sensors ("entangled"), one each ("separable"), or none ("vacuum").
        allocation: how a separable probe divides its photons, "equal" or "optimal" for the weights.
        transmissivity: after the sensors, where loss shrinks the signal too. One number, or one per sensor.
        transmissivity_before: the same, before the sensors.
        thermal_photons: in the bath that the loss after the sensors couples to.
        phase_noise: rms jitter of the local oscillator from shot to shot, in radians.
        transducer: `PhaseShift`, `MachZehnder`, `RFPhotonic`, or a function from samples to displacements.
        outlier_rate, outlier_state: in this share of the shots, each source emits this state instead.
        backend: None for the fast engine, an `sf.Engine`, an `sf.RemoteEngine`, or an object with
            `run(program, shots=...)`.
        readout: "combined" by beam splitters onto one homodyne, or "local": one homodyne per sensor, and a
            weighted sum afterwards. Only an entangled probe has this choice.
        splitters: a "chain", or a "tree", in which light passes log2(M) of them on each side.
        imperfections: the `Imperfections` of the bench.
        corrected_for: the `Imperfections` that the settings make up for, as `calibrate` finds them.

    Examples:
        >>> round(sl.SensorNetwork(photons=1, transmissivity=0.9).variance([0.6, -0.8]), 6)
        0.070671
    """

    photons: Any = None
    probe: str = "entangled"
    allocation: str = "equal"
    transmissivity: Any = 1.0
    transmissivity_before: Any = 1.0
    thermal_photons: float = 0.0
    phase_noise: float = 0.0
    transducer: OpticalTransducer | Callable[[Array], Array] | None = None
    outlier_rate: float = 0.0
    outlier_state: GaussianState | None = None
    backend: Any = None
    readout: str = "combined"
    splitters: str = "chain"
    imperfections: Imperfections | None = None
    corrected_for: Imperfections | None = None

    _checks: ClassVar = CHECKS

    def __init__(
        self,
        photons: Any = None,
        *,
        squeezing_db: float | None = None,
        probe: str = "entangled",
        allocation: str = "equal",
        transmissivity: Any = 1.0,
        transmissivity_before: Any = 1.0,
        thermal_photons: float = 0.0,
        phase_noise: float = 0.0,
        transducer: OpticalTransducer | Callable[[Array], Array] | None = None,
        outlier_rate: float = 0.0,
        outlier_state: GaussianState | None = None,
        backend: Any = None,
        readout: str = "combined",
        splitters: str = "chain",
        imperfections: Imperfections | None = None,
        corrected_for: Imperfections | None = None,
        **own: Any,
    ) -> None:
        if photons is not None and squeezing_db is not None:
            raise ValueError(f"give photons or squeezing_db, not both: got {photons} and {squeezing_db}")
        given = locals()
        self.set_params(**{field.name: given[field.name] for field in fields(SensorNetwork)}, **own)
        if squeezing_db is not None:
            self.squeezing_db = squeezing_db

    def __init_subclass__(cls) -> None:
        """A subclass's annotated attributes are parameters too. Until one is set, it follows the class."""
        # Only the names count: an annotation may be of a type that is imported only for the type checker.
        names = annotationlib.get_annotations(cls, format=annotationlib.Format.FORWARDREF)
        defaults = {name: vars(cls)[name] for name in names if name in vars(cls)}
        for name in defaults:
            setattr(cls, name, None)  # a dataclass would refuse an array
        dataclass(cls, init=False, repr=False, eq=False)
        for name, default in defaults.items():
            setattr(cls, name, default)
            cls.__dataclass_fields__[name].default = default

    @property
    def squeezing_db(self) -> float:
        """The squeezing of one beam that holds all the `photons`, before any loss."""
        return squeezing_db_of(self.photons)

    @squeezing_db.setter
    def squeezing_db(self, value: float) -> None:
        self.photons = photons_of(value)

    def measure(self, w: ArrayLike, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X: unbiased estimates of `X @ w`, shape (n,).

        Args:
            w: weights (sensors,), of any length and sign. Or k rows of them, which are read in the same shot
                and share its photons. The result's shape is then (n, k).
            X: displacements (n, sensors) in amplitude units, or samples for the `transducer`.
        """
        w = checks.floats("w", w)
        X = checks.floats("X", X)
        weights = checked_weights(w)
        data = checked_data(self, X, w.shape)
        if self.backend is not None or self.transducer is not None:
            checks.finite("X", data)
        estimates = shots.estimates(self, weights, data, np.random.default_rng(rng))
        flat = estimates.ravel()
        if not math.isfinite(flat.dot(flat)):  # far cheaper than scanning X first
            checks.finite("X", data)
            checks.finite("X @ w", estimates)
        return estimates.reshape(X.shape[:-1] + w.shape[:-1])

    def detect(self, w: ArrayLike | Setting, X: ArrayLike, rng: Seed = None) -> Floats:
        """One shot per row of X, as the detectors' own outcomes in amplitude units: (n, detectors).

        `w` is weights, or a `Setting` of the dials. `setting(w).gain` turns the outcomes into estimates.

        Examples:
            >>> network = sl.SensorNetwork(readout="local")
            >>> outcomes = network.detect([1, 1], np.zeros((1000, 2)), rng=0)
            >>> bool(np.corrcoef(outcomes.T)[0, 1] < -0.9)
            True
        """
        X = checks.finite("X", X)
        emissions = pipeline.emissions_at(self, w)
        _, tuned = emissions[0]
        data = checked_data(self, X, (tuned.circuit.sensors,))
        limits.enforce_outcomes(len(data), tuned.gain.shape[1])
        outcomes = shots.outcomes(emissions, data, self.backend, np.random.default_rng(rng))
        return outcomes if X.ndim == 2 else outcomes[0]

    @static
    def moments(self, w: Array, X: Array) -> tuple[Array, Array]:
        """The exact mean and variance of what `measure` returns, each in its shape.

        If the weights, the data or a parameter are TensorFlow tensors, so are the results, in float64, and
        gradients flow to all of them. `w` is then a single row.
        """
        if is_tensor(w) or is_tensor(X) or variants.has_tensors(self, *np.shape(np.atleast_2d(w))[-2:]):
            return self._moments_on_tensors(w, X)
        w = checks.floats("w", w)
        X = checks.floats("X", X)
        weights = checked_weights(w)
        data = checks.finite("X", checked_data(self, X, w.shape))
        mean, variance = exact.moments(self, weights, data)
        shape = X.shape[:-1] + w.shape[:-1]
        return mean.reshape(shape)[()], variance.reshape(shape)[()]

    @static
    def variance(self, w: Array) -> Array:
        """The variance of one estimate of w.x, at zero signal where the noise depends on the signal."""
        w = as_tensor(w) if is_tensor(w) else checks.floats("w", w)
        _, variance = variants.behind_transducer(self).moments(w, np.zeros(w.shape[-1:]))
        return variance if is_tensor(variance) or np.ndim(variance) else float(variance)

    def setting(self, w: ArrayLike) -> Setting:
        """The `Setting` for weights (sensors,) or (k, sensors): squeezing, angles, trims and gain."""
        tuned = pipeline.tune(self, checked_weights(w))
        dials = tuned.circuit.dials(tuned.values)
        if np.ndim(w) == 2:
            return Setting.of(dials, tuned.gain)
        has_one_detector = "readout" in dials
        return Setting.of(dials, tuned.gain.item() if has_one_detector else tuned.gain[0])

    def circuit(self, n_sensors: int, rows: int = 1) -> Circuit:
        """The network as a `Circuit`, for `rows` rows of weights. `values` gives its parameters.

        They are the dials (`squeezing_0`, `probe_0`, `readout_0`, `trim_0`, ...), the losses and faults that
        the network has (`after_0`, `path_phase_0`, ...) and the sensed quantities (`data_0`, ...). Its
        outcomes are the detectors' own, before the gain of `setting`, and without jitter and outlier states.
        """
        sensor_circuit = pipeline.circuit(
            self, checks.count("rows", rows), checks.count("n_sensors", n_sensors)
        )
        return sensor_circuit.circuit.replace(backend=self.backend)

    def values(self, w: ArrayLike | Setting, X: ArrayLike | None = None) -> dict[str, Any]:
        """The parameters of `circuit` by name, for weights or a `Setting`, and any samples X."""
        _, tuned = pipeline.emissions_at(self, w)[0]
        names = tuned.circuit.circuit.parameters
        values = dict(zip(names, tuned.values.tolist(), strict=True))
        if X is not None:
            X = checks.floats("X", X)
            sensors = tuned.circuit.sensors
            data = checked_data(self, X, (sensors,))
            values |= zip(names[-sensors:], data.T if X.ndim == 2 else data[0].tolist(), strict=True)
        return values

    @overridable
    @overrides.replaceable
    def program(self, w: ArrayLike, x: ArrayLike) -> sf.Program:
        """The numeric Program that probes one sample. An entangled probe is read on mode 0.

        Every engine runs what this returns, also if a subclass overrides it.
        """
        return programs.stock_program(self, w, programs.checked_sample(self, w, x))

    def nested_program(self, w: ArrayLike, components: ArrayLike, x: ArrayLike) -> sf.Program:
        """The Program in which the splitters of `w` (k,) wrap those of `components` (k, sensors).

        That is the paper's Fig. 7. It measures as `program(w @ components, x)`.
        """
        w = checks.finite("w", w)
        components = checks.finite("components", components)
        composed = w @ components

        def nested(weights: Any, x: Any) -> sf.Program:
            # An override of `program` may have changed the weights.
            parts = (w, components) if np.array_equal(weights, composed) else None
            return programs.stock_program(
                self, weights, programs.checked_sample(self, weights, x), nested=parts
            )

        return overrides.call(self, composed, x, nested)

    @overridable
    def after_sources(self, modes: range) -> Gates:
        """Override this to add gates right after the squeezers, which are on `modes`.

        Return pairs of a Gaussian operation and its mode or modes. Arguments may be tensors. The gain is then
        calibrated on the circuit as it is, so that estimates stay unbiased while the detectors still see w.x.
        """
        return ()

    @overridable
    def before_sensors(self, modes: range) -> Gates:
        """As `after_sources`, just before the sensors."""
        return ()

    @overridable
    def after_sensors(self, modes: range) -> Gates:
        """As `after_sources`, after the sensors and their loss."""
        return ()

    @overridable
    def before_detectors(self, modes: range) -> Gates:
        """As `after_sources`, just before the homodyne detectors."""
        return ()

    def _moments_on_tensors(self, w: Array, X: Array) -> tuple[Array, Array]:
        w = as_tensor(w)
        if is_tensor(X):
            X = as_tensor(X)
        else:  # a transducer that is written for arrays keeps getting them
            X = checks.finite("X", X)
            X = as_tensor(X) if variants.holds_tensor(self.transducer) else X
        is_one_sample = len(X.shape) == 1
        data = as_tensor(transduce(self.transducer, X[None] if is_one_sample else X))
        if len(w.shape) != 1 or len(data.shape) != 2 or data.shape[1] != w.shape[0]:
            raise ValueError(f"w must have shape (sensors,) and X (n, sensors), got {w.shape} and {X.shape}")
        mean, variance = exact.tensor_moments(self, w[None], data)
        return (mean[0, 0], variance[0, 0]) if is_one_sample else (mean[:, 0], variance[:, 0])

    def _repr_html_(self) -> str:
        shown = {
            name.replace("_", " "): value for name, value in self.get_params().items() if value is not None
        }
        return html_summary(type(self).__name__, shown)
