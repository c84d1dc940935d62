import copy
import pickle
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_normal, stock_moments
from hypothesis import given
from hypothesis import strategies as st
from networks import PROBES, random_network, random_weights
from numpy.testing import assert_allclose
from scipy import optimize

import slaen_sf as sl

from strawberryfields import ops


@pytest.mark.parametrize(
    ("w", "photons", "eta", "before", "thermal", "variances"),
    [
        ([0.6, -0.8], 1, 1, 1, 0, [0.042893, 0.066987, 0.065746, 0.250000]),
        ([0.6, -0.8], 1, 0.9, 1, 0, [0.070671, 0.094765, 0.093524, 0.277778]),
        ([0.6, -0.8], 1, 1, 0.9, 0, [0.063604, 0.085289, 0.084171, 0.250000]),
        ([1, 2, -2], 10, [0.9, 0.7, 0.5], 1, 0, [1.509951, 1.603718, 1.592867, 3.706349]),
        ([1, 2, -2], 10, 0.8, 0.9, 0.3, [1.173242, 1.257632, 1.247866, 3.150000]),
    ],
)
def test_reference_variances(w, photons, eta, before, thermal, variances):
    for probe, variance in zip(PROBES, variances, strict=True):
        net = sl.SensorNetwork(
            photons, transmissivity=eta, transmissivity_before=before, thermal_photons=thermal, **probe
        )
        assert net.variance(w) == pytest.approx(variance, abs=6e-7)


@pytest.mark.parametrize("probe", PROBES)
def test_moments_equal_stock_strawberry_fields_and_the_closed_form(probe, hbar, rng):
    for sensors in (1, 2, 3, 5, 8) * 2:
        net, w, x = (
            random_network(rng, sensors, **probe),
            random_weights(rng, sensors),
            rng.normal(size=sensors),
        )
        mean, variance = net.moments(w, x)
        stock_mean, stock_variance = stock_moments(net.program(w, x), net.setting(w).gain)
        assert_allclose([mean, variance], [stock_mean.item(), stock_variance.item()], atol=1e-9, rtol=0)
        assert_allclose([mean, variance], [w @ x, sl.theory.variance(net, w)], atol=1e-9, rtol=0)


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("rows", [1, 2, 4, 6])
def test_several_rows_are_read_in_one_shot_with_the_right_correlations(probe, rows, rng):
    net, W, x = random_network(rng, 4, **probe), rng.normal(size=(rows, 4)), rng.normal(size=4)
    W[-1] = 2 * W[0]
    mean, covariance = stock_moments(net.program(W, x), net.setting(W).gain)
    outcomes = net.measure(W, np.tile(x, (40_000, 1)), rng)
    assert_allclose(mean, W @ x, atol=1e-9)
    assert_allclose(net.variance(W), np.diag(covariance), atol=1e-9)
    for direction in rng.normal(size=(4, rows)):
        assert_normal(outcomes @ direction, mean @ direction, direction @ covariance @ direction)


def test_rows_share_the_photons():
    assert_allclose(sl.SensorNetwork(12).variance(np.eye(3, 5)), sl.SensorNetwork(4).variance([1.0]))


@pytest.mark.parametrize("probe", PROBES)
@pytest.mark.parametrize("extra", [{}, {"phase_noise": 0.1}, {"transducer": sl.MachZehnder(9)}])
def test_samples_have_the_moments(probe, extra, rng):
    net, w, X = random_network(rng, 3, **probe, **extra), random_weights(rng, 3), rng.normal(size=(60_000, 3))
    z = (net.measure(w, X, rng) - net.moments(w, X)[0]) / np.sqrt(net.moments(w, X)[1])
    assert abs(z.mean()) < 5 / np.sqrt(len(z))
    assert abs(np.mean(z**2) - 1) < 5 * np.std(z**2) / np.sqrt(len(z))


@given(st.lists(st.floats(-6, 6), min_size=1, max_size=30), st.floats(-6, 9))
def test_optimal_allocation_spends_the_budget_as_the_closed_form_says(log_weights, log_photons):
    w, photons = 10 ** np.array(log_weights), 10**log_photons
    r = sl.SensorNetwork(photons, probe="separable", allocation="optimal").setting(w).squeezing
    assert np.sum(np.sinh(r) ** 2) == pytest.approx(photons, rel=1e-9)
    assert_allclose(np.expm1(4 * r) / w**2, np.expm1(4 * r[0]) / w[0] ** 2, rtol=1e-9)


def test_optimal_allocation_matches_a_numerical_optimiser():
    w, before = np.array([0.2, -1.0, 3.0]), np.array([0.9, 0.5, 0.7])

    def variance(logits):
        r = np.arcsinh(np.sqrt(4 * np.exp(logits) / np.exp(logits).sum()))
        return np.sum(w**2 * (before * np.exp(-2 * r) + 1 - before)) / 4

    net = sl.SensorNetwork(4, probe="separable", allocation="optimal", transmissivity_before=before)
    assert net.variance(w) == pytest.approx(optimize.minimize(variance, np.zeros(3), tol=1e-10).fun, rel=1e-7)


@pytest.mark.parametrize("photons", [np.sinh(11) ** 2, 1e9])
def test_extreme_squeezing_keeps_its_digits(photons, rng):
    w = -np.abs(rng.normal(size=20))
    exact = w @ w / (4 * (np.sqrt(photons + 1) + np.sqrt(photons)) ** 2)
    assert sl.SensorNetwork(photons).variance(w) == pytest.approx(exact, rel=1e-6, abs=0)


def test_thermal_noise_spares_a_lossless_sensor():
    net = sl.SensorNetwork(probe="vacuum", transmissivity=[0.5, 1], thermal_photons=2)
    assert net.variance([0, 1]) == pytest.approx(0.25)
    assert stock_moments(net.program([0, 1], [0, 0]), [0, 1])[1].item() == pytest.approx(0.25)


def test_ten_thousand_sensors(rng):
    net, w, X = (
        sl.SensorNetwork(10, transmissivity=0.9),
        rng.normal(size=10_000),
        rng.normal(size=(3, 10_000)),
    )
    assert_allclose(net.moments(w, X), [X @ w, [sl.theory.variance(net, w)] * 3], rtol=1e-9)


@pytest.mark.parametrize("angle", [1e-4, 0.3, 2.0, 5.0])
def test_mach_zehnder_matches_its_exact_moments(angle):
    net = sl.SensorNetwork(2, transducer=sl.MachZehnder(400))
    probe = sl.SensorNetwork(2).variance([1.0])
    exact = 20 * np.sin(angle / 2), np.cos(angle / 2) ** 2 * probe + np.sin(angle / 2) ** 2 / 4
    assert_allclose(net.moments([1.0], [angle]), exact, atol=1e-12)


def test_entangled_mach_zehnders_equal_stock_strawberry_fields(rng):
    net, w, x = random_network(rng, 3, transducer=sl.MachZehnder(50)), rng.normal(size=3), rng.normal(size=3)
    mean, variance = stock_moments(net.program(w, x), net.setting(w).gain)
    assert_allclose(net.moments(w, x), [mean.item(), variance.item()], atol=1e-9)
    assert mean.item() == pytest.approx(w @ (np.sqrt(50) * np.sin(x / 2)))


def test_function_transducers(rng):
    X, w = rng.normal(size=(5, 4)), rng.normal(size=2)
    assert_allclose(
        sl.SensorNetwork(transducer=sl.RFPhotonic(2)).moments(w, X)[0], 2 * X[:, :2] * np.sin(X[:, 2:]) @ w
    )
    assert_allclose(sl.SensorNetwork(transducer=np.tanh).moments(w, X[:, :2])[0], np.tanh(X[:, :2]) @ w)


def test_phase_noise_leaves_the_estimate_unbiased(rng):
    net = sl.SensorNetwork(1, phase_noise=0.5, transmissivity=0.8)
    outcomes = net.measure([1, -2], np.tile([3.0, -1.0], (100_000, 1)), rng)
    assert abs(outcomes.mean() - 5) < 5 * outcomes.std() / np.sqrt(len(outcomes))
    assert net.variance([1, -2]) == pytest.approx(sl.theory.variance(net, [1, -2]))


def test_outlier_probes_mix_into_the_moments(rng):
    net = sl.SensorNetwork(10, outlier_rate=0.2, outlier_state=sl.GaussianState(3, thermal_photons=1))
    clean = sl.SensorNetwork(10).variance([-0.6, 0.8])
    exact = 0.2 * 3, 0.8 * clean + 0.2 * 0.75 + 0.2 * 0.8 * 9
    assert_allclose(net.moments([-0.6, 0.8], [0, 0]), exact)
    outcomes = net.measure([-0.6, 0.8], np.zeros((100_000, 2)), rng)
    assert_allclose([outcomes.mean(), outcomes.var()], exact, rtol=0.03)


def test_nested_circuit_is_one_measurement_of_the_composed_weights(rng):
    for _ in range(5):
        net, T, w, x = (
            random_network(rng, 5),
            np.linalg.qr(rng.normal(size=(5, 2)))[0].T,
            *np.split(rng.normal(size=7), [2]),
        )
        program = net.nested_program(w, T, x)
        assert (
            sum(isinstance(command.op, ops.MeasureHomodyne | ops.Sgate) for command in program.circuit) == 2
        )
        mean, variance = stock_moments(program, net.setting(w @ T).gain)
        assert_allclose([mean.item(), variance.item()], net.moments(w @ T, x), atol=1e-9)


def test_seeds_repeat_and_nothing_of_the_callers_is_touched():
    net, w, X = sl.SensorNetwork(), np.array([1.0, -2.0]), np.ones((5, 2))
    w.flags.writeable = X.flags.writeable = False
    before = pickle.dumps(np.random.get_state())  # noqa: NPY002
    assert np.array_equal(net.measure(w, X, rng=0), net.measure(w, X, rng=0))
    assert not np.array_equal(net.measure(w, X, rng=0), net.measure(w, X, rng=1))
    assert pickle.dumps(np.random.get_state()) == before  # noqa: NPY002


def test_changing_a_parameter_takes_effect_and_is_checked():
    losses = np.array([0.5, 0.5])
    net = sl.SensorNetwork(squeezing_db=10, transmissivity=losses)
    assert net.photons == pytest.approx(2.025)
    first = net.variance([1, 1])
    losses[:] = 1
    assert net.variance([1, 1]) == first
    net.photons = 0
    assert net.variance([1, 1]) == pytest.approx(1.0)
    with pytest.raises(ValueError, match="has no parameter 'photon'"):
        net.set_params(photon=3)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"photons": -1}, "photons.*-1"),
        ({"photons": np.nan}, "photons.*nan"),
        ({"photons": 1, "squeezing_db": 3}, "not both: got 1 and 3"),
        ({"squeezing_db": -10}, "without a minus sign.*-10"),
        ({"transmissivity": 1.5}, r"transmissivity must be in \(0, 1\].*1.5"),
        ({"transmissivity_before": [0.5, 0]}, r"transmissivity_before.*\[0.5, 0\]"),
        ({"probe": "squeezed"}, "probe must be one of.*'squeezed'"),
        ({"backend": "gaussian"}, "backend must be.*'gaussian'"),
        ({"transducer": sl.MachZehnder}, "transducer must be"),
    ],
)
def test_bad_parameters(params, message):
    with pytest.raises(ValueError, match=message):
        sl.SensorNetwork(**params)


@pytest.mark.parametrize("method", ["measure", "moments", "program"])
@pytest.mark.parametrize(
    ("w", "X", "message"),
    [
        ([0, 0], [[1, 2]], r"w must not be all zeros.*\[0.0, 0.0\]"),
        ([[1, 0], [0, 0]], [[1, 2]], "w must not be all zeros"),
        ([1, np.nan], [[1, 2]], r"w must be finite, got NaN at \[1\]"),
        ([1, 0], [[1, np.nan]], "[xX] must be finite, got NaN"),
        ([1, 0], [[1, np.inf]], "[xX] must be finite, got inf"),
        ([1, 2, 3], [[1, 2]], r"w has shape \(3,\), X has \(1, 2\)"),
        ([1, 2], [[1j, 2]], "X must be an array of real numbers"),
        ([1, 2, 3], [[1, 2, 3]], r"transmissivity must be one number or one per sensor \(3\)"),
    ],
)
def test_bad_arguments(method, w, X, message):
    with pytest.raises(ValueError, match=message):
        getattr(sl.SensorNetwork(transmissivity=[0.9, 0.8]), method)(w, X)


def test_limits_refuse_before_allocating():
    with pytest.raises(ValueError, match="sensors is 100,001, over the limit"):
        sl.SensorNetwork().variance(np.ones(100_001))
    with pytest.raises(ValueError, match="outcomes in one call"):
        sl.SensorNetwork().measure([1.0], np.broadcast_to(0.0, (10**10, 1)))
    with pytest.raises(ValueError, match="outcomes in one call"):
        sl.LightSource(1).measure(10**12)


@pytest.mark.parametrize("shots", [5, 5000])
def test_noise_comes_from_the_generator_as_it_stands(shots, rng):
    net, X, state = sl.SensorNetwork(0), np.zeros((shots, 1)), rng.bit_generator.state
    first = net.measure([1], X, rng)
    rng.bit_generator.state = state
    assert_allclose(first, rng.standard_normal(shots) / 2, rtol=1e-14)
    rng.bit_generator.state = state
    assert np.array_equal(net.measure([1], X, rng), first)


def test_a_parameter_that_is_changed_in_place_or_replaced_is_never_stale():
    net = copy.deepcopy(sl.SensorNetwork(0, transmissivity=[1.0, 1.0]))  # whose array is writable
    assert net.variance([1, 0]) == pytest.approx(0.25)
    net.transmissivity[0] = 0.5
    assert net.variance([1, 0]) == pytest.approx(0.5)
    for eta in np.linspace(0.1, 1, 100):  # each array is freed, and leaves its id to a later one
        net.transmissivity = [eta, 1]
        assert net.variance([1, 0]) == pytest.approx(0.25 / eta)


def test_only_what_the_manual_shows_is_public():
    network = sl.SensorNetwork()
    public = {name for name in dir(network) if name[0] != "_"} - set(network.get_params())
    page = (Path(__file__).parents[2] / "docs" / "api.md").read_text("utf-8")
    assert {name for name in public if f"`.{name}" not in page} == {
        "get_params",
        "set_params",
        "squeezing_db",
    }
