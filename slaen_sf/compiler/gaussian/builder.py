"""Writes a gate table, one instruction after the other.

Each mode is on a *wire*, whose x and p are two *rows* of the table. A mode that is measured or prepared moves
to a fresh wire, so an outcome stays in its row to the end. A displacement that is linear in outcomes is then
an ordinary gate, a SHEAR from their rows. Any other feed-forward is listed beside the table.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf.compiler.expressions import Slots
from slaen_sf.compiler.gaussian.feedforward import FeedForwardGate, linear_parts
from slaen_sf.compiler.gaussian.matrices import MATRIX_STEPS
from slaen_sf.compiler.gaussian.steps import COMPOSITES, HETERODYNE, P1, STEPS, NotGaussianError, P, Step, X
from slaen_sf.compiler.instructions import Instruction, Outcome, OutcomeKind, OutcomeSymbol, counts_photons
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import CONSTANT, GATE, REQUIREMENTS, GateTable

from strawberryfields import ops

_IDLE_AT_ZERO = {gates.TURN, gates.SPLIT, gates.SQUEEZE, gates.SHEAR, gates.NOISE, gates.SHIFT}
_READY = float, sympy.Symbol
"""Arguments that need no check."""
_START_AFRESH = ops.Preparation, ops.MetaOperation


class Readout(NamedTuple):
    """An `Outcome`, and where the table has it."""

    mode: int
    kind: int
    row: int
    """That holds it. For a count, it is x of the counted wire."""
    position: int
    """The number of gates that come before it."""
    value: float = math.nan
    """In amplitude units, if it is post-selected or has been drawn."""
    dark_counts: float = 0.0


READOUT = np.dtype(list(Readout.__annotations__.items()))


class TableBuilder:
    """Collects the gates and the readouts of instructions.

    Args:
        parameters: the names of the free parameters.

    Attributes:
        gates: records of the type `GATE`: a list of tuples, or an array once time bins are unrolled.
        readouts: likewise of the type `READOUT`, in the order of time.
        feed_forward: the gates whose argument must be computed from each shot's outcomes.
        fed_forward: whether any gate depends on an outcome, if only linearly.
        x_rows: for each mode that is on a wire, the row of its x.
    """

    def __init__(self, parameters: Iterable[str] = ()) -> None:
        self.slots = Slots(parameters)
        self.gates: Any = []
        self.readouts: Any = []
        self.feed_forward: list[FeedForwardGate] = []
        self.fed_forward = False
        self.n_rows = 0
        self.x_rows: dict[int, int] = {}
        self._latest: dict[tuple[int, int], Readout] = {}  # by `OutcomeSymbol.source`

    def table(self) -> GateTable:
        labels = (*self.slots.parameters, *self.slots.expressions)
        return GateTable(self.n_rows, labels, np.asarray(self.gates, GATE))

    def rows(self, modes: Iterable[int]) -> list[int]:
        """The rows x and p of each mode in turn. A mode that is on no wire gets a fresh one."""
        rows: list[int] = []
        for mode in modes:
            if mode not in self.x_rows:
                self.x_rows[mode] = self.fresh_wire()[X]
            rows += self.x_rows[mode], self.x_rows[mode] + 1
        return rows

    def fresh_wire(self) -> list[int]:
        """The two rows of a new wire, which starts as the vacuum."""
        self.n_rows += 2
        return [self.n_rows - 2, self.n_rows - 1]

    def add(self, instruction: Instruction) -> None:
        operation, modes = instruction.operation, instruction.modes
        if issubclass(operation, _START_AFRESH):
            for mode in modes:
                self.x_rows.pop(mode, None)
        if operation in STEPS:
            steps = STEPS[operation](*instruction.real_arguments())
            if instruction.dagger:
                steps = [step._replace(factor=-step.factor) for step in reversed(steps)]
            self._append(steps, self.rows(modes), instruction)
        elif operation in MATRIX_STEPS:
            self._append(MATRIX_STEPS[operation](instruction), self.rows(modes), instruction)
        elif issubclass(operation, COMPOSITES):
            self._add_parts(instruction)
        elif instruction.outcomes:
            self._add_detector(instruction)
        elif not issubclass(operation, ops.MetaOperation):
            raise NotGaussianError(instruction.name)

    def _add_parts(self, instruction: Instruction) -> None:
        if not issubclass(instruction.operation, ops.Decomposition):
            instruction.real_arguments()  # so that an error names this operation, and not its part
        elif instruction.settings["identity"]:
            raise ValueError(
                f"{instruction.name} would embed the identity as no light: pass twice that matrix"
            )
        for part in instruction.decomposed():
            self.add(part)

    def _add_detector(self, instruction: Instruction) -> None:
        rows = self.rows(instruction.modes)
        kind = instruction.outcomes[0].kind
        if kind is OutcomeKind.HOMODYNE:
            [angle] = instruction.real_arguments()
            self._append([Step(gates.TURN, X, P, angle, -1.0)], rows, instruction)
        elif kind is OutcomeKind.REAL:
            rows += self.fresh_wire()
            self._append(HETERODYNE, rows, instruction)
        read = [rows[X], rows[P1]] if kind is OutcomeKind.REAL else rows[X::2]
        for outcome, row in zip(instruction.outcomes, read, strict=True):
            self._read_out(outcome, row)

    def _read_out(self, outcome: Outcome, row: int) -> None:
        mode, kind, selected, dark_counts = outcome
        readout = Readout(mode, kind, row, len(self.gates), selected, dark_counts)
        self.readouts.append(readout)
        self._latest[mode, int(kind is OutcomeKind.IMAGINARY)] = readout
        self.x_rows.pop(mode, None)

    def _append(self, steps: Iterable[Step], rows: Sequence[int], instruction: Instruction) -> None:
        """Adds steps as gates, with `rows[i]` for their row i."""
        for kind, u, v, argument, factor in steps:
            if not isinstance(argument, _READY):
                argument = instruction.real(argument)
            if isinstance(argument, float):
                if kind in REQUIREMENTS and gates.unphysical(kind, factor * argument):
                    what, requirement = REQUIREMENTS[kind]
                    raise ValueError(f"{what} of {instruction.name} must be {requirement}, got {argument}")
                if argument or kind not in _IDLE_AT_ZERO:
                    self.gates.append((kind, rows[u], rows[v], CONSTANT, 0.0, factor * argument))
            elif instruction.fed_forward and argument.has(OutcomeSymbol):
                self._append_fed(Step(kind, rows[u], rows[v], argument, factor), instruction)
            else:
                slot, slope, offset = self.slots.affine(argument)
                self.gates.append((kind, rows[u], rows[v], slot, factor * slope, factor * offset))

    def _append_fed(self, step: Step, instruction: Instruction) -> None:
        """Adds a step on rows of the table, whose argument holds outcomes."""
        kind, u, v, argument, factor = step
        self.fed_forward = True
        readouts = {symbol: self._latest[symbol.source] for symbol in argument.atoms(OutcomeSymbol)}
        of_quadratures = not any(counts_photons(readout.kind) for readout in readouts.values())
        if kind == gates.SHIFT and of_quadratures and (parts := linear_parts(argument)):
            constant, slopes = parts
            self._append([Step(kind, X, P, constant, factor)], [u, v], instruction)
            for symbol, slope in slopes.items():
                self._append([Step(gates.SHEAR, X, P, slope, factor)], [readouts[symbol].row, u], instruction)
            return
        for symbol in argument.free_symbols - readouts.keys():
            self.slots.of_parameter(symbol)  # refuses a symbol from elsewhere
        names = [symbol.name for symbol in readouts]
        rows = [readout.row for readout in readouts.values()]
        self.feed_forward.append(FeedForwardGate(len(self.gates), kind, argument, factor, names, rows))
        self.gates.append((kind, u, v, CONSTANT, 0.0, 1.0))  # 1 is in every gate's range, and is never used
