"""A user's function as a cost: counted, checked, and kept within its bounds."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, tensorflow
from slaen_sf.optimize.costs import Cost, Run
from slaen_sf.optimize.scales import Surveyor
from slaen_sf.optimize.space import Space


class Checkpoint(NamedTuple):
    """A row of the history of `minimize`. `cost` is the trainer's own estimate, since the row before."""

    step: int
    evaluations: int
    cost: float
    values: Any


class LowestReading(NamedTuple):
    """The cost that was read at `point`, which is flat and in the user's units, as the scales may change."""

    cost: float
    point: Floats


class Function(Cost):
    """Calling it with theta evaluates the user's function once. It has no samples, and ignores any.

    Attributes:
        jac: whether the function returns its gradient beside its value.
        theta: the result so far.
        noise: the standard deviation of one reading, if the trainer has measured it, and else NaN.
        lowest: the lowest reading so far.
        last_tried: the theta of the last call.
        after_checkpoint: called after each checkpoint of a training that goes on.
    """

    unit: ClassVar = "evaluations"

    def __init__(self, function: Callable[[Any], Any], space: Space, budget: int, jac: bool = False) -> None:
        self._function = function
        self.space = space
        self.jac = jac
        self.run = Run(budget)
        self.n_parameters = len(space.start)
        self.evaluations = 0
        self.theta = space.start
        self.noise = math.nan
        self.lowest = LowestReading(math.inf, space.start * space.scale)
        self.last_tried = space.start
        self.after_checkpoint: Callable[[], None] = lambda: None

    @property
    def spent(self) -> int:
        return self.evaluations

    def __call__(self, theta: Floats) -> float:
        self.evaluations += 1
        theta = self.space.inside(theta)  # trainers stay inside, but for rounding
        self.last_tried = theta
        value = self._function(self.space.values(theta))
        if self.jac:
            value, _ = _pair(value)
        number = float(value) if isinstance(value, float) else _number(value)
        if not math.isfinite(number):
            raise ValueError(
                f"the cost must return one finite number, got {checks.shown(value)} "
                f"at {checks.shown(self.space.values(theta))}: give bounds within which it is finite"
            )
        if number < self.lowest.cost:
            self.lowest = LowestReading(number, theta * self.space.scale)
        return number

    def value_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """One evaluation of a function with `jac`. Either part may be infinite or NaN."""
        self.evaluations += 1
        value, gradient = _pair(self._function(self.space.values(theta)))
        return value if isinstance(value, float) else _number(value), self.space.gradient_by_theta(gradient)

    def is_out_of_range(self, failed: Floats, sound: Floats) -> bool:
        """Whether a failure is due to its place: it comes again there, and not where the cost was sound."""
        return self.left >= 2 and self._fails(failed) and not self._fails(sound)

    def _fails(self, theta: Floats) -> bool:
        try:
            self(theta)
        except ValueError, ArithmeticError:
            return True
        return False

    def of_tensor(self, theta: Array, scale: Array) -> Array:
        """The function on tensors, uncounted. The scale is an argument, as compiled code outlasts it."""
        value = self._function(self.space.shaped(theta * scale))
        _refuse_pair(value)
        if not is_tensor(value):
            raise ValueError(
                f"Gradient needs a cost that computes a tensor from tensors, got a {type(value).__name__}: "
                "use TensorFlow's operations throughout, return the gradient too with jac=True, or train by "
                "MeasuredGradient or SPSA"
            )
        value = as_tensor(value)
        if value.shape.num_elements() not in (1, None):
            raise ValueError(f"the cost must return one number, got the shape {tuple(value.shape)}")
        return tensorflow().reshape(value, [])

    def price(self, batch_size: int) -> int:
        return 1

    def prepare(self, spare: int, rng: np.random.Generator) -> tuple[Floats, float]:
        surveyor = Surveyor(self, self, rng, exact=False)
        if spare > self.left // 2 and surveyor.has_cause():
            surveyor.survey(self.left // 2)
        return self.theta, math.sqrt(self.n_parameters)

    def draw(self, shape: tuple[int, ...], rng: np.random.Generator) -> Indices:
        return np.zeros(shape, np.intp)

    def measure(self, theta: Floats, samples: Indices) -> float:
        return self(theta)

    def constrain(self, theta: Floats) -> Floats:
        return self.space.inside(theta)

    def publish(self, theta: Floats) -> None:
        self.theta = self.space.inside(theta)

    def record(self, estimate: float) -> None:
        values = self.space.values(self.theta)
        self.run.history.append(Checkpoint(self.run.step, self.evaluations, estimate, values))
        if not math.isnan(estimate):
            self.after_checkpoint()


def _pair(returned: Any) -> Any:
    if not isinstance(returned, tuple | list) or len(returned) != 2:
        raise ValueError(
            f"with jac=True the cost must return (value, gradient), got {checks.shown(returned)}"
        )
    return returned


def _refuse_pair(returned: Any) -> None:
    if isinstance(returned, tuple) and len(returned) == 2:
        raise ValueError(
            "the cost must return one finite number, got a pair: pass jac=True if that is (value, gradient)"
        )


def _number(value: Any) -> float:
    """What a cost returned, as a float."""
    _refuse_pair(value)
    value = value.numpy() if hasattr(value, "numpy") else value
    number = None if value is None else checks.floats("what the cost returns", value)
    if number is None or number.size != 1:
        raise ValueError(f"the cost must return one finite number, got {checks.shown(value)}")
    return number.item()
