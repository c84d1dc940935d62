"""B(w) and B(T): real beam splitters that gather weighted sums of the modes, in a chain or in a tree.

B(w) leaves +-w.a/|w| on mode 0. Its splitter m merges mode m + 1 into a lower one. A chain takes the last
pair of neighbours first. A tree pairs all neighbours, then the pairs, and so on. B(T) is one B(w) per row of
T, row j's on modes j and up.

Where splitters lose light, `scales[m]` is the factor by which splitter m changes a weight that passes it.
"""

import math

import numpy as np
from numba.extending import register_jitable

from slaen_sf.arrays import Array, Floats, join, namespace, take, tensorflow
from slaen_sf.circuit.builder import Builder
from slaen_sf.jit import kernel

from strawberryfields import ops

TINY = 1e-100


@register_jitable
def pairs(first: int, n_modes: int, tree: bool) -> list[tuple[int, int]]:
    """The two modes of each splitter that gathers the modes from `first` on, as light meets them."""
    if not tree:
        return [(mode - 1, mode) for mode in range(n_modes - 1, first, -1)]
    found, stride = [(0, 0) for _ in range(0)], 1
    while first + stride < n_modes:
        for mode in range(first + stride, n_modes, 2 * stride):
            found.append((mode - stride, mode))
        stride *= 2
    return found


@kernel
def chains(weights: Floats, scales: Floats, tree: bool) -> tuple[Floats, Floats, Floats]:
    """B(T) for k <= M rows, which need not be orthogonal.

    Returns the angles of all rows one after the other, the phase (0 or pi) that each of the k outputs then
    needs, and the triangular gain for which `gain @ outputs` is `weights @ a`. The angles stay in
    [-pi/2, pi/2], where a small sine keeps all its digits. Gradients at zero weights depend on that.
    """
    k, m = weights.shape
    rows = weights.copy()
    angles, phases, start = np.empty(k * (2 * m - k - 1) // 2), np.zeros(k), 0
    for j in range(k):
        for low, high in pairs(j, m, tree):
            kept, merged, scale = rows[j, low], rows[j, high], scales[high - 1]
            sign = -1.0 if kept < 0 else 1.0
            angles[start + high - j - 1] = angle = math.atan2(merged * sign, abs(kept))
            rows[j, low], rows[j, high] = sign * scale * math.sqrt(kept * kept + merged * merged), 0
            if j + 1 < k:
                cos, sin = scale * math.cos(angle), scale * math.sin(angle)
                for i in range(j + 1, k):
                    a, b = rows[i, low], rows[i, high]
                    rows[i, low], rows[i, high] = cos * a + sin * b, cos * b - sin * a
        start += m - j - 1
        if rows[j, j] < 0:
            phases[j] = math.pi
            for i in range(j, k):
                rows[i, j] = -rows[i, j]
    return angles, phases, rows[:, :k].copy()


@kernel
def aim(
    weights: Floats, scales: Floats, tree: bool, combined: bool, alike: bool, dials: Floats, gain: Floats
) -> None:
    """`Layout.tune` for an entangled probe, in one call: on a few sensors, calls are most of a shot's time.

    The angles and phases are added to the start of `dials`. `scales` has a row for each of: the readout, its
    splitters, the probe, its splitters, and the detectors. If `alike`, the probe follows the readout.
    """
    found, start = (np.zeros(0), np.zeros(0), weights * scales[0]), 0
    readout = found[2]
    for side in range(1 - combined, 2):
        if not (side and combined and alike):
            found = chains(readout * scales[2] if side else readout, scales[1 + 2 * side], tree)
        for part in found[0], found[1]:
            for i in range(len(part)):
                dials[start + i] += part[i]
            start += len(part)
        if side != combined:
            for i, j in np.ndindex(gain.shape):
                gain[i, j] = (found[2] if combined else readout)[i, j] * scales[4, j]


def tensor_chains(weights: Array, scales: Array, tree: bool) -> tuple[Array, Array, Array]:
    """As `chains`, for one row, and a whole layer of splitters at a time."""
    tf, w = tensorflow(), off_zero(weights[0])
    angles, length = (_tensor_tree if tree and w.shape[0] > 1 else _tensor_chain)(w, scales)
    return angles, (1 - tf.sign(length))[None] * (np.pi / 2), tf.abs(length)[None, None]


def _tensor_chain(w: Array, scales: Array) -> tuple[Array, Array]:
    tf = tensorflow()
    w = w * path_products(scales, tree=False)
    signs = tf.sign(w)
    tails = signs * tf.sqrt(tf.cumsum(w * w, reverse=True))
    return tf.atan2(tails[1:] * signs[:-1], w[:-1] * signs[:-1]), tails[0]


def _tensor_tree(w: Array, scales: Array) -> tuple[Array, Array]:
    tf, angles, splitters = tensorflow(), [], list[Array]()
    while paired := w.shape[0] // 2 * 2:
        kept, merged = w[:paired:2], w[1::2]
        splitters.append(np.arange(1, paired, 2) * 2 ** len(splitters) - 1)
        angles.append(tf.atan2(merged * tf.sign(kept), tf.abs(kept)))
        lengths = tf.sign(kept) * take(scales, splitters[-1]) * tf.sqrt(kept**2 + merged**2)
        w = join([lengths, w[paired:]])
    return take(join(angles), np.argsort(np.concatenate(splitters))), w[0]


def path_products(factors: Array, tree: bool) -> Array:
    """For each mode, the product of the M - 1 `factors` over the splitters that its light passes in B(w)."""
    padded, modes = join([factors, np.ones(1)]), np.arange(factors.shape[0] + 1)
    if not tree:
        return np.cumprod(padded) if namespace(padded) is np else tensorflow().math.cumprod(padded)
    strides = 2 ** np.arange(len(modes).bit_length())
    layers = (np.minimum(modes // (2 * s) * 2 * s + s - 1, modes[-1]) for s in strides)
    return math.prod(take(padded, splitters) for splitters in layers)


def off_zero(value: Array) -> Array:
    """Move a tensor off 0, where the chain rule meets 0 x infinity. The limit then comes out exactly.

    Adding a constant would not do: graph optimisers fold it into its neighbours, where it rounds away.
    """
    return value + TINY * tensorflow().cast(value == 0, "float64")


def spread(circuit: Builder, dial: str, n_rows: int, n_modes: int, tree: bool = False) -> None:
    """Append the inverse of B(T). It is written out, because Blackbird silently drops `.H`."""
    for splitter in reversed(_splitters(n_rows, n_modes, tree)):
        _split(circuit, dial, 1, *splitter)


def gather(circuit: Builder, dial: str, n_rows: int, n_modes: int, tree: bool = False) -> None:
    """Append B(T)."""
    for splitter in _splitters(n_rows, n_modes, tree):
        _split(circuit, dial, -1, *splitter)


def fault_of_each(n_rows: int, n_modes: int) -> np.ndarray:
    """For each angle of B(T), which of the M - 1 entries of a splitter's fault it has."""
    return np.concatenate([np.arange(row, n_modes - 1) for row in range(n_rows)])


def _split(circuit: Builder, dial: str, sense: int, entry: int, low: int, high: int) -> None:
    dials = circuit.dials
    circuit.add(ops.BSgate(sense * dials[dial][entry]), low, high)
    if errors := dials.get(f"{dial}_error"):
        circuit.add(ops.BSgate(sense * errors[high - 1]), low, high)
    if losses := dials.get(f"{dial}_loss"):
        for mode in low, high:
            circuit.add(ops.LossChannel(1 - losses[high - 1]), mode)


def _splitters(n_rows: int, n_modes: int, tree: bool) -> list[tuple[int, int, int]]:
    """As light meets them in B(T): each beam splitter's entry in the angles, and its modes."""
    splitters: list[tuple[int, int, int]] = []
    for row in range(n_rows):
        first = len(splitters) - row - 1
        splitters += [(first + high, low, high) for low, high in pairs(row, n_modes, tree)]
    return splitters
