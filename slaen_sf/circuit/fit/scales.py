"""How far each unknown must move to matter, judged by how it enters the gates.

A length may come in metres and a frequency in gigahertz, so no step of a fit can assume a unit of 1 or an
origin of 0. But a gate's argument has a natural size, such as a radian. The unknown is therefore moved by a
ladder of steps, from tiny to huge, to see at which step some argument has changed by that much.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats

_LADDER = 2.0 ** np.arange(-100, 101)
"""Steps from 1e-30 to 1e30, which spans the SI prefixes."""
_ALIKE = 1e-6
"""Changes that agree to this share differ by rounding alone."""


class Scale(NamedTuple):
    """How one unknown enters a circuit, or with arrays for fields, how each does.

    Attributes:
        unit: the least step that changes a gate's argument by its natural size. An argument that can never
            change by twice that counts once it has made half of its greatest change.
        radian: the step that turns the fastest angle by one radian, or inf if it enters no angle.
        origin: the value at which the leading argument vanishes at all settings, if that is linear and
            there is one. Otherwise it is 0.
        is_swept: whether the known parameters change how it acts, beyond a factor on a linear effect. So it
            is with a frequency, or the centre of a pulse. The likelihood may then have many narrow peaks.
    """

    unit: Array
    radian: Array
    origin: Array
    is_swept: Array

    @property
    def is_angle(self) -> np.ndarray:
        return np.isfinite(self.radian)

    @property
    def frequencies(self) -> list[int]:
        """The swept unknowns that turn an angle."""
        return np.flatnonzero(self.is_swept & self.is_angle).tolist()

    def unit_at(self, values: Floats) -> Floats:
        """`unit`, but a size that is far from its origin, such as 5,000 photons, is its own unit."""
        is_size = ~self.is_angle & ~self.is_swept
        return np.where(is_size, np.maximum(self.unit, np.abs(values - self.origin)), self.unit)


def scale_of(
    start: float, arguments: Callable[[Floats], Floats], natural_sizes: Floats, is_angle: np.ndarray
) -> Scale | None:
    """One unknown's scale, or None if it changes no argument.

    Args:
        start: the unknown's first value.
        arguments: maps some values of the unknown to the arguments (arguments, values, settings) it enters.
        natural_sizes: of each argument.
        is_angle: for each argument.
    """
    with np.errstate(all="ignore"):  # the far rungs overflow, or leave a function's domain
        found = arguments(start + np.concatenate([[0], _LADDER, -_LADDER]))
        at_start = found[:, 0]
        up, down = np.split(found[:, 1:] - at_start[:, None], 2, axis=1)
        changes = np.nan_to_num(np.fmax.reduce(np.fmax(np.abs(up), np.abs(down)), 2))
        targets = np.minimum(natural_sizes, changes.max(1) / 2)
        if not targets.any():
            return None
        each = np.arange(len(targets))
        rungs = np.argmax(changes >= targets[:, None], 1)
        # The target lies between this rung and the one of half its size. A linear argument gives it exactly.
        steps = _LADDER[rungs] * np.maximum(targets / changes[each, rungs], 0.5)
        steps[targets == 0] = np.inf

        turns = is_angle & (targets > 0)
        up, down = up[each, rungs], down[each, rungs]
        rounding = _ALIKE * changes[each, rungs]
        is_linear = np.abs(up + down).max(1) <= rounding
        varies = np.ptp(up, axis=1) > rounding
    leading = np.argmin(steps)
    setting = np.argmax(np.abs(up[leading]))
    origin = 0.0
    if is_linear[leading]:
        steps_to_zero = -at_start[leading, setting] / up[leading, setting]
        left_over = at_start[leading] + steps_to_zero * up[leading]
        if np.abs(left_over).max() <= _ALIKE * np.abs(at_start[leading]).max():
            origin = start + steps_to_zero * _LADDER[rungs[leading]]
    if turns.any():
        return Scale(steps[leading], steps[turns].min(), origin, varies[turns].any())
    return Scale(steps[leading], np.inf, origin, np.any(varies & ~is_linear))
