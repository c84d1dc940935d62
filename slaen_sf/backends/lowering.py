"""Rewrites a Program as a gate table. Every engine of ours reads Programs through this, and only this."""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf import checks
from slaen_sf.arrays import is_tensor
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.expressions import Slots
from slaen_sf.backends.matrices import MATRIX_STEPS
from slaen_sf.backends.operations import COMPOSITES, P1, STEPS, X1, P, Step, X
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import GATE, REQUIREMENTS, GateTable

from strawberryfields import ops
from strawberryfields.program_utils import Command

_IDLE_AT_ZERO = {gates.TURN, gates.SPLIT, gates.SQUEEZE, gates.SHEAR, gates.NOISE, gates.SHIFT}
_HETERODYNE = [
    Step(gates.SPLIT, X, X1, math.pi / 4),
    Step(gates.SQUEEZE, X, P, -math.log(2) / 2),
    Step(gates.SQUEEZE, X1, P1, math.log(2) / 2),
]
"""Homodyne of x and of p on the two halves of a beam, each with its lost amplitude made up."""


class Detector(NamedTuple):
    mode: int
    rows: list[int]
    """The one that holds a homodyne outcome, or the real and imaginary part of a heterodyne one."""


class Lowering:
    """Collects the gates of one command after the other.

    A measured or prepared mode moves to a fresh wire, so an outcome stays in its row to the end.
    """

    def __init__(self, parameters: Iterable[str] = ()) -> None:
        self.slots = Slots(parameters)
        self.gates: list[tuple[int, int, int, int, float, float]] = []
        self.detectors: list[Detector] = []
        self.n_rows = 0
        self._wires: dict[int, int] = {}

    def table(self) -> GateTable:
        return GateTable(
            self.n_rows, (*self.slots.parameters, *self.slots.expressions), np.array(self.gates, GATE)
        )

    def rows(self, modes: Iterable[int]) -> list[int]:
        """x and p of each mode in turn."""
        rows: list[int] = []
        for mode in modes:
            if mode not in self._wires:
                self._wires[mode] = self._fresh()[0]
            rows += self._wires[mode], self._wires[mode] + 1
        return rows

    def add(self, command: Command) -> None:
        operation, modes = command.op, [ref.ind for ref in command.reg]
        kind = type(operation)
        if isinstance(operation, ops.Preparation | ops.MetaOperation):
            self._leave(modes)
        if kind in STEPS:
            steps = STEPS[kind](*_arguments(operation))
            if getattr(operation, "dagger", False):
                steps = [step._replace(factor=-step.factor) for step in reversed(steps)]
            self._append(steps, self.rows(modes), operation)
        elif kind in MATRIX_STEPS:
            self._append(MATRIX_STEPS[kind](operation), self.rows(modes), operation)
        elif isinstance(operation, COMPOSITES):
            if isinstance(operation, ops.Gate | ops.Preparation):
                _arguments(operation)
            for part in operation.decompose(command.reg):
                self.add(part)
        elif kind is ops.MeasureHomodyne:
            rows = self.rows(modes)
            self._detect(
                operation, modes, [Step(gates.TURN, X, P, _arguments(operation)[0], -1.0)], rows, [X]
            )
        elif kind is ops.MeasureHeterodyne:
            self._detect(operation, modes, _HETERODYNE, self.rows(modes) + self._fresh(), [X, P1])
        elif not isinstance(operation, ops._New_modes | ops._Delete):
            raise BackendError(f"{kind.__name__} is not a Gaussian operation that this engine can run")

    def _detect(
        self, operation: Any, modes: list[int], steps: list[Step], rows: list[int], read: list[int]
    ) -> None:
        self._append(steps, rows, operation)
        self.detectors.append(Detector(modes[0], [rows[row] for row in read]))
        self._leave(modes)

    def _fresh(self) -> list[int]:
        self.n_rows += 2
        return [self.n_rows - 2, self.n_rows - 1]

    def _leave(self, modes: Sequence[int]) -> None:
        for mode in modes:
            self._wires.pop(mode, None)

    def _append(self, steps: Iterable[Step], rows: Sequence[int], operation: Any) -> None:
        for kind, u, v, argument, factor in steps:
            if not isinstance(argument, float) and not isinstance(
                argument := _argument(operation, argument), float
            ):
                slot, slope, offset = self.slots.affine(argument)
                self.gates.append((kind, rows[u], rows[v], slot, factor * slope, factor * offset))
            elif argument or kind not in _IDLE_AT_ZERO:
                if kind in REQUIREMENTS and gates.unphysical(kind, factor * argument):
                    what, requirement = REQUIREMENTS[kind]
                    raise ValueError(
                        f"{what} of {type(operation).__name__} must be {requirement}, got {argument}"
                    )
                self.gates.append((kind, rows[u], rows[v], -1, 0.0, factor * argument))


def _arguments(operation: Any) -> list[Any]:
    return [_argument(operation, value) for value in operation.p]


def _argument(operation: Any, value: Any) -> Any:
    """A float, or an expression with free parameters."""
    if type(value) is float and math.isfinite(value):
        return value
    if isinstance(value, sympy.Basic):
        if value.is_Symbol or value.free_symbols:
            return value
        value = complex(value)
    name = f"a parameter of {type(operation).__name__}"
    if is_tensor(value):
        raise BackendError(
            f"{name} is a tensor, whose gradient would be lost: leave it a free parameter, "
            "and pass the tensor to sl.Circuit(program).moments"
        )
    number = np.real_if_close(value)
    return checks.number(name, number.item() if number.size == 1 else value)
