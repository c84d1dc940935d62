"""Networks that users extend, by the hooks or by overriding `program`."""

import numpy as np
import pytest
from helpers import assert_normal, stock_moments, tf
from networks import PROBES, with_gate
from numpy.testing import assert_allclose
from sklearn.base import clone

import slaen_sf as sl

from strawberryfields import ops


class ByOverride(sl.SensorNetwork):
    efficiency = 0.8

    def program(self, w, x):
        program = super().program(w, x)
        program.append(ops.LossChannel(self.efficiency), [0])
        program.circuit.insert(-1, program.circuit.pop())
        return program


class ByHook(sl.SensorNetwork):
    efficiency: float = 0.8

    def before_detectors(self, modes):
        return [(ops.LossChannel(self.efficiency), 0)]


class Clipping(sl.SensorNetwork):
    def program(self, w, x):
        return super().program(w, np.clip(x, -3, 3))


LOSSY = pytest.mark.parametrize("kind", [ByOverride, ByHook])
GAIN = (np.sqrt(11) + np.sqrt(10)) ** 2


@pytest.mark.parametrize(
    ("gate", "modes"),
    [
        (ops.Rgate(0.3), [0]), (ops.Sgate(0.3, 0.7).H, [1]), (ops.Xgate(0.4), [0]),
        (ops.BSgate(0.3, 0.9), [2, 0]),
        (ops.S2gate(0.2, 0.4), [0, 2]), (ops.LossChannel(0.5), [1]), (ops.Coherent(0.5, 1), [1]),
        (ops.CXgate(0.4).H, [1, 0]), (ops.MZgate(0.0, 0.4), [0, 1]),
    ],
)  # fmt: skip
def test_an_extra_gate_changes_the_fast_engine_as_it_does_strawberry_fields(gate, modes, rng):
    net, w, x = with_gate(lambda w, x: gate, modes, -5), rng.normal(size=3), rng.normal(size=3)
    mean, variance = stock_moments(net.program(w, x), net.setting(w).gain)
    assert_allclose(net.moments(w, x), [mean.item(), variance.item()], atol=1e-9)
    assert not np.allclose(net.moments(w, x), sl.SensorNetwork(2, transmissivity=0.8).moments(w, x))


@pytest.mark.parametrize(
    "reads", [lambda w, x: w[0], lambda w, x: x[1] / 3, lambda w, x: 0.4 * float(np.all(x != 0))]
)
def test_a_gate_may_follow_the_weights_or_the_data(reads):
    net, w, X = (
        with_gate(lambda w, x: ops.Rgate(reads(w, x)), [0]),
        [0.7, 2.0],
        np.array([[0.5, 1.0], [0, -2.0]]),
    )
    stock = [np.ravel(stock_moments(net.program(w, x), net.setting(w).gain)[1]) for x in X]
    assert_allclose(net.moments(w, X)[1], np.ravel(stock), rtol=1e-9)
    with pytest.raises(sl.BackendError, match="reads the weights or the data"):
        net.circuit(2)


@pytest.mark.parametrize("backend", [None, sl.FastGaussian()])
def test_an_override_that_changes_the_data_is_obeyed(backend):
    net = Clipping(backend=backend, phase_noise=0.01)
    assert_allclose(net.moments([1, 1], [[10, 0], [1, -5]])[0], [3, -2])
    assert_normal(net.measure([1, 1], np.tile([10, 0], (50, 1)), rng=0), *net.moments([1, 1], [10, 0]))
    with pytest.raises(sl.BackendError, match="behind a function as transducer"):
        sl.SensorSVM(net.replace(transducer=np.sin), shots=500).fit([[1.0], [-1.0]], [0, 1])


def test_an_override_that_draws_its_gates_at_random_is_refused(rng):
    with pytest.raises(sl.BackendError, match="same circuit each time"):
        with_gate(lambda w, x: ops.Rgate(rng.normal()), [0]).variance([1, 1])


@LOSSY
@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize(
    "extra", [{}, {"transmissivity": [0.9, 0.5, 1], "thermal_photons": 0.2, "phase_noise": 0.1}]
)
def test_added_loss_leaves_estimates_unbiased(kind, probe, extra, rng):
    net, W, X = kind(10, **probe, **extra), rng.normal(size=(3, 3)), rng.normal(size=(4, 3))
    for weights in W[0], W[:2], W:
        assert_allclose(net.moments(weights, X)[0], X @ weights.T, atol=1e-12)
    assert_normal(net.measure(W[0], np.tile(X[0], (5000, 1)), rng), *net.moments(W[0], X[0]))
    assert net.variance(W[0]) > sl.SensorNetwork(10, **probe, **extra).variance(W[0])


@LOSSY
def test_added_loss_leaves_a_transducers_slope(kind):
    assert kind(transducer=sl.MachZehnder(400)).moments([1, 2], [0.3, 0])[0] == pytest.approx(
        20 * np.sin(0.15)
    )


@LOSSY
def test_theory_describes_the_changed_circuit(kind):
    assert sl.theory.variance(kind(10), [0.6, 0.8]) == pytest.approx((1 / GAIN + 0.25) / 4)
    assert sl.theory.advantage_db(kind(10), [1, 1], over="vacuum") == pytest.approx(6.595, abs=1e-3)
    rival = kind(10, probe="separable", allocation="optimal").variance([1, 1])
    assert sl.theory.advantage_db(kind(10), [1, 1]) == pytest.approx(
        10 * np.log10(rival / kind(10).variance([1, 1]))
    )
    with pytest.raises(ValueError, match="added gates"):
        sl.theory.helstrom_error(kind(10), [1, 1])


def test_bounds_see_gates_among_the_sensors():
    class Lossy(sl.SensorNetwork):
        def before_sensors(self, modes):
            return [(ops.LossChannel(0.5), mode) for mode in modes]

        def after_sensors(self, modes):
            return [(ops.LossChannel(0.7), mode) for mode in modes]

    same = sl.SensorNetwork(2, transmissivity_before=0.5, transmissivity=0.7)
    for figure in sl.theory.cramer_rao_bound, sl.theory.variance, sl.theory.advantage_db:
        assert figure(Lossy(2), [1, -2]) == pytest.approx(figure(same, [1, -2]))
    assert sl.theory.log_negativity(Lossy(2), [1, -2]) == pytest.approx(
        sl.theory.log_negativity(same, [1, -2])
    )


@LOSSY
def test_a_class_attribute_is_read_at_every_call(kind, monkeypatch):
    net = kind(10)
    net.variance([1.0])
    monkeypatch.setattr(kind, "efficiency", 0.5)
    assert net.variance([1.0]) == pytest.approx((1 / GAIN + 1) / 4)


@LOSSY
def test_models_train_on_it_and_keep_the_gate_around_a_pca(kind):
    X, y, _ = sl.datasets.low_rank(4, 200, rank=2, rng=0)
    pca = sl.SensorPCA(n_components=2, trainer=sl.Tomography(), shots=500)
    svm = sl.SensorSVM(kind(10), trainer=sl.Tomography(), pca=pca, shots=1500, random_state=0).fit(X, y)
    assert svm.error_probability(X, y) < 0.2
    mean, variance = stock_moments(svm.program(X[0]), svm.network.setting(svm.coef_[0]).gain)
    assert_allclose([mean.item(), variance.item()], svm.network.moments(svm.coef_[0], X[0]))


def test_annotated_attributes_are_parameters():
    class Uneven(ByHook):
        phases: np.ndarray = np.zeros(2)

    svm = clone(sl.SensorSVM(Uneven(3, efficiency=0.6))).set_params(network__phases=np.ones(2))
    assert repr(svm.network) == "Uneven(photons=3.0, efficiency=0.6, phases=array([1., 1.]))"
    with pytest.raises(ValueError, match="has no parameter 'eficiency'"):
        ByHook(eficiency=1)


@pytest.mark.parametrize(
    ("gates", "message"),
    [
        ([ops.Rgate(1)], "pairs of a gate and its modes"),
        ([(ops.Rgate(1), 2)], "from 0 to 1"),
        ([(ops.LossChannel(0), 0)], "no longer see"),
        ([(ops.LossChannel(1.2), 0)], r"in \[0, 1\]"),
        ([(ops.Kgate(1), 0)], "Kgate"),
    ],
)
def test_bad_hooks(gates, message):
    with pytest.raises(ValueError, match=message):
        type("Odd", (sl.SensorNetwork,), {"before_detectors": lambda *_: gates})().variance([1, 1])


@pytest.mark.parametrize("kind", [sl.SensorNetwork, ByOverride, ByHook])
@pytest.mark.parametrize("probe", PROBES[:2])
def test_a_networks_circuit_gives_its_moments(kind, probe, rng):
    net, w, X = (
        kind(2, transmissivity=0.8, thermal_photons=0.1, **probe),
        rng.normal(size=3),
        rng.normal(size=(5, 3)),
    )
    (mean, covariance), gain = net.circuit(3).moments(net.values(w, X)), np.atleast_1d(net.setting(w).gain)
    assert_allclose([mean @ gain, covariance @ gain @ gain], net.moments(w, X))


@LOSSY
@pytest.mark.parametrize("readout", ["combined", "local"])
@pytest.mark.parametrize("known", [False, True])
def test_added_gates_do_not_correct_faults_that_nobody_knows(kind, readout, known, rng):
    faults = sl.Imperfections(insertion_loss=0.02).scattered(3, 0, splitter_errors=0.2, path_phases=0.4)
    bench = {"readout": readout, "imperfections": faults, "corrected_for": faults if known else None}
    w, X = rng.normal(size=3), rng.normal(size=(4, 3))
    assert_allclose(kind(**bench).moments(w, X)[0], sl.SensorNetwork(**bench).moments(w, X)[0])
    with pytest.raises(sl.BackendError, match="errors in its angles"):
        Clipping(**bench).moments(w, X)


class Lossy(sl.SensorNetwork):
    def before_detectors(self, modes):
        return [(ops.LossChannel(0.8), mode) for mode in modes]


class PassesOn(Lossy):
    def program(self, w, x):
        return super().program(w, x)


class Reads(Lossy):
    def program(self, w, x):
        return super().program(w, np.array(x))


@pytest.mark.parametrize("kind", [Lossy, PassesOn, Reads])
def test_the_gain_does_not_know_when_the_source_misfires(kind):
    """This outlier state adds to the carrier, and so to the slope."""
    params = {"transducer": sl.PhaseShift(0.2), "outlier_rate": 0.5, "outlier_state": sl.GaussianState(-2j)}
    exact = sl.SensorNetwork(4, transmissivity=0.8, **params).moments([1.0], [0.3])
    assert exact[0] > 1.2 * np.sin(0.3)
    assert_allclose(kind(4, **params).moments([1.0], [0.3]), exact, rtol=1e-6)
    if kind is Lossy:
        assert_allclose(kind(4, **params).moments(tf.ones(1), [0.3]), exact, rtol=1e-6)


def test_a_parameter_may_be_annotated_with_a_type_that_only_the_type_checker_sees():
    class Lossy(sl.SensorNetwork):
        efficiency: float | Tensor = 0.8  # noqa: F821

    assert Lossy(efficiency=0.5).get_params()["efficiency"] == 0.5
    assert Lossy().efficiency == 0.8


def test_a_hook_may_be_set_on_one_network():
    network = sl.SensorNetwork(10)
    network.before_detectors = lambda modes: [(ops.LossChannel(0.8), 0)]
    assert network.variance([1.0]) == pytest.approx(ByHook(10).variance([1.0]))
