"""Operations that are given as matrices, applied as such: that is faster than a mesh, and exact.

Each returns (matrix, noise factor, shift) on the xxpp quadratures of its modes, in amplitude units.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from thewalrus import symplectic

from slaen_sf import checks
from slaen_sf.arrays import Floats
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import unit
from slaen_sf.gaussian.sampling import square_root

from strawberryfields import ops
from strawberryfields.parameters import par_evaluate

Channel = tuple[np.ndarray, Floats | None, Floats | float]


def _symplectic(operation: Any, matrix: Floats) -> Floats:
    if not symplectic.is_symplectic(matrix, atol=1e-6):
        raise ValueError(
            f"the matrix of {type(operation).__name__} must be unitary or symplectic, and is not"
        )
    return matrix


def _interferometer(operation: Any) -> Channel:
    return _symplectic(operation, symplectic.interferometer(operation.p[0])), None, 0.0


def _transform(operation: Any) -> Channel:
    return _symplectic(operation, operation.p[0]), None, 0.0


def _general_gate(operation: Any) -> Channel:
    matrix, shift = (checks.finite("a parameter of Ggate", value) for value in operation.p)
    if operation.dagger:
        inverse = np.linalg.inv(_symplectic(operation, matrix))
        return inverse, None, -inverse @ shift / unit(2)
    return _symplectic(operation, matrix), None, shift / unit(2)


def _passive(operation: Any) -> Channel:
    left, transmitted, _ = np.linalg.svd(operation.p[0])
    checks.number(
        "the largest singular value of PassiveChannel", transmitted[0], "up to 1", lambda s: s < 1 + 1e-9
    )
    lost = left * np.sqrt((1 - transmitted**2).clip(0))
    return symplectic.interferometer(operation.p[0]), symplectic.interferometer(lost) / unit(2), 0.0


def _preparation(operation: Any) -> Channel:
    covariance, mean = operation.p  # Strawberry Fields has already rescaled the covariance to hbar = 2
    checks.non_negative("the least symplectic photon number of Gaussian", round(min(operation.nbar), 6))
    return np.zeros_like(covariance, float), square_root(covariance / unit(2) ** 2), mean / unit()


def _measurement_based_squeezing(operation: Any) -> Channel:
    r, phi, ancilla_r, efficiency, averaged = par_evaluate(operation.p)
    if not averaged:
        raise BackendError("MSgate(avg=False) is a feed-forward that this engine cannot run: use avg=True")
    checks.number("eta_anc of MSgate", efficiency, "in (0, 1]", lambda eta: 0 < eta <= 1)
    turn, kept = symplectic.rotation((phi + np.pi * (r < 0)) / 2), np.exp(-abs(r))
    noise = (1 - kept**2) * np.array([np.exp(-2 * ancilla_r), (1 - efficiency) / efficiency / kept**2])
    return turn * [kept, 1 / kept] @ turn.T, turn * np.sqrt(noise) / unit(2), 0.0


BY_OPERATION: dict[type, Callable[[Any], Channel]] = {
    ops.Interferometer: _interferometer,
    ops.GaussianTransform: _transform,
    ops.Ggate: _general_gate,
    ops.PassiveChannel: _passive,
    ops.Gaussian: _preparation,
    ops.MSgate: _measurement_based_squeezing,
}
