"""Which columns of a homodyne file hold outcomes, and which the oscillator's angle."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import ANGLE_WORDS, OSCILLATOR_WORDS, numbered
from slaen_sf.io.columns.named import SAMPLE, Columns
from slaen_sf.io.tables.table import Column
from slaen_sf.io.units import unit_of

_PAIRS = (
    ("i", "q"), ("i", "quadrature"), ("x", "y"), ("x", "p"), ("q", "p"), ("re", "im"), ("real", "imag"),
    ("real", "imaginary"), ("cos", "sin"),
)  # fmt: skip
_OUTCOMES = frozenset({"x", "quadrature", "quadratures", "outcome", "outcomes"})
_BESIDE_OUTCOMES = frozenset({"homodyne", "value", "values", "measured"})
_MAGNITUDES = frozenset({"r", "magnitude", "mag", "modulus", "abs"})
_SCAN_WORDS = ANGLE_WORDS | {"lo", "piezo", "pzt", "ramp"}
_AMPLITUDES = frozenset({"amplitude", "ampl", "amp", "a"})


class Choice(NamedTuple):
    """The options of `read_homodyne` that choose columns."""

    outcomes: Sequence[Column] = ()
    angle: Column | None = None
    iq: bool | str | Sequence[Column] = False
    polar: Sequence[Column] = ()
    listed_angles: bool = False
    """Whether there is a list of angles, with one for each column."""
    taken: Sequence[int] = ()
    """Columns that serve another purpose."""


class Roles(NamedTuple):
    layout: Literal["trace", "per angle", "iq", "polar"]
    outcomes: list[int]
    """I and Q, or R and theta, in that order."""
    angle: int | None = None

    @property
    def is_iq(self) -> bool:
        return self.layout in ("iq", "polar")


def find_roles(columns: Columns, choice: Choice) -> Roles:
    angle = None if choice.angle is None else columns.find(choice.angle)
    chosen = [columns.find(column) for column in choice.polar or choice.outcomes]
    if angle in chosen or len(set(chosen)) < len(chosen):
        raise columns.error("one column cannot hold both the outcomes and the angles, or be chosen twice")
    signals = [i for i in columns.signals if i != angle and i not in choice.taken]
    if choice.polar:
        return Roles("polar", chosen)
    is_open = not chosen and angle is None and not choice.listed_angles
    if (choice.iq or is_open) and (both := _both_quadratures(columns, signals, choice.iq)):
        return both
    if len(chosen) > 1:
        return Roles("per angle", chosen)

    if angle is None:
        angle = _angle_column(columns, chosen)
    elif _is_measured(columns, angle):
        raise columns.error(f"{columns.table.title(angle)} is a measured phase, not the oscillator's angle")
    signals = [i for i in signals if i != angle]
    if not chosen:
        are_numbered = numbered([columns.table.names[i] for i in signals])
        if angle is None and len(signals) > 1 and (choice.listed_angles or are_numbered):
            return Roles("per angle", signals)
        chosen = [_outcome_column(columns, signals)]
    if angle is not None and choice.angle is None and _follows(columns, angle, chosen[0]):
        raise columns.error(
            f"{columns.table.title(angle)} follows the sign of the outcomes, as a lock-in's measured phase "
            "does. If it is the oscillator's angle, give it as angle_column"
        )
    return Roles("trace", chosen, angle)


def look_like_radians(values: Floats) -> bool:
    """Simple fractions of pi, or a scan that fills a quarter, a half or a whole turn."""
    if not len(values) or not 0.7 < np.ptp(values) < 2.1 * math.pi:
        return False
    steps = values[SAMPLE] * 180 / math.pi
    if any(np.all(np.abs(steps / step - np.rint(steps / step)) < 0.05 / step) for step in (1, 7.5)):
        return True
    ranges = (0, 0.5), (0, 1), (0, 2), (-1, 1), (-0.5, 0.5)
    return any(fills(values, start * math.pi, end * math.pi) for start, end in ranges)


def fills(values: Floats, start: float, end: float) -> bool:
    slack, low, high = (end - start) * min(0.1, max(0.02, 10 / len(values))), values.min(), values.max()
    return len(values) >= 20 and start - 3e-3 <= low < start + slack and end - slack < high <= end + 3e-3


def _both_quadratures(
    columns: Columns, signals: list[int], iq: bool | str | Sequence[Column]
) -> Roles | None:
    if not isinstance(iq, bool | str):
        first, second = (columns.find(column) for column in iq)
        if first == second or _are_reversed(columns, first, second):
            raise columns.error(f"iq must give I and then Q, but by their names {tuple(iq)} are not")
        return Roles("iq", [first, second])
    pairs, polar = _pairs(columns), _polar_pairs(columns, _MAGNITUDES)
    if isinstance(iq, str):
        stem = "".join(filter(str.isalnum, iq.casefold()))
        pairs = [pair for pair in pairs if "".join(_shared_words(columns, *pair)) == stem]
        if not pairs:
            raise columns.error(
                f"no pair of columns is named {iq!r} with I and Q, so give iq as two columns (--iq-columns)"
            )
    if len(found := pairs or polar) > 1:
        listed = " and ".join(f"({a}, {b})" for a, b in found[:6])
        raise columns.error(
            f"columns {listed} are all pairs, so give one as {'iq (--iq-columns)' if pairs else 'polar'}"
        )
    if pairs:
        phases = [i for i, name in enumerate(columns.headings) if name.is_angle or _is_measured(columns, i)]
        columns.leave_out(measured := [i for i in phases if _is_measured(columns, i)], "a measured phase")
        if not iq and any(i not in measured and len(np.unique(columns.sample(i))) > 1 for i in phases):
            raise columns.error(
                "it has both quadratures and an angle, so give iq to leave the angle out, "
                "or outcome_column to use it"
            )
        return Roles("iq", list(pairs[0]))
    if polar:
        return Roles("polar", list(polar[0]))
    if doubtful := _polar_pairs(columns, _AMPLITUDES | _MAGNITUDES, alike=False):
        raise columns.error(
            f"columns {doubtful[0]} may be a lock-in's R and theta, or outcomes and the oscillator's angle: "
            "give polar, or angle_column"
        )
    if not iq:
        return None
    if len(signals) != 2 or any(columns.headings[i].is_angle for i in signals):
        raise columns.error(
            "it is not clear which columns hold I and Q, so give iq as two columns (--iq-columns)"
        )
    return Roles("iq", signals[::-1] if _are_reversed(columns, *signals) else signals)


def _pairs(columns: Columns) -> list[tuple[int, int]]:
    """Columns whose names differ only as I does from Q."""
    by_words: dict[tuple[str, ...], list[int]] = {}
    for i, name in enumerate(columns.headings):
        by_words.setdefault(name.words, []).append(i)
    return [
        (i, partner)
        for words, indices in by_words.items()
        for k, word in enumerate(words)
        for first, second in _PAIRS
        if word == first
        for i in indices
        for partner in by_words.get((*words[:k], second, *words[k + 1 :]), ())
        if not (columns.is_axis(i) or columns.is_axis(partner))  # oscilloscopes call their time axis X
    ]


def _shared_words(columns: Columns, first: int, second: int) -> list[str]:
    return [
        a
        for a, b in zip(columns.headings[first].words, columns.headings[second].words, strict=True)
        if a == b
    ]


def _are_reversed(columns: Columns, first: int, second: int) -> bool:
    a, b = columns.headings[first], columns.headings[second]
    own, other = set(a.words) - set(b.words), set(b.words) - set(a.words)
    letters = [(x, y) for x, y in zip(a.name.casefold(), b.name.casefold(), strict=False) if x != y]
    if len(a.name) == len(b.name) and len(letters) == 1:  # as in chQ and chI
        own, other = own | {letters[0][0]}, other | {letters[0][1]}
    if any(i in own and q in other for i, q in _PAIRS):
        return False
    return any(q in own and i in other for i, q in _PAIRS) or "q" in own or "i" in other


def _polar_pairs(columns: Columns, radii: frozenset[str], alike: bool = True) -> list[tuple[int, int]]:
    """Columns named as R and theta are, of which the first is never negative."""
    named = columns.headings
    phases = [i for i, name in enumerate(named) if ANGLE_WORDS.intersection(name.words)]
    return [
        (r, theta)
        for r, name in enumerate(named)
        if radii.intersection(name.words)
        for theta in phases
        if (not alike or set(name.words) - radii == set(named[theta].words) - ANGLE_WORDS)
        and not OSCILLATOR_WORDS.intersection(named[theta].words)
        and len(values := columns.sample(r))
        and values.min() >= 0
    ]


def _is_measured(columns: Columns, index: int) -> bool:
    """Whether it is the theta of an R, or the direction of a pair of quadratures."""
    if not ANGLE_WORDS.intersection(columns.headings[index].words):
        return False
    if any(index == theta for _, theta in _polar_pairs(columns, _MAGNITUDES)):
        return True
    theta = columns.table.values(index, SAMPLE)
    for pair in _pairs(columns):
        units = [unit_of(columns.headings[i].unit) for i in pair]
        x, y = (
            columns.table.values(i, SAMPLE) * (u.factor if u else 1) for i, u in zip(pair, units, strict=True)
        )
        for unit in 1, math.pi / 180, math.pi, math.tau, 1e-3:
            with np.errstate(invalid="ignore"):
                if np.mean(np.cos(theta * unit - np.arctan2(y, x)) > math.cos(0.02)) > 0.9:
                    return True
    return False


def _follows(columns: Columns, angle: int, outcome: int) -> bool:
    """Whether angles that scatter at random have X = R cos(theta), or Y = R sin(theta), with R above 0."""
    if OSCILLATOR_WORDS.intersection(columns.headings[angle].words) or columns.is_axis(angle):
        return False
    theta, x = (columns.table.values(i, SAMPLE) for i in (angle, outcome))
    finite = np.isfinite(theta) & np.isfinite(x)
    theta, x = theta[finite], x[finite]
    if len(np.unique(theta)) < 20 or np.mean(np.diff(np.sign(np.diff(theta))) != 0) < 0.05:
        return False
    unit = unit_of(columns.headings[angle].unit)
    factor = unit.factor if unit else math.pi / 180 if np.abs(theta).max() > 7 else 1
    return any(np.all(x * wave(theta * factor) > -1e-3 * np.abs(x)) for wave in (np.cos, np.sin))


def _angle_column(columns: Columns, outcomes: list[int]) -> int | None:
    named = [i for i, name in enumerate(columns.headings) if name.is_angle and i not in outcomes]
    columns.leave_out(measured := [i for i in named if _is_measured(columns, i)], "a measured phase")
    found = [i for i in named if i not in measured]
    if len(found) > 1:
        raise columns.error(f"columns {found} all fit, so give angle_column")
    return found[0] if found else None


def _outcome_column(columns: Columns, signals: list[int]) -> int:
    named = [i for i, name in enumerate(columns.headings) if name.says(_OUTCOMES, _BESIDE_OUTCOMES)]
    found = [i for i in named if i in signals or columns.is_text(i)] or signals
    words = columns.headings[found[0]].words if found else ()
    if len(found) != 1 or (ANGLE_WORDS.intersection(words) and "x" not in words):
        raise columns.error(
            "it is not clear which column holds the outcomes, so give outcome_column and angle_column, or iq"
        )
    return found[0]


def refuse_overlooked_angles(columns: Columns, outcome: int, taken: Sequence[int]) -> None:
    """Without its angles, a scanned record would pass for one quadrature."""
    for i, name in enumerate(columns.headings):
        unit = unit_of(name.unit)
        by_name = _SCAN_WORDS.intersection(name.words) or (unit and unit.base == "rad")
        if i != outcome and (by_name or (not name.unit and look_like_radians(columns.sample(i)))):
            raise columns.error(
                f"{columns.table.title(i)} may hold the oscillator's angles, but its name does not say just "
                "that: give angle_column, and span for a ramp, or outcome_column alone for one quadrature"
            )
    if others := [i for i in columns.signals if i != outcome and i not in taken]:
        raise columns.error(
            f"{columns.table.title(others[0])} may hold angles or a second quadrature: "
            "give angle_column or iq, or outcome_column alone for one quadrature"
        )
