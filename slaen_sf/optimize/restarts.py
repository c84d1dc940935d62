"""When the training of a measured function is broken off, to go on with other scales.

Most dials are angles or squeezing, and a survey of their scales would only take from their budget. So one is
made first only on a sign of other units, and later if the training stalls. By then dials show that had no
effect at the start. A training that strays to where the cost cannot be computed goes on with smaller scales.
"""

import math
from collections.abc import Callable, Generator, Iterator

import numpy as np

from slaen_sf.optimize.function import Function
from slaen_sf.optimize.scales import AMPLE, LEAST_PER_DIAL, Surveyor

_FIRST_SHARE = 0.75
"""Of the budget, the most for a first survey. Without its scale, a dial gains nothing from the rest."""
_EARLIEST, _DUE, _LATEST = 0.15, 0.4, 0.7
"""Shares of the budget. A stall between the first and the last calls for a survey. With an ample budget, one
is due in any case."""
_TO_FIND_ONE = 30
"""Evaluations for one dial in other units. A later survey must afford them within a quarter of the budget."""
_AMPLE_IF_CLEAR = 50
"""Evaluations per dial that are ample if the cost is far above its noise, as a survey is then quick."""
_STALLED = 5e-3
"""A training has stalled if its last third gains under this share of all its gain, noise included."""
_FEWEST_FOR_NO_GAIN = 12
"""Checkpoints in each third, to tell that a training has gained nothing at all."""
_NUDGE = 0.02
"""A training begins this far from the start, as at a maximum or a saddle all differences may vanish."""
_RETREAT, _MOST_RETREATS = 4, 5
"""Each failure of the cost divides the scales by 4. More than five mean that the minimum lies at the edge."""


def with_restarts(
    cost: Function, train: Callable[[], Generator[float]], least: int, rng: np.random.Generator
) -> Iterator[float]:
    """The checkpoints of `train()`, which is called again whenever a scale changes.

    Args:
        train: goes on from the published theta, and needs `least` evaluations.
    """
    budget = cost.run.budget
    surveyor = Surveyor(cost, cost, rng, exact=False)
    has_other_units = surveyor.has_cause() and surveyor.survey(int(_FIRST_SHARE * cost.left))
    if not cost.spent and cost.left > least:
        cost(cost.theta)  # for the result to be held against
    cost.publish(cost.theta + _NUDGE * rng.standard_normal(cost.n_parameters))

    checkpoints = _retreating(cost, train)
    estimates: list[float] = []
    is_affordable = budget // 4 >= LEAST_PER_DIAL * cost.n_parameters + _TO_FIND_ONE
    earliest = _EARLIEST * budget if is_affordable else math.inf
    is_ample = budget >= (_AMPLE_IF_CLEAR if surveyor.is_clear else AMPLE) * cost.n_parameters
    due = _DUE * budget if has_other_units or is_ample else math.inf
    while (estimate := next(checkpoints, None)) is not None:
        yield estimate
        estimates.append(estimate)
        if surveyor.reader.first_value is None:
            surveyor.reader.first_value = estimate
        if earliest <= cost.spent <= _LATEST * budget and (cost.spent >= due or _has_stalled(estimates)):
            earliest = math.inf
            evaluations = cost.left // 2 if has_other_units else min(cost.left // 2, budget // 4)
            if surveyor.survey(evaluations, keep_steps=False):
                has_other_units = True
                checkpoints.close()
                checkpoints = _retreating(cost, train)
                estimates.clear()
                earliest = cost.spent + _EARLIEST * budget
                due = min(due, _DUE * budget)


def _retreating(cost: Function, train: Callable[[], Generator[float]]) -> Generator[float]:
    """The checkpoints of `train()`. If it leaves the cost's range, it goes on from the lowest reading."""
    for retreat in range(_MOST_RETREATS + 1):
        try:
            yield from train()
            return
        except ValueError, ArithmeticError:
            lowest = cost.lowest.point / cost.space.scale
            if retreat == _MOST_RETREATS or not cost.is_out_of_range(cost.last_tried, lowest):
                raise
        cost.publish(cost.space.rescale(np.full(cost.n_parameters, 1 / _RETREAT), lowest))


def _has_stalled(estimates: list[float]) -> bool:
    """Whether the last third of the checkpoints is hardly lower than the third before."""
    third = len(estimates) // 3
    if third < 2:
        return False
    before = np.array(estimates[-2 * third : -third])
    last = np.array(estimates[-third:])
    by_chance = float(np.std(np.diff(last))) / math.sqrt(third)
    whole_gain = np.mean(estimates[: max(third // 4, 1)]) - last.mean()
    never_gained = third >= _FEWEST_FOR_NO_GAIN and np.mean(estimates[:third]) - last.mean() <= 0
    return bool(never_gained or abs(before.mean() - last.mean()) + by_chance <= _STALLED * whole_gain)
