"""The angles of a piezo scan, over a column with the ramp or over the whole record."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.headings import RAMP_WORDS
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.quadratures import Roles
from slaen_sf.io.fits import ramp
from slaen_sf.io.fits.fringes import Scan, fit_span
from slaen_sf.io.records import angles
from slaen_sf.io.tables.table import Mask
from slaen_sf.io.units import unit_of

_GAP_IN_STEPS = 1.9
"""A clock's step that is so many times the usual one has skipped a row."""


def read_scan(
    columns: Columns, roles: Roles, outcomes: Floats, kept: Mask, span: float | str, angle_unit: str | None
) -> tuple[Scan, str]:
    """The scan of one trace, and a note on its span. `kept` marks its rows among those of the file."""
    if roles.layout != "trace":
        raise columns.error("span is for one column of outcomes, so give outcome_column")
    if roles.angle is None:
        _refuse_overlooked_ramp(columns, roles.outcomes[0])
        position = _positions_in_time(columns, kept)
        start_error = 0.0
    else:
        position, start_error = _positions_on_the_ramp(columns, roles.angle)
    try:
        scan, words = _spanned(position, outcomes, span, angle_unit)
    except ValueError as error:
        raise ValueError(f"{columns.table.source}: {error}") from None
    scan = scan._replace(stderr=math.hypot(scan.stderr, scan.span * start_error))
    return scan, f"{'the record' if roles.angle is None else 'the ramp'} spans {words}"


def _positions_on_the_ramp(columns: Columns, index: int) -> tuple[Floats, float]:
    unit = unit_of(columns.headings[index].unit)
    if unit and unit.base == "rad":
        raise columns.error(f"the file has its own angles, in {unit.symbol}, so give no span")
    columns.use(index, "the ramp", unit)
    return ramp.positions(columns.table.numbers(index, remedy=angles.MISSING_REMEDY))


def _refuse_overlooked_ramp(columns: Columns, outcome: int) -> None:
    """A ramp may fall, or turn round, and then the angle does not rise with the rows."""
    for column in columns.profiles:
        if column.index != outcome and column.heading.has(RAMP_WORDS) and column.distinct > 1:
            raise columns.error(
                f"{columns.table.title(column.index)} may be the ramp: "
                "give angle_column, as that or as the time"
            )


def _positions_in_time(columns: Columns, kept: Mask) -> Floats:
    """Each shot's position from 0 to 1. Rows that were left out count, and so do gaps in a clock."""
    for axis in columns.axes if kept[0] and kept[-1] and len(kept) > 1 else ():
        clock = columns.table.values(axis)
        steps = np.diff(clock)
        if steps.min() > 0 and steps.max() > _GAP_IN_STEPS * np.median(steps):
            columns.use(axis, "the time of the scan")
            return (clock - clock[0]) / np.ptp(clock)
    return np.linspace(0, 1, len(kept))[kept]


def _spanned(
    position: Floats, outcomes: Floats, span: float | str, angle_unit: str | None
) -> tuple[Scan, str]:
    """The scan with the span that was given or fitted, and that span in words."""
    if isinstance(span, str) and span == "fit":
        scan = fit_span(position, outcomes)
        bend = ", and is not linear" if scan.is_bent else ""
        return scan, f"{scan.span:.4f} +- {scan.span_stderr:.2g} rad, fitted to the fringes{bend}"
    radians = angles.from_option("span", span, angle_unit)[0]
    if not radians:
        raise ValueError(f"span must be 'fit' or an angle other than 0, got {span!r}")
    return Scan(radians * position, radians), f"{radians:.6g} rad, as given"
