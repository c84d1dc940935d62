"""Operations that are given as matrices, as primitive gates. Any real matrix is turns, scalings and turns."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import polar
from thewalrus import symplectic

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends.operations import Step, unit
from slaen_sf.gaussian.gates import LOSS, SCALE, SHIFT, TURN
from slaen_sf.gaussian.sampling import square_root
from slaen_sf.jit import kernel

from strawberryfields import ops


def _interferometer(operation: Any) -> list[Step]:
    matrix = _numbers(operation, complex)
    if (error := np.abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max()) > operation.tol:
        raise ValueError(
            f"The input matrix is not unitary: that of Interferometer is off by {error:.2g}, "
            f"and tol={operation.tol}"
        )
    return _linear(symplectic.interferometer(polar(matrix)[0] if error > 1e-14 else matrix))


def _transform(operation: Any) -> list[Step]:
    return _linear(_symplectic(operation, _numbers(operation, float)))


def _general_gate(operation: Any) -> list[Step]:
    matrix = _symplectic(operation, _numbers(operation, float))
    if np.size(operation.p[1]) != len(matrix):
        raise ValueError(f"Ggate needs {len(matrix)} displacements, got {checks.shown(operation.p[1])}")
    if operation.dagger:
        return _shifts(operation.p[1], -1 / unit(2)) + _linear(np.linalg.inv(matrix))
    return _linear(matrix) + _shifts(operation.p[1], 1 / unit(2))


def _passive(operation: Any) -> list[Step]:
    left, kept, right = np.linalg.svd(_numbers(operation, complex))
    checks.number("the largest singular value of PassiveChannel", kept[0], "up to 1", lambda s: s < 1 + 1e-9)
    losses = [Step(LOSS, 2 * mode, 2 * mode + 1, min(s**2, 1.0)) for mode, s in enumerate(kept.tolist())]
    return [*_linear(symplectic.interferometer(right)), *losses, *_linear(symplectic.interferometer(left))]


def _preparation(operation: Any) -> list[Step]:
    checks.non_negative("the least symplectic photon number of Gaussian", round(min(operation.nbar), 6))
    # Strawberry Fields has already divided the covariance by the vacuum's.
    return _linear(square_root(_numbers(operation, float))) + _shifts(operation.p[1], 1 / unit())


MATRIX_STEPS: dict[type, Callable[[Any], list[Step]]] = {
    ops.Interferometer: _interferometer,
    ops.GaussianTransform: _transform,
    ops.Ggate: _general_gate,
    ops.PassiveChannel: _passive,
    ops.Gaussian: _preparation,
}


def _numbers(operation: Any, dtype: type) -> np.ndarray:
    name, matrix = type(operation).__name__, operation.p[0]
    if not isinstance(matrix, np.ndarray) or matrix.dtype == object:
        raise ValueError(f"the matrix of {name} must be an array of numbers: build it from gates to vary it")
    size = operation.ns * (1 if dtype is complex else 2)
    if matrix.shape != (size, size):
        raise ValueError(f"the matrix of {name} must have the shape {size, size}, got {matrix.shape}")
    checks.finite(f"the matrix of {name}", np.abs(matrix))
    return (
        matrix.astype(complex)
        if dtype is complex
        else checks.floats(f"the matrix of {name}", np.real_if_close(matrix))
    )


def _symplectic(operation: Any, matrix: Floats) -> Floats:
    if not symplectic.is_symplectic(matrix, atol=1e-6):
        raise ValueError(f"the matrix of {type(operation).__name__} must be symplectic, and is not")
    return matrix


def _shifts(xxpp: Any, factor: float) -> list[Step]:
    return [
        Step(SHIFT, row, row ^ 1, value, factor) for row, value in enumerate(np.reshape(xxpp, (2, -1)).T.flat)
    ]


def _linear(xxpp: np.ndarray) -> list[Step]:
    matrix = symplectic.xxpp_to_xpxp(xxpp)
    if np.allclose(matrix @ matrix.T, np.eye(len(matrix)), rtol=0, atol=1e-13):
        return _orthogonal(matrix)
    left, factors, right = np.linalg.svd(matrix)
    scalings = [Step(SCALE, row, row ^ 1, factor) for row, factor in enumerate(factors.tolist())]
    return [*_orthogonal(right), *scalings, *_orthogonal(left)]


def _orthogonal(matrix: Floats) -> list[Step]:
    rest, angles, last = np.array(matrix, order="C"), np.zeros(matrix.shape), len(matrix) - 1
    _to_identity(rest, angles)
    flip = [Step(SCALE, last, last ^ 1, -1.0)] * bool(rest[last, last] < 0)
    return flip + [
        Step(TURN, row - 1, row, angle)
        for column in range(last - 1, -1, -1)
        for row, angle in enumerate(angles[column + 1 :, column].tolist(), column + 1)
    ]


@kernel
def _to_identity(matrix: Floats, angles: Floats) -> None:
    """Givens' rotations of neighbouring rows. Each angle stands where it made a zero."""
    for column in range(len(matrix) - 1):
        for row in range(len(matrix) - 1, column, -1):
            angles[row, column] = math.atan2(matrix[row, column], matrix[row - 1, column])
            cos, sin = math.cos(angles[row, column]), math.sin(angles[row, column])
            for j in range(column, len(matrix)):
                a, b = matrix[row - 1, j], matrix[row, j]
                matrix[row - 1, j], matrix[row, j] = cos * a + sin * b, cos * b - sin * a
