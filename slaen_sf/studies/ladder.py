"""Trains afresh at ever larger budgets: the rungs of a ladder.

One long run would not show what a smaller budget achieves, since a trainer plans its gains and its
calibration for the budget that it is given.
"""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slaen_sf.optimize.trainer import Trainer
from slaen_sf.studies.problems import Case, ScoredRun

_BUDGET_RATIO = 1.5
"""Between one rung and the next."""
_SUCCESSES = 2
"""In a row, after which larger budgets have nothing more to tell."""
_LEAST_EXCESS = 0.1
"""As a share of the target. It keeps a run that is the best of all, with no excess, on a log axis."""


class Ladder:
    """All trainers' runs on one case.

    A trainer stops climbing once it has met the target, if there is a limit to measure it by: the case's
    known best, or the result of an exact trainer.

    Args:
        shots: the largest budget.
        race: all stop as soon as the first has met the target.

    Attributes:
        runs: for each trainer, by growing budget. An exact trainer has its checkpoints there.
    """

    def __init__(
        self,
        case: Case,
        trainers: Mapping[str, Trainer],
        shots: int,
        rng: np.random.Generator,
        race: bool = False,
    ) -> None:
        self.case = case
        self.runs: dict[str, list[ScoredRun]] = {name: [] for name in trainers}
        seed = int(rng.integers(2**62))
        climbing = {}
        for name, trainer in trainers.items():
            if trainer.uses_shots:
                climbing[name] = _rungs(case, trainer, shots, seed)
            else:
                self.runs[name] = _checkpoints(case, trainer, shots, seed)
        has_limit = case.best is not None or len(climbing) < len(trainers)
        # A new best can put a trainer that had met the target back to work.
        while waiting := [name for name in climbing if not (has_limit and self._has_met_target(name))]:
            for name in waiting:
                if run := next(climbing[name], None):
                    self.runs[name].append(run)
                else:
                    del climbing[name]
            if race and has_limit and any(map(self._has_met_target, waiting)):
                break

    @property
    def best(self) -> float:
        """The best merit that is known, or that any run has reached."""
        merits = [run.merit for runs in self.runs.values() for run in runs]
        if self.case.best is not None:
            merits.append(self.case.best)
        return max(merits) if self.case.higher_is_better else min(merits)

    def excess(self, merit: Any) -> Any:
        """How far merits fall short of the best, as a share of the case's scale."""
        best = self.best
        shortfall = best - merit if self.case.higher_is_better else merit - best
        return shortfall / (self.case.scale(best) or 1)

    def _has_met_target(self, name: str) -> bool:
        latest = np.array([run.merit for run in self.runs[name][-_SUCCESSES:]])
        return len(latest) == _SUCCESSES and bool((self.excess(latest) <= self.case.within).all())


def cost_at_target(costs: np.ndarray, excess: np.ndarray, within: float) -> np.ndarray:
    """The row of `costs` (runs, kinds) at which the excess falls to `within` for good, or infinities.

    Between the last run that missed and the next, the excess is taken to be a power of the cost.
    """
    misses = np.flatnonzero(~(excess <= within))
    if not len(misses):
        return costs[0]
    miss = misses[-1]
    if miss == len(excess) - 1:
        return np.full(costs.shape[1], np.inf)
    next_excess = max(excess[miss + 1], _LEAST_EXCESS * within)
    share_of_rung = math.log(excess[miss] / within) / math.log(excess[miss] / next_excess)
    return costs[miss] ** (1 - share_of_rung) * costs[miss + 1] ** share_of_rung


def _rungs(case: Case, trainer: Trainer, most_shots: int, seed: int) -> Iterator[ScoredRun]:
    """A run at each budget, from the least that the trainer accepts up to `most_shots`."""
    for below_top in range(int(math.log(most_shots, _BUDGET_RATIO)), -1, -1):
        shots = round(most_shots / _BUDGET_RATIO**below_top)
        try:
            yield case.train(trainer, shots, seed + below_top)
        except ValueError as error:
            is_too_small = str(error).startswith(("shots must be", "evaluations must be"))
            if not (below_top and is_too_small):
                raise


def _checkpoints(case: Case, trainer: Trainer, shots: int, seed: int) -> list[ScoredRun]:
    """An exact trainer plans nothing, so one run serves. Its pace is taken after compiling."""
    times: list[float] = []

    def note_time(checkpoint: Any) -> bool | None:
        times.append(time.perf_counter())
        return trainer.callback(checkpoint) if trainer.callback else None

    run = case.train(trainer.replace(callback=note_time), shots, seed)
    seconds_per_step = (times[-1] - times[0]) / max(run.step - 1, 1)
    steps, merits = run.curve or ([run.step], [run.merit])
    return [
        run._replace(step=step, seconds=seconds_per_step * step, merit=merit)
        for step, merit in zip(steps, merits, strict=True)
    ]
