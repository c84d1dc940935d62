"""A private copy of a Program, from which new ones are made."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import sympy

from slaen_sf.arrays import Array, is_tensor, join
from slaen_sf.compiler.expressions import Expressions, Slots
from slaen_sf.compiler.programs import commands_of, converted, fed_from, mapped, program_of
from slaen_sf.compiler.time_bins import Timing, bin_commands, free_names

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import FreeParameter


class Template:
    def __init__(self, program: sf.Program) -> None:
        self._n_modes, self._name, self._hbar = len(program.init_reg_refs), program.name, sf.hbar
        self._symbols = {name: program.free_params[name] for name in free_names(program)}
        commands, self._in_time = program.circuit, None
        if (one_bin := bin_commands(program)) is not None:
            commands, self._in_time = one_bin, Timing.of(program)
            self._n_modes = program.concurr_modes
        self._commands = [(fed_from(program, operation), modes) for operation, modes in commands_of(commands)]
        if gone := [mode for mode, ref in program.init_reg_refs.items() if not ref.active]:  # by its parent
            self._commands.insert(0, (ops.Del, gone))

    def symbolic(self) -> sf.Program:
        return self._program(lambda value: value, self._symbols)

    def numeric(self, values: Array) -> sf.Program:
        """For one value of each parameter. They may be tensors, for the `tf` backend."""
        affine, expressions = self._arguments
        if len(expressions):
            values = join([values, expressions(values[:, None])[:, 0]])
        slots = values if is_tensor(values) else values.tolist()

        def value_of(argument: Any) -> Any:
            if not isinstance(argument, sympy.Basic):
                return argument
            if argument not in affine:  # a number, or it waits for an outcome or a time bin
                names = {s: self._slots.get(s.name) for s in argument.atoms(FreeParameter)}
                rest = argument.xreplace(
                    {s: sympy.Float(slots[n]) for s, n in names.items() if n is not None}
                )
                return rest if rest.free_symbols else float(rest)
            slot, factor, offset = affine[argument]
            return factor * slots[slot] + offset

        return self._program(value_of, {})

    @cached_property
    def _slots(self) -> dict[str, int]:
        return {name: slot for slot, name in enumerate(self._symbols)}

    @cached_property
    def _arguments(self) -> tuple[dict[Any, tuple[int, float, float]], Expressions]:
        slots, affine = Slots(self._symbols), {}

        def note(argument: Any) -> Any:
            symbols = argument.free_symbols if isinstance(argument, sympy.Basic) else ()
            if symbols and all(isinstance(s, FreeParameter) and s.name in self._symbols for s in symbols):
                affine[argument] = slots.affine(argument)
            return argument

        for operation, _ in self._commands:
            mapped(operation, note)
        return affine, Expressions(slots)

    def _program(self, value_of: Callable[[Any], Any], symbols: dict[str, Any]) -> sf.Program:
        commands = [(mapped(operation, value_of), modes) for operation, modes in self._commands]
        if sf.hbar != self._hbar:
            commands = list(converted(commands, self._hbar, sf.hbar))
        program = program_of(self._n_modes, commands, self._name, symbols)
        return self._in_time.applied_to(program) if self._in_time else program
