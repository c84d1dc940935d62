import numpy as np
import pytest
from helpers import Lab, keras, tf, times_floor
from networks import PROBES, random_network, random_weights, with_gate
from numpy.testing import assert_allclose
from programs import differences

import slaen_sf as sl

from strawberryfields import ops


def variables(*values):
    return [tf.Variable(value, dtype=tf.float64) for value in values]


def closed_form(w, X, photons, eta, before):
    g = (tf.sqrt(photons + 1) + tf.sqrt(photons)) ** 2
    variance = tf.reduce_sum(w**2 / eta * (before * eta / g + 1 - before * eta + 0.6 * (1 - eta))) / 4
    return tf.linalg.matvec(X, w), variance


def simulated(w, X, photons, eta, before):
    net = sl.SensorNetwork(photons, transmissivity=eta, transmissivity_before=before, thermal_photons=0.3)
    return net.moments(w, X)


def gradients(moments, arguments):
    with tf.GradientTape() as tape:
        mean, variance = moments(*arguments)
        loss = tf.reduce_mean(tf.sin(mean) + variance)
    return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(loss, arguments)]


@pytest.mark.parametrize(("sensors", "mode"), [(2, "eager"), (10, "xla"), (100, "graph")])
def test_gradients_equal_those_of_the_closed_form(sensors, mode, rng):
    arguments = variables(
        np.ones(sensors), rng.normal(size=(4, sensors)), 3.0, *rng.uniform(0.3, 1, (2, sensors))
    )
    ours = gradients if mode == "eager" else tf.function(gradients, jit_compile=mode == "xla")
    axis = np.eye(sensors)
    for w in (
        rng.normal(size=sensors),
        random_weights(rng, sensors),
        axis[0],
        -axis[0],
        -axis[-1],
        0 * axis[0],
    ):
        arguments[0].assign(w)
        for got, exact in zip(ours(simulated, arguments), gradients(closed_form, arguments), strict=True):
            assert_allclose(got, exact, atol=1e-8, rtol=0)
        arguments[3].assign(np.where(rng.random(sensors) < 0.5, 1, arguments[3]))  # some sensors lose nothing


EXTRAS = [
    {},
    {"phase_noise": 0.2, "transducer": sl.MachZehnder(4)},
    {"outlier_rate": 0.1, "outlier_state": sl.GaussianState(1 + 1j, 0.2, 0.4, 0.1), "phase_noise": 0.1},
]


@pytest.mark.parametrize(
    ("probe", "extra", "sensors"),
    [
        *zip(PROBES[:1] * 3, EXTRAS, [1, 7, 2], strict=True),
        *zip(PROBES[1:], EXTRAS[::-1], [7, 2, 1], strict=True),
    ],
)
def test_tensors_give_the_numpy_moments_and_their_differences(probe, extra, sensors, rng):
    net, w, X = (
        random_network(rng, sensors, **probe, **extra),
        rng.normal(size=sensors),
        rng.normal(size=(3, sensors)),
    )
    assert_allclose(net.moments(tf.constant(w), X), net.moments(w, X), atol=1e-11)

    def loss(step):
        mean, variance = net.moments(w + step * dw, X + step * dX)
        return np.mean(np.sin(mean) + variance)

    dw, dX = rng.normal(size=w.shape), rng.normal(size=X.shape)
    by_w, by_X = gradients(net.moments, variables(w, X))
    assert np.vdot(by_w, dw) + np.vdot(by_X, dX) == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, abs=1e-6)


@pytest.mark.parametrize("probe", PROBES)
def test_gradients_are_finite_at_the_edges(probe):
    def moments(w, eta):
        return sl.SensorNetwork(2, transmissivity=eta, **probe).moments(w, np.ones((1, 3)))

    for w in [0, 0, 0], [0, -1, 0]:
        by_w, by_eta = gradients(moments, variables(w, 1.0))
        assert np.isfinite(by_eta)
        assert np.isfinite(by_w).all()
        assert float(by_w[0]) == pytest.approx(np.cos(w[1]))


@pytest.mark.parametrize(("gate", "modes"), [(ops.S2gate(0.2, 0.4), [0, 3]), (ops.BSgate(0.3, 0.9), [2, 0])])
def test_an_extra_gate_reaches_tensorflow_too(gate, modes, rng):
    net, w, x = with_gate(lambda w, x: gate, modes, -4), rng.normal(size=4), rng.normal(size=4)
    assert_allclose(net.moments(tf.constant(w), x), net.moments(w, x), atol=1e-12)


def test_transducers_on_tensors():
    X = tf.constant([[2.0, 0.3]])
    assert_allclose(sl.SensorNetwork(transducer=sl.RFPhotonic()).moments([1], X)[0], 2 * np.sin(0.3))
    with pytest.raises(ValueError, match="gradients are lost"):
        sl.SensorNetwork(transducer=np.sin).moments([1, 1], X)


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # Keras's own
def test_moments_in_a_keras_model(rng):
    class Sensors(keras.layers.Layer):
        def build(self, shape):
            self.net, self.w = sl.SensorNetwork(5), self.add_weight(shape=shape[-1:], initializer="zeros")

        def call(self, X):
            return self.net.moments(self.w, X)[0][:, None]

    model, X = keras.Sequential([keras.Input((3,)), Sensors()]), rng.normal(size=(50, 3))
    model.compile(keras.optimizers.SGD(0.2), "mse")
    model.fit(X, X @ [1, -2, 0.5], epochs=20, verbose=0)
    assert_allclose(model.get_weights()[0], [1, -2, 0.5], atol=0.01)


X, y, NORMAL = sl.datasets.hyperplane(5, 300, rng=0)


@pytest.mark.parametrize(
    "params", [*PROBES[::2], {"transmissivity": np.linspace(0.5, 1, 5), "phase_noise": 0.05}]
)
def test_gradient_training_reaches_the_floor_without_shots(params):
    svm = sl.SensorSVM(sl.SensorNetwork(10, **params), trainer=sl.Gradient(), random_state=0).fit(X, y)
    assert times_floor(svm, X, y, NORMAL) < 1.1
    assert svm.shots_used_ == 0


def test_gradient_and_spsa_descend_the_same_cost():
    def fitted(trainer, seed):
        return (
            sl.SensorSVM(trainer=trainer, shots=400_000, regularization=3, random_state=seed).fit(X, y).coef_
        )

    exact = fitted(sl.Gradient(), 0)
    # A large perturbation would smooth the cost. One fit's weights scatter by 4%.
    measured = np.mean([fitted(sl.SPSA(c=0.05, a=2), seed) for seed in range(3)], axis=0)
    assert_allclose(measured, exact, atol=0.06 * np.linalg.norm(exact))


@pytest.mark.parametrize("transducer", [sl.MachZehnder(4), sl.RFPhotonic()])
def test_gradient_trains_through_transducers_and_for_three_classes(transducer, rng):
    labels = rng.integers(3, size=90)
    phases = np.array([[1, 0], [-1, 1], [-1, -1]])[labels] + rng.normal(0, 0.1, (90, 2))
    X = phases if isinstance(transducer, sl.MachZehnder) else np.hstack([np.ones((90, 2)), phases])
    svm = sl.SensorSVM(sl.SensorNetwork(transducer=transducer), trainer=sl.Gradient(steps=300)).fit(X, labels)
    assert svm.error_probability(X, labels) < 0.02


def test_gradient_refuses_a_lab():
    with pytest.raises(ValueError, match="cannot differentiate a Lab"):
        sl.SensorSVM(trainer=sl.Gradient()).fit(Lab(X), y)


def test_fock_gradients_agree_and_train_a_classifier(caplog):
    X, y = np.array([[0.4, 0.1], [0.2, 0.4], [-0.3, -0.2], [-0.1, -0.4]]), np.array([1, 1, -1, -1])
    net = sl.SensorNetwork(0.1, transmissivity=0.9)
    fock, exact = (
        sl.SensorSVM(
            net, trainer=sl.Gradient(steps=8, a=1.0, method=method, tolerance=0.01), random_state=1
        ).fit(X, y)
        for method in ("fock", "gaussian")
    )
    steps = [np.diff(np.stack(svm.history_.weights), axis=0) for svm in (fock, exact)]
    assert_allclose(*steps, atol=0.01 * np.abs(steps[1]).max())
    assert times_floor(fock, X, y, [0.6, 0.8]) < 1.05
    assert "imaginary" not in caplog.text


def test_a_cutoff_that_proves_too_low_is_raised():
    """The first guess here is 6, which misses the tolerance."""
    X, net = 0.55 * np.eye(2), sl.SensorNetwork(0.1, transmissivity=0.9)
    fock, exact = (
        sl.SensorSVM(net, trainer=sl.Gradient(steps=1, a=1.0, method=method), random_state=0).fit(X, [1, -1])
        for method in ("fock", "gaussian")
    )
    assert_allclose(fock.coef_, exact.coef_, rtol=0.01)


def test_a_fock_case_that_does_not_fit_is_refused_with_its_memory():
    with pytest.raises(ValueError, match=r"needs a cutoff of \d+ on 5 modes, and so .* GB"):
        sl.SensorSVM(trainer=sl.Gradient(method="fock")).fit(X, y)


def test_a_transmissivity_trained_past_one_gives_nan_not_negative_noise():
    net = sl.SensorNetwork(transmissivity=(eta := tf.Variable(0.9)))
    eta.assign(1.2)
    assert np.isnan(net.variance([1.0, 2.0]))


def test_an_eager_loop_follows_a_changed_parameter(rng):
    net, arguments = sl.SensorNetwork(2, transmissivity=0.9), variables([-1, 0, 0], rng.normal(size=(4, 3)))
    for photons in range(12):
        net.photons = photons
        assert_allclose(net.moments(*arguments), net.moments(*(value.numpy() for value in arguments)))


class Dim(sl.SensorNetwork):
    efficiency: float = 0.8

    def before_detectors(self, modes):
        return [(ops.LossChannel(self.efficiency), mode) for mode in modes]


def full_network(photons, eta, before, thermal, jitter, rate, carrier, amplitude, r, efficiency):
    return Dim(
        photons,
        transmissivity=eta,
        transmissivity_before=before,
        thermal_photons=thermal,
        phase_noise=jitter,
        outlier_rate=rate,
        transducer=sl.MachZehnder(carrier),
        outlier_state=sl.GaussianState(amplitude, r),
        efficiency=efficiency,
    )


@pytest.mark.parametrize(
    ("network", "start"),
    [
        (full_network, [2, 0.9, 0.8, 0.1, 0.1, 0.2, 4, 0.5, 0.3, 0.7]),
        (lambda db, coupling: sl.SensorNetwork(squeezing_db=db, transducer=sl.RFPhotonic(coupling)), [6, 2]),
    ],
)
def test_every_continuous_parameter_may_be_a_variable_and_is_never_stale(network, start):
    tensors = variables(*start)
    net, w = network(*tensors), [1.0, -2.0]
    X = np.array([[0.3, 0.5, 1, 2]])[:, : 2 if network is full_network else 4]
    net.measure(w, X), net.moments(w, X)
    point = 0.9 * np.array(start)
    for tensor, value in zip(tensors, point, strict=True):
        tensor.assign(value)

    def loss(point):
        mean, variance = network(*point).moments(w, X)
        return np.mean(np.sin(mean) + variance)

    assert_allclose(net.measure(w, X, rng=0), network(*point).measure(w, X, rng=0))
    assert_allclose(net.moments(w, X), network(*point).moments(w, X))
    assert sl.theory.variance(net, w) == pytest.approx(sl.theory.variance(network(*point), w))
    assert_allclose(gradients(lambda *_: net.moments(w, X), tensors), differences(loss, point), atol=1e-6)
