"""Shots of many rows at once, by drawing the vacuum's noise and following it through the gates.

No covariance is formed, so a shot costs one step per gate, however many rows are read.
"""

import math

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.normals import standard_normal
from slaen_sf.gaussian.table import Batch, GateTable
from slaen_sf.jit import kernel

_BLOCK = 64
"""Shots that go through each gate side by side."""


def draw(table: GateTable, batch: Batch, rows: Indices, rng: np.random.Generator) -> Floats:
    """One value of each of `rows` per sample, as (samples, rows)."""
    kinds = table.gates["kind"]
    draws = table.n_rows + int(2 * np.sum(kinds == gates.LOSS) + np.sum(kinds == gates.NOISE))
    found = np.empty((len(batch.data), len(rows)))
    for piece in limits.chunks(len(found), min(draws, limits.CHUNK // _BLOCK)):
        data = np.ascontiguousarray(batch.data[piece])
        noise = standard_normal((draws * len(data),), rng)
        if not _follow(
            table.gates, table.n_rows, batch.shared, batch.columns, data, rows, noise, found[piece]
        ):
            raise table.refusal(batch)
    return found


@kernel(fastmath={"contract"})
def _follow(
    table: np.ndarray,
    n_rows: int,
    shared: Floats,
    columns: Indices,
    data: Floats,
    rows: Indices,
    noise: Floats,
    found: Floats,
) -> bool:
    n = len(data)
    light, used = math.sqrt(gates.VACUUM_VARIANCE) * noise[: n_rows * n].reshape(n_rows, n), n_rows * n
    for gate in table:
        kind, slot = gate["kind"], gate["slot"]
        column = columns[slot] if slot >= 0 else -1
        noise_u, noise_v = noise[used:], noise[used + n * (kind == gates.LOSS) :]
        used += n * (2 * (kind == gates.LOSS) + (kind == gates.NOISE))
        for pair in range(1 + (kind == gates.SPLIT)):
            u, v = light[gate["u"] + pair], light[gate["v"] + pair]
            # A gate that the data do not reach is worked out once, for all the shots.
            span = 1 if column >= 0 else n
            for start in range(0, n, span):
                value = data[start, column] if column >= 0 else shared[slot] if slot >= 0 else 0.0
                argument = gate["offset"] + gate["factor"] * value
                if not abs(argument) < np.inf or gates.unphysical(kind, argument):
                    return False
                uu, uv, vu, vv, added_u, added_v, shift = gates.maths(np, kind, argument)[0]
                shots = range(np.uint64(start), np.uint64(start + span))
                for b in shots:
                    u[b], v[b] = uu * u[b] + uv * v[b] + shift, vu * u[b] + vv * v[b]
                if added_u:
                    spread_u, spread_v = math.sqrt(added_u), math.sqrt(added_v)
                    for b in shots:
                        u[b] += spread_u * noise_u[b]
                        v[b] += spread_v * noise_v[b]
    for b in range(n):
        for j in range(len(rows)):
            found[b, j] = light[rows[j], b]
    return True
