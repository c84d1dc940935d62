import pickle

import numpy as np
import pytest
from helpers import assert_normal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from programs import program_of
from thewalrus import symplectic
from thewalrus.random import random_covariance, random_interferometer, random_symplectic

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.backends import GaussianBackend
from strawberryfields.backends.base import NotApplicableError
from strawberryfields.parameters import ParameterError
from strawberryfields.program_utils import CircuitError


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


def test_a_program_whose_parent_deleted_a_mode():
    parent = sf.Program(3)
    with parent.context as q:
        ops.Del | q[0]
    child = sf.Program(parent)
    child.append(ops.Xgate(2), [2])
    assert_allclose(run([parent, child]).state.means(), [0, 2, 0, 0])
    assert_allclose(run(sl.Circuit(child).program()).state.means(), [0, 2, 0, 0])
    with pytest.raises(IndexError, match="mode 2 does not exist"):
        run(child)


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


def test_another_programs_value_is_never_taken():
    first, second = sf.Program(1), sf.Program(1)
    for program in first, second:
        program.append(ops.Xgate(program.params("a")), [0])
    first.bind_params({"a": 1})
    assert run(first).state.means()[0] == pytest.approx(1)
    run(second, args={"a": 2})
    with pytest.raises(ParameterError, match="another Program"):
        run(first)
    first.params("a").default = 3
    assert run(first).state.means()[0] == pytest.approx(3)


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
        (ops.Kgate(0.1), "Kgate"), (ops.Fock(1), "Fock"), (ops.Dgate(1j), "cannot be complex"),
        (ops.Catstate(1), "Catstate"), (ops.MSgate(0.1, avg=False), "MSgate"),
        (ops.LossChannel(1.5), "transmissivity of LossChannel.*1.5"),
        (ops.Thermal(-1), "photon number of Thermal"),
        (ops.Sgate(np.nan), "Sgate.*nan"), (ops.PassiveChannel(np.array([[1.2]])), "PassiveChannel.*1.2"),
        (ops.Interferometer(np.array([[0.5]])), "unitary"), (ops.Gaussian(np.eye(2) / 2), "Gaussian"),
        (ops.BSgate(), "acts on 2 of the modes"), (ops.Ggate(np.eye(2), np.ones(4)), "2 displacements"),
        (ops.PassiveChannel([[0.5, 0.5]]), "shape"), (ops.GraphEmbed(np.eye(1)), "identity"),
    ],
)  # fmt: skip
def test_what_is_not_gaussian_or_not_physical_is_refused_by_name(operation, message):
    with pytest.raises(ValueError, match=message):
        run(program_of(1, (operation, 0)))


def test_too_many_shots_are_refused():
    with pytest.raises(ValueError, match="over the limit"):
        run(program_of(1, (ops.MeasureX, 0)), shots=10**12)


def test_a_non_gaussian_operation_is_every_kind_of_error_that_callers_catch():
    backend = sl.FastGaussian()
    for attempt in lambda: run(program_of(1, (ops.Kgate(0.1), 0))), lambda: backend.kerr_interaction(0.1, 0):
        with pytest.raises(CircuitError, match="cannot be used with the compiler") as caught:
            attempt()
        assert isinstance(caught.value, sl.BackendError)
        assert isinstance(caught.value, NotApplicableError)


def test_the_backends_own_methods_agree_with_the_stock_ones(hbar):
    calls = [
        ("prepare_coherent_state", 0.4, 1, 0), ("prepare_squeezed_state", 0.3, 2, 1), ("add_mode", 1),
        ("prepare_thermal_state", 0.6, 2), ("prepare_displaced_squeezed_state", 0.1, 0.2, 0.3, 0.4, 3),
        ("beamsplitter", 0.5, 0.3, 0, 1), ("beamsplitter", 0.9, 1.3, 3, 1), ("rotation", 0.7, 1),
        ("squeeze", 0.4, 0.9, 2), ("displacement", 0.3, 2, 2), ("loss", 0.6, 1),
        ("passive", np.array([[0.5, 0.3j], [0.2, -0.6]]), [2, 1]), ("measure_homodyne", 0.3, 0, 1, 0.5),
        ("prepare_gaussian_state", np.arange(4.0), 1.5 * symplectic.two_mode_squeezing(0.3, 1), [3, 0]),
        ("beamsplitter", 0.7, 0.1, 0, 2), ("measure_heterodyne", 2, 1, 0.3 - 0.1j),
        ("prepare_vacuum_state", 3),
    ]  # fmt: skip
    ours, stock = sl.FastGaussian(), GaussianBackend()
    for name, *arguments in [("begin_circuit", 3), *calls, ("reset",)]:
        results = [getattr(backend, name)(*arguments) for backend in (ours, stock)]
        if name.startswith("measure"):
            assert_allclose(*results)
        assert_allclose(ours.state().means(), stock.state().means(), atol=1e-3, err_msg=name)
        assert_allclose(ours.state().cov(), stock.state().cov(), atol=1e-6, err_msg=name)
        assert ours.is_vacuum(0.1) == stock.is_vacuum(0.1)
    assert ours.is_vacuum()
    assert stock.state() == ours.state()


def test_mode_numbers_are_never_reused_and_a_refusal_changes_nothing():
    backend = sl.FastGaussian()
    backend.begin_circuit(2)
    backend.displacement(1, 0, 1)
    backend.del_mode(0)
    assert (backend.add_mode(2), backend.get_modes()) == ([2, 3], [1, 2, 3])
    with pytest.raises(IndexError, match="mode 0 does not exist"):
        backend.rotation(1, 0)
    for refused in lambda: backend.thermal_loss(0.5, -1, 1), lambda: backend.prepare_thermal_state(-1, 1):
        with pytest.raises(ValueError, match="photon number"):
            refused()
    assert_allclose(backend.state([3, 1]).means(), [0, 2, 0, 0])


def test_a_subclass_is_called_for_each_operation_and_its_shots_stay_correlated():
    class Doubled(sl.FastGaussian):
        def squeeze(self, r, phi, mode):
            super().squeeze(2 * r, phi, mode)

    program = program_of(2, (ops.S2gate(0.5), 0, 1), (ops.MeasureX, 0), (ops.Xgate(1), 1), (ops.MeasureX, 1))
    first, second = sf.Engine(Doubled(0)).run(program, shots=5000).samples.T
    assert_normal(second - first, 1, 2 * np.exp(-2))
    assert_normal(second + first, 1, 2 * np.exp(2))
    first, second = 2 * sl.Circuit(program, backend=Doubled()).sample(shots=5000, rng=0).T
    assert_normal(second - first, 1, 2 * np.exp(-2))


@pytest.mark.parametrize(
    "options", [{"optimize": True}, {"compiler": "gaussian"}, {"compiler": "gaussian_unitary"}]
)
def test_compile_options_work_and_are_left_alone(options):
    given = dict(options)
    result = run(program_of(1, (ops.Xgate(1), 0), (ops.Xgate(2), 0)), compile_options=given)
    assert result.state.means()[0] == pytest.approx(3)
    assert given == options


def test_the_engine_shows_what_it_ran_as_on_stock():
    program, printed = program_of(2, (ops.S2gate(0.3), 0, 1), (ops.Rgate(1), 0), (ops.Rgate(2), 0)), []
    for engine in sf.Engine(sl.FastGaussian()), sf.Engine("gaussian"):
        engine.run(program, compile_options={"optimize": True})
        engine.print_applied(lambda line: printed.append(str(line)))
    assert sorted(printed[:6]) == sorted(printed[6:])
    with pytest.warns(UserWarning, match="2 disconnected"):
        run(program_of(2, (ops.Rgate(1), 0), (ops.Rgate(1), 1)), compile_options={"warn_connected": True})


def test_a_second_run_of_many_shots_is_told_to_reset():
    engine, program = sf.Engine(sl.FastGaussian(0)), program_of(1, (ops.MeasureX, 0))
    engine.run(program, shots=50)
    with pytest.raises(sl.BackendError, match=r"engine.reset"):
        engine.run(program, shots=50)


def test_a_later_program_goes_on_from_the_state_and_the_outcomes():
    first = program_of(3, (ops.S2gate(1.0), 1, 2), (ops.MeasureX, 0), (ops.MeasureX, 1))
    second, broken = sf.Program(first), sf.Program(first)
    second.append(ops.Xgate(-np.tanh(2) * second.register[1].par), [2])
    broken.append(ops.Xgate(5), [2])
    broken.append(ops.Kgate(1), [2])
    engine = sf.Engine(sl.FastGaussian(0))
    early = engine.run(first)
    with pytest.raises(CircuitError):
        engine.run(broken)
    assert_allclose(engine.run(second).state.quad_expectation(2), [0, 1 / np.cosh(2)], atol=1e-12)
    assert early.state.quad_expectation(2)[0] == pytest.approx(np.tanh(2) * early.samples[0, 1])


def test_a_preset_outcome_is_fed_forward():
    program = sf.Program(2)
    program.append(ops.Xgate(2 * program.register[0].par), [1])
    with pytest.raises(ParameterError, match="nonexistent measurement"):
        run(program)
    program.register[0].val = 0.4
    assert run(program).state.means()[1] == pytest.approx(0.8)


def test_an_interferometer_keeps_its_tolerance():
    nearly = operations()[16].p[0] * (1 + 1e-4)
    state = run(program_of(3, *ENTANGLING, (ops.Interferometer(nearly, tol=1e-3), 0, 1, 2))).state
    assert state.is_pure
    with pytest.raises(ValueError, match="not unitary"):
        run(program_of(1, (ops.Interferometer(np.array([[1 + 1e-8]]), tol=1e-10), 0)))


def test_purity_does_not_depend_on_hbar_or_the_size(hbar):
    state = run(program_of(8, (ops.Thermal(0.01), 0))).state
    assert state.fock_prob([1] + [0] * 7) == pytest.approx(0.01 / 1.01**2)
    assert run(program_of(40, (ops.S2gate(8.0), 0, 1))).state.is_pure


def test_the_state_has_none_of_the_stock_ones_faults(hbar):
    pair = pickle.loads(pickle.dumps(run(program_of(2, (ops.S2gate(0.3), 0, 1))).state))
    assert pair.parity_expectation([0]) == pytest.approx(1 / np.cosh(0.6))
    assert pair.reduced_dm(0)[1, 1] == pytest.approx(np.tanh(0.3) ** 2 / np.cosh(0.3) ** 2)
    single = run(program_of(1, (ops.Sgate(0.4, 2.5), 0))).state
    for _ in range(2):
        assert_allclose(single.squeezing(), [(0.4, 2.5)])


def test_conditioning_keeps_its_digits_under_strong_squeezing():
    program = program_of(2, (ops.S2gate(11.0), 0, 1), (ops.MeasureHomodyne(0, select=1), 0))
    assert run(program).state.quad_expectation(1)[1] == pytest.approx(1 / np.cosh(22), rel=1e-5)


@pytest.mark.parametrize("modes", [3, 110])
def test_long_lossy_circuits_agree_with_the_backward_walk(modes, rng):
    program = program_of(modes, *((ops.Sgate(0.5), mode) for mode in range(modes)))
    for _ in range(700):
        pair = rng.permutation(modes)[:2].tolist()
        program.append(ops.BSgate(*rng.uniform(0, 6, 2)), pair)
        program.append(ops.ThermalLossChannel(0.99, 0.5), pair[:1])
    assert_allclose(run(program).state.cov(), 4 * sl.Circuit(program).moments().covariance, atol=1e-11)
