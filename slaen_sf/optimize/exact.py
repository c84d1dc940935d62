"""A noise-free cost with its gradient, as `Gradient` follows it.

A model's cost is our own: theta has known units, and the gradient is right. A user's function has to earn
that trust. It is checked for noise, its gradient is checked against its values, and its scales are surveyed.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, as_tensor
from slaen_sf.optimize.costs import Cost, Iterate, SampledCost, TensorCost, Truncation
from slaen_sf.optimize.function import Function
from slaen_sf.optimize.loops import (
    Loop,
    NumpyLoop,
    StepFunction,
    TensorLoop,
    as_tensors,
    differentiate,
    lost_gradient,
)
from slaen_sf.optimize.scales import Surveyor

LEAST_EVALUATIONS = 4
"""Two show that a function has no noise, and a step needs one more."""
_NUDGE = 1e-3
"""Far enough to leave a saddle, and near enough to stay in a valley."""
_FIRST_NUDGES = 0.0, _NUDGE, _NUDGE, 1e-12
"""Tried in turn for a point at which the gradient is finite, as a norm's is not at 0."""
_REPEATS_TO = 1e-5
"""Two evaluations must agree to this share. In single precision, compiling changes the seventh digit."""
_ROUNDING = 1e-12
"""A share of theta, or of the cost, that may be lost to rounding in double precision."""

_CHECK_NUDGES = 0.05, 1e-4, 1e-8
"""The gradient is checked this far from theta, where it may vanish: at the first that the cost allows."""
_CHECK_STEPS = 0.6 * 4.0 ** -np.arange(21)
"""In units of that nudge. The first stands out of single precision, and the last suits the finest dials."""
_CHECK_TOLERANCE = 1e-3
"""A gradient that explains the cost's change over any step to this share is right."""
_STEADY_STEPS, _STEADY = 3, 0.25
"""A miss is steady if three steps in a row agree on it to a quarter."""

_MOST_SURVEYED_FIRST = 64
"""With more dials, L-BFGS often needs fewer evaluations than a survey, and so is tried before one."""
_STEPS_PER_SURVEY, _LEAST_STEPS_PER_SURVEY = 10, 200
"""Per dial, and in all. A search that takes longer may be slowed by its scales."""
_OFF_ZERO = 1e-100
"""How far L-BFGS stays from a bound of 0. From any other it stays by the last digit."""


class _Miss(NamedTuple):
    """The cost's change over a step, what the gradient promised, and their signed relative difference."""

    change: float
    promised: float
    share: float


def _steady_miss(misses: list[_Miss]) -> _Miss | None:
    """Among ever shorter steps, a miss that stays the same, and that no longer step has halved.

    A wrong gradient misses by a fixed share. The trapezoid rule's error shrinks with the step, and that of
    rounding grows.
    """
    shares = np.array([miss.share for miss in misses])
    for end in range(_STEADY_STEPS, len(shares) + 1):
        size = abs(shares[end - 1])
        if np.ptp(shares[end - _STEADY_STEPS : end]) < _STEADY * size and min(abs(shares[:end])) > size / 2:
            return misses[end - 1]
    return None


class ExactCost:
    """Takes steps on a cost's exact gradient. As it stands, it serves a model.

    Attributes:
        theta: the start, and later the lowest point so far.
    """

    def __init__(self, cost: Cost, loop: Loop, theta: Floats, rng: np.random.Generator) -> None:
        self.cost = cost
        self.loop = loop
        self.theta = theta
        self.rng = rng

    @classmethod
    def of_model(
        cls,
        cost: SampledCost,
        step: StepFunction,
        most_idle: float,
        truncation: Truncation | None,
        rng: np.random.Generator,
    ) -> ExactCost:
        on_tensors = cost.on_tensors(truncation, rng)
        return cls(cost, TensorLoop(step, on_tensors, most_idle), on_tensors.start, rng)

    def affordable(self, steps: int) -> int:
        """How many of these steps the budget allows. A model's take no shots."""
        return steps

    def advance(self, state: Any, steps: int) -> Any:
        state, taken = self.loop(state, steps)
        self.cost.run.step += taken
        return state

    def publish(self, theta: Floats) -> None:
        self.theta = theta
        self.cost.run.iterate = Iterate(theta)
        self.cost.publish(theta)

    def nudged(self, size: float = _NUDGE, around: Floats | None = None) -> Floats:
        """A random point near theta, or near `around`. At a bound, it is on the inner side."""
        theta = self.theta if around is None else around
        shift = size * self.rng.standard_normal(len(theta))
        if not self.loop.bounds:
            return theta + shift
        is_inside = np.clip(theta + shift, *self.loop.bounds) == theta + shift
        return np.clip(np.where(is_inside, theta + shift, theta - shift), *self.loop.bounds)

    def review(self, value: float, stalled: bool) -> tuple[float, bool]:
        """Look around theta, where the cost is `value`, by other means than the gradient.

        Returns:
            The cost at theta, which may have moved downhill, and whether the search must start again there.
        """
        return value, False

    @property
    def is_confirmed(self) -> bool:
        """Whether a point at which the search stalls for good may be called a minimum."""
        return True


class ExactFunction(ExactCost):
    """A user's function, with a gradient of its own or with TensorFlow's.

    Args:
        begin: makes the state of `step` whose first trial is a given theta.
        searches: whether the steps find their own lengths. Given lengths act on the nominal scales.
    """

    cost: Function

    def __init__(
        self,
        cost: Function,
        step: StepFunction,
        most_idle: float,
        begin: Callable[[Floats], Any],
        searches: bool,
        rng: np.random.Generator,
    ) -> None:
        loop: Loop
        if cost.jac:
            loop = NumpyLoop(step, self._trial if searches else cost.value_and_gradient, most_idle)
        else:
            loop = TensorLoop(step, TensorCost(cost.of_tensor, cost.theta), most_idle)
        super().__init__(cost, loop, cost.theta, rng)
        self._searches = searches
        self._surveyor = Surveyor(cost, self._value, rng, exact=True)
        self._surveyed_at = 0
        self._follow_space()
        self._needs_checks = self._try_out(begin)
        if searches and cost.n_parameters <= _MOST_SURVEYED_FIRST:
            self._surveyor.survey(cost.left // 2)
            self._follow_space()
        self._check_gradient()

    def affordable(self, steps: int) -> int:
        return min(steps, self.cost.left)

    def advance(self, state: Any, steps: int) -> Any:
        before = self.cost.run.step
        state = super().advance(state, steps)
        if not self.cost.jac:  # compiled code cannot count
            self.cost.evaluations += self.cost.run.step - before
        return state

    def publish(self, theta: Floats) -> None:
        super().publish(theta)
        if self.loop.bounds:
            lower, upper = self.loop.bounds
            space = self.cost.space
            self.cost.publish(np.select([theta <= lower, theta >= upper], [space.lower, space.upper], theta))

    def review(self, value: float, stalled: bool) -> tuple[float, bool]:
        cost = self.cost
        patience = max(_STEPS_PER_SURVEY * cost.n_parameters, _LEAST_STEPS_PER_SURVEY, self._surveyed_at)
        if not stalled and cost.run.step < self._surveyed_at + patience:
            return value, False
        self._surveyed_at = cost.run.step
        before = cost.theta
        rescaled = self._surveyor.survey(cost.left if stalled else cost.left // 4, keep_steps=stalled)
        if rescaled or not np.array_equal(cost.theta, before):
            self._follow_space()
            value = self._surveyor.reader.value
        if stalled:
            self._check_gradient()
        return value, rescaled

    @property
    def is_confirmed(self) -> bool:
        return self._surveyor.finished

    def _follow_space(self) -> None:
        """Take over the space's scales and bounds, and the published theta.

        L-BFGS stays a hair inside the bounds, since on them a gradient is often infinite, as sqrt(eta)'s is.
        """
        space = self.cost.space
        if isinstance(self.loop, TensorLoop):
            self.loop.constants = [as_tensor(space.scale)]
        self.theta = self.cost.theta
        if space.bounded:
            lower, upper = space.lower, space.upper
            if self._searches:
                lower = np.nextafter(lower + _OFF_ZERO, math.inf)
                upper = np.nextafter(upper - _OFF_ZERO, -math.inf)
            self.loop.bounds = lower, upper
            self.theta = np.clip(self.theta, lower, upper)

    def _try_out(self, begin: Callable[[Floats], Any]) -> bool:
        """Find a finite start, compile the loop, and refuse noise. Returns whether the gradient needs checks.

        Tracing freezes whatever Python computes, so a compiled cost must agree with the eager one. Under XLA
        no part of it can pass through NumPy, which would hide that part from the gradient.
        """
        for size in _FIRST_NUDGES[: self.cost.left - 2]:
            theta = self.nudged(size)
            value, gradient = self._value_and_gradient(theta)
            if math.isfinite(value) and np.isfinite(gradient).all():
                break
        else:
            raise ValueError(
                f"the cost and its gradient must be finite around the start, got a cost of {value} "
                f"and a gradient of length {np.linalg.norm(gradient)}"
            )
        self.publish(theta)
        self._surveyor.reader.first_value = value

        by_xla = False
        if isinstance(self.loop, TensorLoop):
            self._blank = as_tensors(begin(theta))
            self.cost.evaluations += 1
            state, by_xla = self.loop.compile(self._blank)
            again = float(state.cost)
        else:
            again, _ = self._value_and_gradient(theta)
        rounding = _ROUNDING * math.hypot(
            *(gradient * theta)
        )  # a cost of 0 may be a difference of large terms
        if not abs(again - value) <= _REPEATS_TO * abs(value) + rounding:
            raise ValueError(
                f"Gradient needs an exact cost, but the same values gave {value:.8g} and then {again:.8g}: "
                "train a noisy cost by SPSA or MeasuredGradient"
            )
        return not by_xla

    def _check_gradient(self) -> None:
        """Refuse a gradient that steadily fails to explain the cost's change along a random line."""
        miss = _steady_miss(self._misses()) if self._needs_checks else None
        if miss is None:
            return
        if not self.cost.jac:
            raise lost_gradient()
        raise ValueError(
            f"the gradient does not belong to the cost: over a short step the cost changed by "
            f"{miss.change:.4g}, where the gradient gives {miss.promised:.4g}. Check its signs, factors and "
            f"order.{self.cost.space.advice_on_order}"
        )

    def _misses(self) -> list[_Miss]:
        """Over ever shorter steps from a point a. There are none if a step fits, or if the budget ends first.

        By the trapezoid rule, f(b) - f(a) = (g(a) + g(b)) . (b - a) / 2, up to the third order.
        """
        for nudge in _CHECK_NUDGES:
            a = self.nudged(nudge)
            if self.cost.left > 2 and (at_a := self._if_finite(a)):
                break
        else:
            return []
        line = self.nudged(nudge, a) - a
        misses = []
        for length in _CHECK_STEPS:
            if self.cost.left < 2:
                return []
            b = a + length * line
            if not (at_b := self._if_finite(b)):
                continue
            change = at_b[0] - at_a[0]
            if not change:  # the cost has run out of digits
                break
            terms = (at_a[1] + at_b[1]) / 2 * (b - a)
            share = (change - terms.sum()) / max(math.hypot(*terms), abs(change))
            if abs(share) <= _CHECK_TOLERANCE:
                return []
            misses.append(_Miss(change, terms.sum(), share))
        return misses

    def _if_finite(self, theta: Floats) -> tuple[float, Floats] | None:
        """The cost and its gradient, or None if theta is out of their range."""
        try:
            with np.errstate(all="ignore"):
                value, gradient = self._value_and_gradient(theta)
        except ValueError, ArithmeticError:
            return None
        return (value, gradient) if math.isfinite(value) and np.isfinite(gradient).all() else None

    def _trial(self, theta: Floats) -> tuple[float, Floats]:
        """One evaluation for a line search, which steps back from NaN, and so from where the cost raises."""
        cost = self.cost
        if cost.left:  # the search may have planned on evaluations that a failure has used up
            try:
                return cost.value_and_gradient(theta)
            except ValueError, ArithmeticError:
                if not cost.is_out_of_range(theta, self.theta):
                    raise
        return math.nan, np.full(len(theta), math.nan)

    def _value_and_gradient(self, theta: Floats) -> tuple[float, Floats]:
        """One evaluation, which on tensors is eager."""
        if not isinstance(self.loop, TensorLoop):
            value, gradient = self.cost.value_and_gradient(theta)
            return float(value), gradient
        self.cost.evaluations += 1
        value, gradient = differentiate(self.cost.of_tensor, self.loop.constants, as_tensor(theta))
        return float(value), gradient.numpy()

    def _value(self, theta: Floats) -> float:
        """One evaluation for a survey, which on tensors is the first step of the compiled loop."""
        if self.loop.bounds:
            theta = np.clip(theta, *self.loop.bounds)
        if isinstance(self.loop, TensorLoop):
            self.cost.evaluations += 1
            value = float(self.loop(self._blank._replace(trial=theta), 1)[0].cost)
        else:
            value, _ = self.cost.value_and_gradient(theta)
        return float(value) if math.isfinite(value) else math.inf
