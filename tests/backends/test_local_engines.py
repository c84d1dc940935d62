"""Local engines in threads and other processes, and what they are spared."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose
from programs import program_of
from scipy.stats import unitary_group
from sklearn.model_selection import cross_val_score
from thewalrus import symplectic

import slaen_sf as sl
from slaen_sf.backends.portable import portable

import strawberryfields as sf
from strawberryfields import ops


@pytest.mark.parametrize("name", ["fast_gaussian", "gaussian", "bosonic", "fock", "tf"])
def test_what_holds_an_engine_can_be_copied_before_and_after_use(name, engine_named):
    network = sl.SensorNetwork(0.01, backend=engine_named(name))
    copies = [pickle.loads(pickle.dumps(network))]
    outcome = network.measure([1], [0.1], rng=0)
    for twin in *copies, pickle.loads(pickle.dumps(network)), copy.deepcopy(network):
        assert type(twin.backend) is type(network.backend)
        assert twin.measure([1], [0.1], rng=0) == outcome


def test_a_copied_engine_goes_on_from_the_same_state(engine_named):
    engine, program = engine_named("fast_gaussian"), sf.Program(1)
    program.append(sf.ops.Xgate(3.0), [0])
    engine.run(program)
    assert pickle.loads(pickle.dumps(engine)).run(program).state.means()[0] == pytest.approx(6)


def test_cross_validation_in_two_processes(engine_named):
    X, y = np.array([[0.9], [-0.8]] * 4), [1, 0] * 4
    network = sl.SensorNetwork(backend=engine_named("fast_gaussian"))
    svm = sl.SensorSVM(network, trainer=sl.Tomography(), shots=20, random_state=0)
    assert list(cross_val_score(svm, X, y, cv=2, n_jobs=2, error_score="raise")) == [1, 1]


@pytest.mark.parametrize("name", [None, "fast_gaussian", "gaussian", "bosonic"])
def test_threads_that_share_a_network_get_what_each_would_alone(name, engine_named):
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


def awkward_matrices():
    """Pure states that are wide in x or far turned, equal squeezings, and unentangled unequal ones."""
    mixer = symplectic.interferometer(unitary_group.rvs(3, random_state=0))
    yield symplectic.squeezing([-0.5, 0, 0.3], [0, 0, 0])
    yield symplectic.squeezing([0.5, 0.9, 0.2], [2.5, 1, -2])
    yield mixer @ symplectic.squeezing([0.5, 0.5, 0], [0, 0, 0]) @ mixer
    yield mixer


@pytest.mark.parametrize("matrix", list(awkward_matrices()))
def test_matrices_reach_a_stock_engine_as_they_are(matrix, hbar):
    shift, heat = np.arange(6.0), np.diag([1, 3, 1] * 2)
    for operation in (
        ops.Gaussian(hbar / 2 * matrix @ matrix.T, shift),
        ops.Gaussian(hbar / 2 * matrix @ heat @ matrix.T),
        ops.Ggate(matrix, shift),
        ops.Ggate(matrix, shift).H,
    ):
        program = program_of(3, (ops.DisplacedSqueezed(1, 1, 0.3), 0), (operation, 2, 0, 1))
        mean, covariance = sl.Circuit(program).moments()
        state = sf.Engine("gaussian").run(portable(program), compile_options={"warn_connected": False}).state
        assert_allclose(state.means(), np.sqrt(2 * hbar) * mean, atol=1e-10)
        assert_allclose(state.cov(), 2 * hbar * covariance, atol=1e-10)


def test_post_selection_that_a_backend_gets_wrong_is_refused():
    class OneByOne(sl.FastGaussian):
        def rotation(self, phi, mode):
            super().rotation(phi, mode)

    program = program_of(2, (ops.S2gate(1), 0, 1), (ops.MeasureHeterodyne(1j), 0), (ops.MeasureX, 1))
    with pytest.raises(sl.BackendError, match="half its value"):
        sl.Circuit(program, backend=sf.Engine("bosonic")).sample()
    program.circuit[1:] = program.circuit[:0:-1]
    for backend in "gaussian", OneByOne():
        with pytest.raises(sl.BackendError, match="does not condition earlier"):
            sl.Circuit(program, backend=sf.Engine(backend)).sample()
