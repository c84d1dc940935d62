"""Homodyne records from lab files: which column is which, and in what units."""

import math
import os
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.homodyne.phase import PhaseEstimate, estimate_phase
from slaen_sf.io.table import Column, Table, read_table
from slaen_sf.robust import Calibration, location

_ANGLE_WORDS = {"phase", "phases", "angle", "angles", "phi", "theta", "φ", "θ"}
_OUTCOME_WORDS = {"x", "quadrature", "quadratures", "outcome", "outcomes"}
_RADIANS_PER = {"rad": 1.0, "deg": math.pi / 180, "mrad": 1e-3, "pi": math.pi, "turn": math.tau}
_UNIT_WORDS = {
    **dict.fromkeys(["rad", "rads", "radian", "radians"], "rad"),
    **dict.fromkeys(["deg", "degs", "degree", "degrees", "°", "º"], "deg"),
    **dict.fromkeys(["turn", "turns", "cycle", "cycles"], "turn"),
    **dict.fromkeys(["pi", "π"], "pi"),
    "mrad": "mrad",
}
_VOLTS_PER = {"v": 1.0, "volt": 1.0, "volts": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6}


@dataclass(frozen=True, eq=False)
class HomodyneRecord:
    outcomes: Floats
    """In amplitude units if `calibrated`, else as in the file."""
    angles: Floats | None
    """In radians, or None for a single quadrature at an unknown angle."""
    calibrated: bool = False
    calibration: Calibration | None = None
    """The uncertainty of the offset and gain that a vacuum record gave."""

    def estimate_phase(self, estimator: Any = "adaptive", confidence: float = 0.95) -> PhaseEstimate:
        """`estimate_phase` on this record, with the calibration's uncertainty included."""
        return estimate_phase(self.outcomes, self.angles, estimator, confidence, calibration=self.calibration)


def read_homodyne(
    path: str | os.PathLike[str],
    outcome_column: Column | None = None,
    angle_column: Column | None = None,
    *,
    angle: float | None = None,
    angle_unit: str | None = None,
    iq: bool = False,
    vacuum: str | os.PathLike[str] | ArrayLike | None = None,
    vacuum_variance: float | None = None,
    skip: int = 0,
    decimal: str | None = None,
    record: int | None = None,
) -> HomodyneRecord:
    """Read outcomes and local-oscillator angles from a text, .npy or .npz file.

    Args:
        outcome_column, angle_column: a name, or a number from 0, where the file does not make them plain.
        angle: of a trace that has no angle column.
        angle_unit: "rad", "deg", "mrad", "pi" or "turn", where the header does not say.
        iq: the file's two columns are both quadratures of each shot. Columns named I and Q are taken so.
        vacuum: a shot-noise record from the same detector, as a file or an array. It sets offset and scale.
        vacuum_variance: or else, that of the vacuum in the file's units, such as 0.25, 0.5 or 1.
        skip, decimal, record: for files that are ambiguous without them, which the error message will say.
    """
    if vacuum is not None and vacuum_variance is not None:
        raise ValueError(f"give vacuum or vacuum_variance, not both: got vacuum_variance={vacuum_variance}")
    if angle_unit is not None:
        angle_unit = _UNIT_WORDS[checks.one_of("angle_unit", angle_unit, _UNIT_WORDS)]
    table = read_table(path, skip, decimal, record)
    angle_index = _angle_column(table, outcome_column) if angle_column is None else table.find(angle_column)
    indices = _outcome_columns(table, outcome_column, angle_index, iq)
    traces = [table.numbers(index, finite=False) for index in indices]

    angles = None
    if angle is not None and (angle_index is not None or len(traces) == 2):
        raise table.error(f"the file has its own angles, so give no angle, got {angle}")
    if len(traces) == 2:
        angles = np.repeat([0, math.pi / 2], len(traces[0]))
    elif angle_index is not None:
        angles = _in_radians(table, table.numbers(angle_index), _stated_unit(table, angle_index), angle_unit)
    elif angle is not None:
        angles = _in_radians(table, np.full(len(traces[0]), checks.number("angle", angle)), None, angle_unit)

    calibration = None
    if vacuum is not None:
        if isinstance(vacuum, str | os.PathLike):
            noise = _vacuum_traces(read_table(vacuum, decimal=decimal), table, indices, outcome_column)
        else:
            noise = [checks.finite("vacuum", vacuum).ravel()] * len(traces)
        traces = [_calibrated(trace, shot_noise) for trace, shot_noise in zip(traces, noise, strict=True)]
        shots, apart = len(noise[0]), noise[0] is not noise[-1]
        calibration = Calibration(math.sqrt(VACUUM_VARIANCE / shots), 1 / math.sqrt(2 * shots), apart)
    elif vacuum_variance is not None:
        gain = math.sqrt(VACUUM_VARIANCE / checks.positive("vacuum_variance", vacuum_variance))
        traces = [gain * trace for trace in traces]
    outcomes = traces[0] if len(traces) == 1 else np.concatenate(traces)
    return HomodyneRecord(outcomes, angles, vacuum is not None or vacuum_variance is not None, calibration)


def _words(text: str) -> set[str]:
    return set(re.findall(r"[°º]|[^\W\d_º]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold()))


def _named(table: Table, words: set[str], others: set[str], what: str) -> int | None:
    """The column that is called by one of `words`, or else the one whose longer name has one of them."""
    names = [
        _words(re.sub(r"[\[(].*", "", name)) - _UNIT_WORDS.keys() - _VOLTS_PER.keys() for name in table.names
    ]
    found = [i for i, name in enumerate(names) if name and name <= words]
    found = found or [i for i, name in enumerate(names) if name & words and not name & others]
    if what == "outcome_column":  # oscilloscopes call their time axis X
        found = [i for i in found if not table.is_axis(i)]
    if len(found) > 1:
        raise table.error(f"columns {found} all fit, so give {what}")
    return found[0] if found else None


def _angle_column(table: Table, outcome_column: Column | None) -> int | None:
    named = _named(table, _ANGLE_WORDS, _OUTCOME_WORDS - {"quadrature"}, "angle_column")
    if named is not None or len(table.names) == 1:
        return None if outcome_column is not None and named == table.find(outcome_column) else named
    alike = [
        i for i in range(len(table.names)) if not table.is_text(i) and _look_like_angles(table.columns[i])
    ]
    return (
        alike[0]
        if len(alike) == 1 and (outcome_column is None or alike[0] != table.find(outcome_column))
        else None
    )


def _look_like_angles(column: Any) -> bool:
    """Right angles only, or a scan that fills half a turn or a whole one, in radians or degrees."""
    if column.dtype.kind not in "iuf" or not np.isfinite(values := column.to_numpy(float)).all():
        return False
    for half_turns in values / math.pi, values / 180:
        low, high = half_turns.min(), half_turns.max()
        if 0.4 < high - low < 2.1 and np.all(
            np.abs(2 * half_turns[:10_000] - np.rint(2 * half_turns[:10_000])) < 2e-3
        ):
            return True
        for start, end in (0, 1), (0, 2), (-1, 1):
            slack = (end - start) * min(0.05, 10 / len(values))
            if len(values) >= 20 and start - 1e-3 <= low < start + slack and end - slack < high <= end + 1e-3:
                return True
    return False


def _outcome_columns(table: Table, chosen: Column | None, angle_index: int | None, iq: bool) -> list[int]:
    if chosen is not None and not iq:
        if table.find(chosen) == angle_index:
            raise table.error(f"column {chosen!r} cannot hold both the outcomes and the angles")
        return [table.find(chosen)]
    signals = [
        i for i in range(len(table.names)) if i != angle_index and not (table.is_axis(i) or table.is_text(i))
    ]
    letters = [re.sub(r"\s*[\[(].*", "", table.names[i]).casefold() for i in signals]
    if angle_index is None and sorted(letters) in (["i", "q"], ["p", "x"]):
        return signals if letters[0] in "ix" else signals[::-1]
    if iq:
        if len(signals) != 2 or angle_index is not None:
            raise table.error(f"iq needs two columns of outcomes and none of angles, got {len(signals)}")
        return signals
    named = _named(table, _OUTCOME_WORDS, _ANGLE_WORDS, "outcome_column")
    if named is None and len(signals) != 1 and (len(table.names) > 1 or angle_index is not None):
        raise table.error(
            "it is not clear which column holds the outcomes, so give outcome_column and angle_column, or iq"
        )
    return [named if named is not None else signals[0] if signals else 0]


def _stated_unit(table: Table, index: int) -> str | None:
    heading = f"{table.names[index]} {table.units[index]}"
    if re.search(r"2\s*\*?\s*(pi|π)", heading, re.IGNORECASE):
        raise table.error(f"the unit in {heading.strip()!r} is not clear, so rename the column")
    units = {_UNIT_WORDS[word] for word in _words(heading) & _UNIT_WORDS.keys()}
    if not units and _words(heading) & _VOLTS_PER.keys():
        raise table.error(
            f"the angles in {heading.strip()!r} are voltages, so convert them to radians or degrees"
        )
    for line in table.preamble if not units else ():  # such as "# angles in degrees"
        units |= {
            "deg" for word in _words(line) if _UNIT_WORDS.get(word) == "deg" and _words(line) & _ANGLE_WORDS
        }
    return next((unit for unit in ("pi", *_RADIANS_PER) if unit in units), None)


def _in_radians(table: Table, angles: Floats, stated: str | None, given: str | None) -> Floats:
    if stated and given and stated != given:
        raise table.error(f"its header gives the angles in {stated!r}, but angle_unit is {given!r}")
    if not (stated or given) and (largest := max(angles.max(), -angles.min())) > 1.05 * math.tau:
        raise table.error(
            f"the angles reach {largest:g} and may be degrees, so give angle_unit as 'deg' or 'rad'"
        )
    angles *= _RADIANS_PER[stated or given or "rad"]
    return angles


def _vacuum_traces(vacuum: Table, table: Table, indices: list[int], chosen: Column | None) -> list[Floats]:
    """In the units of the signal's columns."""

    def volts(of: Table, index: int) -> float | None:
        words = _words(f"{of.names[index]} {of.units[index]}")
        return next((factor for word, factor in _VOLTS_PER.items() if word in words), None)

    same_layout = len(vacuum.names) == len(table.names) or (
        isinstance(chosen, str) and chosen in vacuum.names
    )
    chosen = chosen if same_layout else None
    columns = _outcome_columns(vacuum, chosen, _angle_column(vacuum, chosen), iq=len(indices) == 2)
    if len(columns) != len(indices):
        raise vacuum.error("a vacuum record of two quadratures cannot calibrate one")
    pairs = [(i, volts(vacuum, i), volts(table, j)) for i, j in zip(columns, indices, strict=True)]
    return [vacuum.numbers(i) * (own / signal if own and signal else 1) for i, own, signal in pairs]


def _calibrated(trace: Floats, vacuum: Floats) -> Floats:
    found = location(vacuum)
    quiet = vacuum[np.abs(vacuum - found.value) <= 5 * found.scale]
    if len(quiet) < 10 or np.ptp(quiet) == 0:
        raise ValueError(
            f"vacuum must be a record of noise with at least 10 shots, got {checks.shown(vacuum)}"
        )
    return (trace - quiet.mean()) * (math.sqrt(VACUUM_VARIANCE) / quiet.std(ddof=1))
