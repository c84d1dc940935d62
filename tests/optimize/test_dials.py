"""`train_dials` drives real hardware, so a survey of scales must not run wild on it."""

import numpy as np
import pytest

import slaen_sf as sl


@pytest.mark.parametrize("trainer", [sl.SPSA(), sl.MeasuredGradient()])
def test_a_bench_is_asked_for_no_wild_angle(trainer):
    trims = []

    class Watched(sl.SimulatedBench):
        def detect(self, setting, X):
            trims.append(setting.trims)
            return super().detect(setting, X)

    # The second sensor has no weight, so its trim shows no effect.
    sl.train_dials(
        sl.SensorNetwork(2), Watched(sl.SensorNetwork(2), 2, rng=0), [1, 0], 40_000, trainer, random_state=0
    )
    assert 3 < np.abs(trims).max() <= np.pi
