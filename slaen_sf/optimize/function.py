"""A user's function as a cost: counted, checked, and kept within its bounds."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, tensorflow
from slaen_sf.optimize.costs import Cost, Exact, Run, Truncation
from slaen_sf.optimize.space import Space


class Checkpoint(NamedTuple):
    step: int
    evaluations: int
    cost: float
    """The trainer's own estimate, since the last checkpoint."""
    values: Any


class Function(Cost):
    unit: ClassVar = "evaluations"

    def __init__(self, function: Callable[[Any], Any], space: Space, budget: int) -> None:
        self._function = function
        self.space = space
        self.run = Run(budget)
        self.n_parameters = len(space.start)
        self.evaluations = 0
        self.theta = space.start

    @property
    def spent(self) -> int:
        return self.evaluations

    def __call__(self, theta: Floats) -> float:
        self.evaluations += 1
        theta = self.space.inside(theta)  # trainers stay inside, but for rounding
        value = self._function(self.space.values(theta))
        if isinstance(value, float) and math.isfinite(value):
            return float(value)
        value = value.numpy() if hasattr(value, "numpy") else value
        number = np.nan if value is None else checks.floats("what the cost returns", value)
        if np.size(number) != 1 or not np.isfinite(number):
            raise ValueError(
                f"the cost must return one finite number, got {checks.shown(value)} "
                f"at {checks.shown(self.space.values(theta))}"
            )
        return np.asarray(number).item()

    def exact(self, truncation: Truncation | None, rng: np.random.Generator) -> Exact:
        if truncation:
            raise ValueError('method="fock" trains only SensorSVM and SensorPCA: leave it out')
        space = self.space
        return Exact(
            self._on_tensors, space.start, bounds=(space.lower, space.upper) if space.bounded else None
        )

    def grant(self, evaluations: int) -> int:
        return min(evaluations, self.left)

    def charge(self, evaluations: int) -> None:
        self.evaluations += evaluations

    def publish(self, theta: Floats) -> None:
        self.theta = self.space.inside(theta)

    def record(self, estimate: float) -> None:
        values = self.space.values(self.theta)
        self.run.history.append(Checkpoint(self.run.step, self.evaluations, estimate, values))

    def _on_tensors(self, theta: Array) -> Array:
        value = self._function(self.space.values(theta))
        if not is_tensor(value):
            raise ValueError(
                f"Gradient needs a cost that computes a tensor from tensors, got a {type(value).__name__}: "
                "use TensorFlow's operations throughout, or train by MeasuredGradient or SPSA"
            )
        if (value := as_tensor(value)).shape.num_elements() not in (1, None):
            raise ValueError(f"the cost must return one number, got the shape {tuple(value.shape)}")
        return tensorflow().reshape(value, [])
