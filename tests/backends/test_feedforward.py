"""Feed-forward and post-selection, on Circuits and on the engine."""

import pickle

import numpy as np
import pytest
from helpers import assert_normal
from numpy.testing import assert_allclose
from programs import differences, program_of
from scipy import stats

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import ParameterError
from strawberryfields.parameters import par_funcs as pf


def teleporter(select=None, detector=ops.MeasureX):
    program = sf.Program(3)
    r, gain = program.params("r", "gain")
    with program.context as (source, near, far):
        ops.Coherent(0.5, 0.3) | source
        ops.S2gate(r) | (near, far)
        ops.BSgate() | (source, near)
        ops.MeasureHomodyne(0, select=select) | source
        ops.MeasureP | near
        ops.Xgate(np.sqrt(2) * gain * source.par) | far
        ops.Zgate(np.sqrt(2) * gain * near.par) | far
        if detector:
            detector | far
    return program


def after_a_pair(build):
    """Two-mode squeezed light, of which x of mode 0 is measured first."""
    program = sf.Program(3)
    with program.context as q:
        ops.S2gate(0.6) | (q[0], q[1])
        ops.MeasureX | q[0]
        build(q)
    return program


def test_teleportation_adds_two_units_of_squeezed_noise(hbar):
    circuit, r = sl.Circuit(teleporter()), np.array([0, 1, 8])
    mean, covariance = circuit.moments({"r": r, "gain": 1.0})
    assert_allclose(mean[:, 2], 0.5 * np.cos(0.3))
    assert_allclose(4 * covariance[:, 2, 2], 1 + 2 * np.exp(-2 * r), rtol=1e-9)
    assert_normal(circuit.sample([1, 1], 20_000, rng=0)[:, 2], 0.5 * np.cos(0.3), (1 + 2 * np.exp(-2)) / 4)


def test_one_shot_on_the_engine_leaves_the_state_that_stock_leaves(hbar):
    ours = sf.Engine(sl.FastGaussian(0)).run(teleporter(0.3, None), args={"r": 0.7, "gain": 0.9})
    program = teleporter(0.3, None)
    [command] = (c for c in program.circuit if c.op is ops.MeasureP)
    command.op = ops.MeasureHomodyne(np.pi / 2, select=ours.samples[0, 1])
    stock = sf.Engine("gaussian").run(program, args={"r": 0.7, "gain": 0.9})
    assert_allclose(ours.samples, stock.samples)
    assert_allclose(ours.state.means(), stock.state.means(), atol=1e-5)
    assert_allclose(ours.state.cov(), stock.state.cov(), atol=1e-6)


def test_cloning_by_heterodyne_has_a_fidelity_of_two_thirds():
    program = sf.Program(3)
    with program.context as q:
        ops.Coherent(0.7, 1.0) | q[0]
        ops.BSgate() | (q[0], q[1])
        ops.MeasureHD | q[1]
        ops.Dgate(pf.Abs(q[1].par), pf.arg(q[1].par)) | q[0]
        ops.BSgate() | (q[0], q[2])
        ops.MeasureX | q[0]
        ops.MeasureP | q[2]
    mean, covariance = sl.Circuit(program).moments()
    assert_allclose(mean[[0, 3]], [0.7 * np.cos(1), 0.7 * np.sin(1)])
    assert_allclose(covariance.diagonal()[[0, 3]], 0.5)


def test_gate_teleportation_applies_the_gate():
    program = sf.Program(2)
    with program.context as q:
        ops.Coherent(0.6, 0.8) | q[0]
        ops.Squeezed(-7) | q[1]
        ops.CZgate(1) | q
        ops.Pgate(0.5) | q[0]
        ops.MeasureP | q[0]
        ops.Xgate(q[0].par).H | q[1]
        ops.Del | q[0]
        ops.Fourier.H | q[1]
        ops.MeasureP | q[1]
    mean, covariance = sl.Circuit(program).moments()
    assert mean[1] == pytest.approx(0.6 * (np.sin(0.8) + 0.5 * np.cos(0.8)))
    assert covariance[1, 1] == pytest.approx(1.25 / 4, abs=1e-6)


@pytest.mark.parametrize("select", [None, 0.4])
def test_gradients_and_information_agree_with_differences(select):
    circuit, point = sl.Circuit(teleporter(select, ops.MeasureHD)), np.array([0.7, 0.8])
    weights = np.random.default_rng(0).normal(size=(5, 4))
    d_mean = differences(lambda values: circuit.moments(values).mean, point)
    d_covariance = differences(lambda values: circuit.moments(values).covariance, point)
    expected = d_mean @ weights[0] + (d_covariance * weights[1:]).sum((1, 2))
    assert_allclose(circuit.vjp(point)[1](weights[0], weights[1:]), expected, atol=1e-7)
    assert_allclose(circuit.vjp([point] * 9)[1](weights[0], weights[1:]), [expected] * 9, atol=1e-7)
    inverse = np.linalg.pinv(circuit.moments(point).covariance)
    scaled = inverse @ d_covariance
    information = d_mean @ inverse @ d_mean.T + np.einsum("aij,bji->ab", scaled, scaled) / 2
    assert_allclose(circuit.fisher_information(point), information, rtol=1e-6)
    with pytest.raises(sl.BackendError, match="no one state"):
        circuit.quantum_fisher_information(point)


def test_a_post_selected_teleporter_can_be_fitted():
    circuit = sl.Circuit(teleporter(0.4))
    fit = circuit.fit(circuit.sample([0.7, 0.8], 4000, rng=0), start={"r": 0.3, "gain": 1.0})
    assert all(
        abs(fit.values[name] - true) < 4 * fit.stderr[name] < 0.2
        for name, true in [("r", 0.7), ("gain", 0.8)]
    )


def test_tensors_pass_through_feed_forward_and_post_selection():
    tf = pytest.importorskip("tensorflow")
    circuit, point = sl.Circuit(teleporter(0.4)), tf.Variable([0.7, 0.8], dtype=tf.float64)
    with tf.GradientTape() as tape:
        cost = sum(map(tf.reduce_sum, circuit.moments(point)))
    assert_allclose(tape.gradient(cost, point), circuit.vjp(point.numpy())[1](1, 1), atol=1e-10)


def test_post_selection_conditions_moments_shots_and_quantum_information():
    program = program_of(
        2,
        lambda r, x: [
            (ops.S2gate(r), 0, 1),
            (ops.Dgate(x), 0),
            (ops.MeasureX, 0),
            (ops.MeasureHomodyne(0, 3), 1),
        ],
        names=["r", "x"],
    )
    circuit, r = sl.Circuit(program), np.array([0.5, 10])
    mean, covariance = circuit.moments({"r": r, "x": 0.0})
    assert_allclose(mean, np.column_stack([1.5 * np.tanh(2 * r), [1.5, 1.5]]))
    assert_allclose(covariance[:, 0, 0], 0.25 / np.cosh(2 * r), rtol=1e-6)
    assert not covariance[:, 1].any()
    assert_allclose(circuit.moments({"r": 0.5, "x": [0, 1.0]}).mean[:, 0], mean[0, 0] + [0, 1])
    assert_normal(circuit.sample([0.5, 0], 9000, rng=0)[:, 0], mean[0, 0], covariance[0, 0, 0])
    assert circuit.quantum_fisher_information([0.5, 0], ["x"]).item() == pytest.approx(4 * np.cosh(1))


@pytest.mark.parametrize("r", [1, 8, 10])
def test_several_selections_keep_their_digits_under_strong_squeezing(r):
    """In a GHZ state, x of two modes tells that of the third."""
    program = sf.Program(3)
    with program.context as q:
        for mode, sign in enumerate([-1, 1, 1]):
            ops.Sgate(sign * program.params("r")) | q[mode]
        ops.BSgate(np.arccos(3**-0.5)) | q[:2]
        ops.BSgate() | q[1:]
        ops.MeasureHomodyne(0, select=1) | q[0]
        ops.MeasureHomodyne(0, select=3) | q[1]
        ops.MeasureX | q[2]
    circuit, ratio = sl.Circuit(program), np.exp(-4 * r)
    mean, variance = 2 * (1 - ratio) / (2 + ratio), 0.75 * np.exp(-2 * r) / (2 + ratio)
    found, pull_back = circuit.vjp([r])
    assert found.mean[2] == pytest.approx(mean, abs=0.01 * variance**0.5)
    assert found.covariance[2, 2] == pytest.approx(variance, rel=1e-5, abs=0)
    slope = variance * (4 * ratio / (2 + ratio) - 2)
    assert pull_back(0, np.diag([0, 0, 1])).item() == pytest.approx(slope, abs=1e-15 * np.exp(2 * r))
    shots = circuit.sample(np.full((2000, 1), r), rng=0)[:, 0]
    assert_allclose(shots[:, :2], [[0.5, 1.5]] * 2000)
    assert_normal(shots[:, 2], mean, variance)


def test_post_selection_after_a_linear_feed_forward_conditions_its_source():
    circuit = sl.Circuit(
        after_a_pair(lambda q: [ops.Xgate(q[0].par) | q[2], ops.MeasureHomodyne(0, select=2) | q[2]])
    )
    share = np.cosh(1.2) / (1 + np.cosh(1.2))
    assert_normal(circuit.sample(shots=9000, rng=0)[:, 0], share, share / 4)


def test_any_function_of_an_outcome_can_be_fed_forward():
    def build(q):
        ops.Xgate(pf.Piecewise((3, q[0].par > 0), (0, True))) | q[1]
        ops.Sgate(pf.sin(q[0].par)) | q[2]
        ops.LossChannel(1 / (1 + q[0].par ** 2)) | q[2]
        ops.MeasureX | q[1]
        ops.MeasureX | q[2]

    circuit = sl.Circuit(after_a_pair(build))
    first, second, third = 2 * circuit.sample(shots=20_000, rng=0).T
    assert_normal(second, np.tanh(1.2) * first + 3 * (first > 0), 1 / np.cosh(1.2))
    assert_normal(third, 0, 1 + np.expm1(-2 * np.sin(first)) / (1 + first**2))
    with pytest.raises(sl.BackendError, match="use sample"):
        circuit.moments()


def test_post_selection_after_a_non_linear_feed_forward_weighs_its_source():
    circuit = sl.Circuit(
        after_a_pair(lambda q: [ops.Sgate(q[0].par / 2) | q[2], ops.MeasureHomodyne(0, select=1.5) | q[2]])
    )
    grid = np.linspace(-8, 8, 4001)
    density = stats.norm.pdf(grid, 0, np.sqrt(np.cosh(1.2))) * stats.norm.pdf(1.5, 0, np.exp(-grid / 2))
    shots = 2 * circuit.sample(shots=20_000, rng=0)[:, 0]
    assert stats.kstest(shots, lambda x: np.interp(x, grid, density.cumsum() / density.sum())).pvalue > 1e-3


def test_unphysical_feed_forward_is_refused():
    circuit = sl.Circuit(after_a_pair(lambda q: [ops.LossChannel(q[0].par) | q[1], ops.MeasureX | q[1]]))
    with pytest.raises(ValueError, match=r"transmissivity must be in \[0, 1\]"):
        circuit.sample(shots=100, rng=0)
    with pytest.raises(ParameterError, match="measure mode 1 first"):
        sl.Circuit(after_a_pair(lambda q: ops.Xgate(q[1].par) | q[2]))


@pytest.mark.parametrize("backend", ["gaussian", sl.FastGaussian()])
def test_other_backends_run_the_same_feed_forward(backend):
    original = teleporter()
    circuit = pickle.loads(pickle.dumps(sl.Circuit(original, backend=sf.Engine(backend))))
    assert_normal(circuit.sample([2, 1], 100, rng=0)[:, 2], 0.5 * np.cos(0.3), (1 + 2 * np.exp(-4)) / 4)
    assert_allclose(sl.Circuit(circuit.program([2, 1])).moments()[1], circuit.moments([2, 1])[1], atol=1e-12)
    assert sf.Engine("gaussian").run(teleporter(), args={"r": 1, "gain": 1}).samples.shape == (1, 3)


@pytest.mark.parametrize("backend", [None, sl.FastGaussian()])
def test_a_network_can_feed_forward(backend):
    class Doubling(sl.SensorNetwork):
        def program(self, w, x):
            program = super().program(w, x)
            program.append(ops.Xgate(program.register[1].par), [0])
            program.circuit.sort(key=lambda c: isinstance(c.op, ops.Measurement) and c.reg[0].ind == 0)
            return program

    network, x = Doubling(1, readout="local", backend=backend), [0.3, -0.8]
    mean, variance = network.moments([1, 2], x)
    assert mean == pytest.approx(-1.3)
    assert_normal(network.measure([1, 2], np.tile(x, (300, 1)), rng=0), mean, variance)


def selected_and_fed():
    """At hbar = 1/2 its outcomes have the means 2, -2, 4 and, of the heterodyne, 1 and 0."""
    program = sf.Program(4)
    with program.context as q:
        ops.MeasureHomodyne(0, select=2) | q[0]
        ops.MeasureHeterodyne(select=1) | q[3]
        ops.Xgate(q[0].par).H | q[1]
        ops.Dgate(q[0].par ** 2 * pf.re(q[3].par)) | q[2]
        ops.MeasureX | q[1]
        ops.MeasureX | q[2]
    return program


def test_a_circuit_keeps_its_outcomes_when_hbar_changes(monkeypatch):
    monkeypatch.setattr(sf, "hbar", 0.5)
    circuit = sl.Circuit(selected_and_fed())
    monkeypatch.setattr(sf, "hbar", 2)
    for same in circuit, sl.Circuit(circuit.program()):
        assert_allclose(same.moments().mean, [2, -2, 4, 1, 0])


def test_a_device_gets_outcomes_in_its_own_units(cloud, monkeypatch):
    monkeypatch.setattr(sf, "hbar", 0.5)
    program = selected_and_fed()
    program.circuit[3].op = ops.Dgate(program.register[0].par ** 2)  # Blackbird has no `re`
    sl.Circuit(program, backend=cloud.engine()).sample()
    monkeypatch.setattr(sf, "hbar", 2)
    assert_allclose(sl.Circuit(sf.io.loads(cloud.jobs[0]["circuit"])).moments().mean, [2, -2, 4, 1, 0])


def test_a_parameter_may_have_the_name_of_an_outcome():
    program = sf.Program(2)
    with program.context as q:
        ops.MeasureX | q[0]
        ops.Dgate(100 * program.params("q0") + pf.sin(q[0].par)) | q[1]
        ops.MeasureX | q[1]
    first, second = sl.Circuit(program).sample([1.0], shots=100, rng=0).T
    assert_normal(second, 100 + np.sin(2 * first), 0.25)


@pytest.mark.parametrize(
    ("function", "at", "slope"),
    [
        (lambda a: 3 * a % 2, 0.9, 3), (pf.frac, 1.7, 1), (lambda a: a * pf.floor(a), 2.7, 2),
        (lambda a: a * pf.sign(pf.log(a)), 0.5, -1), (lambda a: a + (1 - a) ** 2.0, 1.0, 1),
    ],
)  # fmt: skip
def test_the_slope_of_a_gain_that_wraps_or_jumps(function, at, slope):
    circuit = sl.Circuit(program_of(1, lambda a: [(ops.Dgate(function(a)), 0), (ops.MeasureX, 0)], names="a"))
    assert circuit.vjp([at])[1](1, 0).item() == pytest.approx(slope)
    assert circuit.fisher_information([at]).item() == pytest.approx(4 * slope**2)


def test_an_unknown_slope_is_not_taken_for_zero():
    circuit = sl.Circuit(program_of(1, lambda a: [(ops.Dgate(pf.besselj(a, 1)), 0)], names="a"))
    with pytest.raises(sl.BackendError, match=r"no derivative.*besselj"):
        circuit.vjp([0.3])[1](1, 0)


def test_a_diagram_shows_each_detector_before_what_it_feeds():
    program = after_a_pair(lambda q: [ops.Xgate(q[0].par) | q[2], ops.MeasureFock(select=[1, 0]) | q[1:]])
    texts = sl.plot.circuit(program).texts
    places = {text.get_text(): text.get_position()[0] for text in texts}
    assert places["H"] < places["D"] < places["N"]
    assert sorted(text.get_text() for text in texts) == ["= 0", "= 1", "D", "H", "N", "N", "q0"]
