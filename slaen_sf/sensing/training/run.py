"""The record of one training run, and the loop that drives every trainer."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, NamedTuple

import numpy as np
from tqdm import tqdm

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.parameters import Parameters

if TYPE_CHECKING:
    from slaen_sf.sensing.training.tasks import Task


class Checkpoint(NamedTuple):
    step: int
    shots: int
    settings: int
    cost: float
    """The trainer's own estimate, since the last checkpoint."""
    weights: Floats
    """One row for a hyperplane, and one per component."""
    intercept: float


@dataclass
class Run:
    """All that a trainer has learnt, so that it can go on after an interruption, in any process."""

    budget: int = 0
    shots: int = 0
    settings: int = 0
    step: int = 0
    weights: Floats | None = None
    intercept: float = 0.0
    gains: dict[str, float] = field(default_factory=dict)
    memory: dict[str, Floats] = field(default_factory=dict)
    history: list[Checkpoint] = field(default_factory=list)

    def record(self, cost: float) -> None:
        if self.weights is not None:
            self.history.append(
                Checkpoint(self.step, self.shots, self.settings, cost, self.weights, self.intercept)
            )


@dataclass(repr=False, kw_only=True)
class Trainer(Parameters, ABC):
    """
    Args:
        callback: called with each `Checkpoint`. If it returns True, that run stops.
        patience: stop after this many checkpoints in a row that do not lower the cost.
        progress: show a progress bar once a fit has taken a few seconds.
    """

    callback: Callable[[Checkpoint], bool | None] | None = None
    patience: int | None = None
    progress: bool = True

    finds_all_components: ClassVar[bool] = False
    """Whether one run yields every principal component, rather than one."""
    uses_shots: ClassVar[bool] = True
    _checks: ClassVar = {
        "callback": checks.such_that("a function", callable),
        "patience": checks.optional(checks.count),
    }

    @abstractmethod
    def least_shots(self, task: "Task") -> int:
        """The smallest budget that gets a model."""

    @abstractmethod
    def improve(self, task: "Task", rng: np.random.Generator) -> Iterator[float]:
        """Update `task.run` until its budget is spent, yielding the cost at each checkpoint."""

    def train(self, tasks: Sequence["Task"], rng: np.random.Generator, in_turns: bool) -> None:
        """Train `tasks` one after the other, or a checkpoint each in turn so that all have a model early."""
        total = sum(task.run.budget for task in tasks) if self.uses_shots else None
        unit = " shots" if self.uses_shots else " steps"
        queue = [(task.run, self.improve(task, rng)) for task in tasks]
        with tqdm(total=total, unit=unit, delay=3, leave=False, disable=not self.progress) as bar:
            while queue:
                run, checkpoints = queue.pop(0)
                try:
                    cost = next(checkpoints, None)
                except BaseException:
                    run.record(np.nan)
                    raise
                if cost is not None:
                    run.record(cost)
                    bar.update(sum(task.run.shots if total else task.run.step for task in tasks) - bar.n)
                    if not self._stops(run):
                        queue.insert(len(queue) if in_turns else 0, (run, checkpoints))

    def _stops(self, run: Run) -> bool:
        if self.callback and self.callback(run.history[-1]):
            return True
        if self.patience is None:
            return False
        return (
            len(run.history) - 1 - int(np.nanargmin([point.cost for point in run.history])) >= self.patience
        )
