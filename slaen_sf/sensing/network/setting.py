"""What to dial in on the bench."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary

DIALS = {
    "squeezing": "squeezing",
    "angles": "readout",
    "probe_angles": "probe",
    "phases": "phases",
    "probe_phases": "probe_phases",
    "trims": "trim",
    "carriers": "carriers",
}
"""Each field's name in the circuit."""


@dataclass(frozen=True, eq=False)
class Setting:
    """What to dial in on the bench. Angles are in radians, and an element that is absent has an empty field.

    Attributes:
        squeezing: r of each squeezer.
        probe_phases: a phase shift of 0 or pi after each squeezer.
        probe_angles: the chain B+ is `BSgate(probe_angles[m])` on modes (m, m + 1), first pair first.
        carriers: for `PhaseShift`, the amplitude of the coherent light that is sent to each sensor.
        trims: a phase shift after each sensor, which undoes the path's own. An ideal network has none.
        angles: the chain B is `BSgate(-angles[m])` on modes (m, m + 1), last pair first.
        phases: a phase shift of 0 or pi before each detector.
        gain: the estimate is `gain` times the outcome in amplitude units, summed over the detectors.
    """

    squeezing: Floats
    angles: Floats
    probe_angles: Floats
    phases: Floats
    probe_phases: Floats
    gain: Floats | float
    trims: Floats
    carriers: Floats

    @classmethod
    def of(cls, dials: Mapping[str, Floats], gain: Floats | float) -> Self:
        """From a circuit's dials by name, of which it keeps copies of those that can be turned."""
        return cls(
            gain=gain, **{field: np.array(dials.get(name, ()), float) for field, name in DIALS.items()}
        )

    @property
    def shape(self) -> tuple[int, int]:
        """That of the weights that it is for: (rows, sensors)."""
        rows, detectors = np.atleast_2d(self.gain).shape
        splitters = np.size(self.probe_angles)
        if not splitters:
            return rows, detectors
        return rows, (2 * splitters // rows + rows + 1) // 2  # the inverse of `splitters.count`

    def dials(self) -> dict[str, Floats]:
        """The fields other than the gain, by their names in the circuit."""
        return {name: np.asarray(getattr(self, field), float) for field, name in DIALS.items()}

    def _repr_html_(self) -> str:
        rows = {name: np.round(value, 4) for name, value in vars(self).items() if np.size(value)}
        return html_summary("Setting", rows)
