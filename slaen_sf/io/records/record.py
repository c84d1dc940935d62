"""A homodyne record, with the estimates that count its calibration."""

import copy
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from slaen_sf.arrays import Floats
from slaen_sf.homodyne.phase import PhaseEstimate, estimate_phase
from slaen_sf.homodyne.state import StateEstimate, estimate_state
from slaen_sf.homodyne.tracking import track_phase
from slaen_sf.io.reading import Reading
from slaen_sf.robust import Calibration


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

    def estimate_phase(
        self, estimator: Any = "adaptive", confidence: float = 0.95, *, probe: Any = None
    ) -> PhaseEstimate:
        """`estimate_phase` on this record, with the calibration's uncertainty included."""
        if probe is not None:
            self._require_calibration("a probe")
        found = estimate_phase(
            self.outcomes, self.angles, estimator, confidence, calibration=self.calibration, probe=probe
        )
        return copy.replace(found, reading=self.reading.summary())

    def estimate_state(self) -> StateEstimate:
        """`estimate_state` on this record, with the calibration's uncertainty included."""
        self._require_calibration("a state")
        found = estimate_state(self.outcomes, self.angles, calibration=self.calibration)
        return copy.replace(found, reading=self.reading.summary())

    def track_phase(self, window: int | None = None, confidence: float = 0.95) -> pd.DataFrame:
        """`track_phase` on this record, with its times and the calibration's uncertainty included."""
        return track_phase(
            self.outcomes, self.angles, window, confidence, calibration=self.calibration, times=self.times
        )

    def _require_calibration(self, what: str) -> None:
        if not self.calibrated:
            raise ValueError(
                f"{what} needs the outcomes' scale against the vacuum: give a shot-noise record as vacuum "
                "(--vacuum), or its variance as vacuum_variance (--vacuum-variance)"
            )

    def __repr__(self) -> str:
        angles = (
            "no angles" if self.angles is None else f"{self.angles.min():.4g} to {self.angles.max():.4g} rad"
        )
        state = "calibrated" if self.calibrated else "not calibrated"
        return f"HomodyneRecord({len(self.outcomes):,} outcomes, {angles}, {state})\n{self.reading}".strip()
