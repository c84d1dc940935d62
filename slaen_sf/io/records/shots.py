"""The outcomes and angles of one table."""

import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.io.columns.named import OUTCOME_UNIT_ABOVE, SAMPLE, Columns
from slaen_sf.io.columns.quadratures import Roles
from slaen_sf.io.records import angles, ramp
from slaen_sf.io.units import NOISE_LEVELS, Unit, unit_of

_POWER_WORDS = frozenset({"power", "psd", "variance", "dbm"})


class Settings(NamedTuple):
    """The options of `read_homodyne` that give columns their meaning."""

    angle: Any = None
    angle_unit: str | None = None
    span: float | str | None = None
    unit: str | None = None
    missing: Sequence[float] = ()
    is_only_file: bool = True
    """Several files share no clock, and `angle` then has a value for each."""


class Shots(NamedTuple):
    traces: list[Floats]
    """I and Q, or those at several angles, or one."""
    units: list[Unit | None]
    angles: list[Floats | float] | None
    """For each trace."""
    times: Floats | None
    notes: list[str]
    angle_stderr: float = 0.0


def read_shots(columns: Columns, roles: Roles, settings: Settings) -> Shots:
    kept = leave_out_missing(columns, roles, settings.missing)
    traces, units = read_traces(columns, roles, settings)
    times = _times(columns) if settings.is_only_file and roles.layout != "per angle" else None
    angle, angle_unit = settings.angle if settings.is_only_file else None, settings.angle_unit
    if settings.span is not None:
        if roles.layout != "trace":
            raise columns.error("span is for one column of outcomes, so give outcome_column")
        scan, note = _scan(columns, roles.angle, traces[0], kept, settings)
        start = 0 if angle is None else angles.given("angle", angle, angle_unit)[0]
        return Shots(traces, units, [scan.angles + start], times, [note], scan.stderr)
    if roles.layout == "per angle":
        try:
            found = angles.for_each(
                [columns.table.names[i] for i in roles.outcomes], "columns", angle, angle_unit
            )
        except ValueError as error:
            raise columns.error(
                f"it is not clear which column holds the outcomes. For one, give outcome_column. "
                f"For a column per angle: {error}"
            ) from None
        return Shots(traces, units, list(found), None, [f"a column for each of {described(found)}"])
    if angle is not None and (roles.angle is not None or roles.layout != "trace"):
        raise columns.error(f"the file has its own angles, so give no angle, got {angle}")
    if roles.layout != "trace":
        return Shots(traces, units, [0, math.pi / 2], None if times is None else np.repeat(times, 2), [])
    if roles.angle is not None:
        return Shots(traces, units, [angles.from_column(columns, roles.angle, angle_unit)], times, [])
    if angle is None:
        return Shots(traces, units, None, times, [])
    if len(found := angles.given("angle", angle, angle_unit)) not in (1, len(kept)):
        raise columns.error(f"angle must be one number, or one for each row, got {len(found)}")
    return Shots(traces, units, [found[kept] if len(found) > 1 else found[0]], times, [])


def read_traces(
    columns: Columns, roles: Roles, settings: Settings, purpose: str = ""
) -> tuple[list[Floats], list[Unit | None]]:
    table, traces, units = columns.table, [], []
    names = {"iq": ["I", "Q"], "polar": ["R"]}.get(roles.layout, ["outcomes"] * len(roles.outcomes))
    for index, role in zip(roles.outcomes, names, strict=False):
        rows = slice(None)
        if roles.layout == "per angle":  # some angles may have fewer shots
            rows = slice(len(table) - int(table.columns[index].notna().to_numpy()[::-1].argmax()))
        traces.append(table.numbers(index, finite=False, rows=rows))
        units.append(_outcome_unit(columns, index, traces[-1], settings.unit))
        columns.use(index, purpose or role, units[-1])
    columns.refuse_headers_between_rows()
    if roles.layout == "polar":
        if (traces[0] < 0).any():
            raise table.bad_cell(roles.outcomes[0], int(traces[0].argmin()), "a magnitude of 0 or more")
        radius = table.numbers(roles.outcomes[0])
        theta = angles.from_column(columns, roles.outcomes[1], settings.angle_unit, measured=True)
        return [radius * np.cos(theta), radius * np.sin(theta)], units * 2
    return traces, units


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


def described(radians: Floats) -> str:
    return f"{len(radians)} angles from {math.degrees(radians[0]):.6g} to {math.degrees(radians[-1]):.6g} deg"


def _outcome_unit(columns: Columns, index: int, values: Floats, given: str | None) -> Unit | None:
    name = columns.headings[index]
    own = unit_of(name.unit)
    if (own and own.base == "rad" and name.name[-1:].isdigit()) or _is_angle(name.unit):
        return unit_of(given or "")  # the unit is that of the angle in its name
    unit = columns.unit(index, given, "unit, such as 'a.u.'", OUTCOME_UNIT_ABOVE)
    may_be_power = unit.base == "W" if unit else bool(_POWER_WORDS.intersection(name.words))
    is_one_signed = may_be_power and not given and not values.min() < 0 < values.max()
    is_nameless = not unit and not {"x", "quadrature", "outcome", "i", "q", "y", "p"}.intersection(name.words)
    if (
        is_nameless
        and values[0] < -30
        and values.min() > -170
        and values.max() < -30
        and (values[SAMPLE] % 1).any()
    ):
        raise columns.error(
            f"{columns.table.title(index)} lies around {np.median(values):.0f}, as noise powers in dBm do, "
            "which read_squeezing takes. If it is a quadrature, give unit"
        )
    if is_one_signed or (unit and unit.base in NOISE_LEVELS):
        raise columns.error(
            f"{columns.table.title(index)} holds noise powers{f' in {unit.symbol}' if unit else ''}, not "
            "quadratures: read_squeezing and `slaen squeezing` take such traces"
        )
    if unit and unit.base in ("rad", "s", "Hz"):
        raise columns.error(f"{columns.table.title(index)} is in {unit.symbol}, and so holds no outcomes")
    return unit


def _is_angle(text: str) -> bool:
    unit = unit_of(re.sub(r"^-?[\d.]+", "", text)) if text[:1].isdigit() or text[:1] == "-" else None
    return bool(unit and unit.base == "rad")


def leave_out_missing(columns: Columns, roles: Roles, markers: Sequence[float]) -> np.ndarray:
    """Returns which rows are kept."""
    marked = np.zeros(len(columns.table), bool)
    used = roles.outcomes if roles.angle is None else [*roles.outcomes, roles.angle]
    for index in used if markers else ():
        values = columns.table.values(index)
        marked |= np.isin(values, markers) | (np.isnan(values) & np.isnan(markers).any())
    columns.table = columns.table.without(marked, "marked as missing")
    return ~marked


def _times(columns: Columns) -> Floats | None:
    for index, name in enumerate(columns.headings):
        if (unit := unit_of(name.unit)) and unit.base == "s" and columns.is_axis(index):
            values = columns.table.values(index)
            if np.all(values[1:] >= values[:-1]):
                columns.use(index, "times", unit)
                return values * unit.factor
    return None


def _scan(
    columns: Columns, index: int | None, outcomes: Floats, kept: np.ndarray, settings: Settings
) -> tuple[ramp.Scan, str]:
    if index is None:
        position, error, over = np.linspace(0, 1, len(kept))[kept], 0.0, "the record"
        for axis in filter(columns.is_axis, range(len(columns.headings))):
            steps = np.diff(clock := columns.table.values(axis))
            if kept.all() and steps.min() > 0 and steps.max() > 1.9 * np.median(steps):  # rows are missing
                position = (clock - clock[0]) / np.ptp(clock)
                columns.use(axis, "the time of the scan")
                break
    else:
        unit = unit_of(columns.headings[index].unit)
        if unit and unit.base == "rad":
            raise columns.error(f"the file has its own angles, in {unit.symbol}, so give no span")
        position, error = ramp.along(columns.table.numbers(index))
        over = "the ramp"
        columns.use(index, "the ramp", unit)
    if isinstance(settings.span, str) and settings.span == "fit":
        try:
            scan = ramp.fit_span(position, outcomes)
        except ValueError as problem:
            raise ValueError(f"{columns.table.source}: {problem}") from None
        note = f"{over} spans {scan.span:.4f} +- {scan.span_stderr:.2g} rad, fitted to the fringes"
        note += ", and is not linear" * scan.is_bent
    else:
        [span] = angles.given("span", settings.span or 0, settings.angle_unit)[:1]
        if not span:
            raise ValueError(f"span must be 'fit' or an angle other than 0, got {settings.span!r}")
        scan, note = ramp.Scan(span * position, span, 0, 0), f"{over} spans {span:.6g} rad, as given"
    return scan._replace(stderr=math.hypot(scan.stderr, scan.span * error)), note
