"""Observables given that some quadratures are post-selected.

Given the selected rows s = v, a normal row y is distributed as its residual y - B s, moved by B v, where B is
the regression of y on s. That residual is an observable like any other. Walking it keeps a conditional
variance a sum of squares, where the textbook's Schur complement would lose it under strong squeezing.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, transposed
from slaen_sf.circuit.observables import Observables
from slaen_sf.circuit.whitening import rough_gain
from slaen_sf.gaussian.table import Batch, Moments

_REFINEMENTS = 3
"""Under strong squeezing a covariance of several rows lacks digits, which further walks bring back."""


class _Regression(NamedTuple):
    """Its gains are on the observed and the selected rows together."""

    residuals: Array
    """The gain (samples or 1, k, rows) of y - B s."""
    offset: Array
    """B v, as (samples or 1, k)."""
    score: Array
    """The gain (samples, 1, rows) of (v - mean of s) . cov(s)^-1 s.

    Its covariance with any observable is how far the selection moves that one's mean."""


@dataclass(frozen=True, eq=False)
class Conditioned(Observables):
    """The observables `rows`, given that the `selected` rows have these `values`."""

    selected: Indices
    values: Floats

    _forward_marginals = None  # that walk cannot condition

    def moments(self, batch: Batch, gain: Array = None) -> Moments:
        residuals, offset, _ = self._regression(batch, gain)
        mean, covariance = self._joint.moments(batch, residuals)
        return Moments(mean + offset, covariance)

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        residuals, _, score = self._regression(batch, None)
        by_mean = d_mean[:, None] @ residuals
        by_covariance = residuals.mT @ d_covariance @ residuals + by_mean.mT @ score
        return self._joint.pull_back(batch, np.ascontiguousarray(by_mean[:, 0]), by_covariance)

    def jacobian(self, batch: Batch, about: Indices, gain: Array = None) -> tuple[Array, Array]:
        residuals, _, score = self._regression(batch, gain)
        both = join([residuals + 0 * score, score + 0 * residuals[:, :1]], 1)  # the zeros broadcast them
        d_mean, d_covariance = self._joint.jacobian(batch, about, both)
        return d_mean[..., :-1] + d_covariance[..., :-1, -1], d_covariance[..., :-1, :-1]

    @cached_property
    def _joint(self) -> Observables:
        rows = np.union1d(self.rows, self.selected)
        return Observables(self.table, rows, self.n_parameters, self.expressions, self.fed_forward)

    def _regression(self, batch: Batch, gain: Array) -> _Regression:
        n = len(self.selected)
        observed = (self.rows[:, None] == self._joint.rows).astype(float)
        selected = (self.selected[:, None] == self._joint.rows).astype(float)
        values = selected.T @ self.values[:, None]
        white = selected[None]  # becomes a gain for combinations of the selected rows with unit covariance
        residuals = (observed * (1 - selected.sum(0)))[None]
        if is_tensor(batch.data):
            white, residuals = as_tensor(white), as_tensor(residuals)
        for _ in range(1 if n == 1 else _REFINEMENTS):
            mean, covariance = self._joint.moments(batch, join([white, residuals], 1))
            whitening = rough_gain(covariance[:, :n, :n])
            white = whitening @ white
            residuals = residuals - covariance[:, n:, :n] @ transposed(whitening) @ white
        innovation = white @ values - whitening @ mean[:, :n, None]
        offset = (observed - residuals) @ values
        if gain is not None:
            residuals, offset = gain @ residuals, gain @ offset
        return _Regression(residuals, offset[..., 0], transposed(innovation) @ white)
