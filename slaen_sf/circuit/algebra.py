"""Complex linear algebra for arrays and tensors alike, where NumPy and TensorFlow differ in their names."""

from typing import Any

import numpy as np

from slaen_sf.arrays import Array, Indices, is_tensor, join, namespace, take, transposed


def to_complex(real: Array, imaginary: Array = None) -> Array:
    """TensorFlow converts no type by itself."""
    if is_tensor(real):
        tf = namespace(real)
        return tf.complex(real, tf.zeros_like(real) if imaginary is None else imaginary)
    return real if imaginary is None else real + 1j * imaginary


def real(array: Array) -> Array:
    return _maths(array).real(array)


def imag(array: Array) -> Array:
    return _maths(array).imag(array)


def conj(array: Array) -> Array:
    return _maths(array).conj(array)


def log(array: Array) -> Array:
    return _maths(array).log(array)


def adjoint(matrices: Array) -> Array:
    return conj(transposed(matrices))


def squared_size(array: Array) -> Array:
    """|z|^2, which unlike |z| can be differentiated at 0."""
    return real(array) ** 2 + imag(array) ** 2


def total(array: Array, axis: int) -> Array:
    return namespace(array).reduce_sum(array, axis) if is_tensor(array) else array.sum(axis)


def largest(array: Array, axis: int) -> Array:
    return namespace(array).reduce_max(array, axis) if is_tensor(array) else array.max(axis)


def where(condition: Array, array: Array, otherwise: Array) -> Array:
    """As `np.where`. TensorFlow would take a plain number for `otherwise` in single precision."""
    xp = namespace(array)
    return xp.where(condition, array, otherwise + xp.zeros_like(array))


def indicator(condition: Array) -> Array:
    """1.0 where it holds, and 0.0 elsewhere."""
    return (
        namespace(condition).cast(condition, "float64") if is_tensor(condition) else condition.astype(float)
    )


def placed(array: Array, places: Indices, length: int) -> Array:
    """An array of that length, with the entries of `array` in these places and zeros in the others."""
    sources = np.zeros(length, np.intp)
    sources[places] = 1 + np.arange(len(places))
    return take(join([namespace(array).zeros_like(array[:1]), array]), sources)


def inner(left: Array, right: Array) -> Array:
    """Re tr(left[i] right[j]+), as (samples, a, a) from matrices (samples, a, rows, columns)."""
    xp = namespace(left)
    _, a, rows, columns = left.shape
    return real(
        xp.reshape(left, (-1, a, rows * columns)) @ adjoint(xp.reshape(right, (-1, a, rows * columns)))
    )


def inverse_of_lower(lower: Array) -> Array:
    """Of lower triangular matrices."""
    if not is_tensor(lower):
        return np.linalg.inv(lower.mT).mT  # the rows of an upper triangular matrix are never swapped
    tf = namespace(lower)
    return tf.linalg.triangular_solve(lower, tf.zeros_like(lower) + np.eye(lower.shape[-1]))


def left_singular_vectors(matrices: Array) -> Array:
    """As columns, from the least singular value up. There is an even number of rows, and no gradient."""
    if is_tensor(matrices):
        from slaen_sf.gaussian import tensor_ops

        return tensor_ops.left_singular_vectors(matrices)
    n_rows, n_columns = matrices.shape[-2:]
    return np.linalg.svd(matrices, full_matrices=n_columns < n_rows)[0][..., ::-1]


def _maths(array: Array) -> Any:
    return namespace(array).math if is_tensor(array) else np
