"""The angles of a piezo scan, over a column with the ramp or over the whole record."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import RAMP_WORDS
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.records import angles, ramp
from slaen_sf.io.units import unit_of


def on_the_ramp(columns: Columns, index: int) -> tuple[Floats, float]:
    """Each shot's position from 0 to 1, and the error of that 0."""
    unit = unit_of(columns.headings[index].unit)
    if unit and unit.base == "rad":
        raise columns.error(f"the file has its own angles, in {unit.symbol}, so give no span")
    columns.use(index, "the ramp", unit)
    return ramp.along(columns.table.numbers(index))


def refuse_overlooked_ramp(columns: Columns, outcome: int) -> None:
    """It may fall, or turn round, and then the angle does not rise with the rows."""
    for index, name in enumerate(columns.headings):
        is_named_ramp = index != outcome and RAMP_WORDS.intersection(name.words)
        if is_named_ramp and len(np.unique(columns.sample(index))) > 1:
            raise columns.error(
                f"{columns.table.title(index)} may be the ramp: give angle_column, as that or as the time"
            )


def in_the_record(columns: Columns, kept: np.ndarray) -> Floats:
    """Each shot's position from 0 to 1. Rows that were left out count, and so do gaps in a clock."""
    for axis in filter(columns.is_axis, range(len(columns.headings))):
        steps = np.diff(clock := columns.table.values(axis))
        if kept[0] and kept[-1] and steps.min() > 0 and steps.max() > 1.9 * np.median(steps):
            columns.use(axis, "the time of the scan")
            return (clock - clock[0]) / np.ptp(clock)
    return np.linspace(0, 1, len(kept))[kept]


def spanned(
    position: Floats, error: float, outcomes: Floats, span: float | str, angle_unit: str | None
) -> tuple[ramp.Scan, str]:
    """The scan, and its span in words."""
    if isinstance(span, str) and span == "fit":
        scan = ramp.fit_span(position, outcomes)
        note = f"{scan.span:.4f} +- {scan.span_stderr:.2g} rad, fitted to the fringes"
        note += ", and is not linear" if scan.is_bent else ""
    elif radians := angles.given("span", span, angle_unit)[0]:
        scan, note = ramp.Scan(radians * position, radians, 0, 0), f"{radians:.6g} rad, as given"
    else:
        raise ValueError(f"span must be 'fit' or an angle other than 0, got {span!r}")
    return scan._replace(stderr=math.hypot(scan.stderr, scan.span * error)), note
