"""When each wire of a gate table needs storage: from its first gate to its last.

A time-domain circuit has a wire for every bin, but only a few are lit at once. A forward walk that follows a
schedule reuses their storage, so its time and memory are in proportion to the bins.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numba import njit

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.jit import kernel


class Event(IntEnum):
    ENTER = 0
    """A wire gets its place in the storage, as the vacuum."""
    ACT = 1
    """A gate acts."""
    LEAVE = 2
    """A wire has met its last gate."""


class Schedule(NamedTuple):
    """The order of a forward walk, and where in its storage each row is."""

    events: np.ndarray
    """(events, 2): ENTER or LEAVE and a wire, or ACT and a gate."""
    places: Indices
    """For each row, the row of the storage that holds it."""
    kept: np.ndarray
    """For each wire, whether it stays in its place to the end."""
    height: int
    """The number of rows in the storage."""
    sources: int
    """The number of independent noises: the vacuum on each row that enters, and what the gates add."""


def schedule(table: np.ndarray, n_rows: int, held: int, read: Indices, kept: Indices) -> Schedule:
    """The schedule for some gates.

    Args:
        held: the number of first rows that are in the storage from the start.
        read: rows that enter and leave even if no gate meets them.
        kept: likewise, and no other row takes their place afterwards.
    """
    is_kept = np.zeros(n_rows // 2, bool)
    is_kept[kept // 2] = True
    is_wanted = is_kept.copy()
    is_wanted[read // 2] = True
    events = np.empty((len(table) + n_rows, 2), np.uint32)
    places = np.full(n_rows, -1)
    n_events, height, sources = _plan(table, held, is_wanted, is_kept, events, places)
    return Schedule(events[:n_events], places, is_kept, height, sources)


@kernel
def _plan(
    table: np.ndarray, held: int, wanted: np.ndarray, kept: np.ndarray, events: np.ndarray, places: Indices
) -> tuple[int, int, int]:
    """Fills in `events` and `places`. Returns the number of events, the height and the number of sources."""
    n_wires = len(wanted)
    last_gate = np.full(n_wires, -1)
    for g in range(len(table)):
        last_gate[table[g]["u"] // 2] = last_gate[table[g]["v"] // 2] = g
    for row in range(held):
        places[row] = row
    height = held
    vacant = np.empty(n_wires, np.intp)  # a stack of the places that wires have left
    n_vacant = n_events = sources = 0

    # A negative g stands for a wire, so that those which no gate meets enter and leave first.
    for g in range(-n_wires, len(table)):
        if g < 0:
            first = second = np.intp(g + n_wires)
            if last_gate[first] >= 0 or not wanted[first]:
                continue
        else:
            first, second = np.intp(table[g]["u"] // 2), np.intp(table[g]["v"] // 2)
        for wire in first, second:
            if places[2 * wire] < 0:
                if n_vacant:
                    n_vacant -= 1
                    place = vacant[n_vacant]
                else:
                    place = height
                    height += 2
                places[2 * wire], places[2 * wire + 1] = place, place + 1
                events[n_events, 0], events[n_events, 1] = Event.ENTER.value, wire
                n_events += 1
                sources += 2
        if g >= 0:
            events[n_events, 0], events[n_events, 1] = Event.ACT.value, g
            n_events += 1
            sources += 2 * (table[g]["kind"] == gates.LOSS) + (table[g]["kind"] == gates.NOISE)
        for wire in first, second:
            if last_gate[wire] == max(g, -1):
                last_gate[wire] = len(table)  # so that it leaves only once
                events[n_events, 0], events[n_events, 1] = Event.LEAVE.value, wire
                n_events += 1
                if not kept[wire]:
                    vacant[n_vacant] = places[2 * wire]
                    n_vacant += 1
    return n_events, height, sources


@njit(inline="always")
def mix(storage: Floats, kind: int, u: int, v: int, action: tuple[float, ...], start: int, end: int) -> None:
    """Applies a gate's matrix to the rows in the places u and v, from the column `start` up to `end`."""
    if gates.has_matrix(kind):
        uu, uv, vu, vv = action[gates.UU], action[gates.UV], action[gates.VU], action[gates.VV]
        for pair in range(gates.n_pairs(kind)):
            first, second = storage[u + pair], storage[v + pair]
            for j in range(np.uint64(start), np.uint64(end)):  # unsigned, or Numba checks each for wrapping
                first[j], second[j] = uu * first[j] + uv * second[j], vu * first[j] + vv * second[j]
