"""Climbs to the nearest peak of a likelihood, by Fisher scoring with Levenberg's damping.

With the gradient g and the Fisher information I, both in each unknown's own unit, a step solves

    (I + damping) step = g.

The damping falls while steps gain what they promise, and rises when they do not. As it is measured in units
and not against I, it holds back an unknown about which the shots say little just here, and lets the rest go.
"""

from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit.likelihood import Likelihood
from slaen_sf.circuit.fit.model import CircuitModel

type Bounds = tuple[Floats, Floats]

SAME_LEVEL = 0.1
"""In log likelihood: how well a rough peak's height is known."""
WORTH_A_LOOK = 15.0
"""In log likelihood below the best: a rough peak further down will not be a rival once it is refined."""
_SETTLED = 1e-4
"""A step that would gain less log likelihood than this is about 1% of an error bar."""
_MOST_STEPS = 200
"""A climb takes about ten. One that needs this many is reported as not settled."""
_ROUGHLY_SETTLED = 2e-3
"""About 6% of an error bar."""
_ROUGH_STEPS = 60
"""A start that needs more has strayed onto a plateau."""
_FIRST_DAMPING = 1.0
"""As if the start were known to within one unit."""
_LEAST_DAMPING = 1e-6
"""As if it were known to within 1,000 units, which holds back only what the shots do not fix at all."""
_AFTER_SUCCESS, _AFTER_SHORTFALL, _AFTER_LOSS = 1 / 10, 3.0, 8.0
"""Factors on the damping after a step that gained half of its promise, less than that, or nothing."""
_HOPELESS_DAMPING = 1e12
"""Relative to the information. If even steps this short gain nothing, only rounding is left."""
_RIDGE = 1e-10
"""This share of the information's diagonal is added to it, since rounding can make it indefinite."""
_WITHIN_ERROR_BAR = 0.5
"""The log likelihood that is left to gain at one standard error from the peak."""
_STEPS_TO_FREEZE = 3
"""A shot right at the cut may go in and out for ever, so outliers are fixed after so many steps on top."""
_HALVINGS = 12
"""Of a step that leaves the circuit's domain, to find the edge."""


class Peak(NamedTuple):
    """Where a climb ended. `likelihood` leaves out the shots that were outliers there."""

    likelihood: Likelihood[Any]
    prediction: Any
    log_likelihood: float
    information: Floats
    converged: bool

    @property
    def values(self) -> Floats:
        return self.prediction.values


def climb(
    likelihood: Likelihood[Any],
    start: Floats,
    unit: Floats,
    bounds: Bounds,
    *,
    finds_outliers: bool = False,
    tolerance: float = _SETTLED,
    most_steps: int = _MOST_STEPS,
) -> Peak | None:
    """The peak above `start`, or None if the circuit makes no sense there.

    Args:
        unit: of each unknown. No step is longer, until such steps have proved too short.
        bounds: of each unknown. Equal ones hold it fixed.
        finds_outliers: whether to judge afresh after each step which shots are outliers.
        tolerance: the log likelihood that may be left ungained.
    """
    here: Any = likelihood.predict(start)
    if here is None:
        return None
    damping = _FIRST_DAMPING
    reach = unit.copy()
    steps_at_top = 0
    is_stalled = False
    for steps in range(most_steps + 1):
        if finds_outliers and steps_at_top < _STEPS_TO_FREEZE:
            likelihood = likelihood.without_outliers(here)
        level = likelihood.log_likelihood(here)
        gradient, information = likelihood.score(here)
        parabola = Parabola(here.values, gradient, information)
        promise = parabola.gain(parabola.top(_LEAST_DAMPING / unit**2, bounds))
        is_settled = is_stalled or 0 <= promise < tolerance
        if is_settled or steps == most_steps:
            break

        allowed = bounds
        hopeless = _HOPELESS_DAMPING * max(np.max(information.diagonal() * unit**2), 1)
        while True:
            step = parabola.top(damping / unit**2, allowed) - here.values
            overreach = np.abs(step) / reach
            target = (here.values + step / max(overreach.max(), 1)).clip(*allowed)
            there = likelihood.predict(target)
            gain = -np.inf if there is None else likelihood.log_likelihood(there) - level
            if gain > 0:
                break
            if there is None:
                allowed = _within_domain(likelihood, here.values, target, allowed)
            reach = np.maximum(reach / 2, unit)
            damping = max(
                _AFTER_LOSS * damping, parabola.curvature(step, unit) / 2 if there is not None else 0
            )
            if not damping < hopeless:
                return Peak(likelihood, here, level, information, True)

        if gain > parabola.gain(target) / 2:
            damping = max(_AFTER_SUCCESS * damping, _LEAST_DAMPING)
            reach[overreach > 1] *= 2
        else:
            damping = max(_AFTER_SHORTFALL * damping, parabola.curvature(step, unit) / 4)
        steps_at_top += min(promise, gain) < _WITHIN_ERROR_BAR
        is_stalled = gain < tolerance and steps_at_top >= _STEPS_TO_FREEZE
        here = there
    return Peak(likelihood, here, level, information, is_settled)


def rough_peak(model: CircuitModel, likelihood: Likelihood[Any], start: Floats) -> Peak | None:
    """A quick `climb`, which is enough to tell whether a peak is worth refining."""
    unit = model.scale.unit
    return climb(likelihood, start, unit, model.bounds, tolerance=_ROUGHLY_SETTLED, most_steps=_ROUGH_STEPS)


def highest(peaks: list[Peak]) -> Peak:
    return max(peaks, key=lambda peak: peak.log_likelihood)


class Parabola(NamedTuple):
    """The log likelihood near `values`, to second order: gradient . step - step . information . step / 2."""

    values: Floats
    gradient: Floats
    information: Floats

    def gain(self, target: Floats) -> float:
        step = target - self.values
        return float(self.gradient @ step - step @ self.information @ step / 2)

    def curvature(self, step: Floats, unit: Floats) -> float:
        """The information along `step`, per squared unit. A damping of this size halves that step."""
        length = np.sum((step / unit) ** 2)
        return float(step @ self.information @ step / length) if length else np.inf

    def top(self, damping: Floats, bounds: Bounds) -> Floats:
        """The highest point, with `damping` added to the information's diagonal.

        An unknown that would cross a bound stops there, and the others are solved for again.
        """
        low, high = bounds
        matrix = self.information + np.diag(damping + _RIDGE * self.information.diagonal())
        size = np.sqrt(matrix.diagonal())
        matrix /= np.outer(size, size)
        is_held = ((self.values <= low) & (self.gradient <= 0)) | (
            (self.values >= high) & (self.gradient >= 0)
        )
        target = self.values.copy()
        while not is_held.all():
            free = ~is_held
            rows = matrix[free]
            pull = (self.gradient / size)[free] - rows @ (is_held * (target - self.values) * size)
            target[free] = self.values[free] + np.linalg.solve(rows[:, free], pull) / size[free]
            crosses = (target < low) | (target > high)
            if not crosses.any():
                break
            # The one that meets its bound first may be all that pulls the others across theirs.
            inside = target.clip(low, high)
            shares = (inside - self.values)[crosses] / (target - self.values)[crosses]
            first = np.flatnonzero(crosses)[shares <= shares.min()]
            target[first] = inside[first]
            is_held[first] = True
        return target


def _within_domain(likelihood: Likelihood[Any], values: Floats, target: Floats, bounds: Bounds) -> Bounds:
    """`bounds`, narrowed for each unknown whose own move to `target` leaves the circuit's domain.

    An unknown inside an expression, such as a loss in decibels, has an edge that its bounds do not show.
    """
    low, high = bounds[0].copy(), bounds[1].copy()
    for unknown in np.flatnonzero(target != values):
        step = target[unknown] - values[unknown]
        moved = values.copy()
        for share in *0.5 ** np.arange(_HALVINGS), 0.0:
            moved[unknown] = values[unknown] + share * step
            if likelihood.predict(moved) is not None:
                break
        if share < 1:
            (high if step > 0 else low)[unknown] = moved[unknown]
    return low, high
