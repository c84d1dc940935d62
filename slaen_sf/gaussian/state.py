"""A whole Gaussian state, carried forwards through gates and measurements."""

import math
from collections.abc import Sequence

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import standard_normal


class JointState:
    """The quadratures of some modes and the outcomes recorded so far, as `mean + factor @ z`.

    z is a vector of independent standard normals. The square-root form keeps variances positive under any
    squeezing, and keeping outcomes unsampled lets a later post-selection condition earlier detectors.
    """

    def __init__(self, n_modes: int) -> None:
        self.mean = np.zeros(0)
        self.factor = np.zeros((0, 0))
        self.rows: dict[int, list[int]] = {}
        """The rows of each live mode's x and p."""
        self.add_modes(range(n_modes))

    def add_modes(self, modes: Sequence[int]) -> None:
        rows = self._add_rows(2 * len(modes))
        self._add_noise(rows, math.sqrt(gates.VACUUM_VARIANCE) * np.eye(len(rows)))
        self.rows |= {mode: rows[2 * i : 2 * i + 2] for i, mode in enumerate(modes)}

    def xxpp(self, modes: Sequence[int]) -> list[int]:
        return [self.rows[mode][quadrature] for quadrature in (0, 1) for mode in modes]

    def apply(self, kind: int, modes: Sequence[int], value: float, option: float) -> None:
        """Apply a primitive gate."""
        rows = [row for mode in modes for row in self.rows[mode]]
        if kind == gates.SPLIT:
            self.transform(rows, np.array(gates.split(np, value, option)))
            return
        xx, xp, px, pp, noise, dx, dp = gates.one_mode(np, kind, value, option)
        self.transform(rows, np.array([[xx, xp], [px, pp]]), math.sqrt(noise) * np.eye(2) if noise else None)
        self.mean[rows] += dx, dp

    def transform(self, rows: list[int], matrix: Floats, noise_factor: Floats | None = None) -> None:
        self.mean[rows] = matrix @ self.mean[rows]
        self.factor[rows] = matrix @ self.factor[rows]
        if noise_factor is not None:
            self._add_noise(rows, noise_factor)

    def homodyne(self, mode: int, angle: float) -> list[int]:
        """Record the quadrature at `angle`, and leave the mode in vacuum. Returns the outcome's row."""
        self.apply(gates.ROTATE, [mode], -angle, 0)
        return self._record(mode)[:1]

    def heterodyne(self, mode: int) -> list[int]:
        """Record both quadratures, each with a vacuum's noise added. Returns the outcomes' rows."""
        self._add_noise(self.rows[mode], math.sqrt(gates.VACUUM_VARIANCE) * np.eye(2))
        return self._record(mode)

    def condition(self, row: int, value: float) -> None:
        """Condition everything on one outcome."""
        direction = self.factor[row].copy()
        regression = self.factor @ direction / (direction @ direction)
        self.mean += regression * (value - self.mean[row])
        self.factor -= np.outer(regression, direction)

    def sample(self, rows: list[int], units: Floats, shots: int, rng: np.random.Generator) -> Floats:
        """Joint draws of some rows, each multiplied by its entry in `units`. Shape (rows, shots)."""
        triangle = units[:, None] * _triangular(self.factor[rows])
        outcomes = standard_normal((len(rows), shots), rng)
        if len(rows) == 1:
            outcomes *= triangle
        else:
            outcomes = triangle @ outcomes
        outcomes += (units * self.mean[rows])[:, None]
        return outcomes

    def _record(self, mode: int) -> list[int]:
        recorded = self.rows[mode]
        self.add_modes([mode])
        return recorded

    def _add_rows(self, count: int) -> list[int]:
        self.mean = np.concatenate([self.mean, np.zeros(count)])
        self.factor = np.vstack([self.factor, np.zeros((count, self.factor.shape[1]))])
        return list(range(len(self.mean) - count, len(self.mean)))

    def _add_noise(self, rows: list[int], noise_factor: Floats) -> None:
        if self.factor.shape[1] > 8 * len(self.factor):
            self.factor = _triangular(self.factor)
        columns = np.zeros((len(self.factor), noise_factor.shape[1]))
        columns[rows] = noise_factor
        self.factor = np.hstack([self.factor, columns])


def _triangular(factor: Floats) -> Floats:
    """A factor of the same covariance, with no more columns than rows."""
    return np.transpose(np.linalg.qr(factor.T, mode="r"))
