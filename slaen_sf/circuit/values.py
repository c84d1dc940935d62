"""Reads the values that users give for a circuit's parameters."""

import math
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from slaen_sf import checks, limits
from slaen_sf.arrays import Array, Floats, Indices, as_tensor, is_tensor, tensorflow
from slaen_sf.circuit.observables import Observables
from slaen_sf.gaussian.table import Batch

type Shape = tuple[Any, ...]
"""Of a batch. A size that a graph does not know yet is a tensor."""


_SMALLER_BLOCKS = 8
"""Blocks of rows that are this much smaller than a chunk stay in the cache while their columns are filled."""


class Reader:
    """Turns a dict or an array of values into a `Batch`, and gives the shape that the samples had."""

    def __init__(self, parameters: Sequence[str], observables: Observables) -> None:
        self._slots = {name: slot for slot, name in enumerate(parameters)}
        self._observables = observables
        self._zeros = np.zeros(len(parameters))
        self._each = np.arange(len(parameters))

    def __call__(self, values: Any) -> tuple[Batch, Shape]:
        if type(values) is np.ndarray:
            return self._array(checks.floats("values", values))
        if values is None or hasattr(values, "keys"):
            return self._named({} if values is None else values)
        return self._array(as_tensor(values) if is_tensor(values) else checks.floats("values", values))

    def slots(self, about: str | Sequence[str] | None) -> Indices:
        """Of the parameters that are named, by default all."""
        if about is None:
            about = list(self._slots)
        elif isinstance(about, str) or not np.iterable(about):
            about = [about]
        names = [_name(name) for name in about]
        self._refuse_strangers("about", names)
        if not names or len(set(names)) < len(names):
            raise ValueError(f"about must name one parameter or more, each once, got {checks.shown(names)}")
        return np.array([self._slots[name] for name in names])

    def _array(self, values: Array) -> tuple[Batch, Shape]:
        """From an array or a tensor (..., parameters)."""
        count = len(self._each)
        if not len(values.shape) or values.shape[-1] != count:
            raise ValueError(
                f"values must be a dict, or an array whose last axis has the {count} parameters "
                f"{checks.shown(list(self._slots))}, got shape {values.shape}"
            )
        if type(values) is np.ndarray:
            shape = values.shape[:-1]
            data = values[None] if not shape else values.reshape(np.prod(shape, dtype=int), count)
            return Batch(self._zeros, self._each, np.ascontiguousarray(data)), shape
        if len(values.shape) == 1:
            return Batch(values, np.full(count, -1), as_tensor(np.zeros((1, 0))), True), ()
        data = tensorflow().reshape(values, (-1, count))
        return Batch(as_tensor(self._zeros), self._each, data), _shape(values)[:-1]

    def _named(self, values: Mapping[Any, Any]) -> tuple[Batch, Shape]:
        named = {_name(key): values[key] for key in values.keys()}  # noqa: SIM118 (a table iterates otherwise)
        if named.keys() != self._slots.keys():
            self._refuse_strangers("values", list(named))
            raise ValueError(
                f"values lack {checks.shown([name for name in self._slots if name not in named])}"
            )
        entries = [named[name] for name in self._slots]
        if is_tensor(entries):
            return self._tensors([as_tensor(entry) for entry in entries])
        return self._arrays(entries)

    def _arrays(self, entries: list[Any]) -> tuple[Batch, Shape]:
        """From a number or an array for each parameter. Numbers are shared, and arrays are the data."""
        shared = self._zeros.copy()
        varying = {}
        for (name, slot), entry in zip(self._slots.items(), entries, strict=True):
            if not isinstance(entry, float):
                entry = checks.floats(name, entry)
            if isinstance(entry, float) or not entry.ndim:
                shared[slot] = entry
            else:
                varying[slot] = entry
        shape = self._broadcast({slot: entry.shape for slot, entry in varying.items()})
        n_samples = math.prod(shape)
        limits.enforce(
            "the number of values in one call", n_samples * len(varying), limits.MAX_OUTCOMES, "pass fewer"
        )
        data: Floats = np.empty((*shape, len(varying)))
        whole = [
            entry if entry.shape == shape else np.broadcast_to(entry, shape) for entry in varying.values()
        ]
        for rows in limits.chunks(len(data), _SMALLER_BLOCKS * data[:1].size) if shape else ():
            for column, entry in enumerate(whole):
                data[rows, ..., column] = entry[rows]
        if not math.isfinite(np.vdot(data, data)):  # the quickest test of them all
            for slot, entry in varying.items():
                checks.finite(list(self._slots)[slot], entry)
        columns, linear = self._observables.columns(list(varying))
        return Batch(shared, columns, data.reshape(n_samples, len(varying)), linear), shape

    def _tensors(self, entries: list[Array]) -> tuple[Batch, Shape]:
        """As `_arrays`."""
        tf = tensorflow()
        varying = {slot: entry for slot, entry in enumerate(entries) if len(entry.shape)}
        shared = tf.stack([as_tensor(0) if slot in varying else entry for slot, entry in enumerate(entries)])
        columns, linear = self._observables.columns(list(varying))
        if not varying:
            return Batch(shared, columns, as_tensor(np.zeros((1, 0))), linear), ()
        self._broadcast({slot: tuple(size or 1 for size in entry.shape) for slot, entry in varying.items()})
        # A graph may not know the shapes yet, so it broadcasts by adding zeros.
        one_of_each_shape = {tuple(entry.shape): entry for entry in varying.values()}
        zeros = reduce(tf.add, map(tf.zeros_like, one_of_each_shape.values()))
        data = tf.stack([tf.reshape(entry + zeros, [-1]) for entry in varying.values()], 1)
        return Batch(shared, columns, data, linear), _shape(zeros)

    def _broadcast(self, shapes: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
        try:
            return np.broadcast_shapes(*set(shapes.values())) if shapes else ()
        except ValueError:
            names = list(self._slots)
            found = {shape: names[slot] for slot, shape in shapes.items()}
            listed = ", ".join(f"{name} {shape}" for shape, name in found.items())
            raise ValueError(f"values must broadcast to one batch, got the shapes {listed}") from None

    def _refuse_strangers(self, argument: str, names: list[str]) -> None:
        if unknown := [name for name in names if name not in self._slots]:
            raise ValueError(
                f"{argument} must name the circuit's parameters {checks.shown(list(self._slots))}, "
                f"got {checks.shown(unknown)}"
            )


def shaped(result: Array, batch: Batch, shape: Shape) -> Array:
    """Gives the batch's shape to a result's first axis, which has a row for each sample or one for all."""
    if type(result) is not np.ndarray:
        tf = tensorflow()
        if not shape:
            return result[0]
        result = tf.broadcast_to(result, [tf.shape(batch.data)[0], *result.shape[1:]])
        return tf.reshape(result, [*shape, *result.shape[1:]])
    if not shape:
        return result[0]
    if len(result) != len(batch.data):
        result = result.repeat(len(batch.data), 0)
    return result.reshape(*shape, *result.shape[1:])


def _shape(tensor: Array) -> Shape:
    return tuple(
        tensorflow().shape(tensor)[axis] if size is None else size for axis, size in enumerate(tensor.shape)
    )


def _name(key: Any) -> str:
    """A parameter may be given by its name or by its symbol."""
    return key if type(key) is str else getattr(key, "name", key)
