"""Local engines in threads and other processes, and the sampling of those in Fock space."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import slaen_sf as sl

import strawberryfields as sf


def engine_named(name):
    backend = sl.FastGaussian(0) if name == "fast_gaussian" else name
    return sf.Engine(backend, backend_options={"cutoff_dim": 6} if name in ("fock", "tf") else {})


@pytest.mark.parametrize("name", ["fast_gaussian", "gaussian", "bosonic", "fock", "tf"])
def test_what_holds_an_engine_can_be_copied_before_and_after_use(name):
    network = sl.SensorNetwork(0.01, backend=engine_named(name))
    copies = [pickle.loads(pickle.dumps(network))]
    outcome = network.measure([1], [0.1], rng=0)
    for twin in *copies, pickle.loads(pickle.dumps(network)), copy.deepcopy(network):
        assert type(twin.backend) is type(network.backend)
        assert twin.measure([1], [0.1], rng=0) == outcome


def test_a_copied_engine_goes_on_from_the_same_state():
    engine, program = engine_named("fast_gaussian"), sf.Program(1)
    program.append(sf.ops.Xgate(3.0), [0])
    engine.run(program)
    assert pickle.loads(pickle.dumps(engine)).run(program).state.means()[0] == pytest.approx(6)


def test_cross_validation_in_two_processes():
    X, y = np.array([[0.9], [-0.8]] * 4), [1, 0] * 4
    network = sl.SensorNetwork(backend=engine_named("fast_gaussian"))
    svm = sl.SensorSVM(network, trainer=sl.Tomography(), shots=20, random_state=0)
    assert list(cross_val_score(svm, X, y, cv=2, n_jobs=2, error_score="raise")) == [1, 1]


@pytest.mark.parametrize("name", [None, "fast_gaussian", "gaussian", "bosonic"])
def test_threads_that_share_a_network_get_what_each_would_alone(name):
    network = sl.SensorNetwork(2, backend=name and engine_named(name))

    def measure(k):
        return network.measure([1.0, k], np.full((10, 2), 10.0 * k), rng=k)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            together = list(pool.map(measure, range(8)))
    finally:
        sys.setswitchinterval(interval)
    assert np.array_equal(together, list(map(measure, range(8))))
