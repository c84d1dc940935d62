"""Squeezing against frequency."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_normal
from scipy.ndimage import gaussian_filter1d
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf.cli import app

HERTZ = np.linspace(1e6, 2e6, 401)
RESPONSE = -80 - 4 * (HERTZ / 2e6) ** 2


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def line(centre, width):
    return 1 / (1 + ((HERTZ - centre) / width) ** 2)


def dbm(rng, power=1, scatter=0.1, blur=0):
    noise = rng.normal(size=len(HERTZ))
    if blur:
        noise = gaussian_filter1d(noise, blur, mode="wrap") * np.sqrt(2 * np.sqrt(np.pi) * blur)
    return RESPONSE + 10 * np.log10(power) + scatter * noise


def read(traces, **options):
    np.savez("spectra.npz", frequency=HERTZ, **traces)
    others = {"dark_noise": "dark", "antisqueezed": "loud"}
    options |= {option: name for option, name in others.items() if name in traces}
    return sl.read_squeezing("spectra.npz", "shot", **{"unit": "dBm"} | options)


def saved(name, trace, hertz=HERTZ):
    pd.DataFrame({"Frequency (Hz)": hertz, "Power (dBm)": trace}).to_csv(name, index=False)
    return name


DIP = 1.2 - 0.7 * line(1.3e6, 1e5)


@pytest.mark.parametrize(
    ("power", "blur", "dark"),
    [
        (DIP, 0, 0),
        (1 - 0.5 * line(1.7e6, 2e4) + 30 * line(1.2e6, 3e3), 0, 0),
        (np.ones(len(HERTZ)), 2, 0),
        (DIP, 1, 0.2),
    ],
    ids=["broad", "narrow beside a peak", "none, correlated", "dark noise"],
)
def test_the_best_level_is_unbiased_and_its_interval_covers(rng, power, blur, dark):
    errors, stderrs = [], []
    for _ in range(20):
        traces = {"trace": dbm(rng, power + dark, blur=blur), "shot": dbm(rng, 1 + dark, blur=blur)}
        found = read(traces | ({"dark": dbm(rng, dark, blur=blur)} if dark else {}))
        errors.append(found.squeezing_db + 10 * np.log10(power.min()))
        stderrs.append(found.squeezing_stderr)
    assert abs(np.mean(errors)) < 0.03 + 5 * np.std(errors) / np.sqrt(20)
    assert 0.3 < np.sqrt(np.mean(np.square(np.divide(errors, stderrs)))) < 1.5


def test_a_dip_has_its_frequency_its_band_and_its_curve(rng):
    found = read({"trace": dbm(rng, DIP), "shot": dbm(rng), "loud": dbm(rng, 2 / DIP)})
    assert found.frequency == pytest.approx(1.3e6, abs=2e4)
    assert found.squeezed_band == pytest.approx(1.3e6 + 1e5 * np.sqrt(2.5) * np.array([-1, 1]), abs=2e4)
    assert (found.squeezing_db, found.antisqueezing_db) == pytest.approx((3.01, 6.02), abs=0.2)
    curve = found.spectrum
    assert_normal(curve.squeezing_db, -10 * np.log10(np.interp(curve.frequency, HERTZ, DIP)), curve.stderr**2)


def test_the_squeezed_band_ends_at_a_peak_and_needs_squeezing(rng):
    found = read({"trace": dbm(rng, 0.5 + 0.2 * (HERTZ > 1.5e6) + 5 * line(1.5e6, 1e4)), "shot": dbm(rng)})
    assert found.squeezed_band == pytest.approx((1e6, 1.47e6), abs=1e4)
    found = read({"trace": dbm(rng, 1.5), "shot": dbm(rng)})
    assert (found.squeezing_db, found.squeezed_band) == (pytest.approx(-1.76, abs=0.08), None)


def test_a_band_has_the_level_of_its_mean_power(rng):
    power = 0.8 + 4 * line(1.5e6, 2e4)
    scores = []
    for _ in range(40):
        found = read({"trace": dbm(rng, power, blur=1), "shot": dbm(rng, blur=1)}, band=(1.4e6, 1.6e6))
        truth = np.average(power[160:241], weights=10 ** (RESPONSE[160:241] / 10))
        scores.append((found.antisqueezing_db - 10 * np.log10(truth)) / found.antisqueezing_stderr)
    assert_normal(scores, 0, 1)
    assert "the mean power of 81 points" in str(found.reading)


def test_a_band_of_two_points_takes_its_error_from_the_rest(rng):
    for name, power in ("trace.dat", 0.8), ("shot.dat", 1):
        np.savetxt(name, np.c_[HERTZ, 1e-3 * 10 ** (dbm(rng, power) / 10)])
    found = sl.read_squeezing("trace.dat", "shot.dat", unit="W", band=(1.499e6, 1.503e6))
    assert (found.squeezing_stderr, len(found.spectrum)) == (pytest.approx(0.1, rel=0.3), 2)
    assert found.squeezing_db == pytest.approx(0.97, abs=0.5)
    with pytest.raises(ValueError, match="is not in dBm: give unit as 'W'"):
        sl.read_squeezing("trace.dat", "shot.dat", unit="dBm")


def test_faults_of_the_references_and_lost_points_are_no_squeezing(rng):
    pickup = 50 * np.exp(-(((HERTZ - 1.8e6) / 4e3) ** 2))
    lost = np.where(np.arange(len(HERTZ)) == 70, 1e-9, 0.8)
    for traces in (
        {"trace": dbm(rng, 0.8), "shot": dbm(rng, 1 + pickup)},
        {"trace": dbm(rng, lost), "shot": dbm(rng)},
        {"trace": dbm(rng, 0.9 + pickup), "shot": dbm(rng, 1.1 + pickup), "dark": dbm(rng, 0.1 + pickup)},
    ):
        found = read(traces)
        assert found.squeezing_db == pytest.approx(0.97, abs=0.1)
        assert "are left out: 1." in str(found.reading)
    with pytest.raises(ValueError, match="swapped"):
        read({"trace": dbm(rng), "shot": dbm(rng, 0.8 + 4 * line(1.5e6, 1e5))})
    with pytest.raises(ValueError, match="dark noise does not lie below"):
        read({"trace": dbm(rng, 0.5), "shot": dbm(rng), "dark": dbm(rng, 0.7)})


def test_a_shot_noise_level_without_noise_hides_no_correlation(rng):
    found = read({"trace": dbm(rng, 0.5, 0.3, blur=3), "shot": RESPONSE})
    assert abs(found.squeezing_db - 3.01) < 3 * found.squeezing_stderr < 0.6


def test_sweeps_may_differ_fall_or_start_at_zero(rng):
    trace = saved("trace.csv", dbm(rng, DIP)[::-1], HERTZ[::-1])
    shot = saved("shot.csv", [np.nan, *dbm(rng)[::2]], [0, *HERTZ[::2]])
    found = sl.read_squeezing(trace, shot)
    assert (found.squeezing_db, found.frequency) == (
        pytest.approx(3.01, abs=0.2),
        pytest.approx(1.3e6, abs=3e4),
    )
    with pytest.raises(ValueError, match="must share 10 points"):
        sl.read_squeezing(trace, saved("other.csv", dbm(rng), HERTZ + 2e6))
    pd.DataFrame({"Power (dBm)": dbm(rng)}).to_csv("zero_span.csv", index=False)
    with pytest.raises(ValueError, match="shot noise has no axis of frequencies"):
        sl.read_squeezing(trace, "zero_span.csv")


def test_an_axis_with_bad_cells_makes_no_zero_span(rng):
    path = saved("trace.csv", dbm(rng), [f"{hertz:,.0f}" for hertz in HERTZ])
    with pytest.raises(ValueError, match=r"line 2: column 'Frequency \(Hz\)' must hold a finite number"):
        sl.read_squeezing(path, path, "Power")


def test_the_command_and_the_plot(rng):
    words = ["squeezing", saved("trace.csv", dbm(rng, DIP)), "--shot-noise", saved("shot.csv", dbm(rng))]
    found = sl.read_squeezing("trace.csv", "shot.csv")
    assert f"squeezed band   {found.frequencies()['squeezed band']}" in CliRunner().invoke(app, words).output
    printed = json.loads(CliRunner().invoke(app, [*words, "--json"]).output)
    assert (printed["squeezing_db"], printed["frequency"]) == (found.squeezing_db, found.frequency)
    assert printed["squeezed_band"] == list(found.squeezed_band)
    pd.testing.assert_frame_equal(pd.DataFrame(printed["spectrum"]), found.spectrum)
    ax = sl.plot.noise_trace(found)
    assert (ax.get_xlabel(), list(ax.lines[0].get_xdata())) == (
        "frequency (Hz)",
        list(found.spectrum.frequency),
    )
    sl.plot.save(ax.figure, "spectrum.png")
