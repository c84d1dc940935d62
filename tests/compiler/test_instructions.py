import math
import pickle

import numpy as np
import pytest
from programs import program_of

from slaen_sf.compiler import instructions
from slaen_sf.compiler.gaussian.builder import TableBuilder
from slaen_sf.compiler.instructions import OutcomeKind, OutcomeSymbol
from slaen_sf.compiler.programs import commands_of
from slaen_sf.errors import BackendError
from slaen_sf.gaussian import gates

import strawberryfields as sf
from strawberryfields import ops


def read(program, **options):
    return list(instructions.read(commands_of(program.circuit), **options))


def test_any_operation_is_an_instruction_and_none_is_decomposed():
    def commands(k):
        cat = ops.Catstate(1.5, representation="real")
        return [(cat, 0), (ops.Fock(2), 1), (ops.Kgate(2 * k).H, 0), (ops.S2gate(0.3), 1, 0)]

    program = program_of(2, commands, names="k")
    cat, fock, kerr, twins = found = read(program)
    assert [instruction.operation for instruction in found] == [ops.Catstate, ops.Fock, ops.Kgate, ops.S2gate]
    assert (cat.arguments[0], fock.arguments, twins.modes) == (1.5, [2], [1, 0])
    assert (kerr.arguments, kerr.dagger) == ([2 * program.params("k")], True)
    assert [part.name for part in twins.decomposed()] == ["BSgate", "Sgate", "Sgate", "BSgate"]
    with pytest.raises(BackendError, match="Kgate"):
        TableBuilder(["k"]).add(kerr)


def test_only_parameters_that_are_not_free_get_their_values():
    program = program_of(1, lambda a, b: [(ops.Vgate(a + b), 0)], names="ab")
    [cubic] = read(program, free=["a"], value_of=lambda _: 0.5)
    assert cubic.real_arguments() == [program.params("a") + 0.5]


def test_outcomes_are_in_amplitude_units(hbar):
    program = sf.Program(4)
    with program.context as q:
        ops.MeasureHomodyne(0.2, select=3.0) | q[0]
        ops.MeasureX | q[1]
        ops.MeasureFock(dark_counts=[0.1]) | q[2]
        ops.Kgate(q[0].par + q[1].par * q[2].par) | q[3]
    selected, _, counter, kerr = read(program)
    unit = math.sqrt(2 * hbar)
    assert selected.outcomes == [(0, OutcomeKind.HOMODYNE, pytest.approx(3 / unit), 0)]
    assert (counter.outcomes[0].kind, counter.outcomes[0].dark_counts) == (OutcomeKind.COUNT, 0.1)
    [argument] = pickle.loads(pickle.dumps(kerr.arguments))
    assert kerr.fed_forward
    assert sorted(symbol.source for symbol in argument.free_symbols) == [(1, 0), (2, 0)]
    values = {OutcomeSymbol.of(1, 0): 0.5, OutcomeSymbol.of(2, 0): 4}
    assert float(argument.subs(values)) == pytest.approx(3 + 2 * unit)


def test_a_measured_mode_moves_to_a_fresh_wire_and_linear_feed_forward_is_a_gate():
    program = sf.Program(1)
    with program.context as q:
        ops.MeasureX | q[0]
        ops.Xgate(0.7 * q[0].par) | q[0]
    builder = TableBuilder()
    for instruction in read(program):
        builder.add(instruction)
    [(kind, u, v, _, _, slope)] = builder.table().gates.tolist()
    assert (kind, u, v, builder.feed_forward) == (gates.SHEAR, 0, 2, [])
    assert np.isclose(slope, 0.7)
