import numpy as np
import pytest
from helpers import assert_normal, run_python
from numpy.testing import assert_allclose
from records import ANGLES, SHOTS, one_photon, outcomes

import slaen_sf as sl
from slaen_sf.robust import Calibration

SCAN = ANGLES["scan"]
DB = 20 / np.log(10)


@pytest.mark.parametrize(
    "faults",
    [{}, {"outliers": 9 + 9j, "epsilon": 0.3}, {"lag_1": 0.8}],
    ids=["clean", "outliers", "correlated"],
)
def test_the_errors_match_the_scatter(faults, rng):
    found = [sl.estimate_state(outcomes(rng, SCAN, 2 - 1j, 1, 2, **faults), SCAN) for _ in range(40)]
    for name, truth in {"squeezing_db": DB, "antisqueezing_db": DB, "angle": 1, "purity": 1}.items():
        assert_normal([(getattr(f, name) - truth) / getattr(f, f"{name}_stderr") for f in found], 0, 1)
    assert_normal([(f.amplitude.imag + 1) / f.amplitude_stderr.imag for f in found], 0, 1)
    assert_normal(
        [(f.covariance[0, 1] + np.sinh(2) * np.sin(2) / 4) / f.covariance_stderr[0, 1] for f in found], 0, 1
    )
    assert sum(f.is_gaussian for f in found) >= 38


def test_it_finds_the_parameters_of_a_gaussian_state(rng):
    state, angles = sl.GaussianState(1 + 2j, 0.6, 4.0, 0.5), np.repeat(np.arange(6) * np.pi / 6, 10_000)
    found = sl.estimate_state(*sl.LightSource(state).measure(len(angles), angles, rng)[:2])
    assert_allclose([found.squeezing_angle, found.purity], [4, 0.5], rtol=0.02)
    assert_allclose(
        [found.squeezing_db, found.antisqueezing_db], 0.6 * DB + np.array([-3.01, 3.01]), atol=0.2
    )
    variance, stderr = found.variance(2.0)
    assert variance == pytest.approx(0.5 * np.exp(-1.2), abs=4 * stderr)


def test_coherent_light_shows_no_squeezing_and_no_angle(rng):
    found = [sl.estimate_state(outcomes(rng, SCAN), SCAN) for _ in range(30)]
    assert np.mean([f.squeezing_db < 1.96 * f.squeezing_db_stderr for f in found]) > 0.8
    assert np.mean([np.isinf(f.angle_stderr) for f in found]) > 0.7


@pytest.mark.parametrize(("share", "efficiency"), [(1, 1), (1, 0.6), (0.5, 1), (0.5, 0.55)])
def test_a_photon_is_not_gaussian_and_its_lobes_are_no_outliers(share, efficiency, rng):
    record, amplitude = one_photon(rng, SCAN, share, efficiency)
    found = sl.estimate_state(record, SCAN)
    assert not found.is_gaussian
    assert found.outlier_fraction < 0.002
    assert abs(found.amplitude - amplitude) < 3 * abs(found.amplitude_stderr) < 0.09
    assert np.trace(found.covariance) == pytest.approx(
        0.5 + share * efficiency - abs(amplitude) ** 2, rel=0.05
    )
    if efficiency < 1:
        assert sl.estimate_phase(record, SCAN).amplitude == pytest.approx(amplitude, abs=0.06)


def test_phase_noise_is_not_trimmed_away_as_outliers(rng):
    found = sl.estimate_state(outcomes(rng, SCAN + rng.normal(0, 0.3, SHOTS), 0, 1.15), SCAN)
    least = np.cosh(2.3) - np.sinh(2.3) * np.exp(-2 * 0.3**2)
    assert found.squeezing_db == pytest.approx(-10 * np.log10(least), abs=1)
    assert not found.is_gaussian


def test_a_calibrations_errors_count(rng):
    record = outcomes(rng, SCAN, 5, 0.5), SCAN
    plain, found = (
        sl.estimate_state(*record, calibration=c) for c in (None, Calibration(0, 0.05, False, 0.1))
    )
    assert found.squeezing_db_stderr == pytest.approx(
        np.hypot(plain.squeezing_db_stderr, DB * 0.05), rel=0.01
    )
    assert found.angle_stderr == pytest.approx(np.hypot(plain.angle_stderr, 0.1), rel=0.01)
    assert found.amplitude_stderr == pytest.approx(0.25 + 0.5j, abs=0.01)


def test_what_cannot_give_a_state(rng):
    with pytest.raises(ValueError, match="at least three values"):
        sl.estimate_state(outcomes(rng, ANGLES["two"]), ANGLES["two"])
    with pytest.raises(ValueError, match="at least 50 shots"):
        sl.estimate_state(rng.normal(size=20), SCAN[::250])
    with pytest.raises(ValueError, match="do not show their noise"):
        sl.estimate_state(np.cos(SCAN), SCAN)
    with pytest.raises(ValueError, match="vacuum_variance"):
        sl.HomodyneRecord(outcomes(rng, SCAN), SCAN).estimate_state()
    assert "amplitude units" in sl.estimate_state(outcomes(rng, SCAN) / 10, SCAN).notes[0]


def test_a_record_is_analysed_without_strawberry_fields():
    run_python("""
import sys
import slaen_sf as sl
sl.estimate_phase, sl.estimate_state, sl.track_phase, sl.GaussianState, sl.HomodyneRecord
assert "strawberryfields" not in sys.modules
""")
