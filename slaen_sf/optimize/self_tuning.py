"""SPSA for a cost of which nothing is known. Its gains follow the noise and the curvature as it goes.

Steps come in rounds. The first step of each also reads the cost twice at its centre, which gives the noise,
and with the perturbed pair the curvature along the perturbation. The constants were chosen on meshes,
quadratics and sums of cosines, from 5 to 130 parameters. Lengths are per parameter, in units of the reach.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.optimize.descent import step_size, update
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import CHECKPOINTS

LEAST_EVALUATIONS = 4
_FIRST_SHIFT, _WIDEST_SHIFT = 0.15, 0.5
_TRAVEL, _SHAKE = 0.5, 0.35
"""Step k moves by no more than these over sqrt(k + 10): in all, and through noise."""
_OVERSHOOT = 1.2
_LONGEST_ROUND = 16
_FORGETTING = 6.0


@dataclass
class _Landscape:
    """Running mean squares of what the steps have met."""

    noise: float = 0.0
    curvature: float = 0.0
    curvature_noise: float = 0.0
    slope: float = 0.0
    rounds: int = 0
    reach: float = 1.0

    def meet_centre(self, up: float, down: float, first: float, second: float, c: float) -> None:
        self.rounds += 1
        rate = 1 / min(self.rounds, 2 + min(self.rounds / 4, 9))
        self.noise += rate * ((first - second) ** 2 / 2 - self.noise)
        self.curvature += rate * (((up + down - first - second) / c**2) ** 2 - self.curvature)
        self.curvature_noise += rate * (4 * self.noise / c**4 - self.curvature_noise)

    @property
    def bend(self) -> float:
        """The rms curvature along a perturbation, with as much of the noise taken off as is safe."""
        return math.sqrt(max(self.curvature - self.curvature_noise, self.curvature / 4))

    def step_size(self, step: int, c: float) -> float:
        """About Newton's along the perturbation, unless that would throw theta too far."""
        speed = max(math.sqrt(self.noise / 2) / c / _SHAKE, math.sqrt(self.slope) / _TRAVEL)
        return 1 / (max(self.bend / _OVERSHOOT, speed * math.sqrt(step + 10) / self.reach) or 1)

    def perturbation(self, step: int, size: int, a: float, c: float) -> float:
        """Balances noise against the bias of a difference, and spans two steps, which smooths kinks."""
        spread = math.sqrt(self.noise * size / (step + 10)) * self.reach
        balanced = 1.3 * (spread / self.bend) ** (1 / 3) if self.bend else math.inf
        wanted = min(max(balanced, 2 * a * math.sqrt(self.slope), 1e-5), _WIDEST_SHIFT * self.reach)
        return min(max(wanted, c / 2), 2 * c)

    def is_clear(self, c: float) -> bool:
        """Whether slopes stand so far out of the noise that an average would only lag."""
        return self.slope > 25 * self.noise / (2 * c**2)


def signs(steps: int, size: int, rng: np.random.Generator) -> Floats:
    return 2.0 * rng.integers(2, size=(steps, size)) - 1


def improve(cost: Function, given: dict[str, float], rng: np.random.Generator) -> Iterator[float]:
    """`given` holds the gains. An `a` or a `c` of 0 is to be tuned."""
    run, space, size = cost.run, cost.space, cost.n_parameters
    theta = average = space.start
    land, a, c = _Landscape(), 0.0, _FIRST_SHIFT
    # The gradient at a bound does not vanish. Its running estimate is taken out of the slopes, and added to
    # the steps, or it would shake all other parameters for ever.
    pull = np.zeros(size)
    probes = not (given["a"] and given["c"])
    due = stride = cost.left / CHECKPOINTS
    total, count = 0.0, 0
    while cost.left >= LEAST_EVALUATIONS:
        try:
            for i, direction in enumerate(
                signs(min(1 + run.step // 8, _LONGEST_ROUND, cost.left // 2 - 1), size, rng)
            ):
                c = min(given["c"] / (run.step + 1) ** given["gamma"] or c, space.narrowest / 4)
                centre, shift = space.inside(theta, c), c * direction
                up, down = cost(centre + shift), cost(centre - shift)
                slope = (up - down) / (2 * c)
                if space.bounded:
                    pull *= centre != theta
                    slope -= pull.dot(direction)
                land.slope += (slope**2 - land.slope) / min(1 + run.step / 3, 8)
                if probes and not i:
                    land.meet_centre(up, down, cost(centre), cost(centre), c)
                a = step_size(run.step, given["a"], given["stability"], given["alpha"]) or land.step_size(
                    run.step, c
                )
                if space.bounded:
                    theta = theta - a * pull
                    pull += slope / (size + 4) * direction
                theta, average = update(theta, average, direction, a * slope, run.step, _FORGETTING)
                theta = space.inside(theta)
                run.step, total, count = run.step + 1, total + up + down, count + 2
            if probes and land.is_clear(c):
                average = theta
        finally:
            cost.publish(average)
        a_now, c_now = a * (run.step + given["stability"]) ** given["alpha"], c * run.step ** given["gamma"]
        run.gains = given | {"a": a_now, "c": c_now}
        land.reach = space.reach(average)
        c = land.perturbation(run.step, size, a, c)
        if cost.spent >= due or cost.left < LEAST_EVALUATIONS:
            yield total / count
            due, total, count = cost.spent + stride, 0.0, 0
