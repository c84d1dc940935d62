"""`slaen state`, the options of `slaen phase`, and their plots."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from records import ANGLES, SHOTS, TIME, outcomes
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf import plot
from slaen_sf.cli import app

SCAN = 20 * ANGLES["scan"]


@pytest.fixture
def slaen(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda line: CliRunner().invoke(app, shlex.split(line), catch_exceptions=False).output


def save(name, values, angles=SCAN):
    columns = {"time (s)": np.arange(SHOTS) / 1000, "phase (rad)": angles, "x (V)": 0.02 * values + 0.1}
    pd.DataFrame(columns).to_csv(name, index=False)


def test_state_from_volts_and_a_vacuum_record(slaen, rng, tmp_path):
    save("run.csv", outcomes(rng, SCAN, 2j, 0.5, 1, outliers=-6, epsilon=0.1))
    save("vacuum.csv", outcomes(rng, SCAN, 0, lag_1=0.9))
    result = json.loads(slaen("state run.csv --vacuum vacuum.csv --json --plot s.png"))
    assert result["squeezing_db"] == pytest.approx(4.34, abs=4 * result["squeezing_db_stderr"])
    assert result["antisqueezing_db_stderr"] > 0.25  # 0.14 dB if the vacuum's shots were independent
    assert result["outlier_states"][0]["share"] == pytest.approx(0.1, abs=0.02)
    assert (tmp_path / "s.png").exists()
    assert "anti-squeezing" in slaen("state run.csv --vacuum vacuum.csv")
    with pytest.raises(ValueError, match="--vacuum"):
        slaen("state run.csv")


def test_tracking_against_the_files_time(slaen, rng):
    save("run.csv", outcomes(rng, SCAN, 5 * np.exp(1j * TIME)))
    result = json.loads(slaen("phase run.csv --track --window 500 --json --plot t.png"))
    assert_allclose(result["phase"], np.array(result["time"]) / 5 - 0.5, atol=0.1)
    assert result["window"] == 500
    assert "detector offset" in slaen("phase run.csv --track")


def test_a_probe_on_one_quadrature(slaen, rng):
    np.savetxt("run.txt", outcomes(rng, np.full(SHOTS, 0.5), 0, 1, 0.2))
    result = json.loads(slaen("phase run.txt --angle 0.5 --vacuum-variance 0.25 --probe 0,1 --json"))
    assert result["phase"] == pytest.approx(0.1, abs=4 * result["cramer_rao"])
    for options, message in {
        "--probe x": "four numbers",
        "--probe 1 --track": "no --probe",
        "--window 9": "--track",
    }.items():
        with pytest.raises(ValueError, match=message):
            slaen(f"phase run.txt {options}")


def test_the_shots_variance_lies_on_the_fitted_curve(rng):
    record = outcomes(rng, SCAN, 3, 1, 1, outliers=-9j, epsilon=0.2) + 0.3, SCAN
    ax = plot.variance_against_angle(sl.estimate_state(*record), *record)
    angles, decibels = ax.containers[0].lines[0].get_data()
    assert_allclose(decibels, 10 * np.log10(np.cosh(2) - np.sinh(2) * np.cos(2 * angles - 1)), atol=1.8)


def test_a_networks_ellipse_has_its_phase_noise():
    network = sl.SensorNetwork(phase_noise=0.2)
    x = plot.phase_space({"jittered": network.program([1], [2.0])}).lines[0].get_xdata()
    mean, variance = network.moments([1], [[2.0]])
    gain = np.exp(0.2**2 / 2)
    assert_allclose(
        [(x.max() + x.min()) / 2, np.ptp(x) / 4], np.ravel([mean, np.sqrt(variance)]) / gain, rtol=1e-3
    )


@pytest.mark.parametrize(
    ("errors", "label"), [([0.19, 0.21], "0.2"), ([0.01, 0.1], "0.05"), ([1e-5, 1], "10^{-2}")]
)
def test_log_axes_have_plain_labels_where_they_are_narrow(errors, label):
    ax = plot.estimator_curves(pd.DataFrame({"estimator": "mean", "epsilon": [0, 1], "phase_rmse": errors}))
    ax.figure.canvas.draw()
    texts = [text.get_text() for text in ax.get_yticklabels(which="both")]
    assert any(label in text for text in texts)
    assert not any("times" in text for text in texts)


def test_a_log_axis_of_under_two_decades_has_several_labels():
    curve = pd.DataFrame({"shots": [150, 7000], "overlap": [0.2, 0.9]})
    ax = plot.training_curves({"entangled": curve})
    assert sum(150 < tick < 7000 for tick in ax.get_xticks()) == 5
