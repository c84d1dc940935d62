"""The built-in weight functions W(u) = psi(u) / u of a scaled residual u, and their compiled sums."""

from typing import Any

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


_INLINED: dict[str, Any] = {"error_model": "numpy", "fastmath": _FAST, "forceinline": True}


@njit(**_INLINED)
def _loop(kind: int, tuning: float, row: Floats, center: float, scale: float) -> tuple[float, ...]:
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


@njit(**_INLINED)
def row_sums(kind: int, tuning: float, row: Floats, center: float, scale: float) -> tuple[float, ...]:
    if max(center - row[0], row[-1] - center) / scale > FAR:  # inside the loop, this would cost a third
        clipped = np.empty(len(row))
        for i in range(len(row)):
            clipped[i] = min(max((row[i] - center) / scale, -FAR), FAR)
        row, center, scale = clipped, 0.0, 1.0
    return _loop(kind, tuning, row, center, scale)


@kernel(nogil=True, error_model="numpy", fastmath=_FAST)
def sums(kind: int, tuning: float, rows: Floats, chosen: Indices, center: Floats, scale: Floats) -> Floats:
    """The sums of W, W u, W u^2 and (W u)^2 over each chosen row, which is sorted. Shape (4, chosen)."""
    out = np.empty((4, len(chosen)))
    for i in range(len(chosen)):
        out[0, i], out[1, i], out[2, i], out[3, i] = row_sums(
            kind, tuning, rows[chosen[i]], center[i], scale[i]
        )
    return out


@kernel(nogil=True, error_model="numpy", fastmath=_FAST)
def scores(kind: int, tuning: float, rows: Floats, center: Floats, scale: Floats, out: Floats) -> None:
    """W u of each sample of each row, which need not be sorted."""
    for i in range(len(rows)):
        row, scored, middle, size = rows[i], out[i], center[i], scale[i]
        for j in range(len(row)):
            u = min(max((row[j] - middle) * (1 / size), -FAR), FAR)
            scored[j] = weight(kind, tuning, u) * u
