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

_FIRST_WIDTH = 0.2
_BALANCE = 1.5
_WIDEST = 0.7
_FIRST_RADIUS = 1.0
_OVER_CHANCE = 3
_OVER_NOISE = 2
_DECAY = 0.5
_NOISY_STEP = 1.0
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
    run, space, size = cost.run, cost.space, cost.n_parameters
    theta = average = space.start
    hessian, noise, radius, last, noisy_steps = np.zeros((size, size)), 0.0, _FIRST_RADIUS, None, 0
    floor = _FIRST_WIDTH
    while cost.left >= evaluations_per_step(size):
        known, axes = _principal_axes(
            hessian,
            space.inside(theta, floor if last is None else min(float(np.median(last.widths)), 0.1)) != theta,
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            widths = _BALANCE * (noise / (1 + noisy_steps) / known**2) ** (1 / 6)
        widths = np.clip(np.nan_to_num(widths, nan=0), floor, _WIDEST)
        now = _survey(cost, theta, axes, widths)
        noise += (now.variance - noise) / min(1 + run.step, 2 + noisy_steps)
        slope_noise, curvature_noise = noise / (2 * now.widths**2), 4 * noise / now.widths**4
        # A new curvature replaces the old one as far as it stands out of its noise.
        change = (abs(now.curvatures) - known) ** 2
        share = np.maximum(
            change / (change + 4 * curvature_noise + 1e-300), 1 / min(1 + run.step, 2 + noisy_steps)
        )
        curvatures = np.maximum(
            abs(known + share * (now.curvatures - known)), np.sqrt(share * curvature_noise)
        )
        curvatures = np.maximum(curvatures, 1e-9 * curvatures.max() + 1e-9 * abs(now.slopes).max() or 1.0)
        hessian = (axes * curvatures) @ axes.T
        if last is not None:
            hessian = _bfgs(
                hessian,
                now.theta - last.theta,
                now.gradient - last.gradient,
                axes,
                2 * slope_noise,
                curvatures,
            )
        free = ~((theta <= space.lower) & (now.gradient > 0) | (theta >= space.upper) & (now.gradient < 0))
        step = np.zeros(size)
        step[free] = _newton_step(
            hessian[np.ix_(free, free)], (now.gradient + hessian @ (theta - now.theta))[free], radius
        )
        gain = float(-now.gradient @ step)
        by_chance = slope_noise @ (1 / (curvatures + abs(now.slopes) / radius))
        if gain > _OVER_NOISE * math.sqrt(noise) and gain > _OVER_CHANCE * by_chance:
            length = _line_search(
                cost, theta, step, now.value if now.theta is theta else cost(theta), gain, now.theta is theta
            )
            radius = max(math.hypot(*step) * (length or 0.05) * 2, radius / 4)
            theta = average = space.inside(theta + length * step)
            noisy_steps //= 2
        else:
            noisy_steps += 1
            length = _NOISY_STEP * noisy_steps**-_DECAY
            theta = space.inside(theta + length * step)
            average = average + 3 / (noisy_steps + 2) * (theta - average)
        floor = min(max(0.1 * (length or 0.05) * math.hypot(*step) / math.sqrt(size), 1e-6), _FIRST_WIDTH)
        last, run.step = now, run.step + 1
        cost.publish(average)
        yield now.value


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


def _bfgs(
    hessian: Floats, step: Floats, change: Floats, axes: Floats, noise: Floats, curvatures: Floats
) -> Floats:
    """Make the Hessian explain the gradient's change over the last step, as far as noise does not."""
    expected: Array = hessian @ step
    surprise = axes.T @ (change - expected)
    total, by_chance = float(surprise**2 @ (1 / curvatures)), float(noise @ (1 / curvatures))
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


def _line_search(
    cost: Function, theta: Floats, step: Floats, value: float, gain: float, spare: bool
) -> float:
    """The best multiple of `step` that a few readings find, each at the lowest point of a parabola."""
    found, length = {0.0: value}, 1.0
    for _ in range(_LINE_READINGS - (not spare)):
        found[length] = cost(cost.space.inside(theta + length * step))
        bend = 2 * (found[length] - value + gain * length) / length**2
        best = min(max(gain / bend if bend > 0 else math.inf, length / 10), 2.5 * length)
        if abs(best / length - 1) < 0.2:
            break
        length = best
    return min(found, key=found.__getitem__)
