"""The fast engine: compiles a Program to a tape once, then runs whole batches through it."""

from collections.abc import Mapping

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import lower
from slaen_sf.circuits.builder import dial_of
from slaen_sf.gaussian import gates, sampling
from slaen_sf.gaussian.sweep import sweep
from slaen_sf.gaussian.tape import DATA, GATE, Tape

import strawberryfields as sf
from strawberryfields import ops

_REMEDY = "Pass backend=sf.Engine(sl.FastGaussian()), which runs each Program as it stands."


def compile_program(program: sf.Program, dials: Mapping[str, Floats]) -> Tape:
    """`dials` are those that the Program was built with, apart from the data."""
    ends = np.cumsum([1, *map(len, dials.values())]).tolist()
    slots = {name: slice(start, end) for name, start, end in zip(dials, ends, ends[1:], strict=False)}
    rows, detectors = [], set[int]()
    for command in program.circuit:
        operation, modes = command.op, [ref.ind for ref in command.reg]
        if not detectors.isdisjoint(modes) or operation.measurement_deps:
            raise BackendError(f"the fast engine cannot run {operation} after a measurement. {_REMEDY}")
        if isinstance(operation, ops.MeasureHomodyne) and operation.select is None:
            detectors.update(modes)
            if not operation.p[0]:
                continue
            operation = ops.Rgate(-operation.p[0])
        dial = dial_of(operation)
        for kind, (first, *rest), value, option in lower(operation, command.reg):
            if dial is None:
                slot, column, factor = 0, -1, value
            elif dial.name == DATA:
                slot, column, factor = 0, dial.entry, dial.factor
            else:
                slot, column, factor = slots[dial.name].start + dial.entry, -1, dial.factor
            rows.append((kind, first, rest[0] if rest else first, slot, column, factor, option))
    circuit = np.array(rows, GATE)
    linear = bool(np.all(circuit["kind"][circuit["column"] >= 0] == gates.DISPLACE))
    settings = np.concatenate([[1.0], *dials.values()])
    return Tape(
        program.init_num_subsystems, circuit, np.array(sorted(detectors), np.intp), settings, slots, linear
    )


def check_follows_dials(tape: Tape, other: sf.Program, dials: Mapping[str, Floats], data: Floats) -> None:
    """Refuse a tape that, turned to `dials` and `data`, is not the Program built for them."""
    for command in other.circuit:
        vars(command.op).pop("dial", None)
    turned, expected = tape.gates.copy(), compile_program(other, {}).gates
    turned["factor"] *= np.where(
        turned["column"] < 0, tape.turned(dials)[turned["slot"]], data[turned["column"]]
    )
    turned["slot"], turned["column"] = 0, -1
    if not np.array_equal(turned, expected):
        raise BackendError(f"a gate added to the Program depends on the weights or the data. {_REMEDY}")


def run_tape(
    tape: Tape,
    dials: Mapping[str, Floats],
    data: Floats,
    gain: Floats,
    angles: Floats | None,
    rng: np.random.Generator,
) -> Floats:
    """One shot of `gain @ outcomes` per row of `data`, with all detectors turned by that row's angle."""
    if angles is None and tape.linear:
        return sampling.draw(sweep(tape, dials, data, gain), rng)
    outcomes = np.empty((len(data), len(gain)))
    for rows in limits.chunks(len(data), len(gain) ** (1 if tape.linear else 2)):
        drawn = sampling.draw(sweep(tape, dials, data[rows], gain, both=angles is not None), rng)
        outcomes[rows] = drawn if angles is None else sampling.at_angles(drawn, angles[rows])
    return outcomes
