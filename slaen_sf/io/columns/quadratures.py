"""Which columns of a homodyne file hold outcomes, and which the oscillator's angle."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from slaen_sf.io.columns import pairs
from slaen_sf.io.columns.headings import ANGLE_WORDS, RAMP_WORDS, numbered
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.patterns import look_like_radians, look_set
from slaen_sf.io.tables.request import Column
from slaen_sf.io.units import unit_of

_OUTCOMES = frozenset({"x", "quadrature", "quadratures", "outcome", "outcomes"})
_BESIDE_OUTCOMES = frozenset({"homodyne", "value", "values", "measured", "meas"})
_SCAN_WORDS = ANGLE_WORDS | RAMP_WORDS | {"lo"}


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
    if choice.iq:
        return _asked_for_iq(columns, signals, choice.iq)
    if not chosen and angle is None and not choice.listed_angles and (both := _named_as_iq(columns)):
        _refuse_doubtful_iq(columns, both)
        return both
    if len(chosen) > 1:
        if angle is not None:
            raise columns.error("angle_column goes with one outcome_column, so read each on its own")
        return Roles("per angle", chosen)

    if angle is None:
        angle = _angle_column(columns, chosen)
    elif pairs.is_measured(columns, angle):
        raise columns.error(f"{columns.table.title(angle)} is a measured phase, not the oscillator's angle")
    signals = [i for i in signals if i != angle]
    if not chosen:
        are_numbered = numbered([columns.table.names[i] for i in signals])
        if angle is None and len(signals) > 1 and (choice.listed_angles or are_numbered):
            return Roles("per angle", signals)
        chosen = [_outcome_column(columns, signals)]
    if angle is not None and choice.angle is None and pairs.follows_outcomes(columns, angle, chosen[0]):
        raise columns.error(
            f"{columns.table.title(angle)} follows the sign of the outcomes, as a lock-in's measured phase "
            "does. If it is the oscillator's angle, give it as angle_column"
        )
    return Roles("trace", chosen, angle)


def _asked_for_iq(columns: Columns, signals: list[int], iq: bool | str | Sequence[Column]) -> Roles:
    if not isinstance(iq, bool | str):
        first, second = (columns.find(column) for column in iq)
        if first == second or pairs.are_reversed(columns, first, second):
            raise columns.error(f"iq must give I and then Q, but by their names {tuple(iq)} are not")
        return Roles("iq", [first, second])
    if isinstance(iq, str):
        stem, named = "".join(filter(str.isalnum, iq.casefold())), pairs.named_pairs(columns)
        if not (found := [pair for pair in named if "".join(pairs.shared_words(columns, *pair)) == stem]):
            raise columns.error(
                f"no pair of columns is named {iq!r} with I and Q, so give iq as two columns (--iq-columns)"
            )
        return Roles("iq", _only(columns, found, "iq (--iq-columns)"))
    if both := _named_as_iq(columns):
        return both
    if len(signals) != 2 or any(columns.headings[i].is_angle for i in signals):
        raise columns.error(
            "it is not clear which columns hold I and Q, so give iq as two columns (--iq-columns)"
        )
    return Roles("iq", signals[::-1] if pairs.are_reversed(columns, *signals) else signals)


def _named_as_iq(columns: Columns) -> Roles | None:
    if found := pairs.named_pairs(columns):
        _note_measured_phases(columns)
        return Roles("iq", _only(columns, found, "iq (--iq-columns)"))
    if found := pairs.polar_pairs(columns, pairs.MAGNITUDES):
        return Roles("polar", _only(columns, found, "polar"))
    if found := pairs.polar_pairs(columns, pairs.AMPLITUDES | pairs.MAGNITUDES, alike=False):
        raise columns.error(
            f"columns {found[0]} may be a lock-in's R and theta, or outcomes and the oscillator's angle: "
            "give polar, or angle_column"
        )
    return None


def _only(columns: Columns, found: list[tuple[int, int]], option: str) -> list[int]:
    if len(found) > 1:
        listed = " and ".join(map(str, found[:6]))
        raise columns.error(f"columns {listed} are all pairs, so give one as {option}")
    return list(found[0])


def _refuse_doubtful_iq(columns: Columns, roles: Roles) -> None:
    if roles.layout != "iq":
        return
    if any(len(np.unique(columns.sample(i))) > 1 for i in _named_as_angles(columns)):
        raise columns.error(
            "it has both quadratures and an angle, so give iq to leave the angle out, "
            "or outcome_column to use it"
        )
    x, y = roles.outcomes
    if "y" in columns.headings[y].words and look_set(columns.sample(x), columns.sample(y)):
        raise columns.error(
            f"{columns.table.title(x)} may be a quadrature, or the axis of a plot: "
            "give iq, or outcome_column and angle_column"
        )


def _note_measured_phases(columns: Columns) -> list[int]:
    measured = [i for i in range(len(columns.headings)) if pairs.is_measured(columns, i)]
    columns.leave_out(measured, "a measured phase")
    return measured


def _named_as_angles(columns: Columns) -> list[int]:
    measured = _note_measured_phases(columns)
    return [i for i, name in enumerate(columns.headings) if name.is_angle and i not in measured]


def _angle_column(columns: Columns, outcomes: list[int]) -> int | None:
    found = [i for i in _named_as_angles(columns) if i not in outcomes]
    if len(found) > 1:
        raise columns.error(f"columns {found} all fit, so give angle_column")
    return found[0] if found else None


def _outcome_column(columns: Columns, signals: list[int]) -> int:
    named = [i for i, name in enumerate(columns.headings) if name.says(_OUTCOMES, _BESIDE_OUTCOMES)]
    spoilt = [i for i in named if columns.is_text(i) and columns.table.cells(i).notna().any()]
    found = [i for i in named if i in signals or i in spoilt] or signals
    words = columns.headings[found[0]].words if found else ()
    is_polar = ANGLE_WORDS.intersection(words) or (words and pairs.MAGNITUDES.issuperset(words))
    if len(found) != 1 or (is_polar and "x" not in words):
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
