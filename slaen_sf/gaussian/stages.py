"""Cuts a gate table into stages that TensorFlow can run at once. One node per gate takes minutes to trace."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import GateTable

_SHORTEST_CHAIN, _MOST_CHAINS = 2, 6
_MOST_UNROLLED = 12
"""More layers in a row than this run as a loop."""


class Layers(NamedTuple):
    """Gates side by side, in the order of the walk. Each field is (layers, rows)."""

    gate: Indices
    """That acts on the row, or -1."""
    side: Indices
    """0 if the row is that gate's u, and 1 if it is its v."""
    partner: Indices


class Chain(NamedTuple):
    """Beam splitters that each take a carry from the one before. That takes log2(length) steps."""

    gate: Indices
    carried: Indices
    """The wire that brings each one its carry, which leaves on the `fresh` wire."""
    fresh: Indices
    side: int
    """0 if the carry comes in on u."""


@lru_cache(maxsize=32)
def stages(table: GateTable) -> list[Layers | Chain]:
    """Last first."""
    chains = list(_chains(table))
    found: list[Layers | Chain] = []
    end = len(table.gates)
    for chain in chains if len(chains) <= _MOST_CHAINS else ():
        found += [*_unrolled(by_depth(table, chain.gate[0] + 1, end)), chain]
        end = chain.gate[-1]
    return found + _unrolled(by_depth(table, 0, end))


def by_depth(table: GateTable, start: int, end: int) -> Layers:
    """The gates from `start` to `end`, each in the first layer that the walk can reach it in."""
    depths, placed = [0] * table.n_rows, []
    for gate, (kind, u, v) in reversed(
        list(enumerate(table.gates[["kind", "u", "v"]][start:end].tolist(), start))
    ):
        pairs = [(u, v), (u + 1, v + 1)] if kind == gates.SPLIT else [(u, v)]
        for u, v in pairs:
            depth = max(depths[u], depths[v])
            depths[u] = depths[v] = depth + 1
            placed += [(depth, u, gate, 0, v), (depth, v, gate, 1, u)]
    shape = max([1, *depths]), table.n_rows
    limits.enforce(
        "the circuit's depth times its quadratures",
        shape[0] * shape[1],
        limits.MAX_LAYERED,
        "use vjp on arrays",
    )
    layers = Layers(np.full(shape, -1), np.zeros(shape, np.intp), np.tile(np.arange(shape[1]), (shape[0], 1)))
    depth, row, *fields = np.array(placed, np.intp).reshape(-1, 5).T
    for array, values in zip(layers, fields, strict=True):
        array[depth, row] = values
    return layers


def _unrolled(layers: Layers) -> list[Layers | Chain]:
    if len(layers.gate) > _MOST_UNROLLED:
        return [layers]
    return [Layers(*(field[None] for field in layer)) for layer in zip(*layers, strict=True)]


def _chains(table: GateTable) -> Iterator[Chain]:
    wires = (np.column_stack([table.gates["u"], table.gates["v"]]) // 2).astype(np.intp)
    splits, pairs = (table.gates["kind"] == gates.SPLIT).tolist(), wires.tolist()
    first = len(pairs) - 1
    while first > 0:
        side = int(pairs[first - 1][1] == pairs[first][0])
        last, used = first, set(pairs[first])
        while last > 0 and splits[last] and splits[last - 1]:
            carried, fresh = pairs[last - 1][side], pairs[last - 1][1 - side]
            if carried != pairs[last][1 - side] or fresh in used:
                break
            used.add(fresh)
            last -= 1
        if first - last + 1 >= _SHORTEST_CHAIN:
            run = np.arange(first, last - 1, -1)
            yield Chain(run, wires[run, side], wires[run, 1 - side], side)
        first = last - 1
