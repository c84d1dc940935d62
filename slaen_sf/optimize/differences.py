"""A quasi-Newton method on noisy central differences.

Differences are taken along the principal axes of the Hessian so far, each over the width that suits its
curvature. They also measure that curvature afresh, while BFGS updates turn the axes.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats
from slaen_sf.optimize.function import Function

_FIRST_WIDTH, _WIDEST = 0.4, 0.7
_FIRST_RADIUS = 2.0
_CENTRE_READINGS, _LINE_READINGS = 2, 3


class _Survey(NamedTuple):
    """The cost around a point. Slopes and curvatures are along the columns of `axes`."""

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
    return 2 * size + _CENTRE_READINGS + _LINE_READINGS


def improve(cost: Function) -> Iterator[float]:
    search = _Search(cost)
    while cost.left >= evaluations_per_step(cost.n_parameters):
        survey = search.look_around()
        search.move(survey)
        cost.run.step += 1
        cost.publish(search.average)
        yield survey.value


class _Search:
    """Steps that stand out of the noise get a line search. Others shrink, and are averaged."""

    def __init__(self, cost: Function) -> None:
        self.cost, self.space = cost, cost.space
        self.theta = self.average = cost.space.start
        self.hessian = np.zeros((cost.n_parameters,) * 2)
        self.noise, self.noisy_steps = 0.0, 0
        self.radius, self.narrowest = _FIRST_RADIUS, _FIRST_WIDTH
        self.last: _Survey | None = None

    def look_around(self) -> _Survey:
        """Measure the gradient, and learn from it of the noise and the Hessian."""
        near = _FIRST_WIDTH if self.last is None else min(float(np.median(self.last.widths)), 0.1)
        known, axes = _principal_axes(self.hessian, self.space.inside(self.theta, near) != self.theta)
        reach = self.space.reach(self.average)
        spread = math.sqrt(self.noise / (1 + self.noisy_steps)) * reach
        # These widths balance the noise of a difference against its bias.
        widths = np.clip(
            1.7 * np.cbrt(spread / (known + 1e-100 * spread + 1e-300)), self.narrowest, _WIDEST * reach
        )
        now = _survey(self.cost, self.theta, axes, widths)

        rate = 1 / min(1 + self.cost.run.step, 2 + self.noisy_steps)
        self.noise += rate * (now.variance - self.noise)
        # A new curvature replaces the old one as far as it stands out of its noise.
        change, by_chance = (abs(now.curvatures) - known) ** 2, 4 * self.noise / now.widths**4
        share = np.maximum(change / (change + 4 * by_chance + 1e-300), rate)
        curvatures = np.maximum(abs(known + share * (now.curvatures - known)), np.sqrt(share * by_chance))
        curvatures = np.maximum(curvatures, 1e-9 * (curvatures.max() + abs(now.slopes).max()) or 1.0)
        now = now._replace(curvatures=curvatures)
        self.hessian = (axes * curvatures) @ axes.T
        if self.last is not None:
            self.hessian = _bfgs(self.hessian, self.last, now, self.noise)
        self.last = now
        return now

    def move(self, now: _Survey) -> None:
        theta, space, gradient = self.theta, self.space, now.gradient
        free = ~((theta <= space.lower) & (gradient > 0) | (theta >= space.upper) & (gradient < 0))
        gradient = gradient + self.hessian @ (theta - now.theta)
        step = np.zeros(len(theta))
        step[free] = _newton_step(self.hessian[np.ix_(free, free)], gradient[free], self.radius)
        gain, distance = float(-gradient @ step), math.hypot(*step)
        by_chance = np.sum(
            self.noise / (2 * now.widths**2) / (now.curvatures + abs(now.slopes) / self.radius)
        )
        if gain > max(math.sqrt(self.noise), 3 * by_chance):
            length = _line_search(self.cost, theta, step, now.value if now.theta is theta else None, gain)
            self.radius = max(2 * distance * (length or 0.05), self.radius / 4)
            self.theta = self.average = space.inside(theta + length * step)
            self.noisy_steps //= 2
        else:
            self.noisy_steps += 1
            length = self.noisy_steps**-0.4
            self.theta = space.inside(theta + length * step)
            self.average = self.average + 3 / (self.noisy_steps + 2) * (self.theta - self.average)
            self.radius = max(self.radius, math.hypot(*now.widths))
        self.narrowest = min(
            max(0.1 * (length or 0.05) * distance / math.sqrt(len(theta)), 1e-6), _FIRST_WIDTH
        )


def _principal_axes(hessian: Floats, at_bound: np.ndarray) -> tuple[Floats, Floats]:
    """A parameter at a bound is an axis of its own, so that it hems in no other."""
    curvatures, axes, rest = hessian.diagonal().copy(), np.eye(len(hessian)), np.ix_(~at_bound, ~at_bound)
    curvatures[~at_bound], axes[rest] = np.linalg.eigh(hessian[rest])
    return abs(curvatures), axes


def _survey(cost: Function, theta: Floats, axes: Floats, widths: Floats) -> _Survey:
    centre = cost.space.inside(theta, np.minimum(abs(axes * widths).max(1), 0.1))
    centre = theta if np.array_equal(centre, theta) else centre
    room = np.minimum(centre - cost.space.lower, cost.space.upper - centre)
    widths = np.minimum(widths, (room[:, None] / (abs(axes) + 1e-12)).min(0))
    first = cost(centre)
    up, down = np.transpose([(cost(centre + shift), cost(centre - shift)) for shift in (axes * widths).T])
    second = cost(centre)
    slopes, curvatures = (up - down) / (2 * widths), (up + down - first - second) / widths**2
    return _Survey(centre, (first + second) / 2, (first - second) ** 2 / 2, axes, widths, slopes, curvatures)


def _bfgs(hessian: Floats, last: _Survey, now: _Survey, noise: float) -> Floats:
    """Make the Hessian explain the gradient's change over the last step, as far as noise does not."""
    step, change = now.theta - last.theta, now.gradient - last.gradient
    expected: Array = hessian @ step
    total = float(np.sum((now.axes.T @ (change - expected)) ** 2 / now.curvatures))
    by_chance = float(np.sum(noise / now.widths**2 / now.curvatures))
    change = expected + max(1 - 2 * by_chance / (total or 1), 0) * (change - expected)
    if (bend := step @ expected) <= 0:
        return hessian
    if step @ change < 0.2 * bend:  # Powell's damping keeps the Hessian positive
        change = expected + 0.8 * bend / (bend - step @ change) * (change - expected)
    return hessian + np.outer(change, change) / (step @ change) - np.outer(expected, expected) / bend


def _newton_step(hessian: Floats, gradient: Floats, radius: float) -> Floats:
    """Damped so that it is no longer than `radius`."""
    curvatures, axes = np.linalg.eigh(hessian)
    slopes, damping = axes.T @ gradient, np.linalg.norm(gradient) / radius * 2.0 ** np.arange(-40, 1, 0.5)
    steps = slopes / (abs(curvatures) + damping[:, None] + 1e-300)
    return -axes @ steps[np.argmax(np.linalg.norm(steps, axis=1) <= radius)]


def _line_search(cost: Function, theta: Floats, step: Floats, value: float | None, gain: float) -> float:
    """The best multiple of `step` that a few readings find, each at the lowest point of a parabola."""
    found, length = {0.0: cost(theta) if value is None else value}, 1.0
    for _ in range(_LINE_READINGS - (value is None)):
        found[length] = cost(cost.space.inside(theta + length * step))
        bend = 2 * (found[length] - found[0] + gain * length) / length**2
        best = min(max(gain / bend if bend > 0 else math.inf, length / 10), 2.5 * length)
        if abs(best / length - 1) < 0.2:
            break
        length = best
    return min(found, key=found.__getitem__)
