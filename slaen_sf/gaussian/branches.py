"""Many shots at once, each with a Gaussian state of its own, as non-linear feed-forward makes them differ.

This is for shots that also post-select or count photons. Others are cheaper as `trajectories`.
"""

from typing import Any

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.forward import OVERFLOW, FactoredState
from slaen_sf.gaussian.table import Moments
from slaen_sf.gaussian.trajectories import mix_each


class Branches:
    """A copy of a state for each of some `shots`, with room for so many further `noises`.

    Attributes:
        log_density: for each shot, the log likelihood of the values that were selected, up to a constant.
    """

    def __init__(self, start: FactoredState, noises: int, shots: int) -> None:
        # (rows, columns, shots). Column 0 is the mean, and the others are the factor.
        self._used = 1 + start.factor.shape[1]
        self._storage = np.zeros((len(start.mean), self._used + noises, shots))
        self._storage[:, : self._used] = np.column_stack([start.mean, start.factor])[..., None]
        self.log_density = np.zeros(shots)

    def act(self, kind: int, u: int, v: int, argument: Any) -> None:
        """Applies a gate, with one argument or one for each shot."""
        action = gates.maths(np, kind, argument)[0]
        mix_each(self._storage[:, : self._used], kind, u, v, action)
        self._storage[u, 0] += action[gates.SHIFT_U]
        for row, variance in (u, action[gates.NOISE_U]), (v, action[gates.NOISE_V]):
            if np.any(variance):
                self._storage[row, self._used] = np.sqrt(variance)
                self._used += 1

    def select(self, row: int, value: float) -> None:
        """Conditions every shot on this value of a row."""
        variance = self._variance(row)
        innovation = value - self._storage[row, 0]
        self.log_density -= (innovation**2 / variance + np.log(variance)) / 2
        self._condition(row, innovation, variance)

    def draw(self, row: int, rng: np.random.Generator) -> Floats:
        """A value of a row for each shot, which is conditioned on it from now on."""
        variance = self._variance(row)
        self._condition(row, np.sqrt(variance) * rng.standard_normal(len(variance)), variance)
        return self._storage[row, 0].copy()

    def moments(self, rows: Indices) -> Moments:
        """The means (shots, rows) and covariances (shots, rows, rows)."""
        if not np.isfinite(self._storage).all():
            raise ValueError(OVERFLOW)
        chosen = np.ascontiguousarray(self._storage[rows, : self._used].transpose(2, 0, 1))
        factor = chosen[..., 1:]
        return Moments(chosen[..., 0], factor @ factor.mT)

    def _variance(self, row: int) -> Floats:
        return (self._storage[row, 1 : self._used] ** 2).sum(0)

    def _condition(self, row: int, innovation: Floats, variance: Floats) -> None:
        """Moves a row by `innovation` from its mean. The others keep their residuals, given that one."""
        factor = self._storage[:, 1 : self._used]
        slopes = np.einsum("rcs,cs->rs", factor, factor[row]) / variance
        self._storage[:, 0] += slopes * innovation
        factor -= slopes[:, None] * factor[row]
