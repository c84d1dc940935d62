"""What a detector's calibration adds to the uncertainty of an estimate."""

from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Floats


class Calibration(NamedTuple):
    offset_stderr: float = 0.0
    """Of the offset that was taken off the outcomes, in their units."""
    gain_stderr: float = 0.0
    """Relative, of the factor that they were then scaled by."""
    per_quadrature: bool = False
    """Whether x and p were calibrated apart. Only then does the gain's error turn the phase."""
    angle_stderr: float = 0.0
    """In radians, of a shift that all angles share, as those from a piezo's ramp do."""

    def variance(self, location: Floats | float) -> Floats | float:
        """Added to the location of one detector's outcomes."""
        return self.offset_stderr**2 + (self.gain_stderr * location) ** 2

    def covariance(self, quadratures: Floats, angles: Floats) -> Floats:
        """Added to the amplitude's real and imaginary parts."""
        if self.per_quadrature:
            return np.eye(2) * self.variance(quadratures)
        axes = np.array([np.cos(angles), np.sin(angles)])
        by_offset = self.offset_stderr * np.linalg.solve(axes @ axes.T, axes.sum(1))
        by_angle = self.angle_stderr * np.array([-quadratures[1], quadratures[0]])
        shifts = np.array([by_offset, self.gain_stderr * quadratures, by_angle])
        return shifts.T @ shifts
