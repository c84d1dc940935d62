"""Training by TensorFlow's gradient of an exact cost."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, tensorflow
from slaen_sf.optimize import quasi_newton
from slaen_sf.optimize.compiling import CHECK_EVALUATIONS, Evaluate, Loop
from slaen_sf.optimize.costs import Cost, Exact, Truncation
from slaen_sf.optimize.descent import Descent, diverged, step_size
from slaen_sf.optimize.function import Function

_MODEL_STEPS = 2000
_LONGEST_STRIDE = 1000


@dataclass(repr=False, kw_only=True)
class Gradient(Descent):
    """Follows the exact gradient until it converges, by L-BFGS in a compiled loop. It needs TensorFlow.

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
        return CHECK_EVALUATIONS + 1 if isinstance(cost, Function) else 0

    def improve(self, cost: Cost, rng: np.random.Generator) -> Iterator[float]:
        truncation = Truncation(self.tolerance, self.max_memory_gb) if self.method == "fock" else None
        exact = cost.exact(truncation, rng)
        steps = self.steps or (cost.run.budget if isinstance(cost, Function) else _MODEL_STEPS)
        yield from (self._descend if self.a else _converge)(cost, exact, steps, rng)

    def _descend(self, cost: Cost, exact: Exact, steps: int, rng: np.random.Generator) -> Iterator[float]:
        run, loop = cost.run, Loop(_plain_step, exact, math.inf)
        run.gains = self._step_sizes(0, steps)

        def begin(theta: Floats) -> _Plain:
            return _Plain(theta, theta, np.nan, run.step, list(run.gains.values()), 0)

        _choose(loop, cost, exact, begin, rng)
        state = begin(exact.start)
        while stride := _stride(cost, steps):
            state = _advance(loop, cost, state, stride)
            if not np.isfinite(state.trial.numpy()).all() or not np.isfinite(state.cost):
                raise diverged(float(state.cost), run.gains["a"])
            _publish(cost, state)
            yield float(state.cost)


def _converge(cost: Cost, exact: Exact, steps: int, rng: np.random.Generator) -> Iterator[float]:
    """Once progress stops, start again close by, in case that was a saddle, until this gains nothing."""
    run, loop = cost.run, Loop(quasi_newton.advance, exact, quasi_newton.MOST_IDLE)
    _choose(loop, cost, exact, quasi_newton.begin, rng)
    run.memory.pop("converged", None)
    state, best, settled, negligible = quasi_newton.begin(exact.start), math.inf, math.inf, 0.0
    while stride := _stride(cost, steps):
        state = _advance(loop, cost, state, stride)
        if float(state.cost) < best:
            if best == math.inf:  # a cost that falls to 0 never stops falling in relative terms
                negligible = 1e-25 * abs(float(state.cost))
                state = state._replace(negligible=negligible)
            best = float(state.cost)
            _publish(cost, state)
        elif best == math.inf:  # such as a root at 0, or a norm of nothing
            if run.step > 2 * quasi_newton.MOST_IDLE:
                raise ValueError("the cost and its gradient must be finite around the start")
            state = quasi_newton.begin(_nudged(exact.start, exact, rng))
            continue
        yield best
        if float(state.idle) >= quasi_newton.MOST_IDLE:
            if settled - best <= 1e-7 * abs(best) + 1e5 * negligible:
                run.memory["converged"] = np.ones(())
                return
            settled = best
            state = quasi_newton.begin(_nudged(run.memory["theta"], exact, rng), negligible)


class _Plain(NamedTuple):
    theta: Array
    trial: Array
    cost: Array
    """At `theta`, from which the step to `trial` has been taken."""
    step: Array
    gains: Array
    idle: Array


def _plain_step(old: _Plain, evaluate: Evaluate, bounds: list[Array]) -> _Plain:
    tf = tensorflow()
    cost, gradient = evaluate(old.trial)
    trial = old.trial - step_size(old.step, *tf.unstack(old.gains)) * gradient
    trial = tf.clip_by_value(trial, *bounds) if bounds else trial
    return old._replace(theta=old.trial, trial=trial, cost=cost, step=old.step + 1)


def _choose(loop: Loop, cost: Cost, exact: Exact, begin: Any, rng: np.random.Generator) -> None:
    if exact.compiles is None:
        near = _nudged(exact.start, exact, rng)
        cost.charge(loop.choose(begin(near), near, _nudged(near, exact, rng, 1e-5)))


def _stride(cost: Cost, steps: int) -> int:
    """The steps to the next checkpoint. The first ones gain most, and so come one by one."""
    return cost.grant(max(min(1 + cost.run.step // 4, _LONGEST_STRIDE, steps - cost.run.step), 0))


def _advance(loop: Loop, cost: Cost, state: Any, stride: int) -> Any:
    state, taken = loop(state, stride)
    cost.charge(taken)
    cost.run.step += taken
    return state


def _publish(cost: Cost, state: Any) -> None:
    cost.run.memory["theta"] = state.theta.numpy()
    cost.publish(cost.run.memory["theta"])


def _nudged(theta: Floats, exact: Exact, rng: np.random.Generator, size: float = 1e-3) -> Floats:
    shift = size * rng.standard_normal(len(theta))
    if exact.bounds is None:
        return theta + shift
    return np.where(np.clip(theta + shift, *exact.bounds) == theta + shift, theta + shift, theta - shift)
