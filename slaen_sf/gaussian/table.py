"""A circuit as one flat table of primitive gates, and the values that a walk through it reads."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from slaen_sf.arrays import Array, Floats, Indices, join, namespace, take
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
"""A gate of a `gates.Kind` on the rows u and v. Its argument is `offset + factor * values[slot]`."""
CONSTANT = -1
"""The slot of a gate whose argument is its offset alone."""
REQUIREMENTS: dict[int, tuple[str, str]] = {
    gates.LOSS: ("the transmissivity", "in [0, 1]"),
    gates.NOISE: ("the photon number", "0 or more"),
}
"""For the gates whose argument has a range: what users call that argument, and the range."""


class Moments(NamedTuple):
    """Of k observables: `mean` is (samples, k), and `covariance` (samples or 1, k, k)."""

    mean: Array
    covariance: Array


class Batch(NamedTuple):
    """The slots' values for several *samples*, each of which is one setting of a circuit.

    Slot s holds `data[:, columns[s]]`, or `shared[s]` for all samples where that column is -1.
    """

    shared: Array
    """(slots,)."""
    columns: Indices
    """(slots,)."""
    data: Array
    """(samples, columns)."""
    linear: bool = False
    """Whether the data enter through shifts alone, so that one walk serves every sample."""

    def values(self) -> Array:
        """Every slot's value in every sample, as (slots, samples)."""
        xp = namespace(self.data)
        n_slots = len(self.columns)
        shared = self.shared[:, None] + xp.zeros((1, xp.shape(self.data)[0]), "float64")
        sources = np.where(self.columns < 0, np.arange(n_slots), n_slots + self.columns)
        return take(join([shared, xp.transpose(self.data)]), sources)


@dataclass(frozen=True, eq=False)
class GateTable:
    """Gates in the order that light meets them, on rows that all start as the vacuum."""

    n_rows: int
    labels: tuple[object, ...]
    """The parameter or expression that each slot stands for."""
    gates: np.ndarray
    """Records of the type `GATE`."""

    @property
    def n_slots(self) -> int:
        return len(self.labels)

    def arguments(self, values: Floats) -> Floats:
        """Each gate's argument for one value of each slot. Raises if one is not physical."""
        table: Any = self.gates
        arguments = table["offset"] + table["factor"] * np.append(values, 0)[table["slot"]]
        if not np.isfinite(arguments).all() or gates.unphysical(table["kind"], arguments).any():
            raise self.refusal(values[:, None])
        return arguments

    def refusal(self, values: Floats) -> ValueError:
        """The error for the first argument that is not physical at `values` (slots, samples)."""
        for kind, _, _, slot, factor, offset in self.gates[self.gates["slot"] != CONSTANT].tolist():
            argument = offset + factor * values[slot]
            wrong = ~np.isfinite(argument) | gates.unphysical(kind, argument)
            if wrong.any():
                return self.out_of_range(kind, slot, values[slot][wrong][0])
        return ValueError("a gate's argument overflows")

    def out_of_range(self, kind: int, slot: int, value: float) -> ValueError:
        return ValueError(f"{requirement_of(kind)}, and is not at {plain_text(self.labels[slot])} = {value}")

    def only_shifts(self, slots: Array) -> bool:
        """Whether no gate but a SHIFT reads these slots. The means are then linear in them."""
        return not self._read_by_other_gates[slots].any()

    def reaching(self, rows: Indices) -> Self:
        """Without the gates whose light never gets to `rows`. Those with a range stay, to be checked."""
        has_range = (self.gates["slot"] != CONSTANT) & gates.adds_noise(self.gates["kind"])
        needed = has_range | (self.first_reached(rows) < len(rows))
        return type(self)(self.n_rows, self.labels, self.gates[needed])

    def first_reached(self, rows: Indices) -> Indices:
        """For each gate, the first of `rows` that its light gets to, or their number if there is none."""
        return _first_reached(self.gates, self.n_rows, rows)

    @cached_property
    def _read_by_other_gates(self) -> np.ndarray:
        return np.isin(np.arange(self.n_slots), self.gates["slot"][self.gates["kind"] != gates.SHIFT])


def requirement_of(kind: int) -> str:
    """What the argument of such a gate must be, as the start of an error message."""
    what, requirement = REQUIREMENTS.get(kind, ("a gate's argument", "a finite real number"))
    return f"{what} must be {requirement}"


def plain_text(expression: object) -> str:
    """Without the braces that Strawberry Fields prints around a parameter."""
    return str(expression).replace("{", "").replace("}", "")


@kernel
def _first_reached(table: np.ndarray, n_rows: int, rows: Indices) -> Indices:
    by_wire = np.full(n_rows // 2, len(rows))
    by_gate = np.empty(len(table), np.intp)
    for i in range(len(rows) - 1, -1, -1):
        by_wire[rows[i] // 2] = i
    for g in range(len(table) - 1, -1, -1):
        first, second = table[g]["u"] // 2, table[g]["v"] // 2
        by_gate[g] = by_wire[first] = by_wire[second] = min(by_wire[first], by_wire[second])
    return by_gate
