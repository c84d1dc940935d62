"""Time-domain programs, against Strawberry Fields' own unrolling."""

import tracemalloc

import numpy as np
import pytest
from helpers import assert_normal
from numpy.testing import assert_allclose
from programs import differences, program_of

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf

QUIET = {"warn_connected": False}


def run(program, **options):
    return sf.Engine(sl.FastGaussian(0)).run(program, **options)


def pairs(bins=2):
    """Entangled pairs of pulses, one after the other."""
    program = sf.TDMProgram(N=2)
    with program.context([np.pi / 4, 0] * (bins // 2), [0, np.pi / 2] * (bins // 2)) as (p, q):
        ops.Sgate(1.0) | q[1]
        ops.BSgate(p[0]) | (q[0], q[1])
        ops.Rgate(p[1]) | q[1]
        ops.MeasureX | q[0]
    return program


def loops(registers, shift="default", measured=True, brightness=0.3):
    program, lists = sf.TDMProgram(N=registers), np.random.default_rng(0).uniform(0, 1, (3, 7))
    with program.context(*lists.tolist(), shift=shift) as (p, q):
        ops.DisplacedSqueezed(brightness, p[0], 0.4) | q[-1]
        ops.BSgate(p[1], 0.3) | (q[1], q[-1])
        ops.LossChannel(p[2]) | q[1]
        ops.BSgate(p[0]) | (q[0], q[1])
        for mode in np.cumsum([0, *registers[:-1]]) if measured else ():
            ops.MeasureHomodyne(p[2]) | q[mode]
    return program


@pytest.mark.parametrize("unrolled", [False, True])
def test_shots_continue_one_stream(unrolled):
    program = pairs()
    if unrolled:
        program.unroll(shots=500)
    samples = run(program, **{} if unrolled else {"shots": 500}).samples
    assert (samples.shape, program.is_unrolled) == ((500, 1, 2), unrolled)
    first, second = samples[1:, 0].T
    assert_normal(first - second, 0, 2 * np.exp(-2))
    assert_normal(first + second, 0, 2 * np.exp(2))


@pytest.mark.parametrize(("registers", "shift"), [([4], "default"), ([2, 3], "default"), ([4], 1), ([5], 2)])
def test_the_wiring_is_that_of_strawberry_fields(registers, shift):
    flat = loops(registers, shift)
    flat.unroll()
    plain = program_of(sum(registers), *((c.op, *(ref.ind for ref in c.reg)) for c in flat.circuit))
    modes = [command.reg[0].ind for command in flat.circuit if isinstance(command.op, ops.Measurement)]
    place = np.argsort(np.argsort(modes, kind="stable")).reshape(7, -1).T.ravel()
    mean, covariance = sl.Circuit(plain).moments()
    circuit = sl.Circuit(loops(registers, shift))
    for ours in circuit, sl.Circuit(circuit.program({})):
        assert_allclose(ours.moments().mean, mean[place], atol=1e-12)
        assert_allclose(ours.moments().covariance, covariance[np.ix_(place, place)], atol=1e-12)


@pytest.mark.parametrize("registers", [[4], [2, 3]])
def test_samples_and_states_are_laid_out_as_on_stock(registers):
    ours, stock = (
        sf.Engine(backend).run(loops(registers, brightness=1e6), shots=3, compile_options=QUIET)
        for backend in (sl.FastGaussian(0), "gaussian")
    )
    assert_allclose(ours.samples, stock.samples, atol=20)
    assert ours.samples_dict.keys() == stock.samples_dict.keys()
    assert_allclose(ours.state.cov(), stock.state.cov(), atol=1e-6)
    for options in {}, {"space_unroll": True}:
        ours, stock = (
            sf.Engine(backend).run(loops(registers), shots=None, compile_options=QUIET, **options).state
            for backend in (sl.FastGaussian(0), "gaussian")
        )
        assert ours == stock


def test_a_bin_keeps_inverses_expressions_and_feed_forward():
    program = sf.TDMProgram(N=2)
    gain = program.params("gain")
    with program.context([1.0, 2.0, 3.0]) as (p, q):
        ops.Dgate(gain * p[0]).H | q[0]
        ops.Dgate(p[0] ** 2) | q[0]
        ops.MeasureX | q[0]
        ops.Xgate(gain * q[0].par) | q[1]
    circuit = sl.Circuit(program)
    assert circuit.parameters == ("gain",)
    assert_allclose(circuit.moments([2.0]).mean, [-1, -2, -1])
    slope = differences(lambda values: sum(map(np.sum, circuit.moments(values))), np.array([2.0]))
    assert_allclose(circuit.vjp([2.0])[1](1, 1), slope)
    assert np.abs(run(program, args={"gain": 2.0}).samples / 2 - [-1, -2, -1]).max() < 10


def test_long_programs_take_little_memory():
    program = pairs(40_000)
    tracemalloc.start()
    circuit = sl.Circuit(program)
    shots, result = circuit.sample(shots=3, rng=0), run(program)
    assert result.state.num_modes == len(result.state.cov()) / 2 == 2
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 80e6
    assert_normal(shots[:, 2::2] - shots[:, 3::2], 0, np.exp(-2) / 2)
    with pytest.raises(sl.BackendError, match="use sample"):
        circuit.moments()


def test_a_list_out_of_range_is_refused():
    program = sf.TDMProgram(N=1)
    with program.context([0.5, 1.5]) as (p, q):
        ops.LossChannel(p[0]) | q[0]
    with pytest.raises(ValueError, match=r"transmissivity.*p0 = 1.5"):
        run(program)


def test_a_shift_is_obeyed_or_refused():
    expected = sl.Circuit(loops([5], 2)).moments().mean
    for shift in np.int64(2), 7:
        assert_allclose(sl.Circuit(loops([5], shift)).moments().mean, expected)
    with pytest.raises(ValueError, match="whole number"):
        run(loops([5], 2.0))
    with pytest.raises(ValueError, match="would ignore shift=2"):
        run(loops([5], 2), space_unroll=True)
    with pytest.raises(ValueError, match="needs time bins"):
        sl.Circuit(sf.TDMProgram(2))


@pytest.mark.parametrize(
    "argument",
    [
        lambda a, t: a + t**2,
        lambda a, t: t * (2 * a + 1) - t,
        lambda a, t: t * a**2,
        lambda a, t: a**2,
        pf.atan2,
    ],
)
def test_free_parameters_combine_with_the_lists(argument):
    program, times = sf.TDMProgram(N=1), [0.0, 0.5, -2.0]
    with program.context(times) as (p, q):
        ops.Dgate(3 * argument(program.params("a"), p[0]) + 1) | q[0]
        ops.MeasureX | q[0]
    assert_allclose(sl.Circuit(program).moments([0.7]).mean, [3 * float(argument(0.7, t)) + 1 for t in times])
