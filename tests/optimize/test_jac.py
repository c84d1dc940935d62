"""`minimize` on a cost that brings its own gradient, and what both routes of `Gradient` must get right."""

import numpy as np
import pytest
from helpers import run_python, tf
from numpy.testing import assert_allclose
from scipy.optimize import rosen, rosen_der

import slaen_sf as sl

import strawberryfields as sf
from strawberryfields import ops


def valley(x):
    return rosen(x), rosen_der(x)


@pytest.fixture(scope="module")
def steered():
    """The variance of a squeezed beam behind a splitter, and its flat gradient. Its least is exp(-2) / 4."""
    program = sf.Program(2)
    with program.context as q:
        ops.Sgate(1.0) | q[0]
        ops.BSgate(*program.params("angle", "phase")) | q
        ops.MeasureX | q[1]
    circuit = sl.Circuit(program)

    def cost(values):
        (_, covariance), pull_back = circuit.vjp(values)
        return covariance[0, 0], pull_back(0.0, 1.0)

    return cost


@pytest.mark.parametrize("start", [[0.7, 0.4], {"angle": 0.7, "phase": 0.4}, [0.0, 0.0]])
def test_a_circuit_is_trained_by_its_vjp(steered, start):
    found = sl.minimize(steered, start, jac=True, random_state=0)
    assert (found.status, found.stderr) == ("converged", 0)
    assert found.cost == pytest.approx(np.exp(-2) / 4, abs=1e-12)
    assert found.cost == steered(found.values)[0] == found.history.cost.iloc[-1]


@pytest.mark.parametrize("trainer", [sl.Gradient(), sl.Gradient(a=0.5)])
def test_a_flat_gradient_in_another_order_is_refused_and_a_named_one_is_not(steered, trainer):
    def named(values):
        value, (by_angle, by_phase) = steered(values)
        return value, {"angle": by_angle, "phase": by_phase, "fixed": 0.0}

    start = {"phase": 0.4, "angle": 0.7}
    with pytest.raises(ValueError, match=r"does not belong.*dict\(zip\(circuit.parameters"):
        sl.minimize(steered, start, trainer, jac=True, random_state=0)
    found = sl.minimize(named, start, trainer, jac=True, random_state=0)
    assert found.cost == pytest.approx(np.exp(-2) / 4, rel=0.01)


@pytest.mark.parametrize("size", [3, 80])
@pytest.mark.parametrize(
    "spoil", [np.negative, np.zeros_like, np.flip, lambda g: 1.1 * g, lambda g: np.append(g[:-1], 0)]
)
def test_a_wrong_gradient_is_refused(spoil, size):
    with pytest.raises(ValueError, match="does not belong to the cost"):
        sl.minimize(lambda x: (rosen(x), spoil(rosen_der(x))), np.zeros(size), jac=True, random_state=0)


@pytest.mark.parametrize("seed", range(5))
def test_a_right_gradient_is_not_refused_where_single_precision_runs_out_of_digits(seed):
    def cost(x):
        angles = x.astype(np.float32) - np.float32(0.3)
        return float(np.sum(2 - np.cos(angles))) - 2, np.sin(angles)

    found = sl.minimize(cost, np.zeros(2), jac=True, random_state=seed)
    assert found.status == "converged"
    assert_allclose(found.values, 0.3, atol=2e-3)


def test_it_needs_no_tensorflow():
    run_python(
        "import sys, slaen_sf as sl; found = sl.minimize(lambda x: (x * x, 2 * x), 1.0, jac=True); "
        "assert found.status == 'converged' and 'tensorflow' not in sys.modules"
    )


@pytest.mark.parametrize("evaluations", [4, 9, 30, 100, 2000])
def test_the_budget_and_the_bounds_are_hard(evaluations):
    seen = []
    found = sl.minimize(
        lambda x: seen.append(x) or valley(x),
        np.zeros(4),
        jac=True,
        bounds=(-1, 0.5),
        evaluations=evaluations,
    )
    assert found.evaluations == len(seen) <= evaluations
    assert -1 <= np.min(seen) <= np.max(seen) <= 0.5
    assert found.cost == pytest.approx(rosen(found.values))
    if evaluations != 100:
        assert found.status == ("converged" if evaluations == 2000 else "budget spent")
    assert evaluations < 2000 or found.values[0] == 0.5


def test_plain_steps_have_the_given_sizes():
    trainer = sl.Gradient(a=0.1, alpha=0, steps=4)
    found = sl.minimize(lambda m: (np.sum(m**2), 2 * m), np.ones((2, 2)), trainer, jac=True)
    assert_allclose(found.values, np.full((2, 2), 0.8**3))


def test_ctrl_c_and_a_callback_keep_the_result_so_far():
    calls = iter(range(80))

    def interrupted(x):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return valley(x)

    with pytest.raises(KeyboardInterrupt) as caught:
        sl.minimize(interrupted, np.zeros(6), jac=True, random_state=0)
    assert (caught.value.result.status, caught.value.result.evaluations) == ("interrupted", 81)
    assert rosen(caught.value.result.values) < 4
    halting = sl.Gradient(callback=lambda point: point.step >= 3)
    assert sl.minimize(valley, np.zeros(6), halting, jac=True).status == "stopped"


@pytest.mark.parametrize("trainer", [sl.SPSA(), sl.MeasuredGradient()])
def test_other_trainers_use_the_value_alone(steered, trainer):
    options = {"evaluations": 200, "random_state": 0}
    both = sl.minimize(steered, [0.7, 0.4], trainer, jac=True, **options)
    assert both.cost == sl.minimize(lambda x: steered(x)[0], [0.7, 0.4], trainer, **options).cost


@pytest.mark.parametrize(
    ("cost", "options", "message"),
    [
        (rosen, {}, r"must return \(value, gradient\)"),
        (valley, {"jac": False}, "pass jac=True"),
        (valley, {"jac": rosen_der}, "jac must be True or False"),
        (lambda x: (rosen(x), x[:2]), {}, r"with its 3 entries, got the shape \(2,\)"),
        (lambda x: (np.nan, x), {}, "must be finite around the start"),
        (lambda x: (rosen(x) + np.random.default_rng().random(), x), {}, "needs an exact cost"),
        (lambda v: (0.0, {"a": 1.0}), {"start": {"a": 0, "b": 0}}, "the gradient lacks 'b'"),
    ],
)
def test_bad_input_is_refused(cost, options, message):
    with pytest.raises(ValueError, match=message):
        sl.minimize(cost, **{"start": np.zeros(3), "jac": True} | options)


@pytest.mark.parametrize("jac", [True, False])
def test_an_infinite_slope_at_a_bound_stops_no_other_dial(jac):
    def with_gradient(v):
        return np.sqrt(v[0]) + rosen(v[1:]), np.append(0.5 / np.sqrt(v[0]), rosen_der(v[1:]))

    def on_tensors(v):
        return tf.sqrt(v[0]) + (1 - v[1]) ** 2 + 100 * (v[2] - v[1] ** 2) ** 2

    bounds = [(0, 1), (None, None), (None, None)]
    cost = with_gradient if jac else on_tensors
    found = sl.minimize(cost, [0.5, 3, 0], sl.Gradient(), bounds=bounds, jac=jac, random_state=0)
    assert found.status == "converged"
    assert found.values[0] == 0
    assert_allclose(found.values[1:], 1, atol=1e-6)


def test_a_gradient_in_single_precision_is_followed():
    def photons(values):
        program = sf.Program(1)
        with program.context as q:
            ops.Dgate(program.params("r")) | q[0]
        engine = sf.Engine("tf", backend_options={"cutoff_dim": 5})
        state = engine.run(program, args={"r": tf.cast(values["r"], tf.float32)}).state
        return -state.fock_prob([1])

    found = sl.minimize(photons, {"r": 0.4}, sl.Gradient(), evaluations=40, random_state=0)
    assert found.values["r"] == pytest.approx(1, abs=2e-3)


@pytest.mark.parametrize("offset", [0, 1550])
def test_no_right_gradient_in_single_precision_is_refused(offset):
    def cost(values):
        x = values.astype(np.float32) - np.float32(offset + 0.3)
        return np.sum(x**4), 4 * x**3

    for seed in range(25):
        start = offset + np.random.default_rng(seed).uniform(-1, 1, 2)
        assert sl.minimize(cost, start, jac=True, random_state=seed).cost < 1e-10


def test_the_edge_of_the_costs_range_stops_no_other_dial():
    def cost(v):
        with np.errstate(all="ignore"):
            return np.sqrt(v[0]) + (v[1] - 1) ** 2, np.array([0.5 / np.sqrt(v[0]), 2 * (v[1] - 1)])

    assert_allclose(sl.minimize(cost, [0.5, 3], jac=True, random_state=0).values, [0, 1], atol=1e-3)


@pytest.mark.parametrize("trainer", [sl.Gradient(), sl.MeasuredGradient()])
def test_a_start_at_the_minimum_is_kept(trainer):
    found = sl.minimize(
        lambda x: (x @ x, 2 * x), np.zeros(2), trainer, evaluations=60, jac=True, random_state=0
    )
    assert found.cost < 1e-20
