"""Repeats a step of `Gradient` on a noise-free cost, in NumPy or in TensorFlow.

A step is a function without branches, written once on an `Algebra`. So the same step runs in a Python loop
around a cost that brings its own gradient, and in a loop that XLA compiles together with a cost on tensors.
"""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, as_tensor, is_tensor, tensorflow
from slaen_sf.optimize.costs import TensorCost


class Algebra(NamedTuple):
    """The operations of a step, where NumPy and TensorFlow spell them differently.

    Attributes:
        xp: the library, for the names that both share.
        choose: `choose(condition, a, b)` on one condition, where `xp.where` has one for each entry.
        least, greatest: of two numbers.
        dot: of two vectors, or of each row of a matrix with a vector.
        combine: `combine(weights, rows)` is the weighted sum of a matrix's rows.
    """

    xp: Any
    choose: Callable[[Array, Array, Array], Array]
    least: Callable[[Array, Array], Array]
    greatest: Callable[[Array, Array], Array]
    dot: Callable[[Array, Array], Array]
    combine: Callable[[Array, Array], Array]


type StepFunction = Callable[[Algebra, Any, Array, Array, Sequence[Array]], Any]
"""`step(algebra, state, cost, gradient, bounds)` gives the next state, from the cost at the state's `trial`.

A state is a named tuple of floats and arrays, with the fields `trial` and `idle`. Bounds are a pair or empty.
"""

_NUMPY = Algebra(np, lambda condition, a, b: a if condition else b, min, max, np.ndarray.dot, operator.matmul)

_COMPILED: dict[Hashable, Callable[..., Any]] = {}
"""Tracing takes seconds and a model's training milliseconds, so equal costs share one compiled loop."""
_MOST_COMPILED = 16


class Loop(ABC):
    """Calling it takes `steps` steps from a state, or fewer once the state's `idle` reaches `most_idle`.

    Attributes:
        bounds: on theta. They may be replaced between calls.
    """

    bounds: Sequence[Floats] = ()

    @abstractmethod
    def __call__(self, state: Any, steps: int) -> tuple[Any, int]:
        """The new state, and the steps that were taken. Each evaluates the cost and its gradient once."""


class NumpyLoop(Loop):
    def __init__(
        self,
        step: StepFunction,
        value_and_gradient: Callable[[Floats], tuple[float, Floats]],
        most_idle: float,
    ) -> None:
        self._step = np.errstate(all="ignore")(step)  # a step also computes the branches that it discards
        self._value_and_gradient = value_and_gradient
        self._most_idle = most_idle

    def __call__(self, state: Any, steps: int) -> tuple[Any, int]:
        for taken in range(steps):
            if state.idle >= self._most_idle:
                return state, taken
            cost, gradient = self._value_and_gradient(state.trial)
            state = self._step(_NUMPY, state, cost, gradient, self.bounds)
        return state, steps


class TensorLoop(Loop):
    """It runs eagerly, unless the cost is known to compile or `compile` is called.

    Attributes:
        constants: the cost's further arguments. They may be replaced between calls.
    """

    def __init__(self, step: StepFunction, cost: TensorCost, most_idle: float) -> None:
        self.constants = [as_tensor(constant) for constant in cost.constants]
        self._eager = partial(_while_loop, step, cost.function, most_idle)
        self._run: Callable[..., Any] = self._eager
        if cost.compiles:
            shapes = tuple(np.shape(part) for part in (cost.start, *cost.constants))
            self._run = _compiled(self._eager, None if cost.key is None else (step, cost.key, shapes))

    def __call__(self, state: Any, steps: int) -> tuple[Any, int]:
        bounds = [as_tensor(bound) for bound in self.bounds]
        state, taken = self._run(as_tensors(state), np.float64(steps), self.constants, bounds)
        return state, int(taken)

    def compile(self, state: Any) -> tuple[Any, bool]:
        """Take one step in the fastest way that the cost allows, and keep to it: XLA, a graph, or eagerly.

        Returns:
            The new state, and whether XLA compiled the loop.
        """
        for by_xla in True, False:
            self._run = tensorflow().function(self._eager, jit_compile=by_xla, autograph=False)
            try:
                return self(state, 1)[0], by_xla
            except Exception:  # whatever this cost does that the compiler does not, it can do eagerly
                continue
        self._run = self._eager
        return self(state, 1)[0], False


def as_tensors(state: Any) -> Any:
    return type(state)(*(part if is_tensor(part) else as_tensor(part) for part in state))


def differentiate(
    function: Callable[..., Array], constants: list[Array], theta: Array
) -> tuple[Array, Array]:
    """A cost on tensors at theta, and its gradient."""
    tf = tensorflow()
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(theta)
        cost = function(theta, *constants)
    gradient = tape.gradient(cost, theta)
    if gradient is None:
        raise lost_gradient()
    return cost, tf.ensure_shape(tf.convert_to_tensor(gradient), theta.shape)


def lost_gradient() -> ValueError:
    return ValueError(
        "TensorFlow's gradient misses a part of the cost, as it does when a value passes through NumPy or "
        "float(): use TensorFlow's operations throughout, or train by MeasuredGradient or SPSA"
    )


def _compiled(loop: Callable[..., Any], key: Hashable | None) -> Callable[..., Any]:
    compiled = _COMPILED.get(key) or tensorflow().function(loop, jit_compile=True, autograph=False)
    if key is not None:
        _COMPILED[key] = compiled
        if len(_COMPILED) > _MOST_COMPILED:
            del _COMPILED[next(iter(_COMPILED))]
    return compiled


def _while_loop(
    step: StepFunction,
    function: Callable[..., Array],
    most_idle: float,
    state: Any,
    steps: Array,
    constants: list[Array],
    bounds: list[Array],
) -> tuple[Any, Array]:
    tf = tensorflow()

    def dot(a: Array, b: Array) -> Array:
        is_wide = len(a.shape) == 2 and a.shape[0] != a.shape[1]  # small sums are quicker fused by XLA
        return tf.linalg.matvec(a, b) if is_wide else tf.reduce_sum(a * b, -1)

    def combine(weights: Array, rows: Array) -> Array:
        if rows.shape[0] != rows.shape[1]:
            return tf.linalg.matvec(rows, weights, transpose_a=True)
        return tf.reduce_sum(weights[:, None] * rows, 0)

    algebra = Algebra(tf, tf.where, tf.minimum, tf.maximum, dot, combine)

    def goes_on(state: Any, taken: Array) -> Array:
        return (taken < steps) & (state.idle < most_idle)

    def advance(state: Any, taken: Array) -> tuple[Any, Array]:
        cost, gradient = differentiate(function, constants, state.trial)
        return step(algebra, state, cost, gradient, bounds), taken + 1

    return tf.while_loop(goes_on, advance, (state, as_tensor(0.0)))
