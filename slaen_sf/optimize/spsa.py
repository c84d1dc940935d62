"""Simultaneous-perturbation stochastic approximation (Spall, IEEE Trans. Autom. Control 37, 332, 1992).

Step k draws a vector d of random signs, and measures the slope of the cost f along it:

    slope = (f(theta + c_k d) - f(theta - c_k d)) / (2 c_k)
    theta <- theta - a_k * slope * d

On average that is a step against the gradient. The result is a running average of theta, in which the noise
of the steps cancels (Polyak and Juditsky, SIAM J. Control Optim. 30, 838, 1992). The gains a_k and c_k come
from a `GainPolicy`.
"""

import math
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.jit import kernel
from slaen_sf.optimize.costs import Cost, Iterate
from slaen_sf.optimize.descent import Descent, diverged
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.restarts import with_restarts
from slaen_sf.optimize.spsa_gains import AdaptiveGains, GainPolicy, ScheduledGains, random_signs, steps_left

_LEAST_BATCH, _LARGEST_BATCH = 4, 128
_STEPS_PER_PARAMETER = 200
"""A model's batches grow once its budget allows more steps than these."""
_LEAST_STEPS = 3
"""For a model: one to calibrate `a`, and two to train."""
_STEPS_PER_TRIAL, _MOST_TRIALS = 20, 100
"""One step in 20 only measures the slopes at the start, to calibrate `a`."""
_TRAVEL_PER_SQUARED_SHIFT = 6
"""Halfway through a model's training, its perturbations have the length sqrt(travel / 6)."""


@dataclass(repr=False, kw_only=True)
class SPSA(Descent):
    """Each step measures the cost at two settings, theta +- c_k * (random signs), and moves along that line.

    Every gain left as None is calibrated from measurements, and reported in a model's `gains_` or a result's
    `gains`. Under `minimize`, those gains keep following the cost's noise and curvature. They act on each
    value over its scale, which is measured too. If `a` or `c` is given, that scale is instead 1, unless the
    value's bounds are less than 2 apart or its start is 16 or more.

    Args:
        a, stability, alpha: step k has the size a / (k + 1 + stability)^alpha.
        c, gamma: step k perturbs each parameter by c / (k + 1)^gamma.
        batch_size: samples per step, for a model.
        callback: called with each checkpoint, a row of the history. If it returns True, training stops.
        patience: stop after this many checkpoints in a row that do not lower the cost.
        progress: show a progress bar once training has taken a few seconds.

    Examples:
        >>> sl.minimize(lambda x: (x[0] - 1) ** 2 + x[1] ** 2, [0, 1], sl.SPSA(), random_state=0).cost < 1e-6
        True
    """

    c: float | None = None
    gamma: float = 0.101
    batch_size: int | None = None

    _checks: ClassVar = Descent._checks | {
        "c": checks.optional(checks.positive),
        "gamma": checks.non_negative,
        "batch_size": checks.optional(partial(checks.count, least=2)),
    }

    def least_budget(self, cost: Cost) -> int:
        if isinstance(cost, Function):
            return AdaptiveGains.LEAST_EVALUATIONS
        return cost.least_to_prepare + 2 * _LEAST_STEPS * cost.price(self.batch_size or _LEAST_BATCH)

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        if not isinstance(cost, Function):
            if not cost.run.gains:
                self._calibrate(cost, rng)
            yield from _descend(cost, ScheduledGains(cost), rng)
        elif self.a or self.c:
            yield from self._descend_adaptively(cost, rng)
        else:
            train = partial(self._descend_adaptively, cost, rng)
            yield from with_restarts(cost, train, self.least_budget(cost), rng)

    def _descend_adaptively(self, cost: Function, rng: np.random.Generator) -> Generator[float]:
        given = self._step_gains(0, cost.left // 2) | {"c": self.c or 0, "gamma": self.gamma}
        cost.run.iterate = Iterate(cost.theta, cost.theta)
        return _descend(cost, AdaptiveGains(cost, given, rng), rng)

    def _calibrate(self, cost: Cost, rng: np.random.Generator) -> None:
        """Set a model's first theta, and gains with which its steps, added as a random walk, span the way."""
        theta, travel = cost.prepare(cost.left - self.least_budget(cost), rng)
        batch = self.batch_size or batch_size(cost)
        steps = steps_left(cost, batch)
        trials = 0 if self.a else min(max(steps // _STEPS_PER_TRIAL, 1), _MOST_TRIALS)
        steps -= trials

        decay = (1 + steps / 2) ** self.gamma
        c = self.c or math.sqrt(travel / (_TRAVEL_PER_SQUARED_SHIFT * len(theta))) * decay
        c_halfway = c / decay
        slopes = []
        for signs in random_signs(trials, len(theta), rng):
            shift = cost.tangent(c_halfway * signs, theta)
            samples = cost.draw((batch,), rng)
            up = cost.measure(theta + shift, samples)
            down = cost.measure(theta - shift, samples)
            slopes.append((up - down) / (2 * c_halfway))
        gradient_length = math.sqrt(len(theta) * np.mean(np.square(slopes))) if any(slopes) else 1.0
        first_step = travel / (gradient_length * math.sqrt(steps + 10))

        cost.run.iterate = Iterate(theta, theta)
        cost.run.gains = self._step_gains(first_step, steps) | {
            "c": c,
            "gamma": self.gamma,
            "batch_size": batch,
        }


def batch_size(cost: Cost) -> int:
    """Samples per step. Small batches give more directions per shot, and large ones fewer settings."""
    affordable = steps_left(cost, 1) / (_STEPS_PER_PARAMETER * cost.n_parameters)
    return int(np.clip(affordable, _LEAST_BATCH, _LARGEST_BATCH))


def _descend(cost: Cost, policy: GainPolicy, rng: np.random.Generator) -> Generator[float]:
    """Take steps from the run's iterate. Each checkpoint yields the mean of the readings since the last."""
    run = cost.run
    iterate = run.iterate
    assert iterate is not None
    assert iterate.average is not None
    while policy.has_steps_left():
        total = 0.0
        first_step = run.step
        try:
            for c, drawn, samples in policy.perturbations(rng):
                centre = policy.centre(iterate.theta, c)
                shift = cost.tangent(drawn, centre)
                up = cost.measure(centre + shift, samples)
                down = cost.measure(centre - shift, samples)
                theta, multiple = policy.step(iterate.theta, centre, shift, c, up, down)
                theta, iterate.average = _move(
                    theta, iterate.average, shift, multiple, run.step, policy.forgetting
                )
                iterate.theta = cost.constrain(theta)
                run.step += 1
                total += up + down
        finally:
            cost.publish(iterate.average)
        estimate = total / (2 * (run.step - first_step))
        if not math.isfinite(estimate):
            raise diverged(estimate, run.gains["a"])
        yield estimate


@kernel
def _move(
    theta: Floats, average: Floats, shift: Floats, multiple: float, step: int, forgetting: float
) -> tuple[Floats, Floats]:
    """theta less a multiple of the shift, and the new average.

    The average weights step k by about k^(forgetting - 1), so it forgets the start without knowing the end.
    """
    theta = theta - multiple * shift
    return theta, average + forgetting / (step + forgetting) * (theta - average)
