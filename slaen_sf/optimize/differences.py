"""Newton steps on a user's function, from noisy central differences.

Differences are taken along the principal axes of the Hessian so far, each over the width h that suits its
curvature:

    slope = (f(+h) - f(-h)) / (2 h)
    curvature = (f(+h) + f(-h) - 2 f(0)) / h^2

So they measure the Hessian's eigenvalues afresh, while damped BFGS updates turn its axes (Nocedal and Wright,
Numerical Optimization, 2006, chapters 6 and 18). A step that stands out of the noise gets a line search. The
others shrink, and are averaged. The constants were chosen on meshes, quadratics and sums of cosines.
"""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.optimize.function import Function

_FIRST_WIDTH, _NARROWEST, _WIDEST = 0.4, 1e-6, 0.7
"""Of a difference, in theta. The widest grows with the space's reach."""
_BALANCE = 1.7
"""The factor on the width at which the noise of a difference equals its bias."""
_WIDTH_OVER_STEP = 0.1
"""No difference is narrower than this share of the last step, per dial, which smooths kinks."""
_NEAR_BOUND = 0.1
"""The furthest that differences are moved away from a bound, to make room for them."""
_FIRST_RADIUS = 2.0
"""The longest first step."""
_FAILED_STEP = 0.05
"""The share of a step that counts as taken if no part of it lowered the cost."""
_DECAY = 0.4
"""The k-th step that is lost in the noise is shortened by k^-0.4."""
_FLATTEST = 1e-9
"""The least curvature, as a share of the largest."""
_POWELL = 0.2
"""A BFGS update leaves at least this share of the curvature along its step, so the Hessian stays positive."""
_DAMPINGS = 2.0 ** np.arange(-40, 1, 0.5)
"""Those tried on a Newton step, in units of the one that is sure to keep it within the radius."""
_SHORTEST_TRIAL, _LONGEST_TRIAL, _CLOSE_ENOUGH = 0.1, 2.5, 0.4
"""A line search's next trial lies between these multiples of the last. One within 40% is not made."""
_CENTRE_READINGS, _LEAST_LINE_READINGS, _LINE_READINGS = 2, 2, 3
_TINY, _NO_CURVATURE, _NO_SHARE = 1e-300, 1e-100, 1e-12
"""Added to divisors that may be 0, so that the quotients stay finite."""


class _Differences(NamedTuple):
    """The cost around theta. Widths, slopes and curvatures are along the columns of `axes`.

    Attributes:
        value, variance: the mean of two readings at theta, and their estimate of one reading's variance.
    """

    theta: Floats
    value: float
    variance: float
    axes: Floats
    widths: Floats
    slopes: Floats
    curvatures: Floats

    @property
    def gradient(self) -> Floats:
        return self.axes @ self.slopes


def evaluations_per_step(size: int) -> int:
    """The least. A line search takes further readings only as far as the budget goes."""
    return 2 * size + _CENTRE_READINGS + _LEAST_LINE_READINGS


class DifferenceNewton:
    """Begins at the function's published theta.

    Attributes:
        price: the evaluations that a step needs.
        average: of theta, over the steps that were lost in the noise. It is the result so far.
    """

    def __init__(self, cost: Function) -> None:
        self._cost = cost
        self._space = cost.space
        self.price = evaluations_per_step(cost.n_parameters)
        self.average = cost.theta
        self._theta = cost.theta
        self._hessian = np.zeros((cost.n_parameters, cost.n_parameters))
        self._noise = 0.0  # the variance of one reading
        self._steps = 0
        self._noisy_steps = 0
        self._radius = _FIRST_RADIUS
        self._narrowest = _FIRST_WIDTH
        self._last: _Differences | None = None
        self._reading: float | None = None  # of the cost at theta, if a line search has left one

    def step(self) -> float:
        """Measure the gradient and move. Returns the cost before the move."""
        near = _FIRST_WIDTH if self._last is None else min(float(np.median(self._last.widths)), _NEAR_BOUND)
        at_bound = self._space.inside(self._theta, near) != self._theta
        curvatures, axes = _principal_axes(self._hessian, at_bound)
        measured = _differences(self._cost, self._theta, axes, self._widths(curvatures), self._reading)
        self._last = self._learn(measured, curvatures)
        self._move(self._last)
        self._steps += 1
        return measured.value

    def _widths(self, curvatures: Floats) -> Floats:
        """Those that balance the noise of a difference against its bias."""
        reach = self._space.reach(self.average)
        averaged_noise = math.sqrt(self._noise / (1 + self._noisy_steps)) * reach
        balanced = _BALANCE * np.cbrt(averaged_noise / (curvatures + _NO_CURVATURE * averaged_noise + _TINY))
        return np.clip(balanced, self._narrowest, _WIDEST * reach)

    def _learn(self, now: _Differences, known: Floats) -> _Differences:
        """Update the noise and the Hessian. Returns the differences with the curvatures now believed."""
        rate = 1 / min(1 + self._steps, 2 + self._noisy_steps)
        self._noise += rate * (now.variance - self._noise)
        self._cost.noise = math.sqrt(self._noise)

        # A new curvature replaces the known one as far as their difference stands out of the noise.
        squared_change = (abs(now.curvatures) - known) ** 2
        by_chance = 4 * self._noise / now.widths**4
        share = np.maximum(squared_change / (squared_change + 4 * by_chance + _TINY), rate)
        curvatures = np.maximum(abs(known + share * (now.curvatures - known)), np.sqrt(share * by_chance))
        least = _FLATTEST * (curvatures.max() + abs(now.slopes).max())
        now = now._replace(curvatures=np.maximum(curvatures, least or 1.0))

        self._hessian = (now.axes * now.curvatures) @ now.axes.T
        if self._last is not None:
            self._hessian = _bfgs(self._hessian, self._last, now, self._noise)
        return now

    def _move(self, now: _Differences) -> None:
        theta = self._theta
        space = self._space
        gradient = now.gradient
        held = (theta <= space.lower) & (gradient > 0) | (theta >= space.upper) & (gradient < 0)
        gradient = gradient + self._hessian @ (theta - now.theta)  # near a bound it was measured further in
        step = np.zeros(len(theta))
        step[~held] = _newton_step(self._hessian[np.ix_(~held, ~held)], gradient[~held], self._radius)
        distance = math.hypot(*step)

        fall = float(-gradient @ step)
        slope_noise = self._noise / (2 * now.widths**2)
        fall_by_chance = np.sum(slope_noise / (now.curvatures + abs(now.slopes) / self._radius))
        if fall > max(math.sqrt(self._noise), 3 * fall_by_chance):
            value = now.value if now.theta is theta else None
            length, reading = _line_search(self._cost, theta, step, value, fall)
            self._reading = reading if length else None
            self._radius = max(2 * distance * (length or _FAILED_STEP), self._radius / 4)
            self._theta = space.inside(theta + length * step)
            self.average = self._theta
            self._noisy_steps //= 2
        else:
            self._reading = None
            self._noisy_steps += 1
            length = self._noisy_steps**-_DECAY
            self._theta = space.inside(theta + length * step)
            self.average = self.average + 3 / (self._noisy_steps + 2) * (self._theta - self.average)
            self._radius = max(self._radius, math.hypot(*now.widths))
        narrowest = _WIDTH_OVER_STEP * (length or _FAILED_STEP) * distance / math.sqrt(len(theta))
        self._narrowest = min(max(narrowest, _NARROWEST), _FIRST_WIDTH)


def _principal_axes(hessian: Floats, at_bound: np.ndarray) -> tuple[Floats, Floats]:
    """The Hessian's curvatures and axes. A dial at a bound is its own axis, so it hems in no other."""
    curvatures = hessian.diagonal().copy()
    axes = np.eye(len(hessian))
    free = np.ix_(~at_bound, ~at_bound)
    curvatures[~at_bound], axes[free] = np.linalg.eigh(hessian[free])
    return abs(curvatures), axes


def _differences(
    cost: Function, theta: Floats, axes: Floats, widths: Floats, reading: float | None
) -> _Differences:
    """Central differences around theta, or near a bound around a point a little further in.

    Args:
        reading: one that has just been taken at theta, and need not be taken again.
    """
    space = cost.space
    centre = space.inside(theta, np.minimum(abs(axes * widths).max(1), _NEAR_BOUND))
    if np.array_equal(centre, theta):
        centre = theta
    room = np.minimum(centre - space.lower, space.upper - centre)
    widths = np.minimum(widths, (room[:, None] / (abs(axes) + _NO_SHARE)).min(0))

    first = reading if reading is not None and centre is theta else cost(centre)
    up, down = np.transpose([(cost(centre + shift), cost(centre - shift)) for shift in (axes * widths).T])
    second = cost(centre)
    return _Differences(
        theta=centre,
        value=(first + second) / 2,
        variance=(first - second) ** 2 / 2,
        axes=axes,
        widths=widths,
        slopes=(up - down) / (2 * widths),
        curvatures=(up + down - first - second) / widths**2,
    )


def _bfgs(hessian: Floats, last: _Differences, now: _Differences, noise: float) -> Floats:
    """H + y y^T / (s . y) - H s (H s)^T / (s . H s), for the last step s and the gradient's change y.

    As far as noise explains how y differs from H s, y is drawn towards that.
    """
    step = now.theta - last.theta
    expected = hessian @ step
    curvature = step @ expected
    if curvature <= 0:
        return hessian
    surprise = now.gradient - last.gradient - expected
    squares = float(np.sum((now.axes.T @ surprise) ** 2 / now.curvatures))
    by_chance = float(np.sum(noise / now.widths**2 / now.curvatures))
    change = expected + max(1 - 2 * by_chance / (squares or 1), 0) * surprise
    if step @ change < _POWELL * curvature:
        change = expected + (1 - _POWELL) * curvature / (curvature - step @ change) * (change - expected)
    return hessian + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / curvature


def _newton_step(hessian: Floats, gradient: Floats, radius: float) -> Floats:
    """-(H + damping)^-1 gradient, with the least damping that keeps it no longer than `radius`."""
    curvatures, axes = np.linalg.eigh(hessian)
    dampings = np.linalg.norm(gradient) / radius * _DAMPINGS
    steps = axes.T @ gradient / (abs(curvatures) + dampings[:, None] + _TINY)
    return -axes @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)]


def _line_search(
    cost: Function, theta: Floats, step: Floats, value: float | None, fall: float
) -> tuple[float, float]:
    """The best multiple of `step` that a few readings find, and the reading there.

    Each is taken at the lowest point of the parabola through the last.

    Args:
        value: the cost at theta, if it is known.
        fall: minus the cost's slope along the step.
    """
    readings = {0.0: cost(theta) if value is None else value}
    length = 1.0
    for _ in range(min(_LINE_READINGS - (value is None), cost.left)):
        readings[length] = cost(cost.space.inside(theta + length * step))
        curvature = 2 * (readings[length] - readings[0] + fall * length) / length**2
        lowest = fall / curvature if curvature > 0 else math.inf
        lowest = min(max(lowest, _SHORTEST_TRIAL * length), _LONGEST_TRIAL * length)
        if abs(lowest / length - 1) < _CLOSE_ENOUGH:
            break
        length = lowest
    best = min(readings, key=readings.__getitem__)
    return best, readings[best]
