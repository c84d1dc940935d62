"""What a `TDMProgram` has beyond a Program: one time bin's commands, repeated on a register that shifts."""

import copy
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from slaen_sf import checks
from slaen_sf.arrays import Indices

import strawberryfields as sf


class Timing(NamedTuple):
    """All of a `TDMProgram` but the commands of one bin."""

    registers: list[int]
    """The number of concurrent modes in each band."""
    lists: list[Any]
    """The values of each parameter in time, one for each bin."""
    shift: Any
    unrolled_shots: int | None
    in_space: bool
    """Whether it is unrolled so that every pulse has a mode of its own."""

    @classmethod
    def of(cls, program: sf.TDMProgram) -> Self:
        return cls(
            list(program.N),
            copy.deepcopy(program.tdm_params),
            program.shift,
            program._unrolled_shots,
            is_unrolled_in_space(program),
        )

    def applied_to(self, one_bin: sf.Program) -> sf.TDMProgram:
        """The `TDMProgram` that runs the commands of `one_bin` with this timing."""
        program = sf.TDMProgram(list(self.registers), one_bin.name)
        program.context(*copy.deepcopy(self.lists), shift=self.shift)
        program.free_params |= one_bin.free_params
        program.reg_refs = one_bin.reg_refs
        program.circuit = one_bin.circuit
        # Leaving the context would set these three, but entering it is global.
        program._timebins = len(self.lists[0])
        program._spatial_modes = len(self.registers)
        program.rolled_circuit = program.circuit.copy()
        if self.unrolled_shots:
            unroll = program.space_unroll if self.in_space else program.unroll
            unroll(self.unrolled_shots)
        return program


def is_unrolled_in_space(program: sf.TDMProgram) -> bool:
    return program.space_unrolled_circuit is not None


def unrolled_shots(program: sf.TDMProgram) -> int:
    """The number of shots that it was unrolled for, or 1."""
    return program._unrolled_shots or 1


def bin_commands(program: sf.Program) -> list[Any] | None:
    """The commands of one time bin.

    None for a plain Program, and for a `TDMProgram` that was unrolled and then changed, as by a compiler.
    """
    if not isinstance(program, sf.TDMProgram):
        return None
    if not program.timebins:
        raise ValueError("a TDMProgram needs time bins: add its gates inside `with program.context(lists)`")
    if not program.is_unrolled:
        return program.circuit
    unrolled = program.unrolled_circuit or program.space_unrolled_circuit or []
    return program.rolled_circuit if program.circuit == unrolled and program.target is None else None


def free_names(program: sf.Program) -> list[str]:
    """A Program's free parameters, without those that stand for a list of values in time."""
    in_time = program.parameters if isinstance(program, sf.TDMProgram) and program.timebins else ()
    return [name for name in program.free_params if name not in in_time]


def modes_in_time(program: sf.TDMProgram, positions: Indices, bins: int, in_space: bool) -> Indices:
    """(bins, positions): the mode that stands at each of these positions of the register in each bin."""
    times = np.arange(bins)[:, None]
    if program.shift != "default" and not isinstance(program.shift, Integral):
        raise ValueError(f"shift must be 'default' or a whole number, got {checks.shown(program.shift)}")
    if in_space:
        if program.shift not in ("default", 1):
            raise ValueError(f"unrolling in space shifts by one mode, and would ignore shift={program.shift}")
        return positions + times
    if program.shift != "default":
        return (positions + times * program.shift) % program.concurr_modes
    # By default each band of the register turns on its own, by one mode in each bin.
    sizes = np.array(program.N)
    band_start = np.repeat(sizes.cumsum() - sizes, sizes)[positions]
    band_size = np.repeat(sizes, sizes)[positions]
    return band_start + (positions - band_start + times) % band_size
