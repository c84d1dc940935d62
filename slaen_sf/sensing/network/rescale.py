"""The transducer for data in units of its own."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from slaen_sf import checks
from slaen_sf.arrays import Array


@dataclass(frozen=True)
class Rescale:
    """Turns columns in any units into the displacements `(X - offset) * factor`."""

    offset: tuple[float, ...]
    factor: tuple[float, ...]

    @classmethod
    def to_rms(cls, X: ArrayLike, rms: float, each: bool = True) -> Self:
        """Centre the columns of X, and scale `each`, or else all by one factor, to this rms displacement."""
        X = checks.finite("X", X)
        variances = np.where(np.ptp(X, axis=0) > 0, X.var(0), 0)
        spread = np.sqrt(variances if each else np.full_like(variances, variances.mean()))
        factor = checks.positive("rms", rms) / np.where(spread > 0, spread, 1)
        return cls(tuple(X.mean(0).tolist()), tuple(factor.tolist()))

    def __call__(self, X: Array) -> Array:
        if X.shape[1] != len(self.offset):
            raise ValueError(f"X must have {len(self.offset)} columns, got {X.shape[1]}")
        return (X - np.array(self.offset)) * np.array(self.factor)
