"""Some rows of a gate table, as functions of a circuit's parameters: their moments, and derivatives of those.

This is where a batch meets its walk: the expressions are computed, and arrays go to Numba and tensors to
TensorFlow.
"""

import copy
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, namespace, take
from slaen_sf.compiler.expressions import Expressions
from slaen_sf.compiler.gaussian.builder import TableBuilder
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import adjoint, backward
from slaen_sf.gaussian.marginals import Marginals
from slaen_sf.gaussian.table import Batch, GateTable, Moments

NO_JOINT_STATE = (
    "with feed-forward there is no one state that reaches the detectors, so no quantum Fisher information "
    "and no detector phase noise: use fisher_information, or write the feed-forward as a CXgate or a CZgate"
)
_ROWS_AT_ONCE = 16
"""In a backward walk for marginals. It forms all their covariances, so more would be slower for each."""
_MOST_LIT = 1000
"""The rows that a forward walk for marginals may hold at once. Its memory grows as their square."""


@dataclass(frozen=True, eq=False)
class Observables:
    """The final values of some `rows`. A batch has a slot for each of the `n_parameters`.

    A method that takes a `gain` (samples or 1, k, rows) is about the k combinations `gain @ rows` instead.
    """

    table: GateTable
    rows: Indices
    n_parameters: int
    expressions: Expressions
    fed_forward: bool
    """Whether a gate reads an outcome. The rows and their conjugates then belong to no quantum state."""

    @classmethod
    def of(cls, builder: TableBuilder, rows: Any) -> Self:
        rows = np.array(rows, np.intp)
        table = builder.table().reaching(rows)
        return cls(
            table, rows, len(builder.slots.parameters), Expressions(builder.slots), builder.fed_forward
        )

    @cached_property
    def conjugates(self) -> Observables:
        """These rows, and then the other quadrature of each."""
        if self.fed_forward:
            raise BackendError(NO_JOINT_STATE)
        return copy.replace(self, rows=np.concatenate([self.rows, self.rows ^ 1]))

    def columns(self, varying: Any) -> tuple[Indices, bool]:
        """A batch's `columns` and `linear`, if its data are the parameters in the slots `varying`."""
        columns = np.full(self.n_parameters, -1)
        columns[varying] = np.arange(len(varying))
        return columns, self.table.only_shifts(varying) and not self._expressions_vary(columns)

    def moments(self, batch: Batch, gain: Array = None) -> Moments:
        """The mean (samples, k) and the covariance (samples or 1, k, k)."""
        batch = self.completed(batch)
        if type(batch.data) is np.ndarray:
            return backward.moments(self.table, batch, self.rows, backward.EACH_ROW if gain is None else gain)
        from slaen_sf.gaussian import tensor_walk

        return tensor_walk.moments(self.table, batch, self.rows, gain)

    def marginals(self, batch: Batch) -> Moments:
        """Of each row and its conjugate: means (samples, 2, rows), covariances (samples or 1, 2, 2, rows)."""
        if type(batch.data) is np.ndarray and self._forward_marginals:
            return self._forward_marginals(self.completed(batch))
        xp = namespace(batch.data)
        means, covariances = [], []
        for start in range(0, len(self.rows), _ROWS_AT_ONCE):
            k = min(_ROWS_AT_ONCE, len(self.rows) - start)
            gain = np.kron(np.eye(2), np.eye(k, len(self.rows), start))[None]
            mean, covariance = self.conjugates.moments(batch, gain if xp is np else as_tensor(gain))
            own_blocks = xp.reshape(covariance, (-1, 2, k, 2, k)) * np.eye(k)[:, None]
            means.append(xp.reshape(mean, (-1, 2, k)))
            covariances.append(xp.einsum("nidje->nijd", own_blocks))
        return Moments(join(means, -1), join(covariances, -1))

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        """The gradient (samples, parameters) of `d_mean . mean + d_covariance : covariance`, on arrays."""
        by_slot = adjoint.pull_back(self.table, self.completed(batch), self.rows, d_mean, d_covariance)
        if self.table.n_slots == self.n_parameters:
            return by_slot
        gradient, by_expression = np.split(by_slot.T, [self.n_parameters])
        links = self.expressions
        np.add.at(gradient, links.by, by_expression[links.of] * links.slopes(batch.values()))
        return gradient.T

    def jacobian(self, batch: Batch, about: Indices, gain: Array = None) -> tuple[Array, Array]:
        """The derivatives of the mean (samples, about, k) and of the covariance (samples, about, k, k)."""
        links = np.flatnonzero(np.isin(self.expressions.by, about))
        reached, expression_of = np.unique(self.expressions.of[links], return_inverse=True)
        slots = np.concatenate([about, self.n_parameters + reached])
        walk = self.table, self.completed(batch), self.rows, slots
        if is_tensor(batch.data):
            from slaen_sf.gaussian import tensor_walk

            d_mean, d_covariance = tensor_walk.jacobian(*walk, gain)
        else:
            d_mean, d_covariance = adjoint.jacobian(*walk, backward.EACH_ROW if gain is None else gain)
        if not len(links):
            return d_mean, d_covariance

        # The chain rule, through the expressions that hold these parameters.
        xp = namespace(batch.data)
        k = d_mean.shape[-1]
        slopes = xp.transpose(take(self.expressions.slopes(batch.values()), links))
        chain = (about[:, None] == self.expressions.by[links]).astype(float) * slopes[:, None]
        by_slot = join([d_mean, xp.reshape(d_covariance, (-1, len(slots), k * k))], -1)
        total = by_slot[:, : len(about)] + chain @ take(by_slot, len(about) + expression_of, 1)
        return total[..., :k], xp.reshape(total[..., k:], (-1, len(about), k, k))

    def response(self, batch: Batch) -> Array:
        """The slope of each row's mean by each column of the data, where those are zero: (columns, rows)."""
        width = batch.data.shape[1]
        points = np.eye(width + 1, width, -1) if batch.linear else np.zeros((1, width))
        batch = batch._replace(data=as_tensor(points) if is_tensor(batch.data) else points)
        if batch.linear:
            mean = self.moments(batch).mean
            return mean[1:] - mean[:1]
        d_mean, _ = self.jacobian(batch, np.argsort(batch.columns, kind="stable")[-width:])
        return d_mean[0]

    def completed(self, batch: Batch) -> Batch:
        """The batch with the slots of the expressions too, as a walk through the table needs it."""
        count = self.table.n_slots - self.n_parameters
        if not count:
            return batch
        shared, columns, data, linear = batch
        if not self._expressions_vary(columns):
            columns = np.concatenate([columns, self._no_columns])
            if type(shared) is not np.ndarray:
                return Batch(join([shared, self.expressions(shared[:, None])[:, 0]]), columns, data, linear)
            values = _steady_values(self.expressions, len(shared), shared[self.expressions.by].tobytes())
            return Batch(np.concatenate([shared, values]), columns, data, linear)
        columns = np.append(columns, data.shape[1] + np.arange(count))
        data = join([data, namespace(data).transpose(self.expressions(batch.values()))], 1)
        data = data if is_tensor(data) else np.ascontiguousarray(data)  # or each kernel compiles again
        return Batch(join([shared, np.zeros(count)]), columns, data)

    def _expressions_vary(self, columns: Indices) -> bool:
        return bool(np.count_nonzero(columns[self.expressions.by] >= 0))

    @cached_property
    def _no_columns(self) -> Indices:
        return np.full(len(self.expressions), -1)

    @cached_property
    def _forward_marginals(self) -> Marginals | None:
        """The forward walk, if it lights few enough rows at once to be quicker than walking back."""
        walk = Marginals(self.table, self.rows)
        return walk if walk.height <= min(len(self.rows), _MOST_LIT) else None


@lru_cache(maxsize=16)
def _steady_values(expressions: Expressions, n_parameters: int, inputs: bytes) -> Floats:
    """The expressions' values, from those of the parameters in their links.

    Most are of parameters that stay as they are between calls, such as a bath's photons. To compute them
    afresh would double the time of a network's shots.
    """
    values = np.zeros((n_parameters, 1))
    values[expressions.by, 0] = np.frombuffer(inputs)
    return expressions(values)[:, 0]
