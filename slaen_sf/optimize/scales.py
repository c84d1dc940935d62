"""Finds each dial's scale from the cost itself, so that no trainer depends on the dials' units.

A dial's scale is twice the width of its section (see `sections.py`). That width suits the dial if

- it spans no fringes;
- the cost does not fall in a straight line far beyond it; and
- the section bends about as much as those of the other dials, which is Jacobi's preconditioner. A dial whose
  effect levels off before it gets there, as a weak angle's does, keeps the width at which it levels off.

A *survey* passes over the dials twice. The first pass settles the first two points, and steps downhill along
each dial as a coordinate search does, so its evaluations are not lost to the training. The second pass
settles the third, for the dials that stand out. An ordinary dial takes 3 to 10 evaluations, and one that
shows no effect or is far off up to 40. A scale changes only on evidence that stands well out of the noise.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.optimize.sections import (
    CAREFUL_CHECKS,
    CERTAIN,
    STRIDE,
    VISIBLE,
    DialReader,
    OutOfEvaluations,
    Section,
)

if TYPE_CHECKING:
    from slaen_sf.optimize.function import Function

_WIDTH = 0.5
"""Of a section, in scales: the furthest that the trainers perturb a dial."""
_LEAST_JITTER = 0.8
"""Each survey's first width is a random share of that, lest it always span a whole number of fringes."""
_TOLERATED = 4.0
"""A section whose width is off by more than this factor is taken again."""
_EXTRAPOLATED = 0.5, 2.0
"""The factors by which a width may be corrected from its bend alone. Fringes may lie further out."""
_KEPT = 2**1.5
"""A scale that is off by less than this factor is kept, as a change restarts the training."""
LEAST_PER_DIAL = 4
"""Evaluations, without which a survey is not begun."""
_LARGEST_OFFSET = 2.0**14
"""A start below this may well be an offset, as a wavelength of 1550 is, and says nothing of the scale."""

_TINY_START = 2e-3
"""A start below this is first taken for its own scale. An angle that begins there is soon widened again."""

_NEXT_TO_ZERO = 1e-11
"""A start below this is taken for 0."""
_FIRST_READINGS, _PER_FURTHER_READING = 4, 40
"""Of the noise, where a survey begins. It takes one more for each 40 evaluations it may make, up to 8."""
_EVALUATIONS_PER_CHECK, _MOST_QUICK_CHECKS = 20, 3
"""A section gets a check for every 20 evaluations that the budget has for its dial."""

_LEAP, _STILL_GROWING = 32.0, 0.25
"""A weak dial is moved 32 times further each time, while its effect grows by a quarter of that."""
_BEND_OVER_FALL = 1 / 300, 1 / 4, 8.0
"""The least, the ideal and the greatest bend of the median section, over one dial's largest fall."""

AMPLE = 150
"""Evaluations per dial, with which a survey costs little, and so is made without any sign of other units."""
_FEW_DIALS, _AMPLE_FOR_FEW = 4, 100
"""So few are surveyed before the training if each has 100 evaluations, or if the cost has no noise."""
_SPOT_CHECKS, _SPOT_WIDTH, _SPOT_EFFECT = 3, 1 / 256, 1 / 16
"""Three shifts of all dials by 1/256 of the width should each do under 1/16 of what the whole width does."""
_CLEAR = 40
"""A cost that is this many times its noise is quick to survey."""
_STEEP = 20
"""A cost that a width raises to this many times its size has a dial with a far smaller scale."""


class Surveyor:
    """Surveys a `Function` as often as it is asked to, and sets the scales of its space.

    Args:
        evaluate: the cost at theta, counted against the budget. It may be infinite.
        exact: whether the cost is known to be free of noise.

    Attributes:
        reader: holds the cost at the start, and at the point where the last survey ended.
        is_clear: whether a spot check has found the cost far above its noise.
        finished: whether that survey got through all dials.
    """

    def __init__(
        self, cost: Function, evaluate: Callable[[Floats], float], rng: np.random.Generator, exact: bool
    ) -> None:
        self._cost = cost
        self._space = cost.space
        self._rng = rng
        self._exact = exact
        affordable = cost.run.budget // (_EVALUATIONS_PER_CHECK * cost.n_parameters)
        if cost.n_parameters <= _FEW_DIALS:
            checks = min(max(affordable, 2), CAREFUL_CHECKS)
        elif exact:
            checks = 1  # L-BFGS copes with a fine dial that is missed
        else:
            checks = min(max(affordable, 1), _MOST_QUICK_CHECKS)
        self.reader = DialReader(cost, evaluate, exact, checks, rng)
        self._sections: dict[int, Section] = {}
        self._is_first = True
        self._is_guess = np.zeros(cost.n_parameters, bool)
        self.finished = False
        self.is_clear = False

    def has_cause(self) -> bool:
        """Whether to survey before the training. In doubt, a spot check moves all dials at once."""
        reader = self.reader
        cost = self._cost
        is_few = cost.n_parameters <= _FEW_DIALS
        if cost.left >= (_AMPLE_FOR_FEW if is_few else AMPLE) * cost.n_parameters:
            return True
        if (self._space.scale > 1).any() or self._has_tiny_start():
            return True
        if cost.left < 3 * LEAST_PER_DIAL * cost.n_parameters:
            return False
        reader.begin(_SPOT_CHECKS, cost.left)
        if is_few and not reader.is_noisy:
            return True
        shifts = _WIDTH * self._rng.uniform(-1, 1, (1 + _SPOT_CHECKS, cost.n_parameters))
        whole = abs(reader.change_at(reader.theta + shifts[0]))
        small = [reader.change_at(reader.theta + _SPOT_WIDTH * shift) for shift in shifts[1:]]
        self.is_clear = max(whole, abs(reader.value)) > _CLEAR * reader.noise
        rms = math.hypot(*small) / math.sqrt(_SPOT_CHECKS)
        return whole > _STEEP * abs(reader.value) > 0 or rms > max(
            VISIBLE * reader.noise, _SPOT_EFFECT * whole
        )

    def _has_tiny_start(self) -> bool:
        """Among many random angles, a few are tiny by chance. Those in other units lie far below the rest."""
        unlikely = _TINY_START * min(1, 10 / self._cost.n_parameters)
        return bool((self._guessed_widths() < _WIDTH * unlikely).any())

    def survey(self, evaluations: int, keep_steps: bool = True) -> bool:
        """Survey from the published theta, within this many evaluations. Returns whether a scale changed.

        The point where it ends is published, unless `keep_steps` is off and all scales stay.
        """
        reader = self.reader
        cost = self._cost
        self.finished = False
        if evaluations < LEAST_PER_DIAL * cost.n_parameters + _FIRST_READINGS * (not self._exact):
            return False
        reader.first_widths = np.full(cost.n_parameters, _WIDTH)
        if self._is_first:
            reader.first_widths = self._guessed_widths()
        self._is_guess = self._is_first & ((reader.first_widths != _WIDTH) | (self._space.scale > 1))
        self._is_guess &= (
            reader.first_widths * self._space.scale != _WIDTH
        )  # an offset's scale of 1 is no guess
        self._is_first = False
        self._sections.clear()
        with suppress(OutOfEvaluations):
            reader.begin(
                _FIRST_READINGS + min(evaluations // _PER_FURTHER_READING, _FIRST_READINGS), evaluations
            )
            for dial in range(cost.n_parameters):
                self._first_look(dial)
            self._equalise()
            self.finished = True

        factors = self._factors()
        changed = bool((factors != 1).any())
        if changed:
            cost.publish(self._space.rescale(factors, reader.theta))
        elif keep_steps:
            cost.publish(reader.theta)
        return changed

    def _guessed_widths(self) -> Floats:
        """What the start suggests: a tiny value is in small units, and a middling one may be an offset."""
        scale = self._space.scale
        size = abs(self._space.start * scale)
        guess = np.where(size < _LARGEST_OFFSET, np.minimum(scale, 1), scale)
        is_tiny = (size > _NEXT_TO_ZERO) & (size < _TINY_START * scale)
        guess[is_tiny] = 2 ** np.ceil(np.log2(size[is_tiny]))
        return _WIDTH * guess / scale

    # The two passes

    def _first_look(self, dial: int) -> None:
        """Find a width that spans no fringes and no long straight slope, and step downhill."""
        reader = self.reader
        width = reader.first_widths[dial] * self._rng.uniform(_LEAST_JITTER, 1)
        section = reader.smooth_section(dial, width, careful=False)
        if section is None:
            return
        width = reader.end_of_slope(dial, section)
        if width > section.width:
            changes_scale = width > _TOLERATED * section.width
            section = reader.smooth_section(dial, width, careful=changes_scale) or section
        self._accept(dial, section)

    def _equalise(self) -> None:
        """Widen the dials that do far less than the others, and narrow those that bend far more."""
        reader = self.reader
        for dial, section in list(self._sections.items()):
            if section.bend > _TOLERATED**2 * self._common_bend():
                self._narrow(dial, section, self._common_bend)
        bend = self._common_bend()
        for dial, section in list(self._sections.items()):
            is_faint = section.height < max(bend / _TOLERATED**2, VISIBLE * reader.noise)
            may_be_noise = section.height < min(bend / 2, 2 * CERTAIN * reader.noise)  # if that was misjudged
            if is_faint or may_be_noise:
                self._widen(dial, section, bend)
            elif section.width > reader.first_widths[dial] and abs(section.bend) < bend / 2:
                # It has followed a slope, and stopped up to a stride short.
                short = math.sqrt(bend / max(abs(section.bend), bend / STRIDE**2))
                self._try_wider(dial, min(short * section.width, reader.widest(dial)))

    def _common_bend(self) -> float:
        """The bend that all sections should have: the median one, as far as that suits the cost's fall."""
        reader = self.reader
        assert reader.first_value is not None
        fall = max(reader.largest_fall, (reader.first_value - reader.value) / self._cost.n_parameters)
        least, ideal, greatest = (share * fall for share in _BEND_OVER_FALL)
        noise = reader.noise
        bends = np.array([abs(section.bend) for section in self._sections.values()])
        visible = bends[bends > VISIBLE * noise]
        median = float(np.exp(np.median(np.log(visible)))) if len(visible) else ideal
        greatest = max(greatest, _TOLERATED**2 * CERTAIN * noise)
        return max(min(max(median, least), greatest), CERTAIN * noise)

    def _narrow(self, dial: int, section: Section, wanted: Callable[[], float]) -> None:
        """Narrow a section until it bends about as much as wanted, which may grow as the cost falls."""
        while section.bend > _TOLERATED * wanted():
            bend = wanted()
            factor = min(math.sqrt(section.bend / bend), _LEAP) if bend else _LEAP
            narrower = self.reader.smooth_section(dial, section.width / factor, careful=False)
            if narrower is None:  # the exact minimum along this dial, where no width is better than another
                del self._sections[dial]
                return
            section = narrower
            self._accept(dial, section)

    def _widen(self, dial: int, section: Section, bend: float) -> None:
        """Leap outwards until the dial's effect reaches `bend` or levels off, and take a section there."""
        reader = self.reader
        width = section.width
        effects = {width: section.height}
        while effects[width] < max(bend, 2 * CERTAIN * reader.noise) and width < reader.widest(dial):
            further = min(_LEAP * width, reader.widest(dial))
            effect = reader.effect(dial, further, both_sides=self._cost.n_parameters <= _FEW_DIALS)
            is_certain = effects[width] > CERTAIN * reader.noise
            levels_off = is_certain and effect < _STILL_GROWING * effects[width] * further / width
            if effect == math.inf or levels_off:
                break
            width = further
            effects[width] = effect
        largest = max(effects.values())
        width = min(width for width, effect in effects.items() if effect >= largest / 2)
        if width > section.width and largest > VISIBLE * reader.noise and self._try_wider(dial, width):
            self._narrow(
                dial, self._sections[dial], lambda: max(bend, _BEND_OVER_FALL[1] * reader.largest_fall)
            )

    def _try_wider(self, dial: int, width: float) -> bool:
        wider = self.reader.proven_section(dial, width)
        if wider is not None:
            self._accept(dial, wider)
        return wider is not None

    def _accept(self, dial: int, section: Section) -> None:
        self._sections[dial] = section
        self.reader.step_downhill(dial, section)

    def _factors(self) -> Floats:
        """By which the scales are to change: powers of two, and 1 for a scale that is nearly right."""
        reader = self.reader
        widths = reader.first_widths.copy()
        common = self._common_bend() if self._sections else 0.0
        for dial, section in self._sections.items():
            widths[dial] = section.width
            if common and section.bend > CERTAIN * reader.noise:
                widths[dial] *= np.clip(math.sqrt(common / section.bend), *_EXTRAPOLATED)
            if dial in reader.on_fringes:  # approached from above, it spans as much as a parabola can
                widths[dial] = min(widths[dial], section.width / 2)
        factors = widths / reader.first_widths
        is_kept = (factors > 1 / _KEPT) & (factors < _KEPT) & ~self._is_guess
        return np.where(is_kept, 1, 2 ** np.round(np.log2(factors))) * reader.first_widths / _WIDTH
