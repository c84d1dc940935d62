"""Array types, and the one door to TensorFlow.

Maths that must serve NumPy, Numba and TensorFlow takes the library as its first argument, `xp`, and uses
only the names that `numpy` and `tensorflow` share.
"""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Indices: TypeAlias = NDArray[np.intp]
Array: TypeAlias = Any
"""A number, a NumPy array or a TensorFlow tensor."""
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | None


def is_tensor(value: object) -> bool:
    """Also for a variable of TensorFlow or Keras, and for a list that holds a tensor."""
    if isinstance(value, np.ndarray | float) or (tf := sys.modules.get("tensorflow")) is None:
        return False
    if isinstance(value, list | tuple):
        return any(map(is_tensor, value))
    return tf.is_tensor(value) or hasattr(value, "__tf_tensor__")


def namespace(value: object) -> Any:
    return tensorflow() if is_tensor(value) else np


def tensorflow() -> Any:
    try:
        import tensorflow
    except ImportError as error:
        raise ImportError(
            'gradients need TensorFlow: run `pip install tensorflow`, or `pip install ".[tf]"` in the project'
        ) from error
    return tensorflow


def as_tensor(value: Array) -> Array:
    """A float64 tensor. Python numbers go through NumPy, as TensorFlow would round them to float32."""
    tf = tensorflow()
    if isinstance(value, list | tuple) and is_tensor(value):
        return tf.stack([as_tensor(item) for item in value])
    return tf.cast(tf.convert_to_tensor(value if is_tensor(value) else np.asarray(value, float)), tf.float64)
