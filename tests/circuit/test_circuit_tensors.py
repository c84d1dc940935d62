import numpy as np
import pytest
from helpers import keras, tf
from numpy.testing import assert_allclose
from programs import differences, program_of, random_program

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops
from strawberryfields.parameters import par_funcs as pf

MODES = {
    "eager": lambda f: f,
    "graph": lambda f: tf.function(f),
    "xla": lambda f: tf.function(f, jit_compile=True),
}


def twice(cost, mode, direction):
    """The cost, its gradient, and its Hessian times `direction`."""

    def derivatives(point):
        with tf.GradientTape() as outer:
            outer.watch(point)
            with tf.GradientTape() as inner:
                inner.watch(point)
                value = cost(point)
            gradient = inner.gradient(value, point)
            along = tf.reduce_sum(gradient * direction)
        return value, gradient, outer.gradient(along, point)

    return MODES[mode](derivatives)


def chain_and_loop():
    """A chain of beam splitters, and then too many layers to unroll."""

    def commands(a, b, c, d):
        deep = [(ops.Sgate(a / 5), 0), (ops.Rgate(b), 0)] * 7
        return [(ops.Dgate(d), 0), *deep, (ops.BSgate(c), 0, 1), (ops.BSgate(d), 1, 2), (ops.MeasureX, 2)]

    return program_of(3, commands, names="abcd")


@pytest.mark.parametrize(("mode", "gates"), [("eager", 0), ("graph", 1), ("xla", 20)])
def test_two_derivatives_of_the_moments(mode, gates, rng):
    circuit, point, direction = (
        sl.Circuit(random_program(rng, gates=gates) if gates else chain_and_loop()),
        rng.uniform(0.2, 0.8, (2, 4)),
        rng.normal(size=(2, 4)),
    )

    def cost(point):
        mean, covariance = circuit.moments(point)
        return tf.reduce_sum(tf.sin(mean)) + tf.reduce_sum(covariance**2) / 2

    def gradient(point):
        (mean, covariance), pull_back = circuit.vjp(point)
        return pull_back(np.cos(mean), covariance)

    value, first, second = twice(cost, mode, direction)(tf.constant(point))
    assert_allclose(value, cost(point), rtol=1e-12)
    assert_allclose(first, gradient(point), atol=1e-9)
    assert_allclose(
        second, differences(lambda h: gradient(point + h * direction), np.zeros(1))[0], rtol=1e-5, atol=1e-6
    )


def probe():
    def commands(r, angle, eta, phase):
        optics = [
            (ops.Sgate(r), 0),
            (ops.Dgate(pf.sqrt(2 - r**2)), 1),
            (ops.BSgate(angle), 0, 1),
            (ops.Rgate(phase * eta), 0),
        ]
        return [*optics, (ops.LossChannel(eta), 0), (ops.MeasureHomodyne(angle), 0), (ops.MeasureP, 1)]

    return sl.Circuit(program_of(2, commands, names=["r", "angle", "eta", "phase"]))


@pytest.mark.parametrize(
    ("kind", "mode"), [("fisher_information", "graph"), ("quantum_fisher_information", "xla")]
)
def test_two_derivatives_of_the_information(kind, mode, rng):
    information, point, direction = getattr(probe(), kind), np.array([0.6, 0.4, 0.8, 0.3]), rng.normal(size=4)

    def cost(point):
        return tf.reduce_sum(information(point, ["phase", "eta"]))

    def gradient(point):
        return differences(cost, point, 1e-4)

    value, first, second = twice(cost, mode, direction)(tf.constant(point))
    assert_allclose(value, cost(point), rtol=1e-9)
    assert_allclose(first, gradient(point), rtol=1e-6)
    assert_allclose(
        second, differences(lambda h: gradient(point + h * direction), np.zeros(1), 1e-4)[0], rtol=1e-4
    )


def test_the_quantum_information_has_gradients_at_pure_states():
    def commands(r, eta, phase):
        return [(ops.Sgate(r), 0), (ops.LossChannel(eta), 0), (ops.Rgate(phase), 0), (ops.BSgate(0.3), 0, 1)]

    circuit = sl.Circuit(program_of(2, commands, names=["r", "eta", "phase"]))
    r, eta = (
        tf.Variable([0.0, 1.0, 8.0, 1.0], dtype=tf.float64),
        tf.Variable([1.0, 1, 1, 0.6], dtype=tf.float64),
    )
    with tf.GradientTape(persistent=True) as tape:
        found = circuit.quantum_fisher_information({"r": r, "eta": eta, "phase": 0.2}, "phase")[:, 0, 0]
        n = tf.sinh(r) ** 2
        exact = 8 * eta**2 * n * (n + 1) / (1 + 2 * eta * (1 - eta) * n)
    assert_allclose(
        [found, *tape.gradient(found, [r, eta])],
        [exact, *tape.gradient(exact, [r, eta])],
        rtol=1e-5,
        atol=1e-12,
    )


@pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")  # Keras's own
def test_a_circuit_in_a_keras_layer(rng):
    def commands(x, y, angle):
        return [(ops.Dgate(x), 0), (ops.Dgate(y), 1), (ops.BSgate(angle), 0, 1), (ops.MeasureX, 0)]

    circuit = sl.Circuit(program_of(2, commands, names=["x", "y", "angle"]))

    class Mixer(keras.layers.Layer):
        def build(self, shape):
            self.angle = self.add_weight(shape=(), initializer="zeros")

        def call(self, X):
            return circuit.moments({"x": X[:, 0], "y": X[:, 1], "angle": self.angle}).mean

    model, X = keras.Sequential([keras.Input((2,)), Mixer()]), rng.normal(size=(50, 2))
    model.compile(keras.optimizers.SGD(0.2), "mse")
    model.fit(X, X @ [np.cos(0.7), -np.sin(0.7)], epochs=15, verbose=0)
    assert model.get_weights()[0] == pytest.approx(0.7, abs=1e-3)
    assert model.output_shape == (None, 1)


def test_a_variable_is_read_afresh_and_gives_nan_out_of_range():
    circuit, eta = probe(), tf.Variable(0.5)
    values = {"r": 0.6, "angle": 0.4, "eta": eta, "phase": 0.3}
    circuit.moments(values)
    eta.assign(0.75)
    assert_allclose(circuit.moments(values).covariance, circuit.moments(values | {"eta": 0.75}).covariance)
    assert np.array_equal(circuit.sample(values, 3, rng=0), circuit.sample(values | {"eta": 0.75}, 3, rng=0))
    eta.assign(1.1)
    assert np.isnan(circuit.moments(values).covariance[0, 0])


@pytest.mark.parametrize("argument", [lambda r: r, lambda r: 2 * pf.sin(r)])
def test_a_tensor_in_a_program_is_refused_before_its_gradient_is_lost(argument):
    program = program_of(1, lambda r: [(ops.Sgate(argument(r)), 0)], names="r")
    with pytest.raises(sl.BackendError, match=r"gradient would be lost.*sl.Circuit"):
        sf.Engine(sl.FastGaussian()).run(program, args={"r": tf.Variable(0.5)})
    with pytest.raises(sl.BackendError, match="gradient would be lost"):
        sl.Circuit(program_of(1, (ops.Sgate(tf.Variable(0.5)), 0)))


def test_functions_with_corners_and_constants():
    def commands(s, t):
        return [
            (ops.Dgate(pf.erf(s) + pf.Piecewise((s, s > t), (s**2, True)) + pf.Max(s, t)), 0),
            (ops.MeasureX, 0),
        ]

    circuit, points = sl.Circuit(program_of(1, commands, names="st")), np.array([[0.5, 0.2], [0.5, 0.7]])
    assert_allclose(
        circuit.fisher_information(tf.constant(points)), circuit.fisher_information(points), rtol=1e-12
    )


def test_one_loss_for_all_and_one_for_each_do_not_share_a_graph():
    for eta in 0.5, [0.5, 0.25]:
        network = sl.SensorNetwork(probe="vacuum", transmissivity=eta)
        assert float(network.variance(tf.ones(2))) == pytest.approx(network.variance([1, 1]))
