import numpy as np
import pytest
from helpers import tf
from numpy.testing import assert_allclose
from programs import differences, program_of
from scipy import stats

import slaen_sf as sl

from strawberryfields import ops


def heralded():
    def commands(r, x):
        optics = [(ops.S2gate(r), 0, 1), (ops.Dgate(x), 2), (ops.BSgate(0.5, x), 1, 2)]
        return [*optics, (ops.MeasureX, 0), (ops.MeasureHomodyne(0.3, select=0.4), 1), (ops.MeasureHD, 2)]

    return sl.Circuit(program_of(3, commands, names="rx"))


def log_likelihood(circuit, values, outcomes):
    return circuit.detectors.distribution.log_likelihood(circuit._read(values)[0], outcomes)


def test_the_likelihood_is_the_density_of_the_outcomes_that_are_not_selected():
    circuit, values, random = heralded(), np.array([[0.6, 0.2], [1.5, -1.0]]), [0, 2, 3]
    outcomes = circuit.sample(values, 5, rng=0)
    expected = [
        stats.multivariate_normal(mean[random], covariance[np.ix_(random, random)]).logpdf(shots[:, random])
        for mean, covariance, shots in zip(*circuit.moments(values), outcomes, strict=True)
    ]
    assert_allclose(log_likelihood(circuit, values, outcomes), expected)


def test_the_information_is_the_covariance_of_the_score():
    circuit, values, shots = heralded(), np.array([0.6, 0.2]), 40_000
    outcomes = circuit.sample(values, shots, rng=0)[None]
    scores = differences(lambda point: log_likelihood(circuit, point, outcomes)[0], values)
    products = scores[:, None] * scores
    errors = products.mean(-1) - circuit.fisher_information(values)
    assert (np.abs(errors) < 5 * products.std(-1) / np.sqrt(shots)).all()


def test_the_likelihood_has_a_gradient():
    circuit = sl.Circuit(program_of(1, lambda r: [(ops.Sgate(r), 0), (ops.MeasureX, 0)], names="r"))
    r = tf.Variable([0.5], dtype=tf.float64)
    with tf.GradientTape() as tape:
        found = log_likelihood(circuit, r, np.full((1, 1, 1), 0.2))
    assert tape.gradient(found, r).numpy() == pytest.approx(1 - 4 * np.exp(1) * 0.2**2)


def test_outcomes_without_a_distribution_say_why_and_still_have_shots():
    circuit = sl.Circuit(program_of(1, (ops.Coherent(1.0), 0), (ops.MeasureFock(), 0)))
    with pytest.raises(sl.BackendError, match="photon counts"):
        _ = circuit.detectors.distribution
    assert circuit.sample(shots=3, rng=0).shape == (3, 1)
