"""Training by TensorFlow gradients of the simulation."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, as_tensor, tensorflow
from slaen_sf.backends.fock_moments import quiet_casts
from slaen_sf.sensing.training.descent import Advance, Descent, update
from slaen_sf.sensing.training.differentiable import Simulation, exact_moments, truncated_moments
from slaen_sf.sensing.training.tasks import Task

_COMPILED: dict[tuple[Any, ...], Callable[..., Any]] = {}
_MOST_COMPILED = 16


@dataclass(repr=False, kw_only=True)
class Gradient(Descent):
    """Descends the exact expectation of the cost that SPSA measures, over all samples at once.

    Unlike the other trainers it looks inside the simulation, so it uses no shots, and no bench can run it.

    Args:
        steps: how many to take.
        method: "gaussian" propagates exact moments in a compiled loop. "fock" runs the same Program on
            Strawberry Fields' `tf` backend, which is slow and fits two or three modes.
        tolerance: for "fock", the relative error in the moments that the cutoff may cause.
        max_memory_gb: for "fock". A case that needs more is refused.
        a, stability, alpha, callback, patience, progress: as for `SPSA`.
    """

    steps: int = 2000
    method: str = "gaussian"
    tolerance: float = 0.01
    max_memory_gb: float = 4.0

    uses_shots: ClassVar[bool] = False
    _checks: ClassVar = Descent._checks | {
        "steps": checks.count,
        "method": partial(checks.one_of, options=("gaussian", "fock")),
        "tolerance": checks.positive,
        "max_memory_gb": checks.positive,
    }

    def least_shots(self, task: Task) -> int:
        return 0

    def _calibrate(self, task: Task, rng: np.random.Generator) -> tuple[Floats, dict[str, float]]:
        simulation = Simulation.of(task.bench)
        if self.method == "fock":
            truncated_moments(simulation, self.tolerance, self.max_memory_gb)  # refuses at once
        theta = task.run.memory["theta"] = task.start(simulation.survey, rng)
        return theta, self._step_sizes(task.exact_step(simulation.mean), self.steps)

    def _steps_left(self, task: Task) -> int:
        return self.steps - task.run.step

    def _stepper(self, task: Task, rng: np.random.Generator) -> Advance:
        run, simulation = task.run, Simulation.of(task.bench)
        gains = [run.gains[name] for name in ("a", "stability", "alpha")]
        gains, data, basis, *constants = map(
            as_tensor, (gains, simulation.data, simulation.basis, *task.constants())
        )
        loop = self._loop(type(task), simulation)

        def advance(stop: int) -> float:
            state = map(as_tensor, (run.memory["theta"], run.memory["average"], run.step, stop))
            theta, average, cost = (value.numpy() for value in loop(*state, gains, data, basis, constants))
            run.memory["theta"], run.memory["average"], run.step = theta, average, stop
            return float(cost) if np.isfinite(theta).all() else math.nan

        return advance

    def _loop(self, kind: type[Task], simulation: Simulation) -> Callable[..., Any]:
        if self.method == "fock":
            moments = truncated_moments(simulation, self.tolerance, self.max_memory_gb)
            return quiet_casts()(partial(_descend, kind, moments))
        return _compiled(kind, simulation)


def _compiled(kind: type[Task], simulation: Simulation) -> Callable[..., Any]:
    """Tracing takes seconds, so fits on equal networks share one compiled loop."""
    key = kind, *simulation.identity()
    if key not in _COMPILED:
        if len(_COMPILED) >= _MOST_COMPILED:
            del _COMPILED[next(iter(_COMPILED))]
        loop = partial(_descend, kind, exact_moments(simulation))
        _COMPILED[key] = tensorflow().function(loop, jit_compile=True, autograph=False)
    return _COMPILED[key]


def _descend(
    kind: type[Task],
    moments: Callable[[Array, Array], tuple[Array, Array]],
    theta: Array,
    average: Array,
    start: Array,
    stop: Array,
    gains: Array,
    data: Array,
    basis: Array,
    constants: list[Array],
) -> tuple[Array, Array, Array]:
    tf = tensorflow()

    def sensed(weights: Array) -> tuple[Array, Array]:
        return moments(
            tf.linalg.matvec(basis, weights, transpose_a=True) if basis.shape[0] else weights, data
        )

    def step(k: Array, theta: Array, average: Array, _: Array) -> tuple[Array, ...]:
        with tf.GradientTape() as tape:
            tape.watch(theta)
            cost = kind.exact_cost(theta, sensed, *constants)
        gradient = tf.convert_to_tensor(tape.gradient(cost, theta))
        theta, average = update(theta, average, gradient, 1.0, k, *tf.unstack(gains))
        return k + 1, kind.constrain(theta, *constants), average, cost

    return tf.while_loop(lambda k, *_: k < stop, step, (start, theta, average, 0 * start))[1:]
