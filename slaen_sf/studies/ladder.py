"""Trains afresh at ever larger budgets, as a trainer plans its gains and its calibration for its budget."""

import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from slaen_sf.optimize.trainer import Trainer
from slaen_sf.studies.problems import Case, Trained

RATIO = 1.5
"""Between one budget and the next."""
_SUCCESSES = 2
"""In a row, after which larger budgets have nothing more to tell."""


class Ladder:
    """All trainers' runs on one case. A trainer stops early only where a limit is known to measure it by."""

    def __init__(
        self,
        case: Case,
        trainers: Mapping[str, Trainer],
        shots: int,
        rng: np.random.Generator,
        race: bool = False,
    ) -> None:
        """In a `race`, all stop when the first has arrived."""
        self.case = case
        self.runs: dict[str, list[Trained]] = {name: [] for name in trainers}
        seed, climbing = int(rng.integers(2**62)), {}
        for name, trainer in trainers.items():
            if trainer.uses_shots:
                climbing[name] = _climb(case, trainer, shots, seed)
            else:
                self.runs[name] = _checkpoints(case, trainer, shots, seed)
        has_limit = case.best is not None or len(climbing) < len(trainers)
        # A new best can put a trainer that had arrived back to work.
        while waiting := [name for name in climbing if not (has_limit and self._arrived(name))]:
            for name in waiting:
                if run := next(climbing[name], None):
                    self.runs[name].append(run)
                else:
                    del climbing[name]
            if race and has_limit and any(map(self._arrived, waiting)):
                break

    @property
    def best(self) -> float:
        merits = [run.merit for runs in self.runs.values() for run in runs]
        merits += [] if self.case.best is None else [self.case.best]
        return max(merits) if self.case.higher_is_better else min(merits)

    def excess(self, merit: Any) -> Any:
        best = self.best
        return (best - merit if self.case.higher_is_better else merit - best) / (self.case.scale(best) or 1)

    def _arrived(self, name: str) -> bool:
        last = np.array([run.merit for run in self.runs[name][-_SUCCESSES:]])
        return len(last) == _SUCCESSES and bool((self.excess(last) <= self.case.within).all())


def needed(costs: np.ndarray, excess: np.ndarray, within: float) -> np.ndarray:
    """The row of `costs` (runs, kinds) at which the excess falls to `within` for good, or infinities.

    Between the last run that missed and the next, both are taken to follow a power law.
    """
    misses = np.flatnonzero(~(excess <= within))
    if not len(misses):
        return costs[0]
    if (i := misses[-1]) == len(excess) - 1:
        return np.full(costs.shape[1], np.inf)
    share = math.log(excess[i] / within) / math.log(excess[i] / max(excess[i + 1], within / 10))
    return costs[i] ** (1 - share) * costs[i + 1] ** share


def _climb(case: Case, trainer: Trainer, most: int, seed: int) -> Iterator[Trained]:
    for rung in range(int(math.log(most, RATIO)), -1, -1):
        try:
            yield case.train(trainer, round(most / RATIO**rung), seed + rung)
        except ValueError as error:
            if not (rung and str(error).startswith(("shots must be", "evaluations must be"))):
                raise


def _checkpoints(case: Case, trainer: Trainer, shots: int, seed: int) -> list[Trained]:
    """An exact trainer plans nothing, so one run serves. Its pace is taken after compiling."""
    times: list[float] = []

    def note(point: Any) -> bool | None:
        times.append(time.perf_counter())
        return trainer.callback(point) if trainer.callback else None

    run = case.train(trainer.replace(callback=note), shots, seed)
    pace = (times[-1] - times[0]) / max(run.step - 1, 1)
    steps, merits = run.curve or ([run.step], [run.merit])
    return [
        run._replace(step=step, seconds=pace * step, merit=merit)
        for step, merit in zip(steps, merits, strict=True)
    ]
