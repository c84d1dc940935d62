"""Averaged descent with decaying steps. SPSA and gradients differ only in how they get a direction."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.sensing.training.run import Trainer
from slaen_sf.sensing.training.tasks import Task

CHECKPOINTS = 100

Advance = Callable[[int], float]
"""Takes the run on to a given step, and returns the cost on the way."""


def update(
    theta: Array,
    average: Array,
    direction: Array,
    slope: Array,
    step: Array,
    a: Array,
    stability: Array,
    alpha: Array,
) -> tuple[Array, Array]:
    """One step against the gradient `slope * direction`, for Numba and TensorFlow alike.

    The average weights step k by about k^3, so it forgets the start without knowing the end.
    """
    theta = theta - a / (step + 1 + stability) ** alpha * slope * direction
    return theta, average + 4 / (step + 4) * (theta - average)


@dataclass(repr=False, kw_only=True)
class Descent(Trainer):
    """Step k has the size a / (k + 1 + stability)^alpha. `a` and `stability` are calibrated unless given."""

    a: float | None = None
    stability: float | None = None
    alpha: float = 0.602

    _checks: ClassVar = Trainer._checks | {
        "a": checks.optional(checks.positive),
        "stability": checks.optional(checks.non_negative),
        "alpha": checks.non_negative,
    }

    @abstractmethod
    def _calibrate(self, task: Task, rng: np.random.Generator) -> tuple[Floats, dict[str, float]]:
        """The first theta, and the gains."""

    @abstractmethod
    def _steps_left(self, task: Task) -> int: ...

    @abstractmethod
    def _stepper(self, task: Task, rng: np.random.Generator) -> Advance: ...

    def improve(self, task: Task, rng: np.random.Generator) -> Iterator[float]:
        run = task.run
        if not run.gains:
            theta, run.gains = self._calibrate(task, rng)
            run.memory |= {"theta": theta, "average": theta}
        advance, end = self._stepper(task, rng), run.step + self._steps_left(task)
        stride = math.ceil(end / CHECKPOINTS)
        while run.step < end:
            try:
                cost = advance(min(run.step + stride, end))
            finally:
                task.publish(run.memory["average"])
            if not math.isfinite(cost):
                raise ValueError(
                    f"training diverged, with a cost of {cost}: lower the step size a={run.gains['a']:g}"
                )
            yield cost

    def _step_sizes(self, first_step: float, steps: int) -> dict[str, float]:
        stability = steps / 10 if self.stability is None else self.stability
        a = first_step * (1 + stability) ** self.alpha if self.a is None else self.a
        return {"a": a, "stability": stability, "alpha": self.alpha}
