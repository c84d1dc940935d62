"""The unit of the outcomes, and columns that hold something else."""

import re

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import OUTCOME_UNIT_ABOVE, SAMPLE, Columns
from slaen_sf.io.units import NOISE_LEVELS, Unit, unit_of

_POWER_WORDS = frozenset({"power", "psd", "variance", "var", "std", "stdev", "dbm"})
_QUADRATURE_WORDS = frozenset({"x", "quadrature", "outcome", "i", "q", "y", "p"})


def outcome_unit(columns: Columns, index: int, values: Floats, given: str | None) -> Unit | None:
    """Refuses a column that cannot hold a quadrature."""
    name, title = columns.headings[index], columns.table.title(index)
    # In `30 deg` and `X (30 deg)`, the unit is that of the column's angle.
    own = unit_of(re.sub(r"^-?[\d.]+", "", name.unit))
    if own and own.base == "rad" and (name.name[-1:].isdigit() or re.match(r"-?[\d.]", name.unit)):
        return unit_of(given or "")

    unit = columns.unit(index, given, "unit, such as 'a.u.'", OUTCOME_UNIT_ABOVE)
    if unit and unit.base in ("rad", "s", "Hz"):
        raise columns.error(f"{title} is in {unit.symbol}, and so holds no outcomes")
    if not unit and not _QUADRATURE_WORDS.intersection(name.words) and _look_like_dbm(values[SAMPLE]):
        raise columns.error(
            f"{title} lies around {np.median(values):.0f}, as noise powers in dBm do, "
            "which read_squeezing takes. If it is a quadrature, give unit"
        )
    may_be_power = unit.base == "W" if unit else bool(_POWER_WORDS.intersection(name.words))
    is_power = may_be_power and not given and not values.min() < 0 < values.max()
    if is_power or (unit and unit.base in NOISE_LEVELS):
        raise columns.error(
            f"{title} holds noise powers{f' in {unit.symbol}' if unit else ''}, not "
            "quadratures: read_squeezing and `slaen squeezing` take such traces"
        )
    return unit


def _look_like_dbm(values: Floats) -> bool:
    return bool(values.min() > -170 and values.max() < -30 and (values % 1).any())


def common_unit(units: list[Unit | None], what: str) -> Unit | None:
    """Their own if they agree, and else the one without a prefix."""
    if len(set(units)) == 1:
        return units[0]
    if len({unit and unit.base for unit in units}) > 1 or units[0] is None:
        listed = " and ".join(dict.fromkeys(unit.symbol if unit else "no unit" for unit in units))
        hint = ": give unit if they are the same" if None in units else ""
        raise ValueError(f"{what} are in {listed}, which do not convert into each other{hint}")
    return Unit(units[0].base, units[0].base)


def converted(traces: list[Floats], units: list[Unit | None], to: Unit | None) -> list[Floats]:
    """In place, and so only for traces that were just read."""
    for trace, unit in zip(traces, units, strict=True):
        if unit and to and unit != to:
            trace *= unit.factor / to.factor
    return traces
