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

from slaen_sf import checks
from slaen_sf.arrays import Floats, Indices
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.robust import Mean, location
from slaen_sf.robust.estimators import resolve
from slaen_sf.sensing.models import decisions
from slaen_sf.sensing.models.base import SensorModel
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.network.instruments import Instrument, SimulatedInstrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.hyperplane import Hyperplane
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import Run

import strawberryfields as sf

if TYPE_CHECKING:
    import pandas as pd


class SensorSVM(ClassifierMixin, SensorModel):
    """Labels a sample by sign(f_w + b), where f_w is one shot's estimate of w.x.

    With K > 2 classes, K hyperplanes each set one class against the rest. They share the budget, and a
    prediction takes K shots.

    Args:
        network: the apparatus. By default `SensorNetwork()`.
        trainer: `SPSA()`, the default, `Tomography()` or `Gradient()`.
        shots: a hard budget for training, calibration included.
        regularization: lambda in sum(max(0, 1 - y (f_w + b))) + lambda |w|^2, with each weight taken in units
            of its sensor's measured spread.
        pca: a `SensorPCA` whose B(T) wraps the channel, so that only its components get weights. An unfitted
            one is trained first, on this network and from this budget.
        repeats, combine: read each sample `repeats` times, and combine the outcomes by this estimator (see
            `robust.location`), in training and in prediction.

    Attributes:
        coef_, intercept_, classes_: as in scikit-learn. `coef_` is on the sensors, also with `pca`.
        pca_: the fitted `pca`.
        shots_per_prediction_: for one sample.
    """

    pca_: SensorPCA

    def __init__(
        self,
        network: SensorNetwork | None = None,
        *,
        trainer: Trainer | None = None,
        shots: int = 50_000,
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

    def fit(self, X: ArrayLike | Instrument, y: ArrayLike) -> Self:
        """X is an array (samples, sensors), or an `Instrument` that probes the samples."""
        with self._starting_afresh():
            instrument = self._instrument(X, reset=True)
            y = _checked_labels(y, instrument.n_samples)
            self.classes_ = np.unique(y)
            if len(self.classes_) < 2:
                raise ValueError(
                    f"y must have at least two classes, got one class: {checks.shown(self.classes_)}"
                )
            self._runs = [Run() for _ in range(1 if len(self.classes_) == 2 else len(self.classes_))]
            return self._train(instrument, y)

    def resume(self, X: ArrayLike | Instrument, y: ArrayLike) -> Self:
        """Go on training on the same samples, until `shots` are spent in all."""
        self._check_resumable()
        instrument = self._instrument(X)
        return self._train(instrument, _checked_labels(y, instrument.n_samples))

    def decision_function(self, X: ArrayLike | Instrument) -> Floats:
        """Measure f_w + b for each sample. Each call takes new shots."""
        check_is_fitted(self)
        meter = self._meter(self._instrument(X), self._use)
        scores = decisions.measure_scores(meter, self.coef_) + self.intercept_
        return scores[:, 0] if len(self.coef_) == 1 else scores

    def predict(self, X: ArrayLike | Instrument) -> np.ndarray:
        scores = self.decision_function(X)
        return self.classes_[(scores > 0).astype(int) if scores.ndim == 1 else scores.argmax(1)]

    def error_probability(self, X: ArrayLike, y: ArrayLike) -> float:
        """The exact chance that `predict` is wrong, averaged over the samples. It takes no shots."""
        return float(self.error_per_sample(X, y).mean())

    def error_per_sample(self, X: ArrayLike, y: ArrayLike) -> Floats:
        return self._exact_errors(X, y)(self.coef_, self.intercept_)

    def training_curve(self, X: ArrayLike, y: ArrayLike) -> "pd.DataFrame":
        """`error_probability` at each checkpoint, beside its `step` and the `shots` used by then."""
        import pandas as pd

        errors, rows = self._exact_errors(X, y), []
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
        return len(self._runs) * self.repeats

    def summary(self) -> dict[str, str]:
        return super().summary() | {
            "classes": ", ".join(map(str, self.classes_)),
            "sensors": str(self.coef_.shape[1]),
            "shots per prediction": str(self.shots_per_prediction_),
        }

    def _train(self, instrument: Instrument, y: np.ndarray) -> Self:
        classes = self._class_numbers(y)
        regularization = checks.non_negative("regularization", self.regularization)
        self._unchanged(label_checksum=zlib.crc32(classes.astype("<i8").tobytes()))
        with self._keeping_progress():
            if self.pca is not None and not any(run.shots or run.step for run in self._runs):
                self._reduce(instrument)
            positives = [1] if len(self._runs) == 1 else range(len(self._runs))
            tasks = [
                Hyperplane(
                    self._meter(instrument, run, self._basis), 2.0 * (classes == k) - 1, regularization
                )
                for k, run in zip(positives, self._runs, strict=True)
            ]
            self._share_budget(tasks, self._pca_shots)
            self._part("trainer").train(tasks, self._rng, in_turns=True)
        return self

    def _reduce(self, instrument: Instrument) -> None:
        if not isinstance(self.pca, SensorPCA):
            raise ValueError(f"pca must be None or a SensorPCA, got {checks.shown(self.pca)}")
        if hasattr(self, "pca_"):
            if self._trained_on["pca_trained_here"]:
                self.pca_.resume(instrument)
        elif self.pca.__sklearn_is_fitted__():
            self._unchanged(sensors=self.pca.components_.shape[1], pca_trained_here=False)
            self.pca_ = copy.copy(self.pca)
        else:
            if self.pca._part("trainer").uses_shots and self.pca.shots >= checks.count("shots", self.shots):
                raise ValueError(
                    f"shots must be above the pca's shots={self.pca.shots:,}, got {self.shots:,}"
                )
            self._unchanged(pca_trained_here=True)
            self.pca_ = clone(self.pca).set_params(
                network=self.network, random_state=int(self._rng.integers(2**63))
            )
            self.pca_.fit(instrument)

    def _meter(self, instrument: Instrument, run: Run, basis: Floats | None = None) -> Meter:
        repeats, estimator = checks.count("repeats", self.repeats), resolve(self.combine)
        combine = (
            None if isinstance(estimator, Mean) else lambda outcomes: location(outcomes, estimator).value
        )
        return Meter(instrument, self._part("network"), run, basis, repeats, combine)

    def _exact_errors(self, X: ArrayLike, y: ArrayLike) -> Callable[[Floats, Floats], Floats]:
        check_is_fitted(self)
        simulation = self._instrument(X)
        if not isinstance(simulation, SimulatedInstrument):
            raise ValueError("the exact error needs the samples as an array: on an instrument, use score")
        if self.repeats > 1 and not isinstance(resolve(self.combine), Mean):
            raise ValueError(f"there is no exact error for repeats combined by {self.combine!r}: use score")
        classes = self._class_numbers(_checked_labels(y, simulation.n_samples))
        return partial(decisions.exact_errors, simulation, classes=classes, repeats=self.repeats)

    @property
    def _pca_shots(self) -> int:
        return self.shots_used_ - sum(run.shots for run in self._runs)

    def _class_numbers(self, y: np.ndarray) -> Indices:
        if not (known := np.isin(y, self.classes_)).all():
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

    def _all_runs(self) -> list[Run]:
        return self._runs + (
            getattr(self.pca_, "_runs", []) if self._trained_on.get("pca_trained_here") else []
        )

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
    elif y.dtype == object and len(kinds := sorted({type(label).__name__ for label in y})) > 1:
        raise ValueError(f"y must have labels of one type, and none missing, got {', '.join(kinds)}")
    if y.dtype.kind not in "fS" or len(np.unique(y)) > 2:  # two values are classes, even 0.5 and 1.5
        check_classification_targets(y)
    return y
