"""Training by a gradient that is estimated from noisy evaluations."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from slaen_sf.optimize import differences
from slaen_sf.optimize.costs import Cost
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import Trainer


@dataclass(repr=False, kw_only=True)
class MeasuredGradient(Trainer):
    """Measures the whole gradient before each step. It needs only evaluations, so a bench can run it.

    Under `minimize`, a step takes two evaluations per parameter, along the principal axes of the curvature
    that it has learnt. So narrow valleys and parameters in unlike units hardly slow it down.

    Args:
        callback, patience, progress: as for `SPSA`.

    >>> import slaen_sf as sl
    >>> valley = lambda x: (x[0] - 1) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
    >>> sl.minimize(valley, [-1, 1], MeasuredGradient(), evaluations=500).values.round(3)
    array([1., 1.])
    """

    def least_budget(self, cost: Cost) -> int:
        return differences.evaluations_per_step(cost.n_parameters)

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        assert isinstance(cost, Function)
        return differences.improve(cost)
