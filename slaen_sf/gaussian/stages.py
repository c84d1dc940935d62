"""Cuts a gate table into stages that TensorFlow can run at once. One node per gate takes minutes to trace."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import GateTable

IDLE = -1
"""In place of a gate, on a row that has none in some layer."""
_SHORTEST_CHAIN = 2
"""A single splitter is a layer like any other."""
_MOST_CHAINS = 6
"""A sensor network has up to four. A table with many more is a mesh, whose gates go better side by side."""
_MOST_UNROLLED = 12
"""More layers in a row than this run as a loop, which is quicker to trace and slower to run."""


class Layers(NamedTuple):
    """Gates side by side, in the order of the backward walk. Each field is (layers, rows)."""

    gate: Indices
    """The position of the gate that acts on the row, or `IDLE`."""
    side: Indices
    """0 if the row is that gate's u, and 1 if it is its v."""
    partner: Indices
    """The gate's other row."""


class Chain(NamedTuple):
    """Splitters that each take a beam, the carry, from the one before. They run in log2(length) steps."""

    gate: Indices
    carried: Indices
    """For each splitter, the wire on which the carry comes in."""
    fresh: Indices
    """Its other wire, which the chain has not met before, and on which the carry leaves."""
    side: int
    """0 if the carry comes in on u, and 1 if on v."""


def stages(table: GateTable) -> list[Layers | Chain]:
    """In the order of the backward walk."""
    chains = list(_chains(table))
    found: list[Layers | Chain] = []
    end = len(table.gates)
    for chain in chains if len(chains) <= _MOST_CHAINS else ():
        found += [*_unrolled(by_depth(table, chain.gate[0] + 1, end)), chain]
        end = chain.gate[-1]
    return found + _unrolled(by_depth(table, 0, end))


def by_depth(table: GateTable, start: int, end: int) -> Layers:
    """The gates from `start` up to `end`, each in the first layer that the backward walk can reach it in."""
    depths = [0] * table.n_rows
    placed = []  # the layer and the row, and then the fields of `Layers`
    numbered = list(enumerate(table.gates[["kind", "u", "v"]][start:end].tolist(), start))
    for gate, (kind, first_u, first_v) in reversed(numbered):
        for pair in range(gates.n_pairs(kind)):
            u, v = first_u + pair, first_v + pair
            depth = max(depths[u], depths[v])
            depths[u] = depths[v] = depth + 1
            placed += [(depth, u, gate, 0, v), (depth, v, gate, 1, u)]
    n_layers = max([1, *depths])
    limits.enforce(
        "the circuit's depth times its quadratures",
        n_layers * table.n_rows,
        limits.MAX_LAYERED,
        "use vjp on arrays",
    )
    shape = n_layers, table.n_rows
    layers = Layers(np.full(shape, IDLE), np.zeros(shape, np.intp), np.indices(shape)[1])
    layer, row, *fields = np.array(placed, np.intp).reshape(-1, 2 + len(layers)).T
    for array, values in zip(layers, fields, strict=True):
        array[layer, row] = values
    return layers


def _unrolled(layers: Layers) -> list[Layers | Chain]:
    """A stage for each layer, if they are few."""
    if len(layers.gate) > _MOST_UNROLLED:
        return [layers]
    return [Layers(*(field[None] for field in layer)) for layer in zip(*layers, strict=True)]


def _chains(table: GateTable) -> Iterator[Chain]:
    """Every longest chain of consecutive gates, from the end of the table."""
    wires = (np.column_stack([table.gates["u"], table.gates["v"]]) // 2).astype(np.intp)
    is_split = (table.gates["kind"] == gates.SPLIT).tolist()
    pairs = wires.tolist()
    first = len(pairs) - 1
    while first > 0:
        side = int(pairs[first - 1][1] == pairs[first][0])
        last = first
        met = set(pairs[first])
        while last > 0 and is_split[last] and is_split[last - 1]:
            carried, fresh = pairs[last - 1][side], pairs[last - 1][1 - side]
            if carried != pairs[last][1 - side] or fresh in met:
                break
            met.add(fresh)
            last -= 1
        if first - last + 1 >= _SHORTEST_CHAIN:
            positions = np.arange(first, last - 1, -1)
            yield Chain(positions, wires[positions, side], wires[positions, 1 - side], side)
        first = last - 1
