import numpy as np
import pytest
from numpy.polynomial.hermite_e import hermegauss

from slaen_sf.gaussian import jitter


def test_the_averages_are_those_of_a_quadrature_over_two_correlated_angles():
    covariance = np.array([[0.3, 0.2], [0.2, 0.5]])
    nodes, weights = hermegauss(40)
    a, b = np.linalg.cholesky(covariance) @ np.reshape(np.meshgrid(nodes, nodes), (2, -1))
    weights = np.outer(weights, weights).ravel() / (2 * np.pi)
    contrast = (weights @ np.cos(a)) * (weights @ np.cos(b))
    expected = contrast, weights @ (np.cos(a) * np.cos(b)) - contrast, weights @ (np.sin(a) * np.sin(b))
    assert jitter.between(np, 0.3, 0.5, 0.2) == pytest.approx(expected)


def test_the_least_jitter_keeps_its_digits():
    _, cosines, sines = jitter.of_one_angle(np, 1e-20)
    assert (cosines, sines) == pytest.approx((0.5e-40, 1e-20), rel=1e-12, abs=0)
