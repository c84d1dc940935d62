"""The two policies for SPSA's gains: its step size a_k, and its perturbation c_k.

A model's cost has known units, so its gains follow a schedule that is calibrated once. Of a user's function
nothing is known, so its gains follow the noise and the curvature that the steps meet.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import ClassVar

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.optimize.costs import Cost
from slaen_sf.optimize.descent import step_size
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import CHECKPOINTS

# These were chosen on meshes, quadratics and sums of cosines, from 5 to 130 parameters. Lengths are per
# parameter, in units of the space's reach.
_FIRST_C, _LEAST_C, _LARGEST_C = 0.15, 1e-5, 0.5
_BALANCE = 1.3
"""The factor on the c at which the noise of a slope equals its bias."""
_TRAVEL, _SHAKE = 0.5, 0.35
"""Step k moves by no more than these over sqrt(k + 10): in all, and through noise."""
_OVERSHOOT = 1.2
"""A step may be this much longer than Newton's, as the rms curvature exceeds the mean."""
_CLEAR = 25
"""Squared slopes that are this many times their noise are better followed than averaged."""
_STEPS_TO_LENGTHEN, _LONGEST_ROUND = 3, 16
"""A round has one reading of the noise and the curvature. It gets a step longer every 3 steps, up to 16."""

_NO_SAMPLES = np.zeros(0, np.intp)


def random_signs(steps: int, size: int, rng: np.random.Generator) -> Floats:
    return 2.0 * rng.integers(2, size=(steps, size)) - 1


def orthogonal_signs(size: int, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless vectors of random signs, in cycles that weigh all directions alike.

    A cycle is the rows of a Hadamard matrix, H_ij = (-1)^(the bits that i and j share), with its columns
    drawn and flipped at random. Over a cycle, the slopes of any two dials cancel out of each other's steps
    (Bhatnagar, Fu, Marcus and Wang, ACM Trans. Model. Comput. Simul. 13, 180, 2003).
    """
    order = 1 << (size - 1).bit_length()
    while True:
        columns = rng.permutation(order)[:size]
        flips = random_signs(1, size, rng)
        rows = rng.permutation(order)
        for first in range(0, order, _LONGEST_ROUND):
            shared_bits = np.bitwise_count(rows[first : first + _LONGEST_ROUND, None] & columns)
            yield from np.where(shared_bits & 1, -flips, flips)


def steps_left(cost: Cost, batch: int) -> int:
    return cost.left // (2 * cost.price(batch))


class GainPolicy(ABC):
    """Tells SPSA how far to perturb theta, and how far to step.

    Attributes:
        forgetting: the average of theta weights step k by about k^(forgetting - 1).
    """

    forgetting: ClassVar[float]

    @abstractmethod
    def has_steps_left(self) -> bool: ...

    @abstractmethod
    def perturbations(self, rng: np.random.Generator) -> Iterator[tuple[float, Floats, Indices]]:
        """For each step up to the next checkpoint: c_k, c_k times random signs, and a batch of samples."""

    def centre(self, theta: Floats, c: float) -> Floats:
        """The point that is perturbed."""
        return theta

    @abstractmethod
    def step(
        self, theta: Floats, centre: Floats, shift: Floats, c: float, up: float, down: float
    ) -> tuple[Floats, float]:
        """From the readings at centre +- shift: the point to step from, and a_k * slope / c_k."""


class ScheduledGains(GainPolicy):
    """a_k = a / (k + 1 + stability)^alpha and c_k = c / (k + 1)^gamma, from the run's gains."""

    forgetting: ClassVar = 4.0

    def __init__(self, cost: Cost) -> None:
        self._cost = cost
        self._run = cost.run
        gains = cost.run.gains
        self._schedule = gains["a"], gains["stability"], gains["alpha"]
        self._batch = int(gains["batch_size"])
        self._last_step = cost.run.step + steps_left(cost, self._batch)

    def has_steps_left(self) -> bool:
        return self._run.step < self._last_step

    def perturbations(self, rng: np.random.Generator) -> Iterator[tuple[float, Floats, Indices]]:
        run = self._run
        size = self._cost.n_parameters
        stride = math.ceil(self._last_step / CHECKPOINTS)
        steps = np.arange(run.step, min(run.step + stride, self._last_step))
        for piece in limits.chunks(len(steps), size + self._batch):
            c = run.gains["c"] / (steps[piece] + 1) ** run.gains["gamma"]
            shifts = c[:, None] * random_signs(len(c), size, rng)
            batches = self._cost.draw((len(c), self._batch), rng)
            yield from zip(c.tolist(), shifts, batches, strict=True)

    def step(
        self, theta: Floats, centre: Floats, shift: Floats, c: float, up: float, down: float
    ) -> tuple[Floats, float]:
        return theta, step_size(self._run.step, *self._schedule) / (2 * c * c) * (up - down)


@dataclass
class _Landscape:
    """Running mean squares of what the steps have met, along their perturbations.

    Attributes:
        noise: the variance of one reading.
        squared_curvature: of the second difference over c^2.
        curvature_noise: the part of that which is due to noise.
        squared_slope: of the first difference over 2 c.
        rounds: how often the noise and the curvature have been read.
    """

    noise: float = 0.0
    squared_curvature: float = 0.0
    curvature_noise: float = 0.0
    squared_slope: float = 0.0
    rounds: int = 0

    def add_slope(self, slope: float, step: int) -> None:
        remembered = min(1 + step / 3, 8)
        self.squared_slope += (slope**2 - self.squared_slope) / remembered

    def add_centre(self, up: float, down: float, first: float, second: float, c: float) -> None:
        """Learn from a perturbed pair of readings, and from two at its centre."""
        self.rounds += 1
        rate = 1 / min(self.rounds, 2 + min(self.rounds / 4, 9))  # the last 2 rounds at first, and 11 later
        curvature = (up + down - first - second) / c**2
        self.noise += rate * ((first - second) ** 2 / 2 - self.noise)
        self.squared_curvature += rate * (curvature**2 - self.squared_curvature)
        self.curvature_noise += rate * (4 * self.noise / c**4 - self.curvature_noise)

    @property
    def curvature(self) -> float:
        """The rms curvature, with as much of the noise taken off as is safe."""
        return math.sqrt(max(self.squared_curvature - self.curvature_noise, self.squared_curvature / 4))

    def step_size(self, step: int, c: float, reach: float) -> float:
        """About Newton's, 1 / curvature, unless that would throw theta too far."""
        slope_noise = math.sqrt(self.noise / 2) / c
        speed = max(slope_noise / _SHAKE, math.sqrt(self.squared_slope) / _TRAVEL)
        stiffness = max(self.curvature / _OVERSHOOT, speed * math.sqrt(step + 10) / reach)
        return 1 / stiffness if stiffness else 1.0

    def perturbation(self, step: int, size: int, a: float, c: float, reach: float) -> float:
        """The next c, within a factor of 2 of the last.

        It balances the noise of a slope against its bias, and spans two steps, which smooths kinks.
        """
        averaged_noise = math.sqrt(self.noise * size / (step + 10)) * reach
        balanced = _BALANCE * (averaged_noise / self.curvature) ** (1 / 3) if self.curvature else math.inf
        two_steps = 2 * a * math.sqrt(self.squared_slope)
        wanted = min(max(balanced, two_steps, _LEAST_C), _LARGEST_C * reach)
        return min(max(wanted, c / 2), 2 * c)

    def is_clear(self, c: float) -> bool:
        """Whether slopes stand so far out of the noise that an average would only lag."""
        return self.squared_slope > _CLEAR * self.noise / (2 * c**2)


class AdaptiveGains(GainPolicy):
    """Steps come in rounds. The first step of each also reads the cost twice at its centre.

    That gives the noise, and with the perturbed pair the curvature along the perturbation.

    Args:
        given: the constants of `ScheduledGains`. An `a` or a `c` of 0 adapts, and any other is followed.
    """

    LEAST_EVALUATIONS: ClassVar = 4
    forgetting: ClassVar = 6.0

    def __init__(self, cost: Function, given: dict[str, float], rng: np.random.Generator) -> None:
        self._signs = orthogonal_signs(cost.n_parameters, rng)
        self._cost = cost
        self._space = cost.space
        self._given = given
        self._schedule = given["a"], given["stability"], given["alpha"]
        self._adapts = not (given["a"] and given["c"])
        self._stride = cost.left / CHECKPOINTS
        self._landscape = _Landscape()
        self._steps = 0
        self._reach = 1.0
        self._a = 0.0
        self._c = _FIRST_C
        self._reads_centre = False
        # The gradient at a bound does not vanish. Its running estimate is taken out of the slopes, and added
        # to the steps, or it would shake all other parameters for ever.
        self._gradient_at_bounds = np.zeros(cost.n_parameters)

    def has_steps_left(self) -> bool:
        return self._cost.left >= self.LEAST_EVALUATIONS

    def perturbations(self, rng: np.random.Generator) -> Iterator[tuple[float, Floats, Indices]]:
        cost = self._cost
        checkpoint = cost.spent + self._stride
        while cost.spent < checkpoint and self.has_steps_left():
            length = min(1 + self._steps // _STEPS_TO_LENGTHEN, _LONGEST_ROUND, cost.left // 2 - 1)
            self._reads_centre = self._adapts
            for signs in islice(self._signs, length):
                scheduled = self._given["c"] / (self._steps + 1) ** self._given["gamma"]
                self._c = min(scheduled or self._c, self._space.narrowest / 4)
                yield self._c, self._c * signs, _NO_SAMPLES
            self._end_round()

    def centre(self, theta: Floats, c: float) -> Floats:
        return self._space.inside(theta, c)

    def step(
        self, theta: Floats, centre: Floats, shift: Floats, c: float, up: float, down: float
    ) -> tuple[Floats, float]:
        slope = (up - down) / (2 * c)
        pressure = self._gradient_at_bounds
        if self._space.bounded:
            pressure *= centre != theta
            slope -= pressure.dot(shift) / c
        self._landscape.add_slope(slope, self._steps)
        if self._reads_centre:
            self._landscape.add_centre(up, down, self._cost(centre), self._cost(centre), c)
            self._cost.noise = math.sqrt(self._landscape.noise)
            self._reads_centre = False
        scheduled = step_size(self._steps, *self._schedule)
        self._a = scheduled or self._landscape.step_size(self._steps, c, self._reach)
        if self._space.bounded:
            theta = theta - self._a * pressure
            pressure += slope / (len(theta) + 4) / c * shift  # a least-mean-squares update
        self._steps += 1
        return theta, self._a * slope / c

    def _end_round(self) -> None:
        """Report the gains as the constants of a schedule that passes through them, and choose the next c."""
        run = self._cost.run
        given = self._given
        assert run.iterate is not None
        if run.iterate.average is None or (self._adapts and self._landscape.is_clear(self._c)):
            run.iterate.average = run.iterate.theta
        run.gains = given | {
            "a": self._a * (self._steps + given["stability"]) ** given["alpha"],
            "c": self._c * self._steps ** given["gamma"],
        }
        self._reach = self._space.reach(run.iterate.average)
        self._c = self._landscape.perturbation(
            self._steps, self._cost.n_parameters, self._a, self._c, self._reach
        )
