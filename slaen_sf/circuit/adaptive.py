"""What stands in for `Compiled` where outcomes are post-selected, fed forward, or not Gaussian."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, transposed
from slaen_sf.backends.errors import BackendError
from slaen_sf.circuit.compiled import Compiled
from slaen_sf.circuit.whitening import rough_gain
from slaen_sf.gaussian.table import Batch, Moments

NO_JOINT_STATE = (
    "with feed-forward there is no one state that reaches the detectors, so no quantum Fisher information "
    "and no detector phase noise: use fisher_information, or write the feed-forward as a CXgate or a CZgate"
)


@dataclass(frozen=True, eq=False)
class Unavailable(Compiled):
    """It can still read values, for shots."""

    reason: str

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise BackendError(self.reason)

    moments = pull_back = jacobian = _refuse

    @cached_property
    def conjugates(self) -> Any:
        self._refuse()


@dataclass(frozen=True, eq=False)
class FedForward(Compiled):
    """The outcomes are Gaussian, but their conjugates belong to no state."""

    @cached_property
    def conjugates(self) -> Any:
        raise BackendError(NO_JOINT_STATE)


@dataclass(frozen=True, eq=False)
class Conditioned(Compiled):
    """Observes `rows`, given that the `selected` rows have these `values`.

    The residuals of a regression on the selected rows are observables like any other. Walking those keeps a
    conditional variance a sum of squares, where a Schur complement would lose it under strong squeezing.
    """

    selected: Indices
    values: Floats
    fed_forward: bool

    @cached_property
    def conjugates(self) -> Any:
        if self.fed_forward:
            raise BackendError(NO_JOINT_STATE)
        return copy.replace(self, rows=np.concatenate([self.rows, self.rows ^ 1]))

    def moments(self, batch: Batch, gain: Array = None) -> Moments:
        residuals, offset, _ = self._regress(batch, gain)
        mean, covariance = self._joint.moments(batch, residuals)
        return Moments(mean + offset, covariance)

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        residuals, _, pull = self._regress(batch, None)
        by_mean = d_mean[:, None] @ residuals
        by_covariance = residuals.mT @ d_covariance @ residuals + by_mean.mT @ pull
        return self._joint.pull_back(batch, np.ascontiguousarray(by_mean[:, 0]), by_covariance)

    def jacobian(self, batch: Batch, about: Indices, gain: Array = None) -> tuple[Array, Array]:
        residuals, _, pull = self._regress(batch, gain)
        both = join([residuals + 0 * pull, pull + 0 * residuals[:, :1]], 1)
        d_mean, d_covariance = self._joint.jacobian(batch, about, both)
        return d_mean[..., :-1] + d_covariance[..., :-1, -1], d_covariance[..., :-1, :-1]

    @cached_property
    def _joint(self) -> Compiled:
        return Compiled(self.table, np.union1d(self.rows, self.selected), self.n_parameters, self.expressions)

    def _regress(self, batch: Batch, gain: Array) -> tuple[Array, Array, Array]:
        """The residuals as a gain, what the selected values add to their mean, and the *pull*.

        That is the observable whose covariance with any other is how far the selection moves that one's mean.
        """
        rows, n = self._joint.rows, len(self.selected)
        observed, chosen = ((wanted[:, None] == rows).astype(float) for wanted in (self.rows, self.selected))
        values = chosen.T @ self.values[:, None]
        white, residuals = chosen[None], (observed * (1 - chosen.sum(0)))[None]
        if is_tensor(batch.data):
            white, residuals = as_tensor(white), as_tensor(residuals)
        # Under strong squeezing, a covariance of several rows lacks digits that further walks bring back.
        for _ in range(1 if n == 1 else 3):
            mean, covariance = self._joint.moments(batch, join([white, residuals], 1))
            root = rough_gain(covariance[:, :n, :n])
            white = root @ white
            residuals = residuals - covariance[:, n:, :n] @ transposed(root) @ white
        surprise = white @ values - root @ mean[:, :n, None]
        offset = (observed - residuals) @ values
        if gain is not None:
            residuals, offset = gain @ residuals, gain @ offset
        return residuals, offset[..., 0], transposed(surprise) @ white
