"""A Program as a list of instructions: plain data, which assumes nothing about the simulator.

Reading a Program settles all that is peculiar to Strawberry Fields: parameters that are bound to values or
shared between Programs, the symbols for earlier outcomes, and the settings of detectors. No operation is
decomposed or refused, so a `Kgate` is an instruction like any other.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import sympy

from slaen_sf import checks
from slaen_sf.arrays import Array, is_tensor
from slaen_sf.compiler.programs import Placed, mapped_argument, measured_mode, unit
from slaen_sf.errors import BackendError

from strawberryfields import ops
from strawberryfields.parameters import MeasuredParameter, ParameterError

_PLAIN_NUMBERS = frozenset({int, float, np.float64})
_NO_SETTINGS: Mapping[str, Any] = MappingProxyType({})


class OutcomeKind(IntEnum):
    """What an outcome is: a homodyne's quadrature, a part of a heterodyne's amplitude, a count or a click."""

    HOMODYNE = 0
    REAL = 1
    IMAGINARY = 2
    COUNT = 3
    CLICK = 4


def counts_photons(kind: Array) -> Array:
    """Whether an `OutcomeKind`, or each of an array of them, is a count or a click, and so no quadrature."""
    return kind >= int(OutcomeKind.COUNT)


class Outcome(NamedTuple):
    """One real number that a detector gives. A heterodyne detector gives two."""

    mode: int
    kind: OutcomeKind
    selected: float = math.nan
    """Its post-selected value in amplitude units, or NaN."""
    dark_counts: float = 0.0
    """The mean of the Poisson counts that are added to it."""


class OutcomeSymbol(sympy.Symbol):
    """Stands in an argument for an outcome of the latest detector on a mode, in amplitude units."""

    @classmethod
    def of(cls, mode: int, part: int) -> Self:
        """Part 1 is a heterodyne's imaginary part. The name is none that a free parameter would have."""
        return cls(f"q[{mode}].par" + "'" * part, real=True)

    @property
    def source(self) -> tuple[int, int]:
        """Its mode and part."""
        return int(self.name[2 : self.name.index("]")]), self.name.count("'")


@dataclass(slots=True)
class Instruction:
    """One operation on some modes."""

    operation: type
    """Its class in `sf.ops`."""
    modes: Sequence[int]
    arguments: Sequence[Any]
    """As that class defines them, at today's `sf.hbar`. Each is a number, an array, or a SymPy expression of
    free parameters and `OutcomeSymbol`s."""
    dagger: bool = False
    fed_forward: bool = False
    """False if no argument holds an `OutcomeSymbol`. It spares a search through them."""
    outcomes: Sequence[Outcome] = ()
    """What it measures."""
    settings: Mapping[str, Any] = _NO_SETTINGS
    """The further attributes of an operation that is given as a matrix, such as its tolerance."""

    @property
    def name(self) -> str:
        return self.operation.__name__

    def real_arguments(self) -> list[Any]:
        """The arguments as floats or expressions, for an operation that takes nothing else."""
        return list(map(self.real, self.arguments))

    def real(self, value: Any) -> Any:
        """A value in this instruction as a finite float, or as the expression that it is."""
        if type(value) in _PLAIN_NUMBERS and math.isfinite(value):
            return float(value)
        if isinstance(value, sympy.Basic):
            if value.is_Symbol or value.free_symbols:
                return value
            value = complex(value)
        what = f"a parameter of {self.name}"
        if is_tensor(value):
            raise BackendError(
                f"{what} is a tensor, whose gradient would be lost: leave it a free parameter, "
                "and pass the tensor to sl.Circuit(program).moments"
            )
        number = np.real_if_close(value)
        if np.iscomplexobj(number):
            raise ValueError(f"{what} cannot be complex, got {checks.shown(value)}")
        return checks.number(what, number.item() if number.size == 1 else value)

    def decomposed(self) -> Iterator[Instruction]:
        """The simpler instructions that Strawberry Fields breaks this one into, for a map that lacks it."""
        operation: Any = object.__new__(self.operation)
        vars(operation).update(self.settings, p=list(self.arguments), dagger=self.dagger)
        for part in operation.decompose(self.modes):
            yield _instruction(part.op, part.reg, part.op.p, self.fed_forward)


def read(
    commands: Iterable[Placed], free: Iterable[str] = (), value_of: Callable[[Any], Any] | None = None
) -> Iterator[Instruction]:
    """The instructions for some commands, each as `programs.placed` gives it.

    Args:
        free: the names of the parameters that stay symbols.
        value_of: gives the number for any other symbol: a bound parameter, or an outcome of an earlier run.
    """
    symbols = _Symbols(frozenset(free), value_of)
    for operation, modes in commands:
        if operation.ns and operation.ns != len(modes):  # `Program.append` does not check it
            raise ValueError(
                f"{type(operation).__name__} acts on {operation.ns} of the modes, got {list(modes)}"
            )
        arguments = operation.p
        fed_forward = bool(operation.measurement_deps)
        if fed_forward and (parts := _cartesian_displacement(operation)):
            if isinstance(operation, ops.Coherent):
                yield Instruction(ops.Vacuum, modes, ())
            for part, angle in zip(parts, (0.0, math.pi / 2), strict=True):
                yield Instruction(ops.Dgate, modes, (symbols.resolved(part), angle), fed_forward=True)
            continue
        if fed_forward or (value_of and not _PLAIN_NUMBERS.issuperset(map(type, arguments))):
            arguments = [mapped_argument(argument, symbols.resolved) for argument in arguments]
        instruction = _instruction(operation, modes, arguments, fed_forward)
        if instruction.outcomes:
            symbols.note(instruction.outcomes)
        yield instruction


def _instruction(operation: Any, modes: Sequence[int], arguments: Any, fed_forward: bool) -> Instruction:
    kind = type(operation)
    if isinstance(operation, ops.Gate):
        return Instruction(kind, modes, arguments, operation.dagger, fed_forward)
    if isinstance(operation, ops.Measurement):
        return Instruction(kind, modes, arguments, False, fed_forward, _outcomes(operation, modes))
    if isinstance(operation, ops.Decomposition):
        settings = {name: value for name, value in vars(operation).items() if name != "p" and name[0] != "_"}
        return Instruction(kind, modes, arguments, False, fed_forward, (), settings)
    return Instruction(kind, modes, arguments, False, fed_forward)


class _Symbols:
    """Replaces the symbols of Strawberry Fields by their values, or by `OutcomeSymbol`s."""

    def __init__(self, free: frozenset[str], value_of: Callable[[Any], Any] | None) -> None:
        self._free = free
        self._value_of = value_of
        self._latest: dict[int, list[Outcome]] = {}

    def note(self, outcomes: Iterable[Outcome]) -> None:
        """From now on, `q.par` of their modes means these."""
        for outcome in outcomes:
            if outcome.kind is OutcomeKind.IMAGINARY:
                self._latest[outcome.mode].append(outcome)
            else:
                self._latest[outcome.mode] = [outcome]

    def resolved(self, argument: Any) -> Any:
        if not isinstance(argument, sympy.Basic):
            return argument
        known = {}
        for symbol in argument.free_symbols:
            if isinstance(symbol, MeasuredParameter):
                known[symbol] = self._measured(symbol)
            elif self._value_of and symbol.name not in self._free:
                known[symbol] = self._value_of(symbol)
                if is_tensor(known[symbol]):  # to be refused later. SymPy would drop its gradient.
                    return known[symbol]
        return known[argument] if argument in known else argument.xreplace(known)

    def _measured(self, symbol: MeasuredParameter) -> Any:
        """What `q.par` stands for, in the units of Strawberry Fields."""
        mode = measured_mode(symbol)
        if mode not in self._latest:
            value = self._value_of(symbol) if self._value_of else None
            if value is None:
                raise ParameterError(
                    f"{symbol}: trying to use a nonexistent measurement result: measure mode {mode} first"
                )
            return value
        outcomes = self._latest[mode]
        parts = [
            OutcomeSymbol.of(mode, part) if math.isnan(outcome.selected) else outcome.selected
            for part, outcome in enumerate(outcomes)
        ]
        match outcomes[0].kind:
            case OutcomeKind.HOMODYNE:
                return unit() * parts[0]
            case OutcomeKind.REAL:
                return parts[0] + sympy.I * parts[1]
            case _:
                return parts[0]


def _cartesian_displacement(operation: Any) -> tuple[sympy.Expr, sympy.Expr] | None:
    """The real and imaginary part of a displacement by a multiple of one outcome z, or of its conjugate.

    `Dgate(Abs(z), arg(z))` is how a Program displaces by a heterodyne outcome. In its parts, it is plain that
    this is linear in z. Returns None for any other operation.
    """
    if type(operation) not in (ops.Dgate, ops.Coherent) or not isinstance(operation.p[1], sympy.Expr):
        return None
    r, phi = operation.p
    sign = -1 if getattr(operation, "dagger", False) else 1
    for angle in phi.atoms(sympy.arg):
        z = angle.args[0]
        for sense, direction in (1, z), (-1, sympy.conjugate(z)):
            size = sign * r / sympy.Abs(z)
            turn = phi - sense * angle
            if (size.free_symbols | turn.free_symbols).isdisjoint(z.atoms(MeasuredParameter)):
                x, p = sympy.re(direction), sympy.im(direction)
                cos, sin = size * sympy.cos(turn), size * sympy.sin(turn)
                return cos * x - sin * p, sin * x + cos * p
    return None


def _outcomes(detector: Any, modes: Sequence[int]) -> list[Outcome]:
    """None for a detector of the user's own, which may measure anything."""
    if type(detector) is ops.MeasureHomodyne:
        return [Outcome(modes[0], OutcomeKind.HOMODYNE, _selected(detector, np.real_if_close) / unit())]
    if type(detector) is ops.MeasureHeterodyne:
        return [
            Outcome(modes[0], OutcomeKind.REAL, _selected(detector, np.real)),
            Outcome(modes[0], OutcomeKind.IMAGINARY, _selected(detector, np.imag)),
        ]
    if type(detector) is ops.MeasureFock:
        return _counts(detector, modes, OutcomeKind.COUNT)
    if type(detector) is ops.MeasureThreshold:
        return _counts(detector, modes, OutcomeKind.CLICK)
    return []


def _selected(detector: Any, part: Callable[[Any], Any]) -> float:
    """That part of the detector's post-selected value, or NaN."""
    if detector.select is None:
        return math.nan
    return checks.number(f"select of {type(detector).__name__}", np.squeeze(part(detector.select)).tolist())


def _counts(detector: Any, modes: Sequence[int], kind: OutcomeKind) -> list[Outcome]:
    name = f"select of {type(detector).__name__}"
    select = detector.select
    dark_counts = getattr(detector, "dark_counts", None)
    for what, values in ("selected counts", select), ("dark counts", dark_counts):
        if values is not None and np.size(values) != len(modes):
            raise ValueError(
                f"The number of {what} must be equal to the number of measured modes: "
                f"{np.size(values)} != {len(modes)}"
            )
    selected = [math.nan] * len(modes)
    if select is not None:
        selected = [checks.count(name, count, 0) for count in np.ravel(select)]
        if kind is OutcomeKind.CLICK and max(selected) > 1:
            raise ValueError(f"{name} must be 0 or 1, got {select}")
    rates = [0.0] * len(modes)
    if dark_counts is not None:
        rates = [checks.non_negative("dark_counts", rate) for rate in np.ravel(dark_counts)]
    return [
        Outcome(mode, kind, count, rate) for mode, count, rate in zip(modes, selected, rates, strict=True)
    ]
