"""Training by Newton steps on a gradient that is measured in full before each."""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.optimize.costs import Cost, Iterate, SampledCost
from slaen_sf.optimize.differences import DifferenceNewton, evaluations_per_step
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.restarts import with_restarts
from slaen_sf.optimize.trainer import Trainer

_LEAST_GRADIENTS = 7
"""For a model: five to prepare, and two to train."""
_NEWTON_SHARE = 0.7
"""Of a model's Newton step, as its curvature is uncertain."""
_FORGETTING = 1.5
"""The average weights each step by its shots, times the shots so far to this power less 1."""
_PARAMETERS_PER_READING, _LEAST_READINGS, _STEPS_TO_QUADRUPLE = 7, 3, 30
"""A model's first batch has a sample for every 7 parameters, and step k has (1 + k / 30)^2 times as many."""


@dataclass(repr=False, kw_only=True)
class MeasuredGradient(Trainer):
    """Measures the whole gradient before each step. It needs only evaluations, so a bench can run it.

    Under `minimize`, a step takes two evaluations per parameter, along the principal axes of the curvature
    that it has learnt. So narrow valleys hardly slow it down.

    For a model it reads one row of weights per shot, so one squeezer is enough, and it needs no description
    of the noise. A shot along the present weights picks the samples that bear on the gradient, and only
    those are read in full.

    Args:
        callback, patience, progress: as for `SPSA`.

    Examples:
        >>> valley = lambda x: (x[0] - 1) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
        >>> sl.minimize(valley, [-1, 1], sl.MeasuredGradient(), evaluations=500).values.round(3)
        array([1., 1.])
    """

    def least_budget(self, cost: Cost) -> int:
        if isinstance(cost, SampledCost):
            return _LEAST_GRADIENTS * cost.price_of_gradient
        limits.enforce(
            "the number of parameters for MeasuredGradient",
            cost.n_parameters,
            limits.MAX_MEASURED_DIALS,
            "train by SPSA, or by Gradient",
        )
        return evaluations_per_step(cost.n_parameters)

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        if isinstance(cost, Function):
            least = self.least_budget(cost)
            yield from with_restarts(cost, lambda: _descend(cost, DifferenceNewton(cost)), least, rng)
            return
        assert isinstance(cost, SampledCost)
        if cost.run.iterate is None:
            theta = cost.prepare_gradient(cost.left - self.least_budget(cost), rng)
            cost.run.iterate = Iterate(theta, theta)
            cost.publish(theta)
        yield from _descend(cost, _BatchNewton(cost, cost.run.iterate, rng))


class _Newton(Protocol):
    """A way to measure a gradient and step against it. It needs `price` of the budget to be left."""

    price: int

    @property
    def average(self) -> Floats:
        """The result so far."""

    def step(self) -> float:
        """Take one step, and return an estimate of the cost."""


def _descend(cost: Cost, newton: _Newton) -> Generator[float]:
    while cost.left >= newton.price:
        estimate = newton.step()
        cost.run.step += 1
        cost.publish(newton.average)
        yield estimate


class _BatchNewton:
    """A model measures its own Newton step. Batches grow where steps might shrink, to save settings."""

    def __init__(self, cost: SampledCost, iterate: Iterate, rng: np.random.Generator) -> None:
        self._cost = cost
        self._iterate = iterate
        self._rng = rng
        self.price = cost.price_of_gradient

    @property
    def average(self) -> Floats:
        assert self._iterate.average is not None
        return self._iterate.average

    def step(self) -> float:
        cost = self._cost
        iterate = self._iterate
        first_batch = max(cost.n_parameters / _PARAMETERS_PER_READING, _LEAST_READINGS)
        readings = math.ceil(first_batch * (1 + cost.run.step / _STEPS_TO_QUADRUPLE) ** 2)
        spent_before = cost.spent
        step, estimate = cost.newton_step(iterate.theta, readings, self._rng)
        iterate.theta = cost.constrain(iterate.theta + _NEWTON_SHARE * step)
        weight = min(_FORGETTING * (1 - spent_before / cost.spent), 1)
        iterate.average = self.average + weight * (iterate.theta - self.average)
        return estimate
