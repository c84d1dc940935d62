"""The transducer for data in units of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Array
from slaen_sf.robust import glitches


@dataclass(frozen=True)
class Rescale:
    """Turns columns in any units into the displacements `(X - offset) * factor`, in amplitude units.

    Examples:
        >>> volts = np.array([[1.0, 300], [3.0, 100]])
        >>> sl.Rescale.to_rms(volts, 0.5)(volts).tolist()
        [[-0.5, 0.5], [0.5, -0.5]]
    """

    offset: tuple[float, ...]
    factor: tuple[float, ...]

    @classmethod
    def to_rms(cls, X: ArrayLike, rms: float, each: bool = True) -> Self:
        """Centre the columns of X, and scale `each`, or else all by one factor, to this rms displacement.

        The few rows that lie far outside all the others, such as a logger's -9999, are left out of both.
        """
        X = checks.finite("X", X)
        if X.ndim != 2 or not X.size:
            raise ValueError(f"X must have shape (n, columns), got {X.shape}")
        weights = glitches.trust(X, same_units=not each)
        centres = np.average(X, 0, weights)
        variances = np.where(np.ptp(X, axis=0) > 0, np.average((X - centres) ** 2, 0, weights), 0)
        spread = np.sqrt(variances if each else np.full_like(variances, variances.mean()))
        factor = checks.positive("rms", rms) / np.where(spread > 0, spread, 1)
        return cls(tuple(centres.tolist()), tuple(factor.tolist()))

    def __call__(self, X: Array) -> Array:
        if X.shape[1] != len(self.offset):
            raise ValueError(f"X must have {len(self.offset)} columns, got {X.shape[1]}")
        return (X - np.array(self.offset)) * np.array(self.factor)
