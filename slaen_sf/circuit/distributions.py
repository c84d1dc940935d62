"""The distribution of a shot's outcomes, as a function of a circuit's parameters."""

import copy
import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol, Self

import numpy as np

from slaen_sf.arrays import Array, Floats, take, transposed
from slaen_sf.circuit import algebra, fisher, whitening
from slaen_sf.circuit.observables import Observables
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.table import Batch, Moments


class OutcomeDistribution(Protocol):
    """What a `Circuit` asks of its k outcomes. Each kind of light and detector answers in its own way.

    A post-selected outcome is a constant, and conditions the others. A method takes a batch of arrays or of
    tensors, unless its result is `Floats`.
    """

    def moments(self, batch: Batch) -> Moments:
        """The mean (samples, k) and the covariance (samples or 1, k, k)."""

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        """The gradient (samples, parameters) of `d_mean . mean + d_covariance : covariance`."""

    def log_likelihood(self, batch: Batch, outcomes: Array) -> Array:
        """(samples, shots) for outcomes (samples or 1, shots, k). In quadratures it is a density's."""

    def fisher_information(self, batch: Batch, about: Sequence[int]) -> Array:
        """Of one shot, as (samples, about, about). The parameters are given by their slots."""

    def sample(self, batch: Batch, shots: int, rng: np.random.Generator) -> Floats:
        """Outcomes (samples, shots, k)."""


@dataclass(frozen=True, eq=False)
class NormalOutcomes:
    """The `OutcomeDistribution` of quadratures of Gaussian light, with at most linear feed-forward."""

    observables: Observables
    """One for each outcome."""
    selected: Floats
    """For each outcome, its post-selected value or NaN."""

    @classmethod
    def of(cls, observables: Observables) -> Self:
        """With no outcome post-selected."""
        return cls(observables, np.full(len(observables.rows), np.nan))

    @cached_property
    def random(self) -> Observables:
        """The outcomes that are not post-selected. Only they have a density."""
        if self._is_random.all():
            return self.observables
        if not self._is_random.any():
            raise BackendError("every detector is post-selected, so no outcome is left to learn from")
        return copy.replace(self.observables, rows=self.observables.rows[self._is_random])

    def moments(self, batch: Batch) -> Moments:
        return self.observables.moments(batch)

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        return self.observables.pull_back(batch, d_mean, d_covariance)

    def log_likelihood(self, batch: Batch, outcomes: Array) -> Array:
        """log det W - (|W (y - mean)|^2 + k log 2 pi) / 2, where W y has the unit covariance."""
        mean, covariance = self.random.moments(batch)
        gain = whitening.exact_gain(self.random, batch, covariance)
        residuals = (take(outcomes, np.flatnonzero(self._is_random), 2) - mean[:, None]) @ transposed(gain)
        squares = algebra.total(residuals**2, -1)
        k = len(self.random.rows)
        diagonal = (gain * np.eye(k)) @ np.ones((k, 1))
        log_determinant = algebra.total(algebra.log(diagonal), 1)  # the gain is triangular
        return log_determinant - (squares + k * math.log(2 * math.pi)) / 2

    def fisher_information(self, batch: Batch, about: Sequence[int]) -> Array:
        return fisher.classical(self.random, batch, about)

    def sample(self, batch: Batch, shots: int, rng: np.random.Generator) -> Floats:
        if self._is_random.all():
            return self._draw(batch, shots, rng)
        outcomes = np.tile(self.selected, (len(batch.data), shots, 1))
        if self._is_random.any():
            outcomes[..., self._is_random] = self._draw(batch, shots, rng)
        else:
            self.moments(batch)  # refuses values that are not physical
        return outcomes

    @cached_property
    def _is_random(self) -> np.ndarray:
        return np.isnan(self.selected)

    def _draw(self, batch: Batch, shots: int, rng: np.random.Generator) -> Floats:
        mean, covariance = self.random.moments(batch)
        if mean.shape[1] == 1:
            return sampling.draw_with_covariance(mean, covariance, shots, rng)
        return sampling.draw(mean, whitening.square_root(self.random, batch, covariance), shots, rng)
