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


class Reader:
    def __init__(self, parameters: Sequence[str], observables: Observables) -> None:
        self._slots = {name: slot for slot, name in enumerate(parameters)}
        self._observables = observables
        self._zeros, self._each = np.zeros(len(parameters)), np.arange(len(parameters))

    def __call__(self, values: Any) -> tuple[Batch, Shape]:
        if type(values) is np.ndarray:
            return self._array(checks.floats("values", values))
        if values is None or hasattr(values, "keys"):
            return self._named({} if values is None else values)
        return self._array(as_tensor(values) if is_tensor(values) else checks.floats("values", values))

    def slots(self, about: str | Sequence[str] | None) -> Indices:
        if about is None:
            about = list(self._slots)
        names = [
            _name(name) for name in ([about] if isinstance(about, str) or not np.iterable(about) else about)
        ]
        self._known("about", names)
        if not names or len(set(names)) < len(names):
            raise ValueError(f"about must name one parameter or more, each once, got {checks.shown(names)}")
        return np.array([self._slots[name] for name in names])

    def _array(self, values: Array) -> tuple[Batch, Shape]:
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
            self._known("values", list(named))
            raise ValueError(
                f"values lack {checks.shown([name for name in self._slots if name not in named])}"
            )
        entries = [named[name] for name in self._slots]
        if is_tensor(entries):
            return self._tensors([as_tensor(entry) for entry in entries])
        shared, varying = self._zeros.copy(), {}
        for (name, slot), entry in zip(self._slots.items(), entries, strict=True):
            if isinstance(entry, float) or not (entry := checks.floats(name, entry)).ndim:
                shared[slot] = entry
            else:
                varying[slot] = entry
        shape = self._broadcast({slot: entry.shape for slot, entry in varying.items()})
        size = int(np.prod(shape)) if shape else 1
        limits.enforce(
            "the number of values in one call", size * len(varying), limits.MAX_OUTCOMES, "pass fewer"
        )
        data: Floats = np.empty((*shape, len(varying)))
        entries = [
            np.broadcast_to(entry, shape) if entry.shape != shape else entry for entry in varying.values()
        ]
        for rows in limits.chunks(len(data), 8 * data[:1].size) if shape else ():  # blocks stay in the cache
            for column, entry in enumerate(entries):
                data[rows, ..., column] = entry[rows]
        if not math.isfinite(np.vdot(data, data)):
            for slot, entry in varying.items():
                checks.finite(list(self._slots)[slot], entry)
        columns, linear = self._observables.columns(list(varying))
        return Batch(shared, columns, data.reshape(size, len(varying)), linear), shape

    def _tensors(self, entries: list[Array]) -> tuple[Batch, Shape]:
        tf = tensorflow()
        varying = {slot: entry for slot, entry in enumerate(entries) if len(entry.shape)}
        shared = tf.stack([as_tensor(0) if slot in varying else entry for slot, entry in enumerate(entries)])
        columns, linear = self._observables.columns(list(varying))
        if not varying:
            return Batch(shared, columns, as_tensor(np.zeros((1, 0))), linear), ()
        self._broadcast({slot: tuple(size or 1 for size in entry.shape) for slot, entry in varying.items()})
        lanes = reduce(
            tf.add, {tuple(entry.shape): tf.zeros_like(entry) for entry in varying.values()}.values()
        )
        data = tf.stack([tf.reshape(entry + lanes, [-1]) for entry in varying.values()], 1)
        return Batch(shared, columns, data, linear), _shape(lanes)

    def _broadcast(self, shapes: dict[int, tuple[int, ...]]) -> tuple[int, ...]:
        try:
            return np.broadcast_shapes(*set(shapes.values())) if shapes else ()
        except ValueError:
            names = list(self._slots)
            found = {shape: names[slot] for slot, shape in shapes.items()}
            listed = ", ".join(f"{name} {shape}" for shape, name in found.items())
            raise ValueError(f"values must broadcast to one batch, got the shapes {listed}") from None

    def _known(self, argument: str, names: list[str]) -> None:
        if unknown := [name for name in names if name not in self._slots]:
            raise ValueError(
                f"{argument} must name the circuit's parameters {checks.shown(list(self._slots))}, "
                f"got {checks.shown(unknown)}"
            )


def shaped(result: Array, batch: Batch, shape: Shape) -> Array:
    """`result` has a row for each sample, or one for all. That axis becomes the batch's shape."""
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
    return key if type(key) is str else getattr(key, "name", key)
