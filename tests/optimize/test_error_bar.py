import numpy as np
import pytest
from scipy import signal

import slaen_sf as sl

RUNS = 120


@pytest.mark.parametrize(("correlation", "trainer"), [(0, sl.SPSA()), (0.95, sl.SPSA(a=0.3, c=0.3))])
def test_the_error_bar_covers_and_is_no_wider_than_it_must_be(correlation, trainer):
    errors, bars = np.zeros((2, RUNS))
    for seed in range(RUNS):
        white = np.random.default_rng(seed).normal(0, 0.05 * np.sqrt(1 - correlation**2), 800)
        noise = iter(signal.lfilter([1], [1, -correlation], white)[200:].tolist())
        found = sl.minimize(
            lambda x, noise=noise: (x - 1) ** 2 + next(noise),
            0.0,
            trainer,
            evaluations=600,
            random_state=seed,
        )
        errors[seed], bars[seed] = found.cost - (found.values - 1) ** 2, found.stderr
    assert np.mean(abs(errors) < 1.96 * bars) > 0.85
    assert np.median(bars) < 1.5 * errors.std()


@pytest.mark.parametrize(("evaluations", "correlation", "white"), [(100, 0.95, 0), (300, 0.99, 0.05)])
def test_the_error_bar_of_a_short_training_allows_for_a_drift(evaluations, correlation, white):
    covered = 0
    for seed in range(RUNS):
        rng = np.random.default_rng(seed)
        steps = rng.normal(0, 0.05 * np.sqrt(1 - correlation**2), 500 + evaluations)
        drift = signal.lfilter([1], [1, -correlation], steps)[500:]
        noise = iter((drift + white * rng.standard_normal(evaluations)).tolist())
        found = sl.minimize(
            lambda x, noise=noise: (x - 1) ** 2 + next(noise), 0.0, evaluations=evaluations, random_state=seed
        )
        covered += abs(found.cost - (found.values - 1) ** 2) < 1.96 * found.stderr
    assert covered > 0.72 * RUNS
