"""Shots, by following each row through the gates as an ordinary random number.

No covariance is formed. A gate's argument may be any function of a shot's earlier outcomes.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import held, normal
from slaen_sf.gaussian.schedule import ACT, ENTER, LEAVE, Schedule, mix, schedule
from slaen_sf.gaussian.state import NOTHING, OVERFLOW, State
from slaen_sf.gaussian.table import Batch, GateTable
from slaen_sf.jit import kernel

_IN_CACHE = 2**15
_NO_COLUMNS, _NO_DATA = np.zeros(0, np.intp), np.zeros((0, 0))


class Reaction(NamedTuple):
    """A gate whose argument is a function of the outcomes in some rows."""

    gate: int
    rows: list[int]
    argument: Callable[..., Any]


def draw(table: GateTable, batch: Batch, rows: Indices, rng: np.random.Generator) -> Floats:
    """One value of each of `rows` for each sample of a batch, as (samples, rows)."""
    kinds: Any = table.gates["kind"]
    slots = table.gates["slot"]
    arguments = table.gates["offset"] + table.gates["factor"] * np.append(batch.shared, 0)[slots]
    if not np.isfinite(arguments).all() or gates.unphysical(kinds, arguments).any():
        raise table.refusal(batch)
    plan, data = schedule(table.gates, table.n_rows, 0, rows, rows[:0]), np.ascontiguousarray(batch.data)
    return follow(table.gates, arguments, plan, NOTHING, (), rows, len(data), rng, batch.columns, data).T


def follow(
    table: np.ndarray,
    arguments: Floats,
    plan: Schedule,
    start: State,
    reactions: Sequence[Reaction],
    rows: Indices,
    shots: int,
    rng: np.random.Generator,
    sensed: Indices = _NO_COLUMNS,
    data: Floats = _NO_DATA,
) -> Floats:
    """(rows, shots). The plan must read `rows`, among which are all that the reactions need.

    With `data` (shots, columns), `sensed` are a batch's columns: the slots that change from shot to shot.
    """
    outcomes, columns = np.empty((len(rows), shots)), np.full(len(plan.places), -1)
    columns[rows] = np.arange(len(rows))
    if reactions:
        event, index = plan.events.T
        acts, leaves = np.flatnonzero(event == ACT), np.zeros(len(plan.kept), np.intp)
        leaves[index[event == LEAVE]] = np.flatnonzero(event == LEAVE)
    block, source = max(64, _IN_CACHE // plan.height), held(rng)
    for first in range(0, shots, block):
        storage, done = np.empty((plan.height, min(block, shots - first))), 0
        lanes = slice(first, first + block)
        if len(start.mean):
            storage[: len(start.mean)] = start.sample(storage.shape[1], rng)
        walk = table, arguments, sensed, data, plan.places, columns, storage, outcomes, first, source
        for gate, inputs, argument in reactions:
            _walk(plan.events[done : acts[gate]], *walk)
            done = acts[gate] + 1
            known = (
                outcomes[columns[row], lanes] if leaves[row // 2] < done else storage[plan.places[row]]
                for row in inputs
            )
            kind, u, v = table[gate].tolist()[:3]
            _act_on_each(storage, kind, plan.places[u], plan.places[v], argument(*known), rng)
        _walk(plan.events[done:], *walk)
    if not np.isfinite(outcomes).all():
        raise ValueError(OVERFLOW)
    return outcomes


def mix_each(storage: Floats, kind: int, u: int, v: int, action: Sequence[Any]) -> None:
    """A gate's matrix on its rows, where its entries may vary along the last axis."""
    uu, uv, vu, vv = action[: gates.NOISE_U]
    for pair in range(0 if kind in (gates.SHIFT, gates.NOISE) else 1 + (kind == gates.SPLIT)):
        x, y = storage[u + pair], storage[v + pair]
        x[:], y[:] = uu * x + uv * y, vu * x + vv * y


def _act_on_each(
    storage: Floats, kind: int, u: int, v: int, arguments: Floats, rng: np.random.Generator
) -> None:
    action = gates.maths(np, kind, arguments)[0]
    mix_each(storage, kind, u, v, action)
    storage[u] += action[gates.SHIFT_U]
    for place, variance in (u, action[gates.NOISE_U]), (v, action[gates.NOISE_V]):
        if np.any(variance):
            storage[place] += np.sqrt(variance) * rng.standard_normal(storage.shape[1])


@kernel(fastmath={"contract"}, error_model="numpy")
def _walk(
    events: np.ndarray,
    table: np.ndarray,
    arguments: Floats,
    sensed: Indices,
    data: Floats,
    places: Indices,
    columns: Indices,
    storage: Floats,
    outcomes: Floats,
    first: int,
    source: Any,
) -> None:
    bits, width = source.rng.bit_generator, storage.shape[1]
    for e in range(len(events)):
        event, index = events[e, 0], np.intp(events[e, 1])
        if event == ACT:
            gate = table[index]
            u, v = places[gate["u"]], places[gate["v"]]
            column = sensed[gate["slot"]] if len(sensed) and gate["slot"] >= 0 else -1
            span = width if column < 0 else 1  # a gate that the data do not reach is worked out once
            for start in range(0, width, span):
                argument = arguments[index]
                if column >= 0:
                    argument = gate["offset"] + gate["factor"] * data[first + start, column]
                action = gates.maths(np, gate["kind"], argument)[0]
                mix(storage, gate["kind"], u, v, action, start, start + span)
                shots = range(np.uint64(start), np.uint64(start + span))
                if gate["kind"] == gates.SHIFT:
                    for b in shots:
                        storage[u, b] += action[gates.SHIFT_U]
                for place, variance in (u, action[gates.NOISE_U]), (v, action[gates.NOISE_V]):
                    if variance > 0:
                        for b in shots:
                            storage[place, b] += math.sqrt(variance) * normal(bits)
            continue
        for row in range(2 * index, 2 * index + 2):
            if event == ENTER:
                for b in range(width):
                    storage[places[row], b] = math.sqrt(gates.VACUUM_VARIANCE) * normal(bits)
            elif columns[row] >= 0:
                for b in range(width):
                    outcomes[columns[row], first + b] = storage[places[row], b]
