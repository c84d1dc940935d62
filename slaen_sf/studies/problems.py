"""Problems on which trainers can be compared: a model with data, or a cost of a circuit's moments."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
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

_SCORING_SHOTS = 20_000


class Trained(NamedTuple):
    """One run. A trainer that uses no shots has its `curve` too: the steps and merits of its checkpoints."""

    step: int
    shots: int
    settings: int
    seconds: float
    merit: float
    gains: dict[str, float]
    curve: tuple[Any, Any] | None = None


class Case(NamedTuple):
    """A problem with its data or its start drawn, which all trainers meet alike."""

    train: Callable[[Trainer, int, int], Trained]
    """From the trainer, its budget in shots and a seed."""
    parameters: int
    shots: int
    """The largest budget that is worth trying by default."""
    within: float
    scale: Callable[[float], float] = abs
    """From the best merit to what an excess is a share of."""
    best: float | None = None
    higher_is_better: bool = False


class Problem(ABC):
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
        X, classifies = checks.finite("X", X), isinstance(self.model, SensorSVM)
        y = np.asarray(y) if classifies else np.zeros(len(X))
        X, test_X, y, test_y = train_test_split(
            X, y, test_size=self.held_out, stratify=y, random_state=int(rng.integers(2**32))
        )
        network = self.model.network or SensorNetwork()
        sensors = network.transduce(X[:1]).shape[1]

        def merit(model: Any) -> tuple[float, Any]:
            """Of the model, and of its checkpoints if it used no shots."""
            exact = not model.trainer.uses_shots
            if classifies:
                return _error(model, test_X, test_y, exact)
            history = model.history_ if exact and model.n_components == 1 else None
            curve = history is not None and (
                history.step,
                [_variance(network, w, test_X) for w in history.weights],
            )
            return sum(_variance(network, w, test_X) for w in model.components_), curve or None

        def train(trainer: Trainer, shots: int, seed: int) -> Trained:
            model = clone(self.model).set_params(trainer=trainer, shots=shots, random_state=seed)
            start = time.perf_counter()
            model.fit(X, y)
            seconds, (final, curve) = time.perf_counter() - start, merit(model)
            gains = model.gains_ if isinstance(model.gains_, dict) else model.gains_[0]
            steps = int(model.history_.step.max())
            return Trained(steps, model.shots_used_, model.settings_used_, seconds, final, gains, curve)

        if classifies:  # an error that is rarer than one held-out sample is not resolved
            return Case(
                train,
                sensors + 1,
                10_000 * sensors,
                self.within or 0.25,
                lambda best: max(best, 1 / len(test_X)),
            )
        return Case(train, sensors, 10_000 * sensors, self.within or 0.02, higher_is_better=True)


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
        """The cost from `shots` shots."""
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
        settings = int(np.prod(batch))
        size = sum(map(np.size, start.values())) if isinstance(start, dict) else np.size(start)
        evaluations = max(10_000, 500 * size)

        def train(trainer: Trainer, shots: int, seed: int) -> Trained:
            noise, measures = np.random.default_rng([seed, 1]), trainer.uses_shots
            begun = time.perf_counter()
            found = minimize(
                (lambda trained: self.measured(trained, noise)) if measures else self.exact,
                start,
                trainer,
                evaluations=shots // (self.shots * settings) if measures else None,
                bounds=self.bounds,
                random_state=seed,
            )
            seconds, history, spent = (
                time.perf_counter() - begun,
                found.history,
                found.evaluations * settings * measures,
            )
            curve = None if measures else (history.step, history.cost)
            merit = float(self.exact(found.values))
            return Trained(
                int(history.step.max()), spent * self.shots, spent, seconds, merit, found.gains, curve
            )

        shots = evaluations * settings * self.shots
        return Case(train, size, shots, self.within, lambda best: self.scale or abs(best), self.best)

    def _values(self, trained: Any) -> Any:
        return trained if self.values is None else self.values(trained)


def _error(svm: SensorSVM, X: Floats, y: np.ndarray, with_curve: bool) -> tuple[float, Any]:
    try:
        curve = svm.training_curve(X, y) if with_curve else None
        return svm.error_probability(X, y), None if curve is None else (curve.step, curve.error)
    except ValueError:  # this readout has no exact error
        copies = -(-_SCORING_SHOTS // len(X))
        return 1 - svm.score(np.tile(X, (copies, 1)), np.tile(y, copies)), None


def _variance(network: SensorNetwork, weights: Floats, X: Floats) -> float:
    signal = network.moments(weights, X)[0][:, None]
    return float(glitches.centre_and_variance(signal, glitches.trust(signal))[1][0])


def _sample_moments(
    mean: Floats, covariance: Floats, shots: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The mean and covariance of normal outcomes, drawn directly by Bartlett's decomposition."""
    if (k := mean.shape[-1]) == 1:
        spread = rng.chisquare(shots - 1, covariance.shape) / (shots - 1)
        return mean + np.sqrt(covariance[..., 0] / shots) * rng.standard_normal(
            mean.shape
        ), covariance * spread
    root, factor = np.linalg.cholesky(covariance), np.tril(rng.standard_normal(covariance.shape), -1)
    factor[..., range(k), range(k)] = np.sqrt(rng.chisquare(shots - 1 - np.arange(k), mean.shape))
    factor = root @ factor
    return mean + np.matvec(root, rng.standard_normal(mean.shape)) / shots**0.5, factor @ factor.mT / (
        shots - 1
    )
