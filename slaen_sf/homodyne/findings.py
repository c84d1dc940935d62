"""What an analysis found in a record, besides the state."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from slaen_sf.arrays import Floats
from slaen_sf.display import html_summary

type Measured = tuple[float, float]
"""A value and its standard error."""


def among_given(chance: Floats, valid: NDArray[np.bool_]) -> Floats:
    """With 0 for the shots that were left out."""
    if len(chance) == len(valid):
        return chance
    given = np.zeros(len(valid))
    given[valid] = chance
    return given


class OutlierState(NamedTuple):
    """A state that some shots met in place of the true one.

    Attributes:
        amplitude: its mean, in the outcomes' units.
        scale: its standard deviation, averaged over the angles. With very heavy tails, its half width.
        share: of all shots.

    Examples:
        >>> sl.OutlierState(8 + 6j, scale=0.5, share=0.2).amplitude
        (8+6j)
    """

    amplitude: complex
    scale: float
    share: float


@dataclass(frozen=True, eq=False, repr=False)
class Findings:
    """The fields that every estimate from a homodyne record has.

    Attributes:
        outlier_chance: each shot's chance of being an outlier, of shape (shots,). Without a mixture it is 1
            beyond 3.5 scales and 0 within.
        outlier_fraction: the mean of those chances.
        outlier_states: an `OutlierState` for each that was found, the most frequent first.
        effective_shots: the number of independent shots that would give the same error.
        railed_fraction: the share of shots at a rail of the detector.
        offset: the detector's, and its standard error, in the outcomes' units. None if none was found.
        drift: of the phase from the first shot to the last, and its standard error, in radians. Or None.
        amplitude_drift: likewise of the modulus, in the outcomes' units.
        notes: sentences on anything else that bears on the result, such as why its error was widened.
        reading: what was used of the file, if the record came from one.

    Examples:
        >>> sl.Findings(np.array([0.0, 0.9, 0.1, 1.0]), 0.5).outliers
        array([False,  True, False,  True])
    """

    outlier_chance: Floats
    outlier_fraction: float
    outlier_states: tuple[OutlierState, ...] = ()
    effective_shots: float = np.nan
    railed_fraction: float = 0.0
    offset: Measured | None = None
    drift: Measured | None = None
    amplitude_drift: Measured | None = None
    notes: tuple[str, ...] = ()
    reading: dict[str, str] = field(default_factory=dict)

    @property
    def outliers(self) -> NDArray[np.bool_]:
        """One flag per shot: whether it is more likely an outlier than not."""
        return self.outlier_chance > 0.5

    def summary(self) -> dict[str, str]:
        """The result as lines of text."""
        return self.findings() | self.reading

    def findings(self) -> dict[str, str]:
        """The lines on these fields. What was looked for and not found has none."""
        shots = len(self.outlier_chance)
        lines = {"outliers": f"{self.outlier_fraction:.2%} of {shots:,} shots"}
        if self.outlier_states:
            lines["outlier states"] = ", ".join(
                f"{state.share:.1%} at {state.amplitude:.3g}" for state in self.outlier_states
            )
        if self.effective_shots < 0.9 * shots:
            lines["effective shots"] = f"{self.effective_shots:,.0f}"
        if self.railed_fraction:
            lines["at a rail"] = f"{self.railed_fraction:.1%} of the shots, counted as lying beyond it"
        for name, found, rest in (
            ("detector offset", self.offset, ", taken off"),
            ("phase drift", self.drift, " rad over the record, whose middle the result is for"),
            ("amplitude drift", self.amplitude_drift, " over the record, whose middle the result is for"),
        ):
            if found:
                lines[name] = f"{found[0]:.4g} +- {found[1]:.2g}{rest}"
        return lines | ({"notes": "; ".join(self.notes)} if self.notes else {})

    def __repr__(self) -> str:
        lines = "; ".join(f"{name}: {text}" for name, text in self.summary().items())
        return f"{type(self).__name__}({lines})"

    def _repr_html_(self) -> str:
        return html_summary(type(self).__name__, self.summary())
