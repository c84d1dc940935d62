import numpy as np
import pytest
from helpers import assert_normal
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import slaen_sf as sl
from slaen_sf.homodyne.angles import wrap
from slaen_sf.robust import ESTIMATORS

SINGLE = sl.LightSource(10 + 4j, sl.GaussianState(15 + 15j, thermal_photons=0.02))


def angles_of(kind, shots, rng):
    two = rng.integers(2, size=shots) * np.pi / 2
    return {
        "two": two,
        "four": rng.integers(4, size=shots) * np.pi / 2,
        "oblique": 0.3 + two / 2,
        "scan": np.linspace(0, 20, shots),
        "jittered": two + rng.normal(0, 0.01, shots),
    }[kind]


KINDS = ["two", "four", "oblique", "scan", "jittered"]


def test_a_source_mixes_its_states_in_the_right_shares(rng):
    cloud = sl.Distributed(sl.GaussianState(-50, thermal_photons=0.5), spread=2)
    drawn = sl.Distributed(sl.GaussianState(), lambda rng, shots: np.full(shots, 100 + 7j))
    state = sl.GaussianState(1 + 2j, squeezing=0.5, squeezing_angle=1)
    outcomes, _, is_outlier = sl.LightSource(state, [cloud, drawn], 0.3).measure(100_000, angles=0.5, rng=rng)
    assert np.array_equal(is_outlier, np.abs(outcomes) > 20)
    assert_allclose([np.mean(outcomes < -20), np.mean(outcomes > 20)], 0.15, atol=0.006)
    assert_normal(outcomes[~is_outlier], np.cos(0.5) + 2 * np.sin(0.5), np.exp(-1) / 4)
    assert_normal(outcomes[outcomes < -20], -50 * np.cos(0.5), 0.25 + 0.25 + 4)
    assert_normal(outcomes[outcomes > 20], 100 * np.cos(0.5) + 7 * np.sin(0.5), 0.25)


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kind", KINDS)
def test_every_estimator_finds_the_quadrant_from_any_angles(estimator, kind, rng):
    outcomes, angles, _ = sl.LightSource(-10 + 4j).measure(4000, angles_of(kind, 4000, rng), rng)
    found = sl.estimate_phase(outcomes, angles, estimator)
    assert found.converged
    assert 0.0008 < found.stderr < 0.004
    assert found.phase == pytest.approx(2.7611, abs=5 * found.stderr)
    assert found.amplitude == pytest.approx(-10 + 4j, abs=0.1)
    assert found.outlier_fraction < 0.005


@pytest.mark.parametrize(("kind", "runs"), [("two", 300), ("scan", 120)])
@pytest.mark.parametrize("epsilon", [0, 0.2])
def test_errors_match_the_scatter(kind, runs, epsilon, rng):
    source = SINGLE.replace(epsilon=epsilon)
    found = [sl.estimate_phase(*source.measure(400, angles_of(kind, 400, rng), rng)[:2]) for _ in range(runs)]
    assert_normal([(f.phase - np.arctan(0.4)) / f.stderr for f in found], 0, 1)
    assert np.mean([f.covers(np.arctan(0.4)) for f in found]) == pytest.approx(0.95, abs=0.7 / runs**0.5)


@pytest.mark.parametrize("kind", ["two", "jittered"])
def test_outliers_are_found_among_squeezed_light(kind, rng):
    source = sl.LightSource(sl.GaussianState(10 + 4j, squeezing=1), -15 + 20j, epsilon=0.4)
    outcomes, angles, is_outlier = source.measure(5000, angles_of(kind, 5000, rng), rng)
    found = sl.estimate_phase(outcomes, angles)
    assert np.mean(found.outliers != is_outlier) < 0.005
    assert found.outlier_fraction == pytest.approx(is_outlier.mean(), abs=0.005)
    assert found.amplitude_stderr.imag / found.amplitude_stderr.real == pytest.approx(np.exp(2), rel=0.15)
    assert abs(found.phase - np.arctan(0.4)) < 5 * found.stderr


@pytest.mark.parametrize("estimator", ESTIMATORS)
@settings(max_examples=10)
@given(st.integers(0, 999), st.sampled_from(KINDS), st.floats(-7, 7), st.floats(1e-3, 1e3))
def test_rotation_scale_and_shift_equivariance(estimator, seed, kind, turn, factor):
    rng = np.random.default_rng(seed)
    outcomes, angles, _ = SINGLE.replace(epsilon=0.1).measure(300, angles_of(kind, 300, rng), rng)
    shifted = outcomes + 2 * np.cos(angles) - np.sin(angles)
    before, after = (
        sl.estimate_phase(outcomes, angles, estimator),
        sl.estimate_phase(factor * shifted, angles + turn, estimator),
    )
    assert after.amplitude / factor == pytest.approx(
        (before.amplitude + 2 - 1j) * np.exp(1j * turn), abs=1e-4
    )


def test_intervals_wrap_round_the_circle(rng):
    found = [sl.estimate_phase(*sl.LightSource(-3).measure(200, rng=rng)[:2]) for _ in range(100)]
    assert {np.sign(estimate.phase) for estimate in found} == {-1, 1}
    assert all(abs(wrap(estimate.phase - np.pi)) < 5 * estimate.stderr for estimate in found)
    assert np.mean([estimate.covers(np.pi) and estimate.covers(-np.pi) for estimate in found]) > 0.85


def test_the_vacuum_has_no_phase(rng):
    found = [sl.estimate_phase(*sl.LightSource(0).measure(200, rng=rng)[:2]) for _ in range(200)]
    unknown = [estimate for estimate in found if not estimate.phase_known]
    assert len(unknown) > 180
    assert all(unknown[0].covers(phase) for phase in np.linspace(-3, 3, 9))
    assert "unknown" in repr(unknown[0])


@pytest.mark.parametrize("kind", ["two", "scan"])
def test_infinite_missing_and_noiseless_outcomes(kind, rng):
    outcomes, angles, _ = SINGLE.measure(500, angles_of(kind, 500, rng), rng)
    outcomes[:2], outcomes[7] = np.inf, np.nan
    with pytest.raises(ValueError, match=r"outcomes has NaN at \[7\]"):
        sl.estimate_phase(outcomes, angles)
    assert np.isnan(sl.estimate_phase(outcomes, angles, nan_policy="propagate").phase)
    found = sl.estimate_phase(outcomes, angles, nan_policy="omit")
    assert list(found.outliers[[0, 1, 7]]) == [True, True, False]
    assert found.phase == pytest.approx(np.arctan(0.4), abs=0.02)
    for estimator in ESTIMATORS:
        assert sl.estimate_phase(np.cos(angles - 1), angles, estimator).phase == pytest.approx(1)


@pytest.mark.parametrize(
    ("outcomes", "angles", "message"),
    [
        ([], [], "empty"),
        ([1, 2, 3], [0.2, 0.2, 0.2 + np.pi], "cannot fix both quadratures"),
        ([1, 2, 3], [0, 1], r"got \(3,\) and \(2,\)"),
        ([1, 2, 3], [0, 90, 0], "degrees"),
        (np.ones(50), np.linspace(0, 180, 50), "degrees"),
        ([1, 2, 3], None, "robust.location"),
    ],
)
def test_bad_records(outcomes, angles, message):
    with pytest.raises(ValueError, match=message):
        sl.estimate_phase(outcomes, angles)
