"""Many runs at once, each with a Gaussian state of its own, as feed-forward makes them differ.

This is for shots that also post-select or count photons. Others are cheaper as `trajectories`.
"""

from typing import Any

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.state import OVERFLOW, State
from slaen_sf.gaussian.trajectories import mix_each


class Branches:
    """`runs` copies of a state, with room for so many further `noises`.

    Attributes:
        log_density: for each run, that of the values that were selected, up to a constant.
    """

    def __init__(self, start: State, noises: int, runs: int) -> None:
        # As in a `State`, but with the mean in column 0, and with the runs along a last axis.
        self._used = 1 + start.factor.shape[1]
        self._storage = np.zeros((len(start.mean), self._used + noises, runs))
        self._storage[:, : self._used] = np.column_stack([start.mean, start.factor])[..., None]
        self.log_density = np.zeros(runs)

    def act(self, kind: int, u: int, v: int, argument: Any) -> None:
        """A gate, with one argument or one for each run."""
        action = gates.maths(np, kind, argument)[0]
        mix_each(self._storage[:, : self._used], kind, u, v, action)
        self._storage[u, 0] += action[gates.SHIFT_U]
        for row, variance in (u, action[gates.NOISE_U]), (v, action[gates.NOISE_V]):
            if np.any(variance):
                self._storage[row, self._used] = np.sqrt(variance)
                self._used += 1

    def select(self, row: int, value: float) -> None:
        variance, surprise = self._variance(row), value - self._storage[row, 0]
        self.log_density -= (surprise**2 / variance + np.log(variance)) / 2
        self._condition(row, surprise, variance)

    def draw(self, row: int, rng: np.random.Generator) -> Floats:
        variance = self._variance(row)
        self._condition(row, np.sqrt(variance) * rng.standard_normal(len(variance)), variance)
        return self._storage[row, 0].copy()

    def moments(self, rows: Indices) -> tuple[Floats, Floats]:
        """The means (runs, rows) and covariances (runs, rows, rows)."""
        if not np.isfinite(self._storage).all():
            raise ValueError(OVERFLOW)
        chosen = np.ascontiguousarray(self._storage[rows, : self._used].transpose(2, 0, 1))
        return chosen[..., 0], chosen[..., 1:] @ chosen[..., 1:].mT

    def _variance(self, row: int) -> Floats:
        return (self._storage[row, 1 : self._used] ** 2).sum(0)

    def _condition(self, row: int, surprise: Floats, variance: Floats) -> None:
        factor = self._storage[:, 1 : self._used]
        slopes = np.einsum("rcs,cs->rs", factor, factor[row]) / variance
        self._storage[:, 0] += slopes * surprise
        factor -= slopes[:, None] * factor[row]
