"""The average over a jittering phase: what homodyne sees when its local oscillator's angle is random.

At the angle a, homodyne reads x cos a + p sin a. For normal angles with zero mean, all that is odd in the
angles averages to zero, and the rest follows from <cos a> = exp(-Var a / 2).
"""

from typing import Any, NamedTuple

from slaen_sf.arrays import Array


def mean_cosine(xp: Any, variance: Array) -> Array:
    """<cos a>: the share of a signal that is left."""
    return xp.exp(-variance / 2)


class PhaseAverages(NamedTuple):
    """Averages over two jointly normal angles a and b, which may be the same one.

    Attributes:
        contrast: <cos a> <cos b>.
        cosines: the covariance of cos a and cos b. Through it, a bright signal turns into noise.
        sines: <sin a sin b>. Through it, the other quadrature leaks in.
    """

    contrast: Array
    cosines: Array
    sines: Array

    def covariance(self, of_x: Array, of_p: Array, x_means: Array, p_means: Array) -> Array:
        """The covariance of two outcomes that are read at the angles a and b.

        It takes the covariance of the two x and of the two p, and the product of the two means of each.
        """
        return self.contrast * of_x + self.cosines * (of_x + x_means) + self.sines * (of_p + p_means)


def between(xp: Any, variance: Array, other_variance: Array, covariance: Array) -> PhaseAverages:
    """For two angles with these variances and this covariance. It keeps its digits for the least jitter."""
    contrast = mean_cosine(xp, variance + other_variance)
    return PhaseAverages(
        contrast, contrast * 2 * xp.sinh(covariance / 2) ** 2, contrast * xp.sinh(covariance)
    )


def of_one_angle(xp: Any, variance: Array) -> PhaseAverages:
    """For outcomes that are all read at the same random angle."""
    return between(xp, variance, variance, variance)
