"""Training by the exact gradient of a noise-free cost."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
from slaen_sf.optimize import lbfgs
from slaen_sf.optimize.costs import Cost, SampledCost, Truncation
from slaen_sf.optimize.descent import Descent, diverged, step_size
from slaen_sf.optimize.exact import LEAST_EVALUATIONS, ExactCost, ExactFunction
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.loops import Algebra, StepFunction

_MODEL_STEPS = 2000
"""By default. A model converges in tens or hundreds."""
_LONGEST_STRIDE = 1000
"""Steps between two checkpoints, during which compiled code does not hear Ctrl-C."""
_NEGLIGIBLE = 1e-25
"""A fall by this share of the first cost is no progress: a cost that tends to 0 always falls by a share."""
_SETTLED, _SETTLED_NEAR_ZERO = 1e-7, 1e5
"""A restart has gained nothing if it gains under this share of the cost, plus so many negligible falls."""


@dataclass(repr=False, kw_only=True)
class Gradient(Descent):
    """Follows the exact gradient until it converges, by L-BFGS.

    Under `minimize(..., jac=True)` the cost brings its own gradient. Otherwise TensorFlow finds it, and
    compiles the whole loop.

    For a model, the cost is the exact expectation of the one that SPSA measures, over all samples at once.
    It looks inside the simulation, so it uses no shots, and no bench can run it.

    Args:
        steps: the most to take. Each evaluates the cost and its gradient once. By default 2,000 for a model,
            and as many as `minimize` allows.
        a, stability, alpha: with `a`, it takes plain gradient steps of SPSA's sizes instead of L-BFGS's.
        method: for a model. "gaussian" propagates exact moments. "fock" runs the same Program on
            Strawberry Fields' `tf` backend, which is slow and fits two or three modes.
        tolerance: for "fock", the relative error in the moments that the cutoff may cause.
        max_memory_gb: for "fock". A case that needs more is refused.
        callback, patience, progress: as for `SPSA`.

    Examples:
        >>> valley = lambda x: (x[0] - 1) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
        >>> sl.minimize(valley, [-1, 1], sl.Gradient()).status
        'converged'
    """

    steps: int | None = None
    method: str = "gaussian"
    tolerance: float = 0.01
    max_memory_gb: float = 4.0

    uses_shots: ClassVar[bool] = False
    _checks: ClassVar = Descent._checks | {
        "steps": checks.optional(checks.count),
        "method": partial(checks.one_of, options=("gaussian", "fock")),
        "tolerance": checks.positive,
        "max_memory_gb": checks.positive,
    }

    def least_budget(self, cost: Cost) -> int:
        return LEAST_EVALUATIONS if isinstance(cost, Function) else 0

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        run = cost.run
        steps = self.steps or (run.budget if isinstance(cost, Function) else _MODEL_STEPS)
        if self.a is None:
            yield from _converge(self._exact(cost, lbfgs.step, lbfgs.MOST_IDLE, lbfgs.begin, rng), steps)
            return
        run.gains = self._step_gains(0, steps)

        def begin(theta: Floats) -> _PlainState:
            return _PlainState(theta, theta, math.nan, run.step, tuple(run.gains.values()), 0)

        exact = self._exact(cost, _plain_step, math.inf, begin, rng)
        yield from _descend(exact, begin(exact.theta), steps)

    def _exact(
        self,
        cost: Cost,
        step: StepFunction,
        most_idle: float,
        begin: Callable[[Floats], Any],
        rng: np.random.Generator,
    ) -> ExactCost:
        truncation = Truncation(self.tolerance, self.max_memory_gb) if self.method == "fock" else None
        if isinstance(cost, SampledCost):
            return ExactCost.of_model(cost, step, most_idle, truncation, rng)
        if truncation:
            raise ValueError('method="fock" trains only SensorSVM and SensorPCA: leave it out')
        assert isinstance(cost, Function)
        return ExactFunction(cost, step, most_idle, begin, self.a is None, rng)


def _converge(exact: ExactCost, steps: int) -> Iterator[float]:
    """L-BFGS. Once it stalls it starts again close by, in case of a saddle, until that gains nothing."""
    run = exact.cost.run
    run.converged = False
    state = lbfgs.begin(exact.theta)
    best = math.inf
    at_last_stall = math.inf
    negligible = 0.0
    while stride := _stride(exact, steps):
        state = exact.advance(state, stride)
        if float(state.cost) < best:
            if best == math.inf:
                negligible = _NEGLIGIBLE * abs(float(state.cost))
                state = state._replace(negligible=negligible)
            best = float(state.cost)
            exact.publish(np.asarray(state.theta))
        elif best == math.inf:  # such as a root at 0, or a norm of nothing
            if run.step > 2 * lbfgs.MOST_IDLE:
                raise ValueError("the cost and its gradient must be finite around the start")
            state = lbfgs.begin(exact.nudged())
            continue
        yield best

        stalled = float(state.idle) >= lbfgs.MOST_IDLE
        if stalled and at_last_stall - best <= _SETTLED * abs(best) + _SETTLED_NEAR_ZERO * negligible:
            run.converged = exact.is_confirmed
            return
        if stalled:
            at_last_stall = best
        reviewed, must_restart = exact.review(best, stalled)
        if reviewed != best:
            best = reviewed
            yield best
        if stalled or must_restart:
            state = lbfgs.begin(exact.nudged(), negligible)


class _PlainState(NamedTuple):
    """Of plain gradient descent.

    Attributes:
        theta, cost: the last point that was evaluated, and the cost there.
        trial: where the step from there has led.
        gains: a, stability and alpha.
        idle: always 0, as plain descent never stops by itself.
    """

    theta: Array
    trial: Array
    cost: Array
    step: Array
    gains: Array
    idle: Array


def _plain_step(
    algebra: Algebra, old: _PlainState, cost: Array, gradient: Array, bounds: Sequence[Array]
) -> _PlainState:
    """theta <- theta - a_k * gradient, within the bounds."""
    gains = old.gains
    trial = old.trial - step_size(old.step, gains[0], gains[1], gains[2]) * gradient
    if bounds:
        trial = algebra.xp.minimum(algebra.xp.maximum(trial, bounds[0]), bounds[1])
    return _PlainState(old.trial, trial, cost, old.step + 1, gains, old.idle)


def _descend(exact: ExactCost, state: _PlainState, steps: int) -> Iterator[float]:
    while stride := _stride(exact, steps):
        state = exact.advance(state, stride)
        if not np.isfinite(state.trial).all() or not np.isfinite(state.cost):
            raise diverged(float(state.cost), exact.cost.run.gains["a"])
        exact.publish(np.asarray(state.theta))
        yield float(state.cost)


def _stride(exact: ExactCost, steps: int) -> int:
    """The steps to the next checkpoint. The first ones gain most, and so come one by one."""
    taken = exact.cost.run.step
    return exact.affordable(max(min(1 + taken // 4, _LONGEST_STRIDE, steps - taken), 0))
