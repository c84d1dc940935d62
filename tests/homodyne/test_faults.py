"""Correlation, offsets, rails and drift in homodyne records."""

import numpy as np
import pytest
from helpers import assert_normal
from records import ALPHA, ANGLES, PHASE, SHOTS, TIME, filtered, outcomes

import slaen_sf as sl
from slaen_sf.robust import ESTIMATORS, calibration, location


def errors(found):
    return [(f.phase - PHASE) / f.stderr for f in found]


@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("kind", ["two", "scan"])
def test_correlated_noise_widens_every_interval(estimator, kind, rng):
    # With alternating angles, both quadratures share the noise, which moves this amplitude across itself.
    angles = ANGLES[kind][::2] if kind == "scan" else ANGLES[kind][:2500]
    found = sl.estimate_phase(outcomes(rng, angles, 7 - 7j, lag_1=0.9), angles, estimator)
    assert found.effective_shots == pytest.approx(2500 / 19, rel=0.6)
    assert found.stderr > 0.7 * 0.5 * np.sqrt(19 / 1250) / abs(7 - 7j)
    assert "effective shots" in found.summary()


def test_intervals_cover_with_strong_correlation(rng):
    angles = ANGLES["x then p"]
    assert_normal(
        errors(sl.estimate_phase(outcomes(rng, angles, lag_1=0.95), angles) for _ in range(100)), 0, 1
    )


@pytest.mark.parametrize("offset", [0.2, 50])
@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize(
    "angles", [ANGLES["half scan"], np.arange(SHOTS) % 3 * np.pi / 2], ids=["scan", "three"]
)
def test_an_offset_is_found_and_taken_off(offset, epsilon, angles, rng):
    found = sl.estimate_phase(outcomes(rng, angles, outliers=15 + 15j, epsilon=epsilon) + offset, angles)
    assert found.offset[0] == pytest.approx(offset, abs=4 * found.offset[1])
    assert abs(found.phase - PHASE) < min(4 * found.stderr, 0.01)
    assert "detector offset" in found.summary()


@pytest.mark.parametrize("kind", ["two", "scan"])
def test_shots_at_a_rail_count_as_lying_beyond_it(kind, rng):
    rails = (-np.inf, 10.127) if kind == "two" else (-9, 8)
    records = [outcomes(rng, ANGLES[kind]).clip(*rails) for _ in range(40)]
    found = [sl.estimate_phase(record, ANGLES[kind]) for record in records]
    assert_normal(errors(found), 0, 1)
    assert_normal([(f.amplitude.real - 10) / f.amplitude_stderr.real for f in found], 0, 1)
    assert found[0].railed_fraction == np.isin(records[0], rails).mean() > 0.18
    assert "at a rail" in found[0].summary()


def test_a_quantised_detector_with_most_shots_at_its_rail(rng):
    found = location(np.minimum(np.round(rng.normal(130, 8, (40, 3000))), 127))
    assert_normal((found.value - 130) / found.stderr, 0, 1)
    assert found.scale.mean() == pytest.approx(8, rel=0.03)


@pytest.mark.parametrize("epsilon", [0, 0.2])
@pytest.mark.parametrize("angles", [ANGLES["two"], np.arange(SHOTS) % 4 * np.pi / 2], ids=["two", "four"])
def test_a_quadrature_that_is_wholly_at_its_rail_gives_no_phase(angles, epsilon, rng):
    found = sl.estimate_phase(outcomes(rng, angles, epsilon=epsilon).clip(-7, 7), angles)
    assert not found.phase_known
    assert "rail" in found.notes[0]


@pytest.mark.parametrize("kind", ["x then p", "two", "scan"])
@pytest.mark.parametrize("drift", [0.1, -1])
def test_a_drift_is_found_and_the_phase_is_that_of_the_middle(kind, drift, rng):
    amplitude = ALPHA * np.exp(1j * drift * TIME)
    found = [sl.estimate_phase(outcomes(rng, ANGLES[kind], amplitude), ANGLES[kind]) for _ in range(40)]
    assert_normal(errors(found), 0, 1)
    assert max(f.stderr for f in found) < 0.01
    assert np.median([f.drift[0] for f in found]) == pytest.approx(drift, abs=0.015)
    assert "phase drift" in found[0].summary()


def test_a_fading_laser_is_no_phase(rng):
    found = sl.estimate_phase(outcomes(rng, ANGLES["x then p"], ALPHA * (1 - 0.2 * TIME)), ANGLES["x then p"])
    assert found.amplitude_drift[0] == pytest.approx(-0.2 * abs(ALPHA), rel=0.1)
    assert abs(found.phase - PHASE) < 4 * found.stderr < 0.02


def test_the_papers_estimators_take_nothing_off(rng):
    record = outcomes(rng, ANGLES["half scan"]) + 0.2
    axes = np.column_stack([np.cos(ANGLES["half scan"]), np.sin(ANGLES["half scan"])])
    found = sl.estimate_phase(record, ANGLES["half scan"], "mean")
    assert found.amplitude == pytest.approx(complex(*np.linalg.lstsq(axes, record)[0]))
    assert found.offset is None


def test_a_vacuum_records_error_counts_its_correlation(rng):
    found = [calibration.calibrate(3 + 0.1 * noise, 0.25) for noise in filtered(rng, 0.9, (150, 3000))]
    assert_normal([(offset - 3) * gain / error.offset_stderr for offset, gain, error in found], 0, 1)
    assert_normal([np.log(gain / 5) / error.gain_stderr for _, gain, error in found], 0, 1)


@pytest.mark.parametrize("jitter", [1e-5, 1e-3, 0.03])
def test_two_angles_with_a_little_jitter(jitter, rng):
    angles = ANGLES["two"][:300] + rng.normal(0, jitter, 300)
    found = [sl.estimate_phase(outcomes(rng, angles, r=1, squeezing_angle=1), angles) for _ in range(40)]
    assert_normal(errors(found), 0, 1)


def test_outcomes_too_coarse_for_a_mixture_say_so(rng):
    found = sl.estimate_phase(outcomes(rng, ANGLES["two"]).round(), ANGLES["two"])
    assert abs(found.phase - PHASE) < 4 * found.stderr
    assert "too coarse" in found.notes[0]
