"""The base of all trainers, and the one loop that drives them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.display import progress_bar
from slaen_sf.optimize.costs import Cost, Run
from slaen_sf.parameters import Parameters

CHECKPOINTS = 100
"""In a whole training, for a trainer whose steps are too many to record each."""


@dataclass(repr=False, kw_only=True)
class Trainer(Parameters, ABC):
    """A method that lowers a `Cost`. A new one needs only `least_budget` and `improve`.

    Args:
        callback: called with each checkpoint, a row of the history. If it returns True, that run stops.
        patience: stop after this many checkpoints in a row that do not lower the cost.
        progress: show a progress bar once training has taken a few seconds.
    """

    callback: Callable[[Any], bool | None] | None = None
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
    def least_budget(self, cost: Cost) -> int:
        """The smallest budget that gets a result."""

    @abstractmethod
    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        """Lower the cost until its budget is spent, and yield an estimate of it at each checkpoint.

        Begin with `cost.prepare`, read the cost by `cost.measure`, and count steps in `cost.run.step`. Before
        each checkpoint, hand the best theta so far to `cost.publish`. For a model to resume, keep theta in
        `cost.run.iterate` and start from that: `prepare` always gives the first theta.
        """

    def train(self, costs: Sequence[Cost], rng: np.random.Generator, in_turns: bool = False) -> bool:
        """Train `costs` one after the other, or a checkpoint each in turn so that all have a result early.

        Returns whether the callback or the patience stopped any.
        """
        total = sum(cost.run.budget for cost in costs) if self.uses_shots else None
        unit = costs[0].unit if self.uses_shots else "steps"
        queue = [(cost, self.improve(cost, rng)) for cost in costs]
        stopped = False
        with progress_bar(total=total, unit=f" {unit}", delay=3, wanted=self.progress) as bar:
            while queue:
                cost, checkpoints = queue.pop(0)
                try:
                    estimate = next(checkpoints, None)
                except BaseException:
                    cost.record(np.nan)
                    raise
                if estimate is None:
                    continue
                cost.record(estimate)
                bar.update(sum(each.spent if total else each.run.step for each in costs) - bar.n)
                if self._stops(cost.run):
                    stopped = True
                else:
                    queue.insert(len(queue) if in_turns else 0, (cost, checkpoints))
        return stopped

    def _stops(self, run: Run) -> bool:
        if self.callback and self.callback(run.history[-1]):
            return True
        if self.patience is None:
            return False
        lowest = int(np.nanargmin([point.cost for point in run.history]))
        return len(run.history) - 1 - lowest >= self.patience
