"""Numeric Programs, and their rewriting around what other engines get silently wrong."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sympy

import strawberryfields as sf
from strawberryfields import ops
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
