import copy
import pickle

import numpy as np
import pytest
from helpers import assert_normal
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from programs import bosonic_moments, differences, program_of, random_program

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf


def lossy_squeezer():
    return program_of(
        1,
        lambda r, eta, x: [
            (ops.Sgate(r), 0),
            (ops.Xgate(x), 0),
            (ops.LossChannel(eta), 0),
            (ops.MeasureX, 0),
        ],
        names=["r", "eta", "x"],
    )


@pytest.mark.parametrize("measured", [True, False])
def test_moments_equal_the_bosonic_backends(measured, hbar, rng):
    for _ in range(5):
        program = random_program(rng, measured=measured)
        circuit, values = sl.Circuit(program), dict(zip("abcd", rng.uniform(0.1, 0.9, 4), strict=True))
        for found in circuit.moments(values), sl.Circuit(circuit.program(values)).moments():
            for ours, stock in zip(found, bosonic_moments(program, values), strict=True):
                assert_allclose(ours, stock, atol=1e-9, rtol=0)


@given(st.integers(0, 2**32), st.sampled_from([(), (3,), (2, 21)]), st.booleans())
def test_a_batch_is_its_members_and_vjp_their_differences(seed, shape, measured):
    rng = np.random.default_rng(seed)
    circuit, values = sl.Circuit(random_program(rng, measured=measured)), rng.uniform(0.1, 0.9, (*shape, 4))
    (mean, covariance), pull_back = circuit.vjp(values)
    d_mean, d_covariance = rng.normal(size=mean.shape), rng.normal(size=covariance.shape)
    last = (-1,) * len(shape)

    def cost(point):
        one_mean, one_covariance = circuit.moments(point)
        return np.vdot(one_mean, d_mean[last]) + np.vdot(one_covariance, d_covariance[last])

    assert_allclose(covariance[last], circuit.moments(values[last]).covariance, atol=1e-12)
    assert_allclose(mean[last], circuit.moments(values[last]).mean, atol=1e-12)
    assert_allclose(
        pull_back(d_mean, d_covariance)[last], differences(cost, values[last]), atol=1e-6, rtol=1e-6
    )


@pytest.mark.parametrize("varying", ["a", "bd", "abcd"])
def test_a_dict_broadcasts(varying, rng):
    circuit, point = sl.Circuit(random_program(rng)), rng.uniform(0.1, 0.9, 4)
    shapes = dict(zip(varying, [(9, 1), (5,), (1,), (9, 5)], strict=False))
    values = {
        name: value * rng.uniform(0.5, 1, shapes.get(name, ()))
        for name, value in zip("abcd", point, strict=True)
    }
    stacked = np.stack(np.broadcast_arrays(*values.values()), -1)
    (named, pull_named), (plain, pull_plain) = circuit.vjp(values), circuit.vjp(stacked)
    assert_allclose(named.mean, plain.mean, atol=1e-12)
    assert_allclose(named.covariance, plain.covariance, atol=1e-12)
    assert_allclose(pull_named(1, 2), pull_plain(1, 2), atol=1e-12)


def test_a_batch_of_displacements():
    circuit, x = sl.Circuit(lossy_squeezer()), np.arange(6.0).reshape(2, 3)
    (mean, covariance), pull_back = circuit.vjp({"r": 0.5, "eta": 0.64, "x": x})
    assert_allclose(mean[..., 0], 0.4 * x)
    assert_allclose(covariance, np.full((2, 3, 1, 1), (0.64 / np.e + 0.36) / 4))
    assert_allclose(pull_back(1, 0), np.stack([0 * x, x / 3.2, 0.4 + 0 * x], -1))
    assert circuit.moments(np.zeros((0, 3))).covariance.shape == (0, 1, 1)


@pytest.mark.parametrize("eta", [0.0, 1.0])
def test_gradients_at_the_edges(eta):
    _, pull_back = sl.Circuit(lossy_squeezer()).vjp([0.0, eta, 0.0])
    assert_allclose(pull_back(0, 1), [-eta / 2, 0, 0], atol=1e-15)
    _, pull_back = sl.Circuit(lossy_squeezer()).vjp([1.0, eta, 0.0])
    assert pull_back(0, 1)[1] == pytest.approx((np.exp(-2) - 1) / 4)


@pytest.mark.parametrize(
    "gate",
    [
        ops.Pgate,
        ops.CXgate,
        ops.CZgate,
        ops.S2gate,
        lambda s: ops.MZgate(s, s),
        lambda s: ops.sMZgate(s, 2 * s),
    ],
)
def test_composite_gates_are_smooth_at_zero(gate):
    def commands(s):
        return [(ops.DisplacedSqueezed(0.3, 0.2, 0.5, 0.4), 0), (gate(s), *range(gate(s).ns))]

    circuit = sl.Circuit(program_of(2, commands, names="s"))
    slope = differences(lambda s: sum(map(np.sum, circuit.moments(s))), np.zeros(1))
    assert_allclose(circuit.vjp([0.0])[1](1, 1), slope, atol=1e-8)
    assert abs(slope) > 0.01


@pytest.mark.parametrize("backend", [None, "fast", "gaussian", "bosonic"])
def test_samples_have_the_moments_on_every_backend(backend, hbar):
    def commands(r):
        optics = [(ops.S2gate(r).H, 0, 2), (ops.Dgate(1, r), 2), (ops.ThermalLossChannel(0.7, r), 0)]
        return [*optics, (ops.MeasureHD, 2), (ops.MeasureHomodyne(r / 4), 0)]

    engine = backend and sf.Engine(sl.FastGaussian() if backend == "fast" else backend)
    circuit, shots = (
        sl.Circuit(program_of(3, commands, names="r"), backend=engine),
        20_000 if backend in (None, "fast") else 60,
    )
    samples = circuit.sample({"r": [1.5, 0.3]}, shots, rng=0)
    assert samples.shape == (2, shots, 3)
    for drawn, mean, covariance in zip(samples, *circuit.moments({"r": [1.5, 0.3]}), strict=True):
        assert_normal(np.linalg.solve(np.linalg.cholesky(covariance), (drawn - mean).T), 0, 1)


def test_samples_keep_correlations_that_the_covariance_cannot_hold():
    circuit = sl.Circuit(program_of(2, (ops.S2gate(11.0), 0, 1), (ops.MeasureX, 0), (ops.MeasureX, 1)))
    assert_normal(circuit.sample(shots=20_000, rng=0) @ [1, -1], 0, np.exp(-22) / 2)


def test_a_measured_mode_starts_again_as_the_vacuum():
    commands = (ops.Coherent(2.0), 0), (ops.MeasureX, 0), (ops.Xgate(1.0), 0), (ops.MeasureX, 0)
    assert_allclose(
        np.column_stack(sl.Circuit(program_of(1, *commands)).moments()), [[2, 0.25, 0], [0.5, 0, 0.25]]
    )


def test_nothing_changes_a_circuit(monkeypatch):
    program, values = lossy_squeezer(), np.array([0.5, 0.64, 1.0])
    circuit = sl.Circuit(program)
    (mean, _), pull_back = circuit.vjp(values)
    before = pull_back(1, 1)
    program.circuit[0].op.p[0] = 3.0
    sf.Engine("gaussian").run(lossy_squeezer(), args={"r": 2, "eta": 0.1, "x": 9})  # binds by name
    circuit.program().circuit[0].op.p[0] = 4.0
    monkeypatch.setattr(sf, "hbar", 0.5)
    for same in circuit, copy.deepcopy(circuit), pickle.loads(pickle.dumps(circuit)):
        assert same.moments(values).mean == mean
        assert_allclose(sl.Circuit(same.program(values)).moments().mean, mean)
        assert same.program(values).circuit[0].op.p[0] == 0.5
    values[:] = 0.1
    assert_allclose(pull_back(1, 1), before)
    with pytest.raises(AttributeError, match="immutable"):
        circuit.backend = None


def test_functions_with_corners_and_symbolic_means():
    def commands(s, t):
        state = ops.Gaussian(np.diag([2.0, 1.0]), np.array([s * t, 2 * s]), decomp=False)
        return [(state, 0), (ops.Dgate(pf.Abs(s) + pf.Max(s, t) + pf.floor(t)), 0)]

    (mean, _), pull_back = sl.Circuit(program_of(1, commands, names="st")).vjp([-1.0, 2.5])
    assert_allclose(mean, [-1.25 + 5.5, -1])
    assert_allclose(pull_back([1, 0], 0), [1.25 - 1, -0.5 + 1])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"r": 1, "eta": 1}, r"lack \['x'\]"),
        ({"r": 1, "eta": 1, "x": 0, "y": 0}, r"must name.*got \['y'\]"),
        ({"r": [1, 2], "eta": 1, "x": [1, 2, 3]}, r"broadcast.*r \(2,\), x \(3,\)"),
        ({"r": 1j, "eta": 1, "x": 0}, "r must be an array of real numbers"),
        ({"r": 1, "eta": 1, "x": [0, np.inf]}, "x must be finite"),
        ({"r": np.nan, "eta": 1, "x": 0}, "finite.*r = nan"),
        ([1, 1.5, 0], r"transmissivity must be in \[0, 1\].*eta = 1.5"),
        ([[1, 1, 0]] * 40 + [[1, -0.1, 0]], "eta = -0.1"),
        ([1, 1], r"last axis has the 3 parameters.*\(2,\)"),
    ],
)
@pytest.mark.parametrize("method", ["moments", "vjp", "sample", "fisher_information"])
def test_bad_values(method, values, message):
    with pytest.raises(ValueError, match=message):
        getattr(sl.Circuit(lossy_squeezer()), method)(values)


def test_limits_refuse_before_allocating():
    circuit = sl.Circuit(program_of(300, lambda s: [(ops.Rgate(s), 0)], names="s"))
    with pytest.raises(ValueError, match="covariances is 360,000,000,000, over the limit"):
        circuit.moments(np.zeros((10**6, 1)))


def test_bad_programs():
    with pytest.raises(sl.BackendError, match="Kgate"):
        sl.Circuit(program_of(1, (ops.Kgate(0.1), 0)))
    with pytest.raises(sl.BackendError, match="elsewhere is no free parameter"):
        sl.Circuit(program_of(1, (ops.Rgate(sf.Program(1).params("elsewhere")), 0)))
    with pytest.raises(ValueError, match="needs detectors"):
        sl.Circuit(sf.Program(1)).sample()
    with pytest.raises(ValueError, match=r"finite real number.*sqrt\(n\) = nan"):
        sl.Circuit(program_of(1, lambda n: [(ops.Dgate(pf.sqrt(n)), 0)], names="n")).moments([-1])
    with pytest.raises(ValueError, match="photon number must be 0 or more"):
        sl.Circuit(program_of(2, lambda n: [(ops.Thermal(n), 1), (ops.MeasureX, 0)], names="n")).moments([-1])


def test_a_diagram_labels_the_parameters():
    def commands(r, angle):
        return [
            (ops.Sgate(r / 2), 0),
            (ops.BSgate(angle, 0.3), 0, 1),
            (ops.Rgate(pf.atan2(r, angle) ** 2 + r), 1),
        ]

    ax = sl.plot.circuit(sl.Circuit(program_of(2, commands, names=["r", "angle"])))
    assert {"r/2", "angle", "f(r, angle)"} < {text.get_text() for text in ax.texts}
