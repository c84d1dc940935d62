"""Problems on which trainers can be compared: a model with data, or a cost of a circuit's moments."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.model_selection import train_test_split

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.optimize.minimization import minimize
from slaen_sf.optimize.trainer import Trainer
from slaen_sf.robust import glitches
from slaen_sf.sensing.models.pca import SensorPCA
from slaen_sf.sensing.models.svm import SensorSVM
from slaen_sf.sensing.network.sensor_network import SensorNetwork
from slaen_sf.sensing.network.transducers import transduce

_SCORING_SHOTS = 20_000
"""For the held-out error of a readout that has no exact one."""
_SHOTS_PER_SENSOR = 10_000
_EVALUATIONS_PER_PARAMETER = 500
_LEAST_EVALUATIONS = 10_000
"""These three make the largest budget that is tried by default."""
_WITHIN_ERROR = 0.25
_WITHIN_VARIANCE = 0.02
"""The default targets, as a share of the best merit."""

type Curve = tuple[Any, Any]
"""The steps of an exact trainer's checkpoints, and the merit at each."""


class ScoredRun(NamedTuple):
    """What one training cost, and the merit that it reached.

    Attributes:
        step: the number of its last step.
        gains: those that the trainer ended with.
        curve: only for a trainer that uses no shots.
    """

    step: int
    shots: int
    settings: int
    seconds: float
    merit: float
    gains: dict[str, float]
    curve: Curve | None = None


class Case(NamedTuple):
    """A problem with its data or its start drawn, which all trainers meet alike.

    Attributes:
        train: runs a trainer with a budget in shots and a seed.
        parameters: how many are trained.
        shots: the largest budget that is worth trying by default.
        within: the target: how far a merit may fall short of the best, as a share of the scale.
        scale: gives that scale from the best merit.
        best: the best merit, if it is known.
    """

    train: Callable[[Trainer, int, int], ScoredRun]
    parameters: int
    shots: int
    within: float
    scale: Callable[[float], float] = abs
    best: float | None = None
    higher_is_better: bool = False


class Problem(ABC):
    """What `compare_trainers` takes: a name, and a way to draw a `Case` for each seed."""

    name: str

    @abstractmethod
    def case(self, rng: np.random.Generator) -> Case: ...


@dataclass(eq=False, repr=False)
class ModelProblem(Problem):
    """A `SensorSVM` or a `SensorPCA`, scored on samples that its training has not seen.

    The merit is the held-out error probability, or the held-out variance of the signal along the components.

    Args:
        model: unfitted, with its network. Its trainer, shots and seed are replaced.
        X, y: samples (n, columns) and their labels. Or X is a function from a generator to both.
        held_out: the share of the samples that each seed keeps for scoring.
        within: the target, as a share of the best merit. By default 0.25 for an error, 0.02 for a variance.
        name: for the `task` column.

    Examples:
        >>> X, y, _ = sl.datasets.hyperplane(3, 300, rng=0)
        >>> problem = sl.studies.ModelProblem(sl.SensorSVM(sl.SensorNetwork(1)), X, y)
        >>> int(sl.studies.compare_trainers(problem, trainers=[sl.SPSA()], seeds=1, shots=300).parameters[0])
        4
    """

    model: SensorSVM | SensorPCA
    X: Any
    y: Any = None
    _: KW_ONLY
    held_out: float = 1 / 3
    within: float | None = None
    name: str = "data"

    def __post_init__(self) -> None:
        if not isinstance(self.model, SensorSVM | SensorPCA):
            raise ValueError(f"model must be a SensorSVM or a SensorPCA, got {checks.shown(self.model)}")
        if isinstance(self.model, SensorSVM) and self.y is None and not callable(self.X):
            raise ValueError("a SensorSVM needs the labels y, got None")
        checks.number("held_out", self.held_out, "between 0 and 1", lambda share: 0 < share < 1)
        checks.optional(checks.positive)("within", self.within)

    def case(self, rng: np.random.Generator) -> Case:
        X, y = self.X(rng)[:2] if callable(self.X) else (self.X, self.y)
        X = checks.finite("X", X)
        classifies = isinstance(self.model, SensorSVM)
        y = np.asarray(y) if classifies else np.zeros(len(X))
        X, held_out_X, y, held_out_y = train_test_split(
            X, y, test_size=self.held_out, stratify=y, random_state=int(rng.integers(2**32))
        )
        network = self.model.network or SensorNetwork()
        sensors = transduce(network.transducer, X[:1]).shape[1]

        def train(trainer: Trainer, shots: int, seed: int) -> ScoredRun:
            model = clone(self.model).set_params(trainer=trainer, shots=shots, random_state=seed)
            begun = time.perf_counter()
            model.fit(X, y)
            seconds = time.perf_counter() - begun
            with_curve = not trainer.uses_shots
            if classifies:
                merit, curve = _held_out_error(model, held_out_X, held_out_y, with_curve)
            else:
                merit, curve = _held_out_variance(model, network, held_out_X, with_curve)
            gains = model.gains_ if isinstance(model.gains_, dict) else model.gains_[0]
            steps = int(model.history_.step.max())
            return ScoredRun(steps, model.shots_used_, model.settings_used_, seconds, merit, gains, curve)

        def resolved_error(best: float) -> float:
            """An error that is rarer than one held-out sample is not resolved."""
            return max(best, 1 / len(held_out_X))

        shots = _SHOTS_PER_SENSOR * sensors
        if classifies:
            return Case(train, sensors + 1, shots, self.within or _WITHIN_ERROR, resolved_error)
        return Case(train, sensors, shots, self.within or _WITHIN_VARIANCE, higher_is_better=True)


@dataclass(eq=False, repr=False)
class CircuitProblem(Problem):
    """A cost of the mean and covariance of a `Circuit`'s detectors. The merit is its exact value.

    Trainers that measure get the cost of the mean and covariance of `shots` outcomes, and `Gradient` that of
    the exact ones. Where the circuit's values are a batch, each entry takes a setting and `shots` shots.

    Args:
        cost: from a mean (..., k) and a covariance (..., k, k) to a number, on arrays and on tensors.
        start: as for `minimize`, or a function from a generator to that.
        shots: per evaluation.
        values: from the trained parameters to the circuit's, if they differ.
        bounds: as for `minimize`.
        within: the target, as a share of `scale`.
        best: the least cost, if it is known.
        scale: by default the size of the best cost. Give it if that is near 0.
        name: for the `task` column.

    Examples:
        >>> program = sf.Program(1)
        >>> with program.context as q:
        ...     _ = sf.ops.Sgate(1, program.params("angle")) | q[0]
        ...     _ = sf.ops.MeasureX | q[0]
        >>> variance = lambda mean, covariance: covariance[0, 0]
        >>> problem = sl.studies.CircuitProblem(sl.Circuit(program), variance, [1.0])
        >>> curves = sl.studies.compare_trainers(problem, trainers=[sl.SPSA()], seeds=1, shots=300_000)
        >>> round(float(curves.merit.min()), 3)
        0.034
    """

    circuit: Any
    cost: Callable[[Array, Array], Array]
    start: Any
    _: KW_ONLY
    shots: int = 1000
    values: Callable[[Any], Any] | None = None
    bounds: Any = None
    within: float = 0.05
    best: float | None = None
    scale: float | None = None
    name: str = "circuit"

    def __post_init__(self) -> None:
        if not callable(getattr(self.circuit, "moments", None)):
            raise ValueError(f"circuit must be a Circuit, got {checks.shown(self.circuit)}")
        self.shots = checks.count("shots", self.shots, least=2)
        checks.positive("within", self.within)
        checks.optional(checks.number)("best", self.best)
        checks.optional(checks.positive)("scale", self.scale)

    def exact(self, trained: Any) -> Array:
        """The cost without shot noise."""
        return self.cost(*self.circuit.moments(self._values(trained)))

    def measured(self, trained: Any, rng: np.random.Generator) -> float:
        """The cost from `shots` shots. Without a backend, their mean and covariance are drawn at once."""
        if getattr(self.circuit, "backend", None) is None:
            mean, covariance = self.circuit.moments(self._values(trained))
            return self.cost(*_sample_moments(mean, covariance, self.shots, rng))
        outcomes = self.circuit.sample(self._values(trained), self.shots, rng=rng)
        deviations = outcomes - outcomes.mean(-2, keepdims=True)
        return self.cost(outcomes.mean(-2), deviations.mT @ deviations / (self.shots - 1))

    def case(self, rng: np.random.Generator) -> Case:
        start = self.start(rng) if callable(self.start) else self.start
        *batch, detectors = self.circuit.moments(self._values(start))[0].shape
        if self.shots <= detectors:
            raise ValueError(
                f"shots must exceed the {detectors} detectors to give a covariance, got {self.shots}"
            )
        settings_each = int(np.prod(batch))
        shots_each = settings_each * self.shots
        n_parameters = sum(map(np.size, start.values())) if isinstance(start, dict) else np.size(start)

        def train(trainer: Trainer, shots: int, seed: int) -> ScoredRun:
            if trainer.uses_shots:
                cost: Callable[[Any], Any] = partial(self.measured, rng=np.random.default_rng([seed, 1]))
                budget = shots // shots_each
            else:
                cost = self.exact
                budget = None
            begun = time.perf_counter()
            found = minimize(cost, start, trainer, evaluations=budget, bounds=self.bounds, random_state=seed)
            seconds = time.perf_counter() - begun
            history = found.history
            measurements = found.evaluations if trainer.uses_shots else 0
            return ScoredRun(
                step=int(history.step.max()),
                shots=measurements * shots_each,
                settings=measurements * settings_each,
                seconds=seconds,
                merit=float(self.exact(found.values)),
                gains=found.gains,
                curve=None if trainer.uses_shots else (history.step, history.cost),
            )

        most_shots = shots_each * max(_LEAST_EVALUATIONS, _EVALUATIONS_PER_PARAMETER * n_parameters)
        return Case(train, n_parameters, most_shots, self.within, self._scale, self.best)

    def _scale(self, best: float) -> float:
        return self.scale or abs(best)

    def _values(self, trained: Any) -> Any:
        return trained if self.values is None else self.values(trained)


def _held_out_error(svm: SensorSVM, X: Floats, y: np.ndarray, with_curve: bool) -> tuple[float, Curve | None]:
    """The chance that one prediction is wrong: of the trained model, and of its checkpoints."""
    try:
        curve = svm.training_curve(X, y) if with_curve else None
        return svm.error_probability(X, y), None if curve is None else (curve.step, curve.error)
    except ValueError:  # this readout has no exact error
        copies = math.ceil(_SCORING_SHOTS / len(X))
        return 1 - svm.score(np.tile(X, (copies, 1)), np.tile(y, copies)), None


def _held_out_variance(
    pca: SensorPCA, network: SensorNetwork, X: Floats, with_curve: bool
) -> tuple[float, Curve | None]:
    """The noiseless signal's variance along all components, and along a single one at each checkpoint."""

    def variance_along(weights: Floats) -> float:
        signal = network.moments(weights, X)[0][:, None]
        _, variance = glitches.centre_and_variance(signal, glitches.trust(signal))
        return float(variance[0])

    curve = None
    if with_curve and pca.n_components == 1:
        history = pca.history_
        curve = history.step, [variance_along(weights) for weights in history.weights]
    return sum(map(variance_along, pca.components_)), curve


def _sample_moments(
    mean: Floats, covariance: Floats, shots: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The sample mean and sample covariance of `shots` normal outcomes, without drawing each outcome.

    The two are independent. The covariance follows a Wishart distribution, and is drawn by Bartlett's
    decomposition L A A^T L^T / (shots - 1). L L^T is the true covariance, and A is lower triangular, with
    normal entries below a diagonal of chi variables.
    """
    k = mean.shape[-1]
    freedom = shots - 1
    if k == 1:  # the same without matrices, which is quicker
        sample_variance = covariance * (rng.chisquare(freedom, covariance.shape) / freedom)
        sample_mean = mean + np.sqrt(covariance[..., 0] / shots) * rng.standard_normal(mean.shape)
        return sample_mean, sample_variance
    root = np.linalg.cholesky(covariance)
    bartlett = np.tril(rng.standard_normal(covariance.shape), -1)
    bartlett[..., range(k), range(k)] = np.sqrt(rng.chisquare(freedom - np.arange(k), mean.shape))
    sample_root = root @ bartlett
    sample_mean = mean + np.matvec(root, rng.standard_normal(mean.shape)) / math.sqrt(shots)
    return sample_mean, sample_root @ sample_root.mT / freedom
