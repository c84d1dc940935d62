"""A linear classifier whose every decision is a homodyne measurement."""

import copy
import zlib
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from slaen_sf import checks, interrupts
from slaen_sf.arrays import Floats, Indices
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.robust import Mean, glitches, location
from slaen_sf.robust.estimators import resolve
from slaen_sf.sensing.models import decisions
from slaen_sf.sensing.models.base import SensorModel
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ModelRun

import strawberryfields as sf

if TYPE_CHECKING:
    import pandas as pd

_SHOTS_PER_INPUT, _LEAST_PER_HYPERPLANE, _LEAST_DEFAULT = 5000, 25_000, 50_000
"""The default budget, with which SPSA comes near the least error on the paper's task."""
_LARGEST_PCA_SHARE = 0.8
"""Of the budget, for a `pca` that has none of its own."""


class SensorSVM(ClassifierMixin, SensorModel):
    """Labels a sample by sign(f_w + b), where f_w is one shot's estimate of w.x.

    With K > 2 classes, K hyperplanes each set one class against the rest. They share the budget, and a
    prediction takes K shots.

    Args:
        network: the apparatus. By default `SensorNetwork()`.
        trainer: `SPSA()`, the default, `Tomography()`, `MeasuredGradient()` or `Gradient()`.
        shots: a hard budget for training, calibration included. By default each hyperplane gets 5,000 per
            sensor, and no fewer than 25,000. The total is at least 50,000 and at most 20 million.
        regularization: lambda in sum(max(0, 1 - y (f_w + b))) + lambda |w|^2, with each weight taken in units
            of its sensor's measured spread.
        pca: a `SensorPCA` whose B(T) wraps the channel, so that only its components get weights. An unfitted
            one is trained first, on this network and from this budget.
        repeats, combine: read each sample `repeats` times, and combine the outcomes by this estimator (see
            `robust.location`), in training and in prediction.
        random_state: repeats the whole sequence of shots. Without it, each copy of the model has its own.

    Attributes:
        coef_, intercept_, classes_: as in scikit-learn. `coef_` is on the sensors, also with `pca`.
        pca_: the fitted `pca`.
        shots_per_prediction_: for one sample.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(n_sensors=3, n_samples=400, rng=0)
        >>> svm = sl.SensorSVM(sl.SensorNetwork(photons=10), shots=5000, random_state=0).fit(X[:200], y[:200])
        >>> svm.error_probability(X[200:], y[200:]) < 0.05
        True
    """

    pca_: SensorPCA

    def __init__(
        self,
        network: SensorNetwork | None = None,
        *,
        trainer: Trainer | None = None,
        shots: int | None = None,
        regularization: float = 0.1,
        pca: SensorPCA | None = None,
        repeats: int = 1,
        combine: Any = "adaptive",
        random_state: Any = None,
    ) -> None:
        self.network = network
        self.trainer = trainer
        self.shots = shots
        self.regularization = regularization
        self.pca = pca
        self.repeats = repeats
        self.combine = combine
        self.random_state = random_state

    @interrupts.never_dropped()
    def fit(self, X: ArrayLike | Instrument, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """X is an array (samples, sensors), or an `Instrument` that probes the samples.

        A `sample_weight` of k counts as k copies of the sample.
        """
        with self._starting_afresh():
            instrument = self._instrument(X, reset=True)
            y = _checked_labels(y, instrument.n_samples)
            weights = _checked_weights(sample_weight, len(y))
            self.classes_ = np.unique(y if weights is None else y[weights > 0])
            if len(self.classes_) < 2:
                raise ValueError(
                    f"y must have at least two classes, got one class: {checks.shown(self.classes_)}"
                )
            self._runs = [ModelRun() for _ in range(1 if len(self.classes_) == 2 else len(self.classes_))]
            if self._simulates(instrument):
                counted = slice(None) if weights is None else weights > 0
                glitches.refuse_common(instrument.data[counted], self._class_numbers(y[counted]))
            self._trained_on["on_instrument"] = not self._simulates(instrument)
            return self._train(instrument, y, weights)

    @interrupts.never_dropped()
    def resume(self, X: ArrayLike | Instrument, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Go on training on the same samples, labels and weights, until `shots` are spent in all."""
        self._check_resumable()
        instrument = self._instrument(X)
        y = _checked_labels(y, instrument.n_samples)
        return self._train(instrument, y, _checked_weights(sample_weight, len(y)))

    def decision_function(self, X: ArrayLike | Instrument) -> Floats:
        """A new measurement of w.x + b for each sample: (n,), or (n, classes) for more than two classes."""
        check_is_fitted(self)
        instrument = self._instrument(X)
        if self._simulates(instrument) and instrument.network.backend is None:
            self._check_network_fits(instrument, "a simulated prediction")
        meter = self._meter(instrument, self._use)
        scores = decisions.measure_scores(meter, self.coef_) + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict(self, X: ArrayLike | Instrument) -> np.ndarray:
        """The labels (n,) of samples (n, columns), or of all those of an `Instrument`, from new shots."""
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def error_probability(self, X: ArrayLike, y: ArrayLike) -> float:
        """The exact chance that `predict` is wrong, averaged over the samples. It takes no shots.

        It holds for `network`. After a fit on an instrument or a backend, it is refused if no network was
        given, or if the fit's shots contradict it.
        """
        return float(self.error_per_sample(X, y).mean())

    def error_per_sample(self, X: ArrayLike, y: ArrayLike) -> Floats:
        """The chance for each sample, shape (n,), of which `error_probability` is the mean."""
        return self._exact_errors(X, y)(self.coef_, self.intercept_)

    def training_curve(self, X: ArrayLike, y: ArrayLike) -> "pd.DataFrame":  # noqa: UP037
        """A table of `error_probability` at each checkpoint, as `error` beside `step` and `shots`."""
        import pandas as pd

        errors = self._exact_errors(X, y)
        rows = []
        for i in range(max(len(run.history) for run in self._runs)):
            points = [run.history[min(i, len(run.history) - 1)] for run in self._runs]
            weights = np.array([self._on_sensors(point.weights) for point in points])
            error = errors(weights, np.array([point.intercept for point in points])).mean()
            rows.append((points[0].step, self._pca_shots + sum(point.shots for point in points), error))
        return pd.DataFrame(rows, columns=["step", "shots", "error"])

    def program(self, x: ArrayLike | None = None, hyperplane: int = 0) -> sf.Program:
        """The trained circuit around one sample, or around no signal. With `pca`, B(w) wraps B(T)."""
        network, x = self._around(x)
        if self._basis is None:
            return network.program(self.coef_[hyperplane], x)
        return network.nested_program(self._basis @ self.coef_[hyperplane], self._basis, x)

    @property
    def shots_per_prediction_(self) -> int:
        """The shots that it takes to label one sample."""
        return len(self._runs) * self.repeats

    def summary(self) -> dict[str, str]:
        return super().summary() | {
            "classes": ", ".join(map(str, self.classes_)),
            "sensors": str(self.coef_.shape[1]),
            "shots per prediction": str(self.shots_per_prediction_),
        }

    def _train(self, instrument: Instrument, y: np.ndarray, weights: Floats | None) -> Self:
        classes = self._class_numbers(y if weights is None else np.where(weights > 0, y, self.classes_[0]))
        regularization = checks.non_negative("regularization", self.regularization)
        self._unchanged(label_checksum=zlib.crc32(classes.astype("<i8").tobytes()))
        self._unchanged(weight_checksum=0 if weights is None else zlib.crc32(weights.astype("<f4").tobytes()))
        self._check_same_samples(instrument)
        with self._keeping_progress():
            if self.pca is not None and not any(run.shots or run.step for run in self._runs):
                self._reduce(instrument)
            logged = self._logged(instrument)
            positives = [1] if len(self._runs) == 1 else range(len(self._runs))
            tasks = []
            for positive, run in zip(positives, self._runs, strict=True):
                signs = np.where(classes == positive, 1.0, -1.0)
                tasks.append(
                    Hyperplane(self._meter(logged, run, self._basis), signs, regularization, weights)
                )
            self._share_budget(tasks, self._pca_shots)
            self._part("trainer").train(tasks, self._rng, in_turns=True)
        return self

    def _reduce(self, instrument: Instrument) -> None:
        """Set `pca_`: go on with a half-trained one, take a fitted one as it is, or train a new one."""
        if not isinstance(self.pca, SensorPCA):
            raise ValueError(f"pca must be None or a SensorPCA, got {checks.shown(self.pca)}")
        if hasattr(self, "pca_"):
            if self._trained_on["pca_trained_here"]:
                self.pca_.resume(instrument)
        elif self.pca.__sklearn_is_fitted__():
            self._unchanged(sensors=self.pca.components_.shape[1], pca_trained_here=False)
            self.pca_ = copy.copy(self.pca)
        else:
            total = self.budget_
            shots = self.pca._budget(instrument.n_sensors)
            if self.pca.shots is None:
                shots = min(shots, int(_LARGEST_PCA_SHARE * total))
            elif self.pca._part("trainer").uses_shots and shots >= total:
                raise ValueError(f"shots must be above the pca's shots={shots:,}, got {total:,}")
            seed = None if self.random_state is None else int(self._rng.integers(2**63))
            self._unchanged(pca_trained_here=True)
            self.pca_ = clone(self.pca).set_params(network=self.network, shots=shots, random_state=seed)
            self.pca_.fit(instrument)

    def _default_budget(self, sensors: int) -> int:
        inputs = sensors
        for_pca = 0
        if isinstance(self.pca, SensorPCA):
            inputs = checks.count("n_components", self.pca.n_components)
            if self._trained_on.get("pca_trained_here", not self.pca.__sklearn_is_fitted__()):
                for_pca = self.pca._budget(sensors)
        each = max(_SHOTS_PER_INPUT * inputs, _LEAST_PER_HYPERPLANE)
        return max(for_pca + each * len(self._runs), _LEAST_DEFAULT)

    def _meter(self, instrument: Instrument, run: ModelRun, basis: Floats | None = None) -> Meter:
        repeats = checks.count("repeats", self.repeats)
        estimator = resolve(self.combine)
        combine = (
            None if isinstance(estimator, Mean) else lambda outcomes: location(outcomes, estimator).value
        )
        return Meter(instrument, self._part("network"), run, basis, repeats, combine)

    def _exact_errors(self, X: ArrayLike, y: ArrayLike) -> Callable[[Floats, Floats], Floats]:
        """A function from weights and intercepts to each sample's chance of a wrong label."""
        check_is_fitted(self)
        simulation = self._instrument(X)
        if not isinstance(simulation, SimulatedInstrument):
            raise ValueError("the exact error needs the samples as an array: on an instrument, use score")
        if self.repeats > 1 and not isinstance(resolve(self.combine), Mean):
            raise ValueError(f"there is no exact error for repeats combined by {self.combine!r}: use score")
        classes = self._class_numbers(_checked_labels(y, simulation.n_samples))
        if self.network is None and self._trained_on.get("on_instrument") and self._simulates(simulation):
            raise ValueError(
                "this model was trained on an instrument that no network describes, so it has no exact "
                "error: measure it with score(instrument, y), or describe it with set_params(network=...)"
            )
        self._check_network_fits(simulation, "an exact error")
        return partial(decisions.exact_errors, simulation, classes=classes, repeats=self.repeats)

    def _check_network_fits(self, simulation: SimulatedInstrument, wanted: str) -> None:
        ratio = self._logbook.contradiction(simulation.network, simulation.X)
        if ratio is not None:
            remedy = (
                "measure with score(instrument, y), or correct the description with set_params(network=...)"
                if self._logbook.readings
                else "measure with score(X, y), or drop the backend with set_params(network__backend=None)"
            )
            raise ValueError(
                f"the shots of the fit had {ratio:.3g} times the noise variance that {simulation.network!r} "
                f"gives, so {wanted} would describe another apparatus: {remedy}"
            )

    @property
    def _pca_shots(self) -> int:
        return self.shots_used_ - sum(run.shots for run in self._runs)

    def _class_numbers(self, y: np.ndarray) -> Indices:
        known = np.isin(y, self.classes_)
        if not known.all():
            raise ValueError(
                f"y must hold the classes {checks.shown(self.classes_)}, got {checks.shown(y[~known][0])}"
            )
        return np.searchsorted(self.classes_, y)

    def _publish(self) -> None:
        if all(run.weights is not None for run in self._runs):
            self.coef_ = np.array(
                [self._on_sensors(run.weights) for run in self._runs if run.weights is not None]
            )
            self.intercept_ = np.array([run.intercept for run in self._runs])

    @property
    def _basis(self) -> Floats | None:
        return self.pca_.components_ if hasattr(self, "pca_") else None

    def _on_sensors(self, weights: np.ndarray) -> np.ndarray:
        return weights[0] if self._basis is None else weights[0] @ self._basis

    def _all_runs(self) -> list[ModelRun]:
        if not self._trained_on.get("pca_trained_here"):
            return self._runs
        return self._runs + getattr(self.pca_, "_runs", [])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")


def _checked_labels(y: Any, n_samples: int) -> np.ndarray:
    if y is None:
        raise ValueError("SensorSVM requires y to be passed, but the target y is None")
    y = column_or_1d(y, warn=True)
    if len(y) != n_samples:
        raise ValueError(f"y must have one label for each of the {n_samples} samples, got {len(y)}")
    if y.dtype.kind == "f":
        checks.finite("y", y)
    elif y.dtype == object:
        kinds = sorted({type(label).__name__ for label in y})
        if len(kinds) > 1:
            raise ValueError(f"y must have labels of one type, and none missing, got {', '.join(kinds)}")
    if y.dtype.kind not in "fS" or len(np.unique(y)) > 2:  # two values are classes, even 0.5 and 1.5
        check_classification_targets(y)
    return y


def _checked_weights(sample_weight: Any, n_samples: int) -> Floats | None:
    if sample_weight is None:
        return None
    weights = checks.finite("sample_weight", np.asarray(sample_weight))
    if weights.shape not in ((), (n_samples,)):
        raise ValueError(f"sample_weight must have shape ({n_samples},), got {weights.shape}")
    if weights.min() < 0 or not weights.any():
        raise ValueError(f"sample_weight must not be negative, nor all zero, got {checks.shown(weights)}")
    return np.broadcast_to(weights, n_samples).copy()
