"""A whole Gaussian state, carried forwards through gates and measurements."""

import math

import numpy as np

from slaen_sf.arrays import Floats
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import standard_normal


class JointState:
    """All rows of a gate table, as `mean + factor @ z`.

    z is a vector of independent standard normals. The square-root form keeps variances positive under any
    squeezing, and keeping outcomes unsampled lets a later post-selection condition earlier detectors.
    """

    def __init__(self) -> None:
        self.mean = np.zeros(0)
        self.factor = np.zeros((0, 0))

    def grow(self, n_rows: int) -> None:
        """New rows start as the vacuum."""
        rows = list(range(len(self.mean), n_rows))
        self.mean = np.concatenate([self.mean, np.zeros(len(rows))])
        self.factor = np.vstack([self.factor, np.zeros((len(rows), self.factor.shape[1]))])
        self._add_noise(rows, math.sqrt(gates.VACUUM_VARIANCE) * np.eye(len(rows)))

    def apply(self, kind: int, u: int, v: int, argument: float) -> None:
        uu, uv, vu, vv, noise_u, noise_v, shift = gates.maths(np, kind, argument)[0]
        matrix = np.array([[uu, uv], [vu, vv]])
        for rows in [[u, v], [u + 1, v + 1]][: 1 + (kind == gates.SPLIT)]:
            self.mean[rows], self.factor[rows] = matrix @ self.mean[rows], matrix @ self.factor[rows]
        self.mean[u] += shift
        if noise_u:
            self._add_noise([u, v], np.diag(np.sqrt([noise_u, noise_v])))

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

    def _add_noise(self, rows: list[int], noise_factor: Floats) -> None:
        if self.factor.shape[1] > 8 * len(self.factor):
            self.factor = _triangular(self.factor)
        columns = np.zeros((len(self.factor), noise_factor.shape[1]))
        columns[rows] = noise_factor
        self.factor = np.hstack([self.factor, columns])


def _triangular(factor: Floats) -> Floats:
    """A factor of the same covariance, with no more columns than rows."""
    return np.transpose(np.linalg.qr(factor.T, mode="r"))
