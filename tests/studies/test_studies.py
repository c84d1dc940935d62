import numpy as np
import pytest
from numpy.testing import assert_allclose

from slaen_sf import studies

# Phase RMSE in mrad of mean, median, bisquare and gamma at n = 5000, from an independent implementation.
REFERENCE = {
    "single": [[8.0, 1.2, 0.9, 1.0], [160, 11, 1.0, 1.1], [208, 18, 5.8, 1.9], [250, 32, 62, 47]],
    "distributed": [[1.3, 1.1, 0.9, 0.9], [7.4, 12, 1.5, 1.2], [9.3, 20, 55, 12], [12, 38, 161, 145]],
}


@pytest.mark.parametrize("scenario", REFERENCE)
def test_the_papers_estimators_match_the_reference_table(scenario):
    curve = studies.epsilon_curve(studies.SCENARIOS[scenario], [0.01, 0.25, 0.35, 0.45], runs=300, rng=0)
    # The reference has a statistical error like ours, and two digits.
    allowed = 1000 * 4 * np.sqrt(2) * curve.phase_rmse_stderr + 0.03 * np.ravel(REFERENCE[scenario])
    assert np.all(np.abs(1000 * curve.phase_rmse - np.ravel(REFERENCE[scenario])) < allowed)


@pytest.mark.parametrize("scenario", REFERENCE)
def test_the_default_stays_near_the_oracle(scenario):
    curve = studies.epsilon_curve(
        studies.SCENARIOS[scenario], [0, 0.2, 0.45], ["adaptive", "oracle"], runs=80, rng=0
    )
    ours, oracle = curve.phase_rmse.to_numpy().reshape(-1, 2).T
    assert np.all(ours < 1.25 * oracle)
    assert_allclose(oracle, 0.93e-3 / np.sqrt(1 - np.array([0, 0.2, 0.45])), rtol=0.25)


def test_bias_and_mse_against_shots():
    source = studies.SCENARIOS["single"].replace(epsilon=0.01)
    table = studies.error_against_shots(
        source, [500, 2000], {"mean": "mean", "own": lambda u: np.exp(-(u**2) / 8)}, rng=0
    )
    mean, own = table[table.estimator == "mean"], table[table.estimator == "own"]
    assert_allclose(mean[["real_bias", "imag_bias"]], [[0.05, 0.11]] * 2, atol=0.015)
    assert own.real_mse.iloc[0] / own.real_mse.iloc[1] == pytest.approx(4, rel=0.3)


def test_breakdown_points():
    points = studies.breakdown_points(studies.breakdown_curve(studies.SCENARIOS["single"], rng=0))
    assert points.to_dict() == {"mean": 0.05, "median": 0.5, "bisquare": 0.5, "gamma": 0.5}
