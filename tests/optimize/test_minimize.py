import numpy as np
import pytest
from helpers import tf
from numpy.testing import assert_allclose

import slaen_sf as sl

MEASURED = [sl.SPSA(), sl.MeasuredGradient()]
ALL = [*MEASURED, sl.Gradient()]
WEIGHTS = np.ones(4) / 2


def mesh_variance(x, r=1.15, eta=0.9):
    """Along WEIGHTS, for one squeezed beam behind six beam splitters, each with an angle and a phase."""
    beam = np.eye(4, dtype=complex)[0]
    for i, angle, phase in zip((0, 2, 1, 0, 2, 1), x[::2], np.exp(1j * x[1::2]), strict=True):
        c, s = np.cos(angle), np.sin(angle)
        beam[i : i + 2] = c * beam[i] - s * beam[i + 1] / phase, s * phase * beam[i] + c * beam[i + 1]
    z = beam @ WEIGHTS
    return (1 + eta * (z.real**2 * np.expm1(-2 * r) + z.imag**2 * np.expm1(2 * r))) / 4


def bowl(x):
    return (x[0] - 1) ** 2 + 3 * (x[1] + 0.5) ** 2 + (x[0] - x[2]) ** 2


class Counted:
    def __init__(self, cost, noise=0.0, fails_at=None, error=KeyboardInterrupt):
        self.cost, self.noise, self.fails_at, self.error = cost, noise, fails_at, error
        self.seen, self.rng = [], np.random.default_rng(0)

    def __call__(self, x):
        self.seen.append(x)
        if len(self.seen) == self.fails_at:
            raise self.error
        return self.cost(x) + self.noise * self.rng.standard_normal()


@pytest.mark.parametrize("trainer", MEASURED)
def test_a_mesh_comes_within_five_percent_from_noisy_variances(trainer):
    least = (1 + 0.9 * np.expm1(-2.3)) / 4
    for seed in range(4):
        rng = np.random.default_rng(seed)
        found = sl.minimize(
            lambda x, rng=rng: mesh_variance(x) * rng.chisquare(1000) / 1000,
            rng.uniform(-np.pi, np.pi, 12),
            trainer,
            evaluations=4000,
            random_state=seed,
        )
        assert mesh_variance(found.values) < 1.05 * least
        assert abs(found.cost - mesh_variance(found.values)) < 5 * found.stderr < 0.05 * least


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("size", [1e-6, 1, 1e6])
def test_the_unit_of_the_cost_does_not_matter(trainer, size):
    cost = Counted(lambda x: size * (bowl(x) + 50), noise=0.02 * size)
    assert bowl(sl.minimize(cost, np.zeros(3), trainer, random_state=0).values) < 2e-3


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("evaluations", [12, 101, 1000])
def test_the_budget_is_hard_and_everything_is_counted(trainer, evaluations):
    found = sl.minimize(cost := Counted(bowl, 0.1), np.zeros(3), trainer, evaluations=evaluations)
    assert 0.6 * evaluations < found.evaluations == len(cost.seen) <= evaluations
    assert found.status == "budget spent"
    assert_allclose(found.history["values"].iloc[-1], found.values)


@pytest.mark.parametrize("trainer", ALL)
def test_named_values_keep_their_shapes_and_their_bounds(trainer):
    def cost(v):
        if not tf.is_tensor(v["r"]):
            assert 0 <= v["r"] <= 0.7
            assert v["angles"].min() >= -0.25
        return bowl([v["r"], v["angles"][0, 0], v["angles"][0, 1]])

    start = {"r": 0, "angles": np.zeros((1, 2))}
    found = sl.minimize(cost, start, trainer, bounds={"r": (0, 0.7), "angles": (-0.25, None)}, random_state=0)
    assert found.values["r"] == pytest.approx(0.7, abs=1e-4)
    assert_allclose(found.values["angles"], [[-0.25, 0.7]], atol=1e-3)
    assert found.cost == pytest.approx(cost(found.values))
    assert not start["angles"].any()


@pytest.mark.parametrize("trainer", MEASURED)
@pytest.mark.parametrize("error", [KeyboardInterrupt, OSError])
def test_an_interruption_carries_the_result_so_far(trainer, error):
    with pytest.raises(error, match="`result`") as caught:
        sl.minimize(Counted(bowl, fails_at=500, error=error), np.zeros(3), trainer, random_state=0)
    assert (caught.value.result.status, caught.value.result.evaluations) == ("interrupted", 500)
    assert bowl(caught.value.result.values) < 1e-3


@pytest.mark.parametrize("trainer", ALL)
def test_a_callback_stops_the_training(trainer):
    found = sl.minimize(bowl, np.zeros(3), trainer.replace(callback=lambda point: point.step >= 2))
    assert found.status == "stopped"
    assert (found.history.step >= 2).sum() == 1


def test_given_gains_are_used_as_they_are():
    cost = Counted(bowl)
    found = sl.minimize(cost, np.zeros(3), sl.SPSA(a=0.02, c=0.05, stability=0), evaluations=50)
    assert_allclose(abs(cost.seen[0]), 0.05)
    assert found.gains == pytest.approx(
        {"a": 0.02, "c": 0.05, "stability": 0, "alpha": 0.602, "gamma": 0.101}
    )


@pytest.mark.parametrize("size", [1e-3, 1e3])
def test_gradient_converges_in_a_curved_valley_of_any_depth(size):
    def valley(x):
        return size * (1 + tf.reduce_sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2))

    found = sl.minimize(valley, np.zeros(10), sl.Gradient(), random_state=0)
    assert (found.status, found.stderr) == ("converged", 0)
    assert found.evaluations < 400
    assert_allclose(found.values, 1, atol=1e-4)


def test_gradient_leaves_a_saddle_and_steps_back_from_nan():
    found = sl.minimize(lambda x: tf.cos(x[0]) - 0.01 * tf.sqrt(9.9 - x[0] ** 2), [0.0], sl.Gradient())
    assert found.cost < -0.999


def test_gradient_keeps_to_its_budget_and_sees_a_changed_variable():
    target = tf.Variable(1.0, dtype=tf.float64)

    def cost(x):
        return (x - target) ** 4

    assert sl.minimize(cost, 0.0, sl.Gradient(), evaluations=9).evaluations == 9
    target.assign(-2.0)
    assert sl.minimize(cost, 0.0, sl.Gradient()).values == pytest.approx(-2, abs=0.01)


@pytest.mark.parametrize(
    "cost",
    [
        lambda x: bowl(x) if x[0] > 0.5 else bowl(x) + (x[0] - 0.5) ** 2,
        lambda x: tf.ensure_shape(tf.py_function(bowl, [x], tf.float64), []),
    ],
)
def test_gradient_trains_a_cost_that_does_not_compile(cost):
    assert_allclose(sl.minimize(cost, np.zeros(3), sl.Gradient()).values, [1, -0.5, 1], atol=1e-5)


@pytest.mark.parametrize(
    ("cost", "message"),
    [
        (lambda x: bowl(x.numpy()), "computes a tensor from tensors"),
        (lambda x: bowl(x) + np.sin(float(x[0])), "misses a part of the cost"),
        (Counted(bowl, 0.01), "needs an exact cost"),
        (lambda x: x, r"one number, got the shape \(3,\)"),
        (lambda x: tf.math.log(x[0] - 1), "must be finite around the start"),
    ],
)
def test_gradient_refuses_a_cost_that_it_would_get_wrong(cost, message):
    with pytest.raises(ValueError, match=message):
        sl.minimize(cost, np.zeros(3), sl.Gradient(), random_state=0)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"cost": lambda x: np.nan}, "one finite number, got nan at"),
        ({"cost": lambda x: x}, "one finite number"),
        ({"cost": lambda x: None}, "one finite number, got None"),
        ({"start": [0, np.inf, 0]}, "start must be finite"),
        ({"start": {}}, "at least one parameter"),
        ({"bounds": (1, 2)}, "start must be within its bounds"),
        ({"bounds": (1, -1)}, "low < high"),
        ({"bounds": [(0, 1)] * 2}, "one such pair per parameter"),
        ({"start": {"r": 0}, "bounds": {"R": (0, 1)}}, "bounds names 'R'"),
        ({"evaluations": 3}, "at least 5 for SPSA on 3 parameters, got 3"),
        ({"trainer": sl.SPSA}, "trainer must be"),
        ({"trainer": sl.Tomography()}, "only SensorSVM and SensorPCA"),
        ({"trainer": sl.Gradient(method="fock")}, "only SensorSVM and SensorPCA"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        sl.minimize(**{"cost": bowl, "start": np.zeros(3)} | arguments)
