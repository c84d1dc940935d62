"""The table of a `TDMProgram`: that of one time bin, and copies of it on other wires for the other bins.

Strawberry Fields' own unrolling is slow, drops `.H`, `select` and `dark_counts`, and takes no expressions.
"""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import sympy

from slaen_sf import checks, limits
from slaen_sf.arrays import Floats, Indices
from slaen_sf.compiler import instructions
from slaen_sf.compiler.expressions import Slots, lambdified
from slaen_sf.compiler.gaussian.builder import READOUT, TableBuilder
from slaen_sf.compiler.programs import commands_of
from slaen_sf.compiler.time_bins import modes_in_time
from slaen_sf.gaussian import gates
from slaen_sf.gaussian.table import CONSTANT, GateTable, plain_text
from slaen_sf.jit import kernel

import strawberryfields as sf
from strawberryfields import ops

_NO_WIRE = -1
_MOST_GATES = limits.MAX_OUTCOMES // 4
"""A gate takes the memory of four outcomes."""


def unroll(
    builder: TableBuilder,
    program: sf.TDMProgram,
    commands: Iterable[Any],
    repeats: int,
    in_space: bool,
    value_of: Callable[[Any], Any] | None = None,
) -> None:
    """Gives `builder`, which has no gates yet and takes none later, the program's bins `repeats` times over.

    Each readout keeps the mode that the rolled program names.

    Args:
        commands: those of one bin.
        in_space: whether every pulse has a mode of its own.
        value_of: as for `instructions.read`.
    """
    lists = {name: checks.finite(f"the list {name}", values) for name, values in program.parameters.items()}
    placed = commands_of(commands)
    if any(isinstance(operation, ops.MetaOperation) for operation, _ in placed):
        raise ValueError("a TDMProgram cannot make or delete modes")
    used = sorted({mode for _, modes in placed for mode in modes})
    names = [*builder.slots.parameters, *lists]
    one_bin = TableBuilder(names)
    one_bin.rows(used)  # so that these modes come in on its first wires
    for instruction in instructions.read(placed, names, value_of):
        one_bin.add(instruction)

    bins = program.timebins * repeats
    n_gates = len(one_bin.gates)
    limits.enforce(
        "the number of gates in time", bins * max(n_gates, len(used)), _MOST_GATES, "ask for fewer shots"
    )
    rows = _connect_bins(builder, one_bin, program, used, bins, in_space)

    table = _tiled(_gates_of_each_bin(one_bin.table(), builder.slots, lists, program.timebins), repeats)
    for field in "u", "v":
        table[field] = rows[:, table[field][0]]
    builder.gates = table.ravel()

    readouts = _tiled(np.array(one_bin.readouts, READOUT)[None], bins)
    readouts["row"] = rows[:, readouts["row"][0]]
    readouts["position"] += n_gates * np.arange(bins)[:, None]
    earlier = np.array(builder.readouts, READOUT)
    builder.readouts = np.concatenate([earlier, readouts.ravel()]) if len(earlier) else readouts.ravel()

    builder.fed_forward = one_bin.fed_forward
    for time in range(bins) if one_bin.feed_forward else ():
        now = {name: values[time % len(values)] for name, values in lists.items()}
        builder.feed_forward += [
            fed._replace(gate=fed.gate + time * n_gates, rows=rows[time, fed.rows].tolist(), values=now)
            for fed in one_bin.feed_forward
        ]


def _connect_bins(
    builder: TableBuilder,
    one_bin: TableBuilder,
    program: sf.TDMProgram,
    used: list[int],
    bins: int,
    in_space: bool,
) -> np.ndarray:
    """(bins, rows of one bin): the rows of `builder` that each bin acts on. It adds the wires they need."""
    x_rows = np.full(program.concurr_modes + (bins - 1 if in_space else 0), _NO_WIRE)
    x_rows[list(builder.x_rows)] = list(builder.x_rows.values())
    leaving = np.array([one_bin.x_rows.get(mode, _NO_WIRE) for mode in used])
    modes = modes_in_time(program, np.array(used, np.intp), bins, in_space)
    rows = np.empty((bins, one_bin.n_rows), np.uint32)
    builder.n_rows = _fill_rows(modes, leaving, x_rows, builder.n_rows, rows)
    builder.x_rows = {mode: row for mode, row in enumerate(x_rows.tolist()) if row != _NO_WIRE}
    return rows


@kernel
def _fill_rows(modes: Indices, leaving: Indices, x_rows: Indices, n_rows: int, rows: np.ndarray) -> int:
    """Fills in the `rows` of `_connect_bins`, and returns how many there are then in all.

    Args:
        modes: (bins, used): the mode that comes in on each of a bin's first wires.
        leaving: for each of those, the bin's own row on which its x leaves.
        x_rows: each mode's row in the whole table. It is kept up to date.
    """
    for time in range(len(modes)):
        for wire in range(rows.shape[1] // 2):
            row = x_rows[modes[time, wire]] if wire < len(leaving) else _NO_WIRE
            if row == _NO_WIRE:
                row = n_rows
                n_rows += 2
            rows[time, 2 * wire] = row
            rows[time, 2 * wire + 1] = row + 1
        for wire in range(len(leaving)):
            measured = leaving[wire] == _NO_WIRE
            x_rows[modes[time, wire]] = _NO_WIRE if measured else np.intp(rows[time, leaving[wire]])
    return n_rows


def _tiled(records: np.ndarray, times: int) -> np.ndarray:
    """`np.tile` along the first axis. NumPy copies records field by field, and bytes much faster."""
    return np.tile(records.view(np.uint8), (times, 1)).view(records.dtype)


def _gates_of_each_bin(one_bin: GateTable, slots: Slots, lists: dict[str, Floats], bins: int) -> np.ndarray:
    """(bins, gates), with each bin's values from the lists, and with `slots` for what is still free."""
    table = _tiled(one_bin.gates[None], bins)
    for gate, (kind, _, _, slot, factor, offset) in enumerate(one_bin.gates.tolist()):
        if slot < len(slots.parameters):  # a constant or a free parameter, which is the same in every bin
            continue
        label = one_bin.labels[slot]
        in_time = (CONSTANT, 0.0, lists[label]) if isinstance(label, str) else _affine(label, slots, lists)
        new_slots, slopes, values = in_time
        column = table[:, gate]
        column["slot"] = new_slots
        column["factor"] = factor * slopes
        column["offset"] = offset + factor * values
        wrong = (column["slot"] == CONSTANT) & gates.unphysical(kind, column["offset"])
        if wrong.any():
            raise one_bin.out_of_range(kind, slot, np.broadcast_to(values, bins)[wrong][0])
    return table


def _affine(expression: Any, slots: Slots, lists: dict[str, Floats]) -> tuple[Any, Any, Any]:
    """As `slots.affine`, for all bins. It is quick for `a + b * rest`, where only a and b change in time."""

    def in_each_bin(part: Any) -> Floats:
        names, evaluate = lambdified(part)
        with np.errstate(all="ignore"):
            found = np.real_if_close(evaluate(*(lists[name] for name in names)))
        return checks.finite(plain_text(part), found)

    timed = [symbol for symbol in expression.free_symbols if symbol.name in lists]
    free = expression.free_symbols.difference(timed)
    if not free:
        return CONSTANT, 0.0, in_each_bin(expression)
    added, rest = expression.as_independent(*free, as_Add=True)
    scale, rest = rest.as_independent(*free, as_Add=False)
    if not rest.has(*timed):
        slot, slope, constant = slots.affine(rest)
        return slot, in_each_bin(scale) * slope, in_each_bin(added) + in_each_bin(scale) * constant
    each_bin = []
    for values in zip(*(lists[symbol.name] for symbol in timed), strict=True):
        now = expression.xreplace(dict(zip(timed, map(sympy.Float, values), strict=True)))
        each_bin.append(slots.affine(now) if now.free_symbols else (CONSTANT, 0.0, float(now)))
    each_slot, slopes, constants = map(np.array, zip(*each_bin, strict=True))
    return each_slot, slopes, constants
