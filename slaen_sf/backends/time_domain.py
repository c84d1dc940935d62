"""Lowers a `TDMProgram`: one time bin like any Program, and the others as copies of it on other wires.

Strawberry Fields' own unrolling is slow, drops `.H`, `select` and `dark_counts`, and takes no expressions.
"""

import copy
from collections.abc import Iterable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import sympy

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.backends.expressions import Slots, lambdified
from slaen_sf.backends.lowering import READING, Lowering
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import Batch, GateTable
from slaen_sf.jit import kernel

import strawberryfields as sf
from strawberryfields import ops


class Timing(NamedTuple):
    """All that a `TDMProgram` has beyond the commands of one bin."""

    registers: list[int]
    lists: list[Any]
    shift: Any
    unrolled_shots: int | None
    in_space: bool

    @classmethod
    def of(cls, program: sf.TDMProgram) -> Timing:
        parts = program.N, program.tdm_params, program.shift, program._unrolled_shots
        return cls(*copy.deepcopy(parts), program.space_unrolled_circuit is not None)

    def applied_to(self, one_bin: sf.Program) -> sf.TDMProgram:
        program = sf.TDMProgram(list(self.registers), one_bin.name)
        program.context(*copy.deepcopy(self.lists), shift=self.shift)
        program.free_params |= one_bin.free_params
        program.reg_refs, program.circuit = one_bin.reg_refs, one_bin.circuit
        # What leaving the context does, which is global.
        program._timebins, program._spatial_modes = len(self.lists[0]), len(self.registers)
        program.rolled_circuit = program.circuit.copy()
        if self.unrolled_shots:
            (program.space_unroll if self.in_space else program.unroll)(self.unrolled_shots)
        return program


def bin_commands(program: sf.TDMProgram) -> list[Any] | None:
    """The commands of one time bin. None if it was unrolled and then changed, as by a compiler."""
    if not program.timebins:
        raise ValueError("a TDMProgram needs time bins: add its gates inside `with program.context(lists)`")
    if not program.is_unrolled:
        return program.circuit
    unrolled = program.unrolled_circuit or program.space_unrolled_circuit or []
    return program.rolled_circuit if program.circuit == unrolled and program.target is None else None


def free_names(program: sf.Program) -> list[str]:
    """Its free parameters, without those that stand for a list of values in time."""
    in_time = program.parameters if isinstance(program, sf.TDMProgram) and program.timebins else ()
    return [name for name in program.free_params if name not in in_time]


def unroll(
    lowering: Lowering, program: sf.TDMProgram, commands: Iterable[Any], repeats: int, in_space: bool
) -> None:
    """Ends `lowering`, which has no gates yet, with the program's bins `repeats` times over.

    Each reading keeps the mode that the rolled program names. `in_space`, every pulse has a mode of its own.
    """
    in_time = {name: checks.finite(f"the list {name}", values) for name, values in program.parameters.items()}
    one, width = Lowering([*lowering.slots.parameters, *in_time], lowering.value_of), program.concurr_modes
    commands = list(commands)
    used = np.array(sorted({ref.ind for command in commands for ref in command.reg}), np.intp)
    one.rows(used.tolist())
    for command in commands:
        if isinstance(command.op, ops.MetaOperation):
            raise ValueError("a TDMProgram cannot make or delete modes")
        one.add(command)
    bins, n_gates = program.timebins * repeats, len(one.gates)
    limits.enforce(
        "the number of gates in time",
        bins * max(n_gates, len(used)),
        limits.MAX_OUTCOMES // 4,
        "ask for fewer shots",
    )

    current = np.full(bins + width - 1 if in_space else width, -1)
    current[list(lowering.wires)] = list(lowering.wires.values())
    after, rows = (
        np.array([one.wires.get(mode, -1) for mode in used.tolist()]),
        np.empty((bins, one.n_rows), np.uint32),
    )
    lowering.n_rows = _wire(_modes(program, used, bins, in_space), after, current, lowering.n_rows, rows)
    lowering.wires = {mode: row for mode, row in enumerate(current.tolist()) if row >= 0}

    table, readings = _for_each_bin(one, lowering, in_time, program.timebins), np.array(one.readings, READING)
    table, readings = _tiled(table, repeats), _tiled(readings[None], bins)
    for array, field in (table, "u"), (table, "v"), (readings, "row"):
        array[field] = rows[:, array[field][0]]
    readings["gates"] += n_gates * np.arange(bins)[:, None]
    lowering.gates = table.ravel()
    lowering.readings = (
        readings.ravel()
        if not lowering.readings
        else np.concatenate([np.array(lowering.readings, READING), readings.ravel()])
    )
    lowering.feeds_forward = one.feeds_forward
    lowering.feeds = [
        feed._replace(
            gate=feed.gate + t * n_gates,
            rows={name: int(rows[t, row]) for name, row in feed.rows.items()},
            constants={name: values[t % len(values)] for name, values in in_time.items()},
        )
        for t in (range(bins) if one.feeds else ())
        for feed in one.feeds
    ]


def _tiled(records: np.ndarray, times: int) -> np.ndarray:
    """NumPy copies records field by field, and bytes much faster."""
    return np.tile(records.view(np.uint8), (times, 1)).view(records.dtype)


def _modes(program: sf.TDMProgram, used: Indices, bins: int, in_space: bool) -> Indices:
    """(bins, used): the mode that stands at each position of the register."""
    times = np.arange(bins)[:, None]
    if program.shift != "default" and not isinstance(program.shift, Integral):
        raise ValueError(f"shift must be 'default' or a whole number, got {checks.shown(program.shift)}")
    if in_space:
        if program.shift not in ("default", 1):
            raise ValueError(f"unrolling in space shifts by one mode, and would ignore shift={program.shift}")
        return used + times
    if program.shift != "default":
        return (used + times * program.shift) % program.concurr_modes
    sizes = np.array(program.N)
    first, size = np.repeat(sizes.cumsum() - sizes, sizes)[used], np.repeat(sizes, sizes)[used]
    return first + (used - first + times) % size


def _for_each_bin(one: Lowering, lowering: Lowering, in_time: dict[str, Floats], bins: int) -> np.ndarray:
    """(bins, gates), with each bin's values, and with slots of `lowering` for what is still free."""
    template = one.table()
    table = _tiled(template.gates[None], bins)
    for g, (kind, _, _, slot, factor, offset) in enumerate(template.gates.tolist()):
        if slot < len(lowering.slots.parameters):
            continue
        column, label = table[:, g], template.labels[slot]
        slots, slopes, values = (
            (-1, 0.0, in_time[label]) if isinstance(label, str) else _affine(label, lowering.slots, in_time)
        )
        column["slot"], column["factor"], column["offset"] = slots, factor * slopes, offset + factor * values
        if (wrong := (column["slot"] < 0) & gates.unphysical(kind, column["offset"])).any():
            found = np.broadcast_to(values, bins)[wrong][:1]
            alone = GateTable(template.n_rows, template.labels, template.gates[g : g + 1])
            raise alone.refusal(Batch(found.repeat(slot + 1), np.full(slot + 1, -1), np.zeros((1, 0))))
    return table


def _affine(expression: Any, slots: Slots, in_time: dict[str, Floats]) -> tuple[Any, Any, Any]:
    """As `slots.affine`, for all bins. It is quick for `a + b * rest`, where only a and b change in time."""

    def each_bin(part: Any) -> Floats:
        names, evaluate = lambdified(part)
        with np.errstate(all="ignore"):
            found = np.real_if_close(evaluate(*(in_time[name] for name in names)))
        return checks.finite(str(part).replace("{", "").replace("}", ""), found)

    timed = [symbol for symbol in expression.free_symbols if symbol.name in in_time]
    if not (free := expression.free_symbols.difference(timed)):
        return -1, 0.0, each_bin(expression)
    added, rest = expression.as_independent(*free, as_Add=True)
    scale, rest = rest.as_independent(*free, as_Add=False)
    if not rest.has(*timed):
        slot, slope, constant = slots.affine(rest)
        return slot, each_bin(scale) * slope, each_bin(added) + each_bin(scale) * constant
    found = []
    for values in zip(*(in_time[symbol.name] for symbol in timed), strict=True):
        now = expression.xreplace(dict(zip(timed, map(sympy.Float, values), strict=True)))
        found.append(slots.affine(now) if now.free_symbols else (-1, 0.0, float(now)))
    places, slopes, constants = map(np.array, zip(*found, strict=True))
    return places, slopes, constants


@kernel
def _wire(modes: Indices, after: Indices, current: Indices, n_rows: int, rows: np.ndarray) -> int:
    """Fills `rows` with where each bin puts each row of the first, and returns how many there are in all.

    `current` has the row of each mode's x, or -1. `after` has the same for the end of the one bin.
    """
    for t in range(len(modes)):
        for wire in range(rows.shape[1] // 2):
            row = current[modes[t, wire]] if wire < len(after) else -1
            if row < 0:
                row, n_rows = n_rows, n_rows + 2
            rows[t, 2 * wire], rows[t, 2 * wire + 1] = row, row + 1
        for wire in range(len(after)):
            current[modes[t, wire]] = -1 if after[wire] < 0 else np.intp(rows[t, after[wire]])
    return n_rows
