"""Columns that belong together, as I and Q or R and theta do, and the phases that were measured with them."""

import math

import numpy as np

from slaen_sf.io.columns.headings import ANGLE_WORDS, OSCILLATOR_WORDS
from slaen_sf.io.columns.named import SAMPLE, Columns
from slaen_sf.io.columns.patterns import are_even, steps_of
from slaen_sf.io.units import unit_of

_PAIRS = (
    ("i", "q"), ("i", "quadrature"), ("x", "y"), ("x", "p"), ("q", "p"), ("re", "im"), ("real", "imag"),
    ("real", "imaginary"), ("cos", "sin"), ("vx", "vy"), ("ux", "uy"),
)  # fmt: skip
MAGNITUDES = frozenset({"r", "magnitude", "mag", "modulus", "abs"})
AMPLITUDES = frozenset({"amplitude", "ampl", "amp", "a"})
"""These may name a magnitude, or an oscilloscope's trace."""


def named_pairs(columns: Columns) -> list[tuple[int, int]]:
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
        if not (_is_abscissa(columns, i) or _is_abscissa(columns, partner))
    ]


def _is_abscissa(columns: Columns, index: int) -> bool:
    """Oscilloscopes call their time axis X. A lock-in's X may run one way too, but not in even steps."""
    return columns.is_axis(index) and (index == 0 or are_even(steps_of(columns.sample(index))))


def shared_words(columns: Columns, first: int, second: int) -> list[str]:
    return [
        a
        for a, b in zip(columns.headings[first].words, columns.headings[second].words, strict=True)
        if a == b
    ]


def are_reversed(columns: Columns, first: int, second: int) -> bool:
    a, b = columns.headings[first], columns.headings[second]
    own, other = set(a.words) - set(b.words), set(b.words) - set(a.words)
    letters = [(x, y) for x, y in zip(a.name.casefold(), b.name.casefold(), strict=False) if x != y]
    if len(a.name) == len(b.name) and len(letters) == 1:  # as in chQ and chI
        own, other = own | {letters[0][0]}, other | {letters[0][1]}
    if any(i in own and q in other for i, q in _PAIRS):
        return False
    return any(q in own and i in other for i, q in _PAIRS) or "q" in own or "i" in other


def polar_pairs(columns: Columns, radii: frozenset[str], alike: bool = True) -> list[tuple[int, int]]:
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


def is_measured(columns: Columns, index: int) -> bool:
    """Whether it is the theta of an R, or the direction of a pair of quadratures."""
    if not ANGLE_WORDS.intersection(columns.headings[index].words):
        return False
    if any(index == theta for _, theta in polar_pairs(columns, MAGNITUDES)):
        return True
    theta = columns.table.values(index, SAMPLE)
    for pair in named_pairs(columns):
        units = [unit_of(columns.headings[i].unit) for i in pair]
        x, y = (
            columns.table.values(i, SAMPLE) * (u.factor if u else 1) for i, u in zip(pair, units, strict=True)
        )
        for unit in 1, math.pi / 180, math.pi, math.tau, 1e-3:
            with np.errstate(invalid="ignore"):
                if np.mean(np.cos(theta * unit - np.arctan2(y, x)) > math.cos(0.02)) > 0.9:
                    return True
    return False


def follows_outcomes(columns: Columns, angle: int, outcome: int) -> bool:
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
