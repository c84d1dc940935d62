"""What a trainer may ask of a cost, and the record of its training.

A trainer sees every cost as a function of one flat vector, theta, whose entries vary by about 1. There are
two kinds. A `Function` wraps what a user gives to `minimize`, and its budget counts evaluations. A
`SampledCost` is a model's mean loss over samples, and its budget counts shots.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices


@dataclass
class Iterate:
    """Where a trainer stands.

    Attributes:
        theta: the point from which the next step is taken.
        average: the running average of those points, from a trainer whose steps are noisy.
    """

    theta: Floats
    average: Floats | None = None


@dataclass
class Run:
    """One training of one cost: all that a trainer needs to go on after an interruption.

    Attributes:
        budget: the most that may be spent, in the cost's unit.
        step: the steps taken so far.
        gains: the constants of the trainer's step sizes, by name, if it has any.
        iterate: None until the trainer has a first theta.
        converged: whether the trainer knows that it has reached a minimum.
        history: one checkpoint for each estimate that the trainer has yielded.
    """

    budget: int = 0
    step: int = 0
    gains: dict[str, float] = field(default_factory=dict)
    iterate: Iterate | None = None
    converged: bool = False
    history: list[Any] = field(default_factory=list)


class Truncation(NamedTuple):
    """Asks for moments from Fock space, to this relative error and within this memory."""

    tolerance: float
    max_memory_gb: float


class TensorCost(NamedTuple):
    """A noise-free cost on tensors, `function(theta, *constants)`, which TensorFlow can differentiate.

    Attributes:
        key: equal only for functions that compute the same, and so may share compiled code.
        compiles: whether XLA can compile it.
    """

    function: Callable[..., Array]
    start: Floats
    constants: tuple[Floats, ...] = ()
    key: Hashable | None = None
    compiles: bool = False


class Cost(ABC):
    """A cost that can be measured, within a budget.

    Attributes:
        run: the record of its training.
        n_parameters: the length of theta.
        unit: what the budget counts.
    """

    run: Run
    n_parameters: int
    unit: ClassVar[str]

    @property
    @abstractmethod
    def spent(self) -> int:
        """The part of the budget that is gone."""

    @property
    def left(self) -> int:
        """The part of the budget that remains. A trainer must never spend more."""
        return max(self.run.budget - self.spent, 0)

    @abstractmethod
    def price(self, batch_size: int) -> int:
        """What one call of `measure` spends, on this many samples."""

    @property
    def least_to_prepare(self) -> int:
        """What `prepare` spends if there is nothing to spare."""
        return 0

    @abstractmethod
    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """Measure the units of theta, with `least_to_prepare` and a part of `spare`.

        Returns:
            The first theta, and how far it may have to travel.
        """

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        """The numbers of random samples, in an array of this shape. A batch is its last axis."""

    @abstractmethod
    def measure(self, theta: Floats, samples: Indices) -> float:
        """One noisy reading of the cost at theta, on a batch of samples."""

    def constrain(self, theta: Floats) -> Floats:
        """The nearest allowed theta."""
        return theta

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        """A perturbation of theta made to suit the cost, such as without the part that `constrain` undoes."""
        return shift

    @abstractmethod
    def publish(self, theta: Floats) -> None:
        """Take theta as the result so far."""

    @abstractmethod
    def record(self, estimate: float) -> None:
        """Add what was last published to the run's history, with this estimate as its `cost`."""


class SampledCost(Cost):
    """A mean over samples, of which a measurement sees a batch. It knows how to measure its own gradient."""

    @abstractmethod
    def on_tensors(self, truncation: Truncation | None, rng: np.random.Generator) -> TensorCost:
        """The expectation of `measure` over all samples, from the inside of a simulation."""

    @property
    @abstractmethod
    def price_of_gradient(self) -> int:
        """The least that the gradient on one sample spends."""

    @abstractmethod
    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        """The first theta for `newton_step`. It may measure five gradients, and a small part of `spare`."""

    @abstractmethod
    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """Minus the measured gradient of about this many samples, over the curvature, and the cost at theta.

        It measures fewer if the budget runs out, and shortens the step to match.
        """
