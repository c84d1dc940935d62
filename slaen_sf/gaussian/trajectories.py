"""Shots, by following each row through the gates as an ordinary random number.

This samples the Wigner function, which for Gaussian light is a probability distribution. No covariance is
formed, and a gate's argument may be any function of a shot's earlier outcomes.
"""

import math
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.forward import NO_ROWS, OVERFLOW, FactoredState
from slaen_sf.gaussian.normals import address_of, bits_at, normal
from slaen_sf.gaussian.schedule import Event, Schedule, mix, schedule
from slaen_sf.gaussian.table import CONSTANT, Batch, GateTable
from slaen_sf.jit import kernel

_IN_CACHE = 2**15
"""The numbers in a block of shots, so that it stays in the processor's cache."""
_FEWEST_SHOTS = 64
"""In a block. With fewer, the time goes into working out each gate."""
_NO_COLUMNS, _NO_DATA = np.zeros(0, np.intp), np.zeros((0, 0))


class FeedForward(Protocol):
    """The gate at the position `gate`, whose argument is a function of the outcomes in some `rows`."""

    @property
    def gate(self) -> int: ...

    @property
    def rows(self) -> list[int]: ...

    def argument(self, *outcomes: Any) -> Any: ...


def draw(table: GateTable, batch: Batch, rows: Indices, rng: np.random.Generator) -> Floats:
    """One value of each of `rows` for each sample of a batch, as (samples, rows)."""
    arguments = table.arguments(batch.shared)
    plan = schedule(table.gates, table.n_rows, 0, rows, rows[:0])
    data = np.ascontiguousarray(batch.data)
    return follow(table.gates, arguments, plan, NO_ROWS, (), rows, len(data), rng, batch.columns, data).T


def follow(
    table: np.ndarray,
    arguments: Floats,
    plan: Schedule,
    start: FactoredState,
    feed_forward: Sequence[FeedForward],
    rows: Indices,
    shots: int,
    rng: np.random.Generator,
    columns: Indices = _NO_COLUMNS,
    data: Floats = _NO_DATA,
) -> Floats:
    """The final values of `rows`, as (rows, shots).

    Args:
        plan: it must read `rows`, among which are all that are fed forward.
        start: the state in which the first rows begin.
        columns, data: as in a `Batch` with a sample for each shot, if some slots differ between the shots.
    """
    outcomes = np.empty((len(rows), shots))
    outcome_of = np.full(len(plan.places), -1)
    outcome_of[rows] = np.arange(len(rows))
    if feed_forward:  # at which event each gate acts, and each wire leaves
        event, index = plan.events.T
        acts = np.flatnonzero(event == Event.ACT)
        leaves = np.zeros(len(plan.kept), np.intp)
        leaves[index[event == Event.LEAVE]] = np.flatnonzero(event == Event.LEAVE)
    block = max(_FEWEST_SHOTS, _IN_CACHE // plan.height)
    generator = address_of(rng)
    for first in range(0, shots, block):
        storage = np.empty((plan.height, min(block, shots - first)))
        if len(start.mean):
            storage[: len(start.mean)] = start.sample(storage.shape[1], rng)
        walk = table, arguments, columns, data, plan.places, outcome_of, storage, outcomes, first, generator
        done = 0
        for fed in feed_forward:
            _walk(plan.events[done : acts[fed.gate]], *walk)
            done = acts[fed.gate] + 1
            known = (
                outcomes[outcome_of[row], first : first + block]
                if leaves[row // 2] < done
                else storage[plan.places[row]]
                for row in fed.rows
            )
            kind, u, v = table[fed.gate].tolist()[:3]
            _act_on_each(storage, kind, plan.places[u], plan.places[v], fed.argument(*known), rng)
        _walk(plan.events[done:], *walk)
    if not np.isfinite(outcomes).all():
        raise ValueError(OVERFLOW)
    return outcomes


def mix_each(storage: Floats, kind: int, u: int, v: int, action: Sequence[Any]) -> None:
    """Applies a gate's matrix to the rows in the places u and v. Its entries may vary along the last axis."""
    uu, uv, vu, vv, *_ = action
    for pair in range(gates.n_pairs(kind)) if gates.has_matrix(kind) else ():
        first, second = storage[u + pair], storage[v + pair]
        first[:], second[:] = uu * first + uv * second, vu * first + vv * second


def _act_on_each(
    storage: Floats, kind: int, u: int, v: int, arguments: Floats, rng: np.random.Generator
) -> None:
    """Applies a gate that has an argument for each shot."""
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
    columns: Indices,
    data: Floats,
    places: Indices,
    outcome_of: Indices,
    storage: Floats,
    outcomes: Floats,
    first: int,
    generator: int,
) -> None:
    """Follows these events for the block of shots in `storage` (places, shots), which begins at `first`."""
    bits = bits_at(generator)
    n_shots = storage.shape[1]
    for e in range(len(events)):
        event, index = events[e, 0], np.intp(events[e, 1])
        if event == Event.ACT:
            gate = table[index]
            u, v = places[gate["u"]], places[gate["v"]]
            column = columns[gate["slot"]] if len(columns) and gate["slot"] != CONSTANT else -1
            alike = n_shots if column < 0 else 1  # a gate that the data do not reach is worked out once
            for start in range(0, n_shots, alike):
                argument = arguments[index]
                if column >= 0:
                    argument = gate["offset"] + gate["factor"] * data[first + start, column]
                action = gates.maths(np, gate["kind"], argument)[0]
                mix(storage, gate["kind"], u, v, action, start, start + alike)
                shots = range(np.uint64(start), np.uint64(start + alike))
                if gate["kind"] == gates.SHIFT:
                    for shot in shots:
                        storage[u, shot] += action[gates.SHIFT_U]
                for place, variance in (u, action[gates.NOISE_U]), (v, action[gates.NOISE_V]):
                    if variance > 0:
                        for shot in shots:
                            storage[place, shot] += math.sqrt(variance) * normal(bits)
            continue
        for row in range(2 * index, 2 * index + 2):
            if event == Event.ENTER:
                for j in range(n_shots):
                    storage[places[row], j] = math.sqrt(gates.VACUUM_VARIANCE) * normal(bits)
            elif outcome_of[row] >= 0:
                for j in range(n_shots):
                    outcomes[outcome_of[row], first + j] = storage[places[row], j]
