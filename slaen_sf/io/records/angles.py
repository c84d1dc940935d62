"""The oscillator's angles in radians: from a column, from names, or as the user gave them."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import numbered
from slaen_sf.io.columns.named import SAMPLE, Columns
from slaen_sf.io.columns.patterns import look_like_another_unit, look_like_radians
from slaen_sf.io.reading import few
from slaen_sf.io.units import RADIAN, Unit, unit_of

_UNIT_ABOVE = (
    r"\b(angle|phase|phi|theta)s?\W+((is|are) )?(in|units?)\b[\s\"=:;,]+"
    r"(?P<unit>(m?rad|deg|cyc|turn)\w*|pi\b|°|\w+(?=\W*$))"
)
_IN_CODE = re.compile(
    r"(?<![^\W_])(m\d|\d{1,3}_\d+_?(deg|rad|pi|°))|\d_?(pi|π)[\W_]?(over)?\d|\d/\d", re.IGNORECASE
)
"""As in m45, 22_5deg, 3pi_4 and 3/4 pi, where the plain number is not the angle."""


def angle_unit_of(text: str | None) -> Unit | None:
    unit = None if text is None else unit_of(str(text))
    if text is not None and not (unit and unit.base == "rad"):
        raise ValueError(f"angle_unit must be one such as 'rad', 'deg', 'mrad', 'pi' or 'turn', got {text!r}")
    return unit


def from_column(columns: Columns, index: int, angle_unit: str | None, measured: bool = False) -> Floats:
    table, title = columns.table, columns.table.title(index)
    if (own := unit_of(columns.headings[index].unit)) and own.base not in ("rad", "a.u."):
        kind = "voltages" if own.base == "V" else f"in {own.symbol}"
        raise columns.error(f"the angles in {title} are {kind}: give span, the angle that they sweep")
    unit = columns.unit(index, angle_unit, "angle_unit", _UNIT_ABOVE)
    unit = unit if unit and unit.base == "rad" else None
    values = table.numbers(index)
    largest = max(values.max(), -values.min())
    _refuse_markers(columns, index, values, largest, math.tau / unit.factor if unit else 360)
    if unit is None:
        if largest > 1.05 * math.tau:
            raise columns.error(_may_be_degrees(largest))
        if measured:
            raise columns.error(f"{title} does not say whether it is in degrees or radians: give angle_unit")
        named = columns.headings[index].is_angle and not own
        if look_like_another_unit(values[SAMPLE]) if named else not look_like_radians(values):
            raise columns.error(
                f"{title} runs from {values.min():.3g} to {values.max():.3g}, which need not be radians: "
                "give angle_unit, or span if it is a piezo's ramp"
            )
    columns.use(index, "theta" if measured else "angles", unit or "rad (the file names no unit)")
    return values if unit in (None, RADIAN) else values * (unit or RADIAN).factor


def given(name: str, angles: ArrayLike | str, angle_unit: str | None) -> Floats:
    """Numbers in `angle_unit`, or text such as "4pi" and "90 deg"."""
    unit = angle_unit_of(angle_unit)
    if isinstance(angles, str):
        found = re.fullmatch(r"\s*([+-]?[\d.]+(?:e[+-]?\d+)?)?(.*)", angles, re.DOTALL)
        own = unit_of(found[2]) if found else None
        if not (found and (own.base == "rad" if own else found[1] and not found[2].strip())):
            raise ValueError(f"{name} must be a number, or one with a unit such as '4pi', got {angles!r}")
        angles, unit = float(found[1] or 1), own or unit
    values = np.atleast_1d(checks.finite(name, angles))
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a number or a list of them, got {checks.shown(angles)}")
    largest = np.abs(values).max()
    if unit is None and (largest >= 30 and largest % 5 == 0 if name == "span" else largest > 1.05 * math.tau):
        raise ValueError(_may_be_degrees(largest))
    return values * (unit or RADIAN).factor


def for_each(names: Sequence[str], what: str, angle: ArrayLike | None, angle_unit: str | None) -> Floats:
    """One angle for each file or column: those that were given, or else the numbers in their names."""
    found = numbered(names)
    if angle is not None:
        angles = given("angle", angle, angle_unit)
        if len(angles) != len(names) and np.ndim(angle):
            raise ValueError(
                f"angle must have a value for each of the {len(names)} {what}, got {len(angles)}"
            )
        if found and np.ndim(angle) and _are_out_of_step(names, found.numbers, np.ravel(angle).tolist()):
            raise ValueError(
                f"the {what} come in the order {', '.join(few(names, 8))}, and angle in another: "
                "give both in one order, or leave angle out if the names hold the angles"
            )
        return np.broadcast_to(angles, len(names))

    told, listed = angle_unit_of(angle_unit), ", ".join(few([repr(name) for name in names], 8))
    if found and found.unit and told and found.unit != told:
        raise ValueError(
            f"the {what} {listed} are in {found.unit.symbol!r}, but angle_unit is {angle_unit!r}"
        )
    unit = found and (found.unit or told)
    steps = set(np.diff(sorted(found.numbers))) if found else set()
    is_count = found and min(steps) == 1 and len(names) < 90 and not (found.unit or found.is_angle)
    if not found or found.is_other or is_count or any(map(_IN_CODE.search, names)):
        raise ValueError(f"the names of the {what} {listed} give no angles, so give angle, one for each")
    if not unit and (not found.is_angle or look_like_another_unit(np.repeat(found.numbers, 10))):
        raise ValueError(f"if the numbers in the names of the {what} {listed} are angles, give angle_unit")
    return given("angle", found.numbers, unit.symbol if unit else None)


def _are_out_of_step(names: Sequence[str], numbers: list[float], angles: list[float]) -> bool:
    """Whether the names have the same numbers in another order, or are sorted as text, with 10 before 2."""
    are_as_text = list(names) == sorted(names) and numbers != sorted(numbers) and angles == sorted(angles)
    return are_as_text or (numbers != angles and sorted(numbers) == sorted(angles))


def _may_be_degrees(largest: float) -> str:
    return f"the angles reach {largest:g} and may be degrees, so give angle_unit as 'deg' or 'rad'"


def _refuse_markers(columns: Columns, index: int, values: Floats, largest: float, turn: float) -> None:
    """No scan jumps by two turns to its end. Such a value marks rows that hold no measurement."""
    for end in (values.max(), values.min()) if largest > 2 * turn else ():
        marked = values == end
        if abs(end) > 2 * turn and not marked.all() and np.abs(values[~marked] - end).min() > 2 * turn:
            raise columns.error(
                f"the angle in {columns.table.place(marked)} is {end:.10g}, far from all others. "
                f"If that marks rows to leave out, give missing as {end:.10g}"
            )
