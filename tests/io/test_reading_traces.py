"""Squeezing and anti-squeezing from a spectrum analyser's traces."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_normal
from typer.testing import CliRunner

import slaen_sf as sl
from slaen_sf.cli import app

U = np.linspace(0, 1, 600)


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def dbm(rng, angles=0, squeezing=0, antisqueezing=0, noise=0.1, dark=0):
    power = 10 ** (-squeezing / 10) * np.cos(angles) ** 2 + 10 ** (antisqueezing / 10) * np.sin(angles) ** 2
    return 10 * np.log10(power + dark) - 80 + noise * rng.normal(size=600)


def saved(name, columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


@pytest.mark.parametrize(
    ("angles", "squeezing", "antisqueezing", "noise"),
    [
        (2 * np.pi * U, 3, 6, 0.1),
        (1 + 6 * U + 4 * U**2, 8, 14, 0.3),
        (0.6 + 4.3 * np.abs(2 * U - 1), 2, 3, 0.3),
    ],
    ids=["linear", "bent", "triangle"],
)
def test_a_scanned_trace_gives_both_levels_with_honest_errors(rng, angles, squeezing, antisqueezing, noise):
    scores = []
    for _ in range(20):
        np.savez("t.npz", trace=dbm(rng, angles, squeezing, antisqueezing, noise), shot=dbm(rng, noise=noise))
        found = sl.read_squeezing("t.npz", "shot", unit="dBm")
        errors = np.array([found.squeezing_stderr, found.antisqueezing_stderr])
        scores += [
            (np.array([found.squeezing_db, found.antisqueezing_db]) - [squeezing, antisqueezing]) / errors
        ]
        assert errors.max() < noise
    assert_normal(scores, 0, 1)


def test_locked_traces_dark_noise_and_watts(rng):
    quiet = saved("quiet.csv", {"t": U, "Power (dBm)": dbm(rng, 0, 6, 9, dark=0.1)})
    loud = saved("loud.csv", {"t": U, "Power (nW)": 1e6 * 10 ** (dbm(rng, np.pi / 2, 6, 9, dark=0.1) / 10)})
    shot = saved("shot.csv", {"t": U, "Power (dBm)": dbm(rng, dark=0.1)})
    dark = saved("dark.csv", {"t": U, "Power (dBm)": dbm(rng) - 10})
    found = sl.read_squeezing(quiet, shot, antisqueezed=loud, dark_noise=dark)
    assert (found.squeezing_db, found.antisqueezing_db) == pytest.approx((6, 9), abs=0.04)
    alone = sl.read_squeezing(quiet, shot)
    assert alone.squeezing_db == pytest.approx(-10 * np.log10((10**-0.6 + 0.1) / 1.1), abs=0.03)
    assert alone.summary()["anti-squeezing"] == "not measured"


def test_a_locked_trace_that_wanders_is_not_taken_for_a_scan(rng):
    wandering = np.convolve(rng.normal(size=(2 * 619)), np.ones(20) / 20, "valid")
    for level, drift in (3, 0), (-3, 0), (-3, np.sin(12 * U)):
        path = saved("t.csv", {"a (dBm)": wandering[:600] + level + drift, "shot (dBm)": wandering[-600:]})
        assert "steady" in sl.read_squeezing(path, "shot").summary()["note"]


def test_a_spectrum_is_averaged_over_a_band(rng):
    columns = {"f (MHz)": 10 * U, "a (dBm)": dbm(rng) - 3 * (U < 0.5), "shot (dBm)": dbm(rng)}
    found = sl.read_squeezing(saved("s.csv", columns), "shot", band=(1e6, 4e6))
    assert found.squeezing_db == pytest.approx(3, abs=0.05)


def test_an_analysers_export_is_never_taken_for_quadratures(tmp_path, rng):
    for name, trace in ("scan.dat", dbm(rng, 9 * U, 3, 6)), ("shot.dat", dbm(rng)):
        rows = "".join(f"{t:.4f};{p:.5f};\n" for t, p in zip(U, trace, strict=True))
        (tmp_path / name).write_text(f"Type;DEMO;\nx-Unit;s;\ny-Unit;dBm;\nValues;600;\n{rows}")
    with pytest.raises(ValueError, match="noise powers in dBm"):
        sl.read_homodyne("scan.dat", 1, vacuum="shot.dat")
    line = ["squeezing", "scan.dat", "--shot-noise", "shot.dat"]
    assert CliRunner().invoke(app, line).output.startswith("File 1: scan.dat, 600 rows (lines 5 to 604)")
    found = json.loads(CliRunner().invoke(app, [*line, "--json", "--plot", "trace.png"]).output)
    assert (found["squeezing_db"], found["antisqueezing_db"]) == pytest.approx((3, 6), abs=0.1)
    assert (tmp_path / "trace.png").stat().st_size > 10_000
    with pytest.raises(ValueError, match="swapped"):
        sl.read_squeezing("shot.dat", "scan.dat")


@pytest.mark.parametrize(
    ("name", "angles", "message"),
    [
        ("a", 0, "does not say that it is a noise power"),
        ("a (dBV)", 0, "dBV and dBm"),
        ("a (dBm)", 0.3 + U, "does not show a whole dip and a whole crest"),
        ("a (dBm)", 300 * U, "does not show a whole dip and a whole crest"),
    ],
)
def test_a_trace_that_cannot_tell_is_refused(rng, name, angles, message):
    with pytest.raises(ValueError, match=message):
        sl.read_squeezing(saved("t.csv", {name: dbm(rng, angles, 3, 6), "shot (dBm)": dbm(rng)}), "shot")


def test_traces_in_sheets_or_of_other_lengths(rng):
    quiet, shot = dbm(rng, 0, 3)[:20], dbm(rng)[:15]
    with pd.ExcelWriter("t.xlsx") as book:
        for name, trace in ("quiet", quiet), ("shot", shot):
            pd.DataFrame({"P (dBm)": trace}).to_excel(book, sheet_name=name)
    np.savez("t.npz", quiet=quiet, shot=shot)
    saved("t.csv", {"quiet": pd.Series(quiet), "shot": pd.Series(shot)})
    for path, option in ("t.xlsx", "record"), ("t.npz", "column"), ("t.csv", "column"):
        found = sl.read_squeezing(path, "shot", unit="dBm", **{option: "quiet"})
        assert found.squeezing_db == pytest.approx(shot.mean() - quiet.mean())


def test_traces_that_do_not_belong_together_are_refused(tmp_path, rng):
    for name, bandwidth in ("a.csv", "100;kHz"), ("b.csv", "100000;Hz"), ("c.csv", "300000;Hz"):
        (tmp_path / name).write_text(f"RBW;{bandwidth}\nP (dBm)\n" + "\n".join(map(str, dbm(rng))))
    assert "steady" in str(sl.read_squeezing("a.csv", "b.csv"))
    with pytest.raises(ValueError, match=r"100,000 Hz in a\.csv and 300,000 Hz in c\.csv"):
        sl.read_squeezing("a.csv", "c.csv")

    traces = {"quiet": dbm(rng, 0, 3), "loud": dbm(rng) + 6, "scan": dbm(rng, 9 * U, 3, 6), "shot": dbm(rng)}
    for column, other, message in ("loud", "quiet", "swapped"), ("quiet", "scan", "is scanned"):
        with pytest.raises(ValueError, match=message):
            sl.read_squeezing(saved("t.csv", traces), "shot", column, antisqueezed=other, unit="dBm")
    spectra = {"f1 (MHz)": U, "a (dBm)": dbm(rng), "f2 (MHz)": 2 * U, "shot (dBm)": dbm(rng)}
    with pytest.raises(ValueError, match="axes of frequencies differ"):
        sl.read_squeezing(saved("t.csv", spectra), "shot", band=(0, 1e5))


def test_a_spectrum_without_a_header_is_no_scan(rng):
    np.savetxt("s.txt", np.c_[1e7 * U, dbm(rng) - 3 * (U < 0.5), dbm(rng)])
    settings = {"delimiter": ",", "comments": "", "header": "X Axis Units,MHz\nY Axis Units,dBm\nDATA"}
    np.savetxt("mhz.txt", np.c_[U, dbm(rng)], **settings)
    for path, shot, highest in ("s.txt", 2, 1e7), ("mhz.txt", "mhz.txt", 1e6):
        assert sl.read_squeezing(path, shot, unit="dBm").spectrum.frequency.max() == pytest.approx(highest)
    assert sl.read_squeezing("s.txt", 2, unit="dBm", band=(0, 4e6)).squeezing_db == pytest.approx(3, abs=0.05)
