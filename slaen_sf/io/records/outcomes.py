"""The unit of the outcomes, and columns that hold something else."""

import re

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import Columns
from slaen_sf.io.columns.preamble import SIGNAL_UNIT
from slaen_sf.io.columns.profile import SAMPLE
from slaen_sf.io.units import NOISE_LEVELS, Unit, base_of, unit_of

_POWER_WORDS = frozenset({"power", "psd", "variance", "var", "std", "stdev", "dbm"})
_QUADRATURE_WORDS = frozenset({"x", "quadrature", "outcome", "i", "q", "y", "p"})
_DBM_RANGE = -170, -30
"""A detector's noise in dBm, from the thermal noise in 1 Hz to that of a strong amplifier."""
_LEADING_NUMBER = re.compile(r"^-?[\d.]+")


def outcome_unit(columns: Columns, index: int, values: Floats, given: str | None) -> Unit | None:
    """The unit of a column of outcomes. One that cannot hold a quadrature is refused."""
    heading = columns.headings[index]
    title = columns.table.title(index)
    # In `30 deg` and `X (30 deg)`, the unit is that of the column's angle.
    follows_number = heading.name[-1:].isdigit() or _LEADING_NUMBER.match(heading.unit)
    if follows_number and base_of(_LEADING_NUMBER.sub("", heading.unit)) == "rad":
        return unit_of(given or "")

    unit = columns.unit(index, given, "unit, such as 'a.u.'", SIGNAL_UNIT)
    if unit and unit.base in ("rad", "s", "Hz"):
        raise columns.error(f"{title} is in {unit.symbol}, and so holds no outcomes")
    if not unit and not heading.has(_QUADRATURE_WORDS) and _look_like_dbm(values[SAMPLE]):
        raise columns.error(
            f"{title} lies around {np.median(values):.0f}, as noise powers in dBm do, "
            "which read_squeezing takes. If it is a quadrature, give unit"
        )
    may_be_power = unit.base == "W" if unit else heading.has(_POWER_WORDS)
    is_power = may_be_power and not given and not values.min() < 0 < values.max()
    if is_power or (unit and unit.base in NOISE_LEVELS):
        powers = f"noise powers in {unit.symbol}" if unit else "noise powers"
        raise columns.error(
            f"{title} holds {powers}, not quadratures: read_squeezing and `slaen squeezing` take such traces"
        )
    return unit


def common_unit(units: list[Unit | None], what: str) -> Unit | None:
    """The unit that these have if they agree, and else their base. `what` has them, for the message."""
    if len(set(units)) == 1:
        return units[0]
    if len({unit and unit.base for unit in units}) > 1 or units[0] is None:
        listed = " and ".join(dict.fromkeys(unit.symbol if unit else "no unit" for unit in units))
        hint = ": give unit if they are the same" if None in units else ""
        raise ValueError(f"{what} are in {listed}, which do not convert into each other{hint}")
    return Unit(units[0].base, units[0].base)


def convert(traces: list[Floats], units: list[Unit | None], to: Unit | None) -> None:
    """Brings traces that were just read from their `units` into one, in place."""
    for trace, unit in zip(traces, units, strict=True):
        if unit and to and unit != to:
            trace *= unit.factor / to.factor


def _look_like_dbm(values: Floats) -> bool:
    """Whether they lie where noise in dBm does, but for a few peaks. Whole numbers are rather counts."""
    low, high = _DBM_RANGE
    return bool(low < values.min() and np.median(values) < high and values.max() < 0 and (values % 1).any())
