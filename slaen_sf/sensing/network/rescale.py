"""The transducer for data in units of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Array, Floats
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

        Glitches, such as a logger's -9999, are left out of both, in any share under a half of a column.
        """
        X = checks.finite("X", X)
        if X.ndim != 2 or not X.size:
            raise ValueError(f"X must have shape (n, columns), got {X.shape}")
        return cls.of_cells(X, ~glitches.find(X, same_units=not each), rms, each)

    @classmethod
    def of_cells(cls, X: Floats, sound: np.ndarray, rms: float, each: bool) -> Self:
        """`to_rms`, from the cells of X (n, columns) that are `sound`. Rows in a long tail count for less."""
        if not sound.all():
            X = np.where(sound, X, np.nanmedian(np.where(sound, X, np.nan), axis=0))
        weights = sound * glitches.tail_weights(X, same_units=not each)[:, None]
        centres = np.average(X, 0, weights)
        variances = np.average((X - centres) ** 2, 0, weights)
        variances[np.ptp(X, axis=0) == 0] = 0  # a constant's variance is only the rounding of its centre
        spreads = np.sqrt(variances if each else np.full_like(variances, variances.mean()))
        factors = checks.positive("rms", rms) / np.where(spreads > 0, spreads, 1)
        return cls(tuple(centres.tolist()), tuple(factors.tolist()))

    def __call__(self, X: Array) -> Array:
        if X.shape[1] != len(self.offset):
            raise ValueError(f"X must have {len(self.offset)} columns, got {X.shape[1]}")
        return (X - np.array(self.offset)) * np.array(self.factor)
