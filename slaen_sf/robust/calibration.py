"""What a detector's calibration adds to the uncertainty of an estimate."""

import math
from typing import NamedTuple

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.robust import correlation, iteration


class Calibration(NamedTuple):
    """The standard errors of an offset and a gain that were taken from a record of noise.

    Attributes:
        offset_stderr: of the offset that was taken off the outcomes, in their units.
        gain_stderr: relative, of the factor that they were then scaled by.
        per_quadrature: whether x and p were calibrated apart. Only then does the gain's error turn the phase.
        angle_stderr: in radians, of a shift that all angles share, as those from a piezo's ramp do.

    Examples:
        >>> sl.robust.Calibration(offset_stderr=0.3, gain_stderr=0.04).variance(10.0)
        0.25
    """

    offset_stderr: float = 0.0
    gain_stderr: float = 0.0
    per_quadrature: bool = False
    angle_stderr: float = 0.0

    def variance(self, location: Floats | float) -> Floats | float:
        """Added to the location of one detector's outcomes."""
        return self.offset_stderr**2 + (self.gain_stderr * location) ** 2

    def covariance(self, by_offset: Floats, by_gain: Floats, by_angle: Floats) -> Floats:
        """Added to values with these derivatives by the offset, the log of the gain and the angles' origin.

        The values lie along the last axis. With `per_quadrature`, they belong to the two quadratures in turn.
        """
        offset, gain, angle = (
            (stderr * slope)[..., None] * (stderr * slope)[..., None, :]
            for stderr, slope in (
                (self.offset_stderr, by_offset), (self.gain_stderr, by_gain), (self.angle_stderr, by_angle)
            )
        )  # fmt: skip
        quadrature = np.arange(by_gain.shape[-1]) % 2 * self.per_quadrature
        return (offset + gain) * np.equal.outer(quadrature, quadrature) + angle


def calibrate(noise: Floats, variance: float) -> tuple[float, float, Calibration]:
    """The offset and the gain that give `noise` a mean of 0 and this variance, and their uncertainty."""
    center, scale, step = iteration.main_cluster(noise)
    quiet = noise[np.abs(noise - center) <= 5 * max(scale, step)]
    if len(quiet) < 10 or np.ptp(quiet) == 0:
        raise ValueError(
            f"vacuum must be a record of noise with at least 10 shots, got {checks.shown(noise)}"
        )
    n, offset = len(quiet), float(quiet.mean())
    squares = (quiet - offset) ** 2
    of_mean, of_variance = correlation.autocorrelation_time(
        np.array([quiet - offset, squares - squares.mean()])
    )[0]
    gain = math.sqrt(variance * max(n - of_mean, n / 2) / squares.sum())
    return offset, gain, Calibration(math.sqrt(variance * of_mean / n), math.sqrt(of_variance / (2 * n)))
