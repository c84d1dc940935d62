"""A circuit as one flat table of primitive gates, and the values that a walk through it reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from slaen_sf.arrays import Array, Indices, join, namespace, take
from slaen_sf.gaussian import gates
from slaen_sf.jit import kernel

GATE = np.dtype(
    [
        ("kind", np.uint32),
        ("u", np.uint32),
        ("v", np.uint32),
        ("slot", np.int32),
        ("factor", float),
        ("offset", float),
    ]
)
"""A gate's argument is `offset + factor * values[slot]`. A constant has the slot -1."""
REQUIREMENTS = {
    gates.LOSS: ("the transmissivity", "in [0, 1]"),
    gates.NOISE: ("the photon number", "0 or more"),
}


class Moments(NamedTuple):
    """Of k observables: `mean` is (samples, k), and `covariance` (samples or 1, k, k)."""

    mean: Array
    covariance: Array


class Batch(NamedTuple):
    """Values for n samples. Slot s holds `data[:, columns[s]]`, or `shared[s]` where that column is -1."""

    shared: Array
    columns: Indices
    data: Array
    linear: bool = False
    """Whether the data enter through shifts alone, so that one walk serves every sample."""

    def values(self) -> Array:
        """(slots, samples)."""
        xp, slots = namespace(self.data), len(self.columns)
        lanes = xp.zeros((1, xp.shape(self.data)[0]), "float64")
        places = np.where(self.columns < 0, np.arange(slots), slots + self.columns)
        return take(join([self.shared[:, None] + lanes, xp.transpose(self.data)]), places)


@dataclass(frozen=True, eq=False)
class GateTable:
    """Gates in the order that light meets them, on rows that all start as the vacuum."""

    n_rows: int
    labels: tuple[object, ...]
    """What each slot stands for."""
    gates: np.ndarray

    @property
    def n_slots(self) -> int:
        return len(self.labels)

    def refusal(self, batch: Batch) -> ValueError:
        """Names the first argument that is not finite, or out of its range."""
        values = batch.values()
        for kind, _, _, slot, factor, offset in self.gates[self.gates["slot"] >= 0].tolist():
            argument = offset + factor * values[slot]
            if (wrong := ~np.isfinite(argument) | gates.unphysical(kind, argument)).any():
                what, requirement = REQUIREMENTS.get(kind, ("a gate's argument", "a finite real number"))
                label = str(self.labels[slot]).replace("{", "").replace("}", "")
                return ValueError(
                    f"{what} must be {requirement}, and is not at {label} = {values[slot][wrong][0]}"
                )
        return ValueError("a gate's argument overflows")

    def only_shifts(self, slots: Array) -> bool:
        return not self._bends[slots].any()

    def reaching(self, rows: Indices) -> Self:
        """Without the gates whose light never gets to `rows`. Those with a range stay, to be checked."""
        ranged = (self.gates["slot"] >= 0) & gates.unphysical(self.gates["kind"], -1.0)
        return type(self)(
            self.n_rows, self.labels, self.gates[ranged | (self.first_reached(rows) < len(rows))]
        )

    def first_reached(self, rows: Indices) -> Indices:
        """For each gate, the first of `rows` that its light gets to, or their number if there is none."""
        return _first_reached(self.gates, self.n_rows, rows)

    @cached_property
    def _bends(self) -> np.ndarray:
        return np.isin(np.arange(self.n_slots), self.gates["slot"][self.gates["kind"] != gates.SHIFT])


@kernel
def _first_reached(table: np.ndarray, n_rows: int, rows: Indices) -> Indices:
    by_wire, by_gate = np.full(n_rows // 2, len(rows)), np.empty(len(table), np.intp)
    for i in range(len(rows) - 1, -1, -1):
        by_wire[rows[i] // 2] = i
    for g in range(len(table) - 1, -1, -1):
        first, second = table[g]["u"] // 2, table[g]["v"] // 2
        by_gate[g] = by_wire[first] = by_wire[second] = min(by_wire[first], by_wire[second])
    return by_gate
