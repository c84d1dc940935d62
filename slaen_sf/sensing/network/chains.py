"""B(w) and B(T): chains of real beam splitters that gather weighted sums of the modes.

B(w) couples the last two modes first and modes (0, 1) last, and leaves +-w.a/|w| on mode 0. B(T) is one such
chain per row of T, row j's on modes j and up.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats
from slaen_sf.circuit.builder import Builder
from slaen_sf.jit import kernel

from strawberryfields import ops


@register_jitable
def chain(xp: Any, w: Array) -> tuple[Array, Array]:
    """The angles of B(w), and the signed length s such that mode 0 holds w.a / s.

    The angles stay in [-pi/2, pi/2], where a small sine keeps all its digits. Gradients at zero weights
    depend on that.
    """
    signs = xp.sign(xp.sign(w) + 0.5)
    tails = signs * xp.sqrt(xp.cumsum((w * w)[::-1])[::-1])
    return xp.atan2(tails[1:] * signs[:-1], w[:-1] * signs[:-1]), tails[0]


@kernel
def chains(weights: Floats) -> tuple[Floats, Floats, Floats]:
    """B(T) for k <= M rows, which need not be orthogonal.

    Returns the angles of all chains in a row, the phase (0 or pi) that each of the k outputs then needs,
    and the triangular gain for which `gain @ outputs` is `weights @ a`.
    """
    k, m = weights.shape
    rows = weights.copy()
    angles, phases, start = np.empty(k * (2 * m - k - 1) // 2), np.zeros(k), 0
    for j in range(k):
        thetas, length = chain(np, rows[j, j:])
        for i in range(len(thetas)):
            angles[start + i] = thetas[i]
        start += len(thetas)
        if j + 1 < k:
            for mode in range(m - 2, j - 1, -1):
                cos, sin = math.cos(thetas[mode - j]), math.sin(thetas[mode - j])
                for i in range(j + 1, k):
                    a, b = rows[i, mode], rows[i, mode + 1]
                    rows[i, mode], rows[i, mode + 1] = cos * a + sin * b, cos * b - sin * a
        rows[j, j], rows[j, j + 1 :] = length, 0
        if length < 0:
            phases[j] = math.pi
            for i in range(j, k):
                rows[i, j] = -rows[i, j]
    return angles, phases, rows[:, :k].copy()


def spread(circuit: Builder, dial: str, n_rows: int, n_modes: int) -> None:
    """Append the inverse of B(T). It is written out, because Blackbird silently drops `.H`."""
    for entry, mode in reversed(_splitters(n_rows, n_modes)):
        circuit.add(ops.BSgate(circuit.dials[dial][entry]), mode, mode + 1)


def gather(circuit: Builder, dial: str, n_rows: int, n_modes: int) -> None:
    """Append B(T)."""
    for entry, mode in _splitters(n_rows, n_modes):
        circuit.add(ops.BSgate(-circuit.dials[dial][entry]), mode, mode + 1)


def _splitters(n_rows: int, n_modes: int) -> list[tuple[int, int]]:
    """As light meets them in B(T): each beam splitter's entry in the angles, and the first of its modes."""
    splitters: list[tuple[int, int]] = []
    for row in range(n_rows):
        splitters += reversed(list(enumerate(range(row, n_modes - 1), len(splitters))))
    return splitters
