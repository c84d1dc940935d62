"""Columns that belong together, as I and Q or R and theta do, and the phases that were measured with them."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import ANGLE_WORDS, OSCILLATOR_WORDS
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.profile import ENOUGH_VALUES, NEARLY_ALL, SAMPLE
from slaen_sf.io.columns.radians import LARGEST_RADIANS
from slaen_sf.io.units import DEGREE, RADIAN, unit_of

type Pair = tuple[int, int]

MAGNITUDE_WORDS = frozenset({"r", "magnitude", "mag", "modulus", "abs"})
AMPLITUDE_WORDS = frozenset({"amplitude", "ampl", "amp", "a"})
"""These may name a magnitude, or an oscilloscope's trace."""
_PAIR_WORDS = (
    ("i", "q"), ("i", "quadrature"), ("x", "y"), ("x", "p"), ("q", "p"), ("re", "im"), ("real", "imag"),
    ("real", "imaginary"), ("cos", "sin"), ("vx", "vy"), ("ux", "uy"),
)  # fmt: skip
_RADIANS_PER_UNIT = 1, math.pi / 180, math.pi, math.tau, 1e-3
"""Of radians, degrees, pi, turns and milliradians."""
_PHASE_TOLERANCE = 0.02
"""In radians, about a degree. A lock-in's theta is that close to the direction of its rounded X and Y."""
_SIGN_TOLERANCE = 1e-3
"""Near a zero of the cosine, a rounded angle may give it the wrong sign."""
_FEWEST_TURNS = 0.05
"""A scan turns round at a smaller share of its steps. Noise does at two in three."""


def named_pairs(columns: Columns) -> list[Pair]:
    """The columns whose names differ only as I does from Q, in that order."""
    by_words: dict[tuple[str, ...], list[int]] = {}
    for index, heading in enumerate(columns.headings):
        # Oscilloscopes call their time axis X. A lock-in's X may run one way too, but not in even steps.
        is_axis = columns.kinds[index].orders_rows and (
            index == 0 or columns.profiles[index].is_evenly_spaced
        )
        if not is_axis:
            by_words.setdefault(heading.words, []).append(index)
    return [
        (index, partner)
        for words, indices in by_words.items()
        for place, word in enumerate(words)
        for first, second in _PAIR_WORDS
        if word == first
        for index in indices
        for partner in by_words.get((*words[:place], second, *words[place + 1 :]), ())
    ]


def shared_name(columns: Columns, pair: Pair) -> str:
    """The words that both names of a pair have, run together, such as "bob" for Bob_X and Bob_P."""
    first, second = (columns.headings[index].words for index in pair)
    return "".join(word for word, other in zip(first, second, strict=True) if word == other)


def are_reversed(columns: Columns, pair: Pair) -> bool:
    """Whether the names say that Q comes first."""
    first, second = (columns.headings[index] for index in pair)
    in_first = set(first.words) - set(second.words)
    in_second = set(second.words) - set(first.words)
    letters = [(a, b) for a, b in zip(first.name.casefold(), second.name.casefold(), strict=False) if a != b]
    if len(first.name) == len(second.name) and len(letters) == 1:  # as in chQ and chI
        in_first.add(letters[0][0])
        in_second.add(letters[0][1])
    if any(i in in_first and q in in_second for i, q in _PAIR_WORDS):
        return False
    return (
        any(q in in_first and i in in_second for i, q in _PAIR_WORDS) or "q" in in_first or "i" in in_second
    )


def polar_pairs(columns: Columns, radius_words: frozenset[str], alike: bool = True) -> list[Pair]:
    """Columns named as R and theta are, where R is never negative. If `alike`, their other words agree."""
    phases = [
        column
        for column in columns.profiles
        if column.heading.has(ANGLE_WORDS) and not column.heading.has(OSCILLATOR_WORDS)
    ]
    radii = [
        column
        for column in columns.profiles
        if column.heading.has(radius_words) and len(column.sample) and column.sample.min() >= 0
    ]
    return [
        (radius.index, phase.index)
        for radius in radii
        for phase in phases
        if not alike or set(radius.heading.words) - radius_words == set(phase.heading.words) - ANGLE_WORDS
    ]


def is_measured_phase(columns: Columns, index: int) -> bool:
    """Whether a column is the theta of an R, or the direction of a pair of quadratures in any unit."""
    if not columns.headings[index].has(ANGLE_WORDS):
        return False
    if any(index == phase for _, phase in polar_pairs(columns, MAGNITUDE_WORDS)):
        return True
    theta = columns.table.values(index, SAMPLE)
    for x, y in named_pairs(columns):
        direction = np.arctan2(_in_base_unit(columns, y), _in_base_unit(columns, x))
        for factor in _RADIANS_PER_UNIT:
            with np.errstate(invalid="ignore"):
                agrees = np.cos(theta * factor - direction) > math.cos(_PHASE_TOLERANCE)
            if agrees.mean() > NEARLY_ALL:
                return True
    return False


def follows_outcomes(columns: Columns, angle: int, outcome: int) -> bool:
    """Whether angles that scatter at random have X = R cos(theta), or Y = R sin(theta), with R above 0."""
    heading = columns.headings[angle]
    if heading.has(OSCILLATOR_WORDS) or columns.profiles[angle].distinct < ENOUGH_VALUES:
        return False
    turns_round = np.diff(np.sign(columns.profiles[angle].steps)) != 0
    if turns_round.mean() < _FEWEST_TURNS:
        return False
    both = np.array([columns.table.values(index, SAMPLE) for index in (angle, outcome)])
    theta, x = both[:, np.isfinite(both).all(0)]
    if len(theta) < ENOUGH_VALUES:
        return False
    unit = unit_of(heading.unit) or (DEGREE if np.abs(theta).max() > LARGEST_RADIANS else RADIAN)
    waves = np.cos(theta * unit.factor), np.sin(theta * unit.factor)
    return any(np.all(x * wave > -_SIGN_TOLERANCE * np.abs(x)) for wave in waves)


def _in_base_unit(columns: Columns, index: int) -> Floats:
    unit = unit_of(columns.headings[index].unit)
    return columns.table.values(index, SAMPLE) * (unit.factor if unit else 1)
