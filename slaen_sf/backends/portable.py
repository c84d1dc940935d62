"""Numeric Programs, and their rewriting around what other engines get silently wrong."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import sympy

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import MeasuredParameter, par_regref_deps
from strawberryfields.program_utils import Command

_DECOMPOSED = (
    ops.Fouriergate, ops.MZgate, ops.sMZgate, ops.Interferometer, ops.GaussianTransform, ops.GraphEmbed,
    ops.BipartiteGraphEmbed,
)  # fmt: skip
"""Some engines lack these, and others get them wrong in reverse, at a zero angle or as a triangular mesh."""


def program_of(
    n_modes: int,
    commands: Iterable[tuple[Any, Sequence[int]]],
    name: str | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> sf.Program:
    """From operations and their modes. It needs no Program context, which is global."""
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


def with_arguments(operation: Any, arguments: list[Any]) -> Any:
    changed = object.__new__(type(operation))
    vars(changed).update(vars(operation), p=arguments)
    if isinstance(changed, ops.Gaussian):
        changed.x_disp, changed.p_disp = arguments[1][: changed.ns], arguments[1][changed.ns :]
    return changed


def mapped(operation: Any, function: Callable[[Any], Any]) -> Any:
    """A copy, with `function` applied to each argument, and to each entry of an array of symbols."""

    def apply(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return function(value)
        if value.dtype != object:
            return value.copy()
        entries = np.reshape([function(entry) for entry in value.flat], value.shape)
        if entries.dtype != object or any(getattr(entry, "free_symbols", ()) for entry in entries.flat):
            return entries
        return np.real_if_close(entries.astype(complex))

    changed = with_arguments(operation, [apply(value) for value in operation.p])
    if operation.measurement_deps:
        changed._measurement_deps = set().union(*map(par_regref_deps, changed.p))
    return changed


class _OwnOutcome(MeasuredParameter):
    """`q.par` for one Program alone. The stock symbol follows whichever Program used it last."""

    def __new__(cls, regref: Any) -> Any:
        symbol = sympy.Symbol.__xnew__(cls, f"q{regref.ind}")
        symbol.regref = regref
        return symbol

    def __init__(self, regref: Any) -> None:
        """The mode may have been deleted since."""

    def _hashable_content(self) -> tuple[Any, ...]:
        return *super()._hashable_content(), id(self.regref)

    def __getnewargs_ex__(self) -> Any:
        return (self.regref,), {}


def fed_from(program: sf.Program, operation: Any) -> Any:
    """A copy that takes its outcomes from `program`. Unlike the original, it can be pickled."""

    def own(value: Any) -> Any:
        symbols = value.atoms(MeasuredParameter) if isinstance(value, sympy.Basic) else ()
        changes = {symbol: _OwnOutcome(program.reg_refs[int(symbol.name[1:])]) for symbol in symbols}
        return value.xreplace(changes) if changes else value

    return mapped(operation, own if operation.measurement_deps else lambda value: value)


def portable(program: sf.Program) -> sf.Program:
    """The same circuit in plain gates, without `.H` or thermal loss. Baths come as further modes."""
    commands: list[tuple[Any, list[int]]] = []
    baths = len(program.reg_refs)

    def add(command: Command) -> None:
        nonlocal baths
        operation, modes = command.op, [ref.ind for ref in command.reg]
        inverted = getattr(operation, "dagger", False)
        if isinstance(operation, ops.ThermalLossChannel):
            maths: Any = sympy if isinstance(kept := operation.p[0], sympy.Basic) else math
            angle = maths.atan2(maths.sqrt(1 - kept), maths.sqrt(kept))
            commands.extend([(ops.Thermal(operation.p[1]), [baths]), (ops.BSgate(angle), [*modes, baths])])
            baths += 1
        elif isinstance(operation, _DECOMPOSED):
            for part in operation.decompose(command.reg, mesh="rectangular"):
                add(part)
        elif inverted and not isinstance(operation, ops.Ggate):
            commands.append((with_arguments(operation.H, [-operation.p[0], *operation.p[1:]]), modes))
        else:
            commands.append((operation, modes))

    for command in program.circuit:
        add(command)
    if baths == len(program.reg_refs):
        return program_of(program.init_num_subsystems, commands, program.name, program.free_params)
    kept = [command for command in commands if not isinstance(command[0], ops.MetaOperation)]
    return program_of(baths, kept, program.name, program.free_params)
