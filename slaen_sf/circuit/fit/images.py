"""Tells a new peak from an *image* of a known one: other values of the unknowns that make the same state.

An angle plus 2 pi is an image, and so is the squeezing -r at the angle phi + pi. Images are of no interest,
and a fit reports the one nearest to its start. The mirror image of a state is another matter. A detector that
sees just one quadrature cannot tell it from the state, but it is different light.
"""

from collections.abc import Iterator

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.circuit.fit.model import CircuitModel

_ROUNDING = 1e-8
"""Exact images have states that agree to this share of their largest moment."""
_SAME_WITHIN = 1.0
"""In standard errors. Two climbs to one peak end up to about this far apart, if their outliers differ."""
_OTHER_SIGN = 1e6
"""In squared units, what it costs to reverse a size or a frequency. Any turn of an angle is preferred."""
_AT_ORIGIN = 1e-9
"""In units. A start this close to the origin counts as positive."""
_PERIODS = (np.pi, 2 * np.pi, 4 * np.pi)
"""In radians of an unknown's fastest angle."""
_PART_TURNS = (np.pi / 2, -np.pi / 2, np.pi, -np.pi)
"""These can make up for a change of sign elsewhere."""


def distance(model: CircuitModel, values: Floats) -> float:
    """How far `values` are from the start, in squared units."""
    scale = model.scale
    side = np.where((model.start - scale.origin) / scale.unit > -_AT_ORIGIN, 1, -1)
    is_reversed = (scale.is_swept | ~scale.is_angle) & (side * (values - scale.origin) < 0)
    return float(np.sum(((values - model.start) / scale.unit) ** 2) + _OTHER_SIGN * is_reversed.sum())


def nearest_image(model: CircuitModel, values: Floats) -> Floats:
    """The image nearest to the start that reflections and turns of one or two unknowns at a time reach."""
    state = None
    while True:
        least = distance(model, values)
        for moved in _moves(model, values):
            if distance(model, moved) < least * (1 - _ROUNDING):
                state = model.state(values) if state is None else state
                if _has_state(model, moved, state, 0.0):
                    values = moved
                    break
        else:
            return values


class Neighbourhood:
    """The values that are as good as the same result as a peak: those at it, and at its images."""

    def __init__(self, model: CircuitModel, values: Floats, covariance: Floats, is_fixed: np.ndarray) -> None:
        """`is_fixed` marks the unknowns that the shots fix. The others may lie anywhere along a ridge."""
        self._model = model
        self._values = values
        self._state = model.state(values)
        unit = model.scale.unit_at(values)
        stderr = np.minimum(np.sqrt(covariance.diagonal()), unit)
        self._reach = np.where(is_fixed, _SAME_WITHIN * stderr, np.inf)

        # Each moment may be off by a share of its own standard error, found along the error ellipse's axes.
        variances, axes = np.linalg.eigh(covariance / np.outer(unit, unit))
        squares = np.zeros_like(self._state)
        for step in (axes * np.sqrt(variances.clip(0, 1))).T * unit:
            for sign in 1, -1:
                state = _state(model, (values + sign * step).clip(*model.bounds))
                squares += 0 if state is None else (state - self._state) ** 2 / 2
        self._tolerance = _SAME_WITHIN * np.sqrt(squares)

    def __contains__(self, values: Floats) -> bool:
        if np.all(np.abs(values - self._values) <= self._reach):
            return True
        has_state = _has_state(self._model, values, self._state, self._tolerance)
        return has_state and not self._is_other_tooth(values)

    def _is_other_tooth(self, values: Floats) -> bool:
        """Whether a frequency differs by the same whole turns at all settings, as in a comb (see `scans`).

        Such light may agree within its errors, but it is no image. An alias of evenly spaced settings is one,
        and differs by another number of turns at each.
        """
        scale = self._model.scale
        changes = np.abs(np.abs(values - scale.origin) - np.abs(self._values - scale.origin))
        for unknown in scale.frequencies:
            turned = changes[unknown] * self._model.turning_rates(unknown, values[unknown], slice(None))
            if turned.min() > np.pi / 2 and np.ptp(turned) < np.pi:
                return True
        return False


def _state(model: CircuitModel, values: Floats) -> Floats | None:
    try:
        return model.state(values)
    except ValueError:  # outside the circuit's domain
        return None


def _has_state(model: CircuitModel, values: Floats, state: Floats, tolerance: Floats | float) -> bool:
    own = _state(model, values)
    return own is not None and bool(
        np.all(np.abs(own - state) <= tolerance + _ROUNDING * np.abs(state).max())
    )


def _moves(model: CircuitModel, values: Floats) -> Iterator[Floats]:
    """Values that may be images: one unknown brought nearer to its start, and perhaps a second to make up."""
    least = distance(model, values)
    for first in range(len(values)):
        for moved in _moves_of_one(model, values, first):
            if distance(model, moved) >= least:
                continue
            yield moved
            if model.has_few_unknowns:
                for second in range(len(values)):
                    if second != first:
                        yield from _moves_of_one(model, moved, second)


def _moves_of_one(model: CircuitModel, values: Floats, unknown: int) -> Iterator[Floats]:
    value = values[unknown]
    radian = model.scale.radian[unknown]
    targets = []
    if np.isfinite(radian):
        for period in np.multiply(_PERIODS, radian):
            targets.append(value - period * np.round((value - model.start[unknown]) / period))
        targets += [value + turn * radian for turn in _PART_TURNS]
    targets.append(2 * model.scale.origin[unknown] - value)
    for target in dict.fromkeys(targets):
        if target != value and model.bounds[0][unknown] <= target <= model.bounds[1][unknown]:
            moved = values.copy()
            moved[unknown] = target
            yield moved
