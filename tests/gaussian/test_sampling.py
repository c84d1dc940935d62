import numpy as np
import pytest
from numpy.testing import assert_allclose

from slaen_sf.gaussian import sampling
from slaen_sf.gaussian.normals import standard_normal


@pytest.mark.parametrize("bits", [np.random.PCG64, np.random.MT19937, np.random.Philox, np.random.SFC64])
def test_normals_are_numpys_own_from_any_generator(bits):
    """This also fails if Numba's private tables, or the layout of a generator, should change."""
    ours, numpys = np.random.Generator(bits(0)), np.random.Generator(bits(0))
    assert_allclose(standard_normal((200_000,), ours), numpys.standard_normal(200_000), rtol=1e-15)
    assert ours.random() == numpys.random()


@pytest.mark.parametrize("independent", [True, False])
@pytest.mark.parametrize("shared", [True, False])
@pytest.mark.parametrize("shape", [(1, 5, 1), (4, 1, 1), (4, 5, 1), (4, 5, 3), (0, 5, 3)])
def test_every_path_of_the_sampler_is_the_mean_plus_a_root_times_normals(shape, shared, independent, rng):
    samples, shots, k = shape
    mean, factor = rng.normal(size=(samples, k)), rng.normal(size=(1 if shared else samples, k, k))
    covariance = factor @ factor.mT * (np.eye(k) if independent else 1)
    matrix = np.sqrt(covariance) if independent or k == 1 else sampling.square_root(covariance)
    assert_allclose(matrix @ matrix.mT, covariance, atol=1e-12)
    expected = mean[:, None] + np.random.default_rng(0).standard_normal(shape) @ matrix.mT
    assert_allclose(sampling.draw(mean, matrix, shots, np.random.default_rng(0)), expected)
    assert_allclose(
        sampling.draw_with_covariance(mean, covariance, shots, np.random.default_rng(0)), expected
    )
