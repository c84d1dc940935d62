"""A lowered Program. It takes batches of arrays or of tensors, and picks the walker."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, join, namespace, take
from slaen_sf.backends.expressions import Expressions
from slaen_sf.backends.lowering import Lowering
from slaen_sf.gaussian import adjoint, backward
from slaen_sf.gaussian.marginals import Marginals
from slaen_sf.gaussian.table import Batch, GateTable, Moments

_AT_ONCE, _MOST_LIT = 16, 1000


@dataclass(frozen=True, eq=False)
class Compiled:
    """Observes some `rows` of a table. A gain (samples or 1, k, rows) makes k combinations of them."""

    table: GateTable
    rows: Indices
    n_parameters: int
    expressions: Expressions

    @classmethod
    def of(cls, lowering: Lowering, rows: Any) -> Self:
        rows, expressions = np.array(rows, np.intp), Expressions(lowering.slots)
        return cls(lowering.table().reaching(rows), rows, len(lowering.slots.parameters), expressions)

    @cached_property
    def conjugates(self) -> Self:
        """This, observing each row's other quadrature too, after all the rows."""
        rows = np.concatenate([self.rows, self.rows ^ 1])
        return type(self)(self.table, rows, self.n_parameters, self.expressions)

    @cached_property
    def _marginals(self) -> Marginals:
        return Marginals(self.table, self.rows)

    def columns(self, varying: Any) -> tuple[Indices, bool]:
        """A batch's `columns` and `linear`, if the data are these parameters."""
        columns = np.full(self.n_parameters, -1)
        columns[varying] = np.arange(len(varying))
        return columns, self.table.only_shifts(varying) and not (columns[self.expressions.by] >= 0).any()

    def moments(self, batch: Batch, gain: Array = None) -> Moments:
        if self.table.n_slots > self.n_parameters:
            batch = self.completed(batch)
        if type(batch.data) is np.ndarray:
            return backward.moments(self.table, batch, self.rows, backward.EACH_ROW if gain is None else gain)
        from slaen_sf.gaussian import tensor_walk

        return tensor_walk.moments(self.table, batch, self.rows, gain)

    def marginals(self, batch: Batch) -> Moments:
        """As `Marginals`. Where that does not pay, and on tensors, it walks back from a few rows at once."""
        plain = type(batch.data) is np.ndarray and type(self) is Compiled
        if plain and self._marginals.height <= min(len(self.rows), _MOST_LIT):
            return self._marginals(self.completed(batch))
        xp, count, parts = namespace(batch.data), len(self.rows), []
        for start in range(0, count, _AT_ONCE):
            k = min(_AT_ONCE, count - start)
            gain = np.kron(np.eye(2), np.eye(k, count, start))[None]
            mean, covariance = self.conjugates.moments(batch, gain if xp is np else as_tensor(gain))
            blocks = xp.reshape(covariance, (-1, 2, k, 2, k)) * np.eye(k)[:, None]
            own = xp.einsum("nidje->nijd", blocks)
            parts.append((xp.reshape(mean, (-1, 2, k)), own))
        return Moments(*(join(part, -1) for part in zip(*parts, strict=True)))

    def pull_back(self, batch: Batch, d_mean: Floats, d_covariance: Floats) -> Floats:
        """(samples, parameters), on arrays."""
        if self.table.n_slots == self.n_parameters:
            return adjoint.pull_back(self.table, batch, self.rows, d_mean, d_covariance)
        by_slot = adjoint.pull_back(self.table, self.completed(batch), self.rows, d_mean, d_covariance).T
        gradient, expressions = by_slot[: self.n_parameters], self.expressions
        np.add.at(
            gradient,
            expressions.by,
            by_slot[self.n_parameters + expressions.of] * expressions.slopes(batch.values()),
        )
        return gradient.T

    def jacobian(self, batch: Batch, about: Indices, gain: Array = None) -> tuple[Array, Array]:
        """The derivatives of the mean (samples, about, k) and the covariance (samples, about, k, k)."""
        links = np.flatnonzero(np.isin(self.expressions.by, about))
        derived, place = np.unique(self.expressions.of[links], return_inverse=True)
        walk = (
            self.table,
            self.completed(batch),
            self.rows,
            np.concatenate([about, self.n_parameters + derived]),
        )
        if is_tensor(batch.data):
            from slaen_sf.gaussian import tensor_walk

            found = tensor_walk.jacobian(*walk, gain)
        else:
            found = adjoint.jacobian(*walk, backward.EACH_ROW if gain is None else gain)
        if not len(links):
            return found
        xp = namespace(batch.data)
        slopes = xp.transpose(take(self.expressions.slopes(batch.values()), links))
        chain = (about[:, None] == self.expressions.by[links]).astype(float) * slopes[:, None]
        k = found[0].shape[-1]
        flat = join([found[0], xp.reshape(found[1], (-1, len(walk[3]), k * k))], -1)
        flat = flat[:, : len(about)] + chain @ take(flat, len(about) + place, 1)
        return flat[..., :k], xp.reshape(flat[..., k:], (-1, len(about), k, k))

    def response(self, batch: Batch) -> Array:
        """The slope of each row's mean by each column of the data, at zero: (columns, rows)."""
        width = batch.data.shape[1]
        points = np.eye(width + 1, width, -1) if batch.linear else np.zeros((1, width))
        batch = batch._replace(data=as_tensor(points) if is_tensor(batch.data) else points)
        if batch.linear:
            mean = self.moments(batch).mean
            return mean[1:] - mean[:1]
        return self.jacobian(batch, np.argsort(batch.columns, kind="stable")[-width:])[0][0]

    def completed(self, batch: Batch) -> Batch:
        """With a slot for each expression."""
        shared, columns, data, linear = batch
        if not (count := len(self.expressions)):
            return batch
        if (steady := _steady_columns(self, columns.tobytes())) is not None:
            if type(shared) is np.ndarray:
                shared = np.concatenate([shared, _derived(self, shared[self.expressions.by].tobytes())])
            else:
                shared = join([shared, self.expressions(shared[:, None])[:, 0]])
            return Batch(shared, steady, data, linear)
        columns = np.append(columns, data.shape[1] + np.arange(count))
        data = join([data, namespace(data).transpose(self.expressions(batch.values()))], 1)
        data = data if is_tensor(data) else np.ascontiguousarray(data)  # or each kernel compiles again
        return Batch(join([shared, np.zeros(count)]), columns, data)


@lru_cache(maxsize=16)
def _steady_columns(compiled: Compiled, columns: bytes) -> Indices | None:
    """Those of the completed batch, if no expression depends on the data."""
    given, expressions = np.frombuffer(columns, np.intp), compiled.expressions
    return None if (given[expressions.by] >= 0).any() else np.append(given, np.full(len(expressions), -1))


@lru_cache(maxsize=16)
def _derived(compiled: Compiled, inputs: bytes) -> Floats:
    """Most expressions are of parameters that stay as they are between calls, such as a bath's photons."""
    values = np.zeros((compiled.n_parameters, 1))
    values[compiled.expressions.by, 0] = np.frombuffer(inputs)
    return compiled.expressions(values)[:, 0]
