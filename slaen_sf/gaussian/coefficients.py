"""Observables as sums over all that enters a circuit, and the derivatives of those sums.

An observable is a linear combination of the rows as they start, in the vacuum, and of what the gates add: a
noise or a shift. Its coefficients are what the backward walk meets at those places. `backward` sums them up
at once. Here they are kept, since a sum of squares has lost the digits of its smallest parts.
"""

from typing import Any, NamedTuple

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import GateTable
from slaen_sf.jit import kernel


class Coefficients(NamedTuple):
    """Of k observables. The *entries* are each wire at its start, and then each gate of `adding_gates`."""

    values: Array
    """(samples, 1 + directions, k, entries, 2): the coefficients of the rows u and v of each entry, and then
    their derivatives in each direction."""
    peak: Array
    """(samples, k): the largest coefficient anywhere along the walk, which sets the rounding error."""


def adding_gates(table: GateTable) -> Indices:
    """The positions of the gates that add a noise or a shift."""
    kinds = table.gates["kind"]
    return np.flatnonzero(gates.adds_noise(kinds) | (kinds == gates.SHIFT))


def coefficients(table: GateTable, values: Floats, rows: Indices, d_arguments: Floats) -> Coefficients:
    """Of `rows` at `values` (slots, samples), by forward-mode differentiation of the backward walk.

    `d_arguments` (gates, directions, samples) is the derivative of each gate's argument in each direction.
    """
    _, n_directions, n_samples = d_arguments.shape
    records: Any = table.gates
    padded = np.vstack([values, np.zeros(n_samples)]).T  # a constant's slot, -1, reads the zero
    arguments = np.ascontiguousarray(records["offset"] + records["factor"] * padded[:, records["slot"]])
    if not np.isfinite(arguments).all() or gates.unphysical(records["kind"], arguments).any():
        raise table.refusal(values)
    n_entries = table.n_rows // 2 + len(adding_gates(table))
    found = np.empty((n_samples, n_entries, 2, 1 + n_directions, len(rows)))
    peak = np.ones((n_samples, len(rows)))
    _walk(table.gates, table.n_rows, rows, arguments, np.ascontiguousarray(d_arguments), found, peak)
    return Coefficients(found.transpose(0, 3, 4, 1, 2), peak)


@kernel(error_model="numpy")
def _walk(
    table: np.ndarray,
    n_rows: int,
    rows: Indices,
    arguments: Floats,
    d_arguments: Floats,
    found: Floats,
    peak: Floats,
) -> None:
    """A gate's matrix M takes the coefficients c to M^T c, and their derivatives to M^T dc + dM^T c."""
    n_samples, n_entries, _, depth, k = found.shape
    for sample in range(n_samples):
        c = np.zeros((n_rows, depth, k))
        for j in range(k):
            c[rows[j], 0, j] = 1
        entry = n_entries
        for g in range(len(table) - 1, -1, -1):
            kind, u, v = table[g]["kind"], np.intp(table[g]["u"]), np.intp(table[g]["v"])
            if gates.adds_noise(kind) or kind == gates.SHIFT:
                entry -= 1
                for i in range(depth):
                    for j in range(k):
                        found[sample, entry, 0, i, j] = c[u, i, j]
                        found[sample, entry, 1, i, j] = c[v, i, j]
            if not gates.has_matrix(kind):
                continue
            action, slope = gates.maths(np, kind, arguments[sample, g])
            for pair in range(gates.n_pairs(kind)):
                first, second = c[u + pair], c[v + pair]
                for i in range(depth - 1, -1, -1):  # the coefficients go last, as the derivatives read them
                    rate = d_arguments[g, i - 1, sample] if i else 0.0
                    for j in range(k):
                        to_u = action[gates.UU] * first[i, j] + action[gates.VU] * second[i, j]
                        to_v = action[gates.UV] * first[i, j] + action[gates.VV] * second[i, j]
                        if rate:
                            to_u += rate * (slope[gates.UU] * first[0, j] + slope[gates.VU] * second[0, j])
                            to_v += rate * (slope[gates.UV] * first[0, j] + slope[gates.VV] * second[0, j])
                        first[i, j], second[i, j] = to_u, to_v
                for j in range(k):
                    peak[sample, j] = max(peak[sample, j], abs(first[0, j]), abs(second[0, j]))
        for row in range(n_rows):
            for i in range(depth):
                for j in range(k):
                    found[sample, row // 2, row % 2, i, j] = c[row, i, j]
