"""SPSA for a cost of which nothing is known. Its gains follow the noise and the curvature as it goes.

Steps come in rounds. The first step of each also reads the cost twice at its centre, which gives the noise,
and with the perturbed pair the curvature along the perturbation.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel
from slaen_sf.optimize.descent import step_size, update
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import CHECKPOINTS

LEAST_EVALUATIONS = 4
_FIRST_SHIFT = 0.1
_BALANCE = 1.5
_WIDEST_SHIFT = 0.3
_NEWTON_SHARE = 0.6
_SHAKE = 0.5
_LONGEST_MOVE = 0.3
_MEMORY = 10
_CLEAR_SLOPE = 30
_SHIFT_PER_MOVE = 2
_LONGEST_ROUND = 16
_TRAVEL = 0.7
_NEAR = 1.5
_STEPS_PER_ROUND = 12
_update = kernel(update)


@dataclass
class _Landscape:
    """Running mean squares of what the steps have met."""

    noise: float = 0.0
    curvature: float = 0.0
    curvature_noise: float = 0.0
    slope: float = 0.0
    rounds: int = 0
    reach: float = 1.0

    def meet(self, up: float, down: float, first: float, second: float, c: float) -> None:
        self.rounds += 1
        rate = max(1 / self.rounds, 1 / (2 + min(self.rounds / 4, _MEMORY)))
        self.noise += rate * ((first - second) ** 2 / 2 - self.noise)
        self.curvature += rate * (((up + down - first - second) / c**2) ** 2 - self.curvature)
        self.curvature_noise += rate * (4 * self.noise / c**4 - self.curvature_noise)

    @property
    def bend(self) -> float:
        """The rms curvature along a perturbation, with as much of the noise taken off as is safe."""
        return math.sqrt(max(self.curvature - self.curvature_noise, self.curvature / 4))

    def step_size(self, step: int, c: float) -> float:
        """Newton's along the perturbation, unless the noise would then shake theta too far."""
        shaking = math.sqrt(self.noise / 2 * (step + 10)) / c / _SHAKE
        moving = math.sqrt(self.slope) * max(1 / _LONGEST_MOVE, math.sqrt(step + 10) / _TRAVEL)
        return 1 / (max(self.bend / _NEWTON_SHARE, max(shaking, moving) / self.reach) or 1)

    def perturbation(self, step: int, size: int, a: float, c: float) -> float:
        """Balances noise against the bias of a difference, and spans a step, so that kinks are smoothed."""
        balanced = (
            _BALANCE * (self.noise * size * self.reach**2 / (step + 10) / self.bend**2) ** (1 / 6)
            if self.bend
            else math.inf
        )
        wanted = min(
            max(balanced, _SHIFT_PER_MOVE * a * math.sqrt(self.slope), 1e-5), _WIDEST_SHIFT * self.reach
        )
        return min(max(wanted, c / 2), 2 * c)


def signs(steps: int, size: int, rng: np.random.Generator) -> Floats:
    return 2.0 * rng.integers(2, size=(steps, size)) - 1


def improve(cost: Function, given: dict[str, float], rng: np.random.Generator) -> Iterator[float]:
    """`given` holds the gains. An `a` or a `c` of 0 is to be tuned."""
    run, space, size = cost.run, cost.space, cost.n_parameters
    theta = average = space.start
    land, a, c = _Landscape(), 0.0, _FIRST_SHIFT
    pull = np.zeros(size)
    stride, total, count = cost.left / CHECKPOINTS, 0.0, 0
    due = stride
    while cost.left >= LEAST_EVALUATIONS:
        steps = min(1 + run.step // _STEPS_PER_ROUND, _LONGEST_ROUND, cost.left // 2 - 1)
        if given["c"]:
            c = given["c"] / (run.step + 1) ** given["gamma"]
        try:
            for i, direction in enumerate(signs(steps, size, rng)):
                centre, shift = space.inside(theta, c), c * direction
                up, down = cost(centre + shift), cost(centre - shift)
                slope = (up - down) / (2 * c)
                if space.bounded:
                    pull *= centre != theta
                    slope -= pull.dot(direction)
                land.slope += (slope**2 - land.slope) / min(1 + run.step / 3, 20)
                if not i:
                    land.meet(up, down, cost(centre), cost(centre), c)
                a = land.step_size(run.step, c)
                if given["a"]:
                    a = step_size(run.step, given["a"], given["stability"], given["alpha"])
                if space.bounded:
                    theta = theta - a * pull
                    pull += slope / (size + 4) * direction
                theta, average = _update(theta, average, direction, a * slope, run.step)
                theta = space.inside(theta)
                run.step, total, count = run.step + 1, total + up + down, count + 2
            if land.slope > _CLEAR_SLOPE * land.noise / (2 * c**2):
                average = theta
        finally:
            cost.publish(average)
        run.gains = given | {
            "a": a * (run.step + given["stability"]) ** given["alpha"],
            "c": c * run.step ** given["gamma"],
        }
        land.reach = max(1, math.dist(average, space.start) / math.sqrt(size) / _NEAR)
        c = land.perturbation(run.step, size, a, c)
        if cost.spent >= due or cost.left < LEAST_EVALUATIONS:
            yield total / count
            due, total, count = cost.spent + stride, 0.0, 0
