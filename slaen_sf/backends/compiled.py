"""The fast engine: compiles a Program to a tape once, then runs whole batches through it."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from slaen_sf import limits
from slaen_sf.arrays import Floats
from slaen_sf.backends.errors import BackendError
from slaen_sf.backends.lowering import Primitive, lower
from slaen_sf.circuits.builder import Dial, dial_of
from slaen_sf.gaussian import gates, sampling
from slaen_sf.gaussian.sweep import sweep
from slaen_sf.gaussian.tape import DATA, Tape

import strawberryfields as sf
from strawberryfields import ops

_REMEDY = "Pass backend=sf.Engine(sl.FastGaussian()), which runs each Program as it stands."
_UNDIALLED = Dial("", 0, 0.0)


def compile_program(program: sf.Program) -> Tape:
    primitives: list[Primitive] = []
    marks: list[Dial] = []
    detectors: set[int] = set()
    for command in program.circuit:
        operation, modes = command.op, [ref.ind for ref in command.reg]
        if not detectors.isdisjoint(modes) or operation.measurement_deps:
            raise BackendError(f"the fast engine cannot run {operation} after a measurement. {_REMEDY}")
        if isinstance(operation, ops.MeasureHomodyne) and operation.select is None:
            detectors.update(modes)
            lowered = list(lower(ops.Rgate(-operation.p[0]), command.reg)) if operation.p[0] else []
        else:
            lowered = list(lower(operation, command.reg))
        primitives += lowered
        marks += [dial_of(operation) or _UNDIALLED] * len(lowered)

    followers = defaultdict(list)
    for gate, mark in enumerate(marks):
        followers[mark.name].append(gate)
    kinds = np.array([gate.kind for gate in primitives], np.intp)
    return Tape(
        n_modes=program.init_num_subsystems,
        kinds=kinds,
        modes=np.array([(gate.modes[0], gate.modes[-1]) for gate in primitives], np.intp).reshape(-1, 2),
        values=np.array([gate.value for gate in primitives], float),
        options=np.array([gate.option for gate in primitives], float),
        dials=defaultdict(lambda: np.zeros(0, np.intp), {k: np.array(v) for k, v in followers.items() if k}),
        entries=np.array([mark.entry for mark in marks], np.intp),
        factors=np.array([mark.factor for mark in marks], float),
        data_columns=np.array([mark.entry if mark.name == DATA else -1 for mark in marks], np.intp),
        linear=bool(np.all(kinds[followers[DATA]] == gates.DISPLACE)),
        detectors=np.array(sorted(detectors), np.intp),
    )


def check_follows_dials(tape: Tape, other: sf.Program, dials: Mapping[str, Floats]) -> None:
    """Refuse a tape that, turned to `dials`, is not the Program built for them."""
    expected, values = compile_program(other), tape.values.copy()
    for name, followers in tape.dials.items():
        values[followers] = tape.factors[followers] * dials[name][tape.entries[followers]]
    pairs = (values, expected.values), (tape.options, expected.options), (tape.modes, expected.modes)
    if not all(np.array_equal(ours, theirs) for ours, theirs in pairs):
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
