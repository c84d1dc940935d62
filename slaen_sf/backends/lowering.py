"""Rewrites a Program as a gate table. Every engine of ours reads Programs through this, and only this."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf import checks
from slaen_sf.arrays import is_tensor
from slaen_sf.backends import feedforward
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.expressions import Slots
from slaen_sf.backends.feedforward import Feed, Outcome
from slaen_sf.backends.matrices import MATRIX_STEPS
from slaen_sf.backends.operations import COMPOSITES, P1, STEPS, X1, NotGaussianError, P, Step, X, unit
from slaen_sf.backends.portable import mapped
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import GATE, REQUIREMENTS, GateTable

from strawberryfields import ops
from strawberryfields.parameters import MeasuredParameter, ParameterError
from strawberryfields.program_utils import Command

HOMODYNE, REAL, IMAGINARY, COUNT, CLICK = range(5)

_IDLE_AT_ZERO = {gates.TURN, gates.SPLIT, gates.SQUEEZE, gates.SHEAR, gates.NOISE, gates.SHIFT}
_HETERODYNE = [
    Step(gates.SPLIT, X, X1, math.pi / 4),
    Step(gates.SQUEEZE, X, P, -math.log(2) / 2),
    Step(gates.SQUEEZE, X1, P1, math.log(2) / 2),
]
"""Homodyne of x and of p on the two halves of a beam, each with its lost amplitude made up."""
_NUMBERS = frozenset({int, float, np.float64})
_AFRESH = ops.Preparation, ops.MetaOperation
_COUNTERS = {ops.MeasureFock: COUNT, ops.MeasureThreshold: CLICK}


class Reading(NamedTuple):
    """One real number from a detector. A heterodyne detector gives two."""

    mode: int
    kind: int
    row: int
    """That holds it. For a count, x of the counted wire."""
    gates: int
    """How many come before it."""
    value: float = math.nan
    """In amplitude units, if it is post-selected or has been drawn."""
    dark_counts: float = 0.0


READING = np.dtype(list(Reading.__annotations__.items()))


class Lowering:
    """Collects the gates of one command after the other.

    A measured or prepared mode moves to a fresh wire, so an outcome stays in its row to the end. A
    displacement that is linear in outcomes is then a SHEAR from their rows. Other feed-forward is in `feeds`.

    Args:
        parameters: the names that get slots.
        value_of: gives the number for any other symbol: a bound parameter, or an outcome from elsewhere.
    """

    def __init__(self, parameters: Iterable[str] = (), value_of: Callable[[Any], Any] | None = None) -> None:
        self.slots, self.value_of = Slots(parameters), value_of
        self.gates: Any = []
        self.readings: Any = []
        self.feeds: list[Feed] = []
        self.feeds_forward = False
        self.n_rows = 0
        self.wires: dict[int, int] = {}
        """For each mode that is in use, the row of its x."""
        self._latest: dict[int, list[Reading]] = {}
        self._outcomes: dict[Outcome, Reading] = {}

    def table(self) -> GateTable:
        return GateTable(
            self.n_rows, (*self.slots.parameters, *self.slots.expressions), np.asarray(self.gates, GATE)
        )

    def rows(self, modes: Iterable[int]) -> list[int]:
        """x and p of each mode in turn."""
        rows: list[int] = []
        for mode in modes:
            if mode not in self.wires:
                self.wires[mode] = self.fresh()[0]
            rows += self.wires[mode], self.wires[mode] + 1
        return rows

    def fresh(self) -> list[int]:
        self.n_rows += 2
        return [self.n_rows - 2, self.n_rows - 1]

    def add(self, command: Command) -> None:
        self.apply(command.op, [ref.ind for ref in command.reg])

    def apply(self, operation: Any, modes: Sequence[int]) -> None:
        kind = type(operation)
        if operation.ns and operation.ns != len(modes):  # `Program.append` does not check it
            raise ValueError(f"{kind.__name__} acts on {operation.ns} of the modes, got {list(modes)}")
        if isinstance(operation, _AFRESH):
            self._leave(modes)
        if operation.measurement_deps:
            if kind in (ops.Dgate, ops.Coherent) and (parts := feedforward.cartesian(*operation.p)):
                sign = -1 if getattr(operation, "dagger", False) else 1
                for part, angle in zip(parts, (0.0, math.pi / 2), strict=True):
                    self.apply(ops.Dgate(sign * part, angle), modes)
                return
            operation = mapped(operation, self._resolved)
        elif self.value_of and not _NUMBERS.issuperset(map(type, operation.p)):
            operation = mapped(operation, self._resolved)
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
            elif operation.identity:
                raise ValueError(
                    f"{kind.__name__} would embed the identity as no light: pass twice that matrix"
                )
            for part in operation.decompose(modes):
                self.apply(part.op, part.reg)
        elif kind is ops.MeasureHomodyne:
            rows = self.rows(modes)
            self._append([Step(gates.TURN, X, P, _arguments(operation)[0], -1.0)], rows, operation)
            self._detect(modes[0], (HOMODYNE, rows[X], _selected(operation, np.real_if_close) / unit(), 0.0))
        elif kind is ops.MeasureHeterodyne:
            rows = self.rows(modes) + self.fresh()
            self._append(_HETERODYNE, rows, operation)
            x, p = _selected(operation, np.real), _selected(operation, np.imag)
            self._detect(modes[0], (REAL, rows[X], x, 0.0), (IMAGINARY, rows[P1], p, 0.0))
        elif kind in _COUNTERS:
            for mode, value, dark in zip(modes, *_counter_settings(operation, len(modes)), strict=True):
                self._detect(mode, (_COUNTERS[kind], self.rows([mode])[X], value, dark))
        elif not isinstance(operation, ops._New_modes | ops._Delete):
            raise NotGaussianError(kind.__name__)

    def _detect(self, mode: int, *parts: tuple[int, int, float, float]) -> None:
        found = [Reading(mode, kind, row, len(self.gates), value, dark) for kind, row, value, dark in parts]
        self.readings += found
        self._latest[mode] = found
        self._leave([mode])

    def _leave(self, modes: Sequence[int]) -> None:
        for mode in modes:
            self.wires.pop(mode, None)

    def _resolved(self, argument: Any) -> Any:
        """With numbers for the symbols that have values, and an `Outcome` for each yet to be drawn."""
        if not isinstance(argument, sympy.Basic):
            return argument
        known = {}
        for symbol in argument.free_symbols:
            if isinstance(symbol, MeasuredParameter):
                known[symbol] = self._measured(symbol)
            elif self.value_of and not (isinstance(symbol, Outcome) or symbol.name in self.slots.parameters):
                known[symbol] = value = self.value_of(symbol)
                if is_tensor(value):  # to be refused, before its gradient is dropped
                    return value
        return known[argument] if argument in known else argument.xreplace(known)

    def _measured(self, symbol: MeasuredParameter) -> Any:
        """Symbols are read by name, as Strawberry Fields shares them between Programs."""
        mode = int(symbol.name[1:])
        if mode not in self._latest:
            if self.value_of is None or (value := self.value_of(symbol)) is None:
                raise ParameterError(
                    f"{symbol}: trying to use a nonexistent measurement result: measure mode {mode} first"
                )
            return value
        parts: list[Any] = []
        for part, reading in enumerate(self._latest[mode]):
            self._outcomes[outcome := Outcome.of(mode, part)] = reading
            parts.append(outcome if math.isnan(reading.value) else reading.value)
        if len(parts) == 2:
            return parts[0] + sympy.I * parts[1]
        return unit() * parts[0] if reading.kind == HOMODYNE else parts[0]

    def _append(self, steps: Iterable[Step], rows: Sequence[int], operation: Any) -> None:
        for kind, u, v, argument, factor in steps:
            if not isinstance(argument, float) and not isinstance(
                argument := _argument(operation, argument), float
            ):
                if self._outcomes and argument.has(Outcome):
                    self._feed(Step(kind, rows[u], rows[v], argument, factor), operation)
                    continue
                slot, slope, offset = self.slots.affine(argument)
                self.gates.append((kind, rows[u], rows[v], slot, factor * slope, factor * offset))
            elif argument or kind not in _IDLE_AT_ZERO:
                if kind in REQUIREMENTS and gates.unphysical(kind, factor * argument):
                    what, requirement = REQUIREMENTS[kind]
                    raise ValueError(
                        f"{what} of {type(operation).__name__} must be {requirement}, got {argument}"
                    )
                self.gates.append((kind, rows[u], rows[v], -1, 0.0, factor * argument))

    def _feed(self, step: Step, operation: Any) -> None:
        kind, u, v, argument, factor = step
        self.feeds_forward = True
        readings = {outcome: self._outcomes[outcome] for outcome in argument.atoms(Outcome)}
        if (
            kind == gates.SHIFT
            and all(reading.kind < COUNT for reading in readings.values())
            and (parts := feedforward.linear_parts(argument))
        ):
            self._append([Step(kind, X, P, parts[0], factor)], [u, v], operation)
            for outcome, slope in parts[1].items():
                self._append([Step(gates.SHEAR, X, P, slope, factor)], [readings[outcome].row, u], operation)
            return
        for symbol in argument.free_symbols - readings.keys():
            self.slots.affine(symbol)  # refuses a stranger
        rows = {outcome.name: reading.row for outcome, reading in readings.items()}
        self.feeds.append(Feed(len(self.gates), kind, argument, factor, rows))
        self.gates.append((kind, u, v, -1, 0.0, 1.0))


def _selected(operation: Any, part: Callable[[Any], Any]) -> float:
    if operation.select is None:
        return math.nan
    return checks.number(f"select of {type(operation).__name__}", np.squeeze(part(operation.select)).tolist())


def _counter_settings(operation: Any, modes: int) -> tuple[list[float], list[float]]:
    """For each mode, its selected count or NaN, and its mean number of dark counts."""
    name, select, dark = type(operation).__name__, operation.select, getattr(operation, "dark_counts", None)
    for what, values in ("selected counts", select), ("dark counts", dark):
        if values is not None and np.size(values) != modes:
            raise ValueError(
                f"The number of {what} must be equal to the number of measured modes: "
                f"{np.size(values)} != {modes}"
            )
    counts = [] if select is None else [checks.count(f"select of {name}", n, 0) for n in np.ravel(select)]
    if isinstance(operation, ops.MeasureThreshold) and max(counts, default=0) > 1:
        raise ValueError(f"select of {name} must be 0 or 1, got {select}")
    rates = [] if dark is None else [checks.non_negative("dark_counts", rate) for rate in np.ravel(dark)]
    return [*counts] or [math.nan] * modes, rates or [0.0] * modes


def _arguments(operation: Any) -> list[Any]:
    return [_argument(operation, value) for value in operation.p]


def _argument(operation: Any, value: Any) -> Any:
    """A float, or an expression with free parameters."""
    if type(value) in _NUMBERS and math.isfinite(value):
        return float(value)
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
    if np.iscomplexobj(number):
        raise ValueError(f"{name} cannot be complex, got {checks.shown(value)}")
    return checks.number(name, number.item() if number.size == 1 else value)
