"""Simultaneous-perturbation stochastic approximation: the paper's trainer."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats
from slaen_sf.optimize import self_tuning
from slaen_sf.optimize.costs import Cost, SampledCost
from slaen_sf.optimize.descent import Descent, diverged, step_size, update
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.trainer import CHECKPOINTS

_LEAST_BATCH = 4
_TRAVEL_PER_SQUARED_SHIFT = 6
_FORGETTING = 4.0


@dataclass(repr=False, kw_only=True)
class SPSA(Descent):
    """Each step measures the cost at two settings, theta +- c_k * (random signs), and moves along that line.

    Every gain left as None is calibrated from measurements, and reported in a model's `gains_` or a result's
    `gains`. Under `minimize`, those gains keep following the cost's noise and curvature. They act on each
    value over its scale, which is 1 unless its bounds are less than 2 apart or its start is 16 or more.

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
        if isinstance(cost, SampledCost):
            return cost.least_to_prepare + 6 * cost.price * (self.batch_size or _LEAST_BATCH)
        return self_tuning.LEAST_EVALUATIONS

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        if isinstance(cost, SampledCost):
            return self._improve_on_batches(cost, rng)
        assert isinstance(cost, Function)
        given = self._step_sizes(0, cost.left // 2) | {"c": self.c or 0, "gamma": self.gamma}
        return self_tuning.improve(cost, given, rng)

    def _improve_on_batches(self, cost: SampledCost, rng: np.random.Generator) -> Iterator[float]:
        run = cost.run
        if not run.gains:
            theta, run.gains = self._calibrate(cost, rng)
            run.memory |= {"theta": theta, "average": theta}
        end = run.step + _steps_left(cost, int(run.gains["batch_size"]))
        stride = math.ceil(end / CHECKPOINTS)
        while run.step < end:
            try:
                estimate = _advance(cost, min(run.step + stride, end), rng)
            finally:
                cost.publish(run.memory["average"])
            if not math.isfinite(estimate):
                raise diverged(estimate, run.gains["a"])
            yield estimate

    def _calibrate(self, cost: SampledCost, rng: np.random.Generator) -> tuple[Floats, dict[str, float]]:
        theta, travel = cost.prepare(cost.left - self.least_budget(cost), rng)
        batch = self.batch_size or batch_size(cost)
        steps = _steps_left(cost, batch)
        trials = 0 if self.a else min(max(steps // 20, 1), 100)
        steps -= trials
        c = (
            self.c
            or math.sqrt(travel / (_TRAVEL_PER_SQUARED_SHIFT * len(theta))) * (1 + steps / 2) ** self.gamma
        )
        halfway = c / (1 + steps / 2) ** self.gamma
        slopes = []
        for signs in self_tuning.signs(trials, len(theta), rng):
            shift, samples = cost.tangent(halfway * signs, theta), cost.draw((batch,), rng)
            up, down = cost.measure(theta + shift, samples), cost.measure(theta - shift, samples)
            slopes.append((up - down) / (2 * halfway))
        gradient = math.sqrt(len(theta) * np.mean(np.square(slopes))) if any(slopes) else 1.0
        first_step = travel / (gradient * math.sqrt(steps + 10))
        return theta, self._step_sizes(first_step, steps) | {"c": c, "gamma": self.gamma, "batch_size": batch}


def batch_size(cost: SampledCost) -> int:
    """Small batches give more directions per shot, and large ones fewer settings."""
    return int(np.clip(_steps_left(cost, 1) / (200 * cost.n_parameters), _LEAST_BATCH, 128))


def _steps_left(cost: SampledCost, batch: int) -> int:
    return cost.left // (2 * cost.price * batch)


def _advance(cost: SampledCost, stop: int, rng: np.random.Generator) -> float:
    """Take the run on to a given step, and return the cost on the way."""
    run, memory, gains, batch = cost.run, cost.run.memory, cost.run.gains, int(cost.run.gains["batch_size"])
    steps, total = np.arange(run.step, stop), 0.0
    theta, average = memory["theta"], memory["average"]
    for piece in limits.chunks(len(steps), len(theta) + batch):
        sizes = gains["c"] / (steps[piece] + 1) ** gains["gamma"]
        rates = step_size(steps[piece], gains["a"], gains["stability"], gains["alpha"]) / (2 * sizes**2)
        shifts = sizes[:, None] * self_tuning.signs(len(sizes), len(theta), rng)
        for rate, drawn, samples in zip(
            rates.tolist(), shifts, cost.draw((len(sizes), batch), rng), strict=True
        ):
            shift = cost.tangent(drawn, theta)
            up, down = cost.measure(theta + shift, samples), cost.measure(theta - shift, samples)
            theta, average = update(theta, average, shift, rate * (up - down), run.step, _FORGETTING)
            theta = cost.constrain(theta)
            memory["theta"], memory["average"], run.step = theta, average, run.step + 1
            total += up + down
    return total / (2 * len(steps))
