"""Principal components, found and measured at the physical layer."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from slaen_sf import checks, interrupts
from slaen_sf.arrays import Floats
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.robust import glitches
from slaen_sf.sensing.models.base import SensorModel
from slaen_sf.sensing.network.instruments import Instrument
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.training.components import Components
from slaen_sf.sensing.training.meter import Meter
from slaen_sf.sensing.training.run import ComponentScores, ModelRun

import strawberryfields as sf

_SCORING_DIVISOR, _LEAST_SCORING_SHOTS = 10, 8
"""A tenth of the budget measures the components' means and variances: at least 4 samples twice, for each."""
_FEWEST_SCORED = 50
"""However faint the signal, its variance is taken over this many samples, if each can be read twice."""
_LAST_CHECKPOINTS = 10
"""Their costs tell how faint the signal is."""
_SAME_COMPONENT = 1e-12
"""Components that differ by no more than this rounding still have the variances that were measured."""
_SHOTS_PER_WEIGHT, _LEAST_DEFAULT = 2000, 40_000
"""The default budget, with which SPSA finds the paper's component."""


class SensorPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, SensorModel):
    """Trains B(T) so that its first outputs carry the directions in which the sensed data vary most.

    Args:
        network: the apparatus. By default `SensorNetwork()`.
        n_components: how many to find.
        trainer: `SPSA()`, the default, `Tomography()`, `MeasuredGradient()` or `Gradient()`.
        shots: a hard budget. A tenth of it measures each component's mean and variance. By default 2,000 for
            each sensor and component, but at least 40,000 and at most 20 million.
        random_state: repeats the whole sequence of shots. Without it, each copy of the model has its own.

    Attributes:
        components_: (n_components, sensors), orthonormal.
        explained_variance_: of the signal along each component, with the measurement noise taken off.
        explained_variance_stderr_: its standard error.
        score_means_: the mean signal along each component, which `transform` subtracts.

    Examples:
        >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [0.1, 1, 0.1]
        >>> int(sl.SensorPCA(shots=4000, random_state=0).fit(X).components_.argmax())
        1
    """

    explained_variance_: Floats
    explained_variance_stderr_: Floats
    score_means_: Floats

    def __init__(
        self,
        network: SensorNetwork | None = None,
        n_components: int = 1,
        *,
        trainer: Trainer | None = None,
        shots: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.network = network
        self.n_components = n_components
        self.trainer = trainer
        self.shots = shots
        self.random_state = random_state

    @interrupts.never_dropped()
    def fit(self, X: ArrayLike | Instrument, y: None = None) -> Self:
        """X is an array (samples, sensors), or an `Instrument` that probes the samples."""
        with self._starting_afresh():
            instrument = self._instrument(X, reset=True)
            if self._simulates(instrument):
                glitches.refuse_common(instrument.data, same_units=True)
            return self._train(instrument)

    @interrupts.never_dropped()
    def resume(self, X: ArrayLike | Instrument, y: None = None) -> Self:
        """Go on training on the same samples, until `shots` are spent in all."""
        self._check_resumable()
        return self._train(self._instrument(X))

    def transform(self, X: ArrayLike | Instrument) -> Floats:
        """A new measurement of each sample's components, less their means: (n, n_components).

        All are read in one shot, with a squeezer each, so they share the photons.
        """
        check_is_fitted(self)
        if not hasattr(self, "score_means_"):
            raise ValueError(
                "training was interrupted before the components' means were measured: call resume"
            )
        meter = Meter(self._instrument(X), self._part("network"), self._use)
        return meter.measure(self.components_, np.arange(meter.n_samples)) - self.score_means_

    def program(self, x: ArrayLike | None = None) -> sf.Program:
        """The trained B(T) around one sample, or around no signal."""
        network, x = self._around(x)
        return network.program(self.components_, x)

    def summary(self) -> dict[str, str]:
        variances = ", ".join(f"{value:.3g}" for value in getattr(self, "explained_variance_", ()))
        return super().summary() | {
            "components": "{} of {} sensors".format(*self.components_.shape),
            "explained variance": variances or "not measured yet",
        }

    def _train(self, instrument: Instrument) -> Self:
        k = checks.count("n_components", self.n_components)
        trainer = self._part("trainer")
        if k > instrument.n_sensors or instrument.n_samples < 2:
            raise ValueError(
                f"PCA needs 2 samples or more, and n_components={k} at most the number of sensors: got "
                f"n_samples={instrument.n_samples}, n_features={instrument.n_sensors}"
            )
        self._unchanged(n_components=k)
        if not self._runs:  # the last one measures the means and variances
            self._runs = [ModelRun() for _ in range(2 if trainer.finds_all_components else k + 1)]
        self._check_same_samples(instrument)
        logged = self._logged(instrument)
        budget = self.budget_
        *meters, scoring = (Meter(logged, self._part("network"), run) for run in self._runs)
        tasks = [Components(meter, self._runs[:j], k // len(meters)) for j, meter in enumerate(meters)]
        reserve = max(budget // _SCORING_DIVISOR, _LEAST_SCORING_SHOTS * k)
        self._share_budget(tasks, scoring.run.shots + reserve)
        with self._keeping_progress():
            trainer.train(tasks, self._rng, in_turns=False)
            self._publish()
            if not hasattr(self, "score_means_"):
                self._measure_scores(scoring, min(reserve, budget - self.shots_used_) // k)
        return self

    def _default_budget(self, sensors: int) -> int:
        return max(
            _SHOTS_PER_WEIGHT * sensors * checks.count("n_components", self.n_components), _LEAST_DEFAULT
        )

    def _measure_scores(self, meter: Meter, shots: int) -> None:
        if self._part("trainer").uses_shots and shots < _LEAST_SCORING_SHOTS:
            raise ValueError(f"shots must be raised to measure the components' variances, got {self.shots}")
        scores = np.transpose([self._score(meter, row, shots) for row in self.components_])
        meter.run.component_scores = ComponentScores(self.components_, scores)

    def _score(self, meter: Meter, component: Floats, shots: int) -> tuple[float, float, float]:
        """The signal's mean and variance along a component, and that variance's standard error.

        Samples are read the more often the fainter they are. The scatter between repeats is the noise.
        """
        if not self._part("trainer").uses_shots:
            signal = meter.simulation().network.moments(component, meter.simulation().X)[0]
            column = signal[:, None]
            [mean], [variance] = glitches.centre_and_variance(column, glitches.trust(column))
            return mean, variance, 0.0
        roughly = (
            np.nanmean([-point.cost for point in self._runs[0].history[-_LAST_CHECKPOINTS:]])
            / self.n_components
        )
        faintness = meter.noise(component[None])[0] / roughly if roughly > 0 else np.inf
        n = min(int(shots / np.clip(1 + faintness, 2, max(2, shots / _FEWEST_SCORED))), meter.n_samples)
        repeats = shots // n
        samples = meter.shuffled(n, self._rng).repeat(repeats)
        outcomes = meter.measure(component[None], samples).reshape(n, repeats)
        means = outcomes.mean(1)
        noise = outcomes.var(1, ddof=1) / repeats
        shares = glitches.trust(means[:, None])
        shares /= shares.sum()
        mean = shares @ means
        unbiased = 1 / (1 - shares @ shares)  # Bessel's correction, for weighted samples
        excess = (means - mean) ** 2 * unbiased - noise
        variance = shares @ excess
        stderr = np.sqrt(shares**2 @ (excess - variance) ** 2 * unbiased)
        return float(mean), max(float(variance), 0), float(stderr)

    def _publish(self) -> None:
        found = [run.weights for run in self._runs if run.weights is not None]
        if not found:
            return
        axes = np.linalg.qr(np.concatenate(found).T)[0].T
        largest_entries = axes[np.arange(len(axes)), np.abs(axes).argmax(1)]
        self.components_ = axes * np.sign(largest_entries)[:, None]
        self.n_components_ = self._n_features_out = len(axes)
        measured = self._runs[-1].component_scores
        names = "score_means_", "explained_variance_", "explained_variance_stderr_"
        for name in names:
            self.__dict__.pop(name, None)
        if measured and np.allclose(measured.components, self.components_, rtol=0, atol=_SAME_COMPONENT):
            self.__dict__.update(zip(names, measured.scores, strict=True))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "components_")
