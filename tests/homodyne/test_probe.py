import numpy as np
import pytest
from helpers import assert_normal
from records import ANGLES, SHOTS, outcomes

import slaen_sf as sl
from slaen_sf.robust import Calibration

SCAN = ANGLES["scan"]


def shifted(rng, probe, shift, angles, **faults):
    amplitude, angle = probe.amplitude * np.exp(1j * shift), probe.squeezing_angle + 2 * shift
    return outcomes(rng, angles, amplitude, probe.squeezing, angle, **faults)


@pytest.mark.parametrize(
    "probe", [sl.GaussianState(0, 1), sl.GaussianState(0.3, 1), sl.GaussianState(1000j, 0.5, 1)], ids=str
)
@pytest.mark.parametrize("angles", [SCAN[::5], np.full(1000, 0.6)], ids=["scan", "locked"])
def test_the_shift_is_found_at_the_cramer_rao_bound(probe, angles, rng):
    found = [sl.estimate_phase(shifted(rng, probe, 0.2, angles), angles, probe=probe) for _ in range(40)]
    assert_normal([(f.phase - 0.2) / f.cramer_rao for f in found], 0, 1)
    assert np.median([f.stderr / f.cramer_rao for f in found]) == pytest.approx(1, abs=0.1)


def test_the_bound_of_squeezed_vacuum_at_its_best_angle_is_the_quantum_one(rng):
    probe, angle = sl.GaussianState(squeezing=1), np.arctan(np.exp(-2))
    found = sl.estimate_phase(shifted(rng, probe, 0, np.full(SHOTS, angle)), angle, probe=probe)
    assert found.cramer_rao == pytest.approx(
        (8 * np.sinh(1) ** 2 * np.cosh(1) ** 2 * SHOTS) ** -0.5, rel=0.01
    )
    assert found.period == np.pi
    assert found.covers(found.phase + np.pi)
    assert "modulo pi" in repr(found)


def test_one_quadrature_cannot_tell_a_shift_from_its_mirror_image(rng):
    found = sl.estimate_phase(outcomes(rng, np.full(SHOTS, np.pi / 2), 3 * np.exp(2.8j)), np.pi / 2, probe=3)
    assert found.phase == pytest.approx(np.pi - 2.8, abs=0.01)
    assert np.mean(found.alternatives) == pytest.approx(np.pi - found.phase, abs=1e-4)
    assert found.covers(np.pi - found.phase)
    assert not found.covers(1.5)
    assert "other shifts fit as well" in repr(found)


def test_intervals_cover_at_the_top_of_a_fringe(rng):
    angles = np.zeros(500)
    found = [sl.estimate_phase(outcomes(rng, angles, 3 * np.exp(0.1j)), angles, probe=3) for _ in range(60)]
    assert sum(f.covers(0.1) for f in found) >= 53
    assert max(f.stderr for f in found) < 0.15


def test_outliers_and_correlation_count_with_a_probe(rng):
    probe = sl.GaussianState(0.3, 1)
    for faults in {"outliers": 6 + 6j, "epsilon": 0.3}, {"lag_1": 0.9}:
        found = [
            sl.estimate_phase(shifted(rng, probe, -2, SCAN, **faults), SCAN, probe=probe) for _ in range(40)
        ]
        assert_normal([(f.phase + 2) / f.stderr for f in found], 0, 1)


def test_a_calibrations_errors_count_with_a_probe(rng):
    angles = np.full(SHOTS, np.pi / 2)
    for calibration, stderr in (
        (Calibration(offset_stderr=0.1), 0.1 / 3),
        (Calibration(angle_stderr=0.05), 0.05),
    ):
        found = sl.estimate_phase(outcomes(rng, angles, 3), angles, calibration=calibration, probe=3)
        assert found.stderr == pytest.approx(stderr, rel=0.03)


def test_a_probe_that_does_not_match_is_said_to(rng):
    record = shifted(rng, sl.GaussianState(0, 0.6), 0.3, ANGLES["two"])
    found = sl.estimate_phase(record, ANGLES["two"], probe=sl.GaussianState(0, 1))
    assert "does not match the probe" in found.notes[0]
    assert found.stderr > 10 * found.cramer_rao


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"probe": sl.GaussianState(thermal_photons=1)}, "neither amplitude nor squeezing"),
        ({"probe": "squeezed"}, "must be a GaussianState"),
        ({"probe": 1, "estimator": "gamma"}, "needs the default estimator"),
    ],
)
def test_bad_probes(options, message, rng):
    with pytest.raises(ValueError, match=message):
        sl.estimate_phase(outcomes(rng, SCAN), SCAN, **options)
