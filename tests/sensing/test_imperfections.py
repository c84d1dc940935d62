"""Local readout, splitter trees, phase sensors and faults."""

import numpy as np
import pytest
from helpers import assert_normal, stock_moments
from networks import PROBES, random_network, random_weights
from numpy.testing import assert_allclose
from programs import random_program
from scipy import optimize

import slaen_sf as sl
from slaen_sf import theory
from slaen_sf.gaussian.marginals import Marginals
from slaen_sf.optimize.costs import Truncation
from slaen_sf.sensing.training.fock import truncated_moments

import strawberryfields as sf
from strawberryfields import ops

LAYOUTS = [{}, {"readout": "local"}, {"splitters": "tree"}, {"readout": "local", "splitters": "tree"}]
GUO = sl.SensorNetwork(10 / 0.735, transmissivity=0.735, transducer=sl.PhaseShift())


def random_faults(sensors, rng, **given):
    spreads = {"splitter_errors": 0.1, "insertion_loss": 0.02, "path_phases": 0.2, "drift": 0.05}
    spreads |= {"detector_efficiency": 0.05, "dark_noise": 0.02}
    middle = sl.Imperfections(
        insertion_loss=0.05, detector_efficiency=0.8, dark_noise=0.05, elapsed=2, **given
    )
    return middle.scattered(sensors, rng, **spreads)


@pytest.mark.parametrize("layout", LAYOUTS[1:])
def test_ideal_layouts_all_measure_alike(layout, rng):
    for sensors, rows in (1, 1), (2, 1), (5, 1), (6, 2), (7, 3), (3, 3):
        net, X = random_network(rng, sensors), rng.normal(size=(2, sensors))
        W = np.array(
            [random_weights(rng, sensors) + 0.1 * (rows > 1) * rng.normal(size=sensors) for _ in range(rows)]
        )
        assert_allclose(net.replace(**layout).moments(W, X), net.moments(W, X), atol=1e-10)


@pytest.mark.parametrize("backend", [None, sl.FastGaussian()])
def test_local_detectors_give_their_own_correlated_outcomes(backend, rng):
    net = sl.SensorNetwork(2, readout="local", transmissivity=0.8, thermal_photons=0.3, backend=backend)
    w, x = np.array([1, -2, 0.5]), rng.normal(size=3)
    outcomes = net.detect(w, np.tile(x, (20_000, 1)), rng)
    mean, covariance = stock_moments(net.program(w, x), np.eye(3))
    assert covariance[0, 1] > 0.05
    for direction in *np.eye(3), *rng.normal(size=(3, 3)):
        assert_normal(outcomes @ direction, mean @ direction, direction @ covariance @ direction)
    assert_normal(outcomes @ net.setting(w).gain, w @ x, theory.variance(net, w))


@pytest.mark.parametrize("layout", LAYOUTS + PROBES[1:])
@pytest.mark.parametrize("transducer", [None, sl.PhaseShift()])
def test_a_faulty_bench_equals_stock_strawberry_fields_and_can_be_corrected(layout, transducer, rng):
    faults, X = random_faults(5, rng), rng.normal(size=(3, 5))
    net = random_network(rng, 5, imperfections=faults, transducer=transducer, **layout)
    for W in random_weights(rng, 5), rng.normal(size=(3, 5)):
        mean, covariance = stock_moments(net.program(W, X[0]), net.setting(W).gain)
        assert_allclose(np.ravel(net.moments(W, X[0])), [*mean, *np.diag(covariance)], atol=1e-9)
        exact = (np.sin(X) if transducer else X) @ W.T
        assert not np.allclose(net.moments(W, X)[0], exact, atol=1e-3)
        assert_allclose(net.replace(corrected_for=faults).moments(W, X)[0], exact, atol=1e-9)


def test_faults_are_the_gates_that_the_manual_draws():
    faults = sl.Imperfections(
        splitter_errors=[[0.1], [-0.2]], insertion_loss=[[0.1], [0.2]], path_phases=[0.3, -0.1],
        drift=[0.01, 0.02], elapsed=5, detector_efficiency=0.7, dark_noise=0.25,
    )  # fmt: skip
    net, program = sl.SensorNetwork(squeezing_db=10, imperfections=faults), sf.Program(2)
    with program.context as q:
        ops.Sgate(np.log(10) / 2) | q[0]
        ops.BSgate(np.pi / 4 + 0.1) | q
        for mode, x, phase in (0, 1.0, 0.35), (1, 2.0, 0.0):
            for gate in ops.LossChannel(0.9), ops.Dgate(x), ops.Rgate(phase):
                gate | q[mode]
        ops.BSgate(-np.pi / 4 + 0.2) | q
        ops.LossChannel(0.8 * 0.7) | q[0]
    gain = np.sqrt(2 / 0.8 / 0.7)
    mean, variance = stock_moments(program, gain)
    assert_allclose(net.moments([1, 1], [1, 2]), [mean.item(), variance.item() + gain**2 * 0.25 / 4])


@pytest.mark.parametrize("layout", LAYOUTS[:3])
def test_no_unbiased_setting_beats_the_corrected_one(layout, rng):
    faults, w = random_faults(4, rng), rng.normal(size=4)
    net = sl.SensorNetwork(3, imperfections=faults, corrected_for=faults, **layout)
    best = net.setting(w)

    def error(change):
        moved = {"probe_angles": best.probe_angles + change[:3], "trims": best.trims + change[3:]}
        return theory.mean_squared_error(net, w, 10, type(best)(**vars(best) | moved))

    assert optimize.minimize(error, np.full(7, 0.05)).fun == pytest.approx(net.variance(w), rel=1e-6)


def test_a_tree_loses_light_as_the_logarithm_of_its_size():
    net, w = sl.SensorNetwork(10, imperfections=sl.Imperfections(insertion_loss=0.01)), np.ones(64)
    same = sl.SensorNetwork(10, transmissivity=0.99**6, transmissivity_before=0.99**6)
    assert net.replace(splitters="tree").variance(w) == pytest.approx(same.variance(w))
    assert net.variance(w) > 4 * same.variance(w)


@pytest.mark.parametrize("layout", [{}, {"readout": "local"}, {"phase_noise": 0.2, "readout": "local"}])
@pytest.mark.parametrize("transducer", [None, sl.PhaseShift(0.3)])
def test_shots_under_jitter_have_the_moments_and_the_error(layout, transducer, rng):
    faults = random_faults(3, rng, jitter=[0.3, 0.1, 0.5])
    net, w = (
        sl.SensorNetwork(8, imperfections=faults, transducer=transducer, **layout),
        np.array([1, -2, 0.5]),
    )
    x = np.array([0.9, -0.4, 0.3])
    outcomes, (mean, variance) = net.measure(w, np.tile(x, (100_000, 1)), rng), net.moments(w, x)
    squares = (outcomes - mean) ** 2
    assert abs(outcomes.mean() - mean) < 5 * np.sqrt(variance / len(outcomes))
    assert abs(squares.mean() - variance) < 5 * squares.std() / np.sqrt(len(outcomes))
    cut = np.quantile(outcomes, 0.02)
    assert theory.error_probability(net, w, [x], [1], -cut) == pytest.approx(0.02, abs=0.0025)
    assert net.replace(corrected_for=faults).moments(w, x)[0] == pytest.approx(
        w @ (np.sin(x) if transducer else x)
    )


@pytest.mark.parametrize("seed", range(6))
def test_each_detectors_own_moments_are_those_in_the_joint_covariance(seed):
    rng = np.random.default_rng(seed)
    program = random_program(rng, modes=5, gates=4 * seed, measured=False)
    for mode in 0, 2, 3:
        program.append(sf.ops.MeasureHomodyne(rng.normal()), [mode])
    circuit = sl.Circuit(program)
    batch = circuit._read(rng.uniform(0.1, 0.9, (1 + 9 * seed, 4)))[0]
    mean, covariance = circuit.detectors.quadratures.conjugates.moments(batch)
    compiled, blocks = (
        circuit.detectors.quadratures,
        np.einsum("nidjd->nijd", covariance.reshape(-1, 2, 3, 2, 3)),
    )
    for own in compiled.marginals(batch), Marginals(compiled.table, compiled.rows)(compiled.completed(batch)):
        assert_allclose(own.mean, mean.reshape(-1, 2, 3), atol=1e-12)
        assert_allclose(own.covariance, blocks, atol=1e-12)


@pytest.mark.parametrize("params", [{}, {"splitters": "tree"}, {"transducer": sl.PhaseShift()}])
def test_many_jittering_detectors_are_walked_with_few_lit_at_once(params, rng, monkeypatch):
    net = sl.SensorNetwork(8, imperfections=random_faults(40, rng, jitter=0.2), readout="local", **params)
    w, X = rng.normal(size=40), rng.normal(size=(70, 40))
    assert net.circuit(40).detectors.quadratures._forward_marginals.height <= 16
    forwards = net.moments(w, X)
    monkeypatch.setattr("slaen_sf.circuit.observables._MOST_LIT", 0)
    assert_allclose(forwards, net.moments(w, X), rtol=1e-10)


def test_jitter_of_many_detectors_has_its_closed_form():
    sensors, s, g = 40, 0.2, 10
    net = sl.SensorNetwork(squeezing_db=10, readout="local", imperfections=sl.Imperfections(jitter=s))
    x, p = 1 + (1 / g - 1) / sensors, 1 + (g - 1) / sensors
    exact = (1 / g + (np.cosh(s**2) - 1) * x + np.sinh(s**2) * p) / 4
    assert net.variance(np.full(sensors, sensors**-0.5)) == pytest.approx(exact)
    one = net.replace(readout="combined")
    assert one.variance([1, 2]) == pytest.approx(
        sl.SensorNetwork(squeezing_db=10, phase_noise=s).variance([1, 2])
    )


def test_each_detector_jitters_on_a_backend_too(rng):
    faults = sl.Imperfections(jitter=[1.0, 0.0])
    net = sl.SensorNetwork(50, probe="separable", imperfections=faults, backend=sl.FastGaussian())
    spreads = net.detect([1, 1], np.zeros((40, 2)), rng).std(0)
    assert spreads[0] > 1 > 0.1 > spreads[1]


@pytest.mark.parametrize("probe", PROBES)
def test_a_setting_gives_the_shots_of_its_weights(probe, rng):
    net = sl.SensorNetwork(2, imperfections=random_faults(4, rng), transducer=sl.PhaseShift(), **probe)
    X = rng.normal(size=(3, 4))
    for W in rng.normal(size=4), rng.normal(size=(2, 4)):
        assert_allclose(net.detect(net.setting(W), X, rng=0), net.detect(W, X, rng=0))
    with pytest.raises(ValueError, match="needs 0 values for carriers"):
        net.replace(transducer=None).detect(net.setting(W), X)


@pytest.mark.parametrize("loss", ["transmissivity", "transmissivity_before"])
@pytest.mark.parametrize("readout", ["combined", "local"])
def test_guo_and_others_from_the_program(loss, readout):
    w = np.full(4, 0.25)
    for probe, share, sigma in (
        ("entangled", 0.150, 0.09971),
        ("separable", 0.196, 0.11570),
        ("vacuum", 0, 0.15811),
    ):
        net = GUO.replace(transmissivity=1, probe=probe, readout=readout).set_params(**{loss: 0.735})
        setting = net.setting(w)
        assert np.sqrt(stock_moments(net.program(w, 0 * w), setting.gain)[1]) == pytest.approx(
            sigma, abs=5e-6
        )
        assert theory.phase_sensitivity(net, w) == pytest.approx(sigma, abs=5e-6)
        squeezed = np.sum(np.sinh(setting.squeezing) ** 2)
        assert squeezed / net.photons == pytest.approx(share, abs=5e-4)
        assert squeezed + np.sum(setting.carriers**2) == pytest.approx(net.photons)


@pytest.mark.parametrize("probe", [PROBES[0], PROBES[2]])
@pytest.mark.parametrize("share", [None, 0.4])
def test_photons_are_divided_as_a_numerical_optimiser_does(probe, share):
    w, eta, before, s = np.array([0.2, -1.0, 3.0]), np.array([0.9, 0.6, 1.0]), np.array([0.8, 1, 0.95]), 0.05
    net = sl.SensorNetwork(
        30,
        transmissivity=eta,
        transmissivity_before=before,
        phase_noise=s,
        transducer=sl.PhaseShift(share),
        **probe,
    )

    def variance(logits):
        shares = np.full(3, share) if share else 1 / (1 + np.exp(logits[3:]))
        each, entangled = 30 * np.exp(logits[:3]) / np.exp(logits[:3]).sum(), probe["probe"] == "entangled"
        squeezed = shares * each
        g = np.exp(2 * np.arcsinh(np.sqrt(squeezed.sum() if entangled else squeezed)))
        noise = np.cosh(s**2) / g + np.sinh(s**2) * g + np.exp(s**2) * (1 / (eta * before) - 1)
        return np.sum(w**2 * noise / (each - squeezed)) / 4 + np.sinh(s**2) * w.sum() ** 2

    assert net.variance(w) == pytest.approx(optimize.minimize(variance, np.zeros(6), tol=1e-12).fun, rel=1e-6)
    assert net.variance(w) == pytest.approx(theory.variance(net, w))


def test_phase_bounds_are_in_radians():
    coherent = sl.SensorNetwork(25, probe="vacuum", transducer=sl.PhaseShift())
    assert theory.cramer_rao_bound(coherent, [0.5, -0.5, 0]) == pytest.approx(1 / 100)
    assert coherent.variance([0.5, -0.5, 0]) == pytest.approx(1 / 100)
    assert 0.5 < theory.cramer_rao_bound(GUO, [0.25] * 4) / GUO.variance([0.25] * 4) < 1
    interferometer = sl.SensorNetwork(squeezing_db=10, transducer=sl.MachZehnder(400))
    assert theory.phase_sensitivity(interferometer, [1]) == pytest.approx(1 / np.sqrt(400 * 10))


@pytest.mark.parametrize(
    "params",
    [{"splitters": "tree"}, {"readout": "local", "transducer": sl.PhaseShift(), "phase_noise": 0.1}],
)
def test_gradients_reach_the_weights_and_the_faults(params, rng):
    tf = pytest.importorskip("tensorflow")
    faults, w, X = random_faults(3, rng, jitter=0.1), rng.normal(size=3), rng.normal(size=(2, 3))
    start = vars(faults) | {"w": w}
    variables = {name: tf.Variable(value, dtype="float64") for name, value in start.items()}

    def cost(w, **values):
        net = sl.SensorNetwork(5, imperfections=sl.Imperfections(**values), **params)
        mean, variance = net.moments(w, X)
        return mean[0] + variance[1]

    with tf.GradientTape() as tape:
        found = cost(**variables)
    assert found.numpy() == pytest.approx(cost(**start))
    for name, gradient in tape.gradient(found, variables).items():
        step = 1e-6 * rng.normal(size=np.shape(start[name])) * (np.abs(start[name]) > 1e-5)
        difference = cost(**start | {name: start[name] + step}) - cost(**start | {name: start[name] - step})
        assert np.sum(tf.convert_to_tensor(gradient) * step) == pytest.approx(
            difference / 2, rel=1e-4, abs=1e-13
        )


@pytest.mark.parametrize("trainer", [sl.SPSA(), sl.Tomography(squeezers=2), sl.MeasuredGradient()])
def test_models_train_on_a_local_faulty_bench_and_are_saved_whole(trainer, rng, tmp_path):
    X, y, normal = sl.datasets.hyperplane(3, 400, rng=0)
    faults = random_faults(3, rng, jitter=0.02)
    net = sl.SensorNetwork(5, readout="local", splitters="tree", imperfections=faults, corrected_for=faults)
    svm = sl.SensorSVM(net, trainer=trainer, shots=15_000, random_state=0).fit(X, y)
    assert svm.error_probability(X, y) < 1.25 * theory.error_probability(net, normal, X, y)
    pca = sl.SensorPCA(net, n_components=2, trainer=trainer, shots=20_000, random_state=0).fit(
        X * [4, 2, 0.5]
    )
    assert np.abs(pca.components_.diagonal()).min() > 0.9
    assert sl.save(svm, tmp_path / "model.json") == []
    loaded = sl.load(tmp_path / "model.json")
    assert repr(loaded.network) == repr(net)
    assert loaded.error_probability(X, y) == svm.error_probability(X, y)
    table = sl.export_settings(loaded)
    assert_allclose(
        table.query("stage == 'trim'").value.astype(float), -faults.path_phases - 2 * faults.drift
    )
    assert_allclose(table.query("element == 'gain'").value.astype(float), net.setting(svm.coef_[0]).gain)


def test_drawn_faults_follow_their_seed_and_their_rms():
    drawn = sl.Imperfections(detector_efficiency=0.99).scattered(
        4000, 1, path_phases=0.1, detector_efficiency=0.1
    )
    assert drawn.path_phases.std() == pytest.approx(0.1, rel=0.05)
    assert drawn.detector_efficiency.max() == 1
    assert_allclose(sl.Imperfections().scattered(4000, 1, path_phases=0.2).path_phases, 2 * drawn.path_phases)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sl.Imperfections(dark_noise=-20), "dark_noise must be from 0.*not in dB"),
        (lambda: sl.Imperfections(detector_efficiency=95), "detector_efficiency.*percent, got 95"),
        (lambda: sl.Imperfections(path_phases=[0, np.nan]), "path_phases must be finite"),
        (lambda: sl.Imperfections().scattered(3, phases=0.1), "a fault to scatter.*'phases'"),
        (lambda: sl.SensorNetwork(imperfections={"jitter": 0.1}), "must be None or an Imperfections"),
        (lambda: sl.SensorNetwork(readout="each"), "readout must be one of"),
        (lambda: sl.PhaseShift(1), r"squeezed_share.*\[0, 1\)"),
        (lambda: GUO.replace(photons=0).variance([1]), "count the carrier"),
        (lambda: theory.phase_sensitivity(sl.SensorNetwork(), [1]), "PhaseShift or MachZehnder"),
        (
            lambda: sl.SensorNetwork(imperfections=sl.Imperfections(splitter_errors=[0, 0, 0])).variance(
                [1, 1, 1]
            ),
            r"shape \(2,\) or \(2, 2\) for 3 sensors, got \(3,\)",
        ),
    ],
)
def test_bad_input(make, message):
    with pytest.raises(ValueError, match=message):
        make()


def test_fock_space_sees_the_correlations_of_local_detectors():
    tf = pytest.importorskip("tensorflow")
    net, w, X = sl.SensorNetwork(0.05, readout="local"), np.array([-0.6, 0.8]), np.array([[0.1, 0.3]])
    mean, variance = truncated_moments(net, X, Truncation(5e-3, 1))(tf.constant(w), X)
    assert_allclose([mean, variance], net.moments(w, X), rtol=1e-2)
