"""The readers' speed beside pandas, and how well the levels and spans that they fit hold."""

import timing  # isort: skip
from timing import header, race, row, shown  # isort: skip

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import slaen_sf as sl

RUNS = 100
RNG = np.random.default_rng(0)
U = np.linspace(0, 1, 1000)


def speed(folder):
    timing.clock = time.process_time  # pandas reads on several threads, so elapsed time follows the load
    header("File", "CPU time", "Against `pandas.read_csv`")
    a, b = RNG.normal(size=(2, 10**5)).round(6)
    words = np.where(a > 0, "signal present", "signal absent")
    scan = pd.DataFrame({"phase": (a % 6).round(6), "x": b})
    wide = pd.DataFrame(RNG.normal(size=(100, 20_000)).round(4)).add_prefix("s")
    for name, read, table, repeats in [
        ("angles and outcomes, 2,000 rows", sl.read_homodyne, scan[:2000], 1),
        ("angles and outcomes, 1e7 rows", sl.read_homodyne, scan, 100),
        ("a lock-in's X in V and Y in mV, 1e7 rows", sl.read_homodyne, {"X (V)": a, "Y (mV)": b}, 100),
        ("two sensors and a label, 1e7 rows", sl.read_sensors, {"a": a, "b": b, "label": 1 * (a > 0)}, 100),
        ("the same, with long words as labels", sl.read_sensors, {"a": a, "b": b, "label": words}, 100),
        ("20,000 sensors, 100 rows", sl.read_sensors, wide.assign(label=np.arange(100) % 2), 1),
    ]:
        names, rows = pd.DataFrame(table).to_csv(index=False).split("\n", 1)
        (path := folder / "table.csv").write_text(f"{names}\n{rows * repeats}")
        times = race(
            {f: lambda f=f, path=path: f(path) for f in (read, pd.read_csv)},
            rounds=2 if len(rows) > 10**6 else 20,
        )
        row(name, shown(times[read]), f"{times[read] / times[pd.read_csv]:.2f}x")


def comments(folder):
    timing.clock = time.process_time
    header("File of 2e6 rows", "CPU time", "With a comment in the middle", "Ratio")
    a, b = RNG.normal(size=(2, 10**5)).round(6)
    for name, read, table in [
        ("angles and outcomes", sl.read_homodyne, {"phase": (a % 6).round(6), "x": b}),
        (
            "a word as the label, then two sensors",
            sl.read_sensors,
            {"label": np.where(a > 0, "on", "off"), "a": a, "b": b},
        ),
    ]:
        names, rows = pd.DataFrame(table).to_csv(index=False).split("\n", 1)
        paths = folder / "plain.csv", folder / "comment.csv"
        for path, between in zip(paths, ["", "# relocked\n"], strict=True):
            path.write_text(f"{names}\n{rows * 10}{between}{rows * 10}")
        plain, commented = race({path: lambda read=read, path=path: read(path) for path in paths}, 3).values()
        row(name, shown(plain), shown(commented), f"{commented / plain:.2f}x")


def noise(size, lag):
    return size * lfilter([np.sqrt(1 - lag**2)], [1, -lag], RNG.normal(size=len(U) + 100))[100:]


def held(errors, stderrs):
    """Bias, RMSE and the share of 95% intervals that cover."""
    errors = np.array(errors)
    covered = np.mean(np.abs(errors) < 1.96 * np.array(stderrs))
    return f"{errors.mean():+.3f}", f"{np.sqrt(np.mean(errors**2)):.3f}", f"{covered:.0%}"


def levels(folder):
    header(
        "Trace",
        "Refused",
        "Squeezing: bias (dB)",
        "RMSE",
        "Covered",
        "Anti-squeezing: bias",
        "RMSE",
        "Covered",
    )
    for name, angles, truth, size, lag in [
        ("3 and 6 dB, 0.1 dB of noise, 2 pi", 2 * np.pi * U, (3, 6), 0.1, 0),
        ("10 and 15 dB, 0.3 dB of noise, a bent ramp", 6 * U + 5 * U**2, (10, 15), 0.3, 0),
        ("1 and 1.5 dB, 0.3 dB of noise, 3 pi", 3 * np.pi * U, (1, 1.5), 0.3, 0),
        ("6 and 9 dB, 0.3 dB of noise, a triangle", 5 * np.abs(4 * U % 2 - 1), (6, 9), 0.3, 0),
        ("3 and 6 dB, 0.2 dB with lag-1 correlation 0.8", 4 * np.pi * U, (3, 6), 0.2, 0.8),
        ("locked at 3 dB, 0.2 dB with lag-1 correlation 0.8", None, (3, np.nan), 0.2, 0.8),
    ]:
        found = []
        for _ in range(RUNS):
            power = 10 ** (-truth[0] / 10)
            if angles is not None:
                power += (10 ** (truth[1] / 10) - power) * np.sin(angles + RNG.uniform(0, np.pi)) ** 2
            np.savez(folder / "t.npz", trace=10 * np.log10(power) + noise(size, lag), shot=noise(size, lag))
            try:
                read = sl.read_squeezing(folder / "t.npz", "shot", unit="dBm")
            except ValueError:
                continue
            found += [
                (read.squeezing_db, read.antisqueezing_db, read.squeezing_stderr, read.antisqueezing_stderr)
            ]
        db, stderr = np.array(found).T.reshape(2, 2, -1)
        loud = ["-"] * 3 if angles is None else held(db[1] - truth[1], stderr[1])
        row(name, RUNS - len(found), *held(db[0] - truth[0], stderr[0]), *loud)


def spans(folder):
    header("Scan", "Refused", "Phase: bias (rad)", "RMSE", "Covered")
    for name, amplitude, angles, outliers, lag in [
        ("amplitude 2, 4 pi", 2, 4 * np.pi * U, 0, 0),
        ("amplitude 0.4, 4 pi", 0.4, 4 * np.pi * U, 0, 0),
        ("amplitude 5, 2 pi", 5, 2 * np.pi * U, 0, 0),
        ("amplitude 2, a ramp whose rate rises by 40%", 2, 20 * U + 4 * U**2, 0, 0),
        ("amplitude 2, 4 pi, 20% outliers", 2, 4 * np.pi * U, 0.2, 0),
        ("amplitude 2, 4 pi, lag-1 correlation 0.8", 2, 4 * np.pi * U, 0, 0.8),
    ]:
        found = []
        for _ in range(RUNS):
            wild = 5 * RNG.normal(size=len(U)) * (RNG.random(len(U)) < outliers)
            np.save(folder / "x.npy", amplitude * np.cos(angles - 0.6) + noise(0.5, lag) + wild)
            try:
                estimate = sl.read_homodyne(folder / "x.npy", span="fit").estimate_phase()
            except ValueError:
                continue
            found.append((estimate.phase - 0.6, estimate.stderr))
        row(name, RUNS - len(found), *held(*np.array(found).T))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for name in sys.argv[1:] or ["levels", "spans", "speed", "comments"]:
            {"levels": levels, "spans": spans, "speed": speed, "comments": comments}[name](Path(scratch))
