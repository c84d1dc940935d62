import numpy as np
import pytest
from numpy.testing import assert_allclose

from slaen_sf.gaussian.trig import cos_and_sin


@pytest.mark.parametrize("largest", [1e-9, 10, 9e5, 1e15])
def test_sines_and_cosines(largest, rng):
    angles = np.append(rng.uniform(-largest, largest, 5000), np.arange(-40, 40) * np.pi / 2)
    found = np.empty((2, len(angles)))
    cos_and_sin(angles, *found)
    assert_allclose(found, [np.cos(angles), np.sin(angles)], rtol=1e-15, atol=0)
