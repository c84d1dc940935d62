"""The oscillator's angles in radians: from a column, from names, or as the user gave them."""

import math
import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.preamble import ANGLE_UNIT
from slaen_sf.io.columns.profile import ENOUGH_VALUES, SAMPLE
from slaen_sf.io.columns.radians import LARGEST_RADIANS, look_like_another_unit, look_like_radians
from slaen_sf.io.columns.series import NameSeries, name_series
from slaen_sf.io.reading import few
from slaen_sf.io.units import RADIAN, Unit, unit_of

MISSING_REMEDY = ". To leave such rows out, give missing as nan"
_NUMBER_AND_UNIT = re.compile(r"\s*([+-]?[\d.]+(?:e[+-]?\d+)?)?(.*)", re.DOTALL)
_LEAST_SPAN_IN_DEGREES = 30
_SPAN_STEP_IN_DEGREES = 5
"""A span may well be many turns in radians, so only a large and round one is taken for degrees."""
_FEWEST_DEGREE_STEPS = 90
"""Fewer names whose numbers differ by 1 count runs or channels, since they would not fill a quarter turn."""
_MARKER_TURNS = 2
"""No scan jumps by so many turns to its last value."""


def angle_unit_of(text: str | None) -> Unit | None:
    """The unit that the option `angle_unit` names."""
    if text is None:
        return None
    unit = unit_of(str(text))
    if not (unit and unit.base == "rad"):
        raise ValueError(f"angle_unit must be one such as 'rad', 'deg', 'mrad', 'pi' or 'turn', got {text!r}")
    return unit


def from_column(columns: Columns, index: int, angle_unit: str | None, is_measured: bool = False) -> Floats:
    """A column of angles. Without a unit they are radians, if nothing speaks against that.

    A phase that `is_measured` may stay small in any unit, so it must have one.
    """
    heading = columns.headings[index]
    title = columns.table.title(index)
    written = unit_of(heading.unit)
    if written and written.base not in ("rad", "a.u."):
        kind = "voltages" if written.base == "V" else f"in {written.symbol}"
        raise columns.error(f"the angles in {title} are {kind}: give span, the angle that they sweep")
    unit = columns.unit(index, angle_unit, "angle_unit", ANGLE_UNIT)
    unit = unit if unit and unit.base == "rad" else None
    values = columns.table.numbers(index, remedy=MISSING_REMEDY)
    largest = max(values.max(), -values.min())
    turn = math.tau / unit.factor if unit else 360
    if largest > _MARKER_TURNS * turn:
        _refuse_markers(columns, values, _MARKER_TURNS * turn)

    if unit is None:
        if largest > LARGEST_RADIANS:
            raise columns.error(_may_be_degrees(largest))
        if is_measured:
            raise columns.error(f"{title} does not say whether it is in degrees or radians: give angle_unit")
        if heading.is_angle and not written:
            is_doubtful = len(values) >= ENOUGH_VALUES and look_like_another_unit(values[SAMPLE])
        else:
            is_doubtful = not look_like_radians(values)
        if is_doubtful:
            raise columns.error(
                f"{title} runs from {values.min():.3g} to {values.max():.3g}, which need not be radians: "
                "give angle_unit, or span if it is a piezo's ramp"
            )
    columns.use(index, "theta" if is_measured else "angles", unit or "rad (the file names no unit)")
    return values * unit.factor if unit and unit != RADIAN else values


def from_option(name: str, angles: ArrayLike | str, angle_unit: str | None) -> Floats:
    """The option `angle` or `span`, as numbers in `angle_unit`, or text such as "4pi" or "90 deg"."""
    unit = angle_unit_of(angle_unit)
    if isinstance(angles, str):
        number, rest = _NUMBER_AND_UNIT.findall(angles)[0]
        written = unit_of(rest)
        if not (written.base == "rad" if written else number and not rest.strip()):
            raise ValueError(f"{name} must be a number, or one with a unit such as '4pi', got {angles!r}")
        angles = float(number or 1)
        unit = written or unit
    values = np.atleast_1d(checks.finite(name, angles))
    if values.ndim != 1 or not len(values):
        raise ValueError(f"{name} must be a number or a list of them, got {checks.shown(angles)}")
    largest = np.abs(values).max()
    if name == "span":
        may_be_degrees = largest >= _LEAST_SPAN_IN_DEGREES and largest % _SPAN_STEP_IN_DEGREES == 0
    else:
        may_be_degrees = largest > LARGEST_RADIANS
    if unit is None and may_be_degrees:
        raise ValueError(_may_be_degrees(largest))
    return values * (unit or RADIAN).factor


def for_each(names: Sequence[str], what: str, angle: ArrayLike | None, angle_unit: str | None) -> Floats:
    """One angle for each file or column: the option `angle`, or else the numbers in these names."""
    series = name_series(names)
    if angle is None:
        return _from_names(names, series, what, angle_unit)
    angles = from_option("angle", angle, angle_unit)
    if np.ndim(angle):
        if len(angles) != len(names):
            raise ValueError(
                f"angle must have a value for each of the {len(names)} {what}, got {len(angles)}"
            )
        if series and _are_out_of_step(names, series, np.ravel(angle).tolist()):
            raise ValueError(
                f"the {what} come in the order {', '.join(few(names, 8))}, and angle in another: "
                "give both in one order, or leave angle out if the names hold the angles"
            )
    return np.broadcast_to(angles, len(names))


def described(radians: Floats) -> str:
    """A list of angles in a few words."""
    return f"{len(radians)} angles from {math.degrees(radians[0]):.6g} to {math.degrees(radians[-1]):.6g} deg"


def _from_names(names: Sequence[str], series: NameSeries | None, what: str, angle_unit: str | None) -> Floats:
    these = f"the {what} {', '.join(few([repr(name) for name in names], 8))}"
    told = angle_unit_of(angle_unit)
    if series and series.unit and told and series.unit != told:
        raise ValueError(f"{these} are in {series.unit.symbol!r}, but angle_unit is {angle_unit!r}")
    if series is None or series.is_no_angle or _is_count(series):
        raise ValueError(f"the names of {these} give no angles, so give angle, one for each")
    if series.may_be_negative:
        raise ValueError(
            f"in the names of {these}, the '-' may be a minus sign or a hyphen: give angle, one for each"
        )
    unit = series.unit or told
    if not unit and (not series.is_named_angle or look_like_another_unit(np.array(series.numbers))):
        raise ValueError(f"if the numbers in the names of {these} are angles, give angle_unit")
    return from_option("angle", series.numbers, unit.symbol if unit else None)


def _is_count(series: NameSeries) -> bool:
    """Whether the numbers rather count runs, since some differ by 1 and nothing says that they are angles."""
    if series.unit or series.is_named_angle:
        return False
    return np.diff(sorted(series.numbers)).min() == 1 and len(series.numbers) < _FEWEST_DEGREE_STEPS


def _are_out_of_step(names: Sequence[str], series: NameSeries, angles: list[float]) -> bool:
    """Whether the names have the same numbers in another order, or are sorted as text, with 10 before 2."""
    numbers = series.numbers
    if series.may_be_negative:
        angles = [abs(angle) for angle in angles]
    if numbers == angles:
        return False
    are_sorted_as_text = (
        list(names) == sorted(names) and numbers != sorted(numbers) and angles == sorted(angles)
    )
    return are_sorted_as_text or sorted(numbers) == sorted(angles)


def _may_be_degrees(largest: float) -> str:
    return f"the angles reach {largest:g} and may be degrees, so give angle_unit as 'deg' or 'rad'"


def _refuse_markers(columns: Columns, values: Floats, jump: float) -> None:
    """An end of the range that is a `jump` from all other angles marks rows without a measurement."""
    for end in values.max(), values.min():
        marked = values == end
        if abs(end) > jump and not marked.all() and np.abs(values[~marked] - end).min() > jump:
            raise columns.error(
                f"the angle in {columns.table.place(marked)} is {end:.10g}, far from all others. "
                f"If that marks rows to leave out, give missing as {end:.10g}"
            )
