"""Classical and quantum Fisher information, on arrays and tensors alike."""

from collections.abc import Sequence

import numpy as np

from slaen_sf.arrays import Array, constant, namespace, transposed
from slaen_sf.circuit.observables import Observables
from slaen_sf.circuit.whitening import whitened
from slaen_sf.gaussian.gates import VACUUM_VARIANCE
from slaen_sf.gaussian.table import Batch

_EPSILON = float(np.finfo(float).eps)


def classical(observables: Observables, batch: Batch, about: Sequence[int]) -> Array:
    """F_ij = d_i mu . S^-1 d_j mu + tr(S^-1 d_i S S^-1 d_j S) / 2, as (samples, about, about)."""
    _, d_mean, d_covariance = whitened(observables, batch, about)
    return d_mean @ transposed(d_mean) + _inner(d_covariance, d_covariance) / 2


def quantum(observables: Observables, batch: Batch, about: Sequence[int]) -> Array:
    """Q_ij = d_i mu . S^-1 d_j mu + X_i : d_j S / 2, where X solves S X S - O X O^T / 16 = d S.

    O is the symplectic form of the observed rows. The equation is solved in Williamson's basis, whose
    own derivative is singular wherever two modes are equally mixed. So that basis is held constant, and Q is
    written so that it is stationary in X: one Newton step then makes its first three derivatives exact.
    """
    gain, d_mean, change = whitened(observables, batch, about)
    xp, rows = namespace(gain), observables.rows
    form = (rows[:, None] ^ 1 == rows) * (rows - rows[:, None])
    turn = (gain @ (VACUUM_VARIANCE * form) @ transposed(gain))[:, None]
    squares, basis = xp.linalg.eigh(constant(turn @ transposed(turn)))
    inverse_nu = xp.sqrt(xp.abs(squares))
    products = inverse_nu[..., None] * inverse_nu[..., None, :]
    turn, change = (transposed(basis) @ part @ basis for part in (turn, change))
    frozen = constant(turn)
    # Rounding blurs the purity of a mode by about this much.
    blur = 100 * _EPSILON * (1 + constant(_total(gain[:, None] ** 2)))
    pure = 1 - products < blur

    def mixing(matrix: Array) -> Array:
        """The part of a change that alters how mixed the modes are, or how their mixtures are shared."""
        return (products * matrix + frozen @ matrix @ transposed(frozen)) / (1 + products)

    def solve(matrix: Array) -> Array:
        return matrix / (1 + products) + mixing(matrix) / xp.where(
            pure, np.inf * xp.ones_like(products), 1 - products
        )

    def residual(solution: Array) -> Array:
        return change - solution + turn @ solution @ transposed(turn)

    solution = constant(solve(change))
    solution += solve(residual(solution))
    half = _inner(solution, change + residual(solution))
    information = d_mean @ transposed(d_mean) + (half + transposed(half)) / 4

    # A parameter that makes a pure state mixed has infinite information.
    leak = constant(xp.where(pure, mixing(change), xp.zeros_like(change)))
    noise = xp.sqrt(xp.maximum(blur, 1e-12 + 0 * blur) * (constant(_total(change**2)) + blur + 1e-4))[..., 0]
    leaks = _inner(leak, leak)
    shows = xp.sqrt(_total(leak**2))[..., 0] > noise
    endless = shows & transposed(shows) & (xp.abs(leaks) > noise * transposed(noise))
    return xp.where(
        endless, xp.where(leaks < 0, -xp.ones_like(leaks), xp.ones_like(leaks)) * np.inf, information
    )


def _total(matrices: Array) -> Array:
    """The sum of each matrix, as a 1 x 1 matrix."""
    xp = namespace(matrices)
    return (np.sum if xp is np else xp.reduce_sum)(matrices, axis=(-2, -1), keepdims=True)


def _inner(left: Array, right: Array) -> Array:
    """left[i] : right[j], for (samples, about, k, k)."""
    xp, (count, k) = namespace(left), left.shape[1:3]
    return xp.reshape(left, (-1, count, k * k)) @ transposed(xp.reshape(right, (-1, count, k * k)))
