"""Finds each dial's scale from the cost itself, so that no trainer depends on the dials' units.

A *section* is the parabola through the cost at three points along one dial, a *width* either side of the
present point. A width suits its dial if

- the parabola also fits at points in between, so that the width spans no fringes;
- the cost does not fall in a straight line far beyond it; and
- the section bends about as much as those of the other dials, which is Jacobi's preconditioner. A dial whose
  effect levels off before it gets there, as a weak angle's does, keeps the width at which it levels off.

A *survey* passes over the dials twice. The first pass settles the first two points, and steps downhill along
each dial as a coordinate search does, so its evaluations are not lost to the training. The second pass
settles the third, for the dials that stand out. An ordinary dial takes 3 to 5 evaluations, and one that is
off by a factor of 1e9 about 30. A scale is changed only on evidence that stands well out of the noise.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats

if TYPE_CHECKING:
    from slaen_sf.optimize.function import Function

_WIDTH = 0.5
"""Of a section, in scales: the furthest that the trainers perturb a dial."""
_LEAST_JITTER = 0.8
"""Each survey's first width is a random share of that, lest it always span a whole number of fringes."""
_RANGE = 1e11
"""Widths are sought up to this factor from the first, either way."""
_TOLERATED = 4.0
"""A scale that is off by no more than this factor is kept, as a survey is hardly more exact."""
_LEAST_PER_DIAL = 4
"""Evaluations, without which a survey is not begun."""
_LARGEST_OFFSET = 2.0**14
"""A start below this may well be an offset, as a wavelength of 1550 is, and says nothing of the scale."""

_TINY_START = 2e-3
"""A start below this is first taken for its own scale. An angle that begins there is soon widened again."""

_FIRST_READINGS, _REMEMBERED_READINGS = 4, 16
"""Of the cost at the present point, whose differences give the noise."""
_ROUNDING = 3e-7
"""The least noise, as a share of the cost: that of single precision."""
_LOWER, _VISIBLE, _CERTAIN = 2.0, 3.5, 6.0
"""Changes of the cost, in units of the noise: to step downhill, to judge a section, and to rely on its
size."""

_MISFIT = 0.12
"""The rms share of its height by which a parabola may miss. A sine's does so at a width of 1.3 rad."""
_CLEAR_FIT = 0.2
"""The share by which it may miss, noise included, to prove a wider scale. Across fringes it is over 0.4."""
_MISFIT_BY_NOISE = 5.0
"""The mean square by which noise may make it miss, in noise variances. It is 1.3 on average."""
_CHECKED_BETWEEN = 0.3, 0.7
"""Shares of the width. Nearer to its three points, any parabola fits."""
_EVALUATIONS_PER_CHECK, _MOST_QUICK_CHECKS, _CAREFUL_CHECKS = 20, 3, 5
"""A dial gets a check for every 20 evaluations that the budget has for it, and 5 once it is in doubt."""
_PROOFS_PER_CHECK = 4
"""Further readings close to the present point, as fringes pass five checks once in fifty times."""
_STILL_ON_FRINGES = 0.25
"""A tenth of the width that still changes the cost by this share of the height is no small step."""

_STRAIGHT, _STRIDE, _STILL_FALLING = 0.2, 4.0, 2.5
"""A section that bends by under 0.2 of its slope is followed in strides of 4, while each gains 2.5 times."""
_LEAP, _STILL_GROWING = 32.0, 0.25
"""A weak dial is moved 32 times further each time, while its effect grows by a quarter of that."""
_BEND_OVER_FALL = 1 / 300, 1 / 4, 8.0
"""The least, the ideal and the greatest bend of the median section, over one dial's largest fall."""

_FEW_DIALS = 4
"""So few are always surveyed before the training, as that takes little."""
_SPOT_CHECKS, _SPOT_WIDTH, _SPOT_EFFECT = 3, 1 / 256, 1 / 16
"""Three shifts of all dials by 1/256 of the width should each do under 1/16 of what the whole width does."""
_STEEP = 20
"""A cost that a width raises to this many times its size has a dial with a far smaller scale."""
_EARLIEST, _DUE, _LATEST = 0.15, 0.4, 0.7
"""Shares of the budget. A stall between the first and the last calls for a survey."""
_AMPLE = 150
"""Evaluations per dial, with which a survey is made when it is due, also without a stall."""
_STALLED = 5e-3
"""A training has stalled if its last third gains under this share of all its gain, noise included."""
_FEWEST_FOR_NO_GAIN = 12
"""Checkpoints in each third, to tell that a training has gained nothing at all."""


class _OutOfEvaluations(Exception):
    """Ends a survey, which keeps what it has found."""


class _Section(NamedTuple):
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
    def misfit(self) -> float:
        """The rms by which the parabola misses the readings that did not define it."""
        misses = [change - self.slope * u - self.bend * u**2 for u, change in self.changes.items()]
        return math.hypot(*misses) / math.sqrt(max(len(misses) - 2, 1))


class Surveyor:
    """Surveys a `Function` as often as it is asked to, and sets the scales of its space.

    Args:
        evaluate: the cost at theta, counted against the budget. It may be infinite.
        exact: whether the cost is known to be free of noise.

    Attributes:
        first_value: the cost at the start of the training. If it is None, the first survey sets it.
        value: the cost at the point where the last survey ended.
        finished: whether that survey got through all dials.
    """

    def __init__(
        self, cost: Function, evaluate: Callable[[Floats], float], rng: np.random.Generator, exact: bool
    ) -> None:
        self._cost = cost
        self._space = cost.space
        self._evaluate = evaluate
        self._rng = rng
        self._exact = exact
        checks = cost.run.budget // (_EVALUATIONS_PER_CHECK * cost.n_parameters)
        self._quick_checks = min(max(checks, 1), _MOST_QUICK_CHECKS)
        if cost.n_parameters <= _FEW_DIALS:
            self._quick_checks = min(max(checks, 2), _CAREFUL_CHECKS)
        elif exact:
            self._quick_checks = 1  # L-BFGS copes with a fine dial that is missed
        self.first_value: float | None = None
        self._is_first = True
        self._scatter = 0.0
        self._largest_fall = 0.0
        self._differences: deque[float] = deque(maxlen=_REMEMBERED_READINGS)
        self.value = math.nan
        self.finished = False

    def has_cause(self) -> bool:
        """Whether to survey before the training. With many dials, a spot check moves them all at once."""
        cost = self._cost
        if cost.n_parameters <= _FEW_DIALS or (self._space.scale > 1).any() or self._has_tiny_start():
            return True
        if cost.left < 3 * _LEAST_PER_DIAL * cost.n_parameters:
            return False
        self._stop_at = cost.run.budget
        self._theta = cost.theta
        self._read_noise(_SPOT_CHECKS)
        shifts = _WIDTH * self._rng.uniform(-1, 1, (1 + _SPOT_CHECKS, cost.n_parameters))
        whole = abs(self._change_at(self._theta + shifts[0]))
        small = [self._change_at(self._theta + _SPOT_WIDTH * shift) for shift in shifts[1:]]
        rms = math.hypot(*small) / math.sqrt(_SPOT_CHECKS)
        return whole > _STEEP * abs(self.value) > 0 or rms > max(_VISIBLE * self._noise, _SPOT_EFFECT * whole)

    def _has_tiny_start(self) -> bool:
        """Among many random angles, a few are tiny by chance. Those in other units lie far below the rest."""
        return bool(
            (self._guessed_widths() < _WIDTH * _TINY_START * min(1, 10 / self._cost.n_parameters)).any()
        )

    def survey(self, evaluations: int, keep_steps: bool = True) -> bool:
        """Survey from the published theta, within this many evaluations. Returns whether a scale changed.

        The point where it ends is published, unless `keep_steps` is off and all scales stay.
        """
        cost = self._cost
        self.finished = False
        if evaluations < _LEAST_PER_DIAL * cost.n_parameters + _FIRST_READINGS * (not self._exact):
            return False
        self._stop_at = cost.spent + evaluations
        self._theta = cost.theta.copy()
        self._first_widths = np.full(cost.n_parameters, _WIDTH)
        if self._is_first:
            self._first_widths = self._guessed_widths()
        self._is_first = False
        self._sections: dict[int, _Section] = {}
        self._on_fringes: set[int] = set()
        with suppress(_OutOfEvaluations):
            self._read_noise(_FIRST_READINGS)
            for dial in range(cost.n_parameters):
                self._first_look(dial)
            self._equalise()
            self.finished = True

        factors = self._factors()
        changed = bool((factors != 1).any())
        if changed:
            cost.publish(self._space.rescale(factors, self._theta))
        elif keep_steps:
            cost.publish(self._theta)
        return changed

    def _guessed_widths(self) -> Floats:
        """What the start suggests: a tiny value is in small units, and a middling one may be an offset."""
        scale = self._space.scale
        size = abs(self._space.start * scale)
        guess = np.where(size < _LARGEST_OFFSET, np.minimum(scale, 1), scale)
        is_tiny = (size > 1 / _RANGE) & (size < _TINY_START * scale)
        guess[is_tiny] = 2 ** np.ceil(np.log2(size[is_tiny]))
        return _WIDTH * guess / scale

    # The two passes

    def _first_look(self, dial: int) -> None:
        """Find a width that spans no fringes and no long straight slope, and step downhill."""
        width = self._first_widths[dial] * self._rng.uniform(_LEAST_JITTER, 1)
        section = self._smooth_section(dial, width, careful=False)
        if section is None:
            return
        if section.height > _VISIBLE * self._noise and abs(section.bend) < _STRAIGHT * abs(section.slope):
            width = self._end_of_slope(dial, section)
            if width > section.width:
                section = (
                    self._smooth_section(dial, width, careful=width > _TOLERATED * section.width) or section
                )
        self._accept(dial, section)

    def _equalise(self) -> None:
        """Widen the dials that do far less than the others, and narrow those that bend far more."""
        for dial, section in list(self._sections.items()):
            if section.bend > _TOLERATED**2 * self._common_bend():
                self._narrow(dial, section, self._common_bend)
        bend = self._common_bend()
        for dial, section in list(self._sections.items()):
            if section.height < max(bend / _TOLERATED**2, _VISIBLE * self._noise):
                self._widen(dial, section, bend)
            elif (
                section.width > self._first_widths[dial] and _VISIBLE * self._noise < section.bend < bend / 2
            ):
                # It has followed a slope, and stopped up to a stride short.
                width = min(section.width * min(math.sqrt(bend / section.bend), _STRIDE), self._widest(dial))
                self._try_wider(dial, width)

    def _common_bend(self) -> float:
        """The bend that all sections should have: the median one, if that suits how far the cost falls."""
        assert self.first_value is not None
        fall = max(self._largest_fall, (self.first_value - self.value) / self._cost.n_parameters)
        least, ideal, greatest = (share * fall for share in _BEND_OVER_FALL)
        noise = self._noise
        bends = np.array([abs(section.bend) for section in self._sections.values()])
        visible = bends[bends > _VISIBLE * noise]
        median = float(np.quantile(visible, 0.5, method="lower")) if len(visible) else 0.0
        suits = least <= median <= max(greatest, _TOLERATED**2 * _CERTAIN * noise)
        return max(median if suits else ideal, _CERTAIN * noise)

    def _narrow(self, dial: int, section: _Section, wanted: Callable[[], float]) -> None:
        """Narrow a section until it bends about as much as wanted, which may grow as the cost falls."""
        while section.bend > _TOLERATED * (bend := wanted()):
            factor = min(math.sqrt(section.bend / bend), _LEAP) if bend else _LEAP
            narrower = self._smooth_section(dial, section.width / factor, careful=False)
            if narrower is None:  # the exact minimum along this dial, where no width is better than another
                del self._sections[dial]
                return
            section = narrower
            self._accept(dial, section)

    def _widen(self, dial: int, section: _Section, bend: float) -> None:
        """Leap outwards until the dial's effect reaches `bend` or levels off, and take a section there."""
        width = section.width
        effects = {width: section.height}
        while effects[width] < bend and width < self._widest(dial):
            further = min(_LEAP * width, self._widest(dial))
            effect = self._effect(dial, further)
            is_certain = effects[width] > _CERTAIN * self._noise
            levels_off = is_certain and effect < _STILL_GROWING * effects[width] * further / width
            if effect == math.inf or levels_off:
                break
            width = further
            effects[width] = effect
        largest = max(effects.values())
        width = min(width for width, effect in effects.items() if effect >= largest / 2)
        if width > section.width and largest > _VISIBLE * self._noise and self._try_wider(dial, width):
            self._narrow(
                dial, self._sections[dial], lambda: max(bend, _BEND_OVER_FALL[1] * self._largest_fall)
            )

    def _effect(self, dial: int, width: float) -> float:
        """The size of the cost's change at this distance. A large one is read again, in case of a drift."""
        offset = self._roomier_side(dial) * width
        change = abs(self._change(dial, offset))
        if change > _VISIBLE * self._noise and self._is_noisy:
            self._read_here()
            change = abs(self._change(dial, offset))
        if self._cost.n_parameters <= _FEW_DIALS:  # one side alone may return to the same cost by chance
            change = max(change, abs(self._change(dial, -offset)))
        return change

    def _try_wider(self, dial: int, width: float) -> bool:
        """Accept a wider section only if it is clearly a parabola: noise can hide a weak angle's fringes."""
        wider = self._smooth_section(dial, width, careful=True)
        if wider is None or wider.height < _VISIBLE * self._noise or wider.misfit > _CLEAR_FIT * wider.height:
            return False
        checks = _PROOFS_PER_CHECK * self._quick_checks
        squares = 0.0
        for check in range(checks):
            u = list(wider.changes)[check % 2] * self._rng.uniform(0, _CHECKED_BETWEEN[0])
            if self._is_noisy and not check % 2:
                self._read_here()
            miss = self._change(dial, u * wider.width) - wider.slope * u - wider.bend * u**2
            squares += (miss / wider.height) ** 2 if abs(miss) < wider.height else math.inf
            if squares > checks * _CLEAR_FIT**2:
                return False
        self._accept(dial, wider)
        return True

    def _factors(self) -> Floats:
        """By which the scales are to change. Dials that are off by about the same factor change alike."""
        widths = self._first_widths.copy()
        for dial, section in self._sections.items():
            widths[dial] = section.width
            if dial in self._on_fringes:
                widths[dial] /= 2  # it was approached from above, and so spans as much as a parabola can
        octaves = np.log2(widths / self._first_widths)
        tolerated = math.log2(_TOLERATED)
        median = np.quantile(octaves, 0.5, method="lower")
        common = median if not -tolerated < median <= tolerated else 0.0
        alike = (abs(octaves - median) < tolerated) | (-tolerated < octaves - common) & (
            octaves - common <= tolerated
        )
        alike &= self._first_widths >= _WIDTH * _TINY_START  # a guess from a tiny start is not worth keeping
        return 2 ** np.round(np.where(alike, common, octaves)) * self._first_widths / _WIDTH

    # One dial

    def _smooth_section(self, dial: int, width: float, careful: bool) -> _Section | None:
        """The section at this width, or else at the widest narrower one that a parabola fits."""
        narrowest = max(self._first_widths[dial] / _RANGE, 16 * math.ulp(self._theta[dial]))
        height = 0.0
        while width >= narrowest:
            if careful:
                self._read_here()
            section = self._section(dial, width)
            if section.height == math.inf:
                width /= _LEAP if careful else _TOLERATED
                careful = True
                continue
            height = max(height, section.height, self._noise)
            is_quiet = height <= _VISIBLE * self._noise and self._quick_checks == 1
            if not careful and (is_quiet or self._fits(dial, section, height, False)):
                return section
            if (careful or not self._exact) and self._fits(dial, section, height, True):
                return section
            careful = True
            self._on_fringes.add(dial)
            width /= 2
            large = max(_STILL_ON_FRINGES * height, _VISIBLE * self._noise)
            while (
                width >= narrowest and abs(self._change(dial, self._roomier_side(dial) * width / 10)) > large
            ):
                width /= 10
                if self._is_noisy:
                    self._read_here()
        return None

    def _section(self, dial: int, width: float) -> _Section:
        """At a bound, both further points lie on the side that has room."""
        below = min((self._theta[dial] - self._space.lower[dial]) / width, 1.0)
        above = min((self._space.upper[dial] - self._theta[dial]) / width, 1.0)
        if 4 * below < above:
            u, v = above / 2, above
        elif 4 * above < below:
            u, v = -below, -below / 2
        else:
            u, v = -below, above
        at_u = self._change(dial, u * width)
        at_v = self._change(dial, v * width) if at_u < math.inf else math.inf
        bend = (at_v / v - at_u / u) / (v - u)
        return _Section(width, at_u / u - bend * u, bend, {float(u): at_u, float(v): at_v})

    def _fits(self, dial: int, section: _Section, height: float, careful: bool) -> bool:
        """Whether the parabola predicts further readings, which begin on its lower side."""
        checks = _CAREFUL_CHECKS if careful else self._quick_checks
        ends = sorted(list(section.changes)[:2], key=section.changes.__getitem__)
        lowest = -section.slope / (2 * section.bend) if section.bend > 0 else math.inf
        squares = 0.0
        for check in range(checks):
            u = ends[check % 2] * self._rng.uniform(*_CHECKED_BETWEEN)
            if not check and _CHECKED_BETWEEN[0] / 2 < lowest / ends[0] < _CHECKED_BETWEEN[1]:
                u = lowest
            if careful and (self._is_noisy or not check):
                self._read_here()
            change = self._change(dial, u * section.width)
            miss = (change - section.slope * u - section.bend * u**2) / height if height else change
            squares += miss * miss
            by_noise = self._noise / height if height else 0.0
            if not squares <= checks * (_MISFIT**2 + _MISFIT_BY_NOISE * by_noise * by_noise):
                return False
            section.changes[u] = change
        return True

    def _end_of_slope(self, dial: int, section: _Section) -> float:
        """The largest width over which the cost still falls in about a straight line."""
        side = -math.copysign(1, section.slope)
        room = abs((self._space.upper if side > 0 else self._space.lower)[dial] - self._theta[dial])
        width = section.width
        fall = abs(section.slope)
        while _STRIDE * width <= min(room, self._widest(dial)):
            further = -self._change(dial, side * _STRIDE * width)
            if further < _STILL_FALLING * fall:
                break
            width *= _STRIDE
            fall = further
        return width

    def _accept(self, dial: int, section: _Section) -> None:
        """Keep a section, and step to its lowest reading if that is lower by more than noise."""
        self._sections[dial] = section
        u = min(section.changes, key=section.changes.__getitem__)
        fall = -section.changes[u]
        if fall > _LOWER * self._noise:
            self._theta = self._moved(dial, u * section.width)
            self.value -= fall
            self._largest_fall = max(self._largest_fall, fall)

    def _widest(self, dial: int) -> float:
        return min(self._first_widths[dial] * _RANGE, (self._space.upper[dial] - self._space.lower[dial]) / 2)

    def _roomier_side(self, dial: int) -> int:
        theta = self._theta[dial]
        return 1 if self._space.upper[dial] - theta >= theta - self._space.lower[dial] else -1

    # Readings

    def _moved(self, dial: int, offset: float) -> Floats:
        theta = self._theta.copy()
        theta[dial] = min(max(theta[dial] + offset, self._space.lower[dial]), self._space.upper[dial])
        return theta

    def _read(self, theta: Floats) -> float:
        if self._cost.spent >= self._stop_at:
            raise _OutOfEvaluations
        return self._evaluate(theta)

    def _change(self, dial: int, offset: float) -> float:
        """How the cost changes if one dial is moved."""
        return self._change_at(self._moved(dial, offset))

    def _change_at(self, theta: Floats) -> float:
        """The cost at theta, less that at the present point. It is infinite where the cost cannot be
        computed.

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

    def _read_noise(self, readings: int) -> None:
        self._differences.clear()
        self.value = self._read(self._theta)
        if self.first_value is None:
            self.first_value = self.value
        for _ in range(readings - 1):
            self._read_here()

    def _read_here(self) -> None:
        """Read the present point afresh, so that a drift is not taken for the effect of a dial."""
        if not self._exact:
            value = self._read(self._theta)
            self._differences.append(value - self.value)
            self.value = value
            self._scatter = math.hypot(*self._differences) / math.sqrt(len(self._differences))

    @property
    def _noise(self) -> float:
        """The standard deviation of the difference between two readings."""
        return max(self._scatter, self._rounding)

    @property
    def _rounding(self) -> float:
        return _ROUNDING * max(abs(self.value), abs(self.first_value or 0))

    @property
    def _is_noisy(self) -> bool:
        return self._scatter > self._rounding


def with_surveys(
    cost: Function, train: Callable[[], Generator[float]], rng: np.random.Generator
) -> Iterator[float]:
    """The checkpoints of `train()`, with surveys where there is cause for them.

    Most dials are angles or squeezing, and a survey would only take from their budget. So one is made first
    only on a sign of other units, and later if the training stalls. By then dials show that had no effect at
    the start. Whenever a scale changes, `train` is called again to go on from the published theta.
    """
    budget = cost.run.budget
    surveyor = Surveyor(cost, cost, rng, exact=False)
    if surveyor.has_cause():
        surveyor.survey(cost.left // 2)
    checkpoints = train()
    estimates: list[float] = []
    earliest = _EARLIEST * budget
    due = _DUE * budget if budget >= _AMPLE * cost.n_parameters else math.inf
    while (estimate := next(checkpoints, None)) is not None:
        yield estimate
        estimates.append(estimate)
        if surveyor.first_value is None:
            surveyor.first_value = estimate
        if earliest <= cost.spent <= _LATEST * budget and (cost.spent >= due or _has_stalled(estimates)):
            earliest = math.inf
            if surveyor.survey(cost.left // 2, keep_steps=False):
                checkpoints.close()
                checkpoints = train()
                estimates.clear()
                earliest = cost.spent + _EARLIEST * budget


def _has_stalled(estimates: list[float]) -> bool:
    """Whether the last third of the checkpoints is hardly lower than the third before."""
    third = len(estimates) // 3
    if third < 2:
        return False
    before = np.array(estimates[-2 * third : -third])
    last = np.array(estimates[-third:])
    by_chance = float(np.std(np.diff(last))) / math.sqrt(third)
    whole_gain = np.mean(estimates[: max(third // 4, 1)]) - last.mean()
    never_gained = third >= _FEWEST_FOR_NO_GAIN and np.mean(estimates[:third]) - last.mean() <= 0
    return bool(never_gained or abs(before.mean() - last.mean()) + by_chance <= _STALLED * whole_gain)
