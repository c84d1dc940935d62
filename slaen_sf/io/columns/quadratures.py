"""Which columns of a homodyne file hold outcomes, and which the oscillator's angle."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from slaen_sf.io.columns import pairs
from slaen_sf.io.columns.headings import ANGLE_WORDS, RAMP_WORDS
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.profile import ENOUGH_VALUES, NEARLY_ALL, ColumnProfile
from slaen_sf.io.columns.radians import look_like_radians
from slaen_sf.io.columns.series import name_series
from slaen_sf.io.tables.request import Column
from slaen_sf.io.units import base_of

_OUTCOME_WORDS = frozenset({"x", "quadrature", "quadratures", "outcome", "outcomes"})
_BESIDE_OUTCOME = frozenset({"homodyne", "value", "values", "measured", "meas"})
_SCAN_WORDS = ANGLE_WORDS | RAMP_WORDS | {"lo"}
_OUTCOMES_PER_SETTING = 10
"""With so many times fewer distinct values than its partner, a column was set and not measured."""
_FLAT_SPREAD = 0.25
"""A scan's standard deviation is 0.29 of its range. That of noise is less, since it has a peak."""


class ColumnChoice(NamedTuple):
    """The options of `read_homodyne` that choose columns.

    Attributes:
        outcomes, angle, iq, polar: `outcome_column` as a list, `angle_column`, `iq` and `polar`.
        has_listed_angles: whether there is a list of angles, with one for each column.
        taken: columns that serve another purpose, such as the vacuum.
    """

    outcomes: Sequence[Column] = ()
    angle: Column | None = None
    iq: bool | str | Sequence[Column] = False
    polar: Sequence[Column] = ()
    has_listed_angles: bool = False
    taken: Sequence[int] = ()


class Roles(NamedTuple):
    """The columns that make up a homodyne record.

    Attributes:
        layout: one trace, a column per angle, I and Q, or R and theta.
        outcomes: the columns of those, in that order.
        angle: the column with the angles of one trace, or with its ramp.
    """

    layout: Literal["trace", "per angle", "iq", "polar"]
    outcomes: list[int]
    angle: int | None = None

    @property
    def is_iq(self) -> bool:
        """Whether each shot has both quadratures."""
        return self.layout in ("iq", "polar")


def find_roles(columns: Columns, choice: ColumnChoice) -> Roles:
    """The roles that the user chose, and for the rest those that the names and values make plain."""
    angle = None if choice.angle is None else columns.find(choice.angle)
    chosen = [columns.find(column) for column in choice.polar or choice.outcomes]
    if angle in chosen or len(set(chosen)) < len(chosen):
        raise columns.error("one column cannot hold both the outcomes and the angles, or be chosen twice")
    measured = [index for index in range(len(columns.kinds)) if pairs.is_measured_phase(columns, index)]
    columns.leave_out(measured, "a measured phase")
    named_angles = [
        column.index
        for column in columns.profiles
        if column.heading.is_angle and column.index not in measured
    ]
    signals = [index for index in columns.signals if index not in choice.taken]

    if choice.polar:
        return Roles("polar", chosen)
    if choice.iq:
        return _asked_for_iq(columns, signals, choice.iq)
    if not chosen and angle is None and not choice.has_listed_angles and (both := _named_as_iq(columns)):
        if both.layout == "iq":
            _refuse_doubtful_iq(columns, both, named_angles)
        return both
    if len(chosen) > 1:
        if angle is not None:
            raise columns.error("angle_column goes with one outcome_column, so read each on its own")
        return Roles("per angle", chosen)

    if angle is None:
        candidates = [index for index in named_angles if index not in chosen]
        if len(candidates) > 1:
            raise columns.error(f"columns {candidates} all fit, so give angle_column")
        angle = candidates[0] if candidates else None
    elif angle in measured:
        raise columns.error(f"{columns.table.title(angle)} is a measured phase, not the oscillator's angle")
    if not chosen:
        signals = [index for index in signals if index != angle]
        names = [columns.table.names[index] for index in signals]
        if angle is None and len(signals) > 1 and (choice.has_listed_angles or name_series(names)):
            return Roles("per angle", signals)
        chosen = [_outcome_column(columns, signals)]
    if angle is not None and choice.angle is None and pairs.follows_outcomes(columns, angle, chosen[0]):
        raise columns.error(
            f"{columns.table.title(angle)} follows the sign of the outcomes, as a lock-in's measured phase "
            "does. If it is the oscillator's angle, give it as angle_column"
        )
    return Roles("trace", chosen, angle)


def refuse_overlooked_angles(columns: Columns, outcome: int, taken: Sequence[int]) -> None:
    """Refuses a trace without angles if another column may hold them. A scan would pass for a lock."""
    for column in columns.profiles:
        unit = column.heading.unit
        by_name = column.heading.has(_SCAN_WORDS) or base_of(unit) == "rad"
        if column.index != outcome and (by_name or (not unit and look_like_radians(column.sample))):
            raise columns.error(
                f"{columns.table.title(column.index)} may hold the oscillator's angles, but its name does "
                "not say just that: give angle_column, and span for a ramp, or outcome_column alone for one "
                "quadrature"
            )
    if others := [index for index in columns.signals if index != outcome and index not in taken]:
        raise columns.error(
            f"{columns.table.title(others[0])} may hold angles or a second quadrature: "
            "give angle_column or iq, or outcome_column alone for one quadrature"
        )


def _asked_for_iq(columns: Columns, signals: list[int], iq: bool | str | Sequence[Column]) -> Roles:
    """The pair that `iq` gives: two columns, the name that they share, or True for the only two."""
    if isinstance(iq, str):
        name = "".join(filter(str.isalnum, iq.casefold()))
        found = [pair for pair in pairs.named_pairs(columns) if pairs.shared_name(columns, pair) == name]
        if not found:
            raise columns.error(
                f"no pair of columns is named {iq!r} with I and Q, so give iq as two columns (--iq-columns)"
            )
        return Roles("iq", _only(columns, found, "iq (--iq-columns)"))
    if not isinstance(iq, bool):
        i, q = map(columns.find, iq)
        if i == q or pairs.are_reversed(columns, (i, q)):
            raise columns.error(f"iq must give I and then Q, but by their names {tuple(iq)} are not")
        return Roles("iq", [i, q])
    if both := _named_as_iq(columns):
        return both
    if len(signals) != 2 or any(columns.headings[index].is_angle for index in signals):
        raise columns.error(
            "it is not clear which columns hold I and Q, so give iq as two columns (--iq-columns)"
        )
    return Roles("iq", signals[::-1] if pairs.are_reversed(columns, (signals[0], signals[1])) else signals)


def _named_as_iq(columns: Columns) -> Roles | None:
    """Both quadratures, if a pair of columns is named as I and Q, or else as R and theta."""
    if found := pairs.named_pairs(columns):
        return Roles("iq", _only(columns, found, "iq (--iq-columns)"))
    if found := pairs.polar_pairs(columns, pairs.MAGNITUDE_WORDS):
        return Roles("polar", _only(columns, found, "polar"))
    if found := pairs.polar_pairs(columns, pairs.AMPLITUDE_WORDS | pairs.MAGNITUDE_WORDS, alike=False):
        raise columns.error(
            f"columns {found[0]} may be a lock-in's R and theta, or outcomes and the oscillator's angle: "
            "give polar, or angle_column"
        )
    return None


def _only(columns: Columns, found: list[pairs.Pair], option: str) -> list[int]:
    if len(found) > 1:
        listed = " and ".join(map(str, found[:6]))
        raise columns.error(f"columns {listed} are all pairs, so give one as {option}")
    return list(found[0])


def _refuse_doubtful_iq(columns: Columns, roles: Roles, named_angles: list[int]) -> None:
    if any(columns.profiles[index].distinct > 1 for index in named_angles):
        raise columns.error(
            "it has both quadratures and an angle, so give iq to leave the angle out, "
            "or outcome_column to use it"
        )
    x, y = (columns.profiles[index] for index in roles.outcomes)
    if "y" in y.heading.words and _was_set(x, y):
        raise columns.error(
            f"{columns.table.title(x.index)} may be a quadrature, or the axis of a plot: "
            "give iq, or outcome_column and angle_column"
        )


def _was_set(x: ColumnProfile, y: ColumnProfile) -> bool:
    """Whether x looks like a few angles, repeated sweeps or random angles, beside a y that was measured."""
    if len(x.sample) < ENOUGH_VALUES:
        return False
    is_flat = bool(x.sample.std() > _FLAT_SPREAD * np.ptp(x.sample))
    return (
        _OUTCOMES_PER_SETTING * x.distinct < y.distinct
        or x.rising_share > NEARLY_ALL > y.rising_share
        or (is_flat and look_like_radians(x.sample))
    )


def _outcome_column(columns: Columns, signals: list[int]) -> int:
    """The one that is named as outcomes are, even if its cells are bad, or else the only measurement."""
    named = [column for column in columns.profiles if column.heading.says(_OUTCOME_WORDS, _BESIDE_OUTCOME)]
    found = [column.index for column in named if column.index in signals or column.is_text] or signals
    if len(found) == 1:
        heading = columns.headings[found[0]]
        is_polar = heading.has(ANGLE_WORDS) or heading.says(pairs.MAGNITUDE_WORDS)
        if not is_polar or "x" in heading.words:
            return found[0]
    raise columns.error(
        "it is not clear which column holds the outcomes, so give outcome_column and angle_column, or iq"
    )
