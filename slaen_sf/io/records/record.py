"""A homodyne record, and its calibration against the vacuum."""

import math
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.homodyne.phase import PhaseEstimate, estimate_phase
from slaen_sf.io.reading import Reading
from slaen_sf.robust import Calibration, location


@dataclass(frozen=True, eq=False)
class HomodyneRecord:
    """Outcomes and the local oscillator's angles, in the order in which they were measured.

    Attributes:
        outcomes: shape (shots,), in amplitude units if `calibrated`, and else in the file's unit. I and Q
            take turns.
        angles: shape (shots,), in radians, or None for a single quadrature at an unknown angle.
        calibrated: whether a vacuum record or `vacuum_variance` set the scale.
        calibration: the uncertainty that a vacuum record and a piezo ramp add.
        reading: what was used of the file, and what was left out.
        times: shape (shots,), in seconds, if the file has a time axis with a unit.

    Examples:
        >>> import slaen_sf as sl
        >>> shots = sl.LightSource(3 + 3j).measure(1000, rng=0)
        >>> round(sl.HomodyneRecord(shots.outcomes, shots.angles).estimate_phase().phase, 1)
        0.8
    """

    outcomes: Floats
    angles: Floats | None
    calibrated: bool = False
    calibration: Calibration | None = None
    reading: Reading = field(default_factory=Reading)
    times: Floats | None = None

    def estimate_phase(self, estimator: Any = "adaptive", confidence: float = 0.95) -> PhaseEstimate:
        """`estimate_phase` on this record, with the calibration's uncertainty included."""
        found = estimate_phase(
            self.outcomes, self.angles, estimator, confidence, calibration=self.calibration
        )
        return replace(found, reading=self.reading.summary())

    def __repr__(self) -> str:
        angles = (
            "no angles" if self.angles is None else f"{self.angles.min():.4g} to {self.angles.max():.4g} rad"
        )
        state = "calibrated" if self.calibrated else "not calibrated"
        return f"HomodyneRecord({len(self.outcomes):,} outcomes, {angles}, {state})\n{self.reading}".strip()


def calibrate(traces: list[Floats], noise: list[Floats]) -> tuple[list[Floats], Calibration]:
    """In amplitude units. `noise` is one vacuum record, or one for I and one for Q."""
    shots, apart = len(noise[0]), len(noise) == 2
    calibration = Calibration(math.sqrt(VACUUM_VARIANCE / shots), 1 / math.sqrt(2 * shots), apart)
    return [_calibrated(trace, noise[k * apart]) for k, trace in enumerate(traces)], calibration


def _calibrated(trace: Floats, vacuum: Floats) -> Floats:
    found = location(vacuum)
    quiet = vacuum[np.abs(vacuum - found.value) <= 5 * found.scale]
    if len(quiet) < 10 or np.ptp(quiet) == 0:
        raise ValueError(
            f"vacuum must be a record of noise with at least 10 shots, got {checks.shown(vacuum)}"
        )
    return (trace - quiet.mean()) * (math.sqrt(VACUUM_VARIANCE) / quiet.std(ddof=1))
