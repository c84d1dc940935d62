"""B(w) and B(T): real beam splitters that gather weighted sums of the modes, in a chain or in a tree.

B(w) leaves +-w.a/|w| on mode 0. Its splitter m merges mode m + 1 into a lower one, as a Givens rotation that
turns that mode's weight to zero. A chain takes the last pair of neighbours first. A tree pairs all
neighbours, then the pairs, and so on. B(T) is one B(w) per row of T, row j's on modes j and up. That is a QR
decomposition of T.

Where splitters lose light, `scales[m]` is the factor by which splitter m changes a weight that passes it.
"""

import math
from typing import NamedTuple

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats, Indices, join, namespace, take, tensorflow
from slaen_sf.circuit.builder import Builder
from slaen_sf.jit import kernel

from strawberryfields import ops

TINY = 1e-100
"""Stands for zero where that would be divided by. Its square is still a float."""


class _Splitter(NamedTuple):
    """One beam splitter of B(T): its entry in the dial of angles, and its two modes."""

    entry: int
    low: int
    high: int


@register_jitable
def count(n_rows: int, n_modes: int) -> int:
    """The splitters in B(T): M - 1 for the first row, M - 2 for the second, and so on."""
    return n_rows * (2 * n_modes - n_rows - 1) // 2


@register_jitable
def pairs(first: int, n_modes: int, tree: bool) -> list[tuple[int, int]]:
    """The two modes of each splitter that gathers the modes from `first` on, as light meets them."""
    if not tree:
        return [(mode - 1, mode) for mode in range(n_modes - 1, first, -1)]
    found = [(0, 0) for _ in range(0)]  # empty, but of a type that Numba can tell
    stride = 1
    while first + stride < n_modes:
        for mode in range(first + stride, n_modes, 2 * stride):
            found.append((mode - stride, mode))
        stride *= 2
    return found


@kernel
def angles_for(weights: Floats, scales: Floats, tree: bool) -> tuple[Floats, Floats, Floats]:
    """B(T) for k <= M rows of weights, which need not be orthogonal.

    The angles stay in [-pi/2, pi/2], where a small sine keeps all its digits. Gradients at zero weights
    depend on that.

    Returns:
        The angles of all rows, one row after the other; the phase, 0 or pi, that each of the k outputs then
        needs; and the triangular gain (k, k) for which `gain @ outputs` is `weights @ a`.
    """
    n_rows, n_modes = weights.shape
    rest = weights.copy()  # the weights on the modes as they are after the splitters so far
    angles = np.empty(count(n_rows, n_modes))
    phases = np.zeros(n_rows)
    for row in range(n_rows):
        first_angle = count(row, n_modes)
        for low, high in pairs(row, n_modes, tree):
            kept = rest[row, low]
            merged = rest[row, high]
            scale = scales[high - 1]
            sign = -1.0 if kept < 0 else 1.0
            angle = math.atan2(merged * sign, abs(kept))
            angles[first_angle + high - row - 1] = angle
            rest[row, low] = sign * scale * math.sqrt(kept * kept + merged * merged)
            rest[row, high] = 0
            if row + 1 < n_rows:
                cos, sin = scale * math.cos(angle), scale * math.sin(angle)
                for later in range(row + 1, n_rows):
                    on_low, on_high = rest[later, low], rest[later, high]
                    rest[later, low] = cos * on_low + sin * on_high
                    rest[later, high] = cos * on_high - sin * on_low
        if rest[row, row] < 0:
            phases[row] = math.pi
            for later in range(row, n_rows):
                rest[later, row] = -rest[later, row]
    return angles, phases, rest[:, :n_rows].copy()


def tensor_angles_for(weights: Array, scales: Array, tree: bool) -> tuple[Array, Array, Array]:
    """As `angles_for`, on tensors, for one row, and a whole layer of splitters at a time."""
    tf = tensorflow()
    w = off_zero(weights[0])
    angles, signed_length = _tensor_tree(w, scales) if tree and w.shape[0] > 1 else _tensor_chain(w, scales)
    phase = (1 - tf.sign(signed_length)) * (np.pi / 2)
    return angles, phase[None], tf.abs(signed_length)[None, None]


def _tensor_chain(w: Array, scales: Array) -> tuple[Array, Array]:
    """Splitter m weighs w_m against the length of all the weights after it."""
    tf = tensorflow()
    w = w * path_products(scales, tree=False)
    signs = tf.sign(w)
    tails = signs * tf.sqrt(tf.cumsum(w * w, reverse=True))
    return tf.atan2(tails[1:] * signs[:-1], w[:-1] * signs[:-1]), tails[0]


def _tensor_tree(w: Array, scales: Array) -> tuple[Array, Array]:
    """Each layer merges neighbours, and so halves the number of weights."""
    tf = tensorflow()
    angles = []
    entries: list[Indices] = []
    while n_paired := w.shape[0] // 2 * 2:
        kept, merged = w[:n_paired:2], w[1::2]
        stride = 2 ** len(entries)
        entries.append(np.arange(1, n_paired, 2) * stride - 1)
        angles.append(tf.atan2(merged * tf.sign(kept), tf.abs(kept)))
        lengths = tf.sign(kept) * take(scales, entries[-1]) * tf.sqrt(kept**2 + merged**2)
        w = join([lengths, w[n_paired:]])
    return take(join(angles), np.argsort(np.concatenate(entries))), w[0]


def path_products(factors: Array, tree: bool) -> Array:
    """For each mode, the product of the M - 1 `factors` over the splitters that its light passes in B(w)."""
    padded = join([factors, np.ones(1)])  # the last entry stands for no splitter
    if not tree:
        return np.cumprod(padded) if namespace(padded) is np else tensorflow().math.cumprod(padded)
    modes = np.arange(padded.shape[0])
    product = 1
    for stride in 2 ** np.arange(len(modes).bit_length()):
        group_start = modes // (2 * stride) * 2 * stride
        product = product * take(padded, np.minimum(group_start + stride - 1, modes[-1]))
    return product


def off_zero(value: Array) -> Array:
    """Move a tensor off 0, where the chain rule meets 0 x infinity. The limit then comes out exactly.

    Adding a constant would not do: graph optimisers fold it into its neighbours, where it rounds away.
    """
    return value + TINY * tensorflow().cast(value == 0, "float64")


def fault_indices(n_rows: int, n_modes: int) -> Indices:
    """For each angle of B(T), which of the M - 1 entries of a splitter's fault it has."""
    return np.concatenate([np.arange(row, n_modes - 1) for row in range(n_rows)])


def append_gathering(builder: Builder, dial: str, n_rows: int, n_modes: int, tree: bool = False) -> None:
    """Append B(T), with its angles from this dial."""
    for splitter in _in_order(n_rows, n_modes, tree):
        _append(builder, dial, splitter, sense=-1)


def append_spreading(builder: Builder, dial: str, n_rows: int, n_modes: int, tree: bool = False) -> None:
    """Append the inverse of B(T). It is written out, because Blackbird silently drops `.H`."""
    for splitter in reversed(_in_order(n_rows, n_modes, tree)):
        _append(builder, dial, splitter, sense=1)


def _append(builder: Builder, dial: str, splitter: _Splitter, sense: int) -> None:
    """One beam splitter, followed by its error in the angle and its loss, if the circuit has those dials."""
    entry, low, high = splitter
    builder.add(ops.BSgate(sense * builder.dials[dial][entry]), low, high)
    if errors := builder.dials.get(f"{dial}_error"):
        builder.add(ops.BSgate(sense * errors[high - 1]), low, high)
    if losses := builder.dials.get(f"{dial}_loss"):
        for mode in low, high:
            builder.add(ops.LossChannel(1 - losses[high - 1]), mode)


def _in_order(n_rows: int, n_modes: int, tree: bool) -> list[_Splitter]:
    """The splitters of B(T), as light meets them."""
    return [
        _Splitter(count(row, n_modes) + high - row - 1, low, high)
        for row in range(n_rows)
        for low, high in pairs(row, n_modes, tree)
    ]
