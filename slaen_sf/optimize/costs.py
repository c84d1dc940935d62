"""What a trainer needs to know of a cost of the parameters theta, and the record of its training."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices


@dataclass
class Run:
    """All that a trainer has learnt, so that it can go on after an interruption, in any process."""

    budget: int = 0
    step: int = 0
    gains: dict[str, float] = field(default_factory=dict)
    memory: dict[str, Floats] = field(default_factory=dict)
    history: list[Any] = field(default_factory=list)


class Truncation(NamedTuple):
    """Asks for moments from Fock space, to this relative error and within this memory."""

    tolerance: float
    max_memory_gb: float


class Exact(NamedTuple):
    """A cost on tensors: `function(theta, *constants)`."""

    function: Callable[..., Array]
    start: Floats
    constants: tuple[Floats, ...] = ()
    bounds: tuple[Floats, Floats] | None = None
    key: Hashable | None = None
    """Equal only for functions that compute the same, and so may share compiled code."""
    compiles: bool | None = None
    """None for a user's function, which has to be tried."""


class Cost(ABC):
    run: Run
    n_parameters: int
    unit: ClassVar[str]
    """What the budget counts."""

    @property
    @abstractmethod
    def spent(self) -> int: ...

    @property
    def left(self) -> int:
        return max(self.run.budget - self.spent, 0)

    @abstractmethod
    def exact(self, truncation: Truncation | None, rng: np.random.Generator) -> Exact: ...

    def grant(self, evaluations: int) -> int:
        """How many of these exact evaluations the budget allows."""
        return evaluations

    def charge(self, evaluations: int) -> None:  # noqa: B027
        """Count exact evaluations."""

    @abstractmethod
    def publish(self, theta: Floats) -> None:
        """Take theta as the result so far."""

    @abstractmethod
    def record(self, estimate: float) -> None:
        """Add what was last published to the run's history, with this estimate as its `cost`."""


class SampledCost(Cost):
    """A mean over samples, of which a measurement sees a batch. It knows its own scale."""

    @property
    @abstractmethod
    def price(self) -> int:
        """Of one sample in one measurement."""

    @property
    @abstractmethod
    def least_to_prepare(self) -> int: ...

    @abstractmethod
    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """The first theta, and how far it may have to travel. May spend a small part of `spare`."""

    @abstractmethod
    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        """Random samples."""

    @abstractmethod
    def measure(self, theta: Floats, samples: Indices) -> float: ...

    @property
    @abstractmethod
    def price_of_gradient(self) -> int:
        """The least that one sample's gradient takes."""

    @abstractmethod
    def prepare_gradient(self, spare: int, rng: np.random.Generator) -> Floats:
        """The first theta for `newton_step`. May measure five gradients, and a small part of `spare`."""

    @abstractmethod
    def newton_step(self, theta: Floats, readings: int, rng: np.random.Generator) -> tuple[Floats, float]:
        """Minus the measured gradient of about this many samples, over the curvature, and the cost at theta.

        It measures fewer if the budget runs out, and shortens the step to match.
        """

    def constrain(self, theta: Floats) -> Floats:
        """The nearest allowed theta."""
        return theta

    def tangent(self, shift: Floats, theta: Floats) -> Floats:
        """A perturbation made to suit the cost, such as without the part that `constrain` would undo."""
        return shift
