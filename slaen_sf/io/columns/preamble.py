"""What an instrument's settings, or a remark above the table, say about its columns."""

import re
from collections.abc import Sequence

from slaen_sf.io.units import base_of, unit_of

_GAP = r'[\s"=:;,]+'
_UNIT_IS = rf"[ _-]*(axis )?units?\b{_GAP}"
_SIGNAL = "y|vertical|amplitude|level|trace|signal"

AXIS_UNIT = (rf'\b(x|horizontal|frequency){_UNIT_IS}(?P<unit>[^\s";,]+)',)
"""As in `x-Unit;Hz`."""
SIGNAL_UNIT = (
    rf'\b({_SIGNAL}){_UNIT_IS}(ch\d:)?(?P<unit>[^\s";,]+)',
    rf"(\b({_SIGNAL})s? in|(^|;)\W*((noise|power)s? in|(power )?units?))\b{_GAP}(?P<unit>db[\w/]*)(?!\W*\d)",
)
"""As in `Vertical Units,CH1:V`. Decibels are never the axis's, so `Unit: dBm` or `level in dBm` do too."""
ANGLE_UNIT = (
    rf"\b(angle|phase|phi|theta)s?\W+((is|are) )?(in|units?)\b{_GAP}"
    r"(?P<unit>(m?rad|deg|cyc|turn)\w*|pi\b|°|\w+(?=\W*$))",
)
"""As in `angles are in degrees`. An unknown word counts only at the end of the line."""

_BANDWIDTH = re.compile(
    rf'\b(?:rbw|res(?:olution)?\.? ?b(?:and)?w(?:idth)?){_GAP}(\d+(?:[.,]\d+)?(?:e\+?\d+)?)[\s";,]*(\w*)',
    re.IGNORECASE,
)


def stated_unit(lines: Sequence[str], patterns: Sequence[str]) -> str:
    """The unit in the first line that matches one of the patterns above, or empty text.

    If each channel has its own, it is not clear which is meant, and all are given, as in "V or mV".
    """
    for line in lines:
        for pattern in patterns:
            if found := re.search(pattern, line, re.IGNORECASE):
                unit = unit_of(found["unit"])
                words = re.split(_GAP, line[found.end() :])
                others = [
                    word for word in words if unit and base_of(word) == unit.base and unit_of(word) != unit
                ]
                return " or ".join([found["unit"], *others])
    return ""


def resolution_bandwidth(lines: Sequence[str]) -> int | None:
    """An analyser's resolution bandwidth in Hz, if a line gives it."""
    found = next(filter(None, map(_BANDWIDTH.search, lines)), None)
    if found is None:
        return None
    unit = unit_of(found[2])
    return round(float(found[1].replace(",", ".")) * (unit.factor if unit else 1))
