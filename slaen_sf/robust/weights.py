"""The built-in weight functions W(u) = psi(u) / u of a scaled residual u, and their compiled sums."""

import numpy as np
from numba import njit
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.jit import kernel

BISQUARE, GAMMA, HUBER = range(3)

FAR = 1e100
"""Scaled residuals are clipped here, so that an infinite outcome is an outlier like any other."""

_FAST = {"reassoc", "contract", "nsz", "nnan", "arcp"}
"""Without "arcp", the compiler turns the products with reciprocals back into divisions."""


@register_jitable(inline="always")
def weight(kind: int, tuning: float, u: Array) -> Array:
    if kind == BISQUARE:
        return np.maximum(1 - u * u * (1 / tuning**2), 0.0) ** 2
    if kind == GAMMA:
        return np.exp(-tuning / 2 * u * u)
    return tuning / np.maximum(np.abs(u), tuning)


@njit(inline="always")
def row_sums(kind: int, tuning: float, row: Floats, center: float, scale: float) -> tuple[float, ...]:
    if max(center - row[0], row[-1] - center) / scale > FAR:  # inside the loop, this would cost a third
        row, center, scale = np.minimum(np.maximum((row - center) / scale, -FAR), FAR), 0.0, 1.0
    w_sum = psi_sum = moment = psi_squared = 0.0
    for i in range(len(row)):
        u = (row[i] - center) * (1 / scale)
        w = weight(kind, tuning, u)
        psi = w * u
        w_sum += w
        psi_sum += psi
        moment += psi * u
        psi_squared += psi * psi
    return w_sum, psi_sum, moment, psi_squared


@kernel(nogil=True, error_model="numpy", fastmath=_FAST)
def sums(kind: int, tuning: float, rows: Floats, chosen: Indices, center: Floats, scale: Floats) -> Floats:
    """The sums of W, W u, W u^2 and (W u)^2 over each chosen row, which is sorted. Shape (4, chosen)."""
    out = np.empty((4, len(chosen)))
    for i, row in enumerate(chosen):
        # With the kind a constant in each branch, each loop is vectorised.
        if kind == BISQUARE:
            found = row_sums(BISQUARE, tuning, rows[row], center[i], scale[i])
        elif kind == GAMMA:
            found = row_sums(GAMMA, tuning, rows[row], center[i], scale[i])
        else:
            found = row_sums(HUBER, tuning, rows[row], center[i], scale[i])
        out[0, i], out[1, i], out[2, i], out[3, i] = found
    return out


@kernel(nogil=True, error_model="numpy", fastmath=_FAST)
def scores(kind: int, tuning: float, rows: Floats, center: Floats, scale: Floats, out: Floats) -> None:
    """W u of each sample of each row, which need not be sorted."""
    for i in range(len(rows)):
        if kind == BISQUARE:
            _row_scores(BISQUARE, tuning, rows[i], center[i], scale[i], out[i])
        elif kind == GAMMA:
            _row_scores(GAMMA, tuning, rows[i], center[i], scale[i], out[i])
        else:
            _row_scores(HUBER, tuning, rows[i], center[i], scale[i], out[i])


@njit(inline="always")
def _row_scores(kind: int, tuning: float, row: Floats, center: float, scale: float, out: Floats) -> None:
    for i in range(len(row)):
        u = min(max((row[i] - center) * (1 / scale), -FAR), FAR)
        out[i] = weight(kind, tuning, u) * u
