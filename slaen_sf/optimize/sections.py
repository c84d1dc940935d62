"""Reads a cost along one dial at a time, and tells over what width it is a parabola.

A *section* is the parabola through the cost at three points along one dial, a *width* either side of the
present point. Further readings in between test it. If it fails, the width spans *fringes*: several periods of
the cost, or other features that are finer than the width. Every verdict allows for the measured noise.
"""

import math
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats

if TYPE_CHECKING:
    from slaen_sf.optimize.function import Function

_REMEMBERED_READINGS = 16
"""Of the cost at the present point, whose differences give the noise."""
_SINGLE_ROUNDING, _DOUBLE_ROUNDING = 3e-7, 1e-13
"""The least noise, as a share of the cost: that of single precision, unless that would hide the fall."""
_HIDDEN_FALL = 1e-4
"""The share of the cost's fall that may pass for rounding. A large offset must not hide the rest."""
_LOWER, VISIBLE, CERTAIN = 2.0, 3.5, 6.0
"""Changes of the cost, in units of the noise, that warrant a step, a verdict, and trust in their size."""
_RANGE = 1e11
"""Widths are sought up to this factor from the first, either way."""
_RETREAT = 8
"""The factor by which a width shrinks where the cost cannot be computed."""

_MISFIT = 0.12
"""The rms share of its height by which a parabola may miss. A sine's does so at a width of 1.3 rad."""
_ROUGH_FIT, _CLEAR_FIT = 0.3, 0.2
"""The shares by which it may miss, noise included, to prove a wider scale: halfway out, and close in.
A quartic misses by up to 0.25, and fringes mostly by over 0.4."""
_MISFIT_BY_NOISE = 5.0
"""The mean square by which noise may make it miss, in noise variances. It is 1.3 on average."""
_CHECKED_BETWEEN = 0.3, 0.7
"""Shares of the width. Nearer to its three points, any parabola fits."""
CAREFUL_CHECKS = 5
"""Readings that test a parabola which is in doubt."""
_PROOFS_PER_CHECK = 4
"""Further readings close to the present point, as fringes pass five checks once in fifty times."""
_STILL_ON_FRINGES = 0.25
"""A tenth of the width that still changes the cost by this share of the height is no small step."""

_STRAIGHT, STRIDE, _STILL_FALLING = 0.2, 4.0, 2.5
"""A section that bends by under 0.2 of its slope is followed in strides of 4, while each gains 2.5 times."""


class OutOfEvaluations(Exception):
    """Ends a survey, which keeps what it has found."""


class Section(NamedTuple):
    """The cost's change along a dial, as slope * u + bend * u^2 at an offset of u widths.

    Attributes:
        changes: those measured, by u.
    """

    width: float
    slope: float
    bend: float
    changes: dict[float, float]

    @property
    def height(self) -> float:
        return max(map(abs, self.changes.values()))

    @property
    def vertex(self) -> float:
        """The u at which the parabola is lowest, or infinity if it has no lowest point."""
        return -self.slope / (2 * self.bend) if self.bend > 0 else math.inf

    @property
    def misfit(self) -> float:
        """The rms by which the parabola misses the readings that did not define it."""
        misses = [change - self.slope * u - self.bend * u**2 for u, change in self.changes.items()]
        return math.hypot(*misses) / math.sqrt(max(len(misses) - 2, 1))


class DialReader:
    """Stands at one point of a `Function`, from which it takes sections and steps downhill.

    Args:
        evaluate: the cost at theta, counted against the budget. It may be infinite.
        exact: whether the cost is known to be free of noise.
        quick_checks: the readings that test a parabola which is not in doubt.

    Attributes:
        theta, value: the present point, and the cost there.
        first_value: the cost at the start of the training. If it is None, `begin` sets it.
        first_widths: of each dial, which limit how far its width is sought.
        largest_fall: of the cost, in any one step downhill.
        on_fringes: the dials whose width has had to shrink since `begin`.
    """

    def __init__(
        self,
        cost: Function,
        evaluate: Callable[[Floats], float],
        exact: bool,
        quick_checks: int,
        rng: np.random.Generator,
    ) -> None:
        self._cost = cost
        self._space = cost.space
        self._evaluate = evaluate
        self._exact = exact
        self._quick_checks = quick_checks
        self._rng = rng
        self._stop_at = 0
        self._differences: deque[float] = deque(maxlen=_REMEMBERED_READINGS)
        self._scatter = 0.0
        self.theta = cost.theta
        self.value = math.nan
        self.first_value: float | None = None
        self.first_widths = np.ones(cost.n_parameters)
        self.largest_fall = 0.0
        self.on_fringes: set[int] = set()

    def smooth_section(self, dial: int, width: float, careful: bool) -> Section | None:
        """The section at this width, or else at the widest narrower one that a parabola fits."""
        narrowest = max(self.first_widths[dial] / _RANGE, 16 * math.ulp(self.theta[dial]))
        height = 0.0
        while width >= narrowest:
            if careful:
                self._read_here()
            section = self._section(dial, width)
            if section.height == math.inf:
                width /= _RETREAT
                careful = True
                continue
            height = max(height, section.height, self.noise)
            is_quiet = height <= VISIBLE * self.noise and self._quick_checks == 1
            if not careful and (is_quiet or self._fits(dial, section, height, False)):
                return section
            if (careful or not self._exact) and self._fits(dial, section, height, True):
                return section
            careful = True
            self.on_fringes.add(dial)
            width /= 2
            large = max(_STILL_ON_FRINGES * height, VISIBLE * self.noise)
            side = self._roomier_side(dial)
            while width >= narrowest and abs(self._change(dial, side * width / 10)) > large:
                width /= 10
                if self.is_noisy:
                    self._read_here()
        return None

    def _section(self, dial: int, width: float) -> Section:
        """At a bound, both further points lie on the side that has room."""
        below = min((self.theta[dial] - self._space.lower[dial]) / width, 1.0)
        above = min((self._space.upper[dial] - self.theta[dial]) / width, 1.0)
        if 4 * below < above:
            u, v = above / 2, above
        elif 4 * above < below:
            u, v = -below, -below / 2
        else:
            u, v = -below, above
        at_u = self._change(dial, u * width)
        at_v = self._change(dial, v * width) if at_u < math.inf else math.inf
        bend = (at_v / v - at_u / u) / (v - u)
        return Section(width, at_u / u - bend * u, bend, {float(u): at_u, float(v): at_v})

    def _fits(self, dial: int, section: Section, height: float, careful: bool) -> bool:
        """Whether the parabola predicts further readings, which begin on its lower side."""
        checks = CAREFUL_CHECKS if careful else self._quick_checks
        ends = sorted(list(section.changes)[:2], key=section.changes.__getitem__)
        squares = 0.0
        for check in range(checks):
            u = ends[check % 2] * self._rng.uniform(*_CHECKED_BETWEEN)
            if not check and _CHECKED_BETWEEN[0] / 2 < section.vertex / ends[0] < _CHECKED_BETWEEN[1]:
                u = section.vertex
            if careful and (self.is_noisy or not check):
                self._read_here()
            change = self._change(dial, u * section.width)
            miss = (change - section.slope * u - section.bend * u**2) / height if height else change
            squares += miss * miss
            by_noise = self.noise / height if height else 0.0
            if not squares <= checks * (_MISFIT**2 + _MISFIT_BY_NOISE * by_noise * by_noise):
                return False
            section.changes[u] = change
        return True

    def end_of_slope(self, dial: int, section: Section) -> float:
        """The largest width over which the cost still falls in about a straight line."""
        is_straight = abs(section.bend) < _STRAIGHT * abs(section.slope) + self.noise
        if abs(section.slope) <= VISIBLE * self.noise / 2 or not is_straight:
            return section.width
        side = -math.copysign(1, section.slope)
        room = abs((self._space.upper if side > 0 else self._space.lower)[dial] - self.theta[dial])
        width = section.width
        fall = abs(section.slope)
        while STRIDE * width <= min(room, self.widest(dial)):
            further = -self._change(dial, side * STRIDE * width)
            if further < max(_STILL_FALLING * fall, CERTAIN * self.noise):
                break
            width *= STRIDE
            fall = further
        return width

    def proven_section(self, dial: int, width: float) -> Section | None:
        """A wider section, only if it is clearly a parabola: noise can hide a weak angle's fringes."""
        wider = self.smooth_section(dial, width, careful=True)
        if wider is None or wider.height < VISIBLE * self.noise or wider.misfit > _ROUGH_FIT * wider.height:
            return None
        checks = _PROOFS_PER_CHECK * self._quick_checks
        squares = 0.0
        for check in range(checks):
            u = list(wider.changes)[check % 2] * self._rng.uniform(0, _CHECKED_BETWEEN[0])
            if self.is_noisy and not check % 2:
                self._read_here()
            miss = self._change(dial, u * wider.width) - wider.slope * u - wider.bend * u**2
            squares += (miss / wider.height) ** 2 if abs(miss) < wider.height else math.inf
            if squares > checks * _CLEAR_FIT**2:
                return None
        return wider

    def effect(self, dial: int, width: float, both_sides: bool) -> float:
        """The size of the cost's change at this distance. A large one is read again, in case of a drift."""
        offset = self._roomier_side(dial) * width
        change = abs(self._change(dial, offset))
        if change > VISIBLE * self.noise and self.is_noisy:
            self._read_here()
            change = abs(self._change(dial, offset))
        if both_sides:  # one alone may return to the same cost by chance
            change = max(change, abs(self._change(dial, -offset)))
        return change

    def step_downhill(self, dial: int, section: Section) -> None:
        """Move to a section's lowest reading, if that is lower by more than noise.

        An exact cost is also read at the parabola's vertex, so that no small gain is overlooked.
        """
        if self._exact and min(section.changes) < section.vertex < max(section.changes):
            promised = section.slope * section.vertex / 2
            if promised < min(0, *section.changes.values()) - _LOWER * self.noise:
                section.changes[section.vertex] = self._change(dial, section.vertex * section.width)
        u = min(section.changes, key=section.changes.__getitem__)
        fall = -section.changes[u]
        if fall > _LOWER * self.noise:
            self.theta = self._moved(dial, u * section.width)
            self.value -= fall
            self.largest_fall = max(self.largest_fall, fall)

    def widest(self, dial: int) -> float:
        half_range = (self._space.upper[dial] - self._space.lower[dial]) / 2
        return min(self.first_widths[dial] * _RANGE, half_range)

    def _roomier_side(self, dial: int) -> int:
        theta = self.theta[dial]
        return 1 if self._space.upper[dial] - theta >= theta - self._space.lower[dial] else -1

    # Readings

    def _moved(self, dial: int, offset: float) -> Floats:
        theta = self.theta.copy()
        theta[dial] = min(max(theta[dial] + offset, self._space.lower[dial]), self._space.upper[dial])
        return theta

    def _read(self, theta: Floats) -> float:
        if self._cost.spent >= self._stop_at:
            raise OutOfEvaluations
        return self._evaluate(theta)

    def _change(self, dial: int, offset: float) -> float:
        """How the cost changes if one dial is moved."""
        return self.change_at(self._moved(dial, offset))

    def change_at(self, theta: Floats) -> float:
        """The cost at theta less that at the present point, or infinity where it cannot be computed.

        A survey goes where the training may never go, so such a place is no error. But a failure that does
        not repeat has another cause than the place, and is raised.
        """
        with np.errstate(all="ignore"):
            try:
                return self._read(theta) - self.value
            except (ValueError, ArithmeticError) as error:
                try:
                    self._read(theta)
                except ValueError, ArithmeticError:
                    return math.inf
                raise error from None

    def begin(self, readings: int, evaluations: int) -> None:
        """Stand at the published theta, and read the noise there. So many evaluations may be made in all."""
        self._stop_at = self._cost.spent + evaluations
        self.theta = self._cost.theta
        self.on_fringes.clear()
        self._differences.clear()
        self.value = self._read(self.theta)
        if self.first_value is None:
            self.first_value = self.value
        for _ in range(readings - 1):
            self._read_here()

    def _read_here(self) -> None:
        """Read the present point afresh, so that a drift is not taken for the effect of a dial."""
        if not self._exact:
            value = self._read(self.theta)
            self._differences.append(value - self.value)
            self.value = value
            self._scatter = math.hypot(*self._differences) / math.sqrt(len(self._differences))
            self._cost.noise = self._scatter / math.sqrt(2)

    @property
    def noise(self) -> float:
        """The standard deviation of the difference between two readings."""
        return max(self._scatter, self._rounding)

    @property
    def _rounding(self) -> float:
        first = self.value if self.first_value is None else self.first_value
        size = max(abs(self.value), abs(first))
        fall = max(self.largest_fall, first - self.value)
        return min(max(_HIDDEN_FALL * fall, _DOUBLE_ROUNDING * size), _SINGLE_ROUNDING * size)

    @property
    def is_noisy(self) -> bool:
        return self._scatter > self._rounding
