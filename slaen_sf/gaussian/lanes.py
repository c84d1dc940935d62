"""The steps that the walks for moments share. They work on a block of samples side by side, called *lanes*.

The lanes are the last axis of every array, so the processor takes several at once. A kernel gets its numbers
of observables and of lanes as None where there is one, and Numba then compiles that loop away. The helpers
take them as `k` and `width`, and are inlined. Their rows are unsigned, or Numba checks each for wrapping.
"""

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import CONSTANT
from slaen_sf.gaussian.trig import cos_and_sin
from slaen_sf.jit import inlined

LANES = 32
ARGUMENT, COS, SIN = range(3)
"""The first axis of `arguments` (3, gates, lanes). Only a rotation needs the last two."""
_FEWEST_SAMPLES = LANES // 4
"""With fewer, most of a block would be wasted."""
_MANY_OBSERVABLES = 12
"""So many fill the processor's vectors on their own."""


def widths(samples: int, observables: int) -> tuple[int | None, int | None]:
    """What a kernel gets for its numbers of observables and of lanes."""
    if samples >= _FEWEST_SAMPLES and observables < _MANY_OBSERVABLES:
        return observables, LANES
    return (None if observables == 1 else observables), None


@inlined
def read_arguments(
    arguments: Floats,
    table: np.ndarray,
    shared: Floats,
    columns: Indices,
    data: Floats,
    start: int,
    width: int,
) -> bool:
    """Fills `arguments` for the block of a `Batch` that begins at `start`. Returns whether all are physical.

    Lanes past the end repeat the last sample. What the data do not reach is kept from the first block.
    """
    wrong = False
    for g in range(len(table)):
        gate = table[g]
        slot, factor, offset = gate["slot"], gate["factor"], gate["offset"]
        column = -1 if slot == CONSTANT else columns[np.uint32(slot)]
        if column >= 0:
            for lane in range(width):
                sample = np.uint64(min(start + lane, len(data) - 1))
                arguments[ARGUMENT, g, lane] = offset + factor * data[sample, np.uint32(column)]
        elif start == 0:
            argument = offset if slot == CONSTANT else offset + factor * shared[np.uint32(slot)]
            for lane in range(width):
                arguments[ARGUMENT, g, lane] = argument
        else:
            continue
        for lane in range(width):
            wrong |= not abs(arguments[ARGUMENT, g, lane]) < np.inf
        if not gates.is_rotation(gate["kind"]):
            for lane in range(width):
                wrong |= gates.unphysical(gate["kind"], arguments[ARGUMENT, g, lane])
        elif width > 1:
            cos_and_sin(arguments[ARGUMENT, g], arguments[COS, g], arguments[SIN, g])
    if width == 1:  # then the gates go side by side
        cos_and_sin(arguments[ARGUMENT].reshape(-1), arguments[COS].reshape(-1), arguments[SIN].reshape(-1))
    return not wrong


@inlined
def seed(c: Floats, rows: Indices, gain: Floats, start: int, k: int, width: int) -> None:
    """Sets the coefficients to those of `gain @ rows`, or for an empty gain to those of the rows."""
    c[:] = 0
    for i in range(len(rows)):
        for lane in range(width):
            if len(gain):
                for j in range(k):
                    c[rows[i], j, lane] = gain[min(start + lane, len(gain) - 1), j, i]
            else:
                c[rows[i], i, lane] = 1


@inlined
def rotate(
    c: Floats, kind: int, u: int, v: int, arguments: Floats, g: int, sense: float, k: int, width: int
) -> None:
    """Applies gate g, a TURN or a SPLIT, to its rows of c. With the `sense` -1, it applies the transpose."""
    for pair in range(gates.n_pairs(kind)):
        first, second = np.uint32(u + pair), np.uint32(v + pair)
        cos, sin = arguments[COS, g, 0], arguments[SIN, g, 0]
        for j in range(k):
            for lane in range(width):
                if width > 1:
                    cos, sin = arguments[COS, g, lane], arguments[SIN, g, lane]
                action, _ = gates.turn(cos, sense * sin)
                x, y = c[first, j, lane], c[second, j, lane]
                c[first, j, lane] = action[gates.UU] * x + action[gates.UV] * y
                c[second, j, lane] = action[gates.VU] * x + action[gates.VV] * y


@inlined
def work_out(entries: Floats, kind: int, arguments: Floats, g: int, order: int, width: int) -> None:
    """Fills `entries` (7, lanes) with the action of gate g, or for the `order` 1 with its derivative."""
    for lane in range(width):
        found = gates.maths(np, kind, arguments[ARGUMENT, g, lane])[order]
        for entry in range(gates.N_ENTRIES):
            entries[entry, lane] = found[entry]


@inlined
def mix(c: Floats, u: int, v: int, action: Floats, transpose: bool, k: int, width: int) -> None:
    """Applies the matrix of an action, or its transpose, to the rows u and v of c."""
    v_to_u = gates.VU if transpose else gates.UV
    u_to_v = gates.UV if transpose else gates.VU
    for j in range(k):
        for lane in range(width):
            x, y = c[u, j, lane], c[v, j, lane]
            c[u, j, lane] = action[gates.UU, lane] * x + action[v_to_u, lane] * y
            c[v, j, lane] = action[u_to_v, lane] * x + action[gates.VV, lane] * y
