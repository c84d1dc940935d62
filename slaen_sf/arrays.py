"""Array types, and the operations that differ between NumPy and TensorFlow.

Maths that must serve NumPy, Numba and TensorFlow takes the library as its first argument, `xp`, and uses
only the names that `numpy` and `tensorflow` share.
"""

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from slaen_sf.optional import tensorflow

type Floats = NDArray[np.float64]
type Indices = NDArray[np.intp]
type Array = Any
"""A number, a NumPy array or a TensorFlow tensor."""
type Seed = int | np.random.SeedSequence | np.random.Generator | None


def is_tensor(value: object) -> bool:
    """Also for a variable of TensorFlow or Keras, and for a list that holds a tensor."""
    if isinstance(value, np.ndarray | float) or (tf := sys.modules.get("tensorflow")) is None:
        return False
    if isinstance(value, list | tuple):
        return any(map(is_tensor, value))
    return tf.is_tensor(value) or hasattr(value, "__tf_tensor__")


def namespace(value: object) -> Any:
    return tensorflow() if is_tensor(value) else np


def as_tensor(value: Array) -> Array:
    """A float64 tensor. Python numbers go through NumPy, as TensorFlow would round them to float32."""
    tf = tensorflow()
    if isinstance(value, list | tuple) and is_tensor(value):
        return tf.stack([as_tensor(item) for item in value])
    return tf.cast(tf.convert_to_tensor(value if is_tensor(value) else np.asarray(value, float)), tf.float64)


def numeric(value: Array) -> Array:
    """The number or array that a tensor holds now. Anything else stays as it is."""
    if not is_tensor(value):
        return value
    if not hasattr(tensor := as_tensor(value), "numpy"):
        raise ValueError(
            "shots and settings need numbers, and a tensor inside tf.function has none: use moments"
        )
    return tensor.numpy() if tensor.shape else float(tensor)


def join(parts: Sequence[Array], axis: int = 0) -> Array:
    return tensorflow().concat(parts, axis) if is_tensor(parts) else np.concatenate(parts, axis)


def take(array: Array, indices: Indices, axis: int = 0) -> Array:
    return tensorflow().gather(array, indices, axis=axis) if is_tensor(array) else array.take(indices, axis)


def transposed(matrices: Array) -> Array:
    return namespace(matrices).linalg.matrix_transpose(matrices)


def constant(value: Array) -> Array:
    """`value`, with no gradient through it."""
    return tensorflow().stop_gradient(value) if is_tensor(value) else value


def static[Function: Callable[..., Any]](function: Function) -> Function:
    """Keeps `tf.function` from rewriting a function and all that it calls: their control flow is static."""
    vars(function)["autograph_info__"] = None
    return function


def in_graph(function: Callable[..., Any], *fixed: Hashable) -> Callable[..., Any]:
    """`function` with its first arguments fixed, for tensors. Eager operations are slow, so they get a graph.

    The graph is kept, so the fixed arguments must be immutable, and the function must read nothing else. The
    last argument is a batch, and one graph serves all its lengths.
    """
    tf = tensorflow()

    def call(*tensors: Array) -> Any:
        specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in tensors[:-1]]
        batch = tf.TensorSpec([None, *tensors[-1].shape[1:]], tensors[-1].dtype)
        return _graph(function, fixed, (*specs, batch))(*tensors)

    return call if tf.executing_eagerly() else partial(function, *fixed)


@lru_cache(maxsize=32)
def _graph(function: Callable[..., Any], fixed: tuple[Hashable, ...], specs: tuple[Any, ...]) -> Any:
    def graph(*tensors: Array) -> Any:
        return function(*fixed, *tensors)

    return tensorflow().function(graph, autograph=False).get_concrete_function(*specs)
