"""A private copy of a Program, from which new ones are made."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import sympy

from slaen_sf.arrays import Array, is_tensor, join
from slaen_sf.compiler.expressions import Expressions, Slots
from slaen_sf.compiler.programs import converted, fed_from, mapped, placed, program_of
from slaen_sf.compiler.time_bins import Timing, bin_commands, free_names

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import FreeParameter


class Template:
    """Makes Programs that do to the light what `program` does now, whatever becomes of it or of `sf.hbar`."""

    def __init__(self, program: sf.Program) -> None:
        self._name = program.name
        self._hbar = sf.hbar
        self._symbols = {name: program.free_params[name] for name in free_names(program)}
        one_bin = bin_commands(program)
        self._timing = None if one_bin is None else Timing.of(program)
        self._n_modes = len(program.init_reg_refs) if one_bin is None else program.concurr_modes
        commands = map(placed, program.circuit if one_bin is None else one_bin)
        self._commands = [(fed_from(program, operation), modes) for operation, modes in commands]
        deleted_by_parent = [mode for mode, ref in program.init_reg_refs.items() if not ref.active]
        if deleted_by_parent:
            self._commands.insert(0, (ops.Del, deleted_by_parent))

    def symbolic(self) -> sf.Program:
        """A Program with the free parameters."""
        return self._program(lambda argument: argument, self._symbols)

    def numeric(self, values: Array) -> sf.Program:
        """A Program for one value of each parameter. They may be tensors, for the `tf` backend."""
        slots, affine, expressions = self._arguments
        if len(expressions):
            values = join([values, expressions(values[:, None])[:, 0]])
        by_slot = values if is_tensor(values) else values.tolist()

        def value_of(argument: Any) -> Any:
            if not isinstance(argument, sympy.Basic):
                return argument
            if argument in affine:
                slot, factor, offset = affine[argument]
                return factor * by_slot[slot] + offset
            # It is a number, or it also holds an outcome or a list in time, which stay symbols.
            known = {
                symbol: sympy.Float(by_slot[slots.parameters[symbol.name]])
                for symbol in argument.atoms(FreeParameter)
                if symbol.name in slots.parameters
            }
            rest = argument.xreplace(known)
            return rest if rest.free_symbols else float(rest)

        return self._program(value_of, {})

    @cached_property
    def _arguments(self) -> tuple[Slots, dict[Any, tuple[int, float, float]], Expressions]:
        """The slots, `slots.affine` of each argument that holds only free parameters, and the expressions."""
        slots = Slots(self._symbols)
        affine = {}

        def note(argument: Any) -> Any:
            symbols = argument.free_symbols if isinstance(argument, sympy.Basic) else ()
            if symbols and all(isinstance(s, FreeParameter) and s.name in self._symbols for s in symbols):
                affine[argument] = slots.affine(argument)
            return argument

        for operation, _ in self._commands:
            mapped(operation, note)
        return slots, affine, Expressions(slots)

    def _program(self, value_of: Callable[[Any], Any], symbols: dict[str, Any]) -> sf.Program:
        commands = [(mapped(operation, value_of), modes) for operation, modes in self._commands]
        if sf.hbar != self._hbar:
            commands = list(converted(commands, self._hbar, sf.hbar))
        program = program_of(self._n_modes, commands, self._name, symbols)
        return self._timing.applied_to(program) if self._timing else program
