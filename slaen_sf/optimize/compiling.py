"""Runs a loop over an exact cost in the fastest way that gives the right result: XLA, a graph, or eagerly."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, tensorflow
from slaen_sf.optimize.costs import Exact

type Evaluate = Callable[[Array], tuple[Array, Array]]
type Step = Callable[[Any, Evaluate, list[Array]], Any]
"""From a state, the cost with its gradient, and the bounds, to the next state. That has a field `idle`."""

CHECK_EVALUATIONS = 3
_COMPILED: dict[Hashable, Callable[..., Any]] = {}
_MOST_COMPILED = 16


class Loop:
    """Takes `steps` steps from a state, or fewer if it has been idle for `most_idle`."""

    def __init__(self, step: Step, exact: Exact, most_idle: float) -> None:
        self._exact = exact
        self._arguments = [list(map(as_tensor, part)) for part in (exact.constants, exact.bounds or ())]
        self._eager = partial(_loop, step, exact.function, most_idle)
        self._run: Callable[..., Any] = self._eager
        if exact.compiles:
            shapes = tuple(np.shape(part) for part in (exact.start, *exact.constants))
            self._run = _compiled(self._eager, None if exact.key is None else (step, exact.key, shapes))

    def __call__(self, state: Any, steps: int) -> tuple[Any, int]:
        state = type(state)(*(part if is_tensor(part) else as_tensor(part) for part in state))
        state, taken = self._run(state, np.float64(steps), *self._arguments)
        return state, int(taken)

    def choose(self, state: Any, near: Floats, far: Floats) -> int:
        """Try a user's cost at `state`, whose trial is `near`. Returns the evaluations that this took.

        Tracing freezes whatever Python computes, so a compiled cost must agree with the eager one.
        """
        tf = tensorflow()
        value, gradient = (part.numpy() for part in _evaluate(self._exact.function, [], as_tensor(near)))
        if not np.isfinite(value) or not np.isfinite(gradient).all():
            raise ValueError(
                f"the cost and its gradient must be finite around the start, got a cost of {value} "
                f"and a gradient of length {np.linalg.norm(gradient)}"
            )
        for jit_compile in True, False:
            self._run = tf.function(self._eager, jit_compile=jit_compile, autograph=False)
            try:
                again = float(self(state, 1)[0].cost)
            except Exception:  # whatever this cost does that the compiler does not, it has run eagerly
                continue
            break
        else:
            self._run, jit_compile = self._eager, False
            again = float(self(state, 1)[0].cost)
        if not abs(again - value) <= 1e-6 * abs(value) + 1e-9 * np.linalg.norm(gradient):
            raise ValueError(
                f"Gradient needs an exact cost, but the same values gave {value:.8g} and then {again:.8g}: "
                "train a noisy cost by SPSA or MeasuredGradient"
            )
        if jit_compile:
            return 2
        # Outside XLA, a part of the cost can pass through NumPy, which hides it from the gradient.
        there, slope = (part.numpy() for part in _evaluate(self._exact.function, [], as_tensor(far)))
        terms = (gradient + slope) / 2 * (far - near)
        if not abs(there - value - terms.sum()) <= 1e-3 * np.linalg.norm(terms) + 1e-12 * abs(value):
            raise _lost_gradient()
        return 3


def _compiled(loop: Callable[..., Any], key: Hashable | None) -> Callable[..., Any]:
    """Tracing takes seconds, so equal costs share one compiled loop."""
    compiled = _COMPILED.get(key) or tensorflow().function(loop, jit_compile=True, autograph=False)
    if key is not None:
        _COMPILED[key] = compiled
        if len(_COMPILED) > _MOST_COMPILED:
            del _COMPILED[next(iter(_COMPILED))]
    return compiled


def _loop(
    step: Step,
    function: Callable[..., Array],
    most_idle: float,
    state: Any,
    steps: Array,
    constants: list[Array],
    bounds: list[Array],
) -> tuple[Any, Array]:
    evaluate = partial(_evaluate, function, constants)
    return tensorflow().while_loop(
        lambda state, taken: (taken < steps) & (state.idle < most_idle),
        lambda state, taken: (step(state, evaluate, bounds), taken + 1),
        (state, as_tensor(0.0)),
    )


def _evaluate(function: Callable[..., Array], constants: list[Array], theta: Array) -> tuple[Array, Array]:
    tf = tensorflow()
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(theta)
        cost = function(theta, *constants)
    if (gradient := tape.gradient(cost, theta)) is None:
        raise _lost_gradient()
    return cost, tf.ensure_shape(tf.convert_to_tensor(gradient), theta.shape)


def _lost_gradient() -> ValueError:
    return ValueError(
        "TensorFlow's gradient misses a part of the cost, as it does when a value passes through NumPy or "
        "float(): use TensorFlow's operations throughout, or train by MeasuredGradient or SPSA"
    )
