import numpy as np
import pytest
from helpers import assert_normal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from thewalrus import symplectic
from thewalrus.random import random_covariance, random_interferometer, random_symplectic

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops


def program_of(modes, *commands):
    program = sf.Program(modes)
    for operation, *register in commands:
        program.append(operation, register)
    return program


def run(program, seed=0, **options):
    return sf.Engine(sl.FastGaussian(seed=seed)).run(program, **options)


def random_circuit(rng, n):
    """Commands, and the state that The Walrus gets for them."""
    commands, mean, cov = [], np.zeros(2 * n), np.eye(2 * n)
    for _ in range(25):
        a, b = rng.uniform(-0.7, 0.7), rng.uniform(-np.pi, np.pi)
        m, *other = rng.permutation(n)[:2].tolist()
        kind, matrix = rng.integers(6 if other else 4), np.eye(2)
        if kind == 0:
            commands.append((ops.Dgate(a, b), m))
            mean = mean + symplectic.expand_vector(a * np.exp(1j * b), m, n)
        elif kind == 1:
            commands.append((ops.ThermalLossChannel(abs(a), abs(b)), m))
            mean, cov = symplectic.loss(mean, cov, abs(a), m, nbar=abs(b))
        else:
            gate, matrix = [
                (ops.Sgate(a, b), symplectic.squeezing(a, b)),
                (ops.Rgate(b), symplectic.rotation(b)),
                (ops.BSgate(a, b), symplectic.beam_splitter(a, b)),
                (ops.S2gate(a, b), symplectic.two_mode_squeezing(a, b)),
            ][kind - 2]
            if rng.random() < 0.3:
                gate, matrix = gate.H, np.linalg.inv(matrix)
            modes = [m, *other][: gate.ns]
            commands.append((gate, *modes))
            matrix = symplectic.expand(matrix, modes, n)
            mean, cov = matrix @ mean, matrix @ cov @ matrix.T
    return commands, mean, cov


@given(st.integers(0, 2**32), st.integers(1, 6))
def test_random_programs_agree_with_the_walrus(seed, n):
    rng = np.random.default_rng(seed)
    commands, mean, cov = random_circuit(rng, n)
    state = run(program_of(n, *commands)).state
    assert_allclose(state.means(), mean, atol=1e-9)
    assert_allclose(state.cov(), cov, atol=1e-9)

    measured, angles = np.sort(rng.permutation(n)[: rng.integers(1, n + 1)]), rng.uniform(0, 7, n)
    detectors = [(ops.MeasureHomodyne(angles[m]), m) for m in rng.permutation(measured).tolist()]
    samples = run(program_of(n, *commands, *detectors), seed, shots=20_000).samples
    pick = np.hstack([np.diag(np.cos(angles)), np.diag(np.sin(angles))])[measured]
    whitened = np.linalg.solve(np.linalg.cholesky(pick @ cov @ pick.T), (samples - pick @ mean).T)
    assert np.abs(whitened.mean(1)).max() < 5 / np.sqrt(20_000)
    assert np.abs(whitened @ whitened.T / 20_000 - np.eye(len(measured))).max() < 5 * np.sqrt(2 / 20_000)


def operations():
    np.random.seed(1)  # noqa: NPY002 (The Walrus draws from the global generator)
    unitary, graph = random_interferometer(3), np.array([[0, 1, 2], [1, 0, 1], [2, 1, 0.5]])
    return [
        ops.Vacuum(), ops.Coherent(0.4, 1), ops.Squeezed(0.4, 1), ops.DisplacedSqueezed(0.1, 0.2, 0.3, 0.4),
        ops.Thermal(0.7), ops.Xgate(0.3), ops.Zgate(0.3).H, ops.Pgate(-0.6), ops.Fouriergate().H,
        ops.CXgate(0.3), ops.CZgate(0.3), ops.MZgate(0.3, 0.8), ops.MZgate(0.3, 0.8).H, ops.sMZgate(0.2, 0.5),
        ops.LossChannel(0.3), ops.PassiveChannel(unitary * [0.9, 0.2, 1]), ops.Interferometer(unitary),
        ops.GraphEmbed(graph), ops.BipartiteGraphEmbed(np.array([[0.7]]), edges=True),
        ops.GaussianTransform(random_symplectic(3)),
        ops.Gaussian(random_covariance(2, hbar=sf.hbar), r=np.arange(4.0)),
        ops.MeasureHomodyne(0.4, select=0.3), ops.MeasureHeterodyne(select=0.3 - 0.2j),
    ]  # fmt: skip


ENTANGLING = [
    (ops.S2gate(0.5, 0.3), 0, 1),
    (ops.Dgate(0.3, 1), 1),
    (ops.BSgate(0.4, 0.2), 1, 2),
    (ops.Rgate(1), 2),
]


def test_every_gaussian_operation_agrees_with_the_stock_backend(hbar):
    for operation in operations():
        program = program_of(3, *ENTANGLING, (operation, *[2, 0, 1][: operation.ns]))
        ours, stock = run(program).state, sf.Engine("gaussian").run(program).state
        assert_allclose(ours.means(), stock.means(), atol=1e-6, err_msg=str(operation))
        assert_allclose(ours.cov(), stock.cov(), atol=1e-6, err_msg=str(operation))


@pytest.mark.parametrize("r", [0.4, -0.4])
def test_measurement_based_squeezing_agrees_with_the_bosonic_backend(r):
    program = program_of(1, (ops.Coherent(0.5, 0.3), 0), (ops.MSgate(r, 0.7, 1.2, 0.9), 0))
    ours, stock = run(program).state, sf.Engine("bosonic").run(program).state
    assert_allclose(ours.means(), stock.means()[0].real, atol=1e-12)
    assert_allclose(ours.cov(), stock.covs()[0].real, atol=1e-12)


def test_general_gate_and_its_inverse():
    gate = ops.Ggate(symplectic.squeezing(0.3, 0.5), np.array([0.2, -0.4]))
    assert_allclose(run(program_of(1, (gate, 0))).state.means(), [0.2, -0.4])
    undone = run(program_of(1, (gate, 0), (gate.H, 0))).state
    assert_allclose(np.column_stack([undone.cov(), undone.means()]), np.eye(2, 3), atol=1e-12)


def test_the_triangular_mesh_is_right():
    unitary = operations()[16].p[0]
    states = [
        run(program_of(3, *ENTANGLING, (ops.Interferometer(unitary, mesh=m), 0, 1, 2))).state
        for m in ("triangular", "rectangular")
    ]
    assert states[0] == states[1]


def test_modes_come_and_go():
    program = sf.Program(2)
    with program.context as (a, b):
        ops.Coherent(1.0) | b
        ops.Del | a
        (c,) = ops.New(1)
        ops.BSgate(np.pi / 2) | (b, c)
    assert_allclose(run(program).state.means(), [0, 2, 0, 0], atol=1e-12)


def test_heterodyne_beside_homodyne(hbar):
    program = program_of(
        2, (ops.S2gate(1.0), 0, 1), (ops.Dgate(2, 1), 0), (ops.MeasureHD, 0), (ops.MeasureX, 1)
    )
    alpha, x = run(program, shots=50_000).samples.T
    assert_normal(alpha.imag, 2 * np.sin(1), (np.cosh(2) + 1) / 4)
    assert_normal(alpha.real - x.real / np.sqrt(2 * hbar), 2 * np.cos(1), np.exp(-2) / 2 + 1 / 4)


def test_post_selection_conditions_earlier_detectors_too():
    program = program_of(2, (ops.S2gate(1.0), 0, 1), (ops.MeasureX, 0), (ops.MeasureHomodyne(0, select=0), 1))
    samples = run(program, shots=20_000).samples
    assert not samples[:, 1].any()
    assert_normal(samples[:, 0], 0, 1 / np.cosh(2))


def test_the_state_is_conditional_after_one_shot_and_averaged_after_many():
    program = program_of(2, (ops.S2gate(1.0), 0, 1), (ops.MeasureX, 0))
    one = run(program)
    assert_allclose(one.state.quad_expectation(1), [np.tanh(2) * one.samples.item(), 1 / np.cosh(2)])
    assert_allclose(run(program, shots=5).state.quad_expectation(1), [0, np.cosh(2)], atol=1e-12)
    assert_allclose(one.state.quad_expectation(0), [0, 1], atol=1e-12)


def test_feed_forward_works_for_one_shot_and_is_refused_for_many():
    program = sf.Program(2)
    with program.context as q:
        ops.S2gate(1.0) | q
        ops.MeasureX | q[0]
        ops.Xgate(-np.tanh(2) * q[0].par) | q[1]
    assert run(program).state.quad_expectation(1)[0] == pytest.approx(0, abs=1e-12)
    with pytest.raises(NotImplementedError, match="Feed-forward"):
        run(program, shots=2)


def test_free_parameters_are_bound_afresh():
    program = sf.Program(1)
    program.append(ops.Xgate(2 * program.params("a")), [0])
    assert [run(program, args={"a": a}).state.means()[0] for a in (1, 3)] == pytest.approx([2, 6])


def test_seeds_and_resets():
    program = program_of(2, (ops.MeasureX, 0))
    assert np.array_equal(run(program, shots=9).samples, run(program, shots=9).samples)
    engine = sf.Engine(sl.FastGaussian(seed=0))
    first = engine.run(program, shots=2).samples
    with pytest.raises(sl.BackendError, match=r"engine.reset"):
        engine.run(program, shots=2)
    engine.reset()
    assert not np.array_equal(first, engine.run(program, shots=2).samples)


@pytest.mark.parametrize(
    ("operation", "message"),
    [
        (ops.Kgate(0.1), "Kgate"), (ops.Fock(1), "Fock"), (ops.MeasureFock(), "MeasureFock"),
        (ops.Catstate(1), "Catstate"), (ops.MSgate(0.1, avg=False), "MSgate"),
        (ops.LossChannel(1.5), "transmissivity of LossChannel.*1.5"),
        (ops.Thermal(-1), "photon number of Thermal"),
        (ops.Sgate(np.nan), "Sgate.*nan"), (ops.PassiveChannel(np.array([[1.2]])), "PassiveChannel.*1.2"),
        (ops.Interferometer(np.array([[0.5]])), "unitary"), (ops.Gaussian(np.eye(2) / 2), "Gaussian"),
    ],
)  # fmt: skip
def test_what_is_not_gaussian_or_not_physical_is_refused_by_name(operation, message):
    with pytest.raises(ValueError, match=message):
        run(program_of(1, (operation, 0)))


def test_a_time_domain_program_runs_once_it_is_unrolled():
    program = sf.TDMProgram(N=2)
    with program.context([np.pi / 4, 0], [0, np.pi / 2]) as (p, q):
        ops.Sgate(1.0) | q[1]
        ops.BSgate(p[0]) | (q[0], q[1])
        ops.Rgate(p[1]) | q[1]
        ops.MeasureX | q[0]
    with pytest.raises(sl.BackendError, match="unrolled first"):
        sf.Engine(sl.FastGaussian(0)).run(program)
    program.unroll(shots=200)
    first, second = sf.Engine(sl.FastGaussian(0)).run(program).samples[1:, 0].T
    assert_normal(first - second, 0, 2 * np.exp(-2))
    assert_normal(first + second, 0, 2 * np.exp(2))


def test_too_many_shots_are_refused():
    with pytest.raises(ValueError, match="over the limit"):
        run(program_of(1, (ops.MeasureX, 0)), shots=10**12)
