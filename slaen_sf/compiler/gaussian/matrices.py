"""Operations that are given as matrices, as primitive gates.

By its singular value decomposition, any real matrix on the quadratures is a rotation, a scaling of each row,
and another rotation. Each rotation is a sequence of Givens rotations, which are TURNs.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import polar
from thewalrus import symplectic

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.compiler.gaussian.steps import Step
from slaen_sf.compiler.instructions import Instruction
from slaen_sf.compiler.programs import unit
from slaen_sf.gaussian.gates import LOSS, NOISE, SCALE, SHIFT, TURN
from slaen_sf.gaussian.sampling import square_root
from slaen_sf.jit import kernel

from strawberryfields import ops

_UNITARY = 1e-14
"""A matrix that is further than this from unitary is replaced by the nearest one that is."""
_ORTHOGONAL = 1e-13
"""A real matrix this close to orthogonal needs no scalings. It leaves room for the error of `_UNITARY`."""
_SYMPLECTIC = 1e-6
"""How far from symplectic a matrix may be. Strawberry Fields allows an `Interferometer` as much."""
_PASSIVE = 1e-9
"""How far a passive channel's singular value may be above 1, by the rounding of whoever computed it."""
_ROUNDING = 8 * float(np.finfo(float).eps)
"""Of a decomposition, for each row. A loss or a heat within it is none, and must not mix a pure state."""
_DIGITS_OF_PHOTONS = 6
"""A covariance is unphysical if its photon number is negative to this many digits, as for `_SYMPLECTIC`."""


def _interferometer(instruction: Instruction) -> list[Step]:
    matrix = _matrix(instruction, complex)
    error = np.abs(matrix @ matrix.conj().T - np.eye(len(matrix))).max()
    tolerance = instruction.settings["tol"]
    if error > tolerance:
        raise ValueError(
            f"The input matrix is not unitary: that of Interferometer is off by {error:.2g}, "
            f"and tol={tolerance}"
        )
    return _linear(symplectic.interferometer(polar(matrix)[0] if error > _UNITARY else matrix))


def _transform(instruction: Instruction) -> list[Step]:
    return _linear(_symplectic_matrix(instruction))


def _general_gate(instruction: Instruction) -> list[Step]:
    """A symplectic matrix, and then a displacement that is given at hbar = 2."""
    matrix = _symplectic_matrix(instruction)
    displacement = instruction.arguments[1]
    if np.size(displacement) != len(matrix):
        raise ValueError(f"Ggate needs {len(matrix)} displacements, got {checks.shown(displacement)}")
    if instruction.dagger:
        return _shifts(displacement, -1 / unit(2)) + _linear(np.linalg.inv(matrix))
    return _linear(matrix) + _shifts(displacement, 1 / unit(2))


def _passive(instruction: Instruction) -> list[Step]:
    """An interferometer, a loss on each mode, and another interferometer."""
    last, amplitudes, first = np.linalg.svd(_matrix(instruction, complex))
    checks.number(
        "the largest singular value of PassiveChannel", amplitudes[0], "up to 1", lambda s: s < 1 + _PASSIVE
    )
    kept = np.where(amplitudes > 1 - _ROUNDING * len(amplitudes), 1.0, amplitudes**2)
    losses = [Step(LOSS, 2 * mode, 2 * mode + 1, share) for mode, share in enumerate(kept.tolist())]
    return [*_linear(symplectic.interferometer(first)), *losses, *_linear(symplectic.interferometer(last))]


def _preparation(instruction: Instruction) -> list[Step]:
    """Thermal states, a symplectic matrix, and a displacement."""
    least_photons = round(min(instruction.settings["nbar"]), _DIGITS_OF_PHOTONS)
    checks.non_negative("the least symplectic photon number of Gaussian", least_photons)
    # Strawberry Fields has already divided the covariance by the vacuum's.
    photons, matrix = _williamson(_matrix(instruction, float))
    heat = [Step(NOISE, row, row ^ 1, mean, 0.5) for row, mean in enumerate(photons.repeat(2).tolist())]
    return heat + _linear(matrix) + _shifts(instruction.arguments[1], 1 / unit())


def _williamson(covariance: Floats) -> tuple[Floats, Floats]:
    """Each mode's photons N, and the symplectic S, for which the covariance is S (2 N + 1) S^T.

    For any root R of it, i R^T Omega R has the eigenvalues +-(2 N + 1). The real and imaginary parts of its
    eigenvectors turn R into S.
    """
    n = len(covariance) // 2
    root = square_root(covariance)
    spreads, vectors = np.linalg.eigh(1j * root.T @ symplectic.sympmat(n) @ root)
    spreads, vectors = spreads[n:], vectors[:, n:] * np.sqrt(2 / spreads[n:])
    # The covariance's own rounding blurs 2 N + 1 by the condition number of its correlations.
    condition = np.linalg.cond(root / np.sqrt(covariance.diagonal())[:, None]) ** 2
    pure = spreads - 1 < _ROUNDING * n * (condition + spreads.max())
    return np.where(pure, 0, (spreads - 1) / 2), root @ np.hstack([vectors.imag, vectors.real])


MATRIX_STEPS: dict[type, Callable[[Instruction], list[Step]]] = {
    ops.Interferometer: _interferometer,
    ops.GaussianTransform: _transform,
    ops.Ggate: _general_gate,
    ops.PassiveChannel: _passive,
    ops.Gaussian: _preparation,
}


def _matrix(instruction: Instruction, dtype: type) -> np.ndarray:
    """The first argument, checked: a complex matrix on the modes, or a real one on their quadratures."""
    what = f"the matrix of {instruction.name}"
    matrix = instruction.arguments[0]
    if not isinstance(matrix, np.ndarray) or matrix.dtype == object:
        raise ValueError(f"{what} must be an array of numbers: build it from gates to vary it")
    size = len(instruction.modes) * (1 if dtype is complex else 2)
    if matrix.shape != (size, size):
        raise ValueError(f"{what} must have the shape {size, size}, got {matrix.shape}")
    checks.finite(what, np.abs(matrix))
    return matrix.astype(complex) if dtype is complex else checks.floats(what, np.real_if_close(matrix))


def _symplectic_matrix(instruction: Instruction) -> Floats:
    matrix = _matrix(instruction, float)
    if not symplectic.is_symplectic(matrix, atol=_SYMPLECTIC):
        raise ValueError(f"the matrix of {instruction.name} must be symplectic, and is not")
    return matrix


def _shifts(xxpp: Any, factor: float) -> list[Step]:
    """The displacement by `factor` times a vector of all x and then all p."""
    xpxp = np.reshape(xxpp, (2, -1)).T.flat
    return [Step(SHIFT, row, row ^ 1, value, factor) for row, value in enumerate(xpxp)]


def _linear(xxpp: np.ndarray) -> list[Step]:
    """The map of the quadratures by a matrix on all x and then all p."""
    matrix = symplectic.xxpp_to_xpxp(xxpp)
    if np.allclose(matrix @ matrix.T, np.eye(len(matrix)), rtol=0, atol=_ORTHOGONAL):
        return _orthogonal(matrix)
    last, factors, first = np.linalg.svd(matrix)
    scalings = [Step(SCALE, row, row ^ 1, factor) for row, factor in enumerate(factors.tolist())]
    return [*_orthogonal(first), *scalings, *_orthogonal(last)]


def _orthogonal(matrix: Floats) -> list[Step]:
    """Undoes the rotations that take the matrix to the identity, or to a reflection, which goes first."""
    reduced = np.array(matrix, order="C")
    angles = np.zeros(matrix.shape)
    _givens(reduced, angles)
    last = len(matrix) - 1
    reflection = [Step(SCALE, last, last ^ 1, -1.0)] if reduced[last, last] < 0 else []
    return reflection + [
        Step(TURN, row - 1, row, angle)
        for column in range(last - 1, -1, -1)
        for row, angle in enumerate(angles[column + 1 :, column].tolist(), column + 1)
    ]


@kernel
def _givens(matrix: Floats, angles: Floats) -> None:
    """Makes `matrix` triangular by rotating neighbouring rows. Each angle is noted where it made a zero."""
    for column in range(len(matrix) - 1):
        for row in range(len(matrix) - 1, column, -1):
            angles[row, column] = math.atan2(matrix[row, column], matrix[row - 1, column])
            cos, sin = math.cos(angles[row, column]), math.sin(angles[row, column])
            for j in range(column, len(matrix)):
                upper, lower = matrix[row - 1, j], matrix[row, j]
                matrix[row - 1, j] = cos * upper + sin * lower
                matrix[row, j] = cos * lower - sin * upper
