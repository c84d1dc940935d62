"""What is to be learnt, as a cost of parameters theta that can be measured, or computed from moments."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import ClassVar

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, namespace, tensorflow
from slaen_sf.jit import kernel
from slaen_sf.sensing.training.bench import Bench
from slaen_sf.sensing.training.run import Run

Survey = Callable[[], tuple[Floats, Floats]]
"""Finds the mean and the spread of each input's outcomes."""


class Task(ABC):
    reads: ClassVar[int]
    """Estimates per sample in one measurement of the cost."""
    needs_survey: ClassVar[bool]

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.run = bench.run
        self.n_parameters = bench.n_inputs

    @abstractmethod
    def start(self, survey: Survey, rng: np.random.Generator) -> Floats:
        """The first theta."""

    @abstractmethod
    def measured_cost(self, theta: Floats, samples: Indices) -> float: ...

    @abstractmethod
    def travel(self, theta: Floats, samples: Indices) -> float:
        """How far SPSA should let theta wander, which sets its step size. May read `samples` twice."""

    @abstractmethod
    def constants(self) -> tuple[Floats, ...]:
        """What `exact_cost` and `constrain` need to know of this task."""

    @staticmethod
    @abstractmethod
    def exact_cost(theta: Array, moments: Callable[[Array], tuple[Array, Array]], *constants: Array) -> Array:
        """The expectation of `measured_cost` over all samples, on tensors."""

    @abstractmethod
    def exact_step(self, mean: Callable[[Floats], Floats]) -> float:
        """A good first step size for exact gradients, given each sample's signal for any weights."""

    @staticmethod
    def constrain(theta: Array, *constants: Array) -> Array:
        """The nearest allowed theta, for an array or a tensor."""
        return theta

    @staticmethod
    def tangent(shift: Floats, theta: Floats, *constants: Floats) -> Floats:
        """The part of a perturbation that `constrain` would not undo. The rest only adds noise."""
        return shift

    @abstractmethod
    def publish(self, theta: Floats) -> None:
        """Store the model that theta stands for in the run."""


class Hyperplane(Task):
    """The paper's SVM cost over n: mean(max(0, 1 - y (f_w + b))) + regularization |w * spread|^2 / n.

    theta holds w and b for sensors of mean 0 and spread 1, so that offsets and units do not matter.
    """

    reads, needs_survey = 1, True

    def __init__(self, bench: Bench, signs: Floats, regularization: float) -> None:
        super().__init__(bench)
        self.n_parameters += 1
        self.signs = signs
        self.penalty = regularization / len(signs)

    def start(self, survey: Survey, rng: np.random.Generator) -> Floats:
        self.run.memory["center"], self.run.memory["spread"] = survey()
        return np.append(_random_direction(self.bench.n_inputs, rng) / 2, 0)

    def measured_cost(self, theta: Floats, samples: Indices) -> float:
        memory = self.run.memory
        weights, intercept = _unstandardised(theta, memory["center"], memory["spread"])
        return _hinge(
            self.bench.measure(weights, samples), intercept, self.signs, samples, theta, self.penalty
        )

    def travel(self, theta: Floats, samples: Indices) -> float:
        # The best theta is short when shots are noisy, and when there are too few to find a long one.
        weights, _ = _unstandardised(theta, self.run.memory["center"], self.run.memory["spread"])
        first, second = np.split(self.bench.measure(weights, np.concatenate((samples, samples))), 2)
        noise = math.sqrt(np.mean((first - second) ** 2) / 2) / float(np.linalg.norm(theta))
        return 1 / max(1 / 35, noise / 4.5, math.sqrt(len(theta) / self.bench.estimates_left))

    def constants(self) -> tuple[Floats, ...]:
        return self.run.memory["center"], self.run.memory["spread"], self.signs, np.array(self.penalty)

    @staticmethod
    def exact_cost(theta: Array, moments: Callable[[Array], tuple[Array, Array]], *constants: Array) -> Array:
        tf, (center, spread, signs, penalty) = tensorflow(), constants
        weights = theta[:-1] / spread
        mean, variance = moments(weights)
        sigma = tf.sqrt(variance)
        z = (1 - signs * (mean + theta[-1] - tf.reduce_sum(weights * center))) / sigma
        hinge = sigma * (
            z * tf.math.erfc(-z / math.sqrt(2)) / 2 + tf.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        )
        return tf.reduce_mean(hinge) + penalty * tf.reduce_sum(theta[:-1] ** 2)

    def exact_step(self, mean: Callable[[Floats], Floats]) -> float:
        # Early steps may overshoot a little: the hinge's slope is bounded, and the steps shrink.
        spread = self.run.memory["spread"]
        return min(
            8 / (1 + _largest_variance(lambda theta: mean(theta / spread), len(spread))),
            0.5 / (self.penalty + 1e-9),
        )

    def publish(self, theta: Floats) -> None:
        memory = self.run.memory
        self.run.weights, self.run.intercept = _unstandardised(theta, memory["center"], memory["spread"])


class Components(Task):
    """Minus the variance of the signal along theta, a unit vector orthogonal to the `earlier` runs' weights.

    Each sample is read twice, and the variance is the covariance of the two readings. That leaves out the
    measurement noise, which would otherwise draw the component to the noisiest sensor.
    """

    reads, needs_survey = 2, False

    def __init__(self, bench: Bench, earlier: Sequence[Run], count: int = 1) -> None:
        super().__init__(bench)
        self.earlier = earlier
        self.count = count

    def start(self, survey: Survey, rng: np.random.Generator) -> Floats:
        return self.constrain(_random_direction(self.bench.n_inputs, rng), *self.constants())

    def measured_cost(self, theta: Floats, samples: Indices) -> float:
        return -_covariance_of_halves(self.bench.measure(theta[None], np.concatenate((samples, samples))))

    def travel(self, theta: Floats, samples: Indices) -> float:
        return 3.0

    def constants(self) -> tuple[Floats, ...]:
        found = [run.weights for run in self.earlier if run.weights is not None]
        return (np.concatenate([np.zeros((0, self.bench.n_inputs)), *found]),)

    @staticmethod
    def exact_cost(theta: Array, moments: Callable[[Array], tuple[Array, Array]], *constants: Array) -> Array:
        return -tensorflow().math.reduce_variance(moments(theta)[0])

    def exact_step(self, mean: Callable[[Floats], Floats]) -> float:
        # With a step this large, descent is the power method, which cannot overshoot.
        return 100 / (
            mean(self.run.memory["theta"]).var() + 1e-9 * mean(np.ones(self.n_parameters)).var() or 1
        )

    @staticmethod
    def constrain(theta: Array, *constants: Array) -> Array:
        column = _orthogonal(theta[:, None], constants[0])
        return (column / (column[:, 0][None] @ column) ** 0.5)[:, 0]

    @staticmethod
    def tangent(shift: Floats, theta: Floats, *constants: Floats) -> Floats:
        return _orthogonal(shift, constants[0]) - shift.dot(theta) * theta

    def publish(self, theta: Floats) -> None:
        self.run.weights = self.constrain(theta, *self.constants())[None]


def _orthogonal(vector: Array, rows: Array) -> Array:
    return vector - namespace(rows).transpose(rows) @ (rows @ vector)


def _largest_variance(mean: Callable[[Floats], Floats], size: int) -> float:
    signals = np.array([mean(np.eye(1, size, m)[0]) for m in range(size)])
    return float(np.linalg.norm(signals - signals.mean(1, keepdims=True), 2) ** 2 / signals.shape[1])


def _random_direction(size: int, rng: np.random.Generator) -> Floats:
    direction = rng.standard_normal(size)
    return direction / np.linalg.norm(direction)


@kernel
def _unstandardised(theta: Floats, center: Floats, spread: Floats) -> tuple[Floats, float]:
    weights, intercept = np.empty((1, len(center))), theta[-1]
    for m in range(len(center)):
        weights[0, m] = theta[m] / spread[m]
        intercept -= weights[0, m] * center[m]
    return weights, intercept


@kernel
def _hinge(
    outcomes: Floats, intercept: float, signs: Floats, samples: Indices, theta: Floats, penalty: float
) -> float:
    cost = 0.0
    for i in range(len(samples)):
        cost += max(0.0, 1 - signs[samples[i]] * (outcomes[i, 0] + intercept)) / len(samples)
    for m in range(len(theta) - 1):
        cost += penalty * theta[m] ** 2
    return cost


@kernel
def _covariance_of_halves(outcomes: Floats) -> float:
    n = len(outcomes) // 2
    first, second = outcomes[:n, 0], outcomes[n:, 0]
    return ((first - first.mean()) * (second - second.mean())).sum() / (n - 1)
