"""Takes Strawberry Fields Programs apart and puts new ones together, and converts their units."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import MeasuredParameter, par_regref_deps
from strawberryfields.program_utils import Command

type Placed = tuple[Any, Sequence[int]]
"""An operation of `sf.ops`, and the modes that it acts on."""


def unit(hbar: float | None = None) -> float:
    """A quadrature of Strawberry Fields over the same one in amplitude units: sqrt(2 hbar)."""
    return math.sqrt(2 * (sf.hbar if hbar is None else hbar))


def program_of(
    n_modes: int,
    commands: Iterable[Placed],
    name: str | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> sf.Program:
    """A Program of these operations and free parameters. It opens no Program context, which is global."""
    program = sf.Program(n_modes, name=name)
    program.free_params |= parameters or {}
    for operation, modes in commands:
        if isinstance(operation, ops._New_modes):
            program._add_subsystems(len(modes))
        if operation.measurement_deps:
            operation = fed_from(program, operation)
        register = program.append(operation, modes)
        if isinstance(operation, ops._Delete):
            program._delete_subsystems(register)
    return program


def placed(command: Command) -> Placed:
    """A command's operation, with the numbers of its modes."""
    return command.op, [ref.ind for ref in command.reg]


def commands_of(circuit: Iterable[Command]) -> list[Placed]:
    """All of `program.circuit`, as by `placed`."""
    return list(map(placed, circuit))


def with_arguments(operation: Any, arguments: list[Any]) -> Any:
    """A copy of an operation with other arguments."""
    changed = object.__new__(type(operation))
    vars(changed).update(vars(operation), p=arguments)
    if isinstance(changed, ops.Gaussian):  # it keeps a second copy of its means
        means = arguments[1]
        changed.x_disp, changed.p_disp = means[: changed.ns], means[changed.ns :]
    return changed


def mapped_argument(argument: Any, function: Callable[[Any], Any]) -> Any:
    """`function` of a single argument, or of each entry of an array of symbols. Other arrays are copied."""
    if not isinstance(argument, np.ndarray):
        return function(argument)
    if argument.dtype != object:
        return argument.copy()
    entries = np.reshape([function(entry) for entry in argument.flat], argument.shape)
    if entries.dtype != object or any(getattr(entry, "free_symbols", ()) for entry in entries.flat):
        return entries
    return np.real_if_close(entries.astype(complex))


def mapped(operation: Any, function: Callable[[Any], Any]) -> Any:
    """A copy of an operation, with `function` applied to its arguments as by `mapped_argument`."""
    changed = with_arguments(operation, [mapped_argument(argument, function) for argument in operation.p])
    if operation.measurement_deps:
        changed._measurement_deps = set().union(*map(par_regref_deps, changed.p))
    return changed


def measured_mode(symbol: MeasuredParameter) -> int:
    """The mode of `q[mode].par`. It is read from the name, as Programs share the symbol and its register."""
    return int(symbol.name.removeprefix("q"))


def fed_from(program: sf.Program, operation: Any) -> Any:
    """A copy of an operation that takes its outcomes from `program`, and that can be pickled."""

    def with_own_outcomes(argument: Any) -> Any:
        changes = {
            symbol: _OwnOutcome(program.reg_refs[measured_mode(symbol)]) for symbol in _outcomes_in(argument)
        }
        return argument.xreplace(changes) if changes else argument

    return mapped(operation, with_own_outcomes if operation.measurement_deps else lambda argument: argument)


def converted(commands: Iterable[Placed], old: float, new: float) -> Iterator[Placed]:
    """Commands that were written for the hbar `old`, so that they do the same to the light at `new`."""
    ratio = math.sqrt(new / old)
    homodyned = set[int]()  # the modes whose latest outcome is a quadrature, and so depends on hbar

    def with_old_outcomes(argument: Any) -> Any:
        changes = {
            symbol: symbol / ratio for symbol in _outcomes_in(argument) if measured_mode(symbol) in homodyned
        }
        return argument.xreplace(changes) if changes else argument

    for given, modes in commands:
        operation = mapped(given, with_old_outcomes)
        if isinstance(operation, ops.Xgate | ops.Zgate):
            amplitude = operation.p[0] / unit(old) * (-1 if operation.dagger else 1)
            operation = ops.Dgate(amplitude, math.pi / 2 if isinstance(operation, ops.Zgate) else 0.0)
        elif isinstance(operation, ops.Gaussian):
            covariance, means = operation.p
            operation = with_arguments(operation, [covariance, ratio * means])
        elif isinstance(operation, ops.MeasureHomodyne):
            homodyned.update(modes)
            operation.select = None if given.select is None else np.multiply(ratio, given.select).item()
        elif isinstance(operation, ops.Measurement):
            homodyned.difference_update(modes)
        yield operation, modes


def _outcomes_in(argument: Any) -> Iterable[MeasuredParameter]:
    return argument.atoms(MeasuredParameter) if isinstance(argument, sympy.Basic) else ()


class _OwnOutcome(MeasuredParameter):
    """`q.par` for one Program alone. The stock symbol follows whichever Program used it last."""

    def __new__(cls, regref: Any) -> Any:
        symbol = sympy.Symbol.__xnew__(cls, f"q{regref.ind}")  # past SymPy's cache of symbols by name
        symbol.regref = regref
        return symbol

    def __init__(self, regref: Any) -> None:
        """Skips the stock check that the mode is active, since it may have been deleted by now."""

    def _hashable_content(self) -> tuple[Any, ...]:
        return *super()._hashable_content(), id(self.regref)

    def __getnewargs_ex__(self) -> Any:
        return (self.regref,), {}
