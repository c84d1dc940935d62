import numpy as np
import pytest
from numpy.testing import assert_allclose

import slaen_sf as sl
from slaen_sf import theory

X, y, NORMAL = sl.datasets.hyperplane(5, 200, rng=0)


@pytest.mark.parametrize(
    ("probe", "eta", "power"), [("entangled", 1, -2), ("separable", 1, -1), ("entangled", 0.9, -1)]
)
def test_scaling_with_the_number_of_sensors(probe, eta, power):
    few, many = (
        sl.SensorNetwork(2 * m, probe=probe, transmissivity=eta).variance(np.full(m, 1 / m))
        for m in (100, 1000)
    )
    assert np.log10(many / few) == pytest.approx(power, abs=0.01)


def test_error_exponents():
    photons, m, e0 = 1e5, 4, 0.015
    difference = np.full(m, e0)
    entangled, separable = sl.SensorNetwork(photons), sl.SensorNetwork(photons, probe="separable")
    assert np.log(theory.homodyne_error(entangled, difference)) == pytest.approx(
        -2 * photons * m * e0**2, rel=0.03
    )
    assert np.log(theory.helstrom_error(separable, difference)) == pytest.approx(
        -4 * photons * e0**2, rel=0.03
    )
    ratio = np.log(theory.homodyne_error(entangled, difference)) / np.log(
        theory.homodyne_error(separable, difference)
    )
    assert ratio == pytest.approx(m, rel=0.06)


def test_helstrom_bound_for_coherent_states():
    assert theory.helstrom_error(sl.SensorNetwork(0), [1.0]) == pytest.approx(
        (1 - np.sqrt(1 - np.exp(-1))) / 2
    )
    with pytest.raises(ValueError, match="without loss"):
        theory.helstrom_error(sl.SensorNetwork(transmissivity=0.9), [1.0])


@pytest.mark.parametrize("probe", ["entangled", "separable", "vacuum"])
def test_homodyne_reaches_the_cramer_rao_bound_unless_its_phase_jitters(probe, hbar):
    net = sl.SensorNetwork(3, probe=probe, transmissivity=[0.9, 0.6, 0.8], thermal_photons=0.2)
    w = [1, -2, 0.5]
    assert theory.cramer_rao_bound(net, w) == pytest.approx(net.variance(w))
    jittering = net.replace(phase_noise=0.2)
    assert theory.cramer_rao_bound(jittering, w) < jittering.variance(w)


def test_only_the_entangled_probe_is_certified(hbar):
    r = np.arcsinh(np.sqrt(2))
    assert theory.log_negativity(sl.SensorNetwork(2), [1, 1]) == pytest.approx(r)
    assert 0 < theory.log_negativity(sl.SensorNetwork(2, transmissivity_before=0.5), [1, 1]) < r
    assert theory.log_negativity(sl.SensorNetwork(2, probe="separable"), [1, 1]) == pytest.approx(0, abs=1e-9)
    assert theory.log_negativity(sl.SensorNetwork(2), [1, 1, 0], sensors=[0, 1]) == pytest.approx(0, abs=1e-9)


def test_advantage_is_over_the_best_allocation():
    assert theory.advantage_db(sl.SensorNetwork(1), [0.6, -0.8]) == pytest.approx(
        10 * np.log10(0.065746 / 0.042893), abs=1e-4
    )
    assert theory.advantage_db(sl.SensorNetwork(squeezing_db=10), [1, 2], over="vacuum") == pytest.approx(10)


def test_photons_for_a_target_error():
    photons = theory.photons_for_error(sl.SensorNetwork(), 0.01, NORMAL, X, y)
    assert theory.error_probability(sl.SensorNetwork(photons), NORMAL, X, y) == pytest.approx(0.01)
    assert theory.photons_for_error(sl.SensorNetwork(transmissivity=0.5), 0.01, NORMAL, X, y) == np.inf


def test_with_phase_noise_the_error_has_a_minimum_in_the_squeezing(rng):
    nets = [sl.SensorNetwork(squeezing_db=db, phase_noise=0.05) for db in (3, 15, 30)]
    errors = [theory.error_probability(net, NORMAL, X, y) for net in nets]
    assert errors[1] < min(errors[0], errors[2]) / 3
    sampled = [
        np.mean(np.sign(net.measure(NORMAL, np.tile(X, (1000, 1)), rng)) != np.tile(y, 1000)) for net in nets
    ]
    assert_allclose(sampled, errors, atol=5 * np.sqrt(max(errors) / 200_000))


def test_generated_tasks_are_as_described():
    assert np.abs(X).max() <= 1
    assert np.min(y * (X @ NORMAL)) >= 0.1
    assert_allclose(sl.datasets.principal_axis(3, 100_000, 2, 9, rng=0).std(0), [6, 2, 2], rtol=0.02)
    with pytest.raises(ValueError, match="margin must leave room"):
        sl.datasets.hyperplane(2, 10, margin=5)
