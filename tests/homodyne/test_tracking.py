import numpy as np
import pytest
from records import ANGLES, SHOTS, TIME, outcomes

import slaen_sf as sl
from slaen_sf.robust import Calibration

TWO = ANGLES["two"]


def tracked(rng, phase, angles=TWO, modulus=10, **faults):
    table = sl.track_phase(outcomes(rng, angles, modulus * np.exp(1j * phase), **faults), angles)
    return table.assign(error=table.phase - phase[table.shot])


@pytest.mark.parametrize(
    "case",
    [
        {},
        {"modulus": 2},
        {"modulus": 10 + 5 * TIME},
        {"angles": 50 * ANGLES["scan"]},
        {"outliers": -5 + 15j, "epsilon": 0.3},
        {"lag_1": 0.8},
    ],
    ids=["bright", "dim", "brightening", "scan", "outliers", "correlated"],
)
def test_intervals_cover_a_wandering_phase(case, rng):
    tables = [tracked(rng, np.cumsum(rng.normal(0, 0.004, SHOTS)), **case) for _ in range(4)]
    assert 0.87 < np.mean([np.mean(table.error.abs() < table.high - table.phase) for table in tables]) < 0.99
    assert max(table.error.std() for table in tables) < 0.08


def test_the_phase_is_unwrapped_over_many_turns(rng):
    assert tracked(rng, 60 * (TIME + 0.5) + 3 * np.sin(9 * (TIME + 0.5))).error.abs().max() < 0.15


def test_a_blocked_beam_does_not_slip_the_phase(rng):
    lit = np.arange(SHOTS) % 400 < 340
    table = tracked(rng, np.cumsum(rng.normal(0, 0.002, SHOTS)), modulus=10 * lit)
    assert table.error.abs().max() < 0.2


def test_the_ends_of_a_slowly_alternating_record_see_both_quadratures(rng):
    table = tracked(rng, 0.4 + 0.1 * TIME, np.arange(SHOTS) // 250 % 2 * np.pi / 2)
    assert table.error.abs().max() < 0.1


def test_a_long_records_blocks_are_chosen_on_stretches_of_it(rng):
    phase = np.cumsum(rng.normal(0, 0.01, 81_000))
    angles = np.arange(len(phase)) % 2 * np.pi / 2
    assert tracked(rng, phase, angles).error.std() < 0.03


def test_a_jump_is_followed(rng):
    table = tracked(rng, 1.0 * (TIME > 0))
    assert table.error[abs(table.shot - SHOTS / 2) > 40].abs().max() < 0.15


def test_the_window_follows_the_motion_unless_it_is_given(rng):
    still, slow, fast = (tracked(rng, np.sin(rate * TIME)).attrs["window"] for rate in (0, 5, 50))
    assert still > 3 * slow > 9 * fast
    record = outcomes(rng, TWO)
    record[:10] = np.nan
    table = sl.track_phase(record, TWO, 200, nan_policy="omit", times=np.arange(SHOTS) / 1000)
    assert (table.attrs["window"], table.shot[0], table.time[0]) == (200, 10, 0.01)
    assert table.stderr.median() == pytest.approx(0.5 * np.sqrt(1.2 / 100) / abs(10 + 4j), rel=0.15)


def test_an_offset_and_a_calibration_count(rng):
    angles = 50 * ANGLES["scan"]
    table = sl.track_phase(outcomes(rng, angles) + 0.4, angles, calibration=Calibration(angle_stderr=0.1))
    assert float(table.attrs["summary"]["detector offset"].split()[0]) == pytest.approx(0.4, abs=0.03)
    assert table.stderr.median() == pytest.approx(0.1, rel=0.01)


def test_what_cannot_be_tracked(rng):
    for angles in ANGLES["x then p"], np.zeros(SHOTS):
        with pytest.raises(ValueError, match="both quadratures again and again"):
            sl.track_phase(outcomes(rng, angles), angles)
    with pytest.raises(ValueError, match="consistent with zero"):
        sl.track_phase(outcomes(rng, TWO, 0), TWO)
    with pytest.raises(ValueError, match="at least 12"):
        sl.track_phase(outcomes(rng, TWO), TWO, window=3)
