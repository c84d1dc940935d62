"""When each wire of a gate table needs storage: from its first gate to its last.

A time-domain circuit has a wire for every bin, but only a few at once. So walks that follow a schedule take
time and memory in proportion to the bins.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.jit import kernel

ENTER, ACT, LEAVE = range(3)
_READ, _KEPT = 1, 2


class Schedule(NamedTuple):
    events: np.ndarray
    """(events, 2): ENTER or LEAVE and a wire, or ACT and a gate."""
    places: Indices
    """For each row, the row of the storage that holds it."""
    kept: np.ndarray
    """For each wire, whether it stays in its place to the end."""
    height: int
    """Rows of storage."""
    sources: int
    """Independent noises: the vacuum on each row that enters, and what the gates add."""


def schedule(table: np.ndarray, n_rows: int, held: int, read: Indices, kept: Indices) -> Schedule:
    """The first `held` rows are there from the start. Rows that are `read` or `kept` enter even if idle."""
    wanted = np.zeros(n_rows // 2, np.uint8)
    wanted[read // 2], wanted[kept // 2] = _READ, _KEPT
    events, places = np.empty((len(table) + n_rows, 2), np.uint32), np.full(n_rows, -1)
    count, height, sources = _plan(table, held, wanted, events, places)
    return Schedule(events[:count], places, wanted == _KEPT, height, sources)


@kernel
def _plan(
    table: np.ndarray, held: int, wanted: np.ndarray, events: np.ndarray, places: Indices
) -> tuple[int, int, int]:
    last, free = np.full(len(wanted), -1), np.empty(len(wanted), np.intp)
    count, height, sources, n_free = 0, held, 0, 0
    for row in range(held):
        places[row] = row
    for g in range(len(table)):
        last[table[g]["u"] // 2] = last[table[g]["v"] // 2] = g
    for g in range(-len(wanted), len(table)):  # the idle wires come first
        if g < 0:
            first = second = np.intp(g + len(wanted))
            if last[first] >= 0 or not wanted[first]:
                continue
        else:
            first, second = np.intp(table[g]["u"] // 2), np.intp(table[g]["v"] // 2)
        for wire in first, second:
            if places[2 * wire] < 0:
                if not n_free:
                    free[0], n_free, height = height, 1, height + 2
                n_free -= 1
                places[2 * wire], places[2 * wire + 1] = free[n_free], free[n_free] + 1
                events[count, 0], events[count, 1] = ENTER, wire
                count, sources = count + 1, sources + 2
        if g >= 0:
            events[count, 0], events[count, 1] = ACT, g
            count += 1
            sources += 2 * (table[g]["kind"] == gates.LOSS) + (table[g]["kind"] == gates.NOISE)
        for wire in first, second:
            if last[wire] == max(g, -1):
                last[wire] = len(table)
                events[count, 0], events[count, 1] = LEAVE, wire
                count += 1
                if wanted[wire] != _KEPT:
                    free[n_free], n_free = places[2 * wire], n_free + 1
    return count, height, sources


@njit(inline="always")
def mix(storage: Floats, kind: int, u: int, v: int, action: tuple[float, ...], start: int, end: int) -> None:
    """A gate's matrix, on those entries of its rows."""
    if kind != gates.SHIFT and kind != gates.NOISE:
        uu, uv, vu, vv = action[gates.UU], action[gates.UV], action[gates.VU], action[gates.VV]
        for pair in range(2 if kind == gates.SPLIT else 1):
            first, second = storage[u + pair], storage[v + pair]
            for b in range(np.uint64(start), np.uint64(end)):
                first[b], second[b] = uu * first[b] + uv * second[b], vu * first[b] + vv * second[b]
