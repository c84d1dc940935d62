"""A private copy of a Program, from which new ones are made."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from slaen_sf.arrays import Array, is_tensor, join
from slaen_sf.backends.expressions import Expressions, Slots
from slaen_sf.backends.operations import unit
from slaen_sf.backends.portable import program_of, with_arguments

import strawberryfields as sf
from strawberryfields import ops

_IN_UNITS_OF_HBAR = {ops.Xgate: 0, ops.Zgate: 0, ops.Gaussian: 1}
"""Which argument of these operations means more or less light if `sf.hbar` changes."""


class Template:
    def __init__(self, program: sf.Program) -> None:
        self._n_modes, self._name, self._unit = program.init_num_subsystems, program.name, unit()
        self._symbols = dict(program.free_params)
        self._commands = [
            (_mapped(command.op, lambda value: value), [ref.ind for ref in command.reg])
            for command in program.circuit
        ]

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
            if argument not in affine:
                return float(argument)
            slot, factor, offset = affine[argument]
            return factor * slots[slot] + offset

        return self._program(value_of, {})

    @cached_property
    def _arguments(self) -> tuple[dict[Any, tuple[int, float, float]], Expressions]:
        slots, affine = Slots(self._symbols), {}

        def note(argument: Any) -> Any:
            if isinstance(argument, sympy.Basic) and argument.free_symbols:
                affine[argument] = slots.affine(argument)
            return argument

        for operation, _ in self._commands:
            _mapped(operation, note)
        return affine, Expressions(slots)

    def _program(self, value_of: Callable[[Any], Any], symbols: dict[str, Any]) -> sf.Program:
        commands = [(_mapped(operation, value_of), modes) for operation, modes in self._commands]
        for operation, _ in commands if unit() != self._unit else ():
            if (place := _IN_UNITS_OF_HBAR.get(type(operation))) is not None:
                operation.p[place] = operation.p[place] * unit() / self._unit
                vars(operation).update(vars(with_arguments(operation, operation.p)))
        return program_of(self._n_modes, commands, self._name, symbols)


def _mapped(operation: Any, function: Callable[[Any], Any]) -> Any:
    """A copy, with `function` applied to each argument, and to each entry of an array of symbols."""

    def apply(value: Any) -> Any:
        if not isinstance(value, np.ndarray):
            return function(value)
        return (
            np.reshape([function(entry) for entry in value.flat], value.shape)
            if value.dtype == object
            else value.copy()
        )

    return with_arguments(operation, [apply(value) for value in operation.p])
