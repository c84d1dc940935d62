"""One conformance suite for every backend, and the stock backends' faults."""

import pickle
import re

import numpy as np
import pytest
from helpers import assert_normal, stock_moments
from numpy.testing import assert_allclose

import slaen_sf as sl

import strawberryfields as sf


class OwnBackend:
    def __init__(self):
        self.jobs, self.rng = [], np.random.default_rng(0)

    def run(self, program, shots):
        self.jobs.append(shots)
        return sf.Engine(sl.FastGaussian(self.rng)).run(program, shots=shots)


FOCK = ("fock", "tf")
LOCAL = ("default", "fast_gaussian", "gaussian", "bosonic", *FOCK)
SHOTS = {"gaussian": 300, "bosonic": 300, "fock": 100}


@pytest.fixture(params=[*LOCAL, "remote", "own"])
def name(request):
    return request.param


@pytest.fixture
def backend(name, request, engine_named):
    if name == "remote":
        return request.getfixturevalue("cloud").engine()
    if name == "own":
        return OwnBackend()
    return None if name == "default" else engine_named(name)


CASES = {
    "entangled": ({"transmissivity": [0.9, 0.7], "transmissivity_before": 0.8}, [-0.6, 0.8]),
    "separable": ({"probe": "separable", "allocation": "optimal"}, [1.0, -2.0]),
    "vacuum": ({"probe": "vacuum"}, [0.0, 1.0]),
    "thermal": ({"transmissivity": 0.6, "thermal_photons": 0.1}, [-1.0]),
    "mach-zehnder": ({"transducer": sl.MachZehnder(0.3)}, [2.0]),
    "function": ({"transducer": np.sin}, [1.0, 1.0]),
    "phase noise": ({"phase_noise": 0.3}, [1.0]),
    "outliers": ({"outlier_rate": 0.3, "outlier_state": sl.GaussianState(0.3)}, [1.0]),
}


@pytest.mark.parametrize("case", CASES)
def test_outcomes_have_the_exact_moments(case, name, backend):
    if name == "tf" and case in ("phase noise", "outliers"):
        pytest.skip("a mixture has no one state")
    params, w = CASES[case]
    net, x = sl.SensorNetwork(0.05 if name in FOCK else 1.5, **params), np.array([0.3, -0.2])[: len(w)]
    shots = min(SHOTS.get(name, 5000), 100 if case == "phase noise" else 5000)
    if name != "tf":  # its shots are too slow, and are tested on bright light
        outcomes = net.replace(backend=backend).measure(w, np.tile(x, (shots, 1)), rng=1)
        assert_normal(outcomes, *net.moments(w, x))
    if name in FOCK and case not in ("phase noise", "outliers"):  # the state shows what shots cannot
        mean, variance = stock_moments(net.program(w, x), net.setting(w).gain, name, cutoff_dim=7)
        assert_allclose([mean.item(), variance.item()], net.moments(w, x), rtol=5e-3)


@pytest.mark.parametrize("wrong", [0, -1, 2, 0.5])
@pytest.mark.parametrize(("shots", "mean"), [(100, 0.3), (10, 2.2)])
def test_the_fewest_shots_notice_a_wrong_factor(wrong, shots, mean, rng):
    outcomes = rng.normal(mean, 0.4, shots)
    assert_normal(outcomes, mean, 0.16)
    with pytest.raises(AssertionError):
        assert_normal(wrong * outcomes, mean, 0.16)


def test_light_sources_and_units(name, backend, hbar):
    if name == "tf":
        pytest.skip("its shots are too slow, and are tested on bright light")
    amplitude, r = (0.5 + 0.2j, 0.1) if name in FOCK else (3 + 1j, 0.8)
    source = sl.LightSource(sl.GaussianState(amplitude, r), backend=backend)
    outcomes, angles, _ = source.measure(SHOTS.get(name, 5000), rng=0)
    assert_normal(outcomes, (amplitude * np.exp(-1j * angles)).real, np.exp(-2 * r * np.cos(2 * angles)) / 4)


@pytest.mark.parametrize("name", FOCK)
def test_bright_light_in_fock_space(backend, monkeypatch):
    monkeypatch.setattr(sf, "hbar", 1)
    backend.backend_options["cutoff_dim"] = 13
    outcomes = sl.SensorNetwork(0.1, backend=backend).measure([-2.0], np.full((11, 1), 1.8), rng=0)
    assert_normal(outcomes, -3.6, sl.SensorNetwork(0.1).variance([2.0]))


def test_detectors_keep_their_correlations(name, backend):
    if name in FOCK:
        pytest.skip("three modes of bright light do not fit in Fock space")
    net, W = sl.SensorNetwork(8, transmissivity=[1, 0.3, 1]), np.array([[1.0, 0, 0.2], [1, 0.5, 0]])
    outcomes = net.replace(backend=backend).measure(W, np.zeros((300, 3)), rng=0)
    covariance = stock_moments(net.program(W, np.zeros(3)), net.setting(W).gain)[1]
    assert_normal(outcomes @ [1, -1], 0, covariance @ [1, -1] @ [1, -1])


def test_training_and_prediction_code_does_not_change(name, backend):
    X, y = np.array([[0.5], [0.45], [-0.45], [-0.5]]), [1, 1, 0, 0]
    net = sl.SensorNetwork(0.05, backend=backend)
    svm = sl.SensorSVM(net, trainer=sl.Tomography(), shots=20, random_state=0).fit(X, y)
    assert svm.coef_[0, 0] > 0
    assert set(svm.predict(X)) <= {0, 1}
    if name not in FOCK:
        X = np.outer([1, -1, 0.5, -0.5], [3.0, 0.0])
        pca = sl.SensorPCA(net, trainer=sl.Tomography(), shots=100, random_state=0).fit(X)
        assert pca.components_[0, 0] > 0.98


@pytest.mark.parametrize("name", LOCAL)
def test_seeded_runs_repeat_and_leave_the_global_generator(backend):
    net, before = sl.SensorNetwork(0.05, backend=backend), pickle.dumps(np.random.get_state())  # noqa: NPY002
    first, again, other = (net.measure([1.0], [[0.1], [0.1]], rng=seed) for seed in (0, 0, 1))
    assert np.array_equal(first, again)
    assert len({*first, *other}) == 4
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_a_used_engine_starts_afresh():
    engine, program = sf.Engine("gaussian"), sf.Program(2)
    program.append(sf.ops.Dgate(100.0), [1])
    engine.run(program)
    assert abs(sl.SensorNetwork(backend=engine).measure([1, 1], [0, 0], rng=0)) < 1


def test_programs_avoid_what_is_wrong_upstream():
    net = sl.SensorNetwork(transmissivity=[0.5, 1, 0.9], thermal_photons=1, transducer=sl.MachZehnder())
    w, x = [-1, 0, 2e-9], [0.1, 0.2, 1e-30]
    program = net.program(w, x)
    assert not program.free_params
    for command in program.circuit:
        assert not getattr(command.op, "dagger", False)
        assert not isinstance(command.op, sf.ops.ThermalLossChannel | sf.ops.Interferometer)
    reloaded = sf.io.loads(sf.io.to_blackbird(program).serialize())
    assert_allclose([m.item() for m in stock_moments(reloaded, net.setting(w).gain)], net.moments(w, x))


@pytest.mark.parametrize("name", FOCK)
def test_a_cutoff_that_truncates_is_refused(backend):
    with pytest.raises(sl.BackendError, match=r"cutoff_dim=7 would truncate.*at least \d+"):
        sl.SensorNetwork(1, backend=backend).measure([1, 1], [0, 0])


def test_outcomes_beyond_the_fock_backends_grid_are_refused():
    with pytest.raises(sl.BackendError, match="cuts them off"):
        sl.LightSource(5, backend=sf.Engine("fock", backend_options={"cutoff_dim": 80})).measure(1, angles=0)


def test_identical_programs_go_out_as_one_job():
    backend, X = OwnBackend(), np.array([[100.0], [200], [100], [100], [200]])
    assert_allclose(sl.SensorNetwork(backend=backend).measure([1], X), X[:, 0], atol=1)
    assert backend.jobs == [3, 2]


X, y = np.array([[0.9, 0.2], [0.7, -0.5], [-0.8, 0.3], [-0.6, -0.4]]), np.array([1, 1, -1, -1])


def test_spsa_trains_through_a_remote_engine(cloud):
    svm = sl.SensorSVM(sl.SensorNetwork(backend=cloud.engine()), shots=300, random_state=0).fit(X, y)
    assert svm.error_probability(X, y) < 0.01
    assert sum(int(re.search(r"shots=(\d+)", job["circuit"])[1]) for job in cloud.jobs) == svm.shots_used_


@pytest.mark.parametrize(
    ("status", "message"), [("failed", "'failed'.*log book"), ("cancelled",) * 2, ("queued", "timed out")]
)
def test_a_job_that_goes_wrong_is_an_error_and_training_is_kept(cloud, status, message):
    cloud.status_of = lambda number: status if number == 10 else "complete"
    net = sl.SensorNetwork(backend=sl.Remote(cloud.engine(), timeout=0.2 if status == "queued" else 60))
    svm = sl.SensorSVM(net, trainer=sl.Tomography(), shots=60, random_state=0)
    with pytest.raises(sl.BackendError, match=message):
        svm.fit(X, y)
    assert svm.error_probability(X, y) < 0.05
    assert cloud.jobs[10]["status"] in ("failed", "cancelled")
    assert svm.resume(X, y).shots_used_ == 60


def test_a_device_that_cannot_run_the_circuit_gets_no_job(cloud):
    cloud.compiler = "Xunitary"
    with pytest.raises(sl.BackendError, match="lacks Dgate, LossChannel, MeasureHomodyne"):
        sl.SensorNetwork(transmissivity=0.9, backend=cloud.engine()).measure([1, 1], X)
    cloud.compiler, cloud.modes = "gaussian", 1
    with pytest.raises(sl.BackendError, match="2 modes"):
        sl.SensorNetwork(backend=cloud.engine()).measure([1, 1], X)
    assert not cloud.jobs


def test_a_remote_engine_without_a_connection_is_refused_when_it_is_set():
    with pytest.raises(ValueError, match="needs connection="):
        sl.SensorNetwork(backend=sf.RemoteEngine("X8"))


def test_gradient_refuses_what_it_cannot_differentiate():
    with pytest.raises(ValueError, match="cannot differentiate a OwnBackend"):
        sl.SensorSVM(sl.SensorNetwork(backend=OwnBackend()), trainer=sl.Gradient()).fit(X, y)
