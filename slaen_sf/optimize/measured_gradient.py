"""Training by a gradient that is estimated from noisy evaluations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaen_sf.optimize import differences
from slaen_sf.optimize.costs import Cost, SampledCost
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import Trainer

_LEAST_GRADIENTS = 7
_NEWTON_SHARE = 0.7
_FORGETTING = 1.5
"""The average weights each step by its shots, times the shots so far to this power less 1."""


@dataclass(repr=False, kw_only=True)
class MeasuredGradient(Trainer):
    """Measures the whole gradient before each step. It needs only evaluations, so a bench can run it.

    Under `minimize`, a step takes two evaluations per parameter, along the principal axes of the curvature
    that it has learnt. So narrow valleys and parameters in unlike units hardly slow it down.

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
        return differences.evaluations_per_step(cost.n_parameters)

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        if isinstance(cost, SampledCost):
            return self._improve_on_batches(cost, rng)
        assert isinstance(cost, Function)
        return differences.improve(cost)

    def _improve_on_batches(self, cost: SampledCost, rng: np.random.Generator) -> Iterator[float]:
        """Batches grow, in place of steps that shrink, which saves settings."""
        run, memory = cost.run, cost.run.memory
        if "theta" not in memory:
            theta = cost.prepare_gradient(cost.left - self.least_budget(cost), rng)
            memory |= {"theta": theta, "average": theta}
            cost.publish(theta)
        while cost.left >= cost.price_of_gradient:
            readings = math.ceil(max(cost.n_parameters / 7, 3) * (1 + run.step / 30) ** 2)
            before = cost.spent
            step, estimate = cost.newton_step(memory["theta"], readings, rng)
            memory["theta"] = cost.constrain(memory["theta"] + _NEWTON_SHARE * step)
            weight = min(_FORGETTING * (1 - before / cost.spent), 1)
            memory["average"] = memory["average"] + weight * (memory["theta"] - memory["average"])
            run.step += 1
            cost.publish(memory["average"])
            yield estimate
